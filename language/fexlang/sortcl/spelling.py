"""Reads SortCL's quoted texts and `$NAME` variables, and writes them in a procedure's syntax."""

import re

from fexlang.sortcl.nodes import Template, Variable

_VARIABLE = r"\$(?:([A-Za-z_][A-Za-z0-9_]*)|\{([A-Za-z_][A-Za-z0-9_]*)\})"
_IN_PATH = re.compile(_VARIABLE)
_IN_TEXT = re.compile(rf"{_VARIABLE}|\\(x[0-7][0-9A-Fa-f]|.)", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "f": "\f", "v": "\v", "b": "\b", "a": "\a"}
_CONTROL = re.compile("([\0-\x1f\x7f\U00100000-\U0010ffff])")
# What would be read as a variable's suffix or prompt, or as more of its name.
_RUNS_ON = re.compile(r"[\w.|&]")


def unquoted(written: str) -> str:
    return written[1:-1] if written[:1] in ("'", '"') else written


def slashed(path: str) -> str:
    """Turn backslashes into slashes, except at the start of a server's share, by which `[paths]` knows one."""
    return re.sub(r"\A(\\\\)|\\", lambda found: found[1] or "/", path)


def template(text: str, *, escapes: bool = True) -> Template:
    """Split text into fixed parts and variables. A path has no `escapes`, since its backslashes part folders."""
    parts: list[str | Variable] = [""]
    position = 0
    for found in (_IN_TEXT if escapes else _IN_PATH).finditer(text):
        parts[-1] = f"{parts[-1]}{text[position : found.start()]}"
        if name := found[1] or found[2]:
            parts += (Variable(name), "")
        else:
            parts[-1] = f"{parts[-1]}{_escaped(found[3])}"
        position = found.end()
    parts[-1] = f"{parts[-1]}{text[position:]}"
    return tuple(part for part in parts if part)


def _escaped(code: str) -> str:
    if len(code) == 3:
        return chr(int(code[1:], 16))
    return _ESCAPES.get(code, "\\" + code if code.isalnum() or code == "." else code)


def constant(parts: Template) -> str | None:
    texts = [part for part in parts if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(parts) else None


def stacked(parts: Template) -> str:
    """Spell a template as part of a command, where Dialogue Manager replaces the variables and nothing else."""
    text = ""
    for part in reversed(parts):
        if isinstance(part, Variable):
            text = f"&{part.name.upper()}{'|' if _RUNS_ON.match(text) else ''}{text}"
        else:
            text = part.replace("&", "&|") + text
    return text


def quoted(parts: Template) -> str:
    return "'" + stacked(parts).replace("'", "''") + "'"


def literal(text: str | Template) -> str:
    """Spell a text or a template as an expression of SQL."""
    pieces: list[str] = []
    run: list[str | Variable] = []
    for part in (text,) if isinstance(text, str) else text:
        for index, piece in enumerate(_CONTROL.split(part) if isinstance(part, str) else [part]):
            if index % 2:
                if run:
                    pieces.append(quoted(tuple(run)))
                pieces.append(f"CHR({ord(str(piece))})")
                run = []
            elif piece:
                run.append(piece)
    return joined([*pieces, quoted(tuple(run))] if run else pieces)


def joined(pieces: list[str]) -> str:
    pieces = [piece for piece in pieces if piece != "''"] or ["''"]
    return pieces[0] if len(pieces) == 1 else f"CONCAT({', '.join(pieces)})"
