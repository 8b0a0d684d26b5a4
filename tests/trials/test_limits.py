"""Each limit is met by a runaway, in a server whose processes have little memory and processor time.

The quick form lowers the settings. The long form meets their defaults, but for those that follow the machine's size.
"""

import resource
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import msgspec
import psutil
import pytest

from agentsrv import api
from agentsrv.project.config import Config, Limits
from agentsrv.project.folder import Project
from agentsrv.protocol import Status
from agentsrv.service.service import Service
from agentsrv.store.events import MOST_CHARACTERS
from agentsrv.supervisor import limits
from agentsrv.supervisor.launcher import Launcher
from fexlang.errors import Code, FexError
from tests.projects import until
from tests.servers import Server
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak

LIMITS = (
    Limits(waiting_agents=1000)
    if SOAK
    else Limits(8, unfinished_children=200, log_mb=2, waiting_agents=20, waiting_clients=5)
)
MAXIMUM = 16 if SOAK else 1
SECONDS = 900 if SOAK else 60
CAPS = {resource.RLIMIT_DATA: 2560 << 20, resource.RLIMIT_CPU: SECONDS}

BIG = "-SET &BIG = 'x';\n-REPEAT GROWN 19 TIMES\n-SET &BIG = &BIG | &BIG;\n-GROWN\n"
"""Half a megabyte in &BIG."""
WAITER = """FILEDEF OWN DISK waiter.fex
-RUN
-READ OWN NOCLOSE &A.1.
PROCESS FLOW
STEP w WAIT FOR EVENT '&NAME' SINCE 1 HOUR
END
"""
"""Its open file makes it keep its process."""


def forever(*lines):
    return "\n".join(["-SET &I = 0;", "-AGAIN", "-SET &I = &I + 1;", *lines, "-GOTO AGAIN\n"])


@pytest.fixture(scope="module")
def _capped(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("capped"))
    settings = "".join(f"{name} = {value}\n" for name, value in msgspec.structs.asdict(LIMITS).items() if value)
    server.write({"agentsrv.toml": f"[agents]\nmaximum = {MAXIMUM}\nmemory_mb = 64\n[limits]\n{settings}"})
    process = psutil.Process(server.start().process.pid)
    for each in (process, *process.children(recursive=True)):
        for kind, cap in CAPS.items():
            each.rlimit(kind, (cap, cap))
    yield server
    server.close()
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def capped(_capped):
    _capped.empty()
    yield _capped
    assert _capped.run("-TYPE alive").lines == ["alive"]
    for status in ("queued", "running", "waiting"):
        assert not list(_capped.client.runs(status=status, all=True))


def refused(server, main, words, code=Code.LIMIT_EXCEEDED, **options):
    server.write({"main.fex": main})
    run = server.client.run("main.fex", timeout=SECONDS, **options)
    assert (run.status, run.error and run.error.code) == (Status.FAILED, code), run.error
    assert words in run.error.message
    return run


@pytest.mark.parametrize(
    "main",
    [
        "EX main\nEX main\n",
        "-INCLUDE main\n-INCLUDE main\n",
        "SET ERROROUT=OFF\nEX main\n-RUN\nEX main\n",
        "PROCESS FLOW\nSTEP a EX main\nSTEP b EX main\nEND\n",
    ],
)
def test_a_procedure_that_calls_itself(capped, main):
    refused(capped, main, "nested more than 100 deep")


@pytest.mark.parametrize(
    "main",
    [
        "EX CMASAP REQ_NAME=main, CM_ASYNC=OFF\n",
        "EX CMASAP REQ_NAME=main\nEX CMASAP REQ_NAME=main\n",
        "PROCESS FLOW\nSTEP a RUN main OPTIONAL\nSTEP b RUN main RETRY 3\nSTEP c RUN main ON ERROR\nEND\n",
        "PROCESS FLOW\nSTEP a RUN main FOR EACH NUMBER FROM 1 TO 1000 PARALLEL 2 KEEP GOING\nEND\n",
    ],
)
def test_a_procedure_that_starts_itself_ends_with_its_whole_tree(capped, main):
    run = refused(capped, main, "under [limits]")
    # A flow that waits long for the store lets its siblings start, and they may fill the waiting places first.
    too_deep = f"nested more than {LIMITS.child_depth} deep; does main start itself" in run.error.message
    assert too_deep or ("FLOW" in main and "waiting_agents" in run.error.message)
    assert next(capped.client.runs(all=True)).id - run.id < 12 * MAXIMUM * LIMITS.child_depth
    assert capped.printed(run).stderr.count("under [limits]") == 1


def test_a_procedure_that_starts_itself_widely(capped):
    main = f"-REPEAT MADE {LIMITS.unfinished_children // 10 - 1} TIMES\nEX CMASAP REQ_NAME=main\n-RUN\n-MADE\n"
    wide = "PROCESS FLOW\nSTEP a RUN main FOR EACH NUMBER FROM 1 TO 1000 PARALLEL 1000\nEND\n"
    refused(capped, main if SOAK else wide, f"more than {LIMITS.unfinished_children:,} child runs have not ended")


def test_a_loop_may_make_more_asynchronous_calls_than_can_be_queued(capped):
    calls = LIMITS.unfinished_children + 20
    capped.write({"leaf.fex": "-TYPE leaf\n"})
    ran = capped.run(f"-REPEAT MADE {calls} TIMES\nEX CMASAP REQ_NAME=leaf\n-RUN\n-MADE\n", timeout=SECONDS)
    assert (ran.run.status, ran.lines) == (Status.SUCCEEDED, ["leaf"] * calls)


def test_failed_calls_that_nothing_collects(capped):
    capped.write({"leaf.fex": "-QUIT FOCUS 3\n"})
    refused(capped, forever("EX CMASAP REQ_NAME=leaf", "-RUN"), "no CMWAIT has collected them")


def test_one_waiting_agent_too_many_fails_and_the_run_that_frees_the_rest_gets_through(capped):
    capped.write({"waiter.fex": WAITER})
    client, most = capped.client, LIMITS.waiting_agents
    runs = [client.run("waiter", {"NAME": "open"}, wait=False).id for _ in range(most + 3)]
    failed = until(lambda: len(found := list(client.runs(status="failed", procedure="waiter"))) >= 3 and found, SECONDS)
    assert all("waiting_agents" in run.error.message for run in failed)
    assert capped.run("-SET &X = RAISEEVENT('open');").run.status is Status.SUCCEEDED
    assert [client.get(run, wait=True).status for run in runs].count(Status.SUCCEEDED) == most
    assert client.resume(failed[0].id).status is Status.SUCCEEDED


def test_nested_fan_out_needs_few_waiting_agents(capped):
    """It has more flows than may wait, and so have the top runs together."""
    width = 46 if SOAK else 4
    flow = "PROCESS FLOW\nSTEP a RUN {} FOR EACH NUMBER FROM 1 TO {} PARALLEL 100\nEND\n".format
    capped.write({"top.fex": flow("mid", width), "mid.fex": flow("low", width), "low.fex": flow("leaf", 2)})
    capped.write({"leaf.fex": "-TYPE leaf\n"})
    runs = [capped.client.run("top", wait=False)]
    runs += [capped.client.run("low", wait=False) for _ in range(LIMITS.waiting_agents + 5)]
    assert {capped.client.get(run.id, wait=True).status for run in runs} == {Status.SUCCEEDED}
    assert capped.printed(runs[0]).lines == ["leaf"] * 2 * width**2


@pytest.mark.parametrize(
    "main",
    [
        f"-UNIX yes {'y' * 200}\n",
        BIG + forever("-TYPE &BIG"),
        BIG + forever("-SET &X = RAISEEVENT('flood', 'K', &BIG);"),
        "PROCESS FLOW\nSTEP a RUN talker FOR EACH NUMBER FROM 1 TO 100000 KEEP GOING OPTIONAL\nEND\n",
    ],
    ids=["a program", "lines", "events", "children"],
)
def test_a_log_without_end(capped, main):
    capped.write({"talker.fex": BIG + "-TYPE &BIG\n"})
    before = stored_megabytes(capped)
    refused(capped, main, f"have logged more than {LIMITS.log_mb:,} MB")
    assert stored_megabytes(capped) - before < LIMITS.log_mb * 1.1 + 1


def stored_megabytes(server):
    with closing(sqlite3.connect(server.root / ".agentsrv/store.db")) as store:
        query = "SELECT (page_count - freelist_count) * page_size >> 20"
        return store.execute(f"{query} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()[0]


GROWTHS = {"variables": "-SET &&V.&I = &BIG | &I;", "the stack": "TABLE FILE &I &BIG"}
if SOAK:  # these take long to parse
    GROWTHS["definitions"] = "DEFINE FUNCTION F&I (A/I5)\nF&I/A5 = '&BIG';\nEND\n-RUN"


@pytest.mark.parametrize("kind", GROWTHS)
def test_an_agent_that_grows_without_end(capped, kind):
    refused(capped, BIG + forever(GROWTHS[kind]), "grew past 384 MB", Code.OUT_OF_MEMORY)


@pytest.mark.parametrize("end", ["", "PROCESS FLOW\nSTEP a TYPE 'a'\nEND\n"], ids=["a named agent", "a checkpoint"])
def test_a_state_too_large_to_store_leaves_the_old_one(capped, end):
    capped.run("-SET &&KEPT = 'old';", agent="hoard")
    hoard = "-SET &&KEPT = 'new';\n-REPEAT FULL FOR &I FROM 1 TO 130\n-SET &&V.&I = &BIG;\n-FULL\n"
    refused(capped, BIG + hoard + end, "more than 64 MB", agent=None if end else "hoard")
    assert capped.client.agent("hoard").globals == {"KEPT": "old"}


def test_a_large_event_or_request(capped):
    event = capped.http("POST", "/api/events/large", {"values": {"K": "x" * MOST_CHARACTERS}})
    assert (event.status, event.json["error"]["code"]) == (400, Code.LIMIT_EXCEEDED)
    refused(capped, BIG + "-SET &X = RAISEEVENT(&BIG);", "an event's name has more than")
    # It is refused by its header alone.
    promised = capped.http("POST", "/api/runs", "", headers={"Content-Length": str(1 << 40)})
    assert promised.status == 413


def test_waiting_clients_are_turned_away_and_others_are_not(capped):
    capped.write({"waiter.fex": WAITER})
    run = capped.client.run("waiter", {"NAME": "followed"}, wait=False).id
    follow = f"/api/runs/{run}/log?follow=1"
    with ExitStack() as stack:
        followers = [stack.enter_context(capped.open("GET", follow)) for _ in range(LIMITS.waiting_clients)]
        for path in (follow, f"/api/runs/{run}?wait=true", f"/api/runs/{run}/log?wait=5"):
            assert "waiting_clients" in capped.http("GET", path).cause
        assert capped.http("POST", "/api/runs", {"text": "-TYPE a", "wait": True}).status == 429
        assert capped.client.get("last").id == run
        with ThreadPoolExecutor() as threads:
            patient = threads.submit(lambda: capped.client.get(run, wait=True))
            until(lambda: b'route="GetRun",status="429"} 1.0' not in capped.http("GET", "/metrics").body)
            assert capped.http("POST", "/api/events/followed", {}).status == 204
            assert patient.result().status is Status.SUCCEEDED
        assert all(b"event: end" in follower.read() for follower in followers)


def test_idle_connections_leave_the_server_its_descriptors(capped):
    most = 2 * LIMITS.waiting_clients + 256
    capped.client.get("last")  # its connection is kept
    server = psutil.Process(capped.process.pid)
    with ExitStack() as stack:
        for _ in range(most + 50):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", capped.port), 60))
        assert last.recv(1) == b""
        until(lambda: len(server.net_connections("tcp")) == most + 1)
        assert capped.run("EX CMWAIT\n-TYPE served").lines == ["served"]
    until(lambda: len(server.net_connections("tcp")) < 10)


def test_the_usual_limit_of_open_files_is_raised(new_project):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 1024))

    steps = "STEP a CREATE FILE 'at&NUMBER'\nSTEP b WAIT FOR FILE 'at16' STABLE 0 SECONDS"
    new_project.write({"row.fex": f"PROCESS FLOW\n{steps}\nEND\n"})
    main = "PROCESS FLOW\nSTEP a RUN row FOR EACH NUMBER FROM 1 TO 16 PARALLEL 16\nEND\n"
    done = new_project.command("run", "-c", main, preexec_fn=few_files)
    assert done.returncode == 0, done.stderr


async def test_the_queue_is_limited_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_QUEUED_MEGABYTES", 2)
    service = await Service.open(Launcher(Project(tmp_path, Config())), serving=True)
    large = api.SubmitRun(text="-UNIX sleep 600\n" + f"-* {'x' * 1000}\n" * 1100, agent="busy")
    try:
        first, _ = [await service.ask(large) for _ in range(2)]
        with pytest.raises(FexError, match="have 2 MB of text and parameters"):
            await service.ask(large)
        await service.ask(api.CancelRun(first.id))
        assert not (await service.ask(large)).status.ended
    finally:
        await service.close()
