"""Decides whether an append is made, passed over or stopped, and keeps its entry in the journal."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, msgpack, structs

from agentsrv.data.repeating import target_notes
from agentsrv.data.repeating.target_notes import ANY_TARGET, TargetName
from agentsrv.messages import LAST_RESUME, LAST_TRY, Recall, Record, lasting
from agentsrv.protocol import step_path
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.data.workspace import Workspace


class Append(Struct, omit_defaults=True):
    """The journal's entry. It is stored before the commit, and again after it."""

    rows: str
    """A digest of the rows that were offered; empty if there were none."""
    recipe: str = ""
    """If they were made from the target's own: see `Lineage.recipe_for`."""
    counters: dict[str, int] = {}
    evidence: bytes = b""
    """What the target's `Inspector` needs to find the rows again."""
    receipt: str = ""
    """What the target can tell the commit by: a transaction's id, or a file's identity."""
    committed: bool | None = None
    """None while it is not known."""
    place: str = ""
    last_try: int = 0
    """The latest try that had begun anywhere in the top run when the append was last reached."""
    has_stopped: bool = False
    """Whether a run has stopped at it, and named the choice."""


class Found(Enum):
    """What a target holds of an append."""

    ALL = auto()
    ALIKE = auto()
    """All its rows, which may however have been there before it."""
    SOME = auto()
    NONE = auto()
    UNDONE = auto()
    """An UPDATE or a DELETE finds its rows as the earlier try did, so it is simply run again."""
    EMPTY = auto()
    """The target has no rows at all."""
    UNKNOWN = auto()


class Inspector(Protocol):
    """Asks a target what became of an earlier append."""

    def was_committed(self, append: Append) -> bool | None:
        """Go by the receipt alone. None if that does not tell."""

    def look(self, append: Append) -> Found: ...


Intend = Callable[[str], Callable[[bool], None]]
"""Is called with a commit's receipt before it. What it returns is told whether there was a commit, if that is known."""


class Once:
    """One append of a procedure: its first to a target, its second, and so on."""

    def __init__(self, workspace: "Workspace", target: TargetName, path: str) -> None:
        self._workspace = workspace
        self._target = target
        self._path = path
        self._position = lasting(path)
        entry = self._entry(self._position) if workspace.attempt.number else None
        self.earlier = msgpack.decode(entry, type=Append) if entry else None
        self._is_forced = False

    def done_before(self, today: Append, inspector: Inspector, *, is_repeatable: bool = False) -> Append | None:
        """The earlier try's entry if the append is to be passed over, or None if it is to be made.

        Raises if that cannot be decided. A load that `is_repeatable` does no harm when it is given the same rows again.
        """
        earlier = self.earlier
        if earlier is None or earlier.committed is False or (is_repeatable and earlier.rows == today.rows):
            return None
        if self._was_noted("emptied", self._target):
            return None
        is_same_place = earlier.place == self._target.place
        committed = earlier.committed or (inspector.was_committed(earlier) if is_same_place else None)
        if committed is False:
            return None
        resumption = self._workspace.resumption
        if resumption and resumption.runs_again(step_path(self._path)):
            self._is_forced = earlier.last_try < self._number(LAST_RESUME)  # and not again by a RETRY
        may_be_gone = self._is_forced or not is_same_place
        may_be_gone = may_be_gone or any(self._was_noted("changed", each) for each in (ANY_TARGET, self._target))
        if may_be_gone or not committed:
            found = inspector.look(earlier)
            if found is Found.UNDONE:
                return None
            if found in (Found.NONE, Found.EMPTY) and not is_repeatable:
                self._note_gone(found, may_be_gone)
                return None
            if doubt := self._doubt(found, bool(committed)):
                return self._choose(earlier, doubt)
        if today.rows not in ("", earlier.rows) and not (today.recipe and today.recipe == earlier.recipe):
            return self._choose(earlier, "committed other rows than today's")
        self._pass_over(earlier, "an earlier try has made its change")
        return earlier

    def intend(self, append: Append, receipt: str) -> Callable[[bool], None]:
        """Store the intention, before the commit. Gives what to call once it is known whether there was one."""
        append = structs.replace(append, receipt=receipt, place=self._target.place, last_try=self._number(LAST_TRY))
        self._store(append)
        return partial(self._store_outcome, append)

    def _store_outcome(self, append: Append, committed: bool) -> None:
        # Without this commit, whatever the earlier try left in the target is still there.
        undone = self.earlier or structs.replace(append, committed=False)
        self._store(structs.replace(append, committed=True) if committed else undone)

    def _note_gone(self, found: Found, may_be_gone: bool) -> None:
        if not may_be_gone:
            return
        if found is Found.EMPTY:
            target_notes.note_emptied(self._workspace, self._target)
        else:
            target_notes.note_refilled(self._workspace, self._target)

    def _doubt(self, found: Found, committed: bool) -> str:
        """Why the earlier try's rows cannot be taken to be in the target; empty if they can."""
        if found is Found.SOME:
            return "changed it, and only a part of that change is still there"
        if not committed:
            return "" if found is Found.ALL else "was cut off at its commit, and the rows do not tell if that was kept"
        if found not in (Found.ALL, Found.ALIKE) or self._was_noted("refilled", self._target):
            return "changed it, and what has run again since may have undone that"
        return ""

    def _choose(self, earlier: Append, doubt: str) -> Append | None:
        resumption = self._workspace.resumption
        choice = resumption.append if resumption and earlier.has_stopped else None
        if choice == "skip":
            self._pass_over(earlier, "the resume says so")
            return earlier
        if choice == "repeat" or self._is_forced:
            warning = f"an earlier try of this command on {self._target.shown} {doubt}; it is repeated, as asked"
            self._workspace.log("warning", [warning])
            return None
        self._store(structs.replace(earlier, has_stopped=True))
        ways = "--append skip to go on without this command, or with --append repeat to make its change now"
        if step := step_path(self._path):
            ways += f" (for the whole step: --skip {step}, or --from {step})"
        message = f"an earlier try of this command on {self._target.shown} {doubt}; look there, then resume with {ways}"
        raise FexError(Code.CHOICE_NEEDED, message)

    def _pass_over(self, earlier: Append, reason: str) -> None:
        self._store(structs.replace(earlier, last_try=self._number(LAST_TRY), has_stopped=False))
        self._workspace.log("warning", [f"this command on {self._target.shown} is passed over: {reason}"])

    def _was_noted(self, kind: target_notes.Kind, target: TargetName) -> bool:
        assert self.earlier
        return target_notes.was_noted(self._workspace, kind, target, self.earlier.last_try)

    def _number(self, position: str) -> int:
        return int(msgpack.decode(self._entry(position) or msgpack.encode(0)))

    def _entry(self, position: str) -> bytes | None:
        return self._workspace.ask_journal(Recall(position)).entry

    def _store(self, append: Append) -> None:
        self._workspace.ask_journal(Record(self._position, msgpack.encode(append)))
