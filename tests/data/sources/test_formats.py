"""Files that cannot be written as the text of a case: other encodings, workbooks, Parquet and pipes."""

import csv
import os
import threading
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.sources.lookup import open_source
from fexlang.errors import Code, FexError


def rows(desk, name="f"):
    return execute(desk, open_source(name, desk).scan()).fetchall()


@pytest.mark.parametrize(
    ("codepage", "encoding"), [(1252, "cp1252"), (28591, "latin-1"), ("UTF-16", "utf-16"), (37, "cp037")]
)
def test_a_codepage_is_honoured(desk, tmp_path, codepage, encoding):
    (tmp_path / "f.csv").write_bytes("Köln,1\n".encode(encoding))
    (tmp_path / "f.mas").write_text(f"FILE=F, SUFFIX=COM, CODEPAGE={codepage},$\nFIELD=A,,A4,A4,$\nFIELD=N,,I2,A2,$")
    assert rows(desk) == [("Köln", 1)]


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 3), ("utf-16", 1), ("utf-16-le", 1)])
def test_an_unknown_encoding_is_named_with_the_way_to_settle_it(desk, tmp_path, encoding, line):
    (tmp_path / "f.csv").write_bytes("a,b\nx,1\nKöln,2\n".encode(encoding))
    with pytest.raises(FexError, match="CODEPAGE") as caught:
        rows(desk)
    assert str(caught.value.places[0]) == f"f.csv:{line}"


@pytest.mark.parametrize(
    ("name", "content", "master", "line"),
    [
        ("f.csv", "a,n\nBern,1\nKöln,2\n", "", 3),
        ("f.jsonl", '{"a": "Bern"}\n{"a": "Köln"}\n', "", 2),
        ("f.csv", "Bern,1\nKöln,2\n", "SUFFIX=COM,$\nFIELD=A,,A4,A4,$\nFIELD=N,,I2,A2,$", 2),
    ],
)
def test_a_record_in_another_encoding_is_a_bad_record(desk, tmp_path, name, content, master, line):
    (tmp_path / name).write_bytes(content.encode("cp1252"))
    if master:
        (tmp_path / "f.mas").write_text(f"FILE=F, {master}")
    with pytest.raises(FexError, match=r"not UTF-8 text.*CODEPAGE") as caught:
        desk.run("TABLE FILE f\nPRINT A\nEND")
    assert str(caught.value.places[0]) == f"{name}:{line}"
    desk.run("TABLE FILE f\nPRINT A\nON TABLE ERROR LIMIT 1\nON TABLE HOLD AS kept\nEND")
    assert rows(desk, "kept") == [("Bern",)]


@pytest.mark.parametrize("top", [b"Report\n\n", b"\n", b"Report\r"])
def test_a_title_may_have_another_line_end_than_the_rows(desk, tmp_path, top):
    (tmp_path / "f.csv").write_bytes(top + b"town,n\r\nBern,1\r\nGraz,2\r\n")
    assert rows(desk) == [("Bern", 1), ("Graz", 2)]


def test_a_blank_may_follow_a_number_in_quotes(desk, tmp_path):
    (tmp_path / "f.csv").write_text('town,n\n"Bern","1" \n"Graz","" \n')
    assert rows(desk) == [("Bern", 1), ("Graz", None)]


def test_a_tab_or_a_line_end_may_stand_beside_a_number(desk, tmp_path):
    (tmp_path / "f.csv").write_text('Bern,1\t\nGraz,"2\n"\n')
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=COM,$\nFIELD=A,,A4,A4,$\nFIELD=N,,I2,A2,$")
    assert rows(desk) == [("Bern", 1), ("Graz", 2)]


def test_json_may_have_a_codepage_too(desk, tmp_path):
    (tmp_path / "f.jsonl").write_bytes('{"a": "5 €"}'.encode("cp1252"))
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=JSONL, CODEPAGE=1252,$\nFIELD=A,a,A4,A4,$")
    assert rows(desk) == [("5 €",)]


def workbook(path, cells):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet("Data")
        for number, row in enumerate(cells):
            sheet.write_row(number, 0, row)
        return sheet


def test_a_workbook_keeps_its_digits_and_dates_below_a_title(desk, tmp_path):
    cells = [["Title"], [], ["code", "x", "day"], ["007", 0.1234567890123, date(2031, 1, 31)], [], [12, 2, None]]
    workbook(tmp_path / "f.xlsx", cells)
    assert rows(desk) == [("007", Decimal("0.1234567890123"), date(2031, 1, 31)), ("12", 2, None)]


def test_a_spreadsheet_error_is_a_bad_value_and_not_a_missing_one(desk, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "f.xlsx") as book:
        book.add_worksheet()
        sheet = book.add_worksheet("Data")
        sheet.write_column(0, 0, ["n", 1])
        sheet.write_formula(2, 0, "=1/0", None, "#DIV/0!")
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=DIREXCEL,$\nFIELD=N,,I5,A5,MISSING=ON,$")
    (tmp_path / "f.acx").write_text("SEGNAME=F, WORKSHEET=data, HROWS=1,$")
    with pytest.raises(FexError, match="N: '#DIV/0!'") as caught:
        rows(desk)
    assert str(caught.value.places[0]) == "f.xlsx:3"


@pytest.mark.parametrize("name", ["f.xlsx", "f.parquet", "f.jsonl"])
@pytest.mark.parametrize("content", [b"", b"PAR1 but not really\xff"])
def test_a_damaged_file_is_named(desk, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FexError) as caught:
        rows(desk)
    assert caught.value.places[0].file == name


def test_parquet_of_other_programs_is_described(desk, tmp_path):
    values = "0.1::FLOAT f, true b, TIMESTAMPTZ '2031-01-31 10:00:00+02' t, [1, 2] l, 1.25::DECIMAL(20, 2) \"a b\""
    duckdb.connect().execute(f"COPY (SELECT {values}) TO '{tmp_path}/f.parquet'")
    assert [column.name for column in open_source("f", desk).columns] == ["F", "B", "T", "L", "A_B"]
    assert rows(desk) == [(0.1, 1, datetime(2031, 1, 31, 8), "[1,2]", Decimal("1.25"))]


@pytest.mark.parametrize(("value", "decimals"), [("7", 1), ("-1.15", 2), ("0.1 + 0.2::DOUBLE", 17), ("2.5e-7", 8)])
def test_a_double_in_parquet_shows_all_its_decimals(desk, tmp_path, value, decimals):
    duckdb.connect().execute(f"COPY (SELECT CAST({value} AS DOUBLE) n) TO '{tmp_path}/f.parquet'")
    assert open_source("f", desk).columns[0].format.decimals == decimals


def test_parquet_is_never_rounded_to_suit_a_master(desk, tmp_path):
    duckdb.connect().execute(f"COPY (SELECT 'x' a, 1.6 n) TO '{tmp_path}/f.parquet'")
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=PARQUET,$\nFIELD=N,,I5,$")
    with pytest.raises(FexError, match=r"N holds 1\.6") as caught:
        rows(desk)
    assert caught.value.code == Code.RECORD_UNREADABLE


def test_a_request_reads_a_pipe_once(desk, tmp_path):
    os.mkfifo(tmp_path / "f.csv")
    writer = threading.Thread(target=(tmp_path / "f.csv").write_text, args=("n\n1\n2\n",), daemon=True)
    writer.start()
    assert desk.run("TABLE FILE f\nSUM N\nON TABLE PCHOLD FORMAT COM\nEND") == ["3"]


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(*[st.text('ab ,;"\n\r#\\é', max_size=5)] * 2), max_size=5),
    st.sampled_from(["\n", "\r\n"]),
    st.booleans(),
)
def test_both_readers_agree_with_the_csv_module(desk, tmp_path, written, line_end, irregular):
    with open(tmp_path / "f.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator=line_end).writerows(written)
        file.write("  \n" * irregular)
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=COM,$\nFIELD=A,,A9V,A9V,$\nFIELD=B,,A9V,A9V,$")
    (tmp_path / "f.acx").write_text("SEGNAME=F, EMPTY_ROWS=KEEP,$")
    assert rows(desk) == written


def test_a_cover_sheet_and_a_row_of_totals_are_pointed_out(project):
    with xlsxwriter.Workbook(project.root / "book.xlsx") as book:
        book.add_worksheet("Cover").write_row(0, 0, ["Stock"])
        sheet = book.add_worksheet("Data")
        for number, row in enumerate([["Shop", "Town", "N"], ["a", "x", 1], ["b", "y", 2], ["Total", None, 3]]):
            sheet.write_row(number, 0, row)
    request = "TABLE FILE book\nSUM N\nON TABLE PCHOLD FORMAT CSV\nEND\n"
    assert "WORKSHEET 'Data'" in project.run(request).stderr
    assert project.run(f"CREATE SYNONYM book FOR 'book.xlsx' WORKSHEET 'Data'\nEND\n{request}").lines == ["N", "3"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"ID,TOWN\n1,K\xf6ln\n2,Z\xfcrich\n", "CODEPAGE"),
        (b'ID,NOTE\n1,"' + b"x" * 2_000_001 + b'"\n', "2,000,000 characters at most"),
    ],
    ids=["Latin-1", "too long"],
)
def test_a_file_with_no_readable_record_fails_at_the_first(desk, tmp_path, content, words):
    (tmp_path / "f.csv").write_bytes(content)
    with pytest.raises(FexError, match=words) as raised:
        desk.run("TABLE FILE f\nPRINT *\nEND")
    assert raised.value.places[0].line == 2


def test_lists_and_records_in_parquet_are_json(desk, tmp_path):
    query = "SELECT ['rope', NULL] AS a, {'n': 1, 'at': 'it''s'} AS b, MAP {'k': 2} AS c, [1.5] AS d"
    duckdb.connect().execute(f"COPY ({query}) TO '{tmp_path}/f.parquet'")
    assert rows(desk) == [('["rope",null]', '{"n":1,"at":"it\'s"}', '{"k":2}', "[1.5]")]


def test_a_parquet_column_may_have_the_name_of_the_row_number(desk, tmp_path):
    query = "FROM (VALUES (5, 1), (3, 3), (3, 2)) t(file_row_number, x)"
    duckdb.connect().execute(f"COPY ({query}) TO '{tmp_path}/f.parquet'")
    lines = desk.run("TABLE FILE f\nPRINT X\nBY FILE_ROW_NUMBER\nON TABLE PCHOLD FORMAT CSV\nEND")
    assert lines[1:] == ["3,3", "3,2", "5,1"]


def test_a_text_cell_that_ends_like_a_date_is_kept(desk, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "f.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["NOTE", "Closed at 00:00:00"])
    assert rows(desk) == [("Closed at 00:00:00",)]


@pytest.mark.parametrize("end", ["\n(40000 rows affected)\n", "Total,,799980000\n,,\nSource: the ledger,,\n"])
def test_a_large_file_ends_above_its_notes(desk, tmp_path, end):
    (tmp_path / "f.csv").write_text("LOT,KIND,KG\n" + "".join(f"L{n},crate,{n}\n" for n in range(40_000)) + end)
    assert desk.run("TABLE FILE f\nSUM KG CNT.LOT\nON TABLE PCHOLD FORMAT CSV\nEND")[1:] == ["799980000,40000"]


def test_a_worksheet_ends_above_its_notes(desk, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "f.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("Lot", "Kg"), (1, 5), (2, 7), (), ("Source: the ledger",)]):
            sheet.write_row(number, 0, row)
    assert rows(desk) == [(1, 5), (2, 7)]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}], ids=["1900", "1904"])
def test_times_and_durations_in_a_worksheet_get_no_date(desk, tmp_path, options):
    with xlsxwriter.Workbook(tmp_path / "f.xlsx", options) as book:
        sheet = book.add_worksheet()
        long, clock, day = (book.add_format({"num_format": each}) for each in ("[h]:mm", "hh:mm", "yyyy-mm-dd"))
        sheet.write_row(1, 1, ["WORKED", "START", "BORN"])
        for row, (hours, start) in enumerate([(25, 9.5), (-1.5, 0), (48, 23)], 2):
            sheet.write(row, 1, hours / 24, long)
            sheet.write(row, 2, start / 24, clock)
            sheet.write_datetime(row, 3, date(1905, 1, 3), day)
    born = date(1905, 1, 3)
    assert rows(desk) == [
        ("25:00:00", "09:30:00", born),
        ("-01:30:00", "00:00:00", born),
        ("48:00:00", "23:00:00", born),
    ]
    fields = "FIELD=WORKED,,A9,$\nFIELD=START,,HHIS,$\nFIELD=BORN,,YYMD,$"
    (tmp_path / "m.mas").write_text(f"FILENAME=M, SUFFIX=EXCEL, DATASET=f.xlsx, $\nSEGNAME=M, $\n{fields}\n")
    assert [row[1].hour for row in rows(desk, "m")] == [9, 0, 23]
