"""Procrastinate's queue, set up so that no job is ever lost.

A job is deferred in the transaction that stores its event. One that does not succeed, or whose
worker stops responding, is swapped for a fresh one in a single statement. The old job is never
retried, because a worker that came back could then mark the retry as finished.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from procrastinate.connector import BaseAsyncConnector
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager, NotificationCallback
from psycopg.errors import RaiseException, UniqueViolation
from psycopg.rows import dict_row

from thinkact.errors import JournalError
from thinkact.journal.stores.postgres.connections import (
    RETURN_BEATS,
    SILENT_BEATS,
    Connection,
    ConnectionThread,
    Database,
)

# A higher priority keeps the fresh job ahead of the later turns of its conversation.
_REPLACE = """
WITH old AS (DELETE FROM procrastinate_jobs WHERE status = 'doing' AND ({}) RETURNING *)
INSERT INTO procrastinate_jobs (queue_name, task_name, priority, lock, args, scheduled_at)
SELECT queue_name, task_name, 1, lock, args, now() + make_interval(secs => %(delay)s) FROM old
RETURNING id
"""
# After a restart of Postgres every heartbeat is old, so the workers get time to come back.
_STALLED = """
now() > pg_postmaster_start_time() + make_interval(secs => %(grace)s) AND NOT EXISTS (
    SELECT FROM procrastinate_workers AS worker
    WHERE worker.id = worker_id AND last_heartbeat > now() - make_interval(secs => %(silence)s)
) OR worker_id = %(me)s AND id <> ALL(%(mine)s::bigint[])
"""
_UNATTENDED = """
SELECT id, queue_name, args->>'run' AS run FROM procrastinate_jobs WHERE queue_name IN (
    SELECT queue_name FROM procrastinate_jobs WHERE queue_name <> %(own)s
    GROUP BY 1 HAVING every(status = 'todo')
) ORDER BY id LIMIT 1000
"""
_MOVE = """
WITH moved AS (
    UPDATE procrastinate_jobs SET queue_name = %(queue)s WHERE id = %(job)s AND status = 'todo'
    RETURNING id
)
UPDATE runs SET queue = %(queue)s WHERE id = %(run)s AND EXISTS (SELECT FROM moved) RETURNING id
"""


class Connector(BaseAsyncConnector):
    """Runs Procrastinate's queries on our connection. Its pool stops the worker in an outage."""

    def __init__(self, database: Database) -> None:
        self.connection = ConnectionThread(database, lambda db: None)

    def get_sync_connector(self) -> BaseAsyncConnector:
        return self

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        def execute(db: Connection) -> list[dict[str, Any]]:
            # Another worker won a job with the same lock, or a job to be finished was swept away.
            with suppress(UniqueViolation, RaiseException):
                return db.cursor(row_factory=dict_row).execute(query, arguments).fetchall()
            return []

        return await self.connection.do(execute)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        rows = await self.execute_query_all_async(query, **arguments)
        return rows[0] if rows else {"id": None}

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        await self.execute_query_all_async(query, **arguments)


class Jobs(JobManager):
    def __init__(self, connector: Connector, heartbeat: float) -> None:
        super().__init__(connector)
        self._silence, self._grace = SILENT_BEATS * heartbeat, RETURN_BEATS * heartbeat
        self._worker: int | None = None
        self._mine: set[int | None] = set()
        self._fetching = asyncio.Lock()
        self._was_announced = False
        self._on_announcement: NotificationCallback | None = None

    async def announce_job(self) -> None:
        """Tell the worker that there may be a job to fetch."""
        self._was_announced = True
        if self._on_announcement:
            await self._on_announcement(
                channel="", notification={"type": "job_inserted", "job_id": 0}
            )

    async def sweep(self) -> int:
        """Replace silent workers' jobs, and any of this one's whose fetch lost its reply."""
        async with self._fetching:
            return await self._replace(
                _STALLED,
                silence=self._silence,
                grace=self._grace,
                me=self._worker,
                mine=[*self._mine],
            )

    async def unattended(self, own_queue: str) -> dict[int, tuple[str, str]]:
        """By id, the queue and run of each job in other queues where no worker has taken any."""
        rows = await self.connector.execute_query_all_async(_UNATTENDED, own=own_queue)
        return {row["id"]: (row["queue_name"], row["run"]) for row in rows}

    async def move(self, job: int, run: str, queue: str) -> None:
        """Send a job that is still waiting, and its run's later ones, to another queue."""
        await self.connector.execute_query_all_async(_MOVE, job=job, run=run, queue=queue)
        await self.announce_job()

    async def listen_for_jobs(
        self, *, on_notification: NotificationCallback, queues: Iterable[str] | None = None
    ) -> None:
        self._on_announcement = on_notification
        await asyncio.Event().wait()

    async def update_heartbeat(self, worker_id: int) -> None:
        with suppress(JournalError):  # the next fetch reports the outage
            await super().update_heartbeat(worker_id)

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        async with self._fetching:
            self._worker, self._was_announced = worker_id, False
            job = await super().fetch_job(queues, worker_id)
            if job:
                self._mine.add(job.id)
                return job
        # Procrastinate forgets a notification that comes during a fetch, until its next poll.
        if self._was_announced:
            self._again = asyncio.create_task(self.announce_job())
        return None

    async def finish_job(self, job: Job, status: Status, delete_job: bool) -> None:
        with suppress(JournalError):  # a sweep will find it
            if status == Status.SUCCEEDED:
                await super().finish_job(job, status, delete_job=True)
            else:
                delay = self._silence if status == Status.FAILED else None
                await self._replace("id = %(job)s", job=job.id, delay=delay)
        self._mine.discard(job.id)
        await self.announce_job()  # its conversation's next turn may go now

    async def _replace(self, which: str, delay: float | None = None, **values: Any) -> int:
        query = _REPLACE.format(which)
        return len(await self.connector.execute_query_all_async(query, delay=delay, **values))
