"""Prepares a shell line so that outside text reaches the program as itself, in one word."""

import re

from fexlang.errors import Code, FexError
from fexlang.holes import piece_in, punch
from fexlang.references import Template, parse_template
from fexlang.shell_quoting import Quoting, quotings
from fexlang.values import Piece, Value

_REDIRECTION = re.compile(r"(?<=[<>])&(?=\d\b)")
_SHELL_LINE = re.compile(r"\s*(!|(CMD|UNIX|DOS|SYSTEM)\s)", re.IGNORECASE)
_DECIMAL = re.compile(r" *-?(0|[1-9][0-9]{0,17}) *")  # to sh, 010 is eight
_REFERENCES = {
    Quoting.EXPANDING: '${NAME+"$NAME"}',  # one word both inside and outside double quotes
    Quoting.SINGLE: "'\"${NAME}\"'",
    Quoting.ARITHMETIC: "${NAME}",
}


def keep_redirections(text: str) -> str:
    """Escape the `&` of a redirection: in `2>&1` the `&1` is the shell's, not a positional variable."""
    return _REDIRECTION.sub("&|", text)


def shell_template(text: str) -> Template:
    return parse_template(keep_redirections(text))


def stacked_template(text: str) -> Template:
    return shell_template(text) if _SHELL_LINE.match(text) else parse_template(text)


def prepare(line: Value) -> tuple[str, dict[str, str]]:
    """The text for `sh -c`, and the environment variables through which it reads the outside pieces."""
    if isinstance(line, str):
        return line, {}
    holes: list[Piece] = []
    text = punch(line, holes)
    environment: dict[str, str] = {}
    script: list[str] = []
    done = 0
    for (start, end), quoting in quotings(text).items():
        piece = piece_in(text[end - 1], holes)
        # A dollar sign or backslash just before would act on the reference, so it travels with the value.
        value = text[start : end - 1] + piece.text
        if piece.origin:
            name = f"AGENTSRV_VALUE_{len(environment) + 1}"
            environment[name] = value
            value = _reference(value, piece.origin, quoting).replace("NAME", name)
        script += text[done:start], value
        done = end
    return "".join([*script, text[done:]]), environment


def _reference(value: str, origin: str, quoting: Quoting | str) -> str:
    if "\0" in value:
        fault = "holds a NUL character, which no program can be given"
    elif isinstance(quoting, str):
        fault = (
            f"came from outside the procedure, and sh might change it where it stands: {quoting}. "
            'Start the line with name=&VARIABLE; and write "$name" there'
        )
    elif quoting is Quoting.ARITHMETIC and not _DECIMAL.fullmatch(value):
        fault = (
            "came from outside the procedure and must be a whole number inside $(( )), "
            "with at most 18 digits and no leading zero"
        )
    else:
        return _REFERENCES[quoting]
    raise FexError(Code.OUTSIDE_TEXT_REFUSED, f"{origin} {fault}")
