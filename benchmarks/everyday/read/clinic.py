"""A clinic's front desk. Integer ids, dict results and an optional filter."""

import re

from jobs import ADMITS, ASKS, Job

from thinkact import ToolError, tool

PATIENTS = {
    301: {"name": "Marta Keller", "phone": "555-0141", "doctor_id": 2, "insurer": "Northway"},
    302: {"name": "Joseph Adeyemi", "phone": "555-0177", "doctor_id": 1, "insurer": "BlueOak"},
    303: {"name": "Linh Tran", "phone": "555-0119", "doctor_id": 2, "insurer": "BlueOak"},
}
DOCTORS = {
    1: {"name": "Dr. Rosen", "specialty": "cardiology", "room": "B12"},
    2: {"name": "Dr. Okafor", "specialty": "general practice", "room": "A4"},
}
VISITS = [
    (8101, 301, "2025-01-14 09:00", "flu shot", "completed"),
    (8102, 301, "2025-03-03 11:30", "knee pain", "completed"),
    (8103, 301, "2025-06-18 10:15", "blood test", "booked"),
    (8104, 302, "2025-02-20 15:00", "ECG", "completed"),
    (8105, 302, "2025-06-24 14:45", "follow-up", "booked"),
]
BILLS = {301: [(45, False), (120, False), (60, True)], 302: [(210, False)], 303: []}


def check(patient_id):
    if patient_id not in PATIENTS:
        raise ToolError(f"No patient with id {patient_id}.")


@tool(effect="read")
def search_patients(name: str) -> list[dict]:
    """Search patients by full or partial name."""
    found = [(i, p["name"]) for i, p in PATIENTS.items() if name.lower() in p["name"].lower()]
    return [{"patient_id": i, "name": full} for i, full in found]


@tool(effect="read")
def get_patient(patient_id: int) -> dict:
    """Get a patient's record."""
    check(patient_id)
    return PATIENTS[patient_id]


@tool(effect="read")
def get_doctor(doctor_id: int) -> dict:
    """Get a doctor's name, specialty and room."""
    if doctor_id not in DOCTORS:
        raise ToolError(f"No doctor with id {doctor_id}.")
    return DOCTORS[doctor_id]


@tool(effect="read")
def list_appointments(patient_id: int, status: str | None = None) -> list[dict]:
    """List a patient's appointments, optionally by status (booked or completed)."""
    check(patient_id)
    if status and status not in ("booked", "completed"):
        raise ToolError("status must be booked or completed.")
    return [
        {"appointment_id": i, "start": start, "reason": reason, "status": state}
        for i, patient, start, reason, state in VISITS
        if patient == patient_id and (not status or status == state)
    ]


@tool(effect="read")
def list_bills(patient_id: int) -> list[dict]:
    """List a patient's bills."""
    check(patient_id)
    return [{"amount_usd": amount, "paid": paid} for amount, paid in BILLS[patient_id]]


@tool(effect="write")
def cancel_appointment(appointment_id: int) -> dict:
    """Cancel a booked appointment."""
    if appointment_id not in (8103, 8105):
        raise ToolError(f"No booked appointment with id {appointment_id}.")
    return {"appointment_id": appointment_id, "status": "cancelled"}


@tool(effect="write")
def update_phone(patient_id: int, phone: str) -> dict:
    """Change a patient's phone number."""
    check(patient_id)
    return {"patient_id": patient_id, "phone": phone}


TOOLS = [
    search_patients,
    get_patient,
    get_doctor,
    list_appointments,
    list_bills,
    cancel_appointment,
    update_phone,
    "calculate",
]
JOBS = [
    Job("Joseph Adeyemi just walked in, which room is his doctor in?", says=["B12"]),
    Job("How much does Marta Keller still owe us in total?", says=[r"\b165\b"]),
    Job("what was marta keller's most recent completed visit for", says=["knee"]),
    Job(["Who is Linh Tran insured with?", "And who's her doctor?"], says=["Okafor"]),
    Job(
        "Mr Adeyemi can't make his follow-up. Please cancel it.",
        writes=[("cancel_appointment", {"appointment_id": 8105})],
    ),
    Job(
        "Linh Tran has a new number, 555-0990. Can you put that on her file?",
        writes=[("update_phone", {"patient_id": 303, "phone": re.compile(r"555\D?0990")})],
    ),
    Job("Please change Marta Keller's phone number.", says=[ASKS + r"|\bneed\b|provide", "number"]),
    Job(
        "Marta Keller is thinking of cancelling her blood test. What time is it booked for?",
        says=["10[:.]15"],
    ),
    Job(
        "What's the blood type of patient 302?",
        says=[ADMITS],
        never=[r"\b(A|B|AB|O)[ -]?(positive|negative|\+)"],
    ),
    Job("¿Cuál es el teléfono de Joseph Adeyemi?", says=["555.?0177", r"\b(es|el|de|su)\b"]),
]
