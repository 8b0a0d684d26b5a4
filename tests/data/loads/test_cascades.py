"""A delete changes only the rows that its command names, whatever foreign keys there are."""

import uuid

import pytest
import sqlalchemy

from tests.data.loads.test_contract import load, loaded, table

ONE = "ID\n1\n"
REPLACE = "LOAD t IN db REPLACE"
DELETES = {
    "replace": f"TABLE FILE rows PRINT * ON TABLE {REPLACE} END",
    "slice": f"TABLE FILE rows PRINT * ON TABLE {REPLACE} WHERE (ID EQ 1) END",
    "hold": "TABLE FILE rows PRINT * ON TABLE HOLD AS t FORMAT {engine} CONNECTION db END",
    "merge": "TABLE FILE rows PRINT * ON TABLE LOAD t IN db MERGE KEY ID WHEN MATCHED DELETE END",
    "merge into": "TABLE FILE rows PRINT * ON TABLE MERGE INTO FILE s MATCHING TRG.ID EQ SRC.ID; "
    "WHEN MATCHED DELETE END",
    "sql": "SQL DELETE FROM s WHERE ID = 1;\nEND",
    "modify": "MODIFY FILE s\nFREEFORM ID\nMATCH ID\nON MATCH DELETE\nDATA\n1,$\nEND",
}
SYNONYM = "CREATE SYNONYM s FOR t AT db\n"


def parent(database):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    database.project.write({"rows.csv": ONE})


def child(database, action="CASCADE", name="c", to="t", refers_to=1):
    database.sql(
        f"CREATE TABLE {name} (id INT DEFAULT 2, FOREIGN KEY (id) REFERENCES {to} (id) ON DELETE {action})",
        f"INSERT INTO {name} VALUES ({refers_to})",
    )


def staff(database, action="CASCADE"):
    database.sql(
        f"CREATE TABLE t (id INT PRIMARY KEY, boss INT, FOREIGN KEY (boss) REFERENCES t (id) ON DELETE {action})",
        "INSERT INTO t VALUES (1, NULL), (2, 1), (3, 2)",
    )


@pytest.mark.parametrize("command", DELETES)
def test_each_kind_of_delete_is_refused_only_while_a_row_refers_to_its_rows(database, command):
    parent(database)
    child(database)
    assert "would also change c" in database.run(SYNONYM + DELETES[command]).stderr
    assert (table(database, "SELECT * FROM c"), len(table(database, "SELECT * FROM t"))) == ([(1,)], 2)
    other = None if command in ("replace", "hold") else 2
    database.sql(f"UPDATE c SET id = {other or 'NULL'}")
    assert database.run(SYNONYM + DELETES[command]).run.status == "succeeded"
    assert table(database, "SELECT * FROM c") == [(other,)]


@pytest.mark.parametrize("action", ["SET NULL", "SET DEFAULT"])
def test_a_key_that_sets_a_value_is_refused_too(database, action):
    parent(database)
    child(database, action)
    assert load(database, ONE, f"{REPLACE} WHERE (ID EQ 1)").run.status == "failed"
    assert table(database, "SELECT * FROM c") == [(1,)]


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
def test_a_key_to_the_same_table_may_reach_only_named_rows(database, action):
    staff(database, action)
    assert "would also change other rows of t" in load(database, ONE, f"{REPLACE} WHERE (ID LE 2)").stderr
    assert table(database) == [(1, None), (2, 1), (3, 2)]
    assert loaded(database, "ID,BOSS\n2,1\n3,2\n", f"{REPLACE} WHERE (ID GE 2)") == ["2 2 0 2 0"]
    assert loaded(database, ONE, REPLACE) == ["1 1 0 3 0"]


def test_a_slice_is_not_shrunk_by_its_own_key(database):
    staff(database, "SET NULL")
    ran = load(database, "ID,BOSS\n", f"{REPLACE} WHERE (BOSS GE 1) ALLOW EMPTY")
    assert table(database) == ([(1, None)] if ran.run.status == "succeeded" else [(1, None), (2, 1), (3, 2)])


def test_a_key_of_several_columns_is_compared_whole(database):
    database.sql(
        "CREATE TABLE t (a INT, b INT, PRIMARY KEY (b, a))",
        "CREATE TABLE c (x INT, y INT, FOREIGN KEY (y, x) REFERENCES t (b, a) ON DELETE CASCADE)",
        "INSERT INTO t VALUES (1, 2), (2, 1), (1, 1)",
        "INSERT INTO c VALUES (1, 2)",
    )
    assert loaded(database, "A,B\n1,1\n", f"{REPLACE} WHERE (B EQ 1)") == ["1 1 0 2 0"]
    assert "would also change c" in load(database, "A,B\n1,2\n", f"{REPLACE} WHERE (B EQ 2)").stderr


def test_a_view_does_not_hide_a_key(database):
    parent(database)
    child(database)
    database.sql("CREATE VIEW u AS SELECT * FROM t", "CREATE VIEW v AS SELECT * FROM u")
    if database.kind == "sqlite":
        database.sql(
            "CREATE TRIGGER d INSTEAD OF DELETE ON v BEGIN DELETE FROM t WHERE id = old.id; END",
            "CREATE TRIGGER i INSTEAD OF INSERT ON v BEGIN INSERT INTO t VALUES (new.id); END",
        )
    assert "would also change c" in load(database, ONE, "LOAD v IN db REPLACE").stderr
    assert table(database, "SELECT * FROM c") == [(1,)]


@pytest.mark.parametrize("database", ["postgresql", "mariadb"], indirect=True)
def test_rows_of_a_view_that_nothing_refers_to_are_deleted(database):
    parent(database)
    child(database, refers_to=2)
    database.sql("CREATE VIEW v AS SELECT * FROM t")
    assert loaded(database, ONE, "LOAD v IN db MERGE KEY ID WHEN MATCHED DELETE") == ["1 0 0 1 0"]


@pytest.mark.parametrize(("target", "referred"), [("t", "t"), ("t", "low"), ("low", "t"), ("low", "low")])
def test_a_partition_does_not_hide_a_key(postgresql, target, referred):
    postgresql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)",
        "INSERT INTO t VALUES (1), (11)",
    )
    child(postgresql, to=referred)
    assert "would also change c" in load(postgresql, ONE, f"LOAD {target} IN db REPLACE").stderr
    assert loaded(postgresql, "ID\n11\n", "LOAD high IN db REPLACE") == ["1 1 0 1 0"]
    assert table(postgresql, "SELECT * FROM c") == [(1,)]


def test_a_partitioned_table_whose_only_key_is_to_itself_is_replaced(postgresql):
    postgresql.sql(
        "CREATE TABLE t (id INT PRIMARY KEY, boss INT REFERENCES t ON DELETE CASCADE) PARTITION BY RANGE (id)",
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
        "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)",
        "INSERT INTO t VALUES (1, NULL), (11, 1)",
    )
    assert "would also change" in load(postgresql, ONE, "LOAD low IN db REPLACE").stderr
    assert loaded(postgresql, ONE, REPLACE) == ["1 1 0 2 0"]


def test_a_key_to_an_heir_from_another_schema_is_found(postgresql):
    postgresql.sql(
        "CREATE TABLE t (id INT)",
        "CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t)",
        "INSERT INTO heir VALUES (1)",
        "CREATE SCHEMA far",
    )
    try:
        child(postgresql, name="far.t", to="heir")
        assert "would also change far.t" in load(postgresql, ONE, REPLACE).stderr
        assert table(postgresql, "SELECT * FROM far.t") == [(1,)]
    finally:
        postgresql.sql("DROP SCHEMA far CASCADE")


def test_a_temporary_table_has_none_of_the_keys_of_the_table_that_it_hides(database):
    parent(database)
    child(database)
    hide = "SQL {engine} CREATE TEMPORARY TABLE t (id INT PRIMARY KEY);\nEND\n"
    ran = database.run(hide + DELETES["replace"] + "\n" + DELETES["replace"])
    assert ran.run.status == "succeeded", ran.stderr
    assert table(database, "SELECT * FROM t ORDER BY 1") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("key", "column", "value", "reference"),
    [
        ("TEXT COLLATE NOCASE", "TEXT", "'a'", "'A'"),
        ("TEXT", "INT", "'1'", "1"),
        ("INT", "TEXT", "1", "'1'"),
        ("INTEGER", "", "1", "'1'"),
        ("", "TEXT", "1", "'1'"),
    ],
)
def test_sqlite_compares_a_key_as_its_parent_does(sqlite, key, column, value, reference):
    sqlite.sql(
        f"CREATE TABLE t (k {key} PRIMARY KEY, id INT)",
        f"CREATE TABLE c (k {column} REFERENCES T ON DELETE CASCADE)",
        f"INSERT INTO t VALUES ({value}, 1)",
        f"INSERT INTO c VALUES ({reference})",
    )
    assert "would also change c" in load(sqlite, ONE, REPLACE).stderr


@pytest.mark.parametrize("command", ["DROP FILE s", "CREATE FILE s DROP"])
def test_dropping_a_table_leaves_the_rows_that_refer_to_it(database, command):
    parent(database)
    child(database)
    assert database.run(SYNONYM + command).run.status == "failed"
    assert (table(database, "SELECT * FROM c"), len(table(database, "SELECT * FROM t"))) == ([(1,)], 2)


def test_a_table_whose_only_key_is_to_itself_is_dropped(database):
    staff(database)
    assert database.run(SYNONYM + "CREATE FILE s DROP").run.status == "succeeded"
    assert table(database) == []


@pytest.fixture
def account():
    """Call it with a database and some grants. The project then connects with an account that has only those."""
    name, undo = f"agentsrv_{uuid.uuid4().hex[:12]}", []

    def use(database, *grants):
        if database.kind == "mariadb":
            steps = [f"CREATE USER {name} IDENTIFIED BY '{name}!'"]
            undo.append((database, [f"DROP USER {name}"]))
        else:
            steps = [f"CREATE USER {name} PASSWORD '{name}!'", f"GRANT USAGE ON SCHEMA public TO {name}"]
            undo.append((database, [f"DROP OWNED BY {name}", f"DROP USER {name}"]))
        database.sql(*steps, *(f"GRANT {grant} TO {name}" for grant in grants))
        url = sqlalchemy.make_url(database.url).set(username=name, password=f"{name}!").render_as_string(False)
        database.project.write({"edasprof.prf": f"ENGINE {database.engine} SET CONNECTION_ATTRIBUTES db '{url}'\n"})

    yield use
    for database, statements in undo:
        database.sql(*statements)


WRITER = "SELECT, INSERT, UPDATE, DELETE ON t"


@pytest.mark.parametrize(
    ("grants", "cause"),
    [
        ([WRITER], "cannot see"),
        ([WRITER, "SELECT ON c"], "would also change c"),
        ([WRITER, "INSERT ON c"], "reading it failed"),
        ([WRITER, "REFERENCES ON *.*"], "reading it failed"),
    ],
)
def test_mariadbs_grants_do_not_hide_a_key(mariadb, account, grants, cause):
    parent(mariadb)
    child(mariadb)
    account(mariadb, *grants)
    assert cause in load(mariadb, ONE, REPLACE).stderr
    assert table(mariadb, "SELECT * FROM c") == [(1,)]


def test_a_mariadb_account_with_rights_on_one_table_replaces_it_if_no_key_cascades(mariadb, account):
    parent(mariadb)
    child(mariadb, "RESTRICT", refers_to="NULL")
    account(mariadb, WRITER)
    assert loaded(mariadb, ONE, REPLACE) == ["1 1 0 2 0"]


def test_the_keys_that_a_mariadb_account_sees_leave_no_room_for_a_hidden_one(mariadb, account):
    staff(mariadb)
    child(mariadb, name="seen", refers_to="NULL")
    child(mariadb, name="below", to="seen", refers_to="NULL")
    account(mariadb, WRITER, "SELECT ON seen", "SELECT ON below")
    assert loaded(mariadb, ONE, REPLACE) == ["1 1 0 3 0"]
    child(mariadb)
    assert "cannot see" in load(mariadb, ONE, REPLACE).stderr


def test_a_mariadb_trigger_is_told_from_a_key_in_another_database(mariadb, account):
    parent(mariadb)
    far = f"{mariadb.name}_far"
    mariadb.sql(
        "CREATE TABLE audit (note TEXT)",
        "CREATE TABLE other (note TEXT)",
        "CREATE TRIGGER d AFTER DELETE ON t FOR EACH ROW INSERT INTO `audit` VALUES ('DELETE FROM other')",
    )
    account(mariadb, f"ALL ON {mariadb.name}.*")
    assert loaded(mariadb, ONE, REPLACE) == ["1 1 0 2 0"]
    mariadb.sql(f"CREATE DATABASE {far}")
    try:
        child(mariadb, name=f"{far}.c", to=f"{mariadb.name}.t")
        assert "cannot see" in load(mariadb, ONE, REPLACE).stderr
    finally:
        mariadb.sql(f"DROP DATABASE {far}")


def test_a_mariadb_view_whose_tables_are_hidden_is_refused_only_if_a_key_cascades(mariadb, account):
    parent(mariadb)
    mariadb.sql("CREATE VIEW v AS SELECT * FROM t")
    account(mariadb, "SELECT, INSERT, DELETE ON v", "REFERENCES ON *.*")
    assert loaded(mariadb, ONE, "LOAD v IN db REPLACE") == ["1 1 0 2 0"]
    child(mariadb)
    assert "cannot see" in load(mariadb, ONE, "LOAD v IN db REPLACE").stderr


@pytest.mark.parametrize(("grants", "cause"), [([], "reading it failed"), (["SELECT ON c"], "row security")])
def test_postgresql_rows_that_the_account_cannot_read_are_not_taken_for_absent(postgresql, account, grants, cause):
    parent(postgresql)
    child(postgresql)
    if grants:
        postgresql.sql("ALTER TABLE c ENABLE ROW LEVEL SECURITY")
    account(postgresql, WRITER, *grants)
    assert cause in load(postgresql, ONE, REPLACE).stderr
    assert table(postgresql, "SELECT * FROM c") == [(1,)]
