"""What SQL sets up in a session is there again after a resume, a retry or a lost connection, or the run stops."""

import pytest

from agentsrv.data.connectors.databases.session_needs import may_set_session
from fexlang.errors import Code

GATE = "STEP gate COMMAND 'test -e open'"
MAKE = "CREATE TEMPORARY TABLE t AS SELECT 1 AS n"
DISCONNECT = {"postgresql": "SELECT pg_terminate_backend(pg_backend_pid())", "mariadb": "KILL connection_id()"}


def sql(database, *statements):
    return "".join(f"SQL {database.engine}\n{statement};\nEND\n-RUN\n" for statement in statements)


def show(database, query):
    return f"SQL {database.engine}\n{query};\nTABLE\nON TABLE PCHOLD FORMAT COM\nEND\n-RUN\n"


def forgiven(text):
    return text + "-IF &FOCERRNUM EQ 0 GOTO ON;\n-ON\n"


def resumed(database, first, **options):
    assert first.run.status == "failed"
    database.project.write({"open": ""})
    return database.project.resume(first, **options)


SETTINGS = {
    "sqlite": [
        (["ATTACH 'other.db' AS other", "CREATE TABLE other.o AS SELECT 7 AS n"], "SELECT n FROM o", "7"),
        (["PRAGMA foreign_keys = OFF"], "PRAGMA foreign_keys", "0"),
        (["PRAGMA case_sensitive_like(1)"], "SELECT 'a' LIKE 'A'", "0"),
        ([MAKE, "DROP TABLE t"], "SELECT 1", "1"),
    ],
    "postgresql": [
        (["CREATE TABLE z (n int); SET search_path = a, public"], "SHOW search_path", '"a, public"'),
        (["SET ROLE pg_monitor"], "SELECT current_user", '"pg_monitor"'),
        (["SELECT set_config('app.who', 'it''s ' || 7, false)"], "SHOW app.who", '"it\'s 7"'),
        (["DO $$ BEGIN EXECUTE 'SET work_' || 'mem = 777'; END $$"], "SHOW work_mem", '"777kB"'),
        (["SET search_path = a", "RESET ALL", "SET DateStyle = 'ISO, DMY'"], "SELECT '1/2/2024'::date", "20240201"),
        (["SET search_path = a", MAKE, "DISCARD ALL"], "SELECT current_schema", '"public"'),
        (["BEGIN", "SET search_path = a", "ROLLBACK"], "SELECT current_schema", '"public"'),
        (["SELECT 1; PREPARE p (int) AS SELECT $1 + 1"], "EXECUTE p(1)", "2"),
        (["SELECT pg_advisory_lock(-5)"], "SELECT pg_advisory_unlock(-5)::int", "1"),
    ],
    "mariadb": [
        (["USE information_schema"], "SELECT database()", '"information_schema"'),
        (["SET time_zone = '+05:00', sql_select_limit = 1"], "SELECT @@time_zone", '"+05:00"'),
        (["SELECT 'é', 1.50 INTO @a, @b", "SET @c = @b * 2"], "SELECT CONCAT(@a, @c)", '"é3.00"'),
        (["SET @n = 10, @d = 1.50, @b = X'FF'"], "SELECT CONCAT(@n > '9', @d, HEX(@b))", '"11.50FF"'),
        (["SET character_set_results = NULL"], "SELECT @@character_set_results IS NULL", "1"),
        (["SET timestamp = 1e9"], "SELECT YEAR(NOW())", "2001"),
        (["SET @q = 'SELECT 4'", "PREPARE p FROM @q", "SET @q = NULL"], "EXECUTE p", "4"),
        (["DO GET_LOCK('test_state', 60)"], "SELECT RELEASE_LOCK('test_state')", "1"),
        ([MAKE, "DROP TABLE t"], "SELECT 1", "1"),
    ],
}


@pytest.mark.parametrize("where", ["above", "step"])
def test_a_resume_has_the_session_as_it_was(database, where):
    for statements, query, expected in SETTINGS[database.kind]:
        database.empty()
        setting = sql(database, *statements).replace("other.db", str(database.project.root / "other.db"))
        above, inner = (setting, "") if where == "above" else ("", setting)
        database.project.write(
            {"inner.fex": inner, "outer.fex": "PROCESS FLOW\nSTEP i EX inner\nEND", "look.fex": show(database, query)}
        )
        first = database.run(f"{above}PROCESS FLOW\nSTEP a EX outer\n{GATE} AFTER a\nSTEP b EX look AFTER gate\nEND")
        second = resumed(database, first)
        assert [line.strip() for line in second.lines] == [expected], (statements, first.stderr, second.stderr)


def test_a_setting_made_inside_a_function_comes_back(postgresql):
    postgresql.sql("CREATE FUNCTION f() RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.n', '3', false) $$")
    flow = f"PROCESS FLOW\n{GATE}\nEND\n"
    first = postgresql.run(sql(postgresql, "SELECT f()") + flow + show(postgresql, "SHOW app.n"))
    assert resumed(postgresql, first).lines == ['"3"']


def test_a_temporary_table_of_a_step_needs_that_step(database):
    database.sql("CREATE TABLE t AS SELECT 999 AS n")
    database.project.write({"make.fex": sql(database, MAKE), "look.fex": show(database, "SELECT n FROM t")})
    first = database.run(f"PROCESS FLOW\nSTEP a EX make\n{GATE} AFTER a\nSTEP b EX look AFTER gate RETRY 1\nEND")
    second = resumed(database, first)
    assert second.run.return_code == Code.CHOICE_NEEDED
    assert "t, from make.fex:1, went with an earlier session" in second.stderr
    assert "resume with --from a" in second.stderr
    assert database.project.resume(second, from_steps=["a"]).lines == ["1"]


@pytest.mark.parametrize("by_load", [False, True])
def test_a_step_that_filled_a_temporary_table_is_named_too(database, by_load):
    fill = "TABLE FILE rows\nPRINT N\nON TABLE LOAD t IN db APPEND\nEND\n"
    fill = fill if by_load else sql(database, "INSERT INTO t VALUES (2)")
    database.project.write({"rows.csv": "N\n2\n", "fill.fex": fill, "look.fex": show(database, "SELECT n FROM t")})
    flow = f"PROCESS FLOW\nSTEP a EX fill\n{GATE} AFTER a\nSTEP b EX look AFTER gate\nEND"
    first = database.run(sql(database, MAKE) + flow)
    assert "gate" in first.stderr, first.stderr
    second = resumed(database, first)
    assert "resume with --above rerun --from a" in second.stderr
    third = database.project.resume(second, above="rerun")
    assert "--from a" in third.stderr
    last = database.project.resume(third, above="rerun", from_steps=["a"])
    assert last.lines == ["1", "2"], last.stderr


def test_a_temporary_table_of_a_procedure_is_found(mariadb):
    mariadb.sql("DROP PROCEDURE IF EXISTS p", f"CREATE PROCEDURE p() {MAKE}")
    first = mariadb.run(sql(mariadb, "CALL p()") + f"PROCESS FLOW\n{GATE}\nEND\n" + show(mariadb, "SELECT 1"))
    assert resumed(mariadb, first).run.return_code == Code.CHOICE_NEEDED


def test_a_resume_that_does_not_use_the_connection_needs_nothing(database):
    first = database.run(sql(database, MAKE) + f"PROCESS FLOW\n{GATE}\nEND")
    assert resumed(database, first).run.status == "succeeded"


def test_a_retry_starts_as_the_first_try_did(database):
    setting, query = {
        "sqlite": ("PRAGMA cache_size = {}", "PRAGMA cache_size"),
        "postgresql": ("SET geqo_threshold = {}", "SELECT current_setting('geqo_threshold')::int"),
        "mariadb": ("SET div_precision_increment = {}", "SELECT @@div_precision_increment"),
    }[database.kind]
    step = show(database, query) + show(database, "SELECT n FROM t")
    step += sql(database, setting.format(9), "CREATE TEMPORARY TABLE own (n int)")
    database.project.write({"work.fex": step + "-UNIX test -e open || ! touch open\n"})
    ran = database.run(sql(database, MAKE, setting.format(5)) + "PROCESS FLOW\nSTEP a EX work RETRY 1\nEND")
    assert (ran.run.status, ran.lines) == ("succeeded", ["5", "1", "5", "1"]), ran.stderr


@pytest.mark.parametrize("kind", DISCONNECT)
def test_a_lost_connection_comes_back_with_its_settings_or_not_at_all(request, kind):
    database = request.getfixturevalue(kind)
    statements, query, expected = SETTINGS[kind][0]
    rest = forgiven(sql(database, DISCONNECT[kind])) + show(database, query)
    assert database.run(sql(database, *statements) + rest).lines == [expected]
    assert database.run(sql(database, MAKE) + rest).run.return_code == Code.CHOICE_NEEDED


def test_a_timeout_leaves_temporary_tables(database):
    endless = {
        "sqlite": "WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n FROM c) SELECT count(*) FROM c",
        "postgresql": "SELECT pg_sleep(100)",
        "mariadb": "SELECT sleep(100)",
    }
    database.project.write(
        {"slow.fex": sql(database, endless[database.kind]), "look.fex": show(database, "SELECT n FROM t")}
    )
    ran = database.run(
        sql(database, MAKE) + "PROCESS FLOW\nSTEP a EX slow TIMEOUT 1 SECOND\nSTEP b EX look ON ERROR\nEND"
    )
    assert ran.lines == ["1"], ran.stderr


def test_a_named_agent_keeps_nothing_of_a_session(database):
    assert database.run(sql(database, MAKE), agent="keeper").run.status == "succeeded"
    assert database.run(show(database, "SELECT 1"), agent="keeper").lines == ["1"]


def test_a_name_declared_for_another_database_starts_afresh(sqlite):
    declare = "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES db 'sqlite:///{}.db'\n"
    ran = sqlite.run("".join(declare.format(name) + sql(sqlite, MAKE) for name in "ab"))
    assert ran.run.status == "succeeded", ran.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SQL SQLPSTGR\nSET search_path = a;\nEND", True),
        ("SQL SQLMYSQL USE a;\nEND", True),
        ("SQL\n-* why\ncreate temp table t (n int);\nEND", True),
        ("SQL SQLPSTGR\nSELECT set_config('a.b', '1', false);\nEND", True),
        ("SQL SQLPSTGR\nUPDATE t\nSET n = 1;\nEND\nSET ALL = ON", False),
        ("SQL SQLPSTGR SET DEFAULT_CONNECTION dw\nSET ALL = ON", False),
        ("SET ALL = ON\nUSE CLEAR", False),
    ],
)
def test_text_that_may_set_a_session(text, expected):
    assert may_set_session(text) is expected


def test_a_step_that_needs_its_temporary_table_below_its_own_block_keeps_its_steps(sqlite):
    inner = f"PROCESS FLOW\nSTEP once COMMAND 'echo x >> ran'\n{GATE} AFTER once\nEND\n"
    sqlite.project.write({"inner.fex": sql(sqlite, MAKE) + inner + show(sqlite, "SELECT n FROM t")})
    second = resumed(sqlite, sqlite.run("PROCESS FLOW\nSTEP a RUN inner\nEND"))
    assert "resume with --above rerun to" in second.stderr
    assert sqlite.project.resume(second, above="rerun").lines == ["1"]
    assert sqlite.project.read("ran") == "x\n"
