"""What the data language needs from the agent that it runs in."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

from agentsrv.data.core.attempts import Attempt
from agentsrv.data.core.lineage import Lineage
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.truncations import Truncations
from agentsrv.messages import Answer, HistoryLimit, Request
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.protocol import LogKind, Resumption
from agentsrv.state import AgentState, Hold
from fexlang.errors import Place
from fexlang.values import Value

T = TypeVar("T")


class Workspace(Protocol):
    @property
    def project(self) -> Project: ...

    @property
    def state(self) -> AgentState: ...

    @property
    def finder(self) -> Finder: ...

    @property
    def readings(self) -> list[Reading]:
        """The readings of the requests under way, the outermost first."""

    @property
    def reading(self) -> Reading:
        """The running request's reading. Outside any, a new one each time."""

    @property
    def journal(self) -> int:
        """The number of the top run's journal."""

    @property
    def attempt(self) -> Attempt: ...

    @property
    def truncations(self) -> Truncations: ...

    @property
    def resumption(self) -> Resumption | None: ...

    @property
    def lineage(self) -> Lineage:
        """The running command's lineage."""

    @property
    def place(self) -> Place:
        """Where the running command stands."""

    @property
    def folder(self) -> str | None:
        """The running procedure's own folder, where bare names are looked for first."""

    @property
    def is_at_test_line(self) -> bool:
        """Whether the running command is written in a test's own file."""

    def run_state(self, kind: type[T]) -> T:
        """What a higher layer keeps for the whole run: its database sessions, or its claims on listeners' files."""

    def prepared_rows(self, name: str) -> Hold:
        """Run the query that SQL PREPARE has given that name."""

    def setting(self, name: str) -> str:
        """The value of a SET parameter, or its default."""

    def variable(self, name: str) -> Value | None:
        """The value of `&NAME` or `&&NAME`, for a synonym that mentions one."""

    def marked(self, word: Value) -> Value:
        """A word that was parsed from the running command, with the marks of any outside text that was pasted in."""

    def work_file(self, ending: str) -> Path:
        """A path in the run's work folder that has never been used."""

    def journal_file(self, ending: str) -> Path:
        """A new path for a file that is kept as long as the top run may be retried or resumed."""

    def ask_journal(self, request: Request) -> Answer:
        """Read or write the top run's journal at once, whatever transaction is open."""

    def tell_journal(self, request: Request) -> None:
        """As `ask_journal`, without waiting for the answer."""

    def hide(self, *secrets: str) -> None:
        """Mask these secrets from now on, in all that the top run shows."""

    def site(self) -> tuple[str, str]:
        """Digests of the texts that hold the running command and its callers, and of their places there."""

    def reads_hold(self, hold: Hold) -> None:
        """Add what the HOLD file was made from to the running command's lineage."""

    def keep(self, name: str, hold: Hold | None) -> None:
        """Give the name to a HOLD file, or to none. The work file that had it is removed once nothing needs it."""

    def wrote(self, path: str) -> None:
        """Note a file written outside the work folder."""

    def publish(self, name: str, path: Path, media_type: str, *, shown: bool) -> None:
        """Make a finished work file a result of the run; one that is `shown` also goes to standard output."""

    def log(self, kind: LogKind, lines: Iterable[str]) -> None: ...

    def count(self, statistics: Mapping[str, int], *, read: int = 0, written: int = 0, rejected: int = 0) -> None:
        """Set the statistical variables (`{"&LINES": 3}`; the others become 0), and add to the run's counters."""

    def history(self, synonym: str, limits: tuple[HistoryLimit, ...]) -> Iterator[bytes]:
        """The rows of ETLLOG or ETLSTATS, in pages. Each is a JSON array on a line of its own."""

    def interruptible(self, interrupt: Callable[[], object]) -> AbstractContextManager[None]:
        """Wraps a blocking call. On a cancel or time-out, another thread calls `interrupt` until it has ended."""

    def until_exit(self, context: AbstractContextManager[None]) -> None:
        """Enter the context now, and leave it when the running procedure ends or one of its commands fails."""

    def poll(self, look: Callable[[], float]) -> None:
        """Call `look`, and again after the seconds that it returns, until that is 0. Meanwhile the run has no slot."""

    def when_idle(self, release: Callable[[], object]) -> None:
        """Have `release` called, once, when the agent next waits for long or its run ends."""
