"""Named agents between their runs. A state that holds a secret is encrypted."""

import shutil
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row, bindparam, exists, select

from agentsrv.project.keys import Keys
from agentsrv.project.secrets import texts_in
from agentsrv.state import AgentState, FileDef, Hold
from agentsrv.store import encryption, locks, runs
from agentsrv.store.database import Prepared, Transaction, to_json
from agentsrv.store.schema import agents
from agentsrv.store.schema import runs as run_table
from fexlang.errors import Code, FexError, suggestion
from fexlang.secrets import Mask, Secrets
from fexlang.values import plain

_THIS_AGENT = agents.c.name == bindparam("agent")
_ADD = Prepared(agents.insert(), "name", "last_run")
_USE = Prepared(agents.update().where(_THIS_AGENT), "last_run")
_SAVE = Prepared(agents.update().where(_THIS_AGENT), "state", "encrypted")
_STORED = select(agents.c.state, agents.c.encrypted.is_(None)).where(_THIS_AGENT, agents.c.state.is_not(None))
_ALL = select(agents, exists().where(runs.LIVE, run_table.c.agent == agents.c.name).label("busy"))
_ONE = _ALL.where(_THIS_AGENT)


class Saved(Struct, frozen=True):
    name: str
    last_run: int
    busy: bool = False
    state: AgentState | None = None
    """None until a first run has ended."""
    secrets: tuple[str, ...] = ()
    encrypted: bytes | None = None
    """While there is this, `state` has only what a listing shows, and there are no `secrets`."""

    def decrypted(self, keys: Keys) -> "Saved":
        if self.encrypted is None:
            return self
        whole = encryption.decrypt(keys, self.encrypted, f"the state of the agent {self.name}")
        state, secrets = msgspec.json.decode(whole, type=tuple[AgentState, tuple[str, ...]])
        return Saved(self.name, self.last_run, self.busy, state, secrets)


def claim(transaction: Transaction, name: str, run: int) -> Saved | None:
    """Lock a named agent for a run and return it, made if it is new. None if it is not yet this run's turn."""
    if locks.take(transaction, "agent", name, run) is not None:
        return None
    saved = find(transaction.connection, name)
    transaction.run(_USE if saved else _ADD, {"agent": name, "name": name, "last_run": run})
    return saved.decrypted(transaction.keys) if saved else Saved(name, run)


def save(transaction: Transaction, name: str, state: AgentState, secrets: Secrets) -> None:
    values = columns_of(transaction.keys, state, secrets)
    if (secrets or values["encrypted"]) and transaction.database.is_local:
        for earlier, was_clear in transaction.execute(_STORED, {"agent": name}).all():
            if (was_clear and values["encrypted"]) or secrets.found_in(earlier):
                _erase_earlier_states(transaction, name)
    transaction.run(_SAVE, {"agent": name, **values})


def columns_of(keys: Keys, state: AgentState, secrets: Secrets) -> dict[str, object]:
    # A value's pieces are apart in the structure, and a secret may lie across them.
    variables = map(plain, (*state.globals.values(), *state.console_locals.values()))
    held = sorted(secrets.found_in("\n".join([*texts_in(state), *variables])))
    if not held:
        return {"state": to_json(state), "encrypted": None}
    listed = _listed(state, Secrets(held).mask)
    return {"state": to_json(listed), "encrypted": encryption.encrypt(keys, msgspec.json.encode((state, held)))}


def _listed(state: AgentState, mask: Mask) -> AgentState:
    return AgentState(
        globals={name: mask(plain(value)) for name, value in state.globals.items()},
        settings={name: mask(value) for name, value in state.settings.items()},
        filedefs={name: FileDef(mask(filedef.path)) for name, filedef in state.filedefs.items()},
        holds={name: Hold(mask(hold.path), "") for name, hold in state.holds.items()},
    )


def _erase_earlier_states(transaction: Transaction, name: str) -> None:
    """Erase an agent's earlier states, which may have held a value that is now known as a secret.

    The table is written anew: SQLite zeroes a deleted row, but not the copies that moving it left in other pages.
    """
    transaction.run(_SAVE, {"agent": name, "state": None, "encrypted": None})
    rows = [row._asdict() for row in transaction.execute(select(agents))]
    transaction.execute(agents.delete())
    transaction.execute(agents.insert(), rows)
    transaction.erase_replaced_rows()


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
    return Saved(row.name, row.last_run, row.busy, state, encrypted=row.encrypted)
