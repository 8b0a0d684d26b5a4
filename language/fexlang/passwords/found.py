"""The passwords that were found in one file."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from urllib.parse import unquote

from msgspec import Struct

from fexlang.passwords.files import same_name
from fexlang.passwords.names import SHORTEST, is_ordinary_word
from fexlang.passwords.spans import Evidence
from fexlang.passwords.values import Literal
from fexlang.secrets import MASK, Secrets, url_password_spans
from fexlang.source import line_starts

_SHORTEST_ELSEWHERE = 6
_NO_VALUES = ("FOC_NONE", "_FOC_NULL")


class Spelt(Struct):
    """A stretch of the file that is a password, or part of one."""

    start: int
    end: int
    evidence: Evidence
    literals: list[Literal]


class Passwords:
    """The passwords found in one file. The tracing adds to it, and after that it is only read."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.variables: dict[str, Evidence] = {}
        """Those whose whole value is in a password. They are spelt as a `Reference`'s."""
        self.parts: set[str] = set()
        """Those that are part of a text in which a password was looked for."""
        self._patterns: set[str] = set()
        self._literals: dict[Literal, Evidence] = {}

    def add(self, literal: Literal, evidence: Evidence) -> None:
        if literal.end > literal.start:
            self._literals[literal] = max(evidence, self._literals.get(literal, evidence))

    def add_variable(self, name: str, evidence: Evidence) -> None:
        self.variables[name] = max(evidence, self.variables.get(name, evidence))
        if "*" in name:
            self._patterns.add(name)

    def has(self, variable: str) -> bool:
        """Whether the variable may hold a password."""
        return self._evidence_for(variable) > 0

    def always_holds_one(self, variable: str) -> bool:
        """Whether any value of it counts as a password. &TOKEN may as well be a word of a list, and &PWD a folder."""
        evidence = self._evidence_for(variable)
        is_vague = evidence == Evidence.NAME and (is_ordinary_word(variable) or variable.lstrip("&").upper() == "PWD")
        return evidence > Evidence.UNKNOWN and not is_vague

    def _evidence_for(self, variable: str) -> int:
        name = variable.upper()
        names = [name, *(pattern for pattern in self._patterns if same_name(pattern, name))]
        return max(self.variables.get(each, 0) for each in names)

    @cached_property
    def spelt(self) -> list[Spelt]:
        found: list[Spelt] = []
        for literal, evidence in sorted(self._literals.items(), key=lambda item: (item[0].start, -item[0].end)):
            if not found or literal.start > found[-1].end:
                found.append(Spelt(literal.start, literal.end, evidence, []))
            last = found[-1]
            last.end, last.evidence = max(last.end, literal.end), max(last.evidence, evidence)
            last.literals.append(literal)
        return [each for each in found if self.text[each.start : each.end].strip("* ") not in ("", *_NO_VALUES)]

    def places(self) -> Iterator[tuple[int, int]]:
        """The line and column of each password that is known to be one."""
        starts = line_starts(self.text) if self._literals else []
        for each in self._known:
            line = bisect_right(starts, each.start)
            yield line, each.start - starts[line - 1] + 1

    @cached_property
    def values(self) -> set[str]:
        """The passwords that a run may use. A comment's may be a mere example."""
        return self._values(each for each in self._known if not each.literals[0].in_comment)

    def quotable(self) -> set[str]:
        """What a message about the file may quote of them: a whole one or a word, perhaps in capitals."""
        values = self._values(self.spelt)
        values |= {word for value in values for word in re.findall(rf"\w{{{SHORTEST},}}", value)}
        return {each for value in values for each in (value, value.upper())}

    def masked(self, secrets: Secrets | None = None) -> str:
        """The text with a mask for each password, and for each of `secrets`. It keeps its lines, and still parses."""
        return _masked_by_value(self._masked, secrets) if secrets else self._masked

    @cached_property
    def _masked(self) -> str:
        parts, done = [], 0
        for each in self.spelt:
            parts += [self.text[done : each.start], f"'{MASK}'" if each.literals[0].is_operand else MASK]
            done = each.end
        # A copy, as in a comment or a comparison, tells as much. An ordinary word may be a user's name as well.
        copies = Secrets(filter(_is_distinctive, self._values(self._known)))
        return _masked_by_value("".join([*parts, self.text[done:]]), copies)

    @property
    def _known(self) -> list[Spelt]:
        return [each for each in self.spelt if each.evidence > Evidence.UNKNOWN]

    def _values(self, among: Iterable[Spelt]) -> set[str]:
        """Spell passwords as they are written, meant and echoed, without those too short to be looked for."""
        found: set[str] = set()
        for each in among:
            written = self.text[each.start : each.end]
            meant = written.replace("''", "'").replace("&|", "&")
            found |= {written, meant, unquote(meant), " ".join(written.split())}
        return {value for value in found if len(value.strip()) >= SHORTEST}


def _masked_by_value(text: str, secrets: Secrets) -> str:
    # What is left in a URL's password is a variable, which the masker would take for the password itself.
    cuts = [0, *(start for start, _ in url_password_spans(text)), len(text)]
    return "".join(secrets.mask(text[start:end]) for start, end in pairwise(cuts))


def _is_distinctive(value: str) -> bool:
    is_word = value.strip().isalpha() and (value.islower() or value.isupper() or value.istitle())
    return len(value) >= _SHORTEST_ELSEWHERE and not is_word
