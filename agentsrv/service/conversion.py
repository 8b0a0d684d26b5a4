"""Makes the objects that clients see, of rows of the store and of live runs. It reads nothing."""

from datetime import UTC, date, datetime
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Row

from agentsrv import api
from agentsrv.protocol import Failure, Outcome, Status, StepState
from agentsrv.state import AgentState
from agentsrv.store import agents, given_values, logs
from agentsrv.supervisor.run import SupervisedRun
from fexlang.secrets import Secrets
from fexlang.values import plain

_EXIT_STATUSES = {Status.SUCCEEDED: 0, Status.REFUSED: 75, Status.TIMED_OUT: 124, Status.CANCELLED: 130}


class _Remembered(NamedTuple):
    """What a row of the store says of a top run."""

    id: int
    procedure: str
    agent: str | None
    resumes: int | None
    submitted: float
    started: float | None
    ended: float | None
    profile: str | None
    day: str | None
    run_time: float | None
    parameters: str | None
    row_values: None = None
    parent: None = None
    step: None = None
    row: None = None
    queue: None = None
    worker: None = None
    retried_by: None = None


def remembered(run: SupervisedRun) -> api.Run | None:
    """Describe a simple top run from memory. Reading it from the store would cost more than running it did."""
    output, call, given = run.tree.output, run.call, run.given
    if output is None or run.parent or not given.day:  # an adopted run has nothing in `given`
        return None
    row = _Remembered(
        run.id,
        call.procedure,
        call.agent,
        run.tree.plan.resumes,
        run.submitted,
        run.started,
        run.ended,
        call.profile,
        given.day,
        given.run_time,
        given.parameters,
    )
    return run_of(row, run.outcome or Outcome(run.status), [], list(output), False)


def run_of(
    row: Row[Any] | _Remembered, outcome: Outcome, steps: list[StepState], output: list[str], truncated: bool
) -> api.Run:
    ended = outcome.status.ended
    return api.Run(
        id=row.id,
        parent=row.parent,
        procedure=row.procedure,
        agent=row.agent,
        step=row.step,
        row=row.row,
        resumes=row.resumes,
        status=outcome.status,
        return_code=outcome.return_code if ended else None,
        exit_status=_exit_status(outcome) if ended else None,
        error=outcome.error,
        output=output,
        output_truncated=truncated,
        submitted=datetime.fromtimestamp(row.submitted, UTC),
        started=_moment(row.started),
        ended=_moment(row.ended),
        counters=outcome.counters,
        steps=[step_of(state, outcome.status, row.ended) for state in steps],
        queue=row.queue,
        worker=row.worker,
        retried_by=row.retried_by,
        day=date.fromisoformat(row.day) if row.day else None,
        run_time=_moment(row.run_time),
        profile=row.profile,
        parameters=given_values.decoded(row.parameters),
        values=given_values.decoded(row.row_values),
    )


def agent(saved: agents.Saved, secrets: Secrets) -> api.Agent:
    mask = secrets.mask
    state = saved.state or AgentState()
    return api.Agent(
        saved.name,
        "busy" if saved.busy else "idle",
        saved.last_run,
        globals={name.removeprefix("&&"): mask(plain(value)) for name, value in state.globals.items()},
        settings={name: mask(value) for name, value in state.settings.items()},
        filedefs={name: mask(filedef.path) for name, filedef in state.filedefs.items()},
        holds={name: mask(hold.path) for name, hold in state.holds.items()},
    )


def log_lines(fragment: logs.RowLines) -> list[api.LogLine]:
    run, time, kind = fragment.row.run, datetime.fromtimestamp(fragment.row.time, UTC), fragment.row.kind
    return [api.LogLine(number, run, time, kind, text) for number, text in enumerate(fragment.lines, fragment.first)]


def outcome_of(row: Row[Any]) -> Outcome:
    error = msgspec.json.decode(row.error, type=Failure) if row.error else None
    counters = msgspec.json.decode(row.counters) if row.counters else {}
    return Outcome(Status(row.status), row.return_code, error, row.exit_status, counters)


def _exit_status(outcome: Outcome) -> int:
    # A process has only eight bits to exit with, and 256 would read as success.
    if outcome.exit_status:
        return outcome.exit_status if 0 < outcome.exit_status < 256 else 1
    return _EXIT_STATUSES.get(outcome.status, 1)


def step_of(state: StepState, run_status: Status = Status.RUNNING, run_ended: float | None = None) -> api.Step:
    """Describe a step. One that never reported its end, because its process died, ends with its run."""
    cut_off = run_status.ended and state.status == "running"
    ending: Literal["interrupted", "cancelled"] = "interrupted" if run_status is Status.INTERRUPTED else "cancelled"
    return api.Step(
        state.name,
        ending if cut_off else state.status,
        _moment(state.started),
        _moment((run_ended or state.started) if cut_off else state.ended),
        state.return_code,
        "the run ended first" if cut_off else state.note,
        state.rows,
        state.rows_done,
        state.rows_failed,
    )


def _moment(time: float | None) -> datetime | None:
    return None if time is None else datetime.fromtimestamp(time, UTC)
