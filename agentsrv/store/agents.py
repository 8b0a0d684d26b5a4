"""Named agents between their runs."""

import shutil
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row, bindparam, exists, select

from agentsrv.state import AgentState
from agentsrv.store import locks, runs
from agentsrv.store.database import Prepared, Transaction, to_json
from agentsrv.store.schema import agents
from agentsrv.store.schema import runs as run_table
from fexlang.errors import Code, FexError, suggestion

_THIS_AGENT = agents.c.name == bindparam("agent")
_ADD = Prepared(agents.insert(), "name", "last_run")
_USE = Prepared(agents.update().where(_THIS_AGENT), "last_run")
_SAVE = Prepared(agents.update().where(_THIS_AGENT), "state", "secrets")
_ALL = select(agents, exists().where(runs.LIVE, run_table.c.agent == agents.c.name).label("busy"))
_ONE = _ALL.where(_THIS_AGENT)


class Saved(Struct, frozen=True):
    name: str
    last_run: int
    busy: bool = False
    state: AgentState | None = None
    """None until a first run has ended."""
    secrets: tuple[str, ...] = ()


def claim(transaction: Transaction, name: str, run: int) -> Saved | None:
    """The agent, made if it is new, once it is this run's turn."""
    if locks.take(transaction, "agent", name, run) is not None:
        return None
    saved = find(transaction.connection, name)
    transaction.run(_USE if saved else _ADD, {"agent": name, "name": name, "last_run": run})
    return saved or Saved(name, run)


def save(transaction: Transaction, name: str, state: AgentState, secrets: list[str]) -> None:
    transaction.run(_SAVE, {"agent": name, "state": to_json(state), "secrets": to_json(secrets)})


def find(connection: Connection, name: str) -> Saved | None:
    row = connection.execute(_ONE, {"agent": name}).first()
    return _saved(row) if row else None


def get(connection: Connection, name: str) -> Saved:
    saved = find(connection, name)
    if saved is None:
        hint = suggestion(name, connection.scalars(select(agents.c.name).limit(1000)).all())
        raise FexError(Code.NOT_FOUND, f"there is no agent {name}{hint}")
    return saved


def page(connection: Connection, after: str, limit: int) -> list[Saved]:
    query = _ALL.where(agents.c.name > after).order_by(agents.c.name).limit(limit)
    return [_saved(row) for row in connection.execute(query)]


def drop(transaction: Transaction, name: str) -> None:
    runs.recover(transaction)
    if get(transaction.connection, name).busy:
        raise FexError(Code.WRONG_STATE, f"the agent {name} has a run that has not ended; wait for it, or cancel it")
    transaction.execute(agents.delete().where(_THIS_AGENT), {"agent": name})
    # Inside the transaction, where no new agent of that name can begin to use the folder.
    shutil.rmtree(transaction.project.agent_folder(name), ignore_errors=True)


def _saved(row: Row[Any]) -> Saved:
    if row.state is None:
        return Saved(row.name, row.last_run, row.busy)
    state = msgspec.json.decode(row.state, type=AgentState)
    return Saved(row.name, row.last_run, row.busy, state, tuple(msgspec.json.decode(row.secrets)))
