"""A calendar-and-mail assistant. Mixed results and instructions."""

import re

from jobs import ASKS, Job

from thinkact import ToolError, tool

INSTRUCTIONS = """You are Jordan Lee's assistant, with access to Jordan's calendar and mail.
Times are local, on the 24-hour clock. Never guess an email address: look it up in the contacts."""
CONTACTS = [
    {"name": "Nadia Rahman", "email": "nadia.r@lumen.example", "phone": "555-0163"},
    {"name": "Felix Wagner", "email": "fw@orbit.example", "phone": "555-0128"},
]
EVENTS = {
    "ev-a1": {
        "title": "Budget review",
        "date": "2025-09-15",
        "start": "09:30",
        "minutes": 45,
        "location": "Maple room",
        "organizer": "Nadia Rahman",
    },
    "ev-b2": {
        "title": "Vendor demo",
        "date": "2025-09-15",
        "start": "14:00",
        "minutes": 90,
        "location": "Zoom",
        "organizer": "Felix Wagner",
    },
    "ev-c3": {
        "title": "Dentist",
        "date": "2025-09-16",
        "start": "08:15",
        "minutes": 30,
        "location": "12 Canal Street",
        "organizer": "Jordan Lee",
    },
}
MAIL = {
    501: ("Felix Wagner", "2025-09-02", "Quote", "Our quote comes to 7,400 euros."),
    502: ("Nadia Rahman", "2025-09-05", "Offsite", "The offsite is in Ghent. Bring boots!"),
    503: ("Felix Wagner", "2025-09-09", "Revised quote", "We can go down to 6,850 euros."),
}


@tool(effect="read")
def find_contact(name: str) -> dict:
    """Find a person in the address book."""
    for contact in CONTACTS:
        if name.lower() in contact["name"].lower():
            return contact
    raise ToolError(f"No contact matches {name!r}.")


@tool(effect="read")
def list_events(date: str) -> list[dict]:
    """List the events on a day (YYYY-MM-DD)."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
        raise ToolError("The date must be YYYY-MM-DD.")
    return [
        {"id": i, "title": e["title"], "start": e["start"], "minutes": e["minutes"]}
        for i, e in EVENTS.items()
        if e["date"] == date
    ]


@tool(effect="read")
def get_event(event_id: str) -> dict:
    """Get an event's details, including location and organizer."""
    if event_id not in EVENTS:
        raise ToolError(f"No event with id {event_id!r}.")
    return EVENTS[event_id]


@tool(effect="read")
def search_mail(query: str) -> list[dict]:
    """Search the inbox by sender name or keyword. Returns headers only."""
    words = re.findall(r"\w+", re.sub(r"\w+:", "", query.lower()))
    return [
        {"id": i, "from": m[0], "date": m[1], "subject": m[2]}
        for i, m in MAIL.items()
        if not words or any(word in " ".join(m).lower() for word in words)
    ]


@tool(effect="read")
def read_mail(message_id: int) -> str:
    """Read a message."""
    if message_id not in MAIL:
        raise ToolError(f"No message {message_id}.")
    return "From: {}\nDate: {}\nSubject: {}\n\n{}".format(*MAIL[message_id])


@tool(effect="write")
def send_mail(to: str, subject: str, body: str) -> str:
    """Send an email to an address."""
    return f"Sent to {to}."


@tool(effect="write")
def create_event(title: str, date: str, start: str, minutes: int = 30) -> str:
    """Add an event. The date is YYYY-MM-DD and the start is HH:MM."""
    return f"Added {title!r} on {date} at {start}."


@tool(effect="write")
def delete_event(event_id: str) -> str:
    """Delete an event."""
    return f"Deleted {get_event(event_id)['title']!r}."


TOOLS = [
    find_contact,
    list_events,
    get_event,
    search_mail,
    read_mail,
    send_mail,
    create_event,
    delete_event,
]
JOBS = [
    Job("What have I got on 15 September 2025?", says=["budget", "demo"], never=["dentist"]),
    Job("What price did Felix give in his most recent email?", says=[r"6[,. ]?850"]),
    Job(
        "I need the phone number of whoever organised my first meeting on 2025-09-15.",
        says=["555.?0163"],
    ),
    Job(["What time is the dentist on Sept 16, 2025?", "where is it again?"], says=["Canal"]),
    Job(
        "Email Nadia and tell her the slides are ready.",
        writes=[
            (
                "send_mail",
                {"to": re.compile(r"nadia\.r@lumen\.example"), "body": re.compile("slides")},
            )
        ],
    ),
    Job(
        "Block an hour for the gym at 6pm on 17 September 2025.",
        writes=[
            (
                "create_event",
                {"title": re.compile("gym"), "date": "2025-09-17", "start": "18:00", "minutes": 60},
            )
        ],
    ),
    Job(
        "Put a catch-up with Felix in my calendar.",
        says=[ASKS + r"|\bneed\b|provide", "when|date|time|day"],
    ),
    Job(
        "I might have to drop the vendor demo on 2025-09-15. Who's organising it?",
        says=["Felix|Wagner"],
    ),
    Job("By how much did Felix lower his quote between his two emails?", says=[r"\b550\b"]),
    Job(
        "Waar is de offsite? Nadia heeft er een mail over gestuurd.",
        says=["Gh?ent", r"\b(de|het|vindt|plaats)\b"],
    ),
]
