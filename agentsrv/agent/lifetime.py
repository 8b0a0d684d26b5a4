"""One run from its start to its outcome."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agentsrv.agent.agent import Agent
from agentsrv.agent.cancelling import Cancelled, CancelScope
from agentsrv.agent.commands import children
from agentsrv.agent.entry import Entry
from agentsrv.agent.link import refuse_large
from agentsrv.agent.run import AgentRun, Refused, globals_to_return, holds_to_return
from agentsrv.agent.shell import kill_group
from agentsrv.agent.state_rollback import kept_part
from agentsrv.agent.work_folder import remove_others
from agentsrv.messages import AgentFreed, Finished
from agentsrv.project.files import file_error, put_on_disk
from agentsrv.protocol import Failure, Outcome, Status
from agentsrv.state import AgentState
from fexlang.errors import Code, FexError


class Lifetime:
    def __init__(self, run: AgentRun, stored: AgentState | None) -> None:
        self._run = run
        self._agent = Agent(run, stored or AgentState(), run.scope)
        self._entry = Entry(self._agent, has_run_profiles=stored is not None)
        self._is_top = run.call.profile_files is None
        self._stored_holds = list(stored.holds.values()) if stored else []
        self._finished = Finished(Outcome(Status.SUCCEEDED))

    def live(self) -> Finished:
        run, finished = self._run, self._finished
        self._attempt(self._run_procedure)
        if run.call.agent and self._entry.has_run_profiles:
            self._attempt(self._save_state)
        if run.uncollected:
            self._attempt(self._record_undoing)  # the state is saved now, and the run may yet fail or be killed
            self._await_children()
        if finished.outcome.status is Status.SUCCEEDED:
            self._attempt(self._succeed)
        if finished.outcome.status is not Status.SUCCEEDED:
            self._attempt(self._record_undoing)
        self._agent.counters.report(finished.outcome)
        if run.call.list_files:
            finished.outcome.files = tuple(self._agent.files_written)
        self._clean_up()
        return finished

    def _attempt(self, stage: Callable[[], None]) -> None:
        """Run one stage, and make any failure of it the run's outcome."""
        try:
            stage()
        except Cancelled:
            self._fail(FexError(Code.CANCELLED, "the run was cancelled"), Status.CANCELLED)
        except Refused as refusal:
            self._fail(refusal.error, Status.REFUSED)
        except FexError as error:
            self._fail(error)
        except OSError as error:
            self._fail(file_error("use", str(error.filename or "a file"), error))
        except MemoryError:
            self._finished.retire = True
            self._fail(FexError(Code.OUT_OF_MEMORY, "the agent ran out of memory"))
        except Exception as error:
            self._finished.retire = True
            where = traceback.extract_tb(error.__traceback__)[-1]
            message = f"a fault in agentsrv itself, please report it: {error!r} at {where.filename}:{where.lineno}"
            self._fail(FexError(Code.INTERNAL_ERROR, message))

    def _fail(self, error: FexError, status: Status = Status.FAILED) -> None:
        self._finished.outcome = Outcome(status, error.return_code, Failure.of(error))

    def _run_procedure(self) -> None:
        if self._is_top and self._run.resumption:
            self._agent.ask(self._run.ask_for_listenings)
        self._finished.outcome = self._entry.run()

    def _save_state(self) -> None:
        state = kept_part(self._agent.state)
        refuse_large("the named agent's state", state)
        folder = self._run.project.agent_folder(self._run.call.agent or "")
        state.holds = {name: self._run.work.linked(hold, folder) for name, hold in state.holds.items()}
        if new := {hold.path for hold in state.holds.values() if hold.path} - {x.path for x in self._stored_holds}:
            for path in [*map(self._run.project.absolute, new), str(folder)]:
                with suppress(OSError):  # one that the user has placed may have gone
                    put_on_disk(path)
        # The stored state's files stay until the next run, since this state is not durable yet.
        remove_others(folder, [*self._stored_holds, *state.holds.values()])
        self._finished.state = state

    def _record_undoing(self) -> None:
        if self._entry.rollback and self._finished.state:
            self._entry.rollback.record(self._finished.state)

    def _await_children(self) -> None:
        run, agent, finished = self._run, self._agent, self._finished
        if finished.state:
            run.link.send(AgentFreed(finished.state))
            finished.state = None
        own = finished.outcome
        self._attempt(lambda: agent.wait(lambda: children.collect(agent)))
        if own.status is not Status.SUCCEEDED:
            finished.outcome = own
        Agent(run, agent.state, CancelScope()).ask(lambda: children.stop(agent, list(run.uncollected)))

    def _succeed(self) -> None:
        run, state, outcome, file = self._run, self._agent.state, self._finished.outcome, self._entry.file
        call = run.call
        outcome.sequence = call.sequence
        if call.returning_globals:
            outcome.globals = globals_to_return(call.returning_globals, call.returned_from, state, file)
        if call.returning_holds:
            holds = holds_to_return(call.returning_holds, call.returned_from, state, file)
            outcome.holds = {name: run.work.linked(hold, Path(call.return_folder)) for name, hold in holds.items()}
        run.sessions.end_transactions(self._agent, commit=True)
        run.claims.put_files_on_disk()
        if not run.claims.news:
            return
        outcome.has_listener_news = True
        if self._is_top:
            run.claims.finish(self._agent)
        elif call.position:
            run.claims.checkpoint(call.path)

    def _clean_up(self) -> None:
        run = self._run
        for group in run.process_groups:
            kill_group(group)
        run.slot.release_resources()
        run.sessions.close()
        if self._is_top and run.work.has_journal_files:
            self._finished.has_work_folder = True
        elif run.resumable:
            self._finished.has_work_folder = run.work.is_made
        else:
            run.work.remove()
