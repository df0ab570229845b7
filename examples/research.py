"""Research with Wikipedia and arXiv, on the text protocol: Thought, Action, PAUSE, Observation.

python examples/research.py ["QUESTION" ...]
"""

import sys

from thinkact import Agent
from thinkact.tools.arxiv import arxiv_search
from thinkact.tools.wikipedia import wikipedia

QUESTIONS = ["What is the capital of Indonesia?", "Explain the LightRAG paper"]

# With no model named, THINKACT_MODEL is used, else a provider whose key is set, else the local one.
agent = Agent(
    tools=[wikipedia(), arxiv_search()],
    instructions="Look facts up before you answer. Research papers are on arXiv.",
    protocol="text",
)

for question in sys.argv[1:] or QUESTIONS:
    print(f"Question: {question}")
    print(f"Answer: {agent.run_sync(question).answer}\n")
