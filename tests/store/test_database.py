import asyncio
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine, event, text
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CreateIndex, CreateTable

from agentsrv.project.folder import Project
from agentsrv.protocol import Call
from agentsrv.store import database, journal, locks, runs, schema
from agentsrv.store.opening import open_store
from agentsrv.store.sqlite import store_path
from agentsrv.store.writer import Writer
from fexlang.errors import Code, FexError

add_run = partial(runs.add, call=Call(procedure="p"), owner="me", parent=None, top=None, running=False)


@pytest.fixture
def folder(tmp_path):
    return Project.open(tmp_path)


@pytest.fixture
async def writer(folder):
    with closing(open_store(folder)) as store:
        writer = Writer(store)
        yield writer
        await writer.close()


def definitions(connection):
    query = text("SELECT name, sql FROM sqlite_master WHERE tbl_name != 'alembic_version'")
    # An added column is laid out differently.
    return {name: (sql or "").split() for name, sql in connection.execute(query)}


def test_replayed_migrations_equal_a_fresh_store(folder):
    assert ScriptDirectory(str(database.MIGRATIONS)).get_heads() == [schema.REVISION]
    with closing(open_store(folder)) as fresh, create_engine("sqlite://").begin() as migrated:
        database.migrate(migrated)
        assert definitions(migrated) == fresh.read(definitions)
        assert "runs" in definitions(migrated)


def test_the_tables_can_be_written_for_postgresql():
    for table in schema.metadata.tables.values():
        for statement in (CreateTable(table), *map(CreateIndex, table.indexes)):
            assert table.name in str(statement.compile(dialect=postgresql.dialect()))


def test_a_newer_store_is_refused_untouched(folder):
    open_store(folder).close()
    with closing(sqlite3.connect(store_path(folder))) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = store_path(folder).read_bytes()
    with pytest.raises(FexError, match="newer agentsrv"):
        open_store(folder)
    assert store_path(folder).read_bytes() == before


def test_a_file_that_is_no_store_is_named(folder):
    folder.state_folder.mkdir()
    store_path(folder).write_text("not a database, whatever its name " * 100)
    with pytest.raises(FexError, match=r"store\.db cannot be used"):
        open_store(folder)


def test_the_state_is_private_and_ignored_by_git(folder):
    open_store(folder).close()
    assert stat.S_IMODE(folder.state_folder.stat().st_mode) == 0o700
    assert (folder.state_folder / ".gitignore").read_text() == "*\n"


def test_many_may_make_the_store_at_once(folder):
    with ThreadPoolExecutor(8) as threads:
        stores = list(threads.map(open_store, [folder] * 8))
    assert {store.read(lambda connection: connection.scalar(text("PRAGMA journal_mode"))) for store in stores} == {
        "wal"
    }
    for store in stores:
        store.close()


async def test_a_failing_write_takes_nothing_else_of_its_group(writer):
    def half_done(transaction):
        add_run(transaction)
        transaction.execute(text("SELECT * FROM nowhere"))

    results = await asyncio.gather(*map(writer.commit, [add_run, half_done, add_run]), return_exceptions=True)
    assert (results[0], results[1].code, results[2]) == (1, Code.STORE_ERROR, 2)


async def test_run_ids_are_never_reused(writer):
    first = await writer.commit(add_run)
    await writer.commit(lambda transaction: transaction.execute(schema.runs.delete()))
    assert await writer.commit(add_run) > first


async def test_forgetting_a_step_spares_those_with_longer_names(writer):
    positions = ["a", "a/b", "a[1]", "a[1]/b", "a2", "a_b/c", "A/b"]

    def work(transaction):
        for position in positions:
            journal.record(transaction, 1, position, b"x")
        journal.forget(transaction, 1, "a")
        return [position for position in positions if journal.recall(transaction, 1, position)]

    assert await writer.commit(work) == ["a2", "a_b/c", "A/b"]


async def test_questions_about_live_runs_never_read_the_whole_history(writer):
    def plans(transaction):
        asked = []
        event.listen(transaction.connection, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
        locks.take(transaction, "instance", "p", 1)
        locks.take(transaction, "agent", "a", 1)
        runs.recover(transaction)
        runs.to_cancel(transaction.connection, "me")
        runs.live_in_tree(transaction.connection, 1, 10)
        runs.in_journal(transaction.connection, 1)
        runs.newest(transaction.connection, limit=10)
        runs.abandon(transaction, "me")
        runs.adopt(transaction, "me")
        cursor = transaction.connection.connection.cursor()
        return [row[3] for sql, values in asked for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}", values)]

    on_runs = [step for step in await writer.commit(plans) if step.split()[1] == "runs"]
    assert len(on_runs) > 8
    assert [step for step in on_runs if "INDEX" not in step] == []


async def test_a_write_waits_for_another_process_without_blocking_the_loop(folder, writer):
    results = asyncio.Queue()
    with closing(sqlite3.connect(store_path(folder), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(3):
            writer.write(add_run, results.put_nowait, sync=False)
            await asyncio.sleep(0.01)
        assert results.empty()
        other.execute("COMMIT")
    assert [await results.get() for _ in range(3)] == [1, 2, 3]
