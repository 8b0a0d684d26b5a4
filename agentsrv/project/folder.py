"""Where things are in a project folder."""

import os
from pathlib import Path

from agentsrv.project.config import FILE_NAME, Config, load_config
from agentsrv.project.listings import is_text
from fexlang.errors import Code, FexError


class Project:
    def __init__(self, root: Path, config: Config) -> None:
        self.root = root
        self.config = config
        self.state_folder = root / ".agentsrv"
        self._prefix = os.path.join(root, "")

    @classmethod
    def open(cls, folder: str | Path | None = None) -> "Project":
        """The project in that folder; by default the nearest one at or above the current folder."""
        root = find_root(folder)
        if not is_text(str(root)):
            raise FexError(Code.BAD_CONFIGURATION, f"the project folder's path {str(root)!a} is not UTF-8 text")
        return cls(root, load_config(root))

    def work_folder(self, run: int) -> Path:
        """A run's HOLD files. It is made at first use, and kept only while the run may be resumed."""
        return self.state_folder / "work" / str(run)

    def results_folder(self, run: int) -> Path:
        return self.state_folder / "results" / str(run)

    def agent_folder(self, name: str) -> Path:
        """A named agent's HOLD files."""
        return self.state_folder / "agents" / name

    def relative(self, path: str | Path) -> str:
        """A path as it is shown and stored: from the project folder, if it lies inside."""
        return os.fspath(path).removeprefix(self._prefix)

    def absolute(self, path: str) -> str:
        return path if path.startswith("/") else self._prefix + path


def find_root(folder: str | Path | None = None) -> Path:
    if folder is None:
        here = Path.cwd()
        return next((parent for parent in (here, *here.parents) if (parent / FILE_NAME).is_file()), here)
    if not os.path.isdir(folder):
        raise FexError(Code.BAD_CONFIGURATION, f"the project folder {folder} does not exist")
    return Path(folder).resolve()
