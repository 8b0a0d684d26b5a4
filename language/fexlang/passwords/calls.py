"""Reads the arguments of an EX command whose variables have been replaced."""

import re
from collections.abc import Iterator

from fexlang.checking.findings import UNKNOWN
from fexlang.environment import Argument, parse_call, parse_parameters
from fexlang.errors import FexError
from fexlang.passwords.reading import Assignment, Call
from fexlang.passwords.values import Choice, Joined, Pieces, Text, unescaped_pieces

BUILT_IN = ("CMWAIT", "EDAPUT", "EDADEL", "EDAMAIL")

_VALUE = re.compile(r"""(?:&{0,2}\w+\s*=)?\s*+((?:'[^'\n]*'|"[^"]*"|[^,\n])*)""")
_QUOTED = re.compile(r"""'(?:[^']|'')*+'|"[^"]*\"""")
_HEAD = re.compile(r"\s*\w+\s+([^\s,]*)")
_CALLEE = re.compile(r"""REQ_NAME\s*=\s*['"]?([^\s,'"]+)""", re.IGNORECASE)
_AFTER_EQUALS = re.compile(r"=\s*+((?:(?!,\s*+&{0,2}\w++\s*+=)[^\n])*+)")


def read_call(pieces: Pieces) -> Call | None:
    """Read the callee and the arguments of an EX. None for a built-in procedure."""
    text = Text(pieces)
    try:
        call = parse_call(text.text)
        if call.name.upper() in BUILT_IN:
            return None
        if call.name.upper() != "CMASAP":
            return Call(call.name, tuple(_assignments(call.arguments, text, 0)))
        keywords = {argument.name.upper(): argument for argument in call.arguments}
        if "REQ_NAME" not in keywords or not all(name.isascii() and not name.isdigit() for name in keywords):
            return _guess(text)
        listed = Text(_value(keywords["PARMS"], text, 0) if "PARMS" in keywords else ())
        arguments = _assignments(parse_parameters(listed.text), listed, len("PARMS "))
        return Call(keywords["REQ_NAME"].value.strip(), tuple(arguments), "SYNONYM" in keywords)
    except FexError:
        return _guess(text)


def _assignments(arguments: tuple[Argument, ...], text: Text, shift: int) -> Iterator[Assignment]:
    for argument in arguments:
        if argument.value.strip():
            yield Assignment(argument.variable.upper().replace(UNKNOWN, "*"), Joined(_value(argument, text, shift)))


def _value(argument: Argument, text: Text, shift: int) -> Pieces:
    found = _VALUE.match(text.text, argument.offset - shift)
    assert found
    start, written = found.start(1), found[1].rstrip()
    if not _QUOTED.fullmatch(written):
        return text.between(start, start + len(written))
    return unescaped_pieces(text.between(start + 1, start + len(written) - 1), written[0] * 2)


def _guess(text: Text) -> Call:
    """Guess at a call that does not parse: whatever follows its name may be the value of any parameter."""
    head, named = _HEAD.match(text.text), _CALLEE.search(text.text)
    if not head:
        return Call("", ())
    values = [
        found.span(1)
        for found in _AFTER_EQUALS.finditer(text.text)
        if not (named and named.start() <= found.start() < named.end())
    ]
    options = tuple(Joined(text.between(*span)) for span in values or [(head.end() + 1, len(text.text))])
    return Call(named[1] if named else head[1], (Assignment("&*", Choice(options), is_guess=True),))
