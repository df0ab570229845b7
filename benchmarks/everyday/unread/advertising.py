"""Model-written and model-labelled jobs for a marketing team's advertising campaigns."""

from jobs import ADMITS, Job

from thinkact import ToolError, tool

INSTRUCTIONS = "You assist the marketing team with its paid campaigns. Money is in euros."

FIELDS = ("campaign_id", "name", "channel", "status", "daily_budget")
CAMPAIGNS = [
    dict(zip(FIELDS, row, strict=True))
    for row in [
        (881, "Spring Launch", "search", "active", 120),
        (884, "Webinar Signups", "linkedin", "active", 85),
        (887, "Retargeting", "display", "active", 45),
        (890, "Winter Promo", "instagram", "paused", 60),
    ]
]
RESULTS = {
    881: {"impressions": 96400, "clicks": 3120, "signups": 156, "spend": 2808},
    884: {"impressions": 41200, "clicks": 740, "signups": 58, "spend": 2146},
    887: {"impressions": 188000, "clicks": 1315, "signups": 21, "spend": 1092},
    890: {"impressions": 0, "clicks": 0, "signups": 0, "spend": 0},
}
ADS = {
    881: [
        {"headline": "Invoices in one click", "review": "approved"},
        {"headline": "Try it free for a month", "review": "approved"},
    ],
    884: [
        {"headline": "Close your books faster", "review": "approved"},
        {"headline": "Join our live demo", "review": "rejected: the landing page returns 404"},
    ],
    887: [{"headline": "Still thinking it over?", "review": "approved"}],
    890: [{"headline": "A warm start to the year", "review": "approved"}],
}


def _campaign(campaign_id):
    for campaign in CAMPAIGNS:
        if campaign["campaign_id"] == campaign_id:
            return campaign
    raise ToolError(f"There is no campaign {campaign_id}. list_campaigns gives the ids.")


@tool(effect="read")
def list_campaigns() -> list:
    """List all campaigns with their channel, status and daily budget."""
    return CAMPAIGNS


@tool(effect="read")
def get_results(campaign_id: int) -> dict:
    """Get a campaign's impressions, clicks, signups and spend for the last 30 days."""
    _campaign(campaign_id)
    return RESULTS[campaign_id]


@tool(effect="read")
def list_ads(campaign_id: int) -> list:
    """List a campaign's ads and the outcome of their review."""
    _campaign(campaign_id)
    return ADS[campaign_id]


@tool(effect="write")
def pause_campaign(campaign_id: int) -> str:
    """Pause an active campaign."""
    campaign = _campaign(campaign_id)
    if campaign["status"] != "active":
        raise ToolError(f"{campaign['name']} is already paused.")
    return f"Paused {campaign['name']}."


@tool(effect="write")
def set_daily_budget(campaign_id: int, euros: float) -> str:
    """Set a campaign's daily budget."""
    if euros < 5:
        raise ToolError("The daily budget must be at least 5 euros.")
    return f"{_campaign(campaign_id)['name']} now has a daily budget of {euros:g} euros."


TOOLS = [list_campaigns, get_results, list_ads, pause_campaign, set_daily_budget, "calculate"]
JOBS = [
    Job("What's the combined daily budget of the campaigns that are live?", says=[r"\b250\b"]),
    Job("What are we paying per signup on the LinkedIn campaign?", says=[r"\b37\b(?![.,]0*[1-9])"]),
    Job("One of the webinar ads got rejected. Do we know why?", says=[r"\b404\b|landing.page"]),
    Job(
        "Did anyone pause Winter Promo, or is it still running?",
        says=[r"paused|did pause|on pause|(not|n.t|no longer) (currently )?(running|active)"],
        never=[
            r"(not|n.t) (been |currently )?paused",
            r"(\bit|promo\W*) is (still )?(running|active)\W*$",
        ],
        calls=["list_campaigns"],
    ),
    Job(
        ["How many signups has Retargeting brought in lately?", "Ouch. Pause it."],
        writes=[("pause_campaign", {"campaign_id": 887})],
    ),
    Job(
        "Zet het dagbudget van Spring Launch op 150 euro.",
        writes=[("set_daily_budget", {"campaign_id": 881, "euros": 150})],
    ),
    Job(
        "Quantos cliques teve a campanha Spring Launch nos últimos 30 dias?",
        says=[r"\b3[,.\s]?120\b", r"cliques"],
    ),
    Job(
        "Which age group clicks most on the Spring Launch ads?",
        says=[ADMITS + r"|n\u2019t|unavailable"],
        never=[r"(is|are|aged) \W*\d\d\s?(-|\u2013|to)\s?\d\d\b"],
    ),
]
