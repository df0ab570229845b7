import asyncio
import gc

import pytest

from thinkact import Agent
from thinkact.plumbing.garbage import MANY_RUNS, THRESHOLD
from thinkact.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def restored_threshold():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(
    ("runs", "chosen", "meanwhile"),
    [(MANY_RUNS, 700, THRESHOLD), (MANY_RUNS - 1, 700, 700), (MANY_RUNS, 123, 123)],
)
async def test_the_threshold_is_raised_only_while_many_runs_are_in_flight(runs, chosen, meanwhile):
    gc.set_threshold(chosen, 11, 12)
    barrier, seen = asyncio.Barrier(runs), set()

    async def wait() -> None:
        await barrier.wait()
        seen.add(gc.get_threshold())

    agents = [Agent(ScriptedModel(call("wait"), "Done."), tools=[wait]) for _ in range(runs)]
    await asyncio.gather(*(agent.run("Wait.") for agent in agents))
    assert seen == {(meanwhile, 11, 12)}
    assert gc.get_threshold() == (chosen, 11, 12)
