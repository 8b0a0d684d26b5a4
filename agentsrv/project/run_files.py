"""The files that the checks of a new top run look at. They serve one submission, so each is sought and read once."""

from agentsrv.project.files import read_text
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project


class RunFiles:
    def __init__(self, project: Project) -> None:
        self.finder = Finder(project)
        self._profiles: dict[str | None, tuple[str, ...]] = {}
        self._texts: dict[str, str] = {}

    def profiles(self, name: str | None) -> tuple[str, ...]:
        if name not in self._profiles:
            self._profiles[name] = self.finder.profiles(name)
        return self._profiles[name]

    def text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = read_text(path, self.finder.project.relative(path))
        return self._texts[path]

    def forget(self) -> None:
        """Look afresh from now on. Call it after a wait, in which the files may have changed."""
        self._profiles.clear()
        self._texts.clear()
