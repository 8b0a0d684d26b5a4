"""What the Python client adds to the requests: tables, data frames, and errors in plain words."""

import re
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentsrv_client import Client
from fexlang.errors import FexError
from tests.ports import free_port

ROWS = "WORK TABLE t\nCODE,N,PRICE\n007,9007199254740993,1.50\nx y,,2.25\nEND\n"


def result_in(project, format, where=""):
    return project.client.run(text=f"{ROWS}TABLE FILE t\nPRINT *\n{where}\nON TABLE PCHOLD FORMAT {format}\nEND")


@pytest.mark.parametrize("format", ["PARQUET", "CSV", "TABT", "JSON", "JSONL", "CSV DELIMITER ';'"])
def test_a_table_has_the_values_of_the_rows(project, format):
    run = result_in(project, format)
    rows = list(project.client.rows(run))
    assert [row["CODE"] for row in rows] == ["007", "x y"]
    assert project.client.table(run).to_pylist() == rows


@pytest.mark.parametrize("format", ["CSV", "TABT"])
def test_no_row_is_lost_for_a_blank_or_a_long_value(project, format):
    values = ["a", "", "x" * 200_000, *map(str, range(1200))]
    pq.write_table(pa.table({"NOTE": values}), project.root / "notes.parquet")
    run = project.client.run(text=f"TABLE FILE notes\nPRINT *\nON TABLE PCHOLD FORMAT {format}\nEND")
    assert [row["NOTE"] for row in project.client.rows(run)] == values
    assert project.client.table(run)["NOTE"].to_pylist() == values


def test_a_table_with_no_header_or_no_rows(project):
    client, run = project.client, result_in(project, "COM")
    assert client.table(run, columns=["a", "b", "c"])["a"].to_pylist() == ["007", "x y"]
    with pytest.raises(FexError, match="a row of 3 values, and 2 columns are named"):
        client.table(run, columns=["a", "b"])
    with pytest.raises(FexError, match="has no header"):
        client.table(run)
    assert client.table(result_in(project, "CSV", "WHERE N EQ 1")).shape == (0, 3)


def test_columns_never_cost_a_table_its_first_row(project):
    run, named = result_in(project, "CSV"), {"columns": ["a", "b", "c"]}
    rows = list(project.client.rows(run, **named))
    assert len(rows) == 3 and project.client.table(run, **named).to_pylist() == rows


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_data_frame_keeps_whole_numbers_beside_a_missing_one(project, library):
    pytest.importorskip(library)
    frame = project.client.data_frame(result_in(project, "PARQUET"), library=library)
    assert (int(frame["N"][0]), frame["PRICE"][1]) == (9007199254740993, Decimal("2.25"))


def test_a_run_stands_for_its_id(project):
    client = project.client
    project.write({"main.fex": "PROCESS FLOW\nSTEP s RUN kid\nEND\n", "kid.fex": "-TYPE &DAY\n"})
    run = client.run(Path("main.fex"))
    assert client.get(run).id == client.get(str(run.id)).id == run.id
    assert [child.procedure for child in client.runs(parent=run)] == ["kid"]
    assert client.results(run) == [] and list(client.log(run))
    assert client.resume(run).resumes == run.id
    assert client.cancel(client.run(text="-UNIX sleep 600", wait=False)).status == "cancelled"
    assert client.run("kid", {"DAY": date(2031, 3, 7)}).output == ["2031-03-07"]
    one = "SQL\nSELECT 1 AS n;\nTABLE\nON TABLE PCHOLD AS one FORMAT CSV\nEND"
    assert b"".join(client.workbook(client.run(text=one), "one")).startswith(b"PK")


def test_a_backfill_stands_for_its_id(project):
    project.write({"kid.fex": "-TYPE &RUN_DAY\n"})
    backfill = project.client.backfill(Path("kid.fex"), date(2026, 3, 7), "2026-03-07")
    assert (
        project.client.get_backfill(backfill).status == project.client.cancel_backfill(backfill).status == "succeeded"
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda client: client.run("a", {"X": None}), "the value of X must be text, a number or a date, not None"),
        (lambda client: client.run("a", {"X": [1]}), "not a list"),
        (lambda client: client.run("a", "X=1"), "parameters must be a dict"),
        (lambda client: client.run("a", timeout="5"), "timeout must be a number, not text"),
        (lambda client: client.run("a", timeout=0), "timeout must be more than 0"),
        (lambda client: client.run("TABLE FILE a\nEND"), "give it as text="),
        (lambda client: client.get(None), "name a run by its Run, its id or 'last', not by None"),
        (lambda client: list(client.runs(status="done")), "status cannot be 'done'"),
        (
            lambda client: client.table(client.run(text="-TYPE &X")),
            "no result (its status is failed: <text>:1: (FOC295)",
        ),
        (lambda _: Client("http://127.0.0.1"), "make a client with Client.connect"),
        (lambda _: Client.connect("http://127.0.0.1", None), "a server needs a token"),
        (lambda _: Client.connect(f"http://127.0.0.1:{free_port()}", "t").get(1), "is `agentsrv serve` running there?"),
    ],
)
def test_errors_are_in_plain_words(project, call, words):
    with pytest.raises(FexError, match=re.escape(words)):
        call(project.client)


def test_a_closed_client_says_so(tmp_path):
    with Client.local(tmp_path, warm=False) as client:
        pass
    with pytest.raises(FexError, match="the client is closed"):
        client.get(1)
