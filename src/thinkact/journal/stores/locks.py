"""Named locks that are granted in the order asked, across event loops and across processes."""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from thinkact.errors import JournalError
from thinkact.plumbing.forks import after_fork
from thinkact.plumbing.threads import settle

RETRY_SECONDS = 0.025


class ProcessLocks:
    """Locks within this process."""

    def __init__(self) -> None:
        self._reset()
        after_fork(self, ProcessLocks._reset)

    def _reset(self) -> None:
        self._mutex = threading.Lock()
        self._queues: dict[str, list[_Turn]] = {}

    def hold(self, name: str) -> AbstractAsyncContextManager[None]:
        return _Turn(self, name)


class _Turn:
    """One place in the queue for a lock. The first holds it."""

    __slots__ = ("_granted", "_locks", "_name", "_queue")

    def __init__(self, locks: ProcessLocks, name: str) -> None:
        self._locks, self._name = locks, name

    async def __aenter__(self) -> None:
        with self._locks._mutex:
            self._queue = self._locks._queues.setdefault(self._name, [])
            self._queue.append(self)
            if len(self._queue) == 1:
                return
            self._granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        try:
            await self._granted
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        with self._locks._mutex:
            queue = self._queue
            held = queue[0] is self
            queue.remove(self)
            if not queue:
                del self._locks._queues[self._name]
            elif held:
                settle(queue[0]._granted)


class FileLocks:
    """Locks among all processes: each name is one byte of an empty file, which the kernel frees.

    Closing any descriptor of the file would drop every lock that the process has on it. So there
    is one instance for each path, and it keeps its descriptor open while any lock is wanted.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._local = ProcessLocks()
        self._reset()
        after_fork(self, FileLocks._reset)

    def _reset(self) -> None:
        self._mutex = threading.Lock()
        self._users = 0
        self._descriptor = -1

    @asynccontextmanager
    async def hold(self, name: str) -> AsyncIterator[None]:
        offset = int.from_bytes(hashlib.blake2b(name.encode(), digest_size=7).digest())
        async with self._local.hold(name):
            self._open()
            try:
                while not self._set(offset, locked=True):
                    await asyncio.sleep(RETRY_SECONDS)
                try:
                    yield
                finally:
                    self._set(offset, locked=False)
            finally:
                with self._mutex:
                    self._users -= 1
                    if not self._users:
                        os.close(self._descriptor)

    def _open(self) -> None:
        with self._mutex:
            try:
                if not self._users:
                    self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            except OSError as error:
                raise JournalError(f"Cannot open {self._path}: {error.strerror}") from None
            self._users += 1

    def _set(self, offset: int, *, locked: bool) -> bool:
        try:
            if sys.platform == "win32":
                import msvcrt

                with self._mutex:
                    os.lseek(self._descriptor, offset, os.SEEK_SET)
                    mode = msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK
                    msvcrt.locking(self._descriptor, mode, 1)
            else:
                import fcntl

                mode = fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN
                fcntl.lockf(self._descriptor, mode, 1, offset)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise JournalError(f"Cannot lock {self._path}: {error.strerror}") from None
        return True


_file_locks: dict[str, FileLocks] = {}


def file_locks(path: str) -> FileLocks:
    return _file_locks.setdefault(path, FileLocks(path))
