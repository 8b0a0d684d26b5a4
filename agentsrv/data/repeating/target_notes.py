"""Records in the journal which tables and files were changed or emptied, so that a retried append can tell.

People make a step repeatable by deleting before they append. So a repeated append must learn what has run again ahead
of it, in any step. Such a note ends in the number of its try, and concerns the appends that were made before that try.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import msgpack

from agentsrv.data.core.attempts import digest_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.repeating import undone_steps
from agentsrv.data.repeating.target_names import ANY_TABLE, ANY_TARGET, TargetName
from agentsrv.messages import ListEntries, Record

Kind = Literal["changed", "emptied", "appended again", "updated again"]


def note_change(workspace: Workspace, target: TargetName = ANY_TARGET) -> None:
    """Note, before it runs, that something may delete or change rows. A shell line may do so anywhere."""
    _note(workspace, "changed", target)
    undone_steps.note_deleting(workspace, target)
    if target.place:
        undone_steps.note_written(workspace, target)


def note_query(workspace: Workspace) -> None:
    """Note that a query runs, since it may call a function that deletes."""
    _note(workspace, "changed", ANY_TABLE)


def note_emptied(workspace: Workspace, target: TargetName) -> None:
    """Note that none of the target's earlier rows is left."""
    _note(workspace, "emptied", target)


def note_emptied_uncommitted(workspace: Workspace, target: TargetName) -> Callable[[bool], None]:
    """As `note_emptied`, but only this procedure sees it. Gives what to call once it is committed or undone."""
    workspace.attempt.noted.add(note := _prefix("emptied", target) + "uncommitted")

    def ended(committed: bool) -> None:
        workspace.attempt.noted.discard(note)
        if committed:
            note_emptied(workspace, target)

    return ended


def note_appended_again(workspace: Workspace, target: TargetName, rows: str) -> None:
    """Note that deleted rows are appended again. They may look like those of another append, which are still gone."""
    _note(workspace, "appended again", target)
    _note(workspace, "appended again", target.narrowed_to(rows))


def was_noted(workspace: Workspace, kind: Kind, target: TargetName, since: int) -> bool:
    """Whether a try with a higher number than `since` has made that note."""
    prefix, attempt = _prefix(kind, target), workspace.attempt
    if prefix + "uncommitted" in attempt.noted and attempt.number > since:
        return True
    return bool(_listed(workspace, ListEntries(prefix, f"{prefix}{since:012}", 1)))


def note_update(workspace: Workspace, target: TargetName, columns: list[str]) -> None:
    """Note that these columns are updated, so that appended rows can no longer be recognised by them."""
    for column in columns:
        _record(workspace, f"!updated {digest_of(target.bare)} {column.upper()}")


def note_sql_update(workspace: Workspace, target: TargetName, columns: list[str]) -> None:
    """As `note_update`, for SQL that a repeated try runs again: ahead of an append, it may change that one's rows."""
    note_update(workspace, target, columns)
    for column in columns:
        _note(workspace, "updated again", target.narrowed_to(column.upper()))


def updated_again(workspace: Workspace, target: TargetName, columns: set[str], since: int) -> set[str]:
    """Those of the columns for which a try with a higher number than `since` has made that note."""
    return {column for column in columns if was_noted(workspace, "updated again", target.narrowed_to(column), since)}


def updated_columns(workspace: Workspace, target: TargetName) -> set[str]:
    prefix = f"!updated {digest_of(target.bare)} "
    return {position.removeprefix(prefix) for position in _listed(workspace, ListEntries(prefix, "", 10_000))}


def _prefix(kind: Kind, target: TargetName) -> str:
    return f"!{kind} {digest_of(target.place if kind == 'emptied' else target.bare)} "


def _note(workspace: Workspace, kind: Kind, target: TargetName) -> None:
    if number := workspace.attempt.number:
        _record(workspace, f"{_prefix(kind, target)}{number:012}")


def _record(workspace: Workspace, position: str) -> None:
    if position not in workspace.attempt.noted:
        workspace.ask_journal(Record(position, msgpack.encode(None)))
        workspace.attempt.noted.add(position)


def _listed(workspace: Workspace, request: ListEntries) -> list[str]:
    return list(msgpack.decode(workspace.ask_journal(request).entry or b""))
