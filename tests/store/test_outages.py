"""The store on PostgreSQL, when connections break, the network goes silent and the server restarts."""

import os
import shutil
import socket
from contextlib import ExitStack, closing
from functools import partial

import psutil
import pytest

from agentsrv.protocol import Outcome, Status
from agentsrv.store import journal, logs, runs
from agentsrv.store.postgresql import lease
from fexlang.errors import FexError
from tests.projects import until
from tests.servers import GATE
from tests.store.conftest import Member, add_run
from tests.store.outages import OwnServer
from tests.suspended import AT_ONCE, until_suspended


@pytest.fixture(scope="module")
def own_server():
    with closing(OwnServer()) as server:
        yield server


@pytest.mark.parametrize("concurrent", [False, True])
@pytest.mark.parametrize(("words", "when"), [(b"BEGIN", "before"), (b"COMMIT\0", "before"), (b"COMMIT\0", "after")])
def test_a_write_takes_effect_once_wherever_its_connection_breaks(join, relay, words, when, concurrent):
    member, faults = join(relay.url), [when] * 2
    relay.fault = lambda message: faults.pop() if faults and words in message else None
    assert [member.write(add_run, concurrent=concurrent, new_runs=1) for _ in range(2)] == member.run_ids()
    assert not faults and not member.told.is_set()


def test_a_concurrent_commit_that_arrives_after_its_connection_broke_is_not_repeated(join, relay):
    member, faults = join(relay.url), ["late"]
    relay.fault = lambda message: faults.pop() if faults and b"COMMIT\0" in message else None
    assert [member.write(add_run, concurrent=True, new_runs=1)] == member.run_ids() == [1]
    assert not faults


def test_a_commit_that_cannot_be_looked_into_says_so(join, relay, store_url):
    def then_nothing(message):
        if b"COMMIT\0" in message:
            relay.fault = lambda _: "before"
            return "after"
        return None

    member, other = join(relay.url, 2), join(store_url)
    relay.fault = then_nothing
    with pytest.raises(FexError, match="may have taken effect"):
        member.write(add_run)
    assert member.told.is_set() and until(other.run_ids) == [1]


@pytest.mark.parametrize("concurrent", [False, True])
def test_a_group_of_writes_takes_two_round_trips_at_most(join, relay, concurrent):
    def rows(transaction):
        for number in range(20):
            run = add_run(transaction)
            logs.append(transaction, run, run, "output", ["x"])
            runs.end(transaction, run, Outcome(Status.SUCCEEDED), 1)
            journal.record(transaction, 1, f"rows[{number}]", b"x")

    member, messages = join(relay.url), []
    until(lambda: member.store.read(lease.connected))
    relay.fault = messages.append
    member.write(rows, sync=False, concurrent=concurrent, new_runs=20)
    assert len([each for each in messages if each.startswith(b"Q")]) <= 2 and len(member.run_ids()) == 20


def test_broken_connections_alone_make_nobody_dead(join, relay, store_url):
    member, other = join(relay.url), join(store_url)
    for number in range(1, 4):
        relay.cut()
        assert not other.sees_dead(member)
        assert member.write(add_run) == number


def test_one_that_is_cut_off_is_told_before_others_take_it_for_dead(join, relay, store_url):
    member, other = join(relay.url, 2), join(store_url)
    member.write(partial(add_run, owner=member.owner))
    relay.flowing.clear()
    relay.cut()
    until(lambda: other.sees_dead(member))
    assert member.told.is_set() and other.write(runs.recover)
    relay.flowing.set()
    with pytest.raises(FexError, match="lost touch"):
        member.write(add_run)
    member.lease.regain(lambda _: None)
    assert until(lambda: not other.sees_dead(member)) and member.write(add_run) == 2


def test_a_silent_network_holds_no_write_for_ever(join, relay):
    member = join(relay.url, 1)
    relay.flowing.clear()
    with pytest.raises(FexError):
        member.write(add_run)
    assert member.told.is_set()


def test_a_killed_supervisor_is_dead_at_once_on_its_own_host_only(join, store_url, monkeypatch):
    member, other = join(store_url), join(store_url)
    os.close(member.presence.descriptor)
    member.presence.descriptor = -1
    assert other.sees_dead(member)
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
    assert not other.sees_dead(member)
    member.lease.close()
    assert other.sees_dead(member)


def test_a_copy_of_the_folder_cannot_take_the_original_for_dead(
    join, store_url, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setattr("agentsrv.store.postgresql.sharing._PATIENCE_SECONDS", 0)
    member = join(store_url)
    until(lambda: member.store.read(lease.connected))
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    with ExitStack() as stack, pytest.raises(FexError, match="copy of the folder, which needs a store of its own"):
        Member(stack, copy, store_url)
    assert member.write(add_run) == 1


def test_a_cut_off_server_kills_its_work_keeps_its_queue_and_carries_on(new_server, relay):
    server = new_server
    server.write({"agentsrv.toml": f'[store]\nurl = "{relay.url}"\nlease_seconds = 4\n{AT_ONCE}maximum = 1\n'})
    client = server.start().client
    suspended = client.run(text="PROCESS FLOW\nSTEP a WAIT FOR EVENT 'go'\nEND\n-TYPE woken", wait=False)
    until_suspended(server, suspended.id)
    working = client.run(text="-UNIX echo $$ > new; mv new pid; exec sleep 600", wait=False)
    queued = client.run(text="-TYPE later", wait=False)
    until((server.root / "pid").exists)
    relay.flowing.clear()
    until(lambda: not psutil.pid_exists(int(server.read("pid"))))
    relay.flowing.set()
    until(lambda: "could not be reached" in server.log)
    ended = client.get(working.id, wait=True)
    assert ended.status is Status.INTERRUPTED and "lost touch with the store" in ended.error.message
    assert client.get(queued.id, wait=True).output == ["later"]
    client.raise_event("go")
    assert client.get(suspended.id, wait=True).output == ["woken"]
    assert "Traceback" not in server.log


def test_a_run_outlasts_a_restart_of_the_database(new_project, own_server):
    project = new_project
    project.write({"agentsrv.toml": f'[store]\nurl = "{own_server.url}"\nlease_seconds = 120\n'})
    run = project.client.run(text=f"-TYPE before\n{GATE}-UNIX touch passed\n-RUN\n-TYPE after", wait=False)
    until((project.root / "started").exists)
    own_server.stop("fast")
    project.write({"go": ""})
    until((project.root / "passed").exists)
    own_server.start()
    ended = project.client.get(run.id, wait=True)
    assert (ended.status, ended.output) == (Status.SUCCEEDED, ["before", "after"])
    assert project.client.get(run.id) == ended and project.run("-TYPE next").lines == ["next"]


def test_a_supervisor_never_builds_on_commits_that_a_crash_has_undone(join, own_server):
    member = join(own_server.url, 120)
    durable, hasty = member.write(add_run), member.write(add_run, sync=False)
    own_server.stop("immediate")
    own_server.start()
    assert durable in member.run_ids()
    if hasty in member.run_ids():
        assert member.write(add_run) > hasty  # the server happened to write it in time
    else:
        with pytest.raises(FexError, match="lost touch"):
            member.write(add_run)
        assert member.told.is_set()
