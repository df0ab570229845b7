import asyncio
import math

import pytest

from thinkact.plumbing.deadlines import Deadline


async def wait_for_ever(seconds):
    with pytest.raises(TimeoutError), Deadline(seconds) as deadline:
        await asyncio.Event().wait()
    assert deadline.expired and not asyncio.current_task().cancelling()
    return seconds


async def test_each_expires_whatever_the_others_are():
    late = [asyncio.create_task(wait_for_ever(seconds)) for seconds in (math.inf, 3600)]
    await asyncio.sleep(0)
    with Deadline(0.001):  # ends in time, and leaves the timer set for it
        pass
    assert await asyncio.gather(*map(wait_for_ever, (0.06, 0.03, 0))) == [0.06, 0.03, 0]
    for task in late:
        assert task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


async def test_one_that_ended_cancels_nothing():
    with Deadline(0) as deadline:
        pass
    await asyncio.sleep(0.03)
    assert not deadline.expired


async def test_it_can_be_restarted_and_shortened():
    with pytest.raises(TimeoutError), Deadline(3600) as deadline:
        deadline.due = 0
        deadline.restart()
        await asyncio.create_task(wait_for_ever(0))
        assert not deadline.expired
        deadline.shorten(0.01)
        deadline.shorten(7200)
        await asyncio.Event().wait()


async def test_a_cancel_at_the_same_moment_stays_a_cancel():
    async def work():
        with Deadline(3600) as deadline:
            deadline.expire()
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(work())


async def test_an_outer_one_is_not_taken_for_an_inner_one():
    with pytest.raises(TimeoutError), Deadline(0) as outer, Deadline(3600) as inner:
        await asyncio.Event().wait()
    assert outer.expired and not inner.expired


def test_loops_that_follow_each_other_on_a_thread():
    async def end_in_time():
        with Deadline(0):
            pass

    asyncio.run(end_in_time())
    assert asyncio.run(wait_for_ever(0.01)) == 0.01
