"""A file of one row is a header with no records, unless that row could be a record."""

import pytest

from fexlang.errors import FexError
from tests.data.sources.test_formats import rows


@pytest.mark.parametrize("row", ["7,Alder", "Alder,2031-08-31", "0.5"])
def test_a_lone_row_with_a_number_or_a_date_is_in_doubt(desk, tmp_path, row):
    (tmp_path / "f.csv").write_text(f"{row}\n")
    with pytest.raises(FexError, match="could be the header or a record"):
        rows(desk)


@pytest.mark.parametrize(("setting", "records"), [("NONE", [(7, "Alder")]), ("1", [])])
def test_the_setting_settles_it(desk, tmp_path, setting, records):
    (tmp_path / "f.csv").write_text("7,Alder\n")
    desk.state.settings["HEADER_ROW"] = setting
    assert rows(desk) == records


def test_a_lone_row_of_words_and_years_is_a_header(desk, tmp_path):
    (tmp_path / "f.csv").write_text("Farm,2030,2031\n")
    assert rows(desk) == []
