import runpy
import subprocess
import sys

import pytest
from support import ROOT, shared

from thinkact.core.tool.definition import Tool
from thinkact.toolsearch import ToolIndex


def described(name, description="", **properties):
    return Tool(dict, name=name, description=description, schema={"properties": properties})


@pytest.fixture
def index():
    return ToolIndex(
        [
            described("send_email", "Send a message to someone."),
            described("listKubernetesPods"),
            described("clone", "Copy a repository."),
            described("convert", "Change a value.", unit={"enum": ["celsius", "kelvin"]}),
            described("tenki", "天気予報を調べる"),
            described("send", "Send a parcel, or send an email about sending it."),
        ]
    )


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("Sending emails", "send_email"),
        ("which pods are running?", "listKubernetesPods"),
        ("get that repo", "clone"),
        ("300 in Kelvin", "convert"),
        ("明日の天気", "tenki"),
        ("send", "send"),
    ],
)
def test_best_match(index, query, name):
    assert [tool.name for tool in index.search(query, 1)] == [name]
    assert [tool.name for tool in index.suggest(query, 1)] == [name]


def test_nothing_unrelated_is_returned(index):
    assert index.search('a "zebra" OR (*', 5) == index.search("", 5) == []
    assert ToolIndex([]).search("send", 5) == []


def test_ties_keep_their_order():
    tools = [described(f"tool_{number}", "Reads a file.") for number in range(9)]
    assert ToolIndex(tools).search("read", 4) == ToolIndex(tools).suggest("read", 4) == tools[:4]


def test_recall_over_bfcl():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/tool_search.py"))
    tools, questions = benchmark["load"](shared("evals/bfcl"))
    suggest = ToolIndex(tools).suggest
    assert benchmark["recall"](suggest, questions["BFCL_v4_simple_python"], 5) >= 0.95


def test_meaning_finds_a_tool_that_shares_no_word_and_is_embedded_once(meaning, monkeypatch):
    tools = [described("get_forecast", "The weather ahead."), described("pay", "Settle a bill.")]
    ToolIndex(tools).search("pay", 1)
    embedded, embed = [], meaning.embed
    monkeypatch.setattr(meaning, "embed", lambda texts: embedded.extend(texts) or embed(texts))
    assert ToolIndex(tools).search("¿Lloverá mañana?", 1) == tools[:1]
    assert embedded == ["¿Lloverá mañana?"]


def test_a_question_is_matched_by_meaning_where_the_tools_use_other_words(meaning):
    tools = [described("get_forecast", "The weather ahead."), described("pay", "Settle a bill.")]
    assert ToolIndex(tools).suggest("Wird es morgen bei Bill regnen?", 2).count(tools[0]) == 1


def test_an_agent_with_many_tools_answers_without_the_embedding_model(monkeypatch):
    monkeypatch.delenv("THINKACT_EMBEDDINGS")
    program = """
import sys
from thinkact import Agent, Tool
from thinkact.testing import ScriptedModel

tools = [Tool(dict, name=f"count_{n}", description="Count widgets.", schema={}) for n in range(30)]
tools.append(Tool(dict, name="rain", description="Rainfall in a town.", schema={}))
model = ScriptedModel("Little.")
Agent(model, tools=tools).run_sync("How much rainfall did Oslo get?")
assert [tool.name for tool in model.requests[0].tools] == ["find_tools", "rain"]
for remark in ("hi", "Hello there, good morning!", "Thanks, that was really helpful.", "你好"):
    Agent(ScriptedModel("Hello."), tools=tools).run_sync(remark)
assert not {"numpy", "thinkact.ranking"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_large_request_body_does_not_outrank_a_name():
    body = {"description": "A list of the orders that a customer made. " * 60}
    tools = [described("createV2Order", "Make an order.", body=body), described("listV2Orders")]
    assert ToolIndex(tools).search("list a customer's orders", 1) == tools[1:]
