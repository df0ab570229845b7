"""Asking, tools, the record and `doctor`, through the commands."""

import asyncio
import json
import os
import re
import shlex
import stat
import subprocess
import sys

import pytest
from cli_support import COMMAND, cli, data, process, project
from hypothesis import given
from hypothesis import strategies as st
from provider_support import KEY, error, standing_in, whole
from standins import standins
from support import ROOT

from thinkact.cli.text import exact, visible

__all__ = ["project"]
pytestmark = pytest.mark.usefixtures("project")


def test_the_answer_goes_to_stdout_and_the_trace_to_stderr(tmp_path):
    done = process("ask", "What is 123 * 45?")
    assert (done.returncode, done.stdout) == (0, "5535\n")
    loading, *lines = done.stderr.splitlines()
    assert loading.endswith("thinkact.toml, notes.py")
    assert "rules (thinkact.toml names it)" in lines[0]
    assert [line.partition(":")[0] for line in lines[1:]] == [
        *("Thought", "Action", "Observation", "Answered", "Source")
    ]
    assert "\x1b" not in done.stderr
    assert stat.S_IMODE((tmp_path / "data/thinkact/journal.db").stat().st_mode) == 0o600


def test_help_and_runs_import_nothing_heavy(project):
    (project / "thinkact.toml").unlink()
    for args, unwanted in [("--help", "asyncio msgspec"), ("runs", "rich thinkact.agent aiohttp")]:
        done = process(args, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert done.returncode == 0 and "click" in imported
        assert not imported & {*unwanted.split()}


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("aks x", "Did you mean ask?"),
        ("ask ' '", "The question is empty"),
        ("ask x --model gpt", "Unknown model"),
        ("ask x --model ''", "--model is empty"),
        ("ask x --tools calculator", "Choose from: calculate"),
        ("ask x --tools missing.py", "There is no file"),
        ("ask x --tools empty.py", "has no tools"),
        ("ask x --tools broken.py", "line 2: ZeroDivisionError"),
        ("ask x --docs nowhere", "nowhere"),
        ("ask x --config nowhere.toml", "cannot be read"),
        ("ask x --agent notes.py:agent", "no Agent or Graph named agent"),
        ("ask x --agent notes.py:agent --model rules", "--model does not go with --agent"),
        ("runs \udcff", "not text in this locale"),
        ("show 0123", "There is no run"),
        ("runs --journal typo.db", "There is no journal at typo.db"),
        ("approve last --journal typo.db", "There is no journal at typo.db"),
        ("tool nothing", "The tools are: note, echo, calculate"),
        ("tool calculate 1+1", "Keys: expression"),
    ],
)
def test_wrong_usage_names_its_cause(project, args, message):
    (project / "empty.py").write_text("def plain(): ...")
    (project / "broken.py").write_text("\n1 / 0")
    result = cli(*shlex.split(args), code=2)
    assert message in result.stderr and not result.stdout


def test_runs_are_listed_filtered_and_shown():
    first = data("ask", "What is 6 * 7?", "--user", "u1")
    second = data("ask", "echo " + "long " * 200, "--conversation", "c1")
    assert (first["status"], first["answer"]) == ("answered", "42")

    def ids(*args):
        return [run["id"] for run in data("runs", *args)]

    assert ids() == [second["id"], first["id"]]
    assert ids("--user", "u1") == ids("42") == ids("--before", second["id"]) == [first["id"]]
    assert ids("--conversation", "c1") == ids("--limit", 1) == ids("LONG") == [second["id"]]
    assert ids("--status", "waiting") == []
    assert "What is 6 * 7?" in cli("runs").stdout
    assert 'calculate(expression="6 * 7")' in cli("show", first["id"][:8]).stdout
    assert "(999 characters)" in cli("show", "last").stdout
    assert "characters)" not in cli("show", "last", "--full").stdout
    assert data("show", first["id"])["events"][-1]["type"] == "RunEnded"


def test_default_tools(project):
    (project / "thinkact.toml").unlink()
    (project / "a.md").write_text("Some text.")
    names = {tool["name"] for tool in data("tools")}
    assert {"calculate", "current_time", "wikipedia", "arxiv_search", "weather"} < names
    assert "github_job_log" in names and "fetch_page" not in names
    assert {tool["effect"] for tool in data("tools")} == {"read"}
    with_documents = [tool["name"] for tool in data("tools", "--docs", "a.md")]
    assert with_documents == ["search_documents", "calculate", "current_time"]
    assert data("tools", "--tools", "none") == []


def test_tool_prints_what_the_model_would_see():
    assert cli("tool", "calculate", "expression=2^10").stdout == "1024\n"
    assert cli("tool", "echo", "text=1.10").stdout == "1.10\n"
    assert len(cli("tool", "echo", "text=" + "x" * 50_000).stdout) < 17_000
    assert "divides by zero" in cli("tool", "calculate", "expression=1/0", code=1).stdout
    assert "Wrong arguments" in cli("tool", "echo", code=1).stdout
    assert [run["kind"] for run in data("runs")] == ["call"] * 5


def test_text_stays_text():
    nasty = "a\x1b]0;title\x07\x9b2J\u202eb[bold]c[/bold]"
    outputs = [cli("ask", f"echo {nasty}").output, cli("ask", f"note {nasty}", code=3).output]
    outputs += [cli(*args).output for args in (["runs"], ["show", "last"], ["runs", "--json"])]
    for output in outputs:
        assert not {*"\x1b\x07\x9b\u202e"} & {*output}
        assert "[bold]c[/bold]" in output
    assert data("ask", f"echo {nasty}")["answer"] == nasty


@given(st.text())
def test_an_exact_value_is_all_visible_and_reads_back(text):
    assert exact(text).isprintable() and json.loads(exact(text)) == text
    assert visible(visible(text)) == visible(text)


def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "tool", "calculate", "expression=1+1"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.stderr == "Loading:     thinkact.toml, notes.py\n"


def test_dotenv_adds_to_the_environment_and_never_overrides(project, monkeypatch):
    (project / "thinkact.toml").unlink()
    (project / ".env").write_text("\ufeffTHINKACT_MODEL=rules\r\nTHINKACT_JOURNAL=file.db\r\n")
    monkeypatch.setenv("THINKACT_JOURNAL", "environment.db")
    assert "THINKACT_MODEL is set" in cli("ask", "2 + 2").stderr
    assert (project / "environment.db").exists() and not (project / "file.db").exists()
    (project / ".env").write_text(f"A=1\n\nOPENAI_API_KEY: {KEY}\n")
    said = cli("runs", code=2).stderr
    assert "Line 3 of .env" in said and KEY not in said


def served(project, seen):
    settings = f'base_url = "{seen.url}"\napi_key = "{KEY}"\nretries = 1\nmax_wait = 0.01'
    (project / "thinkact.toml").write_text(f'model = "openai-chat:m"\n[settings]\n{settings}')


async def test_discarded_text_never_reaches_stdout_and_figures_are_checked(project):
    replies = [
        whole("openai", ["Let me see."], [("calculate", {"expression": "6*7"})]),
        whole("openai", ["Half an ans"], cut=True),
        whole("openai", ["It is 42, ", "or 977."]),
    ]
    async with standing_in("openai-chat", *replies) as seen:
        served(project, seen)
        result = await asyncio.to_thread(cli, "ask", "Well?", "--instructions", "Be terse.")
    assert result.stdout == "It is 42, or 977.\n"
    assert "cost unknown" in result.stderr and "Unsupported: 977" in result.stderr
    assert "Be terse." in seen.bodies[0]["messages"][0]["content"]
    assert KEY not in cli("show", "last", "--json").stdout


async def test_chat_remembers_across_restarts(project):
    async with standing_in("openai-chat", whole("openai", ["Noted."])) as seen:
        served(project, seen)
        first = await asyncio.to_thread(cli, "chat", "--conversation", "c", input="one\n\ntwo\n")
        await asyncio.to_thread(cli, "chat", "--conversation", "c", input="three\nexit\nfour\n")
        await asyncio.to_thread(cli, "ask", "-", input="alone\n")
    assert first.stdout == "Noted.\nNoted.\n"
    asked = [[m["content"] for m in b["messages"] if m["role"] == "user"] for b in seen.bodies]
    assert asked[-2:] == [["one", "two", "three"], ["alone"]]


async def test_a_failed_run_exits_1_and_can_be_resumed(project):
    async with standing_in("openai-chat", error(401), whole("openai", ["Fine."])) as seen:
        served(project, seen)
        failed = await asyncio.to_thread(data, "ask", "Well?", code=1)
        assert failed["status"] == "failed" and "401" in failed["reason"]
        assert (await asyncio.to_thread(cli, "resume", failed["id"])).stdout == "Fine.\n"


async def test_one_providers_settings_never_go_to_another(project, monkeypatch):
    reply = whole("openai", ["Hello."])
    async with standing_in("openai-chat", reply) as seen, standing_in("groq", reply) as other:
        served(project, seen)
        monkeypatch.setenv("GROQ_BASE_URL", other.url)
        monkeypatch.setenv("GROQ_API_KEY", "the-other-key")
        await asyncio.to_thread(cli, "ask", "Hi", "--model", "groq:m")
    assert other.requests[0].headers["Authorization"] == "Bearer the-other-key"
    assert not seen.requests


def test_a_stopped_run_prints_its_best_answer_and_exits_1(project):
    with (project / "thinkact.toml").open("a") as file:
        file.write("[limits]\nsteps = 1")
    result = cli("ask", "6 * 7", code=1)
    assert result.stdout == "42\n" and "limit of 1 steps" in result.stderr


async def test_doctor(project):
    report = data("doctor")
    assert (report["ok"], report["model"], report["why"]) == (
        *(True, "rules", "thinkact.toml names it"),
    )
    async with standing_in("openai-chat", whole("openai", ["About fifty million."])) as seen:
        served(project, seen)
        result = await asyncio.to_thread(cli, "doctor", code=1)
    assert "called no tool. Try --protocol text" in result.stdout
    assert data("runs") == []


async def test_the_shell_examples_of_the_tool_pages(project, monkeypatch):
    (project / "thinkact.toml").unlink()
    (project / "examples").symlink_to(ROOT / "examples")
    monkeypatch.setenv("THINKACT_MODEL", "rules")
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    page = (ROOT / "docs/guides/documents.md").read_text().splitlines()
    examples = [shlex.split(line)[1:] for line in page if line.startswith("thinkact ")]
    assert examples and all("46 euros" in cli(*example).stdout for example in examples)
    async with standins() as variables:
        os.environ.update(variables)
        found = await asyncio.to_thread(cli, "tool", "wikipedia", "query=Earth", "find=mass")
    assert "5.972×10^24" in found.stdout


def test_ask_with_a_real_mcp_server(project):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Plant a tree"], check=True)
    server = {"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", "."]}
    (project / "mcp.json").write_text(json.dumps({"mcpServers": {"git": server}}))
    with (project / "thinkact.toml").open("a") as file:
        file.write('[[triggers]]\ntool = "git_log"\nkeywords = ["commit"]\ninput = "."')
    done = process("ask", "--mcp", "mcp.json", "What changed in the last commit?")
    assert done.returncode == 0 and "Plant a tree" in done.stdout, done.stderr


def test_a_folder_is_refused_as_a_journal_and_nothing_is_left_beside_it(project):
    (project / "kept").mkdir()
    assert "is a folder" in cli("ask", "What is 1 + 1?", "--journal", "kept", code=1).stderr
    assert not [*project.glob("kept.*")]


def test_a_missing_extra_names_its_libraries_and_this_python():
    program = "import sys; sys.modules['psycopg'] = None; from thinkact.cli import main; main()"
    command = [sys.executable, "-c", program, "runs", "--journal", "postgresql:///none"]
    done = subprocess.run(command, capture_output=True, text=True)
    words = shlex.split(done.stderr.partition("Run: ")[2])
    assert sys.executable in words and "install" in words
    assert [re.split("[<>]", word)[0] for word in words[-2:]] == [
        *("procrastinate", "psycopg[binary,pool]")
    ]


@pytest.mark.parametrize("line", ["from .hosts", "from fleet.hosts", "from hosts", "from top"])
def test_a_tools_file_imports_from_its_package_and_its_project(project, line):
    (project / "fleet").mkdir()
    for name in ("fleet/__init__.py", "fleet/hosts.py", "top.py"):
        (project / name).write_text("HOST = 'web-1'")
    code = f"{line} import HOST\nfrom thinkact import tool\n@tool\ndef host(): return HOST"
    (project / "fleet/ops.py").write_text(code)
    done = process("tool", "host", "--tools", "fleet/ops.py")
    assert done.stdout == "web-1\n", done.stderr


def test_export_never_overwrites_the_journal(project):
    cli("ask", "1 + 1", "--journal", "runs.db")
    for name in ("runs.db", "runs.db.key"):
        cli("export", "last", "-o", name, "--journal", "runs.db", code=2)
    cli("audit", "verify", "--journal", "runs.db")
