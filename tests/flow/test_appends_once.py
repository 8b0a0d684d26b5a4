"""An append happens once through retries and resumes, or the run stops and names the choice."""

from contextlib import closing

import pytest

from tests.store.outages import Relay

FAILS_ONCE = "-RUN\n-UNIX test -e tried || { touch tried; false; }\n"
UNTIL_FIXED = "-RUN\n-UNIX test -e fixed\n"
RETRIED = "PROCESS FLOW\nSTEP job RUN job RETRY 1\nEND\n"
ONE_STEP = "PROCESS FLOW\nSTEP job RUN job\nEND\n"
ROWS = "ID,AMT\n1,10\n2,20\n"
STORED = [(1, 10), (2, 20)]
APPEND = "TABLE FILE src\nPRINT *\nON TABLE LOAD t APPEND\nEND\n"
REPLACE = APPEND.replace("APPEND", "REPLACE")
ADD_TO_TOTALS = """TABLE FILE src
PRINT *
ON TABLE MERGE INTO FILE t
MATCHING TRG.ID EQ SRC.ID;
WHEN MATCHED UPDATE AMT = TRG.AMT + SRC.AMT;
WHEN NOT MATCHED INSERT ID = SRC.ID; AMT = SRC.AMT;
END
"""
MODIFY = """MODIFY FILE t
FREEFORM ID AMT
MATCH ID
ON MATCH COMPUTE AMT = D.AMT + AMT;
ON MATCH UPDATE AMT
ON NOMATCH INCLUDE
DATA
1,4,$
1,6,$
2,20,$
END
"""
DOUBLE = "DEFINE FILE t\nAMT/I9 = AMT * 2;\nEND\nTABLE FILE t\nPRINT ID AMT\nON TABLE {}\nEND\n"
COUNTERS = "-RUN\n-TYPE &TRANS &INPUT &CHNGD &REJECTS\n"


class Table:
    """The target `t`, in a database."""

    def __init__(self, database):
        self.project, self.database = database.project, database
        database.sql("CREATE TABLE t (id INTEGER, amt INTEGER)")
        self.project.write(
            {
                "src.csv": ROWS,
                "t.mas": f"FILENAME=t, SUFFIX={database.engine}, $\nSEGNAME=t, $\n",
                "t.acx": "SEGNAME=t, TABLENAME=t, CONNECTION=db, $\n",
            }
        )

    def fill(self, rows):
        self.database.sql("DELETE FROM t", *(f"INSERT INTO t VALUES {row}" for row in rows))

    def deleting(self, first, last):
        return f"SQL {self.database.engine}\nDELETE FROM t WHERE id BETWEEN {first} AND {last};\nEND\n"

    @property
    def rows(self):
        return sorted(self.database.sql("SELECT id, amt FROM t"))


class File:
    """The target `t`, a CSV file."""

    def __init__(self, project):
        self.project = project
        project.write({"src.csv": ROWS})
        self.fill([])

    def fill(self, rows):
        self.project.write({"t.csv": "".join(f"{key},{amount}\n" for key, amount in [("ID", "AMT"), *rows])})

    def deleting(self, first, last):
        return f"-UNIX grep -v '^[{first}-{last}],' t.csv > kept; mv kept t.csv\n"

    @property
    def rows(self):
        return sorted(tuple(map(int, line.split(","))) for line in self.project.read("t.csv").split()[1:])


@pytest.fixture(params=["sqlite", "postgresql", "mariadb", "file"])
def target(request):
    if request.param == "file":
        return File(request.getfixturevalue("project"))
    return Table(request.getfixturevalue(request.param))


@pytest.fixture
def table(sqlite):
    return Table(sqlite)


def run(target, job, main=RETRIED):
    target.project.write({"job.fex": job})
    return target.project.run(main)


def succeeds(ran):
    assert ran.run.status == "succeeded", ran.stderr
    return ran


def resume(target, ran, **options):
    target.project.write({"fixed": ""})
    return target.project.resume(ran, **options)


@pytest.mark.parametrize("before", ["", "-UNIX true\n"], ids=["alone", "after a shell line"])
@pytest.mark.parametrize(
    ("change", "rows"),
    [
        (APPEND, [(1, 5), (1, 10), (2, 20)]),
        (ADD_TO_TOTALS, [(1, 15), (2, 20)]),
        (MODIFY, [(1, 15), (2, 20)]),
        (DOUBLE.format("LOAD t REPLACE"), [(1, 10)]),
        (DOUBLE.format("HOLD AS h") + REPLACE.replace("src", "h"), [(1, 10)]),
        (DOUBLE.format("LOAD t APPEND"), [(1, 5), (1, 10)]),
    ],
    ids=["append", "merge", "modify", "own rows", "own rows through a hold", "own rows appended"],
)
def test_a_retry_passes_over_a_change_and_gives_the_same_counters(target, before, change, rows):
    target.fill([(1, 5)])
    ran = succeeds(run(target, before + change + COUNTERS + FAILS_ONCE))
    assert target.rows == rows
    assert ran.lines[0] == ran.lines[1]
    assert "is passed over" in ran.stderr


def test_deleting_and_then_appending_takes_todays_rows(target):
    target.fill([(1, 5), (7, 70)])
    first = run(target, target.deleting(1, 3) + APPEND + UNTIL_FIXED, ONE_STEP)
    target.project.write({"src.csv": "ID,AMT\n1,11\n3,30\n"})
    succeeds(resume(target, first))
    assert target.rows == [(1, 11), (3, 30), (7, 70)]


def test_a_delete_that_leaves_some_of_the_rows_stops_the_retry(target):
    ran = run(target, target.deleting(1, 1) + APPEND + FAILS_ONCE)
    assert (ran.run.error.code, target.rows) == (90028, [(2, 20)])
    assert "only a part of that change" in ran.stderr


@pytest.mark.parametrize("start", ["replace", "delete"])
def test_equal_rows_that_are_appended_again_after_a_delete_are_not_taken_for_each_other(target, start):
    succeeds(run(target, (REPLACE if start == "replace" else target.deleting(0, 9) + APPEND) + APPEND + FAILS_ONCE))
    assert target.rows == sorted(STORED * 2)


def test_totals_are_added_again_to_a_target_that_was_reset(target):
    succeeds(run(target, REPLACE + ADD_TO_TOTALS + ADD_TO_TOTALS + FAILS_ONCE))
    assert target.rows == [(1, 30), (2, 60)]


def test_a_total_that_a_later_command_has_changed_is_not_taken_for_one_that_was_reset(table):
    table.fill(STORED)
    ran = run(table, "-UNIX true\n" + ADD_TO_TOTALS + ADD_TO_TOTALS + FAILS_ONCE)
    assert (ran.run.error.code, table.rows) == (90028, [(1, 30), (2, 60)])


def test_appended_rows_are_recognised_after_the_run_has_updated_them(table):
    succeeds(run(table, "-UNIX true\n" + APPEND + ADD_TO_TOTALS + FAILS_ONCE))
    assert table.rows == [(1, 20), (2, 40)]


def test_rows_that_a_later_statement_has_taken_out_stop_the_retry(table):
    """To append them again would double them here, and not to would leave a later export empty."""
    table.database.sql("CREATE TABLE final (id INTEGER, amt INTEGER)")
    move = "SQL SQLLITE\nINSERT INTO final SELECT * FROM t;\nEND\n" + table.deleting(0, 9)
    ran = run(table, APPEND + move + FAILS_ONCE)
    assert "rows that have since been taken out" in ran.stderr
    succeeds(resume(table, ran, append="skip"))
    assert (table.rows, table.database.sql("SELECT * FROM final")) == ([], STORED)


def test_rows_that_a_later_load_has_made_into_others_are_passed_over_with_it(table):
    succeeds(run(table, APPEND + DOUBLE.format("LOAD t REPLACE") + FAILS_ONCE))
    assert table.rows == [(1, 20), (2, 40)]


@pytest.mark.parametrize("undo", ["RUN undo", "COMMAND 'echo ID,AMT > t.csv'"])
def test_rows_that_an_on_error_step_has_deleted_are_appended_again(project, undo):
    target = File(project)
    project.write(
        {"undo.fex": target.deleting(0, 9), "outer.fex": f"PROCESS FLOW\nSTEP a RUN job\nSTEP b {undo} ON ERROR\nEND"}
    )
    succeeds(run(target, APPEND + FAILS_ONCE, RETRIED.replace("RUN job", "RUN outer")))
    assert target.rows == STORED


OTHER = APPEND.replace("src", "other")


@pytest.mark.parametrize(("last", "rows"), [(9, [*STORED, (2, 20), (7, 70)]), (1, [(1, 10), (7, 70)])])
def test_two_appends_after_one_delete_are_each_judged_by_what_that_left(target, last, rows):
    files = (
        {"other.csv": "ID,AMT\n2,20\n7,70\n"}
        if last == 9
        else {"src.csv": "ID,AMT\n1,10\n", "other.csv": "ID,AMT\n7,70\n"}
    )
    target.project.write(files)
    target.fill([(0, 0)])
    succeeds(run(target, target.deleting(1, last) + APPEND + OTHER + FAILS_ONCE))
    assert target.rows == [(0, 0), *rows]


@pytest.mark.parametrize("first_time", [OTHER, OTHER.replace("APPEND", "REPLACE")])
def test_an_append_is_found_although_a_branch_before_it_is_no_longer_taken(table, first_time):
    table.project.write({"other.csv": "ID,AMT\n7,70\n"})
    branch = f"-IF SYSTEM('test -e tried') EQ 0 GOTO later;\n{first_time}-later\n"
    succeeds(run(table, branch + APPEND + FAILS_ONCE))
    assert table.rows == [*STORED, (7, 70)]


def test_an_append_that_an_edit_adds_leaves_the_older_one_known(table):
    first = run(table, APPEND + UNTIL_FIXED, ONE_STEP)
    table.project.write(
        {"other.csv": "ID,AMT\n7,70\n", "job.fex": OTHER + APPEND.replace("LOAD t", "LOAD main.t IN db")}
    )
    succeeds(resume(table, resume(table, first), append="repeat"))
    assert table.rows == [*STORED, (7, 70)]


def test_another_command_of_the_same_text_is_another_append(table):
    table.project.write({"note.fex": "SQL INSERT INTO t VALUES (&1, 0);\nEND\n"})
    job = (
        f"EX note 1\n{FAILS_ONCE}-IF &RETCODE NE 0 GOTO bad;\nEX note 3\n-EXIT\n-bad\nEX note 2\n-RUN\n-QUIT FOCUS 1\n"
    )
    succeeds(run(table, job))
    assert table.rows == [(1, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize("column", ["amt", "is_current"])
def test_sql_that_runs_again_and_changes_the_appended_rows_stops_the_retry(table, column):
    table.database.sql("ALTER TABLE t ADD COLUMN is_current INTEGER DEFAULT 1")
    ran = run(table, f"SQL SQLLITE\nUPDATE t SET {column} = 0;\nEND\n" + APPEND + FAILS_ONCE)
    assert ran.run.error.code == 90028


def test_a_delete_in_another_step_counts(table):
    table.project.write({"clear.fex": table.deleting(0, 9)})
    main = "PROCESS FLOW\nSTEP clear RUN clear NO CHECKPOINT\nSTEP job RUN job AFTER clear\nEND"
    succeeds(resume(table, run(table, APPEND + UNTIL_FIXED, main)))
    assert table.rows == STORED


@pytest.mark.parametrize(
    ("choice", "rows"),
    [
        ({"append": "skip"}, STORED),
        ({"skip_steps": ["job"]}, STORED),
        ({"append": "repeat"}, [*STORED, (3, 30)]),
        ({"from_steps": ["job"]}, [*STORED, (3, 30)]),
    ],
)
def test_other_rows_stop_a_resume_until_it_chooses(table, choice, rows):
    first = run(table, APPEND + "-RUN\n-IF &RETCODE NE 0 GOTO EXIT;\n" + UNTIL_FIXED, RETRIED)
    table.project.write({"src.csv": "ID,AMT\n3,30\n"})
    second = resume(table, first)
    assert (second.run.error.code, table.rows) == (90028, STORED)
    assert all(way in second.stderr for way in ("--append skip", "--append repeat", "--skip job", "--from job"))
    assert "failed on try" not in second.stderr
    succeeds(resume(table, second, **choice))
    assert table.rows == rows


def test_a_choice_counts_only_for_an_append_that_has_been_asked_about(table):
    first = run(table, APPEND + UNTIL_FIXED, ONE_STEP)
    table.project.write({"src.csv": "ID,AMT\n3,30\n"})
    assert resume(table, first, append="repeat").run.error.code == 90028


def test_from_appends_again_only_what_has_been_deleted_by_hand(table):
    first = run(table, APPEND, "PROCESS FLOW\nSTEP job RUN job\nSTEP no COMMAND 'false' AFTER job\nEND")
    resume(table, first, from_steps=["job"])
    assert table.rows == STORED
    table.fill([(7, 70)])
    resume(table, first, from_steps=["job"])
    assert table.rows == [*STORED, (7, 70)]


def test_from_does_not_repeat_a_change_of_which_a_part_is_left_until_a_run_has_stopped_at_it(table):
    table.fill(STORED)
    first = run(table, ADD_TO_TOTALS, "PROCESS FLOW\nSTEP job RUN job\nSTEP no COMMAND 'false' AFTER job\nEND")
    table.fill([(1, 20), (2, 20)])
    second = resume(table, first, from_steps=["job"])
    assert (second.run.error.code, table.rows) == (90028, [(1, 20), (2, 20)])
    resume(table, second, from_steps=["job"])
    assert table.rows == [(1, 30), (2, 40)]


def test_a_corrected_rule_stops_the_resume(table):
    table.fill(STORED)
    first = run(table, ADD_TO_TOTALS + UNTIL_FIXED, ONE_STEP)
    table.project.write({"job.fex": ADD_TO_TOTALS.replace("+", "*") + UNTIL_FIXED})
    assert (resume(table, first).run.error.code, table.rows) == (90028, [(1, 20), (2, 40)])


@pytest.mark.parametrize(
    ("main", "times"),
    [
        ("-INCLUDE job", 1),
        ("EX job\nEX job", 2),
        ("EX CMASAP REQ_NAME=job, CM_ASYNC=OFF\nEX CMASAP REQ_NAME=job\nEX CMWAIT", 2),
        ("EX CMASAP REQ_NAME=job, SYNONYM=src, CM_ASYNC=OFF", 2),
        ("EX inner\nEX inner", 2),
        ("EX job\nPROCESS FLOW\nSTEP a EX job\nEND\nEX job", 3),
        ("-SET &N = 0;\n-AGAIN\nPROCESS FLOW\nSTEP a RUN job\nEND\n-SET &N = &N + 1;\n-IF &N LT 3 GOTO AGAIN;", 3),
    ],
)
@pytest.mark.parametrize("way", ["resume", "retry"])
def test_each_append_is_known_again_however_it_is_called(table, main, times, way):
    table.project.write({"inner.fex": ONE_STEP, "outer.fex": f"{main}\n{FAILS_ONCE}"})
    if way == "resume":
        succeeds(resume(table, run(table, APPEND, f"{main}\n{UNTIL_FIXED}")))
    else:
        succeeds(run(table, APPEND, RETRIED.replace("RUN job", "RUN outer")))
    assert table.rows == sorted(STORED * times)


def test_an_on_error_step_appends_for_each_failure(table):
    first = run(table, APPEND, "PROCESS FLOW\nSTEP a COMMAND 'false'\nSTEP job RUN job ON ERROR\nEND")
    resume(table, first)
    assert table.rows == sorted(STORED * 2)


@pytest.mark.parametrize("action", ["RUN", "EX"])
def test_an_append_in_an_open_transaction_is_made_once(database, action):
    table, deferring = Table(database), f"ENGINE {database.engine} SET AUTOCOMMIT ON FIN\n"
    succeeds(run(table, deferring + APPEND + FAILS_ONCE, deferring + RETRIED.replace("RUN", action)))
    assert table.rows == STORED


def test_a_corrected_connection_gets_the_rows(sqlite):
    job = "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES dw 'sqlite:///{}.db'\n" + APPEND.replace("LOAD t", "LOAD t IN dw")
    table = Table(sqlite)
    first = run(table, job.format("wrong") + UNTIL_FIXED, ONE_STEP)
    table.project.write({"job.fex": job.format("../scratch")})
    succeeds(resume(table, first))
    assert table.rows == STORED


def test_rejected_rows_come_back_with_a_command_that_is_passed_over(table):
    table.fill([(1, 5)])
    modify = MODIFY.replace(
        "ON MATCH COMPUTE AMT = D.AMT + AMT;\nON MATCH UPDATE AMT", "ON MATCH REJECT\nLOG DUPL ON dups"
    )
    ran = succeeds(run(table, "FILEDEF DUPS DISK dups.txt\n" + modify + "-RUN\n-TYPE &DUPLS &INPUT\n" + FAILS_ONCE))
    assert (ran.lines, table.project.read("dups.txt").split()) == (["2 1", "2 1"], ["1,4", "1,6"])


def test_nothing_is_kept_once_the_run_has_succeeded(table):
    ran = succeeds(run(table, APPEND + FAILS_ONCE))
    assert not (table.project.root / ".agentsrv/work" / str(ran.run.id)).exists()


EXTRACT = "FILEDEF OUT DISK out.{0} (APPEND\nTABLE FILE src\nPRINT *\nON TABLE SAVE AS OUT FORMAT {0}\nEND\n"
SHOW = "TABLE FILE out\nPRINT *\nON TABLE PCHOLD FORMAT COM\nEND\n"


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("before", "times"), [("", 3), ("-UNIX true\n", 3), ("-UNIX rm -f out.*\n", 2)])
def test_a_request_appends_to_a_file_once(project, format, before, times):
    extract = EXTRACT.format(format)
    project.write({"src.csv": ROWS, "job.fex": before + extract + extract + FAILS_ONCE})
    succeeds(project.run(extract + RETRIED))
    assert project.run(SHOW).lines == ["1,10", "2,20"] * times


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_other_records_for_a_file_stop_the_resume(project, format):
    project.write({"src.csv": ROWS})
    first = project.run(EXTRACT.format(format) + UNTIL_FIXED)
    project.write({"src.csv": "ID,AMT\n1,20\n2,10\n", "fixed": ""})
    assert project.resume(first).run.error.code == 90028
    project.write({"src.csv": "ID,AMT\n2,20\n1,10\n"})
    succeeds(project.resume(first))
    assert project.run(SHOW).lines == ["1,10", "2,20"]


def test_records_that_a_shell_line_has_deleted_are_appended_again(project):
    delete = "-UNIX grep -v '^[12],' out.csv > kept; mv kept out.csv\n"
    project.write(
        {"src.csv": ROWS, "out.csv": "ID,AMT\n1,5\n7,70\n", "job.fex": delete + EXTRACT.format("csv") + FAILS_ONCE}
    )
    succeeds(project.run(RETRIED))
    assert project.run(SHOW).lines == ["7,70", "1,10", "2,20"]


def test_a_request_that_rewrites_its_own_source_does_so_once(project):
    target = File(project)
    target.fill(STORED)
    succeeds(run(target, DOUBLE.format("SAVE FORMAT CSV DATASET t.csv") + FAILS_ONCE))
    assert target.rows == [(1, 20), (2, 40)]


def test_appended_rows_are_recognised_after_sql_has_updated_them(database):
    table = Table(database)
    update = f"SQL {database.engine}\nUPDATE t SET amt = id * 100 WHERE amt < 100;\nEND\n"
    succeeds(run(table, "-UNIX true\n" + APPEND + update + FAILS_ONCE))
    assert table.rows == [(1, 100), (2, 200)]


def test_older_rows_that_equal_the_deleted_ones_are_not_taken_for_them(database):
    table = Table(database)
    database.sql("ALTER TABLE t ADD COLUMN day INTEGER DEFAULT 2", "INSERT INTO t VALUES (1, 10, 1), (2, 20, 1)")
    succeeds(run(table, f"SQL {database.engine}\nDELETE FROM t WHERE day = 2;\nEND\n" + APPEND + FAILS_ONCE))
    assert table.rows == sorted(STORED * 2)


def test_rows_that_a_trigger_changes_are_not_taken_to_be_gone(table):
    table.database.sql("CREATE TRIGGER more AFTER INSERT ON t BEGIN UPDATE t SET amt = 0 WHERE id = NEW.id; END")
    ran = run(table, "-UNIX true\n" + APPEND + FAILS_ONCE)
    assert (ran.run.error.code, table.rows) == (90028, [(1, 0), (2, 0)])


def test_an_account_that_may_only_insert_appends_once(postgresql):
    table, role = Table(postgresql), f"{postgresql.name}_inserter"
    postgresql.sql(f"CREATE ROLE {role}", f"GRANT USAGE ON SCHEMA public TO {role}", f"GRANT INSERT ON t TO {role}")
    try:
        succeeds(
            run(table, APPEND + FAILS_ONCE, f"SQL SQLPSTGR\nSET ROLE {role};\nEND\n" + RETRIED.replace("RUN", "EX"))
        )
    finally:
        postgresql.sql(f"DROP OWNED BY {role}", f"DROP ROLE {role}")
    assert table.rows == STORED


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
@pytest.mark.parametrize("cut", ["before", "after"])
@pytest.mark.parametrize(("change", "rows"), [(APPEND, sorted(STORED * 2)), (ADD_TO_TOTALS, [(1, 20), (2, 40)])])
def test_the_target_is_asked_about_a_commit_whose_answer_was_lost(request, kind, cut, change, rows):
    """It holds the same rows already, so finding them proves nothing by itself."""
    table, cuts = Table(request.getfixturevalue(kind)), [cut]
    table.fill(STORED)
    table.project.close()  # its supervisor has read the settings
    with closing(Relay(table.database.url)) as relay, closing(table.project):
        relay.fault = lambda message: cuts.pop() if cuts and b"COMMIT" in message[:12] else None
        table.project.write({"agentsrv.toml": f'[connections]\ndb = "{relay.url}"\n'})
        succeeds(run(table, change))
    assert (cuts, table.rows) == ([], rows)


@pytest.mark.parametrize("kind", ["postgresql", "mariadb"])
@pytest.mark.parametrize("before", [[], STORED])
def test_a_retry_waits_for_a_commit_that_is_still_on_its_way(request, kind, before):
    table, cuts = Table(request.getfixturevalue(kind)), ["late"]
    table.fill(before)
    table.project.close()
    deferring = f"ENGINE {table.database.engine} SET AUTOCOMMIT ON FIN\n"
    with closing(Relay(table.database.url)) as relay, closing(table.project):
        relay.fault = lambda message: cuts.pop() if cuts and b"COMMIT" in message[:12] else None
        table.project.write({"agentsrv.toml": f'[connections]\ndb = "{relay.url}"\n'})
        succeeds(run(table, deferring + APPEND))
        table.database.sql("SELECT id FROM t FOR UPDATE")  # MariaDB then waits for the late commit
    assert (cuts, table.rows) == ([], sorted(before + STORED))


def test_an_append_with_other_rows_is_found_although_a_branch_before_it_is_no_longer_taken(table):
    table.project.write({"other.csv": "ID,AMT\n7,70\n"})
    branch = f"-IF SYSTEM('test -e fixed') EQ 0 GOTO later;\n{OTHER}-later\n"
    first = run(table, branch + APPEND + UNTIL_FIXED, ONE_STEP)
    table.project.write({"src.csv": ROWS + "3,30\n"})
    assert (resume(table, first).run.error.code, table.rows) == (90028, [*STORED, (7, 70)])


def test_an_append_that_an_edit_has_moved_is_not_taken_for_another(table):
    table.project.write({"ending.fex": UNTIL_FIXED})
    first = run(table, APPEND + "-INCLUDE ending\n", ONE_STEP)
    table.project.write({"src.csv": ROWS + "3,30\n", "job.fex": f"\n\n{APPEND}-INCLUDE ending\n"})
    assert (resume(table, first).run.error.code, table.rows) == (90028, STORED)
