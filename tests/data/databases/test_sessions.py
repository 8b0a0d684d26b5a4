"""Connections, transactions, cancelling and passwords, as a procedure meets them."""

import subprocess
import sys

import pytest
import sqlalchemy

from fexlang.engines import url_passwords, with_escaped_password
from tests.projects import until

ON_FIN = "ENGINE {engine} SET AUTOCOMMIT ON FIN\n"
FAIL = "-RUN\n-QUIT FOCUS 3\n"
PASSWORD = "pa@ss/W0rd"
DECLARE = f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'db.invalid'/etl,'{PASSWORD}'\n"
ENDLESS = {
    "sqlite": "WITH RECURSIVE endless(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM endless) SELECT max(n) FROM endless",
    "postgresql": "SELECT pg_sleep(600) AS endless",
    "mariadb": "SELECT sleep(600) AS endless",
}
RUNNING = {
    "postgresql": "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT pg_sleep%'",
    "mariadb": "SELECT 1 FROM information_schema.processlist WHERE db = database() AND info LIKE 'SELECT sleep%'",
}


@pytest.fixture
def db(database):
    database.sql("CREATE TABLE t (id INT PRIMARY KEY)")
    return database


def sql(statement):
    return f"SQL {{engine}}\n{statement};\nEND\n"


def insert(number):
    return sql(f"INSERT INTO t VALUES ({number})")


def ids(db):
    return [number for (number,) in db.sql("SELECT id FROM t ORDER BY id")]


def test_on_fin_only_commit_or_success_keeps_a_change(db):
    db.run(ON_FIN + insert(1) + "SQL {engine} COMMIT WORK\n" + insert(2) + FAIL)
    db.run(ON_FIN + insert(3) + sql("ROLLBACK") + insert(4))
    assert ids(db) == [1, 4]


def test_on_fin_a_request_sees_what_is_not_committed_and_a_failure_undoes_only_itself(db):
    ran = db.run(
        ON_FIN + insert(1) + insert(1) + "-RUN\n-SET &&CM__RETURN = 0 * &RETCODE;\n"
        "TABLE FILE t IN db\nPRINT ID\nON TABLE PCHOLD FORMAT COM\nEND\n"
    )
    assert (ran.lines, ids(db)) == (["1"], [1]), ran.stderr


def test_a_procedures_own_savepoints_work(db):
    ran = db.run(sql("BEGIN") + insert(1) + sql("SAVEPOINT a") + insert(2) + sql("ROLLBACK TO SAVEPOINT a"))
    assert ids(db) == [1], ran.stderr


def test_work_lost_with_its_connection_fails_the_run_though_the_error_is_forgiven(postgresql):
    postgresql.sql("CREATE TABLE t (id INT)")
    end_it = sql("SELECT pg_terminate_backend(pg_backend_pid())")
    ran = postgresql.run(ON_FIN + insert(1) + end_it + "-RUN\n-SET &&CM__RETURN = 0 * &RETCODE;\n")
    assert "was ended by an earlier failure" in ran.run.error.message
    assert ids(postgresql) == []


def test_a_commit_that_fails_fails_the_run(postgresql):
    postgresql.sql("CREATE TABLE t (id INT UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    assert postgresql.run(ON_FIN + insert(1) + insert(1)).run.error.code == 1400


@pytest.mark.parametrize("commit", ["", "SQL COMMIT WORK\n"])
def test_a_resume_repeats_just_the_steps_that_were_rolled_back(db, commit):
    db.project.write({"one.fex": insert(1).format(engine=db.engine), "two.fex": commit + FAIL})
    ran = db.run(ON_FIN + "PROCESS FLOW\nSTEP a EX one\nSTEP b EX two AFTER a\nEND\n")
    assert (ran.run.status, ids(db)) == ("failed", [1] if commit else [])
    db.project.write({"two.fex": ""})
    assert (db.project.resume(ran).run.status, ids(db)) == ("succeeded", [1])


def test_a_session_lasts_for_its_run_and_reaches_no_other_agent(db):
    make = (
        sql("CREATE TEMPORARY TABLE mine (id INT)")
        + "-RUN\nTABLE FILE t IN db\nPRINT *\nEND\n"
        + sql("DELETE FROM mine")
    )
    for _ in range(3):
        ran = db.run(make)
        assert ran.run.status == "succeeded", ran.stderr
    assert db.run(sql("DELETE FROM mine")).run.error.code == 1400


def test_rows_of_an_iteration_share_a_connection_but_not_its_settings(postgresql):
    one = sql("INSERT INTO public.seen SELECT pg_backend_pid(), current_setting('search_path')") + sql(
        "SET search_path = x"
    )
    postgresql.sql("CREATE TABLE seen (pid INT, path TEXT)")
    postgresql.project.write({"one.fex": one.format(engine="SQLPSTGR")})
    ran = postgresql.run("PROCESS FLOW\nSTEP s RUN one FOR EACH NUMBER FROM 1 TO 20\nEND\n")
    ((connections, paths),) = postgresql.sql("SELECT count(DISTINCT pid), count(DISTINCT path) FROM seen")
    assert (connections < 10, paths) == (True, 1), ran.stderr


def test_a_time_out_stops_the_statement_in_the_database(database):
    database.project.write({"slow.fex": sql(ENDLESS[database.kind]).format(engine=database.engine)})
    ran = database.run(
        sql("SELECT 1 AS warm")
        + "PROCESS FLOW\nSTEP s EX slow TIMEOUT 300 MILLISECONDS OPTIONAL\nEND\n"
        + sql("SELECT 2 AS after_it")
    )
    assert (ran.run.status, ran.lines[-1].strip()) == ("succeeded", "2"), ran.stderr
    if database.kind in RUNNING:
        until(lambda: not database.sql(RUNNING[database.kind]), 5)


def test_a_wait_for_a_sqlite_lock_can_be_stopped(sqlite):
    sqlite.sql("CREATE TABLE t (id INT)")
    sqlite.project.write({"child.fex": insert(2).format(engine="SQLLITE")})
    ran = sqlite.run(ON_FIN + insert(1) + "PROCESS FLOW\nSTEP s RUN child TIMEOUT 500 MILLISECONDS OPTIONAL\nEND\n")
    assert (ran.run.status, ids(sqlite)) == ("succeeded", [1]), ran.stderr


def test_the_vendors_form_declares_a_connection(database):
    server, _, name = database.url.rpartition("@")[2].partition("/")
    address = f"'{database.url[10:]}'" if database.kind == "sqlite" else f"{server}/root,;{name}"
    ran = database.run(
        f"ENGINE {{engine}} SET CONNECTION_ATTRIBUTES own {address}\nENGINE {{engine}} SET DEFAULT_CONNECTION own\n"
        + sql("CREATE TABLE t (id INT)")
    )
    assert (ran.run.status, ids(database)) == ("succeeded", []), ran.stderr


def test_a_declared_password_is_masked_before_its_line_is_echoed(project):
    ran = project.run(f"-SET &ECHO = ON;\n{DECLARE}-TYPE {PASSWORD}\n{DECLARE.strip()} and more")
    assert (ran.lines, ran.run.error.code) == (["****"], 224)
    assert "etl,'****'" in ran.stderr
    assert "W0rd" not in ran.stderr


def test_a_password_stays_masked_in_a_named_agent_and_a_resumed_flow(project):
    project.run(DECLARE, agent="keeper")
    assert project.run(f"-TYPE {PASSWORD}", agent="keeper").lines == ["****"]
    project.write({"declare.fex": DECLARE, "show.fex": FAIL})
    for before, step in ((DECLARE, "TYPE 'x'"), ("", "EX declare")):
        project.write({"show.fex": FAIL})
        ran = project.run(f"{before}PROCESS FLOW\nSTEP a {step}\nSTEP b RUN show AFTER a\nEND\n")
        project.write({"show.fex": f"-TYPE {PASSWORD}"})
        assert project.resume(ran).lines == ["****"]


@pytest.mark.parametrize(("url", "extra"), [("postgresql://h/d", "postgresql"), ("mariadb://h/d", "mariadb")])
def test_a_missing_driver_names_its_extra(url, extra):
    program = (
        "import sys; sys.modules['psycopg'] = sys.modules['pymysql'] = None\n"
        "from agentsrv.data.connectors.databases import connections\n"
        "from agentsrv.project import config, folder\n"
        f"connections.Connection('dw', {url!r}).open(folder.Project(folder.Path(), config.Config()))"
    )
    failure = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert f"cannot connect to dw: install the extra: pip install 'agentsrv[{extra}]'" in failure


@pytest.mark.parametrize(
    ("url", "password"),
    [("postgresql://etl:a@b/c@db/dw?application_name=x@y", "a@b/c"), ("postgresql://db:5432/dw?user=etl@site", None)],
)
def test_an_at_sign_in_a_url_s_query_does_not_end_the_password(url, password):
    assert set(url_passwords(url)) == {password} - {None}
    parsed = sqlalchemy.make_url(with_escaped_password(url))
    assert (parsed.host, parsed.database, parsed.password) == ("db", "dw", password)
