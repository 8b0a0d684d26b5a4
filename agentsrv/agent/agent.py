"""An agent at work: its state, and what its commands may ask of their surroundings."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec import structs

from agentsrv.agent.cancelling import CancelScope
from agentsrv.agent.counters import Counters
from agentsrv.agent.run import AgentRun
from agentsrv.agent.threads import LoopTask, off_loop
from agentsrv.data.core.attempts import Attempt, digest_of
from agentsrv.data.core.datasets import note_file
from agentsrv.data.core.lineage import Lineage
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.truncations import Truncations
from agentsrv.flow.host import TimedOut
from agentsrv.messages import Answer, HistoryLimit, KeepResult, Log, Published, ReadHistory, Request
from agentsrv.project.finder import Finder
from agentsrv.protocol import LogKind
from agentsrv.state import AgentState, Hold
from fexlang.errors import Code, FexError, Place
from fexlang.file_types import is_code
from fexlang.settings import find_setting
from fexlang.values import Value, origin_of, outside, plain

if TYPE_CHECKING:
    from agentsrv.agent.dialogue.frame import Frame, Program
    from agentsrv.agent.dialogue.open_files import OpenFile

T = TypeVar("T")

RETURN_CODE = "&&CM__RETURN"
_LINES_IN_A_MESSAGE = 1000


class Agent:
    """One thread's view of the agent. It is the data language's `Workspace`."""

    def __init__(self, run: AgentRun, state: AgentState, scope: CancelScope) -> None:
        self.run: AgentRun = run
        self.project = run.project
        self.sessions = run.sessions
        self.claims = run.claims
        self.resumption = run.resumption
        self.state = state
        self.attempt = Attempt(run.call.path, run.call.try_number)
        self.lineage = Lineage()
        self.place = Place(run.call.procedure)
        self.pasted_words: Mapping[str, Value] = {}
        """Those of the running command."""
        self.truncations = Truncations()
        self.readings: list[Reading] = []
        self.scope = scope
        self.frames: list[Frame] = []
        self.programs_run: dict[str, Program] = {}
        """The procedures, profiles and included files that it has run, by their files."""
        self.versions = run.call.versions
        self.open_files: dict[str, OpenFile] = {}
        self.counts: Mapping[str, int] = {}
        """The statistical variables of the last request or load."""
        self.codes = {"&RETCODE": 0, "&FOCERRNUM": 0, "&EXITRC": 0, "&IORETURN": 0}
        self.counters = Counters()
        self.files_written: dict[str, None] = {}
        self.last_error: FexError | None = None
        self.unforgiven_error: FexError | None = None
        """The first error since &&CM__RETURN was last set to 0."""
        self.baseline: AgentState | None = None
        """In a stored-procedure step, the state that it started from."""
        self.step_path = ""
        """The names of the stored-procedure steps that led here, each followed by a slash."""
        self.depth = 0
        """How many procedures are open in the branches that led to this one."""
        self.time_limits: tuple[asyncio.Timeout, ...] = ()
        """Those of the stored-procedure steps that led here."""

    def branch(self, state: AgentState) -> "Agent":
        """Make a view of this agent for a step, which has its own thread or turn and can be stopped alone."""
        branch = Agent(self.run, state, CancelScope())
        branch.counts, branch.codes = self.counts, dict(self.codes)
        branch.step_path = self.step_path
        branch.attempt, branch.versions = self.attempt, self.versions
        branch.depth = self.depth + len(self.frames)
        branch.time_limits = self.time_limits
        return branch

    def timed_out(self) -> TimedOut:
        """Tell whether the run's or a step's timeout is stopping this work. A cancel overrules both."""
        if self.run.was_cancelled:
            return None
        if self.run.timed_out:
            return "run"
        return "step" if any(limit.expired() for limit in self.time_limits) else None

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.project, self.state, (self.run.id, self.claims.journal))

    @property
    def folder(self) -> str | None:
        return self.frames[-1].reader.folder if self.frames else None

    @property
    def is_at_test_line(self) -> bool:
        if not (self.frames and (frame := self.frames[-1]).is_test):
            return False
        return not frame.includes and (frame.command_place is None or frame.command_place.file == frame.file)

    @property
    def reading(self) -> Reading:
        return self.readings[-1] if self.readings else Reading()

    def run_state(self, kind: type[T]) -> T:
        return next(each for each in (self.sessions, self.claims) if isinstance(each, kind))

    def prepared_rows(self, name: str) -> Hold:
        from agentsrv.data.sql.statements import prepared_rows

        return prepared_rows(name, self)

    def setting(self, name: str) -> str:
        value = self.state.settings.get(name)
        return find_setting(name)[1].default if value is None else value

    def variable(self, name: str) -> Value | None:
        return self.frames[-1].find(name) if self.frames else self.state.globals.get(name)

    def marked(self, word: Value) -> Value:
        found = self.pasted_words.get(word.upper(), word) if isinstance(word, str) else word
        return found if found is word or plain(found) == word else outside(plain(word), origin_of(found))

    def work_file(self, ending: str) -> Path:
        return self.run.work.new_file(ending)

    def journal_file(self, ending: str) -> Path:
        return self.run.work.new_journal_file(ending)

    def ask_journal(self, request: Request) -> Answer:
        return self.run.demand(request)

    @property
    def journal(self) -> int:
        return self.run.journal

    def tell_journal(self, request: Request) -> None:
        self.run.link.tell(request)

    def hide(self, *secrets: str) -> None:
        self.run.hide(secrets)

    def site(self) -> tuple[str, str]:
        places = [frame.command_place for frame in self.frames if frame.command_place]
        files = sorted({*(frame.file for frame in self.frames), *(place.file for place in places)})
        return digest_of([self.programs_run[file].digest for file in files if file in self.programs_run]), digest_of(
            places
        )

    def reads_hold(self, hold: Hold) -> None:
        if self.resumption and self.run.work.is_removed(hold):
            name = next((name for name, each in self.state.holds.items() if each == hold), "that is read here")
            message = (
                f"the HOLD file {name} was removed when the earlier run succeeded; also give --from for the step "
                "that makes it, or --above rerun if the lines above the block do"
            )
            raise FexError(Code.CHOICE_NEEDED, message)
        if lineage := self.run.lineages.get(hold.path):
            self.lineage.add(lineage)

    def keep(self, name: str, hold: Hold | None) -> None:
        holds = self.state.holds
        replaced = holds.pop(name.upper(), None)
        if hold:
            holds[name.upper()] = structs.replace(hold, is_counted=True) if hold.path and self.lineage.opened else hold
            if hold.path and self.lineage.sources:
                self.run.lineages[hold.path] = self.lineage.of_result()
        if replaced and all(other.path != replaced.path for other in holds.values()):
            self.run.work.discard(replaced)
            self.run.lineages.pop(replaced.path, None)

    def wrote(self, path: str) -> None:
        self.files_written[self.project.relative(path)] = None
        if is_code(path):
            self.run.work.drop_versions(self.project.relative(path))
        self.claims.wrote(path)
        note_file(self, path, is_written=True)

    def publish(self, name: str, path: Path, media_type: str, *, shown: bool) -> None:
        kept = self.ask(partial(self.run.link.demand, KeepResult(str(path)))).values
        if not kept:
            return
        if kept["guarded"]:
            self.log("warning", [f"the result {name} holds a password or token, so only an administrator can read it"])
        self.run.link.send(Published(name, kept["path"], media_type, shown))

    def log(self, kind: LogKind, lines: Iterable[str]) -> None:
        remaining = iter(lines)
        while batch := list(islice(remaining, _LINES_IN_A_MESSAGE)):
            self.run.link.send(Log(kind, batch))
            self.scope.check()

    def inform(self, message: str) -> None:
        if self.setting("MESSAGE") == "ON":
            self.log("message", [message])

    def count(self, statistics: Mapping[str, int], *, read: int = 0, written: int = 0, rejected: int = 0) -> None:
        self.counts = statistics
        self._unshadow(statistics)
        self.counters.add(self.lineage, self.run.call, read=read, written=written, rejected=rejected)

    def set_codes(self, codes: Mapping[str, int]) -> None:
        self.codes.update(codes)
        self._unshadow(codes)

    def _unshadow(self, names: Iterable[str]) -> None:
        """Drop the locals of these names, so that a command's own &LINES or &RETCODE shows over a preset one."""
        for frame in self.frames:
            for name in names:
                frame.locals.pop(name, None)

    def history(self, synonym: str, limits: tuple[HistoryLimit, ...]) -> Iterator[bytes]:
        after = 0
        while (answer := self.ask(partial(self.run.link.demand, ReadHistory(synonym, after, limits)))).entry:
            yield answer.entry
            after = int((answer.values or {})["last"])

    def interruptible(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        return self.scope.interruptible(interrupt)

    def until_exit(self, context: AbstractContextManager[None]) -> None:
        until_exit = self.frames[-1].until_exit
        until_exit.enter_context(self.run.slot.urgent())
        until_exit.enter_context(context)

    def poll(self, look: Callable[[], float]) -> None:
        async def looking() -> None:
            with self.run.slot.resources_in_use():
                while seconds := await off_loop(look, CancelScope()):  # noqa: ASYNC110
                    await asyncio.sleep(seconds)

        self.wait(looking)

    def when_idle(self, release: Callable[[], object]) -> None:
        self.run.slot.when_idle(release)

    def ask(self, work: Callable[[], Awaitable[T]]) -> T:
        """Block on a coroutine that ends promptly."""
        return LoopTask[T](self.run.link.loop, self.scope).wait(work)

    def wait(self, work: Callable[[], Awaitable[T]], loop_task: LoopTask[T] | None = None) -> T:
        """Block on a coroutine that may take long, without holding a slot."""
        slot = self.run.slot

        async def without_slot() -> T:
            slot.leave()
            try:
                return await work()
            finally:
                if self.scope.cancelled or self.run.scope.cancelled:
                    slot.enter_unslotted()
                else:
                    await slot.enter()

        return (loop_task or LoopTask[T](self.run.link.loop, self.scope)).wait(without_slot)
