"""Tells values that a run has seen from those that the model made up."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterator
from decimal import Decimal
from typing import Any, Literal, TypeAlias

from thinkact.plumbing.figures import Figure, figures

from .kinds import is_identifier, is_key
from .sheet import Fact, Sheet, written

Standing: TypeAlias = Literal["seen", "inferred", "invented"]
"""`inferred` is a value that the user may have put in other words, such as a date or a code."""

UNKNOWN = "?"
"""What the model writes for an argument that it does not know."""

_WORST_FIRST: tuple[Standing, ...] = ("invented", "inferred", "seen")
_COUNTABLE = 31
"""Whole numbers up to this may be counted, or be written as words in any language."""
_USUAL_COUNTS = {*range(13), 14, 21, 24, 28, 30, 31}
_CONVERSIONS = {Decimal(n) for n in ("52", "60", "100", "365", "1000", "1024", "3600", "0.5")}
_LABELLED = re.compile(r"\b(\w{1,60})(?:: |=)([\w@./-]{0,99}\w)")
_NAMED = re.compile(r"\b(\w{1,60}) #?([A-Za-z]{1,9}[-_]?\d[\w-]{0,60})")
_LIKE_IDENTIFIER = re.compile(r"(?<![\w@./-])(?=[\w@./-]{0,60}[\d@_-])[\w@./-]{0,99}\w(?![\w:])")
_OPAQUE = re.compile(
    r"(?<![\w@.-])(?:[A-Za-z]{1,12}[-_]?\d[\w-]{0,60}|\w{1,40}[.@][A-Za-z][\w@.-]{0,60}\w)(?![\w:])"
)
_LIST_LENGTH = re.compile(r"\b\d{1,9} items?$", re.MULTILINE)
_ENTRY_END = re.compile(r"\n|[,;.] (?!\w+: )| and ")
_NOT_A_NUMBER = re.compile(r"\b(?!mod\b)[A-Za-z_]{3,}\b(?! ?\()|\d{4}-\d\d-\d\d")


class Seen:
    """The words and figures in a conversation's requests, instructions and results.

    `arguments` are the names of the tools' arguments. A value that a result labels with one of
    them is taken to be of that kind, and so no value for an argument of another.
    """

    def __init__(self, sheet: Sheet, arguments: Collection[str] = ()) -> None:
        self._said, self._found, self._in_full = sheet.said(), sheet.found(), sheet.turn.in_full
        text = f"{self._said}\n{self._found}"
        self._kinds = {thing_of(name) for name in arguments if is_identifier(name)}
        self._labelled = _NAMED.findall(f"{sheet.turn.request}\n{self._found}")
        self._arguments = {*map(thing_of, arguments)}
        self._worked: list[tuple[str, str]] = []
        useful = [fact for fact in sheet.all_facts() if fact.is_useful]
        self._given = "\n".join(fact.readable for fact in useful)
        # A result of one word is told apart by what was asked for.
        self._rows = [
            line if " " in line else f"{line} {written(fact.call)}"
            for fact in useful
            for line in fact.lines()
        ]
        self._last = sheet.turn.latest or [f for turn in sheet.earlier[-1:] for f in turn.latest]
        facts = sheet.all_facts()
        entries = sum(len(_ENTRY_END.split("\n".join(fact.lines()))) for fact in facts)
        self._most_counted = min(_COUNTABLE, entries) if facts else _COUNTABLE
        for fact in facts:
            if not fact.failed:
                self._worked += [(name, str(value)) for name, value in fact.call.args.items()]
                self._labelled += self._labels_in(fact)
        self._keys: set[Hashable] = set()
        for figure in figures(f"{text}\n{sheet.today}"):
            self._keys.update(figure.keys, figure.implied)
        self._numbers = [key for key in self._keys if isinstance(key, Decimal)]

    def add(self, number: float) -> None:
        """Take the result of a calculation as seen."""
        self._keys.add(Decimal(str(number)))

    def standing(self, argument: str, value: Any) -> Standing:
        """How well an argument's value is backed. A list or object is as good as its worst part."""
        if isinstance(value, dict | list):
            named = value.items() if isinstance(value, dict) else ((argument, v) for v in value)
            found = {self.standing(name, part) for name, part in named}
            return next((standing for standing in _WORST_FIRST if standing in found), "seen")
        if value is None or isinstance(value, bool):
            return "seen"
        if value == UNKNOWN:
            return "invented"
        is_specific = is_identifier(argument) or (is_key(argument) and "_" in argument)
        if is_specific and str(value) in self._of_other_kinds(argument):
            return "invented"
        if is_identifier(argument):
            text = str(value)
            # A name is no identifier, though a result may show one that has no digit.
            in_said = self.is_said(text) and not re.search(r"\s", text)
            if holds(_LIST_LENGTH.sub("", self._found), text) or (in_said and not text.isalpha()):
                return "seen"
            return "inferred" if in_said else "invented"
        if not isinstance(value, str):
            return "seen" if Decimal(str(value)) in self._keys else "inferred"
        if self.is_said(value) or holds(self._found, value):
            return "seen"
        return "invented" if re.fullmatch(r"\S+@\S+|[A-Za-z]+[-_]?\d{2,}\S*", value) else "inferred"

    def labelled_for(self, argument: str) -> set[str]:
        """The values that results give under the argument's name, or under just `id`."""
        labels = {thing_of(argument), *["id"] * is_identifier(argument)}
        return {value for label, value in self._labelled if thing_of(label) in labels} - {"null"}

    def is_confirmed(self, argument: str, value: str) -> bool:
        """Whether a result gives it under the argument's name, or a call has worked with it so."""
        return (argument, value) in self._worked or value in self.labelled_for(argument)

    def looks_right(self, argument: str, value: str) -> bool:
        """Whether results suggest that the argument takes this, and not some identifier for it."""
        labels = {thing_of(label) for label, labelled in self._labelled if labelled == value}
        known = self.labelled_for(argument)
        if re.search(r"[\d@]", value):
            return not (self._arguments & labels) or form_of(value) in map(form_of, known)
        if known:
            return not any(re.search(r"\d", other) for other in known)
        return self.is_found(value) and not self.identifier_beside(argument, value)

    def identifier_beside(self, argument: str, name: str) -> str | None:
        """The identifier on the one line of the results that holds both it and a name."""
        lines = {line for line in self._rows if holds(line, name)}
        beside = [found for line in lines if (found := {*_OPAQUE.findall(line)} - {name})]
        known = self.labelled_for(argument)
        if _OPAQUE.fullmatch(name) or any(found & known for found in beside):
            beside = [found & known for found in beside if found & known]
        fitting = beside[0] - self._of_other_kinds(argument) if len(beside) == 1 else set()
        return fitting.pop() if len(fitting) == 1 else None

    def stands_alone(self, value: str) -> bool:
        """Whether results give it with no other identifier, for which it could be mistaken."""
        rows = [row for row in self._rows if holds(row, value)]
        return any({*_OPAQUE.findall(row)} <= {value} for row in rows)

    def whole_of(self, piece: str) -> str | None:
        """The one longer name or identifier that has this piece, if that is none by itself."""
        text = f"{self._said}\n{self._given}" if piece.isdecimal() else self._given
        words = re.findall(r"\w[\w.@/-]*\w|\w", text)
        parts = rf"(?i)(?<![a-z\d]){re.escape(piece.replace(' ', '-'))}(?![a-z\d])"
        wholes = {word for word in words if re.search(parts, word.replace("_", "-"))}
        whole = wholes.pop() if len(wholes) == 1 else ""
        return whole if whole != piece and whole[:1].isalpha() else None

    def heads_a_record(self, id: str) -> bool:
        """Whether it is the first field of a result's row, and so no reference to another."""
        return bool(re.search(rf"(?m)^[ -]*\w+: {re.escape(id)}, ", self._given))

    def references(self) -> Iterator[tuple[str, str]]:
        """The identifiers in the last results, each with what it is of if the result says that."""
        for fact in (fact for fact in self._last if not fact.failed):
            text = "\n".join(fact.lines())
            yield from (("", id) for id in _OPAQUE.findall(text) if re.search(r"\d", id))
            for label, id in _LABELLED.findall(text):
                if is_identifier(label) and id != "null" and "@" not in id:
                    thing = thing_of(label).rpartition("_")[2]
                    is_named = re.search(rf"\b{thing}(_name)?: ", text) or "\n" in text
                    yield "" if is_named else thing, id

    def _labels_in(self, fact: Fact) -> list[tuple[str, str]]:
        """What the result does not name is named by its tool: `list_deals` gives a deal's `id`."""
        tool = re.split("_(?:by|for|from|of|in)_", fact.call.tool.lower())[0]
        own = max((kind for kind in self._kinds if kind in tool), key=tool.rfind, default="id")
        if re.fullmatch(r"[\w@./-]{1,60}", fact.result):
            return [(own if tool.endswith(own) else tool.rpartition("_")[2], fact.result)]
        labelled = _LABELLED.findall("\n".join(fact.lines()))
        return [(own if label == "id" else label, value) for label, value in labelled]

    def may_give(self, argument: str) -> bool:
        """Whether anything has been seen that could be this identifier."""
        alike = set(_LIKE_IDENTIFIER.findall(f"{self._said}\n{self._found}"))
        return bool(self.labelled_for(argument) or alike - self._of_other_kinds(argument))

    def _of_other_kinds(self, argument: str) -> set[str]:
        own = thing_of(argument)
        others = {kind for kind in self._kinds if kind not in own and own not in kind}
        values = {value for label, value in self._labelled if thing_of(label) in others}
        return values - self.labelled_for(argument)

    def spells(self, value: object) -> bool:
        """Whether its letters and digits have been seen in this order, however they were spaced."""
        own, seen = (
            re.sub(r"[\W_]", "", t).lower() for t in (str(value), self._said + self._found)
        )
        return own in seen

    def is_said(self, text: str) -> bool:
        return holds(self._said, text)

    def is_found(self, text: str) -> bool:
        """Whether a result holds it, or a call has worked with it."""
        return any(text == value for _, value in self._worked) or holds(self._found, text)

    def is_amount_unseen(self, value: Any) -> bool:
        """Whether a value is a number that was neither seen nor could have been said in a word."""
        if type(value) not in (int, float) or value in range(_COUNTABLE + 1):
            return False
        number = Decimal(str(value))
        return self._keys.isdisjoint((number, -number, number / 100))  # it may be in cents

    def unseen_figures(self, text: str) -> list[str]:
        """The numbers in a text that nothing backs."""
        unseen = (f for f in figures(text) if f.kind == "number" and not self._backs(f))
        spelled = (text[figure.start : figure.end] for figure in unseen)
        # In "30 million", a result may give just the 30, with the unit in a column's name.
        bare = (re.sub(r"(?<=\d) ?[A-Za-z]+$", "", text) for text in spelled)
        return [text for text in bare if not (self.is_said(text) or self.is_found(text))]

    def has_new_figure(self, text: str) -> bool:
        """Whether a text has a number or a full date that nothing backs."""
        dates = (figure for figure in figures(text) if figure.kind == "date")
        return bool(self.unseen_figures(text)) or not all(map(self._backs, dates))

    def backs_sum(self, expression: str) -> bool:
        """Whether an expression works on seen figures, with at most units and factors beside them.

        Otherwise the calculator would turn a made-up figure into a result.
        """
        plain = re.sub(r"(?<=\d),(?=\d{3})", "", expression)
        operands = [Decimal(text) for text in re.findall(r"\d+(?:\.\d+)?", plain)]
        if _NOT_A_NUMBER.search(plain) or (
            re.fullmatch(r"[\s()\d.-]*", plain) and len(operands) < 2
        ):
            return False
        unseen = [
            number
            for number in operands
            if not self._is_plain_factor(number, plain)
            # 1.2 is as good as 20%.
            and self._keys.isdisjoint((abs(number - 1), -number))
            and self.unseen_figures(str(number))
        ]
        return _CONVERSIONS.issuperset(unseen) and not (unseen and self._keys.isdisjoint(operands))

    def _is_plain_factor(self, number: Decimal, expression: str) -> bool:
        """Whether it is a count, or part of a date. The model makes up rates such as 15 or 20."""
        if number not in range(_COUNTABLE + 1):
            return False
        is_written = re.search(rf"(?<!\d){number}(?!\d)", self._said + self._in_full + self._found)
        is_divisor = re.search(rf"/ ?{number}\b", expression)
        return number in _USUAL_COUNTS or bool(is_written or is_divisor)

    def _backs(self, figure: Figure) -> bool:
        value = figure.keys[0]
        if isinstance(value, Decimal):
            if value in range(self._most_counted + 1):  # it may be a count of what was found
                return True
            # An amount may have been given in cents, and 9.200 is 9,200 to many people.
            if not self._keys.isdisjoint((-value, value * 100, value * 1000)):
                return True
        return not self._keys.isdisjoint(figure.keys) or any(
            abs(number - rounded) * 2 <= unit
            for rounded, unit in figure.roundings
            for number in self._numbers
        )


def identifiers_in(text: str) -> set[str]:
    labelled = {value for label, value in _LABELLED.findall(text) if is_identifier(label)}
    return labelled.union(_OPAQUE.findall(text)) - {"null"}


def form_of(identifier: str) -> str:
    """What identifiers of one kind have in common: `A-0` for `A-17`."""
    return re.sub(r"\d+", "0", identifier)


def thing_of(name: str) -> str:
    """What a name is of: `order` for `order_id`, `orderId` and `order`."""
    return re.sub(r"(?<=.)(_id|Id|ID)s?$", "", name).lower()


def holds(text: str, part: str) -> bool:
    """Whether `part` stands in `text`, and not just as a piece of a longer word or identifier."""
    pattern = rf"(?<![A-Za-z0-9]){re.escape(part)}(?![A-Za-z0-9]|[-_][A-Za-z]*\d)"
    return bool(part and re.search(pattern, text, re.IGNORECASE))
