"""The words that start a stacked command, and what is said of those that we do not run."""

import re
from collections.abc import Iterable

from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import shortened

FOCUS_COMMANDS = frozenset(
    {"GRAPH", "MAINTAIN", "COMPOUND", "XCOMPOUND", "USE"}
    | {"REBUILD", "LET", "RETYPE", "REPLOT", "OFFLINE", "ONLINE", "DYNAM", "STATE"}
)
"""Any of these that has no implementation is refused by name, and is not taken for a misspelling."""

# The rest of a line that has strayed from a connection's declaration may be its password.
_AFTER_NAME = re.compile(r"(?<=\w)[:,/].*")
_OTHER_STARTS = ("PROCESS", "-SET", "-TYPE", "-IF", "-GOTO", "-RUN", "-INCLUDE")
_HABITS = {
    "#": "a comment starts with -*",
    "--": "a comment starts with -*",
    "SELECT": "write SQL before a query, and END after it",
    "RUN": "EX runs a procedure, and -RUN the stacked commands",
}
"""From other languages."""


def refusal(word: str, implemented: Iterable[str]) -> FexError:
    """The error for a first word that is none of `implemented`."""
    if word in FOCUS_COMMANDS:
        return FexError(Code.NOT_SUPPORTED, f"{word} is not supported")
    word = _AFTER_NAME.sub("", word)
    hint = f"; {_HABITS[word]}" if word in _HABITS else suggestion(word, [*implemented, *_OTHER_STARTS])
    return FexError(Code.COMMAND_NOT_RECOGNISED, f"there is no command {shortened(word)}{hint}")
