"""Cancels, timeouts and locks."""

import psutil
import pytest

from tests.projects import until

HANG = "-UNIX sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait\n"


def is_gone(project):
    try:
        return psutil.Process(int(project.read("pid"))).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def started(project, files, name="main"):
    project.write({"hang.fex": HANG} | files)
    run = project.client.run(name, wait=False)
    until((project.root / "pid").exists)
    return run


@pytest.mark.parametrize("step", ["RUN hang", "EX hang", "RUN hang FOR EACH NUMBER FROM 1 TO 9 KEEP GOING RETRY 3"])
def test_cancel_ends_every_process_and_starts_no_handler(project, step):
    run = started(project, {"main.fex": f"PROCESS FLOW\nSTEP a {step}\nSTEP b TYPE alarm ON ERROR\nEND"})
    ended = project.client.cancel(run.id)
    assert (ended.status, ended.output) == ("cancelled", [])
    assert is_gone(project)


@pytest.mark.parametrize("clause", ["", "KEEP GOING"])
def test_no_further_row_starts_after_a_cancel(project, clause):
    run = started(
        project, {"main.fex": f"PROCESS FLOW\nSTEP a RUN hang FOR EACH NUMBER FROM 1 TO 9 PARALLEL 2 {clause}\nEND"}
    )
    until(lambda: len(list(project.client.runs(parent=run.id))) == 2)
    assert project.client.cancel(run.id).status == "cancelled"
    assert [(row.row, row.status) for row in project.client.runs(parent=run.id)] == [(2, "cancelled"), (1, "cancelled")]


def test_a_cancelled_child_is_no_success(project):
    run = started(project, {"main.fex": "PROCESS FLOW\nSTEP a RUN hang\nSTEP b TYPE never AFTER a\nEND"})
    project.client.cancel(next(project.client.runs(parent=run.id)).id)
    ended = project.client.get(run.id, wait=True)
    assert (ended.status, ended.output) == ("failed", [])


def test_handlers_of_every_kind_run_after_the_runs_timeout(project):
    project.write({"say.fex": "-TYPE &1\n"})
    ran = project.run(
        """PROCESS FLOW
  STEP long WAIT 1 DAY
  STEP a TYPE &ERROR_STEP ON ERROR
  STEP b RUN say WITH 1 = &ERROR_CODE ON ERROR AFTER a
  STEP c EX say WITH 1 = stored ON ERROR AFTER b
  STEP d RUN say WITH 1 = row FOR EACH NUMBER FROM 1 TO 5 PARALLEL 2 ON ERROR AFTER c
END""",
        timeout=2,
    )
    assert (ran.run.status, ran.lines) == ("timed_out", ["long", "90018", "stored", *["row"] * 5])


def test_what_a_shell_line_leaves_running_ends_with_the_run(project):
    assert project.run("-UNIX sleep 600 & echo $! > pid\n").run.status == "succeeded"
    until(lambda: is_gone(project))


def test_a_lock_is_shared_between_procedures_and_processes(project):
    flow = "PROCESS FLOW LOCK 'table &T' {}\nSTEP a {}\nEND"
    files = {
        "main.fex": flow.replace("&T", "orders").format("", "RUN hang"),
        "hasty.fex": "-TYPE before\n" + flow.format("", "TYPE ran"),
        "patient.fex": flow.format("WAIT 1 HOUR", "TYPE ran"),
    }
    holder, client = started(project, files), project.client
    refused = project.command("run", "hasty", "T=orders")
    assert (refused.returncode, refused.stdout) == (75, "")
    assert client.run("hasty", {"T": "other"}).status == "succeeded"
    waiter = client.run("patient", {"T": "orders"}, wait=False)
    until(lambda: client.get(waiter.id).status == "waiting")
    client.cancel(holder.id)
    assert client.get(waiter.id, wait=True).output == ["ran"]


def test_single_instance_refuses_every_way_in(project):
    run = started(project, {"only.fex": "PROCESS FLOW SINGLE INSTANCE\nSTEP a RUN hang\nEND"}, "only")
    for text in (
        "EX only",
        "EX CMASAP REQ_NAME=only, CM_ASYNC=OFF",
        "PROCESS FLOW STEP a RUN hang SINGLE INSTANCE END",
    ):
        assert project.client.run(text=text).return_code == 90017
    project.client.cancel(run.id)


def test_only_work_counts_against_the_limit(new_project):
    new_project.write(
        {
            "agentsrv.toml": "[agents]\nmaximum = 1\n",
            "leaf.fex": "-UNIX mkdir busy && sleep 0.02 && rmdir busy\n-TYPE leaf\n",
            "branch.fex": "PROCESS FLOW\nSTEP a RUN leaf FOR EACH 1 ROWS IN two PARALLEL\nSTEP b EX calls\nEND",
            "calls.fex": "EX CMASAP REQ_NAME=leaf\nEX CMWAIT\nEX leaf\n",
            "two.csv": "K\n1\n2\n",
        }
    )
    ran = new_project.run(
        """PROCESS FLOW
  STEP hear WAIT FOR EVENT 'all done'
  STEP fan RUN branch FOR EACH ROW IN two PARALLEL
  STEP tell RAISE EVENT 'all done' AFTER fan ENDED
END"""
    )
    assert (ran.run.status, ran.lines) == ("succeeded", ["leaf"] * 8), ran.stderr


def test_an_event_from_before_the_run_counts_only_with_since(project):
    assert project.command("event", "early", "BATCH=x y").returncode == 0
    flow = "PROCESS FLOW\nSTEP a WAIT FOR EVENT 'early' {} TIMEOUT 300 MILLISECONDS\nEND\n-TYPE &&A_BATCH"
    assert project.run(flow.format("")).run.return_code == 90018
    assert project.run(flow.format("SINCE 1 HOUR").replace("300 MILLI", "60 ")).lines == ["x y"]


def test_a_file_that_is_still_growing_is_waited_for(project):
    ran = project.run(
        """PROCESS FLOW
  STEP first COMMAND 'mkdir in; echo 0 > in/a; touch -t 200001010000 in/a'
  STEP grow  COMMAND 'for i in 1 2 3; do echo $i >> in/a; touch -t 200001010000 in/a; sleep 0.1; done' AFTER first
  STEP each  TYPE &SIZE FOR EACH FILE IN 'in/*' STABLE 1.5 SECONDS AFTER first
  STEP wait  WAIT FOR FILE 'in/a' STABLE 1.5 SECONDS AFTER first
  STEP whole COMMAND 'grep -q 3 in/a' AFTER wait
END"""
    )
    assert (ran.run.status, ran.lines) == ("succeeded", ["8"])


def test_a_named_agent_is_free_while_its_last_run_waits_for_a_child(project):
    project.write({"late.fex": "-UNIX until test -e go; do sleep 0.02; done; exit 3\n"})
    client = project.client
    first = client.run(text="-SET &&A = 1;\nEX CMASAP REQ_NAME=late", agent="launcher", wait=False)
    assert client.run(text="-TYPE &&A\n-SET &&A = 2;", agent="launcher").output == ["1"]
    project.write({"go": ""})
    assert client.get(first.id, wait=True).return_code == 3
    assert client.run(text="-TYPE &&A", agent="launcher").output == ["2"]


def test_rows_that_wait_for_a_slot_do_not_start_after_a_failure(new_project):
    new_project.write(
        {"agentsrv.toml": "[agents]\nmaximum = 1\n", "row.fex": "-TYPE &NUMBER\n-UNIX sleep 0.5; false\n"}
    )
    ran = new_project.run("PROCESS FLOW\nSTEP a RUN row FOR EACH NUMBER FROM 1 TO 9 PARALLEL 5 RESULTS runs\nEND")
    assert ran.lines == ["1"]
    assert "1 of 9 rows failed in the step a, and 8 did not start" in ran.stderr
    assert len(b"".join(new_project.client.result(ran.run.id, "runs")).splitlines()) == 2


def test_the_runs_timeout_lets_handlers_under_way_end(project):
    """The supervisor cancels the child `clock` at the timeout, which tells the test that it has come."""
    project.write(
        {
            "slow.fex": "-UNIX until test -e late; do sleep 0.02; done\n",
            "clock.fex": "PROCESS FLOW STEP a WAIT 1 DAY END",
            "main.fex": """EX CMASAP REQ_NAME=clock
PROCESS FLOW
  STEP bad FAIL 'no good'
  STEP a RUN slow ON ERROR
  STEP b EX slow ON ERROR
  STEP c COMMAND 'until test -e late; do sleep 0.02; done' ON ERROR
  STEP d TYPE '&ERROR_STEP was handled' ON ERROR AFTER a, b, c
END""",
        }
    )
    client = project.client
    run = client.run("main", timeout=2, wait=False)
    until(lambda: any(client.runs(parent=run.id, status="cancelled")))
    project.write({"late": ""})
    ended = client.get(run.id, wait=True)
    assert (ended.status, ended.output) == ("timed_out", ["bad was handled"])


@pytest.mark.parametrize("handler", ["RUN hang", "EX hang"])
def test_a_cancel_ends_handlers_under_way(project, handler):
    run = started(project, {"main.fex": f"PROCESS FLOW\nSTEP a FAIL 3\nSTEP b {handler} ON ERROR\nEND"})
    ended = project.client.cancel(run.id)
    assert (ended.status, ended.steps[1].status) == ("cancelled", "cancelled")
    assert is_gone(project)


def test_no_event_is_lost_to_waits_that_time_out_as_they_take_it(project):
    ran = project.run(
        """PROCESS FLOW
  STEP tell RAISE EVENT 'tick' WITH N = &NUMBER FOR EACH NUMBER FROM 1 TO 10
  STEP hasty WAIT FOR EVENT 'tick' TIMEOUT 0.001 MILLISECONDS FOR EACH NUMBER FROM 1 TO 10 AFTER tell
END
-TYPE &&HASTY_N"""
    )
    assert ran.lines == ["10"], ran.stderr


@pytest.mark.parametrize("step", ["DELETE FILE &PATH FOR EACH FILE IN 'in/*'", "WAIT FOR FILE 'in/a?'"])
@pytest.mark.parametrize(("name", "fault"), [("a ", "'in/a ', which ends in a"), ("a\udcff", r"a\xff', which is not")])
def test_a_file_name_that_fits_no_variable_is_refused(project, step, name, fault):
    project.write({"in/a": "", f"in/{name}": ""})
    ran = project.run(f"PROCESS FLOW\nSTEP a {step} STABLE 0 SECONDS\nEND")
    assert ran.run.status == "failed"
    assert fault in ran.stderr
    assert len(list((project.root / "in").iterdir())) == 2


def test_other_odd_file_names_arrive_whole(project):
    names = [" a", "b\t", "c\nd", "e\rf", 'g",h', "i\r\n", "é*", "007", "&X", "j\u00a0", "k'"]
    project.write({f"in/{name}": name for name in names})
    ran = project.run(
        "PROCESS FLOW\nSTEP a MOVE FILE &PATH TO 'done/&NAME' FOR EACH FILE IN 'in/*' STABLE 0 SECONDS\nEND"
    )
    assert ran.run.status == "succeeded", ran.stderr
    assert {path.name: path.read_bytes().decode() for path in project.root.glob("done/*")} == {x: x for x in names}


def test_the_error_of_a_row_that_is_a_flow_is_logged_once(project):
    project.write({"row.fex": "PROCESS FLOW\nSTEP b COMMAND 'exit &NUMBER'\nEND\n"})
    ran = project.run("PROCESS FLOW\nSTEP a RUN row FOR EACH NUMBER FROM 1 TO 2 KEEP GOING\nEND\n")
    assert [ran.stderr.count(f"ended with status {number}") for number in (1, 2)] == [1, 1], ran.stderr
