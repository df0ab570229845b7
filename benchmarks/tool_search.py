"""Measures how often the right tool is among the first found, with all of BFCL's registered."""

import argparse
import json
import time
from itertools import product
from pathlib import Path

from thinkact.core.tool.definition import Tool
from thinkact.toolsearch import ToolIndex


def rows_of(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def tool_of(function):
    name = function["name"].replace(".", "_")[:64]
    return Tool(dict, name=name, description=function["description"], schema=function["parameters"])


def load(folder):
    """The first tool of each name, and each answerable file's questions with their tool's name."""
    tools, questions = {}, {}
    for path in sorted(folder.glob("*.json"), key=lambda path: "irrelevance" in path.name):
        rows = rows_of(path)
        for row in rows:
            for tool in map(tool_of, row["function"]):
                tools.setdefault(tool.name, tool)
        if (folder / "possible_answer" / path.name).exists():
            questions[path.stem] = [
                (row["question"][0][-1]["content"], tool_of(row["function"][0]).name)
                for row in rows
            ]
    return list(tools.values()), questions


def recall(find, questions, count):
    found = (name in [t.name for t in find(text, count)] for text, name in questions)
    return sum(found) / len(questions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="BFCL's data, with possible_answer inside")
    tools, questions = load(parser.parse_args().folder)
    began = time.process_time()
    index = ToolIndex(tools)
    print(f"{len(tools)} tools indexed in {(time.process_time() - began) * 1000:.0f} ms")
    parts = {
        name: [question for rows in questions.values() for question in rows[start::2]]
        for start, name in enumerate(["odd rows, for tuning", "even rows, held out"])
    }
    index.search("load the model, and embed the tools", 1)
    for find, (name, part) in product((index.suggest, index.search), parts.items()):
        began = time.process_time()
        shares = [f"top {count} {recall(find, part, count):.1%}" for count in (1, 5, 8)]
        each = (time.process_time() - began) / len(part) / len(shares) * 1000
        print(f"{find.__name__}, {len(part)} {name}: {', '.join(shares)}; {each:.2f} ms each")


if __name__ == "__main__":
    main()
