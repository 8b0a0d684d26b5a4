"""Real workers, killed and stopped in every way."""

import os
import signal
import subprocess

import psutil
import pytest

from agentsrv import api
from agentsrv.project.folder import Project
from agentsrv.protocol import Status
from agentsrv.service.service import Service
from agentsrv.supervisor import pool, run
from agentsrv.supervisor.launcher import Launcher
from tests.projects import AGENTSRV, until

HANG = "-UNIX sleep 600 & echo $PPID $! > pids.new; mv pids.new pids; wait\n"


def hanging(project):
    """The worker's and the command's process ids."""
    until((project.root / "pids").exists)
    return [int(pid) for pid in project.read("pids").split()]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_worker_takes_one_run_with_its_children_and_commands(project):
    project.write({"hang.fex": HANG})
    parent = project.client.run(text="-UNIX echo $PPID > parent\nEX CMASAP REQ_NAME=hang, CM_ASYNC=OFF", wait=False)
    _, command = hanging(project)
    os.kill(int(project.read("parent")), signal.SIGKILL)
    ended = project.client.get(parent.id, wait=True)
    assert (ended.status, ended.exit_status) == (Status.INTERRUPTED, 1)
    assert "killed by signal 9" in ended.error.message
    assert [child.status for child in project.client.runs(parent=parent.id)] == [Status.CANCELLED]
    assert gone(command)
    assert project.run("-TYPE next").lines == ["next"]


def test_a_worker_that_does_not_answer_a_cancel_is_killed(project, monkeypatch):
    monkeypatch.setattr(run, "CANCEL_SECONDS", 0.05)
    monkeypatch.setattr(run, "TERMINATE_SECONDS", 0.05)
    started = project.client.run(text="-UNIX trap '' TERM; " + HANG.removeprefix("-UNIX "), wait=False)
    worker, command = hanging(project)
    os.kill(worker, signal.SIGSTOP)
    assert project.client.cancel(started.id).status is Status.CANCELLED
    assert gone(worker) and gone(command)


def test_a_timed_out_flow_still_runs_its_error_steps(project):
    project.write({"alarm.fex": "-TYPE alarm"})
    ran = project.run("PROCESS FLOW\nSTEP a WAIT 1 HOUR\nSTEP b RUN alarm ON ERROR\nEND", timeout=2)
    assert (ran.run.status, ran.run.exit_status, ran.lines) == (Status.TIMED_OUT, 124, ["alarm"])


def test_a_dead_template_is_replaced_and_its_workers_carry_on(new_project):
    project = new_project
    started = project.client.run(text=HANG, wait=False)
    worker, command = hanging(project)
    psutil.Process(worker).parent().kill()
    until(lambda: project.run("-TYPE again").lines == ["again"])
    assert project.client.get(started.id).status is Status.RUNNING
    project.close()
    assert gone(worker) and gone(command)
    assert project.client.get(started.id).status is Status.INTERRUPTED


def test_a_killed_supervisor_leaves_no_process_lock_or_running_run(project):
    project.write({"hang.fex": HANG})
    with subprocess.Popen([AGENTSRV, "run", "hang", "--agent", "killed"], cwd=project.root) as supervisor:
        worker, command = hanging(project)
        template = psutil.Process(worker).ppid()
        os.kill(worker, signal.SIGSTOP)  # so that only the guard can end it
        supervisor.kill()
    assert project.client.get("last", wait=True).status is Status.INTERRUPTED
    assert gone(worker) and gone(command)
    until(lambda: gone(template))
    assert project.run("-TYPE free", agent="killed").lines == ["free"]


@pytest.mark.parametrize("forking", [True, False], ids=["forked", "spawned"])
async def test_a_worker_has_its_own_session_and_inherits_nothing(tmp_path, forking):
    service = await Service.open(Launcher(Project.open(tmp_path), forking=forking))
    await service.ask(api.SubmitRun(text="-UNIX echo $PPID > pid; pwd > folder; cat; env > env", wait=True))
    worker = psutil.Process(int((tmp_path / "pid").read_text()))
    assert os.getsid(worker.pid) == worker.pid
    assert ("host" in worker.cmdline()) != forking
    assert [file.path for file in worker.open_files() if "supervisors" in file.path] == []
    assert (tmp_path / "folder").read_text().strip() == str(tmp_path)
    await service.close()
    assert gone(worker.pid)


def test_warm_modules_start_no_thread_and_change_no_environment(project):
    project.run("-UNIX echo $PPID > pid")
    template = psutil.Process(int(project.read("pid"))).parent()
    until(lambda: any("_duckdb" in each.path for each in template.memory_maps()) and template.status() == "sleeping")
    assert template.num_threads() == 1
    for worker in template.children():
        worker.kill()
    until(lambda: not template.children())
    until(lambda: project.run("-UNIX echo $PPID > pid; env > env").run.status is Status.SUCCEEDED)
    assert "template" in psutil.Process(int(project.read("pid"))).cmdline()
    assert "JE_ARROW_MALLOC_CONF" not in project.read("env")
    # A garbage collection has not made it copy what it shares with the template.
    assert psutil.Process(int(project.read("pid"))).memory_full_info().uss < template.memory_info().rss / 6


def test_idle_workers_are_trimmed(project, monkeypatch):
    project.write({"meet.fex": "-UNIX echo $PPID >> pids; until test $(wc -l < pids) = 4; do sleep 0.02; done"})
    project.run("EX CMASAP REQ_NAME=meet\n" * 4)
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
    until(lambda: sum(map(gone, hanging(project))) >= 2)


async def test_a_stopped_server_leaves_its_queued_runs_to_the_next(tmp_path):
    (tmp_path / "agentsrv.toml").write_text("[agents]\nmaximum = 1")
    first = await Service.open(Launcher(Project.open(tmp_path)), serving=True)
    cut_off, queued, unwanted = [await first.ask(api.SubmitRun(text=text)) for text in (HANG, "-TYPE late", "-TYPE no")]
    await first.close()
    plain = await Service.open(Launcher(Project.open(tmp_path)))
    assert (await plain.ask(api.GetRun(cut_off.id))).status is Status.INTERRUPTED
    assert (await plain.ask(api.GetRun(queued.id))).status is Status.QUEUED
    assert (await plain.ask(api.CancelRun(unwanted.id))).status is Status.CANCELLED
    await plain.close()
    second = await Service.open(Launcher(Project.open(tmp_path)), serving=True)
    assert (await second.ask(api.GetRun(queued.id, wait=True))).output == ["late"]
    await second.close()


def test_an_unforeseen_fault_in_the_chores_is_told_and_ends_no_later_ones(project, monkeypatch, caplog):
    def fail_once(self):
        monkeypatch.undo()
        raise RuntimeError("unforeseen")

    started = project.client.run(text=HANG, wait=False)
    monkeypatch.setattr(pool.Pool, "trim", fail_once)
    until(lambda: "unforeseen" in caplog.text)
    assert project.command("cancel", str(started.id)).stderr == f"run {started.id} is cancelled\n"


def test_a_run_with_no_process_left_can_be_cancelled_and_its_locks_are_free(project):
    header = "PROCESS FLOW\nSINGLE INSTANCE\nLOCK 'warehouse'\nSTEP a EX work\nEND\n"
    project.write({"guarded.fex": header, "work.fex": HANG})
    with subprocess.Popen([AGENTSRV, "run", "guarded"], cwd=project.root) as supervisor:
        hanging(project)
        zombie = project.client.get("last").id
        assert project.client.run("guarded").status is Status.REFUSED
        supervisor.kill()
    assert project.client.cancel(zombie).status.ended
    project.write({"work.fex": "-TYPE free\n"})
    assert project.client.run("guarded").output == ["free"]


def test_a_waiting_agent_closes_its_duckdb(new_project):
    main = """WORK TABLE t
N
1
END
PROCESS FLOW
  STEP count COMMAND 'echo $PPID $(ls /proc/$PPID/task | wc -l) > pids.new; mv pids.new pids'
  STEP stay WAIT FOR EVENT 'never' AFTER count
END"""
    new_project.client.run(text=main, wait=False)
    worker, threads_at_work = hanging(new_project)
    until(lambda: psutil.Process(worker).num_threads() <= threads_at_work / 2)
