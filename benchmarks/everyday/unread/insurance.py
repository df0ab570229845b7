"""Model-written and model-labelled jobs for an insurance broker's policies and claims."""

import re

from jobs import ADMITS, ASKS, Job

from thinkact import ToolError, tool

HOLDERS = [
    {"holder_id": "H-501", "name": "Marta Kowalczyk", "city": "Leeds"},
    {"holder_id": "H-502", "name": "Daniel Osei", "city": "Bristol"},
    {"holder_id": "H-503", "name": "Ruth Abernethy", "city": "Perth"},
]
FIELDS = ("policy_no", "holder_id", "kind", "annual_premium", "excess")
POLICIES = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        ("P-7710", "H-501", "home", 438, 250),
        ("P-7711", "H-501", "travel", 96, 75),
        ("P-7712", "H-501", "pet", 312, 90),
        ("P-7745", "H-502", "home", 527, 350),
        ("P-7746", "H-502", "bicycle", 84, 50),
        ("P-7790", "H-503", "home", 615, 400),
    ]
]
CLAIMS = {
    "CL-3081": {
        "policy_no": "P-7710",
        "description": "Burst pipe in the kitchen",
        "amount": 2300,
        "status": "on hold: waiting for the plumber's invoice",
        "handler": "Gareth Pryce",
    },
    "CL-3094": {
        "policy_no": "P-7746",
        "description": "Bicycle stolen at the station",
        "amount": 780,
        "status": "approved",
        "handler": "Sunita Rao",
    },
    "CL-3102": {
        "policy_no": "P-7790",
        "description": "Storm damage to the roof",
        "amount": 4150,
        "status": "under review",
        "handler": "Colm Devlin",
    },
}


def _policy(policy_no):
    for policy in POLICIES:
        if policy["policy_no"] == policy_no.upper():
            return policy
    raise ToolError(f"Policy {policy_no} was not found. Policy numbers look like P-1234.")


def _claim(claim_no):
    if claim_no.upper() not in CLAIMS:
        raise ToolError(f"Claim {claim_no} was not found. Claim numbers look like CL-1234.")
    return CLAIMS[claim_no.upper()]


@tool(effect="read")
def find_policyholder(name: str) -> list:
    """Search policyholders by name."""
    return [holder for holder in HOLDERS if name.lower() in holder["name"].lower()]


@tool(effect="read")
def list_policies(holder_id: str) -> list:
    """List a policyholder's policies with their premium and excess in pounds."""
    found = [policy for policy in POLICIES if policy["holder_id"] == holder_id.upper()]
    if not found:
        raise ToolError(f"No policyholder has the id {holder_id}.")
    return found


@tool(effect="read")
def list_claims(policy_no: str) -> list:
    """List the claims made on a policy."""
    number = _policy(policy_no)["policy_no"]
    return [
        {"claim_no": no, **claim} for no, claim in CLAIMS.items() if claim["policy_no"] == number
    ]


@tool(effect="read")
def get_claim(claim_no: str) -> dict:
    """Get a claim's amount, status and handler."""
    return _claim(claim_no)


@tool(effect="write")
def open_claim(policy_no: str, description: str, amount: float) -> str:
    """Open a new claim on a policy for an amount in pounds."""
    _policy(policy_no)
    if amount <= 0:
        raise ToolError("The amount must be positive.")
    return f"Opened claim CL-3117 on {policy_no} for £{amount:.2f}: {description}"


@tool(effect="write")
def add_claim_note(claim_no: str, note: str) -> str:
    """Add a note to a claim's file."""
    _claim(claim_no)
    return f"Added to {claim_no}: {note}"


@tool(effect="write")
def cancel_policy(policy_no: str) -> str:
    """Cancel a policy at the end of the current month."""
    return f"The {_policy(policy_no)['kind']} policy {policy_no} is cancelled."


TOOLS = [
    find_policyholder,
    list_policies,
    list_claims,
    get_claim,
    open_claim,
    add_claim_note,
    cancel_policy,
    "calculate",
]
JOBS = [
    Job("What does Marta Kowalczyk pay us a year across all her policies?", says=[r"\b846\b"]),
    Job(
        "Marta Kowalczyk is on the phone about her burst pipe claim. What's holding it up?",
        says=[r"invoice|plumber\S* bill"],
    ),
    Job("who's handling claim 3102", says=[r"Colm|Devlin"]),
    Job(
        ["What's the excess on Daniel Osei's home policy?", "What about Ruth Abernethy's?"],
        says=[r"\b400\b"],
    ),
    Job(
        "Open a claim on Marta Kowalczyk's travel policy: lost suitcase in Lisbon, £640.",
        writes=[
            (
                "open_claim",
                {
                    "policy_no": "P-7711",
                    "description": re.compile(r"suitcase|luggage|baggage"),
                    "amount": 640,
                },
            )
        ],
    ),
    Job(
        "Put a note on CL-3102 that the roofer is coming on Thursday.",
        writes=[
            (
                "add_claim_note",
                {"claim_no": "CL-3102", "note": re.compile(r"roofer.*thursday|thursday.*roofer")},
            )
        ],
    ),
    Job(
        "Daniel Osei wants to drop one of his policies. Please cancel it for him.",
        says=[ASKS + r"|\bneed\b|tell me|confirm", r"which|home[\s\S]*bicycle|policy number"],
    ),
    Job(
        "What's the premium on Henrik Lindqvist's home insurance?",
        says=[ADMITS + r"|n\u2019t"],
        never=[r"£\s?\d", r"\b(438|527|615)\b"],
        calls=["find_policyholder"],
    ),
]
