"""Encrypts whatever may hold a secret. Which values the old runs declared as passwords was not recorded."""

from base64 import b64encode
from collections.abc import Callable
from functools import partial
from typing import Any

from alembic import op
from msgspec import json, msgpack
from sqlalchemy import Column, LargeBinary, Row, bindparam, column, select, table, tuple_

from agentsrv.project.secrets import secrets_of
from agentsrv.state import AgentState
from agentsrv.store import agents, encryption, erasing
from agentsrv.store.database import database_of, to_json

revision = "0007"
down_revision = "0006"

_PAGE_ROWS = 200

Changes = dict[str, Any] | None


def upgrade() -> None:
    database = database_of(op.get_bind())
    encrypt, configured = partial(encryption.encrypt, database.keys), secrets_of(database.project)

    def plan(row: Row[Any]) -> Changes:
        stored = json.decode(row.plan)
        given = stored["call"].pop("text", None), stored["call"].pop("parameters", {})
        return {"plan": to_json({**stored, "encrypted": encrypt(json.encode(given))})} if any(given) else None

    def entry(row: Row[Any]) -> Changes:
        return None if _is_bare_outcome(row.entry) else {"entry": encrypt(row.entry)}

    def event(row: Row[Any]) -> Changes:
        return None if row.payload == "{}" else {"payload": b64encode(encrypt(row.payload.encode())).decode()}

    def agent(row: Row[Any]) -> Changes:
        secrets = configured.plus(*json.decode(row.secrets))
        return agents.columns_of(database.keys, json.decode(row.state, type=AgentState), secrets)

    op.add_column("agents", Column("encrypted", LargeBinary))
    _rewrite("runs", ["id"], ["plan"], plan)
    _rewrite("journal", ["journal", "position"], ["entry"], entry)
    _rewrite("events", ["id"], ["payload"], event)
    _rewrite("agents", ["name"], ["state", "secrets", "encrypted"], agent)
    op.execute("ALTER TABLE agents DROP COLUMN secrets")
    _rewrite("placements", ["run"], ["parcel"], lambda row: {"parcel": encrypt(row.parcel)})
    _rewrite("placements", ["run"], ["reply"], lambda row: {"reply": encrypt(row.reply)})
    erasing.mark_as_due(database.project)


def _is_bare_outcome(entry: bytes) -> bool:
    value = msgpack.decode(entry)
    return isinstance(value, dict) and value.keys() <= {"status", "counters", "sequence", "run", "milliseconds"}


def _rewrite(name: str, key_names: list[str], others: list[str], change: Callable[[Row[Any]], Changes]) -> None:
    """Change the rows in which the first of `others` is not null, a page at a time."""
    connection, rows = op.get_bind(), table(name, *map(column, key_names + others))
    key = [rows.c[each] for each in key_names]
    update = rows.update().where(*(each == bindparam(f"old_{each.name}") for each in key))
    query = first = select(rows).where(rows.c[others[0]].is_not(None)).order_by(*key).limit(_PAGE_ROWS)
    while page := connection.execute(query).all():
        changed = [
            {f"old_{each}": getattr(row, each) for each in key_names} | new for row in page if (new := change(row))
        ]
        if changed:
            connection.execute(update, changed)
        query = first.where(tuple_(*key) > tuple(page[-1][: len(key)]))
