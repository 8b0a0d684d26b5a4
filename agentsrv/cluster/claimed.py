"""A run on the worker that claimed it. Its parent, if it has one, is known only through the store."""

from functools import partial
from typing import TYPE_CHECKING

from agentsrv.protocol import Outcome
from agentsrv.store import claims, placements
from agentsrv.store.database import Transaction
from agentsrv.store.placements import Reply
from agentsrv.store.runs import Plan
from agentsrv.supervisor.run import SupervisedRun
from agentsrv.supervisor.tree import Tree
from fexlang.errors import FexError

if TYPE_CHECKING:
    from agentsrv.cluster.worker import WorkerSupervisor


class ClaimedRun(SupervisedRun):
    """A run that this worker has claimed from a queue. It is made with a slot in hand."""

    supervisor: "WorkerSupervisor"

    def __init__(self, supervisor: "WorkerSupervisor", claim: claims.Claim) -> None:
        parcel, saved = claim.parcel, claim.agent
        plan = Plan(
            parcel.call,
            parcel.run_time,
            parcel.resumption,
            parcel.resumes,
            parcel.journal,
            is_in_clear=parcel.is_in_clear,
            day=parcel.day,
        )
        tree = Tree(plan, supervisor.secrets)
        tree.has_stored_values = bool(parcel.call.parameters)
        tree.learn(parcel.secrets)
        tree.top, tree.journal = claim.top, parcel.journal
        super().__init__(supervisor, tree, parcel.call, None, lambda _: None)
        self._claim = claim
        self.depth, self.is_top, self.has_slot = claim.depth, claim.parent is None, True
        self.state = saved.state if saved else None

    def _take_id(self, run: int) -> None:
        super()._take_id(run)
        if self._claim.agent:
            self.reports.declare(self._claim.agent.secrets)

    @property
    def not_rivals(self) -> tuple[int, ...]:
        return self._claim.parcel.not_rivals

    def fail_tree(self, error: FexError) -> None:
        is_news = not (self.is_top or self.stopped)
        self.fail(error)
        if is_news and self.stopped:
            self.supervisor.writer.write(partial(claims.stop, run=self.tree.top, ending=self.stopped), lambda _: None)

    def pass_agent_on(self, name: str) -> None:
        self.supervisor.announce_after_commit(self.call.queue)

    def write_end(self, outcome: Outcome, error_lines: list[str], transaction: Transaction) -> None:
        super().write_end(outcome, error_lines, transaction)
        tree, parent = self.tree, self._claim.parent
        known = tuple(self._reports.errors.known) if self._reports else ()
        secrets = tuple(tree.declared.difference(self._claim.parcel.secrets)) if parent else ()
        reply = Reply(outcome, known, tree.latest_error, secrets, tree.has_leftovers, tree.logged_bytes)
        placements.answer(transaction, self.id, reply, is_polled=self._claim.parcel.is_polled)
        if parent and self.call.halts_step and outcome.error:
            claims.drop_rows(transaction, parent, self.call)
