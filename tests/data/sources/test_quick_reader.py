"""The quick reader gives the careful reader's rows, or gives up."""

import itertools
import json
import os
import random
import re
import threading
from functools import partial

import pytest

from agentsrv.data.connectors.text import cache, quick
from agentsrv.data.connectors.text import source as text_source
from agentsrv.data.connectors.text.quick import blocks, cutting
from agentsrv.data.core.duckdb_session import execute, sql_of, threads
from agentsrv.data.core.read_retries import run_reading
from agentsrv.data.sources.lookup import open_source
from fexlang.errors import FexError
from tests.projects import until

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "120"))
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
    monkeypatch.setattr(quick, "LEAST_BYTES", 0)
    monkeypatch.setattr(text_source, "SMALL", 0)
    monkeypatch.setattr(blocks, "_BLOCK", 150)


def with_comma(text):
    return re.sub(r"^(-?\d*)\.(\d+)$", r'"\1,\2"', text)


def random_rows(chance):
    usages = chance.choices(list(VALUES), k=chance.choice([1, 2, 2, 3, 3, 4]))
    rows = [[chance.choice(VALUES[usage][0]) for usage in usages] for _ in range(chance.randint(1, 20))]
    row, at = chance.choice(rows), chance.randrange(len(usages))
    if chance.random() < 0.5:
        row[at] = chance.choice(VALUES[usages[at]][1])
    elif chance.random() < 0.5:
        row[:] = chance.choice([[], [" "], row[1:], [*row, ""], [""] * len(row), [" "] * len(row)])
    return usages, rows


def save(chance, root, lines, suffix, fields, options=()):
    """`fields` are each one's alias, USAGE and ACTUAL."""
    end, codepage = chance.choice(["\n", "\r\n"]), chance.choice(["65001", "65001", "1252"])
    text = chance.choice(["", "\ufeff"]) + end.join(lines) + chance.choice(["", end, end * 2])
    (root / "f.txt").write_bytes(text.encode(errors="surrogateescape"))
    missing = chance.choice(["ON", "OFF"])
    declared = "".join(f"FIELD=F{at},{','.join(each)},MISSING={missing},$\n" for at, each in enumerate(fields))
    (root / "f.mas").write_text(f"FILE=F,SUFFIX={suffix},DATASET=f.txt,CODEPAGE={codepage},$\nSEGNAME=S,$\n{declared}")
    (root / "f.acx").write_text(f"SEGNAME=S, {', '.join(['TOTAL_ROW=KEEP', *options])}, $\n")


def delimited_file(chance, root, suffix="DFIX", alias=lambda at: ""):
    usages, rows = random_rows(chance)
    if commas := chance.random() < 0.2:
        rows = [[with_comma(text) if chance.random() < 0.98 else text for text in row] for row in rows]
    header, delimiter = chance.random() < 0.5, chance.choice([",", ",", ",", ";", "||", " ", "\t"])
    rows = [[f"F{at}" for at in range(len(usages))]] * header + rows
    last = delimiter * (chance.random() < 0.1)
    options = [f"DELIMITER='{delimiter}'".replace("'\t'", "TAB"), f"HEADER={'YES' if header else 'NO'}"]
    options += ["CDN=DOTS_COMMA"] * commas + ["ENCLOSURE='\"'"] * (chance.random() < 0.9)
    options += [each for each in ("PRESERVESPACE=YES", "QUOTES=DOUBLED", "BARE_LINES=YES") if chance.random() < 0.15]
    fields = [(alias(at), usage, "A40V") for at, usage in enumerate(usages)]
    if suffix == "LINES":
        fields += [(each, "A9V", "A9V") for each in ("LINE", "COLUMNS_3", "COLUMNS_2_6") if chance.random() < 0.4]
    save(chance, root, [delimiter.join(row) + last for row in rows], suffix, fields, options)


def lines_file(chance, root):
    delimited_file(chance, root, "LINES", lambda at: f"ITEM_{at + 1}")


def fixed_file(chance, root):
    usages, rows = random_rows(chance)
    counted = [usage == "A9V" and chance.random() < 0.5 for usage in usages]

    def padded(text, is_counted):
        text = text.replace("\n", "").strip('"')
        return f"{len(text):06}{text:28}" if is_counted else chance.choice([text.ljust, text.rjust])(28)

    lines = ["".join(map(padded, row, [*counted, False])) for row in rows]
    lines = [chance.choice([line] * 20 + [line.rstrip(), line + "  "]) for line in lines]
    fields = [("", usage, "A28W" if is_counted else "A28") for usage, is_counted in zip(usages, counted, strict=True)]
    save(chance, root, lines, "FIX", fields)


def json_file(chance, root):
    usages, rows = random_rows(chance)

    def spelt(text):
        return text if re.fullmatch(r"-?[1-9]\d*(\.\d+)?(e\d+)?", text) else json.dumps(text) if text else "null"

    lines = ["{" + ", ".join(f'"F{at}": {spelt(text)}' for at, text in enumerate(row)) + "}" for row in rows]
    save(chance, root, lines, "JSONL", [(f"F{at}", usage, "A40V") for at, usage in enumerate(usages)])


def rows_or_fault(desk, select):
    try:
        query = select()
        return query and execute(desk, query).fetchall()
    except FexError as error:
        return error


@pytest.mark.parametrize("make", [delimited_file, lines_file, fixed_file, json_file])
def test_what_the_quick_reader_gives_is_what_the_careful_one_gives(desk, tmp_path, make):
    accepted = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        make(chance, tmp_path)
        cache._facts.clear()
        try:
            source = open_source("f", desk)
        except FexError:  # for its header
            continue
        needed = sorted(chance.sample(range(len(source.columns)), chance.randint(0, len(source.columns))))
        file, wanted = source.file, {index: source.decoders[index] for index in needed}
        read = partial(quick.values, file.version, file.layout, source.decoders, wanted, desk, casts=seed % 4 > 0)
        if isinstance(rows := rows_or_fault(desk, read), list):
            accepted += 1
            assert rows == rows_or_fault(desk, partial(source.select_carefully, needed, False)), seed
    assert ROUNDS / 5 < accepted < ROUNDS * 0.9


@pytest.mark.parametrize(
    "lines",
    [
        ['"Lyon ",1', '" Graz",2', '"a,""b""",3'],
        ["Lyon , 1", " Graz,2 "],
        ["Lyon,1,", "Graz,2,"],
        ["Lyon,1", ",", "Graz,"],
        ['"a\nb",1'],
        ['5" disk,1', '"a,b",2'],
    ],
    ids=["blanks in quotes", "blanks round items", "a spare item", "an empty row", "two lines", "inches"],
)
def test_common_oddities_are_cut_by_arrow(desk, tmp_path, monkeypatch, lines):
    (tmp_path / "f.mas").write_text(MASTER)
    (tmp_path / "f.csv").write_text("\n".join(lines) + "\n")
    source = open_source("f", desk)
    monkeypatch.delattr(cutting, "_by_layout")
    rows = execute(desk, source.select_quickly([0, 1], False)).fetchall()
    assert rows == execute(desk, source.select_carefully([0, 1], False)).fetchall()


def test_quotes_in_pairs_are_regular():
    texts = (b"\n" + bytes(signs) for size in range(1, 7) for signs in itertools.product(b'",a\n', repeat=size))
    paired = {text for text in texts if b'"' in text and cutting._has_paired_quotes(memoryview(text), ",", '"')}
    assert all(cutting._has_regular_quotes(memoryview(text), ",", '"', padding=True) for text in paired)
    assert {b'\n"a",a', b'\na,"\n"', b'\n"a""a"', b'\n"",""\n'} <= paired


def test_a_small_file_of_plain_values_gives_what_the_full_decoding_gives(desk, tmp_path, monkeypatch):
    for seed in range(ROUNDS // 2):
        delimited_file(random.Random(seed), tmp_path)
        outcomes = []
        for least_bytes in (0, 1 << 30):
            monkeypatch.setattr(quick, "LEAST_BYTES", least_bytes)
            outcomes.append(str(rows_or_fault(desk, lambda: open_source("f", desk).select_carefully([0], False))))
        assert outcomes[0] == outcomes[1], seed


def lay_out(root, last):
    (root / "f.mas").write_text(MASTER)
    (root / "f.csv").write_bytes(b"".join(b"Lyon,%d\n" % number for number in range(500)) + last)


def shown(desk, phrases):
    return desk.run(f"TABLE FILE f\n{phrases}\nON TABLE PCHOLD FORMAT COM\nEND")


def test_rows_keep_their_order_in_one_attempt(desk, tmp_path):
    lay_out(tmp_path, b'"a\nb",500')
    queries = []

    def work():
        queries.append(open_source("f", desk).select([1], True))
        return execute(desk, queries[-1]).fetchall()

    assert run_reading(desk, work) == [(number, number + 1) for number in range(501)]
    assert ["read_csv" in query for query in queries] == [False]


def test_a_late_record_is_judged_before_the_request_selects(desk, tmp_path):
    lay_out(tmp_path, b" Graz,7\n")
    assert shown(desk, "PRINT N\nWHERE TOWN EQ 'Graz'") == ["7"]
    lay_out(tmp_path, b"Graz,0x7\n")
    with pytest.raises(FexError, match="N: '0x7'") as caught:
        shown(desk, "COUNT TOWN\nWHERE TOWN EQ 'Lyon'")
    assert str(caught.value.places[0]) == "f.csv:501"


def test_a_join_hashes_the_smaller_side_and_a_copy_uses_all_threads(desk, tmp_path):
    lay_out(tmp_path, b"Graz,1\n" * 50_000)

    def plan(statement, joined):
        scan = run_reading(desk, lambda: open_source("f", desk).scan([1], joined=joined))
        return execute(desk, "EXPLAIN (FORMAT json) " + statement.format(sql_of(scan))).fetchall()[0][1]

    join = plan("FROM repeat(7, 100) seven(n) JOIN ({}) ON c1 = n", joined=True)
    assert join.index('"UNION"') < join.index('"REPEAT"')
    assert "BATCH_COPY_TO_FILE" in plan(f"COPY ({{}}) TO '{tmp_path}/out.csv'", joined=False) or threads(desk) == 1


def test_a_line_that_is_too_long_is_refused_within_a_block(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 5 << 20)
    lay_out(tmp_path, b"x" * 2_000_001 + b",1\n")
    with pytest.raises(FexError, match="2,000,000 characters"):
        shown(desk, "SUM N")


def test_a_bad_byte_is_found_in_a_column_that_has_no_field(desk, tmp_path):
    (tmp_path / "f.mas").write_text(MASTER.replace("COM", "COMT"))
    (tmp_path / "f.csv").write_bytes(b"town,note,n\n" + b"Lyon,a,1\n" * 500 + b"Lyon,\xe9,1\n")
    with pytest.raises(FexError, match="not UTF-8"):
        shown(desk, "SUM N BY TOWN")


def test_a_bad_line_of_json_is_found_though_no_field_is_read(desk, tmp_path):
    (tmp_path / "f.mas").write_text("FILE=F, SUFFIX=JSONL, $\nFIELD=A,a,A4,A4,$\nFIELD=B,b,A4,A4,$\n")
    (tmp_path / "f.jsonl").write_text('{"a": "x", "b": "y"}\n' * 500 + '{"a": "x", "b"')
    with pytest.raises(FexError, match="not a JSON object"):
        run_reading(desk, lambda: execute(desk, open_source("f", desk).scan([])).fetchall())


def test_a_scan_that_stops_early_leaves_no_thread(desk, tmp_path):
    lay_out(tmp_path, b"Graz,1\n" * 5000)
    assert shown(desk, "PRINT N\nWHERE RECORDLIMIT EQ 2") == ["0", "1"]
    until(lambda: not any(thread.name.startswith("blocks") for thread in threading.enumerate()))


def test_a_late_spelling_that_arrow_refuses_needs_no_careful_reading(desk, tmp_path, monkeypatch):
    lay_out(tmp_path, b"Graz,5-\n")
    monkeypatch.delattr(text_source.TextSource, "select_carefully")
    assert shown(desk, "SUM N") == [str(sum(range(500)) - 5)]
