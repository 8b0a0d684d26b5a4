"""Holds a procedure's pending TRUNCATEs until their targets are loaded.

Each waits for the next load of its target, and is carried out in that load's transaction. No transaction stays open
meanwhile. Whatever else could notice that the rows are still there has the truncation committed alone first.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.data.core.workspace import Workspace


class Truncation(ABC):
    path = ""
    """The real path, if its target is a file."""

    def __init__(self, name: str, workspace: "Workspace") -> None:
        self.name = name
        self.place = workspace.place
        self.depth = workspace.truncations.depth
        self.load_has_failed = False
        """Once this is set, it never commits alone."""
        self.is_spared = False
        """Whether the running command opens the target only to learn its fields."""

    @abstractmethod
    def commit(self, workspace: "Workspace") -> None:
        """Delete the rows in a turn of their own."""

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Give an error the place of the TRUNCATE."""
        try:
            yield
        except FexError as error:
            if error.code not in (Code.CANCELLED, Code.TIMED_OUT):
                error.at(self.place)
            raise


class Truncations:
    """The pending truncations of one agent, oldest first."""

    def __init__(self) -> None:
        self.pending: list[Truncation] = []
        self.depth = 0
        """How many procedures are open."""

    def commit_alone(self, workspace: "Workspace", wanted: Callable[[Truncation], bool] = lambda _: True) -> None:
        for each in self.pending.copy():
            if each in self.pending and not (each.load_has_failed or each.is_spared) and wanted(each):
                with each.blamed():
                    each.commit(workspace)

    def before_file_use(self, path: str, workspace: "Workspace") -> None:
        """Commit the truncation of that file, or of the files directly in that folder."""
        if self.pending:
            real_path = os.path.realpath(path)
            self.commit_alone(workspace, lambda each: real_path in (each.path, os.path.dirname(each.path)))

    def of_file(self, path: str | None) -> Truncation | None:
        return next((each for each in self.pending if path and each.path == os.path.realpath(path)), None)

    @contextmanager
    def sparing(self, *truncations: Truncation | None) -> Iterator[None]:
        """Let their targets be opened without committing them."""
        spared = list(filter(None, truncations))
        for each in spared:
            each.is_spared = True
        try:
            yield
        finally:
            for each in spared:
                each.is_spared = False

    @contextmanager
    def of_procedure(self, workspace: "Workspace") -> Iterator[None]:
        """Wrap a procedure. Its caller's truncations commit first, and its own are dropped if it leaves any."""
        self.commit_alone(workspace)
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
            if dropped := [each for each in self.pending if each.depth > self.depth]:
                self.pending[:] = [each for each in self.pending if each not in dropped]
                workspace.log("warning", map(_why_dropped, dropped))


def _why_dropped(truncation: Truncation) -> str:
    cause = "the load that it goes with failed" if truncation.load_has_failed else "its procedure failed"
    return f"{truncation.place}: {truncation.name} is not emptied, since {cause}"
