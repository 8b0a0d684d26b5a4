"""Backfills, with real servers and commands."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from functools import partial
from signal import SIGINT

import pytest

from agentsrv.project.folder import Project
from agentsrv.protocol import Status
from agentsrv.store import retention
from agentsrv.store.opening import open_store
from fexlang.errors import FexError
from tests.projects import until
from tests.servers import Server

DAILY = "'30 2 * * *' ZONE 'UTC'"
NOTE = "-UNIX echo &RUN_DAY >> days\n"
HOLD_UP = "-UNIX test &RUN_DAY != 20260303 || { touch started; until test -e go; do sleep 0.02; done; }\n"


def flow(*schedules, steps="STEP a RUN note"):
    return "PROCESS FLOW\n" + "".join(f"SCHEDULE {each}\n" for each in schedules) + f"{steps}\nEND\n"


def days(*numbers):
    return [f"202603{number:02}" for number in numbers]


@pytest.mark.parametrize(
    ("schedules", "first", "last", "times"),
    [
        (["'30 2 * * *' ZONE 'Europe/Paris'"], "03-28", "03-30", "28T02:30+01 29T03:00+02 30T02:30+02"),
        (["'30 2 * * *' ZONE 'Europe/Paris'"], "10-24", "10-26", "24T02:30+02 25T02:30+02 26T02:30+01"),
        (["'0 0 * * *' ZONE 'America/Havana'"], "03-08", "03-09", "08T01:00-04 09T00:00-04"),
        (["'0 23 * * MON-FRI' ZONE 'America/Lima' EXCEPT closed"], "03-06", "03-10", "06T23:00-05 10T23:00-05"),
        (["'0 9 * * *' ZONE 'UTC' FROM '2026-03-02'", DAILY], "03-01", "03-02", "01T02:30+00 02T02:30+00 02T09:00+00"),
        (["AFTER note ZONE 'Asia/Tokyo' EXCEPT closed"], "03-08", "03-10", "08T00:00+09 10T00:00+09"),
        (["AT START ZONE 'Asia/Tokyo'"], "03-08", "03-08", "08T00:00+09"),
    ],
)
def test_the_times_are_those_at_which_it_was_due(project, schedules, first, last, times):
    project.write({"due.fex": flow(*schedules), "note.fex": NOTE, "closed.csv": "Day\n2026-03-09\n"})
    found = project.client.backfill("due", f"2026-{first}", f"2026-{last}", dry_run=True).times
    assert [f"{each.time:%dT%H:%M%z}"[:-2] for each in found] == times.split()
    assert [each.day for each in found] == [each.time.date() for each in found]


def test_a_day_across_a_change_of_clocks_runs_each_hour_once(new_project, store_setting):
    hourly = flow("'0 * * * *' ZONE 'Europe/Paris'", steps="STEP a TYPE &RUN_DAY")
    new_project.write({"agentsrv.toml": store_setting, "hourly.fex": hourly})
    client = new_project.client
    assert client.backfill("hourly", "2026-10-25", "2026-10-25", parallel=2).status == "succeeded"
    assert {each.action for each in client.backfill("hourly", "2026-10-25", "2026-10-25").times} == {"pass"}
    ran = list(client.runs(day="2026-10-25"))
    assert len(ran) == len({run.run_time for run in ran}) == 25
    assert {line for run in ran for line in run.output} == {"20261025"}


def test_it_stops_at_a_failure_and_goes_on_by_resuming_it(project):
    steps = "STEP a RUN note\nSTEP b COMMAND 'test -e mended -o 20260303 != ' | &RUN_DAY AFTER a"
    project.write({"stops.fex": flow(DAILY, steps=steps), "note.fex": NOTE + "-TYPE for &RUN_DAY\n"})
    backfill = partial(project.command, "backfill", "stops", "--from", "2026-03-01", "--to", "20260304")
    project.client.run("stops", at="2026-03-01")
    stopped = backfill()
    assert (stopped.returncode, stopped.stdout) == (1, "for 20260302\nfor 20260303\n")
    assert "4 times: 1 had succeeded before, 1 succeeded, 1 failed, 1 still to run" in stopped.stderr
    assert [line.split()[1] for line in backfill("--dry-run").stdout.splitlines()] == ["2026-03-03", "2026-03-04"]
    project.write({"mended": ""})
    assert backfill().returncode == 0
    assert project.read("days").split() == days(1, 2, 3, 4)
    assert project.client.backfill("stops", date(2026, 3, 2), date(2026, 3, 3), again=True).status == "succeeded"
    assert project.read("days").split() == days(1, 2, 3, 4, 2, 3)


def test_schedules_that_are_due_together_each_run_with_their_own_values(project):
    project.write({"both.fex": flow(f"{DAILY} WITH R = 'a'", f"{DAILY} WITH R = 'b'", steps="STEP a TYPE &R")})
    project.client.run("both", {"R": "c"}, at="2026-03-01")
    done = project.client.backfill("both", "2026-03-01", "2026-03-01")
    assert [project.client.get(each.run).parameters for each in done.times] == [{"R": "a"}, {"R": "b"}]


def test_each_day_runs_once_across_a_kill_and_two_servers(new_server, store_setting):
    steps = "STEP a RUN note\nSTEP b RUN slow AFTER a"
    files = {"night.fex": flow(DAILY, steps=steps), "note.fex": NOTE, "slow.fex": HOLD_UP}
    new_server.write({"agentsrv.toml": store_setting, **files})
    body = {"procedure": "night", "first": "2026-03-01", "last": "2026-03-09"}
    assert new_server.start().http("POST", "/api/backfills", body).json["status"] == "running"
    until((new_server.root / "started").exists)
    new_server.kill()
    new_server.write({"go": ""})
    second = Server(new_server.root)
    try:
        clients = [new_server.start().client, second.start().client]
        with ThreadPoolExecutor() as threads:
            done = list(threads.map(lambda client: client.backfill(**body, parallel=3), clients * 2))
    finally:
        second.close()
    assert {each.status for each in done} == {"succeeded"}
    assert len({tuple(time.run for time in each.times) for each in done}) == 1
    assert sorted(new_server.read("days").split()) == days(*range(1, 10))
    statuses = [run.status for run in new_server.client.runs()]
    assert sorted(statuses) == [Status.INTERRUPTED, *[Status.SUCCEEDED] * 9]


def test_ctrl_c_cancels_its_own_run_and_not_one_that_it_waits_for(server):
    server.write({"held.fex": NOTE + HOLD_UP})
    command = server.spawn("backfill", "held", "--from", "2026-03-02", "--to", "2026-03-04")
    until((server.root / "started").exists)
    other = server.client.backfill("held", "2026-03-02", "2026-03-04", wait=False)
    assert [each.action for each in other.times] == ["pass", "wait", "run"]
    assert server.client.cancel_backfill(other.id).status == "cancelled"
    assert not server.client.get("last").status.ended
    command.send_signal(SIGINT)
    assert "1 succeeded, 1 cancelled, 1 still to run" in command.communicate(timeout=60)[1]
    assert (command.returncode, server.read("days").split()) == (130, days(2, 3))


def test_days_whose_history_is_pruned_are_refused(new_project, store_setting):
    new_project.write({"agentsrv.toml": store_setting, "note.fex": NOTE})
    new_project.client.backfill("note", "2026-03-02", "2026-03-03")
    new_project.close()
    store = open_store(Project.open(new_project.root))
    store.write(partial(retention.remove, retention.Batch(time.time())))
    store.close()
    backfill = partial(new_project.client.backfill, "note", last="2026-03-04")
    with pytest.raises(FexError, match="note for 2 days from 2026-03-02 to 2026-03-03 has been pruned"):
        backfill("2026-03-01")
    assert backfill("2026-03-04").status == backfill("2026-03-03", again=True).status == "succeeded"
    assert new_project.read("days").split() == days(2, 3, 4, 3, 4)


@pytest.mark.parametrize(
    ("name", "first", "last", "cause"),
    [
        ("often", "2026-02-30", "2026-03-01", "'2026-02-30' is not a day"),
        ("often", "2026-03-01 02:30", "2026-03-01", "give a day without a time"),
        ("often", "2026-03-02", "2026-03-01", "comes before the first"),
        ("often", "1900-01-01", "2999-12-31", "10,000 times at most"),
        ("broken", "2026-03-01", "2026-03-01", "is no cron expression"),
        ("oftne", "2026-03-01", "2026-03-01", "did you mean often"),
    ],
)
def test_a_bad_request_is_refused(project, name, first, last, cause):
    project.write({"often.fex": flow("'* * * * * *'"), "broken.fex": flow("'61 * * * *'")})
    with pytest.raises(FexError, match=cause):
        project.client.backfill(name, first, last)


def test_times_that_are_still_to_come_are_left_to_the_scheduler(project):
    project.write({"soon.fex": flow("'0 0 * * *' ZONE 'UTC'")})
    first = datetime.now(UTC).date() - timedelta(1)
    found = project.client.backfill("soon", first, first + timedelta(9), dry_run=True).times
    assert (found[0].day, found[-1].day) == (first, datetime.now(UTC).date())
    with pytest.raises(FexError, match="still to come"):
        project.client.backfill("soon", first + timedelta(5), first + timedelta(9))


def test_a_server_that_is_stopped_leaves_the_rest_for_the_next_backfill(new_server):
    new_server.write({"agentsrv.toml": "[agents]\nmaximum = 1\n", "held.fex": NOTE + HOLD_UP})
    new_server.start().client.backfill("held", "2026-03-03", "2026-03-06", parallel=2, wait=False)
    until((new_server.root / "started").exists)
    new_server.close()
    assert "Traceback" not in new_server.log
    new_server.write({"go": ""})
    alone = new_server.command("backfill", "held", "--from", "20260303", "--to", "20260306", env={"AGENTSRV_URL": ""})
    assert "run 2, for 2026-03-04, is queued and waits for a server" in alone.stderr
    assert new_server.start().client.backfill("held", "2026-03-03", "2026-03-06").status == "succeeded"
    assert sorted(set(new_server.read("days").split())) == days(3, 4, 5, 6)
    assert sum(run.status is Status.SUCCEEDED for run in new_server.client.runs()) == 4
