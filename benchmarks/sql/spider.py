"""Scores `--sql`, or a plain hand-written SQL tool, on Spider questions through `thinkact eval`.

python benchmarks/sql/spider.py FOLDER --rows even --results OUT [--plain] [--threads 1]

FOLDER holds questions.jsonl (`database`, `question`, `answer`) and a script NAME.sql for each
database. Tune on the odd rows, and report on the even ones. Running it again carries on.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from thinkact import tool
from thinkact.evals import Evaluation
from thinkact.evals.scorers import exact_match, numeric


@tool(effect="read")
def run_sql(sql: str) -> str:
    """Run a SQLite query and return its rows."""
    with closing(sqlite3.connect(f"file:{os.environ['SPIDER_DATABASE']}?mode=ro", uri=True)) as db:
        return str(db.execute(sql).fetchmany(50))


def right(attempt):
    """By value where a number is expected, and otherwise by exact match."""
    (expected,), answer = attempt.question.answers, attempt.answer or ""
    try:
        float(expected)
    except ValueError:
        return exact_match(answer, expected)
    return numeric(answer, expected)


def evaluate(name, rows, options):
    out = options.results.absolute()
    database, questions = out / f"{name}.db", out / f"{name}.questions.jsonl"
    with closing(sqlite3.connect(database)) as db:
        if not db.execute("SELECT 1 FROM sqlite_master").fetchall():
            db.executescript((options.folder / f"{name}.sql").read_text("utf-8"))
        tables = [sql for (sql,) in db.execute("SELECT sql FROM sqlite_master") if sql]
    asked = ({"question": row["question"], "answer": row["answer"]} for row in rows)
    questions.write_text("\n".join(map(json.dumps, asked)))
    here, results = Path(__file__).absolute(), out / f"{name}.results.jsonl"
    tools = ["--sql", database]
    if options.plain:
        tools = ["--tools", here, "--instructions", "\n".join(["The database:", *tables])]
    command = [sys.executable, "-m", "thinkact", "eval", questions, *tools, "--json"]
    command += ["--scorer", f"{here}:right", "--results", results, "--journal", "runs.db"]
    command += ["--concurrency", str(options.concurrency)]
    environment = os.environ | {"SPIDER_DATABASE": str(database)}
    subprocess.run(command, cwd=out, env=environment, stdout=subprocess.DEVNULL, check=True)
    return Evaluation.load(results).attempts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", choices=["odd", "even"], required=True)
    parser.add_argument("--results", type=Path, required=True, help="a folder")
    parser.add_argument("--part", default="::", help="a slice of those rows, such as ::3")
    parser.add_argument("--plain", action="store_true", help="the baseline")
    parser.add_argument("--model", default="local")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--concurrency", type=int, default=4, help="questions at a time")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    settings = f"[settings]\nthreads = {options.threads}\n" if options.threads else ""
    (options.results / "thinkact.toml").write_text(f'model = "{options.model}"\n{settings}')
    lines = (options.folder / "questions.jsonl").read_text("utf-8").strip().split("\n")
    rows = [*map(json.loads, lines[options.rows == "even" :: 2])]
    rows = rows[slice(*(int(part) if part else None for part in options.part.split(":")))]
    scores = []
    for name in dict.fromkeys(row["database"] for row in rows):
        attempts = evaluate(name, [row for row in rows if row["database"] == name], options)
        scores += map(right, attempts)
        print(f"After {name}: {sum(scores):.0f} of {len(scores)}", flush=True)


if __name__ == "__main__":
    main()
