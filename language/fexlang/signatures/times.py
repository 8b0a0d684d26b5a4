"""Functions of date-times, most of which take dates too."""

from fexlang.signatures.model import FORMAT, LENGTH, OUTPUT, SIZED_TEXT, Parameter, Signature, Takes, whole, word

ABBREVIATIONS = {
    "YY": "YEAR",
    "QQ": "QUARTER",
    "MM": "MONTH",
    "WK": "WEEK",
    "DD": "DAY",
    "DAY-OF-MONTH": "DAY",
    "HH": "HOUR",
    "MI": "MINUTE",
    "SS": "SECOND",
    "MS": "MILLISECOND",
    "MC": "MICROSECOND",
    "DY": "DAY_OF_YEAR",
    "DAY-OF-YEAR": "DAY_OF_YEAR",
    "DW": "WEEKDAY",
}

_UNITS = "YEAR QUARTER MONTH WEEK DAY HOUR MINUTE SECOND MILLISECOND MICROSECOND"
_PARTS = _UNITS + " DAY_OF_YEAR WEEKDAY"
_UNIT, _PART = word("unit", _UNITS), word("part", _PARTS)
_SHORT_UNIT, _SHORT_PART = (word(name, " ".join((_PARTS, *ABBREVIATIONS))) for name in ("unit", "part"))
_PERIOD = word("period", _UNITS + " WEEK_END MONTH_END QUARTER_END YEAR_END")
_MOMENT = Parameter("moment", Takes.MOMENT)
_SPAN = (Parameter("end", Takes.MOMENT), Parameter("start", Takes.MOMENT))
_SIZE = whole("size")

SIGNATURES = (
    Signature(
        "DTADD",
        (_MOMENT, _UNIT, whole("count")),
        "A date or date-time moved by some units.",
        "DTADD(20310517, WEEK, 3)",
        "20310607",
    ),
    Signature(
        "DTDIFF",
        (*_SPAN, _UNIT),
        "How many boundaries of the unit lie between the two. The end comes first.",
        "DTDIFF(20310601, 20310531, MONTH)",
        "1",
        numeric=True,
    ),
    Signature(
        "DTPART",
        (_MOMENT, _PART),
        "One part as a number. Week 1 is the first with four days in the year; Sunday is weekday 1.",
        "DTPART('2031-05-17', QUARTER)",
        "2",
        numeric=True,
    ),
    Signature(
        "DTRUNC",
        (_MOMENT, _PERIOD),
        "The start, or the last day, of a period.",
        "DTRUNC(20310517, MONTH_END)",
        "20310531",
    ),
    Signature(
        "HADD",
        (_MOMENT, _SHORT_UNIT, whole("count"), _SIZE, OUTPUT),
        "As DTADD.",
        "HADD('2031-05-17T23:30:00', 'HOUR', 1, 8, 'HYYMDS')",
        "2031-05-18T00:30:00",
    ),
    Signature(
        "HCNVRT",
        (_MOMENT, FORMAT, LENGTH, OUTPUT),
        "A date-time as a format displays it; blank if that is longer than `length`.",
        "HCNVRT('2031-05-17T23:30:00', '(HHI)', 5, 'A5')",
        "23:30",
    ),
    Signature(
        "HDATE", (_MOMENT, OUTPUT), "The date of a date-time.", "HDATE('2031-05-17T23:30:00', 'YYMD')", "20310517"
    ),
    Signature(
        "HDIFF",
        (*_SPAN, _SHORT_UNIT, OUTPUT),
        "As DTDIFF.",
        "HDIFF('2031-05-17T10:00', '2031-05-17T08:30', 'MINUTE', 'I5')",
        "90",
        numeric=True,
    ),
    Signature(
        "HDTTM",
        (Parameter("date", Takes.DATE), _SIZE, OUTPUT),
        "Midnight at the start of a date.",
        "HDTTM(20310517, 8, 'HYYMDS')",
        "2031-05-17T00:00:00",
    ),
    Signature(
        "HINPUT",
        (LENGTH, SIZED_TEXT, _SIZE, OUTPUT),
        "The date-time that text spells: digits or ISO 8601, or with the month first. Other text gives the base date. "
        "A time with an offset is brought to UTC.",
        "HINPUT(12, '203105172330', 8, 'HYYMDS')",
        "2031-05-17T23:30:00",
    ),
    Signature(
        "HMIDNT",
        (_MOMENT, _SIZE, OUTPUT),
        "Midnight at the start of a date-time's day.",
        "HMIDNT('2031-05-17T23:30:00', 8, 'HYYMDS')",
        "2031-05-17T00:00:00",
    ),
    Signature(
        "HPART",
        (_MOMENT, _SHORT_PART, OUTPUT),
        "As DTPART.",
        "HPART('2031-05-17T23:30:00', 'MINUTE', 'I2')",
        "30",
        numeric=True,
    ),
)
