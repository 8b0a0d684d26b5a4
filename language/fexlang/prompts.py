"""What is written after a variable's name to ask for its value: `&N.I3.How many?.` or `&SIZE.(S,M,L).`."""

import re
from collections.abc import Iterable

from msgspec import Struct

from fexlang.dates import read_moment
from fexlang.formats import Format, Kind, find_format
from fexlang.numerals import NUMERAL, is_number
from fexlang.parsing import unquote
from fexlang.procedure import Line
from fexlang.references import REFERENCE

_LIST = re.compile(r"\((?P<items>(?:'[^']*'|[^'])*?)\)(?:\.|$)")
_RANGE = re.compile(rf"\s*FROM\s+({NUMERAL})\s+TO\s+({NUMERAL})\s*", re.IGNORECASE)
# A form joins several choices of such a list, or fills it from a file.
_OPEN_LIST = re.compile(r"\s*(?:(?:OR|AND)\s*\(|FIND\s)", re.IGNORECASE)
_ITEM = re.compile(r"<([^<>]*),([^<>,]*)>|('(?:[^']|'')*'|[^,\s][^,]*)")


class Question(Struct, frozen=True):
    text: str = ""
    choices: tuple[str, ...] = ()
    bounds: tuple[str, str] | None = None
    format: Format | None = None
    labels: tuple[str, ...] = ()
    """What a menu shows for each of the choices: `Paris` for `<Paris,PAR>`."""

    @property
    def allowed(self) -> str:
        """The replies that it takes, in words; empty if it takes any."""
        if self.bounds:
            return "a number from {} to {}".format(*self.bounds)
        if not (format := self.format):
            return ", ".join(self.choices)
        if format.temporal or format.legacy_date:
            return f"a date in the order {format.date_order}"
        what = {Kind.TEXT: "text", Kind.INTEGER: "a whole number"}.get(format.kind, "a number")
        return f"{what} of up to {format.width} character{'' if format.width == 1 else 's'}"

    @property
    def expected(self) -> str:
        """What a reply that is refused should have been."""
        return f"one of {self.allowed}" if self.choices else self.allowed

    def accepted(self, reply: str) -> str | None:
        """The value that a reply gives, if it is allowed. A choice may be typed in any case."""
        word = reply.strip()
        if self.choices:
            alike = (choice for choice in self.choices if choice.upper() == word.upper())
            return word if word in self.choices else next(alike, None)
        if self.bounds:
            low, high = map(float, self.bounds)
            return word if is_number(word) and low <= float(word) <= high else None
        if not (format := self.format):
            return reply or " "
        if format.temporal or format.legacy_date:
            return word if word and read_moment(word, format.date_order, 1900) else None
        if format.kind is Kind.TEXT:
            return (reply or " ") if len(reply) <= format.width else None
        fits = re.fullmatch(r"[-+]?[0-9]+", word) if format.kind is Kind.INTEGER else is_number(word)
        return word if fits and len(word) <= format.width else None


def read_question(written: str) -> Question:
    """Parse a prompt from what follows a variable's name, with or without its outer dots."""
    written = written.strip().strip(".")
    if listed := _LIST.match(written):
        text, items = written[listed.end() :], listed["items"].partition("|FORMAT=")[0]
        if _OPEN_LIST.match(items):
            return Question(text)
        if bounds := _RANGE.fullmatch(items):
            return Question(text, bounds=(bounds[1], bounds[2]))
        found = _ITEM.findall(items)
        choices = tuple(unquote((value or item).strip()) for _, value, item in found)
        labels = tuple(unquote((label or value or item).strip()) for label, value, item in found)
        return Question(text, choices, labels=labels)
    first = re.match(r"([A-Z]+\d+(?:\.\d+)?[A-Z]*|[YMD]{3,4})(?:\.|$)", written)
    if first and (format := find_format(first[1])):
        return Question(written[first.end() :], format=format)
    return Question(written)


def question_for(name: str, lines: Iterable[Line]) -> Question:
    """The list or format that a procedure writes after a variable, at the first place where it does."""
    for line in lines:
        for found in REFERENCE.finditer(line.text):
            written = found[0].removeprefix(name).removesuffix(found["suffix"] or "").strip(".")
            if found["name"] == name and written and not found["indexes"]:
                return read_question(written)
    return Question()
