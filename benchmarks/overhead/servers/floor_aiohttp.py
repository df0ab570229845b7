"""The floor's loop behind a bare aiohttp server."""

import sys

from aiohttp import web
from drivers._common import Config
from drivers.floor_aiohttp import build

url, model, database, port = sys.argv[1:]
script = dict(part.split("=") for part in model.split(","))
config = Config(base_url=url, db=database, stream=False, **script)


async def serve(app):
    async with build(config) as run:

        async def question(request):
            return web.json_response(await run((await request.json())["question"], "session"))

        app.router.add_post("/question", question)
        yield


app = web.Application()
app.cleanup_ctx.append(serve)
web.run_app(app, host="127.0.0.1", port=int(port), access_log=None)
