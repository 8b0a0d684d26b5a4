"""Which steps of one flow need not run again: written as they end, and read by a resume."""

import asyncio
import uuid

from msgspec import Struct

from agentsrv.flow.host import Done, Task, Variables
from agentsrv.flow.journal import Journal, inside, part_of
from agentsrv.flow.totals import Totals
from fexlang.flows.nodes import Flow, Step

HANDLING = "[after "
"""Marks the path of an ON ERROR step."""


class Settled(Struct):
    """The journal's entry for a step that a resume need not run."""

    sequence: int
    """Steps are numbered as they end, so that their changes can be applied again in that order."""
    done: Done | None
    """None if its WHEN skipped it."""


class Progress:
    def __init__(self, flow: Flow, journal: Journal, position: str | None, path: str, try_number: int) -> None:
        self.flow = flow
        self.journal = journal
        self.position = position
        self.path = path
        self.totals = Totals(flow, position)
        self.settled: dict[str, Settled] = {}
        self.to_pass_over: set[str] = set()
        self.repeated: set[str] = set()
        """The NO CHECKPOINT steps that have succeeded before. Running them again changes nothing in the journal."""
        self._try_number = try_number

    def position_of(self, step: Step) -> str | None:
        """Give a step's position, or None if it is not recorded. ON ERROR steps never are, so they can run again."""
        return None if step.on_error or step.name in self.repeated else inside(self.position, step.name)

    def task_for(self, step: Step, variables: Variables) -> Task:
        path = f"{inside(self.path, step.name)}"
        if step.on_error:  # each failure is another, to be handled afresh
            path += f"{HANDLING}{uuid.uuid4().hex}]"
        return Task(
            step, self.position_of(step), path, self._try_number, variables, has_counted=step.name in self.repeated
        )

    async def begin_handling(self) -> None:
        """Begin a new try for the ON ERROR steps, so that a repeated append learns of what they have deleted."""
        self._try_number = await self.journal.begin_try()

    async def record(self, step: Step, done: Done | None) -> None:
        """Record a step as done, however soon after its work the flow is stopped."""
        entry = Settled(self.totals.next_sequence(), done)
        recording = asyncio.ensure_future(self.journal.record(part_of(self.position_of(step), "step"), entry))
        try:
            await asyncio.shield(recording)
        except asyncio.CancelledError:
            await recording

    async def forget(self, names: set[str]) -> None:
        await asyncio.gather(*(self.journal.forget(inside(self.position, name)) for name in names))
