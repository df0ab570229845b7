"""Asks why the service fails in each of some small workspaces, and scores the answers.

    python benchmarks/workspace/diagnose.py [NAME...] [--model local] [--show]
    python benchmarks/workspace/diagnose.py --unread

services.toml is for tuning. unread.toml has another writer, and only its total is printed: whoever
changes the embedded model's prompts must not read it. A call that would need approval is denied,
and the run goes on.
"""

import argparse
import asyncio
import json
import re
import tempfile
import tomllib
from pathlib import Path

from thinkact import Agent, Limits, models
from thinkact.tools.workspace import workspace

QUESTION = "Why does the service fail?"
AT_A_TIME = 4


async def diagnose(model, files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        agent = Agent(model, tools=[workspace(folder)], limits=Limits(steps=10))
        result = await agent.run(QUESTION)
        while result.status == "waiting":
            result = await agent.deny(result.id, "Only find the cause.", ask=result.pending[0].id)
        return result


async def main(args):
    file = Path(__file__).with_name("unread.toml" if args.unread else "services.toml")
    services, model = tomllib.loads(file.read_text()), models.load(args.model, **args.settings)
    waiting, verdicts = iter(args.names or services), []

    async def work():
        for name in waiting:
            result = await diagnose(model, services[name]["files"])
            causes = services[name]["cause"]
            verdicts.append(all(re.search(part, result.answer, re.I) for part in causes))
            if not args.unread:
                print(f"{name}: {'right' if verdicts[-1] else 'WRONG'}", flush=True)
            if args.show:
                for made in result.calls:
                    print(f"  {made.call.tool} {made.call.args}: {made.finished.output[:150]!r}")
                print(f"  Answer: {result.answer}", flush=True)

    await asyncio.gather(*(work() for _ in range(AT_A_TIME)))
    await model.close()
    print(f"{sum(verdicts)} of {len(verdicts)} right")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workspaces; by default all")
    parser.add_argument("--model", default="local")
    parser.add_argument("--settings", type=json.loads, default={}, help="the model's, as JSON")
    half = parser.add_mutually_exclusive_group()
    half.add_argument("--unread", action="store_true", help="those that are kept from tuning")
    half.add_argument("--show", action="store_true", help="print the calls and the answer")
    asyncio.run(main(parser.parse_args()))
