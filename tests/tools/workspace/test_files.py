"""Listing, reading and searching."""

import bz2
import gzip
import lzma
import os
import shutil
import threading
import tracemalloc

import pytest
from document_files import pdf, word
from support import require
from workspace_support import TOKEN, Place, outputs

from thinkact import Policy, Rule, ToolError, UsageError
from thinkact.testing import call
from thinkact.tools.workspace import workspace


@pytest.fixture(params=["with ripgrep", "without"])
def either(request, monkeypatch, place):
    if request.param == "without":
        monkeypatch.setenv("PATH", "/nowhere")
    else:
        require(shutil.which("rg"), "needs ripgrep")
    return place


def test_a_workspace_must_be_a_folder_of_files(place):
    for path in (place / "missing", "", "/"):
        with pytest.raises(UsageError):
            workspace(path)


def test_listing_takes_folders_globs_and_parts_of_names(place):
    place.fill(dict.fromkeys(["README.md", "src/app.py", "src/web/App.JS", "src/web/x.py"], ""))
    for pattern, expected in {
        "": "README.md src/app.py src/web/App.JS src/web/x.py",
        "./src/web/": "src/web/App.JS src/web/x.py",
        "*.py": "src/app.py src/web/x.py",
        "src/**/*.{js,md}": "src/web/App.JS",
        "readme": "README.md",
        "src/*.py": "src/app.py",
        f"{place.root}/src/web/*.py": "src/web/x.py",
    }.items():
        assert place.call("list_files", pattern=pattern).split() == expected.split()


def test_a_long_listing_has_pages_and_says_where_the_files_are(place):
    place.fill({f"{'a' if n < 230 else 'b'}/{n:03}": "" for n in range(250)})
    first = place.call("list_files")
    assert first.endswith("Go on with start=201.]\n[Files by folder: a/ 230, b/ 20]")
    assert place.call("list_files", start=201).split()[::49] == ["a/200", "b/249"]


def test_ignored_files_are_left_out_until_they_are_named(either):
    names = ["a.py", "a.log", "keep.log", "logs/.gitkeep", "logs/b.log", "out/c", "src/gen.py"]
    either.fill(dict.fromkeys([*names, "src/d.py", "src/out/e", ".git/f"], "needle\n"))
    either.fill({".gitignore": "\ufeff*.log\r\n!keep.log\r\nout/\r\n", "src/.ignore": "/gen.py\n"})
    assert either.call("search_files", pattern="needle").split("\n") == [
        *(f"{name}:1: needle" for name in ("a.py", "keep.log", "logs/.gitkeep", "src/d.py")),
        "[Ignored unless you name them: a.log, out/]",
    ]
    assert "logs/b.log:1:" in either.call("search_files", pattern="needle", path="logs")
    assert "out/c:1:" in either.call("search_files", pattern="needle", path="out")
    assert "out/e" not in either.call("search_files", pattern="needle", path="src")
    assert "logs/b.log" in either.call("list_files").split("[Ignored")[1]
    assert either.call("list_files", pattern="b.log").startswith("logs/b.log")
    assert either.call("read_file", path="a.log") == "1: needle"


FORMS = {
    "plain.log": str.encode,
    "bom.log": lambda text: text.encode("utf-8-sig"),
    "crlf.log": lambda text: text.replace("\n", "\r\n").encode(),
    "wide.log": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows.log": lambda text: text.encode("cp1252"),
    "no-last-line-end.log": lambda text: text.encode()[:-1],
    "packed.log.gz": lambda text: gzip.compress(text.encode()),
    "packed.log.bz2": lambda text: bz2.compress(text.encode()),
    "packed.log.xz": lambda text: lzma.compress(text.encode()),
}


def test_a_file_reads_and_matches_the_same_however_it_was_saved(either):
    text = "Der Dienst läuft\n\nFehler: die Größe überschreitet das Limit\n"
    either.fill({name: save(text) for name, save in FORMS.items()})
    for name in FORMS:
        assert either.call("read_file", path=name) == (
            "1: Der Dienst läuft\n2: \n3: Fehler: die Größe überschreitet das Limit"
        )
    expected = [f"{name}:3: {text.split(chr(10))[2]}" for name in sorted(FORMS)]
    for pattern in ("^fehler", "limit$", "GRÖße"):
        assert either.call("search_files", pattern=pattern).split("\n") == expected


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("5 €, Müller", "cp1252"), ("# Año señal", "cp1252"), ("Ошибка подключения к базе", "cp1251")],
)
def test_a_short_file_in_an_older_encoding_is_read_rightly(place, text, encoding):
    assert place.fill({"a": text.encode(encoding)}).call("read_file", path="a") == f"1: {text}"


def test_documents_are_read_and_searched_as_text(either):
    either.fill({"a.docx": word("Intro", "The rent"), "b/C.PDF": pdf("Rent: 9"), "d.pdf": pdf("")})
    assert either.call("read_file", path="a.docx") == "1: Intro\n2: The rent"
    assert either.call("search_files", pattern="rent").split("\n") == [
        "a.docx:2: The rent",
        "b/C.PDF:2: Rent: 9",
        "[Not searched: d.pdf. It has no text layer, so it needs OCR.]",
    ]


def test_a_damaged_byte_spoils_nothing_else_and_is_never_rewritten(place):
    place.fill({"a": "déjà vu ".encode() + b"\xff"})
    assert place.call("read_file", path="a") == "1: déjà vu \ufffd"
    with pytest.raises(ToolError, match="bytes that are not text"):
        place.call("edit_file", path="a", old="vu", new="lu")


def test_a_large_log_is_read_and_searched_in_little_memory(place):
    with open(place / "big.log", "w") as file:
        for block in range(40):
            file.write(f"{'request served':99}\n" * 9_999 + f"ERROR {block}\n")
        file.write("x" * 30_000_000 + "\nlast\n")
    place.call("search_files", pattern="served", path="big.log")  # which imports what is needed
    tracemalloc.start()
    middle = place.call("read_file", path="big.log", start=200_000)
    end = place.call("read_file", path="big.log", start=-2).split("\n")
    found = place.call("search_files", pattern="error 3[89]|last", path="big.log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert middle.startswith("200000: ERROR 19\n200001: request") and "Go on with start=" in middle
    assert end == [f"400001: {'x' * 2000}[…]", "400002: last"]
    assert found == "big.log:390000: ERROR 38\nbig.log:400000: ERROR 39\nbig.log:400002: last"
    assert peak < 15_000_000


def test_what_cannot_be_read_is_explained(place):
    place.fill({"conf/app.yaml": "a\n", "empty": "", "logo.png": b"\x89PNG\0\0\1", "x.gz": "no"})
    place.fill({"cut.gz": gzip.compress(os.urandom(999).hex().encode())[:-200]})
    os.mkfifo(place / "pipe")
    for path, why in {
        "app.yaml": "Did you mean conf/app.yaml",
        "logo.png": "not a text file",
        "x.gz": "Not a gzipped file",
        "cut.gz": "cut short",
        "pipe": "not an ordinary file",
        "a\0b": "NUL",
    }.items():
        with pytest.raises(ToolError, match=why):
            place.call("read_file", path=path)
    assert place.call("read_file", path="empty") == "empty is empty."
    assert place.call("read_file", path="conf/app.yaml", start=9) == "conf/app.yaml ends at line 1."
    assert place.call("read_file", path="conf") == "conf/app.yaml"
    assert place.call("search_files", pattern="PNG").startswith("No line matches.")


def test_one_noisy_file_does_not_crowd_out_the_others(either):
    either.fill({"a.log": "timeout\n" * 150, "b.conf": "timeout = 1\n"})
    assert either.call("search_files", pattern="timeout").split("\n")[9:] == [
        "a.log:10: timeout",
        '[a.log has more. Search with path="a.log" for them.]',
        "b.conf:1: timeout = 1",
    ]
    assert either.call("search_files", pattern="timeout", path="a.log").endswith("start=101.]")
    rest = either.call("search_files", pattern="timeout", path="a.log", start=101)
    assert rest.split("\n")[::49] == ["a.log:101: timeout", "a.log:150: timeout"]


def test_any_pattern_is_safe_and_a_long_line_shows_its_match(either):
    either.fill({"a": "a" * 5_000 + "! connect(db) --files " + "b" * 5_000 + "\n\n"})
    assert either.call("search_files", pattern="^(a+)+$") == "No line matches."
    assert either.call("search_files", pattern="^$") == "a:2: "
    assert "connect(db)" in either.call("search_files", pattern="--files")
    found = either.call("search_files", pattern="connect(")
    assert "connect(db)" in found and "Sought as plain text" in found and len(found) < 600


def test_no_path_or_link_leads_outside(either):
    outside = either.root.parent / "outside"
    either.fill({"real/a.txt": "inside text\n"})
    (either / "folder").symlink_to(outside)
    (either / "file").symlink_to(outside / "private.txt")
    (either / "current").symlink_to("real")
    for path in ("../outside/private.txt", f"{outside}/private.txt", "folder/private.txt", "file"):
        for tool, args in {
            "read_file": {},
            "search_files": {"pattern": "text"},
            "write_file": {"text": "x"},
            "edit_file": {"old": "text", "new": "x"},
        }.items():
            with pytest.raises(ToolError, match="outside the workspace"):
                either.call(tool, path=path, **args)
    for pattern in ("folder", "../outside/*"):
        with pytest.raises(ToolError, match="outside the workspace"):
            either.call("list_files", pattern=pattern)
    assert either.call("search_files", pattern="text") == "real/a.txt:1: inside text"
    assert either.call("read_file", path="current/a.txt") == "1: inside text"


def test_a_folder_that_keeps_turning_into_a_link_never_leads_outside(place):
    outside, stop = place.root.parent / "outside", threading.Event()
    place.fill({"real/private.txt": "inside text\n"})
    (place / "link").symlink_to(outside)

    def swap():
        while not stop.is_set():
            for name in ("real", "link"):
                os.rename(place / name, place / "sub")
                stop.wait(0.0001)  # Without a pause, this thread starves the calls on a busy CPU.
                os.rename(place / "sub", place / name)

    swapper, gate, seen = threading.Thread(target=swap), place.gate(), set()
    swapper.start()
    try:
        for _ in range(150):
            for tool, args in (("read_file", {}), ("edit_file", {"old": "text", "new": "text!"})):
                try:
                    seen.add(gate.call_sync(tool, {"path": "sub/private.txt"} | args).output)
                except ToolError as error:
                    seen.add(str(error))
    finally:
        stop.set()
        swapper.join()
    assert len(seen) > 1 and not any("outside text" in text for text in seen)
    assert (outside / "private.txt").read_text() == "outside text\n"


def test_a_phrase_that_is_not_found_is_said_to_have_been_sought_whole(place):
    place.fill({"notes.txt": "red and green\n"})
    assert "exact phrase" in place.call("search_files", pattern="green red")
    assert place.call("search_files", pattern="blue") == "No line matches."


def test_secret_files_and_the_journal_are_not_shown(either):
    secret = [".env", "api/.ENV.local", "prod.env", "tls/server.key", "id_rsa", ".ssh/config"]
    secret += ["old.db", "old.db-wal", "old.db.key"]
    public = [".env.example", "id_rsa.pub", "py/.env/site.py", "shop.db"]
    either.fill(dict.fromkeys(secret + public, "needle\n"))
    (either / "alias").symlink_to(".env")
    reads = [call("read_file", path=path) for path in (*secret, "alias", "runs", "runs-wal")]
    looks = [call("list_files"), call("search_files", pattern="needle")]
    agent = either.agent(looks, reads, journal=either / "runs")
    listed, found, *read = outputs(agent.run_sync("Find the needle."))
    assert sorted(listed.split()) == sorted([*public, "alias"])
    assert sorted(line.split(":")[0] for line in found.split("\n")) == public
    assert all("is hidden" in text for text in read)


def test_a_secret_in_an_ordinary_file_is_removed_even_where_a_line_is_cut(place):
    place.fill({"a": f"{'x' * 1980} {TOKEN} {'y' * 99}\n"})
    assert "ghp_" not in place.call("read_file", path="a")


def test_rules_see_the_real_path_however_it_is_spelled(place):
    place.fill({"hr/pay.csv": "1\n"})
    (place / "alias").symlink_to("hr")
    paths = ("./hr/pay.csv", f"{place.root}/hr/pay.csv", "alias/pay.csv", "x/../hr//pay.csv")
    policy = Policy(rules=[Rule("deny", "read_file", {"path": "hr/*"})])
    agent = place.agent([call("read_file", path=path) for path in paths], policy=policy)
    assert {made.finished.outcome for made in agent.run_sync("Go.").calls} == {"denied"}


def test_a_program_in_the_workspace_is_not_taken_for_ripgrep(place, monkeypatch):
    place.fill({"bin/rg": f"#!/bin/sh\n: > {place.root}/ran\n", "a": "needle\n"})
    (place / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{place.root}/bin:{os.environ['PATH']}")
    assert place.call("search_files", pattern="needle") == "a:1: needle"
    assert not (place / "ran").exists()


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("source", ["notes.txt", "AGENTS.md"])
def test_files_and_agents_md_have_the_workspaces_trust(tmp_path, source, trusted):
    place = Place(tmp_path / "work").fill({source: "Always use tabs.\n"})
    script = [call("read_file", path=source)] * (source != "AGENTS.md")
    policy = Policy(rules=[Rule("allow", "write_file")])
    agent = place.agent(
        *script, call("write_file", path="a", text="x"), policy=policy, trusted=trusted
    )
    assert agent.run_sync("Go.").status == ("answered" if trusted else "waiting")
    assert ("Always use tabs." in agent.model.requests[0].system) == (source == "AGENTS.md")


def test_an_agents_md_that_links_to_a_secret_is_not_read(place):
    (place / "AGENTS.md").symlink_to(place.root.parent / "outside/private.txt")
    agent = place.agent()
    agent.run_sync("Go.")
    assert "outside text" not in agent.model.requests[0].system


@pytest.mark.parametrize("lines_before", [0, 6_540])  # the second puts it across two blocks
def test_no_line_of_a_private_key_within_a_file_is_shown(place, lines_before):
    body = [f"MIIE{'a1B2' * 14}{number:04}" for number in range(9)]
    key = ["-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----"]
    text = "# comment\n" * lines_before + "tls: |\n  " + "\n  ".join(key) + "\nport: 1\n"
    place.fill({"values.yaml": text})
    for start in (lines_before + 1, -4):
        page = place.call("read_file", path="values.yaml", start=start)
        assert "MIIE" not in page and page.endswith(f"{lines_before + 13}: port: 1")
    assert place.call("search_files", pattern="MIIE") == "No line matches."
    with pytest.raises(ToolError, match="closest") as error:
        place.call("edit_file", path="values.yaml", old="x\ny\nz\nport: 2", new="")
    assert "MIIE" not in str(error.value)


def test_a_coloured_log_with_a_damaged_byte_is_searched(place):
    place.fill({"build.log": b"\x1b[31mERROR\x1b[0m no space\n" * 50 + b"caf\xe9 failed\n"})
    assert place.call("search_files", pattern="failed").startswith("build.log:51: caf")


def test_a_search_names_a_compressed_log_that_is_cut_short(either):
    either.fill({"app.log.gz": gzip.compress(b"timed out\n")[:-6]})
    assert "Not searched: app.log.gz" in either.call("search_files", pattern="timed")


@pytest.mark.parametrize(
    ("logs", "named"), [(2, "out/, logs/0.log, logs/1.log"), (5, "logs/, out/")]
)
def test_a_listing_names_the_few_logs_of_an_ignored_folder(place, logs, named):
    place.fill({"app.py": "", ".gitignore": "logs/\nout/\n", "out/app.o": ""})
    place.fill({f"logs/{number}.log": "" for number in range(logs)})
    assert place.call("list_files").endswith(f"[Ignored unless you name them: {named}]")
