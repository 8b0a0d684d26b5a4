"""Notes in the journal of what else has happened to the targets of appends.

People make a step repeatable by deleting before they append. So a repeated append must learn what has run again ahead
of it, in any step. Such a note ends in the number of its try, and concerns the appends that were made before that try.
"""

import os
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, msgpack

from agentsrv.data.repeating.attempts import digest_of
from agentsrv.messages import ListEntries, Record

if TYPE_CHECKING:
    from agentsrv.data.workspace import Workspace

Kind = Literal["changed", "emptied", "refilled"]


class TargetName(Struct, frozen=True):
    shown: str
    """As the procedure has it, which stays the same when a connection's address is corrected."""
    place: str
    """The very table or file."""
    bare: str
    """The same for every name that might mean it."""

    @classmethod
    def of_file(cls, path: str, workspace: "Workspace") -> "TargetName":
        place = workspace.project.relative(os.path.realpath(path))
        return cls(workspace.project.relative(path), place, place)


ANY_TARGET = TargetName("", "", "")


def note_change(workspace: "Workspace", target: TargetName = ANY_TARGET) -> None:
    """Note, before it runs, that something may delete or change rows. A shell line or SQL may do so anywhere."""
    _note(workspace, "changed", target)


def note_emptied(workspace: "Workspace", target: TargetName, *, is_committed: bool = True) -> None:
    """Note that none of the target's earlier rows is left. Until that is committed, only this procedure sees it."""
    if is_committed:
        _note(workspace, "emptied", target)
    else:
        workspace.attempt.noted.add(_prefix("emptied", target) + "uncommitted")


def note_not_emptied(workspace: "Workspace", target: TargetName) -> None:
    """Take back a note that was not committed."""
    workspace.attempt.noted.discard(_prefix("emptied", target) + "uncommitted")


def note_refilled(workspace: "Workspace", target: TargetName) -> None:
    """Note that deleted rows are appended again. They may look like those of another append, which are still gone."""
    _note(workspace, "refilled", target)


def was_noted(workspace: "Workspace", kind: Kind, target: TargetName, since: int) -> bool:
    """Whether a try with a higher number than `since` has made that note."""
    prefix, attempt = _prefix(kind, target), workspace.attempt
    if prefix + "uncommitted" in attempt.noted and attempt.number > since:
        return True
    return bool(_listed(workspace, ListEntries(prefix, f"{prefix}{since:012}", 1)))


def note_update(workspace: "Workspace", target: TargetName, columns: list[str]) -> None:
    """Note that these columns are updated, so that appended rows can no longer be recognised by them."""
    for column in columns:
        _record(workspace, f"!updated {digest_of(target.bare)} {column.upper()}")


def updated_columns(workspace: "Workspace", target: TargetName) -> set[str]:
    prefix = f"!updated {digest_of(target.bare)} "
    return {position.removeprefix(prefix) for position in _listed(workspace, ListEntries(prefix, "", 10_000))}


def _prefix(kind: Kind, target: TargetName) -> str:
    return f"!{kind} {digest_of(target.place if kind == 'emptied' else target.bare)} "


def _note(workspace: "Workspace", kind: Kind, target: TargetName) -> None:
    if number := workspace.attempt.number:
        _record(workspace, f"{_prefix(kind, target)}{number:012}")


def _record(workspace: "Workspace", position: str) -> None:
    if position not in workspace.attempt.noted:
        workspace.ask_journal(Record(position, msgpack.encode(None)))
        workspace.attempt.noted.add(position)


def _listed(workspace: "Workspace", request: ListEntries) -> list[str]:
    return list(msgpack.decode(workspace.ask_journal(request).entry or b""))
