"""A scripted model on loopback, in every wire format and protocol: `model_server.py CERT KEY`.

Prints its HTTP and HTTPS addresses. The question is the script: "Add 20 times, native." asks for
one call of `add` a step until the request holds 20 results, and then answers with their number.
"""

import asyncio
import json
import re
import socket
import ssl
import sys

from aiohttp import web

SCRIPT = re.compile(rb"Add (\d+) times, (\w+)\.")
WORDED = {
    "json": '{{"tool_name": "add", "tool_args": {0}}}',
    "text": "Thought: I will add.\nAction: add: {0}\nPAUSE",
}


def chat(words, args):
    for word in words:
        yield {"choices": [{"delta": {"content": word}}]}
    if args:
        call = {"index": 0, "function": {"name": "add", "arguments": json.dumps(args)}}
        yield {"choices": [{"delta": {"tool_calls": [call]}}]}
    yield {"choices": [{"delta": {}, "finish_reason": "tool_calls" if args else "stop"}]}
    yield {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


def responses(words, args):
    for word in words:
        yield {"type": "response.output_text.delta", "delta": word}
    item = {"type": "message", "content": [{"text": "".join(words)}]}
    if args:
        item = {"type": "function_call", "name": "add", "arguments": json.dumps(args)}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"usage": {"input_tokens": 100}}}


def anthropic(words, args):
    yield {"type": "message_start", "message": {"usage": {"input_tokens": 100}}}
    block = {"type": "tool_use", "name": "add"} if args else {"type": "text"}
    yield {"type": "content_block_start", "content_block": block}
    for delta in [{"partial_json": json.dumps(args)}] if args else [{"text": w} for w in words]:
        yield {"type": "content_block_delta", "delta": delta}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if args else "end_turn"}}
    yield {"type": "message_stop"}


def gemini(words, args):
    for word in words:
        yield {"candidates": [{"content": {"parts": [{"text": word}]}}]}
    parts = [{"functionCall": {"name": "add", "args": args}}] if args else []
    yield {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}


def ollama(words, args):
    for word in words:
        yield {"message": {"content": word}}
    if args:
        yield {"message": {"tool_calls": [{"function": {"name": "add", "arguments": args}}]}}
    yield {"done": True, "prompt_eval_count": 100, "eval_count": 10}


WIRES = {
    "/chat/completions": chat,
    "/responses": responses,
    "/messages": anthropic,
    ":streamGenerateContent": gemini,
    "/api/chat": ollama,
}


async def reply(request):
    body = await request.read()
    script, done = SCRIPT.search(body), body.count(b"sum=")
    protocol, text, args = script[2].decode(), "", {"a": done, "b": 1}
    if done >= int(script[1]):
        text, args = "Answer: " * (protocol == "text") + f"I added {done} times.", None
    elif protocol in WORDED:
        text, args = WORDED[protocol].format(json.dumps(args)), None
    wire = next(wire for end, wire in WIRES.items() if request.path.endswith(end))
    frame = "{}\n" if wire is ollama else "data: {}\n\n"
    events = wire(re.findall(r"\S+\s*", text), args)
    kind = "application/x-ndjson" if wire is ollama else "text/event-stream"
    return web.Response(
        text="".join(frame.format(json.dumps(e)) for e in events), content_type=kind
    )


async def serve(certificate, key):
    app = web.Application(client_max_size=256 << 20)
    app.router.add_post("/{path:.*}", reply)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    for scheme, context in (("http", None), ("https", tls)):
        listener = socket.create_server(("127.0.0.1", 0))
        await web.SockSite(runner, listener, ssl_context=context, backlog=4096).start()
        print(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
