"""Which steps may start, and which never can, as others end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum

from fexlang.flows.nodes import Dependency, Step


class Ending(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    DECLINED = "was skipped by its WHEN"
    SKIPPED = "was skipped"
    CANCELLED = "was cancelled"


_MEETS = {
    "SUCCEEDED": {Ending.SUCCEEDED},
    "FAILED": {Ending.FAILED},
    "DONE": {Ending.SUCCEEDED, Ending.DECLINED},
    "ENDED": set(Ending),
}


class Graph:
    def __init__(self, steps: Iterable[Step]) -> None:
        self.undecided: dict[str, int] = {}
        """The steps that still wait for others, and for how many."""
        self._followers: dict[str, list[tuple[Step, Dependency]]] = defaultdict(list)
        for step in steps:
            if step.after:
                self.undecided[step.name] = len(step.after)
            for dependency in step.after:
                self._followers[dependency.step].append((step, dependency))

    def decided_by(self, name: str, ending: Ending) -> Iterator[tuple[Step, bool]]:
        """The steps whose fate this ending settles, in written order, and whether each may start."""
        for step, dependency in self._followers.get(name, ()):
            if step.name not in self.undecided:
                continue
            met = ending in _MEETS[dependency.ending]
            self.undecided[step.name] -= 1
            if met == step.after_any or not self.undecided[step.name]:
                del self.undecided[step.name]
                yield step, met

    def steps_after(self, names: Iterable[str]) -> set[str]:
        """The undecided steps that come after these at any distance."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            for step, _ in self._followers.get(pending.pop(), ()):
                if step.name in self.undecided and step.name not in found:
                    found.add(step.name)
                    pending.append(step.name)
        return found
