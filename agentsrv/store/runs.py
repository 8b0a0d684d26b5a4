"""The record of each run, from its submission to its end."""

import time
from collections.abc import Sequence
from datetime import date
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row, bindparam, select

from agentsrv.project import leftovers
from agentsrv.project.keys import Keys
from agentsrv.protocol import Call, Failure, Outcome, Resumption, Status
from agentsrv.store import completed_work, encryption, journal, logs, outbox, placements, suspensions
from agentsrv.store.database import Prepared, Transaction, dead, to_json
from agentsrv.store.schema import locks, runs
from fexlang.errors import Code, FexError
from fexlang.values import Value

LIVE = runs.c.ended.is_(None)

_THIS_RUN = runs.c.id == bindparam("run")
_ADD = Prepared(
    runs.insert(),
    *("parent", "top", "procedure", "agent", "step", "row", "status", "submitted", "started", "owner"),
    *("day", "run_time", "profile", "parameters", "row_values"),
    locks="rows",
)
_MAKE_TOP = Prepared(
    runs.update().where(_THIS_RUN), "top", "journal", "resumes", "plan", "stays_queued", "idempotency_key", "schedule"
)
_START = Prepared(runs.update().where(_THIS_RUN), "status", "started", locks="rows")
_SET_RETRIED = Prepared(runs.update().where(_THIS_RUN), "retried_by", locks="rows")
_SET_STATUS = Prepared(runs.update().where(_THIS_RUN), "status", locks="rows")
_SET_PARAMETERS = Prepared(runs.update().where(_THIS_RUN), "parameters", locks="rows")
_END = Prepared(
    runs.update().where(_THIS_RUN), "status", "return_code", "exit_status", "error", "counters", "ended", locks="rows"
)
_GET = select(runs).where(_THIS_RUN)
_OWNERS = select(runs.c.owner, runs.c.cancel_asked).where(LIVE).distinct()


class Plan(Struct, frozen=True):
    """What a top run was asked to do: enough to start it in another process, or to resume it."""

    call: Call
    run_time: float
    resumption: Resumption | None = None
    resumes: int | None = None
    journal: int | None = None
    """That of the run which it resumes. None if that run succeeded, since its work then begins anew."""
    idempotency_key: str | None = None
    """A second run with the same key cannot be stored."""
    request_digest: str = ""
    is_in_clear: bool = False
    """Whether its work has shown no sign of a secret, and so is stored unencrypted."""
    encrypted: bytes | None = None
    """In the store only: the call's text and parameters, which the call then lacks."""
    day: date | None = None
    """Its &RUN_DAY."""


class Given(Struct, frozen=True, gc=False):
    """What a run was given, as its columns hold it."""

    day: str | None = None
    run_time: float | None = None
    parameters: str | None = None
    row_values: str | None = None


def ending(status: Status, code: Code, message: str) -> Outcome:
    """The outcome of a run that was ended from outside."""
    return Outcome(status, int(code), Failure(int(code), message))


def failed(error: FexError, run: int = 0) -> Outcome:
    return Outcome(Status.FAILED, error.return_code, Failure.of(error), run=run)


CANCELLED = ending(Status.CANCELLED, Code.CANCELLED, "the run was cancelled")
PARENT_TIMED_OUT = ending(Status.CANCELLED, Code.TIMED_OUT, "the run was cancelled, because its parent timed out")
NOT_STARTED = ending(Status.CANCELLED, Code.NOT_STARTED, "an earlier row of its step had failed")
CUT_OFF = ending(Status.INTERRUPTED, Code.INTERRUPTED, "the run's supervisor lost touch with the store")
ORPHANED = ending(Status.INTERRUPTED, Code.INTERRUPTED, "the process that supervised the run ended before it did")
NOBODY = "gone"
"""An owner that is always found dead, so that its runs are looked at again."""


def add(
    transaction: Transaction,
    call: Call,
    owner: str,
    parent: int | None,
    top: int | None,
    *,
    running: bool,
    now: float | None = None,
    given: Given = Given(),  # noqa: B008
) -> int:
    now = now or time.time()
    values = {
        "parent": parent,
        "top": top,
        "procedure": call.procedure,
        "agent": call.agent,
        "step": call.step or None,
        "row": call.row,
        "status": "running" if running else "queued",
        "submitted": now,
        "started": now if running else None,
        "owner": owner,
        "day": given.day,
        "run_time": given.run_time,
        "profile": call.profile,
        "parameters": given.parameters,
        "row_values": given.row_values,
    }
    run = transaction.insert(_ADD, values)
    if call.retry_of:
        transaction.run(_SET_RETRIED, {"run": call.retry_of, "retried_by": run})
    return run


def make_top(transaction: Transaction, run: int, plan: Plan, *, stays_queued: bool) -> None:
    # The path is kept from the project folder, so that the project can be moved.
    call = msgspec.structs.replace(plan.call, name=transaction.project.relative(plan.call.name))
    values = {
        "run": run,
        "top": run,
        "journal": plan.journal or run,
        "resumes": plan.resumes,
        "plan": to_json(_encrypted(transaction.keys, msgspec.structs.replace(plan, call=call))),
        "stays_queued": stays_queued,
        "idempotency_key": plan.idempotency_key,
        "schedule": call.schedule or None,
    }
    transaction.run(_MAKE_TOP, values)
    if transaction.project.config.lineage.url and not call.console:
        outbox.add(transaction, ["lineage"], "began", run=run)


def plan_of(transaction: Transaction, run: Row[Any]) -> Plan:
    plan = decrypted(transaction.keys, run)
    plan.call.name = plan.call.name and transaction.project.absolute(plan.call.name)
    return msgspec.structs.replace(plan, day=run.day and date.fromisoformat(run.day))


def stored_plan(run: Row[*tuple[Any, ...]]) -> Plan:
    """Decode a run's plan without a key, so that it may lack the call's text and parameters."""
    return msgspec.json.decode(run.plan, type=Plan)


def decrypted(keys: Keys, run: Row[Any]) -> Plan:
    plan = stored_plan(run)
    if plan.encrypted:
        given = encryption.decrypt(keys, plan.encrypted, f"what run {run.id} was given")
        plan.call.text, plan.call.parameters = msgspec.json.decode(given, type=tuple[str | None, dict[str, Value]])
    return msgspec.structs.replace(plan, encrypted=None)


def _encrypted(keys: Keys, plan: Plan) -> Plan:
    call = plan.call
    if plan.is_in_clear or not (call.text or call.parameters):
        return plan
    given = encryption.encrypt(keys, msgspec.json.encode((call.text, call.parameters)))
    return msgspec.structs.replace(plan, call=msgspec.structs.replace(call, text=None, parameters={}), encrypted=given)


def replace_calls(transaction: Transaction, journal: int, call: Call) -> None:
    """Give the top runs that share a journal this call's text and parameters."""
    for row in transaction.execute(select(runs.c.id, runs.c.plan).where(runs.c.journal == journal)).all():
        plan = stored_plan(row)
        plan.call.text, plan.call.parameters = call.text, call.parameters
        _set_plan(transaction, row.id, plan)


def is_in_clear(transaction: Transaction, run: int) -> bool:
    return stored_plan(get(transaction.connection, run)).is_in_clear


def encrypt_work(transaction: Transaction, journal_id: int) -> None:
    """Encrypt the plans and the journal of work that was stored in clear, and has now met a secret."""
    for row in transaction.execute(select(runs.c.id, runs.c.plan).where(runs.c.journal == journal_id)).all():
        if (plan := stored_plan(row)).is_in_clear:
            _set_plan(transaction, row.id, msgspec.structs.replace(plan, is_in_clear=False))
    journal.encrypt_entries(transaction, journal_id)
    transaction.erase_replaced_rows()


def _set_plan(transaction: Transaction, run: int, plan: Plan) -> None:
    transaction.execute(runs.update().where(runs.c.id == run).values(plan=to_json(_encrypted(transaction.keys, plan))))


def set_procedure(transaction: Transaction, run: int, path: str, procedure: str) -> None:
    plan = stored_plan(get(transaction.connection, run))
    plan.call.name, plan.call.procedure, plan.call.to_find = transaction.project.relative(path), procedure, ""
    transaction.execute(runs.update().where(runs.c.id == run).values(procedure=procedure, plan=to_json(plan)))


def set_parameters(transaction: Transaction, run: int, parameters: str | None) -> None:
    transaction.run(_SET_PARAMETERS, {"run": run, "parameters": parameters})


def start(transaction: Transaction, run: int, now: float) -> None:
    transaction.run(_START, {"run": run, "status": "running", "started": now})


def set_status(transaction: Transaction, run: int, status: Status) -> None:
    transaction.run(_SET_STATUS, {"run": run, "status": status.value})


def end(transaction: Transaction, run: int, outcome: Outcome, now: float) -> None:
    values = {
        "run": run,
        "status": outcome.status.value,
        "return_code": outcome.return_code,
        "exit_status": outcome.exit_status,
        "error": to_json(outcome.error) if outcome.error else None,
        "counters": to_json(outcome.counters) if outcome.counters else None,
        "ended": now,
    }
    transaction.run(_END, values)
    if outcome.status is not Status.SUCCEEDED:  # a success is its caller's to tell, which knows a top run unasked
        tell_of_end(transaction, run)


def tell_of_end(transaction: Transaction, run: int) -> None:
    """Put a run's end into the outbox, if it is a top run."""
    if transaction.project.config.lineage.url or outbox.alert_channels(transaction):
        row = get(transaction.connection, run)
        if row.parent is None and not (call := stored_plan(row).call).console:
            outbox.add_end(transaction, row, is_scheduled=bool(call.schedule))


def end_unattended(transaction: Transaction, run: int, outcome: Outcome, *, top: int | None) -> None:
    """End a run that no worker has. Its error is logged if its `top` is given."""
    end(transaction, run, outcome, time.time())
    if top and outcome.error:
        logs.append(transaction, run, top, "error", outcome.error.lines())
    if not transaction.database.is_local:
        placements.answer(transaction, run, placements.Reply(outcome))


def end_with_descendants(transaction: Transaction, row: Row[Any], outcome: Outcome) -> None:
    """End a run that no supervisor attends to, and its suspended descendants, and free their locks."""
    family = {row.id}
    for run, parent in sorted(transaction.execute(select(runs.c.id, runs.c.parent).where(LIVE, runs.c.top == row.top))):
        if run == row.id or parent in family:
            family.add(run)
            transaction.execute(locks.delete().where(locks.c.run == run))
            end_unattended(transaction, run, outcome, top=run if run == row.top else None)


def get(connection: Connection, run: int) -> Row[Any]:
    row = connection.execute(_GET, {"run": run}).first()
    if row is None:
        raise FexError(Code.NOT_FOUND, f"there is no run {run}")
    return row


def with_key(connection: Connection, key: str) -> tuple[int, Plan] | None:
    row = connection.execute(select(runs.c.id, runs.c.plan).where(runs.c.idempotency_key == key)).first()
    return (row.id, stored_plan(row)) if row else None


def live_in_tree(connection: Connection, top: int, limit: int) -> Sequence[int]:
    """The runs under a top run that have begun and not ended, oldest first."""
    query = select(runs.c.id).where(LIVE, runs.c.top == top, runs.c.started.is_not(None))
    return sorted(connection.scalars(query))[:limit]


def in_journal(connection: Connection, journal: int) -> set[int]:
    """The top runs that share a journal, with all their descendants."""
    tops = connection.scalars(select(runs.c.id).where(runs.c.journal == journal)).all()
    return {run for top in tops for run in connection.scalars(logs.FAMILY, {"run": top})}


def owners(connection: Connection) -> dict[str | None, bool]:
    """The owners of unfinished runs, and whether any run of theirs is to be cancelled."""
    found: dict[str | None, bool] = {}
    for owner, cancel_asked in connection.execute(_OWNERS):
        found[owner] = found.get(owner, False) or bool(cancel_asked)
    return found


def to_cancel(connection: Connection, owner: str) -> Sequence[int]:
    return connection.scalars(select(runs.c.id).where(LIVE, runs.c.owner == owner, runs.c.cancel_asked)).all()


def ask_cancel(transaction: Transaction, run: int) -> None:
    """Leave word for the run's supervisor. A run that has none ends here."""
    recover(transaction)
    row = get(transaction.connection, run)
    if row.ended is None and row.owner is None:
        end_with_descendants(transaction, row, CANCELLED)
    elif row.ended is None:
        transaction.execute(runs.update().where(runs.c.id == run).values(cancel_asked=True))


def recover(transaction: Transaction) -> bool:
    """Settle the runs of dead supervisors. False if there were none."""
    gone = dead(transaction.connection, owners(transaction.connection))
    if gone:
        leftovers.clear_up(transaction.project.state_folder)  # before a resume can run beside their shell lines
    for owner in gone:
        abandon(transaction, owner)
    return bool(gone)


def abandon(transaction: Transaction, owner: str, outcome: Outcome = ORPHANED) -> None:
    """Free a supervisor's locks and interrupt its runs, except those that wait for the next server."""
    own = LIVE & (runs.c.owner == owner)
    suspensions.leave(transaction, owner)
    if not transaction.database.is_local:
        placements.let_go(transaction, owner, outcome)
        own &= runs.c.id.not_in(_keep_for_children(transaction, owner))
    transaction.execute(locks.delete().where(locks.c.run.in_(select(runs.c.id).where(own))))
    waiting = own & (runs.c.status == "queued") & runs.c.stays_queued & runs.c.cancel_asked.is_(None)
    transaction.execute(runs.update().where(waiting).values(owner=None))
    for run, top in transaction.execute(select(runs.c.id, runs.c.top).where(own)).all():
        end_unattended(transaction, run, outcome, top=top if run == top else None)


def _keep_for_children(transaction: Transaction, owner: str) -> set[int]:
    """Keep a supervisor's runs and locks while they have children on other hosts, or a retry would run beside those."""
    own = transaction.execute(select(runs.c.id, runs.c.parent).where(LIVE, runs.c.owner == owner)).all()
    waited_for = set(transaction.execute(select(runs.c.parent).where(LIVE, runs.c.owner != owner)).scalars())
    kept = set()
    for run, parent in sorted(own, reverse=True):
        if run in waited_for:
            kept.add(run)
            waited_for.add(parent)
    transaction.execute(runs.update().where(runs.c.id.in_(kept)).values(owner=NOBODY))
    return kept


def adopt(transaction: Transaction, owner: str) -> list[tuple[int, Plan]]:
    """Take over the queued runs that earlier servers left, oldest first."""
    orphaned = LIVE & runs.c.owner.is_(None) & (runs.c.status == "queued")
    rows = transaction.execute(select(runs).where(orphaned)).all()
    transaction.execute(runs.update().where(orphaned).values(owner=owner))
    adopted = []
    for row in sorted(rows, key=lambda row: row.id):
        try:
            adopted.append((row.id, plan_of(transaction, row)))
        except FexError as error:  # it can be resumed once its key is back
            end_unattended(transaction, row.id, failed(error), top=row.id)
    return adopted


def plan_to_resume(transaction: Transaction, run: int, resumption: Resumption) -> Plan:
    recover(transaction)
    row = get(transaction.connection, run)
    if row.parent is not None:
        raise FexError(Code.WRONG_STATE, f"run {run} is a child run; resume its top run, {row.top}")
    if row.ended is None:
        raise FexError(Code.WRONG_STATE, f"run {run} has not ended, so it cannot be resumed")
    if has_succeeded := row.status == Status.SUCCEEDED:
        _check_part_can_run_again(transaction, row, resumption)
    plan = plan_of(transaction, row)
    journal.check_keys(transaction, row.journal)
    if (
        plan.resumption
        and not resumption.from_steps
        and completed_work.has_not_begun(transaction.connection, row.journal)
    ):
        # All its steps still stand as done, so it would succeed without doing what was asked.
        asked = plan.resumption
        skipped = resumption.skip_steps or asked.skip_steps
        resumption = msgspec.structs.replace(resumption, from_steps=asked.from_steps, skip_steps=skipped)
    return Plan(
        plan.call,
        plan.run_time,
        resumption,
        resumes=run,
        journal=None if has_succeeded else row.journal,
        is_in_clear=plan.is_in_clear,
        day=plan.day,
    )


def _check_part_can_run_again(transaction: Transaction, run: Row[Any], resumption: Resumption) -> None:
    can_run_again = completed_work.can_run_again(transaction.connection, run.journal)
    if not resumption.from_steps:
        hint = "; --from STEP runs a part of it again" if can_run_again else ""
        raise FexError(Code.WRONG_STATE, f"run {run.id} succeeded, so there is nothing to resume{hint}")
    if not can_run_again:
        message = (
            f"run {run.id} succeeded, and no part of it can run again: that needs a flow, no named agent, "
            "no password among its parameters, and a run of this release; start a new run"
        )
        raise FexError(Code.WRONG_STATE, message)


def other_resume(transaction: Transaction, plan: Plan) -> int | None:
    """The run that is at work on the plan's journal, if any. Once one has completed it, there is no resuming."""
    query = select(runs.c.id, runs.c.status).where(runs.c.journal == plan.journal)
    if not (sharers := transaction.execute(query).all()):
        raise FexError(Code.NOT_FOUND, f"run {plan.resumes} has just been removed from the history, for its age")
    for run, status in sharers:
        if status == Status.SUCCEEDED:
            raise FexError(Code.WRONG_STATE, f"run {run} has already completed the work of run {plan.resumes}")
        if not Status(status).ended:
            return int(run)
    return None
