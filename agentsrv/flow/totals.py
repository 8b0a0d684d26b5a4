"""Tracks the variables and HOLD files that steps and rows build up, and restores them in a resume.

A resume restores each such total once, as it last was. Every other value is set again when the step or row that set it
is passed over, so that those which run again see it, and leave it, as in an unbroken run.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from msgspec import structs

from agentsrv.flow.graph import Graph
from agentsrv.flow.host import Done, Task
from agentsrv.protocol import Status, step_path
from agentsrv.state import AgentState, Changes, Hold
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import Flow, RunProcedure, Set, Step
from fexlang.references import Variable
from fexlang.values import Value

Values = dict[str, Value | Hold | None]
"""Variables by their names with `&` or `&&`, and HOLD files by theirs. None for one that was removed."""
Moment = tuple[float, int]
"""Orders the changes of one flow in time."""

Kept = TypeVar("Kept")

_NEVER: Moment = (-1, 0)


@dataclass
class _Use:
    """What one step has done to one variable or HOLD file."""

    first: Moment
    starts_with_update: bool
    last: Moment = _NEVER
    value: Value | Hold | None = None
    last_update: Moment = _NEVER
    last_row: int = -1
    last_row_that_sets: int = -1
    is_certain: bool = True
    """False if the entries do not tell an update from a plain assignment."""


class Totals:
    """Tracks the totals of one flow, and restores them in a resume."""

    def __init__(self, flow: Flow, position: str | None) -> None:
        self._steps = flow.steps
        self._order = {step.name: index for index, step in enumerate(flow.steps)}
        self._outer_steps = step_path(position or "")
        self._kept: defaultdict[str, dict[str, _Use]] = defaultdict(dict)
        self._dropped: defaultdict[str, dict[str, _Use]] = defaultdict(dict)
        self._restored: set[str] = set()
        self.sequence = 0
        """The latest number that was given to a try or to a step's end."""

    @property
    def has_restored_any(self) -> bool:
        return bool(self._restored)

    def next_sequence(self) -> int:
        self.sequence += 1
        return self.sequence

    def add(self, step: str, row: int, done: Done, otherwise: float, *, is_kept: bool) -> None:
        """Take in a journal's entry. One with no sequence number comes at the moment `otherwise`."""
        self.sequence = max(self.sequence, done.sequence)
        moment = (done.sequence, 0) if done.sequence else (otherwise, row)
        for name, value in values_of(done).items():
            is_update = name in done.updated or not done.sequence
            uses = (self._kept if is_kept else self._dropped)[name]
            use = uses.setdefault(step, _Use(moment, is_update))
            if moment < use.first:
                use.first, use.starts_with_update = moment, is_update
            if moment > use.last:
                use.last, use.value = moment, value
            if is_update:
                use.last_update = max(use.last_update, moment)
            else:
                use.last_row_that_sets = max(use.last_row_that_sets, row)
            use.last_row = max(use.last_row, row)
            use.is_certain &= bool(done.sequence)

    def restore(self, outdated: Collection[str]) -> Done:
        """The totals as the entries that are kept left them. The flow no longer starts with the `outdated` ones."""
        values: Values = {}
        inherited = []
        for name, uses in self._kept.items():
            if all(use.last_update == _NEVER for use in uses.values()):
                continue
            self._refuse_lost_base(name)
            values[name] = max(uses.values(), key=lambda use: use.last).value
            step, first = min(uses.items(), key=lambda item: item[1].first)
            if first.starts_with_update:
                inherited.append(name)
                if name in outdated and first.is_certain:
                    raise self._choice(step, f"built {name} up from a value that is now another")
        self._restored = set(values)
        return structs.replace(setting(values), updated=tuple(inherited))

    def without_restored(self, done: Done) -> Done:
        return without(done, self._restored) if self._restored else done

    def refuse_disorder(self, task: Task, done: Done) -> None:
        """Fail a step or row that runs after those which should have followed it, unless both only add to a total."""
        own = self._order[task.step.name], task.batch.number if task.batch else 0
        for name in self._restored.intersection(values_of(done)) if self._restored else ():
            for step, use in self._kept[name].items():
                row = use.last_row_that_sets if name in done.updated else use.last_row
                is_later = row >= 0 and use.is_certain and (self._order[step], row) > own
                if is_later and task.step.name not in Graph(self._steps).steps_after([step]):
                    raise self._choice(step, f"has already changed {name}, which {task.step.name} should change first")

    def _refuse_lost_base(self, name: str) -> None:
        for dropped, lost in self._dropped[name].items():
            for step, use in self._kept[name].items():
                if use.is_certain and lost.is_certain and use.last_update > lost.first:
                    raise self._choice(step, f"built {name} up from what {dropped} left, and that is to be undone")

    def _choice(self, step: str, reason: str) -> FexError:
        step = f"{self._outer_steps}/{step}".lstrip("/")
        return FexError(Code.CHOICE_NEEDED, f"the step {step} {reason}; to run it again, resume with --from {step}")


def changes_state(step: Step) -> bool:
    """Whether its rows may build up a total."""
    action = step.action
    if isinstance(action, RunProcedure):
        return action.stored or bool(action.returning_globals or action.returning_holds)
    return isinstance(action, Set)


@lru_cache(maxsize=1024)
def updated_by(action: RunProcedure | Set) -> tuple[str, ...]:
    """What a SET or a child makes from its own old value, as far as the step's text shows."""
    pairs = action.pairs if isinstance(action, Set) else action.parameters
    variables = [node for node in nodes.walk(pairs) if isinstance(node, Variable)]
    read = {name for variable in variables for name in (variable.name, *variable.indexes)}
    if isinstance(action, Set):
        return tuple(name for name, _ in pairs if name in read)
    lent = [name for name in action.returning_holds if name in action.using]
    return (*(name for name in action.returning_globals if name in read), *lent)


def values_of(done: Done) -> Values:
    values: Values = {}
    if changes := done.changes:
        values |= dict.fromkeys(changes.reset.get("globals", set()) | changes.reset.get("holds", set()))
        values |= changes.values.globals | changes.values.holds
    values |= done.globals | done.locals | done.holds
    values.pop("OUTROWS", None)
    return values


def setting(values: Values) -> Done:
    variables = {name: value for name, value in values.items() if value is not None and not isinstance(value, Hold)}
    holds = {name: value for name, value in values.items() if isinstance(value, Hold)}
    gone = {name for name, value in values.items() if value is None}
    return Done(
        Status.SUCCEEDED,
        changes=Changes(AgentState(holds=holds), {"globals": gone, "holds": gone}),
        globals={name: value for name, value in variables.items() if name.startswith("&&")},
        locals={name: value for name, value in variables.items() if not name.startswith("&&")},
    )


def without(done: Done, names: Collection[str]) -> Done:
    """Copy a result without its changes to those variables and HOLD files."""

    def rest(values: dict[str, Kept]) -> dict[str, Kept]:
        return {name: value for name, value in values.items() if name not in names}

    changes = done.changes
    if changes:
        values = structs.replace(changes.values, globals=rest(changes.values.globals), holds=rest(changes.values.holds))
        removed = {
            field: changes.reset[field].difference(names) for field in ("globals", "holds") if field in changes.reset
        }
        changes = Changes(values, changes.reset | removed)
    updated = tuple(name for name in done.updated if name not in names)
    return structs.replace(
        done,
        changes=changes,
        globals=rest(done.globals),
        locals=rest(done.locals),
        holds=rest(done.holds),
        updated=updated,
    )
