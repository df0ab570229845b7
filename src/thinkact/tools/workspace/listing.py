"""`list_files`: the paths that fit a pattern, and what to say of one that does not exist."""

from __future__ import annotations

import os
import re
from collections import Counter
from difflib import get_close_matches
from itertools import islice

from pathspec import GitIgnoreSpec

from thinkact.errors import ToolError

from .folder import Folder
from .pages import page_of, printable
from .tree import Tree, note_on_ignored

PAGE_FILES = 200
FOLDERS_COUNTED = 30
FILES_COMPARED = 5_000
IGNORED_LOOKED_INTO = 12
FEW_FILES = 4


def list_files(folder: Folder, pattern: str, start: int) -> str:
    """A page of the files in a folder, or of those that fit a glob, from the `start`th on."""
    top, paths, note = matching_files(folder, pattern)
    skipped = max(start, 1) - 1
    page, more = page_of(paths[skipped:], PAGE_FILES)
    lines = page or [f"No file fits {pattern!r}." if pattern else "There are no files."]
    if paths and not page:
        lines = [f"There are only {len(paths)} files."]
    if more:
        end = skipped + len(page)
        lines.append(f"[Files {skipped + 1}-{end} of {len(paths)}. Go on with start={end + 1}.]")
        lines.append(_counts(top, paths))
    return printable("\n".join(filter(None, [*lines, note])))


def matching_files(folder: Folder, pattern: str) -> tuple[str, list[str], str]:
    """The folder that was looked in, the paths that fit, and a note on those that were ignored."""
    top, glob = split_glob(folder, pattern)
    tree = Tree(folder, top)
    paths = fitting(tree, glob)
    ignored = sorted({*tree.ignored}.difference(paths))
    if len(ignored) <= IGNORED_LOOKED_INTO:
        ignored = [name for path in ignored for name in _files_or_folder(folder, path)]
    return top, paths, note_on_ignored(ignored)


def _files_or_folder(folder: Folder, path: str) -> list[str]:
    """An ignored folder with only a few logs in it is named by them, which saves a step."""
    inside = Tree(folder, path[:-1]).files() if path.endswith("/") else iter(())
    files = [*islice(inside, FEW_FILES + 1)]
    return files if len(files) <= FEW_FILES and any(f.endswith(".log") for f in files) else [path]


def split_glob(folder: Folder, pattern: str) -> tuple[str, str]:
    """The resolved folder that a pattern starts with, and the glob that is left, if any."""
    parts = pattern.split("/")
    if os.path.isdir(os.path.join(folder.root, pattern)):
        return folder.resolve(pattern if pattern != "/" else ""), ""
    plain = next((n for n, part in enumerate(parts) if re.search(r"[*?\[{]", part)), len(parts) - 1)
    anchor = "/" if plain else ""  # so that src/*.py does not fit at any depth
    return folder.resolve("/".join(parts[:plain])), anchor + "/".join(parts[plain:])


def fitting(tree: Tree, glob: str) -> list[str]:
    """The paths that fit a glob, in any letter case. One without a slash fits at any depth."""
    if not glob:
        return [*tree.files()]
    globs = [glob]
    if choice := re.fullmatch(r"(.*)\{(.*)\}(.*)", glob):
        globs = [choice[1] + option + choice[3] for option in choice[2].split(",")]
    elif not re.search(r"[*?\[/]", glob):
        globs = [f"*{glob}*"]
    try:
        spec = GitIgnoreSpec.from_lines(map(str.lower, globs), backend="simple")
    except ValueError:
        raise ToolError(f"{glob!r} is not a glob. Write one such as *.py or src/**/*.js.") from None
    skip = len(tree.top) + 1 if tree.top else 0
    found = [path for path in tree.files() if spec.match_file(path[skip:].lower())]
    # Whoever asks for *.log wants the logs, even if an ignore file has the same pattern.
    ignored = (path for path in tree.ignored if not path.endswith("/"))
    return found or [path for path in ignored if spec.match_file(path[skip:].lower())]


def no_such_file(folder: Folder, path: str) -> ToolError:
    """The error for a missing file, which names the files that may have been meant."""
    paths = [*islice(Tree(folder).files(), FILES_COMPARED)]
    name = os.path.basename(path).lower()
    meant = [other for other in paths if os.path.basename(other).lower() == name][:3]
    meant = meant or get_close_matches(path, paths, 3)
    hint = f"Did you mean {' or '.join(meant)}?" if meant else "list_files shows what there is."
    return ToolError(printable(f"There is no file {path}. {hint}"))


def _counts(top: str, paths: list[str]) -> str:
    """Where the files are, since the first page of a large tree shows only one corner of it."""
    skip = len(top) + 1 if top else 0
    counts = Counter(path[: path.find("/", skip) + 1] for path in paths)
    del counts[""]
    named = [f"{name} {count}" for name, count in sorted(counts.most_common(FOLDERS_COUNTED))]
    return f"[Files by folder: {', '.join(named)}]" if named else ""
