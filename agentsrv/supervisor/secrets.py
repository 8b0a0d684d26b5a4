"""Masks the secrets in what a supervisor stores of a run."""

import re

import msgspec

from agentsrv.project.secrets import texts_in
from agentsrv.protocol import Call, Failure
from agentsrv.state import AgentState
from fexlang.secrets import MASK, Secrets
from fexlang.values import plain

_CONNECTION_PASSWORD = re.compile(r"(CONNECTION_ATTRIBUTES\s[^/]{0,500}/(?!/)[^,\n]{0,500},).*", re.IGNORECASE)


def mask_source(secrets: Secrets, text: str) -> str:
    """A procedure's text, in which a password may stand that no run has declared yet."""
    return secrets.mask(_CONNECTION_PASSWORD.sub(rf"\1{MASK}", text))


def mask_failure(secrets: Secrets, failure: Failure) -> Failure:
    return msgspec.structs.replace(failure, message=secrets.mask(failure.message))


def mask_call(secrets: Secrets, call: Call) -> Call:
    """The very same call, if it holds no secret."""
    text = call.text and secrets.mask(call.text)
    given = {name: plain(value) for name, value in call.parameters.items()}
    masked = {name: secrets.mask(value) for name, value in given.items()}
    is_clean = (text, masked) == (call.text, given)
    return call if is_clean else msgspec.structs.replace(call, text=text, parameters=masked)


def held_by(secrets: Secrets, state: AgentState) -> list[str]:
    # A value's pieces are apart in the structure, and a secret may lie across them.
    return sorted(secrets.found_in("\n".join([*texts_in(state), *map(plain, state.globals.values())])))
