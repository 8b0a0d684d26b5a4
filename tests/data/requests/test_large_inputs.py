"""What only shows on many rows: spilling, and order under several threads."""

import duckdb
import pytest

from agentsrv.state import FileDef
from tests.data.requests.desk import Desk


def held(folder, text):
    with Desk(folder) as desk:
        desk.state.filedefs["OUT"] = FileDef("out.csv")
        desk.run(f"{text}\nON TABLE HOLD AS out FORMAT CSV\nEND")
    return desk.counts


def is_extract_of(folder, query):
    duckdb.execute(f"COPY ({query}) TO '{folder}/wanted.csv'")
    found, wanted = ((folder / name).read_bytes().partition(b"\n")[2] for name in ("out.csv", "wanted.csv"))
    return found == wanted


def test_a_sort_of_a_file_larger_than_the_memory_limit_finishes(tmp_path):
    (tmp_path / "agentsrv.toml").write_text("[agents]\nmemory_mb = 64\n")
    rows = "SELECT 'k' || hash(i) % 1000 AS K, i AS N, repeat(md5(i::VARCHAR), 6) AS FILL FROM range(500000) numbers(i)"
    duckdb.execute(f"COPY ({rows}) TO '{tmp_path}/big.csv'")
    assert (tmp_path / "big.csv").stat().st_size > 90 * 2**20

    counts = held(tmp_path, "TABLE FILE big\nPRINT N FILL\nBY K")

    assert counts["&LINES"] == 500_000
    assert is_extract_of(tmp_path, f"{rows} ORDER BY K, N")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    duckdb.execute(f"COPY (SELECT i AS N, i % 1000 AS K FROM range(400000) numbers(i)) TO '{folder}/big.parquet'")
    duckdb.execute(f"COPY (SELECT i % 500 AS C, i AS V FROM range(300000) numbers(i)) TO '{folder}/more.parquet'")
    return folder


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "JOIN K IN big TO C IN more\nTABLE FILE big\nPRINT N V",
            "SELECT i, if(i % 1000 < 500, i % 1000, NULL) FROM range(400000) numbers(i)",
        ),
        (
            "TABLE FILE big\nPRINT N\nWHERE K IN FILE more",
            "SELECT i FROM range(400000) numbers(i) WHERE i % 1000 < 500",
        ),
        (
            "TABLE FILE big\nSUM FST.N LST.N AS L\nBY K\nON TABLE SET ASNAMES ON",
            "SELECT i, i, i + 399000 FROM range(1000) numbers(i)",
        ),
        (
            "DEFINE FILE big\nSEQ/I9 = SEQ + 1;\nGAP/I9 = N - LAST N;\nEND\nTABLE FILE big\nPRINT SEQ GAP",
            "SELECT i + 1, least(i, 1) FROM range(400000) numbers(i)",
        ),
        ("TABLE FILE big\nPRINT N\nMORE\nFILE big", "SELECT i % 400000 FROM range(800000) numbers(i)"),
    ],
    ids=["join", "in file", "first and last", "previous row", "more"],
)
def test_the_read_order_holds(folder, text, wanted):
    held(folder, text)
    assert is_extract_of(folder, wanted)


def test_a_sum_of_floats_does_not_depend_on_their_order(tmp_path):
    """Added one by one, the small values after the large one would be lost."""
    for large in (0, 200_000, 399_999):
        rows = f"SELECT if(i = {large}, 2 ** 53, 1)::DOUBLE AS X FROM range(400001) numbers(i)"
        duckdb.execute(f"COPY ({rows}) TO '{tmp_path}/f{large}.parquet'")
        held(tmp_path, f"TABLE FILE f{large}\nSUM X COMPUTE REST/D12 = X - {2**53};")
        assert (tmp_path / "out.csv").read_text().endswith(",400000\n")
