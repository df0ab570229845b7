"""The single point where a run's history becomes a request to the model."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from thinkact.core.tool.definition import AnyTool
from thinkact.events import Briefing, Json, Prompted
from thinkact.model import Request
from thinkact.protocols.contract import ReplyProtocol
from thinkact.runtime.run import Run
from thinkact.secrets import redact


class Prompt:
    """The part of every request that is not history. What changes least comes first, for caches."""

    def __init__(
        self,
        protocol: ReplyProtocol,
        instructions: str,
        output: Json | None,
        briefing: Briefing | None = None,
    ) -> None:
        self.protocol = protocol
        self.instructions = redact(instructions)
        self.output = output
        self.briefing = briefing
        self._schema = "" if output is None else redact(msgspec.json.encode(output).decode())
        self._system = lru_cache(64)(self._write_system)
        self._last_changed = self

    def changed(
        self,
        protocol: ReplyProtocol,
        instructions: str,
        output: Json | None,
        briefing: Briefing | None,
    ) -> Prompt:
        """A prompt with these parts. One that exists is reused, along with what it has written."""
        parts = protocol, instructions, output, briefing
        for known in (self, self._last_changed):
            if (known.protocol, known.instructions, known.output, known.briefing) == parts:
                return known
        self._last_changed = changed = Prompt(*parts)
        return changed

    def request(self, run: Run, offer: tuple[AnyTool, ...], rejected: str = "") -> Request:
        """The next request. Records what the model is shown, whenever that changes.

        `rejected` is the last answer, if a hook sent it back. Only this request holds it.
        """
        state, briefing = run.state, self.briefing
        system, tools, digests = self._system(offer, run.first_day)
        last = state.prompted
        shown = self.instructions, digests, self._schema, briefing
        if not last or (last.instructions, last.tools, last.output, last.briefing) != shown:
            run.record(
                Prompted(
                    instructions=self.instructions,
                    tools=digests,
                    output=self._schema,
                    briefing=briefing,
                )
            )
        history = state.history
        if rejected:
            text = f"{history[-1].text}\n\nThat reply was:\n{redact(rejected)}"
            history = [*history[:-1], msgspec.structs.replace(history[-1], text=text)]
        return Request(
            system=system,
            messages=self.protocol.render(history, tools),
            history=history,
            tools=tools,
            protocol=self.protocol.name,
            must_answer=bool(state.stop),
            output=self.output,
            step=state.steps,
        )

    def _write_system(
        self, tools: tuple[AnyTool, ...], day: tuple[int, ...]
    ) -> tuple[str, tuple[AnyTool, ...], dict[str, str]]:
        from datetime import date

        parts = [
            self.protocol.describe(tools),
            self.instructions,
            self.briefing.text if self.briefing else "",
        ]
        if schema := self._schema:
            parts.append(f"Your final answer must be only JSON that matches this schema: {schema}")
        parts.append(f"Today is {date(*day):%A, %Y-%m-%d}.")
        return "\n\n".join(filter(None, parts)), tools, {tool.name: tool.digest for tool in tools}
