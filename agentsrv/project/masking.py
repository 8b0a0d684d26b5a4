"""Masks the passwords in a project's source text, for those who are no administrators."""

import os
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.project.sources import sources_of
from fexlang.passwords.links import Links
from fexlang.passwords.names import is_password_name
from fexlang.secrets import Secrets
from fexlang.source import lines_of

if TYPE_CHECKING:
    from fexlang.passwords.found import Passwords


class SourceMask:
    """Masks passwords in source text. It blocks, and reads the files once, so make a new one for each question."""

    def __init__(self, project: Project, secrets: Secrets | None = None) -> None:
        self.secrets = secrets or Secrets()
        """Those that are known by their values."""
        self._sources = sources_of(project)

    def text(self, path: str, text: str) -> str:
        return self._passwords(path, text).masked(self.secrets)

    def steps(self, texts: list[str]) -> list[str]:
        """Mask the definitions of a run's steps. They are read as a flow of their own, as the file may have changed."""
        lines = iter(lines_of(self.text("<steps>", "\n".join(["PROCESS FLOW", *texts, "END"])))[1:])
        return ["\n".join(islice(lines, len(lines_of(text)))) for text in texts]

    def quotable(self, path: str) -> set[str]:
        """The password texts that a message about a file must not repeat."""
        file = self._sources.file(path)
        return self._passwords(path, file.text).quotable() if file else set()

    def may_hold_password(self, name: str) -> bool:
        """Whether a global may hold a password, by its name or by its use."""
        users = self._links.sharing(name.upper())[:1]
        return is_password_name(name) or any(self._passwords(file.name, file.text).has(name) for file in users)

    @cached_property
    def _links(self) -> Links:
        return self._sources.links()

    def _passwords(self, path: str, text: str) -> "Passwords":
        from fexlang.passwords.tracing import passwords_in  # it loads the parsers

        return passwords_in(os.path.normpath(path), text, self._links)


def masked_lines(project: Project, path: str) -> list[str]:
    """Mask the lines of a file in which a run has failed. What its callers use of it, that run has declared."""
    from fexlang.passwords.tracing import passwords_in, trace

    sources = sources_of(project)
    file = sources.file(path)
    if file is None:
        return []
    if file.sets_global:
        return lines_of(passwords_in(path, file.text, sources.links(may_be_stale=True)).masked())
    return lines_of(trace(sources.reached_from([file], Finder(project)))[path].masked())
