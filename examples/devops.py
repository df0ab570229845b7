"""Questions about a GitHub repository and its CI: python examples/devops.py OWNER/REPO

Set GITHUB_TOKEN, without which GitHub gives no job logs. THINKACT_MODEL chooses the model.
"""

import os
import sys

from thinkact import Agent
from thinkact.tools.github import read_tools

agent = Agent(
    tools=read_tools(),
    instructions="You answer questions about GitHub repositories from what the tools return. "
    "To explain a failed run, read the failed job's log and quote the error.",
)

QUESTIONS = [
    "What is the description of the GitHub repository {}?",
    "Does the description of the GitHub repository {} mention any of its topics?",
    "Why did the last run on main fail in the GitHub repository {}?",
]

if __name__ == "__main__":
    repository = sys.argv[1] if sys.argv[1:] else os.getenv("GITHUB_REPOSITORY", "python/cpython")
    for question in QUESTIONS:
        print("Question:", question.format(repository))
        print("Answer:", agent.run_sync(question.format(repository)).answer)
