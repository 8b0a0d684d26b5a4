"""Masks the secrets in what a supervisor stores of a run."""

import re

import msgspec

from agentsrv.protocol import Call, Failure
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
