"""A run inside its worker: the state that its threads share, and the starting of its children."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import date
from functools import partial

from msgspec import Struct, msgpack, structs

from agentsrv.agent.cancelling import CancelScope
from agentsrv.agent.dry_run import DryRun
from agentsrv.agent.link import Link, refuse_large
from agentsrv.agent.reachable_files import NO_FILES
from agentsrv.agent.slot import Slot
from agentsrv.agent.work_folder import WorkFolder
from agentsrv.data.connectors.databases.sessions import Sessions
from agentsrv.data.core.lineage import Lineage
from agentsrv.data.listeners.claims import Claims
from agentsrv.flow.grace import cancel_once
from agentsrv.listener_messages import HasListened
from agentsrv.messages import (
    AboutListeners,
    Answer,
    Ask,
    Forget,
    Record,
    Rejoin,
    Reopen,
    Request,
    Secret,
    Start,
    Submit,
)
from agentsrv.project.folder import Project
from agentsrv.protocol import Call, Failure, Outcome, Status
from agentsrv.state import AgentState, Hold
from fexlang.engines import url_passwords
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.secrets import in_force
from fexlang.values import Value


class Launch(Struct):
    """A CMASAP call: all that is needed to trace its failure back, and to make it again in a resume."""

    call: Call
    place: Place
    code_variable: str
    """The global that DEP_ALIAS names; empty if there is none."""
    position: str = ""
    """Where the journal tells of its success; empty if no resume needs to know."""
    owner: str | None = None
    """The position of the block or step that answers for it in a resume."""
    handler_depth: int = 0
    """Inside how many ON ERROR steps it was made."""


class AgentRun:
    def __init__(self, start: Start, project: Project, link: Link) -> None:
        self.id = start.run
        self.journal = start.journal
        self.call = start.call
        self.time = start.run_time
        self.day = start.day or date.fromtimestamp(start.run_time)
        self.resumption = start.resumption
        self.project = project
        self.link = link
        self.suspend_after = start.suspend_after
        self.waking = start.waking
        if start.waking:
            link.skip_tickets(start.waking.last_ticket)
        self.scope = CancelScope()
        self.work = WorkFolder(project, start.run, start.journal)
        self.sessions = Sessions()
        self.uncollected: dict[asyncio.Task[None], Launch] = {}
        """The asynchronous calls that no CMWAIT has seen end, oldest first."""
        # These two must not refer back to the run, or only the garbage collector could free it.
        self.slot = Slot(link, self.sessions, is_held=not start.waking or start.waking.has_slot)
        self.claims = Claims(start, lambda request: link.send(Ask(0, request)), partial(_under_way, self.uncollected))
        self.lineages: dict[str, Lineage] = {}
        """Of the HOLD files that its commands have made, by their paths."""
        self.kept_texts: dict[str, str] = {}
        """Of the procedures that rows run, by the paths of their versions. See `flows/versions.py`."""
        self.failed_children: dict[str, int] = {}
        """The runs of steps and rows that a retry may follow, by their paths."""
        self.profile_files = start.call.profile_files or ()
        self.dry_run = DryRun() if start.call.dry_run else None
        self.timed_out = False
        self.was_cancelled = False
        """By anything but a timeout."""
        self.handlers: set[asyncio.Task[None]] = set()
        """Each runs the ON ERROR steps of one flow."""
        self.resumable = False
        """Whether the journal refers to the work folder."""
        self.process_groups: set[int] = set()
        """Of shell lines that left something running."""
        self.endless: set[str] = set()
        """The procedures that have been nested too deep, and are not called again."""
        self.reach = NO_FILES
        self._hidden: set[str] = set()
        self.launches = 0

    def stop(self, *, timed_out: bool) -> None:
        """Cancel the run's work. ON ERROR steps are spared by a timeout, and only by that."""
        self.timed_out, self.was_cancelled = timed_out, not timed_out
        self.scope.cancel()
        if not timed_out:
            for handlers in list(self.handlers):
                cancel_once(handlers)

    async def ask_for_listenings(self) -> None:
        """Learn whether the top run holds listeners' files, where no outcome tells: in a resume, or after a kill."""
        if msgpack.decode((await self.link.demand(AboutListeners(HasListened()))).entry or b""):
            self.claims.note_news()

    async def reopen(self) -> None:
        """Reopen the top run at a resume's start, and take over its secrets."""
        in_force().add(*msgpack.decode((await self.link.demand(Reopen())).entry or b"", type=list[str]))

    def position_for_launch(self) -> str:
        self.launches += 1
        return f"~{self.id}.{self.launches}"

    def hide(self, passwords: Iterable[str]) -> None:
        """Declare passwords as secrets, even the configuration's, which may have changed by the time of a resume."""
        for password in set(filter(None, passwords)) - self._hidden:
            self._hidden.add(password)
            in_force().add(password)
            self.link.send(Secret(password))

    def hide_passwords_of(self, state: AgentState) -> None:
        """Declare the connections' passwords in stored state, since the run that declared them has ended."""
        self.hide(password for url in state.connections.values() for password in url_passwords(url))

    def demand(self, request: Request) -> Answer:
        """Block on a request, from any thread but the link's. No cancel ends this, so the answer must be prompt."""
        return asyncio.run_coroutine_threadsafe(self.link.demand(request), self.link.loop).result()

    async def ask_journal(self, request: Request) -> Answer:
        """Send a journal request. A record waits for the step's commit, or a resume would skip rolled-back work."""

        refuse_large("what the flow records", request)

        waits = isinstance(request, Record | Forget) and self.sessions.after_commit(partial(self.demand, request))
        return Answer(0) if waits and isinstance(request, Record) else await self.link.demand(request)

    async def child(
        self,
        call: Call,
        timed_out: Callable[[], object],
        accepted: Callable[[], object] | None = None,
        place: Place | None = None,
        ticket: int = 0,
    ) -> Outcome:
        """Run a procedure in a new agent. If this is cancelled, `timed_out` tells whether a timeout is the cause."""
        refuse_large("the child's parameters", call)
        claims = self.claims
        call = structs.replace(
            call, profile_files=self.profile_files, handles_error=bool(self.handlers), may_hold_files=claims.may_hold
        )
        request = Submit(call, accepted is not None, self.slot.let_go(), place)
        return await self._outcome(call.path, self.link.ask(request, accepted, timed_out, ticket=ticket))

    async def earlier_child(self, ticket: int, path: str, timed_out: Callable[[], object]) -> Outcome:
        """Wait for a child that was started before the run was suspended."""
        return await self._outcome(path, self.link.ask(Rejoin(), None, timed_out, ticket=ticket))

    async def _outcome(self, path: str, asking: Awaitable[Answer]) -> Outcome:
        claims = self.claims
        try:
            answer = await asking
            if not (answer.outcome and answer.outcome.status is Status.SUCCEEDED):
                if not claims.may_hold:
                    await self.ask_for_listenings()
                claims.failed(path)
            elif answer.outcome.has_listener_news:
                claims.note_news()
        except asyncio.CancelledError:
            claims.note_news()  # the child may have listened
            claims.failed(path)
            raise
        if answer.outcome:
            return answer.outcome
        failure = answer.failure or Failure(Code.INTERNAL_ERROR, "the child was never started")
        return Outcome(Status.FAILED, failure.code, failure)


def _under_way(calls: dict[asyncio.Task[None], Launch]) -> list[str]:
    return [launch.call.path for task, launch in list(calls.items()) if not task.done()]


class Refused(BaseException):
    """Raised when the run may not start, because another holds its lock."""

    def __init__(self, error: FexError) -> None:
        self.error = error


def globals_to_return(
    names: Iterable[str], own_names: Mapping[str, str], state: AgentState, file: str
) -> dict[str, Value]:
    wanted = {name: own_names.get(name, name) for name in names}
    for own in wanted.values():
        if own not in state.globals:
            message = f"{own} is to be returned, but has no value{suggestion(own, state.globals)}"
            raise FexError(Code.VARIABLE_HAS_NO_VALUE, message, place=Place(file))
    return {name: state.globals[own] for name, own in wanted.items()}


def holds_to_return(
    names: Iterable[str], own_names: Mapping[str, str], state: AgentState, file: str
) -> dict[str, Hold]:
    wanted = {name: own_names.get(name, name) for name in names}
    for name, own in wanted.items():
        if own not in state.holds and name != "OUTROWS":
            message = f"the HOLD file {own} is to be returned, but was never made{suggestion(own, state.holds)}"
            raise FexError(Code.SYNONYM_NOT_FOUND, message, place=Place(file))
    return {name: state.holds[own] for name, own in wanted.items() if own in state.holds}


def failure_of(outcome: Outcome, procedure: str) -> FexError:
    """Turn a child's failed outcome into an error of its parent."""
    failure = outcome.error or Failure(Code.RETURN_CODE_SET, f"{procedure} {outcome.status.replace('_', ' ')}")
    return failure.as_error(outcome.return_code or failure.code)
