"""Carries out a pending truncation in the turn of its target's load."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from msgspec import structs

from agentsrv.data.connectors.databases.connections import connection_of, find_connection
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.core.truncations import Truncation
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.files import FileTarget
from agentsrv.data.loads.once import empty
from agentsrv.data.loads.target import Target, TargetNeeds
from agentsrv.data.sources.lookup import find
from fexlang.connectors import ENGINES
from fexlang.errors import FexError

# The command may have failed for its syntax, so it is not parsed.
_LOAD = re.compile(
    r"""\b(?:TABLE\s+LOAD|INTO(?:\s+FILE)?|MODIFY\s+FILE)\s+'?(?P<name>[^\s'(;]+)'?(?:\s+IN\s+'?(?P<connection>\w+))?""",
    re.IGNORECASE,
)


def turn_to_load(target: Target, needs: TargetNeeds, workspace: Workspace) -> AbstractContextManager[None]:
    """The target's `turn`, at whose start it is emptied if a TRUNCATE has asked for that."""
    if not workspace.truncations.pending:
        return target.turn(needs)
    return _file_turn(target, needs) if isinstance(target, FileTarget) else _table_turn(target, needs, workspace)


@contextmanager
def _file_turn(target: FileTarget, needs: TargetNeeds) -> Iterator[None]:
    truncations = target.workspace.truncations
    own = truncations.of_file(target.path)
    if own is None:
        with target.turn(needs):
            yield
        return
    own.load_has_failed = True  # until it has succeeded
    with target.turn(structs.replace(needs, drops_old_rows=True)):
        with own.blamed():
            empty(target, target.workspace)
        yield
    truncations.pending.remove(own)


@contextmanager
def _table_turn(target: Target, needs: TargetNeeds, workspace: Workspace) -> Iterator[None]:
    # Loads into files need no SQLAlchemy.
    from agentsrv.data.connectors.databases.pending_truncations import dependencies_if_any
    from agentsrv.data.loads.tables import TableTarget
    from agentsrv.data.loads.truncating.tables import pending_tables

    assert isinstance(target, TableTarget)
    dependencies, connection = dependencies_if_any(target.session, target.table_name), target.session.connection
    due = [
        each
        for each in pending_tables(workspace)
        if dependencies
        and (each.is_of(dependencies) or (dependencies.is_tied_to(each.dependencies) and not each.load_has_failed))
    ]
    for each in reversed(pending_tables(workspace)):
        due += each.earlier_ties(workspace) if each in due else []
    # Another connection cannot share the transaction, and would wait for it.
    apart = [each for each in due if each.connection.url != connection.url and not each.is_of(dependencies)]
    workspace.truncations.commit_alone(workspace, lambda each: each in apart)
    due = [each for each in pending_tables(workspace) if each in due and each not in apart]
    try:
        with target.turn(structs.replace(needs, keeps_out="writers") if due else needs):
            for each in due:
                if each.is_of(dependencies):
                    each.table = target.table_name  # as this connection names it
                each.carry_out(connection, workspace)
            yield
    except BaseException:
        for each in reversed(due):  # a connection that is lost reports no rollback
            each.take_back(workspace)
        raise


def note_failed_load(command: str, workspace: Workspace) -> None:
    """If the failed command was to load a target, keep that target's truncation from ever committing alone."""
    if load := _LOAD.search(command):
        with suppress(FexError):
            for each in _truncations_of(load["name"], load["connection"], workspace):
                each.load_has_failed = True


def _truncations_of(name: str, connection_name: str | None, workspace: Workspace) -> list[Truncation]:
    synonym = None
    if not connection_name:
        found = find(name, workspace)
        if not (found.synonym or found.path):  # SQL writes `app.name`, perhaps in quotes
            found = find(name.replace('"', "").replace(".", "/"), workspace)
        synonym = found.synonym
        if not (synonym and synonym.suffix in ENGINES):
            return list(filter(None, [workspace.truncations.of_file(found.path)]))
    from agentsrv.data.connectors.databases.pending_truncations import dependencies_if_any
    from agentsrv.data.loads.truncating.tables import pending_tables

    connection = connection_of(synonym, workspace) if synonym else find_connection(workspace, connection_name or "")
    table = connection.engine.table_name_of(synonym) if synonym else connection.engine.table_name(name)
    pending = pending_tables(workspace)
    try:
        with connected(workspace, connection) as session:
            dependencies = dependencies_if_any(session, table)
    except FexError:  # the load may have failed for the same reason
        return [each for each in pending if each.table.name.lower() == table.name.lower()]
    return [each for each in pending if each.is_of(dependencies)]
