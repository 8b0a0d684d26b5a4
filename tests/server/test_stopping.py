"""What survives a server's end."""

from concurrent.futures import ThreadPoolExecutor

import psutil

from agentsrv.protocol import Status
from tests.projects import until
from tests.servers import GATE

SET_UP = """\
-SET &&SITE = 'lyon';
SET NODATA = 'n/a'
FILEDEF NOTES DISK out/notes.txt
TABLE FILE orders
PRINT ID QTY
ON TABLE HOLD AS kept
END
JOIN ID IN kept TO ID IN names AS named
DEFINE FILE kept
TWICE/I5 = QTY * 2;
END
"""
USE = """\
TABLE FILE kept
PRINT NAME TWICE
ON TABLE PCHOLD FORMAT CSV
END
-RUN
-WRITE NOTES &&SITE
"""


def test_a_kill_keeps_agents_and_accepted_runs_and_interrupts_the_rest(new_server):
    server = new_server
    server.write({"orders.csv": "ID,QTY\n1,4\n", "names.csv": "ID,NAME\n1,bolt\n"})
    client = server.start().client
    assert client.run(text=SET_UP, agent="desk").error is None
    (server.root / "orders.csv").unlink()
    before = client.agent("desk")
    cut_off = client.run(text="-SET &&SITE = 'lost';\n" + GATE, agent="desk", wait=False)
    until((server.root / "started").exists)
    # This command has its run accepted by one server, and sees it end under the next.
    command = server.spawn("run", "--agent", "desk", "-c", "-UNIX echo first >> order\n" + USE)
    until(lambda: client.get("last").id > cut_off.id)
    queued = client.run(text="-UNIX echo second >> order", agent="desk", wait=False, idempotency_key="kept")
    processes = psutil.Process(server.process.pid).children(recursive=True)

    server.kill()
    server.start()

    again = client.run(text="-UNIX echo second >> order", agent="desk", idempotency_key="kept")
    assert (again.id, again.status) == (queued.id, Status.SUCCEEDED)
    assert (command.communicate()[0], command.returncode) == ("NAME,TWICE\nbolt,8\n", 0)
    assert (server.read("order"), server.read("out/notes.txt")) == ("first\nsecond\n", "lyon\n")
    assert client.get(cut_off.id).status is Status.INTERRUPTED
    after = client.agent("desk")
    assert (after.settings, after.filedefs, after.holds) == (before.settings, before.filedefs, before.holds)
    assert after.settings == {"NODATA": "n/a"}
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


def test_sigterm_gives_runs_their_grace_and_leaves_the_queue_to_the_next_server(new_server):
    server = new_server
    server.write({"agentsrv.toml": "[agents]\nmaximum = 2\n[server]\ngrace_seconds = 600\nqueue_limit = 3\n"})
    client = server.start().client
    endless = client.run(text="-UNIX sleep 600", wait=False)
    in_time = client.run(text=GATE, wait=False)
    with server.open("POST", "/api/runs", "-TYPE later") as accepted:
        assert accepted.status == 202
    queued = client.get("last")
    assert server.http("POST", "/api/runs", "-TYPE too many").status == 429

    server.process.terminate()
    until(lambda: server.http("GET", "/healthz").status == 503)
    server.write({"go": ""})
    assert client.get(in_time.id, wait=True).status is Status.SUCCEEDED
    assert server.http("POST", "/api/runs", "-TYPE too late").status == 503
    assert client.get(queued.id).status is Status.QUEUED
    with ThreadPoolExecutor() as threads:
        patient = threads.submit(client.run, text="-TYPE patient")
        server.process.terminate()  # a second signal ends the grace period
        assert server.process.wait() == 0
        assert "Traceback" not in server.log
        server.write({"agentsrv.toml": "[server]\ngrace_seconds = 0.2\n"})
        server.start()
        assert patient.result().output == ["patient"]
    assert client.get(endless.id).status is Status.INTERRUPTED
    assert client.get(queued.id, wait=True).output == ["later"]

    command = server.spawn("run", "-c", "-TYPE begun\n-UNIX sleep 600")
    assert command.stdout.readline() == "begun\n"
    server.process.terminate()
    assert server.process.wait() == 0
    assert ("interrupted" in command.communicate()[1], command.returncode) == (True, 1)


def test_idle_agents_hold_no_process(server):
    names = [f"idle-{number:03}" for number in range(200)]
    process = psutil.Process(server.process.pid)
    server.client.run(text="")
    before = len(process.children(recursive=True))
    for name in names:
        server.client.run(text="-SET &&ME = &ME;", parameters={"ME": name}, agent=name)
    assert len(process.children(recursive=True)) <= before
    found = [agent.globals["ME"] for agent in server.client.agents() if agent.name in names]
    assert found == names
