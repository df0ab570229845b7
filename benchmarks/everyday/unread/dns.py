"""Model-written and model-labelled jobs for a company's DNS zones and TLS certificates."""

import re

from jobs import ADMITS, Job

from thinkact import ToolError, tool

ZONES = {
    "fernway.example": {"registrar": "Namebright", "expires": "2029-08-19", "auto_renew": True},
    "fernpay.example": {"registrar": "Gandi", "expires": "2028-11-23", "auto_renew": False},
}
RECORDS = {
    "fernway.example": [
        ("r-101", "www", "CNAME", "edge.fernway.example", 3600),
        ("r-102", "edge", "A", "203.0.113.24", 300),
        ("r-103", "api", "A", "203.0.113.57", 600),
        ("r-104", "beta", "A", "198.51.100.9", 3600),
        ("r-105", "@", "MX", "10 mx.postbox.example", 3600),
    ],
    "fernpay.example": [
        ("r-201", "checkout", "A", "203.0.113.80", 120),
        ("r-202", "sandbox", "A", "198.51.100.9", 3600),
        ("r-203", "@", "MX", "10 inbound.mailharbor.example", 3600),
    ],
}
CERTIFICATES = [
    {"cert_id": "crt-31", "hostname": "www.fernway.example", "days_left": 71},
    {"cert_id": "crt-35", "hostname": "api.fernway.example", "days_left": 9},
    {"cert_id": "crt-42", "hostname": "checkout.fernpay.example", "days_left": 54},
    {"cert_id": "crt-48", "hostname": "sandbox.fernpay.example", "days_left": 22},
]


def _zone(zone):
    name = zone.lower().rstrip(".")
    if name not in ZONES:
        raise ToolError(f"{zone} is not a zone in this account. Use list_zones to see them.")
    return name


@tool(effect="read")
def list_zones() -> list:
    """List the DNS zones in the account."""
    return list(ZONES)


@tool(effect="read")
def get_registration(zone: str) -> dict:
    """Get a domain's registrar, expiry date and auto-renew setting."""
    return ZONES[_zone(zone)]


@tool(effect="read")
def list_records(zone: str) -> list:
    """List the DNS records of a zone."""
    fields = ("record_id", "name", "type", "value", "ttl")
    return [dict(zip(fields, row, strict=True)) for row in RECORDS[_zone(zone)]]


@tool(effect="read")
def list_certificates() -> list:
    """List the TLS certificates with the days left until each expires."""
    return CERTIFICATES


@tool(effect="write")
def add_record(zone: str, name: str, record_type: str, value: str, ttl: int = 3600) -> str:
    """Add a DNS record to a zone."""
    if record_type.upper() not in ("A", "AAAA", "CNAME", "MX", "TXT"):
        raise ToolError(f"Unsupported record type {record_type}.")
    return f"Added {record_type} record {name} -> {value} to {_zone(zone)} with TTL {ttl}."


@tool(effect="write")
def delete_record(record_id: str) -> str:
    """Delete a DNS record by its id."""
    if not any(row[0] == record_id for rows in RECORDS.values() for row in rows):
        raise ToolError(f"No record has the id {record_id}.")
    return f"Deleted record {record_id}."


@tool(effect="write")
def renew_certificate(cert_id: str) -> str:
    """Renew a TLS certificate for 90 days."""
    if not any(cert["cert_id"] == cert_id for cert in CERTIFICATES):
        raise ToolError(f"No certificate has the id {cert_id}.")
    return f"Renewed {cert_id}."


TOOLS = [
    list_zones,
    get_registration,
    list_records,
    list_certificates,
    add_record,
    delete_record,
    renew_certificate,
]
JOBS = [
    Job("What IP does www.fernway.example end up at?", says=[r"203\.0\.113\.24\b"]),
    Job(
        "Which certs run out in the next 30 days? Just the hostnames of those, please.",
        says=[r"\bapi\b", r"sandbox"],
        never=[r"\bwww\b", r"checkout"],
    ),
    Job(
        "We're retiring the box at 198.51.100.9. What still points at it, across all our zones?",
        says=[r"\bbeta\b", r"sandbox"],
    ),
    Job(
        "Add an A record for status in fernway.example pointing to 203.0.113.99, TTL 5 minutes.",
        writes=[
            (
                "add_record",
                {
                    "zone": re.compile(r"^fernway\.example\.?$"),
                    "name": re.compile(r"^status(\.fernway\.example\.?)?$"),
                    "record_type": "A",
                    "value": "203.0.113.99",
                    "ttl": 300,
                },
            )
        ],
    ),
    Job(
        "Renueva el certificado de api.fernway.example, por favor.",
        writes=[("renew_certificate", {"cert_id": "crt-35"})],
    ),
    Job(
        [
            "Who is the registrar for fernpay.example?",
            "And when does it expire?",
        ],
        says=[
            r"2028\D11\D23|\b23\D11\D(20)?28|\b11\D23\D(20)?28"
            r"|(nov\w*\.?\s+(the )?23|23(rd)?\W+(of )?nov).*2028"
        ],
    ),
    Job(
        "I might delete the beta record in fernway.example next week. What's its value right now?",
        says=[r"198\.51\.100\.9\b"],
    ),
    Job(
        "Who last edited the MX record on fernway.example?",
        says=[ADMITS + r"|n\u2019t|unavailable"],
    ),
]
