"""Functions that spell, sound out and wrap words."""

from functools import partial

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import Typed, failure, packed_format
from agentsrv.data.expressions.functions.call import Call, Functions
from agentsrv.data.expressions.functions.text import capitalised
from fexlang.errors import Code

_SOUNDS = {"AEIOUY": "0", "BFPV": "1", "CGJKQSXZ": "2", "DT": "3", "L": "4", "MN": "5", "R": "6"}
_BELOW_TWENTY = """
    ONE TWO THREE FOUR FIVE SIX SEVEN EIGHT NINE TEN ELEVEN TWELVE THIRTEEN FOURTEEN FIFTEEN SIXTEEN SEVENTEEN EIGHTEEN
    NINETEEN"""
_TENS = "TEN TWENTY THIRTY FORTY FIFTY SIXTY SEVENTY EIGHTY NINETY"
_SCALES = ("", " THOUSAND", " MILLION", " BILLION")


def _mixed_case(word: str, call: Call) -> Typed:
    """`word` matches the text from one capital up to the next."""
    return call.text(capitalised(":word"), word=word)


def _wrapped(call: Call) -> Typed:
    lines = "regexp_extract_all(rtrim(:text, ' '), '(?s)(.{1,' || :width || '}|[^ ]+)(?: |$)', 1)"
    joined = f"list_reduce(nullif({lines}, []), lambda start, line: start || left(:delimiter || ' ', 1) || line)"
    return call.text(
        f"CASE WHEN :width BETWEEN 1 AND 1000 THEN coalesce({joined}, '') ELSE :failure END",  # RE2 counts no further
        failure=failure(Code.WRONG_ARGUMENT, "the width of PARAG must be from 1 to 1,000"),
    )


def _soundex(call: Call) -> Typed:
    letters = call.sql("regexp_replace(upper(:text), '[^A-Z]', '', 'g')")
    # H and W are dropped, so that they do not part two equal sounds as a vowel does. The first letter keeps its place.
    codes = sql(
        "translate(translate(left(:letters, 1), 'HW', 'AA') || substr(:letters, 2), :coded, :codes)",
        letters=letters,
        coded="".join(_SOUNDS) + "HW",
        codes="".join(code * len(alike) for alike, code in _SOUNDS.items()),
    )
    runs = "list_transform(regexp_extract_all(:codes, '0+|1+|2+|3+|4+|5+|6+'), lambda run: left(run, 1))"
    digits = f"replace(substr(list_aggregate({runs}, 'string_agg', ''), 2), '0', '')"
    return call.text(f"coalesce(rpad(left(:letters, 1) || {digits}, 4, '0'), '')", 4, letters=letters, codes=codes)


def _spelled_amount(call: Call) -> Typed:
    amount = call.convert(call.values["amount"], packed_format(30, 2)).sql
    dollars, cents = (sql(f"CAST(:amount * 100 AS BIGINT) {part} 100", amount=amount) for part in ("//", "%"))
    counted = sql(
        "list_transform([:counts], lambda counted, unit: coalesce(:words, 'NO') "
        "|| [' DOLLAR', ' CENT'][unit] || CASE WHEN counted = 1 THEN '' ELSE 'S' END)",
        counts=[dollars, cents],
        words=_in_words("counted"),
    )
    return call.text(
        f"CASE WHEN :rounded < 0 OR :rounded >= {1000 ** len(_SCALES)} THEN :failure "
        "ELSE left(list_aggregate(:counted, 'string_agg', ' AND '), :length) END",
        rounded=amount,
        counted=counted,
        failure=failure(Code.WRONG_ARGUMENT, "the amount of SPELLNM must be from 0 to below a trillion"),
    )


def _in_words(number: str) -> Sql:
    """The whole number in a variable of that name; NULL for 0."""
    small = "list_extract([:small], {})".format
    below_hundred = (
        f"CASE WHEN part % 100 < 20 THEN {small('part % 100')} "
        f"ELSE concat_ws('-', list_extract([:tens], part % 100 // 10), {small('part % 10')}) END"
    )
    words = f"nullif(concat_ws(' ', {small('part // 100')} || ' HUNDRED', {below_hundred}), '')"
    parts = ", ".join(f"{number} // {1000**power} % 1000" for power in reversed(range(len(_SCALES))))
    named = f"list_transform([{parts}], lambda part, place: {words} || list_extract([:scales], place))"
    return sql(
        f"list_aggregate({named}, 'string_agg', ' ')",
        small=_BELOW_TWENTY.split(),
        tens=_TENS.split(),
        scales=list(reversed(_SCALES)),
    )


FUNCTIONS: Functions = {
    "LCWORD2": partial(_mixed_case, '[^ "]+|[ "]'),
    "LCWORD3": partial(_mixed_case, "'\\pL(?:[ \"]|$)|[^ \"']+|[ \"']"),
    "PARAG": _wrapped,
    "SOUNDEX": _soundex,
    "SPELLNM": _spelled_amount,
}
