"""Makes variables of a row's fields, so that one named like a switch, such as STACK, does not set that switch."""

from fexlang.values import Value, origin_of, outside

SWITCHES = ("&ECHO", "&STACK")


def variable_name(field: str) -> str:
    """Name a field's variable. It is always a local, even where AS has started the name with an ampersand."""
    return "&" + field.replace("&", "_")


def field_value(name: str, text: str) -> Value:
    """The value of a field's variable. A switch's name is marked, so it stays a field wherever it is passed on."""
    return outside(text or " ", _origin(name.upper()) if name.upper() in SWITCHES else name)


def is_field(name: str, value: Value | int) -> bool:
    """Whether a switch's variable holds the field of the same name. To copy another field into it is to set it."""
    return name in SWITCHES and not isinstance(value, int) and origin_of(value) == _origin(name)


def _origin(name: str) -> str:
    return f"the field {name.removeprefix('&')}"
