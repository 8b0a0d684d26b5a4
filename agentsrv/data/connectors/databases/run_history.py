"""ETLLOG and ETLSTATS: the run history, which only the supervisor may read, as sources."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from sqlalchemy import types
from sqlglot import exp

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn
from agentsrv.data.connectors.engines.generic.types import Types
from agentsrv.data.connectors.engines.spool import Spool
from agentsrv.data.core.duckdb_session import execute, sql_of
from agentsrv.data.core.relation import Column, select_list
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.predicates import bare_column
from agentsrv.messages import HistoryLimit
from fexlang.formats import Kind, parse_format
from fexlang.history import HISTORY_FIELDS
from fexlang.synonyms.model import Field, Segment, Synonym

_IDS = {"JOBNAME": "run", "S_REQ_ID": "run", "RUN_ID": "run", "TOP_RUN_ID": "top", "PARENT_RUN_ID": "parent"}
_TIMES = {"DATE": "time", "LOGGED": "time", "STAT_SBM_T": "submitted", "STAT_STRT_T": "started", "STAT_END_T": "ended"}
_TEXTS = {"REQ_NAME": "procedure", "S_REQ_NAME": "procedure", "RUN_STATUS": "status", "KIND": "kind"}
_CLOCK_CHANGE, _DAY = 2 * 3600, 24 * 3600
_MOST_VALUES = 100
_LOWER, _UPPER = (exp.GT, exp.GTE), (exp.LT, exp.LTE)


class HistorySource(Source):
    """The rows of ETLLOG or ETLSTATS, oldest first."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        fields = [Field(field, parse_format(format), missing=True) for field, format in HISTORY_FIELDS[name].items()]
        super().__init__(Synonym(name, "HISTORY", (Segment(name, tuple(fields)),)), workspace, described=True)
        self._limits: tuple[HistoryLimit, ...] = ()

    def expect(self, tests: Sequence[Sql], indexes: Mapping[str, int], limit: int | None = None) -> None:
        columns = {name.upper(): self.columns[index] for name, index in indexes.items()}
        self._limits = tuple(_limits(tests, columns, self.workspace))

    def select(self, needed: list[int], numbered: bool) -> str:
        name = self.synonym.label
        spool = self.workspace.reading.once(("history", name, self._limits), self._fetch)
        values = [FetchedColumn(index, types.Text(), Types()).value(self.columns[index], name) for index in needed]
        return f"SELECT {select_list(needed, values, 'row_number() OVER ()' if numbered else '')} FROM {spool.table}"

    def _fetch(self) -> Spool:
        path, rows = self.workspace.work_file(".rows"), 0
        self.workspace.reading.scratch.append(str(path))
        with open(path, "wb") as file:
            for page in self.workspace.history(self.synonym.label, self._limits):
                file.write(page)
                rows += page.count(b"\n")
        return Spool(str(path), len(self.columns), rows)


def _limits(tests: Iterable[Sql], columns: Mapping[str, Column], workspace: Workspace) -> Iterator[HistoryLimit]:
    """Turn a request's tests into limits for the store. `columns` has each name that they may use, in capitals."""
    # The request still applies its tests to what comes back, so the limits may be too wide, but never too narrow.
    for test in filter(None, map(_but_for_missing, tests)):
        if isinstance(test, exp.And):
            yield from _limits(test.flatten(), columns, workspace)
        if not isinstance(test, (exp.EQ, exp.In, exp.Like, *_LOWER, *_UPPER)) or test.args.get("negate"):
            continue
        by_day = isinstance(test.this, exp.Cast) and test.this.is_type("DATE")
        name = bare_column(test.this.this if by_day else test.this, {key: each.format for key, each in columns.items()})
        values = test.expressions if isinstance(test, exp.In) else [test.expression]
        if not name or not 0 < len(values) <= _MOST_VALUES:
            continue
        column, texts = columns[name], [each.name for each in values if isinstance(each, exp.Literal)]
        is_text, equals = column.format.kind is Kind.TEXT, isinstance(test, exp.EQ | exp.In)
        if column.name in _TIMES and not (is_text and by_day):
            moments = [_day(each) if is_text else _moment(each, workspace) for each in values]
            if len(known := [each for each in moments if each is not None]) == len(values):
                last = max(known) + _DAY * (is_text or by_day)
                yield _range(_TIMES[column.name], test, min(known) - _CLOCK_CHANGE, last + _CLOCK_CHANGE)
        elif by_day or len(texts) < len(values):
            continue
        elif column.name in _TEXTS and equals and all(text.isprintable() for text in texts):
            yield HistoryLimit(_TEXTS[column.name], holding=tuple(text.strip(" ") for text in texts))
        elif column.name in _IDS and (equals or not is_text) and all(re.fullmatch("[0-9]{1,18}", x) for x in texts):
            yield _range(_IDS[column.name], test, min(map(int, texts)), max(map(int, texts)))


def _but_for_missing(test: Sql) -> Sql | None:
    """The test without its `OR field IS MISSING`, since missing values are always sent. None for any other OR."""
    test = test.unnest()
    if not isinstance(test, exp.Or):
        return test
    first, second = test.this.unnest(), test.expression.unnest()
    missing = isinstance(second, exp.Is) and isinstance(second.expression, exp.Null) and not second.args.get("negate")
    return first if missing and second.this == first.this else None


def _range(column: str, test: Sql, least: float, most: float) -> HistoryLimit:
    return HistoryLimit(column, None if isinstance(test, _UPPER) else least, None if isinstance(test, _LOWER) else most)


def _day(value: Sql) -> float | None:
    """The start of the day that a text begins with, as a timestamp."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, exp.Literal) and re.match("[0-9]{4}/[0-9]{2}/[0-9]{2}", value.name):
            return datetime.strptime(value.name[:10], "%Y/%m/%d").timestamp()
    return None


def _moment(value: Sql, workspace: Workspace) -> float | None:
    if value.find(exp.Column, exp.Rand):
        return None
    moment = execute(workspace, f"SELECT TRY_CAST({sql_of(value)} AS TIMESTAMP)").value()
    with suppress(ValueError, OverflowError, OSError):
        return moment.timestamp() if isinstance(moment, datetime) else None
    return None
