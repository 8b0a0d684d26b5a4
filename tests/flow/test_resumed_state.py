"""What steps and rows build up comes out of a retry or a resume as it does of an unbroken run."""

import pytest

ROWS = "FOR EACH NUMBER FROM 1 TO 4"
GATE = "-UNIX test &NUMBER != 3 -o -e fixed\n"
ADD = "-SET &&TOTAL = &&TOTAL + &NUMBER * 10;\n"
FILES = {
    "add.fex": GATE + ADD,
    "add_first.fex": ADD + GATE,
    "more.fex": "-SET &&TOTAL = &&TOTAL + 1000;\n",
    "reset.fex": "-SET &&TOTAL = 0;\n-UNIX test -e fixed\n",
    "child.fex": GATE + "-SET &&TOTAL = &SO_FAR + &NUMBER * 10;\n",
    "inner.fex": f"PROCESS FLOW\nSTEP rows EX add {ROWS}\nEND\n",
}
LAST = "STEP last COMMAND 'test -e fixed'"


def resumed(project, steps, after="-TYPE &&TOTAL", **options):
    project.write(FILES)
    first = project.run(f"-SET &&TOTAL = 0;\n-SET &LOCAL = 0;\nPROCESS FLOW\n{steps}\nEND\n{after}")
    second = project.resume(first)
    assert (first.run.status, second.run.status) == ("failed", "failed")
    project.write({"fixed": ""})
    return project.resume(second, **options)


@pytest.mark.parametrize(
    ("steps", "total"),
    [
        (f"STEP a EX add {ROWS} KEEP GOING", "100"),
        (f"STEP a EX add_first {ROWS} KEEP GOING", "100"),
        (f"STEP a EX add_first {ROWS} RETRY 2", "100"),
        (f"STEP a EX add {ROWS}\nSTEP b EX more", "1100"),
        (f"STEP b EX more\nSTEP a EX add {ROWS}\nSTEP c EX more AFTER a ENDED", "2100"),
        (f"STEP a RUN child WITH SO_FAR = &&TOTAL RETURNING &&TOTAL {ROWS} KEEP GOING", "100"),
        (f"STEP a SET &&TOTAL = &&TOTAL + 5\nSTEP b EX add {ROWS} KEEP GOING AFTER a", "105"),
        (f"STEP a SET &&TOTAL = 7 NO CHECKPOINT\nSTEP b EX add {ROWS} AFTER a", "107"),
        (f"STEP a EX more NO CHECKPOINT\nSTEP b EX add {ROWS} AFTER a", "1100"),
        ("STEP a EX inner FOR EACH ITEM IN 'x, y'", "200"),
        ("STEP b EX more\nSTEP a EX inner RETRY 1\nSTEP c EX more AFTER a", "2100"),
    ],
)
def test_a_total_counts_each_step_and_row_once(project, steps, total):
    ran = resumed(project, steps)
    assert ran.lines == [total], ran.stderr


def test_a_local_total_is_restored_too(project):
    step = f"STEP a SET &LOCAL = &LOCAL + &NUMBER {ROWS} WHEN 1 EQ 1\n{LAST} AFTER a"
    assert resumed(project, step, "-TYPE &LOCAL").lines == ["10"]


def test_a_hold_file_gets_each_row_once(project):
    project.write({"keep.fex": "TABLE FILE INROWS\nPRINT NUMBER\nON TABLE LOAD seen APPEND\nEND\n-RUN\n" + GATE})
    project.write({"start.fex": "WORK TABLE seen\nNUMBER\n0\nEND\n"})
    steps = f"STEP start EX start\nSTEP a EX keep {ROWS} KEEP GOING AFTER start"
    ran = resumed(project, steps, "TABLE FILE seen\nBY NUMBER NOPRINT PRINT NUMBER\nON TABLE PCHOLD FORMAT COM\nEND")
    assert ran.lines == list("01234")


def test_from_takes_a_steps_part_out_of_a_total(project):
    steps = f"STEP a EX more\nSTEP b EX more AFTER a\n{LAST} AFTER b"
    assert resumed(project, steps, from_steps=["b"]).lines == ["2000"]


def test_from_is_refused_if_another_step_has_built_on_that_part(project):
    refused = resumed(project, f"STEP a EX more\nSTEP b EX more\n{LAST} AFTER a, b", from_steps=["a"])
    assert "the step b built &&TOTAL up from what a left" in refused.stderr
    assert project.resume(refused, from_steps=["a", "b"]).lines == ["2000"]


def test_a_step_that_would_wipe_out_a_later_ones_part_stops(project):
    refused = resumed(project, "STEP a EX reset\nSTEP b EX more")
    assert "--from b" in refused.stderr
    assert project.resume(refused, from_steps=["b"]).lines == ["1000"]


def test_a_half_done_stored_flow_is_refused_if_its_total_has_moved_on(project):
    project.write(FILES)
    first = project.run("-SET &&TOTAL = 0;\nPROCESS FLOW\nSTEP a EX inner\nSTEP b EX more\nEND\n-TYPE &&TOTAL")
    project.write({"fixed": ""})
    assert "--from a/rows" in project.resume(first).stderr
    assert project.resume(first, from_steps=["a/rows"]).lines == ["1100"]


def test_a_step_that_runs_again_sees_and_leaves_values_as_in_its_own_turn(project):
    project.write(
        {
            "a.fex": "-UNIX test -e fixed\n-TYPE a sees &&TOTAL\n-SET &&TOTAL = 'a';\n",
            "b.fex": "-SET &&TOTAL = 'b';\n",
        }
    )
    assert resumed(project, "STEP a EX a\nSTEP b EX b").lines == ["a sees 0", "b"]


def test_a_failed_stored_procedure_leaves_what_it_assigned_but_not_what_it_added(project):
    project.write({"job.fex": "-SET &&STAGE = 'load';\n-SET &&TOTAL = &&TOTAL + 1;\n-QUIT FOCUS 1\n"})
    ran = project.run("-SET &&TOTAL = 0;\nPROCESS FLOW\nSTEP a EX job\nSTEP b TYPE '&&STAGE &&TOTAL' ON ERROR\nEND")
    assert ran.lines == ["load 0"]


@pytest.mark.parametrize("action", ["RUN", "EX"])
def test_an_event_stays_with_its_step_through_a_retry_and_from(project, action):
    project.write(
        {
            "inner.fex": """PROCESS FLOW
STEP hear WAIT FOR EVENT 'stays' TIMEOUT 20 SECONDS
STEP say TYPE &&HEAR_K AFTER hear
STEP work COMMAND 'test -e fixed' AFTER say
END"""
        }
    )
    first = project.run(
        f"PROCESS FLOW\nSTEP r RAISE EVENT 'stays' WITH K = 7\nSTEP a {action} inner RETRY 1 AFTER r\nEND"
    )
    project.write({"fixed": ""})
    assert (first.lines, project.resume(first, from_steps=["a"]).lines) == (["7", "7"], ["7"])


def test_a_resume_keeps_an_asynchronous_child_that_an_included_run_started(project):
    project.write({"child.fex": "-UNIX test -e fixed\n-UNIX touch done\n", "r.fex": "-RUN\n"})
    first = project.run("EX CMASAP REQ_NAME=child\n-INCLUDE r\nPROCESS FLOW\nSTEP a COMMAND 'true'\nEND\n")
    assert first.run.status == "failed"
    project.write({"fixed": ""})
    assert project.resume(first).run.status == "succeeded"
    assert (project.root / "done").exists()
