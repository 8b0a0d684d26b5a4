"""The arguments of EX EDAPUT and EX EDADEL. Their texts may hold holes."""

from msgspec import Struct

from fexlang.environment import Call
from fexlang.errors import Code, FexError

_FORMS = {"EDAPUT": "type, name, C or A, FILE or MEM", "EDADEL": "type, name and, if you like, IFEXIST"}


class InlineFile(Struct, frozen=True):
    type: str
    name: str
    append: bool
    lines: tuple[str, ...]
    if_exists: bool


def inline_file(call: Call, text: str) -> InlineFile:
    """Read the arguments of an EDAPUT or an EDADEL. `text` is that of the whole command."""
    word, arguments = call.name.upper(), call.arguments
    values = [argument.value.strip() for argument in arguments[:4] if argument.name.isdigit()]
    options = [value.upper() for value in values[2:]]
    if word == "EDADEL":
        fits = len(values) == len(arguments) and options in ([], ["FILE"], ["MEM"], ["IFEXIST"])
    else:
        fits = len(options) == 2 and options[0] in ("C", "CV", "A", "AV") and options[1] in ("FILE", "MEM")
    if not fits or len(values) < 2 or not all(values[:2]):
        raise FexError(Code.BAD_PARAMETER, f"{word} takes {_FORMS[word]}", offset=0)
    # What follows the fourth comma is the first line, as it is written.
    first = [text[arguments[4].offset :].partition("\n")[0]] if len(arguments) > 4 else []
    append = options[:1] in (["A"], ["AV"])
    return InlineFile(values[0], values[1], append, (*first, *call.lines), if_exists="IFEXIST" in options)
