"""What an editor shows of the name under the pointer, as Markdown."""

import re

from agentsrv_client.lsp.files import ProjectFiles, is_source_code
from agentsrv_client.lsp.navigation import Navigator
from agentsrv_client.lsp.symbols import Symbol
from agentsrv_client.lsp.texts import Span
from fexlang.meanings import MEANINGS
from fexlang.procedure import Kind
from fexlang.secrets import shortened
from fexlang.settings import SETTINGS
from fexlang.signatures.registry import SIGNATURES
from fexlang.system_names import is_system_name

_MOST_DECLARATIONS = 5
_MOST_LINES = 12
_INTRODUCES = re.compile(r"\s*(-\*|-DEFAULTS?\s|#)", re.IGNORECASE)


def hover(symbol: Symbol, files: ProjectFiles) -> str:
    """Describe a symbol; empty if nothing is known of it."""
    name, text = symbol.name.upper(), files.text(symbol.span.path)
    places = Navigator(files).definitions(symbol)
    if places and (symbol.kind != "connection"):  # whose line may hold a password
        return "\n\n".join(_declaration(place, symbol, files) for place in places[:_MOST_DECLARATIONS])
    if symbol.kind == "function" and (signature := SIGNATURES.get(name)):
        gives = f" gives {signature.gives}" if signature.gives else ""
        return f"{_code(str(signature))}\n\n{_plain(signature.summary)}\n\n{_code(signature.example + gives)}"
    if symbol.kind == "setting" and (setting := SETTINGS.get(name)):
        return _plain(f"SET {name} takes {setting.allowed}. The default is {setting.default or 'none'}.")
    kind = text.context(symbol.span.line, symbol.span.start).kind if text.language == "procedure" else Kind.BLANK
    if entry := MEANINGS.get(kind, {}).get(name):
        return f"{_code(entry[0])}\n\n{_plain(entry[1])}"
    if symbol.kind == "variable":
        unset = "Nothing here sets it: it is a parameter, a field of a row, or the result of a step."
        return f"{_code(symbol.name)}\n\n{'A system variable.' if is_system_name(symbol.name) else unset}"
    return ""


def _declaration(place: Span, symbol: Symbol, files: ProjectFiles) -> str:
    """Show the line that declares a name or, for a whole file, what introduces it."""
    where = files.project.relative(place.path)
    if place == Span(place.path):
        lines = _summary(place.path, files)
    elif symbol.kind == "field" and not is_source_code(place.path):
        return _plain(f"{symbol.name} is a column of {where}")
    else:
        lines, where = [files.text(place.path).lines[place.line].strip()], f"{where}:{place.line + 1}"
    shown = "\n".join(shortened(line, 160) for line in lines[:_MOST_LINES])
    return f"{_code(shown)}\n\n{_plain(where)}" if shown else _plain(where)


def _summary(path: str, files: ProjectFiles) -> list[str]:
    """A procedure's opening comments and parameters, or a Master File's first lines. Data is never shown."""
    if not is_source_code(path):
        return []
    text = files.text(path)
    lines = [line.strip() for line in text.lines[: 4 * _MOST_LINES] if line.strip()]
    if text.language == "synonym":
        return lines
    return lines[: next((at for at, line in enumerate(lines) if not _INTRODUCES.match(line)), len(lines))]


def _code(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}fex\n{text}\n{fence}"


def _plain(text: str) -> str:
    return re.sub(r"([\\*_<>\[\]])", r"\\\1", text)
