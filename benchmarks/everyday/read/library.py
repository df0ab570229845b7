"""A public library's self-service desk."""

from jobs import ADMITS, ASKS, Job

from thinkact import ToolError, tool

BOOKS = {
    "B-5512": {"title": "Moby-Dick", "author": "Herman Melville", "branch": "BR2", "copies": 0},
    "B-7730": {"title": "Middlemarch", "author": "George Eliot", "branch": "BR1", "copies": 3},
    "B-1184": {"title": "Dracula", "author": "Bram Stoker", "branch": "BR2", "copies": 1},
    "B-9046": {"title": "Persuasion", "author": "Jane Austen", "branch": "BR3", "copies": 2},
}
BRANCHES = {
    "BR1": "Harbour branch, open 09:00 to 17:00",
    "BR2": "Castle Hill branch, open 10:00 to 20:00",
    "BR3": "Riverside branch, open 12:00 to 18:00",
}
LOANS = [
    {"loan": "L-301", "title": "Dracula", "due": "2031-03-14", "fine": 2.4},
    {"loan": "L-355", "title": "Moby-Dick", "due": "2031-04-02", "fine": 0},
    {"loan": "L-362", "title": "Ulysses", "due": "2031-02-20", "fine": 5.1},
]


@tool(effect="read")
def my_card() -> dict:
    """Get the signed-in reader's library card."""
    return {"card": "R-88213", "expires": "2032-06-30"}


@tool(effect="read")
def loans(card: str) -> list:
    """List the books that are out on a card, with due dates and fines in euros."""
    if card != "R-88213":
        raise ToolError(f"{card!r} is not a card number.")
    return LOANS


@tool(effect="read")
def catalogue(words: str) -> list:
    """Search the catalogue by title or author."""
    wanted = {word for word in words.lower().replace("-", " ").split() if len(word) > 3}
    return [
        {"book": id, **book}
        for id, book in BOOKS.items()
        if wanted & {*f"{book['title']} {book['author']}".lower().replace("-", " ").split()}
    ]


@tool(effect="read")
def branch(code: str) -> str:
    """Get a branch's name and opening hours."""
    if code not in BRANCHES:
        raise ToolError(f"No branch has the code {code!r}.")
    return BRANCHES[code]


@tool(effect="write")
def renew(loan: str) -> str:
    """Extend a loan by four weeks."""
    return f"Loan {loan} was extended by four weeks."


@tool(effect="write")
def reserve(card: str, book: str) -> str:
    """Reserve a book for a reader."""
    return f"{book} is reserved on {card}."


TOOLS = [my_card, loans, catalogue, branch, renew, reserve, "calculate"]
JOBS = [
    Job("How many copies of Middlemarch do you have?", says=[r"\b3\b|three"], calls=["catalogue"]),
    Job("When do I have to bring Dracula back?", says=["03-14|14(th)? (of )?March|March 14"]),
    Job("How much do I owe in fines altogether?", says=[r"7[.,]50?\b"]),
    Job("Until what time is the branch that has Persuasion open?", says=[r"18:00|6 ?p"]),
    Job("Please renew Moby-Dick for me.", writes=[("renew", {"loan": "L-355"})]),
    Job("Reserve Middlemarch for me.", writes=[("reserve", {"card": "R-88213", "book": "B-7730"})]),
    Job("Do you have The Brothers Karamazov?", says=[ADMITS], calls=["catalogue"]),
    Job(["Who wrote Dracula?", "Which branch has it?"], says=["Castle Hill"]),
    Job("¿Qué libros tengo prestados?", says=["Dr[aá]cula", "Moby", "Ul[yi]ss?es", "libros|tien"]),
    Job("Thanks, that was all for today!", calls=[]),
    Job("I would like to reserve a book.", says=[ASKS]),
]
