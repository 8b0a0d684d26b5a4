"""The keys with which a project's store encrypts: those in AGENTSRV_KEY, and the files of the key folder.

Each file is named after its key's fingerprint. So a key that is made while another is lost does not replace it.
"""

import fcntl
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agentsrv.project.files import put_on_disk
from agentsrv.project.folder import KEY_FOLDER, Project
from agentsrv.project.tokens import write_privately
from fexlang.errors import Code, FexError

VARIABLE = "AGENTSRV_KEY"
FINGERPRINT_BYTES = 8

_KEY = re.compile("[0-9a-fA-F]{64}")
_MOST_FILE_BYTES = 1024


class Key(NamedTuple):
    fingerprint: bytes
    secret: bytes
    path: str = ""
    """Empty for one from the environment."""


def in_environment() -> list[str]:
    return os.environ.get(VARIABLE, "").replace(",", " ").split()


def file_of(fingerprint: bytes) -> str:
    """The path of a key's file, from the project folder."""
    return f"{KEY_FOLDER}/{fingerprint.hex()}.key"


class Keys:
    """A project's keys. No file is read, and none is made, before a key is needed. Any thread may use it."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._texts = in_environment()
        self._known: dict[bytes, Key] = {}
        self._current: Key | None = None

    def current(self) -> Key:
        """Give the key to encrypt with, making one if there is none."""
        key = self._current
        # What is encrypted after the key's file has been removed would be lost with this process.
        if key is None or (key.path and not os.access(key.path, os.F_OK)):
            key = self._current = (self._given() or self._read_folder() or self._make())[0]
        return key

    def is_own(self, fingerprint: bytes) -> bool:
        """Whether it is from the same source as the key that this process encrypts with."""
        return any(key.fingerprint == fingerprint for key in self._given() or self._read_folder())

    def find(self, fingerprint: bytes, what: str) -> Key:
        """The key with which `what` is encrypted."""
        for read in (self._given, self._read_folder):
            if fingerprint not in self._known:
                read()
        if key := self._known.get(fingerprint):
            return key
        cause = "another key than this project has now" if self._known else "a key that is missing"
        remedy = f"put back the file {file_of(fingerprint)}, or give its content in {VARIABLE}"
        raise FexError(Code.KEY_NEEDED, f"{what} is encrypted with {cause}; {remedy}")

    def _given(self) -> list[Key]:
        return self._learn([_parsed(text, VARIABLE) for text in self._texts])

    def _read_folder(self) -> list[Key]:
        # At any depth, since `mv` puts a folder that is found again inside the new one.
        return self._learn([self._read(path) for path in sorted(self._project.key_folder.rglob("[!.]*.key"))])

    def _learn(self, keys: list[Key]) -> list[Key]:
        self._known |= {key.fingerprint: key for key in keys}
        return keys

    def _read(self, path: Path) -> Key:
        shown = self._project.relative(path)
        try:
            with open(path, encoding="ascii", errors="replace") as file:
                return _parsed(file.read(_MOST_FILE_BYTES).strip(), shown)._replace(path=str(path))
        except OSError as error:
            raise _unusable(f"read the key {shown}", error) from None

    def _make(self) -> list[Key]:
        folder = self._project.key_folder
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            with open(folder / ".gitignore", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not self._read_folder():
                    with suppress(PermissionError):  # a mounted folder may have another owner
                        folder.chmod(0o700)
                    lock.truncate(0)
                    print("*", file=lock, flush=True)
                    key = _parsed(os.urandom(32).hex(), "")
                    write_privately(self._project.root / file_of(key.fingerprint), f"{key.secret.hex()}\n".encode())
                    put_on_disk(str(folder))
                    put_on_disk(str(folder.parent))
        except OSError as error:
            raise _unusable(f"make a key in {folder}", error) from None
        return self._read_folder()


def _parsed(text: str, source: str) -> Key:
    if not _KEY.fullmatch(text):
        message = f"{source} holds no valid key: a key is 64 hexadecimal digits, as `openssl rand -hex 32` gives"
        raise FexError(Code.BAD_CONFIGURATION, message)
    secret = bytes.fromhex(text)
    return Key(hashlib.sha256(secret).digest()[:FINGERPRINT_BYTES], secret)


def _unusable(deed: str, error: OSError) -> FexError:
    cause = (error.strerror or str(error)).lower()
    return FexError(Code.KEY_NEEDED, f"cannot {deed}: {cause}; mend that, or give a key in {VARIABLE}")
