"""A run's day, and what its record tells of what it was given."""

import json
import sqlite3
from contextlib import closing
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from agentsrv.protocol import Status
from agentsrv.store.given_values import LONGEST_VALUE
from fexlang.errors import FexError
from tests.projects import until
from tests.servers import GATE

SHOW = "-TYPE &RUN_DAY\n"


def flow(*schedules):
    return "PROCESS FLOW\n" + "".join(f"SCHEDULE {each}\n" for each in schedules) + "STEP a RUN show\nEND\n"


@pytest.mark.parametrize(
    ("schedules", "at", "meant"),
    [
        (["'30 2 * * *' ZONE 'Asia/Tokyo'"], "2031-03-07", "2031-03-07T02:30+09:00"),
        (["'30 2 * * *' ZONE 'Asia/Tokyo'"], "20310307", "2031-03-07T02:30+09:00"),
        (["'30 2 * * *' ZONE 'Asia/Tokyo'"], "2031-03-07 00:10", "2031-03-07T00:10+09:00"),
        (["'30 2 * * *' ZONE 'Asia/Tokyo'"], "2031-03-06T20:00Z", "2031-03-07T05:00+09:00"),
        (["'30 2 * * SUN' ZONE 'Asia/Tokyo'"], "2031-03-07", "2031-03-07T00:00+09:00"),
        (["'30 2,9 * * *' ZONE 'Asia/Tokyo'"], "2031-03-07", "2031-03-07T00:00+09:00"),
        (["'0 1 * * *' ZONE 'UTC'", "'0 23 * * *' ZONE 'America/Lima'"], "2031-03-07 23:00", "2031-03-07T23:00-05:00"),
        (["'30 2 * * *' ZONE 'Europe/Paris'"], "2027-03-28 02:30", "2027-03-28T03:00+02:00"),
        (["'30 2 * * *' ZONE 'Europe/Paris'"], "2027-10-31", "2027-10-31T02:30+02:00"),
    ],
)
def test_at_sets_the_time_and_the_day_of_the_whole_tree(project, schedules, at, meant):
    project.write({"show.fex": SHOW})
    ran, meant = project.run(flow(*schedules), at=at), datetime.fromisoformat(meant)
    assert ran.lines == [f"{meant:%Y%m%d}"]
    for run in (ran.run, *project.client.runs(parent=ran.run.id)):
        assert (run.day, run.run_time) == (meant.date(), meant)


def test_a_run_by_hand_has_the_day_of_its_schedules_zone(project):
    project.write({"show.fex": SHOW})
    for zone in ("Pacific/Kiritimati", "Etc/GMT+12"):  # they are never in the same day
        run = project.run(flow(f"'0 1 * * *' ZONE '{zone}'")).run
        assert run.day == run.run_time.astimezone(ZoneInfo(zone)).date()


@pytest.mark.parametrize("at", ["2031-02-30", "yesterday", "2031-03", "0001-01-01", "2031-03-07 25:00", "2031-W10-5"])
def test_a_bad_time_is_refused(project, at):
    with pytest.raises(FexError, match="is not a day or a time"):
        project.run(SHOW, at=at)


def test_no_parameter_sets_the_day(project):
    project.write({"show.fex": SHOW})
    with pytest.raises(FexError, match="a parameter cannot set &RUN_TIME"):
        project.run(SHOW, {"run_time": "2031-03-07"})
    for text in (
        "PROCESS FLOW\nSTEP a RUN show WITH RUN_DAY = 20310307\nEND\n",
        "EX CMASAP REQ_NAME=show, CM_ASYNC=OFF, PARMS='RUN_DAY=20310307'\n",
        "EX show RUN_DAY=20310307\n",
    ):
        assert "a parameter cannot set &RUN_DAY" in project.run(text).stderr


def test_a_default_does_not_hide_the_day(project):
    assert project.run("-DEFAULT &RUN_DAY = 19990101\n" + SHOW, at="2031-03-07").lines == ["20310307"]


def test_the_record_has_parameters_and_rows_and_a_resume_keeps_the_day(new_server, store_setting):
    long = "x" * 5000
    new_server.write(
        {
            "agentsrv.toml": store_setting,
            "prod.prf": "",
            "rows.csv": f"CITY,NOTE\nOslo,{long}\n",
            "row.fex": GATE + "-UNIX test -e mended\n",
            "main.fex": "PROCESS FLOW\nSTEP a RUN row WITH N = &N + 1 FOR EACH ROW IN rows\nEND\n",
        }
    )
    client = new_server.start().client
    top = client.run("main", {"N": 1, "&&G": "a b"}, profile="prod", at=date(2031, 3, 7), wait=False)
    assert (top.day, top.profile, top.parameters) == (date(2031, 3, 7), "prod", {"N": "1", "&&G": "a b"})
    row = until(lambda: next(client.runs(parent=top.id), None))
    assert (row.parameters, row.values) == ({"N": "2"}, {"CITY": "Oslo", "NOTE": long[:LONGEST_VALUE] + "..."})
    new_server.write({"go": ""})
    assert client.get(top.id, wait=True).status is Status.FAILED
    client.run(text=SHOW)
    new_server.write({"mended": ""})
    resumed = client.resume(top.id)
    assert (resumed.day, resumed.run_time, resumed.parameters) == (top.day, top.run_time, top.parameters)
    assert [run.id for run in client.runs(day="20310307")] == [resumed.id, top.id]
    assert len(list(client.runs(day=top.day, all=True))) == 4
    listed = json.loads(new_server.command("runs", "--day", "2031-03-07", "--status", "failed", "--json").stdout)
    assert [(run["id"], run["day"]) for run in listed] == [(top.id, "2031-03-07")]
    assert "N=1 &&G='a b'" in new_server.command("show", str(top.id)).stdout


def test_no_password_is_stored_even_of_a_run_that_never_starts(new_server):
    connect = "ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'postgresql://127.0.0.1:1/dw'/etl,&WORD\n"
    new_server.write(
        {
            "agentsrv.toml": "[agents]\nmaximum = 1\n",
            "rows.csv": "CITY,WORD\nOslo,first-hidden\nRome,second-hidden\n",
            "row.fex": "-TYPE &CITY\n" + GATE + connect,
            "main.fex": "PROCESS FLOW\nSTEP a RUN row FOR EACH ROW IN rows PARALLEL 2\nEND\n",
        }
    )
    client = new_server.start().client
    top = client.run("main", wait=False)
    until(lambda: (new_server.root / "started").exists())
    queued = client.run("row", {"CITY": "Bern", "WORD": "third-hidden"}, wait=False)
    with closing(sqlite3.connect(new_server.root / ".agentsrv/store.db")) as store:
        assert "hidden" not in str(store.execute("SELECT * FROM runs").fetchall())
    new_server.write({"go": ""})
    assert client.get(queued.id, wait=True).parameters == {"CITY": "Bern", "WORD": "****"}
    client.get(top.id, wait=True)
    assert list(client.runs(parent=top.id))[-1].values == {"CITY": "Oslo", "WORD": "****"}


def test_a_value_that_later_turns_out_to_be_a_password_is_masked(project):
    project.write({"quiet.fex": "-SET &X = &ITEM;\n", "word.txt": "late-hidden\n"})
    ran = project.run(
        "PROCESS FLOW\nSTEP a RUN quiet FOR EACH ITEM IN &LIST\nEND\n"
        "FILEDEF word DISK word.txt\n-RUN\n-READ word &DB_PASSWORD.A11.\n",
        {"LIST": "late-hidden,plain"},
    )
    assert ran.run.parameters == {"LIST": "****,plain"}
    assert [run.values for run in project.client.runs(parent=ran.run.id)] == [{"ITEM": "plain"}, {"ITEM": "****"}]


@pytest.mark.parametrize("action", ["RUN fails", "COMMAND 'exit 1'"])
def test_a_failed_row_is_named_without_its_password(project, action):
    project.write({"users.csv": "NAME,PASSWORD\nbob,Badger-4410\n", "fails.fex": "-QUIT FOCUS 3\n"})
    ran = project.run(f"PROCESS FLOW\nSTEP each {action} FOR EACH ROW IN users\nEND\n")
    assert "(NAME=bob, PASSWORD=****)" in ran.run.error.message and "Badger" not in ran.stderr
