"""The HTTP client that all providers share: it sends, retries and adapts requests."""

from __future__ import annotations

import asyncio
import logging
import random
from contextlib import suppress
from importlib import import_module
from typing import Any

import aiohttp
import msgspec
from msgspec import DecodeError, Struct
from msgspec.structs import replace

from thinkact.core import pricing
from thinkact.core.file import PDF
from thinkact.errors import ContextOverflow, MediaRefused, ModelError
from thinkact.events import Discard, Json, Retrying
from thinkact.model import Emit, Model, RawCall, Reply, Request
from thinkact.models.settings import checked
from thinkact.plumbing.deadlines import Deadline
from thinkact.plumbing.http import Connections
from thinkact.plumbing.slots import slots_for
from thinkact.plumbing.threads import in_thread
from thinkact.secrets import redact

from .endpoint import Endpoint
from .failures import Failure
from .formats.wire import Reader, Wire
from .providers import FEWER_IMAGES, WireName
from .receiving import receive
from .sending import RequestBody

log = logging.getLogger("thinkact")

_CONNECTING = aiohttp.ClientTimeout(total=None, sock_connect=15)
_FIRST_PAUSE = 0.5
_MAX_CHANGES = 20
_REASON_CHARACTERS = 300
# Hardly any hosted model's window is smaller, so shorter conversations need not load the list.
_LOOK_UP_WINDOW_AT = 24_000
_REFUSED_TEMPERATURE = (
    r"temperature.{0,80}(support|deprecated|only be set)|support.{0,80}temperature"
)
_ABOUT_OUTPUT = r"(response|output|text|output_config).?(format|mime|json|schema)|\Wjson_schema"
_ABOUT_PDFS = r"pdf|document|\bfile"
_REJECTED_REASONING = r"signature|thinking.{0,40}block|encrypted.content|type 'reasoning'|'rs_"


class RemoteModel(Model):
    """A model behind an HTTP API. `Settings` lists the keywords."""

    def __init__(self, provider: str, model: str, /, **settings: Any) -> None:
        self.name = f"{provider}:{model}"
        self._provider = provider
        self._settings = checked(settings)
        is_cloud = provider in ("bedrock", "vertex")
        kind = import_module(f"{__package__}.clouds.{provider}").ENDPOINT if is_cloud else Endpoint
        self._endpoint: Endpoint = kind(provider, model, self._settings)
        self._origin = str(self._endpoint.base.origin())
        self._slots = slots_for(self._origin, self._settings.concurrency)
        self._connections = Connections()
        self._use_format(self._endpoint.wire)
        self.window = self._settings.window or self._wire.window
        self._should_look_up_window = not self.window and not self._endpoint.is_custom
        # Ollama's own hosting serves the same names as a local server, but not for free.
        self._billed_as = f"ollama-cloud:{model}" if self._origin.endswith("/ollama.com") else ""

    async def generate(self, request: Request, emit: Emit) -> Reply:
        failures, changes, without_reasoning = 0, 0, False
        while True:
            wire = self._wire
            revision = wire.revision
            data, opaque_extra = wire.body(request, without_reasoning)
            body = RequestBody(data)
            del data  # so that it is freed once it is sent
            reader = wire.reader(wire, request, emit)
            try:
                await self._exchange(body, reader)
                return await self._with_cost_and_window(reader.reply(), opaque_extra)
            except Failure as caught:
                failure = caught
            if reader.text or reader.reasoning:
                emit(Discard())
            if failure.kind == "bad call":
                return await self._with_cost_and_window(
                    _reply_from_rejected_call(failure, reader), {}
                )
            if any(message.media for message in request.messages):
                self._check_media(failure, request)
            if failure.status in (400, 422, 500) and failure.kind != "overflow":
                # Another run may have met the same error first, and made the change already.
                if wire is not self._wire or wire.revision != revision:
                    continue
                if changes < _MAX_CHANGES + len(request.tools) and self._adapt(failure, request):
                    changes += 1
                    continue
                if not without_reasoning and failure.matches(_REJECTED_REASONING):
                    without_reasoning = True
                    continue
            failures += 1
            pause = self._retry_delay(failure, failures)
            log.info("%s: %s; trying again in %.1f s", self.name, failure.message, pause)
            emit(Retrying(redact(f"{self.name}: {failure.message}")[:_REASON_CHARACTERS], pause))
            await asyncio.sleep(pause)

    def has_price(self) -> bool:
        return self._settings.price is not None or (not self._billed_as and super().has_price())

    def reply_settings(self) -> object:
        return replace(self._settings, api_key=None)  # a new key lets an evaluation carry on

    async def close(self) -> None:
        await self._connections.close()

    def _use_format(self, name: WireName) -> None:
        module = import_module(f"{__package__}.formats.{name}")
        wire: Wire = module.WIRE(self.name, self._settings, self._endpoint.features)
        self._url = self._endpoint.url(wire.path)
        self._wire = wire
        self.media = replace(wire.media, **FEWER_IMAGES.get(self._provider, {}))
        # In a cloud, the body names the version of the format.
        for header, value in () if self._endpoint.cloud_credentials else wire.headers.items():
            self._endpoint.headers.setdefault(header, value)

    async def _exchange(self, body: RequestBody, reader: Reader) -> None:
        """Make one request, and return only if the reader then holds a whole reply."""
        endpoint = self._endpoint
        session = await self._connections.session()
        await self._slots.take()
        stall = Deadline(self._settings.timeout)
        try:
            with stall:
                url, headers = await endpoint.authorize(self._url, body.data)
                async with session.post(
                    url,
                    data=body,
                    headers=headers,
                    proxy=endpoint.proxy,
                    timeout=_CONNECTING,
                    allow_redirects=False,
                ) as response:
                    await receive(response, endpoint, reader, stall)
        except (aiohttp.ClientError, OSError) as error:
            if not reader.finish_reason:
                raise self._connection_failure(error, stall.expired) from None
        except (DecodeError, UnicodeDecodeError, RecursionError) as error:
            if not reader.finish_reason:
                raise Failure(f"the reply is cut short or unreadable ({error})") from None
        finally:
            self._slots.give_back()
        if not reader.finish_reason:
            raise Failure("the reply ended with no finish marker")

    def _connection_failure(self, error: Exception, stalled: bool) -> Failure:
        if stalled:
            return Failure(f"no progress for {self._settings.timeout:g} s", "stalled")
        # The text of a response error holds the whole URL, and a proxy's may hold its password.
        reason = error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)
        message = f"the connection to {self._origin} failed ({reason or type(error).__name__})"
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            message += ". To trust a private authority, name its certificate in SSL_CERT_FILE"
        elif isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
            message += ". Check the proxy that the environment sets, or NO_PROXY"
        elif isinstance(error, aiohttp.ClientConnectorError):
            message += f". Check that the server is running, and {self._endpoint.url_source}"
        return Failure(
            message, "refused" if isinstance(error, aiohttp.ClientSSLError) else "transient"
        )

    async def _with_cost_and_window(self, reply: Reply, opaque_extra: Json) -> Reply:
        usage = reply.usage
        if opaque_extra and reply.opaque:
            reply.opaque.update(opaque_extra)
        if (price := self._settings.price) and (usage.tokens or not any(price)):
            cost = (usage.input_tokens * price[0] + usage.output_tokens * price[1]) / 1e6
            reply.usage = replace(usage, cost=cost)
        if self._should_look_up_window and usage.input_tokens > _LOOK_UP_WINDOW_AT:
            self._should_look_up_window = False
            self.window = await in_thread(pricing.listed_window, self.name)
        reply.model = self._billed_as
        return reply

    def _check_media(self, failure: Failure, request: Request) -> None:
        """Raises MediaRefused if that is what the error is about."""
        types = {media.media_type for message in request.messages for media in message.media}
        is_about_pdf = failure.status in (400, 422) and failure.matches(_ABOUT_PDFS)
        if failure.kind == "no images" or (is_about_pdf and PDF in types):
            is_pdf = PDF in types and (is_about_pdf or types == {PDF})
            raise MediaRefused(str(self._final_error(failure, 1)), is_pdf)

    def _adapt(self, failure: Failure, request: Request) -> bool:
        """Change this model's requests from now on, if the error shows how. True if it did."""
        wire = self._wire
        may_switch = self._provider in ("openai", "azure") and wire.path != "/responses"
        if may_switch and failure.matches("/responses"):
            self._use_format("responses")
            return True
        effort = wire.reasoning.effort
        if wire.settings.temperature is not None and failure.matches(_REFUSED_TEMPERATURE):
            log.warning("%s takes no temperature, so it is no longer sent.", self.name)
            wire.settings = replace(wire.settings, temperature=None)
        elif wire.adapt(failure):
            log.info("%s: %s; the request was changed to suit.", self.name, failure.message)
        elif failure.matches(_ABOUT_OUTPUT) and wire.drop_output_schema(request):
            log.info("%s: %s; only the prompt now has the schema.", self.name, failure.message)
        elif names := wire.simplify_schemas(failure, request):
            warning = "%s refused a schema (%s), so that of %s now goes in its description."
            log.warning(warning, self.name, failure.message, ", ".join(names))
        elif failure.matches(_REJECTED_REASONING):
            return False
        elif failure.status == 500 or not wire.reasoning.adapt(failure):
            # Servers refuse structured output in too many wordings to list them all.
            is_filtered = failure.matches("content_filter|invalid_prompt")
            if failure.kind != "refused" or is_filtered or not wire.drop_output_schema(request):
                return False
        elif (nearest := wire.reasoning.effort) != effort:
            warning = "%s does not take the reasoning_effort %s, so it gets %s."
            log.warning(warning, self.name, effort, nearest or "its own default")
        wire.clear_caches()
        return True

    def _retry_delay(self, failure: Failure, failures: int) -> float:
        """How long to wait before the next attempt. Raises if there is to be none."""
        settings = self._settings
        allowed = {"transient": settings.retries, "stalled": min(settings.retries, 1)}
        if failures > allowed.get(failure.kind, 0):
            raise self._final_error(failure, failures)
        if failure.wait is None:
            backoff = _FIRST_PAUSE * 2.0 ** min(failures - 1, 16)
            return min(backoff, settings.max_wait) * random.uniform(0.5, 1)
        if failure.wait > settings.max_wait:
            raise self._final_error(failure, failures)
        return failure.wait * random.uniform(1, 1.1)

    def _final_error(self, failure: Failure, attempts: int) -> ModelError:
        endpoint, limit = self._endpoint, self._settings.max_wait
        advice = {
            "key": f"Check {endpoint.key_source}.",
            "quota": f"The quota or credit behind {endpoint.key_source} is spent.",
            "model": f"Check the model's name, and the address {self._url.with_query(None)} "
            f"({endpoint.url_source}).",
            "no tools": 'This server takes no native tool calls: use protocol "text".',
            "stalled": "If the model is only slow, raise the setting timeout.",
        }.get(failure.kind, "")
        if 300 <= failure.status < 400:
            advice = f"A redirect is never followed with the key: correct {endpoint.url_source}."
        elif failure.kind == "transient" and (failure.wait or 0) > limit:
            advice = f"It asks to wait {failure.wait:.0f} s, and max_wait is {limit:g}."
        elif failure.kind == "model" and self._provider == "ollama":
            advice += f" To install it, run: ollama pull {self._wire.model}"
        elif failure.kind == "refused" and failure.matches("/responses"):
            advice = f"Use openai-responses:{self._wire.model}."
        status = f" with {failure.status}" if failure.status else ""
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        text = f"{self.name} failed{status}{tries}: {failure.message.rstrip('.')}. {advice}"
        text = redact(text.rstrip())
        if failure.kind == "overflow":
            return ContextOverflow(text, failure.window)
        return ModelError(text)


class _AttemptedCall(Struct):
    name: str
    arguments: str | Json | None = None


def _reply_from_rejected_call(failure: Failure, reader: Reader) -> Reply:
    """The server rejected the model's call. We may still read it; if not, the model is told."""
    attempt = str(failure.error.get("failed_generation") or "").strip()
    reply = Reply(reasoning="".join(reader.reasoning))
    with suppress(DecodeError, RecursionError):
        call = msgspec.json.decode(attempt, type=_AttemptedCall)
        return replace(reply, calls=[RawCall(call.name, call.arguments)])
    if attempt.startswith(("<function", "<tool_call")):
        return replace(reply, text=attempt)
    return replace(reply, text=attempt, fault=f"The server rejected your reply: {failure.message}")
