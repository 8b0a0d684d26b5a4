"""The short cuts for the largest and the smallest delimited files give the careful reading's rows, or give up."""

import os
import random
import re
import threading

import pytest

from agentsrv.data.connectors.text import blocks, datafile, glance, textfile
from agentsrv.data.connectors.text.one_pass import checked_by_arrow
from agentsrv.data.core.checked_reading import run_reading
from agentsrv.data.core.duckdb_session import QueryError, execute, sql_of, threads
from agentsrv.data.sources.lookup import open_source
from fexlang.errors import FexError
from tests.projects import until

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
TEXTS = ["Lyon", "Köln", "a b", "0x1", "", '"a,b"', '"a""b"', '"a\nb"', '""', '5" disk', "\ufeffa", "a\tb", "\0", "."]
ODD_TEXTS = [" a", "a ", '" a"', '"a"b', '"a" ', ' "a"', ' "a,b"', '"a', " ", "a\rb", "\udce9", "a,b", "\x1a", '"']
ODD_NUMBERS = [
    *(
        "0x1F",
        "0X1",
        "1_0",
        "5\t",
        "\t5",
        " 5 ",
        " ",
        "+5",
        "5-",
        "--5",
        "-",
        ".",
        "1.6",
        "1.005",
        "1e2",
        "1e-40",
        "1e+-1",
    ),
    *("nan", "inf", "1e999", "18446744073709551617", "9223372036854775807", "184467440737095517", '"1,000"', "5."),
    *("340282366920938463463374607431768211457", "1.0000000000000000000001", "0." + "0" * 49 + "1", "1e0x1"),
    *("+-1", "-inf", "0.07000000001", "9999999999999", "1.000", ".e1", "1d0"),
]
ODD_DATES = [
    "2021-02-29",
    "2021-04-31",
    "2021-02-30",
    "20200131",
    "2020-1-1",
    "0000-00-00",
    " 2020-01-01",
    "2020-01-01\t",
    "2020-01-01 10",
    ".",
]
ODD_DATES += ["2020-01-01 24:00:00", "2020-01-01T10:11:12Z", "2020-01-01 10:11:12.1234567", "2020-01-01 10:11:12."]
ODD_DAYS = ["29.02.2021", "31.04.2021", "1.13.2021", " 1.3.2021", "1.3.21", "1/3/2021", "2021-03-01", "02302020", "0"]
VALUES = {
    "A9": (TEXTS, ODD_TEXTS),
    "A9V": (TEXTS, ODD_TEXTS),
    "I9": (["0", "-7", "007", '"12"', "", "123456789012345678"], ODD_NUMBERS),
    "P12.2": (["1.25", "-.5", "3", "1.500", ""], ODD_NUMBERS),
    "P30.9": (["1.25", "12345678901234567890.12", ""], ODD_NUMBERS),
    "D12.2": (["1.25", "0.1", "1e300", "-3", ""], ODD_NUMBERS),
    "YYMD": (["2020-02-29", "2021-12-31", "0001-01-01", ""], ODD_DATES),
    "DMYY": (["29.02.2020", "1.3.2021", "31.12.0001", ""], ODD_DAYS),
    "MDYY": (["02292020", "12312021", ""], ODD_DAYS),
    "HYYMDm": (["2020-02-29", "2020-02-29 10:11", "2020-02-29T23:59:59.123456", ""], ODD_DATES),
}
MASTER = "FILE=F, SUFFIX=COM, DATASET=f.csv, $\nFIELD=TOWN,,A4,A4,$\nFIELD=N,,I9,A9,$\n"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(datafile, "_WORTH_ARROW", 0)
    monkeypatch.setattr(datafile, "_MOST_ARROW_THREADS", 1000)
    monkeypatch.setattr(blocks, "_BLOCK", 150)


@pytest.fixture
def hopeful(monkeypatch):
    monkeypatch.setattr(textfile, "SMALL", 0)


def with_comma(text):
    return re.sub(r"^(-?\d*)\.(\d+)$", r'"\1,\2"', text)


def random_file(chance, root, most_rows=20):
    usages = chance.choices(list(VALUES), k=chance.randint(2, 4))
    rows = [[chance.choice(VALUES[usage][0]) for usage in usages] for _ in range(chance.randint(1, most_rows))]
    row, at = chance.choice(rows), chance.randrange(len(usages))
    if chance.random() < 0.5:
        row[at] = chance.choice(VALUES[usages[at]][1])
    elif chance.random() < 0.3:
        row[:] = chance.choice([[], [" "], row[1:], [*row, ""], [""] * len(row), [" "] * len(row)])
    if commas := chance.random() < 0.2:
        rows = [[with_comma(text) if chance.random() < 0.98 else text for text in row] for row in rows]
    header, codepage, end = (
        chance.random() < 0.5,
        chance.choice(["65001", "65001", "1252"]),
        chance.choice(["\n", "\r\n"]),
    )
    rows = [[f"F{at}" for at in range(len(usages))]] * header + rows
    text = chance.choice(["", "\ufeff"]) + end.join(map(",".join, rows)) + chance.choice(["", end])
    (root / "f.csv").write_bytes(text.encode(errors="surrogateescape"))
    missing = chance.choice(["ON", "OFF"])
    fields = "".join(f"FIELD=F{at},,{usage},A40V,MISSING={missing},$\n" for at, usage in enumerate(usages))
    (root / "f.mas").write_text(f"FILE=F, SUFFIX=DFIX, DATASET=f.csv, CODEPAGE={codepage}, $\nSEGNAME=S, $\n{fields}")
    options = [f"HEADER={'YES' if header else 'NO'}", "TOTAL_ROW=KEEP", *["CDN=DOTS_COMMA"] * commas]
    options += [each for each in ("PRESERVESPACE=YES", "QUOTES=DOUBLED") if chance.random() < 0.15]
    options += ["ENCLOSURE='\"'"] * (chance.random() < 0.9)
    (root / "f.acx").write_text(f"SEGNAME=S, DELIMITER=',', {', '.join(options)}, $\n")
    return sorted(chance.sample(range(len(usages)), chance.randint(0, len(usages))))


def test_what_arrow_accepts_is_what_python_reads(desk, tmp_path):
    accepted = 0
    for seed in range(ROUNDS):
        needed = random_file(random.Random(seed), tmp_path)
        source = open_source("f", desk)
        wanted = {index: source.decoders[index] for index in needed}
        try:
            query = checked_by_arrow(source.file, source.decoders, wanted, False, desk)
            rows = query and execute(desk, query).fetchall()
        except QueryError:
            continue
        if query:
            accepted += 1
            try:
                assert rows == execute(desk, source._select_staged(needed, False)).fetchall(), seed
            except FexError as error:
                pytest.fail(f"{seed}: {error}")
    assert ROUNDS / 4 < accepted < ROUNDS * 3 / 4


def test_what_passes_at_a_glance_is_what_python_reads(desk, tmp_path):
    accepted = 0
    for seed in range(ROUNDS * 2):
        needed = random_file(random.Random(seed), tmp_path, most_rows=2)
        source = open_source("f", desk)
        if glance.is_plain(source.file, source.decoders):
            accepted += 1
            rows = execute(desk, source.select(needed, False)).fetchall()
            assert rows == execute(desk, source._select_staged(needed, False)).fetchall(), seed
    assert accepted > ROUNDS / 20


def test_a_leap_day_and_a_time_pass_at_a_glance(desk, tmp_path):
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=COM, $\nFIELD=DAY,,YYMD,A10,$\nFIELD=SEEN,,HYYMDS,A19,$\n")
    (tmp_path / "f.csv").write_text("2024-02-29,2024-02-29 10:11:12\n")
    source = open_source("f", desk)
    assert glance.is_plain(source.file, source.decoders)


def lay_out(root, last):
    (root / "f.mas").write_text(MASTER)
    (root / "f.csv").write_bytes(b"".join(b"Lyon,%d\n" % number for number in range(500)) + last)


def shown(desk, phrases):
    return desk.run(f"TABLE FILE f\n{phrases}\nON TABLE PCHOLD FORMAT COM\nEND")


def test_rows_keep_their_order_in_one_attempt(desk, tmp_path, hopeful):
    lay_out(tmp_path, b'"a\nb",500')
    queries = []

    def work():
        queries.append(open_source("f", desk).select([1], True))
        return execute(desk, queries[-1]).fetchall()

    assert run_reading(desk, work) == [(number, number + 1) for number in range(501)]
    assert ["read_csv" in query for query in queries] == [False]


def test_a_late_record_is_judged_before_the_request_selects(desk, tmp_path, hopeful):
    lay_out(tmp_path, b" Graz,7\n")
    assert shown(desk, "PRINT N\nWHERE TOWN EQ 'Graz'") == ["7"]
    lay_out(tmp_path, b"Graz,0x7\n")
    with pytest.raises(FexError, match="N: '0x7'") as caught:
        shown(desk, "COUNT TOWN\nWHERE TOWN EQ 'Lyon'")
    assert str(caught.value.places[0]) == "f.csv:501"


@pytest.mark.parametrize("worth_arrow", [0, 1 << 30])
def test_a_join_hashes_the_smaller_side_and_a_copy_uses_all_threads(desk, tmp_path, hopeful, monkeypatch, worth_arrow):
    monkeypatch.setattr(datafile, "_WORTH_ARROW", worth_arrow)
    lay_out(tmp_path, b"Graz,1\n" * 50_000)

    def plan(statement, joined):
        scan = run_reading(desk, lambda: open_source("f", desk).scan([1], joined=joined))
        return execute(desk, "EXPLAIN (FORMAT json) " + statement.format(sql_of(scan))).fetchall()[0][1]

    join = plan("FROM repeat(7, 100) seven(n) JOIN ({}) ON c1 = n", joined=True)
    assert join.index('"UNION"') < join.index('"REPEAT"')
    assert "BATCH_COPY_TO_FILE" in plan(f"COPY ({{}}) TO '{tmp_path}/out.csv'", joined=False) or threads(desk) == 1


def test_a_line_that_is_too_long_is_refused_within_a_block(desk, tmp_path, hopeful, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 5 << 20)
    lay_out(tmp_path, b"x" * 2_000_001 + b",1\n")
    with pytest.raises(FexError, match="2,000,000 characters"):
        shown(desk, "SUM N")


def test_a_bad_byte_is_found_in_a_column_that_has_no_field(desk, tmp_path, hopeful, monkeypatch):
    monkeypatch.setattr(datafile, "_WORTH_ARROW", 1 << 30)
    (tmp_path / "f.mas").write_text(MASTER.replace("COM", "COMT"))
    (tmp_path / "f.csv").write_bytes(b"town,note,n\n" + b"Lyon,a,1\n" * 500 + b"Lyon,\xe9,1\n")
    with pytest.raises(FexError, match="not UTF-8"):
        shown(desk, "SUM N BY TOWN")


def test_a_bad_line_of_json_is_found_though_no_field_is_read(desk, tmp_path, hopeful):
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=JSONL, $\nFIELD=A,a,A4,A4,$\nFIELD=B,b,A4,A4,$\n")
    (tmp_path / "f.jsonl").write_text('{"a": "x", "b": "y"}\n' * 500 + '{"a": "x", "b"')
    with pytest.raises(FexError, match="not a JSON object"):
        run_reading(desk, lambda: execute(desk, open_source("f", desk).scan([])).fetchall())


def test_a_scan_that_stops_early_leaves_no_thread(desk, tmp_path, hopeful):
    lay_out(tmp_path, b"Graz,1\n" * 5000)
    assert shown(desk, "PRINT N\nWHERE RECORDLIMIT EQ 2") == ["0", "1"]
    until(lambda: not any(thread.name.startswith("blocks") for thread in threading.enumerate()))
