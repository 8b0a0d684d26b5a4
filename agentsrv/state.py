"""An agent's state: one plain value, which is all that a named agent or a resumed flow needs stored.

Paths here are relative to the project folder when they lie inside it, so that a project can be moved.
"""

from typing import Any

from msgspec import Struct, structs

from fexlang.values import Value


class Boundary(Struct, frozen=True, array_like=True):
    """A folder that a path must stay under, because of the outside text that came through `origin`."""

    origin: str
    folder: str


PathLimit = tuple[Boundary, ...]
"""It is empty for a path that the author spelt. See `agentsrv.project.path_limits`."""


class FileDef(Struct, frozen=True, omit_defaults=True):
    path: str
    append: bool = False
    record_length: int = 0
    fixed: bool = False
    limit: PathLimit = ()
    is_pattern: bool = False
    """Whether the author wrote `*` or `?` in the path, so that it may stand for several files."""
    varying: str = ""
    """V or VB, if that is its RECFM."""


class Hold(Struct, frozen=True, omit_defaults=True):
    """A HOLD file with its synonym. In a work folder the file never changes: holding again makes a new one."""

    path: str
    master: str
    access: str = ""
    rows: tuple[int, int] | None = None
    """The first row (from 0) and the number of rows, where only part of the file is meant."""
    limit: PathLimit = ()
    is_pattern: bool = False
    is_counted: bool = False
    """Whether its rows were made of rows that this top run has counted as read."""


class Bookmark(Struct, frozen=True):
    """A file that a console's command left open, for the next one to go on with."""

    use: str
    position: int
    noclose: bool
    filedef: FileDef | None


class Statement(Struct, frozen=True, omit_defaults=True):
    """SQL for a connection; with no engine, over synonyms."""

    text: Value
    engine: str = ""
    connection: str = ""


class Filter(Struct, frozen=True, omit_defaults=True):
    file: str
    name: str
    command: Value
    """The FILTER FILE that declares it."""
    on: bool = False

    @property
    def key(self) -> str:
        return f"{self.file} {self.name}"


class SessionItem(Struct, frozen=True):
    """A setting or a temporary object that SQL has given a database session."""

    connection: str
    name: str
    """As a message shows it, such as `the setting search_path`."""
    statement: str | None
    """SQL that makes it again. It is empty if the item is back at its default, and None if no SQL can make it."""
    serial: int
    """Tells this change from any other."""
    place: str
    """The file and line of the command that made or changed it."""
    path: str
    """Where that command's procedure stands in its top run."""


class AgentState(Struct, omit_defaults=True):
    """An agent's state. Every field is an immutable value or a dict of them, which the methods rely on."""

    globals: dict[str, Value] = {}
    """By name, with its `&&`."""
    defaulted: dict[str, bool] = {}
    """The globals that only a -DEFAULT has set; true for those that it hid."""
    console_locals: dict[str, Value] = {}
    console_defaulted: dict[str, bool] = {}
    console_files: dict[str, Bookmark] = {}
    console_figures: dict[str, int] = {}
    """&LINES, &RETCODE and the like, as a console's last command left them."""
    settings: dict[str, str] = {}
    """Those that were SET, by their usual name."""
    setting_origins: dict[str, str] = {}
    """For each setting that holds text from outside, the variable through which it came."""
    filedefs: dict[str, FileDef] = {}
    """By name in capitals, as are the dicts below."""
    holds: dict[str, Hold] = {}
    path: tuple[str, ...] | None = None
    """The application path, once APP PATH has changed it."""
    mapped_applications: dict[str, str] = {}
    application_limits: dict[str, PathLimit] = {}
    """Those of the mapped applications whose folders came from outside."""
    hold_data_application: str = ""
    hold_synonym_application: str = ""
    defines: dict[str, tuple[Value, ...]] = {}
    """The text of the DEFINE FILE commands in force, for each file."""
    functions: dict[str, Value] = {}
    joins: dict[str, Value] = {}
    filters: dict[str, Filter] = {}
    connections: dict[str, str] = {}
    """The URLs that ENGINE commands have declared, by engine and name, as are their settings."""
    connection_files: dict[str, FileDef] = {}
    """The file of each declared SQLite connection whose path holds outside text."""
    engine_settings: dict[str, str] = {}
    statements: dict[str, Statement] = {}
    """Those that SQL PREPARE has named. A HOLD file of the same name hides one."""
    session_items: dict[str, SessionItem] = {}
    """What the run's database sessions hold. A named agent does not keep these."""
    profile: str | None = None
    """The profile that a named agent began with; empty for none. None if an earlier release stored it."""

    def copy(self) -> "AgentState":
        fields: list[Any] = [dict(field) if isinstance(field, dict) else field for field in structs.astuple(self)]
        return AgentState(*fields)

    def changes_since(self, before: "AgentState") -> "Changes":
        changes = Changes(AgentState())
        for name in self.__struct_fields__:
            old, new = getattr(before, name), getattr(self, name)
            if old is new or old == new:
                continue
            if isinstance(new, dict):
                changes.reset[name] = old.keys() - new.keys()
                new = {key: value for key, value in new.items() if old.get(key) != value}
            else:
                changes.reset[name] = set()
            setattr(changes.values, name, new)
        return changes

    def apply(self, changes: "Changes") -> None:
        for name, removed in changes.reset.items():
            own, new = getattr(self, name), getattr(changes.values, name)
            if isinstance(own, dict):
                for key in removed:
                    own.pop(key, None)
                own.update(new)
            else:
                setattr(self, name, new)


class Changes(Struct):
    """What one step did to a state. Steps that run side by side each apply theirs, and leave the others' alone."""

    values: AgentState
    reset: dict[str, set[str]] = {}
    """Each field that changed, with the keys that it lost."""

    @classmethod
    def setting(cls, variables: dict[str, Value], holds: dict[str, Hold] | None = None) -> "Changes":
        reset = {"globals": set[str](), "holds": set[str](), "defaulted": set(variables)}
        return cls(AgentState(globals=variables, holds=holds or {}), reset)

    def add(self, later: "Changes") -> None:
        self.values.apply(later)
        for name, removed in later.reset.items():
            self.reset.setdefault(name, set()).update(removed)
