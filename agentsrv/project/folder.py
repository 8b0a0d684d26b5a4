"""Where things are in a project folder."""

import os
import re
from pathlib import Path

from agentsrv.project.config import FILE_NAME, Config, load_config
from agentsrv.project.listings import is_text
from agentsrv.project.locations import sites_of
from fexlang.errors import Code, FexError

STATE_FOLDER = ".agentsrv"
KEY_FOLDER = ".agentsrv-key"
TEST_FOLDER = ".agentsrv-test"
"""Only a test's copy of a project has it."""

_WINDOWS_PATH = re.compile(r"[A-Za-z]:[/\\]|\\\\\w")
_NAMED_LOCATION = re.compile(r"\A([^/:]*:)(?!//)/?")


def is_remote(path: str) -> bool:
    """Whether a path's first part holds a colon, so that it can only be a location's path or a URL."""
    return ":" in path and ":" in path.partition("/")[0]


def as_local(path: str) -> str:
    """Spell a local path so that it cannot be taken for a remote one."""
    return f"./{path}" if is_remote(path) else path


class Project:
    def __init__(self, root: Path, config: Config, password_variables: tuple[str, ...] = ()) -> None:
        self.root = root
        self.config = config
        self.sites = sites_of(config.locations)
        self.password_variables = password_variables
        """In a worker: the environment variables that a shell line gets only if it names them."""
        self.state_folder = root / STATE_FOLDER
        self.key_folder = root / KEY_FOLDER
        self.test_folder = root / TEST_FOLDER
        self.is_test = self.test_folder.is_dir()
        self.listeners_folder = self.state_folder / "listeners"
        self._prefix = os.path.join(root, "")

    @classmethod
    def open(cls, folder: str | Path | None = None, *, needs_variables: bool = True) -> "Project":
        """The project in that folder; by default the nearest one at or above the current folder."""
        root = find_root(folder)
        if not is_text(str(root)):
            raise FexError(Code.BAD_CONFIGURATION, f"the project folder's path {str(root)!a} is not UTF-8 text")
        return cls(root, load_config(root, needs_variables=needs_variables, for_test=(root / TEST_FOLDER).is_dir()))

    def section(self, name: str) -> str:
        """Name the section that holds its `connections` or its `locations`, for a message."""
        return f"[test.{name}]" if self.is_test else f"[{name}]"

    def refuse_programs_in_test(self, what: str) -> None:
        if self.is_test and not self.config.test.programs:
            message = f"a test runs no {what}, which could change anything; to allow them, set test.programs = true"
            raise FexError(Code.REFUSED_IN_TEST, f"{message} in {FILE_NAME}")

    def work_folder(self, run: int) -> Path:
        """The folder of a run's HOLD files. It is made at first use, and kept only while the run may be resumed."""
        return self.state_folder / "work" / str(run)

    def journal_folder(self, journal: int) -> Path:
        """The folder of what a top run's tree keeps for retries and resumes. It goes with the work folder."""
        return Path(f"{self.state_folder}/work/{journal}/journal")  # in one step, since every top run asks

    def results_folder(self, run: int) -> Path:
        return self.state_folder / "results" / str(run)

    def discarded_folder(self, journal: int) -> Path:
        """The folder of the files that a top run's listeners have deleted. They go with its history."""
        return self.state_folder / "discarded" / str(journal)

    def agent_folder(self, name: str) -> Path:
        """The folder of a named agent's HOLD files."""
        return self.state_folder / "agents" / name

    def relative(self, path: str | Path) -> str:
        """A path as it is shown and stored: from the project folder, if it lies inside."""
        path = str(path)
        if ":" not in path:
            return path.removeprefix(self._prefix)
        if path.startswith(self._prefix):
            return as_local(path[len(self._prefix) :])
        return _NAMED_LOCATION.sub(r"\1", path) if is_remote(path) else path

    @staticmethod
    def is_windows_path(path: str) -> bool:
        return bool(_WINDOWS_PATH.match(path))

    def mapped(self, path: str) -> str:
        """A Windows path as `[paths]` maps it, by its longest match. Any other path stays as it is."""
        if not self.is_windows_path(path):
            return path
        parts = path.replace("\\", "/").split("/")
        folders = {key.replace("\\", "/").rstrip("/").lower(): folder for key, folder in self.config.paths.items()}
        for count in range(len(parts), 0, -1):
            if (folder := folders.get("/".join(parts[:count]).lower())) is not None:
                return self.absolute("/".join(filter(None, [folder.rstrip("/") or folder, *parts[count:]])))
        example = "/".join(parts[: max(len(parts) - 1, 1)])
        message = f'{path} is a Windows path; map it under [paths] in {FILE_NAME}, as in "{example}" = "data"'
        raise FexError(Code.FILE_ERROR, message)

    def absolute(self, path: str) -> str:
        if is_remote(path):
            return _NAMED_LOCATION.sub(r"\1/", path)
        return path if path.startswith("/") else self._prefix + path


def find_root(folder: str | Path | None = None) -> Path:
    if folder is None:
        here = Path.cwd()
        return next((parent for parent in (here, *here.parents) if (parent / FILE_NAME).is_file()), here)
    if not os.path.isdir(folder):
        raise FexError(Code.BAD_CONFIGURATION, f"the project folder {folder} does not exist")
    return Path(folder).resolve()
