"""CI triage: read the failed jobs in parallel, diagnose, wait for approval, then comment.

python examples/ci_triage.py start OWNER/REPO NUMBER    NUMBER is the issue or pull request
python examples/ci_triage.py approve RUN                or: deny RUN; resume RUN, after a crash

Set GITHUB_TOKEN. THINKACT_MODEL chooses the model, and THINKACT_JOURNAL where runs are kept.
"""

import asyncio
import os
import re
import sys
from dataclasses import dataclass, field

from thinkact import END, Graph, NodeContext, OutcomeUnknown, ThinkactError
from thinkact.errors import NotAllowed
from thinkact.tools.github import read_tools, write_tools

LOG_CHARACTERS = 12_000


@dataclass
class Triage:
    repository: dict[str, str]
    number: int
    jobs: list[int] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)
    diagnosis: str = ""
    answer: str = ""


async def find_jobs(state: Triage, ctx: NodeContext):
    listing = await ctx.call("github_runs", state.repository)
    jobs = [int(id) for id in re.findall(r"\(job_id=(\d+)\):", listing)]
    return {"jobs": jobs} if jobs else {"answer": "No job failed."}


async def read_log(job: int, ctx: NodeContext):
    return await ctx.call("github_job_log", ctx.state.repository | {"job_id": job})


async def diagnose(state: Triage, ctx: NodeContext):
    logs = "\n\n".join(log[: LOG_CHARACTERS // len(state.logs)] for log in state.logs)
    return await ctx.ask(f"{logs}\n\nWhy did these CI jobs fail? Be brief, and quote the error.")


async def comment(state: Triage, ctx: NodeContext):
    """A comment is a write, so the run waits here until a person approves its exact text."""
    try:
        args = state.repository | {"number": state.number, "body": state.diagnosis}
        return await ctx.call("github_comment", args)
    except (NotAllowed, OutcomeUnknown) as refusal:  # a person said no
        return str(refusal)


graph = Graph(
    entry="find_jobs",
    state=Triage,
    tools=[*read_tools(), *write_tools()],
    journal=os.getenv("THINKACT_JOURNAL") or "triage.db",
)
graph.add_node("find_jobs", find_jobs)
graph.add_node("read_log", read_log, over="jobs", into="logs")
graph.add_node("diagnose", diagnose, into="diagnosis")
graph.add_node("comment", comment, into="answer")
graph.add_conditional_edge("find_jobs", lambda s: bool(s.jobs), {True: "read_log", False: END})
graph.add_edge("read_log", "diagnose")
graph.add_edge("diagnose", "comment")


async def main():
    async with graph:
        match sys.argv[1:]:
            case ["start", name, number] if number.isdigit():
                owner, _, repo = name.partition("/")
                run = await graph.submit(Triage({"owner": owner, "repo": repo}, int(number)))
                print("Run:", run, flush=True)
                result = await graph.resume(run)
            case ["resume" | "approve" | "deny" as command, run]:
                result = await getattr(graph, command)(run)
            case _:
                sys.exit(__doc__)
    print("Status:", result.status)
    for ask in result.pending:
        print(f"Waiting ({ask.kind}), because {ask.reason}. The comment: {ask.args['body']!r}")
    print(result.answer)


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except ThinkactError as error:
        sys.exit(str(error))
