"""Finds the finished steps whose rows may be gone, because a resume ran the commands above their flow again.

Both sides are noted in the journal: what each step writes, and what those lines may delete.
"""

import os
from functools import lru_cache

from msgspec import msgpack

from agentsrv.data.core.attempts import digest_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.repeating.entries import entries_under
from agentsrv.data.repeating.target_names import ANY_TABLE, ANY_TARGET, TargetName
from agentsrv.messages import Forget, Record
from agentsrv.protocol import step_path

_WRITTEN = "!written "
_ANY_FILE = TargetName("a file", "", "any file", is_file=True)
_MOST_NAMED = 20
"""After so many targets of a step, a worker notes only a file's folder, and after twice as many not even that."""


def note_written(workspace: Workspace, target: TargetName) -> None:
    """Note that the step writes the target. Nothing waits for this: its own entry reaches the store afterwards."""
    if not (step := step_path(workspace.attempt.path)):
        return
    noted = _noted_by_this_worker(workspace.journal, step)
    if target.is_file and len(noted) >= _MOST_NAMED:  # a note for each row would halve the speed of a fan-out
        target = _folder_of(target) if len(noted) < 2 * _MOST_NAMED else _ANY_FILE
    if target.bare not in noted:
        workspace.tell_journal(Record(f"{_WRITTEN}{step}[{digest_of(target.bare)}]", msgpack.encode(target)))
        noted.add(target.bare)


@lru_cache(maxsize=256)
def _noted_by_this_worker(journal: int, step: str) -> set[str]:
    return set()


def _folder_of(file: TargetName) -> TargetName:
    folder = os.path.dirname(file.place) or "."
    return TargetName(f"a file in {folder}", "", f"{folder}/", is_file=True)


def note_deleting(workspace: Workspace, target: TargetName) -> None:
    """Note what a line above a block may delete. It is noted first, so that a resume after a kill knows of it too."""
    if (flow := workspace.attempt.rerun_above) is not None:
        workspace.ask_journal(Record(f"{_deleted(flow)}[{digest_of(target.bare)}]", msgpack.encode(target)))


def undone_steps(workspace: Workspace, flow: str) -> dict[str, str]:
    """The steps of the block at that position that may have lost rows: each one's path, with such a target."""
    workspace.attempt.rerun_above = None
    deleted = list(_targets(workspace, _deleted(flow)).values())
    written = _targets(workspace, _WRITTEN + step_path(flow)) if deleted else {}
    return {
        step_path(position.removeprefix(_WRITTEN)): target.shown or "a table"
        for position, target in written.items()
        if any(_may_reach(each, target) for each in deleted)
    }


def settle(workspace: Workspace, flow: str) -> None:
    """Forget the deletes, once a resume has decided on each of the `undone_steps`."""
    workspace.tell_journal(Forget(_deleted(flow)))


def _deleted(flow: str) -> str:
    return f"!deleted above {digest_of(flow)}"


def _may_reach(deleted: TargetName, written: TargetName) -> bool:
    if deleted == ANY_TARGET or deleted.bare == written.bare:
        return True
    if written.is_file or deleted.is_file:
        return deleted.is_file and written in (_ANY_FILE, _folder_of(deleted))
    # A name without a place is a table that SQL creates, which takes nothing from any other.
    return deleted == ANY_TABLE or (written == ANY_TABLE and bool(deleted.place))


def _targets(workspace: Workspace, prefix: str) -> dict[str, TargetName]:
    return {position: msgpack.decode(entry, type=TargetName) for position, entry in entries_under(prefix, workspace)}
