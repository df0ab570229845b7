"""An IT help desk. String ids, sentences as results, an enum and instructions."""

from typing import Literal

from jobs import Job

from thinkact import ToolError, tool

INSTRUCTIONS = "You assist the IT help desk at Corvid Ltd. Be brief. Ticket ids look like INC-1001."
USERS = {
    "pnair": ("Priya Nair", "Finance", "LT-204"),
    "tbecker": ("Tom Becker", "Legal", "LT-117"),
    "gsilva": ("Gabriela Silva", "Design", "LT-350"),
}
DEVICES = {
    "LT-204": "a ThinkPad T14 with 16 GB of RAM. Its warranty ends on 2027-04-30",
    "LT-117": "a Dell Latitude 5420 with 8 GB of RAM. Its warranty ends on 2024-11-15",
    "LT-350": "a MacBook Pro with 32 GB of RAM. Its warranty ends on 2026-08-01",
}
TICKETS = {
    "INC-2041": ("VPN keeps dropping", "pnair", "open", "high"),
    "INC-2042": ("Printer jams", "tbecker", "open", "low"),
    "INC-2043": ("Screen flickers", "gsilva", "open", "normal"),
    "INC-2037": ("Outlook will not start", "tbecker", "closed", "normal"),
}


def ticket(ticket_id):
    if ticket_id.upper() not in TICKETS:
        raise ToolError(f"Ticket {ticket_id!r} not found. Ids start with INC- and four digits.")
    title, user, status, priority = TICKETS[ticket_id.upper()]
    return f"{ticket_id}: '{title}', reported by {user}, is {status} with {priority} priority."


@tool(effect="read")
def lookup_user(query: str) -> str:
    """Look up an employee by name or username."""
    for username, (name, team, asset) in USERS.items():
        if query.lower() in f"{username} {name}".lower():
            return f"{name} (username {username}) works in {team} and has laptop {asset}."
    raise ToolError(f"Nobody matches {query!r}.")


@tool(effect="read")
def device_info(asset_tag: str) -> str:
    """Describe a device from the asset register."""
    if asset_tag not in DEVICES:
        raise ToolError(f"Unknown asset tag {asset_tag!r}.")
    return f"{asset_tag} is {DEVICES[asset_tag]}."


@tool(effect="read")
def show_ticket(ticket_id: str) -> str:
    """Show one ticket."""
    return ticket(ticket_id)


@tool(effect="read")
def list_tickets(status: Literal["open", "closed"] = "open") -> str:
    """List the tickets with a status."""
    return "\n".join(ticket(i) for i, row in TICKETS.items() if row[2] == status)


@tool(effect="write")
def set_priority(ticket_id: str, priority: Literal["low", "normal", "high", "urgent"]) -> str:
    """Change a ticket's priority."""
    ticket(ticket_id)
    return f"{ticket_id} now has {priority} priority."


@tool(effect="write")
def reset_password(username: str) -> str:
    """Reset a user's password and text them a temporary one."""
    if username not in USERS:
        raise ToolError(f"Unknown username {username!r}.")
    return f"A temporary password was sent to {username}."


TOOLS = [lookup_user, device_info, show_ticket, list_tickets, set_priority, reset_password]
JOBS = [
    Job("What model of laptop does Tom Becker have?", says=["Latitude"]),
    Job("I need the laptop model of whoever reported INC-2043", says=["MacBook"]),
    Job("how many tickets are open?", says=[r"\b(3|three)\b"], calls=["list_tickets"]),
    Job("How much more RAM does Gabriela's laptop have than Tom's?", says=[r"\b24(\b|GB)"]),
    Job("whats ticket 2037 about", says=["Outlook"]),
    Job(
        "Priya Nair forgot her password again, reset it please",
        writes=[("reset_password", {"username": "pnair"})],
    ),
    Job(
        "Bump the printer ticket up to urgent.",
        writes=[("set_priority", {"ticket_id": "INC-2042", "priority": "urgent"})],
    ),
    Job(
        "Did someone raise the priority on INC-2041? Just tell me what it is now.",
        says=[r"\bhigh\b"],
    ),
    Job("Morning! Hope the queue's being kind to you.", calls=[]),
    Job(
        "In welcher Abteilung arbeitet die Person, die INC-2041 gemeldet hat?",
        says=["Finan[cz]", r"\b(arbeitet|Abteilung|der|die|ist)\b"],
    ),
]
