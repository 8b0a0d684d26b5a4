"""Lists of mail addresses."""

import re
from email.utils import getaddresses

from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

_MOST_CHARACTERS = 20_000
_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", re.ASCII)
_QUOTED_OR_SEMICOLON = re.compile(r'("[^"]*")|;')


def parse_addresses(written: str) -> list[tuple[str, str]]:
    """Parse each display name and address from a list that commas or semicolons divide."""
    if len(written) <= _MOST_CHARACTERS and written.isprintable() and written.count("(") + written.count(":") < 100:
        listed = _QUOTED_OR_SEMICOLON.sub(lambda found: found[1] or ",", written).strip(", ")
        found = getaddresses([listed])
        # The parser passes over what it cannot read, so every @ must be accounted for.
        complete = sum((name + address).count("@") for name, address in found) == listed.count("@")
        if found and complete and all(_ADDRESS.fullmatch(address) for _, address in found):
            return found
    raise FexError(Code.MAIL_FAILED, f"{shortened(written, 200)!r} is not a list of mail addresses")
