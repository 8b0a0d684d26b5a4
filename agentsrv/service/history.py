"""Reads the store into the objects that clients see. All of it blocks, and so runs on a thread."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from sqlalchemy import Connection, Row

from agentsrv import api, result_rows
from agentsrv.project.folder import Project
from agentsrv.protocol import Outcome, Status, StepState
from agentsrv.result_rows import Layout
from agentsrv.service import conversion
from agentsrv.service.run_days import day_in
from agentsrv.store import browsing, listing, logs, runs
from agentsrv.store.database import database_of
from agentsrv.store.result_files import ResultFile, is_guarded, size_of
from fexlang.errors import Code, FexError

_ALIKE: dict[Status | None, tuple[Status, ...]] = {
    Status.RUNNING: (Status.WAITING,),
    Status.FAILED: (Status.TIMED_OUT, Status.INTERRUPTED),
}
_MOST_PROGRESS_RUNS = 50
_MOST_OUTPUT_CHARACTERS = 1 << 20
_CLOSING_LINE = 10**15
"""An id beyond those of all stored lines, which JavaScript still holds exactly."""

_LOG_PAGE_CHARACTERS = 1 << 18
"""Small, since the server holds a page for each client that has stopped reading."""


class History:
    def __init__(self, project: Project, unrecorded: Mapping[int, Outcome]) -> None:
        self._project = project
        self._unrecorded = unrecorded

    def run(self, connection: Connection, run: api.RunRef, *, output: bool = True) -> api.Run:
        return self.described(connection, [find_run(connection, run)], api.MOST_OUTPUT_LINES * output)[0]

    def has_ended(self, connection: Connection, run: int) -> bool:
        return self._has_ended(runs.get(connection, run))

    def page(self, connection: Connection, request: api.ListRuns) -> api.RunPage:
        since, until = (moment.timestamp() if moment else None for moment in (request.since, request.until))
        newest = partial(
            listing.newest,
            connection,
            limit=request.limit + 1,
            before=request.before,
            procedure=request.procedure and request.procedure.removesuffix(".fex"),
            agent=request.agent and request.agent.lower(),
            parent=request.parent,
            top_only=not request.all,
            day=day_in(request.day) if request.day else None,
            conditions=listing.matching(request.search, request.value, since, until),
            from_id=0 if since is None else listing.first_since(connection, since),
        )
        statuses = [request.status, *(_ALIKE.get(request.status, ()) if request.alike else ())]
        by_id = {row.id: row for status in statuses for row in newest(status=status)}
        rows = [by_id[number] for number in sorted(by_id, reverse=True)]
        found = self.described(connection, rows[: request.limit], api.MOST_LISTED_OUTPUT_LINES * request.output)
        return api.RunPage(found, found[-1].id if len(rows) > request.limit else None)

    def children(self, connection: Connection, request: api.ListChildren) -> api.ChildPage:
        parent = find_run(connection, request.run).id
        step = request.step and _stored_step(connection, parent, request.step.lower())
        band, _, number = request.after.partition("-")
        before, found = int(number) if number else None, list[tuple[str, Row[Any]]]()
        for name in ("other",) if band == "other" else ("failed", "other"):
            if (left := request.limit + 1 - len(found)) > 0:
                rows = browsing.children(
                    connection, parent, step, request.value, failed=name == "failed", before=before, limit=left
                )
                # A run that has failed between the two queries is missed until the next look; none is given twice.
                found += ((name, row) for row in rows)
            before = None
        page = found[: request.limit]
        shown = self.described(connection, [row for _, row in page])
        return api.ChildPage(
            [api.Child(run, bool(row.has_children)) for run, (_, row) in zip(shown, page, strict=True)],
            f"{page[-1][0]}-{page[-1][1].id}" if len(found) > request.limit else None,
        )

    def lineage(self, connection: Connection, run: api.RunRef) -> api.Lineage:
        line = [find_run(connection, run)]
        while line[-1].parent is not None:
            line.append(runs.get(connection, line[-1].parent))
        resumes = browsing.resumes_of(connection, line[0])
        return api.Lineage(self.described(connection, line[:0:-1]), self.described(connection, resumes))

    def log(self, connection: Connection, run: int, request: api.ReadLog) -> api.LogPage:
        # The status is read first: no line is added after a run has ended.
        row = runs.get(connection, run)
        ended = self._has_ended(row)
        fragments, more = logs.page_of_tree(
            connection, row, after=request.after, limit=api.MOST_LOG_LINES, size=_LOG_PAGE_CHARACTERS
        )
        lines = [line for fragment in fragments for line in conversion.log_lines(fragment)]
        if ended and not more:
            lines += (line for line in _unlogged_error(connection, row) if line.id > request.after)
        progress = _iterating_steps(connection, row.top) if request.progress and not ended else []
        return api.LogPage(lines, lines[-1].id if lines else request.after, more, ended and not more, progress)

    def results(self, connection: Connection, request: api.ListResults) -> list[api.Result]:
        """List the results whose files are still there. The offset and the limit count only those."""

        def present() -> Iterator[api.Result]:
            for row in browsing.results_of(connection, find_run(connection, request.run)):
                with suppress(FileNotFoundError):
                    size, layout = size_of(self._project.absolute(row.path)), Layout.of(row.media_type)
                    yield api.Result(row.run, row.name, layout.media_type, size, layout.has_titles, layout.delimiter)

        return list(islice(islice(present(), request.offset, None), request.limit))

    def result_file(self, connection: Connection, request: api.ReadResult, as_admin: bool) -> ResultFile:
        """The run's own result of that name, or else its one descendant's."""
        owner = find_run(connection, request.run)
        run, row = owner.id, logs.result(connection, owner.id, request.name)
        if row is None:
            known = list(browsing.results_of(connection, owner))
            row = known[api.choose_result(run, request.name, [(each.run, each.name) for each in known])]
        path = self._project.absolute(row.path)
        if os.path.islink(path) or not os.path.isfile(path):
            raise FexError(Code.NOT_FOUND, f"the file of the result {row.name} of run {row.run} has been removed")
        if is_guarded(path) and not as_admin:
            raise FexError(
                Code.NOT_ALLOWED, f"the result {row.name} holds a password or token: it needs the role admin"
            )
        return ResultFile(row.name, path, Layout.of(row.media_type), database_of(connection).keys)

    def _has_ended(self, row: Row[Any]) -> bool:
        return row.ended is not None or row.id in self._unrecorded

    def described(self, connection: Connection, rows: Sequence[Row[Any]], most_lines: int = 0) -> list[api.Run]:
        steps = logs.steps_of(connection, [row.id for row in rows])
        found = []
        for row in rows:
            outcome = self._unrecorded.get(row.id) or conversion.outcome_of(row)
            found.append(conversion.run_of(row, outcome, steps[row.id], *self._output(connection, row, most_lines)))
        return found

    def _output(self, connection: Connection, run: Row[Any], most_lines: int) -> tuple[list[str], bool]:
        if not most_lines:
            return [], True
        page = logs.page_of_tree(connection, run, limit=most_lines + 1, output_only=True)
        output: list[str] = []
        size = 0
        for text in self._printed(connection, page):
            size += len(text or "")
            if text is None or len(output) == most_lines or size > _MOST_OUTPUT_CHARACTERS:
                return output, True
            output.append(text)
        return output, page.more

    def _printed(self, connection: Connection, page: logs.Page) -> Iterator[str | None]:
        """Yield a page's output lines and its results' text. None stands for a result that not every role may read."""
        for row, _, lines in page.fragments:
            if row.kind == "output":
                yield from lines
            else:
                for name in lines:
                    yield from self._text_of(logs.result(connection, row.run, name))

    def _text_of(self, result: Row[Any] | None) -> Iterator[str | None]:
        if result and is_guarded(result.path):
            yield None
        elif result and result_rows.is_text(result.media_type):
            path = self._project.absolute(result.path)
            with suppress(FileNotFoundError), open(path, encoding="utf-8", errors="replace") as file:
                # A JSON file may be one line. Whatever is cut here is too long for the output anyway.
                while text := file.readline(_MOST_OUTPUT_CHARACTERS + 2):
                    yield text.removesuffix("\n")


def find_run(connection: Connection, run: api.RunRef) -> Row[Any]:
    if run != "last":
        return runs.get(connection, run)
    newest = listing.newest(connection, limit=1)
    if not newest:
        raise FexError(Code.NOT_FOUND, "nothing has been run in this project yet")
    return newest[0]


def steps(connection: Connection, run: api.RunRef) -> list[StepState]:
    number = find_run(connection, run).id
    return logs.steps_of(connection, [number])[number]


def _stored_step(connection: Connection, parent: int, path: str) -> str:
    """Give the step that a run's children have. Those stored by version 0.1 have `merge` for `load/merge`."""
    name = path.rpartition("/")[2]
    if name == path or any(step.name == name for step in steps(connection, parent)):
        return path
    return name if browsing.has_children(connection, parent, name) else path


def submitted_text(connection: Connection, run: int) -> str | None:
    """What its top run was given in place of a procedure, if that can be decrypted."""
    top = runs.get(connection, runs.get(connection, run).top)
    try:
        return runs.decrypted(database_of(connection).keys, top).call.text
    except FexError:
        return None


def search(connection: Connection, request: api.SearchLog) -> api.FoundLines:
    run = find_run(connection, request.run)
    step = request.failed_rows_of and request.failed_rows_of.lower()
    closing = [] if step else _unlogged_error(connection, run)
    stored = closing[-1].id if closing else browsing.last_line(connection, run)
    last = stored if request.before is None else min(stored, request.before - 1)
    ids = range(last, 0, -1) if request.after is None else range(request.after + 1, last + 1)
    kinds = ("warning", "error") if request.problems else ()
    found, more = browsing.find_lines(
        connection, run, request.text, kinds, ids, limit=request.limit, failed_rows_of=step
    )
    lines = [
        api.LogLine(number, row.run, datetime.fromtimestamp(row.time, UTC), row.kind, text)
        for number, row, text in found[:: ids.step]
    ]
    if not (more and ids.step > 0):
        lines += (line for line in closing if line.id in ids and request.text.lower() in line.text.lower())
    more |= len(lines) > request.limit
    lines = lines[: request.limit] if ids.step > 0 else lines[-request.limit :]
    return api.FoundLines(lines, more, lines[-1].id if more and ids.step > 0 else max(last, request.after or 0))


def _unlogged_error(connection: Connection, run: Row[Any]) -> list[api.LogLine]:
    """Give a step's child its error as the last lines of its log. It is stored only once, by the flow of that step."""
    error = conversion.outcome_of(run).error if run.step else None
    if not error:
        return []
    texts, ended = error.lines(), datetime.fromtimestamp(run.ended, UTC)
    if browsing.find_lines(connection, run, texts[0][:1000], ("error",), range(_CLOSING_LINE, 0, -1), limit=1)[0]:
        return []
    return [api.LogLine(number, run.id, ended, "error", text) for number, text in enumerate(texts, _CLOSING_LINE)]


def _iterating_steps(connection: Connection, top: int) -> list[api.Step]:
    found = logs.steps_of(connection, runs.live_in_tree(connection, top, _MOST_PROGRESS_RUNS))
    running = [state for states in found.values() for state in states if state.status == "running"]
    return [conversion.step_of(state) for state in running if state.rows or state.rows_done or state.rows_failed]
