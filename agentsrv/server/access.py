"""Who is asking, and whether they may."""

import hmac
import os

from aiohttp import web

from agentsrv.project import tokens
from agentsrv.project.folder import Project
from agentsrv.routes import ROLES, Role
from fexlang.errors import Code, FexError


class Access:
    def __init__(self, project: Project) -> None:
        self._tokens = tokens.Tokens(project)
        given = os.environ.get(tokens.VARIABLE, "").strip()
        self._own_digest = tokens.digest(given) if given else ""

    def require(self, http: web.Request, needed: Role) -> Role:
        """The role of the request's token, which must be at least the one needed."""
        scheme, _, secret = http.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secret.strip():
            raise FexError(Code.TOKEN_REFUSED, "a token is required: send the header Authorization: Bearer TOKEN")
        role = self.role_of(secret.strip())
        if ROLES.index(role) < ROLES.index(needed):
            raise FexError(Code.NOT_ALLOWED, f"this needs the role {needed}, and the token's role is {role}")
        return role

    def role_of(self, secret: str) -> Role:
        digest = tokens.digest(secret)
        if hmac.compare_digest(digest, self._own_digest):
            return "admin"
        if token := self._tokens.find(digest):
            return token.role
        raise FexError(Code.TOKEN_REFUSED, "the server does not know this token; it may have been revoked")
