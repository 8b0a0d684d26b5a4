import subprocess

import pytest

from tests.projects import AGENTSRV, until

PICKY = "-TYPE try &NUMBER\n-UNIX test &NUMBER != 2 -o -e fixed\n"
GATE = "COMMAND 'touch reached; until test -e open; do sleep 0.02; done'"


def test_only_failed_rows_run_again_at_every_depth(project):
    project.write(
        {
            "picky.fex": PICKY,
            "inner.fex": """-TYPE inner begins
PROCESS FLOW
  STEP first TYPE 'first of &DAY'
  STEP rows RUN picky FOR EACH NUMBER FROM 1 TO 3 AFTER first WHEN &DAY EQ 20310102
END
""",
        }
    )
    first = project.run("PROCESS FLOW\nSTEP days RUN inner FOR EACH DAY FROM 20310101 TO 20310103\nEND")
    assert first.lines == ["inner begins", "first of 20310101", "inner begins", "first of 20310102", "try 1", "try 2"]
    assert project.resume(first).lines == ["try 2"]
    project.write({"fixed": ""})
    last = project.printed(project.client.resume("last"))
    assert last.lines == ["try 2", "try 3", "inner begins", "first of 20310103"]
    assert last.run.status == "succeeded"


def test_variables_files_and_rows_are_those_of_the_first_run(project):
    project.write({"t.csv": "K\n1\n2\n", "make.fex": "TABLE FILE t\nSUM K\nON TABLE HOLD AS total\nEND\n"})
    first = project.run(
        """-SET &LOCAL = UUID();
FILEDEF NOTE DISK note.txt
TABLE FILE t
PRINT K
ON TABLE HOLD AS copy
END
PROCESS FLOW
  STEP make RUN make RETURNING HOLD total
  STEP keep SET &&KEPT = &LOCAL, &MORE = &P | '!'
  STEP show TYPE '&LOCAL &RUN_TIME'
  STEP rows COMMAND 'test &K = 1 -o -e fixed && echo &K >> rows' FOR EACH ROW IN t AFTER make, keep, show
END
-READFILE total
-WRITE NOTE &K &MORE
-READFILE copy ROW 2
-WRITE NOTE &K
-TYPE &&KEPT &RUN_TIME
""",
        {"P": "given"},
    )
    project.write({"t.csv": "K\n7\n8\n9\n", "fixed": ""})
    second = project.resume(first)
    assert second.lines == first.lines
    assert project.read("note.txt") == "3 given!\n2\n"
    assert project.read("rows") == "1\n2\n"
    assert not (project.root / ".agentsrv" / "work" / str(first.run.id)).exists()


def test_stored_rows_keep_what_they_added_up(project):
    project.write({"add.fex": "-SET &&SUM = &&SUM + &NUMBER;\n" + PICKY})
    first = project.run("-SET &&SUM = 0;\nPROCESS FLOW\nSTEP a EX add FOR EACH NUMBER FROM 1 TO 3\nEND\n-TYPE &&SUM")
    project.write({"fixed": ""})
    assert project.resume(first).lines == ["try 2", "try 3", "6"]


def test_a_flow_in_a_stored_step_is_resumed_too(project):
    project.write(
        {"inner.fex": "-SET &&A = 1;\nPROCESS FLOW\nSTEP a TYPE a\nSTEP b COMMAND 'test -e fixed' AFTER a\nEND\n"}
    )
    first = project.run("PROCESS FLOW\nSTEP outer EX inner\nSTEP last TYPE &&A AFTER outer\nEND")
    project.write({"fixed": ""})
    assert (first.lines, project.resume(first).lines) == (["a"], ["1"])


def test_results_hold_the_rows_of_both_runs(project):
    project.write({"picky.fex": PICKY + "TABLE FILE INROWS\nPRINT NUMBER\nON TABLE HOLD AS OUTROWS\nEND\n"})
    first = project.run("PROCESS FLOW\nSTEP a RUN picky FOR EACH NUMBER FROM 1 TO 3 KEEP GOING RESULT ROWS back\nEND")
    assert project.command("results", str(first.run.id), "back").stdout.split() == ["NUMBER", "1", "3"]
    project.write({"fixed": ""})
    second = project.resume(first)
    assert project.command("results", str(second.run.id), "back").stdout.split() == ["NUMBER", "1", "2", "3"]


CHAIN = """PROCESS FLOW
  STEP a TYPE a
  STEP b TYPE 'b&NUMBER' FOR EACH NUMBER FROM 1 TO 2 AFTER a
  STEP c TYPE c AFTER b
  STEP d COMMAND 'false' AFTER c
  STEP e TYPE e AFTER d
  STEP alarm TYPE alarm ON ERROR
END"""


def test_from_runs_a_step_and_its_followers_again_and_skip_passes_one_over(project):
    first = project.run(CHAIN)
    second = project.resume(first, from_steps=["B"])
    assert second.lines == ["b1", "b2", "c", "alarm"]
    third = project.resume(second, skip_steps=["d"])
    assert (third.lines, third.run.status) == (["e"], "succeeded")


def test_a_misspelt_step_resumes_nothing(project):
    first = project.run(CHAIN)
    second = project.resume(first, from_steps=["b"], skip_steps=["alarn"])
    assert second.lines == []
    assert "did you mean alarm" in second.stderr
    assert project.resume(second).lines == ["alarm"]


def test_a_nested_step_can_be_skipped(project):
    project.write({"inner.fex": CHAIN})
    first = project.run("PROCESS FLOW\nSTEP load RUN inner\nEND")
    assert project.resume(first, skip_steps=["load/d"]).lines == ["e"]


def test_a_fix_to_the_text_applies(project):
    first = project.run(CHAIN)
    project.write({"main.fex": CHAIN.replace("COMMAND 'false'", "TYPE mended")})
    assert project.resume(first).lines == ["mended", "e"]


def test_each_is_resumed_by_row(project):
    project.write({"n.csv": "NUMBER\n1\n2\n3\n"})
    first = project.run(PICKY, each="n")
    project.write({"fixed": ""})
    assert (first.lines, project.resume(first).lines) == (["try 1", "try 2"], ["try 2", "try 3"])


def test_a_cancelled_run_is_resumed_once_at_a_time(project):
    project.write({"main.fex": f"PROCESS FLOW\nSTEP a TYPE a\nSTEP b {GATE} AFTER a\nSTEP c TYPE c AFTER b\nEND"})
    client, reached = project.client, project.root / "reached"
    run = client.run("main", wait=False)
    until(reached.exists)
    assert client.cancel(run.id).status == "cancelled"
    resumed = client.resume(run.id, wait=False)
    assert project.command("resume", str(run.id)).returncode == 75
    project.write({"open": ""})
    assert client.get(resumed.id, wait=True).output == ["c"]


def test_after_kill_9_no_finished_row_runs_again(new_project):
    new_project.write(
        {
            "row.fex": "-UNIX test &NUMBER != 4 -o -e open || { touch reached; sleep 600; }; echo &NUMBER >> rows\n",
            "main.fex": "PROCESS FLOW\nSTEP a RUN row FOR EACH NUMBER FROM 1 TO 6\nEND",
        }
    )
    process = subprocess.Popen([AGENTSRV, "run", "main"], cwd=new_project.root)
    until((new_project.root / "reached").exists)
    process.kill()
    process.wait()
    new_project.write({"open": ""})
    assert new_project.command("resume", "last").returncode == 0
    assert new_project.read("rows").split() == list("123456")


def test_a_named_agent_resumes_with_the_hold_file_it_had(project):
    hold = "WORK TABLE t\nK\n{}\nEND\n"
    project.run(hold.format(1), agent="resumer")
    flow = "PROCESS FLOW\nSTEP a COMMAND 'test -e fixed'\nEND\n-READFILE t\n-TYPE &K"
    first = project.run(flow, agent="resumer")
    for value in (2, 3, 4):
        project.client.run(text=hold.format(value), agent="resumer")
    project.write({"fixed": ""})
    assert project.resume(first).lines == ["1"]


def test_batches_taken_from_a_pipe_are_not_lost(project):
    project.write({"batch.fex": "-TYPE &NUMBER\n-UNIX test -e fixed\n"})
    first = project.run(
        """-UNIX mkfifo feed.csv
PROCESS FLOW
  STEP feed COMMAND 'printf "NUMBER,NOTE\\n5,\\"two\\nlines\\"\\n6,x\\n" > feed.csv'
  STEP take RUN batch FOR EACH 1 MINUTE IN feed RESULTS runs
END"""
    )
    project.write({"fixed": ""})
    second = project.resume(first)
    assert (first.lines, second.lines, second.run.status) == (["5"], ["5"], "succeeded")


def test_a_half_done_step_starts_afresh_if_a_step_before_it_runs_again(project):
    project.write({"picky.fex": PICKY + "TABLE FILE INROWS\nPRINT NUMBER\nON TABLE HOLD AS OUTROWS\nEND\n"})
    first = project.run(
        """PROCESS FLOW
  STEP get RUN picky FOR EACH NUMBER FROM 1 TO 3 KEEP GOING RESULT ROWS got
  STEP put COMMAND 'test &NUMBER = 1 -o -e fixed && echo &NUMBER >> rows' FOR EACH ROW IN got AFTER get ENDED
END"""
    )
    project.write({"fixed": "", "rows": ""})
    assert project.resume(first).run.status == "succeeded"
    assert project.read("rows").split() == ["1", "2", "3"]


GUARDED = """PROCESS FLOW
  STEP guard FAIL 'too few' WHEN &N LT 5
  STEP load TYPE loaded AFTER guard DONE
  STEP send COMMAND 'test -e fixed' AFTER load
END"""


def test_what_follows_a_guard_that_held_does_not_run_again(project):
    first = project.run(GUARDED, {"N": "9"})
    assert (first.lines, project.resume(first).lines) == (["loaded"], [])


def test_a_guard_that_is_passed_over_stops_nothing(project):
    second = project.resume(project.run(GUARDED, {"N": "1"}), skip_steps=["guard"])
    assert second.lines == ["loaded"]
    project.write({"fixed": ""})
    third = project.resume(second)
    assert (third.lines, third.run.status) == ([], "succeeded")


def test_a_step_added_by_an_edit_runs_with_all_that_follows_it(project):
    first = project.run(CHAIN)
    project.write({"main.fex": CHAIN.replace("STEP c TYPE c AFTER b", "STEP n TYPE n AFTER b STEP c TYPE c AFTER n")})
    assert project.resume(first).lines == ["n", "c", "alarm"]
    assert project.resume(first).lines == ["alarm"]


def test_what_a_stored_step_set_before_its_retry_is_kept(project):
    project.write({"shaky.fex": "-SET &&A = 'set';\n-UNIX test -e tried || { touch tried; false; }\n"})
    first = project.run("PROCESS FLOW\nSTEP a EX shaky RETRY 1\nSTEP b COMMAND 'test -e fixed' AFTER a\nEND\n-TYPE &&A")
    project.write({"fixed": ""})
    assert project.resume(first).lines == ["set"]


def test_the_counts_of_the_lines_before_the_block_are_kept(project):
    project.write({"t.csv": "K\n1\n2\n"})
    first = project.run(
        """TABLE FILE t
PRINT K
ON TABLE HOLD
END
PROCESS FLOW
  STEP gate COMMAND 'test -e fixed'
  STEP load TYPE '&LINES rows' WHEN &LINES GT 0 AFTER gate
END"""
    )
    project.write({"fixed": ""})
    assert project.resume(first).lines == ["2 rows"]


def test_a_loop_back_goes_on_from_the_row_that_it_had_reached(project):
    project.write({"n.csv": "NUMBER\n1\n2\n3\n", "picky.fex": PICKY})
    first = project.run(
        """FILEDEF NOTE DISK note.txt
-RUN
-NEXT
-READFILE n
-IF &IORETURN NE 0 GOTO LAST;
-WRITE NOTE NOCLOSE &NUMBER
PROCESS FLOW
  STEP a RUN picky WITH NUMBER = &NUMBER
END
-GOTO NEXT
-LAST"""
    )
    project.write({"fixed": ""})
    assert (first.lines, project.resume(first).lines) == (["try 1", "try 2"], ["try 2", "try 3"])
    assert project.read("note.txt").split() == ["1", "2", "3"]


def test_a_block_inside_repeat_is_refused_rather_than_lose_the_other_turns(project):
    project.write({"picky.fex": PICKY})
    first = project.run("-REPEAT L FOR &I FROM 1 TO 3\nPROCESS FLOW\nSTEP a RUN picky WITH NUMBER = &I\nEND\n-L")
    project.write({"fixed": ""})
    second = project.resume(first)
    assert (second.lines, second.run.status) == ([], "failed")
    assert "inside a -REPEAT" in second.stderr


@pytest.mark.parametrize("rows", ["", "FOR EACH NUMBER FROM 1 TO 1"])
def test_a_stored_step_whose_asynchronous_child_failed_runs_again(project, rows):
    project.write({"launch.fex": 'EX CMASAP REQ_NAME=picky, PARMS="NUMBER=2"\n', "picky.fex": PICKY})
    first = project.run(f"PROCESS FLOW\nSTEP a EX launch {rows}\nEND")
    project.write({"fixed": ""})
    assert (first.run.status, project.resume(first).lines) == ("failed", ["try 2"])


def test_groups_and_files_are_resumed_as_they_were_found(project):
    project.write({"t.csv": "G\nb\na\nb\nc\n", "in/1": "", "in/2": "", "in/3": ""})
    project.write({"count.fex": "TABLE FILE INROWS\nPRINT G\nON TABLE HOLD\nEND\n-TYPE &G &LINES\n-UNIX test -e &G\n"})
    first = project.run(
        """-UNIX touch b
PROCESS FLOW
  STEP groups RUN count FOR EACH GROUP OF G IN t
  STEP files COMMAND 'test &NAME != 2 -o -e a && rm &PATH' FOR EACH FILE IN 'in/*' STABLE 0 SECONDS
END"""
    )
    project.write({"t.csv": "G\nz\n", "in/0": "", "a": "", "c": ""})
    assert (first.lines, project.resume(first).lines) == (["b 2", "a 1"], ["a 1", "c 1"])
    assert [path.name for path in (project.root / "in").iterdir()] == ["0"]


def test_a_hold_file_returned_from_the_depths_outlives_two_resumes(project):
    project.write(
        {
            "leaf.fex": "WORK TABLE t\nK\n7\nEND\n",
            "middle.fex": "PROCESS FLOW\nSTEP a RUN leaf RETURNING HOLD t\nSTEP b COMMAND 'test -e one' AFTER a\nEND",
            "use.fex": "-UNIX test -e two\n-READFILE t\n-TYPE &K\n",
        }
    )
    ran = project.run("PROCESS FLOW\nSTEP a RUN middle RETURNING HOLD t\nSTEP b RUN use USING t AFTER a\nEND")
    for name in ("one", "two"):
        assert ran.run.status == "failed"
        project.write({name: ""})
        ran = project.resume(ran)
    assert ran.lines == ["7"]


def test_a_timed_out_run_is_resumed(project):
    first = project.run(f"PROCESS FLOW\nSTEP a TYPE a\nSTEP b {GATE} AFTER a\nSTEP c TYPE c AFTER b\nEND", timeout=2)
    project.write({"open": ""})
    assert (first.run.status, project.resume(first).lines) == ("timed_out", ["c"])


@pytest.mark.parametrize("action", ["RUN mount", "EX mount", "RUN mount FOR EACH ITEM IN x"])
def test_a_step_with_no_checkpoint_runs_in_every_resume_and_takes_no_other_along(project, action):
    project.write({"mount.fex": "PROCESS FLOW STEP a TYPE mount STEP b COMMAND 'test ! -e down' AFTER a END\n"})
    first = project.run(
        f"""PROCESS FLOW
  STEP mount {action} NO CHECKPOINT
  STEP load TYPE NO AFTER mount
  STEP send COMMAND 'test -e fixed' AFTER load
END"""
    )
    project.write({"down": "", "fixed": ""})
    second = project.resume(first)
    (project.root / "down").unlink()
    third = project.resume(second)
    assert [(ran.run.status, ran.lines) for ran in (first, second, third)] == [
        ("failed", ["mount", "NO"]),
        ("failed", ["mount"]),
        ("succeeded", ["mount"]),
    ]


@pytest.mark.parametrize("block", ["TYPE done", "COMMAND 'test -e fixed'"])
@pytest.mark.parametrize("call", ["STEP a RUN inner", "STEP a EX inner", None])
def test_asynchronous_calls_before_the_block_run_again_unless_they_succeeded(project, block, call):
    inner = f"""EX CMASAP REQ_NAME=picky, PARMS="NUMBER=1"
EX CMASAP REQ_NAME=picky, PARMS="NUMBER=2", DEP_ALIAS=TWO
EX CMASAP REQ_NAME=picky, SYNONYM=numbers
PROCESS FLOW STEP a {block} END
EX CMWAIT
-RUN
-TYPE code &&TWO_RC
"""
    project.write({"picky.fex": PICKY, "inner.fex": inner, "numbers.csv": "NUMBER\n3\n2\n4\n"})
    first = project.run(f"PROCESS FLOW {call} END" if call else inner)
    second = project.resume(first)
    assert (second.run.status, second.lines) == ("failed", ["try 2", "try 2"])
    project.write({"fixed": ""})
    third = project.resume(second)
    assert (third.run.status, sorted(third.lines)) == ("succeeded", ["code 0", "try 2", "try 2", "try 4"])


@pytest.mark.parametrize("main", ["EX launch\nPROCESS FLOW {} END", "PROCESS FLOW STEP a EX launch {} AFTER a END"])
def test_an_asynchronous_child_that_a_kill_cut_off_runs_again(project, main):
    project.write(
        {
            "launch.fex": "EX CMASAP REQ_NAME=slow\n",
            "slow.fex": "-UNIX until test -e open; do sleep 0.02; done\n-TYPE slow\n",
            "main.fex": main.format(f"STEP gate {GATE}"),
        }
    )
    with subprocess.Popen([AGENTSRV, "run", "main"], cwd=project.root, stderr=subprocess.DEVNULL) as command:
        until((project.root / "reached").exists)
        command.kill()
    until(lambda: project.client.get("last").status == "interrupted")
    project.write({"open": ""})
    resumed = project.printed(project.client.resume("last"))
    assert (resumed.run.status, resumed.lines) == ("succeeded", ["slow"])


def test_an_event_is_not_lost_with_the_record_of_its_step(project):
    """The open transaction holds the record back, and the failure drops it."""
    first = project.run(
        """ENGINE SQLLITE SET AUTOCOMMIT ON FIN
SQL SQLLITE CREATE TABLE t (k INTEGER);
END
PROCESS FLOW
  STEP hear WAIT FOR EVENT 'once only' TIMEOUT 20 SECONDS
  STEP tell RAISE EVENT 'once only' WITH K = 7 WHEN SYSTEM('test -e fixed') NE 0
  STEP check COMMAND 'test -e fixed' AFTER hear
END
-TYPE &&HEAR_K"""
    )
    project.write({"fixed": ""})
    assert (first.run.status, project.resume(first).lines) == ("failed", ["7"])


def test_rows_are_recalled_beyond_one_reading_and_with_large_entries(project):
    project.write(
        {
            "row.fex": """-IF &NUMBER NE 256 AND &NUMBER NE 257 GOTO fine;
-TYPE try &NUMBER
-UNIX test -e fixed
-fine
-IF &NUMBER NE 300 GOTO done;
-TYPE large
-SET &&LARGE = RPAD('x', 20000, 'x');
-done
-SET &&LAST = &NUMBER;
"""
        }
    )
    step = "STEP rows EX row FOR EACH NUMBER FROM 1 TO 520 KEEP GOING"
    first = project.run(f"PROCESS FLOW\n{step}\nEND\n-TYPE &&LARGE.LENGTH &&LAST")
    assert first.lines == ["try 256", "try 257", "large"]
    project.write({"fixed": ""})
    assert project.resume(first).lines == ["try 256", "try 257", "20000 520"]
