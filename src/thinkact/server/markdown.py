"""An answer as HTML for the page: no raw HTML, no images, and links only to the web or to mail."""

from __future__ import annotations

from typing import Annotated

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from msgspec import Meta, Struct


class Answer(Struct):
    text: Annotated[str, Meta(max_length=50_000)]


class _Renderer(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


def _fit_to_page(state: StateCore) -> None:
    for block in state.tokens:
        # The page's content security policy forbids the `style` that aligns a table's column.
        if style := block.attrs.pop("style", None):
            block.attrs["align"] = str(style).removeprefix("text-align:")
        for token in block.children or ():
            if token.type == "link_open":
                token.attrs |= {"target": "_blank", "rel": "noopener noreferrer"}


_renderer = _Renderer("js-default", {"html": False, "breaks": True, "linkify": True})
# Each use of a reference repeats its URL, so a short text could grow to hundreds of megabytes.
_renderer.disable(["image", "reference"])
assert _renderer.linkify is not None
_renderer.linkify.set({"fuzzy_link": False, "fuzzy_email": False})  # rates.py is not a site
_renderer.core.ruler.push("fit_to_page", _fit_to_page)


def to_html(text: str) -> str:
    html: str = _renderer.render(text)
    return html
