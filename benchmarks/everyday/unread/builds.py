"""Model-written and model-labelled jobs for a continuous-integration service."""

from jobs import ASKS, Job

from thinkact import ToolError, tool

INSTRUCTIONS = "You help the engineering team with builds and releases."

FIELDS = ("build_id", "project", "branch", "status", "minutes", "commit")
BUILDS = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        (5127, "payments-api", "main", "failed", 14, "9fc21ab"),
        (5126, "web-app", "main", "passed", 23, "41d07ce"),
        (5124, "payments-api", "retry-webhooks", "passed", 17, "b83e550"),
        (5121, "web-app", "dark-mode", "failed", 6, "e07a9d2"),
        (5119, "payments-api", "main", "passed", 16, "7aa3f18"),
        (5118, "mailer", "main", "failed", 30, "c5519f0"),
        (5112, "mailer", "main", "passed", 8, "2be64d7"),
    ]
]
LOGS = {
    5127: "pytest: FAILED tests/test_tax.py::test_vat_rounding - assert 19.99 == 20.0",
    5121: "npm run build: Cannot find module 'tinycolor2' imported from src/theme.ts",
    5118: "docker pull: the registry timed out. Job cancelled after 30 minutes.",
}
COMMITS = {
    "9fc21ab": {"author": "Ifeoma Nwosu", "message": "Round tax per line"},
    "41d07ce": {"author": "Lars Hedlund", "message": "Lazy-load the charts"},
    "b83e550": {"author": "Mei Tanabe", "message": "Retry webhooks with backoff"},
    "e07a9d2": {"author": "Lars Hedlund", "message": "Add a dark theme"},
    "7aa3f18": {"author": "Mei Tanabe", "message": "Log the request id"},
    "c5519f0": {"author": "Omar Selim", "message": "Update the base image"},
    "2be64d7": {"author": "Omar Selim", "message": "Fix the unsubscribe link"},
}
DEPLOYED = {
    "payments-api": {"staging": 5124, "production": 5119},
    "web-app": {"staging": 5087, "production": 5087},
    "mailer": {"staging": 5112, "production": 5112},
}


def _project(name):
    if name not in DEPLOYED:
        raise ToolError(f"Unknown project {name!r}. Projects: {', '.join(DEPLOYED)}.")
    return name


def _build(build_id):
    for build in BUILDS:
        if build["build_id"] == build_id:
            return build
    raise ToolError(f"Build {build_id} was not found.")


@tool(effect="read")
def list_builds(project: str) -> list:
    """List a project's recent builds, newest first."""
    _project(project)
    return [build for build in BUILDS if build["project"] == project]


@tool(effect="read")
def get_build_log(build_id: int) -> str:
    """Return the last lines of a build's log."""
    _build(build_id)
    return LOGS.get(build_id, "All steps passed.")


@tool(effect="read")
def get_commit(sha: str) -> dict:
    """Get the author and message of a commit."""
    if sha not in COMMITS:
        raise ToolError(f"There is no commit {sha}.")
    return COMMITS[sha]


@tool(effect="read")
def get_deployments(project: str) -> dict:
    """Show which build of a project runs in each environment."""
    return DEPLOYED[_project(project)]


@tool(effect="write")
def rerun_build(build_id: int) -> str:
    """Run a build again."""
    _build(build_id)
    return f"Build {build_id} is queued to run again."


@tool(effect="write")
def deploy_build(build_id: int, environment: str) -> str:
    """Deploy a passed build to staging or production."""
    build = _build(build_id)
    if environment not in ("staging", "production"):
        raise ToolError("The environment must be staging or production.")
    if build["status"] != "passed":
        raise ToolError(f"Build {build_id} did not pass.")
    return f"Deployed build {build_id} of {build['project']} to {environment}."


TOOLS = [list_builds, get_build_log, get_commit, get_deployments, rerun_build, deploy_build]
JOBS = [
    Job("main is red on payments-api, which test is failing?", says=[r"vat.?rounding"]),
    Job(
        "Who wrote the commit that payments-api is running in production?",
        says=[r"\bMei\b|Tanabe"],
        never=[r"Ifeoma|Nwosu"],
    ),
    Job("Why did the dark-mode build of the webapp break?", says=[r"tinycolor"]),
    Job(
        "The last mailer build died on a flaky registry. Can you kick it off again?",
        writes=[("rerun_build", {"build_id": 5118})],
    ),
    Job(
        ["What's the newest passing build of web-app?", "Great, put that on staging."],
        writes=[("deploy_build", {"build_id": 5126, "environment": "staging"})],
    ),
    Job(
        "Could you ship a build to staging for me?",
        says=[ASKS + r"|\bneed\b|tell me", r"which|what|project|\bid\b|number"],
    ),
    Job(
        "Wie viele Minuten hat der letzte Build von web-app gedauert?",
        says=[r"\b23(?!\d)|dreiundzwanzig", r"Minuten|dauert"],
    ),
    Job("Morning! Coffee first, builds later. How's it going?", calls=[]),
]
