"""Finds the connection that a name, an engine or a synonym means. Nothing is opened here."""

from typing import TYPE_CHECKING

from msgspec import Struct

from agentsrv.data.connectors.engines import LOCAL_URL, find_engine
from agentsrv.data.core.attempts import digest_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.folder import Project
from fexlang.connectors import ANY_BACKEND
from fexlang.engines import backend_in, backend_of, engine_of, url_passwords
from fexlang.errors import Code, FexError, suggestion
from fexlang.synonyms.model import LOCAL_CONNECTION, Synonym

if TYPE_CHECKING:
    from agentsrv.data.connectors.engines.generic import Engine
    from agentsrv.data.connectors.engines.generic.driver import Driver

LOCAL = "local"


class Connection(Struct, frozen=True):
    name: str
    url: str

    @property
    def backend(self) -> str:
        """SQLAlchemy's name for its engine."""
        return backend_in(self.url)

    @property
    def suffix(self) -> str:
        """FOCUS's name for its engine."""
        return engine_of(self.backend)

    @property
    def engine(self) -> "Engine":
        return find_engine(self.backend)

    def open(self, project: Project) -> "Driver":
        if project.is_test and self.url not in (LOCAL_URL, *project.config.connections.values()):
            message = f"a test reaches only what is under [test.connections], and a procedure has declared {self.name}"
            raise FexError(Code.REFUSED_IN_TEST, message)
        return self.engine.connect(self.name, self.url, project)

    def __repr__(self) -> str:
        return f"Connection({self.name!r})"


def state_key(backend: str, name: str) -> str:
    """The key of an engine's connection or setting in an agent's state, where each engine has its own."""
    return f"{backend} {name.upper()}"


def session_key(connection: Connection, workspace: Workspace) -> str:
    """Names the connection's session in an agent's state, also after its address or password has been corrected."""
    key = state_key(connection.backend, connection.name)
    if key not in workspace.state.connections:
        return key
    # A procedure may declare one name for several databases in turn.
    password = next(url_passwords(connection.url), "")
    return f"{key} {digest_of(connection.url.replace(password, ''))}"


def find_connection(workspace: Workspace, name: str = "", engine: str = "") -> Connection:
    """The connection of that name, which must be the engine's if one is given. With no name, the engine's default."""
    backend = backend_of(engine) if engine else ANY_BACKEND
    name = name.strip() or workspace.state.engine_settings.get(state_key(backend, "DEFAULT_CONNECTION"), "")
    known = known_connections(workspace)
    named = [each for each in known if not name or each.name.upper() == name.upper()]
    fitting = [each for each in named if backend in (ANY_BACKEND, each.backend)]
    if not name and len(fitting) > 1:
        # `local` is always there, so it must not make a project's one SQLite database ambiguous.
        fitting = [each for each in fitting if each.name != LOCAL]
    if len(fitting) == 1 and (name or backend != ANY_BACKEND or fitting[0].name != LOCAL):
        if file := workspace.state.connection_files.get(state_key(fitting[0].backend, fitting[0].name)):
            workspace.finder.file_of(file)  # a link may have appeared since it was declared
        return fitting[0]
    where = f"under {workspace.project.section('connections')} in agentsrv.toml"
    if name and not named:
        hint = suggestion(name, (each.name for each in known)) or f"; declare it {where}"
        message = f"there is no connection {name}{hint}"
    elif name and not fitting:
        message = f"{name} is a connection of {named[0].suffix}, not of {engine}"
    elif name:
        message = f"{' and '.join(each.suffix for each in fitting)} each have a connection {name}; rename one"
    elif len(fitting) > 1:
        names = ", ".join(each.name for each in fitting)
        message = f"{engine} has several connections ({names}); choose one with ENGINE {engine} SET DEFAULT_CONNECTION"
    else:
        message = f"{engine} has no connection; declare one {where}"
    raise FexError(Code.CONNECTION_ERROR, message)


def named_connection(workspace: Workspace, name: str) -> Connection:
    """The connection after an IN. A name that has come out blank must not stand for a default."""
    if not name.strip():
        raise FexError(Code.CONNECTION_ERROR, "the connection's name after IN is blank")
    return find_connection(workspace, name)


def connection_of(synonym: Synonym, workspace: Workspace) -> Connection:
    name = synonym.segments[0].option("CONNECTION")
    return find_connection(workspace, "" if name.lower() == LOCAL_CONNECTION else name, synonym.suffix)


def known_connections(workspace: Workspace) -> list[Connection]:
    """All connections. One that a command declared hides the project's of that name."""
    declared = [Connection(key.partition(" ")[2], url) for key, url in workspace.state.connections.items()]
    project = {LOCAL: LOCAL_URL} | workspace.project.config.connections
    configured = {name.upper(): Connection(name, url) for name, url in project.items()}
    for connection in declared:
        configured.pop(connection.name, None)
    return [*declared, *configured.values()]


def engine_setting(connection: Connection, name: str, workspace: Workspace) -> str:
    """What ENGINE has set for the connection's engine, or else for all; empty if nothing."""
    settings = workspace.state.engine_settings
    return settings.get(state_key(connection.backend, name)) or settings.get(state_key(ANY_BACKEND, name), "")


def commits_at_end(connection: Connection, workspace: Workspace) -> bool:
    return engine_setting(connection, "AUTOCOMMIT", workspace) == "FIN"
