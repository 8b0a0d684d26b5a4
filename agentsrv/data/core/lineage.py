"""What a command's rows are made from, which tells whether a load reads its own target."""

from dataclasses import dataclass, field

from agentsrv.data.core.attempts import digest_of
from agentsrv.state import Hold


@dataclass
class Lineage:
    command: object = None
    """The command's text and values."""
    definitions: object = None
    """The DEFINEs, JOINs and filters in force."""
    inputs: set[str] = field(default_factory=set)
    """For each HOLD file that it has read, a digest of the commands that made it."""
    sources: dict[str, object] = field(default_factory=dict)
    """The size and time of each file, by its `TargetName.place`. A table has None."""
    opened: list[Hold | None] = field(default_factory=list)
    """The sources that it has opened by name, in order; None for one that is no HOLD file."""
    work_file: str = ""
    """The name of the temporary HOLD file that it has written, in capitals."""

    @property
    def reads_counted_rows(self) -> bool:
        """Whether its first source holds rows that the run has already counted as read."""
        return bool(self.opened and self.opened[0] and self.opened[0].is_counted)

    def add(self, held: "Lineage") -> None:
        self.inputs |= held.inputs
        self.sources |= held.sources

    def copy(self) -> "Lineage":
        return Lineage(self.command, self.definitions, set(self.inputs), dict(self.sources))

    def of_result(self) -> "Lineage":
        """The lineage of a HOLD file that the command has made. It does not grow along a chain of commands."""
        return Lineage(inputs={self._digest()}, sources=dict(self.sources))

    def recipe_for(self, target: str) -> str:
        """A digest of all that decides the rows except the target itself; empty if that is not among the sources."""
        if target not in self.sources:
            return ""
        others = sorted(item for item in self.sources.items() if item[0] != target)
        return digest_of(self._digest(), others)

    def _digest(self) -> str:
        return digest_of(self.command, self.definitions, sorted(self.inputs))
