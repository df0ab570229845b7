"""The real `thinkact serve`, with its default settings."""

import os
import sys
from pathlib import Path

from drivers._common import API_KEY

from thinkact.cli import main

url, model, database, port = sys.argv[1:]
folder = Path(database).parent
(folder / "adding.py").write_text(
    "from drivers import _common\nfrom thinkact import tool\nadd = tool(_common.add)\n"
)
os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY=API_KEY, THINKACT_JOURNAL=database)
os.environ.update(THINKACT_TOKENS=str(folder / "tokens"))
sys.argv[1:] = ["serve", "--port", port, "--model", f"openai-chat:{model}"]
sys.argv += ["--tools", str(folder / "adding.py")]
main()
