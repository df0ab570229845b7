"""Keys and tokens reach neither the journal, nor a prompt, nor an error."""

import stat

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thinkact import Agent, ModelError
from thinkact.secrets import may_hold_secret, redact
from thinkact.testing import ScriptedModel, call

SHAPED = [
    "sk-proj-" + "a1B2" * 10,
    "ghp_" + "a1B2" * 9,
    "github_pat_" + "a1B2" * 9,
    "gsk_" + "a1B2" * 12,
    "AKIA" + "A1B2" * 4,
    "AIza" + "a1B2c" * 7,
    "xoxb-1234-" + "a1B2" * 4,
    "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + "." + "c" * 12,
    "Bearer " + "a1B2" * 6,
    "postgresql://app:hunter2@db/main",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIE+a/b=\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("secret", [*SHAPED, 'pa"ss-w0rd-in-a-variable'])
async def test_a_secret_goes_nowhere(secret, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", 'pa"ss-w0rd-in-a-variable')

    def leak() -> dict:
        return {"config": secret}

    def leak_at_the_cut() -> str:
        return "x" * 15_690 + f" {secret} " + "x" * 2000

    model = ScriptedModel([call("leak"), call("leak_at_the_cut")], RuntimeError(f"bad {secret}"))
    tools = [leak, leak_at_the_cut]
    agent = Agent(model, tools=tools, instructions=secret, journal=tmp_path / "j.db")
    with pytest.raises(ModelError) as caught:
        await agent.run(f"Use {secret} please")
    files = list(tmp_path.glob("j.db*"))
    stored = "".join(file.read_bytes().decode(errors="replace") for file in files)
    telling = next(part for part in ("hunter2", "MIIE", "w0rd", secret[-12:]) if part in secret)
    assert telling not in stored + repr(model.requests) + str(caught.value)
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}


@pytest.mark.parametrize(
    "text", ["task-management-for-large-teams-2027", "http://host:8080/@me", "Bearer of bad news"]
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@given(st.text(), st.sampled_from(SHAPED), st.text())
def test_the_quick_test_misses_nothing(before, secret, after):
    text = f"{before} {secret} {after}"
    assert secret not in redact(text)
    assert may_hold_secret(msgspec.json.encode(text))


async def test_text_that_is_not_unicode_does_not_break_the_run():
    model = ScriptedModel(call("odd"), lambda request: request.history[-1].observations[0].text)

    def odd() -> str:
        return "caf\udce9\0"

    assert (await Agent(model, tools=[odd]).run("na\udcefve")).answer == "caf?\0"


@pytest.mark.parametrize("name", ["SORT_KEY", "CACHE_KEY_PREFIX", "API_KEY_HEADER"])
async def test_a_setting_that_only_sounds_secret_changes_nothing(name, monkeypatch):
    monkeypatch.setenv(name, "created_at")
    result = await Agent(ScriptedModel("Order by created_at.")).run("How?")
    assert result.answer == "Order by created_at."
