"""What every engine must do. The generic one runs on a SQLite file, under a scheme that we do not know."""

from datetime import date, datetime
from decimal import Decimal

import pytest
import sqlalchemy

from agentsrv.data.connectors.databases.connections import Connection
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn
from agentsrv.data.connectors.databases.sessions import connected
from agentsrv.data.connectors.engines import find_engine
from agentsrv.data.connectors.engines.generic import GENERIC, Engine
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.relation import Column
from fexlang.connectors import own_names
from fexlang.errors import Code, FexError
from fexlang.formats import parse_format
from tests.databases import ENGINES

VALUES = {
    "id": ("I11", "7", 7),
    "name": ("A20V", r"'O''Brien \ 100% é'", r"O'Brien \ 100% é"),
    "amount": ("P12.2", "-1234.56", Decimal("-1234.56")),
    "ratio": ("D12.2", "0.1e0", 0.1),
    "day": ("YYMD", "DATE '2020-02-29'", date(2020, 2, 29)),
    "seen": ("HYYMDm", "TIMESTAMP '2031-01-31 10:11:12.123456'", datetime(2031, 1, 31, 10, 11, 12, 123456)),
}
COLUMNS = [Column(name, parse_format(format), name != "id") for name, (format, *_) in VALUES.items()]


@pytest.fixture(params=[*ENGINES, "generic"])
def session(request, desk):
    url = request.getfixturevalue("sqlite" if request.param == "generic" else request.param).url
    if request.param == "generic":
        sqlalchemy.dialects.registry.register("other", "sqlalchemy.dialects.sqlite.pysqlite", "dialect")
        url = url.replace("sqlite:", "other:", 1)
    with connected(desk, Connection("db", url)) as session:
        assert (session.engine is GENERIC) == (request.param == "generic")
        session.catalog.create(session.engine.table_name("t"), COLUMNS, ["id"])
        yield session
    desk.sessions.close()


def table_of(session):
    return session.catalog.require(session.engine.table_name("T"))


def insert(session, spelt):
    table, types = table_of(session), session.engine.types
    slots = [types.slot(column, column.name, None) for column in table.columns]
    values = [types.sent(*each, column.type) for *each, column in zip(spelt, slots, table.columns, strict=True)]
    listed = ", ".join(f"{value} AS a{at}" for at, value in enumerate(values))
    return session.loader.insert(table.name, table.columns, f"SELECT {listed}")


def rows_of(session):
    table, types, driver = table_of(session), session.engine.types, session.driver
    listed = ", ".join(types.selected(driver.quoted(column.name), column.type) for column in table.columns)
    spool = driver.fetch_rows(f"SELECT {listed} FROM {driver.quoted(table.name)} ORDER BY 1", session.workspace)
    values = [FetchedColumn(at, each.type, types).value(COLUMNS[at], "t") for at, each in enumerate(table.columns)]
    return execute(session.workspace, f"SELECT {', '.join(values)} FROM {spool.table}").fetchall()


def test_a_created_table_is_described_with_its_key_and_kinds(session):
    table, types = table_of(session), session.engine.types
    assert (table.key, [column.nullable for column in table.columns]) == (("id",), [False, *[True] * 5])
    assert [types.format_of(column.type).kind for column in table.columns] == [each.format.kind for each in COLUMNS]
    assert session.catalog.describe(session.engine.table_name("absent")) is None


def test_values_come_back_as_they_were_sent(session):
    with session.transaction():
        assert insert(session, [spelt for _, spelt, _ in VALUES.values()]) == 1
        insert(session, ["8", *["NULL"] * 5])
    assert rows_of(session) == [tuple(value for *_, value in VALUES.values()), (8, *[None] * 5)]


def test_a_failed_transaction_leaves_nothing_and_gives_the_databases_words(session):
    refused = pytest.raises(FexError, match=r"(?i)db: .*(unique|duplicate)")
    with refused as caught, session.explained(), session.loader.turn(table_of(session).name), session.transaction():
        insert(session, ["8", *["NULL"] * 5])
        insert(session, ["8", *["NULL"] * 5])
    assert (caught.value.code, rows_of(session)) == (Code.DATABASE_ERROR, [])


def test_a_statement_gives_its_rows_or_their_number(session):
    fetch = session.driver.fetch
    assert fetch("INSERT INTO t (id, name) VALUES (1, 'a'), (2, '50%')", session.workspace).changed == 2
    answer = fetch("SELECT id, name AS said FROM t WHERE name LIKE '5%'", session.workspace)
    assert (list(answer.names), answer.spool.rows) == (["id", "said"], 1)
    assert [session.engine.types.format_of(each).numeric for each in answer.types] == [True, False]


def test_a_cascading_key_is_found(session):
    session.driver.run("CREATE TABLE c (parent BIGINT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE)")
    (key,), are_all = session.catalog.cascading_keys(table_of(session).name)
    assert (key.child.name, list(key.columns), key.action, are_all) == ("c", ["parent"], "CASCADE", True)


def test_a_quoted_name_is_only_a_name(session):
    name = session.engine.table_name('"a b;`--"')
    session.catalog.create(name, [Column('x" y', parse_format("I5"), True)])
    assert session.catalog.require(name).columns[0].name == 'x" y'


def test_every_backend_leads_to_an_engine():
    assert all(isinstance(find_engine(backend), Engine) for backend in own_names("engines"))
