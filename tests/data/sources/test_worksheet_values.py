"""A worksheet's cells are read as the spreadsheet shows them."""

from decimal import Decimal

import pytest

from tests.data.sources.test_formats import rows, workbook


@pytest.mark.parametrize("digits", ["41800000.01", "-987654321098.76", "0.0123456789", "1234567890123456", "1e23"])
def test_a_number_gains_and_loses_no_digits(desk, tmp_path, digits):
    workbook(tmp_path / "f.xlsx", [["Amount"], [float(digits)]])
    assert rows(desk) == [(Decimal(digits),)]


def test_text_keeps_the_digits_that_a_number_would_lose(desk, tmp_path):
    workbook(tmp_path / "f.xlsx", [["Text", "Number"], ["41800000.009999998", 41800000.01]])
    assert rows(desk) == [(Decimal("41800000.009999998"), Decimal("41800000.01"))]
