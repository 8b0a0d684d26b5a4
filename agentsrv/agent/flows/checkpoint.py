"""Saves and restores what a procedure had when it reached its block, so that a resume can go straight there."""

from functools import partial

from msgspec import Struct

from agentsrv.agent.commands import children
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.open_files import LeftOpen
from agentsrv.agent.flows.preamble import (
    Preamble,
    called_with,
    changed_files,
    preamble_of,
    starting_values,
    text_above_block,
)
from agentsrv.agent.flows.total_tracking import changes_and_updates, note_reads
from agentsrv.agent.run import Launch
from agentsrv.data.connectors.databases.session_needs import may_set_session, needs_rerun
from agentsrv.flow.journal import Journal, inside
from agentsrv.flow.resuming import changed_step
from agentsrv.state import AgentState, Bookmark, Changes
from fexlang.errors import Code, FexError, Place
from fexlang.values import Value, plain


class Checkpoint(Struct):
    changes: Changes
    locals: dict[str, Value]
    counts: dict[str, int]
    codes: dict[str, int]
    open_files: dict[str, Bookmark]
    in_repeat: bool
    launches: list[Launch] = []
    """The asynchronous calls that were not yet known to have succeeded."""
    attempt_counts: dict[str, int] = {}
    turn: int = 1
    """A loop may lead back to the block."""
    updated: tuple[str, ...] = ()
    """What the lines of a stored procedure made from the values that it found."""
    preamble: Preamble | None = None
    """None in an entry of store revision 0005."""


def checkpoint_of(frame: Frame) -> Checkpoint:
    agent, work = frame.agent, frame.agent.run.work
    if agent.run.call.agent and not agent.baseline:
        # The agent's next runs may replace its HOLD files before this one is resumed.
        agent.state.holds.update({name: work.linked(hold, work.path) for name, hold in agent.state.holds.items()})
    changes, updated = changes_and_updates(agent.state, agent.baseline or AgentState())
    return Checkpoint(
        changes,
        frame.local_values(),
        dict(agent.counts),
        dict(agent.codes),
        {
            name: Bookmark(*place, file.noclose, None)
            for name, file in agent.open_files.items()
            if (place := file.place(failed=False))
        },
        in_repeat=bool(frame.reader.loops),
        attempt_counts=dict(agent.attempt.counts),
        turn=frame.block_turns + 1,
        updated=updated,
        preamble=preamble_of(frame),
    )


def launches_before(frame: Frame) -> list[Launch]:
    """Adopt the asynchronous calls that no other block or step owns. Call it on the link's loop, where they end."""
    launches = [
        each for each in frame.agent.run.uncollected.values() if each.position and each.owner in (None, frame.position)
    ]
    for launch in launches:
        launch.owner = frame.position
    return launches


def restore(frame: Frame) -> bool:
    """Go back to an earlier run's checkpoint. False if the procedure is to start from its top."""
    agent = frame.agent
    if frame.position is None or agent.resumption is None or not frame.may_be_begun:
        return False
    journal = Journal(agent.run.link.demand, resuming=True)
    checkpoint = agent.ask(lambda: journal.recall(inside(frame.position, "*"), Checkpoint))
    if checkpoint is None:
        return False
    try:
        if checkpoint.in_repeat:
            message = "a flow inside a -REPEAT cannot be resumed; run it afresh, or loop with FOR EACH or -GOTO"
            raise FexError(Code.BAD_FLOW, message)
        outdated = _outdated(frame, checkpoint)
        if change := _change_of_call(frame, checkpoint, outdated):
            agent.ask(partial(_start_afresh, frame.position, change, journal))
            return False
        frame.resuming, frame.outdated = True, outdated
        if _runs_lines_again(frame, checkpoint, journal):
            frame.earlier_values, agent.attempt.rerun_above = _variables(checkpoint), frame.position
            return False
    except FexError as error:
        raise error.at(Place(frame.file)) from None
    if checkpoint.preamble is None and not frame.position:
        warning = "the earlier run began before an upgrade, so its appends and the lines above its blocks are not known"
        agent.log("warning", [f"{warning}: a step that had appended does so again, and changed lines do not apply"])
    _go_back(frame, checkpoint, journal)
    return True


def outdated_values(frame: Frame) -> set[str]:
    """Name the variables and HOLD files that differ, at the block, from those of the run being resumed."""
    today = frame.local_values() | frame.agent.state.globals
    return frame.outdated | {name for name, text in frame.earlier_values.items() if plain(today.get(name, "")) != text}


def _variables(checkpoint: Checkpoint) -> dict[str, str]:
    return {name: plain(value) for name, value in (checkpoint.locals | checkpoint.changes.values.globals).items()}


def _outdated(frame: Frame, checkpoint: Checkpoint) -> set[str]:
    """What a stored procedure now finds different in its agent, and has not simply set above its block."""
    then, now = checkpoint.preamble.starting_values if checkpoint.preamble else None, starting_values(frame)
    assigned = {*checkpoint.changes.values.globals, *checkpoint.changes.values.holds}.difference(checkpoint.updated)
    return set() if then is None else {name for name in {*then, *now} - assigned if then.get(name) != now.get(name)}


def _change_of_call(frame: Frame, checkpoint: Checkpoint, outdated: set[str]) -> str:
    if checkpoint.preamble is None:
        return "" if frame.reader.program.flows or not frame.call or frame.call.each else "no longer has a flow"
    then, now = checkpoint.preamble.called_with, called_with(frame)
    changed = [name for name in now | then if then.get(name) != now.get(name)]
    if "" in changed:
        return f"now runs {now['']} in place of {then['']}"
    changed += sorted(outdated.intersection(checkpoint.updated))
    return f"is now called with another {', '.join(changed)}" if changed else ""


async def _start_afresh(position: str, change: str, journal: Journal) -> None:
    if await journal.has_finished_work(f"{inside(position, '')}"):
        if not position:
            raise FexError(Code.CHOICE_NEEDED, "the steps that this run has finished are gone from its procedure")
        raise changed_step(position, change)
    await journal.forget(position or "*")


def _runs_lines_again(frame: Frame, checkpoint: Checkpoint, journal: Journal) -> bool:
    """Whether the lines above the block run again. Where they may have to, the resume must say."""
    assert frame.agent.resumption
    choice, preamble = frame.agent.resumption.above, checkpoint.preamble
    changed = changed_files(frame, preamble) if preamble else {}
    state = checkpoint.changes.values
    has_lost_files = any(map(frame.agent.run.work.is_removed, state.holds.values()))
    if choice == "rerun" and (
        changed or not preamble or preamble.has_old_values or needs_rerun(state) or has_lost_files
    ):
        if checkpoint.turn > 1:
            message = "a loop has led back to this block, so the lines above it cannot run again; use --above keep"
            raise FexError(Code.CHOICE_NEEDED, message)
        if not frame.position:
            frame.agent.ask(partial(journal.settle_completed_appends, [""], frame.agent.resumption.append))
        return True
    ways = "resume with --above rerun to run those lines again, or with --above keep to go on with the old values"
    if changed and choice is None:
        message = f"what ran above the block has changed since the earlier run, in {', '.join(changed)}; {ways}"
        raise FexError(Code.CHOICE_NEEDED, message)
    if not preamble and choice is None and may_set_session(text_above_block(frame)):
        message = f"the earlier run did not record what SQL above the block set in its database session; {ways}"
        raise FexError(Code.CHOICE_NEEDED, message)
    if changed and preamble:  # so that the next resume does not ask again
        preamble.files |= changed
        preamble.has_old_values = True
        frame.agent.ask(lambda: journal.record(inside(frame.position, "*"), checkpoint))
    return False


def _go_back(frame: Frame, checkpoint: Checkpoint, journal: Journal) -> None:
    agent = frame.agent
    note_reads(agent.state, checkpoint.updated)
    agent.state.apply(checkpoint.changes)
    agent.run.hide_passwords_of(agent.state)
    agent.counts, agent.codes = checkpoint.counts, checkpoint.codes
    agent.attempt.counts = checkpoint.attempt_counts
    agent.open_files.update({name: LeftOpen(frame, mark) for name, mark in checkpoint.open_files.items()})
    frame.locals.update(checkpoint.locals)
    frame.block_turns, frame.is_at_checkpoint = checkpoint.turn - 1, True
    for launch in checkpoint.launches:
        if not agent.ask(partial(journal.have_succeeded, [launch.position])):
            launch.call.path = launch.call.path or launch.position  # an entry of store revision 0005 has none
            children.start(launch, agent, frame, resuming=True)
