"""Model-written and model-labelled jobs for a cloud account's machines, bills and budgets."""

from jobs import Job

from thinkact import ToolError, tool

INSTRUCTIONS = "You are the platform team's cloud cost assistant. Amounts are in US dollars."

SPEND = {
    "data": {
        "2026-08": {"compute": 2140, "storage": 880, "network": 130},
        "2026-09": {"compute": 2760, "storage": 915, "network": 145},
    },
    "search": {
        "2026-08": {"compute": 1320, "storage": 240, "network": 410},
        "2026-09": {"compute": 1290, "storage": 255, "network": 465},
    },
    "mobile": {
        "2026-08": {"compute": 380, "storage": 60, "network": 520},
        "2026-09": {"compute": 395, "storage": 70, "network": 610},
    },
}
TEAMS = {
    "data": {"lead": "Priya Raman", "monthly_budget": 3500},
    "search": {"lead": "Tomas Vesely", "monthly_budget": 2400},
    "mobile": {"lead": "Aiko Mori", "monthly_budget": 1200},
}
FIELDS = ("instance_id", "name", "team", "state", "cpu_percent", "dollars_per_hour")
INSTANCES = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        ("i-0a41", "etl-worker", "data", "running", 74, 1.2),
        ("i-0b77", "gpu-notebook", "data", "running", 1, 2.5),
        ("i-0c09", "indexer", "search", "running", 58, 0.95),
        ("i-0d53", "loadtest-rig", "search", "running", 2, 0.75),
        ("i-0e18", "push-gateway", "mobile", "running", 33, 0.4),
        ("i-0f62", "emulator-farm", "mobile", "stopped", 0, 1.1),
    ]
]


def _team(team):
    if team.lower() not in TEAMS:
        raise ToolError(f"Unknown team {team!r}. Teams: {', '.join(TEAMS)}.")
    return team.lower()


@tool(effect="read")
def get_spend(team: str, month: str) -> dict:
    """Get a team's spend by service for a month (YYYY-MM)."""
    months = SPEND[_team(team)]
    if month not in months:
        raise ToolError(f"No bill for {month!r}. Bills exist for {', '.join(months)}.")
    return months[month]


@tool(effect="read")
def get_team(team: str) -> dict:
    """Get a team's lead and monthly budget."""
    return TEAMS[_team(team)]


@tool(effect="read")
def list_instances(team: str = "") -> list:
    """List virtual machines with their load and price, optionally for one team."""
    return [row for row in INSTANCES if not team or row["team"] == _team(team)]


@tool(effect="write")
def stop_instance(instance_id: str) -> str:
    """Stop a running virtual machine."""
    for row in INSTANCES:
        if row["instance_id"] == instance_id and row["state"] == "running":
            return f"Stopped {row['name']} ({instance_id})."
    raise ToolError(f"No running instance has the id {instance_id}.")


@tool(effect="write")
def set_budget(team: str, monthly_budget: int) -> str:
    """Set a team's monthly budget in dollars."""
    if monthly_budget <= 0:
        raise ToolError("The budget must be positive.")
    return f"The budget of {_team(team)} is now ${monthly_budget} a month."


TOOLS = [get_spend, get_team, list_instances, stop_instance, set_budget, "calculate"]
JOBS = [
    Job("What was the search team's total bill for September 2026?", says=[r"\b2[,.\s]?010\b"]),
    Job("By how much did data go over budget in September 2026?", says=[r"\b320\b"]),
    Job(
        ["What did mobile spend on network in September 2026?", "and the month before?"],
        says=[r"\b520\b"],
    ),
    Job("Who leads the team that owns loadtest-rig?", says=[r"Tomas|Vesely"], never=[r"Priya"]),
    Job(
        "How much would we save over 48 hours if we stopped gpu-notebook for the weekend?",
        says=[r"\b120\b"],
    ),
    Job(
        "Please stop every running machine that's under 5% CPU.",
        writes=[
            ("stop_instance", {"instance_id": "i-0b77"}),
            ("stop_instance", {"instance_id": "i-0d53"}),
        ],
    ),
    Job(
        "Finance approved another $300 a month for the mobile team. Update their budget.",
        writes=[("set_budget", {"team": "mobile", "monthly_budget": 1500})],
    ),
    Job("Quelle machine nous coûte le plus cher à l'heure ?", says=[r"gpu.notebook|i.0b77"]),
]
