from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fexlang.dates import read_moment
from fexlang.errors import Code, FexError
from fexlang.formats import Kind, find_format, parse_format


@pytest.mark.parametrize(
    ("usage", "kind", "width", "display_width"),
    [
        ("A08", Kind.TEXT, 8, 8),
        ("a20v", Kind.TEXT, 20, 20),
        ("TX50", Kind.TEXT, 50, 50),
        ("A4MD", Kind.TEXT, 4, 5),
        ("I9C", Kind.INTEGER, 9, 11),
        ("I8YYMD", Kind.INTEGER, 8, 10),
        ("I2MT", Kind.INTEGER, 2, 3),
        ("P9.2", Kind.PACKED, 9, 9),
        ("D12.2", Kind.FLOAT, 12, 14),
        ("D12.2cM", Kind.FLOAT, 12, 13),
        ("YYMD", Kind.DATE, 8, 10),
        ("YYMDy", Kind.DATE, 8, 4),
        ("YYQ", Kind.DATE, 5, 7),
        ("MtrDYY", Kind.DATE, 8, 18),
        ("YY", Kind.INTEGER, 4, 4),
        ("HYYMDs", Kind.DATETIME, 17, 23),
        ("HHIS", Kind.DATETIME, 6, 8),
    ],
)
def test_a_format_has_a_kind_and_two_widths(usage, kind, width, display_width):
    format = parse_format(usage)
    assert (format.kind, format.width, format.display_width) == (kind, width, display_width)


@pytest.mark.parametrize("usage", ["", "A", "A0", "I", "D5.9", "P99", "Z5", "YYYYMD", "MD", "H", "HYYMDX", "I5Z"])
def test_anything_else_is_refused(usage):
    with pytest.raises(FexError) as raised:
        parse_format(usage)
    assert raised.value.code == Code.BAD_FORMAT


@settings(derandomize=True, max_examples=1500, deadline=None)
@given(st.text("AIPDFHYMQWJULTtrwSsmnhiyqBNV.-|,0128", max_size=9))
def test_any_spelling_is_a_usable_format_or_none(usage):
    format = find_format(usage)
    assert format is None or (format.width > 0 and format.display_width > 0)


@pytest.mark.parametrize(
    ("text", "order", "moment"),
    [
        ("20280229", "YYMD", "2028-02-29"),
        ("02292028", "MDYY", "2028-02-29"),
        ("20280229", "MDYY", "2028-02-29"),
        ("2028-02-03", "DMYY", "2028-02-03"),
        ("3/2/2028", "DMYY", "2028-02-03"),
        ("3/2/2028", "MDYY", "2028-03-02"),
        ("28.02.03", "YMD", "2028-02-03"),
        ("680203", "YYMD", "1968-02-03"),
        ("feb 3, 2028", "YYMD", "2028-02-03"),
        ("3 February 2028", "MDYY", "2028-02-03"),
        ("Thursday, Feb 3 2028", "MDYY", "2028-02-03"),
        ("202802", "YYM", "2028-02-01"),
        ("FEB 2028", "YYM", "2028-02-01"),
        ("Q3 2028", "YYQ", "2028-07-01"),
        ("2028060", "YYJUL", "2028-02-29"),
        (" ", "YYMD", "1900-12-31"),
        ("2028/02/03 4:05pm", "YYMD", "2028-02-03 16:05"),
        ("20280203040506007", "YYMD", "2028-02-03 04:05:06.007"),
        ("2028-02-03T04:05:06.5+02:00", "YYMD", "2028-02-03 02:05:06.500"),
        ("04:05:06:7", "", "1900-12-31 04:05:06.007"),
    ],
)
def test_date_literals(text, order, moment):
    assert read_moment(text, order, 1950) == datetime.fromisoformat(moment)


@pytest.mark.parametrize("text", ["20270229", "2027-13-01", "soon", "2027", "FEB MAR 2027", "2027-01-01 25:00", "1 2"])
def test_text_that_is_no_date(text):
    assert read_moment(text, "YYMD", 1950) is None


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.text("0129/-:. TQZ+JANpm٣", max_size=24), st.sampled_from(["YYMD", "DMY", "YYM", "YQ", "JUL", ""]))
def test_any_text_is_a_moment_or_none(text, order):
    assert isinstance(read_moment(text, order, 1900), datetime | None)
