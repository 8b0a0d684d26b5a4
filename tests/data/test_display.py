from datetime import datetime
from decimal import ROUND_HALF_UP, Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsrv.data.expressions.display import as_variable, bare, displayed, portable
from agentsrv.data.expressions.functions.date_variable import format_moment
from tests.data.evaluation import Row


def shown(usage, value, **settings):
    row = Row(settings, F=(usage, value))
    return row.run(displayed(row.compiled("F"), row.setting))


@pytest.mark.parametrize(
    ("usage", "value", "text"),
    [
        ("D12.2", 1234567.891, "1,234,567.89"),
        ("D12.2c", 1234567.891, "1234567.89"),
        ("D8.2", -0.85, "-.85"),
        ("D8.2", 0, ".00"),
        ("D8.2", -0.001, ".00"),
        ("D8.2", 1.005, "1.01"),
        ("D8", 2.5, "3"),
        ("D25", 1e20, "100,000,000,000,000,000,000"),
        ("D8.2M", -5, "-$5.00"),
        ("D6N", 5, "$      5"),
        ("D8.2B", -5, "(5.00)"),
        ("D8.2R", -5, "5.00 CR"),
        ("D8.2-", -5, "5.00-"),
        ("D8.1%", 12.34, "12.3%"),
        ("D8.1p", 0.1234, "12.3%"),
        ("D12.3E", 12346, "1.235E+04"),
        ("D8.2S", 0, ""),
        ("I5", 0, "0"),
        ("I5L", -42, "-0042"),
        ("I6.2", 1234, "12.34"),
        ("I9C", 123456, "123,456"),
        ("I3", 1000, "***"),
        ("P20.2", "12345678901234567.25", "12345678901234567.25"),
        ("I8YYMD", 20270230, "2027/02/30"),
        ("I6MDY", 10227, "01/02/27"),
        ("I8YYMD", 0, ""),
        ("A8DMTYY", "02012027", "02 JAN 2027"),
        ("YYMD", "1900-12-31", ""),
        ("Mtr", 3, "March"),
        ("WT", 7, "SUN"),
        ("Q", 2, "Q2"),
        ("M", 3, "03"),
        ("D8.2", None, None),
        ("MtDYY", None, None),
        ("Mt", None, None),
    ],
)
def test_as_a_report_shows_it(usage, value, text):
    assert shown(usage, value) == text


def test_marks_and_the_zero_before_the_point_follow_their_settings():
    assert shown("D12.2", 1234.5, CDN="ON") == "1.234,50"
    assert shown("D12.2", 1234.5, CDN="QUOTE") == "1'234,50"
    assert shown("D12.2", 0.5, **{"CENT-ZERO": "ON"}) == "0.50"


@pytest.mark.parametrize(
    ("usage", "text"),
    [
        ("DMY", "03/08/28"),
        ("YY-M-D", "2028-08-03"),
        ("YY|M|D", "20280803"),
        ("YYBMBD", "2028 08 03"),
        ("MtrDYY", "August  3, 2028"),
        ("DMTYY", " 3 AUG, 2028"),
        ("wrMtDYY", "Thursday, Aug  3, 2028"),
        ("YYMDq", "2028 Q3"),
        ("YYJUL", "2028/216"),
        ("HYYMDS", "2028/08/03 16:05:09"),
        ("HYYMD-s", "2028-08-03 16:05:09.012"),
        ("HMDYYIa", "08/03/2028 04:05pm"),
        ("HYYMDn", "2028/08/03 16:05:09.012345000"),
        ("HHIS", "16:05:09"),
        ("H17", "20280803160509012"),
    ],
)
def test_dates_look_the_same_in_a_report_and_in_a_variable(usage, text):
    moment = datetime(2028, 8, 3, 16, 5, 9, 12345)
    assert shown(usage, moment) == format_moment(moment, usage) == text


@pytest.mark.parametrize(
    ("usage", "value", "texts"),
    [
        ("D6.2M", -0.85, ("-.85", "-0.85", "-0.85")),
        ("D6.2", 0.999, ("1.00", "1.00", "1.00")),
        ("P5.2", 1234567.5, ("1234567.50",) * 3),
        ("I2C", 12345, ("12345",) * 3),
        ("I8MDYY", 1022027, ("01022027",) * 3),
        ("DMYY", "2027-01-02", ("02012027", "2027-01-02", "02012027")),
        ("YYM", "2027-01-01", ("202701", "2027-01", "202701")),
        ("HYYMDI", "2027-01-02 03:04:05.6", ("202701020304", "2027-01-02 03:04:05.6", "2027-01-02T03:04:05.6")),
        ("A5V", "a  ", ("a  ", "a  ", "a")),
        ("I5", None, (None, None, " ")),
    ],
)
def test_in_files_and_variables(usage, value, texts):
    row = Row(F=(usage, value))
    assert tuple(row.run(spell(row.compiled("F"))) for spell in (bare, portable, as_variable)) == texts


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(-(10**12), 10**12), st.booleans())
def test_a_double_rounds_as_its_digits_read(thousandths, on_a_half):
    number = Decimal(thousandths - thousandths % 10 + 5 if on_a_half else thousandths) / 1000
    row = Row(F=("D20.2", number))
    rounded = number.quantize(Decimal("0.01"), ROUND_HALF_UP)
    assert Decimal(row.run(portable(row.compiled("F")))) == row.assigned("P15.2", "F") == rounded
