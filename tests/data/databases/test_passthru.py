"""SQL that goes to the database as it is written, on every engine."""

import pytest

CSV = "TABLE\nON TABLE PCHOLD FORMAT CSV\nEND\n"
AWKWARD = ["x' OR '1'='1", "back\\", "\\'; DELETE FROM t; -- ", 'a"b`c]', "50% :x ? $1 $$", "two\nlines", "é漢😀"]


@pytest.fixture
def db(database):
    database.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, city VARCHAR(40), amt DECIMAL(9,2), day DATE)",
        "INSERT INTO t VALUES (1, 'Oslo', 10.25, '2024-02-29'), (2, 'Rome', 20.50, NULL)",
    )
    return database


def test_an_answer_keeps_its_columns_types(db):
    ran = db.run(
        "SQL {engine}\nSELECT * FROM t ORDER BY id;\nTABLE FILE SQLOUT\nPRINT ID CITY AMT\n"
        "COMPUTE NEXT/YYMD MISSING ON = DAY + 1;\nON TABLE SET HOLDLIST PRINTONLY\nON TABLE PCHOLD FORMAT CSV\nEND\n"
        "-RUN\n-TYPE &RECORDS &LINES &RETCODE"
    )
    assert ran.lines == ["ID,CITY,AMT,NEXT", "1,Oslo,10.25,2024-03-01", "2,Rome,20.50,", "2 2 0"], ran.stderr


def test_computed_columns_lose_no_digits(db):
    ran = db.run("SQL {engine}\nSELECT SUM(amt) * 0.001 AS a, COUNT(*) AS n, NULL AS b FROM t;\n" + CSV)
    assert ran.lines == ["A,N,B", "0.03075,2,"], ran.stderr


def test_numbers_at_the_edges_are_kept_or_refused(sqlite, mariadb):
    assert sqlite.run("SQL SQLLITE\nSELECT 1e999 AS a;\n" + CSV).run.error.code == 1130
    assert mariadb.run("SQL SQLMYSQL\nSELECT ~0 AS a;\n" + CSV).lines == ["A", "18446744073709551615"]


def test_hints_colons_percent_signs_and_case_reach_the_database(db):
    ran = db.run(
        "SQL {engine}\nSELECT /*+ FULL(t) it's */ ':a %s %' AS s, 7 % 4 AS m,\nCASE WHEN id = 1 THEN 'END' ELSE 'no'\n"
        "END\nAS k -- the END\nFROM t WHERE city LIKE 'O%';\n" + CSV
    )
    assert ran.lines == ["S,M,K", ":a %s %,3,END"], ran.stderr


def test_a_query_with_no_request_is_shown_and_stays_as_sqlout(db):
    ran = db.run(
        "SET SQLENGINE = {engine}\nSQL SELECT city FROM t WHERE id = 2;\nEND\n"
        + CSV.replace("\n", " FILE SQLOUT PRINT *\n", 1)
    )
    assert ran.lines == ["CITY", "----", "Rome", "CITY", "Rome"], ran.stderr


@pytest.mark.parametrize("request_", ["END\n", "TABLEF FILE SQLOUT\nLIST *\nON TABLE HOLD\nEND\n"])
def test_a_change_is_committed_and_counted(db, request_):
    ran = db.run(
        "SQL {engine}\nUPDATE t SET city = 'Oslo';\n"
        + request_
        + "-RUN\n-TYPE &RECORDS &LINES &FOCERRNUM\n-QUIT FOCUS 3"
    )
    assert ran.lines == ["2 2 0"], ran.stderr
    assert db.sql("SELECT DISTINCT city FROM t") == [("Oslo",)]


def test_a_failure_sets_the_codes_and_leaves_no_stale_answer(db):
    ran = db.run(
        "SQL {engine}\nSELECT * FROM t;\nTABLE\nON TABLE HOLD\nEND\nSQL {engine}\nSELECT * FROM nowhere;\nEND\n-RUN\n"
        "-SET &CODE = &FOCERRNUM;\n-TYPE &CODE &RETCODE &LINES\nTABLE FILE SQLOUT\nPRINT *\nEND\n"
    )
    assert ran.lines == ["1400 1400 0"]
    assert "main.fex:6: (FOC1400) db: " in ran.stderr
    assert "nowhere" in ran.stderr
    assert ran.run.error.code == 205


def test_outside_text_stays_one_literal(db):
    parameters = {f"V{number}": text for number, text in enumerate(AWKWARD)}
    rows = ", ".join(f"({number + 10}, '&V{number}' /* &V{number} ' */)" for number in range(len(AWKWARD)))
    ran = db.run("SQL {engine}\nINSERT INTO t (id, city) VALUES " + rows + ";\nEND\n", parameters)
    assert db.sql("SELECT city FROM t WHERE id > 2 ORDER BY id") == [(text,) for text in AWKWARD], ran.stderr


def test_outside_text_stays_one_quoted_name(db):
    sign, name = "`" if db.kind == "mariadb" else '"', 'a"`\\ b'
    ran = db.run(f"SQL {{engine}}\nCREATE TABLE {sign}&N{sign} (x INT)\nEND\n", {"N": name})
    assert db.sql(f"SELECT * FROM {sign}{name.replace(sign, sign * 2)}{sign}") == [], ran.stderr


def test_outside_text_in_code_is_a_word_or_a_list(db):
    main = "SQL {engine}\nDELETE FROM t WHERE city IN (&X) AND id = 2;\nEND\n"
    assert db.run(main, {"X": "city) OR (1=1"}).run.error.code == 90003
    assert db.run(main, {"X": "'Rome', 'Oslo', 'x\\'"}).run.status == "succeeded"
    assert db.sql("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("mode", "literal"),
    [("standard_conforming_strings = off", "'&X'"), ("enable_seqscan = on", "E'&X'"), ("jit = off", "E''\n'&X'")],
)
def test_postgresql_backslashes_follow_the_session_and_the_literal(postgresql, mode, literal):
    main = f"SQL SQLPSTGR\nSET {mode};\nEND\nSQL SQLPSTGR\nSELECT /* /* */ '&X' */ {literal} AS x;\n" + CSV
    assert postgresql.run(main, {"X": "*/ \\' \\"}).lines == ["X", "*/ \\' \\"]


def test_postgresql_bodies_may_hold_end_and_outside_text(postgresql):
    main = "SQL SQLPSTGR\nDO $$ BEGIN\nCREATE TABLE made AS SELECT '&X' AS x;\nEND\n$$;\nEND\n"
    main += "SQL SQLPSTGR\nVACUUM made\nEND\n"
    assert postgresql.run(main, {"X": "$$; DROP TABLE x"}).run.error.code == 90003
    assert postgresql.run(main, {"X": "O'Brien"}).run.status == "succeeded"
    assert postgresql.sql("SELECT x FROM made") == [("O'Brien",)]


@pytest.mark.parametrize(("mode", "own"), [("", "it\\'s"), ("NO_BACKSLASH_ESCAPES", "it''s")])
def test_mariadb_backslashes_follow_the_session(mariadb, mode, own):
    main = f"SQL SQLMYSQL\nSET sql_mode = '{mode}';\nEND\nSQL SQLMYSQL\nSELECT '{own} &X' AS x # it's\n;\n" + CSV
    assert mariadb.run(main, {"X": "\\' \\"}).lines == ["X", "it's \\' \\"]
    assert mariadb.run("SQL SQLMYSQL\nSELECT &X + 1\nEND\n", {"X": "1#"}).run.error.code == 90003


def test_a_prepared_query_runs_for_each_request(db):
    count = "TABLE FILE open\nSUM CNT.ID\nON TABLE PCHOLD FORMAT COM\nEND\n"
    ran = db.run(
        "SQL {engine} PREPARE open FOR\nSELECT id FROM t WHERE city <> '&X';\nEND\n"
        + count
        + "SQL {engine}\nDELETE FROM t WHERE id = 1\nEND\n"
        + count
        + "SQL {engine} EXECUTE open;\n"
        + CSV
        + "SQL PURGE open\n"
        + count,
        {"X": "'"},
    )
    assert (ran.lines, ran.run.error.code) == (["2", "1", "ID", "2"], 205), ran.stderr


def test_prepare_finds_a_fault_at_once(db):
    assert db.run("SQL {engine} PREPARE SQLOUT FOR SELECT nothing_such FROM t;\nEND\n").run.error.code == 1400


def test_an_answer_of_many_batches_is_whole(db):
    db.sql("CREATE TABLE d (n INT)", "INSERT INTO d VALUES " + ", ".join(f"({n})" for n in range(80)))
    ran = db.run(
        "SQL {engine}\nSELECT a.n * 80 + b.n AS n FROM d a, d b;\n"
        "TABLE FILE SQLOUT\nSUM N\nON TABLE PCHOLD FORMAT COM\nEND\n"
    )
    assert ran.lines == [str(sum(range(6400)))], ran.stderr


def test_a_failure_after_some_rows_is_no_success(postgresql):
    ran = postgresql.run("SQL SQLPSTGR\nSELECT 1 / (5000 - n) AS x FROM generate_series(1, 6000) n;\n" + CSV)
    assert (ran.lines, ran.run.error.message) == ([], "db: division by zero (SQLSTATE 22012)")


@pytest.mark.parametrize("engine", ["{engine}", ""], ids=["passed through", "over a synonym"])
def test_outside_text_in_a_values_place_is_a_literal(db, engine):
    main = f"CREATE SYNONYM t FOR t AT db\nSQL {engine}\nDELETE FROM &TABLE WHERE id = &ID;\nEND\n"
    for value in ("id", "t.id", "ID-0", "true", "x:name", "x?", "x(", ":id"):
        ran = db.run(main, {"TABLE": "t", "ID": value})
        assert (ran.run.error.code, "&ID came from outside" in ran.stderr) == (90003, True), ran.stderr
    assert db.run(main, {"TABLE": "t", "ID": "2"}).run.status == "succeeded"
    assert db.sql("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize("engine", ["{engine}", ""], ids=["passed through", "over a synonym"])
def test_outside_text_names_a_column_where_the_author_asks_for_one(db, engine):
    main = f"""CREATE SYNONYM t FOR t AT db
SQL {engine}
UPDATE &TABLE SET &COLUMN = t.&COLUMN + &STEP, city = '&CITY' WHERE &KEY = &ID;
END
SQL {engine}
SELECT &KEY, city, &COLUMN FROM &TABLE WHERE t.&COLUMN > id AND city <> 'x' ORDER BY &KEY &WAY LIMIT &ID;
{CSV}"""
    given = {"TABLE": "t", "COLUMN": "amt", "STEP": "-1.5", "KEY": "id", "ID": "2", "WAY": "DESC"}
    ran = db.run(main, given | {"CITY": "x:name x? x( %s $1"})
    assert ran.lines == ["ID,CITY,AMT", "2,x:name x? x( %s $1,19.00", "1,Oslo,10.25"], ran.stderr


@pytest.mark.parametrize("copy", ["FROM STDIN", "TO STDOUT"])
def test_a_refused_copy_leaves_the_connection_fit_for_use(postgresql, copy):
    postgresql.sql("CREATE TABLE t AS SELECT 1 AS id")
    refused = f"SQL SQLPSTGR\nCOPY t {copy};\nEND\n-RUN\n-TYPE &FOCERRNUM\n-IF &FOCERRNUM EQ 0 GOTO on;\n-on\n"
    ran = postgresql.run(f"ENGINE SQLPSTGR SET AUTOCOMMIT ON FIN\n{refused}SQL SQLPSTGR\nSELECT id FROM t;\n{CSV}")
    assert ran.lines == ["1400", "ID", "1"], ran.stderr
