"""Masks the secrets in what a supervisor stores of a run."""

import msgspec

from agentsrv.protocol import Call, Failure
from fexlang.secrets import Secrets
from fexlang.values import plain


def mask_failure(secrets: Secrets, failure: Failure) -> Failure:
    return msgspec.structs.replace(failure, message=secrets.mask(failure.message))


def mask_call(secrets: Secrets, call: Call) -> Call:
    """Mask the secrets in a call's text and parameters. If it holds none, the very same call is returned."""
    text = call.text and secrets.mask(call.text)
    given = list(map(plain, call.parameters.values()))
    masked = list(map(secrets.mask, given))
    if text == call.text and masked == given:
        return call
    return msgspec.structs.replace(call, text=text, parameters=dict(zip(call.parameters, masked, strict=True)))
