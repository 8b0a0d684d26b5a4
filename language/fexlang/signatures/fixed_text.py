"""Functions of text that are told each length and the format of their result."""

from fexlang.signatures.model import LENGTH, OUTPUT, SIZED_TEXT, Signature, length, text, whole, word

_PLAIN = (LENGTH, SIZED_TEXT, OUTPUT)
_PART = (text("part", sized_by="part_length"), length("part_length"))
_TRIMMING = (word("side", "L T B"), text(), LENGTH, *_PART, OUTPUT)
_VARYING = (LENGTH, text(), OUTPUT)
_OLD = (length("old_length"), text("old", sized_by="old_length"))
_NEW = (length("new_length"), text("new", sized_by="new_length"))
_STRIPPING = (LENGTH, SIZED_TEXT, text("character"), OUTPUT)
_CUTTING = (LENGTH, SIZED_TEXT, whole("start"), whole("end"), length("part_length"), OUTPUT)

SIGNATURES = (
    Signature("ARGLEN", _PLAIN, "The length without trailing blanks.", "ARGLEN(8, 'tide', 'I2')", "4", numeric=True),
    Signature("BYTVAL", (text("character"), OUTPUT), "A character's code.", "BYTVAL('a', 'I3')", "97", numeric=True),
    Signature(
        "CHKFMT",
        (LENGTH, SIZED_TEXT, text("mask"), OUTPUT),
        "0 if the text fits the mask (`A` is A to Z, `9` a digit, `X` either, `$` anything), else the first bad "
        "position. What lies beyond the mask is bad.",
        "CHKFMT(5, 'NO-4X', 'AA-99', 'I1')",
        "5",
        numeric=True,
    ),
    Signature(
        "CHKNUM", _PLAIN, "1 if the text spells a number, else 0.", "CHKNUM(6, '-2.5E3', 'I1')", "1", numeric=True
    ),
    Signature(
        "CTRAN",
        (LENGTH, SIZED_TEXT, whole("old"), whole("new"), OUTPUT),
        "The text with one character replaced by another, both given by their codes.",
        "CTRAN(5, '1,2,3', 44, 59, 'A5')",
        "1;2;3",
    ),
    Signature("CTRFLD", (SIZED_TEXT, LENGTH, OUTPUT), "The text in the centre.", "CTRFLD('tide', 8, 'A8')", "  tide  "),
    Signature("DSTRIP", _STRIPPING, "As STRIP.", "DSTRIP(3, 'año', 'ñ', 'A2')", "ao"),
    Signature("DSUBSTR", _CUTTING, "As SUBSTR.", "DSUBSTR(3, 'año', 2, 3, 2, 'A2')", "ño"),
    Signature(
        "GETTOK",
        (SIZED_TEXT, LENGTH, whole("n"), text("delimiter"), length("token_length"), OUTPUT),
        "The nth token; a negative n counts from the right. Blanks and delimiters at the ends are ignored.",
        "GETTOK('/in/2031/may', 12, -1, '/', 4, 'A4')",
        "may ",
    ),
    Signature("HEXBYT", (whole("code"), OUTPUT), "The character with a code.", "HEXBYT(97, 'A1')", "a"),
    Signature(
        "LCWORD",
        _PLAIN,
        "Small letters, with a capital at the start of each run of letters.",
        "LCWORD(8, 'SAN JOSE', 'A8')",
        "San Jose",
    ),
    Signature("LENV", (text(), OUTPUT), "As `CHAR_LENGTH`.", "LENV('tide ', 'I2')", "5", numeric=True),
    Signature("LJUST", _PLAIN, "The text moved to the left.", "LJUST(6, '  tide', 'A6')", "tide  "),
    Signature("LOCASE", _PLAIN, "The text in small letters.", "LOCASE(4, 'Oslo', 'A4')", "oslo"),
    Signature("LOCASV", _VARYING, "As LOCASE, but the text is never padded.", "LOCASV(9, 'Oslo', 'A9V')", "oslo"),
    Signature(
        "OVRLAY",
        (SIZED_TEXT, LENGTH, *_PART, whole("start"), OUTPUT),
        "The text with `part` written over it from position `start`. Blanks, if `start` or `part_length` is below 1.",
        "OVRLAY('12345678', 8, '****', 4, 3, 'A8')",
        "12****78",
    ),
    Signature(
        "PATTERN",
        _PLAIN,
        "The shape of the text: `A` for a capital, `a` for a small letter, `9` for a digit, `X` if unprintable.",
        "PATTERN(5, 'No-42', 'A5')",
        "Aa-99",
    ),
    Signature(
        "POSIT",
        (SIZED_TEXT, LENGTH, *_PART, OUTPUT),
        "Where `part` first occurs, or 0.",
        "POSIT('seaport', 7, 'port', 4, 'I2')",
        "4",
        numeric=True,
    ),
    Signature(
        "POSITV",
        (text(), LENGTH, text("part"), length("part_length"), OUTPUT),
        "As POSIT, but neither text is padded.",
        "POSITV('seaport', 20, 'port', 20, 'I2')",
        "4",
        numeric=True,
    ),
    Signature("REVERSE", _PLAIN, "The text backwards, blanks included.", "REVERSE(5, 'tide', 'A5')", " edit"),
    Signature("RJUST", _PLAIN, "The text moved to the right.", "RJUST(6, 'tide', 'A6')", "  tide"),
    Signature(
        "SQUEEZ", _PLAIN, "The text with each run of blanks made one.", "SQUEEZ(9, 'low  tide', 'A9')", "low tide "
    ),
    Signature(
        "STRIP",
        _STRIPPING,
        "The text without a character.",
        "STRIP(5, '1-2-3', '-', 'A5')",
        "123  ",
    ),
    Signature(
        "STRREP",
        (LENGTH, SIZED_TEXT, *_OLD, *_NEW, length("result_length"), OUTPUT),
        "The text with every `old` replaced. A `new_length` of 0 deletes.",
        "STRREP(5, '1-2-3', 1, '-', 2, ', ', 8, 'A8')",
        "1, 2, 3 ",
    ),
    Signature(
        "SUBSTR",
        _CUTTING,
        "The characters from position `start` to position `end`.",
        "SUBSTR(7, 'seaport', 4, 6, 3, 'A3')",
        "por",
    ),
    Signature(
        "SUBSTV",
        (LENGTH, text(), whole("start"), length("part_length"), OUTPUT),
        "`part_length` characters from position `start`, or as many as there are.",
        "SUBSTV(7, 'seaport', 4, 3, 'A9V')",
        "por",
    ),
    Signature(
        "TRIM",
        _TRIMMING,
        "The text without repeats of `part` at its leading end, its trailing end or both.",
        "TRIM('L', '00420', 5, '0', 1, 'A5')",
        "420  ",
    ),
    Signature(
        "TRIMV", _TRIMMING, "As TRIM, for a result of varying length.", "TRIMV('B', ' tide ', 6, ' ', 1, 'A6V')", "tide"
    ),
    Signature("UPCASE", _PLAIN, "The text in capitals.", "UPCASE(4, 'Oslo', 'A4')", "OSLO"),
    Signature("UPCASV", _VARYING, "As UPCASE, but the text is never padded.", "UPCASV(3, 'Oslo', 'A9V')", "OSL"),
)
