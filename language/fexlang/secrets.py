"""The one masker of secrets. It knows a secret by its value, or by its look: a token, or a password in a URL."""

import html
import json
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote, unquote

MASK = "****"
Mask = Callable[[str], str]
Span = tuple[int, int]

_TOKEN = re.compile(r"agentsrv_[0-9a-f]{64}|AGENTSRV_[0-9A-F]{64}")
_URL = re.compile(r"://\S+")
_LONGEST_IN_URL = 500
URL_PARAMETER = r"[?&;](?:\w{0,20}(?:password|passwd|pwd|secret)|(?:access_|auth_)?token|api_?key)="
"""A parameter of a URL whose value is a secret."""
_IN_URL = re.compile(
    rf"""://[\w.%+~$&@|{{}}\\-]{{0,100}}:
        (?!\d{{1,5}}[/?\#,;'")>|<\]\\])                                # a port is no password
        ((?:(?!/[^/?@]{{0,100}}\?\w+=).){{1,{_LONGEST_IN_URL}}})(?=@)  # up to the last @ that is not in the query
    | {URL_PARAMETER}([^&;'"]+)""",
    re.IGNORECASE | re.VERBOSE,
)
_IN_JDBC = re.compile(
    rf"""jdbc:sqlserver://[^\n]{{0,2000}}?;\s*password\s*=\s*
        (?:\{{((?:[^}}\n]|\}}\}}){{1,{_LONGEST_IN_URL}}}+) | ([^;'"\s]{{1,{_LONGEST_IN_URL}}}))
    | jdbc:oracle:\w{{1,4}}:[^/@\s]{{1,100}}/(?:"([^"\n]{{1,{_LONGEST_IN_URL}}})"|([^\s']{{1,{_LONGEST_IN_URL}}}))@""",
    re.IGNORECASE | re.VERBOSE,
)
_CUT = re.compile(r"\.\.\.|…")
_START = 4
"""Secrets are looked up by so many first characters. No shorter piece of one is recognised beside a cut."""
_MOST_SOUGHT_IN_TURN = 200
_SHORTEST_IN_ANY_CASE = 8
"""A shorter one in other letters is more likely some ordinary word."""


class Secrets:
    """Masks a set of secrets, which only grows. One thread may add to it while others read."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: set[str] = set()
        self._meanings: dict[str, str] = {}
        """The value that each spelling stands for."""
        self._lengths: dict[str, frozenset[int]] = {}
        """Of the spellings, by their starts. So a fan-out may declare a secret for each of its rows."""
        self.longest = 2 * _LONGEST_IN_URL
        """In bytes."""
        self.add(*values)

    def add(self, *values: str) -> None:
        if not values:
            return
        # The log is kept in lines, so each line of a secret is one.
        new = {line for value in values for line in value.splitlines() if line.strip("* \t")} - self._values
        for value in new:
            for spelling in _spellings(value):
                self._meanings[spelling] = value
                start = spelling[:_START]
                self._lengths[start] = self._lengths.get(start, frozenset()) | {len(spelling)}
                self.longest = max(self.longest, len(spelling.encode(errors="replace")))
        self._values |= new

    def plus(self, *values: str) -> "Secrets":
        """Make a copy that also has these values."""
        copy = Secrets()
        copy._values, copy._meanings, copy._lengths = set(self._values), dict(self._meanings), dict(self._lengths)
        copy.longest = self.longest
        copy.add(*values)
        return copy

    def __len__(self) -> int:
        return len(self._values)

    def mask(self, text: str) -> str:
        spans = _spans_by_look(text)
        if self._lengths:
            spans += (*self._spans(text), *self._cut_spans(text))
        return with_masks(text, spans) if spans else text

    def mask_start(self, text: str, length: int) -> str:
        """Give so many characters from the start of the text, with even a secret that the cut divides masked."""
        near = text[: length + self.longest]
        spans = [*self._spans(near), *_spans_by_look(near)]
        return with_masks(text[:length], [span for span in spans if span[0] < length])

    def mask_lines(self, lines: list[str]) -> list[str]:
        # Nearly all lines are clean, and one search through them all is much quicker than one for each.
        whole = "\n".join(lines)
        return lines if self.mask(whole) is whole else [self.mask(line) for line in lines]

    def are_in(self, data: bytes) -> bool:
        text = data.decode(errors="replace")
        return any(self._spans(text)) or any(_spans_by_look(text))

    def found_in(self, text: str) -> set[str]:
        """The values that are spelt anywhere in the text, and those that are known by their look."""
        by_look = {text[start:end] for start, end in _spans_by_look(text)}
        return {self._meanings[text[start:end]] for start, end in self._spans(text)} | {
            *by_look,
            *map(unquote, by_look),
        }

    def _spans(self, text: str) -> Iterator[Span]:
        for start in self._starts_in(text):
            lengths, at = self._lengths[start], -1
            while (at := text.find(start, at + 1)) >= 0:
                yield from ((at, at + length) for length in lengths if text[at : at + length] in self._meanings)

    def _starts_in(self, text: str) -> Iterable[str]:
        if len(self._lengths) <= _MOST_SOUGHT_IN_TURN:
            return [start for start in list(self._lengths) if start in text]
        pieces = {text[at : at + length] for length in range(1, _START + 1) for at in range(len(text))}
        return [piece for piece in pieces if piece in self._lengths]

    def _cut_spans(self, text: str) -> Iterator[Span]:
        """The start of a secret before an ellipsis, and its end after one: databases cut the SQL that they quote."""
        for cut in _CUT.finditer(text) if self._values and ("..." in text or "…" in text) else ():
            at, after = cut.span()
            last, first = text[max(at - _START, 0) : at], text[after : after + _START]
            for spelling in [each for each in list(self._meanings) if last in each or first in each]:
                for length in range(_START, len(spelling)):
                    if text.endswith(spelling[:length], 0, at):
                        yield at - length, at
                    if text.startswith(spelling[-length:], after):
                        yield after, after + length


_in_force = Secrets()


def in_force() -> Secrets:
    """The secrets that this process knows of: in a worker, those of its present run."""
    return _in_force


def put_in_force(secrets: Secrets) -> None:
    global _in_force
    _in_force = secrets


def shortened(text: str, most: int = 80) -> str:
    """The start of a text, for a message. A secret that the cut would divide is masked."""
    return text if len(text) <= most else _in_force.mask_start(text, most) + "..."


def url_password_spans(text: str) -> Iterator[Span]:
    """Where the URLs in any text have their passwords. A URL ends at a blank."""
    for url in _URL.finditer(text):
        if "@" in url[0] or "=" in url[0]:
            for found in _IN_URL.finditer(text, *url.span()):
                if (found[1] or found[2]).strip("*"):
                    yield found.span(1 if found[1] else 2)


def jdbc_password_spans(text: str) -> Iterator[Span]:
    """Where the JDBC URLs of SQL Server and Oracle in any text have their passwords."""
    for found in _IN_JDBC.finditer(text):
        if found[found.lastindex or 0].strip("*"):
            yield found.span(found.lastindex or 0)


def with_masks(text: str, spans: Iterable[Span]) -> str:
    """The text with a mask for each span, and one for those that overlap. The very same text if there are none."""
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            parts += text[done:start], MASK
        done = max(done, end)
    return "".join([*parts, text[done:]]) if parts else text


def _spans_by_look(text: str) -> list[Span]:
    spans: list[Span] = []
    if "agentsrv_" in text or "AGENTSRV_" in text:
        spans += (token.span() for token in _TOKEN.finditer(text))
    if "://" in text:
        spans += url_password_spans(text)
    if "jdbc:" in text:
        spans += jdbc_password_spans(text)
    return spans


def _spellings(value: str) -> set[str]:
    """Spell a secret as messages, literals, URLs and data formats do. A name, as of a label, is shown in capitals."""
    return {
        value,
        value.strip(),
        *(value.replace(sign, sign * 2) for sign in "'\"\\"),
        repr(value)[1:-1],
        repr(value + '"')[1:-2],
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        html.escape(value),
        html.escape(value, quote=False),
        quote(value, safe="", errors="replace"),
        *((value.upper(), value.lower()) if len(value) >= _SHORTEST_IN_ANY_CASE else ()),
    }
