"""The files of results. One that holds a secret is guarded: it is encrypted, and for administrators only."""

import os
from pathlib import Path
from typing import IO, NamedTuple

from agentsrv.project.files import file_error, put_on_disk, written_aside
from agentsrv.project.keys import Keys
from agentsrv.result_rows import Layout
from agentsrv.store import encryption

GUARDED = "guarded-"
"""How the name of a guarded file begins."""


class ResultFile(NamedTuple):
    name: str
    path: str
    layout: Layout
    keys: Keys

    @property
    def is_guarded(self) -> bool:
        return is_guarded(self.path)

    def open(self) -> IO[bytes]:
        what = f"the result {self.name}"
        try:
            return encryption.open_decrypted(self.keys, self.path, what) if self.is_guarded else open(self.path, "rb")
        except OSError as error:
            raise file_error("read", what, error) from None


def is_guarded(path: str) -> bool:
    return os.path.basename(path).startswith(GUARDED)


def size_of(path: str) -> int:
    return encryption.decrypted_size(path) if is_guarded(path) else os.path.getsize(path)


def guarded_copy(keys: Keys, path: str, folder: Path) -> Path:
    target = folder / f"{GUARDED}{os.path.basename(path)}"
    with open(path, "rb") as content:
        write_encrypted(keys, content, target)
    return target


def write_encrypted(keys: Keys, content: IO[bytes], target: Path) -> None:
    with written_aside(str(target)) as draft:
        with open(draft, "wb") as file:
            encryption.encrypt_file(keys, content, file)
        put_on_disk(draft)
