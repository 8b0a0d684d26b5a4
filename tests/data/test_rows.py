import os

from msgspec import structs

from agentsrv.data import rows
from agentsrv.data.connectors.holds import row_count
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.sources.lookup import open_source
from agentsrv.data.targets.writing import csv_of


def read(hold, desk, **options):
    return list(rows.read_rows(hold, desk, **options))


def test_text_rows_are_typed_and_read_as_variables_hold_them(desk):
    written = [("007", "1.5", "2031-01-31", "2031-01-31 08:09:10", "01/02/2031"), ("a\nb ", "2.25", " ", "", "")]
    hold = rows.hold_rows(["code", "kg", "day", "at", "in doubt"], iter(written), desk)
    assert rows.field_names(hold) == ("CODE", "KG", "DAY", "AT", "IN_DOUBT")
    assert read(hold, desk) == [
        ("007", "1.50", "20310131", "2031-01-31T08:09:10", "01/02/2031"),
        ("a\nb", "2.25", " ", " ", " "),
    ]


def test_rows_with_no_values_are_kept(desk):
    assert read(rows.hold_rows(["a"], [("",), ("x",), ("",)], desk), desk) == [(" ",), ("x",), (" ",)]
    assert row_count(rows.hold_rows(["a", "b"], [], desk), desk) == 0


def test_chosen_rows_are_read_in_order_up_to_the_end(desk):
    hold = rows.hold_rows(["n"], ((str(n),) for n in range(6000)), desk)
    numbers = [*range(300), *range(300, 5999, 7), 5999]
    assert list(rows.read_rows_at(hold, desk, [*numbers, 6000])) == [(str(n),) for n in numbers]
    assert list(rows.read_rows_at(structs.replace(hold, rows=(100, 256)), desk, [0, 9])) == [("100",), ("109",)]


def test_reading_goes_on_across_batches_and_stays_within_a_slice(desk):
    hold = rows.hold_rows(["n"], ((str(n),) for n in range(6000)), desk)
    assert read(hold, desk, start=5) == [(str(n),) for n in range(5, 6000)]
    part = structs.replace(hold, rows=(100, 256))
    assert row_count(part, desk) == 256
    assert read(part, desk, start=250) == [(str(n),) for n in range(350, 356)]
    assert len(read(part, desk)) == 256
    desk.keep("INROWS", part)
    assert execute(desk, open_source("inrows", desk).scan()).fetchall() == [(n,) for n in range(100, 356)]


def test_concatenation_goes_by_name_and_widens(desk):
    one = rows.hold_rows(["n", "code"], [("1", "5")], desk)
    other = rows.hold_rows(["code", "n", "more"], [("x7", "0.25", "y")], desk)
    assert read(rows.concatenate([one, other], desk), desk) == [("1.00", "5", " "), ("0.25", "x7", "y")]


def test_more_holds_than_one_query_takes_stay_in_order(desk):
    hold = rows.hold_rows(["n"], [("1",), ("2",)], desk)
    second = structs.replace(hold, rows=(1, 1))
    assert read(rows.concatenate([hold] * 450 + [second], desk), desk) == [("1",), ("2",)] * 450 + [("2",)]


def test_extend_pairs_chosen_rows_with_the_extra_ones(desk):
    hold = rows.hold_rows(["k"], [("a",), ("b",), ("c",)], desk)
    extended = rows.extend(hold, iter([2, 0]), rows.hold_rows(["n"], [("1",), ("2",)], desk), desk)
    assert csv_of(extended, desk).read_text() == "K,N\nc,1\na,2\n"


def test_a_pipe_is_recognised_without_being_opened(desk, tmp_path):
    os.mkfifo(tmp_path / "feed.csv")
    (tmp_path / "plain.csv").write_text("a\n")
    assert [rows.pipe_of(name, desk) for name in ("feed", "plain", "none")] == [str(tmp_path / "feed.csv"), None, None]
