"""A database must not round, cut or reinterpret what a load gives it, and must know its own values again."""

import pytest

from tests.data.loads.test_contract import COUNTERS, load, loaded, shown

SERVERS = ["postgresql", "mariadb"]
HISTORY_COLUMNS = "valid_from DATE, valid_to DATE, is_current INTEGER"


@pytest.mark.parametrize(
    ("database", "type", "good", "bad"),
    [
        ("postgresql", "price", "1.25", "1.255"),
        ("postgresql", "NUMERIC(5, -2)", "1200", "1255"),
        ("postgresql", "NUMERIC(60, 35)", "0." + "1" * 35, "0." + "1" * 36),
        ("postgresql", "INTERVAL(1)", "00:00:01.5", "00:00:01.55"),
        ("postgresql", '"char"', "a", "abc"),
        *((each, "TIME(0)", "10:00:00", "10:00:00.6") for each in SERVERS),
        *((each, "UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0ee") for each in SERVERS),
        ("mariadb", "YEAR", "2024", "24"),
        ("mariadb", "ENUM('x', 'it''s', '1')", "it's", "3"),
        ("mariadb", "FLOAT", "1234567.50", "1234567.51"),
        ("mariadb", "BLOB", "AP8=", "no base64"),
        ("sqlite", "STRING", "A7", "007"),
    ],
    indirect=["database"],
)
def test_a_value_comes_back_as_it_was_or_is_a_bad_row(database, type, good, bad):
    if type == "price":
        database.sql("CREATE DOMAIN cents AS NUMERIC(5, 2)", "CREATE DOMAIN price AS cents")
    database.sql(f"CREATE TABLE t (v {type})")
    phrase = "LOAD t IN db APPEND\nON TABLE ERROR LIMIT 1"
    assert loaded(database, f"V\n{good}\n{bad}\n", phrase, shown("t", "V")) == ["V", good]


def test_true_and_false_go_into_a_boolean(database):
    database.sql("CREATE TABLE t (id INTEGER, v BOOLEAN)")
    rows, phrase = "ID,V\n1,true\n2,FALSE\n3,\n4,maybe\n5,1\n", "LOAD t IN db APPEND\nON TABLE ERROR LIMIT 1"
    assert loaded(database, rows, phrase) == ["5 4 0 0 1"]
    assert database.sql("SELECT v FROM t ORDER BY id") == [(1,), (0,), (None,), (1,)]


def test_binary_values_are_copied_whole(database):
    database.sql(f"CREATE TABLE t (id INTEGER, v {'BYTEA' if database.kind == 'postgresql' else 'BLOB'})")
    loaded(database, "ID,V\n1,AP8=\n2,\\x00FF\n3,\n", "LOAD t IN db APPEND")
    database.run("TABLE FILE t IN db\nPRINT *\nON TABLE LOAD t IN db REPLACE\nEND\n")
    assert database.sql("SELECT v FROM t ORDER BY id") == [(b"\0\xff",), (b"\0\xff",), (None,)]


@pytest.mark.parametrize("database", SERVERS, indirect=True)
def test_a_value_that_the_database_spells_its_own_way_is_known_again(database):
    other = "JSONB" if database.kind == "postgresql" else "JSON"
    database.sql(f"CREATE TABLE t (id UUID, at TIME(3), j {other}, {HISTORY_COLUMNS})")
    rows = 'ID,AT,J\nA0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11,9:30,"{""b"":1,""a"":2}"\n'
    for counters in ("1 1 0 0 0", "1 0 0 0 0"):
        assert loaded(database, rows, "LOAD t IN db HISTORY KEY ID") == [counters]
    assert loaded(database, rows, "LOAD t IN db MERGE KEY AT") == ["1 0 1 0 0"]
    merge = "MERGE INTO FILE t MATCHING TRG.AT EQ SRC.AT; WHEN MATCHED UPDATE J = SRC.J;"
    ran = database.run(f"CREATE SYNONYM t FOR t AT db\nTABLE FILE rows\nPRINT *\nON TABLE {merge}\nEND\n{COUNTERS}")
    assert ran.lines == ["1 0 1 0 0"], ran.stderr
    assert loaded(database, rows.replace("9:30", "9:31"), "LOAD t IN db HISTORY KEY ID") == ["1 1 1 0 0"]


def test_a_time_with_a_zone_is_loaded_in_the_zone_that_it_is_read_in(postgresql):
    postgresql.sql("CREATE TABLE t (z TIMESTAMPTZ, n INTEGER)", "INSERT INTO t VALUES ('2024-06-01 10:00+00', 1)")
    copy = "TABLE FILE t IN db\nPRINT *\nON TABLE LOAD t IN db {}\nEND\n"
    zone = "SQL SQLPSTGR\nSET timezone = 'Asia/Tokyo';\nEND\n"
    assert postgresql.run(zone + copy.format("MERGE KEY Z") + copy.format("REPLACE")).run.status == "succeeded"
    assert postgresql.sql("SELECT (z AT TIME ZONE 'UTC')::text FROM t") == [("2024-06-01 10:00:00",)]


def test_history_does_not_round_its_own_times(postgresql):
    postgresql.sql("CREATE TABLE t (id INTEGER, valid_from TIMESTAMP(0), valid_to TIMESTAMP(0), is_current BOOLEAN)")
    ran = load(postgresql, "ID\n1\n", "LOAD t IN db HISTORY KEY ID AS OF '2026-01-01 10:00:00.7'")
    assert "more decimals of a second than VALID_FROM holds" in ran.stderr


def test_mariadb_takes_zero_and_bits_as_numbers_and_gets_its_mode_back(mariadb):
    mariadb.sql("CREATE TABLE t (id INTEGER AUTO_INCREMENT PRIMARY KEY, b BIT(8))")
    mode = "SQL SQLMYSQL SELECT @@sql_mode = @@global.sql_mode AS same;\nTABLE\nON TABLE PCHOLD FORMAT COM\nEND\n"
    assert loaded(mariadb, "ID,B\n0,5\n", "LOAD t IN db APPEND", mode) == ["1"]
    assert mariadb.sql("SELECT id, b + 0 FROM t") == [(0, 5)]


@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES,EMPTY_STRING_IS_NULL"])
def test_text_stays_text_in_each_of_mariadb_s_modes(mariadb, mode):
    texts = ["it's \\', 'x'), ('", "\\", "%s \\n\n漢😀", "NULL", "x" * 30_000] * 25
    mariadb.project.write({"rows.csv": "N,V\n" + "".join(f'{at},"{text}"\n' for at, text in enumerate(texts))})
    ran = mariadb.run(
        f"SQL SQLMYSQL\nSET sql_mode = '{mode}';\nEND\nTABLE FILE rows\nPRINT *\nON TABLE LOAD t IN db APPEND\nEND\n"
    )
    assert ran.run.status == "succeeded", ran.stderr
    assert [text for (text,) in mariadb.sql("SELECT v FROM t ORDER BY n")] == texts


def test_names_with_backticks_and_percent_signs(mariadb):
    mariadb.sql("CREATE TABLE `a%b` (`x``y` INTEGER PRIMARY KEY, `c%d` INTEGER)")
    for counters in ("1 1 0 0 0", "1 0 1 0 0"):
        assert loaded(mariadb, "X_Y,C_D\n1,2\n", "LOAD '\"a%b\"' IN db MERGE") == [counters]
