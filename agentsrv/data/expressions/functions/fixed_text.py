"""Functions of text that take each text's length as an argument. Their templates get it cut or padded to that."""

from collections.abc import Callable

from agentsrv.data.core.types import Typed
from agentsrv.data.expressions.functions.call import Call, Functions, integer, text
from agentsrv.data.expressions.functions.text import capitalised, shape, without_repeats
from fexlang.numerals import NUMERAL

_SEPARATOR = "left(:delimiter || ' ', 1)"
_MISFIT = """
    CASE substr(:mask, place, 1)
        WHEN '' THEN true
        WHEN '$' THEN false
        WHEN 'A' THEN NOT regexp_full_match(substr(:text, place, 1), '[A-Za-z]')
        WHEN '9' THEN NOT regexp_full_match(substr(:text, place, 1), '[0-9]')
        WHEN 'X' THEN NOT regexp_full_match(substr(:text, place, 1), '[A-Za-z0-9]')
        ELSE substr(:mask, place, 1) <> substr(:text, place, 1)
    END"""


def _unpadded(template: str) -> Callable[[Call], Typed]:
    """Make a function that ignores trailing blanks, and whose result is no longer than its text."""
    return lambda call: call.text(
        template, call.most("length"), text=call.sql("left(:text, :length)", text=call.values["text"].sql)
    )


def _substr(call: Call) -> Typed:
    length, text, start, end, part_length = call.all_values
    if start.constant and end.constant and length.constant and part_length.constant and int(start.constant) > 0:
        count = min(min(int(end.constant), int(length.constant)) - int(start.constant) + 1, int(part_length.constant))
        return call.text("substr(:text, :start, :count)", max(count, 0), text=text.sql, count=max(count, 0))
    return call.text(
        "CASE WHEN :start BETWEEN 1 AND least(:end, :length) "
        "THEN substr(:text, :start, least(least(:end, :length) - :start + 1, :part_length)) ELSE '' END",
        text=text.sql,
    )


def _trim(call: Call) -> Typed:
    return call.text(without_repeats(call.words["side"], "left(:text, :length)", ":part"))


_strip = text("replace(:text, left(:character || ' ', 1), '')")

FUNCTIONS: Functions = {
    "ARGLEN": integer("length(rtrim(:text, ' '))"),
    "BYTVAL": integer("unicode(:character || ' ')"),
    "CHKFMT": integer(
        "coalesce(list_position("
        f"list_transform(range(1, least(:length, length(:mask) + 1) + 1), lambda place: {_MISFIT}), true), 0)"
    ),
    "CHKNUM": lambda call: call.integer("CAST(regexp_full_match(:text, :numeral) AS BIGINT)", numeral=f" *{NUMERAL} *"),
    "CTRAN": text("replace(:text, chr(CAST(:old AS INT)), chr(CAST(:new AS INT)))"),
    "CTRFLD": _unpadded("repeat(' ', (:length - length(trim(:text, ' '))) // 2) || trim(:text, ' ')"),
    "DSTRIP": _strip,
    "DSUBSTR": _substr,
    "GETTOK": _unpadded(
        f"left(split_part(CASE WHEN {_SEPARATOR} = ' ' THEN regexp_replace(trim(:text, ' '), ' +', ' ', 'g') "
        f"ELSE trim(trim(:text, ' '), {_SEPARATOR}) END, {_SEPARATOR}, :n), :token_length)"
    ),
    "HEXBYT": text("chr(CAST(:code AS INT))"),
    "LCWORD": _unpadded(capitalised()),
    "LENV": integer("length(:text)"),
    "LJUST": _unpadded("ltrim(:text, ' ')"),
    "LOCASE": _unpadded("lower(:text)"),
    "LOCASV": text("lower(left(:text, :length))"),
    "OVRLAY": text(
        "CASE WHEN :start < 1 OR :part_length < 1 THEN repeat(' ', :length) WHEN :start <= :length "
        "THEN left(left(:text, :start - 1) || :part || substr(:text, :start + :part_length), :length) ELSE :text END"
    ),
    "PATTERN": shape,
    "POSIT": integer("CASE WHEN :part_length > 0 THEN strpos(:text, :part) ELSE 0 END"),
    "POSITV": integer(
        "CASE WHEN left(:part, :part_length) = '' THEN 0 "
        "ELSE strpos(left(:text, :length), left(:part, :part_length)) END"
    ),
    "REVERSE": text("reverse(:text)"),
    "RJUST": _unpadded("lpad(rtrim(:text, ' '), CAST(:length AS INT), ' ')"),
    "SQUEEZ": text("regexp_replace(:text, ' +', ' ', 'g')"),
    "STRIP": _strip,
    "STRREP": text("left(replace(:text, :old, :new), :result_length)"),
    "SUBSTR": _substr,
    "SUBSTV": text(
        "CASE WHEN :start BETWEEN 1 AND :length THEN substr(left(:text, :length), :start, :part_length) ELSE '' END"
    ),
    "TRIM": _trim,
    "TRIMV": _trim,
    "UPCASE": _unpadded("upper(:text)"),
    "UPCASV": text("upper(left(:text, :length))"),
}
