"""Suspended runs go on under the next server."""

import shutil
import signal
import time

import pytest

from agentsrv.protocol import Status
from agentsrv_client.client import Client
from tests.projects import Project, until
from tests.suspended import AT_ONCE, until_suspended


def flow(*lines):
    return "\n".join(["PROCESS FLOW", *lines, "END", ""])


HEAR = "STEP hear WAIT FOR EVENT 'go'"
PARENT = "-UNIX echo above >> shell.txt\n" + flow("LOCK 'ledger'", "STEP call RUN child RETURNING &&HEAR_K")
FILES = {
    "parent.fex": PARENT + "-TYPE &&HEAR_K &PASSWORD\n",
    "child.fex": flow("STEP once COMMAND 'echo child >> shell.txt'", f"{HEAR} AFTER once"),
    "rival.fex": flow("LOCK 'ledger' WAIT &S SECONDS", "STEP s TYPE 'had it'"),
}
PASSWORD = {"PASSWORD": "hunter2hunter2"}


def start(server, files=FILES, config=""):
    server.write(files | {"agentsrv.toml": AT_ONCE + config})
    return server.start().client


def stop(server):
    server.process.send_signal(signal.SIGTERM)
    assert server.process.wait(25) == 0  # well within the grace period


def kill(server):
    server.kill()


def locally(server, *arguments):
    return Project(server.root).command(*arguments)


@pytest.mark.parametrize("end", [stop, kill])
def test_a_parent_its_child_and_a_wait_for_its_lock_go_on(new_server, end, store_setting):
    client = start(new_server, config=store_setting)
    parent = client.run("parent", PASSWORD, wait=False).id
    until_suspended(new_server, parent, 2)
    rival = client.run("rival", {"S": "600"}, wait=False).id
    until_suspended(new_server, parent, 3)
    for _ in range(2):
        end(new_server)
        new_server.start()
    assert client.run("rival", {"S": "0"}).status is Status.REFUSED
    client.raise_event("go", {"K": "heard"})
    ended = client.get(parent, wait=True)
    assert (ended.status, ended.output, ended.resumes) == (Status.SUCCEEDED, ["heard ****"], None)
    assert [(step.name, step.status) for step in ended.steps] == [("call", "succeeded")]
    assert client.get(rival, wait=True).output == ["had it"]
    assert new_server.read("shell.txt") == "above\nchild\n"
    assert "Traceback" not in new_server.log


def test_what_comes_due_while_no_server_runs(new_server):
    waits = {
        "time": "WAIT 4 SECONDS",
        "early": "WAIT FOR EVENT 'early' TIMEOUT 6 SECONDS",
        "where": "WAIT FOR EVENT 'early' WHERE K EQ 1 TIMEOUT 6 SECONDS",
        "late": "WAIT FOR EVENT 'late' TIMEOUT 6 SECONDS",
        "file": "WAIT FOR FILE 'in.dat' STABLE 600 MILLISECONDS TIMEOUT 6 SECONDS",
        "latefile": "WAIT FOR FILE 'late.dat' STABLE 0 SECONDS TIMEOUT 6 SECONDS",
        "onelate": "WAIT FOR FILE 'in.dat', 'late.dat' STABLE 600 MILLISECONDS TIMEOUT 6 SECONDS",
        "nofile": "WAIT FOR FILE 'no.dat' TIMEOUT 6 SECONDS",
    }
    files = {f"{name}.fex": flow(f"STEP s {wait}") for name, wait in waits.items()}
    files["whole.fex"] = flow("TIMEOUT 5 SECONDS", "STEP s WAIT 6 SECONDS", "STEP e TYPE 'tidied' ON ERROR")
    client = start(new_server, files)
    runs = {name[:-4]: client.run(name[:-4], wait=False).id for name in files}
    until_suspended(new_server, 1, len(runs))
    began = time.monotonic()
    new_server.kill()
    new_server.write({"in.dat": "x"})
    with Client.local(new_server.root) as local:
        local.raise_event("early", {"K": "1"})
        time.sleep(max(6.1 - (time.monotonic() - began), 0))
        local.raise_event("late")
    new_server.write({"late.dat": "x"})
    new_server.start()
    ended = {name: client.get(run, wait=True) for name, run in runs.items()}
    assert {name: run.status for name, run in ended.items() if run.status != "succeeded"} == {
        "late": "failed",
        "latefile": "failed",
        "onelate": "failed",
        "nofile": "failed",
        "whole": "timed_out",
    }
    assert ended["whole"].output == ["tidied"]


def test_with_no_server_it_keeps_its_lock_until_it_is_cancelled(new_server):
    client = start(new_server)
    parent = client.run("parent", PASSWORD, wait=False).id
    until_suspended(new_server, parent, 2)
    new_server.kill()
    with Client.local(new_server.root) as local:
        until(lambda: "held by run 1" in local.run("rival", {"S": "0"}).error.message)
        assert local.get(parent).status is Status.WAITING
        assert local.cancel(parent).status is Status.CANCELLED
        assert local.get(parent + 1).status is Status.CANCELLED
        assert local.run("rival", {"S": "0"}).status is Status.SUCCEEDED


def test_a_child_that_is_cancelled_meanwhile_fails_its_step(new_server):
    parent = start(new_server).run("parent", PASSWORD, wait=False).id
    until_suspended(new_server, parent, 2)
    stop(new_server)
    assert locally(new_server, "cancel", str(parent + 1)).returncode == 0
    ended = new_server.start().client.get(parent, wait=True)
    assert (ended.status, ended.steps[0].note) == (Status.FAILED, "the run was cancelled")


def test_a_run_with_a_child_at_work_is_interrupted_and_so_is_one_that_was_woken(new_server):
    busy = "STEP busy COMMAND 'echo busy >> shell.txt; sleep 60'"
    client = start(new_server, FILES | {"child.fex": flow(busy), "woken.fex": flow(HEAR, f"{busy} AFTER hear")})
    runs = [client.run("woken", wait=False).id, client.run("parent", PASSWORD, wait=False).id]
    until_suspended(new_server, 1, 2)
    client.raise_event("go")
    until(lambda: new_server.read("shell.txt").count("busy") == 2)
    new_server.kill()
    new_server.start()
    assert [client.get(run, wait=True).status for run in runs] == [Status.INTERRUPTED] * 2
    assert new_server.read("shell.txt").count("busy") == 2


@pytest.mark.parametrize("end", [stop, kill])
def test_a_flow_that_starts_with_the_server_does_not_run_twice(new_server, end):
    client = start(new_server, {"always.fex": flow("SCHEDULE AT START", HEAR)}, "[server]\ngrace_seconds = 0\n")
    until_suspended(new_server, 1)
    end(new_server)
    new_server.start()
    until_suspended(new_server, 2)
    assert [run.status for run in client.runs()] == [Status.WAITING, Status.INTERRUPTED]


def test_work_files_with_a_secret_are_encrypted_while_no_server_runs(new_server):
    hold = "WORK TABLE kept\nWORD\n&PASSWORD\nEND\n"
    main = (
        hold + flow(HEAR) + "-READFILE kept\n-SET &SAME = IF &WORD EQ &PASSWORD THEN 'same' ELSE 'other';\n-TYPE &SAME"
    )
    client = start(new_server, {"main.fex": main})
    run = client.run("main", PASSWORD, wait=False).id
    until_suspended(new_server, run)
    stop(new_server)
    assert {path.suffix for path in new_server.root.glob(".agentsrv/work/*/*") if path.is_file()} == {".encrypted"}
    new_server.start().client.raise_event("go")
    assert client.get(run, wait=True).output == ["same"]


def test_a_stop_masks_what_was_logged_before_it_was_known_as_a_secret(new_server):
    main = "-TYPE given &WORD\nFILEDEF word DISK word.txt\n-RUN\n-READ word &DB_PASSWORD.A11.\n-CLOSE word\n"
    client = start(new_server, {"main.fex": main + flow(HEAR), "word.txt": "late-hidden\n"})
    run = client.run("main", {"WORD": "late-hidden"}, wait=False).id
    until_suspended(new_server, run)
    stop(new_server)
    with Client.local(new_server.root) as local:
        ended = local.cancel(run)
    assert (ended.output, ended.parameters) == (["given ****"], {"WORD": "****"})


def test_a_restored_backup_does_not_repeat_what_the_run_has_done_since(new_server, tmp_path_factory):
    client, backup = start(new_server), tmp_path_factory.mktemp("backup") / "state"
    parent = client.run("parent", PASSWORD, wait=False).id
    until_suspended(new_server, parent, 2)
    stop(new_server)
    assert locally(new_server, "backup", str(backup)).returncode == 0
    shutil.rmtree(new_server.root / ".agentsrv")
    shutil.copytree(backup, new_server.root / ".agentsrv")
    assert [new_server.start().client.get(parent, wait=True).status] == [Status.INTERRUPTED]
    assert client.get(parent + 1).status is Status.INTERRUPTED


def test_many_are_woken_and_stopped_with_few_processes(new_server):
    main = flow("STEP s RUN child FOR EACH NUMBER FROM 1 TO 40 PARALLEL 40")
    child = flow("STEP s WAIT FOR FILE 'open' STABLE 0 SECONDS") + "-TYPE done\n"
    client = start(new_server, {"main.fex": main, "child.fex": child}, "maximum = 2\n")
    first = client.run("main", wait=False).id
    until_suspended(new_server, first + 1, 40)
    new_server.write({"open": ""})
    assert client.get(first, wait=True).output == ["done"] * 40
    (new_server.root / "open").unlink()
    second = client.run("main", wait=False).id
    until_suspended(new_server, second + 1, 40)
    client.cancel(second)
    assert [run.status for run in client.runs(parent=second)] == [Status.CANCELLED] * 40
