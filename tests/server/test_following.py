"""SCHEDULE AFTER, with real servers and commands."""

from datetime import date

import pytest

from agentsrv.protocol import Status
from tests.projects import Project, until
from tests.servers import Server

NOTE_DAY = "COMMAND 'echo ' | &RUN_DAY | ' >> days'"
FILES = {"x.fex": "-SET &A = 1;\n", "y.fex": "-UNIX test ! -e broken\n"}


def follower(header, step=NOTE_DAY):
    return f"PROCESS FLOW\n  SCHEDULE AFTER {header}\n  STEP work {step}\nEND\n"


def watching(server, count=1):
    until(lambda: sum(each.watched for each in server.client.schedules()) == count)
    return server.client


def fired(client, count):
    """Wait for so many firings to have ended, and give their outcomes."""

    def ended():
        firings = client.schedules("after", history=100)[0].firings
        return len(firings) >= count and all(not x.status or x.status.ended for x in firings) and firings

    return [firing.status or firing.outcome for firing in reversed(until(ended))]


def test_it_fires_once_for_each_day_across_a_kill_and_two_servers(new_server, store_setting):
    new_server.write({**FILES, "agentsrv.toml": store_setting, "after.fex": follower("x, y ZONE 'Pacific/Auckland'")})
    alone, second = Project(new_server.root), Server(new_server.root)
    for name in "xy":
        alone.client.run(name, at="2026-03-01")  # before any server has seen the schedule
    alone.client.run("x", at="2026-03-02")
    watching(new_server.start())
    new_server.kill()
    for name, day in [("y", 4), ("x", 4), ("y", 2), ("y", 3)]:
        alone.client.run(name, at=f"2026-03-0{day}")
    until(lambda: alone.client.schedules()[0].overdue)
    alone.close()
    try:
        client = new_server.start().client
        second.start()
        assert fired(client, 2) == [Status.SUCCEEDED] * 2
        second.client.run("x", at="2026-03-02")  # its day has fired
        client.run("x", at="2026-03-05")
        new_server.write({"broken": ""})
        failed = client.run("y", at="2026-03-05")
        (new_server.root / "broken").unlink()
        second.client.resume(failed.id)
        assert fired(client, 3) == [Status.SUCCEEDED] * 3
    finally:
        second.close()
    assert new_server.read("days").split() == ["20260302", "20260304", "20260305"]
    assert [run.day for run in client.runs(procedure="after")] == [date(2026, 3, day) for day in (5, 4, 2)]


def test_it_heeds_pauses_and_holidays_and_has_its_values(new_server):
    step = "COMMAND 'echo ' | &TAG | ' >> days'"
    files = {"after.fex": follower("app/x EXCEPT closed WITH TAG = 'd' | &RUN_DAY", step), "app/x.fex": ""}
    new_server.write({**files, "closed.csv": "Day\n2026-03-02\n"})
    client = watching(new_server.start())
    client.pause_schedule("after")
    client.run("app/x", at="2026-03-01")
    client.unpause_schedule("after")
    for day in ("2026-03-02", "2026-03-03"):
        client.run("app/x", at=day)
    assert fired(client, 3) == ["paused", "holiday", Status.SUCCEEDED]
    assert new_server.read("days").split() == ["d20260303"]
    assert "AFTER APP/X" in new_server.command("schedules").stdout


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.fex": follower("x, nigthly"), "nightly.fex": ""}, "there is no procedure nigthly; did you mean nightly?"),
        ({"a.fex": follower("a")}, "SCHEDULE AFTER goes round in a circle: a after a"),
        (
            {"a.fex": follower("x, b"), "b.fex": follower("c"), "c.fex": follower("y, a"), "d.fex": follower("a")},
            "SCHEDULE AFTER goes round in a circle: a after b after c after a",
        ),
    ],
)
def test_check_and_the_listing_find_a_circle_and_an_unknown_procedure(project, files, cause):
    project.write(FILES | files)
    checked = project.command("check", "a.fex")
    assert checked.returncode == 1
    assert f"a.fex:2:3: {cause}" in checked.stdout + checked.stderr
    errors = {each.procedure: each.error for each in project.client.schedules()}
    assert (errors["a"].message, errors["a"].line, errors.get("d")) == (cause, 2, None)


def test_holidays_that_hang_hold_up_only_their_own_schedules(new_server):
    every = "PROCESS FLOW SCHEDULE '* * * * * *' EXCEPT {} STEP work {} END\n"
    files = {f"hung{n}.fex": every.format(f"slow{n}", "TYPE 'x'") for n in range(5)}
    # The readings of these wait in the profile, as they would for a database that does not answer.
    files["edasprof.prf"] = "-UNIX test ! -e hang || { touch hung.$PPID; sleep 50; }\n"
    new_server.write({**files, "hang": "", "closed.csv": "Day\n2026-03-02\n"})
    new_server.start()
    until(lambda: len(list(new_server.root.glob("hung.*"))) == 5)
    (new_server.root / "hang").unlink()
    new_server.write({"free.fex": every.format("closed", "COMMAND 'touch ran'")})
    until((new_server.root / "ran").exists)
    assert not [run for run in new_server.client.runs() if run.procedure != "free"]


def test_check_notices_a_circle_that_another_file_closes(project):
    project.write({"a.fex": follower("b"), "b.fex": follower("c"), "c.fex": "-TYPE c\n"})
    assert project.command("check").returncode == 0
    project.write({"c.fex": follower("a")})
    checked = project.command("check")
    assert (checked.stdout + checked.stderr).count("in a circle") == 3
