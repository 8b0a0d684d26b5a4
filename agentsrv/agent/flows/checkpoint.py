"""What a procedure had when it reached its block, so that a resume can go straight there."""

from functools import partial

from msgspec import Struct

from agentsrv.agent.commands import children
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.open_files import LeftOpen
from agentsrv.agent.run import Launch
from agentsrv.flow.journal import Journal, inside
from agentsrv.state import AgentState, Bookmark, Changes
from fexlang.errors import Code, FexError, Place
from fexlang.values import Value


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


def checkpoint_of(frame: Frame) -> Checkpoint:
    agent, work = frame.agent, frame.agent.run.work
    if agent.run.call.agent and not agent.baseline:
        # The agent's next runs may replace its HOLD files before this one is resumed.
        agent.state.holds.update({name: work.linked(hold, work.path) for name, hold in agent.state.holds.items()})
    return Checkpoint(
        agent.state.changes_since(agent.baseline or AgentState()),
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
    )


def launches_before(frame: Frame) -> list[Launch]:
    """Those that no other block or step answers for. Call it on the link's loop, where they end."""
    launches = [
        each for each in frame.agent.run.uncollected.values() if each.position and each.owner in (None, frame.position)
    ]
    for launch in launches:
        launch.owner = frame.position
    return launches


def restore(frame: Frame) -> bool:
    """Whether there was a checkpoint to go back to."""
    agent = frame.agent
    if frame.position is None or agent.run.resumption is None:
        return False
    journal = Journal(agent.run.link.demand, resuming=True)
    checkpoint = agent.ask(lambda: journal.recall(inside(frame.position, "*"), Checkpoint))
    if checkpoint is None:
        return False
    if checkpoint.in_repeat:
        message = "a flow inside a -REPEAT cannot be resumed; run it afresh, or loop with FOR EACH or -GOTO"
        raise FexError(Code.BAD_FLOW, message, place=Place(frame.file))
    agent.state.apply(checkpoint.changes)
    agent.run.hide_passwords_of(agent.state)
    agent.counts, agent.codes = checkpoint.counts, checkpoint.codes
    agent.attempt.counts = checkpoint.attempt_counts
    agent.open_files.update({name: LeftOpen(frame, mark) for name, mark in checkpoint.open_files.items()})
    frame.locals.update(checkpoint.locals)
    frame.resuming = True
    for launch in checkpoint.launches:
        if not agent.ask(partial(journal.have_succeeded, [launch.position])):
            children.start(launch, agent, frame, resuming=True)
    return True
