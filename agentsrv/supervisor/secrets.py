"""Masks secrets by their value."""

import html
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import quote

import msgspec

from agentsrv.project import tokens
from agentsrv.project.config import Config, variables_in
from agentsrv.project.folder import Project
from agentsrv.protocol import Call, Failure
from agentsrv.state import AgentState
from fexlang.engines import url_passwords
from fexlang.values import plain

MASK = "****"
Mask = Callable[[str], str]

_TOKENS = tokens.PATTERN, tokens.PATTERN.upper()
_TOKEN_LENGTH = 73
_SHORTEST_IN_ANY_CASE = 8
"""A shorter one in other letters is more likely some ordinary word."""
_CONNECTION_PASSWORD = re.compile(r"(CONNECTION_ATTRIBUTES\s[^/]{0,500}/(?!/)[^,\n]{0,500},).*", re.IGNORECASE)


class Secrets:
    """A set of values that does not change. Whatever looks like one of the server's tokens is masked too."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        # The log is kept in lines, so each line of a secret is one.
        self._values = frozenset(line for value in values for line in value.splitlines() if line.strip())
        longest_first = sorted({each for value in self._values for each in _spellings(value)}, key=len, reverse=True)
        self._encoded = [each.encode(errors="replace") for each in longest_first]
        self.longest = max([_TOKEN_LENGTH, *map(len, self._encoded)])
        """In bytes."""
        self._pattern = re.compile("|".join([*_TOKENS, *map(re.escape, longest_first)]))

    @classmethod
    def of(cls, config: Config) -> "Secrets":
        return cls([*_passwords(config), os.environ.get(tokens.VARIABLE, "").strip()])

    def plus(self, *values: str) -> "Secrets":
        return self if self._values.issuperset(values) else Secrets([*self._values, *values])

    def beyond(self, other: "Secrets") -> tuple[str, ...]:
        return tuple(self._values - other._values)

    def mask(self, text: str) -> str:
        return self._pattern.sub(MASK, text)

    def are_in(self, data: bytes) -> bool:
        # Many times quicker than the one pattern.
        return any(each in data for each in self._encoded) or any(re.search(each.encode(), data) for each in _TOKENS)

    def mask_lines(self, lines: list[str]) -> list[str]:
        # Nearly all lines are clean, and one search through them all is much quicker than one for each.
        return [self.mask(line) for line in lines] if self._pattern.search("\n".join(lines)) else lines

    def mask_source(self, text: str) -> str:
        """A procedure's text, in which a password may stand that no run has declared yet."""
        found = [password for line in text.splitlines() for password in url_passwords(line)]
        return self.plus(*found).mask(_CONNECTION_PASSWORD.sub(rf"\1{MASK}", text))

    def mask_failure(self, failure: Failure) -> Failure:
        return msgspec.structs.replace(failure, message=self.mask(failure.message))

    def mask_call(self, call: Call) -> Call:
        """The very same call, if it holds no secret."""
        text = call.text and self.mask(call.text)
        given = {name: plain(value) for name, value in call.parameters.items()}
        masked = {name: self.mask(value) for name, value in given.items()}
        is_clean = (text, masked) == (call.text, given)
        return call if is_clean else msgspec.structs.replace(call, text=text, parameters=masked)

    def held_by(self, state: AgentState) -> list[str]:
        texts = list(_texts(msgspec.to_builtins(state))) if self._values else []
        return [value for value in self._values if any(value in text for text in texts)]


def password_variables(project: Project) -> tuple[str, ...]:
    """The environment variables from which the configuration takes a password, part of one, or a URL with one."""
    passwords = _passwords(project.config)
    values = {name: os.environ.get(name, "") for name in variables_in(project.root)} if passwords else {}
    return tuple(
        name
        for name, value in values.items()
        if value and (any(url_passwords(value)) or any(value in password for password in passwords))
    )


def _passwords(config: Config) -> list[str]:
    return [password for text in _texts(msgspec.to_builtins(config)) for password in url_passwords(text)]


def _spellings(value: str) -> set[str]:
    """As our messages, literals, URLs and data formats write it. A name, as of a label, is shown in capitals."""
    return {
        value,
        *(value.replace(sign, sign * 2) for sign in "'\"\\"),
        repr(value)[1:-1],
        repr(value + '"')[1:-2],
        json.dumps(value, ensure_ascii=False)[1:-1],
        html.escape(value),
        html.escape(value, quote=False),
        quote(value, safe="", errors="replace"),
        *((value.upper(), value.lower()) if len(value) >= _SHORTEST_IN_ANY_CASE else ()),
    }


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
