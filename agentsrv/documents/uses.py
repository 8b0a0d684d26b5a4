"""Picks out of the commands' descriptions what they call, read and write."""

from collections.abc import Iterable, Iterator

from fexlang.checking.commands import CHECKS
from fexlang.checking.facts import Fact, SqlText, Use

OF_DATA = ("TABLE", "MATCH", "DEFINE", "FILTER", "JOIN", "MODIFY", "SQL", "CREATE", "DROP", "WORK")
"""The commands that may read or write data. Only EX may call a procedure."""


def uses_among(facts: Iterable[Fact]) -> Iterator[Use]:
    for fact in facts:
        if isinstance(fact, Use):
            yield fact
        elif isinstance(fact, SqlText):
            from fexlang.checking.sql import sql_uses

            yield from sql_uses(fact)


def command_uses(word: str, text: str) -> list[Use]:
    """List what a command uses. It raises the error that stops the parser."""
    return list(uses_among(CHECKS[word](text)))
