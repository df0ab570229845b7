"""Runs an agent over a set of questions, and scores and compares its answers."""

from .evaluation import Comparison, Evaluation, Score
from .questions import ExpectedCall, Question, read_questions
from .results import Attempt
from .running import SHORT_ANSWER, evaluate, evaluate_sync
from .scorers import Scorer, judge

__all__ = [
    "SHORT_ANSWER",
    "Attempt",
    "Comparison",
    "Evaluation",
    "ExpectedCall",
    "Question",
    "Score",
    "Scorer",
    "evaluate",
    "evaluate_sync",
    "judge",
    "read_questions",
]
