"""Prepares a shell line so that outside text reaches the program as one plain word."""

import re

from fexlang.errors import Code, FexError
from fexlang.holes import HOLE, piece_in, punch
from fexlang.references import Template, parse_template
from fexlang.values import Piece, Value

_REDIRECTION = re.compile(r"(?<=[<>])&(?=\d\b)")
_SHELL_LINE = re.compile(r"\s*(!|(CMD|UNIX|DOS|SYSTEM)\s)", re.IGNORECASE)
_TOKEN = re.compile(r"\$\(\(|\$\(|.", re.DOTALL)
_CLOSERS = {"$(": ")", "`": "`"}
# The second is one word both inside and outside double quotes, which only a full parser of the shell could tell apart.
_REFERENCES = {"'": "'\"${NAME}\"'", '"': '${NAME+"$NAME"}', "arithmetic": "${NAME}"}


def keep_redirections(text: str) -> str:
    """In `2>&1` the `&1` is the shell's, not a positional variable."""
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
    environment: dict[str, str] = {}
    script: list[str] = []
    open_parts: list[str] = []
    escaped = False
    for token in _TOKEN.findall(punch(line, holes)):
        inside = open_parts[-1] if open_parts else ""
        if HOLE.match(token):
            piece = piece_in(token, holes)
            _refuse_unsafe(piece, open_parts)
            name = f"AGENTSRV_VALUE_{len(environment) + 1}"
            environment[name] = piece.text
            reference = _REFERENCES.get(inside, _REFERENCES['"']).replace("NAME", name)
            # A backslash or dollar sign just before would change what the reference means.
            prefix = "\\" if escaped else ""
            if inside != "'" and script[-1:] == ["$"] and script[-2:-1] != ["\\"]:
                script[-1] = "\\$"
            script.append(prefix + reference)
            escaped = False
            continue
        script.append(token)
        if not escaped:
            _track(token, open_parts)
        escaped = token == "\\" and inside != "'" and not escaped
    return "".join(script), environment


def _track(token: str, open_parts: list[str]) -> None:
    """Follow the quotes and substitutions that are open, each known by what closes it."""
    inside = open_parts[-1] if open_parts else ""
    if token == inside or (token == ")" and inside == "arithmetic"):
        open_parts.pop()
    elif inside == "'":
        return
    elif token == "$((":
        open_parts += ["arithmetic", "arithmetic"]
    elif token in _CLOSERS:
        open_parts.append(_CLOSERS[token])
    elif inside != '"' and token == "(":
        open_parts.append("arithmetic" if inside == "arithmetic" else ")")
    elif inside != '"' and token in ("'", '"'):
        open_parts.append(token)


def _refuse_unsafe(piece: Piece, open_parts: list[str]) -> None:
    if "\0" in piece.text:
        raise FexError(
            Code.OUTSIDE_TEXT_REFUSED, f"{piece.origin} holds a NUL character, which no program can be given"
        )
    if "arithmetic" in open_parts and not re.fullmatch(r" *-?[0-9]+ *", piece.text):
        message = f"{piece.origin} came from outside the procedure and must be a whole number inside $(( ))"
        raise FexError(Code.OUTSIDE_TEXT_REFUSED, message)
