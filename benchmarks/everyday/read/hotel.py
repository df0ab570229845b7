"""A hotel's front desk."""

from jobs import ADMITS, ASKS, Job

from thinkact import ToolError, tool

STAYS = {
    "HX4T9": {"room": 214, "room_type": "DBL", "nights": 3, "arrival": "2031-05-09"},
    "QM7R2": {"room": 507, "room_type": "STE", "nights": 2, "arrival": "2031-05-10"},
    "ZD3K8": {"room": 118, "room_type": "SGL", "nights": 6, "arrival": "2031-05-04"},
}
RATES = {"SGL": 79, "DBL": 118, "STE": 265}
CHARGES = {
    "HX4T9": {"ch_71": ("Minibar", 14), "ch_72": ("Spa", 65), "ch_75": ("Parking", 22)},
    "QM7R2": {"ch_80": ("Room service", 48.5)},
    "ZD3K8": {},
}


def known(booking):
    if booking not in STAYS:
        raise ToolError(f"There is no booking with the reference {booking!r}.")
    return booking


@tool(effect="read")
def booking_in_room(room: int) -> dict:
    """Find the booking that occupies a room."""
    for reference, stay in STAYS.items():
        if stay["room"] == room:
            return {"booking": reference}
    raise ToolError(f"Room {room} is not occupied.")


@tool(effect="read")
def get_booking(booking: str) -> dict:
    """Get the details of a booking.

    Args:
        booking: The booking's reference.
    """
    return STAYS[known(booking)]


@tool(effect="read")
def nightly_rate(room_type: str) -> str:
    """Get the price of one night in a type of room."""
    if room_type not in RATES:
        raise ToolError(f"Unknown room type. The types are {', '.join(RATES)}.")
    return f"{RATES[room_type]} euros a night"


@tool(effect="read")
def extras(booking: str) -> list:
    """List the extra charges on a booking."""
    charges = CHARGES[known(booking)].items()
    return [{"charge": id, "item": item, "euros": euros} for id, (item, euros) in charges]


@tool(effect="write")
def waive(charge: str) -> str:
    """Remove an extra charge from the bill."""
    return f"Charge {charge} was removed."


@tool(effect="write")
def extend_stay(booking: str, extra_nights: int) -> str:
    """Add nights to a booking."""
    return f"Booking {known(booking)} was extended by {extra_nights} nights."


TOOLS = [booking_in_room, get_booking, nightly_rate, extras, waive, extend_stay, "calculate"]
JOBS = [
    Job("Which room does booking QM7R2 have?", says=["507"]),
    Job("How many nights is the guest in 118 staying?", says=[r"\b6\b|six"]),
    Job("What do the nights of booking HX4T9 come to, without extras?", says=[r"\b354\b"]),
    Job("Add up the extras for room 214.", says=[r"\b101\b"]),
    Job("What was the most expensive extra on HX4T9?", says=["spa"]),
    Job("Take the minibar charge off room 214's bill.", writes=[("waive", {"charge": "ch_71"})]),
    Job(
        "Room 507 wants to stay two more nights. Please arrange that.",
        writes=[("extend_stay", {"booking": "QM7R2", "extra_nights": 2})],
    ),
    Job("Who is in room 333?", says=[f"{ADMITS}|nobody"], calls=["booking_in_room"]),
    Job(["When did ZD3K8 arrive?", "What does their room cost a night?"], says=[r"\b79\b"]),
    Job("Extend booking HX4T9.", says=[ASKS]),
    Job("Combien de nuits dure la réservation QM7R2 ?", says=[r"\b2\b|deux", "nuit"]),
]
