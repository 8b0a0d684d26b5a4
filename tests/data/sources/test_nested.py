"""Nested records in files that are large enough for the quick reader, and in Parquet."""

import json
import os
import random
from decimal import Decimal
from functools import partial
from xml.etree import ElementTree

import pyarrow as pa
import pytest
from pyarrow import parquet

from agentsrv.data.connectors.formats import json_segments
from agentsrv.data.connectors.text import quick
from fexlang.errors import FexError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "10"))


def orders(count):
    chance = random.Random(count)

    def line():
        return {"qty": chance.randrange(99), "sizes": [chance.randrange(9) for _ in range(chance.randrange(3))]}

    return [
        {"id": at, "to": {"zip": at % 7}, "lines": [line() for _ in range(chance.randrange(4))]} for at in range(count)
    ]


def as_xml(name, value):
    if isinstance(value, list):
        return "".join(as_xml(name, each) for each in value)
    return f"<{name}>{''.join(map(as_xml, value, value.values())) if isinstance(value, dict) else value}</{name}>"


WRITERS = {
    "jsonl": lambda path, rows: path.write_text("".join(f"{json.dumps(row)}\n" for row in rows)),
    "json": lambda path, rows: path.write_text(json.dumps(rows, indent=1)),
    "xml": lambda path, rows: path.write_text(as_xml("all", {"order": rows})),
    "parquet": lambda path, rows: parquet.write_table(pa.Table.from_pylist(rows), path, row_group_size=500),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_each_value_stays_with_its_parents(project, ending):
    rows = orders(3000)
    WRITERS[ending](project.root / f"o.{ending}", rows)
    create = f"CREATE SYNONYM o FOR 'o.{ending}' RECORDS '{'all.order' if ending == 'xml' else '.'}'\n"
    ran = project.run(create + "TABLE FILE o\nPRINT ID TO_ZIP LINES_QTY LINES_SIZES\nON TABLE PCHOLD FORMAT COM\nEND\n")
    lines = [(row["id"], row["to"]["zip"], line) for row in rows for line in row["lines"]]
    assert ran.lines == [f"{id},{zip},{line['qty']},{size}" for id, zip, line in lines for size in line["sizes"]], (
        ran.stderr
    )


def test_a_dotted_alias_is_a_path_in_a_large_file_too(project):
    WRITERS["jsonl"](project.root / "o.jsonl", [*orders(3000), {"to.zip": 1000}])
    project.write({"z.mas": "FILE=Z, SUFFIX=JSONL, DATASET=o.jsonl, $\nFIELD=ZIP, 'to.zip', I9, A9, $\n"})
    ran = project.run("TABLE FILE z\nSUM ZIP\nON TABLE PCHOLD FORMAT COM\nEND\n")
    assert ran.lines == [str(sum(at % 7 for at in range(3000)) + 1000)], ran.stderr


FLAT = "FILE=O, SUFFIX=JSONL, DATASET=o.jsonl, $\nFIELD=ID, id, I9, A9, $\nFIELD=ZIP, 'to.zip', I9, A9, $\n"


@pytest.mark.parametrize("least_bytes", [0, 1 << 30])
@pytest.mark.parametrize(
    ("is_flat", "line", "why"),
    [
        (True, '{"id": 1, "id": 2}', "two values for id"),
        (True, '{"id": 1, "\\u0069d": null}', "two values for id"),
        (True, '{"to": {"zip": 1, "zip": 2}}', "two values for to.zip"),
        (True, '{"to": {"zip": 1}, "to": {"zip": 2}}', "two values for to.zip"),
        (True, '{"to": [{"zip": 1}]}', "to.zip lies within a list"),
        (False, '{"id": 1, "id": 2}', "two values for id"),
        (False, '{"to": {"zip": 1, "zip": 2}}', "two values for to.zip"),
        (False, '{"in": {"lines": [{"qty": 1}], "lines": []}}', "two values for in.lines"),
        (False, '{"in": {"lines": [{"qty": 1, "qty": 2}]}}', "two values for in.lines.qty"),
    ],
)
def test_no_value_is_dropped_in_silence(desk, tmp_path, monkeypatch, least_bytes, is_flat, line, why):
    monkeypatch.setattr(quick, "LEAST_BYTES", least_bytes)
    (tmp_path / "o.mas").write_text(FLAT if is_flat else MASTER)
    (tmp_path / "o.acx").write_text("" if is_flat else ACCESS)
    request = f"TABLE FILE o\nPRINT {'ID' if is_flat else 'QTY'}\nON TABLE PCHOLD FORMAT COM\nEND"
    harmless = '{"id": 7, "id" : 7, "a,b": 1, "a,b": 2, "in": {"lines": [{"qty": 7, "qty": 7}]}}\n'
    (tmp_path / "o.jsonl").write_text(harmless)
    assert list(map(Decimal, desk.run(request))) == [7]
    (tmp_path / "o.jsonl").write_text(f'{{"id": 1}}\n{line}\n')
    with pytest.raises(FexError, match=why):
        desk.run(request)


def test_one_scan_of_a_path_gives_what_a_join_gives(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(quick, "LEAST_BYTES", 0)
    rows = [{"id": row["id"], "to": row["to"], "in": {"lines": row["lines"]}} for row in orders(60)]
    WRITERS["jsonl"](tmp_path / "o.jsonl", rows)
    (tmp_path / "o.mas").write_text(MASTER.replace("A40V, A40V", "I9, A9"))
    (tmp_path / "o.acx").write_text(ACCESS)
    (tmp_path / "z.csv").write_text("z,town\n1,Ayr\n1,Ely\n2,Rye\n")
    desk.run("JOIN ZIP IN o TO UNIQUE Z IN z AS j\nDEFINE FILE o\nRUN/I9 = LAST RUN + ID;\nBULK/I9 = QTY * SIZE;\nEND")
    bodies = ["SUM ID QTY SIZE CNT.ID BY ZIP", "PRINT ID WHERE SIZE EQ 3", "SUM BULK FST.SIZE LST.QTY BY TOWN"]
    bodies += ["PRINT RUN QTY", "PRINT ID SIZE WHERE ZIP EQ 2 WHERE RECORDLIMIT EQ 5", "PRINT QTY WHERE READLIMIT EQ 4"]
    requests = "".join(f"TABLE FILE o\n{body}\nON TABLE PCHOLD FORMAT COM\nEND\n" for body in bodies)
    scans, select = [], json_segments._Instances.select_path
    monkeypatch.setattr(json_segments._Instances, "select_path", lambda *given: scans.append(1) or select(*given))
    at_once = desk.run(requests)
    monkeypatch.setattr(json_segments._Instances, "select_path", lambda *_: None)
    assert (at_once, len(scans)) == (desk.run(requests), 4)


def test_a_parent_with_no_children_is_checked_too(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(quick, "LEAST_BYTES", 0)
    (tmp_path / "o.mas").write_text(MASTER.replace("A40V, A40V", "I9, A9"))
    (tmp_path / "o.acx").write_text(ACCESS)
    WRITERS["jsonl"](tmp_path / "o.jsonl", [{"id": 1, "in": {"lines": [{"qty": 2}]}}, {"id": "x"}])
    with pytest.raises(FexError, match="ID: 'x'"):
        desk.run("TABLE FILE o\nSUM QTY WHERE ID EQ 1\nON TABLE PCHOLD FORMAT COM\nEND")


def test_parquet_keeps_the_types_within_its_lists(project):
    WRITERS["parquet"](project.root / "o.parquet", [{"dues": [{"sum": Decimal("12345678901234567890.10")}]}])
    ran = project.run(
        "CREATE SYNONYM o FOR 'o.parquet' RECORDS '.'\nTABLE FILE o\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND\n"
    )
    assert ran.lines == ["DUES_SUM", "12345678901234567890.10"], ran.stderr


def test_format_xml_is_well_formed_and_keeps_the_text(project):
    project.write({"t.csv": 'note,n\n"<a> & ""b""",1.50\nØ,\n'})
    ran = project.run("TABLE FILE t\nPRINT *\nON TABLE HOLD FORMAT XML DATASET t.xml\nEND\n")
    report = ElementTree.parse(project.root / "t.xml").find("report")
    assert [col.get("fieldname") for col in report.iter("col")] == ["NOTE", "N"], ran.stderr
    assert [[cell.text for cell in row] for row in report.iter("tr")] == [['<a> & "b"', "1.50"], ["Ø", None]]
    assert [cell.get("rawvalue") for cell in report.iter("td")] == [None, "1.50", None, None]
    assert (report.get("lines"), [row.get("linenum") for row in report.iter("tr")]) == ("2", ["1", "2"])


@pytest.mark.parametrize("row", [{"a": 1, "A": 2}, {"s": [{"a": 1, "A": 2}]}])
def test_parquet_names_that_differ_only_in_case_are_refused(project, row):
    WRITERS["parquet"](project.root / "o.parquet", [row])
    assert "a and A differ only in case" in project.run("CREATE SYNONYM o FOR 'o.parquet' RECORDS '.'\n").stderr


MASTER = """FILE=O, SUFFIX=JSONL, DATASET=o.jsonl, $
SEGMENT=O, $
FIELD=ID, id, A40V, A40V, MISSING=ON, $
FIELD=ZIP, 'to.zip', A40V, A40V, MISSING=ON, $
SEGMENT=LINES, PARENT=O, $
FIELD=QTY, 'in.lines.qty', P30.4, A40, MISSING=ON, $
SEGMENT=SIZES, PARENT=LINES, $
FIELD=SIZE, 'in.lines.sizes', A40V, A40V, MISSING=ON, $
"""
ACCESS = "SEGNAME=O, RECORDS='.', $\nSEGNAME=LINES, RECORDS='in.lines', $\nSEGNAME=SIZES, RECORDS='in.lines.sizes', $\n"
USUAL = ["1", "-7", "2.5", "12.50", "12345678901234567890.10", "1e3", "null", '"8"']
UNUSUAL = [
    "[]",
    "{}",
    "[1.50]",
    '{"a": 1.50}',
    "true",
    '"x, 1.50"',
    '""',
    '"{}"',
    "NaN",
    "[1,]",
    '{"zip": [2]}',
    '"a\\": 1.50"',
]


def generated_line(chance, unusual):
    def value(usual):
        return chance.choice(UNUSUAL) if chance.random() < unusual else usual

    def plain(choices=USUAL):
        return value(chance.choice(choices))

    def listed(element):
        return value(f"[{', '.join(element() for _ in range(chance.randrange(3)))}]")

    def holding(**members):
        pairs = [pair for pair in members.items() if chance.random() < 0.9]
        pairs += [(key, plain()) for key in members if chance.random() < unusual / 2]
        return value("{" + ", ".join(f'"{key}": {each}' for key, each in pairs) + "}")

    lines = listed(lambda: holding(qty=plain(), sizes=listed(lambda: plain(USUAL[:3]))))
    dotted = {"to.zip": plain()} if chance.random() < unusual else {}
    return holding(id=plain(), to=holding(zip=plain()), **{"in": holding(lines=lines)}, **dotted)


def generated_element(chance, unusual):
    def some(name, content, most=1):
        def one():
            odd = chance.choice(["<x>1</x>", "text"]) if chance.random() < unusual else ""
            attribute = ' x="1"' if name in ("to", "lines") and chance.random() < 0.3 else ""
            return f"<{name}{attribute}>{content()}{odd}</{name}>"

        count = chance.randint(0, most + (chance.random() < unusual))
        return "".join(one() for _ in range(count))

    def plain():
        return chance.choice([*USUAL[:6], "+5", ".5", ""])

    lines = partial(some, "lines", lambda: some("qty", plain) + some("sizes", plain, 2), 2)
    return f"<o>{some('id', plain)}{some('to', lambda: some('zip', plain))}{some('in', lines)}</o>"


@pytest.mark.parametrize("all", ["ON", "OFF"])
@pytest.mark.parametrize("suffix", ["JSONL", "XML"])
@pytest.mark.parametrize("unusual", [0, 0.04])
def test_duckdb_finds_the_instances_that_python_finds(desk, tmp_path, monkeypatch, unusual, suffix, all):
    (tmp_path / "o.mas").write_text(MASTER.replace("JSONL", suffix))
    (tmp_path / "o.acx").write_text(ACCESS.replace("'.'", "'all.o'") if suffix == "XML" else ACCESS)
    chance, copies = random.Random(5), []
    flat = json_segments.NestedRecords.flat
    monkeypatch.setattr(json_segments.NestedRecords, "flat", lambda *given: copies.append(1) or flat(*given))

    def answer(least_bytes):
        monkeypatch.setattr(quick, "LEAST_BYTES", least_bytes)
        try:
            return desk.run(f"TABLE FILE o\nPRINT *\nON TABLE SET ALL {all}\nON TABLE PCHOLD FORMAT CSV\nEND")
        except FexError as error:
            return error.message

    for _ in range(ROUNDS):
        generated = generated_element if suffix == "XML" else generated_line
        lines = "".join(f"{generated(chance, unusual)}\n" for _ in range(4))
        (tmp_path / "o.jsonl").write_text(f"<all>{lines}</all>" if suffix == "XML" else lines)
        copies.clear()
        quickly = answer(0)
        assert unusual or (isinstance(quickly, list) and not copies), lines
        assert quickly == answer(1 << 30), lines
