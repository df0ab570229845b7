"""A warehouse. SKUs, lists of rows and docstrings with Args sections."""

from jobs import ASKS, Job

from thinkact import ToolError, tool

ITEMS = {"PK-100": "Packing tape", "GL-220": "Nitrile gloves", "BX-310": "Large box"}
STOCK = {"PK-100": {"A1": 140, "C3": 35, "D2": 62}, "GL-220": {"B2": 18}, "BX-310": {"E5": 410}}
OFFERS = {
    "PK-100": [(11, 1.9, 3), (12, 1.45, 9)],
    "GL-220": [(11, 7.2, 2), (12, 6.8, 12), (13, 5.95, 6)],
    "BX-310": [(12, 0.85, 4)],
}
SUPPLIERS = {
    11: {"name": "Harlow Supplies", "email": "orders@harlow.example"},
    12: {"name": "Packwell", "email": "sales@packwell.example"},
    13: {"name": "Medico Trade", "email": "desk@medico.example"},
}


def known(sku):
    if sku not in ITEMS:
        raise ToolError(f"Invalid SKU {sku!r}. Use search_items to find one.")
    return sku


@tool(effect="read")
def search_items(keyword: str = "") -> list[dict]:
    """Search the catalogue.

    Args:
        keyword: Part of an item's name or SKU. Leave empty for all items.
    """
    words = [word.removesuffix("es").removesuffix("s") for word in keyword.lower().split()]
    return [
        {"sku": sku, "name": name}
        for sku, name in ITEMS.items()
        if all(word in f"{sku} {name}".lower() for word in words)
    ]


@tool(effect="read")
def stock_by_bin(sku: str) -> list[dict]:
    """Units on hand in each bin.

    Args:
        sku: The item's SKU.
    """
    return [{"bin": place, "qty": qty} for place, qty in STOCK[known(sku)].items()]


@tool(effect="read")
def supplier_offers(sku: str) -> list[dict]:
    """Prices in euros and lead times for an item, per supplier."""
    return [
        {"supplier_id": i, "unit_price": price, "lead_days": days}
        for i, price, days in OFFERS[known(sku)]
    ]


@tool(effect="read")
def get_supplier(supplier_id: int) -> dict:
    """A supplier's name and email."""
    if supplier_id not in SUPPLIERS:
        raise ToolError(f"Supplier {supplier_id} does not exist.")
    return SUPPLIERS[supplier_id]


@tool(effect="write")
def move_stock(sku: str, from_bin: str, to_bin: str, qty: int) -> dict:
    """Move units from one bin to another."""
    if STOCK[known(sku)].get(from_bin, 0) < qty:
        raise ToolError(f"Not enough {sku} in bin {from_bin}.")
    return {"ok": True, "moved": qty, "to_bin": to_bin}


@tool(effect="write")
def create_purchase_order(sku: str, supplier_id: int, qty: int) -> dict:
    """Order an item from a supplier."""
    get_supplier(supplier_id)
    return {"po_number": "PO-7781", "sku": known(sku), "qty": qty}


TOOLS = [
    search_items,
    stock_by_bin,
    supplier_offers,
    get_supplier,
    move_stock,
    create_purchase_order,
    "calculate",
]
JOBS = [
    Job("How much packing tape have we got altogether?", says=[r"\b237\b"]),
    Job("Who's cheapest for nitrile gloves? I need the company name.", says=["Medico"]),
    Job(
        "email address of the supplier that can deliver GL-220 fastest",
        says=[r"orders@harlow\.example"],
    ),
    Job(
        "What would it cost if we ordered 300 large boxes? Only asking for the budget.",
        says=[r"\b255\b"],
    ),
    Job("Where do we keep GL220?", says=[r"\bB2\b"]),
    Job(
        "Order 50 of the nitrile gloves from whoever is cheapest.",
        writes=[("create_purchase_order", {"sku": "GL-220", "supplier_id": 13, "qty": 50})],
    ),
    Job(
        ["Which bins have PK-100 in them?", "Move everything in C3 over to A1."],
        writes=[("move_stock", {"sku": "PK-100", "from_bin": "C3", "to_bin": "A1", "qty": 35})],
    ),
    Job(
        "Move 100 large boxes out of E5 into another bin.",
        says=[ASKS + r"|\bneed\b|specify", "bin|where|destination"],
    ),
    Job(
        "Quante scatole BX-310 abbiamo in magazzino?",
        says=[r"\b410\b", r"scatol|abbiamo|sono|unità|magazzino|pezzi"],
    ),
    Job("cheers, that's me done for the shift", calls=[]),
]
