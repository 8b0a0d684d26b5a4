"""What loads and sources build on: transactions, descriptions and types."""

import contextlib
from types import SimpleNamespace

import pytest
import sqlalchemy

from agentsrv.data.connectors.databases.connections import find_connection, state_key
from agentsrv.data.connectors.databases.sessions import Sessions, connected
from agentsrv.data.core.relation import Column
from agentsrv.project.folder import Project
from agentsrv.state import AgentState
from fexlang.errors import FexError
from fexlang.formats import parse_format


def workspace_of(database):
    sessions = Sessions()
    return SimpleNamespace(
        project=Project.open(database.project.root),
        state=AgentState(),
        sessions=sessions,
        run_state=lambda _: sessions,
        interruptible=lambda _: contextlib.nullcontext(),
    )


@pytest.fixture
def workspace(database):
    workspace = workspace_of(database)
    yield workspace
    workspace.sessions.close()


def insert(workspace, *numbers):
    with connected(workspace, find_connection(workspace, "db")) as session, session.transaction():
        for number in numbers:
            session.driver.run(f"INSERT INTO t VALUES ({number})")


def test_a_created_table_is_described_with_formats_that_hold_the_same_values(database, workspace):
    formats = {"id": "I5", "na%me": "A12", "amt": "P9.2", "big": "P30.4", "f": "D8.2", "d": "MDYY", "at": "HYYMDm"}
    columns = [Column(name, parse_format(format), name != "id") for name, format in formats.items()]
    with connected(workspace, find_connection(workspace, "DB")) as session:
        assert session.catalog.describe(session.engine.table_name("Wide")) is None
        session.catalog.create(session.engine.table_name("Wide"), columns, ["id"])
        table = session.catalog.describe(session.engine.table_name("WIDE"))
    assert [session.engine.types.format_of(each.type).spelling for each in table.columns] == [
        "I20",
        "A12V",
        "P10.2",
        "P31.4",
        "D20.2",
        "YYMD",
        "HYYMDm",
    ]
    assert (table.key, table.column("NA%ME").nullable, table.column("ID").nullable) == (("id",), True, False)


def test_a_transaction_is_all_or_nothing(database, workspace):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    insert(workspace, 1)
    with pytest.raises(FexError, match=r"FOC1400\) db: "):
        insert(workspace, 2, 1)
    assert database.sql("SELECT * FROM t") == [(1,)]


def test_on_fin_a_failed_transaction_is_undone_alone(database, workspace):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    workspace.state.engine_settings[state_key("*", "AUTOCOMMIT")] = "FIN"
    insert(workspace, 1)
    with pytest.raises(FexError):
        insert(workspace, 2, 1)
    insert(workspace, 3)
    assert database.sql("SELECT * FROM t") == []
    workspace.sessions.end_transactions(workspace, commit=True)
    assert database.sql("SELECT * FROM t ORDER BY 1") == [(1,), (3,)]


def test_any_other_dialect_commits_each_command_and_undoes_a_failed_one(sqlite):
    sqlalchemy.dialects.registry.register("other", "sqlalchemy.dialects.sqlite.pysqlite", "dialect")
    sqlite.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    workspace = workspace_of(sqlite)
    workspace.state.connections[state_key("other", "db")] = sqlite.url.replace("sqlite:", "other:", 1)
    insert(workspace, 1)
    with pytest.raises(FexError, match="UNIQUE"):
        insert(workspace, 2, 1)
    with connected(workspace, find_connection(workspace, "db")) as session:
        session.driver.run("INSERT INTO t VALUES (3)")
        assert (session.backend, session.catalog.describe(session.engine.table_name("T")).key) == ("other", ("id",))
    assert sqlite.sql("SELECT * FROM t ORDER BY 1") == [(1,), (3,)]
