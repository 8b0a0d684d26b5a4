"""The tokens that a project's server accepts.

Each is one small file, named after the token's SHA-256 digest. So making and revoking one need neither a lock nor the
store, and a running server knows of both at once. A token is 256 random bits, so a slow hash would add nothing.
"""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from agentsrv.project.files import written_aside
from agentsrv.project.folder import Project
from agentsrv.routes import Role
from fexlang.errors import Code, FexError, suggestion

VARIABLE = "AGENTSRV_TOKEN"
FIRST_NAME = "first"

_NAME = re.compile(r"\w[\w.@-]{0,63}")


class Token(Struct, frozen=True):
    name: str
    role: Role
    created: datetime


_decode = msgspec.json.Decoder(Token).decode


def digest(secret: str) -> str:
    return hashlib.sha256(os.fsencode(secret)).hexdigest()


class Tokens:
    """Makes, finds and revokes a project's tokens. Its state folder must exist before one is made."""

    def __init__(self, project: Project) -> None:
        self._folder = project.state_folder / "tokens"
        self.first_file = project.state_folder / "token"

    def find(self, token_digest: str) -> Token | None:
        try:
            with open(f"{self._folder}/{token_digest}", "rb", buffering=0) as file:
                return _decode(file.read())
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def all(self) -> list[Token]:
        return sorted(self._by_digest().values(), key=lambda token: token.name)

    def create(self, name: str, role: Role) -> str:
        """Make a token and return its secret, which cannot be had again."""
        if not _NAME.fullmatch(name):
            raise FexError(Code.BAD_PARAMETER, f"{name!r} cannot name a token: use up to 64 letters, digits and _.@-")
        if any(token.name == name for token in self.all()):
            raise FexError(Code.WRONG_STATE, f"there is already a token {name}; revoke it, or choose another name")
        secret = f"agentsrv_{secrets.token_hex(32)}"  # the masker knows this look, since the value is not kept
        token = Token(name, role, datetime.now(UTC).replace(microsecond=0))
        write_privately(self._folder / digest(secret), msgspec.json.encode(token))
        return secret

    def revoke(self, name: str) -> None:
        known = self._by_digest()
        named = [each for each, token in known.items() if token.name == name]
        if not named:
            hint = suggestion(name, [token.name for token in known.values()])
            raise FexError(Code.NOT_FOUND, f"there is no token {name}{hint}")
        for each in named:
            (self._folder / each).unlink(missing_ok=True)
        if digest(self.read_first()) in named:
            self.first_file.unlink()

    def make_first(self) -> bool:
        """Write an administrator's token to the token file, once in a project's life. False if that has been done."""
        done = self._folder / ".first-made"
        if done.exists():
            return False
        with suppress(FexError):
            self.revoke(FIRST_NAME)  # that of a start which was cut off
        write_privately(self.first_file, f"{self.create(FIRST_NAME, 'admin')}\n".encode())
        done.touch()
        return True

    def read_first(self) -> str:
        """What the token file holds; nothing if there is none that this account may read."""
        try:
            return self.first_file.read_text().strip()
        except OSError:
            return ""

    def _by_digest(self) -> dict[str, Token]:
        return {path.name: token for path in self._folder.glob("[!.]*") if (token := self.find(path.name))}


def write_privately(path: Path, content: bytes) -> None:
    with written_aside(str(path)) as draft, open(draft, "wb", buffering=0) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(content)
        os.fsync(file.fileno())
