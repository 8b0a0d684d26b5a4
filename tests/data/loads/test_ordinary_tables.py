"""Tables, accounts and values as shops have them: each is read or loaded rightly, or refused by name."""

import os
import uuid

import pytest
import sqlalchemy

from tests.data.loads.test_contract import COUNTERS, loaded, shown, table

ROWS = "ID,NAME\n1,a\n2,b\n"
PORTS = {"postgresql": 5432, "mariadb": 3306}
TABLE = "CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(5))"


def declared(database, login="", parameters=""):
    """The command that declares the connection `own`, by a JDBC URL."""
    url = sqlalchemy.make_url(database.url)
    server = (
        f"{url.get_backend_name()}://{url.host}:{url.port or PORTS[database.kind]}/{url.database}{parameters}".replace(
            "&", "&|"
        )
    )
    login = login or ",".join(filter(None, [url.username, url.password]))
    return f"ENGINE {{engine}} SET CONNECTION_ATTRIBUTES own 'jdbc:{server}'/{login}\n"


def load_as(database, user, rows, mode):
    database.project.write({"rows.csv": rows})
    request = f"TABLE FILE rows\nPRINT *\nON TABLE LOAD t IN own {mode}\nEND\n"
    return database.run(declared(database, f"{user},its_own") + request + COUNTERS)


def with_trigger(postgresql, body):
    postgresql.sql(
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; END$$",
        "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
    )


@pytest.fixture
def account(database):
    """An account that may only read and change the rows of t."""
    database.sql(TABLE, "INSERT INTO t VALUES (1, 'old')")
    user = f"agentsrv_{uuid.uuid4().hex[:12]}"
    if database.kind == "mariadb":
        database.sql(f"CREATE USER {user} IDENTIFIED BY 'its_own'")
    else:
        database.sql(f"CREATE USER {user} PASSWORD 'its_own'", f"GRANT USAGE ON SCHEMA public TO {user}")
    database.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON t TO {user}")
    yield user
    database.sql(*[f"DROP OWNED BY {user}"] * (database.kind == "postgresql"), f"DROP USER {user}")


@pytest.mark.parametrize("database", ["postgresql", "mariadb"], indirect=True)
def test_an_account_that_may_make_no_temporary_table_merges(database, account):
    if database.kind == "postgresql":
        database.sql(f"REVOKE TEMP ON DATABASE {database.name} FROM PUBLIC")
    try:
        assert load_as(database, account, ROWS, "MERGE").lines == ["2 1 1 0 0"]
    finally:
        if database.kind == "postgresql":
            database.sql(f"GRANT TEMP ON DATABASE {database.name} TO PUBLIC")
    assert table(database) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_table_with_row_security_takes_only_what_its_policy_allows(database, account):
    database.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY low ON t USING (id < 10)")
    assert load_as(database, account, "ID,NAME\n2,b\n", "APPEND").lines == ["1 1 0 0 0"]
    assert "row-level security" in load_as(database, account, "ID,NAME\n3,c\n11,d\n", "APPEND").stderr
    assert table(database) == [(1, "old"), (2, "b")]


def test_a_view_is_loaded(database):
    database.sql(TABLE, "CREATE VIEW v AS SELECT * FROM t")
    if database.kind == "sqlite":
        database.sql("CREATE TRIGGER g INSTEAD OF INSERT ON v BEGIN INSERT INTO t VALUES (new.id, new.name); END")
    assert loaded(database, ROWS, "LOAD v IN db APPEND") == ["2 2 0 0 0"]
    assert table(database) == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("database", ["postgresql", "sqlite"], indirect=True)
@pytest.mark.parametrize("mode", ["APPEND", "MERGE"])
def test_a_row_that_the_database_keeps_out_is_not_counted(database, mode):
    database.sql(TABLE)
    if database.kind == "postgresql":
        with_trigger(database, "RETURN CASE WHEN new.id = 1 THEN new END")
    else:
        database.sql("CREATE TRIGGER g BEFORE INSERT ON t WHEN new.id = 2 BEGIN SELECT RAISE(IGNORE); END")
    assert loaded(database, ROWS, f"LOAD t IN db {mode}") == ["2 1 0 0 0"]
    assert table(database) == [(1, "a")]


def test_rows_that_a_trigger_stores_in_a_child_table_are_counted(postgresql):
    postgresql.sql(TABLE, "CREATE TABLE part () INHERITS (t)")
    with_trigger(postgresql, "INSERT INTO part VALUES (new.*); RETURN NULL")
    assert loaded(postgresql, ROWS, "LOAD t IN db APPEND") == ["2 2 0 0 0"]


def test_a_value_of_40_mb_is_read_whole(postgresql):
    postgresql.sql("CREATE TABLE t AS SELECT repeat('x', 40000000) AS v")
    postgresql.run("TABLE FILE t IN db\nPRINT V\nON TABLE LOAD other IN db APPEND\nEND\n")
    assert postgresql.sql("SELECT length(v) FROM other") == [(40_000_000,)]


@pytest.mark.parametrize("type", ["MONEY", "NUMERIC(50, 35)"])
@pytest.mark.parametrize("verb", ["SUM V", "SUM MAX.V"])
def test_a_number_that_is_read_as_text_is_not_added_up_or_put_in_order(postgresql, type, verb):
    postgresql.sql(f"CREATE TABLE t (v {type})", "INSERT INTO t VALUES (10), (9)")
    ran = postgresql.run(f"TABLE FILE t IN db\n{verb}\nEND\n")
    assert ran.run.status == "failed"
    assert "is read as text" in ran.stderr


def test_an_offset_in_sqlite_is_brought_to_utc(sqlite):
    times = "('2031-01-01T10:00:00+02:00'), ('2031-01-01T10:00:00Z'), ('2031-01-01 10:00-01:30'), ('2031-01-01')"
    sqlite.sql("CREATE TABLE t (v DATETIME)", f"INSERT INTO t VALUES {times}")
    lines = sqlite.run(shown("t IN db", "V")).lines
    assert [line[11:16] for line in lines[1:]] == ["08:00", "10:00", "11:30", "00:00"]


@pytest.mark.parametrize("type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_a_date_before_christ_is_a_bad_record(postgresql, type):
    postgresql.sql(f"CREATE TABLE t (v {type})", "INSERT INTO t VALUES ('0044-03-15 BC')")
    assert "BC, which does not fit" in postgresql.run(shown("t IN db", "V")).stderr


def test_a_jdbc_url_chooses_the_schema(postgresql):
    postgresql.sql(TABLE, 'CREATE SCHEMA "a b"', "CREATE TABLE \"a b\".t AS SELECT 'inner' AS name")
    own = declared(postgresql, parameters="?currentSchema=%22a%20b%22&ApplicationName=night&tcpKeepAlive=true")
    try:
        assert postgresql.run(own + shown("t IN own", "NAME")).lines == ["NAME", "inner"]
    finally:
        postgresql.sql('DROP SCHEMA "a b" CASCADE')


def test_a_jdbc_url_may_tune_a_java_driver_but_not_have_an_unknown_parameter(mariadb):
    mariadb.sql(TABLE)
    own = declared(mariadb, parameters="?useUnicode=true&characterEncoding=UTF-8&connectTimeout=5000")
    assert mariadb.run(own + shown("t IN own", "NAME")).lines == ["NAME"]
    own = declared(mariadb, parameters="?sessionVariables=a")
    assert "sessionVariables" in mariadb.run(own + shown("t IN own", "NAME")).stderr


def test_an_engine_that_only_sqlalchemy_knows_keeps_booleans_bytes_and_infinities(postgresql):
    columns = "(ok BOOLEAN, raw BYTEA)"
    postgresql.sql(f"CREATE TABLE t {columns}", f"CREATE TABLE copied {columns}")
    postgresql.sql(
        r"INSERT INTO t VALUES (true, '\x00ff'), (false, NULL)", "CREATE TABLE f AS SELECT 'inf'::float8 AS v"
    )
    project, dialect = postgresql.project, "sqlalchemy.dialects.postgresql.psycopg:PGDialect_psycopg"
    project.write(
        {
            "plug/other-1.dist-info/METADATA": "Name: other\nVersion: 1\n",
            "plug/other-1.dist-info/entry_points.txt": f"[sqlalchemy.dialects]\nother = {dialect}\n",
            "main.fex": "TABLE FILE t IN db\nPRINT *\nON TABLE LOAD copied IN db APPEND\nEND\n" + shown("f IN db", "V"),
        }
    )
    project.write({"agentsrv.toml": f'[connections]\ndb = "other://{postgresql.url.partition("://")[2]}"\n'})
    done = project.command("run", "main.fex", env=os.environ | {"PYTHONPATH": str(project.root / "plug")})
    assert postgresql.sql("SELECT * FROM copied ORDER BY 1") == [(False, None), (True, b"\0\xff")]
    assert "V holds inf, which does not fit" in done.stderr
