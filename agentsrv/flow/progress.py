"""Which steps of one flow need not run again: written as they end, and read by a resume."""

import asyncio
import re
import uuid

from msgspec import Struct

from agentsrv.flow.graph import Graph
from agentsrv.flow.host import Done, Task, Variables
from agentsrv.flow.journal import Journal, inside, part_of
from agentsrv.protocol import Resumption
from fexlang.errors import Code, FexError, suggestion
from fexlang.flows.nodes import Flow, Step


class Settled(Struct):
    """The journal's entry for a step that a resume need not run."""

    sequence: int
    """Steps are numbered as they end, so that their changes can be applied again in that order."""
    done: Done | None
    """None if its WHEN skipped it."""


class Progress:
    def __init__(self, flow: Flow, journal: Journal, position: str | None, path: str, try_number: int) -> None:
        self._path, self._try_number = path, try_number
        self.journal = journal
        self.settled: dict[str, Settled] = {}
        self.to_pass_over: set[str] = set()
        self._steps = flow.steps
        self._position = position
        self._sequence = 0
        self._forgotten: set[str] = set()
        self._repeated: set[str] = set()
        """The NO CHECKPOINT steps that have succeeded before. Running them again changes nothing in the journal."""

    def position_of(self, step: Step) -> str | None:
        """ON ERROR steps are not recorded, which arms them again."""
        return None if step.on_error or step.name in self._repeated else inside(self._position, step.name)

    def task_for(self, step: Step, variables: Variables) -> Task:
        path = f"{inside(self._path, step.name)}"
        if step.on_error:  # each failure is another, to be handled afresh
            path += f"[after {uuid.uuid4().hex}]"
        return Task(step, self.position_of(step), path, self._try_number, variables)

    async def resume(self, resumption: Resumption) -> None:
        for step in self._steps:
            position = self.position_of(step)
            if entry := await self.journal.recall(part_of(position, "step"), Settled):
                if entry.done and not await self.journal.have_succeeded(entry.done.left_running):
                    # An iteration keeps its other rows.
                    await self.journal.forget(part_of(position, "step") if step.iteration else position)
                elif step.no_checkpoint:
                    self._repeated.add(step.name)
                else:
                    self.settled[step.name] = entry
                self._sequence = max(self._sequence, entry.sequence)
        here = re.sub(r"\[\d+\]", "", inside(self._position, "") or "")
        skipped = [name.lower() for name in resumption.skip_steps]
        self.to_pass_over = {name.removeprefix(here) for name in skipped if name.startswith(here)}
        if self._position:
            return
        names = [step.name for step in self._steps]
        for name in (*resumption.from_steps, *(name.partition("/")[0] for name in resumption.skip_steps)):
            if name.lower() not in names:
                raise FexError(Code.BAD_FLOW, f"there is no step called {name}{suggestion(name, names)}")
        again = {name.lower() for name in resumption.from_steps}
        await self._forget(again | Graph(self._steps).waiting_after(again, set()))

    async def begin(self, step: Step, graph: Graph) -> None:
        """Whatever an earlier run did after this step, even part of a step, is out of date once it runs again."""
        if self.journal.resuming and step.name not in self._repeated:
            await self._forget(graph.waiting_after({step.name}, self._forgotten))

    async def record(self, step: Step, done: Done | None) -> None:
        """A step that has done its work counts as done, however soon after that the flow is stopped."""
        self._sequence += 1
        entry = Settled(self._sequence, done)
        recording = asyncio.ensure_future(self.journal.record(part_of(self.position_of(step), "step"), entry))
        try:
            await asyncio.shield(recording)
        except asyncio.CancelledError:
            await recording

    async def clear(self) -> None:
        await self._forget({step.name for step in self._steps})

    async def _forget(self, names: set[str]) -> None:
        self._forgotten |= names
        self._repeated -= names
        for name in names:
            self.settled.pop(name, None)
        await asyncio.gather(*(self.journal.forget(inside(self._position, name)) for name in names))
