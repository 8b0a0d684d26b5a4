import subprocess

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
