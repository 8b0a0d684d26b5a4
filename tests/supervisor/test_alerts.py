"""Alerts through the outbox, with real processes and a real receiver."""

import json
import os
import ssl
import subprocess
from functools import partial

import pytest
import trustme

from agentsrv.supervisor.outbox.target import NotSentError
from agentsrv.supervisor.outbox.url_target import UrlTarget
from agentsrv.supervisor.outbox.wording import Alert, as_one
from tests import listeners
from tests.mailbox import Mailbox, body_of
from tests.ports import free_port
from tests.projects import AGENTSRV, Project, until
from tests.receivers import Receiver
from tests.servers import Server

BOOM = "PROCESS FLOW\nSTEP load FAIL 'no rates'\nEND\n"


def configure(project, *urls, more=""):
    project.write({"agentsrv.toml": f"[alerts]\nurls = {json.dumps(urls)}\n{more}", "procedures/boom.fex": BOOM})


def url_of(receiver):
    return f"json://{receiver.address}/hook"


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def servers(tmp_path):
    """Two servers on one project, neither started."""
    both = Server(tmp_path), Server(tmp_path)
    both[1]._log = tmp_path / ".agentsrv/other.log"
    yield both
    for server in both:
        server.close()


def is_delivered(server):
    return not any(target.undelivered for target in server.client.alerts())


def test_an_alert_has_the_procedure_the_day_the_cause_and_a_link(new_project, hook):
    configure(new_project, url_of(hook), "", more='[server]\npublic_url = "https://batch.example.com/"')
    assert new_project.command("run", "boom", "--at", "2026-03-02").returncode == 1
    assert hook.titles == ["agentsrv: boom failed (run 1)"] and hook.taken[0].json["type"] == "failure"
    for part in ("2026-03-02", "no rates", "https://batch.example.com/runs/1\n", "agentsrv resume 1"):
        assert part in hook.messages[0]


def test_only_top_runs_that_nobody_stopped_are_alerted(new_project, hook):
    configure(new_project, url_of(hook))
    client = new_project.client
    client.run(text="-TYPE fine")
    client.run(text="NONSENSE", agent="desk", console=True)
    client.run(text="PROCESS FLOW\nSTEP a RUN boom OPTIONAL\nEND")
    client.cancel(client.run(text="! sleep 60", wait=False).id)
    late = client.run(text="! sleep 60", timeout=0.2)
    new_project.close()
    assert [title.partition(" ")[2].endswith(f"timed out (run {late.id})") for title in hook.titles] == [True]


def test_a_target_that_is_down_gets_it_later_and_the_other_only_once(new_project, hook):
    with Receiver() as down:
        down.status = 503
        configure(new_project, url_of(hook), url_of(down) + "?optional=yes")
        said = new_project.command("run", "boom").stderr
        assert said.count("an alert to URL 2 (json://) was not sent, and will be tried again") == 1
        listed = new_project.command("alerts").stdout
        assert "URL 1 (json://): nothing is undelivered" in listed and "URL 2 (json://): 1 undelivered" in listed
        assert "503" in listed and "boom failed (run 1)" in listed
        down.status = 200
        assert new_project.command("log", "1").stdout.count("was not sent") == 1
        new_project.command("runs")
        assert hook.titles == down.titles == ["agentsrv: boom failed (run 1)"]


def test_a_corrected_url_gets_what_the_wrong_one_missed(new_project, hook):
    configure(new_project, "jsonn://127.0.0.1/hook")
    assert "Apprise does not know its service" in new_project.command("run", "boom").stderr
    configure(new_project, url_of(hook))
    new_project.command("runs")
    assert hook.titles == ["agentsrv: boom failed (run 1)"]


def test_a_silent_target_delays_no_run_and_a_killed_server_loses_no_alert(servers, hook):
    first, second = servers
    configure(first, url_of(hook))
    hook.gate.clear()
    hook.status = 503
    first.start().client.run("boom")
    until(lambda: hook.tries)
    assert first.client.run(text="-TYPE fine").status == "succeeded"
    first.client.run(text="! touch begun; sleep 60", wait=False)
    until((first.root / "begun").exists)
    first.kill()
    hook.status = 200
    second.start()
    until(lambda: second.client.get("last").status == "interrupted")
    hook.gate.set()
    until(lambda: is_delivered(second))
    told = "".join(hook.messages)
    assert told.count("boom failed (run 1).") == told.count("was interrupted (run 3).") == 1


@pytest.mark.parametrize("has_other", [False, True])
def test_a_command_that_lacks_the_servers_url_loses_no_alert(servers, hook, has_other):
    server, _ = servers
    with Receiver() as other:
        configure(server, "${HOOK:-}", url_of(other) if has_other else "")
        server.start(env={"HOOK": url_of(hook)}).client.run(text="! touch begun; sleep 60", wait=False)
        until((server.root / "begun").exists)
        server.kill()
        assert "interrupted" in Project(server.root).command("runs").stdout
        server.start(env={"HOOK": url_of(hook)})
        until(lambda: is_delivered(server))
        assert len(hook.titles) == 1 and "was interrupted" in hook.titles[0]
        assert other.titles == (hook.titles if has_other else [])


def test_two_servers_send_a_burst_once_when_the_target_is_back(servers, hook, store_setting):
    configure(servers[0], url_of(hook), more=store_setting)
    hook.status = 500
    for server in servers:
        server.start()
    failed = [server.client.run("boom").id for server in servers * 6]
    until(lambda: servers[0].client.alerts()[0].problem)
    hook.status = 200
    until(lambda: is_delivered(servers[1]))
    for server in servers:
        server.close()
    assert hook.titles == ["agentsrv: 12 alerts: boom failed 12 times"]
    assert all(hook.messages[0].count(f"/runs/{run}\n") == 1 for run in failed)


def test_a_late_run_is_alerted_once_across_a_kill_and_two_servers(servers, hook):
    first, second = servers
    configure(first, url_of(hook))
    flow = "PROCESS FLOW\nSCHEDULE AT START DUE WITHIN {}\nSTEP a WAIT {} SECONDS\nEND\n"
    first.write({"procedures/slow.fex": flow.format("1 SECOND", 600), "procedures/quick.fex": flow.format("1 HOUR", 0)})
    first.start()
    until(lambda: first.client.schedules("slow")[0].firings)
    second.start()
    until(lambda: second.client.schedules("slow")[0].firings[0].is_late)
    until(lambda: is_delivered(second))
    first.kill()
    until(lambda: any("slow was interrupted" in title for title in hook.titles))
    second.close()
    assert "".join(hook.messages).count("slow is late") == 1 and "quick is late" not in "".join(hook.messages)
    assert "did not succeed within 1 second" in hook.messages[0]


def test_a_listeners_waiting_files_are_named_even_if_the_run_succeeds(new_project, hook):
    configure(new_project, url_of(hook))
    listeners.listen(new_project)
    for lot, forgiven in ((1, ""), (2, listeners.FORGIVE)):
        listeners.drop(new_project, lot)
        new_project.run(
            listeners.HOLD + listeners.UNRELATED + "SQL SQLLITE INSERT INTO nowhere VALUES (1); END\n-RUN\n" + forgiven
        )
    new_project.close()
    failed, _, succeeded = "".join(hook.messages).partition("main left files that wait (run 3).")
    assert "drop/lot1.csv" in failed and "drop/lot2.csv" in succeeded and "listeners release 3" in succeeded


def test_notify_sends_its_text_masked_and_a_fan_out_as_one(new_project, hook):
    configure(new_project, url_of(hook), more='[secrets]\nkey = "hunter2-hunter2"')
    step = "PROCESS FLOW\nSTEP a NOTIFY {}\nEND"
    new_project.command("run", "-c", step.format("'*done* @all ' | SECRET('key')"))
    assert hook.messages == ["*done* @all ****"] and hook.taken[0].json["type"] == "info"
    new_project.command("run", "-c", step.format("'row &NUMBER;' FOR EACH NUMBER FROM 1 TO 30"))
    assert len(hook.messages) <= 3 and "\n".join(hook.messages).count("row ") == 30


def test_a_secret_that_is_declared_later_is_masked_in_an_alert_that_waits(new_project, hook):
    configure(new_project, url_of(hook))
    hook.status = 503
    text = "PROCESS FLOW\nSTEP a NOTIFY 'it is Zq8late'\nEND\n-SET &P = GETENV('SHOP_TOKEN');"
    assert new_project.command("run", "-c", text, env=os.environ | {"SHOP_TOKEN": "Zq8late"}).returncode == 0
    hook.status = 200
    new_project.command("runs")
    assert hook.messages == ["it is ****"]


def test_notify_with_nowhere_to_go_fails(project):
    assert "alerts.urls" in project.run("PROCESS FLOW\nSTEP a NOTIFY 'x'\nEND").run.error.message


def test_the_tokens_of_a_url_are_secrets(new_project, monkeypatch):
    monkeypatch.setenv("HOOK", "T0AB12CD3/xoxbVerySecretPart")
    configure(new_project, f"json://127.0.0.1:{free_port()}/production/${{HOOK}}")
    done = new_project.command("run", "-c", "! echo $HOOK production; echo $HOOK | cut -d/ -f2; false")
    shown = done.stdout + done.stderr + new_project.command("alerts", "--json").stdout
    assert "****/**** production" in shown and "connection refused" in shown
    stored = b"".join(path.read_bytes() for path in new_project.root.glob(".agentsrv/store.db*"))
    assert not any(token in shown or token.encode() in stored for token in ("T0AB12CD3", "VerySecret"))


def test_a_trial_says_who_took_it_and_is_not_kept(new_project, hook):
    with Mailbox() as box, Receiver() as moved:
        moved.status, moved.location = 302, f"http://{hook.address}/"
        mail = f'[mail]\nurl = "smtp://127.0.0.1:{box.port}"\non_failure = "ops@example.com"'
        configure(new_project, url_of(hook), url_of(moved), more=mail)
        done = new_project.command("alerts", "test")
        new_project.command("runs")
    assert done.returncode == 1 and len(moved.tries) == 1
    assert done.stdout.startswith("the failure mail: sent\nURL 1 (json://): sent\nURL 2 (json://): failed: ")
    assert hook.titles == ["agentsrv: a trial alert"] and "Nothing is wrong" in body_of(box.mails[0])


def test_a_server_warns_of_a_wrong_url_and_its_page_sends_a_trial(servers, hook):
    configure(servers[0], url_of(hook), "slack://")
    server = servers[0].start()
    until(lambda: "nothing can be sent to URL 2 (slack://)" in server.log)
    server.client.run("boom")
    page = server.http("POST", "/alerts/test", "").body.decode()
    assert "The trial was sent" in page and "The trial failed" in page and "boom failed (run 1)" in page


def test_a_chat_gets_no_mention_or_markup_and_no_more_than_it_takes(hook):
    text = "@channel <@123> [here](http://example.com) ops@example.com " + "x" * 9000
    UrlTarget(f"mmost://{hook.address}/token", 1).send([Alert("e", "t", text, "")], is_patient=False)
    sent = hook.taken[0].json["text"]
    assert "@channel" not in sent and "<@123" not in sent and "[here](" not in sent
    assert "ops@example" in sent and len(sent) <= 4000


def test_a_certificate_is_checked(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Receiver(context) as secured:
        send = partial(UrlTarget(f"jsons://{secured.address}/", 1).send, [Alert("e", "t", "b", "")], is_patient=False)
        with pytest.raises(NotSentError, match="certificate is not trusted"):
            send()
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        send()
    assert secured.messages == ["b"]


def test_a_long_burst_names_each_procedure_before_it_repeats_one():
    alerts = [Alert(f"{name} failed", "", "x" * 500, f"{name} failed: why") for name in ["rows"] * 900 + ["payroll"]]
    title, body = as_one(alerts, 200)
    assert title == "agentsrv: 901 alerts: rows failed 900 times, payroll failed" and len(body) <= 200
    assert "payroll failed: why" in body and f"and {901 - body.count('why')} more" in body


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ('[alerts]\nurls = ["json://h", "T0AB12CD3"]', "agentsrv.toml:2: (FOC90004) alerts.urls: URL 2 does not start"),
        ('[alerts]\nurls = "json://T0AB12CD3"', "alerts.urls: expected array"),
        ('[server]\npublic_url = "batch"', "server.public_url: expected http://"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(tmp_path, setting, said):
    (tmp_path / "agentsrv.toml").write_text(setting)
    error = subprocess.run([AGENTSRV, "runs"], cwd=tmp_path, capture_output=True, text=True).stderr
    assert said in error and "T0AB12CD3" not in error
