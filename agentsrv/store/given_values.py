"""A run's parameters and its row's values, as its record has them: masked, and cut to a limit."""

from collections.abc import Collection, Mapping

import msgspec

from agentsrv.protocol import Call
from agentsrv.store.database import to_json
from fexlang.passwords.names import is_password_name
from fexlang.secrets import MASK, Secrets
from fexlang.values import Value, plain

LONGEST_VALUE = 200
MOST_CHARACTERS = 2000
"""Of the parameters, and of the values. What is past it is only counted."""

_decode = msgspec.json.Decoder(dict[str, str]).decode


def columns_of(call: Call, secrets: Secrets, hidden: Collection[str]) -> tuple[str | None, str | None]:
    """Spell a call's parameters and its row's values. The variables in `hidden` are masked whatever they hold."""
    given = call.parameters
    if not call.fields:
        return encoded(given, secrets, hidden), None
    values = {name: given[name] for name in call.fields}
    parameters = {name: value for name, value in given.items() if name not in values}
    values.pop("&ROW_NUMBER", None)
    return encoded(parameters, secrets, hidden), encoded(values, secrets, hidden)


def encoded(variables: Mapping[str, Value], secrets: Secrets, hidden: Collection[str]) -> str | None:
    if not variables:
        return None
    kept: dict[str, str] = {}
    size = 0
    for name, value in variables.items():
        if size > MOST_CHARACTERS:
            kept["..."] = f"and {len(variables) - len(kept)} more"
            break
        text = MASK if name in hidden or is_password_name(name) else plain(value).rstrip(" ")
        if len(text) > LONGEST_VALUE:
            text = secrets.mask_start(text, LONGEST_VALUE) + "..."
        kept[name if name[1:2] == "&" else name[1:]] = text
        size += len(name) + len(text)
    return to_json(masked(kept, secrets))


def masked(values: dict[str, str], secrets: Secrets) -> dict[str, str]:
    """Mask the secrets in values. If they hold none, the very same mapping is returned."""
    texts = list(values.values())
    clean = secrets.mask_lines(texts)
    return values if clean == texts else dict(zip(values, clean, strict=True))


def decoded(column: str | None) -> dict[str, str]:
    return _decode(column) if column else {}
