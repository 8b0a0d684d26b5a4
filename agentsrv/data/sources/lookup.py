"""Finds the source that a name stands for."""

from agentsrv.data.sources.source import Source
from agentsrv.data.workspace import Workspace


def open_source(name: str, workspace: Workspace) -> Source:
    """A HOLD file, else a Master File's source, else a FILEDEF or a file with no Master. Fails with FOC205."""
    raise NotImplementedError
