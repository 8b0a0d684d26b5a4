"""A name never stands for a table that it does not spell."""

import pytest
import sqlalchemy

from tests.data.loads.test_contract import load, loaded, shown

ONE = "ID\n1\n"
LIVE = [(9,)]
LONG = "é" * 31 + "x"


def live(database, name="orders"):
    database.sql(f"CREATE TABLE {name} (id INT)", f"INSERT INTO {name} VALUES (9)")


def synonym(database, name, fields="FIELD=ID, id, I11, I4, $"):
    master = f"FILENAME=S, SUFFIX={database.engine}, $\nSEGNAME=S, $\n{fields}\n"
    database.project.write({"s.mas": master, "s.acx": f"SEGNAME=S, TABLENAME={name}, CONNECTION=db, $\n"})


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request):
    """An engine in which two tables' names may differ in case alone."""
    return request.getfixturevalue(request.param)


def capitalised(server):
    return '"Orders"' if server.kind == "postgresql" else "Orders"


def test_another_databases_name_is_not_ignored(database):
    live(database)
    schema = {"postgresql": "public", "mariadb": database.name, "sqlite": "main"}[database.kind]
    name = f"archive.{schema}.orders"
    synonym(database, name)
    for ran in (
        load(database, ONE, f"LOAD {name} IN db REPLACE"),
        *map(database.run, ("DROP FILE s", "CREATE FILE s DROP", shown("s", "*"))),
    ):
        assert name in ran.run.error.message
    assert database.sql("SELECT * FROM orders") == LIVE


def test_postgresql_takes_the_name_of_the_connections_own_database(postgresql):
    live(postgresql)
    assert loaded(postgresql, ONE, f"LOAD {postgresql.name.upper()}.public.orders IN db REPLACE") == ["1 1 0 1 0"]


@pytest.mark.parametrize(
    "command",
    [
        "DROP FILE s",
        "CREATE FILE s DROP",
        """TABLE FILE rows PRINT * ON TABLE LOAD '"Orders"' IN db REPLACE END""",
        'TABLE FILE rows PRINT * ON TABLE HOLD AS h FORMAT {engine} TABLENAME "Orders" END',
    ],
)
def test_a_name_in_quotes_keeps_its_case(server, command):
    live(server)
    synonym(server, '"Orders"')
    server.project.write({"rows.csv": ONE})
    assert "has no table" in server.run(shown("s", "*")).stderr
    assert server.run(command).run.status == "succeeded"
    assert server.sql("SELECT * FROM orders") == LIVE


def test_a_schema_in_quotes_keeps_its_case(postgresql):
    live(postgresql)
    assert load(postgresql, ONE, """LOAD '"Public".orders' IN db REPLACE""").run.status == "failed"
    assert postgresql.sql("SELECT * FROM orders") == LIVE


def test_a_created_synonym_names_the_table_that_it_describes(server):
    live(server)
    live(server, capitalised(server))
    ran = server.run('CREATE SYNONYM s FOR "Orders" AT db\nDROP FILE s\n-RUN\n-TYPE dropped\nDROP FILE s')
    assert ran.lines == ["dropped"]
    assert server.sql("SELECT * FROM orders") == LIVE
    with pytest.raises(sqlalchemy.exc.DBAPIError):
        server.sql(f"SELECT * FROM {capitalised(server)}")


@pytest.mark.parametrize("command", ["DROP FILE s", "CREATE FILE s DROP"])
def test_a_name_in_another_case_is_read_but_not_dropped(server, command):
    live(server, capitalised(server))
    synonym(server, "orders")
    assert f"write TABLENAME={capitalised(server)}" in server.run(command).stderr
    assert server.run(shown("s", "*")).lines == ["ID", "9"]


def test_postgresql_does_not_cut_a_name(postgresql):
    assert loaded(postgresql, ONE, f"LOAD {LONG} IN db MERGE KEY ID") == ["1 1 0 0 0"]
    for ran in (
        load(postgresql, "ID\n2\n", f"LOAD {LONG}2 IN db REPLACE"),
        load(postgresql, ONE, f"LOAD {LONG}2.t IN db REPLACE"),
        load(postgresql, f"{'c' * 64}\n1\n", "LOAD t IN db REPLACE"),
        postgresql.run(shown(f"{LONG}2 IN db", "*")),
    ):
        assert "too long for PostgreSQL" in ran.stderr
    assert postgresql.sql(f"SELECT * FROM {LONG}") == [(1,)]


def test_tables_whose_long_names_begin_alike_each_get_an_index(postgresql):
    for ending in "ab":
        assert loaded(postgresql, ONE, f"LOAD {'é' * 31}{ending} IN db MERGE KEY ID") == ["1 1 0 0 0"]


@pytest.mark.parametrize("command", ["DROP FILE s", "CREATE FILE s DROP"])
def test_a_view_is_not_dropped(database, command):
    live(database)
    database.sql("CREATE VIEW v AS SELECT * FROM orders")
    synonym(database, "v")
    assert "view" in database.run(command).run.error.message.lower()
    assert database.sql("SELECT * FROM v") == LIVE


def test_a_table_stays_if_the_one_to_replace_it_cannot_be_created(database):
    live(database)
    synonym(database, "orders", "FIELD=A, id, I11, I4, $\nFIELD=B, id, I11, I4, $")
    assert database.run("CREATE FILE s DROP").run.error.code == 1400
    assert database.sql("SELECT * FROM orders") == LIVE
