"""Takes over the suspended runs that an earlier server left."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import msgpack, structs
from sqlalchemy import Row

from agentsrv.protocol import Status
from agentsrv.store import journal, runs, suspensions
from agentsrv.store.database import Transaction
from agentsrv.supervisor.run import SupervisedRun
from agentsrv.supervisor.suspension import Handover, Suspension
from agentsrv.supervisor.tree import Tree
from fexlang.errors import FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor


class LeftTree(NamedTuple):
    plan: runs.Plan
    members: list[tuple[Row[Any], Handover]]
    """The top run and its unfinished descendants, oldest first."""


def take_left_trees(supervisor: "Supervisor", transaction: Transaction) -> list[LeftTree]:
    """Become their owner. Any that cannot go on here is interrupted, and can be resumed."""
    taken = []
    for rows in suspensions.adopt(transaction, supervisor.owner):
        try:
            tree, outcome = _read(rows, transaction), runs.ORPHANED
        except FexError as error:  # it can be resumed once its key is back
            tree, outcome = None, runs.failed(error)
        if tree and supervisor.hands_over(tree.plan):
            taken.append(tree)
        else:
            runs.end_with_descendants(transaction, rows[0], outcome)
    return taken


def _read(rows: Sequence[Row[Any]], transaction: Transaction) -> LeftTree | None:
    members, unfinished = [], {row.id for row in rows}
    for row in rows:
        entry = journal.recall(transaction, rows[0].journal, suspensions.waits_position(row.id))
        try:
            handover = msgpack.decode(entry or b"", type=Handover)
        except ValueError:  # another release wrote it
            return None
        # Of any other ending, only the earlier server knew all that the parent needs.
        ended = set(handover.children.values()) - unfinished
        if any(runs.get(transaction.connection, child).status != Status.CANCELLED for child in ended):
            return None
        members.append((row, handover))
    return LeftTree(runs.plan_of(transaction, rows[0]), members)


def go_on_with(supervisor: "Supervisor", left: LeftTree) -> None:
    tree = Tree(left.plan, supervisor.secrets)
    tree.is_adopted = tree.has_leftovers = True
    tree.logged_bytes = max(handover.logged_bytes for _, handover in left.members)
    places: dict[int, tuple[SupervisedRun, int]] = {}
    """Each child's parent and ticket."""
    adopted = []
    for row, handover in left.members:
        if handover.call:
            parent, ticket = places.pop(row.id)
            run = parent.requests.add_child(ticket, handover.call)
        else:
            run = SupervisedRun(supervisor, tree, left.plan.call, None, lambda _: None)
        run.enter_started(row.id, row.submitted, row.started)
        run.reports.take_over(handover.steps, handover.logged_errors)
        run.requests.take_over(handover.locks, handover.time_limits, handover.awaited.requests, handover.children)
        places |= {child: (run, ticket) for ticket, child in handover.children.items()}
        adopted.append((run, handover))
    for run, handover in adopted:
        run.suspension = Suspension(run, handover.awaited)
    for child, (parent, ticket) in places.items():
        parent.requests.tell_of_child(ticket, structs.replace(runs.CANCELLED, run=child))
