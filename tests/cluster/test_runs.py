"""What holds on one machine holds across two workers."""

import asyncio
import json
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from sqlalchemy import select

from agentsrv.cluster.broker import TASK, BrokerSender
from agentsrv.cluster.supervisor import ClusterSupervisor
from agentsrv.project.folder import Project as Folder
from agentsrv.store import events, schema
from agentsrv.supervisor.launcher import Launcher
from agentsrv.supervisor.waits import Wait
from agentsrv_client.client import Client
from tests import listeners
from tests.clusters import MEET, flow, gate
from tests.projects import AGENTSRV, until
from tests.suspended import until_suspended

pytestmark = pytest.mark.cluster


def test_the_rows_of_one_iteration_run_on_both_workers(on_each_broker):
    cluster = on_each_broker
    cluster.write({"one.fex": MEET})
    ran = cluster.run(flow("all RUN one FOR EACH NUMBER FROM 1 TO 6 PARALLEL 4"))
    assert ran.run.status == "succeeded"
    assert {row.worker for row in cluster.children(ran.run)} == {"a", "b"}
    until(lambda: not cluster.sql("SELECT run FROM placements"))


def test_nested_fan_out_ends_with_one_slot_on_each(on_each_broker):
    cluster = on_each_broker
    inner = flow("all RUN leaf FOR EACH NUMBER FROM 1 TO 3 PARALLEL 3 WITH OUTER = &OUTER")
    cluster.write({"middle.fex": inner, "leaf.fex": "-TYPE &OUTER &ROW_NUMBER\n"})
    ran = cluster.run(flow("all RUN middle FOR EACH NUMBER FROM 1 TO 3 PARALLEL 3 WITH OUTER = &ROW_NUMBER"))
    assert sorted(ran.lines) == [f"{outer} {inner}" for outer in "123" for inner in "123"]


def test_suspended_parents_and_children_wake_on_their_own_workers(cluster):
    cluster.write({"child.fex": flow("hear WAIT FOR EVENT &NAME") + "-UNIX echo $WORKER >> woke\n"})
    parent = flow("call RUN child WITH NAME = &NAME ON QUEUE 'west'") + "-UNIX echo $WORKER >> woke\n"
    runs = [cluster.submit(parent, parameters={"NAME": name}, queue="east") for name in ("go", "never")]
    until_suspended(cluster, runs[0].id, 4)
    cluster.client.raise_event("go")
    assert cluster.client.get(runs[0].id, wait=True).status == "succeeded"
    assert cluster.client.cancel(runs[1].id).status == "cancelled"
    assert [row.status for row in cluster.children(runs[1])] == ["cancelled"]
    assert cluster.read("woke") == "b\na\n"


def test_a_message_delivered_again_and_again_runs_once(on_each_broker):
    cluster = on_each_broker
    run = cluster.submit("-UNIX echo $WORKER >> ran\n" + gate("go"))
    until(lambda: cluster.has("go.reached"))
    with cluster.on_broker.application() as application:
        for _ in range(5):
            application.send_task(TASK, ["default"], queue=cluster.on_broker.queue("default"))
    until(lambda: cluster.messages("default") == 0)
    cluster.write({"go": ""})
    assert cluster.ended(run).run.status == "succeeded"
    assert len(cluster.read("ran").split()) == 1


def test_a_busy_worker_holds_back_no_run(on_each_broker):
    cluster = on_each_broker
    busy = cluster.submit(gate("go"), queue="east")
    until(lambda: cluster.has("go.reached"))
    others = [cluster.client.run(text="-TYPE quick\n", wait=False) for _ in range(4)]
    assert [cluster.ended(run).run.worker for run in others] == ["b"] * 4
    assert cluster.client.get(busy.id).status == "running"


def test_full_workers_go_from_row_to_row_without_messages(on_each_broker):
    cluster = on_each_broker
    cluster.write({"one.fex": "-IF &ROW_NUMBER NE 30 GOTO ON;\n" + gate("go") + "-ON\n"})
    run = cluster.submit(flow("all RUN one FOR EACH NUMBER FROM 1 TO 30 PARALLEL 4 ON QUEUE 'east'"), queue="west")
    until(lambda: cluster.has("go.reached"))
    assert cluster.messages("east") <= 4
    cluster.write({"go": ""})
    assert cluster.ended(run).run.steps[0].rows_done == 30


def test_a_late_courier_sends_nothing_for_runs_that_have_gone_by(on_each_broker):
    cluster = on_each_broker
    courier = BrokerSender(cluster.on_broker, str)
    with courier._changed:  # holds its thread up
        for _ in range(30):
            courier.send("late", unended=4)
    courier.close()
    cluster.queues.add("late")
    until(lambda: cluster.messages("late") >= 4)
    assert cluster.messages("late") == 4


def test_parents_do_not_pile_up_before_their_children(cluster):
    cluster.write({"middle.fex": "EX CMASAP REQ_NAME=leaf, CM_ASYNC=OFF\n", "leaf.fex": "-TYPE leaf\n"})
    ran = cluster.run(flow("all RUN middle FOR EACH NUMBER FROM 1 TO 8 PARALLEL 8 ON QUEUE 'east'"), queue="west")
    parents = cluster.children(ran.run)
    leaves = [leaf for parent in parents for leaf in cluster.children(parent)]
    assert len(leaves) == 8
    assert all(leaf.started <= later.started for leaf, later in zip(leaves, parents[1:], strict=False))


def test_a_message_holds_only_its_queue_and_as_json(on_each_broker):
    cluster = on_each_broker
    cluster.queues.add("north")
    cluster.submit("-TYPE &CODE\n", parameters={"CODE": "kept-in-the-store"}, queue="north")
    until(lambda: cluster.messages("north"))
    with cluster.on_broker.application().connection_for_read() as connection:
        message = cluster.on_broker.queue("north")(connection.default_channel).get(no_ack=True)
    assert message.content_type == "application/json"
    assert json.loads(message.body)[:2] == [["north"], {}]
    assert "kept-in" not in repr((message.body, message.headers, message.properties))


def test_a_python_step_runs_on_its_queue(cluster):
    function = "import os\ndef f(inrows):\n    print('on', os.environ['WORKER'])\n    return {'outrows': inrows}\n"
    cluster.write({"job.py": function, "sites.csv": "SITE\nwest\neast\n"})
    step = "rows PYTHON 'job:f' FOR EACH ROW IN sites ON QUEUE &SITE RESULT ROWS both"
    ran = cluster.run(flow(step) + "TABLE FILE both\nPRINT SITE\nON TABLE PCHOLD FORMAT CSV\nEND\n")
    assert (ran.lines, ran.stderr.splitlines()[:2]) == (["SITE", "west", "east"], ["on b", "on a"])


def test_a_queue_places_a_run_and_its_children(cluster):
    where = "-UNIX echo $WORKER\n"
    cluster.write({"where.fex": where, "sites.csv": "SITE\nWest\neast\n"})
    steps = flow(
        "own RUN where",
        "named RUN where ON QUEUE 'east' AFTER own",
        "rows RUN where FOR EACH ROW IN sites ON QUEUE &SITE PARALLEL AFTER named",
    )
    calls = "EX CMASAP REQ_NAME=where, QUEUE=east, CM_ASYNC=OFF\nEX CMASAP REQ_NAME=where, SYNONYM=sites, QUEUE=east\n"
    ran = cluster.run(steps + calls, queue="west")
    assert (ran.run.status, ran.run.queue, ran.run.worker) == ("succeeded", "west", "b")
    placed = [(child.queue, child.worker) for child in cluster.children(ran.run)]
    assert placed == [("west", "b"), ("east", "a"), ("west", "b"), *[("east", "a")] * 4]


def test_a_run_that_nobody_serves_visibly_waits_and_can_be_cancelled(cluster):
    cluster.queues.add("south")
    cluster.write({"one.fex": "-TYPE never\n"})
    run = cluster.submit(flow("far RUN one ON QUEUE 'south'"))
    until(lambda: "waits for the queue south, which no worker serves" in cluster.printed(run).stderr)
    listed = cluster.command("workers").stdout
    assert ["south", "1", "0"] in [line.split() for line in listed.splitlines()]
    assert [(x.name, x.queues) for x in cluster.client.workers().workers] == [
        ("a", ["default", "east"]),
        ("b", ["default", "west"]),
    ]
    (child,) = cluster.children(run)
    assert (child.status, child.queue, child.worker) == ("queued", "south", None)
    assert cluster.client.cancel(child.id).status == "cancelled"
    assert cluster.ended(run).run.status == "failed"


def test_rows_holds_and_results_pass_between_hosts(cluster):
    total = "TABLE FILE INROWS\nSUM AMOUNT BY STATE\nON TABLE HOLD AS OUTROWS\nEND\n"
    lent = "TABLE FILE totals\nSUM AMOUNT\nON TABLE HOLD AS grand\nEND\n-RUN\n-SET &&SEEN = &RECORDS;\n"
    cluster.write({"orders.csv": "STATE,AMOUNT\nME,1\nOR,2\nME,4\n", "total.fex": total, "lent.fex": lent})
    main = flow(
        "parts RUN total FOR EACH GROUP OF STATE IN orders PARALLEL RESULT ROWS totals ON QUEUE 'east'",
        "whole RUN lent USING totals RETURNING &&SEEN, HOLD grand ON QUEUE 'east' AFTER parts",
    )
    show = "-TYPE &&SEEN\nTABLE FILE grand\nPRINT AMOUNT\nON TABLE PCHOLD FORMAT CSV\nEND\n"
    ran = cluster.run(main + show, queue="west")
    assert ran.lines == ["2", "AMOUNT", "7"], ran.stderr


def test_a_named_agent_moves_between_hosts_and_takes_its_runs_in_order(cluster):
    cluster.client.run(text="-SET &&SEEN = '';\n", agent="desk")
    texts = [f"-SET &&SEEN = &&SEEN || '{n}';\n" for n in range(4)]
    queues = ["east", "west", "default", "default"]
    runs = [
        cluster.client.run(text=gate("go") * (not n) + text, agent="desk", queue=queue, wait=False)
        for n, (text, queue) in enumerate(zip(texts, queues, strict=True))
    ]
    until(lambda: cluster.has("go.reached"))
    assert cluster.client.run(text="-TYPE not held up\n").worker == "b"
    cluster.write({"go": ""})
    assert [cluster.ended(run).run.worker for run in runs][:2] == ["a", "b"]
    assert cluster.client.agent("desk").globals["SEEN"].strip() == "0123"


def test_single_instances_locks_and_events_hold_across_hosts(cluster):
    cluster.write({"rival.fex": "PROCESS FLOW\nLOCK 'ledger'\nSTEP a TYPE 'in'\nEND\n"})
    holder = "PROCESS FLOW\nLOCK 'ledger'\nSTEP a COMMAND 'touch held'\nSTEP b WAIT FOR EVENT 'done' AFTER a\nEND\n"
    run = cluster.submit(holder, queue="east")
    until(lambda: cluster.has("held"))
    assert cluster.client.run("main", queue="west", single_instance=True).status == "refused"
    assert f"held by run {run.id}" in cluster.client.run("rival", queue="west").error.message
    cluster.client.run(text=flow("a RAISE EVENT 'done'"), queue="west")
    assert cluster.ended(run).run.status == "succeeded"
    assert cluster.client.run("rival", queue="west").output == ["in"]


def test_a_single_instance_is_no_rival_of_its_own_rows(cluster):
    cluster.write({"rows.csv": "N\n1\n2\n"})
    main = "PROCESS FLOW\nSINGLE INSTANCE\nSTEP a TYPE &N\nEND\n"
    assert cluster.run(main, each="rows").lines == ["1", "2"]


def test_the_command_prints_the_log_in_order_while_the_run_works(cluster):
    cluster.write({"one.fex": "-TYPE two\n" + gate("go") + "-TYPE three\n"})
    cluster.write({"main.fex": "-TYPE one\n" + flow("a RUN one ON QUEUE 'east'") + "-RUN\n-TYPE four\n-QUIT FOCUS 7\n"})
    command = [AGENTSRV, "run", "main", "--queue", "west"]
    with subprocess.Popen(command, cwd=cluster.root, stdout=subprocess.PIPE, text=True) as process:
        assert [process.stdout.readline(), process.stdout.readline()] == ["one\n", "two\n"]
        cluster.write({"go": ""})
        assert (process.stdout.read(), process.wait()) == ("three\nfour\n", 7)


def test_secrets_are_masked_above_and_below_the_run_that_declares_them(cluster):
    declare = "ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES {} 'postgresql://etl:{}@127.0.0.1/none'\n-RUN\n"
    cluster.write({"one.fex": declare.format("two", "from-below") + "-TYPE &WORD\n-SET &&BACK = 'from-below';\n"})
    step = flow("a RUN one WITH WORD = 'from-above' RETURNING &&BACK ON QUEUE 'east'")
    ran = cluster.run(declare.format("one", "from-above") + step + "-RUN\n-TYPE &&BACK\n", queue="west")
    assert ran.lines == ["****", "****"], ran.stderr
    until(lambda: not cluster.sql("SELECT run FROM placements"))


def test_a_profile_reaches_children(cluster):
    cluster.write({"night.prf": "-SET &&SHIFT = 'night';\n", "one.fex": "-TYPE &&SHIFT\n"})
    assert cluster.run(flow("a RUN one ON QUEUE 'east'"), queue="west", profile="night").lines == ["night"]


def test_an_error_is_logged_as_on_one_machine(cluster, project):
    files = {"one.fex": "EX CMASAP REQ_NAME=two, CM_ASYNC=OFF, QUEUE=east\n", "two.fex": "-TYPE &MISSING\n"}
    for each in (cluster, project):
        each.write(files)
    main = "EX CMASAP REQ_NAME=one, CM_ASYNC=OFF, QUEUE=west\n"
    here, there = project.run(main), cluster.run(main)
    assert "two.fex:1" in here.stderr
    assert (there.stderr, there.run.error) == (here.stderr, here.run.error)


def test_the_depth_limit_counts_across_hosts(cluster):
    assert "nested more than 6 deep" in cluster.run("EX CMASAP REQ_NAME=main, CM_ASYNC=OFF\n").run.error.message


def test_a_procedure_that_starts_itself_twice_is_stopped_on_all_hosts(cluster):
    assert "nested more than 6 deep" in cluster.run("EX CMASAP REQ_NAME=main\n" * 2).run.error.message


def test_a_failed_row_stops_those_that_wait(cluster):
    cluster.write({"one.fex": "-UNIX until test -e go; do sleep 0.02; done\n-QUIT FOCUS 3\n"})
    run = cluster.submit(flow("all RUN one FOR EACH NUMBER FROM 1 TO 9 PARALLEL 4 ON QUEUE 'east'"), queue="west")
    until(lambda: len(cluster.children(run)) == 4)
    cluster.write({"go": ""})
    assert "1 of 9 rows failed in the step all, and 8 did not start" in cluster.ended(run).stderr


def test_a_row_that_fails_on_no_host_stops_those_that_wait(cluster):
    cluster.write({"one.fex": ""})
    run = cluster.submit(flow("all RUN one FOR EACH NUMBER FROM 1 TO 9 PARALLEL 3 ON QUEUE 'unserved'"))
    cluster.queues.add("unserved")
    until(lambda: len(cluster.children(run)) == 3)
    cluster.client.cancel(cluster.children(run)[0].id)
    assert "1 of 9 rows failed in the step all, and 8 did not start" in cluster.ended(run).stderr


def test_a_failed_row_spares_the_rows_of_another_call_of_its_procedure(cluster):
    one = "-IF &K EQ 'good' THEN GOTO OUT;\n" + gate("go") + "-QUIT FOCUS 3\n-OUT\n-TYPE &K\n"
    cluster.write({"one.fex": one, "bad.csv": "K\nbad\n", "good.csv": "K\ngood\n"})
    call = "EX CMASAP REQ_NAME=one, SYNONYM={}, QUEUE=east\n"
    main = call.format("bad") + "-RUN\n-UNIX until test -e go.reached; do sleep 0.02; done\n" + call.format("good")
    run = cluster.submit(main, queue="west")
    until(lambda: len(cluster.children(run)) == 2)
    cluster.write({"go": ""})
    assert cluster.ended(run).lines == ["good"]


@pytest.mark.parametrize("how", ["cancelled", "timed_out"])
def test_a_cancel_or_a_timeout_ends_the_processes_on_another_host(cluster, how):
    cluster.write({"one.fex": gate("go")})
    main = flow("all RUN one FOR EACH NUMBER FROM 1 TO 2 PARALLEL 2 ON QUEUE 'east'")
    run = cluster.submit(main, queue="west", timeout=1 if how == "timed_out" else None)
    if how == "cancelled":
        until(lambda: cluster.has("go.reached"))
        cluster.client.cancel(run.id)
    assert cluster.ended(run).run.status == how
    assert {child.status for child in cluster.children(run)} <= {"cancelled"}
    assert not (cluster.has("go.reached") and psutil.pid_exists(int(cluster.read("go.reached"))))


def test_sqlite_files_that_hosts_cannot_share_are_refused(cluster):
    assert "cannot connect to local: a cluster's hosts" in cluster.run("SQL SQLLITE SELECT 1;\nEND\n").stderr
    declare = "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES own 'sqlite:///own.db'\n"
    use = declare + "SQL SQLLITE CREATE TABLE IF NOT EXISTS t (a INTEGER);\nEND\n"
    assert cluster.run(use).run.status == "succeeded"
    with closing(sqlite3.connect(cluster.root / "own.db")) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    assert "in WAL mode" in cluster.run(use).stderr


async def test_an_event_and_a_freed_lock_are_heard_of_without_looking(cluster, monkeypatch):
    monkeypatch.setattr("agentsrv.supervisor.supervisor.TICK_SECONDS", 3600)
    run = cluster.submit(
        "PROCESS FLOW\nLOCK 'ledger'\nSTEP a COMMAND 'touch held'\nSTEP b WAIT FOR EVENT 'go' AFTER a\n"
        "STEP c RAISE EVENT 'done' AFTER b\nEND\n"
    )
    until(lambda: cluster.has("held"))
    supervisor, heard = ClusterSupervisor(Launcher(Folder.open(cluster.root))), asyncio.Queue()
    await supervisor.start()
    try:
        taken = select(schema.locks.c.run).where(schema.locks.c.name == "ledger")
        attempts = {
            ("event", "done"): lambda transaction: events.take(transaction, run.id, "done", 0),
            ("lock", "ledger"): lambda transaction: None if transaction.execute(taken).first() else "free",
        }
        for key, attempt in attempts.items():
            supervisor.waits.add(Wait(key, attempt, heard.put_nowait))
        await supervisor.writer.commit(lambda _: None)
        assert heard.empty()
        cluster.client.run(text=flow("a RAISE EVENT 'go'"))
        assert {repr(await asyncio.wait_for(heard.get(), 60)) for _ in attempts} == {"{}", "'free'"}
    finally:
        await supervisor.close()


def test_the_end_of_a_run_is_heard_without_looking_for_it(cluster, monkeypatch):
    monkeypatch.setattr("agentsrv.supervisor.supervisor.TICK_SECONDS", 3600)
    with ThreadPoolExecutor() as thread, Client.local(cluster.root) as client:
        assert thread.submit(client.run, text="-TYPE heard\n").result(60).output == ["heard"]


def test_a_listeners_file_belongs_to_its_top_run_on_every_worker(cluster):
    listeners.listen(cluster)
    listeners.drop(cluster, 1)
    cluster.write({"lots.csv": "LOT\n0\n", "add.fex": "TABLE FILE batch PRINT LOT ON TABLE LOAD lots APPEND END"})
    steps = ["a RUN hold RETURNING HOLD batch ON QUEUE 'east'", "b RUN add USING batch ON QUEUE 'west' AFTER a"]
    ran = cluster.run(flow(*steps, "c COMMAND 'test -e mended' AFTER b"))
    other = cluster.printed(cluster.client.run("hold"))
    assert f"run {ran.run.id} may have loaded it" in other.stderr, ran.stderr
    cluster.write({"mended": ""})
    resumed = cluster.resume(ran)
    assert resumed.run.status == "succeeded", resumed.stderr
    assert (cluster.read("lots.csv"), listeners.left(cluster)) == ("LOT\n0\n1\n", [])


def test_a_backfills_days_and_values_reach_every_worker(cluster):
    header = "SCHEDULE '0 1 * * *' ZONE 'Asia/Tokyo' WITH TAG = 'x'"
    step = "STEP a RUN dated WITH T = &TAG FOR EACH ITEM IN 'one' ON QUEUE 'west'"
    cluster.write({"daily.fex": f"PROCESS FLOW\n{header}\n{step}\nEND\n", "dated.fex": "-TYPE &T &RUN_DAY\n"})
    (time,) = cluster.client.backfill("daily", "2026-03-02", "2026-03-02").times
    top, (row,) = cluster.client.get(time.run), cluster.client.runs(parent=time.run)
    assert (top.output, top.parameters) == (["x 20260302"], {"TAG": "x"})
    assert (row.worker, row.day, row.values) == ("b", top.day, {"ITEM": "one"})
