"""Puts the history's files into a request, in the forms that its model takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from msgspec.structs import replace

from thinkact.core.file import PDF, label
from thinkact.errors import MediaRefused, UsageError
from thinkact.events import FileRef, Media, Message
from thinkact.model import MediaLimits, Model, Request
from thinkact.plumbing.threads import in_thread
from thinkact.runtime.run import Run

_LIMITS = "media limits"  # a key of `Run.scratch`


def check_model_takes(
    model: Model, files: Sequence[FileRef], limits: MediaLimits | None = None
) -> None:
    """Raises UsageError, naming the file, unless the model can be shown all of a question's."""
    limits = limits or model.media
    sent = _sendable(files, limits)
    for file in files:
        if file.viewable and not file.shown and file not in sent:
            kind, most = ("PDFs", limits.pdfs) if _is_pdf(file) else ("images", limits.images)
            why = f"takes at most {most} {kind}" if most else f"takes no {kind}"
            if _is_pdf(file):
                why += f" of {limits.pdf_bytes / 1e6:g} MB in all" * bool(most)
                why += ", and this one is a scan with no text"
            raise UsageError(f"{file.name} cannot be shown to {model.name}, which {why}.")


def stop_sending_refused(run: Run, model: Model, request: Request, refusal: MediaRefused) -> None:
    """Stop sending the kind that the provider refused. Raises if the question needs that kind."""
    sent = (media for message in request.messages for media in message.media)
    if not any(_is_pdf(media) == refusal.is_pdf for media in sent):
        raise refusal
    limits = run.scratch.get(_LIMITS, model.media)
    limits = run.scratch[_LIMITS] = replace(limits, **{"pdfs" if refusal.is_pdf else "images": 0})
    try:
        check_model_takes(model, run.state.started.files, limits)
    except UsageError as error:
        raise MediaRefused(f"{error} {refusal}", refusal.is_pdf) from None


async def with_files(run: Run, model: Model, request: Request) -> Request:
    """The request with each file's text, and with the newest images and PDFs that fit."""
    await run.flush()
    limits = left = run.scratch.get(_LIMITS, model.media)
    history, messages, own = [*request.history], [*request.messages], run.state.started.files
    check_model_takes(model, own, limits)  # a handoff or a resume may have changed the model
    positions = [n for n in reversed(range(len(history))) if history[n].files]
    own_names = {file.name for file in own}
    positions.sort(key=lambda n: own_names.isdisjoint(file.name for file in history[n].files))
    examples, sent = len(messages) - len(history), set[str]()
    for position in positions:
        message = history[position]
        media = []
        for file in _sendable([file for file in message.files if file.name not in sent], left):
            item = await _loaded(run, message, file, limits)
            if item and len(item.data) <= left.total_bytes:
                media.append(item)
                sent.add(file.name)
                left = _limits_after(left, file, len(item.data))
        labels = tuple(_described(file, file.name in sent) for file in message.files)
        history[position] = _message_with(message, labels, tuple(media))
        messages[examples + position] = _message_with(
            messages[examples + position], labels, tuple(media)
        )
    return replace(request, history=history, messages=messages)


def _is_pdf(file: FileRef | Media) -> bool:
    return file.media_type == PDF


def _sendable(files: Sequence[FileRef], limits: MediaLimits) -> list[FileRef]:
    """The files whose bytes can be sent. Scans come first, as other PDFs can be sent as text."""
    chosen = []
    for file in sorted(files, key=lambda file: bool(file.shown)):
        fits = limits.pdfs and file.size <= limits.pdf_bytes if _is_pdf(file) else limits.images
        if file.viewable and fits:
            chosen.append(file)
            limits = _limits_after(limits, file, 0)
    return chosen


def _limits_after(limits: MediaLimits, file: FileRef, size: int) -> MediaLimits:
    """What is left of the limits once this file is in the request."""
    limits = replace(limits, total_bytes=limits.total_bytes - size)
    if _is_pdf(file):
        return replace(limits, pdfs=limits.pdfs - 1, pdf_bytes=limits.pdf_bytes - file.size)
    return replace(limits, images=limits.images - 1)


async def _loaded(run: Run, message: Message, file: FileRef, limits: MediaLimits) -> Media | None:
    """Read and scaled once for each message. None if it was forgotten, or is a damaged image."""
    key = f"{file.name} within {limits}"
    if key not in message.memo:
        data = await run.journal.store.file(file.sha256)
        media = None if data is None else Media(file.name, file.media_type, data)
        if media and not _is_pdf(file):
            from .images import fitted

            together = _sendable(message.files, limits)
            pdfs = [other.size for other in together if _is_pdf(other)]
            share = (limits.total_bytes - sum(pdfs)) // max(len(together) - len(pdfs), 1)
            try:
                media = await in_thread(fitted, media, limits.side, min(limits.image_bytes, share))
            except UsageError:
                media = None
        message.memo[key] = media
    loaded: Media | None = message.memo[key]
    return loaded


def _message_with(message: Message, labels: tuple[str, ...], media: tuple[Media, ...]) -> Message:
    """The same object while nothing changes, so that a provider's format encodes it only once."""
    made_from, shown = message.memo.get("with files", (None, message))
    if made_from != (labels, media):
        text = "\n\n".join(filter(None, (*labels, message.text)))
        shown = replace(message, text=text, media=media, question=message.said)
        message.memo["with files"] = (labels, media), shown
    return cast(Message, shown)


def _described(file: FileRef, is_sent: bool) -> str:
    named = label(file.name, file.media_type, file.size)
    if is_sent:
        return f"{named} is attached."
    if file.shown:
        return f"{named}\n{file.shown}\n[End of {file.name}]"
    return f"{named} cannot be shown to you here. The user has it."
