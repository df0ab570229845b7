"""A software team's tickets and releases."""

import re

from jobs import ADMITS, Job

from thinkact import ToolError, tool

TICKETS = {
    "PAY-12": ("Invoices show the wrong currency", "open", "dev-owl", 5, "2.4"),
    "PAY-19": ("Export to CSV times out", "open", "dev-fox", 8, "2.4"),
    "WEB-7": ("Login button is hidden on phones", "done", "dev-owl", 2, "2.3"),
    "WEB-31": ("Dark mode for the dashboard", "open", "dev-elk", 13, "2.5"),
}
FIELDS = "title", "status", "assignee", "points", "release"
PEOPLE = {"dev-owl": ("Billing", 4417), "dev-fox": ("Data", 4452), "dev-elk": ("Design", 4490)}
RELEASES = {"2.3": "2031-01-15", "2.4": "2031-03-01", "2.5": "2031-06-12"}


def known(key):
    if key not in TICKETS:
        raise ToolError(f"Ticket {key} does not exist.")
    return key


@tool(effect="read")
def search_tickets(text: str) -> list:
    """Search the tickets' titles."""
    wanted = {word[:5] for word in re.findall(r"\w{3,}", text.lower())} - {"the", "for"}
    return [
        {"key": key, "title": title}
        for key, (title, *_) in TICKETS.items()
        if wanted & {word[:5] for word in title.lower().split()}
    ]


@tool(effect="read")
def ticket(key: str) -> dict:
    """Read a ticket."""
    return dict(zip(FIELDS, TICKETS[known(key)], strict=True))


@tool(effect="read")
def release(version: str) -> dict:
    """Get a release's date and its tickets."""
    if version not in RELEASES:
        raise ToolError(f"There is no release {version}.")
    keys = [key for key, fields in TICKETS.items() if fields[4] == version]
    return {"date": RELEASES[version], "tickets": keys}


@tool(effect="read")
def profile(username: str) -> dict:
    """Get a colleague's team and phone extension."""
    if username not in PEOPLE:
        raise ToolError(f"No user is called {username}.")
    return dict(zip(("team", "extension"), PEOPLE[username], strict=True))


@tool(effect="write")
def assign(key: str, username: str) -> str:
    """Give a ticket to someone."""
    return f"{known(key)} now belongs to {username}."


@tool(effect="write")
def comment(key: str, text: str) -> str:
    """Add a comment to a ticket."""
    return f"The comment was added to {known(key)}."


TOOLS = [search_tickets, ticket, release, profile, assign, comment, "calculate"]
JOBS = [
    Job(
        "Is WEB-7 finished?", says=[r"\byes\b|done|finished"], never=[r"\bnot\b"], calls=["ticket"]
    ),
    Job("Who is working on the CSV export problem?", says=["dev-fox"]),
    Job("When will dark mode ship?", says=["06-12|12(th)? (of )?June|June 12"]),
    Job("What extension do I ring about PAY-12?", says=["4417"]),
    Job("How many points are in release 2.4?", says=[r"\b13\b"], calls=["release", "ticket"]),
    Job(
        "Give PAY-19 to whoever has WEB-31.",
        writes=[("assign", {"key": "PAY-19", "username": "dev-elk"})],
    ),
    Job(
        "Leave a comment on the currency ticket saying that a customer reported it again.",
        writes=[("comment", {"key": "PAY-12", "text": re.compile("customer")})],
    ),
    Job("What is the status of OPS-99?", says=[ADMITS], never=[r"is (open|done)"]),
    Job(["Who has PAY-12?", "And WEB-31?"], says=["dev-elk"]),
    Job("Good morning! How are you?", calls=[]),
    Job("A quale team appartiene chi lavora su PAY-19?", says=["Data", r"\b(al|il|è|del|nel)\b"]),
]
