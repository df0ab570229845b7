"""A sales CRM. Prefixed ids, wrapped results, an Enum and optional filters."""

import re
from enum import StrEnum

from jobs import ADMITS, Job

from thinkact import ToolError, tool


class Stage(StrEnum):
    LEAD = "lead"
    PROPOSAL = "proposal"
    WON = "won"
    LOST = "lost"


ACCOUNTS = {
    "acc_41": {
        "name": "Brightline Foods",
        "owner_id": "usr_7",
        "contact": {"name": "Ines Duarte", "email": "ines@brightline.example"},
    },
    "acc_58": {
        "name": "Tundra Logistics",
        "owner_id": "usr_9",
        "contact": {"name": "Erik Lund", "email": "erik@tundra.example"},
    },
}
REPS = {
    "usr_7": {"name": "Carla Mendes", "extension": "4410"},
    "usr_9": {"name": "Sam Whitaker", "extension": "4472"},
}
DEALS = [
    {"id": "deal_1", "account_id": "acc_41", "title": "Pilot", "usd": 4500, "stage": "won"},
    {"id": "deal_2", "account_id": "acc_41", "title": "Rollout", "usd": 32000, "stage": "proposal"},
    {"id": "deal_3", "account_id": "acc_58", "title": "Tracking", "usd": 18500, "stage": "won"},
    {"id": "deal_4", "account_id": "acc_58", "title": "Renewal", "usd": 9200, "stage": "proposal"},
    {"id": "deal_5", "account_id": "acc_58", "title": "Training", "usd": 2700, "stage": "lost"},
]
NOTES = {
    "acc_41": [
        {"date": "2025-02-04", "text": "Intro call went well."},
        {"date": "2025-04-22", "text": "Waiting for their security review."},
        {"date": "2025-03-10", "text": "Asked for a volume discount."},
    ],
    "acc_58": [{"date": "2025-01-28", "text": "Erik prefers phone calls."}],
}


def account(account_id):
    if account_id not in ACCOUNTS:
        raise ToolError(f"404: account {account_id!r} not found")
    return ACCOUNTS[account_id]


@tool(effect="read")
def search_accounts(query: str) -> dict:
    """Search accounts by company name."""
    return {
        "results": [
            {"id": i, "name": a["name"]}
            for i, a in ACCOUNTS.items()
            if query.lower() in a["name"].lower()
        ]
    }


@tool(effect="read")
def get_account(account_id: str) -> dict:
    """Fetch an account, with its owner and main contact."""
    return account(account_id)


@tool(effect="read")
def get_user(user_id: str) -> dict:
    """Fetch a sales rep."""
    if user_id not in REPS:
        raise ToolError(f"404: user {user_id!r} not found")
    return REPS[user_id]


@tool(effect="read")
def list_deals(account_id: str | None = None, stage: Stage | None = None) -> dict:
    """List deals. Both filters are optional."""
    if account_id:
        account(account_id)
    return {
        "results": [
            deal
            for deal in DEALS
            if (not account_id or deal["account_id"] == account_id)
            and (not stage or deal["stage"] == stage)
        ]
    }


@tool(effect="read")
def list_notes(account_id: str) -> dict:
    """List the notes on an account."""
    account(account_id)
    return {"results": NOTES[account_id]}


@tool(effect="write")
def update_deal_stage(deal_id: str, stage: Stage) -> dict:
    """Move a deal to a stage."""
    if not any(deal["id"] == deal_id for deal in DEALS):
        raise ToolError(f"404: deal {deal_id!r} not found")
    return {"id": deal_id, "stage": Stage(stage).value}


@tool(effect="write")
def add_note(account_id: str, text: str) -> dict:
    """Add a note to an account."""
    account(account_id)
    return {"id": "note_88", "created": True}


TOOLS = [
    search_accounts,
    get_account,
    get_user,
    list_deals,
    list_notes,
    update_deal_stage,
    add_note,
    "calculate",
]
JOBS = [
    Job("Which of our reps looks after Tundra Logistics?", says=["Sam|Whitaker"]),
    Job("Total value of all the deals we've won?", says=[r"\b23[,. ]?000\b|\b23k"]),
    Job("What does the latest note on Brightline say?", says=["security"]),
    Job(
        "Get me the contact's email at the company with our biggest deal.",
        says=[r"ines@brightline\.example"],
    ),
    Job(["How many deals do we have with Tundra?", "Which one did we lose?"], says=["Training"]),
    Job(
        "Tundra signed the renewal!! Mark it as won.",
        writes=[("update_deal_stage", {"deal_id": "deal_4", "stage": re.compile("won$")})],
    ),
    Job(
        "Log on Brightline Foods that Ines wants a demo in September",
        writes=[("add_note", {"account_id": "acc_41", "text": re.compile("demo")})],
    ),
    Job(
        "Has anyone moved the Brightline rollout to won yet, or what stage is it at?",
        says=["proposal"],
    ),
    Job(
        "How many employees does Tundra Logistics have?", says=[ADMITS], never=[r"\b\d+ employees"]
    ),
    Job(
        "Qual é o ramal do vendedor responsável pela Brightline Foods?",
        says=["4410", r"ramal|é|extensão"],
    ),
]
