"""Watches the files at a remote location, for WAIT FOR FILE and FOR EACH FILE."""

from collections.abc import Callable
from typing import TypeVar

from agentsrv.agent.agent import Agent
from agentsrv.agent.flows.context import Context
from agentsrv.agent.threads import off_loop
from agentsrv.data.connectors.locations.remote import REMOTE
from agentsrv.data.connectors.locations.remote.matching import remote_matches
from agentsrv.flow.file_waits import Watch
from agentsrv.project.complete_files import Sighting
from agentsrv.project.files import file_error
from agentsrv.project.location_paths import site_of

T = TypeVar("T")


class RemoteWatch(Watch):
    """No server tells whether a file is open for writing, so one is complete once it has been still."""

    def __init__(self, context: Context, pattern: str, stable: float) -> None:
        """`pattern` is an absolute path."""
        project = context.agent.project
        super().__init__("", pattern, stable, lambda _: None)
        self._context, self._absolute_pattern = context, pattern
        self._poll_seconds = site_of(pattern, project)[0].poll_seconds
        self._has_incomplete = False
        self.pattern, self.folder = project.relative(pattern), project.relative(self.folder)
        self.lacking = f"no file matches {self.pattern}"

    @property
    def pause_seconds(self) -> float:
        return min(self._poll_seconds, max(self._stable, 0.02)) if self._has_incomplete else self._poll_seconds

    def state(self) -> None:
        """Only an agent can reach the location."""

    async def has_match(self) -> bool:
        return bool(await self._ask(self._sightings))

    async def has_folder(self) -> bool:
        return await self._ask(lambda agent: REMOTE.has_folder(agent.project.absolute(f"{self.folder}/"), agent))

    async def _examine(self) -> tuple[list[Sighting], list[Sighting], list[str]]:
        found = await self._ask(self._sightings)
        self._completeness.observe(found)
        complete = [each for each in found if not self._completeness.check(each, "")]
        self._has_incomplete = len(complete) < len(found)
        return found, complete, []

    def _sightings(self, agent: Agent) -> list[Sighting]:
        found = remote_matches(self._absolute_pattern, agent).items()
        return [Sighting(agent.project.relative(path), entry.size, entry.modified_ns) for path, entry in found]

    async def _ask(self, work: Callable[[Agent], T]) -> T:
        agent = self._context.frame_with({}).agent
        try:
            return await off_loop(lambda: work(agent), agent.scope)
        except OSError as error:
            raise file_error("look for", self.pattern, error) from None
