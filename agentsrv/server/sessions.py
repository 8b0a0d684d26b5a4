"""The web console's sessions. Each is a small file that names its token, so it outlasts a restart but not the token."""

import secrets
import time
import zlib
from contextlib import suppress

from agentsrv.project import tokens
from agentsrv.project.folder import Project

SECONDS = 7 * 24 * 3600


class Sessions:
    def __init__(self, project: Project) -> None:
        self._folder = project.state_folder / "sessions"
        # A browser keeps one set of cookies for all the ports of a host.
        self.cookie = f"agentsrv_{zlib.crc32(bytes(project.root)):08x}"

    def begin(self, token_digest: str) -> str:
        """Start a session and return the cookie's value, of which only a digest is kept."""
        for path in self._folder.glob("[!.]*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - SECONDS:
                    path.unlink()
        secret = secrets.token_urlsafe(32)
        tokens.write_privately(self._folder / tokens.digest(secret), token_digest.encode())
        return secret

    def token_of(self, secret: str) -> str | None:
        """The digest of the token with which the session began."""
        path = self._folder / tokens.digest(secret)
        try:
            return path.read_text() if path.stat().st_mtime > time.time() - SECONDS else None
        except FileNotFoundError:
            return None

    def end(self, secret: str) -> None:
        (self._folder / tokens.digest(secret)).unlink(missing_ok=True)
