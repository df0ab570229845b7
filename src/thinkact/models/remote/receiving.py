"""Reads one HTTP response into a reader, within limits on its size and on stalls."""

import aiohttp

from thinkact.plumbing.deadlines import Deadline
from thinkact.plumbing.http import read_start

from .endpoint import Endpoint
from .failures import Failure, from_response
from .formats.wire import Reader

_DRAIN_SECONDS = 0.25
_USAGE_SECONDS = 5.0
_MAX_REPLY_BYTES = 128 << 20
_MAX_ERROR_BYTES = 1 << 20


async def receive(
    response: aiohttp.ClientResponse, endpoint: Endpoint, reader: Reader, stall: Deadline
) -> None:
    content = response.content
    if response.status >= 300:
        body = await read_start(response, _MAX_ERROR_BYTES)
        raise from_response(response.status, body, response.headers)
    parser = endpoint.parser(reader, response.headers.get("Content-Type", ""))
    progress = size = 0
    while chunk := await content.readany():
        if (size := size + len(chunk)) > _MAX_REPLY_BYTES:
            raise Failure(f"the reply is over {_MAX_REPLY_BYTES >> 20} MB", "refused")
        parser.feed(chunk)
        if content.at_eof():
            break
        if reader.progress != progress:
            progress = reader.progress
            stall.restart()
        if reader.finish_reason:
            # Reading on gets the usage and keeps the connection, but a server may never end.
            stall.shorten(_DRAIN_SECONDS if reader.closed else _USAGE_SECONDS)
    parser.end()
