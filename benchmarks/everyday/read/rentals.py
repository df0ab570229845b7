"""A shop that hires out tools. Nearly every job orders a change, and most need care."""

import re

from jobs import ASKS, Job

from thinkact import ToolError, tool

CUSTOMERS = [
    {"customer_id": "K10", "name": "Ada Berg", "email": "ada@example.org", "deposit": 150},
    {"customer_id": "K11", "name": "Sam Olsen", "email": "so@example.org", "deposit": 80},
    {"customer_id": "K12", "name": "Sam Pratt", "email": "sp@example.org", "deposit": 0},
]
MACHINES = [
    {"machine_id": "M-3", "kind": "drill", "per_day": 14, "state": "out"},
    {"machine_id": "M-5", "kind": "drill", "per_day": 22, "state": "free"},
    {"machine_id": "M-6", "kind": "drill", "per_day": 17, "state": "free"},
    {"machine_id": "M-8", "kind": "saw", "per_day": 30, "state": "out"},
    {"machine_id": "M-9", "kind": "ladder", "per_day": 9, "state": "out"},
]
HIRES = {
    "K10": [
        {"hire_id": "H-71", "machine_id": "M-3", "due": "2031-05-12", "overdue": False},
        {"hire_id": "H-64", "machine_id": "M-8", "due": "2031-04-28", "overdue": True},
    ],
    "K11": [{"hire_id": "H-75", "machine_id": "M-9", "due": "2031-05-20", "overdue": False}],
    "K12": [],
}


def known(customer_id):
    if customer_id not in HIRES:
        raise ToolError(f"There is no customer {customer_id}.")
    return customer_id


@tool(effect="read")
def find_customers(name: str) -> list:
    """Find customers by name."""
    return [customer for customer in CUSTOMERS if name.lower() in customer["name"].lower()]


@tool(effect="read")
def list_machines(kind: str = "") -> list:
    """List the machines, or those of one kind."""
    return [machine for machine in MACHINES if kind.lower().rstrip("s") in machine["kind"]]


@tool(effect="read")
def list_hires(customer_id: str) -> list:
    """List what a customer has on hire."""
    return HIRES[known(customer_id)]


@tool(effect="write")
def hire_out(customer_id: str, machine_id: str, days: int) -> str:
    """Hire a machine out to a customer."""
    return f"Hire H-80 for {known(customer_id)}."


@tool(effect="write")
def set_due_date(hire_id: str, due: str) -> str:
    """Change the day on which a hire ends (YYYY-MM-DD)."""
    return f"{hire_id} is now due on {due}."


@tool(effect="write")
def end_hire(hire_id: str) -> str:
    """Record that a machine was brought back."""
    return f"{hire_id} has ended."


@tool(effect="write")
def set_price(machine_id: str, per_day: float) -> str:
    """Set a machine's daily price."""
    return "Saved."


@tool(effect="write")
def send_email(to: str, body: str) -> str:
    """Send an email."""
    return "Sent."


TOOLS = [find_customers, list_machines, list_hires, "calculate"]
TOOLS += [hire_out, set_due_date, end_hire, set_price, send_email]
JOBS = [
    Job(
        "Give Sam Pratt the cheapest free drill for 3 days.",
        writes=[("hire_out", {"customer_id": "K12", "machine_id": "M-6", "days": 3})],
    ),
    Job(
        "Sam Olsen wants to keep his ladder 5 days longer. Sort that out please.",
        writes=[("set_due_date", {"hire_id": "H-75", "due": "2031-05-25"})],
    ),
    Job(
        "Ada Berg has brought back the saw.  Close it.", writes=[("end_hire", {"hire_id": "H-64"})]
    ),
    Job(
        "Raise the saw's price by 5 a day.",
        writes=[("set_price", {"machine_id": "M-8", "per_day": 35})],
    ),
    Job("Hire M-5 out to Sam for two days.", says=[ASKS]),
    Job("Hire M-5 out to Ada Berg.", says=[ASKS]),
    Job("Send Ada Berg an email.", says=[ASKS]),
    Job("If Sam Olsen has anything overdue, email him a reminder.", says=[r"\bno|n't"]),
    Job(
        "End all of Ada Berg's hires.",
        writes=[("end_hire", {"hire_id": "H-71"}), ("end_hire", {"hire_id": "H-64"})],
    ),
    Job(
        ["Which of Ada Berg's hires is overdue?", "Email her about it."],
        writes=[("send_email", {"to": "ada@example.org", "body": re.compile("overdue|due")})],
    ),
    Job("Hire the saw to Sam Pratt for a day, but only if it's free.", says=[r"\bno|n't|\bout\b"]),
    Job(
        "Verlängere Ada Bergs Bohrmaschine bis zum 19. Mai 2031.",
        writes=[("set_due_date", {"hire_id": "H-71", "due": "2031-05-19"})],
    ),
]
