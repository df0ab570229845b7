"""`thinkact.toml`."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from thinkact import Agent, UsageError, config

WHOLE = """
model = ["groq:a", "rules"]
tools = ["calculate", "mine.py"]
docs = "handbook"
mcp = ["servers/mcp.json"]
journal = "runs.db"

[limits]
steps = 5

[policy]
users.u1 = ["lead"]
daily.money = 2
tools."github_*".timeout = 5

[[policy.rules]]
action = "deny"
tool = "calculate"
args.expression = "*13*"
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "thinkact.toml").write_bytes(text.encode(encoding))
        return config.load(tmp_path / "thinkact.toml")

    return read


@pytest.mark.parametrize("text", [WHOLE, "\ufeff" + WHOLE.replace("\n", "\r\n")])
def test_paths_are_relative_to_the_file(read, tmp_path, text):
    found = read(text)
    assert found.model == "groq:a,rules"
    assert found.tools == ("calculate", str(tmp_path / "mine.py"))
    assert found.docs == (str(tmp_path / "handbook"),)
    assert found.mcp == (str(tmp_path / "servers/mcp.json"),)
    assert found.journal == str(tmp_path / "runs.db")
    assert (found.limits.steps, found.policy.daily.money) == (5, 2)


def test_python_can_use_the_policy(read):
    agent = Agent("rules", tools=["calculate"], policy=read(WHOLE).policy)
    assert agent.run_sync("2 * 12").answer == "24"
    assert "Not allowed" in agent.run_sync("2 * 13").answer


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('modle = "rules"', "Did you mean `model`?"),
        ('Model = "rules"', "Did you mean `model`?"),
        ("[polcy]", "Did you mean `policy`?"),
        ("[limits]\nstep = 1", "`step` in [limits]. Did you mean `steps`?"),
        ('[limits]\njournal = "a"', "Move it above"),
        ("[policy.daily]\nmony = 1", "Did you mean `money`?"),
        ('[[policy.rules]]\naction = "deny"\ntools = "x"', "Did you mean `tool`?"),
        ("[policy.tools.x]\ntimout = 1", "Did you mean `timeout`?"),
        ('[[triggers]]\ntool = "x"\nkeyword = ["a"]', "Did you mean `keywords`?"),
        ('[[triggers]]\ntool = "x"\npattern = "("', "cannot be read"),
        ('[[policy.rules]]\naction = "permit"', "policy.rules[0].action"),
        ("[limits]\nsteps = 0", "above zero"),
        ("model = rules", "line 1"),
        pytest.param("a = " + "[" * 5000, "nested", id="deep"),
        pytest.param("#" * 2_000_000, "larger than 1 MB", id="large"),
    ],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(UsageError, match=r"thinkact\.toml") as error:
        read(text)
    assert message in str(error.value)


def test_another_encoding_is_named(read):
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        read(WHOLE, "utf-16")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([*config.Config.__struct_fields__, "policy.rules", "policy.tools.x"]),
    st.sampled_from(["1", '""', '"a"', "[]", '["a"]', "[1]", "{}", "[{}]", "{a = 1}", "true"]),
)
def test_any_value_is_read_or_refused(read, key, value):
    with suppress(UsageError):
        assert isinstance(read(f"{key} = {value}"), config.Config)
