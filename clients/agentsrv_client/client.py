"""The Python client."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import Any, Literal, Protocol, Self, TypeVar

from agentsrv import api
from agentsrv.data_frames import as_data_frame
from agentsrv.protocol import Status, Term
from agentsrv_client.arguments import Given, RunOrId, backfill_id, named_values, procedure_name, run_reference
from fexlang.errors import Code, FexError

T = TypeVar("T")
Row = dict[str, Any]

RECONNECT_SECONDS = 30.0
_LONG_POLL_SECONDS = 20.0


class Transport(Protocol):
    """Carries requests to a service. Several threads may use one at once."""

    def ask(self, request: api.Request[T]) -> T: ...

    def stream(self, request: api.Stream) -> Iterator[bytes]: ...

    def close(self) -> None: ...


class Client:
    """Runs procedures and reads their history.

    A request that cannot be met raises `fexlang.errors.FexError`. A run that fails raises nothing: see its `status`.
    A run is named by its `Run` or its id, and `"last"` stands for the newest top run.
    """

    def __init__(self, transport: Transport) -> None:
        if isinstance(transport, str | os.PathLike):
            raise FexError(Code.BAD_PARAMETER, "make a client with Client.connect(url, token) or Client.local(folder)")
        self.transport = transport

    @classmethod
    def local(cls, project: str | os.PathLike[str] | None = None, *, warm: bool = True) -> Self:
        """A client with a supervisor of its own, which interrupts its unfinished runs when it is closed.

        Unless `warm`, no process is started until something is run.
        """
        from agentsrv_client.local import LocalTransport

        return cls(LocalTransport(None if project is None else os.fspath(project), warm=warm))

    @classmethod
    def connect(
        cls,
        url: str,
        token: str,
        *,
        reconnect: float = RECONNECT_SECONDS,
        ca_file: str | None = None,
        verify: bool = True,
    ) -> Self:
        """A client of the server at `url`. Nothing is sent until the first request.

        After a dropped connection it tries again for `reconnect` seconds, and never starts a run twice.
        `ca_file` holds the certificates to trust for `https`, in place of the system's.
        Unless `verify`, any certificate is taken.
        """
        from agentsrv_client.http import HttpTransport

        if not isinstance(token, str):
            raise FexError(Code.TOKEN_REFUSED, "a server needs a token, as text; `agentsrv token` makes one")
        return cls(HttpTransport(url, token.strip(), reconnect=reconnect, ca_file=ca_file, verify=verify))

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(
        self,
        procedure: str | os.PathLike[str] | None = None,
        parameters: Mapping[str, Given] | None = None,
        *,
        text: str | None = None,
        agent: str | None = None,
        profile: str | None = None,
        each: str | None = None,
        parallel: int | None = None,
        single_instance: bool = False,
        timeout: float | None = None,
        queue: str | None = None,
        console: bool = False,
        replies: str | None = None,
        at: date | str | None = None,
        idempotency_key: str | None = None,
        wait: bool = True,
    ) -> api.Run:
        """Run a procedure, or `text`. Without `wait`, return as soon as the run is stored.

        `at` is the day or the time that it is for.
        The same call with the same `idempotency_key` returns the run that it first started.
        """
        request = api.SubmitRun(
            procedure=procedure_name(procedure),
            text=text,
            parameters=named_values(parameters, "parameters"),
            agent=agent,
            profile=profile,
            each=each,
            parallel=parallel,
            single_instance=single_instance,
            timeout=timeout,
            queue=queue,
            console=console,
            replies=replies,
            at=_as_text(at),
            idempotency_key=idempotency_key,
            wait=wait,
        )
        return self.transport.ask(request)

    def get(self, run: RunOrId, *, wait: bool = False, output: bool = True) -> api.Run:
        return self.transport.ask(api.GetRun(run_reference(run), wait, output))

    def runs(
        self,
        *,
        status: Status | None = None,
        procedure: str | None = None,
        agent: str | None = None,
        parent: RunOrId | None = None,
        all: bool = False,
        day: date | str | None = None,
        search: str = "",
        value: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        page_size: int = 100,
    ) -> Iterator[api.Run]:
        """Top runs, the children of `parent`, or `all` runs, newest first. Pages are fetched as they are needed."""
        parent_id = None if parent is None else self._number(parent)
        request = api.ListRuns(status, procedure, agent, parent_id, all, None, page_size, day=_as_text(day))
        request.search, request.value = search, value
        request.since, request.until = (moment and moment.astimezone() for moment in (since, until))
        while True:
            page = self.transport.ask(request)
            yield from page.runs
            if page.next is None:
                return
            request.before = page.next

    def overview(self, days: int = 7) -> api.Overview:
        """What has gone wrong in so many days and still needs attention, and what is at work."""
        return self.transport.ask(api.GetOverview(days))

    def grid(self, procedure: str, days: int = 14, until: date | None = None) -> api.Grid:
        """A procedure's runs by their day."""
        return self.transport.ask(api.GetGrid(procedure, days, until))

    def flow_map(self, procedure: str | None = None) -> api.FlowMap:
        """Which flows follow which, and the data between them: all, or those before and after one procedure."""
        return self.transport.ask(api.GetMap(procedure))

    def log(self, run: RunOrId, *, after: int = 0, follow: bool = False) -> Iterator[api.LogLine]:
        """The lines of a run and its descendants after the line `after`: so far, or with `follow` to the end."""
        for page in self.log_pages(run, after=after, follow=follow):
            yield from page.lines

    def log_pages(
        self, run: RunOrId, *, after: int = 0, follow: bool = False, progress_every: float | None = None
    ) -> Iterator[api.LogPage]:
        """Yield the log in pages. With `progress_every` (seconds), pages come that often, and tell of iterations."""
        run = self._number(run)
        wait = (progress_every or _LONG_POLL_SECONDS) if follow else 0
        while True:
            page = self.transport.ask(api.ReadLog(run, after, wait, progress_every is not None))
            yield page
            if page.ended or not (follow or page.more):
                return
            after = page.cursor

    def results(self, run: RunOrId) -> list[api.Result]:
        return self.transport.ask(api.ListResults(run_reference(run)))

    def result(self, run: RunOrId, name: str) -> Iterator[bytes]:
        """A result's content, in pieces."""
        return self.transport.stream(api.ReadResult(run_reference(run), name))

    def workbook(self, run: RunOrId, name: str) -> Iterator[bytes]:
        """A result in CSV or TAB as an XLSX workbook, in pieces."""
        return self.transport.stream(api.ReadWorkbook(run_reference(run), name))

    def rows(self, run: RunOrId, name: str | None = None, *, columns: Sequence[str] | None = None) -> Iterator[Row]:
        """A result's rows, each by column name. `name` may be left out if the run has only one result.

        Values are typed in Parquet and JSON, and text in a delimited file, which needs `columns` if it has no header.
        """
        from agentsrv_client import rows

        result = self._chosen_result(run, name)
        return rows.read(result, self.result(result.run, result.name), columns)

    def table(self, run: RunOrId, name: str | None = None, *, columns: Sequence[str] | None = None) -> Any:
        """A result as a `pyarrow.Table`, with the values that `rows` gives."""
        from agentsrv_client import rows

        result = self._chosen_result(run, name)
        return rows.read_table(result, self.result(result.run, result.name), columns)

    def data_frame(
        self,
        run: RunOrId,
        name: str | None = None,
        *,
        columns: Sequence[str] | None = None,
        library: Literal["pandas", "polars"] = "pandas",
    ) -> Any:
        """A result as a data frame of that library, which must be installed."""
        return as_data_frame(self.table(run, name, columns=columns), library)

    def cancel(self, run: RunOrId) -> api.Run:
        """Cancel a run, and return it when it has ended."""
        return self.transport.ask(api.CancelRun(run_reference(run)))

    def resume(
        self,
        run: RunOrId,
        *,
        from_steps: Sequence[str] = (),
        skip_steps: Sequence[str] = (),
        append: api.AppendChoice | None = None,
        above: api.AboveChoice | None = None,
        wait: bool = True,
    ) -> api.Run:
        """Resume a run, and return the new one. If it has succeeded, `from_steps` must say what is to run again."""
        again, skipped = ([steps] if isinstance(steps, str) else list(steps) for steps in (from_steps, skip_steps))
        return self.transport.ask(api.ResumeRun(run_reference(run), again, skipped, wait, append, above))

    def backfill(
        self,
        procedure: str | os.PathLike[str],
        first: date | str,
        last: date | str,
        *,
        parallel: int = 1,
        again: bool = False,
        dry_run: bool = False,
        profile: str | None = None,
        wait: bool = True,
    ) -> api.Backfill:
        """Run a procedure for each time that it was due in these days. One that stops raises nothing: see `status`."""
        request = api.StartBackfill(
            os.fspath(procedure), str(first), str(last), parallel, again, dry_run, profile, wait
        )
        return self.transport.ask(request)

    def get_backfill(self, backfill: api.Backfill | str) -> api.Backfill:
        return self.transport.ask(api.GetBackfill(backfill_id(backfill)))

    def cancel_backfill(self, backfill: api.Backfill | str) -> api.Backfill:
        return self.transport.ask(api.CancelBackfill(backfill_id(backfill)))

    def agents(self) -> Iterator[api.Agent]:
        after: str | None = ""
        while after is not None:
            page = self.transport.ask(api.ListAgents(after))
            yield from page.agents
            after = page.next

    def agent(self, name: str) -> api.Agent:
        return self.transport.ask(api.GetAgent(name))

    def terms(self, agent: str, source: str | None = None, connection: str | None = None) -> list[Term]:
        """The names that a command could use in an agent; with `source`, its fields; with `connection`, its tables."""
        return self.transport.ask(api.ListTerms(agent, source, connection))

    def drop_agent(self, name: str) -> None:
        self.transport.ask(api.DropAgent(name))

    def procedures(self) -> list[api.ProcedureFile]:
        return self.transport.ask(api.ListProcedures())

    def procedure(self, name: str) -> api.Procedure:
        return self.transport.ask(api.GetProcedure(name))

    def put_procedure(self, name: str, text: str) -> api.ProcedureFile:
        """Store a procedure as `app/name`. A syntax error is raised with its place, and the old text stays."""
        return self.transport.ask(api.PutProcedure(name, text))

    def delete_procedure(self, name: str) -> None:
        self.transport.ask(api.DeleteProcedure(name))

    def schedules(
        self, procedure: str | None = None, *, next: int = 5, history: int = 5, profile: str | None = None
    ) -> list[api.Schedule]:
        """All schedules, or one procedure's, each with so many of its next firings and of its past ones."""
        return self.transport.ask(api.ListSchedules(procedure, next, history, profile))

    def pause_schedule(self, procedure: str) -> None:
        self.transport.ask(api.PauseSchedule(procedure))

    def unpause_schedule(self, procedure: str) -> None:
        self.transport.ask(api.UnpauseSchedule(procedure))

    def waiting_files(self) -> list[api.WaitingFile]:
        return self.transport.ask(api.ListWaitingFiles())

    def release_files(self, run: RunOrId) -> list[api.WaitingFile]:
        return self.transport.ask(api.ReleaseFiles(run_reference(run)))

    def alerts(self, limit: int = 20) -> list[api.AlertTarget]:
        """The targets of alerts, each with so many of those that it has not got."""
        return self.transport.ask(api.ListAlerts(limit))

    def send_trial_alert(self) -> list[api.AlertTrial]:
        return self.transport.ask(api.SendTrialAlert())

    def workers(self) -> api.Cluster:
        return self.transport.ask(api.ListWorkers())

    def raise_event(self, name: str, values: Mapping[str, Given] | None = None) -> None:
        self.transport.ask(api.RaiseEvent(name, named_values(values, "values")))

    def _number(self, run: RunOrId) -> int:
        """Resolve `last` to a number, for several requests between which another run may become the last."""
        reference = run_reference(run)
        return self.get(reference, output=False).id if reference == "last" else reference

    def _chosen_result(self, run: RunOrId, name: str | None) -> api.Result:
        """Find a result. If it is not there and the run has not succeeded, the error says so."""
        from agentsrv_client import rows

        number = self._number(run)
        try:
            return rows.choose(number, self.results(number), name)
        except FexError as error:
            if error.code != Code.NOT_FOUND or (found := self.get(number, output=False)).status is Status.SUCCEEDED:
                raise
            cause = found.error.lines()[0] if found.error else "wait for it with get(run, wait=True)"
            raise FexError(error.code, f"{error.message} (its status is {found.status}: {cause})") from None


def _as_text(time: date | str | None) -> str | None:
    if isinstance(time, datetime):
        return time.isoformat(timespec="seconds")
    return None if time is None else str(time)
