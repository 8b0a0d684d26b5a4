"""Masks secrets by their value."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

import msgspec

from agentsrv.project import tokens
from agentsrv.project.config import Config
from agentsrv.protocol import Failure
from agentsrv.state import AgentState
from fexlang.engines import url_passwords

MASK = "****"
Mask = Callable[[str], str]

_CONNECTION_PASSWORD = re.compile(r"(CONNECTION_ATTRIBUTES\s[^/]{0,500}/(?!/)[^,\n]{0,500},).*", re.IGNORECASE)


class Secrets:
    """A set of values that does not change. Whatever looks like one of the server's tokens is masked too."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        # The log is kept in lines, so each line of a secret is one.
        self._values = frozenset(line for value in values for line in value.splitlines() if line.strip())
        longest_first = sorted(self._values, key=len, reverse=True)
        self._pattern = re.compile("|".join([tokens.PATTERN, *map(re.escape, longest_first)]))

    @classmethod
    def of(cls, config: Config) -> "Secrets":
        found = [password for text in _texts(msgspec.to_builtins(config)) for password in url_passwords(text)]
        return cls([*found, os.environ.get(tokens.VARIABLE, "").strip()])

    def plus(self, *values: str) -> "Secrets":
        return self if self._values.issuperset(values) else Secrets([*self._values, *values])

    def beyond(self, other: "Secrets") -> tuple[str, ...]:
        return tuple(self._values - other._values)

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def mask_lines(self, lines: list[str]) -> list[str]:
        # Nearly all lines are clean, and one search through them all is much quicker than one for each.
        return [self.mask(line) for line in lines] if self._pattern.search("\n".join(lines)) else lines

    def mask_source(self, text: str) -> str:
        """A procedure's text, in which a password may stand that no run has declared yet."""
        found = [password for line in text.splitlines() for password in url_passwords(line)]
        return self.plus(*found).mask(_CONNECTION_PASSWORD.sub(rf"\1{MASK}", text))

    def mask_failure(self, failure: Failure) -> Failure:
        return msgspec.structs.replace(failure, message=self.mask(failure.message))

    def held_by(self, state: AgentState) -> list[str]:
        texts = list(_texts(msgspec.to_builtins(state))) if self._values else []
        return [value for value in self._values if any(value in text for text in texts)]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
