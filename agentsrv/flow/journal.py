"""Reads and writes a flow's journal: what a resume needs to know, keyed by position.

load/*           the call, variables and files with which the flow inside `load` began
load/merge       how a child of that step ended;  load/merge[17]  how its row 17 did
load/merge[rows] the rows that it iterates over;  load/merge[step]  how the whole step ended
~12.3            that the third asynchronous call of run 12 succeeded
+load/wait[event], +load/merge[append ...]   what a try has done for good, which no retry forgets
!rows load/merge the lists of rows that the step has read in any try
!appended load  that the step appended in a run that succeeded, of which this one repeats a part
!not begun      that no such repetition has got as far as its steps
!...             numbers of tries, secrets, procedures' texts, a named agent's changes, notes of `data/repeating`
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import TypeVar

from msgspec import Struct, msgpack

from agentsrv.messages import Answer, BeginTry, Forget, ListEntries, Recall, RecallMany, Record, Request, appended
from agentsrv.protocol import AppendChoice, Outcome
from fexlang.errors import Code, FexError

Entry = TypeVar("Entry", bound=Struct)

_ROWS_AHEAD = 256
_AFTER_ALL = "\U0010ffff"
_STEP_OR_MARK = re.compile(r"([^!+*~\[/][^\[/]*)[\[/]?|.")
_FINISHED = re.compile(r".*(\[step\]|\[\d+\])")


class Journal:
    """Reads and writes a flow's journal through the supervisor. Nothing is kept for a position of None."""

    def __init__(self, ask: Callable[[Request], Awaitable[Answer]], resuming: bool) -> None:
        self._ask = ask
        self.resuming = resuming
        self._ahead: dict[str, bytes | None] = {}
        self._last_row_ahead = 0

    def for_rows(self) -> "Journal":
        """Make a journal for one iteration, so that what it has read ahead goes when it ends."""
        return Journal(self._ask, self.resuming)

    async def read_ahead(self, step: str | None, row: int) -> None:
        """Fetch entries in bulk, as one request costs as much as a small row. Call it before each row, in order."""
        if step is not None and self.resuming and row > self._last_row_ahead:
            self._last_row_ahead = row + _ROWS_AHEAD - 1
            rows = [f"{step}[{row + more}]" for more in range(_ROWS_AHEAD)]
            answer = await self._ask(RecallMany([*rows, *(f"{each}/*" for each in rows)]))
            self._ahead = msgpack.decode(answer.entry or b"")

    async def record(self, position: str | None, entry: Struct) -> None:
        if position is not None:
            await self._ask(Record(position, msgpack.encode(entry)))

    async def recall(self, position: str | None, kind: type[Entry]) -> Entry | None:
        entry = await self._entry(position)
        return msgpack.decode(entry, type=kind) if entry else None

    async def settle_completed_appends(self, steps: Iterable[str], choice: AppendChoice | None) -> None:
        """Refuse to repeat steps that appended in a run that succeeded, unless told to: their rows are not kept."""
        marked = [step for step in steps if await self._entry(appended(step))]
        if marked and choice != "repeat":
            who = ", ".join(f"the step {step}" if step else "a line outside the block" for step in marked)
            message = (
                f"{who} appended rows in the run that succeeded, and may append them again; "
                "if that is right, as after a delete, give the same options again with --append repeat"
            )
            raise FexError(Code.CHOICE_NEEDED, message)
        for step in marked:
            await self.forget(appended(step))

    async def has_flow(self, position: str | None) -> bool:
        """Whether the procedure that was called there has reached its block."""
        return bool(await self._entry(inside(position, "*")))

    async def have_succeeded(self, positions: Iterable[str]) -> bool:
        return all([await self.recall(position, Outcome) for position in positions])

    async def entries(self, prefix: str) -> AsyncIterator[tuple[str, bytes]]:
        after = ""
        while page := await self._page(prefix, after):
            for after, entry in page.items():
                yield after, entry

    async def has_finished_work(self, *prefixes: str) -> bool:
        """Whether any step or row whose position begins so has succeeded."""
        for prefix in prefixes:
            async for position, _ in self.entries(prefix):
                if _FINISHED.fullmatch(position):
                    return True
        return False

    async def step_names(self, prefix: str) -> set[str]:
        """The steps of one flow that have any entry. Most of their rows' entries are not read."""
        names, after = set(), ""
        while page := await self._page(prefix, after):
            for after in page:
                found = _STEP_OR_MARK.match(after, len(prefix))
                assert found
                names.add(found[1])
            if found and found[0] != found[1]:
                after = prefix + found[0] + _AFTER_ALL
        return names - {None}

    async def move(self, old: str, new: str) -> None:
        """Give all of a step's entries another position."""
        async for position, entry in self.entries(old):
            if position[len(old) :][:1] in ("", "/", "["):
                await self._ask(Record(new + position[len(old) :], entry))
        await self.forget(old)

    async def begin_try(self, path: str = "", *, is_resume: bool = False) -> int:
        return int(((await self._ask(BeginTry(is_resume, path))).values or {})["number"])

    async def forget(self, position: str | None) -> None:
        if position is not None:
            await self._ask(Forget(position))

    async def _entry(self, position: str | None) -> bytes | None:
        if position is None or not self.resuming:
            return None
        return self._ahead.pop(position) if position in self._ahead else (await self._ask(Recall(position))).entry

    async def _page(self, prefix: str, after: str) -> dict[str, bytes]:
        answer = await self._ask(ListEntries(prefix, after, _ROWS_AHEAD))
        return msgpack.decode(answer.entry or b"", type=dict[str, bytes])


def inside(flow: str | None, step: str) -> str | None:
    return None if flow is None else f"{flow}/{step}" if flow else step


def row_lists(path: str) -> str:
    """The key of a step's lists of rows. They outlast a retry but, unlike a `lasting` entry, are no work done."""
    return f"!rows {path}"


def version_of(digest: str) -> str:
    """The key of a procedure's text that a step's rows run."""
    return f"!version {digest}"


def part_of(step: str | None, part: str | int) -> str | None:
    return None if step is None else f"{step}[{part}]"
