"""Functions of date-times, most of which take dates too."""

from fexlang.signatures.model import FORMAT, LENGTH, OUTPUT, SIZED_TEXT, Parameter, Signature, Takes, text, whole, word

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
_SETTABLE = word(
    "part", "YEAR MONTH DAY HOUR MINUTE SECOND MILLISECOND MICROSECOND YY MM DD DAY-OF-MONTH HH MI SS MS MC"
)
_TIME_PART = word("part", "TIME HOUR MINUTE SECOND MILLISECOND MICROSECOND")
_DATE_PART = word("part", "YEAR QUARTER MONTH DAY WEEKDAY YY QQ MM DD DAY-OF-MONTH DW")
_OF_TODAY = (_MOMENT, _SIZE, OUTPUT)
_CODES = Parameter("codes", Takes.CONSTANT)

SIGNATURES = (
    Signature("DAYNAME", (_MOMENT,), "The name of the weekday.", "DAYNAME(20310517)", "Saturday"),
    Signature(
        "DPART",
        (_MOMENT, _DATE_PART, OUTPUT),
        "As DTPART, for a date.",
        "DPART(20310517, 'QQ', 'I1')",
        "2",
        numeric=True,
    ),
    Signature(
        "DT_TOLOCAL",
        (_MOMENT, text("zone")),
        "A time in UTC as the clocks of an IANA zone show it.",
        "DT_TOLOCAL('2031-05-17T23:30:00', 'Europe/Oslo')",
        "2031-05-18T01:30:00",
    ),
    Signature(
        "DT_TOUTC",
        (_MOMENT, text("zone")),
        "The reverse of DT_TOLOCAL. Of an hour that is repeated, the second is meant.",
        "DT_TOUTC('2031-01-17T23:30:00', 'Europe/Oslo')",
        "2031-01-17T22:30:00",
    ),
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
        "DTIME",
        (_MOMENT, _TIME_PART),
        "The time of day down to a part, on the base date.",
        "DTIME('2031-05-17T23:30:45', MINUTE)",
        "1900-12-31T23:30:00",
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
        "HEXTR",
        (_MOMENT, _CODES, _SIZE, OUTPUT),
        "As HMASK, into midnight of the base date. The codes take all of the date or none of it.",
        "HEXTR('2031-05-17T23:30:45', 'YYMDH', 8, 'HYYMDS')",
        "2031-05-17T23:00:00",
    ),
    Signature(
        "HHMS",
        (_MOMENT, _SIZE, OUTPUT),
        "The time of day, on the base date.",
        "HHMS('2031-05-17T23:30:45', 8, 'HHIS')",
        "1900-12-31T23:30:45",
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
        "HMASK",
        (_MOMENT, _CODES, Parameter("target", Takes.MOMENT), _SIZE, OUTPUT),
        "`target` with some parts of `moment`; the base date if that makes no date. The codes are `C` (century), "
        "`Y`, `YY`, `M`, `D`, `H`, `I`, `S`, `s` (milliseconds), `u` (the next three digits) and `m` (all six).",
        "HMASK('2000-01-01T06:15:00', 'HI', '2031-05-17T23:30:45', 8, 'HYYMDS')",
        "2031-05-17T06:15:45",
    ),
    Signature(
        "HMIDNT",
        (_MOMENT, _SIZE, OUTPUT),
        "Midnight at the start of a date-time's day.",
        "HMIDNT('2031-05-17T23:30:00', 8, 'HYYMDS')",
        "2031-05-17T00:00:00",
    ),
    Signature(
        "HNAME",
        (_MOMENT, _SHORT_PART, OUTPUT),
        "One part as text: the month's short name, or else digits, filled with zeros. "
        "Those zeros and the name's small letters were not checked against the vendor's manual.",
        "HNAME('2031-05-07T23:30:00', 'DAY', 'A2')",
        "07",
    ),
    Signature(
        "HPART",
        (_MOMENT, _SHORT_PART, OUTPUT),
        "As DTPART.",
        "HPART('2031-05-17T23:30:00', 'MINUTE', 'I2')",
        "30",
        numeric=True,
    ),
    Signature(
        "HSETPT",
        (_MOMENT, _SETTABLE, whole("value"), _SIZE, OUTPUT),
        "The date-time with one part replaced; the base date if that makes no date.",
        "HSETPT('2031-05-17T23:30:00', 'DAY', 1, 8, 'HYYMDS')",
        "2031-05-01T23:30:00",
    ),
    Signature(
        "HTIME",
        (_SIZE, _MOMENT, OUTPUT),
        "The time since midnight: in milliseconds for size 8, microseconds for 10 and nanoseconds for 12.",
        "HTIME(8, '2031-05-17T00:01:30', 'D12')",
        "90000",
        numeric=True,
    ),
    Signature(
        "HTMTOTS", _OF_TODAY, "Today, at the time of day of `moment`.", "HTMTOTS('2031-05-17T23:30', 8, 'HYYMDS')", None
    ),
    Signature(
        "HYYWD",
        (_MOMENT, OUTPUT),
        "The year, week and day of the week, as yyyy-Www-d.",
        "HYYWD('2031-05-17T23:30:00', 'A10')",
        "2031-W20-7",
    ),
    Signature("MONTHNAME", (_MOMENT,), "The name of the month.", "MONTHNAME(20310817)", "August"),
    Signature("TIMETOTS", _OF_TODAY, "As HTMTOTS.", "TIMETOTS('2031-05-17T23:30', 8, 'HYYMDS')", None),
)
