"""Measures how often answers are right. A case can be stopped, and the same command resumes it."""

import argparse
import asyncio
import json
import sys
from pathlib import Path

import bfcl
from platformdirs import user_data_path

from thinkact import Agent, ThinkactError
from thinkact.evals import Evaluation, evaluate
from thinkact.tools.documents import documents

# Each case's metric, and the rows that are kept from tuning.
CASES = {
    "hotpotqa": ("exact_match", "201-300"),
    "gsm8k": ("numeric", "201-300"),
    "bfcl-simple": ("bfcl", "201-300"),
    "bfcl-parallel": ("bfcl", "101-176"),
    "bfcl-irrelevance": ("bfcl", "141-240"),
}


async def run_questions(args):
    """What `thinkact eval` does with `--docs` for HotpotQA, or `--tools calculate` for GSM8K."""
    passages = args.data / "hotpotqa-passages.jsonl"
    tools = [documents(passages)] if args.case == "hotpotqa" else ["calculate"]
    journal = args.results / "journal.db"
    async with Agent(args.model, tools=tools, settings=args.settings, journal=journal) as agent:
        await evaluate(
            agent,
            args.data / f"{args.case}.jsonl",
            rows=args.rows,
            results=args.file,
            fresh=args.fresh,
            concurrency=args.concurrency,
            progress=progress,
        )


def progress(done, total):
    print(f"Asked {done} of {total}", file=sys.stderr, flush=True)


def report(args):
    metric = CASES[args.case][0]
    attempts = sorted(Evaluation.load(args.file).attempts, key=lambda a: a.question.row)
    evaluation, count = Evaluation(attempts, metric), len(attempts)
    print(
        f"{args.case}, {count} questions: {evaluation.scores[metric]} right, "
        f"{sum(len(attempt.calls) for attempt in attempts) / count:.1f} calls a question"
        + (f", F1 {evaluation.scores['f1'].mean:.1%}" if metric == "exact_match" else "")
    )
    if args.verdicts:
        rows = ({"row": a.question.row, "right": bool(a.scores[metric])} for a in attempts)
        args.verdicts.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of question sets")
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--rows", help="such as 1-40; by default those kept from tuning")
    parser.add_argument("--model", default="local")
    parser.add_argument("--settings", type=json.loads, default={}, help="the model's, as JSON")
    parser.add_argument("--concurrency", type=int, default=4, help="questions at a time")
    parser.add_argument("--results", type=Path, default=user_data_path("thinkact") / "answers")
    parser.add_argument("--fresh", action="store_true", help="drop the case's earlier results")
    parser.add_argument("--verdicts", type=Path, help="write one line a question to this file")
    args = parser.parse_args()
    args.results.mkdir(parents=True, exist_ok=True)
    args.rows, args.file = args.rows or CASES[args.case][1], args.results / f"{args.case}.jsonl"
    try:
        asyncio.run(bfcl.run(args, progress) if args.case in bfcl.FILES else run_questions(args))
        report(args)
    except ThinkactError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command carries on.")


if __name__ == "__main__":
    main()
