"""Works out the formats of a file's columns from all of its values.

A column is a number or a date only if every value is one and nothing is lost. The first rows say what is worth
testing; one query then tests the whole file, and more are needed only for columns that prove otherwise.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct

from agentsrv.data.connectors.text.spellings import (
    COMMA,
    ISO_DATE,
    ISO_INSTANT,
    ISO_TIME,
    NOTATIONS,
    POINT,
    date_shape,
    if_present,
    is_padded,
    matches,
    number_shape,
    parsed_date,
    parsed_instant,
    picture_of,
    plain_number,
)
from fexlang.formats import MAXIMUM_DECIMALS, MAXIMUM_TEXT_WIDTH, UNDECIDED, DataType, Format, parse_format, text_format

Measures = dict[Any, str]
"""SQL aggregates, each under a key of the asker's choosing."""
Found = dict[Any, Any]
Measure = Callable[[Measures], Found]

_INTEGER = "0|-?[1-9][0-9]{0,17}"
_WHOLE = "-?(?:0|[1-9][0-9]*)"
_DECIMAL = rf"{_WHOLE}(?:\.[0-9]+)?"
_DECIMAL_COMMA = f"{_WHOLE}(?:,[0-9]+)?"
_DIGITS = "[-+(]?[0-9.,]*[0-9][-)]?"
_AN_AMOUNT = re.compile(f"-?[$€£¥]? ?{_DIGITS} ?[$€£¥%]?")
_A_CODE = re.compile(r"[-+/\w]*[0-9][-+/\w]*|[0-9]+(\.[0-9]+){2,}", re.ASCII)
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})"
_AN_ADDRESS = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_A_DAY = re.compile(r".*(19|20)[0-9]{2}([-/. T].*)?")
_HEADROOM = 3
"""Digits to spare in a number's width, for its totals."""
_DAY_OR_MONTH_FIRST = [
    f"[{first}]{separator}[{second}]{separator}[{year}]"
    for year in ("YYYY", "YY")
    for separator in "/-"
    for first, second in (("DD", "MM"), ("MM", "DD"))
]
_DAYS = [
    *("[YYYY]-[MM]-[DD]", "[YYYY]/[MM]/[DD]", "[YYYY].[MM].[DD]", "[DD].[MM].[YYYY]", *_DAY_OR_MONTH_FIRST),
    *("[DD] [Mon] [YYYY]", "[DD]-[Mon]-[YYYY]", "[DD]-[Mon]-[YY]", "[DD] [Month] [YYYY]", "[DD][Mon][YYYY]"),
    *("[Mon] [DD], [YYYY]", "[Mon] [DD] [YYYY]", "[Month] [DD], [YYYY]", "[Month] [DD] [YYYY]"),
]
_TIMES = ("", " [HH]:[MI]", " [HH]:[MI]:[SS]", " [HH12]:[MI] [AM]", " [HH12]:[MI]:[SS] [AM]")
_ISO = f"{ISO_DATE}(?:{ISO_TIME})?"
_ANY_DATE = re.compile(r"[0-9A-Za-z]{1,9}[-/. ]? ?[0-9A-Za-z]{1,9}[-/., ]{0,2}[0-9]{1,4}( [0-9:]+( ..)?)?")


class Guess(Struct):
    """What is known of one column."""

    item: str
    sample: list[str]
    may_be_number: bool = True
    format: Format | None = None
    date_pattern: str = ""
    doubt: str = ""
    numbers: dict[str, Format] = {}
    """Its format in each notation that suits all its values."""
    mostly: str = ""
    """NUMBERS, DATES or CODES, if most of its values are that."""
    odd: str = ""
    """Then, a value that makes it text."""

    @property
    def text(self) -> str:
        """Asking first is several times faster than trimming what has no blanks."""
        return f"CASE WHEN {is_padded(self.item)} THEN nullif(trim({self.item}, ' '), '') ELSE {self.item} END"

    def all(self, shape: str) -> bool:
        pattern = re.compile(shape)
        return all(map(pattern.fullmatch, self.sample))

    def most(self, shape: str) -> bool:
        return 2 * sum(map(bool, map(re.compile(shape).fullmatch, self.sample))) >= len(self.sample)


class Hints(Struct, frozen=True):
    """What the user has settled."""

    notation: str = ""
    date_order: str = ""
    first_year: int | None = None
    lenient: bool = False
    """Whether a column that is in doubt is simply text."""
    semicolons: bool = False
    """Whether semicolons part the items, as they do where a comma marks decimals."""


class _Test(NamedTuple):
    measures: Measures
    conclude: Callable[[Found], None]


_NO_TEST = _Test({}, lambda _: None)


def infer(guesses: Sequence[Guess], measure: Measure, hints: Hints) -> str:
    """Give each guess its format. Returns the file's CDN."""
    commas = hints.semicolons or any(
        "," in text and _AN_AMOUNT.fullmatch(text) for guess in guesses for text in guess.sample
    )
    pending = [guess for guess in guesses if guess.format is None]
    while pending:
        sizes = [len(guess.sample) for guess in pending]
        _run([_plain_test(guess, hints, commas) for guess in pending], measure)
        pending = [guess for guess, size in zip(pending, sizes, strict=True) if len(guess.sample) > size]
    _run([_general_test(guess, hints) for guess in guesses if guess.format is None], measure)
    return _settle_notation(guesses, hints)


def _run(tests: list[_Test], measure: Measure) -> None:
    measures = {(at, key): sql for at, test in enumerate(tests) for key, sql in test.measures.items()}
    found = measure(measures) if measures else {}
    for at, test in enumerate(tests):
        test.conclude({key: found[at, key] for key in test.measures})


def _plain_test(guess: Guess, hints: Hints, commas: bool) -> _Test:
    """Try the narrowest plain spelling that suits the sample."""
    item = guess.item
    if not guess.sample:
        return _spelling_test(guess, f"{item} IS NULL", lambda _: UNDECIDED)
    if guess.may_be_number and (test := _number_test(guess, hints, commas)):
        return test
    if guess.all(ISO_DATE) and all(map(_is_day, guess.sample)):
        is_day = f"strlen({item}) = 10 AND CAST(TRY_CAST({item} AS DATE) AS VARCHAR) IS NOT DISTINCT FROM {item}"
        return _spelling_test(guess, is_day, lambda _: parse_format("YYMD"))
    if guess.all(_ISO):
        is_moment = f"{_iso_moment(item)} IS NOT NULL"
        return _spelling_test(guess, is_moment, lambda found: _iso_format(found["longest"]))
    if guess.all(ISO_INSTANT):
        is_instant = f"{parsed_instant(item)} IS NOT NULL"
        return _spelling_test(guess, is_instant, _instant_format, **_fractions(item))
    if not (guess.most(_ISO) or _notations(guess, hints)) and (patterns := _date_patterns(guess)):
        return _pattern_test(guess, patterns, hints)
    return _text_test(guess) if _surely_text(guess, hints) else _NO_TEST


def _is_day(iso: str) -> bool:
    try:
        return bool(date.fromisoformat(iso))
    except ValueError:
        return False


def _spelling_test(guess: Guess, is_spelt_so: str, format_of: Callable[[Found], Format], **more: str) -> _Test:
    """A value that breaks the spelling joins the sample."""
    item = guess.item
    odd = if_present(item, f"CASE WHEN NOT ({is_spelt_so}) THEN {item} END")
    measures = {"longest": f"max(strlen({item}))", "odd": f"max({odd})"}

    def conclude(found: Found) -> None:
        if found["odd"] is None:
            guess.format = format_of(found)
        elif (odd := found["odd"].strip(" ")) and odd not in guess.sample:
            guess.sample.append(odd)

    return _Test(measures | more, conclude)


def _number_test(guess: Guess, hints: Hints, commas: bool) -> _Test | None:
    item, decimals = guess.item, {len(text.partition(".")[2]) for text in guess.sample}
    places = max(decimals)

    def with_points(found: Found) -> Format:
        most = found.get("decimals", places) or 0
        format = _number(found.get("whole", found["longest"] - most - bool(most)), most)
        guess.numbers = {POINT: format} if most and format.numeric else {}
        return format

    def with_commas(found: Found) -> Format:
        """It stays text unless the file's notation proves to be one of these."""
        number = _number(found["whole"], found["decimals"])
        guess.numbers = dict.fromkeys(notations, number) if number.numeric else {}
        guess.mostly, guess.odd = "NUMBERS", next(text for text in guess.sample if "," in text)
        return _text(found)

    if guess.all(_INTEGER):
        is_integer = f"CAST(TRY_CAST({item} AS BIGINT) AS VARCHAR) IS NOT DISTINCT FROM {item}"
        return _spelling_test(guess, is_integer, with_points)
    # 1.234 may be a thousand and more, if other columns have decimal commas.
    points = guess.all(_DECIMAL) and hints.notation in ("", POINT) and not (commas and decimals <= {0, 3})
    if points and len(decimals) == 1 and 0 < places < 40:
        shape = rf"{_WHOLE}\.[0-9]{{{places}}}"
        return _spelling_test(guess, matches(item, shape), with_points)
    notations = _with_decimal_commas(guess, hints)
    if not (points or notations):
        return None
    shape, mark, format_of = (_DECIMAL, ".", with_points) if points else (_DECIMAL_COMMA, ",", with_commas)
    at = f"nullif(instr({item}, '{mark}'), 0)"
    sizes = {"decimals": f"strlen({item}) - {at}", "whole": f"coalesce({at} - 1, strlen({item}))"}
    greatest = {name: f"max({if_present(item, size)})" for name, size in sizes.items()}
    return _spelling_test(guess, matches(item, shape), format_of, **greatest)


def _text_test(guess: Guess) -> _Test:
    def conclude(found: Found) -> None:
        guess.format = _text(found)

    return _Test({"longest": f"max(length({guess.item}))"}, conclude)


def _pattern_test(guess: Guess, patterns: list[str], hints: Hints) -> _Test:
    """Try whether every value, as it stands, is a date in one of the patterns."""
    item, first_year = guess.item, hints.first_year or 1900
    measures: Measures = {"count": f"count({item})", "longest": f"max(length({item}))"}
    measures["padded"] = f"bool_or({if_present(item, is_padded(item))})"
    for pattern in patterns:
        measures[pattern] = f"count({if_present(item, parsed_date(item, picture_of(pattern), first_year))})"

    def conclude(found: Found) -> None:
        if not found["padded"] and (fitting := [pattern for pattern in patterns if found[pattern] == found["count"]]):
            guess.format = _text(found)
            _settle_date(guess, fitting, hints)

    return _Test(measures, conclude)


def _iso_moment(text: str) -> str:
    return f"CASE WHEN {matches(text, _ISO)} THEN TRY_CAST({text} AS TIMESTAMP) END"


def _fractions(text: str) -> dict[str, str]:
    return {"fractions": f"bool_or(contains({text}, '.'))"}


def _instant_format(found: Found) -> Format:
    return parse_format("HYYMDm" if found["fractions"] else "HYYMDS").typed_as(DataType.INSTANT)


def _iso_format(longest: int) -> Format:
    return parse_format("YYMD" if longest == 10 else "HYYMDS" if longest < 20 else "HYYMDm")


def _with_decimal_commas(guess: Guess, hints: Hints) -> list[str]:
    """The notations that suit a sample such as 1,25, if in all of them the comma marks decimals."""
    notations = _notations(guess, hints) if guess.all(_DECIMAL_COMMA) and "," in "".join(guess.sample) else []
    return notations if all(NOTATIONS[each][1] == "," for each in notations) else []


def _general_test(guess: Guess, hints: Hints) -> _Test:
    text, notations, patterns = guess.text, _notations(guess, hints), _date_patterns(guess)
    measures: Measures = {"count": f"count({text})", "longest": f"max(length({guess.item}))"}
    for notation in notations:
        number = plain_number(text, notation)
        exponent = f"coalesce(TRY_CAST(regexp_extract({number}, '[eE](.*)', 1) AS INT), 0)"
        measures[notation] = f"bool_and({matches(text, number_shape(notation, lossless=True))})"
        measures[notation, "whole"] = f"max(length(regexp_extract({number}, '^-?[0-9]*')) + {exponent})"
        measures[notation, "decimals"] = rf"max(length(regexp_extract({number}, '\.([0-9]*)', 1)) - {exponent})"
    measures["example"] = f"arg_max({text}, contains({text}, ','))"
    measures["amounts"] = f"count_if({matches(text, _AN_AMOUNT.pattern)})"
    if guess.most(_AN_AMOUNT.pattern):
        shapes = (_DIGITS, number_shape(hints.notation or POINT, lossless=True))
        misfits = [f"min({text}) FILTER (NOT {matches(text, shape)})" for shape in shapes]
        measures["other"] = f"coalesce({', '.join(misfits)}, max({text}))"
    days = {pattern: parsed_date(text, picture_of(pattern), hints.first_year or 1900) for pattern in patterns}
    if guess.most(_ISO):
        days["iso"] = _iso_moment(text)
    if guess.most(ISO_INSTANT):
        days["instant"] = parsed_instant(text)
        measures |= _fractions(text)
    for pattern, day in days.items():
        measures[pattern] = f"count({day})"
        measures[pattern, "other"] = f"min({text}) FILTER ({day} IS NULL)"

    def conclude(found: Found) -> None:
        guess.format = _text(found)
        if not found["count"]:
            guess.format = UNDECIDED
            return
        likeliest = max(days, key=found.__getitem__, default="")
        if likeliest and found["count"] <= 2 * found[likeliest] < 2 * found["count"]:
            guess.mostly, guess.odd = "DATES", found[likeliest, "other"]
        elif found.get("other") and found["amounts"]:
            guess.mostly, guess.odd = "CODES" if _A_CODE.fullmatch(found["other"]) else "NUMBERS", found["other"]
            # One of the first rows is the quickest to find again.
            early = (each for each in guess.sample if _A_CODE.fullmatch(each) and not re.fullmatch(_INTEGER, each))
            guess.odd = next(early, guess.odd) if guess.mostly == "CODES" else guess.odd
        guess.sample.append(found["example"])
        numbers = {each: _number(found[each, "whole"], found[each, "decimals"]) for each in notations if found[each]}
        guess.numbers = {notation: format for notation, format in numbers.items() if format.numeric}
        fitting = [pattern for pattern in patterns if found[pattern] == found["count"]]
        if found.get("iso") == found["count"]:
            guess.format = _iso_format(found["longest"])
        elif found.get("instant") == found["count"]:
            guess.format = _instant_format(found)
        elif fitting:
            _settle_date(guess, fitting, hints)

    return _Test(measures, conclude)


def _surely_text(guess: Guess, hints: Hints) -> bool:
    shapes = (_AN_AMOUNT.pattern, _ISO, ISO_INSTANT)
    return not (any(map(guess.most, shapes)) or _date_patterns(guess) or _notations(guess, hints))


def _text(found: Found) -> Format:
    """Never An, even if today's values have one length: its padding would come and go with the data."""
    return text_format(min(found["longest"] or 1, MAXIMUM_TEXT_WIDTH), varying=True)


def _number(whole: int, decimals: int) -> Format:
    """Text, if no format could hold every digit."""
    whole, decimals = max(whole, 1), max(decimals, 0)
    if not decimals and whole <= 18:
        return parse_format("I11" if whole < 9 else "I20")
    if whole + decimals > 36 or decimals > MAXIMUM_DECIMALS:
        return text_format(whole + decimals + 2, varying=True)
    width = min(max(whole + decimals + 2 + _HEADROOM, 15), 38)
    return parse_format(f"P{width}.{decimals}" if decimals else f"P{width}")


def _notations(guess: Guess, hints: Hints) -> list[str]:
    candidates = [hints.notation] if hints.notation else [POINT, COMMA, "SPACES_COMMA", "QUOTES_DOT"]
    if not guess.may_be_number or (guess.sample and guess.all(_AN_ADDRESS) and not hints.notation):
        return []
    return [each for each in candidates if guess.all(number_shape(each, lossless=True))]


def _date_patterns(guess: Guess) -> list[str]:
    """Those that suit all of the sample; failing that, most of it."""
    if not guess.most(_ANY_DATE.pattern):
        return []
    fitting = [pattern for pattern, shape in _shapes_of_dates().items() if guess.all(shape)]
    if fitting or not guess.most(_A_DAY.pattern):
        return fitting
    return [pattern for pattern, shape in _shapes_of_dates().items() if guess.most(shape)]


@cache
def _shapes_of_dates() -> dict[str, str]:
    return {day + time: date_shape(picture_of(day + time)) for day in _DAYS for time in _TIMES}


def _settle_date(guess: Guess, fitting: list[str], hints: Hints) -> None:
    rivals = [pattern for pattern in fitting if pattern.startswith(("[DD]/", "[DD]-[MM]", "[MM]"))]
    pattern, example = fitting[0], guess.sample[0]
    if len(rivals) > 1 and hints.date_order:
        pattern = next(each for each in rivals if each[1] == hints.date_order[0])
    elif len(rivals) > 1:
        guess.doubt = f"{example} could have the day or the month first; say which with SET DATE_ORDER = DMY or MDY"
    if "[YY]" in pattern and hints.first_year is None and not guess.doubt:
        guess.doubt = f"{example} could be in any century; say which, as with SET DEFCENT = 19, YRTHRESH = 50"
    if guess.doubt and hints.lenient:
        guess.doubt = ""
        return
    guess.format = parse_format("HYYMDS" if "[MI]" in pattern else "YYMD")
    guess.date_pattern = pattern


def _settle_notation(guesses: Sequence[Guess], hints: Hints) -> str:
    """One notation holds for the whole file: the one that most columns can only be read in."""
    numeric = [guess for guess in guesses if guess.numbers]

    def marks(guess: Guess) -> set[str]:
        return {NOTATIONS[notation][1] for notation in guess.numbers}

    votes = [marks(guess).pop() for guess in numeric if len(marks(guess)) == 1]
    mark = max(".,", key=votes.count)
    candidates = [
        each for each in (hints.notation, *NOTATIONS) if each and (hints.notation or NOTATIONS[each][1] == mark)
    ]
    notation = max(candidates, key=lambda each: sum(each in guess.numbers for guess in numeric))
    for guess in numeric:
        # 1,234 alone could be either. 1.234 is a fraction, as it is to every program, except among semicolons.
        signs = {",": "comma", ".": "point"} if hints.semicolons else {",": "comma"}
        examples = [(text, name) for text in guess.sample for sign, name in signs.items() if sign in text]
        if examples and not votes:
            advice = "say which with SET CDN = DOTS_COMMA or COMMAS_DOT"
            guess.doubt = f"the {examples[0][1]} in {examples[0][0]} could mark decimals or thousands; {advice}"
        if notation in guess.numbers:
            guess.format = guess.numbers[notation]
        elif guess.format and guess.format.numeric:
            guess.format = text_format(guess.format.width, varying=True)
            guess.mostly, guess.odd = "NUMBERS", max(guess.sample, key=len)
    return notation
