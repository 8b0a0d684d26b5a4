"""A run as the supervisor that sent it to a queue knows it. It has no slot and no process there."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec import structs

from agentsrv.protocol import Outcome
from agentsrv.store import claims, placements, runs
from agentsrv.store.database import Transaction
from agentsrv.store.placements import Parcel, Reply
from agentsrv.supervisor import recording
from agentsrv.supervisor.run import SupervisedRun
from fexlang.errors import Code, FexError
from fexlang.queues import DEFAULT_QUEUE

if TYPE_CHECKING:
    from agentsrv.cluster.supervisor import ClusterSupervisor


class SentRun(SupervisedRun):
    supervisor: "ClusterSupervisor"
    is_here = False
    is_polled = False
    """See `polling.py`."""

    def admit(self) -> None:
        self.tree.output = None
        self.is_polled = not self.is_top and self.supervisor.polling.add(len(self.supervisor.sent))
        self.supervisor.write_and_tidy(self._admit, self._stored, sync=self.is_top, new_runs=0 if self.is_top else 1)

    def _admit(self, transaction: Transaction) -> tuple[int, Outcome | None]:
        run, refusal = recording.admission(self, transaction)
        if refusal is None:
            self.place(transaction, run)
        return run, refusal

    @property
    def queue(self) -> str:
        return self.call.queue or (self.parent.call.queue if self.parent else DEFAULT_QUEUE)

    def place(self, transaction: Transaction, run: int) -> None:
        tree, plan = self.tree, self.tree.plan
        parcel = Parcel(
            structs.replace(self.call, queue=self.queue),
            plan.run_time,
            tree.journal or plan.journal or run,
            plan.resumption,
            plan.resumes,
            self.not_rivals,
            tuple(tree.declared),
            tree.is_in_clear,
            plan.day,
            self.is_polled,
        )
        placements.add(transaction, run, self.supervisor.owner, self.depth, parcel)

    def enter(self, run: int) -> None:
        self._take_id(run)
        self.supervisor.sent[run] = self
        if self.is_top:
            self.supervisor.live[run] = self
        if self.on_admitted:
            self.on_admitted(self)
        if self.stopped:
            self._pass_stop_on()
        else:
            self.supervisor.broker_sender.send(self.queue, unended=len(self.supervisor.sent))

    def stop(self, ending: Outcome = runs.CANCELLED) -> None:
        if self.heeds(ending):
            self.stopped = ending
            if self.id:
                self._pass_stop_on()

    def _pass_stop_on(self) -> None:
        assert self.stopped
        if not self.outcome:
            self.supervisor.writer.write(partial(claims.stop, run=self.id, ending=self.stopped), self._stop_stored)

    def _stop_stored(self, result: bool | FexError) -> None:
        if isinstance(result, FexError):
            self.supervisor.loop.call_later(1, self._pass_stop_on)

    def conclude(self, reply: Reply) -> None:
        """End the run here with its host's reply. Its end has been recorded elsewhere."""
        if self.outcome:
            return
        self.outcome, tree = structs.replace(reply.outcome, run=self.id), self.tree
        if reply.secrets:
            self.reports.declare(reply.secrets)
        tree.logged_bytes += reply.logged_bytes
        tree.latest_error = reply.latest_error
        tree.has_leftovers |= reply.has_leftovers or reply.outcome.error is not None
        if reply.logged_errors:
            self.reports.errors.remember(reply.logged_errors)
        if self.parent and self.halts_step and not self.stopped and self.outcome.return_code != Code.NOT_STARTED:
            # Its host has dropped those that waited then, unless it died. We may have sent more since.
            drop = partial(claims.drop_rows, parent=self.parent.id, failed=self.call)
            self.supervisor.writer.write(drop, lambda _: None, sync=False)
        self._tell()
