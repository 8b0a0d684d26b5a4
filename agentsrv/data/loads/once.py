"""Runs a load so that a retry or a resume does not make its change twice."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import msgpack

from agentsrv.data.connectors.holds import read_parquet
from agentsrv.data.core.attempts import digest_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.evidence import Recorder, TargetInspector, evidence_of, unless_unreadable
from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.loads.plan import Plan
from agentsrv.data.loads.row_records import recorded_rows
from agentsrv.data.loads.running import Changes, run_load
from agentsrv.data.loads.target import Target
from agentsrv.data.repeating import target_notes
from agentsrv.data.repeating.appends import Once
from agentsrv.data.repeating.comparing import rows_digest
from agentsrv.data.repeating.entries import Append
from agentsrv.data.repeating.files import next_change

Effect = Literal["sets", "adds", "computes"]
"""A load `sets` rows to what it is given, `adds` them, or `computes` its change by the command's own rules."""

_CHANGES = ("insert", "update", "delete")
_OFFERED = "offered"
_NOT_DIGESTED = "direct "


def load_once(target: Target, incoming: Incoming, make_plan: Callable[[], Plan], effect: Effect) -> Changes:
    """Run a load within the target's `turn`, unless an earlier try has made its change."""
    workspace, name = incoming.context.workspace, target.lasting_name
    if name is None:
        return run_load(make_plan(), target, incoming)
    recipe = incoming.lineage.recipe_for(name.place)
    if effect == "sets" and not recipe:
        plan = make_plan()
        target_notes.note_change(workspace, name)
        changes = run_load(plan, target, incoming)
        if plan.clears == "true":
            note_emptying(target, workspace)
        return changes
    if not incoming.staged and (recipe or workspace.attempt.number):  # an earlier try is known by the rows' digest
        incoming.stage()
    today = Append("load", _digest(incoming, effect) if incoming.staged else "", recipe)
    once = Once(workspace, name, next_change(name, workspace), today, partial(_is_same, today, target, incoming))
    if earlier := once.done_before(TargetInspector(target, workspace), is_repeatable=effect == "sets"):
        return _as_before(earlier, incoming)
    if effect != "adds":
        target_notes.note_change(workspace, name)
    recorder = Recorder(target, workspace)
    changes = run_load(make_plan(), target, incoming, recorder)
    today.rows = today.rows or recorder.streamed_digest
    if today.rows or recipe:  # no later try can double an append of nothing
        recorder.finish(incoming.rejections)
        today.evidence = msgpack.encode(recorder.evidence)
        today.counters = {_OFFERED: incoming.count, **changes, **incoming.left_out}
        target_notes.note_update(workspace, name, recorder.updated_columns)
        target.at_commit(once.intend)
    return changes


def note_direct_append(
    target: Target, slots: Sequence[int], record: Path | None, changes: Changes, workspace: Workspace
) -> None:
    """Note the rows that a first try has just added by a direct load, within the target's `turn`."""
    name, count = target.lasting_name, changes["insert"]
    assert name
    assert not workspace.attempt.number
    today = Append("load", f"{_NOT_DIGESTED}{uuid.uuid4()}", counters={_OFFERED: count, **changes})
    once = Once(workspace, name, next_change(name, workspace), today)
    if count:
        if record:
            recorder = Recorder(target, workspace)
            recorder.added_directly(record, slots, count)
            recorder.finish(())
            today.evidence = msgpack.encode(recorder.evidence)
        target.at_commit(once.intend)


def _is_same(today: Append, target: Target, incoming: Incoming, earlier: Append) -> bool:
    """Whether an earlier try had today's rows. A direct load has left it to us to take their digest."""
    record = evidence_of(earlier).record if earlier.rows.startswith(_NOT_DIGESTED) else None
    if record and len(record.columns) == len(incoming.fields):
        workspace = incoming.context.workspace
        with unless_unreadable():
            rows = recorded_rows(record, target, workspace, [field.format for field in incoming.fields])
            if rows_digest(f"({rows})", [field.column for field in incoming.fields], workspace) == today.rows:
                earlier.rows = today.rows
    return today.is_like(earlier)


def empty(target: Target, workspace: Workspace) -> None:
    """Delete all the target's rows, within its `turn`."""
    if target.lasting_name:
        target_notes.note_change(workspace, target.lasting_name)
    target.clear("DELETE")
    note_emptying(target, workspace)


def note_emptying(target: Target, workspace: Workspace) -> None:
    """Note in the journal that all the target's rows are deleted, within the `turn` that does so."""
    if target.lasting_name and workspace.attempt.number:
        ended = target_notes.note_emptied_uncommitted(workspace, target.lasting_name)
        target.at_commit(lambda _: ended)


def _digest(incoming: Incoming, effect: Effect) -> str:
    rows = rows_digest(incoming.rows, [field.column for field in incoming.fields], incoming.context.workspace)
    return digest_of(rows, incoming.lineage.command) if rows and effect == "computes" else rows


def _as_before(earlier: Append, incoming: Incoming) -> Changes:
    """Give the counters and the rejected rows of the try that made the change."""
    counters, project = dict(earlier.counters), incoming.context.workspace.project
    incoming.count = counters.pop(_OFFERED, 0)
    changes = Counter({change: counters.pop(change, 0) for change in _CHANGES})
    incoming.left_out.update(counters)
    for path in evidence_of(earlier).rejections:
        incoming.add_rejections(read_parquet(project.absolute(path)))
    return changes
