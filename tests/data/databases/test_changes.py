"""UPDATE and DELETE over a table's synonym. tests/trials/test_changes_agree.py has the generated ones."""

import threading

import pytest
import sqlalchemy

from tests.projects import until

SYNONYM = "CREATE SYNONYM s FOR t AT db\n"
EMPTY = "SQL DELETE FROM s;\nEND\n"
WAITS_FOR_LOCK = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


def change(database, statement, start=SYNONYM):
    return database.run(f"{start}SQL\n{statement};\nEND\n-RUN\n-TYPE &RECORDS\n")


def count(database, statement, start=SYNONYM):
    ran = change(database, statement, start)
    assert ran.run.status == "succeeded", ran.stderr
    return int(ran.stdout)


def texts(database, columns):
    return [",".join(map(str, row)) for row in database.sql(f"SELECT {columns} FROM t ORDER BY 1")]


def describe(database, *declarations):
    master = f"FILE=s, SUFFIX={database.engine}\nSEGNAME=s\n" + "".join(f"{each},$\n" for each in declarations)
    database.project.write({"s.mas": master, "s.acx": "SEGNAME=s, TABLENAME=t, CONNECTION=db,$\n"})


def test_days_are_added_to_a_date(database):
    database.sql("CREATE TABLE t (id INT, d DATE)", "INSERT INTO t VALUES (1, '2020-01-31'), (2, '2031-02-25')")
    assert count(database, "DELETE FROM s WHERE d >= DATE '2031-03-01' - 30") == 1
    assert count(database, "UPDATE s SET d = d + 1") == 1
    assert texts(database, "id, d") == ["1,2020-02-01"]


def test_values_are_those_of_duckdb(database):
    database.sql(
        "CREATE TABLE t (a INT, b INT, c INT, m INT, x DECIMAL(9, 2))", "INSERT INTO t VALUES (7, 2, 0, NULL, 7.55)"
    )
    assert count(database, "UPDATE s SET a = b, b = a, c = greatest(a, m) + log(100), x = x % 2") == 1
    assert texts(database, "a, b, c, x") == ["2,7,9,1.55"]


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ("a = a / 2", "A: '3.5' does not fit"),
        ("a = 1.5", "A: '1.5' does not fit"),
        ("x = x + 0.005", "X: '1.005' does not fit"),
        ("x = x + 1", "X: '1000.00' does not fit"),
        ("c = 'abc '", "C: 'abc ' does not fit"),
        ("a = NULL", "A may not be missing"),
        ("f = 1 / (a - 7)", "F would be inf"),
    ],
)
def test_a_value_that_does_not_fit_changes_no_row(database, values, why):
    database.sql(
        "CREATE TABLE t (a INT NOT NULL, x DECIMAL(5, 2), c VARCHAR(3), f DOUBLE PRECISION)",
        "INSERT INTO t VALUES (2, 1, 'a', 0), (7, 999, 'b', 0)",
    )
    before = database.sql("SELECT * FROM t")
    assert why in change(database, f"UPDATE s SET {values}").stderr
    assert count(database, f"UPDATE s SET {values} WHERE a = 0") == 0
    assert database.sql("SELECT * FROM t") == before


@pytest.mark.parametrize(
    ("statement", "why"),
    [
        ("UPDATE s", "UPDATE needs SET"),
        ("UPDATE s SET WHERE n = 1", "UPDATE needs SET"),
        ("DELETE FROM s WHERE", "not understood"),
        ("UPDATE s SET n = 0 WHERE", "not understood"),
        ("UPDATE s SET n = 0 WHERE n = 5 WHERE n = 1", "not understood"),
        ("UPDATE s SET n = 0 SET n = 2", "one SET"),
        ("UPDATE s SET n = max(n)", "write a subquery"),
        ("UPDATE s SET n = *", "one value for each row"),
        ("UPDATE s SET (n, n) = (1, 2)", "SET takes field = value"),
        ("DELETE FROM s AS z(m) WHERE m = 1", "other names"),
        ("DELETE FROM s WHERE z.n = 1", '"z" not found'),
    ],
)
def test_a_malformed_statement_changes_nothing(sqlite, statement, why):
    sqlite.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    assert why in change(sqlite, statement).stderr
    assert texts(sqlite, "n") == ["1"]


def test_the_largest_integer_does_not_overflow(database):
    database.sql("CREATE TABLE t (n BIGINT)", f"INSERT INTO t VALUES ({2**63 - 2})")
    assert count(database, "UPDATE s SET n = n + 1") == 1
    assert "Overflow" in change(database, "UPDATE s SET n = n + 1").stderr
    assert database.sql("SELECT n FROM t") == [(2**63 - 1,)]


@pytest.mark.parametrize("values", ["n = 1", "n = abs(n)"])
def test_a_row_counts_though_its_values_stay(database, values):
    database.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (1), (2)")
    assert count(database, f"UPDATE s SET {values} WHERE n = 1") == 2


def test_a_key_may_take_the_value_that_another_row_gives_up(database):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 10), (2, 20), (3, 30)")
    assert count(database, "UPDATE s SET id = id + 1, n = n + id") == 3
    assert texts(database, "id, n") == ["2,11", "3,22", "4,33"]
    assert "FOC1400" in change(database, "UPDATE s SET id = id + 1 WHERE id < 4").stderr
    assert texts(database, "id, n") == ["2,11", "3,22", "4,33"]


def test_a_key_that_keeps_its_value_is_not_moved(database):
    database.sql(
        "CREATE TABLE t (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) ON UPDATE SET NULL)",
        "INSERT INTO t VALUES (1), (2), (3)",
        "INSERT INTO child VALUES (2)",
    )
    assert count(database, "UPDATE s SET id = 4 - id") == 3
    assert database.sql("SELECT * FROM child") == [(2,)]


def test_a_uuid_is_compared_as_the_text_that_is_read(database):
    one, two = "0000000a-0000-4000-8000-000000000002", "0000000b-0000-4000-8000-000000000001"
    database.sql("CREATE TABLE t (id UUID PRIMARY KEY, n INT)", f"INSERT INTO t VALUES ('{one}', 0), ('{two}', 0)")
    for test, matches in {f"= '{one}'": 1, f"= '{one.upper()}'": 0, "= 'x'": 0, f"< '{two}'": 1}.items():
        assert count(database, f"UPDATE s SET n = n + 1 WHERE id {test}") == matches
        assert count(database, f"UPDATE s SET n = n * 2 WHERE id {test}") == matches
    assert texts(database, "n") == ["0", "6"]


def test_a_cluster_is_changed_in_its_first_segment(database):
    database.sql("CREATE TABLE t (id INT, n INT)", "INSERT INTO t VALUES (1, 0), (2, 0)")
    describe(database, "FIELD=ID,id,I9,I4", "FIELD=N,n,I9,I4")
    cluster = "FILE=both\nSEGNAME=s, CRFILE=s,$\n"
    cluster += "SEGNAME=names, PARENT=s, SEGTYPE=KU, CRFILE=names, JOIN_WHERE=s.ID EQ names.K;,$\n"
    database.project.write({"joined.mas": cluster, "names.csv": "K,WORD\n1,one\n2,three\n"})
    assert count(database, "UPDATE joined SET n = length(word) WHERE word <> 'one'", "") == 1
    assert texts(database, "id, n") == ["1,0", "2,5"]


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_synonym_may_leave_out_columns_and_read_missing_values_as_zero(database, key):
    database.sql(
        f"CREATE TABLE t (id INT {key}, n INT, c VARCHAR(5))",
        "INSERT INTO t VALUES (1, NULL, 'a '), (2, 0, 'a'), (3, 5, 'A'), (4, 5, 'b')",
    )
    describe(database, "FIELD=AMOUNT,n,I9,I4", "FIELD=CODE,c,A5,A5", "DEFINE TWICE/I9 = AMOUNT * 2;")
    assert count(database, "UPDATE s SET amount = amount + 1 WHERE amount = 0 AND code = 'a'", "") == 2
    assert count(database, "DELETE FROM s WHERE twice = 10 AND code < 'a'", "") == 1
    assert texts(database, "id, n, c") == ["1,1,a ", "2,1,a", "4,5,b"]


def test_rows_that_a_filter_hides_are_left_alone(database):
    database.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (2), (3)")
    start = SYNONYM + "FILTER FILE s\nNAME=LOW\nWHERE N LT 3\nEND\nSET FILTER = LOW IN s ON\n"
    assert count(database, "DELETE FROM s WHERE n > 1", start) == 1
    assert texts(database, "n") == ["1", "3"]


def test_a_change_may_read_a_file_and_another_connection(database):
    database.sql("CREATE TABLE t (id INT, name VARCHAR(9))", "INSERT INTO t VALUES (1, ''), (2, ''), (3, '')")
    database.project.write({"names.csv": "N,WORD\n1,one\n2,two\n"})
    start = "TABLE FILE names\nPRINT N\nWHERE N EQ 2\nON TABLE LOAD wanted IN local APPEND\nEND\n"
    statement = "UPDATE s SET name = (SELECT word FROM names WHERE n = id) WHERE id IN (SELECT n FROM wanted)"
    assert count(database, statement, start + SYNONYM) == 1
    assert texts(database, "id, name") == ["1,", "2,two", "3,"]


def test_equal_rows_get_values_of_their_own_or_none(database):
    database.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (0), (0)")
    ran = change(database, "UPDATE s SET n = row_number() OVER ()")
    if database.kind == "mariadb":
        assert "it has no key to tell them apart" in ran.stderr
    assert texts(database, "n") == (["0", "0"] if database.kind == "mariadb" else ["1", "2"])


def test_a_change_through_a_view_stays_inside_it(database):
    if database.kind == "sqlite":
        pytest.skip("its views cannot be changed")
    database.sql(
        "CREATE TABLE t (id INT, n INT)",
        "INSERT INTO t VALUES (1, 1), (2, 2), (3, 1), (4, NULL)",
        "CREATE VIEW v AS SELECT n FROM t WHERE id <> 3",
    )
    start = "CREATE SYNONYM s FOR v AT db\n"
    assert count(database, "UPDATE s SET n = coalesce(n * 2, 0)", start) == 3
    assert count(database, "DELETE FROM s WHERE n % 4 = 2", start) == 1
    assert texts(database, "id, n") == ["2,4", "3,1", "4,0"]


def test_only_the_rows_that_plain_conditions_keep_are_fetched(database):
    """Reading the other row would fail."""
    database.sql("CREATE TABLE t (id INT, x DECIMAL(5, 2))", "INSERT INTO t VALUES (1, 3), (2, 0.5)")
    describe(database, "FIELD=ID,id,I9,I4", "FIELD=X,x,I9,I4")
    assert count(database, "UPDATE s SET x = x * x WHERE id <> 1 + 1 AND x % 2 = 1", "") == 1
    assert "X holds 0.5" in change(database, "UPDATE s SET x = x * x", "").stderr
    assert database.sql("SELECT x FROM t ORDER BY id") == [(9,), (0.5,)]


def test_a_change_is_undone_with_its_transaction(database):
    database.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1), (2), (3)")
    ran = database.run(
        f"{SYNONYM}ENGINE {{engine}} SET AUTOCOMMIT ON FIN\nSQL UPDATE s SET n = n * 2;\nEND\n"
        "SQL DELETE FROM s WHERE n = 6;\nEND\n-RUN\n-TYPE &RECORDS\nSQL ROLLBACK WORK\nEND\n"
    )
    assert ran.lines == ["1"], ran.stderr
    assert texts(database, "n") == ["1", "2", "3"]


@pytest.mark.parametrize("test", ["id = 1", "abs(id) = 1"])
def test_a_delete_does_not_cascade(database, test):
    database.sql(
        "CREATE TABLE t (id INT PRIMARY KEY)",
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1), (2)",
        "INSERT INTO child VALUES (1)",
    )
    assert "DELETE would also change child" in change(database, f"DELETE FROM s WHERE {test}").stderr
    assert count(database, f"DELETE FROM s WHERE NOT {test}") == 1
    assert database.sql("SELECT * FROM t JOIN child USING (id)") == [(1,)]


@pytest.mark.parametrize(
    ("kind", "waiting"),
    [
        ("postgresql", WAITS_FOR_LOCK),
        ("mariadb", "SELECT 1 FROM information_schema.processlist WHERE db = database() AND info LIKE '%FOR UPDATE'"),
    ],
    ids=["postgresql", "mariadb"],
)
def test_another_writers_change_is_not_lost(request, kind, waiting):
    database = request.getfixturevalue(kind)
    database.sql("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1)")
    doubling = threading.Thread(target=change, args=(database, "UPDATE s SET n = n * 2"))
    with sqlalchemy.create_engine(database.url, poolclass=sqlalchemy.NullPool).begin() as other:
        other.exec_driver_sql("UPDATE t SET n = 10")
        doubling.start()
        until(lambda: database.sql(waiting))
    doubling.join()
    assert texts(database, "n") == ["20"]


def test_sqlite_values_count_as_they_are_read(sqlite):
    sqlite.sql(
        "CREATE TABLE t (id INT, x DECIMAL(9, 2), d DATE, m TIMESTAMP)",
        "INSERT INTO t VALUES (1, 0.1 + 0.2, '2031-01-15 00:00:00', '2031-01-15T10:30:00')",
        "INSERT INTO t VALUES (2, 0.3, '2031-01-15', '2031-01-15 10:30:00.000'), ('none', 1, NULL, NULL)",
    )
    for test in ("x = 0.3", "d = '2031-01-15'", "m = '2031-01-15 10:30:00'"):
        assert count(sqlite, f"UPDATE s SET x = x WHERE {test}") == 2
        assert count(sqlite, f"UPDATE s SET id = id + 1 WHERE {test}") == 2
    assert "ID holds none" in change(sqlite, "DELETE FROM s WHERE id > 100").stderr


def test_a_zero_date_is_missing(mariadb):
    mariadb.sql("CREATE TABLE t (id INT PRIMARY KEY, d DATE)", "INSERT INTO t VALUES (1, 0), (2, '2020-01-01'), (3, 0)")
    assert count(mariadb, "DELETE FROM s WHERE d < '2021-01-01'") == 1
    assert count(mariadb, "DELETE FROM s WHERE d IS NULL AND id = 1") == 1


def test_a_table_that_cannot_roll_back_takes_only_what_is_sent(mariadb):
    mariadb.sql("CREATE TABLE t (n INT, c VARCHAR(5)) ENGINE=MyISAM", "INSERT INTO t VALUES (1, 'a'), (2, 'A')")
    assert count(mariadb, "UPDATE s SET n = n + 5, c = 'b' WHERE c = 'a'") == 1
    assert "ALTER TABLE it to ENGINE=InnoDB" in change(mariadb, "UPDATE s SET n = n * 2").stderr
    assert texts(mariadb, "n, c") == ["2,A", "6,b"]


def test_postgresql_partitions_and_types_with_no_equality(postgresql):
    postgresql.sql(
        "CREATE TABLE t (id INT, done BOOLEAN, note JSON) PARTITION BY LIST (id)",
        *(f"CREATE TABLE t{n} PARTITION OF t FOR VALUES IN ({n})" for n in (1, 2, 3)),
        "INSERT INTO t VALUES (1, false, '[1]'), (2, false, '[2]')",
    )
    assert count(postgresql, "UPDATE s SET id = 3, done = NOT done WHERE note LIKE '%1%'") == 1
    assert count(postgresql, "UPDATE s SET done = true, id = 1 WHERE done = false") == 1
    assert texts(postgresql, "id, done, note") == ["1,True,[2]", "3,True,[1]"]


def test_a_child_changes_other_rows_than_its_parents_open_transaction(postgresql):
    postgresql.sql("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 0), (2, 0)")
    update = "CREATE SYNONYM s FOR t AT db\nSQL UPDATE s SET n = n + 1 WHERE id = {};\nEND\n"
    postgresql.project.write({"child.fex": update.format(2)})
    main = f"ENGINE SQLPSTGR SET AUTOCOMMIT ON FIN\n{update.format(1)}EX CMASAP REQ_NAME=child, CM_ASYNC=OFF\n"
    assert postgresql.run(main, timeout=30).run.status == "succeeded"
    assert postgresql.sql("SELECT n FROM t") == [(1,), (1,)]


def test_an_emptying_in_a_transaction_waits_for_another_writer(postgresql):
    postgresql.sql("CREATE TABLE t (n INT)", "INSERT INTO t VALUES (1)")
    start = SYNONYM + "ENGINE {engine} SET AUTOCOMMIT ON FIN\n"
    refilling = threading.Thread(target=change, args=(postgresql, "INSERT INTO s VALUES (3)", start + EMPTY))
    with sqlalchemy.create_engine(postgresql.url, poolclass=sqlalchemy.NullPool).begin() as other:
        other.exec_driver_sql("DELETE FROM t; INSERT INTO t VALUES (2)")
        refilling.start()
        until(lambda: postgresql.sql(WAITS_FOR_LOCK))
    refilling.join()
    assert texts(postgresql, "n") == ["3"]


@pytest.mark.parametrize(("form", "ending"), [("CSV", "csv"), ("PARQUET", "parquet")])
@pytest.mark.parametrize(
    ("statement", "left"), [("DELETE FROM t", [13]), ("UPDATE t SET n = n + 100", [13, *range(101, 113)])]
)
def test_parallel_changes_of_a_file_take_turns(project, form, ending, statement, left):
    project.write({"numbers.csv": "N\n" + "".join(f"{n}\n" for n in range(1, 14))})
    project.write({"one.fex": f"SQL {statement} WHERE n = &NUMBER;\nEND\n"})
    project.run(f"FILEDEF made DISK t.{ending}\nTABLE FILE numbers PRINT N ON TABLE HOLD AS made FORMAT {form}\nEND")
    ran = project.run("PROCESS FLOW\nSTEP each RUN one FOR EACH NUMBER FROM 1 TO 12 PARALLEL 4\nEND\n")
    assert ran.run.status == "succeeded", ran.stderr
    assert project.run("TABLE FILE t BY N ON TABLE PCHOLD FORMAT CSV\nEND").lines[1:] == list(map(str, left))


def test_a_change_of_a_file_may_read_its_truncated_neighbour(project):
    project.write({"t.csv": "N\n1\n2\n", "u.csv": "N\n1\n"})
    ran = project.run("SQL TRUNCATE TABLE u;\nEND\nSQL DELETE FROM t WHERE n > (SELECT count(*) + 1 FROM u);\nEND\n")
    assert (project.read("t.csv"), project.read("u.csv")) == ("N\n1\n", "N\n"), ran.stderr
