"""Matches what the journal holds of one flow with today's text, and settles which of it a resume keeps."""

import re
from collections.abc import Collection, Mapping

from msgspec import msgpack, structs

from agentsrv.flow.graph import Ending, Graph
from agentsrv.flow.host import Done, Host
from agentsrv.flow.journal import inside, row_lists
from agentsrv.flow.progress import HANDLING, Progress, Settled
from agentsrv.flow.totals import changes_state, updated_by
from agentsrv.messages import NOT_BEGUN, lasting
from agentsrv.protocol import Resumption, Status, step_path
from fexlang.errors import Code, FexError, nearest, suggestion
from fexlang.flows.nodes import RunProcedure, Step

_ROW = re.compile(r"\[(\d+)\]")


class Resume:
    def __init__(self, progress: Progress, resumption: Resumption, host: Host) -> None:
        self._progress = progress
        self._resumption = resumption
        self._host = host
        self._journal = progress.journal
        self._steps = {step.name: step for step in progress.flow.steps}
        self._prefix = f"{inside(progress.position, '')}"
        self._lasting_prefix = lasting(f"{inside(progress.path, '')}")
        self._lists_prefix = row_lists(f"{inside(progress.path, '')}")
        self._outer_steps = f"{inside(step_path(self._prefix), '')}"
        self._again = self._named_here(resumption.from_steps)
        self._skipped = self._named_here(resumption.skip_steps)
        self._recorded: set[str] = set()
        """The steps that have any entry."""
        self._finished: dict[str, Settled] = {}

    async def prepare(self, outdated: Collection[str], undone: Mapping[str, str]) -> None:
        """Fill in the progress and restore the totals, or refuse.

        `outdated`: see `Totals.restore`. `undone` has a target for each step whose work may have been deleted.
        """
        progress = self._progress
        progress.to_pass_over = self._skipped
        if self._journal.resuming:
            self._recorded = await self._journal.step_names(self._prefix)
        strays = await self._strays()
        self._refuse_unknown_names(strays)
        await self._follow_renames([name for name in strays if name not in self._skipped | self._again])
        unsettled = await self._read_finished()
        dropped = self._to_start_afresh(unsettled) | (self._recorded - self._steps.keys())
        for name in sorted(self._recorded):
            await self._read_changes(name, is_kept=name not in dropped)
        for name in self._recorded - dropped - self._finished.keys() - self._skipped:
            await self._refuse_other_form(self._steps[name])
        self._refuse_inner_steps(dropped | unsettled)
        await self._refuse_undone_work(undone, self._recorded - dropped - self._skipped)
        self._host.apply(progress.totals.restore(outdated))
        if not self._prefix:
            stays = self._finished.keys() - dropped - {step.name for step in progress.flow.steps if step.no_checkpoint}
            repeated = [name for name in self._steps if name not in stays | self._skipped]
            await self._journal.settle_completed_appends([*repeated, ""], self._resumption.append)
        await progress.forget(dropped & self._recorded)
        for name in unsettled - dropped:
            await self._journal.forget(f"{self._prefix}{name}[step]")
        for name in set(strays) & dropped:
            await self._journal.forget(self._lasting_prefix + name)
        if not self._prefix:
            await self._journal.forget(NOT_BEGUN)
        for name in self._finished.keys() - dropped - unsettled:
            if self._steps[name].no_checkpoint:
                progress.repeated.add(name)
            else:
                progress.settled[name] = self._finished[name]

    def _named_here(self, paths: Collection[str]) -> set[str]:
        inner = [path.lower().removeprefix(self._outer_steps) for path in paths if self._is_inside(path)]
        return {name for name in inner if "/" not in name}

    def _is_inside(self, path: str) -> bool:
        return path.lower().startswith(self._outer_steps)

    async def _strays(self) -> list[str]:
        """The steps that today's text lacks, and that have finished something, in the order in which they ended."""
        if not self._journal.resuming:
            return []
        ends: dict[str, float] = {}
        for name in (self._recorded | await self._journal.step_names(self._lasting_prefix)) - self._steps.keys():
            position = self._prefix + name
            if entry := await self._journal.recall(f"{position}[step]", Settled):
                if entry.done:
                    ends[name] = entry.sequence
            elif await self._has_done_part(name):
                ends[name] = float("inf")
        self._recorded |= ends.keys()
        return sorted(ends, key=lambda name: (ends[name], name))

    async def _has_done_part(self, name: str) -> bool:
        position, kept = self._prefix + name, self._lasting_prefix + name
        for prefix in (f"{kept}[", f"{kept}/"):
            async for entry, _ in self._journal.entries(prefix):
                if HANDLING not in entry:
                    return True
        is_done = bool(await self._journal.recall(position, Done))
        return is_done or await self._journal.has_finished_work(f"{position}[", f"{position}/")

    def _refuse_unknown_names(self, strays: list[str]) -> None:
        """Refuse unknown step names. Only the top flow can tell: a step's rows may each call another procedure."""
        known = [*self._steps, *strays]
        for path in () if self._prefix else (*self._resumption.from_steps, *self._resumption.skip_steps):
            if (name := path.partition("/")[0]).lower() not in known:
                raise FexError(Code.CHOICE_NEEDED, f"there is no step called {name}{suggestion(name, self._steps)}")

    async def _follow_renames(self, strays: list[str]) -> None:
        """Give each stray step's work to a new step that the resume names."""
        new = [name for name in self._steps if name not in self._recorded]
        named = [name for name in new if name in self._skipped | self._again]
        if len(named) < len(strays):
            old = ", ".join(self._outer_steps + name for name in strays)
            example = self._outer_steps + (nearest(strays[0], new) or next(iter(new), "NEW_NAME"))
            message = (
                f"an earlier run has finished work in the step {old}, which this flow no longer has; "
                f"if it is now {example}, resume with --skip {example} to count it as done, "
                f"or --from {example} to run it again; if it was removed, with --skip {self._outer_steps}{strays[-1]}"
            )
            raise FexError(Code.CHOICE_NEEDED, message)
        for old, name in zip(strays, named, strict=False):
            self._host.log("message", [f"the step {self._outer_steps}{name} is taken to be the earlier run's {old}"])
            await self._journal.move(self._lasting_prefix + old, self._lasting_prefix + name)
            await self._journal.move(self._lists_prefix + old, self._lists_prefix + name)
            await self._journal.move(self._prefix + old, self._prefix + name)
            self._recorded = self._recorded - {old} | {name}

    async def _read_finished(self) -> set[str]:
        """Read the ended steps' entries. Return the steps whose asynchronous calls have not all succeeded."""
        unsettled = set()
        for name in self._recorded:
            if entry := await self._journal.recall(f"{self._prefix}{name}[step]", Settled):
                self._finished[name] = entry
                self._progress.totals.sequence = max(self._progress.totals.sequence, entry.sequence)
                if entry.done and not await self._journal.have_succeeded(entry.done.left_running):
                    unsettled.add(name)
        return unsettled & self._steps.keys()

    def _to_start_afresh(self, unsettled: set[str]) -> set[str]:
        """Name the steps to start afresh. Whatever was done after a step is out of date once that step runs again."""
        steps = self._steps.values()
        again = self._again | Graph(steps).steps_after(self._again)
        graph = Graph(steps)
        pending: list[tuple[Step, bool]] = [(step, True) for step in steps if not step.after]
        reached = set()
        while pending:
            step, may_start = pending.pop()
            if may_start:
                reached.add(step.name)
            entry = None if step.name in again | unsettled else self._finished.get(step.name)
            if not may_start:
                pending += graph.decided_by(step.name, Ending.SKIPPED)
            elif entry:
                pending += graph.decided_by(step.name, Ending.SUCCEEDED if entry.done else Ending.DECLINED)
            elif step.name in self._skipped:
                pending += graph.decided_by(step.name, Ending.SUCCEEDED)
        whole = {name for name in unsettled if not self._steps[name].iteration}  # an iteration keeps its other rows
        return again | whole | (self._steps.keys() - reached) | {step.name for step in steps if step.on_error}

    async def _read_changes(self, name: str, *, is_kept: bool) -> None:
        step, entry, totals = self._steps.get(name), self._finished.get(name), self._progress.totals
        position, moment = self._prefix + name, entry.sequence if entry else self._presumed_start(name)
        if step and not (changes_state(step) or step.iteration):
            return
        if step and step.iteration and changes_state(step):
            async for row_position, content in self._journal.entries(f"{position}["):
                if row := _ROW.fullmatch(row_position, len(position)):
                    done = _with_updates(step, msgpack.decode(content, type=Done))
                    is_whole = await self._journal.have_succeeded(done.left_running)
                    totals.add(name, int(row[1]), done, moment, is_kept=is_kept and is_whole)
        whole = entry.done if entry else await self._journal.recall(position, Done)
        if whole and entry and (not step or step.iteration):
            # The rows have told of their changes. What is left is the step's own results.
            results = Done(Status.SUCCEEDED, holds=whole.holds, sequence=entry.sequence)
            whole = results if step else structs.replace(whole, sequence=whole.sequence or entry.sequence)
        if whole:
            totals.add(name, 0, _with_updates(step, whole) if step else whole, moment, is_kept=is_kept)

    def _presumed_start(self, name: str) -> float:
        """When an unfinished step began, for entries that do not say: stored procedures take turns in written order."""
        if name not in self._steps:
            return float("inf")
        order = list(self._steps)
        earlier = {*order[: order.index(name)], *(each.step for each in self._steps[name].after)}
        return max((self._finished[each].sequence for each in earlier & self._finished.keys()), default=0) + 0.5

    async def _refuse_other_form(self, step: Step) -> None:
        """Refuse a half-done step that has gained or lost its FOR EACH, or no longer calls a procedure."""
        position, others = self._prefix + step.name, []
        if not step.iteration:
            others.append(f"{position}[")
        if step.iteration or not isinstance(step.action, RunProcedure):
            others.append(f"{position}/")
        if await self._journal.has_finished_work(*others):
            raise changed_step(position, "is now of another kind")

    async def _refuse_undone_work(self, undone: Mapping[str, str], kept: set[str]) -> None:
        """Refuse to count work as done that the lines above the block, in running again, may have deleted."""
        names = {
            path.removeprefix(self._outer_steps).partition("/")[0]: path for path in undone if self._is_inside(path)
        }
        hit = [name for name in self._steps if name in kept & names.keys() and await self._has_kept_work(name)]
        if hit:
            steps = [self._outer_steps + name for name in hit]
            targets = ", ".join(dict.fromkeys(undone[names[name]] for name in hit))
            message = (
                f"the lines above the block have run again, and may have undone what {', '.join(steps)} wrote to "
                f"{targets}; resume with --above rerun {' '.join(f'--from {step}' for step in steps)} to write it again"
                " (--skip in place of a --from counts that whole step as done)"
            )
            raise FexError(Code.CHOICE_NEEDED, message)

    async def _has_kept_work(self, name: str) -> bool:
        position = self._prefix + name
        if self._steps[name].no_checkpoint:
            return False
        is_done = name in self._finished or bool(await self._journal.recall(position, Done))
        return is_done or await self._journal.has_finished_work(f"{position}[", f"{position}/")

    def _refuse_inner_steps(self, unfinished: set[str]) -> None:
        """Refuse --from inside a step that succeeded: what it had in hand is gone, so only all of it can rerun."""
        for path in filter(self._is_inside, self._resumption.from_steps):
            name, slash, _ = path.lower().removeprefix(self._outer_steps).partition("/")
            if slash and name in self._finished and name not in unfinished:
                step = self._outer_steps + name
                message = f"the step {step} has succeeded, so only all of it can run again: --from {step}"
                raise FexError(Code.CHOICE_NEEDED, message)


def changed_step(position: str, change: str) -> FexError:
    """The refusal for a step that has finished a part of its work, and has since been changed."""
    step = step_path(position)
    message = f"the step {step} has finished a part of its work, and {change}"
    return FexError(Code.CHOICE_NEEDED, f"{message}; undo that, or resume with --from {step} to run all of it again")


def _with_updates(step: Step, done: Done) -> Done:
    """Note which totals a child updated. Its supervisor writes its entry, and does not know what the step gave it."""
    if isinstance(step.action, RunProcedure) and not step.is_stored:
        done.updated = updated_by(step.action)
    return done
