"""Each fault gives a true status and a clear message, and the server carries on."""

import os
import random
import re
import resource
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psutil
import pytest
import sqlalchemy

from fexlang.errors import Code
from tests.projects import AGENTSRV, until
from tests.servers import GATE
from tests.store.outages import OwnServer
from tests.trials.disks import small_disk
from tests.trials.night.killing import kill_together
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak

slow = pytest.mark.skipif(not SOAK, reason="it sits out a time-out of 30 seconds; make soak runs it")

FULL = re.compile("no space left on device|disk is full", re.IGNORECASE)
BIG = "ID,CODE\n" + "".join(f"{n},{random.Random(n).getrandbits(96):024x}\n" for n in range(8000))
SORT = "SQL\nSELECT a.CODE || b.CODE AS C FROM big a, big b ORDER BY 1;\nTABLE\nON TABLE HOLD\nEND\n"
OLD = "ID,CODE\n-1,old\n"


def request(ending):
    return f"TABLE FILE big\nPRINT ID CODE\nON TABLE {ending}\nEND\n"


def carries_on(server):
    assert server.client.run(text="-TYPE still here").output == ["still here"]
    until(lambda: server.http("GET", "/healthz").status == 200)
    until(lambda: not any(run.ended is None for run in server.client.runs(all=True)))
    assert "Traceback" not in server.log, server.log


def failure(ran):
    assert ran.run.status == "failed", ran.stderr
    assert ran.run.error.code != Code.INTERNAL_ERROR, ran.stderr
    return ran.run.error.message


WRITES = {
    **{name: request(f"HOLD AS OUT FORMAT {name}") for name in ("CSV", "ALPHA", "JSON", "PARQUET", "XLSX", "HTML")},
    "appended rows": "FILEDEF OUT DISK {target} (APPEND\n" + request("HOLD AS OUT FORMAT CSV"),
    "-WRITE": "-RUN\n-REPEAT LINE 9000 TIMES\n-WRITE OUT one of many lines that fill the disk\n-LINE\n",
    "a load": request("LOAD out APPEND"),
    "COPY FILE": "PROCESS FLOW\nSTEP copy COPY FILE 'big.csv' TO '{target}' REPLACE\nEND\n",
}


@pytest.mark.parametrize("way", WRITES)
def test_a_full_disk_leaves_the_target_as_it_was(server, tmp_path, way):
    with small_disk(tmp_path, 2) as disk:
        target = tmp_path / "out.csv"
        server.write({"big.csv": BIG})
        (server.root / "out.csv").symlink_to(target)
        main = f"FILEDEF OUT DISK {target}\n" + WRITES[way].format(target=target)
        # With the second, there is room for the rows to be appended, but not for them twice.
        for room in [8192] + [len(BIG) * 3 // 2] * (way in ("appended rows", "a load")):
            target.write_text(OLD)
            disk.fill(leaving=room)
            message = failure(server.run(main))
            assert FULL.search(message) and ("out.csv" in message or str(tmp_path) in message), message
            assert target.read_text() == OLD
            assert sorted(os.listdir(tmp_path)) == ["ballast", "out.csv"]
            disk.free()
        assert server.run(main).run.status == "succeeded"


def test_a_full_disk_leaves_no_half_record_of_an_appending_write(server, tmp_path):
    with small_disk(tmp_path, 1) as disk:
        disk.fill(leaving=8192)
        main = f"FILEDEF OUT DISK {tmp_path}/out.txt (APPEND\n" + WRITES["-WRITE"]
        assert FULL.search(failure(server.run(main)))
        assert set((tmp_path / "out.txt").read_text().splitlines(True)) == {"one of many lines that fill the disk\n"}


def test_a_full_disk_under_a_sqlite_target(server, tmp_path):
    with small_disk(tmp_path, 2) as disk:
        server.write({"big.csv": OLD})
        main = f"ENGINE SQLLITE SET CONNECTION_ATTRIBUTES db '{tmp_path}/t.db'\n" + request("LOAD t IN db REPLACE")
        assert (ran := server.run(main)).run.status == "succeeded", ran.stderr
        server.write({"big.csv": BIG})
        disk.fill(leaving=65536)
        assert FULL.search(failure(server.run(main)))
        with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
            assert connection.execute("SELECT * FROM t").fetchall() == [(-1, "old")]
        disk.free()
        assert server.run(main).run.status == "succeeded"


def test_a_full_disk_under_the_work_folders(new_server):
    uses = [
        request("HOLD"),
        request("PCHOLD FORMAT CSV"),
        request("LOAD t IN local REPLACE"),
        "SQL SQLLITE\nSELECT * FROM t;\nTABLE\nON TABLE HOLD\nEND\n",
        "PROCESS FLOW\nSTEP each TYPE &ID FOR EACH 4000 ROWS IN big\nEND\n",
    ]
    with small_disk(new_server.root / ".agentsrv/work", 8) as disk, closing(new_server.start()) as server:
        server.write({"big.csv": BIG})
        for main in uses if SOAK else uses[:2]:
            disk.fill(leaving=8192)
            ran = server.run(main)
            # A load into SQLite may need no work file.
            assert ("LOAD" in main and ran.run.status == "succeeded") or FULL.search(failure(ran)), ran.stderr
            disk.free()
            again = server.resume(ran) if ran.run.error else ran
            assert again.run.status == "succeeded", again.stderr
        assert server.client.run(text=request("HOLD"), agent="desk").status == "succeeded"
        assert os.listdir(disk.folder) == []
        if SOAK:
            assert server.run(uses[0] + ROWS).run.status == "failed"  # for lack of its procedure, so its files stay
            backup = subprocess.run([AGENTSRV, "backup", "saved"], cwd=server.root, capture_output=True, text=True)
            assert backup.returncode == 0 and any(server.root.glob("saved/work/*/*")), backup.stderr
        carries_on(server)


@pytest.mark.skipif(not SOAK, reason="it sorts millions of rows; make soak runs it")
def test_spilt_data_goes_after_a_kill_and_after_a_full_disk(new_server):
    new_server.write({"agentsrv.toml": "[agents]\nmemory_mb = 320\n", "big.csv": BIG})
    server, spill = new_server.start(), new_server.root / ".agentsrv/spill"
    run = server.client.run(text=SORT, wait=False)
    until(lambda: any(spill.glob("*/*")))
    [template] = psutil.Process(server.process.pid).children()
    kill_together(template.children())
    assert server.client.get(run.id, wait=True).status == "interrupted"
    assert os.listdir(spill) == []
    with small_disk(spill, 8):
        assert server.client.run(text=SORT).error.message == "the disk is full, in .agentsrv/spill"
        assert os.listdir(spill) == []
    carries_on(server)


ROWS = """
PROCESS FLOW
  LOCK 'rows'
  STEP rows RUN row FOR EACH NUMBER FROM 1 TO 30 PARALLEL 2
END
"""
ROW = "-UNIX echo &NUMBER &RUN_ID >> evidence\n-TYPE row &NUMBER\n"


def refuses_and_says_so(server):
    """Not at every try, since the log may still have room for a commit, and any that fits makes it healthy again."""
    answer = server.http("POST", "/api/runs", "-* " + "long " * 5000)
    return answer.status == 503 and FULL.search(answer.cause) and server.http("GET", "/healthz").status == 503


def test_a_full_disk_under_the_store(new_server):
    """It fills at another point of a fan-out each time."""
    choose, endings = random.Random(1), []
    with small_disk(new_server.root / ".agentsrv", 16) as disk, closing(new_server.start()) as server:
        for _ in range(30 if SOAK else 1):
            server.write({"main.fex": ROWS, "row.fex": ROW, "evidence": ""})
            with closing(sqlite3.connect(disk.folder / "store.db")) as store:
                store.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the log's old room would be used again
            disk.fill(leaving=choose.randrange(50_000, 300_000) if endings else 50_000)
            run = server.client.run("main.fex")
            endings.append(run.status)
            # The log may find room by starting from its top again.
            assert run.status == "succeeded" or (run.status == "failed" and FULL.search(run.error.message)), run
            disk.fill()
            until(lambda: refuses_and_says_so(server))
            disk.free()
            carries_on(server)
            assert server.client.get(run.id).status == run.status
            assert run.status == "succeeded" or server.client.resume(run.id).status == "succeeded"
            tries = [line.split() for line in server.read("evidence").splitlines()]
            recorded = [int(row) for row, child in tries if server.client.get(int(child)).status == "succeeded"]
            assert sorted(recorded) == list(range(1, 31))
    assert "failed" in endings
    print(f"\n{len(endings):6} times the store's disk was filled; {endings.count('failed')} runs failed and resumed")


def test_a_success_that_cannot_be_recorded_leaves_its_hold_files_and_no_lock(new_server):
    main = "WORK TABLE kept\nN\n7\nEND\nPROCESS FLOW\nLOCK 'x'\nSTEP a TYPE 'a'\nEND\n-READFILE kept\n" + GATE
    server = new_server.start()
    server.write({"main.fex": main})
    run = server.client.run("main.fex", wait=False)
    until((server.root / "started").exists)
    with closing(sqlite3.connect(server.root / ".agentsrv/store.db", isolation_level=None, timeout=60)) as store:
        refusal = "BEGIN SELECT RAISE(ABORT, 'disk I/O error'); END"
        store.execute(f"CREATE TRIGGER refuse BEFORE DELETE ON locks {refusal}")
        server.write({"go": ""})
        assert "disk I/O error" in server.client.get(run.id, wait=True).error.message
        store.execute("DROP TRIGGER refuse")
    carries_on(server)
    assert server.client.resume(run.id).status == "succeeded"
    assert os.listdir(server.root / ".agentsrv/work") == []


def test_a_read_only_store(new_project):
    with small_disk(new_project.root / ".agentsrv", 4) as disk:
        assert new_project.command("run", "-c", "-TYPE a").returncode == 0
        disk.remount("ro")
        for words in (["run", "-c", "-UNIX touch ran"], ["serve", "--port", "0"])[: 1 + SOAK]:
            ended = new_project.command(*words)
            assert ended.returncode == 1 and "Traceback" not in ended.stderr
            assert ".agentsrv" in ended.stderr and "read-only file system" in ended.stderr
        assert not (new_project.root / "ran").exists()


def locked(server):
    store = sqlite3.connect(server.root / ".agentsrv/store.db", isolation_level=None, timeout=60)
    store.execute("BEGIN IMMEDIATE")
    return closing(store)


def test_a_store_that_is_locked_for_a_while_only_delays_runs(server):
    server.write({"main.fex": GATE + "-UNIX touch ended\n"})
    run = server.client.run("main.fex", wait=False)
    until((server.root / "started").exists)
    with ThreadPoolExecutor() as threads, locked(server):
        server.write({"go": ""})
        later = threads.submit(server.http, "POST", "/api/runs?wait=true", "-TYPE later")
        until((server.root / "ended").exists)
        assert server.client.get(run.id).status == "running"  # nobody is told what is not stored
        assert not later.done()
    assert later.result().status == 200
    assert server.client.get(run.id, wait=True).status == "succeeded"


@slow
def test_a_store_that_stays_locked(new_server):
    server = new_server.start()
    with locked(server):
        answer = server.http("POST", "/api/runs", "-UNIX touch ran")
        assert answer.status == 503 and "store.db cannot be used: database is locked" in answer.cause
        assert server.http("GET", "/healthz").status == 503
        assert server.http("GET", "/api/runs").status == 200
    carries_on(server)
    assert not (server.root / "ran").exists()


@pytest.mark.parametrize("mode", ["fast", "immediate"] if SOAK else ["immediate"])
def test_a_database_restarts_in_mid_load(server, mode):
    with closing(OwnServer()) as own:
        url = own.url.replace("postgresql:", "postgresql+psycopg:")
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT")

        def sql(statement):
            with engine.connect() as connection:
                result = connection.exec_driver_sql(statement)
                return result.scalar() if result.returns_rows else None

        sql("CREATE TABLE t (id INTEGER, code TEXT); INSERT INTO t VALUES (-1, 'old')")
        sql("CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(100); END'")
        sql("CREATE TRIGGER stall BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id = 4000) EXECUTE FUNCTION stall()")
        sql("CHECKPOINT")
        main = f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES db '{own.url}'\n" + request("LOAD t IN db REPLACE")
        server.write({"big.csv": BIG, "main.fex": main})
        run = server.client.run("main.fex", wait=False)
        stalled = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        until(lambda: sql(stalled) or server.client.get(run.id).ended)
        own.stop(mode)
        cut = failure(server.printed(server.client.get(run.id, wait=True)))
        assert "DB" in cut and "connection" in cut, cut
        assert server.run(main).run.error.code == Code.CONNECTION_ERROR
        own.start()
        assert sql("SELECT string_agg(code, ',') FROM t") == "old"
        sql("DROP TRIGGER stall ON t")
        assert server.client.resume(run.id).status == "succeeded"
        own.stop("fast")  # under the connection that the worker has kept
        own.start()
        assert (ran := server.run(main)).run.status == "succeeded", ran.stderr
        assert sql("SELECT count(*) FROM t") == 8000
        print(f"\n{cut}")


@pytest.mark.parametrize(("state", "cause"), [("closed", "refused"), pytest.param("mute", "timed out", marks=slow)])
def test_a_mail_server_that_is_away(new_server, state, cause):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if state == "mute":
            held.listen()
        port = held.getsockname()[1]
        where = f"127.0.0.1 port {port}"
        settings = f'[mail]\nurl = "smtp://127.0.0.1:{port}"\nsender = "etl@example.com"\n'
        settings += 'on_failure = "ops@example.com"\n'
        new_server.write({"agentsrv.toml": settings})
        server = new_server.start()
        ran = server.run("PROCESS FLOW\nSTEP tell MAIL TO 'ops@example.com' SUBJECT 's' BODY 'b'\nEND\n")
        assert where in failure(ran) and cause in failure(ran)
        carries_on(server)
        until(lambda: any(line.kind == "warning" and where in line.text for line in server.client.log(ran.run.id)))
        assert server.client.get(ran.run.id).status == "failed"


def test_a_worker_that_runs_out_of_memory(server):
    """The system may refuse it more, or kill it."""
    hoard = "-SET &A = 'x';\n-REPEAT GROW 19 TIMES\n-SET &A = &A | &A;\n-GROW\n"
    hoard += "-REPEAT HOARD FOR &N FROM 1 TO 4000\n-SET &B.&N = &A | &N;\n-HOARD\n"
    for hungry, ending in [(hoard, "failed"), (SORT, "failed"), (GATE.replace("go", "never"), "interrupted")]:
        server.empty()
        server.write({"big.csv": BIG, "main.fex": request("HOLD") + "-RUN\n-UNIX echo $PPID > pid\n" + GATE + hungry})
        run = server.client.run("main.fex", wait=False, timeout=120)
        until((server.root / "started").exists)
        ours = psutil.Process(server.process.pid).children(recursive=True)
        [worker] = [each for each in ours if each.pid == int(server.read("pid"))]
        if ending == "interrupted":
            worker.kill()
        else:
            worker.rlimit(resource.RLIMIT_AS, (worker.memory_info().vms + (30 << 20),) * 2)
        server.write({"go": ""})
        ended = server.client.get(run.id, wait=True)
        assert ended.status == ending and "memory" in ended.error.message, ended.error
        assert "raise memory_mb" not in ended.error.message  # that would not help
        with suppress(psutil.NoSuchProcess):
            worker.kill()  # it may have lived on, under our limit
        until(lambda worker=worker: not worker.is_running())
        carries_on(server)


CHATTY = "-UNIX yes 'a line of a long log, which has some seventy characters in all.' | head -n {lines}\n"


def test_clients_that_stall_or_vanish_hold_up_nobody(new_server):
    server, clients = new_server.start(), 100 if SOAK else 10
    server.write({"big.csv": BIG + BIG.partition("\n")[2] * 30})
    result = server.client.run(text=request("PCHOLD AS big FORMAT CSV"))
    server.write({"main.fex": GATE + CHATTY.format(lines=60_000)})
    run = server.client.run("main.fex", wait=False)
    process = psutil.Process(server.process.pid)
    descriptors, memory = process.num_fds(), process.memory_info().rss
    paths = [f"{run.id}/log?follow=1", f"{run.id}?wait=true", f"{result.id}/results/big"]
    with ExitStack() as vanishing:
        for path in paths * clients:
            client = vanishing.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", server.port))
            headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {server.token}\r\n"
            client.sendall(f"GET /api/runs/{path} HTTP/1.1\r\n{headers}\r\n".encode())
        until(lambda: process.num_fds() >= descriptors + 3 * clients)
        server.write({"go": ""})
        assert server.client.get(run.id, wait=True).status == "succeeded"
        assert sum(1 for _ in server.client.log(run.id)) == 60_000
        carries_on(server)
        grown = (process.memory_info().rss - memory) >> 20
        assert grown < 60 + 4 * clients
    until(lambda: process.num_fds() <= descriptors + 30 * SOAK + 15)  # the store's readers stay open
    carries_on(server)
    print(f"\n{3 * clients:6} clients stalled and vanished; the server grew by {grown} MB")


@pytest.mark.parametrize("through_server", [False, True])
def test_a_stalled_pipe_holds_up_no_run_and_a_closed_one_changes_no_status(server, through_server):
    server.write({"main.fex": CHATTY.format(lines=5000) + "-UNIX touch ended\n-QUIT FOCUS 7\n"})
    options = {"cwd": server.root, "env": server.environment if through_server else None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([AGENTSRV, "run", "main.fex"], **pipes, **options) as command:
        until((server.root / "ended").exists)
        assert server.client.get("last", wait=True).exit_status == 7
        assert command.poll() is None
        command.stdout.close()
        assert command.wait(60) == 7


def test_output_that_cannot_be_written_is_no_success(server, tmp_path):
    with small_disk(tmp_path, 1) as disk, open(tmp_path / "out", "wb") as full:
        disk.fill()
        server.write({"main.fex": "-TYPE lost\n-UNIX sleep 0.3; touch ended\n"})
        command = [AGENTSRV, "run", "main.fex"]
        ended = subprocess.run(command, cwd=server.root, stdout=full, stderr=subprocess.PIPE, text=True, timeout=120)
    assert ended.returncode == 1 and FULL.search(ended.stderr) and "standard output" in ended.stderr, ended.stderr
    assert server.client.get("last").status == "succeeded"
