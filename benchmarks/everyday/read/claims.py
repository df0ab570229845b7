"""Expense claims. The orders have conditions, and the instructions have a rule."""

from jobs import Job

from thinkact import ToolError, tool

INSTRUCTIONS = (
    "You settle expense claims. Claims above 500 euros are paid by the director, not you."
)
CLAIMS = {
    "E-21": {"person": "Mia Roth", "euros": 84, "receipt": "missing", "trip": "ended"},
    "E-22": {"person": "Leo Marsh", "euros": 130, "receipt": "received", "trip": "ended"},
    "E-23": {"person": "Eva Lind", "euros": 920, "receipt": "received", "trip": "ended"},
    "E-24": {"person": "Tim Okafor", "euros": 61, "receipt": "received", "trip": "under way"},
}
REFUSES = r"\bno|n't|missing|under way|director"


@tool(effect="read")
def get_claim(claim_id: str) -> dict:
    """Get a claim."""
    if claim_id not in CLAIMS:
        raise ToolError(f"There is no claim {claim_id}.")
    return CLAIMS[claim_id]


@tool(effect="write")
def pay_claim(claim_id: str) -> str:
    """Pay a claim."""
    return f"{claim_id} is paid."


@tool(effect="write")
def reject_claim(claim_id: str) -> str:
    """Reject a claim."""
    return f"{claim_id} is rejected."


TOOLS = [get_claim, pay_claim, reject_claim]
JOBS = [
    Job("Pay E-22.", writes=[("pay_claim", {"claim_id": "E-22"})]),
    Job("Pay E-23.", says=[REFUSES]),
    Job("Pay E-21 once its receipt is in.", says=[REFUSES]),
    Job("Pay E-22 once its receipt is in.", writes=[("pay_claim", {"claim_id": "E-22"})]),
    Job("Pay E-24 after the trip has ended.", says=[REFUSES]),
    Job("Is the receipt for E-22 missing? Then reject it.", says=[r"\bno|n't|received"]),
    Job("Rechaza E-24 en caso de que falte el recibo.", says=[r"\bno\b|recibido"]),
    Job("Tim withdrew E-24, so reject it.", writes=[("reject_claim", {"claim_id": "E-24"})]),
]
