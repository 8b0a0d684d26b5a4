"""Puts msgspec's complaint about a request into plain words."""

import re

_COMPLAINT = re.compile(r"(?P<cause>.*) - at `\$\.(?P<field>\w+)(?P<inner>\[.*)?`")
_TYPES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "True or False",
    "array": "a list",
    "object": "a dict",
    "null": "None",
}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}


def in_plain_words(complaint: str) -> str:
    """Turn "Expected `float`, got `str` - at `$.timeout`" into "timeout must be a number, not text"."""
    if found := _COMPLAINT.fullmatch(complaint):
        field, cause = f"each of {found['field']}" if found["inner"] else found["field"], found["cause"]
        if wrong := re.fullmatch(r"Expected `([\w |]+)`, got `(\w+)`", cause):
            wanted = " or ".join(_TYPES.get(kind, kind) for kind in wrong[1].split(" | ") if kind != "null")
            return f"{field} must be {wanted}, not {_TYPES.get(wrong[2], wrong[2])}"
        if bound := re.fullmatch(r"Expected `\w+` (of length )?([<>]=?) (\S+)", cause):
            subject = f"the length of {field}" if bound[1] else field
            return f"{subject} must be {_BOUNDS[bound[2]]} {bound[3].removesuffix('.0')}"
        if choice := re.fullmatch(r"Invalid enum value (.*)", cause):
            return f"{field} cannot be {choice[1]}"
    return f"the request is not valid: {complaint}"
