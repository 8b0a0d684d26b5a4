"""Carries out a plan: leaves out the bad rows, then deletes, updates and inserts, each as one set."""

from collections import Counter

from msgspec import Struct

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.loads.absent import lacking, refuse_empty_source, warn_of_missed_rows
from agentsrv.data.loads.deciding import Decider, Decision, inserted, listed
from agentsrv.data.loads.evidence import Recorder
from agentsrv.data.loads.incoming import Incoming, store
from agentsrv.data.loads.plan import Plan
from agentsrv.data.loads.target import Target, after, stored
from agentsrv.data.repeating.comparing import row_hash
from fexlang.errors import Code, FexError

Changes = Counter[str]
"""The numbers of rows, under `insert`, `update` and `delete`."""


class Counts(Struct, frozen=True):
    """What a request and its load have done."""

    records: int | None
    """None if there is one for each line."""
    lines: int
    changes: Changes
    left_out: int = 0


def run_load(plan: Plan, target: Target, incoming: Incoming, recorder: Recorder | None = None) -> Changes:
    """Carry out the plan, within the target's `turn`."""
    incoming.screen(plan.checks)
    changes = Counter(delete=(_delete_absent if plan.source_keys else _clear)(plan, target, incoming))
    changes.update((_change if incoming.staged else _stream)(plan, target, incoming, recorder))
    if not (plan.allow_empty or plan.source_keys) and incoming.count == incoming.left_out.total():
        effect = "empty it" if plan.clears else "close its current rows"
        message = f"there are no rows to put in {target.name}, so it is left as it was; to {effect}, add ALLOW EMPTY"
        raise FexError(Code.LOAD_REFUSED, message)
    if target.passed_over:
        warning = f"a trigger or a conflict rule of {target.name} has kept out {target.passed_over} of the new rows"
        incoming.context.workspace.log("warning", [warning])
        changes["insert"] -= target.passed_over
    return changes


def counters(transactions: int, changes: Changes) -> dict[str, int]:
    return {
        "&TRANS": transactions,
        "&INPUT": changes["insert"],
        "&CHNGD": changes["update"],
        "&DELTD": changes["delete"],
    }


def written(changes: Changes) -> int:
    return changes["insert"] + changes["update"]


def _clear(plan: Plan, target: Target, incoming: Incoming) -> int:
    if not plan.clears:
        return 0
    if not plan.reads:
        everything = plan.clears == "true" or execute(incoming.context.workspace, f"SELECT {plan.clears}").value()
        return target.clear() if everything else 0
    identity = sorted(plan.reads)
    return _delete(f"{target.read(identity)} WHERE {plan.clears}", identity, "REPLACE", target, incoming)


def _delete_absent(plan: Plan, target: Target, incoming: Incoming) -> int:
    if not plan.allow_empty:
        refuse_empty_source(plan, target, incoming)
    keys = list(plan.keys)
    existing = target.read(keys)
    if plan.unread_keys and any(rule.insert for rule in plan.rules) and not any(rule.delete for rule in plan.rules):
        warn_of_missed_rows(plan, existing, target, incoming)
    absent = f"(FROM {lacking(existing, f'({plan.all_keys})', keys)})"
    return _delete(absent, keys, "WHEN ABSENT DELETE", target, incoming)


def _delete(rows: str, identity: list[int], command: str, target: Target, incoming: Incoming) -> int:
    expected = execute(incoming.context.workspace, f"SELECT coalesce(sum(copies), 0) FROM {rows}").value()
    if expected:
        deleted = target.delete(f"SELECT DISTINCT {listed(map(stored, identity))} FROM {rows}", identity, command)
        _verify(deleted, expected, target)
    return int(expected)


def _stream(plan: Plan, target: Target, incoming: Incoming, recorder: Recorder | None) -> Changes:
    (rule,) = plan.rules
    if recorder:
        hash = row_hash([field.column for field in incoming.fields])
        with recorder.adding_streamed(incoming.rows, rule.insert, hash) as query:
            incoming.count = target.insert(query, list(rule.insert))
    else:
        values = listed(f"{value} AS {after(slot)}" for slot, value in rule.insert.items())
        incoming.count = target.insert(f"SELECT {values} FROM {incoming.rows}", list(rule.insert))
    incoming.read_to_end()
    return Counter(insert=incoming.count)


def _change(plan: Plan, target: Target, incoming: Incoming, recorder: Recorder | None) -> Changes:
    decider = Decider(plan, target, incoming)
    # A load that has to happen once is never cut into parts, which could be neither repeated nor passed over.
    if plan.commit_every and target.commits_in_parts and not recorder:
        return _in_parts(decider, plan.commit_every)
    return _apply(decider, decider.decide(decider.rows, incoming.count), recorder)


def _in_parts(decider: Decider, size: int) -> Changes:
    context, changes, committed = decider.context, Changes(), 0
    rows = store(f"FROM {decider.rows} ORDER BY position", context)[0]
    try:
        for first in range(0, decider.incoming.count, size):
            if first and decider.target.commit_so_far():
                committed = first
            before = len(context.tables)
            part = f"(FROM {rows} WHERE position BETWEEN {first + 1} AND {first + size})"
            changes.update(_apply(decider, decider.decide(part, size), None))
            execute(context.workspace, "; ".join(f"DROP TABLE {name}" for name in context.tables[before:]))
            del context.tables[before:]
    except Exception:
        if committed:
            context.workspace.log("warning", [f"COMMIT EVERY has kept the first {committed} rows of this load"])
        raise
    return changes


def _apply(decider: Decider, decision: Decision, recorder: Recorder | None) -> Changes:
    plan, target, workspace, effects = decider.plan, decider.target, decider.context.workspace, decision.effects
    if decider.checks:
        decider.incoming.reject(decision.rows, decider.checks)
    if not plan.matches:
        return Counter(insert=_insert(plan, target, effects, recorder))
    sums = listed(f"coalesce(sum(copies) FILTER ({each}), 0)" for each in ("deletes", "updates"))
    counts = f"SELECT {sums}, count(inserts), max(variants) FILTER (deletes OR updates) FROM {effects}"
    ((deletes, updates, inserts, variants),) = execute(workspace, counts).fetchall()
    identity = list(plan.keys) if plan.keys and variants == 1 else decider.reads
    told = listed(map(stored, identity))
    if recorder:
        recorder.matching_on(plan.keys)
        if deletes:
            recorder.deleting(f"{effects} WHERE deletes", identity)
        if updates:
            recorder.updating(f"{effects} WHERE updates", identity, decider.reads, decider.updated)
    if deletes:
        _verify(target.delete(f"SELECT {told} FROM {effects} WHERE deletes", identity, "DELETE"), deletes, target)
    if updates:
        query = f"SELECT {told}, {listed(map(after, decider.updated))} FROM {effects} WHERE updates"
        _verify(target.update(query, identity, decider.updated), updates, target)
    if inserts:
        _insert(plan, target, effects, recorder)
    if plan.repeats == "in turn":  # each record counts, though a later one may have undone it
        counts = listed(f"count(*) FILTER ({decider.did(change)})" for change in ("delete", "update", "insert"))
        ((deletes, updates, inserts),) = execute(workspace, f"SELECT {counts} FROM {decision.rows}").fetchall()
    return Counter(delete=deletes, update=updates, insert=inserts)


def _insert(plan: Plan, target: Target, effects: str, recorder: Recorder | None) -> int:
    """Insert the new rows. Rules that fill the same columns are taken together, which keeps their rows in order."""
    rules: dict[tuple[int, ...], list[str]] = {}
    for number, rule in enumerate(plan.rules):
        if rule.insert:
            rules.setdefault(tuple(sorted(rule.insert)), []).append(str(number))
    count = 0
    for slots, numbers in rules.items():
        values = {slot: inserted(slot) for slot in slots}
        if plan.surrogate is not None:
            values[plan.surrogate] = f"{target.highest(plan.surrogate)} + row_number() OVER (ORDER BY place)"
        named = listed(f"{value} AS {after(slot)}" for slot, value in values.items())
        query = f"SELECT {named} FROM {effects} WHERE inserts IN ({listed(numbers)}) ORDER BY place"
        if recorder:
            recorder.adding(query, list(values), plan.surrogate)
        count += target.insert(query, list(values))
    if plan.surrogate is not None:
        target.numbered(plan.surrogate)
    return count


def _verify(changed: int, expected: int, target: Target) -> None:
    """Refuse the load if another number of rows has changed. A database may compare values in a way of its own."""
    if changed != expected:
        message = (
            f"{expected} rows of {target.name} were to change, but the database changed {changed}, so the load is "
            "undone; it may have a trigger, or take keys for equal that are not"
        )
        raise FexError(Code.LOAD_REFUSED, message)
