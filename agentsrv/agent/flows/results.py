"""RESULTS, RESULT ROWS and RESULT FILES."""

import pickle
import tempfile
from array import array
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct, structs

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.flows.context import Context
from agentsrv.flow.host import Batch, Done
from agentsrv.messages import Mask
from agentsrv.state import Hold
from fexlang.flows.nodes import RunProcedure, Step
from fexlang.nodes import FileName
from fexlang.values import plain

_RUN_TITLES = (
    *("ROW_NUMBER/I11", "RUN_ID/I18", "RUN_STATUS/A11V", "RUN_RC/I11", "RUN_ERROR/A255V", "RUN_MS/I11"),
    *("ROWS_READ/I18", "ROWS_WRITTEN/I18", "ROWS_REJECTED/I18"),
)
_COUNTERS = ("rows_read", "rows_written", "rows_rejected")


class _Ended(Struct):
    number: int
    source: str
    """The path of the file that holds its rows."""
    first_row: int
    columns: tuple[str, ...]
    rows: Hold | None
    files: tuple[str, ...]


class Results:
    """Collects a step's results in a work file. Memory holds only where each run's record starts, in any order."""

    def __init__(self, context: Context, step: Step, sample: Hold | None) -> None:
        self._context = context
        self._step = step
        self._returning = step.action.returning_globals if isinstance(step.action, RunProcedure) else ()
        self._sources = {sample.path: sample} if sample else {}
        # Without a name, so that no returned secret outlasts the process.
        self._spool = tempfile.TemporaryFile(dir=context.run.work.path)  # noqa: SIM115
        self._starts = array("q")
        """By row number, from 1; -1 for a row that has not ended."""

    async def add(self, batch: Batch, done: Done) -> None:
        self._sources.setdefault(batch.rows.path, structs.replace(batch.rows, rows=None))
        error = done.error.lines()[0] if done.error else ""
        if error and not self._step.starts_child:  # a child's comes masked
            answer = await self._context.run.link.demand(Mask({"error": error}))
            error = (answer.values or {})["error"]
        figures = (
            batch.number,
            done.run or self._context.run.id,
            done.status,
            done.return_code,
            error,
            done.milliseconds,
        )
        columns = (
            *map(str, figures),
            *(str(done.counters.get(name, 0)) for name in _COUNTERS),
            *(plain(done.globals.get(name, "")).rstrip(" ") for name in self._returning),
        )
        rows = done.holds.get("OUTROWS") if done.succeeded else None
        first_row = batch.rows.rows[0] if batch.rows.rows else 0
        self._starts.extend([-1] * (batch.number - len(self._starts)))
        self._starts[batch.number - 1] = self._spool.tell()
        pickle.dump(_Ended(batch.number, batch.rows.path, first_row, columns, rows, done.files), self._spool)

    async def finish(self) -> dict[str, Hold]:
        with self._spool:
            return await self._context.with_data(self._build)

    def _build(self, frame: Frame) -> dict[str, Hold]:
        from agentsrv.data import rows
        from agentsrv.data.targets.writing import csv_of

        agent, step, holds = frame.agent, self._step, {}
        if step.results:
            holds[step.results] = self._runs(agent)
        if step.result_rows:
            returned = (in_own_format(ended.rows, agent) for ended in self._ended() if ended.rows)
            are_counted = {ended.rows.is_counted for ended in self._ended() if ended.rows}
            hold = rows.concatenate(returned, agent) if are_counted else rows.hold_rows(_RUN_TITLES[:1], (), agent)
            holds[step.result_rows] = structs.replace(hold, is_counted=all(are_counted))
        if step.result_files:
            files = ((str(ended.number), path) for ended in self._ended() for path in ended.files)
            holds[step.result_files] = rows.hold_rows(("ROW_NUMBER/I11", "PATH/A4096V"), files, agent)
        for name, hold in holds.items():
            agent.publish(name, csv_of(hold, agent), "text/csv", shown=False)
        return holds

    def _runs(self, agent: Agent) -> Hold:
        from agentsrv.data import rows

        titles = (*_RUN_TITLES, *(name.lstrip("&") for name in self._returning))
        parts = []
        for (source, group), (_, again) in zip(self._by_source(), self._by_source(), strict=True):
            figures = rows.hold_rows(titles, (ended.columns for ended in group), agent)
            parts.append(rows.extend(self._sources[source], (ended.first_row for ended in again), figures, agent))
        if parts:
            return parts[0] if len(parts) == 1 else rows.concatenate(parts, agent)
        figures = rows.hold_rows(titles, (), agent)
        return next((rows.extend(source, (), figures, agent) for source in self._sources.values()), figures)

    def _by_source(self) -> Iterator[tuple[str, Iterator[_Ended]]]:
        return groupby(self._ended(), lambda ended: ended.source)

    def _ended(self) -> Iterator[_Ended]:
        for start in self._starts:
            if start >= 0:
                self._spool.seek(start)
                yield pickle.load(self._spool)


def in_own_format(hold: Hold, agent: Agent) -> Hold:
    """Give a HOLD file's rows as a work file of our own format. It changes the agent, which must be a step's branch."""
    from agentsrv.data.connectors.holds import SUFFIX, is_parquet_work_file
    from agentsrv.data.selection import select_rows

    if is_parquet_work_file(hold, agent.project, [SUFFIX]):
        return hold
    agent.state = structs.replace(agent.state, holds={"OUTROWS": hold}, filedefs={}, defines={}, joins={}, filters={})
    return select_rows(FileName("OUTROWS"), agent)[0]
