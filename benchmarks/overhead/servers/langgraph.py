"""The LangGraph driver behind FastAPI."""

import sys
import uuid
from contextlib import asynccontextmanager

import uvicorn
from drivers._common import Config
from drivers.langgraph import build
from fastapi import FastAPI
from pydantic import BaseModel

url, model, database, port = sys.argv[1:]
script = dict(part.split("=") for part in model.split(","))
config = Config(base_url=url, db=database, variant=["aiohttp"], stream=False, **script)


class Question(BaseModel):
    question: str


@asynccontextmanager
async def lifespan(app):
    async with build(config) as app.state.run:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/question")
async def question(body: Question) -> str:
    return await app.state.run(body.question, uuid.uuid4().hex)


uvicorn.run(app, port=int(port), log_level="warning")
