"""A generated flow with its data, and the place in it that the generator has come to."""

import itertools
import random
from dataclasses import dataclass, field

from tests.trials.broken_runs.targets import Target

RUN_MARK = "<run>"
"""Stands for a name that differs in each run, since a project remembers the files that its listeners have taken."""
OTHER_SCHEMA = "<other>"
"""Stands for a second schema, which has the same tables as the first."""


@dataclass(frozen=True)
class Gate:
    """A place in a procedure where a run can be broken."""

    procedure: str
    target: str | None
    """What the next command writes. `&K` in it stands for the key."""


@dataclass
class Case:
    seed: str
    engine: str
    left_out: frozenset = frozenset()
    """Kinds of work, and features of flows, that are not to be generated."""
    procedures: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    targets: dict = field(default_factory=dict)
    gates: list = field(default_factory=list)
    listeners: list = field(default_factory=list)
    used: set = field(default_factory=set)
    """The kinds and features that it has."""

    def __post_init__(self):
        self.random = random.Random(f"{self.seed} {self.engine}")
        self._numbers = itertools.count(1)

    def number(self):
        return next(self._numbers)

    def has(self, feature, chance):
        """Draw whether to use the feature here."""
        if self.random.random() >= chance or feature in self.left_out:
            return False
        self.used.add(feature)
        return True

    def add_target(self, name, form, **options):
        return self.targets.setdefault(name, Target(name, form, **options))

    def gate(self, procedure, target=None):
        self.gates.append(Gate(procedure, target))
        return f"-SET &GATE = {len(self.gates) - 1};\n-INCLUDE gate\n"

    def __str__(self):
        return "".join(f"--- {name}\n{text}" for name, text in self.procedures.items())


@dataclass(frozen=True)
class Scope:
    procedure: str = "main"
    keys: tuple = (1,)
    """The values of `&K` that the procedure runs with: one for each row of the iterations round it."""
    depth: int = 0
    transaction: str = ""
    """If `AUTOCOMMIT` is `ON FIN`, the procedure that set it."""
    has_temporary_table: bool = False
    staging: Target | None = None
    """A target that a caller has emptied, and reads when this procedure has ended."""

    @property
    def runs_once(self):
        return len(self.keys) == 1
