"""What runs say while they work: log lines, the states of their steps, and their results."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, bindparam, select

from agentsrv.protocol import LogKind, StepState
from agentsrv.store.database import Prepared, Transaction, to_json
from agentsrv.store.schema import Id, log, results, runs, steps

_ADD_LINE = Prepared(log.insert(), "run", "top", "time", "kind", "text")
_REMOVE_STEP = Prepared(steps.delete().where(steps.c.run == bindparam("run"), steps.c.number == bindparam("number")))
_ADD_STEP = Prepared(steps.insert(), "run", "number", "state")

_root = select(bindparam("run", type_=Id).label("id")).cte("family", recursive=True)
FAMILY = select(_root.union_all(select(runs.c.id).where(runs.c.parent == _root.c.id)))
"""The ids of the run given as the parameter `run` and of all its descendants."""

_LINES = (
    select(log.c.id, log.c.run, log.c.time, log.c.kind, log.c.text)
    .where(log.c.id > bindparam("after"))
    .order_by(log.c.id)
    .limit(bindparam("limit"))
)
_TREES = {True: _LINES.where(log.c.top == bindparam("run")), False: _LINES.where(log.c.run.in_(FAMILY))}
_OUTPUTS = {key: lines.where(log.c.kind.in_(["output", "result"])) for key, lines in _TREES.items()}
_STEPS = (
    select(steps.c.run, steps.c.state)
    .where(steps.c.run.in_(bindparam("runs", expanding=True)))
    .order_by(steps.c.run, steps.c.number)
)
_decode_step = msgspec.json.Decoder(StepState).decode


def append(transaction: Transaction, run: int, top: int, kind: LogKind, lines: Iterable[str]) -> None:
    now = time.time()
    transaction.run_many(_ADD_LINE, [{"run": run, "top": top, "time": now, "kind": kind, "text": t} for t in lines])


def lines(
    connection: Connection, run: Row[Any], *, after: int = 0, limit: int, output_only: bool = False
) -> Sequence[Any]:
    """The lines of a run and its descendants, in order."""
    query = (_OUTPUTS if output_only else _TREES)[run.parent is None]
    return connection.execute(query, {"run": run.id, "after": after, "limit": limit}).all()


def save_steps(transaction: Transaction, run: int, states: Mapping[int, StepState]) -> None:
    rows = [{"run": run, "number": number, "state": to_json(state)} for number, state in states.items()]
    transaction.run_many(_REMOVE_STEP, rows)
    transaction.run_many(_ADD_STEP, rows)


def steps_of(connection: Connection, run_ids: Sequence[int]) -> dict[int, list[StepState]]:
    found: dict[int, list[StepState]] = {run: [] for run in run_ids}
    for run, state in connection.execute(_STEPS, {"runs": run_ids}):
        found[run].append(_decode_step(state))
    return found


def publish(transaction: Transaction, run: int, name: str, path: str, media_type: str) -> str:
    """Record a result and return its name, which gets a number if the run has another file of that name."""
    query = select(results.c.name, results.c.path).where(
        results.c.run == run, results.c.name.startswith(name, autoescape=True)
    )
    taken = {row.name: row.path for row in transaction.execute(query)}
    if taken.get(name) == path:
        return name
    unique, number = name, 1
    while unique in taken:
        unique = f"{name}-{(number := number + 1)}"
    row = {"run": run, "name": unique, "path": path, "media_type": media_type, "published": time.time()}
    transaction.execute(results.insert(), row)
    return unique


def results_of(connection: Connection, run: int) -> Sequence[Row[Any]]:
    """The results of a run and its descendants."""
    query = select(results).where(results.c.run.in_(FAMILY)).order_by(results.c.run, results.c.published)
    return connection.execute(query, {"run": run}).all()


def result(connection: Connection, run: int, name: str) -> Row[Any] | None:
    return connection.execute(select(results).where(results.c.run == run, results.c.name == name)).first()
