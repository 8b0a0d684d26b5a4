"""Identifies an HTTP request's caller, and checks their role."""

import hmac
import os
from typing import NamedTuple

from aiohttp import web

from agentsrv.project import tokens
from agentsrv.project.folder import Project
from agentsrv.routes import ROLES, Role
from agentsrv.server.sessions import Sessions
from fexlang.errors import Code, FexError


class Caller(NamedTuple):
    name: str
    role: Role

    def has(self, needed: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(needed)

    def require(self, needed: Role) -> Role:
        if not self.has(needed):
            raise FexError(Code.NOT_ALLOWED, f"this needs the role {needed}, and the token's role is {self.role}")
        return self.role


class Access:
    def __init__(self, project: Project) -> None:
        self.sessions = Sessions(project)
        self._tokens = tokens.Tokens(project)
        given = os.environ.get(tokens.VARIABLE, "").strip()
        self._own_digest = tokens.digest(given) if given else ""

    def require(self, http: web.Request, needed: Role) -> Role:
        """Return the role of the request's token, refusing one below the role needed."""
        return self.caller(http).require(needed)

    def caller(self, http: web.Request) -> Caller:
        """Identify the caller by the request's bearer token, or else by its session's."""
        scheme, _, secret = http.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secret.strip():
            return self.holder_of(tokens.digest(secret.strip()))
        session = http.cookies.get(self.sessions.cookie)
        if not session:
            raise FexError(Code.TOKEN_REFUSED, "a token is required: send the header Authorization: Bearer TOKEN")
        if http.method not in ("GET", "HEAD"):
            require_own_origin(http)
        if not (digest := self.sessions.token_of(session)):
            raise FexError(Code.TOKEN_REFUSED, "the session has ended")
        return self.holder_of(digest)

    def holder_of(self, digest: str) -> Caller:
        if hmac.compare_digest(digest, self._own_digest):
            return Caller(tokens.VARIABLE, "admin")
        if token := self._tokens.find(digest):
            return Caller(token.name, token.role)
        raise FexError(Code.TOKEN_REFUSED, "the server does not know this token; it may have been revoked")


def require_own_origin(http: web.Request) -> None:
    """Refuse a request from another origin. SameSite is not enough: it admits another port or a sibling host."""
    # Over plain HTTP to another host, browsers send only Origin.
    if site := http.headers.get("Sec-Fetch-Site"):
        own = site == "same-origin"
    else:
        own = http.headers.get("Origin") in (f"{http.scheme}://{http.host}", f"https://{http.host}")
    if not own:
        raise FexError(Code.NOT_ALLOWED, "only the console's own pages may make changes with its cookie")
