"""Makes sure that all who use a store have the same project folder, and not a copy.

The store names files in that folder. And from a copy, the supervisors of the original would look dead.
"""

import socket
import time

from sqlalchemy import Connection

from agentsrv.project.folder import Project
from agentsrv.store import liveness, workers
from agentsrv.store.database import Database
from agentsrv.store.postgresql import lease
from fexlang.errors import Code, FexError

_PATIENCE_SECONDS = 2.0
"""A supervisor that has just been killed has lost its file lock a moment before its connection."""


def check_folder(database: Database, owner: str) -> None:
    """Refuse a project folder in which the other supervisors' files, and their locks on them, cannot be seen."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while fault := database.read(lambda connection: _fault(connection, database.project, owner)):
        if time.monotonic() > deadline:
            raise FexError(Code.BAD_CONFIGURATION, fault)
        time.sleep(_PATIENCE_SECONDS / 10)


def _fault(connection: Connection, project: Project, owner: str) -> str:
    others = [
        (host, liveness.is_locked(project, other)) for other, host in lease.connected(connection) if other != owner
    ]
    if not others:
        return ""
    known = workers.identity(connection) if project.config.cluster.broker else None
    if known and known[1] != str(project.root):
        return f"every host must have the project folder at one path: {known[1]}, not {project.root}"
    for host, is_locked in others:
        if is_locked is None:
            return f"{project.root} is not the folder that {host} has; all who use one store must share it"
    # One lock is proof enough, and the store may not know yet that another's host has died.
    witnesses = [(host, is_locked) for host, is_locked in others if host != socket.gethostname()] or others
    if any(is_locked for _, is_locked in witnesses):
        return ""
    return (
        f"a file lock that {witnesses[0][0]} holds in {project.root} is not seen here: "
        "this is a copy of the folder, which needs a store of its own, "
        "or it is mounted without locks that hold between hosts"
    )
