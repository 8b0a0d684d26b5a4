"""Workers, servers and brokers that stop, die or are cut off."""

import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from agentsrv.cluster.broker import Address, Broker
from agentsrv.project.folder import Project as Folder
from agentsrv.store.backup import back_up
from agentsrv_client.client import Client
from fexlang.errors import Code, FexError
from tests.clusters import BROKERS, OwnRedis, cluster_in, flow, gate
from tests.projects import AGENTSRV, until
from tests.servers import Server
from tests.store.outages import Relay

pytestmark = pytest.mark.cluster


def is_at_work(cluster, name):
    """Whether the shell that waits at that gate is alive."""
    try:
        return psutil.Process(int(cluster.read(f"{name}.reached"))).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_dead_workers_run_ends_only_after_its_children_elsewhere(cluster):
    cluster.write({"one.fex": "-UNIX trap '' TERM; " + gate("go").removeprefix("-UNIX ")})
    steps = "STEP all RUN one FOR EACH NUMBER FROM 1 TO 2 PARALLEL 2 ON QUEUE 'east'"
    run = cluster.submit(f"PROCESS FLOW\nLOCK 'ledger'\n{steps}\nEND\n", queue="west")
    until(lambda: cluster.has("go.reached") and len(cluster.children(run)) == 2)
    cluster.workers["b"].kill()
    ended = cluster.ended(run).run
    assert not is_at_work(cluster, "go")
    assert [each.status for each in (ended, *cluster.children(run))] == ["interrupted"] * 3
    assert all(child.ended <= ended.ended for child in cluster.children(run))
    assert not cluster.sql("SELECT name FROM locks")


def test_a_killed_command_takes_its_run_with_it(cluster):
    cluster.write({"main.fex": gate("go")})
    with subprocess.Popen([AGENTSRV, "run", "main"], cwd=cluster.root) as command:
        until(lambda: cluster.has("go.reached"))
        command.kill()
    assert cluster.ended(cluster.client.get("last")).run.status == "interrupted"
    assert not is_at_work(cluster, "go")


def test_a_draining_worker_ends_its_runs_and_takes_no_others(cluster):
    cluster.write({"one.fex": "-TYPE child\n"})
    run = cluster.submit(gate("go") + "EX CMASAP REQ_NAME=one, CM_ASYNC=OFF\n", queue="west")
    until(lambda: cluster.has("go.reached"))
    cluster.workers["b"].process.terminate()
    until(lambda: [worker.state for worker in cluster.client.workers().workers] == ["working", "draining"])
    later = cluster.client.run(text="-TYPE later\n", queue="west", wait=False)
    cluster.write({"go": ""})
    assert cluster.workers["b"].process.wait(60) == 0
    assert cluster.ended(run).lines == ["child"]
    assert cluster.client.get(later.id).status == "queued"
    cluster.start("b", "default,west").ready()
    assert cluster.ended(later).lines == ["later"]


def test_a_worker_that_is_cut_off_stops_its_work_before_a_retry_and_comes_back(cluster):
    with closing(Relay(cluster.store)) as relay:
        cluster.configure(relay.url, "lease_seconds = 3\n")
        far = cluster.start("far", "far").ready()
        cluster.configure()
        cluster.write({"one.fex": gate("go")})
        run = cluster.submit(flow("a RUN one ON QUEUE 'far' RETRY 1"))
        until(lambda: cluster.has("go.reached"))
        relay.flowing.clear()
        until(lambda: not is_at_work(cluster, "go"))
        assert [child.status for child in cluster.children(run)] == ["running"]
        relay.cut()  # as the server's keepalives would
        until(lambda: [child.status for child in cluster.children(run)] == ["interrupted", "queued"])
        cluster.write({"go": ""})
        relay.flowing.set()
        assert cluster.ended(run).run.status == "succeeded"
        assert "far" in [worker.name for worker in cluster.client.workers().workers]
        far.close()


def test_a_broker_restart_loses_no_accepted_run(tmp_path):
    with closing(OwnRedis(tmp_path).start()) as broker, cluster_in(tmp_path / "project", broker.url) as cluster:
        runs = [cluster.submit(gate("go")), *(cluster.client.run(text="-TYPE before\n", wait=False) for _ in range(3))]
        until(lambda: cluster.messages("default"))
        broker.close()
        broker.start()  # with no messages
        cluster.start("a").ready()
        until(lambda: cluster.has("go.reached"))
        broker.close()
        cluster.write({"go": ""})
        assert [cluster.ended(run).lines for run in runs] == [[], *[["before"]] * 3]
        assert cluster.client.get(runs[0].id).status == "succeeded"
        during = cluster.client.run(text="-TYPE during\n", wait=False)
        broker.start()
        assert cluster.ended(during).lines == ["during"]


def test_a_worker_does_not_start_with_a_url_that_the_broker_refuses(tmp_path):
    with closing(OwnRedis(tmp_path).start()) as broker:
        wrong = broker.url.replace("//", "//etl:mistyped@")
        with cluster_in(tmp_path / "project", wrong) as cluster:
            worker = cluster.start("a")
            assert worker.process.wait(60) == 1
            assert "the broker refuses this URL: invalid username" in worker.log and "mistyped" not in worker.log
        assert "out of range" in Broker(Address(f"{broker.url}99"), "key").refusal()
        assert not Broker(Address(broker.url), "key").refusal()
    assert not Broker(Address(broker.url), "key").refusal()  # it is down


def test_two_projects_on_one_broker_do_not_mix(cluster, tmp_path):
    with cluster_in(tmp_path, BROKERS["rabbitmq"]) as other:
        waiting = other.submit("-TYPE other\n")
        until(lambda: other.messages("default") == 1)
        assert cluster.run("-TYPE own\n").lines == ["own"]
        assert (other.messages("default"), other.client.get(waiting.id).status) == (1, "queued")


def test_two_servers_fire_each_schedule_once_and_their_runs_outlive_them(cluster):
    cluster.write({"tick.fex": "PROCESS FLOW\nSCHEDULE '* * * * * *'\nSTEP a TYPE 'tick'\nEND\n"})
    with closing(Server(cluster.root).start()) as first, closing(Server(cluster.root).start()) as second:
        before = cluster.client.schedules(history=100)[0].firings
        until(lambda: len(cluster.client.schedules(history=100)[0].firings) >= len(before) + 3)
        cluster.client.pause_schedule("tick")
        started = [x for x in cluster.client.schedules(history=100)[0].firings if x.outcome == "started"]
        assert len({x.due for x in started}) == len(started) == len(list(cluster.client.runs(procedure="tick")))
        working = first.client.run(text=gate("go"), queue="east", wait=False)
        until(lambda: cluster.has("go.reached"))
        queued = first.http("POST", "/api/runs", {"text": "-TYPE queued\n", "queue": "east"}).json
        figures = second.http("GET", "/metrics").body.decode()
        assert 'agentsrv_worker_runs{status="running",worker="a"} 1.0' in figures
        assert 'agentsrv_queue_runs{queue="east"} 1.0' in figures
        assert [worker["name"] for worker in second.http("GET", "/api/workers").json["workers"]] == ["a", "b"]
        first.kill()
        until(lambda: cluster.sql("SELECT count(sender) FROM placements WHERE queue = 'east'") == [(1,)])
        cluster.write({"go": ""})
        assert second.client.get(working.id, wait=True).status == "succeeded"
        assert second.client.get(queued["id"], wait=True).output == ["queued"]


def test_a_backup_keeps_no_waiting_runs_parcel(cluster, tmp_path):
    cluster.queues.add("north")
    run = cluster.submit("-TYPE later\n", queue="north")
    back_up(Folder.open(cluster.root), tmp_path / "saved")
    with closing(sqlite3.connect(tmp_path / "saved/store.db")) as saved:
        assert saved.execute("SELECT status FROM runs WHERE id = ?", [run.id]).fetchall() == [("queued",)]
        assert not saved.execute("SELECT run FROM placements").fetchall()


def test_a_host_with_another_folder_is_refused(cluster, tmp_path, monkeypatch):
    def refusal():
        with pytest.raises(FexError) as caught:
            Client.local(tmp_path)
        return str(caught.value)

    monkeypatch.setattr("agentsrv.store.postgresql.sharing._PATIENCE_SECONDS", 0)
    shutil.copytree(cluster.root, tmp_path, dirs_exist_ok=True)
    assert f"at one path: {cluster.root}" in refusal()
    cluster.sql(f"UPDATE cluster SET root = '{tmp_path}'")  # as if the hosts had their folders at one path
    try:
        assert "this is a copy of the folder" in refusal()
        shutil.rmtree(tmp_path / ".agentsrv")
        assert "all who use one store must share it" in refusal()
    finally:
        cluster.sql(f"UPDATE cluster SET root = '{cluster.root}'")
    assert len(cluster.client.workers().workers) == 2


@pytest.mark.parametrize(
    ("configuration", "cause"),
    [
        ("", "this project has no cluster"),
        ('[cluster]\nbroker = "redis://127.0.0.1"\n', "agentsrv.toml:2: (FOC"),
        ('[store]\nurl = "postgresql:///none"\n[cluster]\nbroker = "mq:5672"\n', "expected a URL like amqp://"),
    ],
)
def test_a_wrong_configuration_is_explained(new_project, configuration, cause):
    new_project.write({"agentsrv.toml": configuration})
    done = new_project.command("worker")
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


def test_one_machine_loads_none_of_this(tmp_path):
    program = """
import sys
from agentsrv_client.client import Client
with Client.local(".") as client:
    assert client.run(text="-TYPE here", queue="east").output == ["here"]
    assert not client.workers().configured
print([name for name in sys.modules if name.startswith(("celery", "kombu", "psycopg", "agentsrv.cluster"))])
"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE).stdout == b"[]\n"


# Last, so that no worker has to be started again.
def test_a_resume_after_a_killed_worker_repeats_no_finished_row(on_each_broker):
    cluster = on_each_broker
    held = "-IF &ROW_NUMBER NE 4 GOTO ON;\n" + gate("go") + "-ON\n"
    cluster.write({"one.fex": held + "-UNIX echo &ROW_NUMBER >> done\n"})
    run = cluster.submit(flow("all RUN one FOR EACH NUMBER FROM 1 TO 8 PARALLEL 2"))
    until(lambda: [row.status for row in cluster.children(run)].count("succeeded") == 7 and cluster.has("go.reached"))
    cut_off = next(row for row in cluster.children(run) if row.row == 4)
    cluster.workers[cut_off.worker].kill()
    ran = cluster.ended(run)
    assert ran.run.status == ("interrupted" if ran.run.worker == cut_off.worker else "failed")
    assert cluster.client.get(cut_off.id).status == "interrupted" and not is_at_work(cluster, "go")
    assert cut_off.worker not in [worker.name for worker in cluster.client.workers().workers]
    cluster.write({"go": ""})
    assert cluster.resume(ran).run.status == "succeeded"
    assert sorted(cluster.read("done").split()) == list("12345678")


def test_a_timeout_runs_the_handlers_of_a_child_on_another_worker(cluster):
    cluster.write({"inner.fex": flow("a WAIT 1 DAY", "b TYPE inner ON ERROR")})
    run = cluster.submit(flow("a RUN inner ON QUEUE 'east'", "b TYPE outer ON ERROR"), queue="west", timeout=3)
    ended = cluster.ended(run)
    assert (ended.run.status, ended.lines) == ("timed_out", ["inner", "outer"])


def test_a_cancel_ends_the_handlers_of_a_child_on_another_worker(cluster):
    cluster.write({"inner.fex": flow("a WAIT 1 DAY", "b EX hang ON ERROR"), "hang.fex": gate("never")})
    run = cluster.submit(flow("a RUN inner ON QUEUE 'east'"), queue="west", timeout=3)
    until(lambda: cluster.has("never.reached"))
    assert cluster.client.cancel(run.id).status == "cancelled"
    assert [child.return_code for child in cluster.children(run)] == [Code.CANCELLED]


def test_the_child_of_a_locks_holder_starts_on_a_worker_that_is_full_of_waiters(cluster, postgresql):
    postgresql.sql("CREATE TABLE counter AS SELECT 0 AS n")
    connect = f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES db '{postgresql.url}'\n"
    update = "SQL SQLPSTGR\nUPDATE counter SET n = n + 1;\nEND\n"
    cluster.write({"leaf.fex": "-TYPE leaf\n"})
    steps = flow("go WAIT FOR FILE 'go' STABLE 0 SECONDS", "a RUN leaf ON QUEUE 'east' AFTER go")
    holder = cluster.submit(connect + "ENGINE SQLPSTGR SET AUTOCOMMIT ON FIN\n" + update + steps, queue="west")
    until(lambda: cluster.client.get(holder.id).status == "waiting")
    waiters = [cluster.client.run(text=connect + update, queue=queue, wait=False) for queue in ("east", "west")]
    until(lambda: all(cluster.client.get(run.id).status == "running" for run in waiters))
    cluster.write({"go": ""})
    assert [cluster.ended(run).run.status for run in (holder, *waiters)] == ["succeeded"] * 3
    assert postgresql.sql("SELECT n FROM counter") == [(3,)]


def test_a_frozen_workers_shell_line_stops_before_a_retry(cluster):
    cluster.configure(f"{cluster.store}-cold", "lease_seconds = 2\n")
    cold = cluster.start("cold", "cold").ready()
    cluster.configure()
    cluster.write({"one.fex": gate("go")})
    run = cluster.submit(flow("a RUN one ON QUEUE 'cold' RETRY 1"))
    until(lambda: cluster.has("go.reached"))
    cold.process.send_signal(signal.SIGSTOP)
    try:
        sessions = f"pg_stat_activity WHERE application_name = '{cluster.label}-cold'"
        cluster.sql(f"SELECT pg_terminate_backend(pid) FROM {sessions}")
        until(lambda: [child.status for child in cluster.children(run)] == ["interrupted", "queued"])
        until(lambda: not is_at_work(cluster, "go"))
        cluster.write({"go": ""})
    finally:
        cold.process.send_signal(signal.SIGCONT)
    assert cluster.ended(run).run.status == "succeeded"
    cold.close()
