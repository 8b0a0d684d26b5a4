"""Checks many files on all the cores, since parsing them is nearly all of the work."""

import os
import signal
from collections.abc import Iterator

from agentsrv.project.checking import Checker
from agentsrv.project.folder import Project
from fexlang.checking.findings import Report

_FILES_FOR_A_PROCESS = 50
_FILES_AT_A_TIME = 5

_checker: Checker
"""In each process of the pool."""


def check_files(project: Project, files: list[str], *, syntax_only: bool) -> Iterator[Report]:
    """Check the files, and yield their reports in the same order."""
    count = min(len(files) // _FILES_FOR_A_PROCESS, os.cpu_count() or 1)
    if count < 2:
        checker = Checker(project, files)
        yield from (checker.check(file, syntax_only=syntax_only) for file in files)
        return
    from multiprocessing import Pool

    with Pool(count, _prepare, (project, files)) as pool:
        yield from pool.imap(_check, [(file, syntax_only) for file in files], _FILES_AT_A_TIME)


def _prepare(project: Project, files: list[str]) -> None:
    global _checker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the pool's owner hears it too, and ends us
    _checker = Checker(project, files)


def _check(job: tuple[str, bool]) -> Report:
    return _checker.check(job[0], syntax_only=job[1])
