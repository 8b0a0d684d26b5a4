"""Finds the outside text in a command's unquoted words, which is pasted in before the command is parsed.

A parser gives such a word back as plain text. Where it names a file, its marks are looked up here.
"""

import re

from fexlang.holes import HOLE, HOLE_RANGE, fill
from fexlang.stack import Command
from fexlang.values import Value, concatenate, origin_of, outside, plain, stripped

_QUOTED = re.compile(r"""'[^'\n]*'|"[^"\n]*\"""")
_HOLES = re.compile(f"([{HOLE_RANGE}]+)")
# The grammars end a path at a blank, or at a semicolon, and a synonym's name at most other signs too.
_WORDS = tuple(map(re.compile, (r"\S+", r"[^\s;]+", rf"[\w/.$#@:{HOLE_RANGE}-]+")))


def pasted_words(command: Command) -> dict[str, Value]:
    """Each word that holds outside text, by its text in capitals. In SQL, `app.name` is also there as `app/name`."""
    if not command.holes:
        return {}
    is_sql = command.word == "SQL"
    code = _QUOTED.sub(" ", command.text.replace('"', "") if is_sql else command.text)
    words = {word for pattern in _WORDS for word in pattern.findall(code) if HOLE.search(word)}
    found: dict[str, Value] = {}
    for word in sorted(words):
        value = concatenate(_pasted(part, command) for part in _HOLES.split(word))
        if origin := origin_of(value):
            text = plain(value)
            # Of two values with one text, neither may lend its freedom to the other.
            found[text.upper()] = value if found.get(text.upper(), value) == value else outside(text, origin)
            if is_sql and "." in text:
                found.setdefault(text.replace(".", "/").upper(), outside(text.replace(".", "/"), origin))
    return found


def _pasted(part: str, command: Command) -> Value:
    return stripped(fill(part, command.holes)) if HOLE.match(part) else part
