"""The console's files. They are the user's and not the project's, which may be on another host."""

import os
from pathlib import Path


def user_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "agentsrv"


def private_file(name: str) -> Path:
    """A file that exists, and that only this user can read."""
    user_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    path = user_folder() / name
    path.touch(mode=0o600)
    return path
