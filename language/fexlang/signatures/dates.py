"""Functions of dates held as digits, or as days since the base date."""

from fexlang.signatures.model import OPTIONAL_OUTPUT, OUTPUT, Parameter, Signature, Takes, whole, word

_DATE, _DIGITS = Parameter("date", Takes.DATE), Parameter("date", Takes.DIGITS)
_SPAN = (Parameter("start", Takes.DIGITS), Parameter("end", Takes.DIGITS))
_UNIT = word("unit", "Y M D WD BD")
_FORMATS = (Parameter("old_format", Takes.FORMAT), Parameter("new_format", Takes.FORMAT))

SIGNATURES = (
    Signature(
        "AYM",
        (Parameter("month", Takes.DIGITS), whole("months"), OUTPUT),
        "yyyymm or yymm moved by some months; 0 if it is no month.",
        "AYM(203101, -1, 'I6')",
        "203012",
        numeric=True,
    ),
    Signature(
        "AYMD",
        (_DIGITS, whole("days"), OUTPUT),
        "yyyymmdd or yymmdd moved by some days; 0 if it is no date.",
        "AYMD(20320301, -1, 'I8')",
        "20320229",
        numeric=True,
    ),
    Signature(
        "CHGDAT",
        (word("old_order"), word("new_order"), Parameter("date", Takes.ANYTHING), OUTPUT),
        "Date text in another order of `D`, `M` and `Y` or `YY`. A final `T` spells the month in short, `X` in full.",
        "CHGDAT('YYMD', 'DMYYT', '20311205', 'A11')",
        "05 DEC 2031",
    ),
    Signature(
        "DATEADD",
        (_DATE, _UNIT, whole("count"), OPTIONAL_OUTPUT),
        "A date moved by years, months, days, weekdays or business days.",
        "DATEADD(20310131, 'M', 1)",
        "20310228",
    ),
    Signature(
        "DATECVT",
        (Parameter("date", Takes.VALUE), *_FORMATS, OPTIONAL_OUTPUT),
        "A date in another format; 0 if it is no date.",
        "DATECVT(20310517, 'I8YYMD', 'A8MDYY')",
        "05172031",
    ),
    Signature(
        "DATEDIF",
        (Parameter("start", Takes.DATE), Parameter("end", Takes.DATE), _UNIT, OPTIONAL_OUTPUT),
        "The whole units from one date to another.",
        "DATEDIF(20000518, 20310517, 'Y')",
        "30",
        numeric=True,
    ),
    Signature(
        "DATEMOV",
        (_DATE, word("point"), OPTIONAL_OUTPUT),
        "A date moved to the beginning or end of its week (Monday to Friday), month, quarter or year: "
        "`BOW EOW BOM EOM BOQ EOQ BOY EOY`; to the next or prior weekday or business day: `NWD PWD NBD PBD`; "
        "or there only if it is none: `WD+ WD- BD+ BD-`. Any other point gives 0.",
        "DATEMOV(20310517, 'EOQ')",
        "20310630",
    ),
    Signature(
        "DMY",
        _SPAN,
        "The days between two dates written ddmmyyyy or ddmmyy.",
        "DMY(17052031, 17062031)",
        "31",
        numeric=True,
    ),
    Signature(
        "DOWK", (_DIGITS, OUTPUT), "The short name of the weekday of yyyymmdd or yymmdd.", "DOWK(20310517, 'A3')", "SAT"
    ),
    Signature("DOWKL", (_DIGITS, OUTPUT), "The full name of that weekday.", "DOWKL(20310517, 'A9')", "SATURDAY "),
    Signature(
        "GREGDT",
        (_DIGITS, OUTPUT),
        "yyyyddd or yyddd as yyyymmdd; as yymmdd for a narrower output.",
        "GREGDT(2031137, 'I8')",
        "20310517",
        numeric=True,
    ),
    Signature(
        "JULDAT",
        (_DIGITS, OUTPUT),
        "yyyymmdd or yymmdd as yyyyddd; as yyddd for a narrower output.",
        "JULDAT(20310517, 'I7')",
        "2031137",
        numeric=True,
    ),
    Signature(
        "MDY",
        _SPAN,
        "The days between two dates written mmddyyyy or mmddyy.",
        "MDY(05172031, 06172031)",
        "31",
        numeric=True,
    ),
    Signature(
        "YMD",
        _SPAN,
        "The days between two dates written yyyymmdd or yymmdd.",
        "YMD(20310517, 20310617)",
        "31",
        numeric=True,
    ),
)
