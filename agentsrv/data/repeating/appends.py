"""Decides whether an append is made, passed over or stopped, and keeps its entry in the journal."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Protocol

from msgspec import msgpack, structs

from agentsrv.data.core.workspace import Workspace
from agentsrv.data.repeating import target_notes, undone_steps
from agentsrv.data.repeating.entries import Append, EarlierAppends, Entry
from agentsrv.data.repeating.target_names import ANY_TABLE, ANY_TARGET, TargetName
from agentsrv.messages import LAST_RESUME, LAST_TRY, Recall, Record, lasting
from agentsrv.protocol import step_path
from fexlang.errors import Code, FexError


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
        """Whether the append was committed, by its receipt alone. None if that does not tell."""

    def look(self, append: Append) -> Found: ...


Intend = Callable[[str], Callable[[bool], None]]
"""Is called with a commit's receipt before it. What it returns is told whether there was a commit, if that is known."""


class Once:
    """One append of a procedure. `path` comes from `next_append`."""

    def __init__(
        self,
        workspace: Workspace,
        target: TargetName,
        path: str,
        today: Append,
        is_same: Callable[[Append], bool] | None = None,
    ) -> None:
        """Find the earlier try's entry. `is_same` tells whether that had today's rows, if their digests do not."""
        self._workspace, self._target, self._today = workspace, target, today
        self._step = step_path(path)
        self._position = lasting(path)
        self._replaced: Append | None = None
        self._others: EarlierAppends | None = None
        self._entry: Entry | None = None
        self._is_same = False
        prefix, _, number = self._position.removesuffix("]").rpartition(" ")
        self._number = int(number)
        today.place, today.site = target.place, workspace.site()
        undone_steps.note_written(workspace, target)
        if not workspace.attempt.number:
            return

        def matches(earlier: Append) -> bool:
            return earlier.kind == today.kind and (is_same or today.is_like)(earlier)

        known = workspace.attempt.earlier_appends
        if prefix not in known:
            known[prefix] = EarlierAppends(workspace, f"{prefix} ", self._number)
        self._others = known[prefix]
        self._entry = self._others.find(self._number, today.site, matches)
        self._is_same = bool(self.earlier and matches(self.earlier))
        if self._position in self._others.positions:
            self._position += str(workspace.attempt.number)

    @property
    def earlier(self) -> Append | None:
        return self._entry.append if self._entry else None

    @property
    def later(self) -> list[Append]:
        """The changes of the target to which earlier tries of the procedure went on."""
        return self._others.after(self._number) if self._others else []

    def done_before(self, inspector: Inspector, *, is_repeatable: bool = False) -> Append | None:
        """The earlier try's entry if the append is to be passed over, or None if it is to be made.

        Raises if that cannot be decided. A load that `is_repeatable` does no harm when it is given the same rows again.
        """
        earlier = self.earlier
        if earlier is None:
            return None
        is_harmless = is_repeatable and earlier.rows == self._today.rows
        if earlier.committed is False or is_harmless or self._was_noted("emptied", self._target):
            self.replace_earlier()
            return None
        if earlier.kind != self._today.kind:
            return self._choose(earlier, "made another kind of change")
        is_same_place = earlier.place == self._target.place
        committed = earlier.committed or (inspector.was_committed(earlier) if is_same_place else None)
        if committed is False:
            self.replace_earlier()
            return None
        may_be_deleted = self._is_forced(earlier) or not is_same_place or self._has_delete_run_again()
        found = inspector.look(earlier)
        is_gone = found in (Found.NONE, Found.EMPTY) and not is_repeatable
        if may_be_deleted or not committed:
            if is_gone and may_be_deleted:
                self._note_deleted(found, earlier, inspector)
            if is_gone or found is Found.UNDONE:
                self.replace_earlier()
                return None
            if doubt := self._doubt(found, earlier, bool(committed)):
                return self._choose(earlier, doubt)
        elif is_gone and self._is_needed_again(earlier):
            return self._choose(earlier, "added rows that have since been taken out")
        if self._today.rows and not self._is_same:
            return self._choose(earlier, "committed other rows than today's", from_repeats=True)
        return self._pass_over(earlier, "an earlier try has made its change")

    def replace_earlier(self) -> None:
        """Have today's entry take the earlier one's place, since nothing of that counts any more."""
        if self._entry and self._others:
            self._others.remove(self._entry)
            self._position, self._replaced = self._entry.position, self._entry.append

    def intend(self, receipt: str) -> Callable[[bool], None]:
        """Store the intention, before the commit. Gives what to call once it is known whether there was one."""
        append = structs.replace(self._today, receipt=receipt, last_try=self._try_number(LAST_TRY))
        self._store(self._position, append)

        def store_outcome(committed: bool) -> None:
            # Without this commit, whatever the earlier try left in the target is still there.
            undone = self._replaced or structs.replace(append, committed=False)
            self._store(self._position, structs.replace(append, committed=True) if committed else undone)

        return store_outcome

    def _has_delete_run_again(self) -> bool:
        anything = (ANY_TARGET,) if self._target.is_file else (ANY_TARGET, ANY_TABLE)
        return any(self._was_noted("changed", each) for each in (*anything, self._target))

    def _is_needed_again(self, earlier: Append) -> bool:
        """Whether the commands that follow may miss rows that were taken out after the append.

        They do not if a later change did that which is passed over too.
        """
        adds_rows = earlier.kind != "statement" and bool(self._today.rows)
        return adds_rows and not any(each.recipe or each.kind == "statement" for each in self.later)

    def _is_forced(self, earlier: Append) -> bool:
        """Whether the resume's --from names its step. That holds for one try, and not again for a RETRY."""
        resumption = self._workspace.resumption
        is_named = bool(resumption and resumption.runs_again(self._step))
        return is_named and earlier.last_try < self._try_number(LAST_RESUME)

    def _note_deleted(self, found: Found, earlier: Append, inspector: Inspector) -> None:
        """Note that the rows were deleted. Once back, they could pass for those of another append that is gone too."""
        workspace, others = self._workspace, self._others
        if found is Found.EMPTY:
            target_notes.note_emptied(workspace, self._target)
            return
        target_notes.note_appended_again(workspace, self._target, earlier.rows)
        if others is None or others.are_checked or earlier.kind == "statement":
            return
        others.are_checked = True
        for entry in others:
            each = entry.append
            is_comparable = each.committed and (each.kind, each.place) == (earlier.kind, earlier.place)
            if each is not earlier and is_comparable and not each.recipe and inspector.look(each) is Found.NONE:
                each.committed = False
                self._store(entry.position, each)

    def _doubt(self, found: Found, earlier: Append, committed: bool) -> str:
        """Why the earlier try's rows cannot be taken to be in the target; empty if they can."""
        if found is Found.SOME:
            return "changed it, and only a part of that change is still there"
        if not committed:
            return "" if found is Found.ALL else "was cut off at its commit, and the rows do not tell if that was kept"
        may_be_others = self._was_noted("appended again", self._target.narrowed_to(earlier.rows))
        if found not in (Found.ALL, Found.ALIKE) or may_be_others:
            return "changed it, and what has run again since may have undone that"
        return ""

    def _choose(self, earlier: Append, doubt: str, *, from_repeats: bool = False) -> Append | None:
        """Do as the resume says, or stop. Unless `from_repeats`, --from says so only after a stop has named it."""
        assert self._entry
        resumption, cause = (
            self._workspace.resumption,
            f"an earlier try of this command on {self._target.shown} {doubt}",
        )
        choice = resumption.append if resumption and earlier.has_stopped else None
        if choice == "skip":
            return self._pass_over(earlier, "the resume says so")
        if choice == "repeat" or ((from_repeats or earlier.has_stopped) and self._is_forced(earlier)):
            self._workspace.log("warning", [f"{cause}; it is repeated, as asked"])
            if self._is_same:
                self.replace_earlier()
            return None
        self._store(self._entry.position, structs.replace(earlier, has_stopped=True))
        ways = "--append skip to go on without this command, or with --append repeat to make its change now"
        if self._step:
            ways += f" (for the whole step: --skip {self._step}, or --from {self._step})"
        raise FexError(Code.CHOICE_NEEDED, f"{cause}; look there, then resume with {ways}")

    def _pass_over(self, earlier: Append, reason: str) -> Append:
        assert self._entry and self._others
        reached = structs.replace(earlier, last_try=self._try_number(LAST_TRY), has_stopped=False)
        self._store(self._entry.position, reached)
        if self._is_same:
            self._others.remove(self._entry)
        self._workspace.log("warning", [f"this command on {self._target.shown} is passed over: {reason}"])
        return earlier

    def _was_noted(self, kind: target_notes.Kind, target: TargetName) -> bool:
        assert self.earlier
        return target_notes.was_noted(self._workspace, kind, target, self.earlier.last_try)

    def _try_number(self, position: str) -> int:
        return int(msgpack.decode(self._workspace.ask_journal(Recall(position)).entry or msgpack.encode(0)))

    def _store(self, position: str, append: Append) -> None:
        self._workspace.ask_journal(Record(position, msgpack.encode(append)))


def next_append(target: TargetName, workspace: Workspace) -> str:
    """The path of the procedure's next append to the target, however that is spelt."""
    return workspace.attempt.next_path("append", target.bare)
