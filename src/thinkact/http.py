"""HTTP connections that are reused, and that close themselves when their event loop ends."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from aiohttp import BaseConnector, ClientSession

_Keeper: TypeAlias = AsyncGenerator[None, None]
_Sessions: TypeAlias = "dict[asyncio.AbstractEventLoop, tuple[ClientSession, _Keeper]]"


class Connections:
    """One aiohttp session for each event loop. Nothing warns if `close` is never called.

    Sessions keep no cookies and set no time-outs. They honour the CA variables; pass
    `proxy=proxy_for(url)` with each request to honour the proxy variables.
    """

    def __init__(self, connector: Callable[[], BaseConnector] | None = None) -> None:
        self._connector = connector
        self._sessions: _Sessions = {}
        weakref.finalize(self, _abandon, self._sessions).atexit = False

    async def session(self) -> ClientSession:
        loop = asyncio.get_running_loop()
        if entry := self._sessions.get(loop):
            return entry[0]
        import aiohttp

        session = aiohttp.ClientSession(
            connector=self._connector() if self._connector else aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None),
        )
        keeper = _keep(session, self._sessions)
        self._sessions[loop] = session, keeper
        await anext(keeper)
        return session

    async def close(self) -> None:
        if entry := self._sessions.get(asyncio.get_running_loop()):
            await entry[1].aclose()
        _abandon(self._sessions)


def proxy_for(url: str) -> str | None:
    """The proxy that the environment sets for a URL. Slow enough to look up once per service."""
    import os

    if not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.parse import urlsplit
    from urllib.request import getproxies, proxy_bypass

    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)


async def _keep(session: ClientSession, sessions: _Sessions) -> _Keeper:
    # An event loop closes its unfinished async generators as it shuts down, and has no other hook.
    loop = asyncio.get_running_loop()
    try:
        yield
    finally:
        sessions.pop(loop, None)
        await session.close()


def _abandon(sessions: _Sessions) -> None:
    for loop, (_, keeper) in list(sessions.items()):
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda k=keeper: asyncio.ensure_future(k.aclose()))  # type: ignore[misc]
