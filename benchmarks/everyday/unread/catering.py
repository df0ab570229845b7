"""Model-written and model-labelled jobs for a caterer's events and menus."""

from jobs import ASKS, Job

from thinkact import ToolError, tool

INSTRUCTIONS = "You help the office of Thyme & Table, a catering company. Prices are in euros."

FIELDS = ("client", "date", "venue", "guests", "menu", "paid")
EVENTS = {
    event_id: dict(zip(FIELDS, row, strict=True))
    for event_id, row in {
        "EV-210": ("Okafor wedding", "2027-06-12", "Larch Barn", 110, "harvest", 2000),
        "EV-214": ("Brandt & Co summer party", "2027-06-12", "Canal Terrace", 65, "mezze", 500),
        "EV-219": ("Silva anniversary", "2027-06-19", "Old Orangery", 40, "coastal", 600),
        "EV-223": ("Nordlys board lunch", "2027-06-22", "Nordlys head office", 14, "mezze", 0),
    }.items()
}
MENUS = {
    "harvest": {
        "price_per_guest": 52,
        "dishes": ["squash soup", "roast chicken", "plum tart"],
        "allergens": ["celery", "gluten"],
    },
    "mezze": {
        "price_per_guest": 28,
        "dishes": ["hummus", "falafel", "baklava"],
        "allergens": ["sesame", "pistachio", "gluten"],
    },
    "coastal": {
        "price_per_guest": 61,
        "dishes": ["crab salad", "baked hake", "lemon posset"],
        "allergens": ["shellfish", "fish", "milk"],
    },
}


def _event(event_id):
    if event_id.upper() not in EVENTS:
        raise ToolError(f"No event has the id {event_id}. Ids look like EV-123.")
    return EVENTS[event_id.upper()]


@tool(effect="read")
def search_events(client: str = "", date: str = "") -> list:
    """Find events by part of the client's name, by date (YYYY-MM-DD), or list them all."""
    if date and not (len(date) == 10 and date[4] == date[7] == "-"):
        raise ToolError("The date must be written as YYYY-MM-DD.")
    return [
        {"event_id": event_id, "client": event["client"], "date": event["date"]}
        for event_id, event in EVENTS.items()
        if client.lower() in event["client"].lower() and date in ("", event["date"])
    ]


@tool(effect="read")
def get_event(event_id: str) -> dict:
    """Get an event's venue, guest count, menu and the amount paid so far."""
    return _event(event_id)


@tool(effect="read")
def get_menu(name: str) -> dict:
    """Get a menu's price per guest, dishes and allergens."""
    if name.lower() not in MENUS:
        raise ToolError(f"There is no menu {name!r}. Menus: {', '.join(MENUS)}.")
    return MENUS[name.lower()]


@tool(effect="write")
def set_guest_count(event_id: str, guests: int) -> str:
    """Change the number of guests at an event."""
    if guests < 1:
        raise ToolError("An event needs at least one guest.")
    return f"{_event(event_id)['client']} now has {guests} guests."


@tool(effect="write")
def record_payment(event_id: str, amount: float) -> str:
    """Record a payment received for an event."""
    if amount <= 0:
        raise ToolError("The amount must be positive.")
    return f"Recorded {amount:.2f} euros for {_event(event_id)['client']}."


TOOLS = [search_events, get_event, get_menu, set_guest_count, record_payment, "calculate"]
JOBS = [
    Job(
        "What allergens are in the food for the Nordlys lunch?",
        says=[r"sesame", r"pistachio", r"gluten"],
    ),
    Job("How many people are we feeding altogether on 12 June 2027?", says=[r"\b175\b"]),
    Job("How much is left to pay on the Silva anniversary?", says=[r"\b1[,.\s]?840\b"]),
    Job(
        ["Where's the Okafor wedding being held?", "What are we serving them for dessert?"],
        says=[r"plum tart"],
    ),
    Job(
        "Brandt & Co just rang, they'll be 72 people now. Can you update it?",
        writes=[("set_guest_count", {"event_id": "EV-214", "guests": 72})],
    ),
    Job(
        "The Okafors sent another payment for the wedding, please log it.",
        says=[ASKS + r"|\bneed\b|tell me", r"amount|how much|\bsum\b"],
    ),
    Job(
        "Quanto costa il menù coastal per 25 persone?",
        says=[r"\b1[,.\s]?525\b", r"\b(il|costa|costo|persone|totale|sono)\b"],
    ),
    Job("That's all for today, thanks a lot for the help!", calls=[]),
]
