"""All that a run has in its process while its own procedure waits, as a plain value."""

from msgspec import Struct, msgpack

from agentsrv.agent.dialogue.frame import Frame, Program, Reader, program_of
from agentsrv.data.core.attempts import Attempt
from agentsrv.data.core.lineage import Lineage
from agentsrv.flow.snapshots import FlowSnapshot
from agentsrv.messages import Lock
from agentsrv.project.folder import Project
from agentsrv.protocol import Failure, Outcome, Status
from agentsrv.state import AgentState, Changes
from fexlang.errors import Code, FexError, Place
from fexlang.values import Value

Text = tuple[str, tuple[int, ...]]
"""What makes a `Program`."""
Sources = dict[str, str | tuple[int, ...] | None]


class LockWait(Struct, tag=True):
    """The wait for a lock of the block's header, before the procedure's first line."""

    ticket: int
    wanted: list[Lock]
    """The one that it waits for, and those that come after it."""


class InBlock(Struct, tag=True):
    flow: FlowSnapshot


class Snapshot(Struct, kw_only=True, forbid_unknown_fields=True):
    place: LockWait | InBlock
    # The procedure.
    file: str
    folder: str | None
    text: Text
    called: tuple[str, str]
    """Its call's name and procedure, which the agent may have had to find."""
    position: str | None
    locals: dict[str, Value]
    defaulted: dict[str, bool]
    labels_passed: dict[str, int]
    command_place: Place | None
    is_echoing: bool
    block_turns: int
    locks: list[Lock]
    # The agent.
    state: Changes
    counts: dict[str, int]
    codes: dict[str, int]
    counters: Outcome
    programs_run: dict[str, Text]
    files_written: list[str]
    last_error: tuple[Failure, int] | None
    try_number: int
    attempt_counts: dict[str, int]
    attempt_notes: set[str]
    # The run.
    profile_files: tuple[str, ...]
    lineages: dict[str, tuple[set[str], Sources]]
    failed_children: dict[str, int]
    endless: set[str]
    is_resumable: bool
    work_files: int
    launches: int

    def reader(self, project: Project) -> Reader:
        folder = None if self.folder is None else project.absolute(self.folder)
        return Reader(program_of(*self.text), self.file, folder)


def can_be_stored(frame: Frame) -> bool:
    """Whether the run holds nothing that a `Snapshot` lacks."""
    agent, run = frame.agent, frame.agent.run
    return not (
        frame.stack
        or frame.reader.loops
        or agent.open_files
        or agent.unforgiven_error
        or agent.truncations.pending
        or agent.attempt.earlier_appends
        or run.uncollected
        or run.process_groups
        or run.claims.may_hold
        or run.sessions.holds_any
    )


def snapshot_of(frame: Frame, place: LockWait | InBlock) -> Snapshot:
    agent, run, reader = frame.agent, frame.agent.run, frame.reader
    agent.counters.report(counters := Outcome(Status.WAITING))
    return Snapshot(
        place=place,
        file=reader.file,
        folder=None if reader.folder is None else agent.project.relative(reader.folder),
        text=_text(reader.program),
        called=(run.call.name, run.call.procedure),
        position=frame.position,
        locals=frame.local_values(),
        defaulted=frame.defaulted,
        labels_passed=reader.passed,
        command_place=frame.command_place,
        is_echoing=frame.echoing,
        block_turns=frame.block_turns,
        locks=frame.locks,
        state=agent.state.changes_since(AgentState()),
        counts=dict(agent.counts),
        codes=agent.codes,
        counters=counters,
        programs_run={file: _text(program) for file, program in agent.programs_run.items()},
        files_written=list(agent.files_written),
        last_error=(Failure.of(agent.last_error), agent.last_error.return_code) if agent.last_error else None,
        try_number=agent.attempt.number,
        attempt_counts=agent.attempt.counts,
        attempt_notes=agent.attempt.noted,
        profile_files=run.profile_files,
        lineages={path: (each.inputs, each.sources) for path, each in run.lineages.items()},  # type: ignore[misc]
        failed_children=run.failed_children,
        endless=run.endless,
        is_resumable=run.resumable,
        work_files=run.work.count_files(),
        launches=run.launches,
    )


def restore_snapshot(frame: Frame, snapshot: Snapshot) -> None:
    agent, run = frame.agent, frame.agent.run
    run.call.name, run.call.procedure = snapshot.called
    frame.position = snapshot.position
    frame.locals.update(snapshot.locals)
    frame.defaulted = snapshot.defaulted
    frame.reader.passed = snapshot.labels_passed
    frame.command_place = snapshot.command_place
    frame.echoing = snapshot.is_echoing
    frame.block_turns = snapshot.block_turns
    frame.locks = snapshot.locks
    agent.state.apply(snapshot.state)
    agent.counts, agent.codes = snapshot.counts, snapshot.codes
    agent.counters.restore(snapshot.counters)
    agent.programs_run = {file: program_of(*text) for file, text in snapshot.programs_run.items()}
    agent.files_written = dict.fromkeys(snapshot.files_written)
    agent.last_error = snapshot.last_error[0].as_error(snapshot.last_error[1]) if snapshot.last_error else None
    agent.attempt = Attempt(agent.attempt.path, snapshot.try_number, snapshot.attempt_counts, snapshot.attempt_notes)
    run.lineages = {path: Lineage(inputs=each[0], sources=dict(each[1])) for path, each in snapshot.lineages.items()}
    run.failed_children = snapshot.failed_children
    run.endless = snapshot.endless
    run.resumable = snapshot.is_resumable
    run.work.go_on_from(snapshot.work_files)
    run.launches = snapshot.launches


def decoded(stored: bytes) -> Snapshot:
    try:
        return msgpack.decode(stored, type=Snapshot)
    except ValueError:
        message = "the run was suspended by another release of agentsrv, and this one cannot wake it; resume it"
        raise FexError(Code.INTERRUPTED, message) from None


def _text(program: Program) -> Text:
    return program.text, program.numbers
