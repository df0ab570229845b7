"""Agno's own server, AgentOS."""

import sys

import openai
import uvicorn
from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from drivers._common import API_KEY, add

url, model, database, port = sys.argv[1:]
http = openai.DefaultAioHttpClient()
client = openai.AsyncOpenAI(base_url=url, api_key=API_KEY, http_client=http)
agent = Agent(
    id="bench",
    model=OpenAIChat(id=model, base_url=url, api_key=API_KEY, async_client=client),
    tools=[add],
    db=SqliteDb(db_file=database),
    telemetry=False,
)
app = AgentOS(agents=[agent], telemetry=False).get_app()
uvicorn.run(app, port=int(port), log_level="warning")
