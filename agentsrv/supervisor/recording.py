"""What is written to the store when a run is admitted, named and ended. It may run on the writer's thread."""

import time
from typing import TYPE_CHECKING

import msgspec

from agentsrv.messages import Found
from agentsrv.protocol import Outcome, Status
from agentsrv.store import agents, completed_work, following, given_values, journal, listenings, locks, logs, runs
from agentsrv.store.database import Transaction
from agentsrv.supervisor.secrets import mask_call
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.run import SupervisedRun

_encode = msgspec.msgpack.Encoder().encode


def given_to(run: "SupervisedRun") -> runs.Given:
    """Make the columns that tell what a run was given."""
    tree, call = run.tree, run.call
    if not call.parameters:
        return runs.Given(tree.day, tree.plan.run_time)
    # Only a top run's agent can tell which of its parameters are passwords, so they wait for its `Given`.
    is_unsure = run.is_top and not tree.is_in_clear
    tree.has_stored_values |= not is_unsure
    columns = given_values.columns_of(call, tree.secrets, call.parameters if is_unsure else call.password_names)
    return runs.Given(tree.day, tree.plan.run_time, *columns)


def admission(run: "SupervisedRun", transaction: Transaction) -> tuple[int, Outcome | None]:
    """Store a new run. Return its id, and its outcome if it is refused."""
    refusal = _refusal(run, transaction)
    parent, top = (run.parent.id, run.tree.top) if run.parent else (None, None)
    running = run.has_slot and not refusal
    run.given = given_to(run)
    run.submitted = now = time.time()
    run.started = now if running else None
    number = runs.add(
        transaction, run.call, run.supervisor.owner, parent, top, running=running, now=now, given=run.given
    )
    if parent is None:
        plan = run.tree.plan
        if plan.journal and plan.resumes and plan.resumption and not refusal:
            listenings.resume(transaction, plan.journal, plan.resumes, plan.resumption)
        if plan.journal and plan.resumes and not plan.is_in_clear and runs.is_in_clear(transaction, plan.resumes):
            runs.encrypt_work(transaction, plan.journal)  # its procedures have changed
        runs.make_top(transaction, number, plan, stays_queued=run.supervisor.serving)
        if plan.resumes and not plan.journal:
            _begin_from_completed(plan, plan.resumes, number, transaction)
        if run.alongside:
            run.alongside(transaction, number)
    if refusal is None:
        return number, None
    outcome = runs.ending(Status.REFUSED, Code.ALREADY_RUNNING, refusal)
    # A step's flow reports the refusal itself.
    runs.end_unattended(transaction, number, outcome, top=None if run.call.step else top or number)
    return number, outcome


def _begin_from_completed(plan: runs.Plan, succeeded: int, journal_id: int, transaction: Transaction) -> None:
    completed_work.copy(transaction, runs.get(transaction.connection, succeeded).journal, journal_id)
    if not plan.is_in_clear:
        journal.encrypt_entries(transaction, journal_id)


def _refusal(run: "SupervisedRun", transaction: Transaction) -> str | None:
    plan, call = run.tree.plan, run.call
    if run.parent is None and plan.journal and (other := runs.other_resume(transaction, plan)):
        return f"run {other} is already resuming the work of run {plan.resumes}"
    return _rival(run, call.procedure, transaction)


def _rival(run: "SupervisedRun", procedure: str, transaction: Transaction) -> str | None:
    if run.call.single_instance and (other := locks.instance_of(transaction, procedure, (run.id, *run.not_rivals))):
        return f"{procedure} is already running, in run {other}"
    return None


def name_procedure(run: "SupervisedRun", procedure: Found, transaction: Transaction) -> FexError | None:
    """Give a run the name of the procedure that its agent has found, and say why it is refused, if it is."""
    runs.set_procedure(transaction, run.id, procedure.path, procedure.procedure)
    refusal = _rival(run, procedure.procedure, transaction)
    return FexError(Code.ALREADY_RUNNING, refusal) if refusal else None


def end(run: "SupervisedRun", outcome: Outcome, error_lines: list[str], transaction: Transaction) -> None:
    tree, call, succeeded = run.tree, run.call, outcome.status is Status.SUCCEEDED
    if run.fault and succeeded:
        raise run.fault  # it came to light while the success was on its way
    run.ended = time.time()
    runs.end(transaction, run.id, outcome, run.ended)
    if error_lines:
        logs.append(transaction, run.id, tree.top, "error", error_lines)
    if call.agent and run.state:
        agents.save(transaction, call.agent, run.state, tree.secrets)
    if run.may_hold_locks:
        locks.release_all(transaction, run.id)
    if succeeded and run.is_top:
        if outcome.has_listener_news:
            listenings.close(transaction, tree.journal, has_succeeded=True)
        following.note_success(transaction, run.id)
        runs.tell_of_end(transaction, run.id)
        if (masked := mask_call(tree.secrets, call)) is not call:  # nothing can resume this work any more
            runs.replace_calls(transaction, tree.journal, masked)
        # A named agent goes on from here, so its state at the block is of no more use.
        if run.has_steps and masked is call and not call.agent:
            completed_work.keep(transaction, tree.journal)
        else:
            journal.clear(transaction, tree.journal)
    elif succeeded and call.position:
        if outcome.has_values:
            tree.record(call.position, _encode(outcome), transaction)
        else:
            journal.record(transaction, tree.journal, call.position, _encode(outcome), in_clear=True)
