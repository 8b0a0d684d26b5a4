"""What a load promises, on every database."""

from datetime import date
from decimal import Decimal

import pytest
import sqlalchemy

from tests.projects import until

OLD = "ID,CITY,AMT\n1,Oslo,10.25\n2,Rome,20.50\n"
STORED = [(1, "Oslo", 10.25), (2, "Rome", 20.5)]
COUNTERS = "-RUN\n-TYPE &TRANS &INPUT &CHNGD &DELTD &REJECTS\n"


def load(database, rows, phrase, after=COUNTERS):
    database.project.write({"rows.csv": rows})
    return database.run(f"TABLE FILE rows\nPRINT *\nON TABLE {phrase}\nEND\n{after}")


def loaded(database, rows, phrase, after=COUNTERS):
    ran = load(database, rows, phrase, after)
    assert ran.run.status == "succeeded", ran.stderr
    return ran.lines


def table(database, query="SELECT * FROM t ORDER BY 1, 2"):
    def plain(value):
        return float(value) if isinstance(value, Decimal) else str(value) if isinstance(value, date) else value

    return [tuple(map(plain, row)) for row in database.sql(query)]


def shown(name, fields):
    return f"TABLE FILE {name}\nPRINT {fields}\nON TABLE PCHOLD FORMAT CSV\nEND\n"


@pytest.fixture
def filled(database):
    database.sql(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, city VARCHAR(6), amt DECIMAL(6, 2))",
        "INSERT INTO t VALUES (1, 'Oslo', 10.25), (2, 'Rome', 20.5)",
    )
    database.project.write(
        {
            "syn.mas": f"FILENAME=SYN, SUFFIX={database.engine}, $\nSEGMENT=SYN, SEGTYPE=S0, $\n"
            "FIELD=NR, ALIAS=id, USAGE=I5, ACTUAL=I4, $\nFIELD=TOWN, ALIAS=city, USAGE=A6V, ACTUAL=A6V, MISSING=ON, $\n"
            "FIELD=AMT, ALIAS=amt, USAGE=P8.2, ACTUAL=P4, MISSING=ON, $\n",
            "syn.acx": "SEGNAME=SYN, TABLENAME=t, CONNECTION=db, KEYS=1, $\n",
        }
    )
    return database


def test_a_new_table_has_room_for_other_days_and_is_readable_by_name(database):
    assert loaded(database, OLD, "LOAD t IN db APPEND") == ["2 2 0 0 0"]
    later = "ID,CITY,AMT\n30000000000,Llanfairpwllgwyngyll,123456789.5\n"
    lines = loaded(database, later, "LOAD t IN db APPEND", shown("t", "CITY WHERE ID GT 1 BY ID NOPRINT"))
    assert lines == ["CITY", "Rome", "Llanfairpwllgwyngyll"]


def test_values_arrive_as_they_are(database):
    texts = ["\\.", 'say "hi", twice', "a\\nb\\", "100%s", "é😀", "two\nlines", "NULL", "\\N", "it's"]
    texts += ["a\tb", "a\rb", "a\\\tb", "#1"]
    rows = "T\n" + "".join('"' + text.replace('"', '""') + '"\n' for text in texts)
    loaded(database, rows, "LOAD t IN db APPEND")
    assert sorted(table(database, "SELECT * FROM t")) == sorted((text,) for text in texts)
    rows = "ID,BIG,DAY,AT\n1,12345678901234567890.123,2024-02-29,2024-02-29 23:59:59.000001\n2,,,\n"
    assert loaded(database, rows, "LOAD u IN db APPEND", shown("u", "BIG DAY AT BY ID")) == rows.splitlines()


def test_merge_takes_the_primary_key_and_leaves_other_columns_alone(filled):
    assert loaded(filled, "CITY,ID\nPisa,2\nBern,3\nGenf,3\n", "LOAD t IN db MERGE") == ["3 1 1 0 0"]
    assert table(filled) == [STORED[0], (2, "Pisa", 20.5), (3, "Genf", None)]


def test_a_few_keys_are_searched_for_in_a_larger_table_and_case_counts(database):
    rows = ", ".join(f"('k{number}', 0)" for number in range(30))
    database.sql("CREATE TABLE t (k VARCHAR(5), v INTEGER)", f"INSERT INTO t VALUES {rows}, ('a', 0), ('A', 0)")
    assert loaded(database, "K,V\na,1\nK1,2\n", "LOAD t IN db MERGE KEY K") == ["2 1 1 0 0"]
    assert loaded(database, "K,V\nA,3\n", "LOAD t IN db REPLACE WHERE (K EQ 'A')") == ["1 1 0 1 0"]
    assert table(database, "SELECT * FROM t WHERE v > 0 ORDER BY v") == [("a", 1), ("K1", 2), ("A", 3)]


def test_a_slice_may_hold_missing_values(filled):
    filled.sql("INSERT INTO t VALUES (3, NULL, 1), (4, NULL, NULL), (5, 'Bern', NULL)")
    phrase = "LOAD t IN db REPLACE WHERE (CITY IS MISSING OR AMT LT 15)"
    assert loaded(filled, "ID,AMT\n6,1\n", phrase) == ["1 1 0 4 0"]
    assert table(filled) == [STORED[1], (6, None, 1)]


@pytest.mark.parametrize("mode", ["APPEND", "REPLACE", "MERGE"])
def test_a_value_that_does_not_fit_fails_the_load(filled, mode):
    ran = load(filled, "ID,CITY,AMT\n7,Bern,1\n8,Bern,1.005\n", f"LOAD t IN db {mode}")
    assert "AMT: '1.005' does not fit" in ran.stderr and ran.run.status == "failed"
    assert table(filled) == STORED


def test_within_the_limit_such_rows_are_held_with_their_reasons(filled):
    rows = "ID,CITY,AMT\n3,Trieste,1\n4,Bern,10000\nx,Bern,1\n5.5,Bern,1\n,Bern,1\n6,Bern,9999.99\n"
    phrase = "LOAD t IN db MERGE\nON TABLE REJECTS bad\nON TABLE ERROR LIMIT 5"
    counters, _, *bad = loaded(filled, rows, phrase, COUNTERS + shown("bad", "REJECT_LINE REJECT_REASON"))
    assert counters == "6 1 0 0 5"
    reasons = ["1,CITY: 'Trieste' does", "2,AMT: '10000.00' does", "3,ID: 'x' does", "4,ID: '5.5' does", "5,ID may not"]
    assert [line.replace('"', "")[: len(start)] for line, start in zip(bad, reasons, strict=True)] == reasons
    assert table(filled) == [*STORED, (6, "Bern", 9999.99)]


def test_a_time_does_not_fit_a_date(database):
    database.sql("CREATE TABLE t (id INTEGER, day DATE)")
    rows = "ID,DAY\n1,2024-01-31 00:00:00\n2,2024-01-31 00:00:01\n"
    assert loaded(database, rows, "LOAD t IN db APPEND\nON TABLE ERROR LIMIT 1") == ["2 1 0 0 1"]
    assert table(database) == [(1, "2024-01-31")]


def test_a_constraint_undoes_everything(filled):
    ran = load(filled, "ID\n5\n5\n", "LOAD t IN db REPLACE")
    assert "FOC1400" in ran.stderr and table(filled) == STORED


def test_a_failed_first_load_leaves_no_table(database):
    assert load(database, OLD, "LOAD t IN db APPEND VALIDATE FEW = ID LT 2;").run.status == "failed"
    assert "has no table" in database.run("TABLE FILE t IN db\nPRINT *\nEND\n").stderr


def test_commit_every_keeps_the_parts_before_a_failure(database):
    database.sql("CREATE TABLE t (id INTEGER, v INTEGER CHECK (v < 9))")
    ran = load(database, "ID,V\n1,1\n2,2\n3,3\n4,9\n5,5\n", "LOAD t IN db MERGE KEY ID COMMIT EVERY 2")
    assert "kept the first 2 rows" in ran.stderr and table(database) == [(1, 1), (2, 2)]


def test_under_autocommit_on_fin_the_run_decides(filled):
    filled.project.write({"rows.csv": "ID\n3\n"})
    main = "ENGINE {engine} SET AUTOCOMMIT ON FIN\nTABLE FILE rows\nPRINT *\nON TABLE LOAD t IN db MERGE\nEND\n-RUN\n"
    assert filled.run(main + "-QUIT FOCUS 3\n").run.status == "failed" and table(filled) == STORED
    assert filled.run(main).run.status == "succeeded" and len(table(filled)) == 3


def test_a_table_can_replace_itself(filled):
    ran = filled.run("TABLE FILE t IN db\nPRINT *\nWHERE ID EQ 2\nON TABLE LOAD t IN db REPLACE\nEND\n")
    assert table(filled) == STORED[1:], ran.stderr


def test_differing_rows_from_a_database_need_an_order(filled):
    request = "TABLE FILE t IN db\nPRINT COMPUTE K/I1 = 1; CITY {}\nON TABLE LOAD u IN db MERGE KEY K\nEND\n"
    assert "no order" in filled.run(request.format("")).stderr
    query = "SQL {engine} SELECT 1 AS k, city FROM t%s;\nTABLE FILE SQLOUT\nON TABLE LOAD u IN db MERGE KEY K\nEND\n"
    assert "no order" in filled.run(query % "").stderr
    assert filled.run(query % " ORDER BY id").run.status == "succeeded"
    filled.run(request.format("BY HIGHEST ID NOPRINT"))
    assert table(filled, "SELECT * FROM u") == [(1, "Oslo")]


def test_a_source_with_no_good_row_closes_nothing_unless_allowed(database):
    phrase = "LOAD t IN db HISTORY KEY ID WHEN ABSENT CLOSE {}\nON TABLE ERROR LIMIT 5"
    loaded(database, OLD, phrase.format(""))
    for leaves_none in ("\nWHERE ID GT 9", "VALIDATE HIGH = ID GT 9;"):
        assert "add ALLOW EMPTY" in load(database, "ID\n3\n", phrase.format(leaves_none)).stderr
    assert loaded(database, OLD, phrase.format("")) == ["2 0 0 0 0"]
    assert loaded(database, OLD, phrase.format("ALLOW EMPTY\nWHERE ID GT 9")) == ["0 0 2 0 0"]


def test_history_closes_absent_keys_and_overwrites_untracked_columns(database):
    phrase = "LOAD t IN db HISTORY KEY ID TRACK CITY AS OF '{}' WHEN ABSENT CLOSE SURROGATE KEY SK"
    loaded(database, "ID,CITY,AMT\n1,,1\n2,Rome,2\n3,Bern,3\n", phrase.format(20260101))
    assert loaded(database, "ID,CITY,AMT\n1,,5\n2,Pisa,2\n", phrase.format("2026-02-01")) == ["2 1 3 0 0"]
    assert table(database) == [
        (1, 1, None, 5, "2026-01-01", "9999-12-31", 1),
        (2, 2, "Rome", 2, "2026-01-01", "2026-02-01", 0),
        (3, 3, "Bern", 3, "2026-01-01", "2026-02-01", 0),
        (4, 2, "Pisa", 2, "2026-02-01", "9999-12-31", 1),
    ]
    assert "AS OF is before" in load(database, "ID,CITY,AMT\n2,Genf,2\n", phrase.format(20260115)).stderr


def test_merge_into_with_conditions_and_stored_values(filled):
    phrase = """MERGE INTO FILE syn
MATCHING TRG.NR EQ SRC.ID;
WHEN MATCHED AND SRC.AMT EQ 0; DELETE
WHEN MATCHED AND TRG.TOWN EQ 'Oslo'; UPDATE AMT = TRG.AMT + SRC.AMT;
WHEN MATCHED UPDATE TOWN = 'other';
WHEN NOT MATCHED INSERT NR = SRC.E01; TOWN = 'new';"""
    filled.sql("INSERT INTO t VALUES (3, 'Bern', 3)")
    assert loaded(filled, "ID,AMT\n1,1\n2,0\n3,1\n4,1\n", phrase) == ["4 1 2 1 0"]
    assert table(filled) == [(1, "Oslo", 11.25), (3, "other", 3), (4, "new", None)]


def test_merge_into_matches_on_any_condition(filled):
    phrase = "MERGE INTO FILE syn\nMATCHING TRG.AMT GT SRC.LEAST;\nWHEN MATCHED UPDATE AMT = TRG.AMT * 2;"
    assert loaded(filled, "LEAST\n5\n", phrase) == ["1 0 2 0 0"]
    assert table(filled) == [(1, "Oslo", 20.5), (2, "Rome", 41)]
    assert "match the same row" in load(filled, "LEAST\n5\n6\n", phrase).stderr


def test_modify_in_the_shape_that_design_tools_generate(filled):
    filled.project.write({"rows.csv": "A,B\n2,Pisa\n3,Bern\n4,Genf\n"})
    ran = filled.run("""TABLE FILE rows
PRINT *
ON TABLE HOLD AS SQLIN FORMAT DATREC
END
MODIFY FILE syn
 FIXFORM FROM SQLIN ALIAS PROPAGATE
 GOTO FIRST
 CASE FIRST
  COMPUTE
   NR/I11=E01;
   TOWN/A6V MISSING ON=E02;
  MATCH NR
   ON MATCH UPDATE * SEG SYN
   ON NOMATCH INCLUDE
  GOTO TOP
 ENDCASE
 CASE AT START
  START 0
  STOP 2
  STOP DBMSERRORS 100
  LOG DUPL MSG OFF
  CHECK 1000
 ENDCASE
 DATA VIA SQLGET
END
""" + COUNTERS)  # fmt: skip
    assert ran.lines == ["2 1 1 0 0"], ran.stderr
    assert table(filled) == [STORED[0], (2, "Pisa", 20.5), (3, "Bern", None)]


def test_hold_to_an_engine_fills_a_table_again_and_again(database):
    for _ in range(2):
        lines = loaded(database, OLD, "HOLD AS kept FORMAT {engine} TABLENAME t", shown("kept", "CITY BY ID"))
    assert lines == ["ID,CITY", "1,Oslo", "2,Rome"] and table(database) == STORED


def test_loads_into_one_table_take_turns(database):
    one = "TABLE FILE INROWS\nPRINT NUMBER\nON TABLE LOAD {} IN db {}\nEND\n"
    database.project.write({"one.fex": one.format("t", "APPEND SURROGATE KEY SK") + one.format("u", "REPLACE")})
    ran = database.run("PROCESS FLOW\nSTEP all RUN one FOR EACH NUMBER FROM 1 TO 8 PARALLEL 3\nEND\n")
    assert table(database, "SELECT sk FROM t ORDER BY 1") == [(number,) for number in range(1, 9)], ran.stderr
    assert len(table(database, "SELECT * FROM u")) == 1


def test_a_table_that_cannot_roll_back_is_refused(mariadb):
    mariadb.sql(
        "CREATE TABLE t (id INTEGER) ENGINE = MyISAM",
        "CREATE TABLE safe (n INTEGER) ENGINE = InnoDB",
        "CREATE VIEW `a``b` AS SELECT id FROM safe, t AS other",
        "CREATE VIEW outer_view AS SELECT * FROM `a``b`",
        "CREATE VIEW safe_view AS SELECT n AS id FROM safe AS t",
    )
    assert "t is stored by MyISAM and cannot undo" in load(mariadb, "ID\n1\n", "LOAD t IN db APPEND").stderr
    assert "view of t, which is stored by MyISAM" in load(mariadb, "ID\n1\n", "LOAD outer_view IN db APPEND").stderr
    load(mariadb, "ID\n1\n", "LOAD safe_view IN db APPEND")
    assert mariadb.sql("SELECT n FROM safe UNION ALL SELECT id FROM t") == [(1,)]


def test_postgresql_s_own_types(postgresql):
    columns = "id SMALLINT, n NUMERIC, r REAL, b BOOLEAN, z TIMESTAMPTZ, s SERIAL"
    postgresql.sql(f"CREATE TABLE t ({columns})")
    rows = "ID,N,R,B,Z\n1,100,0.1,1,2024-06-01 12:00:00\n40000,1,1,0,\n2,1,0.123456789,0,\n3,1,1,2,\n"
    for changed in ("1 0", "0 1"):
        lines = loaded(postgresql, rows, "LOAD t IN db MERGE KEY ID, N, Z\nON TABLE ERROR LIMIT 3")
        assert lines == [f"4 {changed} 0 3"]
    query = "SELECT n::text, r, b, (z AT TIME ZONE 'UTC')::text, s FROM t"
    assert postgresql.sql(query) == [("100", 0.1, True, "2024-06-01 12:00:00", 1)]


def test_a_float_fits_a_decimal_unless_it_would_be_rounded(filled):
    filled.project.write({"rows.csv": "ID\n3\n4\n"})
    computed = "COMPUTE TENTH/D8.2 = 0.1; NOPRINT COMPUTE AMT/D8.2 = IF ID EQ 3 THEN TENTH * 3 ELSE TENTH / 3;"
    ran = filled.run(f"TABLE FILE rows\nPRINT ID {computed}\nON TABLE LOAD syn APPEND\nON TABLE ERROR LIMIT 1\nEND\n")
    assert table(filled)[2:] == [(3, None, 0.3)], ran.stderr


def test_names_with_a_schema_or_odd_characters(postgresql):
    postgresql.sql("DROP SCHEMA IF EXISTS dw CASCADE", "CREATE SCHEMA dw")
    phrase = "LOAD dw.Shops IN db MERGE KEY ID"
    assert loaded(postgresql, OLD, phrase, shown("shops", "ID BY ID NOPRINT")) == ["ID", "1", "2"]
    assert table(postgresql, "SELECT * FROM dw.shops ORDER BY 1") == STORED


def test_a_column_s_name_stays_a_name(database):
    database.project.write({"rows.csv": OLD})
    request = "TABLE FILE rows\nPRINT ID AS ORDER CITY AS '5% off\" :x'\nON TABLE LOAD t IN db MERGE KEY ORDER\nEND\n"
    ran = database.run(request * 2 + COUNTERS)
    assert ran.lines == ["2 0 2 0 0"], ran.stderr


def test_many_rows_of_a_partitioned_table_are_changed_by_their_places(postgresql):
    postgresql.sql(
        "CREATE TABLE t (id INTEGER, n INTEGER) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (70000)",
        "CREATE TABLE high PARTITION OF t DEFAULT",
        "INSERT INTO t SELECT i, 0 FROM generate_series(1, 120000) i",
    )
    rows = "ID,N\n" + "".join(f"{number},{number}\n" for number in range(1, 100_001))
    assert loaded(postgresql, rows, "LOAD t IN db MERGE KEY ID") == ["100000 0 100000 0 0"]
    assert table(postgresql, "SELECT count(*) FROM t WHERE n = id") == [(100_000,)]
    assert loaded(postgresql, rows, "LOAD t IN db MERGE KEY ID WHEN MATCHED DELETE") == ["100000 0 0 100000 0"]
    assert table(postgresql, "SELECT min(id), count(*), max(n) FROM t") == [(100_001, 20_000, 0)]


def test_a_load_sees_the_one_that_it_waited_for_whatever_the_default_isolation(postgresql):
    strict = f"{postgresql.url}?options=-cdefault_transaction_isolation%3Drepeatable%5C%20read"
    postgresql.sql("CREATE TABLE t (id INTEGER)")
    request = "TABLE FILE rows\nPRINT *\nON TABLE LOAD t IN db REPLACE\nEND\n"
    project = postgresql.project
    project.write({"agentsrv.toml": f'[connections]\ndb = "{strict}"\n', "rows.csv": "ID\n1\n", "main.fex": request})
    with sqlalchemy.create_engine(postgresql.url, poolclass=sqlalchemy.NullPool).begin() as writer:
        writer.exec_driver_sql("INSERT INTO t VALUES (2)")
        run = project.client.run("main.fex", wait=False)
        until(lambda: postgresql.sql("SELECT 1 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"))
    assert project.client.get(run.id, wait=True).status == "succeeded"
    assert postgresql.sql("SELECT id FROM t") == [(1,)]


def test_a_hold_has_no_key_so_nokeys_changes_nothing(database):
    database.project.write({"rows.csv": OLD + "2,Pisa,1\n"})
    hold = "TABLE FILE rows\nPRINT CITY\nBY ID\nON TABLE HOLD NOKEYS AS t FORMAT {engine}\nEND\n"
    ran = database.run(hold + "TABLE FILE rows\nPRINT ID CITY\nON TABLE LOAD t MERGE\nEND\n")
    assert "has no key" in ran.stderr
    assert table(database) == [(1, "Oslo"), (2, "Pisa"), (2, "Rome")]


@pytest.mark.parametrize(
    "command",
    [
        "TABLE FILE syn\nPRINT *\nWHERE NR EQ 1\nON TABLE LOAD syn REPLACE\nEND",
        "MODIFY FILE syn\nFREEFORM NR\nDATA\n7,$\nEND",
        "CREATE FILE syn DROP",
        "DROP FILE syn",
    ],
)
def test_write_no_keeps_out_every_change(filled, command):
    filled.project.write({"syn.acx": "SEGNAME=SYN, TABLENAME=t, CONNECTION=db, WRITE=NO, $\n"})
    assert "WRITE=NO" in filled.run(command).stderr
    assert table(filled) == STORED


def test_a_failed_load_shows_no_counters_of_the_one_before(filled):
    again = (
        "TABLE FILE rows\nPRINT *\nON TABLE LOAD t IN db APPEND\nEND\n-RUN\n-SET &RC = &RETCODE;\n-TYPE &RC &INPUT\n"
    )
    assert load(filled, "ID\n3\n", "LOAD t IN db APPEND", again).lines == ["1400 0"]


def test_a_key_that_comes_back_may_not_overlap_its_closed_row(database):
    phrase = "LOAD t IN db HISTORY KEY ID AS OF '2026-{}-01' WHEN ABSENT CLOSE\nON TABLE ERROR LIMIT 1"
    loaded(database, "ID\n1\n", phrase.format("01"))
    loaded(database, "ID\n2\n", phrase.format("05"))
    assert loaded(database, "ID\n1\n3\n", phrase.format("03")) == ["2 1 0 0 1"]
    assert loaded(database, "ID\n1\n2\n3\n", phrase.format("05")) == ["3 1 0 0 0"]


def test_digits_that_are_no_date_do_not_become_the_base_date(database):
    database.sql("CREATE TABLE t (day DATE)")
    database.project.write({"rows.csv": "N\n20240229\n20241399\n19001231\n"})
    request = (
        "TABLE FILE rows\nPRINT COMPUTE DAY/I8YYMD = N;\nON TABLE LOAD t IN db APPEND\nON TABLE ERROR LIMIT 1\nEND\n"
    )
    assert database.run(request).run.status == "succeeded"
    assert table(database, "SELECT day FROM t ORDER BY 1") == [("1900-12-31",), ("2024-02-29",)]


def test_the_database_numbers_on_from_a_surrogate_key(database):
    own = {"sqlite": "INTEGER", "postgresql": "SERIAL", "mariadb": "INTEGER AUTO_INCREMENT"}[database.kind]
    database.sql(f"CREATE TABLE t (sk {own} PRIMARY KEY, id INTEGER)")
    loaded(database, "ID\n5\n6\n", "LOAD t IN db APPEND SURROGATE KEY SK")
    database.sql("INSERT INTO t (id) VALUES (7)")
    assert table(database) == [(1, 5), (2, 6), (3, 7)]


def test_replace_with_no_rows_fails_unless_it_is_allowed(filled):
    assert "ALLOW EMPTY" in load(filled, "ID\n", "LOAD t IN db REPLACE").stderr
    assert table(filled) == STORED
    loaded(filled, "ID\n", "LOAD t IN db REPLACE ALLOW EMPTY")
    assert table(filled) == []


def test_replace_keeps_views_and_an_older_snapshot_and_casts_its_numbers(postgresql):
    postgresql.sql("CREATE TABLE t (x FLOAT8)", "INSERT INTO t VALUES (1.5)", "CREATE VIEW v AS TABLE t")
    engine = sqlalchemy.create_engine(postgresql.url, poolclass=sqlalchemy.NullPool, isolation_level="REPEATABLE READ")
    with engine.connect() as earlier:
        earlier.exec_driver_sql("SELECT 1")
        loaded(postgresql, "X\n5\n", "LOAD t IN db REPLACE")
        assert earlier.exec_driver_sql("TABLE t").all() == [(1.5,)]
    assert postgresql.sql("TABLE v") == [(5.0,)]
