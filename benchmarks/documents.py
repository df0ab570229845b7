"""Measures document search: recall on questions with `gold_titles`, and speed on a large copy."""

import argparse
import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from thinkact.tools.documents import documents
from thinkact.tools.documents.index import DocumentIndex
from thinkact.tools.documents.ranking import rank

TUNING_ROWS = 200


def rows_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def recall(searcher, questions, count):
    """The share of the gold titles that one search for the whole question finds."""
    return statistics.mean(
        len({p.title for p in rank(searcher, row["question"], count)} & set(row["gold_titles"]))
        / len(row["gold_titles"])
        for row in questions
    )


def cpu_seconds(function, *args):
    began = time.process_time()
    result = function(*args)
    return result, time.process_time() - began


def speed(passages, questions, size, folder):
    folder.mkdir()
    for start in range(0, size, len(passages)):
        lines = (json.dumps(passage) for passage in passages[: size - start])
        (folder / f"{start}.jsonl").write_text("\n".join(lines))
    _, indexing = cpu_seconds(documents, folder)
    search, opening = cpu_seconds(documents, folder)
    times = sorted(cpu_seconds(search, row["question"])[1] * 1000 for row in questions)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{size:,} passages: index {indexing:.1f} s, reopen {opening * 1000:.0f} ms, search median "
        f"{statistics.median(times):.1f} ms, p95 {times[len(times) * 95 // 100]:.1f} ms, "
        f"peak memory {peak:.0f} MB"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("passages", type=Path, help="JSON Lines with title and text")
    parser.add_argument("questions", type=Path, help="JSON Lines with question and gold_titles")
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    options = parser.parse_args()
    questions = rows_of(options.questions)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        searcher, _ = DocumentIndex([options.passages]).current()
        parts = {"tuning": questions[:TUNING_ROWS], "held out": questions[TUNING_ROWS:]}
        for name, part in parts.items():
            if part:
                shares = (f"top {n} {recall(searcher, part, n):.1%}" for n in (3, 5, 10))
                print(f"{name}, {len(part)} questions:", ", ".join(shares))
        for size in options.sizes:
            speed(rows_of(options.passages), questions, size, Path(scratch, str(size)))


if __name__ == "__main__":
    main()
