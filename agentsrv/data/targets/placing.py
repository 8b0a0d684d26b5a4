"""Decides which file an extract or a report goes to."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentsrv.data.workspace import Workspace
from fexlang.destinations import Destination


@contextmanager
def placed(
    destination: Destination, workspace: Workspace, ending: str, media_type: str, *, shown: bool = True
) -> Iterator[str]:
    """A path to write, such as a text or HTML report. If all goes well it is put in place, or published by PCHOLD."""
    raise NotImplementedError
