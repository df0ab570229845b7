"""A request's body, which takes no memory while the model works on its reply."""

from __future__ import annotations

from aiohttp import Payload
from aiohttp.abc import AbstractStreamWriter

_PIECE_BYTES = 1 << 20


class RequestBody(Payload):
    """Is sent once, and then lets go of its bytes, which are a copy of the whole history."""

    def __init__(self, data: bytes) -> None:
        super().__init__(None)
        self.data = data
        self._size = len(data)

    async def write(self, writer: AbstractStreamWriter) -> None:
        data, self.data = self.data, b""
        # In pieces, since encrypting a very large body at once would hold up the event loop.
        for start in range(0, len(data), _PIECE_BYTES):
            await writer.write(data[start : start + _PIECE_BYTES])

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self.data.decode(encoding, errors)
