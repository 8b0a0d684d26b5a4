"""The arguments of EX EDAMAIL. Their texts may hold holes."""

import re
from collections.abc import Mapping
from functools import lru_cache

from fexlang.environment import Argument, argument_value, parse_parameters
from fexlang.errors import Code, FexError, suggestion
from fexlang.holes import HOLE
from fexlang.secrets import shortened
from fexlang.stack import RAW_LINES

_POSITIONS = ("to", "subject", "flags", "filetype", "message")
_LISTS = ("to", "cc", "bcc", "from", "reply")
_NAMES = (*_LISTS, *(f"{name}addr" for name in _LISTS), "importance", "filename", *_POSITIONS[1:])
_CHOICES = {"flags": ("", "A"), "importance": ("", "LOW", "NORMAL", "HIGH")}

_HEAD = re.compile(r"\s*EX(?:EC)?\s+(?:-LINES\s+\S+\s+)?[^\s,]+\s*", re.IGNORECASE)
_NAMED = re.compile(r"\w+\s*=")
# The message may hold anything, so no grammar sees it: these find where it starts.
_ITEM = r"""(?:\s*(?:\w+\s*=\s*)?(?:'(?:[^'\n]|'')*+'|"[^"\n]*"))?+[^,\n]*+,"""
_BEFORE_NAMED_MESSAGE = re.compile(rf"((?:{_ITEM}\s*+)*?)message\s*=", re.IGNORECASE)
_BEFORE_LAST_POSITION = re.compile(rf"(?:{_ITEM}\s*+){{3}}{_ITEM}")


@lru_cache(maxsize=256)
def parse_edamail(text: str) -> Mapping[str, str]:
    """The whole command's values by name in lower case, which the positional form gets too."""
    raw, head = RAW_LINES.match(text), _HEAD.match(text)
    assert head
    rest = (text.rpartition("\n")[0] if raw and raw[1] == "*" else text)[head.end() :]
    values = _named(rest, head.end()) if _NAMED.match(rest) else _positional(rest)
    for name, value in values.items():
        if name in _CHOICES and not HOLE.search(value):
            choice(name, value)
    if not (values.get("to", "").strip() or values.get("toaddr", "").strip()):
        raise _bad("EDAMAIL needs a recipient: to, subject, flag, filetype, message, or to=..., subject=...")
    return values


def choice(name: str, value: str) -> str:
    if (word := value.strip().upper()) not in _CHOICES[name]:
        raise _bad(f"EDAMAIL's {name} may be {', '.join(_CHOICES[name][1:])} or blank, not {shortened(value.strip())}")
    return word


def _named(text: str, start: int) -> dict[str, str]:
    before = _BEFORE_NAMED_MESSAGE.match(text)
    values = {"message": argument_value(text[before.end() :])} if before else {}
    for argument in _arguments(before[1] if before else text):
        name, offset = argument.name.lower(), start + max(argument.offset - len("PARMS "), 0)
        if name.isdigit():
            if argument.value.strip():
                raise _bad("this needs a name, as the other arguments have; quote a value that holds a comma", offset)
        elif name not in _NAMES:
            raise _bad(f"EDAMAIL has no argument {argument.name}{suggestion(name, _NAMES)}", offset)
        elif name in values:
            raise _bad(f"{name} is given twice", offset)
        else:
            values[name] = argument.value
    return values


def _positional(text: str) -> dict[str, str]:
    before = _BEFORE_LAST_POSITION.match(text)
    if not before:
        raise _bad("EDAMAIL takes to, subject, flag, filetype, and a file's name or the message; or name=value pairs")
    items = [argument_value(item[:-1]) for item in re.findall(_ITEM, before[0])]
    values = dict(zip(_POSITIONS, [*items, argument_value(text[before.end() :])], strict=True))
    if values["filetype"].strip():
        values["filename"], _, values["message"] = values["message"].partition("\n")
    return values


def _arguments(text: str) -> tuple[Argument, ...]:
    try:
        return parse_parameters(text)
    except FexError as error:
        error.offset = 0
        raise


def _bad(message: str, offset: int = 0) -> FexError:
    return FexError(Code.BAD_PARAMETER, message, offset=offset)
