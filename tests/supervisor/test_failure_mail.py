import subprocess

import pytest

from tests.mailbox import Mailbox, body_of
from tests.ports import free_port
from tests.projects import AGENTSRV, until


def configure(project, port):
    project.write({"agentsrv.toml": f'[mail]\nurl = "smtp://127.0.0.1:{port}"\non_failure = "ops@example.com"\n'})


@pytest.fixture
def box(new_project):
    with Mailbox() as box:
        configure(new_project, box.port)
        yield box


def test_one_mail_for_each_top_run_that_does_not_succeed(new_project, box, monkeypatch):
    monkeypatch.setenv("AGENTSRV_TOKEN", "hunter2-hunter2")
    new_project.write({"child.fex": "PROCESS FLOW\nSTEP a FAIL 'no hunter2-hunter2'\nEND"})
    new_project.run("-TYPE fine")
    new_project.client.run(text="NONSENSE", agent="desk", console=True)
    failed = new_project.run("PROCESS FLOW\nSTEP rows RUN child FOR EACH NUMBER FROM 1 TO 3 KEEP GOING\nEND").run
    crashed = new_project.run("! kill -9 $PPID").run
    late = new_project.run("! sleep 60", timeout=0.2).run
    new_project.close()
    assert [mail["Subject"] for mail in box.mails] == [
        f"agentsrv: main failed (run {failed.id})",
        f"agentsrv: main was interrupted (run {crashed.id})",
        f"agentsrv: main timed out (run {late.id})",
    ]
    text = body_of(box.mails[0])
    assert "Step rows failed" in text and "no ****" in text and f"agentsrv resume {failed.id}" in text
    assert "hunter2" not in text


def test_the_status_is_recorded_first_and_the_command_waits_for_the_mail(new_project, box):
    box.gate.clear()
    with subprocess.Popen(
        [AGENTSRV, "run", "-c", "NONSENSE"], cwd=new_project.root, stderr=subprocess.DEVNULL
    ) as command:
        assert box.reached.wait(60)
        assert new_project.client.get("last").status == "failed" and command.poll() is None
        box.gate.set()
        assert command.wait(60) == 1
    new_project.close()
    assert len(box.envelopes) == 1


def test_a_run_whose_supervisor_was_killed_is_mailed_once_by_the_next(new_project, box):
    with subprocess.Popen([AGENTSRV, "run", "-c", "! touch begun; sleep 60"], cwd=new_project.root) as command:
        until((new_project.root / "begun").exists)
        command.kill()
    until(lambda: new_project.client.get("last").status == "interrupted")
    new_project.close()
    new_project.command("runs")
    assert ["was interrupted" in mail["Subject"] for mail in box.mails] == [True]


def test_a_mail_that_cannot_be_sent_is_reported_and_sent_once_the_server_is_back(new_project):
    configure(new_project, free_port())
    done = new_project.command("run", "-c", "-QUIT FOCUS 7")
    assert done.returncode == 7 and done.stderr.count("the failure mail for run 1 was not sent") == 1
    assert "connection refused" in list(new_project.client.log(1))[-1].text
    new_project.close()
    with Mailbox() as box:
        configure(new_project, box.port)
        for _ in range(2):
            new_project.command("runs")
    assert [mail["Subject"].endswith("failed (run 1)") for mail in box.mails] == [True]
