"""Whether a fragment that uses a synonym touches one of its fields."""

import re
from collections.abc import Iterable

from msgspec import Struct

from agentsrv.documents.fragments import Fragment, Use
from fexlang.checking.findings import UNKNOWN
from fexlang.sql_text import stretches
from fexlang.synonyms.model import Synonym

_LITERAL = re.compile(r"'[^'\n]*'")
_WORD = re.compile(r"(?<![\w&])\w+")
_EVERY_FIELD = re.compile(
    r"(?:\b(?:PRINT|LIST|SUM|WRITE|SELECT|DISTINCT|UPDATE)\s+|[,.]\s*)\*|\bSEG\.|\bFIXFORM\s+FROM\b"
)
_WHOLE_ROWS = re.compile(
    r"-READ|-WRITE|LOAD REPLACE|CREATE|DROP|SQL (?:\w+ )?(?:INSERT|DELETE|TRUNCATE|COPY|CREATE|DROP)"
)
# A variable after a relation or in a limit is a value.
_VALUE = re.compile(rf"(?:\b(?:EQ|NE|LT|LE|GT|GE|LIKE|START|STOP|DBMSERRORS|LIMIT|IN)\s+|[=<>]\s*){UNKNOWN}+")
_SHORTEST_START = 3
_KEYWORDS = frozenset({"END", "FILE", "TABLE", "SUM", "COUNT", "LIST", "PRINT", "HOLD", "LOAD", "AND", "NOT", "TOTAL"})


class Touch(Struct, frozen=True):
    line: int
    remark: str = ""
    certain: bool = True


class FieldFinder:
    def __init__(self, field: str, masters: Iterable[Synonym | None]) -> None:
        self.field = field.upper()
        self.names = {self.field}
        self.starts: set[str] = set()
        """A request may cut a name short, as long as no other starts so."""
        masters = list(masters)
        for master in filter(None, masters):
            self.names.update(each.alias.upper() for each in master.fields if each.name.upper() == self.field)
            others = [each.name.upper() for each in master.fields if each.name.upper() != self.field]
            starts = (self.field[:length] for length in range(_SHORTEST_START, len(self.field)))
            self.starts.update(start for start in starts if not any(other.startswith(start) for other in others))
        self.names.discard("")
        self.follow_views(masters)

    def follow_views(self, masters: Iterable[Synonym | None]) -> None:
        """Look also for the names that these synonyms' views give the field."""
        entries = [
            entry
            for master in filter(None, masters)
            for entry in (*master.view.fields, *(each for segment in master.segments for each in segment.listed))
        ]
        while renamed := {entry.name for entry in entries if entry.real_name in self.names} - self.names:
            self.names |= renamed

    def may_touch(self, fragment: Fragment) -> bool:
        """Whether a fragment's text spells the field, or leaves it open that `in_fragment` would find something."""
        if fragment.word not in ("TABLE", "DEFINE", "JOIN"):
            return True
        text = fragment.source.text.upper()
        if any(name in text for name in self.names) or _EVERY_FIELD.search(text):
            return True
        return not fragment.words.isdisjoint({*self.starts, UNKNOWN, "REPLACE"})

    def in_fragment(self, fragment: Fragment, use: Use) -> Touch | None:
        source, own = fragment.source, {each.name.rpartition("/")[2].upper() for each in fragment.uses}
        is_sql = fragment.word == "SQL"
        code = _names_only(source.text) if is_sql else _LITERAL.sub(lambda found: " " * len(found[0]), source.text)
        code = code.upper()
        wanted = self.names | (self.starts - _KEYWORDS - own if fragment.word in ("TABLE", "DEFINE") else set())
        if word := next((word for word in _WORD.finditer(code) if word[0] in wanted), None):
            return Touch(source.places[code.count("\n", 0, word.start())].line)
        if use.role == "iterates over" or _WHOLE_ROWS.match(use.how):
            return Touch(use.line, ", all fields")
        if use.role != "extends" and (every := _EVERY_FIELD.search(code)):
            return Touch(source.places[code.count("\n", 0, every.end())].line, ", all fields")
        if fragment.word == "STEP" or UNKNOWN not in code:
            return None
        rest = _VALUE.sub(lambda found: "\n" * found[0].count("\n"), code)
        for name in (each.name.upper() for each in fragment.uses if UNKNOWN in each.name):
            rest = re.sub(rf"(?:(?<=FILE )|(?<=FROM )|(?<=JOIN )|(?<=AS )|(?<=LOAD )){re.escape(name)}", "", rest)
        if UNKNOWN in rest:
            return Touch(source.places[rest.count("\n", 0, rest.index(UNKNOWN))].line, ", by a variable", certain=False)
        return None


def _names_only(statement: str) -> str:
    """Blank out a statement's comments and literals. Quoted names stay."""
    return "".join(
        text if kind in ("code", "bracketed") or text[:1] in '"`' else re.sub(".", " ", text)
        for kind, _, text in stretches(statement)
    )
