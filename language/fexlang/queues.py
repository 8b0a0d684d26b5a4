"""The names of the queues from which a cluster's workers take runs."""

import re

from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

DEFAULT_QUEUE = "default"
QUEUE_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"
QUEUE_RULE = "up to 64 letters, digits, `_`, `-` and `.`, beginning with neither of the last two"


def queue_name(written: str, offset: int | None = None) -> str:
    """Check a queue's name, and put it in lower case, as it is stored."""
    if not re.fullmatch(QUEUE_NAME, written):
        raise FexError(
            Code.BAD_PARAMETER, f"{shortened(written)!r} cannot name a queue: use {QUEUE_RULE}", offset=offset
        )
    return written.lower()
