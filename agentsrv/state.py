"""An agent's state: one plain value, which is all that a named agent or a resumed flow needs stored.

Paths here are relative to the project folder when they lie inside it, so that a project can be moved.
"""

from typing import Any

from msgspec import Struct, structs

from fexlang.values import Value


class FileDef(Struct, frozen=True, omit_defaults=True):
    path: str
    append: bool = False
    record_length: int = 0
    fixed: bool = False


class Hold(Struct, frozen=True, omit_defaults=True):
    """A HOLD file with its synonym. In a work folder the file never changes: holding again makes a new one."""

    path: str
    master: str
    access: str = ""
    rows: tuple[int, int] | None = None
    """The first row (from 0) and the number of rows, where only part of the file is meant."""


class AgentState(Struct, omit_defaults=True):
    """Every field is an immutable value or a dict of them, which `copy` and `merge` rely on."""

    globals: dict[str, Value] = {}
    """By name, with its `&&`."""
    defaulted: dict[str, bool] = {}
    """The globals that only a -DEFAULT has set; true for those that it hid."""
    console_locals: dict[str, Value] = {}
    settings: dict[str, str] = {}
    """Those that were SET, by their usual name."""
    filedefs: dict[str, FileDef] = {}
    """By name in capitals, as are the dicts below."""
    holds: dict[str, Hold] = {}
    path: tuple[str, ...] | None = None
    """The application path, once APP PATH has changed it."""
    mapped_applications: dict[str, str] = {}
    hold_data_application: str = ""
    hold_synonym_application: str = ""
    defines: dict[str, tuple[Value, ...]] = {}
    """The text of the DEFINE FILE commands in force, for each file."""
    functions: dict[str, Value] = {}
    joins: dict[str, Value] = {}
    connections: dict[str, Value] = {}

    def copy(self) -> "AgentState":
        fields: list[Any] = [dict(field) if isinstance(field, dict) else field for field in structs.astuple(self)]
        return AgentState(*fields)

    def merge(self, before: "AgentState", after: "AgentState") -> None:
        """Make here the changes that turned `before` into `after`, leaving other changes alone."""
        for name in self.__struct_fields__:
            old, new = getattr(before, name), getattr(after, name)
            if old == new:
                continue
            if not isinstance(new, dict):
                setattr(self, name, new)
                continue
            own = getattr(self, name)
            for key in old.keys() - new.keys():
                own.pop(key, None)
            own.update({key: value for key, value in new.items() if old.get(key) != value})
