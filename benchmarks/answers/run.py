"""Measures how often answers are right. A case can be stopped, and the same command resumes it."""

import argparse
import asyncio
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from statistics import median

import bfcl
import peers
from msgspec.structs import replace
from platformdirs import user_data_path

from thinkact import Agent, ThinkactError, cli
from thinkact.evals import Evaluation, evaluate, read_questions
from thinkact.tools.documents import documents

HOTPOTQA, PASSAGES, GSM8K = "hotpotqa.jsonl", "hotpotqa-passages.jsonl", "gsm8k.jsonl"
HELD_OUT = {"bfcl-parallel": "101-200", "bfcl-irrelevance": "141-240"}
STEP_BY_STEP = 'Work step by step, and end with "Answer: NUMBER".'


def command(file, *options):
    """A case that is just `thinkact eval`."""

    def run(args):
        words = ["eval", file, *options, "--rows", args.rows, "--model", args.model]
        words += ["--results", str(args.file), "--journal", str(args.results / "journal.db")]
        with chdir(args.data), redirect_stdout(sys.stderr):
            if code := cli.main(words + ["--fresh"] * args.fresh, standalone_mode=False):
                sys.exit(code)

    return run


async def without_tools(args, questions, short):
    async with Agent(args.model, journal=args.results / "journal.db") as agent:
        options = {"results": args.file, "fresh": args.fresh, "progress": progress}
        await evaluate(agent, questions, short=short, **options)


def search_once(args):
    search = documents(args.data / PASSAGES)
    questions = read_questions(args.data / HOTPOTQA, args.rows)
    asked = [replace(q, text=f"{search(q.text)}\n\nQuestion: {q.text}") for q in questions]
    asyncio.run(without_tools(args, asked, short=True))


def reason_alone(args):
    # Asked for the short answer alone, a model without tools would have no room to reason.
    questions = read_questions(args.data / GSM8K, args.rows)
    asked = [replace(q, text=f"{q.text}\n{STEP_BY_STEP}") for q in questions]
    asyncio.run(without_tools(args, asked, short=False))


def peer(args):
    questions = read_questions(args.data / HOTPOTQA, args.rows)
    asyncio.run(peers.run(args, questions, documents(args.data / PASSAGES), progress))


def function_calls(args):
    asyncio.run(bfcl.run(args, progress))


CASES = {
    "hotpotqa": ("HotpotQA, thinkact", command(HOTPOTQA, "--docs", PASSAGES)),
    "hotpotqa-no-tools": ("HotpotQA, no tools", command(HOTPOTQA, "--tools", "none")),
    "hotpotqa-search-once": ("HotpotQA, search once", search_once),
    "hotpotqa-langgraph": ("HotpotQA, LangGraph", peer),
    "hotpotqa-smolagents": ("HotpotQA, smolagents", peer),
    "gsm8k": ("GSM8K, thinkact with the calculator", command(GSM8K, "--tools", "calculate")),
    "gsm8k-no-tools": ("GSM8K, no tools", reason_alone),
    "bfcl-simple": ("BFCL simple", function_calls),
    "bfcl-parallel": ("BFCL parallel", function_calls),
    "bfcl-irrelevance": ("BFCL irrelevance", function_calls),
}


def progress(done, total):
    print(f"Asked {done} of {total}", file=sys.stderr, flush=True)


def rows_for(case, args):
    return args.rows or HELD_OUT.get(case, "201-300")


def table_row(case, file, rows):
    first, last = int(rows.split("-")[0]), int(rows.split("-")[-1] or sys.maxsize)
    attempts = [a for a in Evaluation.load(file).attempts if first <= a.question.row <= last]
    if not attempts:
        return None
    # Not left to the default, which would be `numeric` for a few rows that all ask for a number.
    metric = {"hotpotqa": "exact_match", "gsm8k": "numeric", "bfcl": "bfcl"}[case.split("-")[0]]
    evaluation = Evaluation(attempts, metric)
    count, usage, scores = len(attempts), evaluation.usage, evaluation.scores

    def flagged(right):
        some = [a for a in attempts if a.answer and a.scores[metric] == right]
        told = f"{sum(bool(a.unsupported) for a in some)} of {len(some)}"
        return "" if metric == "bfcl" else told

    return [
        CASES[case][0],
        f"{attempts[0].question.row}-{attempts[-1].question.row}",
        count,
        scores[metric],
        f"{scores['f1'].mean:.1%}" if metric == "exact_match" else "",
        f"{usage.steps / count:.1f}",
        f"{usage.tokens / count:,.0f}",
        f"{median(a.usage.seconds for a in attempts):.1f}",
        sum(bool(a.faults) for a in attempts),
        sum(not (a.answer or (metric == "bfcl" and a.calls)) for a in attempts),
        flagged(1),
        flagged(0),
    ]


def report(args, cases):
    names = ["Case", "Rows", "Questions", "Right (95% interval)", "F1", "Steps", "Tokens"]
    names += ["Seconds", "Had a format error", "No answer", "Right, flagged", "Wrong, flagged"]
    table = [names, ["---"] * len(names)]
    for case in cases:
        if (file := args.results / f"{case}.jsonl").exists():
            table.append(table_row(case, file, rows_for(case, args)))
    for row in filter(None, table):
        print("|", " | ".join(map(str, row)), "|")


def main():
    def path(text):
        return Path(text).absolute()  # a virtual environment's links must not be followed

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=path, help="the folder of question sets")
    parser.add_argument("case", choices=[*CASES, "report"])
    parser.add_argument("--rows", help="such as 1-40; by default the 100 held-out rows")
    parser.add_argument("--model", default="local", help="local, or local:REPO_OR_FILE")
    parser.add_argument("--results", type=path, default=user_data_path("thinkact") / "answers")
    parser.add_argument("--fresh", action="store_true", help="drop the case's earlier results")
    parser.add_argument("--peers", type=path, help="holds the venvs `langgraph` and `smolagents`")
    parser.add_argument("--peer-steps", type=int, default=8)
    parser.add_argument("--peer-seconds", type=float, default=180)
    args = parser.parse_args()
    try:
        if args.case != "report":
            args.results.mkdir(parents=True, exist_ok=True)
            args.rows, args.file = rows_for(args.case, args), args.results / f"{args.case}.jsonl"
            CASES[args.case][1](args)
        report(args, CASES if args.case == "report" else [args.case])
    except ThinkactError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. The same command carries on.")


if __name__ == "__main__":
    main()
