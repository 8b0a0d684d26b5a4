"""The rows of ETLLOG and ETLSTATS, a page at a time."""

import getpass
import re
from datetime import datetime
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, and_, func, or_, select

from agentsrv.messages import HistoryLimit, ReadHistory
from agentsrv.store import logs
from agentsrv.store.schema import log, runs
from fexlang.history import HISTORY_FIELDS

_PAGE_ROWS = 2000
_ERROR_CODE = re.compile(r"\((FOC\d+)\)")


def page(connection: Connection, request: ReadHistory) -> tuple[bytes, int]:
    """The next rows, each a JSON array on a line of its own, and the last one's id."""
    synonym, after = request.synonym, request.after
    found = (_lines if synonym == "ETLLOG" else _runs)(connection, request, getpass.getuser())
    records = [[values[name] for name in HISTORY_FIELDS[synonym]] for values in found.values()]
    return msgspec.json.Encoder().encode_lines(records), max(found, default=after)


def _within(limit: HistoryLimit, column: ColumnElement[Any]) -> ColumnElement[bool]:
    tests = [or_(*(column.contains(text, autoescape=True) for text in limit.holding))] if limit.holding else []
    tests += [] if limit.least is None else [column >= limit.least]
    tests += [] if limit.most is None else [column <= limit.most]
    return or_(and_(*tests), column.is_(None)) if getattr(column, "nullable", True) else and_(*tests)


def _lines(connection: Connection, request: ReadHistory, user: str) -> dict[int, dict[str, object]]:
    conditions = [
        _within(limit, log.c[limit.column])
        if limit.column in log.c
        else log.c.run.in_(select(runs.c.id).where(_within(limit, runs.c[limit.column])))
        for limit in request.limits
    ]
    found = logs.page_of_all(connection, *conditions, after=request.after, limit=_PAGE_ROWS)
    return {
        number: _line(row, number, text, user)
        for row, first, lines in found.fragments
        for number, text in enumerate(lines, first)
    }


def _runs(connection: Connection, request: ReadHistory, user: str) -> dict[int, dict[str, object]]:
    query = select(*(column for column in runs.c if column.name != "plan")).where(runs.c.id > request.after)
    columns = {**runs.c, "run": runs.c.id, "top": func.coalesce(runs.c.top, runs.c.id)}
    query = query.where(*(_within(limit, columns[limit.column]) for limit in request.limits))
    return {row.id: _run(row, user) for row in connection.execute(query.order_by(runs.c.id).limit(_PAGE_ROWS))}


def _line(row: Row[Any], number: int, text: str, user: str) -> dict[str, object]:
    application, _, name = row.procedure.rpartition("/")
    code = _ERROR_CODE.search(text) if row.kind in ("error", "warning") else None
    return {
        "DATE": datetime.fromtimestamp(row.time).strftime("%Y/%m/%d %H:%M:%S"),
        "USER": user,
        "JOBNAME": row.run,
        "APPNAME": application,
        "REQ_NAME": name,
        "COUNTER": number,
        "MESSAGE": text,
        "MSGCODE": code and code[1],
        "RUN_ID": row.run,
        "TOP_RUN_ID": row.top,
        "LOGGED": _moment(row.time),
        "KIND": row.kind,
    }


def _run(row: Row[Any], user: str) -> dict[str, object]:
    application, _, name = row.procedure.rpartition("/")
    counters = msgspec.json.decode(row.counters or "{}")
    return {
        "S_REQ_ID": row.id,
        "S_USERID": user,
        "S_APPNAME": application,
        "S_REQ_NAME": name,
        "STAT_SBM_T": _moment(row.submitted),
        "STAT_STRT_T": _moment(row.started),
        "STAT_END_T": _moment(row.ended),
        "REQ_RC": row.return_code,
        "RUN_ID": row.id,
        "PARENT_RUN_ID": row.parent,
        "TOP_RUN_ID": row.top or row.id,
        "RUN_STATUS": row.status,
        "RUN_ERROR": msgspec.json.decode(row.error)["message"] if row.error else None,
        "AGENT": row.agent,
        "STEP": row.step,
        "ROW_NUMBER": row.row,
        "RUN_MS": round((row.ended - row.started) * 1000) if row.started and row.ended else None,
        **{name.upper(): counters.get(name, 0) for name in ("rows_read", "rows_written", "rows_rejected")},
    }


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds).isoformat(timespec="milliseconds")
