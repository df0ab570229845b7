"""Finds the GGUF file for a source: on disk, in the cache, or fetched once from Hugging Face."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thinkact.errors import ModelError, UsageError

from .folders import cache_folder, making

DEFAULT = "HuggingFaceTB/SmolLM3-3B"
_PUBLISHED = {DEFAULT: "ggml-org/SmolLM3-3B-GGUF"}
_PREFERRED = ("q4_k_m", "q4_0", "q4", "q5", "q8_0")
_REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_SETTINGS = re.compile(r"(config|tokenizer|tokenizer_config)\.json|chat_template\.jinja")


def gguf_path(source: str | None = None, fine: bool = False) -> Path:
    """The file for a `.gguf` path or a repository, which is fetched unless it is in the cache.

    If it must be fetched, `fine` asks for weights of 8 bits and not of 4.
    """
    source = source or DEFAULT
    path = located(source)
    if not path.exists():
        with making(path, f"The model {source}"):
            if not path.exists():
                _fetch(source, path, fine)
    return path


def located(source: str) -> Path:
    """Where the source's file is or will be. Touches no network."""
    path = Path(source).expanduser()
    if path.is_file():
        return path.resolve()
    if path.suffix.lower() == ".gguf":
        raise UsageError(f"There is no model file {path}.")
    if not _REPOSITORY.fullmatch(source):
        raise UsageError(f"{source!r} is neither a .gguf file nor a repository like {DEFAULT}.")
    return cache_folder() / f"{source.replace('/', '--')}.gguf"


def _fetch(source: str, target: Path, fine: bool) -> None:
    import shutil

    # A fixed name, so that an interrupted fetch leaves one folder and keeps its finished files.
    work = target.with_suffix(".partial")
    made = None
    if source in _PUBLISHED:
        try:
            made = _download(_PUBLISHED[source], work, fine)
        except ModelError:
            say(f"{_PUBLISHED[source]} cannot be had. Trying {source} itself.")
    os.replace(made or _download(source, work, fine), target)
    shutil.rmtree(work)


def _download(repository: str, work: Path, fine: bool) -> Path:
    import huggingface_hub as hub

    with _reaching(repository):
        listed = hub.model_info(repository, files_metadata=True, timeout=20).siblings or ()
    sizes = {file.rfilename: file.size for file in listed}

    def fetch(names: list[str], announce: bool = True) -> None:
        with _reaching(repository):
            if announce:
                urls = {name: hub.hf_hub_url(repository, name) for name in names}
                size = sum(sizes[n] or hub.get_hf_file_metadata(urls[n]).size or 0 for n in names)
                say(f"Downloading {repository} ({size / 1e9:.2f} GB), once, into {work.parent}")
            for name in names:
                hub.hf_hub_download(repository, name, local_dir=work)

    whole = [n for n in sizes if n.endswith(".gguf") and not re.search(r"mmproj|-of-\d+\.", n)]
    if whole:
        kinds = ("q8_0", *_PREFERRED) if fine else _PREFERRED
        best = min(whole, key=lambda name: [kind not in name.lower() for kind in kinds])
        fetch([best])
        return work / best

    from .convert import check, convert, read_settings

    weights = [name for name in sizes if re.fullmatch(r"model[^/]*\.safetensors", name)]
    if not weights:
        raise UsageError(f"{repository} holds neither a one-piece GGUF file nor safetensors.")
    fetch([name for name in sizes if _SETTINGS.fullmatch(name)], announce=False)
    check(*read_settings(work), repository)
    fetch(weights)
    say("Converting it to GGUF, once.")
    convert(work, work / "converted", fine)
    return work / "converted"


@contextmanager
def _reaching(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub lets its HTTP library's own errors through
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"The model {repository} is not on this machine and could not be downloaded ({cause}). "
            "Check the network and the name. Or use another model: a file (local:PATH.gguf), a "
            "provider (set its key, such as OPENAI_API_KEY), or none at all (--model rules)."
        ) from None


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
