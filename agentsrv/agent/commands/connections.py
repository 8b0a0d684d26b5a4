"""`? CONNECTIONS`, which lists the connections and the locations, and with TEST tries each."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from agentsrv.agent.agent import Agent
from agentsrv.data.connectors.databases.connections import LOCAL, Connection, known_connections
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.locations import storage_of
from agentsrv.project.files import file_error
from agentsrv.project.locations import WEB_SCHEMES, Site
from fexlang.columns import in_columns
from fexlang.engines import url_passwords
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import in_force


class _Named(NamedTuple):
    name: str
    kind: str
    url: str
    test: Callable[[], str]
    """Gives the result, or raises what is wrong."""

    @property
    def address(self) -> str:
        """The URL without its secrets. Any of its parameters may be one."""
        start, mark, _ = in_force().mask(self.url).partition("?")
        return start + (mark and "?...")


def list_connections(name: str, agent: Agent, *, tests: bool) -> None:
    known = [
        *(
            _Named(each.name, "connection", each.url, partial(_connect, each, agent))
            for each in known_connections(agent)
        ),
        *(
            _Named(each.name, "location", each.url, partial(_reach, each, agent))
            for each in agent.project.sites.values()
        ),
    ]
    agent.hide(*(password for each in known for password in url_passwords(each.url)))
    chosen = [each for each in known if name.upper() in ("", each.name.upper())]
    if not chosen:
        hint = suggestion(name, (each.name for each in known))
        raise FexError(Code.CONNECTION_ERROR, f"there is no connection or location {name}{hint}")
    if not tests:
        rows = [(each.name, each.kind, each.address) for each in chosen]
        agent.log("output", in_columns([("NAME", "KIND", "ADDRESS"), *rows]))
        return
    width, failed = max(len(each.name) for each in chosen), []
    for each in chosen:
        try:
            result = each.test()
        except FexError as error:
            result = f"failed: {' '.join(error.message.split())}"
            failed.append(each.name)
        agent.log("output", [f"{each.name:{width}}  {each.kind:10}  {result}"])
    if failed:
        raise FexError(Code.CONNECTION_ERROR, f"{', '.join(failed)} cannot be used")


def _connect(connection: Connection, agent: Agent) -> str:
    # Connecting would make the file, and so hide a mistyped path.
    if connection.name != LOCAL and (file := connection.engine.absent_file(connection.url, agent.project)):
        raise FexError(Code.CONNECTION_ERROR, f"there is no file {file} yet; its first use would make an empty one")
    with connected(agent, connection):
        return "ok"


def _reach(site: Site, agent: Agent) -> str:
    path = agent.finder.path(f"{site.name}:")
    try:
        if site.folder:
            os.scandir(path).close()
        elif site.scheme not in WEB_SCHEMES:
            storage_of(path).list(path, agent)
        elif storage_of(path).stat(path, agent) is None:
            return "ok, but its own URL has no page, so the server may not have checked the credentials"
    except OSError as error:
        raise file_error("reach" if site.scheme in WEB_SCHEMES else "list", "its folder", error) from None
    return "ok"
