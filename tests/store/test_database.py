import asyncio
import os
import random
import sqlite3
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import event, select, text

from agentsrv.protocol import Call, Outcome, Status
from agentsrv.store import database, events, journal, listing, locks, logs, runs, schema
from agentsrv.store.opening import open_store
from agentsrv.store.sqlite import store_path
from fexlang.errors import Code, FexError
from tests.store.conftest import add_run

only_sqlite = pytest.mark.parametrize("store_setting", [""], ids=["sqlite"])

DEFINITIONS = {
    "sqlite": """
        SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name != 'alembic_version'
        UNION ALL SELECT name, wr || ' ' || (SELECT sql LIKE '%AUTOINCREMENT%' FROM sqlite_master WHERE name = t.name)
        FROM pragma_table_list AS t
        UNION ALL SELECT t.name || '.' || c.name, printf('%s %s %s %s', c.type, c."notnull", c.dflt_value, c.pk)
        FROM sqlite_master AS t, pragma_table_info(t.name) AS c""",
    "postgresql": """
        SELECT indexname, indexdef FROM pg_indexes
        WHERE schemaname = current_schema() AND tablename != 'alembic_version'
        UNION ALL SELECT table_name || '.' || column_name,
            concat_ws(' ', udt_name, is_nullable, column_default, collation_name)
        FROM information_schema.columns WHERE table_schema = current_schema()""",
}


def definitions(connection):
    return dict(connection.execute(text(DEFINITIONS[connection.dialect.name])).all())


def test_replayed_migrations_equal_a_fresh_store(store):
    assert ScriptDirectory(str(database.MIGRATIONS)).get_heads() == [schema.REVISION]
    fresh = store.read(definitions)
    assert {"runs.id", "runs_live"} < fresh.keys()

    def replay(transaction):
        schema.metadata.drop_all(transaction.connection)
        transaction.execute(text("DROP TABLE alembic_version"))
        assert "runs.id" not in definitions(transaction.connection)
        database.migrate(transaction.connection)

    store.write(replay)
    assert store.read(definitions) == fresh


def test_the_manual_lists_every_revision():
    page = (Path(__file__).parents[2] / "docs/store.md").read_text()
    assert [path.name for path in database.MIGRATIONS.glob("versions/*.py") if f"| {path.name[:4]} |" not in page] == []


@pytest.mark.parametrize(("revision", "words"), [("9999", "newer agentsrv"), ("ae1027a6acf", "another program")])
def test_a_store_of_an_unknown_revision_is_refused(folder, store, revision, words):
    store.write(lambda transaction: transaction.execute(text(f"UPDATE alembic_version SET version_num = '{revision}'")))
    with pytest.raises(FexError, match=words):
        open_store(folder)
    assert store.read(lambda connection: connection.scalar(text("SELECT * FROM alembic_version"))) == revision


@only_sqlite
@pytest.mark.parametrize("ending", ["connection.close()", "os._exit(0)"], ids=["closed", "killed"])
def test_a_newer_file_is_left_byte_for_byte(folder, ending):
    open_store(folder).close()
    newer = f"""if True:
        import os, sqlite3, sys
        connection = sqlite3.connect(sys.argv[1], isolation_level=None)
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
        {ending}"""
    subprocess.run([sys.executable, "-c", newer, store_path(folder)], check=True)

    def contents():
        return {path: path.read_bytes() for path in folder.state_folder.glob("store.db*") if "-shm" not in path.name}

    before = contents()
    with pytest.raises(FexError, match="newer agentsrv"):
        open_store(folder)
    assert contents() == before


@only_sqlite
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
    assert sorted(store.write(add_run) for store in stores) == list(range(1, 9))
    if stores[0].is_local:
        assert stores[0].read(lambda connection: connection.scalar(text("PRAGMA journal_mode"))) == "wal"
    for store in stores:
        store.close()


async def test_a_failing_write_takes_nothing_else_of_its_group(store, writer):
    def half_done(transaction):
        add_run(transaction)
        transaction.execute(text("SELECT * FROM nowhere"))

    results = await asyncio.gather(*map(writer.commit, [add_run, half_done, add_run]), return_exceptions=True)
    assert results[1].code == Code.STORE_ERROR
    assert [row.id for row in store.read(partial(listing.newest, limit=9))] == [results[2], results[0]]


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


@only_sqlite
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
        listing.newest(transaction.connection, limit=10)
        runs.abandon(transaction, "me")
        runs.adopt(transaction, "me")
        cursor = transaction.connection.connection.cursor()
        return [row[3] for sql, values in asked for row in cursor.execute(f"EXPLAIN QUERY PLAN {sql}", values)]

    on_runs = [step for step in await writer.commit(plans) if step.split()[1] == "runs"]
    assert len(on_runs) > 8
    assert [step for step in on_runs if "INDEX" not in step] == []


@only_sqlite
@pytest.mark.parametrize("sync", [False, True])
async def test_a_write_waits_for_another_process_without_blocking_the_loop(folder, writer, sync):
    results = asyncio.Queue()
    with closing(sqlite3.connect(store_path(folder), isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        for _ in range(3):
            writer.write(add_run, results.put_nowait, sync=sync)
            await asyncio.sleep(0.01)
        assert results.empty()
        other.execute("COMMIT")
    assert [await results.get() for _ in range(3)] == [1, 2, 3]


@only_sqlite
async def test_a_slow_commit_moves_the_next_off_the_loop_and_both_are_synced(writer):
    def slowly(transaction):
        time.sleep(0.05)
        return threading.current_thread(), transaction.connection.exec_driver_sql("PRAGMA synchronous").scalar()

    results, full = asyncio.Queue(), 2
    writer.write(slowly, results.put_nowait)
    assert await results.get() == (threading.current_thread(), full)
    writer.write(slowly, results.put_nowait)
    thread, synchronous = await results.get()
    assert (thread is threading.current_thread(), synchronous) == (False, full)


@pytest.mark.parametrize("odd", ["a\0b", "a\1\1b", "\1\0\2", "50% o'k \\\\ %(x)s :y; --", "é\U0001f600"])
def test_any_text_comes_back_as_it_went_in(store, odd):
    def work(transaction):
        run = add_run(transaction, call=Call(procedure=odd, step=odd))
        logs.append(transaction, run, run, "output", [odd])
        journal.record(transaction, run, f"{odd}/x", odd.encode())
        events.add(transaction, odd, {"K": odd})
        return [locks.take(transaction, "lock", name, run) for name in (odd, odd.replace("\0", "") + "2")]

    assert store.write(work) == [None, None]
    row = store.read(partial(runs.get, run=1))
    assert (row.procedure, row.step) == (odd, odd)
    assert store.read(partial(logs.page_of_all, after=0, limit=9)).fragments[0].lines == [odd]
    assert store.write(partial(journal.recall, journal_id=1, position=f"{odd}/x")) == odd.encode()
    assert store.read(lambda connection: connection.scalar(select(schema.events.c.name))) == odd.lower()


def test_half_a_character_is_an_error_like_any_other(store):
    with pytest.raises(FexError, match="surrogates"):
        store.write(partial(add_run, call=Call(procedure="\udcff")))
    with pytest.raises(FexError, match="surrogates"):
        store.read(partial(listing.newest, limit=1, agent="\udcff"))
    assert store.write(add_run) == 1


def test_writers_never_overlap_and_a_cursor_misses_no_line(folder, store):
    def write():
        def work(transaction):
            run = add_run(transaction)
            logs.append(transaction, run, run, "output", [str(run)])
            # Each reads what it then writes, as locks, queues and claims do.
            count = int(journal.recall(transaction, 1, "count") or 0)
            journal.record(transaction, 1, "count", b"%d" % (count + 1))

        with closing(open_store(folder)) as own:
            for _ in range(25):
                own.write(work)

    seen, after = [], 0
    with ThreadPoolExecutor(4) as threads:
        writing = [threads.submit(write) for _ in range(4)]
        while True:
            finished = all(each.done() for each in writing)
            for _, first, lines in store.read(partial(logs.page_of_all, after=after, limit=1000)).fragments:
                seen, after = seen + lines, first
            if finished:
                break
    assert seen == [str(number) for number in range(1, 101)]
    assert store.write(partial(journal.recall, journal_id=1, position="count")) == b"100"


def test_each_filter_lists_what_a_search_of_every_run_finds(store):
    draw, names = random.Random(5).choice, ["app/Job", "b/job", "x/app/job", "job", "app/job2", "a_b", "axb"]
    statuses = [Status.QUEUED, Status.SUCCEEDED, Status.FAILED, Status.CANCELLED]

    def fill(transaction):
        for number in range(200):
            call, parent = (
                Call(procedure=draw(names), agent=draw([None, "a", "b"])),
                draw([None, 1, 2]) if number > 1 else None,
            )
            run = add_run(transaction, call=call, parent=parent, top=parent)
            if parent is None:
                runs.make_top(transaction, run, runs.Plan(call, 0), stays_queued=False)
            if (status := draw(statuses)).ended:
                runs.end(transaction, run, Outcome(status), 1)
        return transaction.execute(select(schema.runs).order_by(schema.runs.c.id.desc())).all()

    rows = store.write(fill)
    for status, name, agent, scope in product(
        [None, *statuses], [None, "JOB", "app/job", "a_b"], [None, "a"], [None, 2, "all"]
    ):
        wanted = [
            row.id
            for row in rows
            if row.id < 190
            and status in (None, row.status)
            and agent in (None, row.agent)
            and scope in ("all", row.parent)
            and (name is None or f"/{row.procedure}".lower().endswith(f"/{name.lower()}"))
        ]
        where = {"top_only": False} if scope == "all" else {"parent": scope}
        found = store.read(
            partial(listing.newest, limit=9, before=190, status=status, procedure=name, agent=agent, **where)
        )
        assert [row.id for row in found] == wanted[:9]


@only_sqlite
def test_the_log_is_synced_while_a_reader_holds_it_back(store, monkeypatch):
    synced, fsync, path = [], os.fsync, store_path(store.project)
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    with closing(sqlite3.connect(path, isolation_level=None)) as reader, closing(store.transaction()) as transaction:
        reader.executescript("BEGIN; SELECT count(*) FROM runs")
        for _ in range(2):
            transaction.atomically(add_run, sync=False)
            transaction.sync()
    assert synced == [Path(f"{path}-wal").stat().st_ino] * 2
