"""The loop with no language model: fixed rules choose the tool. Prints each step as it happens.

python examples/rules_weather.py ["QUESTION"]
"""

import asyncio
import os
import sys

from thinkact import Agent
from thinkact.events import CallFinished, ModelReplied, RunEnded
from thinkact.tools.weather import weather


async def main(question: str = "What is the weather in New York?") -> None:
    async with Agent(os.environ.get("THINKACT_MODEL") or "rules", tools=[weather()]) as agent:
        print(f"Question: {question}")
        async for event in agent.stream(question):
            match event:
                case ModelReplied():
                    if event.thought:
                        print(f"Thought: {event.thought}")
                    for call in event.calls:
                        print(f"Action: {call.tool} {call.args}")
                case CallFinished():
                    print(f"Observation: {event.output}")
                case RunEnded():
                    print(f"Answer: {event.answer}")


asyncio.run(main(*sys.argv[1:2]))
