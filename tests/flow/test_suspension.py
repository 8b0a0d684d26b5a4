"""A flow that gives its process up ends as one that keeps it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Frame, Reader, program_of
from agentsrv.agent.run import AgentRun
from agentsrv.messages import Start
from agentsrv.project.folder import Project as Folder
from agentsrv.protocol import Call, Status
from agentsrv.state import AgentState
from tests.projects import Project, until
from tests.suspended import AT_ONCE, NEVER, suspended, until_suspended


class Side:
    """One of two projects that are given the same work."""

    def __init__(self, root, config):
        self.project, self.suspends = Project(root), config == AT_ONCE
        self.project.write({"agentsrv.toml": config})
        self.client = self.project.client

    def start(self, files, main, **options):
        self.project.empty()
        self.project.write(files | {"main.fex": main})
        self.run = self.client.run("main", wait=False, **options).id

    def pause(self, step=None, runs=1):
        """Wait until so many runs only wait, the top one in that step."""
        if step:
            until(lambda: any(each.name == step and each.status == "running" for each in self.record.steps))
        if self.suspends:
            until_suspended(self.project, self.run, runs)
        else:
            until(lambda: sum(run.id >= self.run for run in self.client.runs(status="waiting", all=True)) == runs)

    @property
    def record(self):
        return self.client.get(self.run)

    def event(self, name="go", **values):
        self.client.raise_event(name, values)

    def ending(self):
        top = self.client.get(self.run, wait=True)
        runs = [self.client.get(run.id) for run in self.client.runs(all=True) if run.id >= self.run]
        return {
            "status": top.status,
            "output": top.output,
            "runs": [(run.id, run.status, run.return_code, run.error, run.counters, run.resumes) for run in runs],
            "steps": [(run.id, s.name, s.status, s.return_code, s.note) for run in runs for s in run.steps],
            "log": [(line.run, line.kind, line.text) for line in self.client.log(self.run)],
            "files": {path.name: path.read_text() for path in self.project.root.glob("*.txt")},
            "has work folder": (self.project.root / f".agentsrv/work/{self.run}").exists(),
        }


@pytest.fixture(scope="module")
def sides(tmp_path_factory):
    both = [Side(tmp_path_factory.mktemp("side"), config) for config in (AT_ONCE, NEVER)]
    yield both
    for side in both:
        side.project.close()


@pytest.fixture
def compare(sides):
    def run_both(main, drive, files=None, **options):
        def run(side):
            side.start(files or {}, main, **options)
            drive(side)
            return side.ending()

        with ThreadPoolExecutor(2) as threads:
            woken, unbroken = threads.map(run, sides)
        assert woken == unbroken
        return woken

    return run_both


def then_event(side):
    side.pause()
    side.event()


def flow(*lines):
    return "\n".join(["PROCESS FLOW", *lines, "END", ""])


HEAR = "STEP hear WAIT FOR EVENT 'go'"
ROWS = {"rows.csv": "ID,AMT\n1,10\n2,20\n"}


def test_the_lines_round_the_block_keep_all_that_they_had(compare):
    above = """-DEFAULT &SOFT = 'soft'
-SET &LOCAL = 41;
-SET &&GLOBAL = 'g';
-SET &ECHO = 'ALL';
-UNIX echo above >> shell.txt
FILEDEF OUT DISK out.txt (APPEND
DEFINE FILE rows
TWICE/I5 = AMT * 2;
END
TABLE FILE rows
PRINT ID TWICE
ON TABLE HOLD AS kept
END
-RUN
-WRITE OUT above
"""
    below = """-DEFAULT &SOFT = 'softer'
-SET &LOCAL = &LOCAL + 1;
-TYPE &LOCAL &&GLOBAL &SOFT &LINES &&HEAR_K &&ONE_RC &&PROFILED &FOCFEXNAME
-WRITE OUT below
TABLE FILE rows
SUM TWICE
ON TABLE HOLD AS later
END
TABLE FILE kept
SUM TWICE
ON TABLE HOLD AS total
END
-RUN
-READFILE total
-TYPE &TWICE
"""
    steps = flow("STEP one COMMAND 'echo one >> shell.txt'", f"{HEAR} AFTER one", "STEP two RUN child AFTER hear")

    def drive(side):
        side.pause("hear")
        side.project.write({"main.fex": "-TYPE edited\n"})
        side.event(K="value")

    files = ROWS | {"edasprof.prf": "-TYPE profile\n-SET &&PROFILED = 'p';\n", "child.fex": "-TYPE &&PROFILED\n"}
    ended = compare(above + steps + below, drive, files)
    assert ended["output"][-2].split() == ["42", "g", "softer", "2", "value", "0", "p", "main"]
    assert ended["output"][-1].strip() == "60"
    assert ended["files"] == {"shell.txt": "above\none\n", "out.txt": "above\nbelow\n"}


def test_a_loop_back_to_the_block_appends_and_takes_each_event_once(compare):
    load = "TABLE FILE rows\nPRINT *\nON TABLE LOAD ledger IN local APPEND\nEND\n-RUN\n"
    count = "TABLE FILE ledger IN local\nSUM CNT.ID AS N\nON TABLE PCHOLD FORMAT COM\nEND\n"
    main = f"-SET &TURN = 0;\n-AGAIN\n{load}{flow(HEAR)}-SET &TURN = &TURN + 1;\n-TYPE &TURN &&HEAR_K\n"

    def drive(side):
        for turn in range(3):
            until(lambda turn=turn: len(side.record.output) == turn)
            side.pause("hear")
            side.event(K=f"k{turn}")

    ended = compare(f"{main}-IF &TURN LT 3 GOTO AGAIN;\n{count}", drive, ROWS)
    assert ended["output"][:3] == ["1 k0", "2 k1", "3 k2"]
    assert ended["runs"][0][4]["rows_written"] >= 6


def test_failures_and_skips_before_the_wait_still_count(compare):
    main = flow(
        "STEP bad COMMAND 'exit 3'",
        "STEP never TYPE 'never' AFTER bad",
        "STEP no TYPE 'no' WHEN 1 EQ 2",
        f"{HEAR} AFTER bad FAILED",
        "STEP join TYPE 'joined &&BAD_RC' AFTER hear, no DONE",
        "STEP tell TYPE '&ERROR_STEP &ERROR_CODE' ON ERROR",
    )
    ended = compare(main, lambda side: (side.pause("hear"), side.event()))
    assert (ended["status"], ended["output"]) == (Status.FAILED, ["joined 3", "bad 3"])


def test_a_where_goes_on_from_the_events_that_it_has_tested(compare):
    def drive(side):
        for number in "123":
            side.pause("hear")
            side.event(N=number)

    assert compare(flow(f"{HEAR} WHERE N EQ 3") + "-TYPE &&HEAR_N", drive)["output"] == ["3"]


@pytest.mark.parametrize(
    "wait", ["WAIT 1 HOUR", "WAIT FOR EVENT 'no'", "WAIT FOR EVENT 'no' WHERE A EQ 1", "WAIT FOR FILE 'no*'"]
)
def test_a_step_times_out_at_its_own_instant_though_it_is_woken_in_between(compare, sides, wait):
    ended = compare(flow(f"STEP slow {wait} TIMEOUT 2 SECONDS", "STEP nap WAIT 1 SECOND"), Side.pause)
    assert "did not end within 2 seconds" in ended["steps"][0][4]
    slow, nap = sides[0].record.steps
    assert (slow.ended - slow.started).total_seconds() >= 2
    assert (nap.ended - nap.started).total_seconds() >= 1


def test_a_retry_keeps_its_count_through_its_delay(compare):
    ended = compare(flow("STEP bad COMMAND 'echo try >> tries.txt; false' RETRY 2 DELAY 1 SECOND"), Side.pause)
    assert (ended["status"], ended["files"]) == (Status.FAILED, {"tries.txt": "try\n" * 3})


def test_files_arrive_and_go(compare):
    main = flow(
        "STEP come WAIT FOR FILE 'a*.dat', 'b.dat' STABLE 500 MILLISECONDS",
        "STEP leave WAIT FOR FILE 'b.dat' GONE AFTER come",
    )

    def drive(side):
        for name in ("a1.dat", "b.dat"):
            side.pause("come")
            side.project.write({name: "x"})
        side.pause("leave")
        (side.project.root / "b.dat").unlink()

    assert compare(main + "-TYPE &&COME_FILE", drive)["output"] == ["a1.dat"]


def test_children_hand_back_their_results_and_are_retried(compare):
    child = flow(HEAR, "STEP test COMMAND 'test &&HEAR_K = good' AFTER hear")
    child += "-SET &&OUT = &IN + 1;\nTABLE FILE rows\nPRINT *\nON TABLE HOLD AS back\nEND\n"
    main = flow("STEP call RUN child WITH IN = 1 RETURNING &&OUT, HOLD back RETRY 1")
    main += "TABLE FILE back\nSUM AMT\nON TABLE HOLD AS total\nEND\n-RUN\n-READFILE total\n-TYPE &&OUT &AMT\n"

    def drive(side):
        side.pause(runs=2)
        side.event(K="bad")
        until(lambda: len(list(side.client.runs(parent=side.run))) == 2)  # which gets the same event again

    ended = compare(main, drive, ROWS | {"child.fex": child})
    assert [run[1] for run in ended["runs"]] == [Status.FAILED] * 3
    ended = compare(main, lambda side: (side.pause(runs=2), side.event(K="good")), ROWS | {"child.fex": child})
    assert ended["output"][0].split() == ["2", "30"]


def test_rows_that_failed_in_one_process_do_not_halt_those_of_the_next(new_project):
    rows = "RUN row WITH CODE = {} FOR EACH NUMBER FROM 1 TO 5 PARALLEL 2".format
    main = flow(
        HEAR,
        f"STEP bad {rows(3)} OPTIONAL AFTER hear",
        "STEP again WAIT FOR EVENT 'go' AFTER bad ENDED",
        f"STEP good {rows(0)} AFTER again",
    )

    new_project.write({"agentsrv.toml": AT_ONCE, "row.fex": "-QUIT FOCUS &CODE\n", "main.fex": main})
    client = new_project.client
    run = client.run("main", wait=False).id
    for waiting in (0, 2):
        until(lambda at=waiting: [step.status for step in client.get(run).steps][at : at + 1] == ["running"])
        until_suspended(new_project, run)
        client.raise_event("go")
    steps = client.get(run, wait=True).steps
    assert [step.status for step in steps] == ["succeeded", "failed", "succeeded", "succeeded"]


CLEANS_UP = "STEP tidy TYPE 'tidied &ERROR_STEP' ON ERROR"


def test_a_cancel_reaches_a_run_and_its_child(compare):
    def drive(side):
        side.pause(runs=2)
        side.client.cancel(side.run)

    ended = compare(flow("STEP call RUN child", CLEANS_UP), drive, {"child.fex": flow(HEAR, CLEANS_UP)})
    assert ([run[1] for run in ended["runs"]], ended["output"]) == ([Status.CANCELLED] * 2, [])


def test_a_cancelled_child_fails_its_step(compare):
    def drive(side):
        side.pause(runs=2)
        side.client.cancel(side.run + 1)

    assert compare(flow("STEP call RUN child", CLEANS_UP), drive, {"child.fex": flow(HEAR)})["output"] == [
        "tidied call"
    ]


def test_a_flow_times_out_and_its_error_steps_run_innermost_first(compare):
    main = flow("TIMEOUT 2 SECONDS", "STEP call RUN child", CLEANS_UP)
    ended = compare(main, lambda side: side.pause(runs=2), {"child.fex": flow(HEAR, CLEANS_UP)})
    assert (ended["status"], ended["output"]) == (Status.TIMED_OUT, ["tidied hear", "tidied call"])


def test_a_lock_is_held_and_waited_for(compare):
    def drive(side):
        side.pause("hear")
        refused = side.client.run("other", {"SECONDS": "0"})
        second = side.client.run("other", {"SECONDS": "60"}, wait=False)
        side.pause(runs=2)
        side.event()
        ended = side.client.get(second.id, wait=True)
        assert (refused.status, ended.status, ended.output) == (Status.REFUSED, Status.SUCCEEDED, ["above 60", "in"])

    other = "-TYPE above &SECONDS\n" + flow("LOCK 'a' LOCK 'b' WAIT &SECONDS SECONDS", "STEP s TYPE 'in'")
    assert compare(flow("LOCK 'b'", HEAR), drive, {"other.fex": other})["status"] is Status.SUCCEEDED


def test_a_wait_for_a_lock_runs_out_or_is_stopped(compare):
    def drive(side):
        side.pause("hear")
        waits = [("2", None), ("60", 2), ("60", None)]
        runs = [side.client.run("other", {"S": wait}, timeout=limit, wait=False).id for wait, limit in waits]
        side.pause(runs=4)
        side.client.cancel(runs[2])
        for run in runs:
            side.client.get(run, wait=True)
        side.event()

    ended = compare(flow("LOCK 'b'", HEAR), drive, {"other.fex": flow("LOCK 'b' WAIT &S SECONDS", "STEP s TYPE 'in'")})
    assert [run[1] for run in ended["runs"]] == ["cancelled", "timed_out", "refused", "succeeded"]


def test_processes_that_are_kept_are_limited_by_their_memory(new_project):
    large = "-REPEAT DONE FOR &I FROM 1 TO 100\n-SET &&V.&I = LPAD(&I, 30000, 'x');\n-DONE\nEX inner\n"
    new_project.write({"agentsrv.toml": "[limits]\nwaiting_mb = 20\n", "large.fex": large, "inner.fex": flow(HEAR)})
    client, runs = new_project.client, []
    while not runs or runs[-1].status is Status.WAITING:
        assert len(runs) < 15
        started = client.run("large", wait=False).id
        runs.append(until(lambda id=started: (run := client.get(id)).status not in ("queued", "running") and run))
    assert "waiting_mb" in client.get(runs[-1].id, wait=True).error.message
    client.raise_event("go")
    assert client.get(runs[0].id, wait=True).status is Status.SUCCEEDED


def test_secrets_stay_masked_and_out_of_the_store(compare, sides):
    def drive(side):
        side.pause()
        stored = b"".join(path.read_bytes() for path in side.project.root.glob(".agentsrv/store.db*"))
        assert b"hunter2hunter2" not in stored
        side.event()

    ended = compare(flow(HEAR) + "-TYPE is &PASSWORD", drive, parameters={"PASSWORD": "hunter2hunter2"})
    assert ended["status"] is Status.SUCCEEDED
    assert "hunter2" not in str(ended)


def test_a_woken_run_can_be_resumed_and_its_resume_suspended(compare):
    main = "-UNIX echo above >> shell.txt\n" + flow(
        HEAR,
        "STEP once COMMAND 'echo once >> shell.txt' AFTER hear",
        "STEP gate COMMAND 'test -e open' AFTER once",
        "STEP again WAIT FOR EVENT 'more' AFTER gate",
        "STEP last TYPE '&&HEAR_K &&AGAIN_K' AFTER again",
    )

    def drive(side):
        side.pause()
        side.event(K="first")
        assert side.client.get(side.run, wait=True).status is Status.FAILED
        side.project.write({"open": ""})
        side.run = side.client.resume(side.run, wait=False).id
        side.pause("again")
        side.event("more", K="second")

    ended = compare(main, drive)
    assert (ended["output"], ended["files"]) == (["first second"], {"shell.txt": "above\nonce\n"})


def test_waits_that_end_just_as_the_process_is_offered(compare):
    """Each child's end races with its parent's suspension."""
    steps = [f"STEP s{n} RUN nap WITH MS = {30 + 2 * n}" + (f" AFTER s{n - 1}" if n else "") for n in range(20)]
    ended = compare(flow(*steps), lambda _: None, {"nap.fex": flow("STEP nap WAIT &MS MILLISECONDS") + "-TYPE &MS"})
    assert ended["output"] == [str(30 + 2 * n) for n in range(20)]


SQL = "ENGINE SQLITE SET DEFAULT_CONNECTION local\nSQL SQLITE {};\nEND\n-RUN\n".format
KEEP_THEIR_PROCESS = {
    "temporary table": (SQL("CREATE TEMP TABLE t (a)") + flow(HEAR) + SQL("SELECT * FROM t"), {}),
    "open file": ("FILEDEF IN DISK rows.csv\n-RUN\n-READ IN NOCLOSE &A.2.\n" + flow(HEAR), {}),
    "repeat": ("-REPEAT DONE 1 TIMES\n" + flow(HEAR) + "-DONE\n", {}),
    "called by EX": ("EX inner\n", {}),
    "stored procedure": (flow("STEP s EX inner"), {}),
    "background program": ("-UNIX sleep 60 >/dev/null 2>&1 &\n" + flow(HEAR), {}),
    "named agent": (flow(HEAR), {"agent": "kept"}),
}


def test_what_cannot_be_stored_keeps_its_process(sides):
    project, client = sides[0].project, sides[0].client
    project.write(ROWS | {"inner.fex": flow(HEAR)})
    runs = {}
    for number, (name, (text, options)) in enumerate([*KEEP_THEIR_PROCESS.items(), ("plain", (flow(HEAR), {}))]):
        project.write({f"p{number}.fex": text})
        runs[name] = client.run(f"p{number}", wait=False, **options).id
        until(lambda run=runs[name]: client.get(run).status is Status.WAITING)
    until_suspended(project, runs["plain"])
    assert [name for name, run in runs.items() if run in suspended(project)] == ["plain"]
    client.raise_event("go")
    assert {name: client.get(run, wait=True).status for name, run in runs.items()} == dict.fromkeys(runs, "succeeded")


def test_the_process_is_gone_and_a_kill_of_the_next_one_interrupts(sides):
    project, client = sides[0].project, sides[0].client
    shell = "COMMAND 'echo $PPID > {}'".format
    steps = [f"STEP a {shell('a.pid')}", f"{HEAR} AFTER a", f"STEP b {shell('b.pid; sleep 60')} AFTER hear"]
    project.write({"killed.fex": flow(*steps), "b.pid": ""})
    run = client.run("killed", wait=False).id
    until_suspended(project, run)
    until(lambda: not psutil.pid_exists(int(project.read("a.pid"))))
    client.raise_event("go")
    os.kill(int(until(lambda: project.read("b.pid"))), signal.SIGKILL)
    assert client.get(run, wait=True).status is Status.INTERRUPTED
    assert run not in suspended(project)


ACCOUNTED_FOR = {
    AgentRun: "id journal call time day resumption project link suspend_after waking scope work sessions uncollected"
    " slot claims lineages kept_texts failed_children profile_files dry_run timed_out was_cancelled handlers resumable"
    " process_groups endless reach _hidden launches",
    Agent: "run project sessions claims resumption state attempt lineage place pasted_words truncations readings scope"
    " frames programs_run versions open_files counts codes counters files_written last_error unforgiven_error baseline"
    " step_path depth time_limits",
    Frame: "agent reader file has_flow locals defaulted stack holes command_place includes echoing position call"
    " resuming is_at_checkpoint outdated earlier_values block_turns locks woken in_console passwords until_exit",
}


def test_no_new_state_is_forgotten(tmp_path):
    """If this fails, put the new attribute into `Snapshot` or `can_be_stored`, unless no wait outlasts it."""
    run = AgentRun(Start(1, Call(), 0), Folder.open(tmp_path), None)
    agent = Agent(run, AgentState(), run.scope)
    for each in (run, agent, Frame(agent, Reader(program_of(""), "", None), {})):
        assert set(vars(each)) == set(ACCOUNTED_FOR[type(each)].split())
