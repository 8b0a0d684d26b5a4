"""Functions of text that take no lengths."""

from fexlang.signatures.model import LENGTH, Signature, text, whole, word

_ELEMENTS = "EMAIL_USERID EMAIL_DOMAIN URL_PROTOCOL URL_HOST URL_PORT URL_PATH NAME_FIRST NAME_LAST"
_PADDING = (text(), LENGTH, text("filler"))

SIGNATURES = (
    Signature(
        "CHAR_LENGTH",
        (text(),),
        "The number of characters, trailing blanks included.",
        "CHAR_LENGTH('quay ')",
        "5",
        numeric=True,
    ),
    Signature(
        "CONCAT",
        (text("first"), text("second")),
        "Both texts, joined with all their blanks.",
        "CONCAT('sea', 'port')",
        "seaport",
    ),
    Signature(
        "GET_TOKEN",
        (text(), text("delimiters"), whole("n")),
        "The nth token, where each character of `delimiters` separates.",
        "GET_TOKEN('x=1;y=2', '=;', 3)",
        "y",
    ),
    Signature(
        "INITCAP",
        (text(),),
        "Small letters, with a capital at the start of each run of letters.",
        "INITCAP('NEW-YORK city')",
        "New-York City",
    ),
    Signature("LOWER", (text(),), "The text in small letters.", "LOWER('Oslo')", "oslo"),
    Signature("LPAD", _PADDING, "The text filled on the left, or cut, to a length.", "LPAD('42', 5, '0')", "00042"),
    Signature("LTRIM", (text(),), "The text without leading blanks.", "LTRIM('  tide')", "tide"),
    Signature(
        "POSITION",
        (text("part"), text()),
        "Where `part` first occurs, or 0.",
        "POSITION('port', 'seaport')",
        "4",
        numeric=True,
    ),
    Signature(
        "REPLACE",
        (text(), text("old"), text("new")),
        "The text with every `old` replaced.",
        "REPLACE('1-2-3', '-', ', ')",
        "1, 2, 3",
    ),
    Signature("RPAD", _PADDING, "The text filled on the right, or cut, to a length.", "RPAD('42', 5, '.')", "42..."),
    Signature("RTRIM", (text(),), "The text without trailing blanks.", "RTRIM('tide  ')", "tide"),
    Signature(
        "SPLIT",
        (word("element", _ELEMENTS), text()),
        "One element of a mail address, a URL or a name.",
        "SPLIT(URL_HOST, 'https://example.com:8443/a')",
        "example.com",
    ),
    Signature(
        "SUBSTRING",
        (text(), whole("start"), LENGTH),
        "`length` characters from position `start`.",
        "SUBSTRING('seaport', 4, 3)",
        "por",
    ),
    Signature(
        "TOKEN",
        (text(), text("delimiter"), whole("n")),
        "The nth token; a negative n counts from the right.",
        "TOKEN('in/2031/may', '/', 2)",
        "2031",
    ),
    Signature(
        "TRIM_",
        (word("side", "LEADING TRAILING BOTH"), text("filler"), text()),
        "The text without `filler` at one or both ends.",
        "TRIM_(LEADING, '0', '00420')",
        "420",
    ),
    Signature("UPPER", (text(),), "The text in capitals.", "UPPER('Oslo')", "OSLO"),
)
