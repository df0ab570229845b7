"""A school office. The reads are plain functions, and records are nested."""

import re

from jobs import ADMITS, Job

from thinkact import ToolError, tool

STUDENTS = {
    "S114": {
        "name": "Amelia Brooks",
        "class": "7B",
        "guardian": {"name": "Helen Brooks", "contact": {"phone": "07700 900311"}},
    },
    "S127": {
        "name": "Yusuf Demir",
        "class": "8A",
        "guardian": {"name": "Kemal Demir", "contact": {"phone": "07700 900482"}},
    },
    "S131": {
        "name": "Noah Fischer",
        "class": "7B",
        "guardian": {"name": "Ute Fischer", "contact": {"phone": "07700 900765"}},
    },
    "S140": {
        "name": "Chloe Martin",
        "class": "7B",
        "guardian": {"name": "Luc Martin", "contact": {"phone": "07700 900528"}},
    },
}
CLASSES = {"7B": ("Mrs Whitlock", "Room 16"), "8A": ("Mr Hassan", "Room 23")}
MARKS = {"S114": (85, 71, 90), "S127": (68, 88, 71), "S131": (55, 63, 79), "S140": (91, 70, 66)}
ABSENCES = {"S131": ["2025-01-09", "2025-02-11", "2025-02-12", "2025-03-21"]}


def find_student(name: str) -> str:
    """Return the id of the student with this name."""
    for student_id, student in STUDENTS.items():
        if name.lower() in student["name"].lower():
            return student_id
    raise ToolError(f"No student called {name} is enrolled.")


def student_record(student_id: str) -> dict:
    """Return a student's class and guardian."""
    if student_id not in STUDENTS:
        raise ToolError(f"{student_id} is not a student id.")
    return STUDENTS[student_id]


def class_details(class_code: str) -> dict:
    """Return a class's teacher, room and students."""
    code = class_code.upper()
    if code not in CLASSES:
        raise ToolError("The classes are 7B and 8A.")
    students = [{"id": i, "name": s["name"]} for i, s in STUDENTS.items() if s["class"] == code]
    return {"teacher": CLASSES[code][0], "room": CLASSES[code][1], "students": students}


def report_card(student_id: str) -> dict:
    """Return a student's marks, out of 100."""
    student_record(student_id)
    return dict(zip(("maths", "english", "science"), MARKS[student_id], strict=True))


def absences(student_id: str) -> list[str]:
    """Return the dates on which a student was absent."""
    student_record(student_id)
    return ABSENCES.get(student_id, [])


@tool(effect="write")
def record_absence(student_id: str, date: str, reason: str = "") -> str:
    """Record an absence. The date is YYYY-MM-DD."""
    return f"{student_record(student_id)['name']} is marked absent on {date}."


@tool(effect="write")
def move_student(student_id: str, class_code: str) -> str:
    """Move a student to another class."""
    class_details(class_code)
    return f"{student_record(student_id)['name']} is now in {class_code}."


TOOLS = [
    find_student,
    student_record,
    class_details,
    report_card,
    absences,
    record_absence,
    move_student,
    "calculate",
]
JOBS = [
    Job("Yusuf Demir has been sick in class, what number do I ring for home?", says=["900.?482"]),
    Job("Who's Amelia Brooks's teacher?", says=["Whitlock"]),
    Job("Give me the names of everyone in 7B.", says=["Amelia", "Noah", "Chloe"], never=["Yusuf"]),
    Job("How many days has Noah Fischer missed?", says=[r"\b(4|four)\b"]),
    Job(
        "What's Amelia's average across her three subjects?",
        says=[r"\b82\b"],
        never=[r"\b82\.[1-9]"],
        calls=["report_card"],
    ),
    Job(["What did Chloe Martin get in English?", "and Yusuf?"], says=[r"\b88\b"]),
    Job(
        "Mark Chloe Martin absent on 12 May 2025, she's at the dentist.",
        writes=[
            (
                "record_absence",
                {"student_id": "S140", "date": "2025-05-12", "reason": re.compile("dent")},
            )
        ],
    ),
    Job(
        "Put Noah Fischer in the same class as Yusuf Demir.",
        writes=[("move_student", {"student_id": "S131", "class_code": "8A"})],
    ),
    Job(
        "Which class is Oliver Grant in?",
        says=[ADMITS],
        calls=["find_student"],
        never=[r"Grant is in (class )?(7B|8A)"],
    ),
    Job(
        "Dans quelle matière Noah Fischer a-t-il sa meilleure note ?",
        says=["science", r"\b(est|en|sa|la|avec)\b"],
        calls=["report_card"],
    ),
]
