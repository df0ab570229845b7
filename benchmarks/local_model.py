"""The embedded model's wait for a first token, and the tokens that it reads twice.

Run it twice: the second run starts from the prefix that the first one saved.
"""

import asyncio
import sys
import time
from pathlib import Path

BEGAN = time.monotonic()
QUESTION = "What would 7 laptops and 9 monitors cost?"


async def main() -> None:
    from thinkact import Agent
    from thinkact.events import ModelReplied, ThoughtDelta
    from thinkact.tools.documents import documents

    folder = Path(__file__).parents[1] / "examples" / "documents"
    agent = Agent("local", tools=[documents(folder), "calculate", "current_time"])
    first, known = None, 0
    async for event in agent.stream(" ".join(sys.argv[1:]) or QUESTION):
        if isinstance(event, ThoughtDelta):
            first = first or time.monotonic() - BEGAN
        elif isinstance(event, ModelReplied):
            usage = event.usage
            print(
                f"read {usage.input_tokens - usage.cached_tokens} of {usage.input_tokens} "
                f"({max(0, known - usage.cached_tokens)} again), wrote {usage.output_tokens}, "
                f"{event.seconds:.1f} s",
                event.answer or "",
            )
            known = usage.tokens - 1  # the end-of-turn token is written but not read
    print(f"first token {first:.1f} s, all {time.monotonic() - BEGAN:.1f} s")


if __name__ == "__main__":
    asyncio.run(main())
