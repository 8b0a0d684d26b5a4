"""Tells whether a name, such as DB_PASSWORD, says that it holds a password."""

import re
from collections.abc import Iterator
from functools import lru_cache

SHORTEST = 4
"""A shorter text is masked only where it is sure to be a password. Masking it everywhere would spoil other text."""

_LONGEST = 80
_PARTS = ("PASS", "PW", "PSW", "SECRET", "TOKEN", "KEY")
_WORD = re.compile(r"\w+")
_PASSWORD = re.compile(
    r"(?P<before>[A-Z]*?)(?:(?:PASSWO?R?D|PASSPHRASE)(?P<after>[A-Z]*)|PSWD?|PWD?|PASS|SECRET|TOKEN|API_?KEY)"
)
_KEY = re.compile(r"(?:API|ACCESS|PRIVATE|SECRET)_?KEY")
_ABOUT_ONE = """
    AGE BAD BY CHANGED CHECK CNT COL COLUMN COM COUNT DATE DAYS DIR ENCOM ENV ERROR EXPIRED EXPIRES EXPIRY FAIL FIELD
    FILE FIRST FLAG FOLDER HAS HINT IS LABEL LAST LEN LENGTH LESS MAX MESSAGE MIN MODE MOUNTAIN MSG NAME NEXT NO NUM
    NUMBER OK OVER PATH PCT POLICY POS PROMPT RATE RC RESET RULE SECOND SIZE STATUS SUR TABLE THROUGH THRU TRES TYPE
    UNDER URL VAR
"""
_OTHER_MEANINGS = frozenset(_ABOUT_ONE.split())
"""With one of these, the name is about a password (PASSWORD_FILE) or about something else (FIRST_PASS, BYPASS)."""


@lru_cache(maxsize=4096)
def is_password_name(name: str) -> bool:
    words = re.findall("[A-Z]+", _KEY.sub("APIKEY", name.upper())) if len(name) <= _LONGEST else []
    found = [match for word in words if (match := _PASSWORD.fullmatch(word))]
    around = [*words, *(part for match in found for part in match.groups())]
    return bool(found) and _OTHER_MEANINGS.isdisjoint(around)


def is_ordinary_word(name: str) -> bool:
    """Whether a password's name is also a likely name of a field."""
    return name.lstrip("&").upper() in ("PASS", "PW", "SECRET", "TOKEN")


def password_names(upper: str) -> Iterator[str]:
    """The words of a text in capitals that are such names."""
    parts = [part for part in _PARTS if part in upper]
    lines = (line for line in upper.split("\n") if any(part in line for part in parts)) if parts else ()
    return (word for line in lines for word in _WORD.findall(line) if is_password_name(word))
