"""A file with no Master gets the same description and rows from either reader."""

import json
import os
import random

import pytest

from agentsrv.data.connectors.text import cache, quick, without_master
from agentsrv.data.connectors.text.quick import blocks
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.sources.lookup import open_source
from fexlang.errors import FexError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "20"))
# For each kind of column: a format, its usual values, and some that change its description or are irregular.
KINDS = {
    "whole": (
        "I9",
        ["0", "7", "-12", "12345678", "123456789"],
        ["-0", "007", "1.5", "n/a", "9" * 19, " 7", "-12345678"],
    ),
    "fixed": ("P12.2", ["0.50", "-0.07", "12345678.20", "123456789.20"], ["1.005", "3", "1e2", ".51", "1,25"]),
    "mixed": ("D12.2", ["3", "0.5", "-12.125", "1234567.5"], ["1.0000001", "12345678901", "1.", "1e999"]),
    "commas": ("A9", ["3", "0,5", "-12,25", "1234,5"], ["1,234", "1.234,5", "12345,67", "1.5"]),
    "text": (
        "A9",
        ["a", "Köln", "a b,c", 'say "b"', "a\\b"],
        [" a", "a ", "a\nb", "a\tb", "\U0001f600" * 9, "x" * 101],
    ),
    "flags": ("A5", ["true", "false"], ["maybe", "5.50"]),
    "iso": ("YYMD", ["2020-02-29", "2021-12-31"], ["2021-02-29", "2100-02-29", "0001-01-01", "2021-1-1", "2021-04-31"]),
    "moments": ("HYYMDm", ["2020-02-29 10:11", "2021-12-31T23:59:59"], ["2021-01-01 10:11:12.5", "2021-01-01 10:60"]),
    "either": ("A10", ["01/02/2021", "3/4/2021", "12/12/2021"], ["13/01/2021", "01/13/2021", "31/04/2021", "1/2/21"]),
    "dotted": ("A16", ["31.01.2021 9:05", "29.02.2020 23:59"], ["29.02.2021 9:05", "1.1.2021 24:00", "1.1.2021"]),
    "empty": ("A9", [""], ["x", "5", "2021-12-31"]),
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK", 400)
    monkeypatch.setattr(without_master, "SAMPLE_RECORDS", 2)


def random_rows(chance):
    kinds = chance.sample(list(KINDS), chance.randint(2, 3))
    rows = [[chance.choice([*KINDS[kind][1] * 9, ""]) for kind in kinds] for _ in range(chance.randint(3, 16))]
    if chance.random() < 0.6:
        at = chance.randrange(len(kinds))
        chance.choice(rows)[at] = chance.choice(KINDS[kinds[at]][2])
    return kinds, rows


def csv_lines(chance, kinds, rows):
    between, always = chance.choice(",;"), chance.random() < 0.3

    def spelt(text):
        return '"' + text.replace('"', '""') + '"' if always or set(text) & {between, '"', "\n"} else text

    lines = [between.join(map(spelt, row)) for row in (kinds, *rows)]
    return lines, ["", " ", between * (len(kinds) - 1), "a", lines[-1] + between, lines[-1] + "\r"]


def json_lines(chance, kinds, rows):
    escapes = chance.random() < 0.5

    def spelt(kind, text):
        is_bare = kind in ("whole", "fixed", "mixed", "flags")
        return "null" if not text else text if is_bare else json.dumps(text, ensure_ascii=escapes)

    objects = (
        ", ".join(f'"{kind}": {spelt(kind, text)}' for kind, text in zip(kinds, row, strict=True)) for row in rows
    )
    lines = [f"{{{members}}}" for members in objects]
    more = ['"new": 1', f'"{kinds[0]}": null', f'"{kinds[1].upper()}": 1']
    return lines, ["", "[]", "{}", f'{{"{kinds[0]}": ""}}', *(f"{lines[-1][:-1]}, {member}}}" for member in more)]


def outcome(desk):
    cache._facts.clear()
    try:
        source = open_source("f", desk)
        usable = [index for index in range(len(source.columns)) if index not in source.doubts]
        rows = execute(desk, source.scan(usable)).fetchall()
    except FexError as error:
        return error.message, error.places
    return source.synonym, list(source.doubts), rows


@pytest.mark.parametrize(("ending", "has_master"), [("csv", False), ("jsonl", False), ("jsonl", True)])
def test_the_reader_changes_nothing(desk, tmp_path, monkeypatch, ending, has_master):
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        kinds, rows = random_rows(chance)
        lines, odd_lines = (csv_lines if ending == "csv" else json_lines)(chance, kinds, rows)
        if chance.random() < 0.25:
            lines.insert(chance.choice([1, len(lines) - 1, len(lines)]), chance.choice(odd_lines))
        end = chance.choice(["\n", "\r\n"])
        text = chance.choice(["", "", "", "\ufeff"]) + end.join(lines) + chance.choice(["", end, "\n"])
        (tmp_path / f"f.{ending}").write_bytes(text.encode())
        if has_master:
            fields = "".join(f"FIELD={kind},{kind},{KINDS[kind][0]},A40V,$\n" for kind in kinds[chance.randrange(2) :])
            (tmp_path / "f.mas").write_text(f"FILE=F, SUFFIX=JSONL, DATASET=f.jsonl, $\n{fields}")
        monkeypatch.setattr(quick, "LEAST_BYTES", 0)
        found = outcome(desk)
        monkeypatch.setattr(quick, "LEAST_BYTES", 1 << 30)
        assert found == outcome(desk), seed


@pytest.mark.parametrize(
    ("last", "formats"),
    [
        ("123456789,1.125,Genève,13/01/2021", "I20 P15.3 A6V YYMD"),
        ("007,1.5,Bern,01/13/2021", "A3V P15.1 A4V YYMD"),
        ("1,1.5,Bern,31/04/2021", "I11 P15.1 A4V A10V"),
        (",,,", "I11 P15.1 A4V YYMD"),
    ],
)
def test_the_last_record_counts(desk, tmp_path, monkeypatch, last, formats):
    monkeypatch.setattr(quick, "LEAST_BYTES", 0)
    (tmp_path / "f.csv").write_text("n,kg,town,day\n" + "1,1.5,Bern,01/02/2021\n" * 50 + last, encoding="utf-8")
    source = open_source("f", desk)
    assert " ".join(column.format.spelling for column in source.columns) == formats
    assert bool(source.doubts) == (last == ",,,")


@pytest.mark.parametrize("least_bytes", [0, 1 << 30])
def test_json_numbers_keep_their_digits_at_any_size(desk, tmp_path, monkeypatch, least_bytes):
    monkeypatch.setattr(quick, "LEAST_BYTES", least_bytes)
    (tmp_path / "f.jsonl").write_text('{"kg": 1.50, "ok": true}\n' * 5 + '{"kg": 2.00, "ok": 1.10}')
    source = open_source("f", desk)
    assert list(map(str, execute(desk, source.scan()).fetchall()[-1])) == ["2.00", "1.10"]
