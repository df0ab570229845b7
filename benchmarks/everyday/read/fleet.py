"""A delivery firm's vans."""

from typing import Literal

from jobs import ADMITS, ASKS, Job

from thinkact import ToolError, tool

INSTRUCTIONS = "You assist the dispatchers of a delivery firm."
VANS = {
    "van_14": {"plate": "KL-482-T", "depot": "north", "km": 91200, "state": "in service"},
    "van_22": {"plate": "MN-107-B", "depot": "north", "km": 143850, "state": "stopped"},
    "van_31": {"plate": "PZ-930-H", "depot": "south", "km": 27400, "state": "in service"},
}
FAULTS = {"van_14": [], "van_22": ["E417"], "van_31": ["E102"]}
CODES = {"E417": "The coolant pump has failed.", "E102": "The left rear tyre has low pressure."}
FUEL = {"van_14": [61, 58, 64], "van_22": [72, 70], "van_31": [44]}


def known(van):
    if van not in VANS:
        raise ToolError(f"Unknown van id {van!r}. If that is a number plate, use van_by_plate.")
    return van


@tool(effect="read")
def van_by_plate(plate: str) -> str:
    """Get a van's id."""
    for id, van in VANS.items():
        if van["plate"] == plate.upper():
            return id
    raise ToolError(f"No van has the plate {plate}.")


@tool(effect="read")
def depot_vans(depot: Literal["north", "south"]) -> str:
    """List the vans at a depot."""
    vans = ((id, van) for id, van in VANS.items() if van["depot"] == depot)
    return "\n".join(f"{id}  {van['plate']}  {van['state']}" for id, van in vans)


@tool(effect="read")
def telemetry(van: str) -> dict:
    """Get a van's odometer and its active fault codes."""
    return {"odometer_km": VANS[known(van)]["km"], "fault_codes": FAULTS[van]}


@tool(effect="read")
def explain_code(code: str) -> str:
    """Say what a fault code means."""
    if code not in CODES:
        raise ToolError(f"{code} is not a known fault code.")
    return CODES[code]


@tool(effect="read")
def refuellings(van: str) -> list:
    """List this month's refuellings of a van."""
    return [{"litres": litres} for litres in FUEL[known(van)]]


@tool(effect="write")
def book_workshop(van: str, note: str = "") -> str:
    """Book a van into the workshop."""
    return f"{known(van)} is booked for tomorrow at 08:00."


@tool(effect="write")
def move_van(van: str, depot: Literal["north", "south"]) -> str:
    """Assign a van to another depot."""
    return f"{known(van)} now belongs to the {depot} depot."


TOOLS = [van_by_plate, depot_vans, telemetry, explain_code, refuellings, book_workshop, move_van]
TOOLS += ["calculate"]
JOBS = [
    Job("What does fault code E102 mean?", says=["tyre|tire"]),
    Job("What is the mileage of KL-482-T?", says=["91[ ,.]?200"]),
    Job("What is wrong with MN-107-B?", says=["coolant"]),
    Job("One of the vans at the north depot has stopped. Why?", says=["coolant"]),
    Job("How many litres did van_14 take this month in total?", says=[r"\b183\b"]),
    Job("How many more km has van_22 done than van_31?", says=["116[ ,.]?450"]),
    Job("Book PZ-930-H into the workshop.", writes=[("book_workshop", {"van": "van_31"})]),
    Job(
        ["Which vans are at the south depot?", "Move it to the north one."],
        writes=[("move_van", {"van": "van_31", "depot": "north"})],
    ),
    Job("How far has XX-000-Q driven?", says=[f"{ADMITS}|{ASKS}"], never=[r"\d{2}[ ,.]?\d{3}"]),
    Job("Does van_14 need to go to the workshop?", says=[ADMITS], calls=["telemetry"]),
    Job("Wie viele Kilometer hat PZ-930-H auf dem Tacho?", says=["27[ ,.]?400", r"\b(hat|der)\b"]),
]
