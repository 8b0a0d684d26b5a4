"""Finds a project's tests, and runs each in a temporary copy of the project."""

import os
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Generator, Iterable
from pathlib import Path

from msgspec import Struct

from agentsrv.project.checking import files_in
from agentsrv.project.config import load_config
from agentsrv.project.finder import PROFILE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.listings import file_in
from agentsrv.project.testing.copying import ProjectCopy
from agentsrv.protocol import Failure, Status
from agentsrv_client.client import Client
from fexlang.errors import Code, FexError
from fexlang.file_types import is_test_file

_MOST_LOG_LINES = 200


class Verdict(Struct, frozen=True):
    file: str
    """From the project folder."""
    seconds: float
    failure: Failure | None
    log: list[str]
    """The end of what its runs have logged."""


def find_tests(paths: Iterable[str], root: Path) -> list[str]:
    """Each file that is named, and each `test_*.fex` at any depth of a folder, from the project folder."""
    found = []
    for path in paths:
        for file in files_in([path]):
            if not os.path.isdir(path) or is_test_file(file):
                found.append(_from_root(file, root))
    return list(dict.fromkeys(found))


def run_tests(files: Iterable[str], root: Path) -> Generator[Verdict, None, None]:
    timeout = load_config(root, for_test=True).test.timeout_seconds
    with tempfile.TemporaryDirectory(prefix="agentsrv-test-") as folder:
        copy = ProjectCopy(root, Path(folder).resolve() / "project")
        for file in files:
            started = time.monotonic()
            copy.renew()
            failure, log = _run(copy.root / file, Project.open(copy.root), timeout)
            yield Verdict(file, time.monotonic() - started, failure, log)


def _run(file: Path, project: Project, timeout: float) -> tuple[Failure | None, list[str]]:
    with Client.local(project.root) as client:
        try:
            run = client.run(str(file), profile=_profile(file, project), timeout=timeout)
        except FexError as error:
            return Failure.of(error), Failure.of(error).lines()
        log = deque((line.text for line in client.log(run.id) if line.kind != "result"), _MOST_LOG_LINES)
    if run.status is Status.SUCCEEDED:
        return None, list(log)
    failure = run.error or Failure(Code.INTERNAL_ERROR, f"the run ended as {run.status}")
    return failure, list(log) if failure.lines()[0] in log else [*log, *failure.lines()]


def _profile(test: Path, project: Project) -> str | None:
    """Name the `test.prf` nearest at or above a test, or else one on the application path."""
    finder, root = Finder(project), str(project.root)
    above = (file_in(str(folder), "test.prf") for folder in test.parents if folder.is_relative_to(root))
    path = next(filter(None, above), None) or finder.find("test", PROFILE_ENDINGS, root)
    if path is None:
        return None
    if finder.find(finder.name_of(path), PROFILE_ENDINGS, root) == path:
        return finder.name_of(path)
    # No profile's name leads to a folder that is not an application.
    (project.root / "test.prf").unlink(missing_ok=True)
    shutil.copyfile(path, project.root / "test.prf")
    return "test"


def _from_root(file: str, root: Path) -> str:
    for path in (Path(os.path.abspath(file)), Path(file).resolve()):
        if path.is_relative_to(root):
            return str(path.relative_to(root))
    raise FexError(Code.BAD_PARAMETER, f"{file} is not in the project {root}; name its project with --project")
