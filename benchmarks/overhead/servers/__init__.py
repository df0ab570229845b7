"""One HTTP server per library: ``python -m servers.<name> MODEL_URL MODEL DATABASE PORT``.

Each serves the drivers' agent on one uvicorn process, and saves its runs to SQLite.
"""

import drivers  # noqa: F401 (turns off every peer's telemetry)
