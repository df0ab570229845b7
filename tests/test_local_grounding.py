"""What a small model may write for names and ids."""

from thinkact import Request
from thinkact.events import Message, Observation
from thinkact.models.local.grounding import grounded
from thinkact.tools import load

TOOLS = (*load("github_runs"), *load("github_job_log"))


def allowed(*history):
    request = Request(system="Today is 2031-04-05.", messages=(), history=history, tools=TOOLS)
    return [tool.schema["properties"] for tool in grounded(request).tools]


def test_a_named_repository_is_the_only_choice_and_no_id_is_invented():
    runs, _ = allowed(Message("user", "Why is https://github.com/pallets/jinja red?"))
    assert (runs["owner"], runs["repo"]) == ({"enum": ["pallets"]}, {"enum": ["jinja"]})
    assert "run_id" not in runs


def test_an_id_comes_from_a_result():
    seen = Message("user", observations=(Observation("c", "github_runs", "failed: job_id=4411"),))
    assert allowed(Message("user", "Why?"), seen)[1]["job_id"] == {"enum": [4411]}


def test_a_path_is_not_taken_for_a_repository():
    runs, _ = allowed(Message("user", "Does CI/CD cover src/app in the jinja project of pallets?"))
    assert runs["owner"] == TOOLS[0].schema["properties"]["owner"]
