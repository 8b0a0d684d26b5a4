"""Runs a load so that a retry or a resume does not make its change twice."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from msgspec import msgpack

from agentsrv.data.connectors.holds import read_parquet
from agentsrv.data.core.attempts import digest_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.evidence import Recorder, TargetInspector, evidence_of
from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.loads.plan import Plan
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
    if not incoming.staged:
        incoming.stage()
    today = Append("load", _digest(incoming, effect), recipe)
    once = Once(workspace, name, next_change(name, workspace), today)
    if earlier := once.done_before(TargetInspector(target, workspace), is_repeatable=effect == "sets"):
        return _as_before(earlier, incoming)
    if effect != "adds":
        target_notes.note_change(workspace, name)
    recorder = Recorder(target, workspace)
    changes = run_load(make_plan(), target, incoming, recorder)
    if today.rows or recipe:  # no later try can double an append of nothing
        recorder.finish(incoming.rejections)
        today.evidence = msgpack.encode(recorder.evidence)
        today.counters = {_OFFERED: incoming.count, **changes, **incoming.left_out}
        target_notes.note_update(workspace, name, recorder.updated_columns)
        target.at_commit(once.intend)
    return changes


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
