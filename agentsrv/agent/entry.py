"""Starts a run's procedure: runs the profiles, finds the text and passes the parameters."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from agentsrv.agent.agent import RETURN_CODE, Agent
from agentsrv.agent.dialogue import console_frame, interpreter
from agentsrv.agent.dialogue.error_rule import final_error
from agentsrv.agent.dialogue.frame import Frame, Reader, program_of
from agentsrv.agent.dry_run import Undecided
from agentsrv.agent.flows.versions import fetch_versions
from agentsrv.agent.parameters import check_client_parameters, in_every_spelling
from agentsrv.agent.passwords import declare_at_start, declare_for, declare_given
from agentsrv.agent.run import Refused
from agentsrv.agent.state_rollback import StateRollback
from agentsrv.flow.journal import Journal
from agentsrv.messages import Found, Given, Waking
from agentsrv.project import confinement
from agentsrv.project.scripts import origin_of_sent
from agentsrv.project.testing.stand_ins import stand_ins
from agentsrv.protocol import TEXT_FILE, Failure, Outcome, Status
from agentsrv.state import AgentState
from fexlang.errors import Code, FexError, Place
from fexlang.limits import refuse_large_text
from fexlang.nodes import FileName
from fexlang.system_names import refuse_run_time
from fexlang.values import Value


class Entry:
    def __init__(self, agent: Agent, *, has_run_profiles: bool) -> None:
        self._agent = agent
        self._call = agent.run.call
        self._is_top = self._call.profile_files is None
        self.has_run_profiles = has_run_profiles
        self.file = self._call.procedure or TEXT_FILE
        """The place of an error that has no other."""
        self.rollback: StateRollback | None = None

    def run(self) -> Outcome:
        agent, call = self._agent, self._call
        agent.run.hide_passwords_of(agent.state)
        if call.terms_of is not None:
            from agentsrv.agent.completions import terms_of

            return Outcome(Status.SUCCEEDED, terms=terms_of(call.terms_of, call.terms_in, agent))
        if call.function:
            from agentsrv.agent.python.calling import call_function

            call_function(agent, call.function)
            return Outcome(Status.SUCCEEDED)
        if call.rows_of:
            from agentsrv.data.selection import displayed_rows

            (name, count), state = call.rows_of, agent.state
            state.defines, state.joins, state.filters = {}, {}, {}  # the file is wanted as it is
            return Outcome(Status.SUCCEEDED, rows=displayed_rows(FileName(name), count, agent))
        fetch_versions(agent.run)
        agent.state.globals.pop("&&KILL_RPC", None)
        agent.state.globals[RETURN_CODE] = "0"
        if agent.run.waking:
            return self._outcome_of(partial(self._go_on, agent.run.waking))
        if self._is_top and agent.resumption:
            agent.ask(agent.run.reopen)
            journal = Journal(agent.run.link.demand, resuming=True)
            agent.attempt.number = agent.ask(lambda: journal.begin_try(is_resume=True))
        return self._outcome_of(self._begin)

    def _begin(self) -> Outcome | None:
        """Run the profiles, and then the procedure unless the call asks for something else."""
        agent, call = self._agent, self._call
        self._run_profiles()
        if call.agent and self._is_top:
            self.rollback = StateRollback(agent)
        agent.state.holds.update(stand_ins(agent.project) | call.holds)
        if call.dry_run:
            applications = AgentState(path=agent.state.path, mapped_applications=agent.state.mapped_applications)
            return Outcome(Status.SUCCEEDED, applications=applications)
        if call.holidays_in:
            from agentsrv.agent.schedules import holidays_in

            return Outcome(Status.SUCCEEDED, holidays=holidays_in(call.holidays_in, self._frame()))
        if call.to_find:
            self._find_procedure()
        self._run_procedure(self._frame())
        return None

    def _go_on(self, waking: Waking) -> None:
        """Go on with a suspended run, in the text that it had."""
        from agentsrv.agent.flows.snapshots import decoded

        agent, snapshot = self._agent, decoded(waking.snapshot)
        agent.run.profile_files, self.file = snapshot.profile_files, snapshot.file
        declare_at_start(agent)
        frame = Frame(agent, snapshot.reader(agent.project), {})
        frame.call, frame.woken = self._call, snapshot
        interpreter.run_frame(frame)

    def _outcome_of(self, work: Callable[[], Outcome | None]) -> Outcome:
        agent = self._agent
        try:
            if outcome := work():
                return outcome
        except Undecided:
            return Outcome(Status.SUCCEEDED)
        except interpreter.Quit as leaving:
            if leaving.status:
                return Outcome(Status.FAILED, leaving.status, Failure.of(leaving.as_error(self.file)), leaving.status)
            if self._is_top and agent.project.is_test:
                message = "-QUIT in a test, in a file that it includes or in a profile skips the rest of the test"
                raise FexError(Code.REFUSED_IN_TEST, message, place=Place(self.file)) from None
        if error := final_error(agent):
            raise error if error.places else error.at(Place(self.file))
        return Outcome(Status.SUCCEEDED)

    def _run_profiles(self) -> None:
        agent, run = self._agent, self._agent.run
        to_run = run.profile_files
        if self._is_top:
            profile = self._profile()
            to_run = run.profile_files = agent.finder.profiles(profile)
        if self.has_run_profiles:
            # Of an agent that an earlier release stored it is not known whether it has had this one.
            to_run = to_run[-1:] if agent.state.profile is None and self._is_profile_given else ()
        declare_at_start(agent)
        for path in to_run:
            interpreter.call(agent, Reader.of_file(agent, path), {})
        if self._call.agent and (to_run or not self.has_run_profiles):
            agent.state.profile = self._call.profile or ""
        self.has_run_profiles = True

    @property
    def _is_profile_given(self) -> bool:
        return bool(self._call.profile) and not self._call.has_default_profile

    def _profile(self) -> str | None:
        """The top run's profile. A named agent keeps the one that it began with, and refuses another."""
        given, own = self._call.profile, self._agent.state.profile
        if own is None:
            return given
        if given and self._is_profile_given and _profile_key(given) != _profile_key(own):
            began = f"the profile {own}" if own else "no profile"
            message = (
                f"the agent {self._call.agent} began with {began}, so it cannot take the profile {given}; "
                f"name another agent, or drop this one: agentsrv agents drop {self._call.agent}"
            )
            raise FexError(Code.BAD_PARAMETER, message)
        return own or None

    def _find_procedure(self) -> None:
        """Find and check the procedure, where that was not done when the run was submitted."""
        agent, call, finder = self._agent, self._call, self._agent.finder
        path = os.path.normpath(finder.procedure(call.procedure))
        if call.to_find != "anywhere":
            confinement.check_procedure(call.procedure, path, call.each, finder)
        if call.to_find == "stored":
            confinement.check_stored(path, finder)
        found = Found(path, finder.name_of(path))
        if failure := agent.ask(lambda: agent.run.link.ask(found)).failure:
            raise Refused(failure.as_error()) if failure.code == Code.ALREADY_RUNNING else failure.as_error()
        call.name, call.procedure = path, found.procedure

    def _frame(self) -> Frame:
        agent, call = self._agent, self._call
        if call.text is None:
            reader = Reader.of_file(agent, agent.finder.procedure(call.name) if self._is_top else call.name)
        else:
            refuse_large_text(call.text, TEXT_FILE)
            file, numbers = origin_of_sent(call.text) or (TEXT_FILE, ())
            reader = Reader(program_of(call.text.removeprefix("\ufeff"), numbers), file, None)
        self.file = reader.file
        if self._is_top:
            self._check_request(reader)
        return console_frame.restored(agent, reader) if call.console else Frame(agent, reader, {})

    def _check_request(self, reader: Reader) -> None:
        call, resumption = self._call, self._agent.run.resumption
        if call.parameters:
            check_client_parameters(self._agent, reader, call.parameters)
        if resumption and (resumption.from_steps or resumption.skip_steps) and not reader.program.flows:
            message = "this procedure has no steps to resume from or to skip"
            raise FexError(Code.BAD_FLOW, message, place=Place(self.file))
        if call.each and call.text is not None:
            raise FexError(Code.BAD_PARAMETER, "only a procedure with a name can be run for each row")

    def _run_procedure(self, frame: Frame) -> None:
        agent, call = self._agent, self._call
        frame.call = call
        parameters = self._parameters(frame)
        if self._is_top and parameters:
            self._report(parameters, frame)
        if call.each:
            from agentsrv.agent.flows.lowering import run_each

            run_each(frame, call, agent.project.absolute(self.file))
            return
        frame.position = "" if self._is_top else call.position or None
        for name, value in in_every_spelling(agent, frame.reader, parameters).items():
            frame.assign(name, value)
        try:
            interpreter.run_frame(frame)
        finally:
            if call.console:
                console_frame.keep(frame)

    def _report(self, parameters: Mapping[str, Value], frame: Frame) -> None:
        """Tell the supervisor what to put in a top run's record."""
        declare_for(frame)
        declare_given(frame, parameters)
        found = frame.passwords
        self._agent.run.link.send(Given(dict(parameters), tuple(filter(found.has, parameters)) if found else ()))

    def _parameters(self, frame: Frame) -> Mapping[str, Value]:
        if not self._call.schedule:
            return self._call.parameters
        from agentsrv.agent.schedules import scheduled_parameters

        parameters = scheduled_parameters(frame, self._call.schedule)
        refuse_run_time(parameters)
        check_client_parameters(self._agent, frame.reader, parameters)
        return parameters


def _profile_key(name: str) -> str:
    return name.lower().removesuffix(".prf")
