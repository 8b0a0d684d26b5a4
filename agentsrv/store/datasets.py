"""The tables and files that each top run's tree has read and written. They are kept only for lineage events."""

import posixpath
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, func, select

from agentsrv.messages import Dataset
from agentsrv.store.database import Transaction
from agentsrv.store.schema import datasets

_MOST_FILES = 200
"""Beyond so many inputs, or outputs, a file counts as its folder: a fan-out may have a file for each row."""
_MOST = 1000


def add(transaction: Transaction, top: int, dataset: Dataset) -> None:
    own = (datasets.c.run == top) & (datasets.c.is_written == dataset.is_written)
    count = transaction.execute(select(func.count()).where(own)).scalar_one()
    names = [dataset.name]
    if dataset.is_file and count >= _MOST_FILES:
        names.append(posixpath.dirname(dataset.name) or "/")
    known = select(datasets.c.id).where(own, datasets.c.namespace == dataset.namespace, datasets.c.name.in_(names))
    if count < _MOST and not transaction.execute(known).first():
        values = {"is_written": dataset.is_written, "namespace": dataset.namespace, "name": names[-1]}
        transaction.execute(datasets.insert().values(run=top, **values))


def of_run(connection: Connection, top: int) -> Sequence[Row[Any]]:
    return connection.execute(select(datasets).where(datasets.c.run == top).order_by(datasets.c.id)).all()
