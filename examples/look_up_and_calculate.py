"""Look something up, then calculate with it. Set GROQ_API_KEY, or name a model in THINKACT_MODEL.

python examples/look_up_and_calculate.py ["QUESTION" ...]
"""

import os
import sys

from thinkact import Agent
from thinkact.tools.calculator import calculate
from thinkact.tools.clock import current_time
from thinkact.tools.wikipedia import wikipedia

QUESTIONS = [
    "What is Narendra Modi's age times 2?",
    "What is the square root of the Earth's mass times 10?",
    "Which is the longest river, and how long is it?",
]

agent = Agent(
    os.environ.get("THINKACT_MODEL") or "groq:openai/gpt-oss-120b",
    tools=[wikipedia(), current_time, calculate],
    instructions=(
        "First look up the facts on Wikipedia. Get an age from current_time, with the date of "
        "birth as since. Do all arithmetic with calculate."
    ),
)

for question in sys.argv[1:] or QUESTIONS:
    print(f"Question: {question}")
    print(f"Answer: {agent.run_sync(question).answer}\n")
