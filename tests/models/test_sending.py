import random

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from thinkact.models.remote.sending import RequestBody


@pytest.mark.parametrize("size", [1, 1 << 20, 2_500_000])
async def test_a_body_arrives_whole_and_is_then_let_go(size):
    async def echo(request):
        assert request.content_length == size
        return web.Response(body=await request.read())

    app = web.Application(client_max_size=4 << 20)
    app.router.add_post("/", echo)
    data = random.Random(size).randbytes(size)
    async with TestClient(TestServer(app)) as client:
        response = await client.post("/", data=(body := RequestBody(data)))
        assert await response.read() == data
    assert not body.data
