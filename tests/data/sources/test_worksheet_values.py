"""A worksheet's cells are read as the spreadsheet shows them."""

import zipfile
from decimal import Decimal

import pytest

from fexlang.errors import FexError
from tests.data.sources.test_formats import rows, workbook


@pytest.mark.parametrize("digits", ["41800000.01", "-987654321098.76", "0.0123456789", "1234567890123456", "1e23"])
def test_a_number_gains_and_loses_no_digits(desk, tmp_path, digits):
    workbook(tmp_path / "f.xlsx", [["Amount"], [float(digits)]])
    assert rows(desk) == [(Decimal(digits),)]


def test_text_keeps_the_digits_that_a_number_would_lose(desk, tmp_path):
    workbook(tmp_path / "f.xlsx", [["Text", "Number"], ["41800000.009999998", 41800000.01]])
    assert rows(desk) == [(Decimal("41800000.009999998"), Decimal("41800000.01"))]


def open_document(path, cells):
    """One column, of cells with these attributes."""
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table")
    )
    lines = "".join(f"<table:table-row><table:table-cell {cell}/></table:table-row>" for cell in cells)
    body = f'<office:spreadsheet><table:table table:name="Data">{lines}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body>{body}</office:body></office:document-content>",
        )


def test_times_and_durations_in_an_open_document_are_read(desk, tmp_path):
    spelt = {
        "PT09H30M00S": "09:30:00",
        "PT255H10M01.25S": "255:10:01.250",
        "-PT01H30M00S": "-01:30:00",
        "P1DT2H": "26:00:00",
    }
    times = [f'office:value-type="time" office:time-value="{each}"' for each in spelt]
    open_document(tmp_path / "f.ods", ['office:value-type="string" office:string-value="Worked"', *times])
    assert rows(desk) == [(each,) for each in spelt.values()]


def test_a_workbook_that_cannot_be_opened_gets_the_likely_causes(desk, tmp_path):
    (tmp_path / "f.xlsx").write_text("Farm,Kg\n")
    with pytest.raises(FexError, match="needs a password, is damaged, or is another kind of file"):
        rows(desk)


def test_no_code_page_is_advised_for_a_workbook(desk, tmp_path):
    workbook(tmp_path / "f.xlsx", [["K\0g\0"], [1]])
    with pytest.raises(FexError, match="has NUL characters"):
        rows(desk)
