"""One run from its start to its outcome."""

import traceback
from collections.abc import Callable
from pathlib import Path

from agentsrv.agent.agent import RETURN_CODE, Agent
from agentsrv.agent.cancelling import Cancelled, CancelScope
from agentsrv.agent.commands import children
from agentsrv.agent.dialogue import console_frame, interpreter
from agentsrv.agent.dialogue.error_rule import final_error
from agentsrv.agent.dialogue.frame import Frame, Reader, program_of
from agentsrv.agent.parameters import check_client_parameters, in_every_spelling
from agentsrv.agent.run import Refused, Run
from agentsrv.agent.shell import kill_group
from agentsrv.agent.work_folder import remove_others
from agentsrv.project.files import file_error
from agentsrv.project.finder import PROFILE_ENDINGS
from agentsrv.protocol import AgentFreed, Failure, Finished, Outcome, Status
from agentsrv.state import AgentState
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.limits import refuse_large_text

TEXT_FILE = "<text>"


class Lifetime:
    def __init__(self, run: Run, stored: AgentState | None) -> None:
        self.run = run
        self.call = run.call
        self.is_top = run.call.profile_files is None
        self.agent = Agent(run, stored or AgentState(), run.scope)
        self.is_set_up = stored is not None
        self.stored_holds = list(self.agent.state.holds.values())
        self.file = run.call.procedure or TEXT_FILE
        self.retire = False

    def live(self) -> Finished:
        outcome = self._guarded(self._run_procedure)
        saved: list[AgentState] = []
        if self.call.agent and self.is_set_up:
            saving = self._guarded(lambda: saved.append(self._state_to_save()))
            outcome = outcome if saving.status is Status.SUCCEEDED else saving
        if self.run.uncollected:
            if saved:
                self.run.link.send(AgentFreed(saved.pop()))
            outcome = self._await_children(outcome)
        if outcome.status is Status.SUCCEEDED:
            handing = self._guarded(lambda: self._succeed(outcome))
            outcome = outcome if handing.status is Status.SUCCEEDED else handing
        outcome.counters = dict(self.agent.counters)
        outcome.files = tuple(self.agent.files_written) if self.call.list_files else ()
        self._clean_up(outcome)
        return Finished(outcome, saved[0] if saved else None, self.retire)

    def _guarded(self, work: Callable[[], Outcome | None]) -> Outcome:
        """Every way of ending becomes an outcome."""
        try:
            return work() or Outcome(Status.SUCCEEDED)
        except Cancelled:
            return Outcome(Status.CANCELLED, Code.CANCELLED, Failure(Code.CANCELLED, "the run was cancelled"))
        except Refused as refusal:
            return _failed(refusal.error, Status.REFUSED)
        except FexError as error:
            return _failed(error)
        except OSError as error:
            return _failed(file_error("use", str(error.filename or "a file"), error))
        except MemoryError:
            self.retire = True
            return _failed(FexError(Code.OUT_OF_MEMORY, "the agent ran out of memory"))
        except Exception as error:
            self.retire = True
            where = traceback.extract_tb(error.__traceback__)[-1]
            message = f"a fault in agentsrv itself, please report it: {error!r} at {where.filename}:{where.lineno}"
            return _failed(FexError(Code.INTERNAL_ERROR, message))

    def _run_procedure(self) -> Outcome:
        agent = self.agent
        self.run.hide_passwords_of(agent.state)
        if self.call.terms_of is not None:
            from agentsrv.agent.terms import terms_of

            return Outcome(Status.SUCCEEDED, terms=terms_of(self.call.terms_of, agent))
        agent.state.globals.pop("&&KILL_RPC", None)
        agent.state.globals[RETURN_CODE] = "0"
        try:
            self._set_up()
            if self.call.holidays_in:
                from agentsrv.agent.schedules import holidays_in

                days = holidays_in(self.call.holidays_in, Frame(agent, self._reader(), {}))
                return Outcome(Status.SUCCEEDED, holidays=days)
            self._enter(self._reader())
        except interpreter.Quit as leaving:
            if leaving.status:
                return Outcome(Status.FAILED, leaving.status, Failure.of(leaving.as_error(self.file)), leaving.status)
        if error := final_error(agent):
            raise error if error.places else error.at(Place(self.file))
        return Outcome(Status.SUCCEEDED)

    def _set_up(self) -> None:
        if self.is_top:
            self.run.profile_files = self._find_profiles()
        if not self.is_set_up:
            for path in self.run.profile_files:
                interpreter.call(self.agent, Reader.of_file(self.agent, path), {})
            self.is_set_up = True
        self.agent.state.holds.update(self.call.holds)

    def _find_profiles(self) -> tuple[str, ...]:
        finder, root, wanted = self.agent.finder, str(self.run.project.root), self.call.profile
        own = finder.profile(wanted) if wanted else None
        return tuple(dict.fromkeys(filter(None, [finder.find("edasprof", PROFILE_ENDINGS, root), own])))

    def _reader(self) -> Reader:
        if self.call.text is not None:
            refuse_large_text(self.call.text, TEXT_FILE)
            return Reader(program_of(self.call.text.removeprefix("\ufeff")), TEXT_FILE, None)
        path = self.agent.finder.procedure(self.call.name) if self.is_top else self.call.name
        return Reader.of_file(self.agent, path)

    def _enter(self, reader: Reader) -> None:
        agent, call = self.agent, self.call
        self.file = reader.file
        if self.is_top and call.parameters:
            check_client_parameters(agent, reader, call.parameters)
        frame = console_frame.restored(agent, reader) if call.console else Frame(agent, reader, {})
        resumption = self.run.resumption
        if self.is_top and resumption and (resumption.from_steps or resumption.skip_steps) and not reader.program.flows:
            raise FexError(
                Code.BAD_FLOW, "this procedure has no steps to resume from or to skip", place=Place(self.file)
            )
        if call.each:
            if call.text is not None:
                raise FexError(Code.BAD_PARAMETER, "only a procedure with a name can be run for each row")
            from agentsrv.agent.flows.lowering import run_each

            run_each(frame, call, agent.project.absolute(reader.file))
            return
        frame.position = "" if self.is_top else call.position or None
        parameters = call.parameters
        if call.schedule:
            from agentsrv.agent.schedules import scheduled_parameters

            parameters = scheduled_parameters(frame, call.schedule)
            check_client_parameters(agent, reader, parameters)
        for name, value in in_every_spelling(agent, reader, parameters).items():
            frame.assign(name, value)
        try:
            interpreter.run_frame(frame)
        finally:
            if call.console:
                console_frame.keep(frame)

    def _state_to_save(self) -> AgentState:
        state = self.agent.state.copy()
        state.globals.pop(RETURN_CODE, None)
        folder = self.run.project.agent_folder(self.call.agent or "")
        state.holds = {name: self.run.work.linked(hold, folder) for name, hold in state.holds.items()}
        # The stored state's files stay until the next run, since this state is not durable yet.
        remove_others(folder, [*self.stored_holds, *state.holds.values()])
        return state

    def _await_children(self, outcome: Outcome) -> Outcome:
        if not self.run.scope.cancelled:
            waited = self._guarded(lambda: self.agent.wait(lambda: children.collect(self.run)))
            if outcome.status is Status.SUCCEEDED or waited.status is Status.CANCELLED:
                outcome = waited
        Agent(self.run, self.agent.state, CancelScope()).ask(lambda: children.cancel_all(self.run))
        return outcome

    def _succeed(self, outcome: Outcome) -> None:
        self._hand_back(outcome)
        self.run.sessions.end_transactions(self.agent, commit=True)

    def _hand_back(self, outcome: Outcome) -> None:
        state, call = self.agent.state, self.call
        for name in call.returning_globals:
            if name not in state.globals:
                message = f"{name} is to be returned, but has no value{suggestion(name, state.globals)}"
                raise FexError(Code.VARIABLE_HAS_NO_VALUE, message, place=Place(self.file))
            outcome.globals[name] = state.globals[name]
        for name in call.returning_holds:
            if name in state.holds:
                outcome.holds[name] = self.run.work.linked(state.holds[name], Path(call.return_folder))
            elif name != "OUTROWS":
                message = f"the HOLD file {name} is to be returned, but was never made{suggestion(name, state.holds)}"
                raise FexError(Code.SYNONYM_NOT_FOUND, message, place=Place(self.file))

    def _clean_up(self, outcome: Outcome) -> None:
        for group in self.run.process_groups:
            kill_group(group)
        self.run.slot.release_resources()
        self.run.sessions.close()
        if outcome.status is Status.SUCCEEDED or not self.run.resumable:
            self.run.work.remove()


def _failed(error: FexError, status: Status = Status.FAILED) -> Outcome:
    return Outcome(status, error.return_code, Failure.of(error))
