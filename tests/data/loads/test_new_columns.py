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
    done = target.project.command("run", "-", input=load("s IN pg", "REPLACE"))
    assert done.returncode == 0, done.stderr
    assert target.sql("SELECT * FROM t") == source.sql("SELECT * FROM s")
    assert key_of(target) == ["c0"]


def test_a_literal_in_sql_does_not_set_a_columns_size(database):
    for word, number in (("a", "1.5"), ("longer", "12345.5")):
        query = f"SQL {{engine}} SET DEFAULT_CONNECTION db\nSQL {{engine}} SELECT '{word}' AS w, {number} AS n;\n"
        lines(database, query + "TABLE ON TABLE HOLD AS h\nEND\n" + load("h"))
    assert lines(database, shown("PRINT N BY W")) == ["W,N", "a,1.5", "longer,12345.5"]


def test_a_union_keeps_data_types_and_a_join_matches_bytes_in_any_spelling(postgresql):
    postgresql.sql("CREATE TABLE s AS SELECT true AS flag, gen_random_uuid() AS id, 'abcd'::bytea AS raw")
    parquet.write_table(pa.table({"raw": [b"abcd"], "found": [1]}), postgresql.project.root / "x.parquet")
    union = "CREATE SYNONYM s FOR s AT db\nSQL SELECT * FROM s UNION ALL SELECT flag, id, raw FROM s;\nTABLE\n"
    lines(postgresql, union + "ON TABLE LOAD t IN db APPEND\nEND\n")
    assert postgresql.sql("TABLE t") == postgresql.sql("TABLE s") * 2
    joined = "CREATE SYNONYM s FOR s AT db\nJOIN RAW IN s TO RAW IN x AS j\nTABLE FILE s\nPRINT FOUND\n"
    assert lines(postgresql, joined + "ON TABLE PCHOLD FORMAT CSV\nEND\n") == ["FOUND", "1"]


def test_sql_over_synonyms_does_not_order_long_decimals_as_text(postgresql):
    postgresql.sql("CREATE TABLE s AS SELECT 1e40 AS n UNION SELECT 2.5")
    ran = postgresql.run("CREATE SYNONYM s FOR s AT db NOCOLS\nSQL SELECT max(n) FROM s;\nEND\n")
    assert "n can only be selected or cast" in ran.stderr


def test_a_parquet_column_is_neither_read_as_a_float_nor_rewritten_as_text(sqlite):
    wide = pa.array([Decimal("12345678901234567.25")], pa.decimal256(60, 2))
    parquet.write_table(pa.table({"id": [1], "d": wide}), sqlite.project.root / "wide.parquet")
    assert "d is a Parquet decimal of more than 38 digits" in sqlite.run(load("wide")).stderr
    parquet.write_table(
        pa.table({"id": [1], "at": pa.array([1], pa.timestamp("ns"))}), sqlite.project.root / "x.parquet"
    )
    ran = sqlite.run("TABLE FILE wide\nPRINT ID\nON TABLE LOAD x APPEND\nEND\n")
    assert "its column at would be rewritten as text" in ran.stderr


def test_a_default_outlasts_the_columns_getting_its_type(mariadb):
    mariadb.project.write(FILES)
    lines(mariadb, load("holiday"))
    mariadb.sql("ALTER TABLE t ALTER note SET DEFAULT 'n/a'")
    lines(mariadb, load("tuesday"))
    assert mariadb.sql("INSERT INTO t (id) VALUES (4)", "SELECT note FROM t ORDER BY id") == [("007",), ("n/a",)]


def test_a_view_that_keeps_a_column_from_its_type_is_named(postgresql):
    postgresql.project.write(FILES)
    lines(postgresql, load("holiday"))
    postgresql.sql("CREATE VIEW v AS SELECT amt, note FROM t")
    lines(postgresql, load("tuesday", request="PRINT ID NOTE"))
    assert "amt in t has had no values, and cannot be made NUMERIC(15, 2) now" in postgresql.run(load("monday")).stderr


def test_a_list_is_not_rewritten_as_text_whatever_its_masters_name_for_it(sqlite):
    parquet.write_table(pa.table({"id": [1], "my list": [[1, 2]]}), sqlite.project.root / "x.parquet")
    fields = "FIELD=ID,,I11,$\nFIELD=MY_LIST,,A20V,$\n"
    sqlite.project.write(
        {"x.mas": f"FILE=x, SUFFIX=PARQUET, DATASET=x.parquet\nSEGNAME=x\n{fields}", "n.csv": "ID\n2\n"}
    )
    ran = sqlite.run("TABLE FILE n\nPRINT ID\nON TABLE LOAD x APPEND\nEND\n")
    assert "its column my list would be rewritten as text" in ran.stderr
