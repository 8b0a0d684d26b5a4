"""An APPEND of a large file goes into PostgreSQL while the file is read. It must end as a staged one does."""

import pytest

COUNT = 70_000
APPEND = "TABLE FILE big\nPRINT *\nON TABLE LOAD t IN db APPEND\nEND\n"
FAILS_ONCE = "-RUN\n-UNIX test -e tried || { touch tried; false; }\n"
RETRIED = "PROCESS FLOW\nSTEP job RUN job RETRY 1\nEND\n"
MASTER = """FILE=big, SUFFIX=COMT, DATASET=big.csv, $
SEGNAME=big, $
FIELD=ID, USAGE=I9, $
FIELD=NOTE, USAGE=A20V, MISSING=ON, $
FIELD=AMT, USAGE=P12.2, $
FIELD=DAY, USAGE=YYMD, $
"""


@pytest.fixture
def database(postgresql):
    postgresql.sql("CREATE TABLE t (nth SERIAL, id INTEGER, note VARCHAR(9), amt DECIMAL(9, 2), day DATE)")
    return postgresql


def write(database, last='"a,""b""",1.25,2030-02-28', **more):
    lines = [f"{id},{f'n{id}' if id % 7 else ''},{id % 100}.50,2030-01-{id % 28 + 1:02}" for id in range(1, COUNT)]
    database.project.write({"big.csv": "\n".join(["ID,NOTE,AMT,DAY", *lines, f"{COUNT},{last}\n"]), **more})


def assert_loaded_once(database):
    in_order = "SELECT id, row_number() OVER (ORDER BY nth) AS place, note FROM t"
    found = database.sql(f"SELECT count(*), count(*) FILTER (WHERE id = place), count(note) FROM ({in_order}) rows")
    assert found == [(COUNT, COUNT, COUNT - COUNT // 7 + 1)]
    assert database.sql(f"SELECT note, amt::text, day::text FROM t WHERE id = {COUNT}") == [
        ('a,"b"', "1.25", "2030-02-28")
    ]


@pytest.mark.parametrize("deleting", ["", "SQL IN db\nDELETE FROM t;\nEND\n"], ids=["kept", "deleted"])
def test_a_retry_leaves_the_rows_there_once(database, deleting):
    write(database, **{"job.fex": deleting + APPEND + "-RUN\n-TYPE &RECORDS &INPUT\n" + FAILS_ONCE})
    ran = database.run(RETRIED)
    assert (ran.run.status, ran.lines) == ("succeeded", [f"{COUNT} {COUNT}"] * 2), ran.stderr
    assert ("passed over" in ran.stderr) == (not deleting)
    assert_loaded_once(database)


def test_a_retry_with_other_rows_stops(database):
    write(database, **{"job.fex": APPEND + "-RUN\n-UNIX echo 0,x,1.00,2030-01-01 >> big.csv\n" + FAILS_ONCE})
    assert "committed other rows than today's" in database.run(RETRIED).stderr
    assert_loaded_once(database)


def test_a_late_value_of_another_spelling_starts_the_load_again(database):
    write(database, '"a,""b""",125e-2,2030-02-28', **{"big.mas": MASTER})
    ran = database.run(APPEND)
    assert ran.run.status == "succeeded", ran.stderr
    assert_loaded_once(database)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("much too long,1.25,2030-02-28", f"row {COUNT} is bad: NOTE: 'much too long' does not fit"),
        ("a,1.25,2030-02-30", f"big.csv:{COUNT + 1}"),
        ("n1,1.25,2030-02-28", "duplicate key"),
    ],
)
def test_a_bad_last_row_is_named_and_nothing_is_loaded(database, last, message):
    database.sql("CREATE UNIQUE INDEX ON t (note)")
    write(database, last, **{"big.mas": MASTER})
    ran = database.run(APPEND)
    assert (ran.run.status, message in ran.stderr) == ("failed", True), ran.stderr
    assert database.sql("SELECT count(*) FROM t") == [(0,)]


def test_a_view_takes_the_rows_and_none_may_be_selected(database):
    database.sql("CREATE VIEW v AS SELECT id, note, amt, day FROM t")
    write(database)
    none = APPEND.replace("PRINT *", "PRINT *\nWHERE ID LT 0")
    ran = database.run((none + APPEND).replace("LOAD t", "LOAD v"))
    assert (ran.run.status, "Warning" in ran.stderr) == ("succeeded", False), ran.stderr
    assert_loaded_once(database)


@pytest.mark.parametrize(("amount", "loads"), [("125e-2", True), ("x", False)])
def test_tied_truncations_go_with_a_load_that_starts_again(database, amount, loads):
    database.sql(
        "CREATE TABLE parent (id INTEGER PRIMARY KEY)",
        "ALTER TABLE t ADD COLUMN owner INTEGER REFERENCES parent",
        "INSERT INTO parent VALUES (1); INSERT INTO t (owner) VALUES (1)",
    )
    write(database, f'"a,""b""",{amount},2030-02-28', **{"big.mas": MASTER})
    for name in ("t", "parent"):
        master = f"FILENAME={name}, SUFFIX=SQLPSTGR, $\nSEGNAME={name}, $\n"
        access = f"SEGNAME={name}, TABLENAME={name}, CONNECTION=db, $\n"
        database.project.write({f"{name}.mas": master, f"{name}.acx": access})
    ran = database.run("SQL TRUNCATE TABLE t;\nEND\nSQL TRUNCATE TABLE parent;\nEND\n" + APPEND)
    assert (ran.run.status == "succeeded") == loads, ran.stderr
    counts = database.sql("SELECT count(*), (SELECT count(*) FROM parent) FROM t")
    assert counts == [(COUNT, 0) if loads else (1, 1)]
