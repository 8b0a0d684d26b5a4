"""Functions of text that take no lengths."""

from collections.abc import Callable
from functools import partial

from agentsrv.data.core.types import Typed, failure, trimmed, without_blanks
from agentsrv.data.expressions.functions.call import Call, Functions, integer, text
from fexlang.errors import Code
from fexlang.formats import MAXIMUM_TEXT_WIDTH, text_format
from fexlang.signatures.text import CONTROL_CODES

_URL = r"^(?:([^:/?#]+)://)?(?:[^/?#]*@)?(\[[^\]]*\]|[^:/?#]*)(?::(\d*))?([^?#]*)"
_ELEMENTS = {
    "EMAIL_USERID": (r"^(.*)@", 1),
    "EMAIL_DOMAIN": (r"@([^@]*)$", 1),
    "URL_PROTOCOL": (_URL, 1),
    "URL_HOST": (_URL, 2),
    "URL_PORT": (_URL, 3),
    "URL_PATH": (_URL, 4),
    "NAME_FIRST": (r"^(?:[^,]*, *)?([^ ]*)", 1),
    "NAME_LAST": (r"([^ ,]*) *(?:,|$)", 1),
}


def capitalised(piece: str = "'\\pL+|\\PL+'") -> str:
    """The template for text in small letters, with a capital at the start of each match of `piece`, which is SQL."""
    return (
        f"coalesce(list_aggregate(list_transform(regexp_extract_all(lower(:text), {piece}), "
        "lambda piece: upper(left(piece, 1)) || substr(piece, 2)), 'string_agg', ''), '')"
    )


def without_repeats(side: str, text: str, part: str) -> str:
    """The template that takes repeats of a part off the Leading end, the Trailing end or Both."""
    repeats = f"'(?:' || regexp_escape({part}) || ')+'"
    if side != "T":
        text = f"regexp_replace({text}, '^' || {repeats}, '')"
    return text if side == "L" else f"regexp_replace({text}, {repeats} || '$', '')"


def _in_same_format(template: str) -> Callable[[Call], Typed]:
    """Make a function that ignores trailing blanks, and whose result has its text's format."""
    return lambda call: Typed(call.sql(template, text=call.values["text"].sql), call.values["text"].format)


def _concat(call: Call) -> Typed:
    return call.text(":first || :second", sum(value.format.width for value in call.all_values))


def _pad(side: str, call: Call) -> Typed:
    return call.text(f"{side}pad(:text, CAST(:length AS INT), left(:filler || ' ', 1))", call.most("length"))


def _replace(call: Call) -> Typed:
    width = call.values["text"].format.width * max(call.values["new"].format.width, 1)
    return call.text("replace(:text, :old, :new)", width)


def _rtrim(call: Call) -> Typed:
    value = call.values["text"]
    return Typed(trimmed(value), text_format(value.format.width, varying=True))


def _split(call: Call) -> Typed:
    pattern, group = _ELEMENTS[call.words["element"]]
    template = "regexp_extract(trim(:text, ' '), :pattern, :group)"
    return call.text(template, call.values["text"].format.width, pattern=pattern, group=group)


def _substring(call: Call) -> Typed:
    value, start, length = call.all_values
    template = "substr(:text, least(greatest(:start, 1), 1000000000), :length)"
    if value.format.varying or start.constant is None or length.constant is None:
        return call.text(template, min(call.most("length"), value.format.width))
    # The result has a fixed width too, so nothing need be padded.
    width = min(int(length.constant), value.format.width + 1 - max(int(start.constant), 1))
    return Typed(without_blanks(call.sql(template, text=value.sql)), text_format(max(width, 0)))


def shape(call: Call) -> Typed:
    """The text with a mark for the kind of each letter and digit."""
    template = ":text"
    for characters, mark in (("\\p{Lu}", "A"), ("\\p{Ll}", "a"), ("\\p{Lo}", "C"), ("[0-9]", "9"), ("\\p{Cc}", "X")):
        template = f"regexp_replace({template}, '{characters}', '{mark}', 'g')"
    return text(template)(call)


def _character(call: Call) -> Typed:
    is_character = "abs(:code) <= 1114111 AND abs(:code) NOT BETWEEN 55296 AND 57343"
    result = call.text(f"CASE WHEN {is_character} THEN chr(CAST(abs(:code) AS INT)) END", 1)
    return Typed(result.sql, result.format, True)


def _end(side: str, call: Call) -> Typed:
    return call.text(f"{side}(:text, :length)", min(call.most("length"), call.values["text"].format.width))


def _overlay(call: Call) -> Typed:
    before = f"least(greatest(:start, 1), {MAXIMUM_TEXT_WIDTH + 1}) - 1"
    width = call.values["text"].format.width + call.values["part"].format.width
    return call.text(f"left(:text, {before}) || :part || substr(:text, {before} + :length + 1)", width)


def _repeat(call: Call) -> Typed:
    return call.text(
        f"CASE WHEN length(:text) * :count > {MAXIMUM_TEXT_WIDTH} THEN :failure ELSE repeat(:text, :count) END",
        call.values["text"].format.width * call.most("count"),
        failure=failure(
            Code.LIMIT_EXCEEDED, f"the result of REPEAT may have {MAXIMUM_TEXT_WIDTH:,} characters at most"
        ),
    )


FUNCTIONS: Functions = {
    "ASCII": integer("unicode(:text || ' ')"),
    "CHAR": _character,
    "CHAR_LENGTH": integer("length(:text)"),
    "CONCAT": _concat,
    "CTRLCHAR": lambda call: call.text("chr(:code)", 1, code=CONTROL_CODES[call.words["name"]]),
    "GET_TOKEN": text(
        "CASE WHEN :n > 0 THEN split_part(translate(:text, :delimiters, "
        "repeat(left(:delimiters, 1), length(:delimiters))), left(:delimiters || ' ', 1), :n) ELSE '' END"
    ),
    "INITCAP": _in_same_format(capitalised()),
    "LEFT": partial(_end, "left"),
    "LOWER": _in_same_format("lower(:text)"),
    "LPAD": partial(_pad, "l"),
    "LTRIM": text("ltrim(:text, ' ')"),
    "OVERLAY": _overlay,
    "PATTERNS": shape,
    "POSITION": integer("strpos(:text, :part)"),
    "REPEAT": _repeat,
    "REPLACE": _replace,
    "RIGHT": partial(_end, "right"),
    "RPAD": partial(_pad, "r"),
    "RTRIM": _rtrim,
    "SPACE": lambda call: call.text("repeat(' ', :length)", call.most("length")),
    "SPLIT": _split,
    "SUBSTRING": _substring,
    "TOKEN": text("split_part(:text, coalesce(nullif(:delimiter, ''), ' '), :n)"),
    "TRIM_": lambda call: text(without_repeats(call.words["side"][0], ":text", ":filler"))(call),
    "UPPER": _in_same_format("upper(:text)"),
}
