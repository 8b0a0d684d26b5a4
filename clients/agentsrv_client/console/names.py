"""The names that the service knows, fetched on threads so that typing never waits for them."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice

from agentsrv.protocol import Term
from agentsrv_client.client import Client
from fexlang.errors import FexError
from fexlang.nodes import FileName

_PATIENCE_SECONDS = 1.5
"""How long a menu is held back for names that are on their way."""
_MOST_AGENTS = 1000


class Names:
    """The names that an agent knew after one command. The next command gets a new one of these."""

    def __init__(self, client: Client, agent: str) -> None:
        self._client = client
        self._agent = agent
        self._fetched: dict[str, Future[list[Term]]] = {}
        self._fetch("", partial(client.terms, agent))

    def of_kind(self, kind: str) -> list[Term]:
        if kind == "agent":
            return self._agents()
        return [term for term in _awaited(self._fetched[""]) if term.kind == kind]

    def fields(self, source: FileName, kind: str) -> list[Term]:
        """A source's names of that kind: `field` for a request, or `column` for SQL."""
        return [term for term in _awaited(self.ask_for_fields(source)) if term.kind == kind]

    def ask_for_fields(self, source: FileName) -> Future[list[Term]]:
        find = partial(self._client.terms, self._agent, source.name, source.connection or None)
        return self._fetch(f"fields of {source if source.connection else source.name.upper()}", find)

    def tables(self, connections: Iterable[str], *, may_connect: bool) -> dict[str, list[Term]]:
        """The tables of each connection that has answered. Only the first call for one waits for it."""
        keys = {name: f"tables of {name.upper()}" for name in connections}
        if may_connect:
            new = [name for name, key in keys.items() if key not in self._fetched]
            asked = [self._fetch(keys[name], partial(self._client.terms, self._agent, None, name)) for name in new]
            wait(asked, _PATIENCE_SECONDS)
        fetched = {name: self._fetched.get(key) for name, key in keys.items()}
        return {name: tables.result() for name, tables in fetched.items() if tables and tables.done()}

    def _agents(self) -> list[Term]:
        def listed() -> list[Term]:
            return [Term("command", each.name, each.state) for each in islice(self._client.agents(), _MOST_AGENTS)]

        return _awaited(self._fetch("agents", listed))

    def _fetch(self, key: str, find: Callable[[], list[Term]]) -> Future[list[Term]]:
        if key not in self._fetched:
            self._fetched[key] = Future()
            # A pool's threads would hold up leaving the console.
            threading.Thread(target=_fill, args=(self._fetched[key], find), daemon=True).start()
        return self._fetched[key]


def _fill(names: Future[list[Term]], find: Callable[[], list[Term]]) -> None:
    try:
        names.set_result(find())
    except (FexError, RuntimeError):  # the command will meet the same fault, or else the client has been closed
        names.set_result([])


def _awaited(names: Future[list[Term]]) -> list[Term]:
    try:
        return names.result(_PATIENCE_SECONDS)
    except TimeoutError:
        return []
