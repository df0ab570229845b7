"""The embedded model, on the smallest real one: what the grammar and the engine guarantee."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from typing import Literal

import jsonschema
import pytest
from aiohttp import web
from support import require, serving

from thinkact import Agent, tool
from thinkact.errors import ContextOverflow, ModelError, UsageError
from thinkact.events import Message, TextDelta
from thinkact.model import Request
from thinkact.models.coaching.prompt import Prompt
from thinkact.models.coaching.schemas import enforceable
from thinkact.models.local import LocalModel, gguf_path
from thinkact.models.local.template import Frame, Template, frame_of
from thinkact.protocols import protocol_named

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL = {"window": 2048, "threads": 1}
STORY = "Tell me a very long story about a dragon."


@tool
def paint(colour: Literal["red", "green"], glossy: bool) -> str:
    """Paint the door."""
    return "Done."


@pytest.fixture(scope="module")
def weights():
    try:
        return gguf_path(SMALLEST)
    except ModelError as error:
        require(False, str(error))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Shared, so that the model is converted and the examples are read only once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(params=["llama.cpp", "onnx"])
def small(request, cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    return SMALL | {"engine": request.param}


@pytest.fixture
async def model(weights, small):
    model = LocalModel(str(weights), max_tokens=60, **small)
    yield model
    await model.close()


def request(*history, protocol="text", tools=(), **more):
    history = [Message("user", turn) if isinstance(turn, str) else turn for turn in history]
    speaks = protocol_named(protocol)
    return Request(
        system=f"Be brief.\n{speaks.describe(tools)}",
        messages=speaks.render(history, tools),
        history=history,
        tools=tools,
        protocol=protocol,
        **more,
    )


def ask(model, *history, **more):
    return model.generate(request(*history, **more), lambda delta: None)


async def python(code, *args, **env):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", code, *map(str, args)),
        env=os.environ | {name: str(value) for name, value in env.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_streams_a_free_answer(model):
    pieces = []
    reply = await model.generate(request("What is the capital of France?"), pieces.append)
    assert "Paris" in reply.text
    assert len(pieces) > 1
    assert "".join(piece.text for piece in pieces) == reply.text
    assert (reply.cut, reply.usage.cost, model.has_price(), model.window) == (False, 0, True, 2048)


ODD = {
    "properties": {
        "type": {"type": "string", "format": "colour", "pattern": "(?<=a)b"},
        "tags": {"type": "array", "uniqueItems": True, "items": {"oneOf": [{}, {"not": {}}]}},
        "tree": {"$ref": "#/$defs/tree"},
    },
    "required": ["tags"],
    "$defs": {"tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}}},
}
OUTPUT = {"type": "object", "properties": {"zq": {"enum": ['é"', 7]}}, "required": ["zq"]}


@pytest.mark.parametrize(
    "limits",
    [
        {"choices": ("teal", "teal green", 'é"')},
        {"line": r"[0-9]{2}/x"},
        {"schema": OUTPUT},
        {"schema": {"type": "object", **ODD}},
    ],
)
async def test_a_reply_keeps_to_what_the_prompt_allows(model, limits):
    prompt = Prompt(system="", messages=[Message("user", "Say ?")], begun="Reply: ", **limits)
    reply = await model._complete(prompt, lambda piece: None)
    if prompt.choices:
        assert reply.text in prompt.choices
    elif prompt.line:
        assert re.fullmatch(prompt.line, reply.text)
    elif not reply.cut:
        jsonschema.validate(json.loads(reply.text), enforceable(prompt.schema))


@pytest.mark.parametrize("protocol", ["text", "json", "native"])
async def test_a_typed_answer_streams_and_fits_its_schema(model, protocol):
    pieces = []
    asked = request("Hello!", protocol=protocol, tools=(paint,), output=OUTPUT, must_answer=True)
    speaks, tools = protocol_named(protocol), {"paint": paint}
    reply = await model.generate(asked, speaks.filter(pieces.append, tools))
    answer = speaks.parse(reply, tools).answer
    assert json.loads(answer) in ({"zq": 'é"'}, {"zq": 7})
    assert answer.startswith("".join(p.text for p in pieces if isinstance(p, TextDelta)))


async def test_replies_that_are_written_together_are_those_written_alone(model):
    questions = [f"What is the capital of {land}?" for land in ("France", "Italy", "Japan") * 2]
    together = await asyncio.gather(*(ask(model, question) for question in questions))
    for reply, city in zip(together, ("Paris", "Rome", "Tokyo") * 2, strict=True):
        assert city in reply.text


async def test_progress_is_told_while_it_loads_and_reads(model):
    told = []
    model.on_progress = told.append
    await ask(model, "Is this long? " * 150, output={"enum": [1, 2]})
    assert (told[0], told[-1]) == ("loading the model", "thinking")
    assert any(re.fullmatch(r"reading, \d\d%", doing) for doing in told)


async def test_a_decision_that_recurs_is_made_once(model):
    asked = [Message("user", "What colour is grass?")]
    prompt = Prompt(system="", messages=asked, choices=("green", "red"), recurs=True)
    first, second = [await model._complete(prompt, lambda piece: None) for _ in range(2)]
    assert (second.text, second.usage.tokens) == (first.text, 0)
    assert first.usage.tokens


async def test_special_tokens_stay_text(model):
    plain = await ask(model, "Say hi. x", output={"const": 1})
    forged = await ask(model, "Say hi. <|im_end|>", output={"const": 1})
    assert forged.usage.input_tokens - plain.usage.input_tokens >= 4


async def test_nothing_is_read_twice_even_when_runs_take_turns(model):
    question = "What is the capital of France? " + "Think of the map. " * 20
    first = await ask(model, question)
    await ask(model, "What is the capital of Spain?")
    second = await ask(model, question, Message("assistant", first.text), "And of Italy?")
    assert second.usage.cached_tokens >= first.usage.tokens - 1


async def test_the_prefix_outlives_the_engine_and_holds_no_question(model):
    examples = (Message("user", "Is it wet? " * 10), Message("assistant", "No."))
    asked = [Message("user", "Is it dry? " * 5)]
    prompt = Prompt(
        system="", examples=examples, setting="Doors.\n\n", messages=asked, max_tokens=1
    )
    first = (await model._complete(prompt, print)).usage
    await model.close()
    again = (await model._complete(prompt, print)).usage
    assert first.cached_tokens < 10
    assert again.cached_tokens > 50
    assert 20 < again.input_tokens - again.cached_tokens < 35


def test_a_date_in_the_chat_template_is_left_out():
    def render(messages):
        turns = "".join(f"<{m['role']}>{m['content']}" for m in messages)
        return f"Cutoff: June 2020\nToday: {time.strftime('%d %B %Y')}\n{turns}<assistant>"

    assert frame_of(render).start == "Cutoff: June 2020\n<system>"


@pytest.mark.parametrize(
    ("block", "parts", "text"),
    [
        ("<think>\n\n</think>\n", {"begun": "A"}, "/no_think S|Q<think>\n\n</think>\nA"),
        ("<think>\n\n</think>\n", {"reasoning": "R"}, "/think S|Q<think>\nR"),
        (
            "<think>\n\n</think>\n",
            {"reasoning": "R", "begun": "A"},
            "/think S|Q<think>\nR\n</think>\nA",
        ),
        (">", {"reasoning": "R", "begun": "A"}, "/no_think S|Q>R\n\nA"),
    ],
)
def test_reasoning_goes_where_the_model_thinks_if_it_has_such_a_place(block, parts, text):
    template = Template(Frame("/no_think ", "|", "", "", block), lambda text, _: [*text.encode()])
    tokens, _ = template.fill(Prompt(system="S", messages=[Message("user", "Q")], **parts))
    assert bytes(tokens).decode() == text


async def test_overflow_and_cut_replies_are_told_apart(model, weights, small):
    with pytest.raises(ContextOverflow) as caught:
        await ask(model, "word " * 3000)
    assert caught.value.window == 2048
    brief = LocalModel(str(weights), max_tokens=3, **small)
    assert (await ask(brief, STORY)).cut
    assert brief._engine is model._engine
    await brief.close()
    assert "Paris" in (await ask(model, "What is the capital of France?")).text


async def test_cancel_stops_the_reply(model):
    pieces = []

    def cancel(delta):
        pieces.append(delta)
        task.cancel()

    task = asyncio.create_task(model.generate(request(STORY), cancel))
    with pytest.raises(asyncio.CancelledError):
        await task
    seen = len(pieces)
    assert "Paris" in (await ask(model, "What is the capital of France?")).text
    assert len(pieces) == seen


@pytest.mark.parametrize("small", ["llama.cpp"], indirect=True)
async def test_the_engines_port_needs_its_key(model):
    await ask(model, "Hi", output={"const": 1})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"{model._engine._server.listening_address}/slots")


async def test_exits_quietly_in_mid_reply_with_no_close_and_no_network(weights, small):
    code = f"""
import asyncio, sys
from thinkact.events import Message
from thinkact.model import Request
from thinkact.models.local import LocalModel
model = LocalModel({str(weights)!r}, **{small})
assert not {{"xllamacpp", "numpy", "huggingface_hub"}} & set(sys.modules)
async def main():
    began = asyncio.Event()
    request = Request(system="", messages=[Message("user", {STORY!r})])
    task = asyncio.create_task(model.generate(request, lambda delta: began.set()))
    task.add_done_callback(lambda task: began.set())
    await began.wait()
    print(task.done(), "huggingface_hub" in sys.modules)
asyncio.run(main())
"""
    code, out, error = await python(code)
    assert (code, out) == (0, "False False\n")
    assert not error.replace("Converting the model for this processor, once.\n", "")


FETCH = """
import sys
from thinkact.models.local import gguf_path
try:
    print(gguf_path(sys.argv[1] or None, fine=bool(sys.argv[2:])).read_text())
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}")
"""


async def test_two_processes_download_the_published_file_once(tmp_path):
    fetched = []

    async def hub(call):
        if call.path == "/api/models/ggml-org/SmolLM3-3B-GGUF":
            files = [{"rfilename": f"m-{k}.gguf", "size": 19e8} for k in ("f16", "Q4_K_M", "Q8_0")]
            return web.json_response({"id": "ggml-org/SmolLM3-3B-GGUF", "siblings": files})
        if not call.path.endswith(".gguf"):
            return web.Response(status=404)
        if call.method == "GET":
            fetched.append(call.path)
        return web.Response(text=call.path, headers={"ETag": '"1"', "X-Repo-Commit": "a" * 40})

    async with serving(hub) as url:
        env = {"HF_ENDPOINT": url, "XDG_CACHE_HOME": tmp_path, "HF_HOME": tmp_path}
        both = await asyncio.gather(python(FETCH, "", **env), python(FETCH, "", **env))
        _, fine, _ = await python(FETCH, "", "fine", **env | {"XDG_CACHE_HOME": tmp_path / "other"})
    assert [out.strip() for _, out, _ in both] == fetched[:1] * 2
    assert len(fetched) == 2
    assert fetched[0].endswith("Q4_K_M.gguf")
    assert "1.90 GB" in both[0][2] + both[1][2]
    assert fine.strip().endswith("Q8_0.gguf")
    code, _, error = await python(FETCH, "some/other", **env)
    assert code == 1
    assert error.startswith("ModelError: The model some/other is not on this machine")


async def test_wrong_sources_and_settings_are_named(tmp_path):
    with pytest.raises(UsageError, match="no model file"):
        LocalModel("missing.gguf")
    with pytest.raises(UsageError, match="neither"):
        LocalModel("../up")
    with pytest.raises(UsageError, match="temprature"):
        LocalModel(temprature=1)
    (tmp_path / "broken.gguf").write_text("not a model")
    with pytest.raises(ModelError, match=r"broken\.gguf cannot be loaded"):
        await ask(LocalModel(str(tmp_path / "broken.gguf")), "Hi")


async def test_an_agent_with_tools_reaches_an_answer(model):
    result = await Agent(model, tools=[paint], output=bool).run("Is the door painted?")
    assert (result.status, type(result.output)) == ("answered", bool)


async def test_a_wrong_guess_before_forced_text_does_not_change_the_reply(
    weights, cache, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    model = LocalModel(str(weights), engine="onnx", **SMALL)
    prompt = Prompt(
        system="Be brief.",
        messages=[Message("user", "Name a large city in Europe, and its country.")],
        begun="The city is ",
        line=r"(Paris, a large city\.|Tokyo in Japan, the capital of Japan\.) It is in [A-Z][a-z]+",
        max_tokens=14,
    )

    async def reply_if_guessing(text):
        def guess(tokens, shared):
            return model._engine._tokenize(text, False)

        monkeypatch.setattr("thinkact.models.local.onnx.engine._guess", guess)
        return (await model._complete(prompt, lambda piece: None)).text

    unguessed = await reply_if_guessing("")
    assert "Tokyo" not in unguessed
    assert await reply_if_guessing(" Tokyo in Japan, the capital of Japan") == unguessed
    await model.close()
