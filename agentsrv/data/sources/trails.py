"""Follows a listener's rows through HOLD files, variables and children, to tell whether they were loaded."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from fexlang.values import Value, pieces_of


class Walk:
    """A reading row by row. What it feeds has all the rows only if it comes to the last one."""

    ended = False


Walks = frozenset[Walk]
"""Those that some rows have come through; none, if they are there all at once."""


@dataclass(eq=False)
class Trail:
    carriers: dict[str, Walks]
    """The file's own path, and the HOLD files' paths and variables' names that its rows have gone to."""
    written: bool = False
    """Whether any have been passed on, committed or not."""
    committed: set[Walks] = field(default_factory=set)
    children: int = 0
    """How many are at work on its rows."""

    @property
    def is_loaded(self) -> bool:
        return not self.children and any(all(walk.ended for walk in walks) for walks in list(self.committed))


class Cargo(dict[Trail, Walks]):
    """The files whose rows a command, a child or a written file has got."""

    def add(self, trails: Iterable[Trail], carriers: Collection[str]) -> None:
        for trail in trails:
            for walks in [trail.carriers[name] for name in carriers if name in trail.carriers]:
                earlier = self.get(trail, walks)
                self[trail] = earlier | walks if earlier and walks else Walks()

    def put_in(self, carriers: Collection[str], walk: Walk | None = None) -> None:
        for trail, walks in self.items():
            trail.carriers |= dict.fromkeys(filter(None, carriers), walks | {walk} if walk else walks)

    @contextmanager
    def lent(self) -> Iterator[None]:
        for trail in self:
            trail.children += 1
        try:
            yield
        finally:
            for trail in self:
                trail.children -= 1


_cargo: ContextVar[Cargo | None] = ContextVar("cargo", default=None)


def current_cargo() -> Cargo:
    cargo = _cargo.get()
    return Cargo() if cargo is None else cargo


@contextmanager
def own_cargo() -> Iterator[Cargo]:
    """It gathers what is read meanwhile, and is all that is written meanwhile."""
    token = _cargo.set(cargo := Cargo())
    try:
        yield cargo
    finally:
        _cargo.reset(token)


def variables_in(values: Iterable[Value]) -> set[str]:
    """Those through which their outside text came."""
    return {piece.origin.upper() for value in values for piece in pieces_of(value) if piece.origin}
