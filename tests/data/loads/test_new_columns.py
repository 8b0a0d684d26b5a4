"""The types and keys that a load gives to a new table, and to columns that had no values."""

from decimal import Decimal

import pyarrow as pa
import pytest
import sqlalchemy
from pyarrow import parquet


def load(source, phrase="APPEND", request="PRINT *", table="t"):
    return f"TABLE FILE {source}\n{request}\nON TABLE LOAD {table} IN db {phrase}\nEND\n"


def shown(request, table="t"):
    return f"TABLE FILE {table} IN db\n{request}\nON TABLE PCHOLD FORMAT CSV\nEND\n"


def lines(database, main):
    ran = database.run(main)
    assert ran.run.status == "succeeded", ran.stderr
    return ran.lines


def key_of(database, table="t"):
    engine = sqlalchemy.create_engine(database.url, poolclass=sqlalchemy.NullPool)
    return sqlalchemy.inspect(engine).get_pk_constraint(table)["constrained_columns"]


FILES = {
    "holiday.csv": "ID,AMT,DAY,NOTE\n",
    "sunday.csv": "ID,AMT,DAY,NOTE\n9,,,\n",
    "monday.csv": "ID,AMT,DAY,NOTE\n10,9.50,2031-01-02,\n2,10.25,2031-01-01,\n",
    "tuesday.csv": "ID,AMT,DAY,NOTE\n3,1.00,2031-01-03,007\n",
}
TOTALS = shown("SUM MAX.ID MAX.AMT AMT MIN.DAY MAX.NOTE")


@pytest.mark.parametrize("phrase", ["APPEND", "MERGE KEY ID"])
def test_a_column_gets_its_type_from_the_first_load_with_values(database, phrase):
    database.project.write(FILES)
    assert lines(database, load("holiday", phrase) + shown("SUM AMT\nWHERE DAY GT '2031-01-01' AND ID GT 5")) == ["AMT"]
    for day in ("sunday", "monday", "holiday", "tuesday"):
        lines(database, load(day, phrase))
    assert lines(database, TOTALS)[1] == "10,10.25,20.75,2031-01-01,007"
    assert database.sql("SELECT max(id), max(amt) FROM t") == [(10, Decimal("10.25"))]


def test_a_column_that_another_program_has_filled_stays_text(database):
    database.project.write(FILES)
    lines(database, load("holiday"))
    database.sql("INSERT INTO t (amt) VALUES ('n/a')")
    assert lines(database, load("monday") + shown("BY AMT")) == ["AMT", "10.25", "9.50", "n/a"]


def test_a_failed_load_leaves_the_column_to_the_next(database):
    database.project.write(FILES)
    lines(database, load("holiday"))
    assert database.run(load("monday", "APPEND\nVALIDATE SMALL = ID LT 5;")).run.status == "failed"
    assert lines(database, load("monday") + TOTALS)[1] == "10,10.25,19.75,2031-01-01,"


@pytest.mark.parametrize(
    ("request_text", "phrase", "key"),
    [
        ("PRINT *", "REPLACE", ["b", "a"]),
        ("PRINT A AS FIRST V BY B", "REPLACE", ["b", "first"]),
        ("PRINT *", "MERGE KEY A, B", ["a", "b"]),
        ("PRINT A V", "REPLACE", []),
        ("PRINT *", "APPEND", []),
        ("PRINT *", "HISTORY KEY A, B", []),
    ],
)
def test_a_copy_of_a_table_has_its_key(database, request_text, phrase, key):
    database.sql(
        "CREATE TABLE s (a INTEGER, b VARCHAR(5), v INTEGER, PRIMARY KEY (b, a))",
        "INSERT INTO s VALUES (1, 'x', 1), (1, 'y', 1)",
    )
    lines(database, load("s IN db", phrase, request_text) * 2)
    assert key_of(database) == key


def test_a_sum_may_outgrow_its_columns_type(database):
    database.sql(
        "CREATE TABLE s (small SMALLINT, flag BOOLEAN, amount DECIMAL(4, 2))",
        "INSERT INTO s VALUES (30000, true, 99.99), (30000, true, 99.99)",
    )
    assert lines(database, load("s IN db", request="SUM SMALL FLAG AMOUNT") + shown("PRINT *"))[1] == "60000,2,199.98"


@pytest.mark.parametrize("database", ["sqlite", "mariadb"], indirect=True)
def test_a_boolean_that_holds_other_numbers_is_copied_as_a_number(database):
    database.sql("CREATE TABLE s (flag BOOLEAN)", "INSERT INTO s VALUES (1), (7)")
    request = "TABLE FILE s IN db\nPRINT FLAG\nON TABLE HOLD AS h FORMAT PARQUET\nEND\n"
    assert lines(database, request + load("h") + shown("BY FLAG")) == ["FLAG", "1", "7"]


def test_mariadbs_time_may_be_a_duration(mariadb):
    mariadb.sql("CREATE TABLE s (spent TIME)", "INSERT INTO s VALUES ('-01:00'), ('100:00')")
    request = "TABLE FILE s IN db\nPRINT SPENT\nON TABLE HOLD AS h FORMAT PARQUET\nEND\n"
    assert lines(mariadb, request + load("h") + shown("BY SPENT")) == ["SPENT", "-01:00:00", "100:00:00"]


def test_long_decimals_merge_by_their_values_and_are_not_added_up(postgresql):
    long = "0." + "3" * 40
    postgresql.sql(
        f"CREATE TABLE s AS SELECT {long} AS n, 1 AS v UNION SELECT 1.5, 1",
        f"CREATE TABLE t AS SELECT {long}00 AS n, 0 AS v UNION SELECT 1.500, 0",
    )
    assert lines(postgresql, load("s IN db", "MERGE KEY N") + "-TYPE &INPUT &CHNGD\n") == ["0 2"]
    assert "more than 38 digits or 31 decimals" in postgresql.run(shown("SUM N")).stderr


def test_numbers_in_a_column_of_text_are_not_summed_to_the_last(database):
    database.sql("CREATE TABLE t (v VARCHAR(9))", "INSERT INTO t VALUES ('1.50'), ('2')")
    assert "V cannot be added up" in database.run(shown("SUM V")).stderr


def test_parquets_unmarked_text_is_text_and_still_the_same_bytes(database):
    columns = {"word": [b"abcd", "é".encode(), None], "raw": [b"\xff\0", b"\1", b"abcd"]}
    parquet.write_table(pa.table(columns), database.project.root / "x.parquet")
    assert lines(database, "TABLE FILE x\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND\n")[1:3] == ["abcd,/wA=", "é,AQ=="]
    binary = "BYTEA" if database.kind == "postgresql" else "BLOB"
    database.sql(f"CREATE TABLE t (word {binary}, raw {binary})")
    lines(database, load("x"))
    assert database.sql("SELECT * FROM t") == list(zip(*columns.values(), strict=True))


def test_nanoseconds_and_infinities_are_not_lost(sqlite):
    columns = {"at": pa.array([10**9 + 1], pa.timestamp("ns", "UTC")), "ratio": [float("inf")], "ok": [True]}
    parquet.write_table(pa.table(columns), sqlite.project.root / "x.parquet")
    written = lines(sqlite, "TABLE FILE x\nPRINT *\nON TABLE PCHOLD FORMAT JSONL\nEND\n")
    assert written == ['{"AT":"1970-01-01 00:00:01.000000001Z","RATIO":"inf","OK":true}']


@pytest.mark.parametrize(("count", "length"), [(70, 255), (40, 60)])
def test_a_row_that_is_too_long_for_mariadb_gets_text_columns(_databases, count, length):
    source, target = _databases("postgresql"), _databases("mariadb")
    source.sql(f"CREATE TABLE s ({', '.join(f'c{each} VARCHAR({length})' for each in range(count))}, PRIMARY KEY (c0))")
    source.sql(f"INSERT INTO s VALUES ({', '.join([repr('é' * length)] * count)})")
    target.project.write({"agentsrv.toml": f'[connections]\ndb = "{target.url}"\npg = "{source.url}"\n'})
    lines(target, load("s IN pg", "REPLACE"))
    assert target.sql("SELECT * FROM t") == source.sql("SELECT * FROM s")
    assert key_of(target) == ["c0"]


def test_a_literal_in_sql_does_not_set_a_columns_size(database):
    for word, number in (("a", "1.5"), ("longer", "12345.5")):
        query = f"SQL {{engine}} SET DEFAULT_CONNECTION db\nSQL {{engine}} SELECT '{word}' AS w, {number} AS n;\n"
        lines(database, query + "TABLE ON TABLE HOLD AS h\nEND\n" + load("h"))
    assert lines(database, shown("PRINT N BY W")) == ["W,N", "a,1.5", "longer,12345.5"]
