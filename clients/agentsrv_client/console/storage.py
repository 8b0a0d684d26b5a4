"""The console's files. They are the user's and not the project's, which may be on another host."""

import os
from pathlib import Path


def user_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "agentsrv"


def private_file(name: str) -> Path:
    """Give the path of a file that only this user can read, making it if it is new."""
    user_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = user_folder() / name
    path.touch(mode=0o600)
    return path
