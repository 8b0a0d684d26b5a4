"""Large files take other paths than small ones: they are checked in passing, and copied into columns."""

import os
from decimal import Decimal

import pytest
from pyarrow.parquet import read_schema

from agentsrv.data.connectors.text import cache
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.read_retries import run_reading
from agentsrv.data.sources.lookup import open_source
from agentsrv.data.targets.writing import write
from fexlang.destinations import Destination
from fexlang.errors import FexError
from tests.data.requests.desk import Desk

ROWS = 40_000
ROW = b"Lyon,some remark or other,2,1.25\n"
MASTER = """FILE=F, SUFFIX=COM, DATASET=f.csv, $
FIELD=TOWN,,A4,A4,$
FIELD=NOTE,,A20,A20,$
FIELD=N,,I9,A9,$
FIELD=KG,,P12.2,A9,$
"""


def request(phrases):
    return f"TABLE FILE f\n{phrases}\nON TABLE PCHOLD FORMAT COM\nEND"


def lay_out(root, last, master=MASTER, header=b""):
    (root / "f.csv").write_bytes(header + ROW * ROWS + last)
    if master:
        (root / "f.mas").write_text(master)


def copies(root):
    return list((root / ".agentsrv/cache").glob("*.parquet"))


@pytest.fixture
def eager_copies(monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_A_COPY", 1 << 20)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (b"Graz,x,1.6,1\n", "N: '1.6'"),
        (b"Graz,x,1,1.005\n", "KG: '1.005'"),
        (b"Graz,x,1,1.00000000000000001\n", "KG: '1.00000000000000001'"),
        (b"Graz,x,1_000,1\n", "N: '1_000'"),
        (b"Graz,x,nan,1\n", "N: 'nan'"),
        (b"Graz,x,1,1,1\n", "5 items"),
        (b"Graz,\xe9,1,1\n", "not UTF-8"),
    ],
)
def test_a_late_bad_record_is_named_though_the_request_neither_selects_nor_shows_it(desk, tmp_path, last, cause):
    lay_out(tmp_path, last)
    with pytest.raises(FexError, match=cause) as caught:
        desk.run(request("COUNT TOWN\nWHERE TOWN EQ 'Lyon'"))
    assert str(caught.value.places[0]) == f"f.csv:{ROWS + 1}"
    assert desk.output == []


def test_so_is_one_in_a_file_of_fixed_widths(desk, tmp_path):
    (tmp_path / "f.txt").write_text("Lyon  12 some remark or other\n" * ROWS + "Graz 1.6 x\n")
    fields = "FIELD=TOWN,,A4,A4,$\nFIELD=N,,I9,A4,$\nFIELD=NOTE,,A21,A21,$\n"
    (tmp_path / "f.mas").write_text(f"FILE=F, SUFFIX=FIX, DATASET=f.txt, $\n{fields}")
    with pytest.raises(FexError, match=r"N: '1\.6'"):
        desk.run(request("SUM N\nWHERE TOWN EQ 'Lyon'"))


@pytest.mark.parametrize(
    ("last", "n"),
    [
        (b",,,\nGraz,x,3,1\n", 3),
        (b" Graz ,x,3,1\n", 3),
        (b"Graz,x,3-,1\r\n", -3),
        (b"Graz,x,9007199254740993,1\n", 9007199254740993),
    ],
)
def test_a_late_unusual_record_is_read_exactly(desk, tmp_path, last, n):
    lay_out(tmp_path, last)
    assert desk.run(request("SUM N KG\nBY TOWN")) == [f'"Graz",{n},1.00', f'"Lyon",{ROWS * 2},50000.00']


@pytest.mark.parametrize(("last", "cause"), [(b"Graz,x,1\n", "3 items"), (b"Graz,x,n/a,1\n", "holds 'n/a'")])
def test_a_late_fault_has_its_line_in_a_file_with_no_master(desk, tmp_path, last, cause):
    lay_out(tmp_path, last, "", b'town,note,n,kg\n\nBern,"two\nn/a lines",1,1\n')
    with pytest.raises(FexError, match=cause) as caught:
        desk.run(request("SUM N"))
    assert f"f.csv:{ROWS + 5}" in f"{caught.value.message} {' '.join(map(str, caught.value.places))}"


def test_totals_are_left_out_of_a_large_file_and_of_its_copy(desk, tmp_path, eager_copies):
    lay_out(tmp_path, b"Total,,%d,50000.00\n,,,\n" % (ROWS * 2), "", b"town,note,n,kg\n")
    assert [desk.run(request("SUM N")) for _ in range(3)] == [[str(ROWS * 2)]] * 3
    assert copies(tmp_path)


def test_a_clean_file_is_read_in_one_attempt(desk, tmp_path):
    lay_out(tmp_path, b"Graz,x,,0.07\n")
    attempts = []

    def work():
        attempts.append(1)
        return execute(desk, open_source("f", desk).scan([2, 3]).where("c2 = 0")).fetchall()

    assert run_reading(desk, work) == [(0, Decimal("0.07"))]
    assert len(attempts) == 1


def test_a_late_decimal_widens_a_column_with_no_master(desk, tmp_path):
    lay_out(tmp_path, b"Graz,x,0.5,1\n", master="", header=b"town,note,n,kg\n")
    assert desk.run(request("SUM N")) == [f"{ROWS * 2}.5"]


@pytest.mark.parametrize("master", [MASTER, ""])
def test_a_file_read_again_is_copied_and_the_copy_is_never_stale(desk, tmp_path, eager_copies, master):
    header = b"" if master else b"town,note,n,kg\n"
    for digit in "789":
        lay_out(tmp_path, f"Graz,x,{digit},1\n".encode(), master, header)
        os.utime(tmp_path / "f.csv", (1e9, 1e9))
        for _ in range(3):
            assert desk.run(request("PRINT N\nWHERE TOWN EQ 'Graz'")) == [digit]
        assert len(copies(tmp_path)) == 1


@pytest.mark.parametrize("test", ["TOWN EQ 'T7  ' AND N GT 50", "N EQ 0", "KG EQ 0.5", "N EQ 7.5"])
def test_a_copy_sorted_into_parts_gives_the_same_records_in_the_same_order(desk, tmp_path, eager_copies, test):
    towns = ["T7", '"T7 "', "", *(f"T{number}" for number in range(20))]
    rows = (f"{towns[i % 23]},remark number {i * 7919 % ROWS},{i % 101 or ''},{i % 9 / 4}\n" for i in range(ROWS))
    (tmp_path / "f.csv").write_text("".join(rows))
    (tmp_path / "f.mas").write_text(MASTER.replace("A4,A4", "A4V,A4V,MISSING=ON"))
    for phrases in ("PRINT NOTE", "SUM FST.NOTE LST.NOTE CNT.NOTE"):
        (tmp_path / "f.csv").touch()
        from_text, *from_copy = [desk.run(request(f"{phrases}\nWHERE {test}")) for _ in range(3)]
        assert from_copy == [from_text] * 2
        assert bool(from_text) == ("7.5" not in test)
        assert ["part" in read_schema(copy).names for copy in copies(tmp_path)] == [True]
    assert desk.run(request("COUNT NOTE")) == [str(ROWS)]


def test_copies_stay_within_their_room(tmp_path, eager_copies):
    (tmp_path / "agentsrv.toml").write_text("[agents]\ncache_mb = 3\n")
    with Desk(tmp_path) as desk:
        for name in "abcde":
            (tmp_path / f"{name}.csv").write_text(
                "k,v\n" + "".join(f"{os.urandom(30).hex()},1\n" for _ in range(20_000))
            )
            for _ in range(2):
                assert desk.run(f"TABLE FILE {name}\nSUM V\nON TABLE PCHOLD FORMAT COM\nEND") == ["20000"]
    assert 0 < sum(copy.stat().st_size for copy in copies(tmp_path)) <= 3 << 20


def test_a_file_with_bad_records_is_not_copied_without_them(desk, tmp_path, eager_copies):
    lay_out(tmp_path, b"Graz,x,y,1\n")
    for _ in range(3):
        assert desk.run(request("SUM N\nON TABLE ERROR LIMIT 1")) == [str(ROWS * 2)]
        assert desk.counts["&REJECTS"] == 1
    with pytest.raises(FexError, match="N: 'y'"):
        desk.run(request("SUM N"))


def test_a_small_file_rewritten_at_once_is_described_afresh(desk, tmp_path):
    for text in ["100", "1.5", "abc"] * 5:
        (tmp_path / "f.csv").write_text(f"v\n{text}\n")
        os.utime(tmp_path / "f.csv", (1e9, 1e9))
        assert desk.run(request("PRINT V"))[0].strip('"') == text


def test_a_file_that_changes_under_a_request_leaves_no_result(desk, tmp_path):
    (tmp_path / "f.csv").write_text("v\n1\n")

    def work():
        relation = open_source("f", desk).relation()
        (tmp_path / "f.csv").write_text("v\n1.6\n")
        write(relation, Destination("HOLD", format="CSV", dataset="out.csv"), desk)

    with pytest.raises(FexError, match="changed while"):
        run_reading(desk, work)
    assert not (tmp_path / "out.csv").exists()
