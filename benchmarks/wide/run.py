"""Times each feature at its usual size and at ten times that, and prints Markdown tables.

Needs Linux, the `server` extra and the `openssl` command. Nothing leaves loopback.
"""

import argparse
import asyncio
import compileall
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import stored
from library import CASES

HERE = Path(__file__).absolute().parent
STORED = "stored runs"
CERTIFY = (
    "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=loopback "
    "-addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
)


def run_case(label, size):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, HERE / "library.py", label, str(size)]
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    return [*map(float, output.split())]


def library_table(labels):
    subprocess.run(CERTIFY.split(), check=True, capture_output=True)
    command = [sys.executable, HERE / "model_server.py", "cert.pem", "key.pem"]
    model = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        for name in ("MODEL_HTTP", "MODEL_HTTPS"):
            os.environ[name] = model.stdout.readline().strip()
        os.environ["SSL_CERT_FILE"] = os.path.abspath("cert.pem")
        print("| CPU ms for | Usual size | Usual | Ten times | Peak MB |\n|---|---|---|---|---|")
        for label in labels:
            size, (what, counted) = CASES[label][0], label.split("; ")
            (usual, _), (large, peak) = run_case(label, size), run_case(label, 10 * size)
            print(f"| {what} | {size} {counted} | {usual:.3g} | {large:.3g} | {peak:.0f} |")
    finally:
        model.terminate()


def stored_table(runs):
    os.environ["THINKACT_JOURNAL"] = os.path.abspath("runs.db")
    os.environ["THINKACT_TOKENS"] = os.path.abspath("tokens")
    print(f"| CPU ms, unless noted | {runs:,} stored runs | {10 * runs:,} |\n|---|---|---|")
    for label, (usual, large) in asyncio.run(stored.measure([runs, 10 * runs])).items():
        print(f"| {label} | {usual:.3g} | {large:.3g} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help=f'only cases with any of these, e.g. "{STORED}"')
    parser.add_argument("--stored", type=int, default=10_000, help="the usual number of runs")
    args = parser.parse_args()
    labels = [name for name in (*CASES, STORED) if any(w in name for w in args.words or [""])]
    compileall.compile_dir(HERE.parents[1] / "src", quiet=1)  # as an installed package would be
    os.environ.pop("THINKACT_JOURNAL", None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        if library := [label for label in labels if label != STORED]:
            library_table(library)
            print()
        if STORED in labels:
            stored_table(args.stored)


if __name__ == "__main__":
    main()
