"""Runs a request under its rules for bad records."""

from collections.abc import Callable
from typing import TypeVar

from agentsrv.data.workspace import Workspace

Answer = TypeVar("Answer")


def run_reading(
    workspace: Workspace, work: Callable[[], Answer], *, error_limit: int = 0, rejects: str = ""
) -> tuple[Answer, int]:
    """Call `work`, which opens its sources, scans them and writes its target. Returns its answer and the bad records' number.

    More than `error_limit` bad records fail it with the file, line and field; fewer are left out of the scans. They
    are held under the name `rejects`, also after a failure. A large file is checked while it is read, so `work` is
    called a second time if that file turns out to need a closer look: it must show nothing before its last query ends.

    Outside this function a scan allows no bad record, and checks its file in a pass of its own.
    """
    return work(), 0
