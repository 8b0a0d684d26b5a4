"""Checks many files: from the cache where that is current, and otherwise on all the cores."""

import gc
import os
import signal
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from agentsrv.project.checking_cache import Cache, RecordingChecker
from agentsrv.project.folder import Project
from fexlang import parsing
from fexlang.checking.findings import Report

T = TypeVar("T")

_FILES_FOR_A_PROCESS = 50
_FILES_AT_A_TIME = 5
_LEAST_FOR_CACHE = 20
"""Checking fewer files is quicker than comparing all the project's procedures with their digests."""
_USUAL_GRAMMARS = ("dialogue", "environment", "request", "define", "synonym")

_checker: RecordingChecker
"""In each process of the pool."""


def check_files(project: Project, files: list[str], *, syntax_only: bool) -> Iterator[Report]:
    """Check the files, and yield their reports in the same order."""
    gc.set_threshold(100_000)  # nearly all that a check makes is kept, so collecting is time lost
    checker = RecordingChecker(project, files)
    if syntax_only or len(files) < _LEAST_FOR_CACHE:
        yield from _each(partial(RecordingChecker.check, syntax_only=syntax_only), checker, files)
        return
    cache = Cache(checker)
    kept = {file: cache.report(file) for file in files}
    recorded = _each(RecordingChecker.record, checker, [file for file in files if kept[file] is None])
    for file, report in kept.items():
        if report is None:
            entry, made = next(recorded)
            cache.add(file, entry, made)
            report = entry.report
        yield report
    if None in kept.values():
        cache.save()


def _each(work: Callable[[RecordingChecker, str], T], checker: RecordingChecker, files: list[str]) -> Iterator[T]:
    count = min(len(files) // _FILES_FOR_A_PROCESS, os.cpu_count() or 1)
    if count < 2:
        yield from (work(checker, file) for file in files)
        return
    from multiprocessing import Pool

    for grammar in _USUAL_GRAMMARS:  # once, where the processes are forked
        parsing.load(grammar)

    # Each process gets the texts that have been read, so that a file which changes meanwhile is the same to all.
    arguments = (checker.finder.project, list(checker.index.given.values()), checker.index.raw_texts)
    with Pool(count, _prepare, arguments) as pool:
        yield from pool.imap(partial(_work, work), files, _FILES_AT_A_TIME)


def _prepare(project: Project, files: list[str], texts: dict[str, str]) -> None:
    global _checker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the pool's owner hears it too, and ends us
    _checker = RecordingChecker(project, files, texts)


def _work(work: Callable[[RecordingChecker, str], T], file: str) -> T:
    return work(_checker, file)
