import threading
import zipfile
from datetime import date
from decimal import Decimal

import pytest

from agentsrv.data.core.duckdb_session import as_query, execute
from agentsrv.data.core.relation import Column, Relation
from agentsrv.data.sources.lookup import open_source
from agentsrv.data.targets.writing import write
from agentsrv.state import FileDef
from fexlang.destinations import Destination
from fexlang.errors import FexError
from fexlang.formats import parse_format
from tests.data.requests.desk import Desk


def relation(query, *formats):
    columns = tuple(Column(f"F{index}", parse_format(each), missing=True) for index, each in enumerate(formats))
    return Relation(columns, as_query(query))


def held(desk):
    return execute(desk, open_source("hold", desk).scan()).fetchall()


def test_a_value_in_a_workbook_is_never_a_formula_a_link_or_markup(desk, tmp_path):
    texts = ["=1+1", "{=A1}", "https://example.com", "<r><t>x</t></r>"]
    write(relation(f"SELECT unnest({texts}) c0", "A20V"), Destination("HOLD", format="XLSX", dataset="x.xlsx"), desk)
    sheet = zipfile.ZipFile(tmp_path / "x.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet and b"<f " not in sheet and b"hyperlink" not in sheet
    assert held(desk) == [(text,) for text in texts]


@pytest.mark.parametrize("format", ["BINARY", "PARQUET", "ALPHA", "COM", "TAB", "CSV", "JSON", "JSONL", "XLSX"])
def test_extreme_values_come_back_as_they_went(desk, format):
    values = {
        "I20": ("9223372036854775807", 2**63 - 1),
        "I18": ("10000000000000001", 10**16 + 1),
        "P35": ("1000000000000000000000000000001", 10**30 + 1),
        "P25.4": ("-1234567890123456789.0001", Decimal("-1234567890123456789.0001")),
        "YYMD": ("DATE '1815-06-18'", date(1815, 6, 18)),
        "YYM": ("DATE '2031-02-01'", date(2031, 2, 1)),
        "YMD": ("DATE '1975-02-03'", date(1975, 2, 3)),
        "I8YYMD": ("20310131", 20310131),
        "HYYMDs": ("TIMESTAMP '2031-01-31 08:09:10.25'", None),
        "A9V": ("'é;''\\'", "é;'\\"),
    }
    query = "SELECT " + ", ".join(f"{sql} c{index}" for index, (sql, _) in enumerate(values.values()))
    assert write(relation(query, *values), Destination("HOLD", format=format), desk) == 1
    assert held(desk) == execute(desk, query).fetchall()


def test_records_that_end_in_a_sign_and_a_windows_line_end_are_read_back(desk):
    destination = Destination("HOLD", format="DFIX", delimiter=",", record_delimiter="0x7C0D0A")
    write(relation("SELECT unnest(['a', 'b']) c0, 1 c1", "A1", "I1"), destination, desk)
    assert held(desk) == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("format", ["BINARY", "PARQUET", "ALPHA", "COM", "TABT", "CSV", "JSON", "JSONL", "XLSX"])
def test_an_extract_with_no_rows_can_be_read(desk, format):
    assert write(relation("SELECT 1 c0, 'a' c1 WHERE false", "I5", "A1"), Destination("HOLD", format=format), desk) == 0
    assert held(desk) == []


@pytest.mark.parametrize("format", ["CSV", "BINARY"])
def test_many_rows_keep_their_order(desk, format):
    query = "SELECT i c0 FROM range(300000) numbers(i) ORDER BY hash(i)"
    write(relation(query, "I9"), Destination("HOLD", format=format), desk)
    assert held(desk) == execute(desk, query).fetchall()


@pytest.mark.parametrize("format", ["CSV", "PARQUET"])
def test_appends_side_by_side_lose_nothing(tmp_path, desk, format):
    def append(number):
        with Desk(tmp_path) as own:
            own.state.filedefs["HOLD"] = FileDef(f"all.{format.lower()}", append=True)
            write(relation(f"SELECT {number} c0 FROM range(50)", "I5"), Destination("HOLD", format=format), own)

    threads = [threading.Thread(target=append, args=(number,)) for number in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(execute(desk, open_source("all", desk).scan()).fetchall()) == [(n // 50,) for n in range(300)]


def test_a_failed_query_leaves_the_old_file_and_no_draft(desk, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    failing = relation("SELECT CASE WHEN i < 9999 THEN i ELSE error('no') END c0 FROM range(10000) numbers(i)", "I5")
    with pytest.raises(FexError):
        write(failing, Destination("HOLD", format="CSV", dataset="out.csv"), desk)
    assert {path.name: path.read_text() for path in tmp_path.iterdir() if path.is_file()} == {"out.csv": "old"}
