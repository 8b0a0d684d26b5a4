"""SQL for a database commits only while its run lives, and a commit whose answer is lost is not repeated."""

import subprocess
from contextlib import closing

import psutil
import pytest
import sqlalchemy

from fexlang.errors import Code
from tests.data.databases.test_session_state import forgiven, sql
from tests.projects import AGENTSRV, until
from tests.store.outages import Relay
from tests.trials.test_kills import is_dead

ADD = "UPDATE t SET n = n + 100"
AT_WORK = {
    "postgresql": "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
    "mariadb": "SELECT id FROM information_schema.processlist WHERE db = database() AND info LIKE 'UPDATE t%'",
}
CONNECTED = {
    "postgresql": "SELECT 1 FROM pg_stat_activity WHERE pid = {}",
    "mariadb": "SELECT 1 FROM information_schema.processlist WHERE id = {}",
}


def with_row(request, kind):
    database = request.getfixturevalue(kind)
    database.sql("CREATE TABLE t (n int)", "INSERT INTO t VALUES (0)", "DROP PROCEDURE IF EXISTS p")
    return database


@pytest.mark.parametrize(
    ("kind", "statement"),
    [
        ("postgresql", ADD),
        ("postgresql", f"BEGIN; {ADD}; COMMIT"),
        ("postgresql", f"DO $$ BEGIN {ADD}; END $$"),
        ("mariadb", ADD),
        ("mariadb", "CALL p()"),
    ],
)
def test_a_killed_run_commits_nothing_later(request, kind, statement):
    database = with_row(request, kind)
    if kind == "mariadb":
        database.sql(f"CREATE PROCEDURE p() {ADD}")
    database.project.close()
    database.project.write({"main.fex": sql(database, statement)})
    with sqlalchemy.create_engine(database.url, poolclass=sqlalchemy.NullPool).connect() as holder:
        holder.exec_driver_sql("SELECT n FROM t FOR UPDATE")
        with subprocess.Popen([AGENTSRV, "run", "main.fex"], cwd=database.project.root) as run:
            try:
                [(session,)] = until(lambda: database.sql(AT_WORK[kind]))
                workers = psutil.Process(run.pid).children(recursive=True)
            finally:
                run.kill()
        until(lambda: all(map(is_dead, workers)))
    until(lambda: not database.sql(CONNECTED[kind].format(session)))
    assert database.sql("SELECT n FROM t") == [(0,)]


@pytest.mark.parametrize("kind", AT_WORK)
@pytest.mark.parametrize("cut", ["before", "after"])
@pytest.mark.parametrize("step", ["{}", "ENGINE INT SET AUTOCOMMIT ON FIN\n{}SQL COMMIT WORK\n"])
def test_a_retry_does_not_repeat_what_may_have_been_committed(request, kind, cut, step):
    database, cuts = with_row(request, kind), [cut]
    database.project.close()  # its supervisor has read the settings
    with closing(Relay(database.url)) as relay, closing(database.project):
        relay.fault = lambda message: cuts.pop() if cuts and b"COMMIT" in message[:12] else None
        step = step.replace("INT", database.engine).format(sql(database, ADD))
        database.project.write({"agentsrv.toml": f'[connections]\ndb = "{relay.url}"\n', "add.fex": step})
        ran = database.run("PROCESS FLOW\nSTEP a RUN add RETRY 1\nEND")
    assert not cuts
    if kind == "postgresql":
        assert (ran.run.status, database.sql("SELECT n FROM t")) == ("succeeded", [(100,)]), ran.stderr
    else:
        assert (ran.run.return_code, "--skip a" in ran.stderr) == (Code.CHOICE_NEEDED, True), ran.stderr
        until(lambda: database.sql("SELECT n FROM t") == [(100 if cut == "after" else 0,)])


def test_what_postgresql_runs_outside_a_transaction_still_runs(request):
    database = with_row(request, "postgresql")
    database.sql(
        "CREATE SEQUENCE s",
        "CREATE PROCEDURE p() LANGUAGE plpgsql AS $$ BEGIN UPDATE t SET n = n + nextval('s'); COMMIT; END $$",
        f"CREATE PROCEDURE inner_p() LANGUAGE plpgsql AS $$ BEGIN {ADD}; COMMIT; END $$",
        "CREATE PROCEDURE outer_p() LANGUAGE plpgsql AS $$ BEGIN CALL inner_p(); END $$",
    )
    statements = "VACUUM t", "CREATE INDEX CONCURRENTLY i ON t (n)", "CALL p()", "CALL outer_p()", "DISCARD ALL"
    ran = database.run(sql(database, *statements, f"{ADD}; {ADD}", f"BEGIN; {ADD}", "ROLLBACK"))
    assert (ran.run.status, database.sql("SELECT n FROM t")) == ("succeeded", [(301,)]), ran.stderr


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{ADD}; SIGNAL SQLSTATE '45000'", 100),
        (f"START TRANSACTION; {ADD}", 0),
        (f"START TRANSACTION; {ADD}; SIGNAL SQLSTATE '45000'", 0),
        (f"START TRANSACTION; {ADD}; ROLLBACK; {ADD}; SIGNAL SQLSTATE '45000'", 100),
        (f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; START TRANSACTION; {ADD}; COMMIT", 100),
        (f"{ADD}; CREATE TABLE u (n int); {ADD}; SELECT 1", 200),
    ],
)
def test_a_mariadb_procedure_keeps_its_own_transactions(request, body, expected):
    database = with_row(request, "mariadb")
    database.sql(f"CREATE PROCEDURE p() BEGIN {body}; END")
    database.run(forgiven(sql(database, "CALL p()")) + "SQL ROLLBACK WORK")
    assert database.sql("SELECT n FROM t") == [(expected,)]


def test_mariadb_keeps_table_locks_and_a_users_autocommit(request):
    database = with_row(request, "mariadb")
    database.sql("CREATE TABLE u (n int)")
    ran = database.run(sql(database, "LOCK TABLES t WRITE", ADD, "SELECT n FROM u"))
    assert "was not locked" in ran.stderr
    database.run(sql(database, "SET autocommit = 0", ADD) + "SQL ROLLBACK WORK")
    assert database.sql("SELECT n FROM t") == [(100,)]


SLOW_COMMIT = (
    "CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql SET client_connection_check_interval = 0 "
    "AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END $$",
    "CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION pause()",
)
GOES_ON = (
    "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND pid NOT IN ({}, pg_backend_pid()) "
    "AND (query LIKE '%txid_status%' OR wait_event_type = 'Lock')"
)


def test_a_repeated_delete_waits_for_the_commit_of_its_earlier_try(request):
    database = with_row(request, "postgresql")
    database.sql(*SLOW_COMMIT)
    project = database.project
    start = "-UNIX echo $PPID > worker\nCREATE SYNONYM s FOR t AT db\nENGINE SQLPSTGR SET AUTOCOMMIT ON FIN\n"
    refill = "SQL DELETE FROM s WHERE n = 1;\nEND\n" + sql(database, "INSERT INTO t VALUES (1)")
    project.write({"refill.fex": start + refill})
    with sqlalchemy.create_engine(database.url, poolclass=sqlalchemy.NullPool).connect() as holder:
        holder.exec_driver_sql("SELECT pg_advisory_lock(1)")
        run = project.client.run(text="PROCESS FLOW\nSTEP a RUN refill RETRY 1\nEND", wait=False)
        [(session,)] = until(lambda: database.sql(AT_WORK["postgresql"]))
        psutil.Process(int(project.read("worker"))).kill()
        until(lambda: database.sql(GOES_ON.format(session)))
    assert project.client.get(run.id, wait=True).status == "succeeded"
    assert database.sql("SELECT n FROM t ORDER BY n") == [(0,), (1,)]
