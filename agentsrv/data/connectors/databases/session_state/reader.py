"""What each engine must tell of a session, and the little that can be told of an engine that we do not know."""

import re
from typing import TYPE_CHECKING, NamedTuple

from fexlang.sql_text import code_of

if TYPE_CHECKING:
    from agentsrv.data.connectors.databases.drivers import Driver

_SETTING = re.compile(r"\s*(USE|(?:ALTER\s+SESSION\s+)?SET\s+(?:CURRENT\s+)?\w+)", re.IGNORECASE)


class Found(NamedTuple):
    """One thing in which a session differs from a new one."""

    make: str | None
    """SQL that gives another session the same, if there is any."""
    undo: str
    """SQL that takes it away, if there is any."""
    word: str
    """What a statement calls it."""
    version: str = ""
    """Changes with the contents of a temporary table, where the engine shows that."""
    is_lock: bool = False


class Reader:
    """Finds what one session holds. This one goes by the statements alone, and knows only their settings."""

    def __init__(self, driver: "Driver") -> None:
        self.driver = driver
        self.from_text: dict[str, Found] = {}
        """What the engine cannot list."""

    def before(self, statement: str) -> bool:
        """Prepare for a statement, and tell whether it may change the session."""
        return bool(_SETTING.match(code_of(statement)))

    def after(self, statement: str) -> None:
        """Take note of a statement that has succeeded."""
        if found := _SETTING.match(code_of(statement)):
            words = found[1].upper().split()
            self.from_text[f"the setting {words[-1]}"] = Found(statement, "", words[-1])

    def read(self) -> dict[str, Found]:
        """What the session holds now, by the names that messages give it, in an order in which it can be made."""
        return dict(self.from_text)
