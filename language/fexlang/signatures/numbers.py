"""Functions of numbers, and those that choose among values."""

from fexlang.signatures.model import OPTIONAL_OUTPUT, OUTPUT, Parameter, Signature, Takes, number, whole

_DIVISION = (number("dividend"), number("divisor"))
_VALUES = (Parameter("first", Takes.VALUE), Parameter("second", Takes.VALUE))
_ANY = (Parameter("first", Takes.ANYTHING), Parameter("second", Takes.ANYTHING))

SIGNATURES = (
    Signature("ABS", (number(),), "The number without its sign.", "ABS(-7)", "7", numeric=True),
    Signature(
        "CEILING", (number(),), "The nearest whole number that is not smaller.", "CEILING(2.1)", "3", numeric=True
    ),
    Signature(
        "COALESCE",
        _ANY,
        "The first value that is not missing. Blanks and zeros are values.",
        "COALESCE(0, 9)",
        "0",
        repeats=True,
    ),
    Signature(
        "DMOD",
        (*_DIVISION, OUTPUT),
        "The remainder, with the sign of the dividend.",
        "DMOD(7.5, 2, 'D6.1') * 10",
        "15",
        numeric=True,
    ),
    Signature(
        "EXP",
        (number(), OPTIONAL_OUTPUT),
        "e to the power of the number.",
        "EXP(2, 'D9.3') * 1000",
        "7389",
        numeric=True,
    ),
    Signature("EXPN", (number(),), "A number that is written with an exponent.", "EXPN(2.5E+3)", "2500", numeric=True),
    Signature("EXPONENT", (number(),), "As EXP.", "EXPONENT(1) * 1000", "2718", numeric=True),
    Signature("FLOOR", (number(),), "The nearest whole number that is not larger.", "FLOOR(-2.1)", "-3", numeric=True),
    Signature("FMOD", (*_DIVISION, OUTPUT), "As DMOD.", "FMOD(-7, 4, 'F6')", "-3", numeric=True),
    Signature("IMOD", (*_DIVISION, OUTPUT), "As DMOD, for integers.", "IMOD(23, 7, 'I2')", "2", numeric=True),
    Signature("INT", (number(),), "The number without its fraction.", "INT(-2.9)", "-2", numeric=True),
    Signature(
        "LOG",
        (number(),),
        "The natural logarithm; 0 for a number that is not positive.",
        "LOG(1000) * 100",
        "690",
        numeric=True,
    ),
    Signature(
        "LOG10",
        (number(),),
        "The logarithm to base 10; 0 for a number that is not positive.",
        "LOG10(1000)",
        "3",
        numeric=True,
    ),
    Signature("MAX", _VALUES, "The largest value.", "MAX(9, 40, 12)", "40", repeats=True),
    Signature("MIN", _VALUES, "The smallest value.", "MIN(9, 40, 12)", "9", repeats=True),
    Signature("MOD", _DIVISION, "The remainder, with the sign of the dividend.", "MOD(23, 7)", "2", numeric=True),
    Signature(
        "NORMSDST",
        (number(), OUTPUT),
        "The share of the standard normal distribution that lies below the number, to 14 decimals.",
        "NORMSDST(1.96, 'D8.5') * 1000",
        "975",
        numeric=True,
    ),
    Signature(
        "NORMSINV",
        (number("share"), OUTPUT),
        "The reverse of NORMSDST. The share must be from 1E-9 to 1 less that.",
        "NORMSINV(0.975, 'D8.5') * 1000",
        "1959",
        numeric=True,
    ),
    Signature(
        "NULLIF",
        _ANY,
        "Missing if the values are equal, else the first. Dialogue Manager shows missing as a blank.",
        "NULLIF('n/a', 'n/a')",
        " ",
    ),
    Signature(
        "POWER", (number("base"), number("exponent")), "`base ** exponent`.", "POWER(2, 10)", "1024", numeric=True
    ),
    Signature(
        "RDNORM",
        (OPTIONAL_OUTPUT,),
        "A random number, normally distributed with mean 0 and deviation 1.",
        "RDNORM('D8.4')",
        None,
        numeric=True,
        varies=True,
    ),
    Signature(
        "RDUNIF",
        (OPTIONAL_OUTPUT,),
        "A random number from 0 up to 1.",
        "RDUNIF('D8.4') * 100",
        None,
        numeric=True,
        varies=True,
    ),
    Signature(
        "ROUND",
        (number(), whole("places")),
        "The number rounded, halves away from zero. Negative places round to tens, hundreds and so on.",
        "ROUND(1250, -2)",
        "1300",
        numeric=True,
    ),
    Signature("SIGN", (number(),), "-1, 0 or 1.", "SIGN(-0.5)", "-1", numeric=True),
    Signature("SQRT", (number(),), "The square root; 0 for a negative number.", "SQRT(81)", "9", numeric=True),
    Signature(
        "TRUNCATE",
        (Parameter("value", Takes.VALUE), Parameter("places", Takes.WHOLE, optional=True)),
        "A number cut to `places` decimals. Negative places cut to tens, hundreds and so on. "
        "With no `places`, in Dialogue Manager only: text without trailing blanks, or one blank if that is all it has.",
        "TRUNCATE(12.99, 1) * 100",
        "1290",
    ),
    Signature("UUID", (), "A random identifier of 36 characters.", "UUID()", None, varies=True),
)
