"""Masks a secret in what was stored before any run had declared it."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, Row, select

from agentsrv.protocol import Failure, StepState
from agentsrv.store import given_values
from agentsrv.store.database import Transaction, to_json
from agentsrv.store.logs import FAMILY
from agentsrv.store.schema import datasets, log, outbox, results, runs, steps
from fexlang.secrets import Secrets

_PAGE_ROWS = 200


def mask_work(transaction: Transaction, journal: int, secrets: Secrets, until: float) -> None:
    """Mask secrets in the logs, steps and records of a journal's top runs. Lines after `until` are masked already."""
    for top in transaction.execute(select(runs.c.id).where(runs.c.journal == journal)).scalars().all():
        _mask_log(transaction, top, secrets, until)
        _mask_steps(transaction, top, secrets)
        _mask_errors(transaction, top, secrets)
        for column in (outbox.c.text, datasets.c.name):
            _mask_column(transaction, column, top, secrets)
        _mask_given_values(transaction, top, secrets)


def results_until(connection: Connection, journal: int, until: float) -> Sequence[Row[Any]]:
    tops = select(runs.c.id).where(runs.c.journal == journal)
    return connection.execute(select(results).where(results.c.top.in_(tops), results.c.published <= until)).all()


def move_result(transaction: Transaction, run: int, old: str, new: str) -> None:
    transaction.execute(results.update().where(results.c.run == run, results.c.path == old).values(path=new))


def _mask_log(transaction: Transaction, top: int, secrets: Secrets, until: float) -> None:
    # A line of the kind `result` is the name by which its result is found.
    query = select(log.c.id, log.c.lines).where(log.c.top == top, log.c.time <= until, log.c.kind != "result")
    last = 0
    while page := transaction.execute(query.where(log.c.id > last).order_by(log.c.id).limit(_PAGE_ROWS)).all():
        for last, stored in page:
            lines = msgspec.json.decode(stored, type=list[str])
            if (masked := secrets.mask_lines(lines)) != lines:
                transaction.execute(log.update().where(log.c.id == last).values(lines=to_json(masked)))
                transaction.erase_replaced_rows()


def _mask_steps(transaction: Transaction, top: int, secrets: Secrets) -> None:
    for run, number, stored in transaction.execute(select(steps).where(steps.c.run.in_(FAMILY)), {"run": top}).all():
        step = msgspec.json.decode(stored, type=StepState)
        masked = msgspec.structs.replace(step, note=secrets.mask(step.note), text=secrets.mask(step.text))
        if masked != step:
            this_step = steps.c.run == run, steps.c.number == number
            transaction.execute(steps.update().where(*this_step).values(state=to_json(masked)))
            transaction.erase_replaced_rows()


def _mask_errors(transaction: Transaction, top: int, secrets: Secrets) -> None:
    query = select(runs.c.id, runs.c.error).where(runs.c.id.in_(FAMILY), runs.c.error.is_not(None))
    for run, stored in transaction.execute(query, {"run": top}).all():
        failure = msgspec.json.decode(stored, type=Failure)
        if (message := secrets.mask(failure.message)) != failure.message:
            masked = msgspec.structs.replace(failure, message=message)
            transaction.execute(runs.update().where(runs.c.id == run).values(error=to_json(masked)))
            transaction.erase_replaced_rows()


def _mask_given_values(transaction: Transaction, top: int, secrets: Secrets) -> None:
    for column in (runs.c.parameters, runs.c.row_values):
        query = select(runs.c.id, column).where(runs.c.id.in_(FAMILY), column.is_not(None))
        with transaction.execute(query, {"run": top}) as rows:
            found = ((run, given_values.decoded(stored)) for run, stored in rows)
            changes = [(run, new) for run, old in found if (new := given_values.masked(old, secrets)) is not old]
        for run, values in changes:
            transaction.execute(runs.update().where(runs.c.id == run).values({column: to_json(values)}))
            transaction.erase_replaced_rows()


def _mask_column(transaction: Transaction, column: Column[str], top: int, secrets: Secrets) -> None:
    table = column.table
    for row, stored in transaction.execute(
        select(table.c.id, column).where(table.c.run.in_(FAMILY)), {"run": top}
    ).all():
        if (masked := secrets.mask(stored)) != stored:
            transaction.execute(table.update().where(table.c.id == row).values({column: masked}))
            transaction.erase_replaced_rows()
