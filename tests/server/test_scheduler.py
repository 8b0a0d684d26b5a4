"""The scheduler on a clock that the tests set, with the real store and real workers."""

import asyncio
import json
import os
from datetime import datetime

import pytest
import pytest_asyncio

from agentsrv import api
from agentsrv.project.folder import Project as Folder
from agentsrv.server import scheduler as scheduling
from agentsrv.service import schedule_files
from agentsrv.service.schedules import Schedules
from agentsrv.service.service import Service
from agentsrv.store import schedules as stored
from agentsrv.supervisor.launcher import Launcher
from fexlang.errors import Code, FexError
from tests.projects import Project, until
from tests.servers import Server

in_module_loop = pytest.mark.asyncio(loop_scope="module")
DAILY = "'30 2 * * *' ZONE 'UTC'"


def flow(header, step="TYPE &RUN_TIME"):
    return f"PROCESS FLOW\n  SCHEDULE {header}\n  STEP work {step}\nEND\n"


def run_time(text):
    return datetime.fromisoformat(text + "Z").astimezone().replace(tzinfo=None).isoformat()


class Site(Project):
    def __init__(self, root, service, first_run=0):
        super().__init__(root)
        self.service, self.first_run = service, first_run
        self.now = 0.0
        self.catalogue = Schedules(service.supervisor, lambda: self.now)

    def set(self, text):
        self.now = datetime.fromisoformat(text + "Z").timestamp()

    async def start(self, text):
        self.set(text)
        self.scheduler = scheduling.Scheduler(self.catalogue)
        await self.at(text)

    async def at(self, *texts, wait=True):
        for text in texts:
            self.set(text)
            await self.scheduler.tick()
            tasks = [*self.scheduler.working.values(), *self.scheduler.alerts.judging.values()]
            await asyncio.gather(*tasks, return_exceptions=True)
            for run in list(self.service.supervisor.live) if wait else ():
                await self.service.ask(api.GetRun(run, wait=True))

    async def runs(self):
        page = await self.service.ask(api.ListRuns(limit=1000))
        return [run for run in reversed(page.runs) if run.id > self.first_run]

    async def output(self):
        return [line for run in await self.runs() for line in run.output]

    async def listed(self):
        return await self.catalogue.listing(api.ListSchedules(history=100))

    async def fates(self):
        return [(x.outcome, x.status or x.times) for each in await self.listed() for x in reversed(each.firings)]


async def open_service(root, **options):
    return await Service.open(Launcher(Folder.open(root)), serving=True, **options)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def _service(tmp_path_factory):
    service = await open_service(tmp_path_factory.mktemp("scheduled"))
    yield service
    await service.close()


@pytest_asyncio.fixture(loop_scope="module")
async def site(_service):
    keys = list(await _service.supervisor.read(stored.progress))
    await _service.supervisor.writer.commit(lambda transaction: stored.forget(transaction, keys))
    newest = (await _service.ask(api.ListRuns(limit=1))).runs
    site = Site(_service.project.root, _service, newest[0].id if newest else 0)
    site.empty()
    return site


@in_module_loop
async def test_it_fires_once_when_due_with_its_values_and_not_again_after_a_restart(site):
    header = f"{DAILY} WITH region = 'n' | 'orth', &&DAY = EDIT(&RUN_TIME, '9999')"
    site.write({"app/load.fex": "-DEFAULT &REGION = 'none'\n" + flow(header, "TYPE '&REGION &&DAY &RUN_TIME'")})
    await site.start("2031-05-01T02:00")
    await site.at("2031-05-01T02:29:59")
    assert not await site.runs()
    await site.at("2031-05-01T02:30:01", "2031-05-01T02:30:02")
    await site.start("2031-05-01T02:30:03")
    await site.at("2031-05-01T01:00", "2031-05-01T02:30")  # someone set the clock back
    assert await site.output() == [f"north 2031 {run_time('2031-05-01T02:30')}"]
    assert (await site.runs())[0].procedure == "app/load"


@in_module_loop
@pytest.mark.parametrize(("day", "due"), [("2027-03-28", "01:00"), ("2027-10-31", "00:30")])
async def test_it_fires_once_on_the_days_that_the_clocks_change(site, day, due):
    site.write({"load.fex": flow("'30 2 * * *' ZONE 'Europe/Paris'")})
    await site.start(f"{day}T00:00")
    assert (await site.listed())[0].next[0].timestamp() == datetime.fromisoformat(f"{day}T{due}Z").timestamp()
    for time in ("00:30", "01:00", "01:10", "01:30", "02:00", "02:30"):
        await site.start(f"{day}T{time}")
    assert await site.output() == [run_time(f"{day}T{due}")]


@in_module_loop
async def test_a_firing_that_was_backfilled_is_not_caught_up_again(site):
    site.write({"behind.fex": flow(f"{DAILY} CATCH UP", "TYPE &RUN_DAY")})
    await site.start("2026-05-01T00:00")
    await site.service.ask(api.StartBackfill("behind", "2026-05-02", "2026-05-02", wait=True))
    await site.start("2026-05-03T12:00")
    assert await site.output() == ["20260502", "20260501", "20260503"]
    assert await site.fates() == [("caught up", "succeeded")] * 3


@in_module_loop
async def test_missed_firings_are_recorded_and_a_short_restart_misses_none(site):
    site.write({"load.fex": flow(DAILY)})
    await site.start("2031-05-01T00:00")
    site.set("2031-05-04T02:30:20")
    assert (await site.listed())[0].overdue.day == 1
    await site.start("2031-05-04T02:30:20")
    assert await site.fates() == [("missed", 3), ("started", "succeeded")]


@in_module_loop
async def test_catch_up_runs_the_latest_missed_ones_in_turn(site, monkeypatch):
    monkeypatch.setattr(scheduling, "MOST_CAUGHT_UP", 3)
    monkeypatch.setattr(scheduling, "_MOST_AT_ONCE", 5)
    site.write({"load.fex": flow(f"{DAILY} CATCH UP")})
    await site.start("2031-05-01T00:00")
    await site.start("2031-05-20T02:30")
    assert await site.output() == [run_time(f"2031-05-{day}T02:30") for day in (18, 19, 20)]
    assert await site.fates() == [("missed", 17), *[("caught up", "succeeded")] * 2, ("started", "succeeded")]
    first, second, third = await site.runs()
    assert first.ended <= second.submitted and second.ended <= third.submitted


@in_module_loop
async def test_a_refused_firing_is_recorded(site):
    site.write({"load.fex": flow(f"{DAILY} SINGLE INSTANCE", "WAIT 1 HOUR")})
    await site.start("2031-05-01T00:00")
    await site.at("2031-05-01T02:30", "2031-05-02T02:30", wait=False)
    first, second = await site.runs()
    await site.service.ask(api.GetRun(second.id, wait=True))
    await site.service.ask(api.CancelRun(first.id))
    assert await site.fates() == [("started", "cancelled"), ("started", "refused")]


@in_module_loop
@pytest.mark.parametrize(
    "files",
    [
        {"app/closed.csv": "Name,Day\nMay Day,2031-05-01\nNone,\n"},
        {"app/closed.csv": "Day\n20310501\n"},
        {
            "app/closed.mas": "FILE=closed, SUFFIX=FIX, DATASET=days.txt, $\nSEGMENT=s, $\nFIELD=D, D, DMYY, A8DMYY, $",
            "app/days.txt": "01052031\n",
        },
    ],
)
async def test_a_holiday_in_the_schedules_zone_is_skipped_and_not_listed(site, files):
    site.write({"app/load.fex": flow("'0 8 * * *' ZONE 'Asia/Tokyo' EXCEPT closed"), **files})
    await site.start("2031-04-30T12:00")
    [listed] = await site.listed()
    assert (listed.error, [moment.day for moment in listed.next]) == (None, [2, 3, 4, 5, 6])
    await site.at("2031-04-30T23:00", "2031-05-01T23:00")
    assert await site.fates() == [("holiday", 1), ("started", "succeeded")]


@in_module_loop
async def test_holidays_may_be_in_a_table(site):
    site.write({"load.fex": flow(f"{DAILY} EXCEPT closed IN local")})
    await site.service.ask(
        api.SubmitRun(text="SQL IN local CREATE TABLE closed AS SELECT '2031-05-02' d; END", wait=True)
    )
    await site.start("2031-05-01T00:00")
    [listed] = await site.listed()
    assert (listed.error, [moment.day for moment in listed.next]) == (None, [1, 3, 4, 5, 6])


@in_module_loop
async def test_holidays_that_cannot_be_read_give_a_failed_run_that_can_be_resumed(site):
    header = f"{DAILY} EXCEPT closed WITH N = 7"
    site.write({"load.fex": flow(header, "TYPE '&N &RUN_TIME'"), "closed.csv": "Day\n2031-05-09\nsoon\n"})
    await site.start("2031-05-01T00:00")
    await site.at("2031-05-01T02:30")
    [run], [listed] = await site.runs(), await site.listed()
    assert (run.status, run.output, run.error.file, run.error.line) == ("failed", [], "load.fex", 2)
    assert "'soon' in row 2 of closed" in run.error.message and listed.error == run.error and not listed.next
    resumed = await site.service.ask(api.ResumeRun(run.id, wait=True))
    assert resumed.output == [f"7 {run_time('2031-05-01T02:30')}"]


@in_module_loop
async def test_a_wrong_or_misspelt_value_fails_the_run(site):
    site.write({"a.fex": flow(f"{DAILY} WITH N = &UNSET"), "b.fex": flow(f"{DAILY} WITH REGON = 1", "TYPE &REGION")})
    await site.start("2031-05-01T00:00")
    await site.at("2031-05-01T02:30")
    errors = {run.procedure: run.error for run in await site.runs()}
    assert (errors["a"].line, errors["a"].message) == (2, "&UNSET has no value")
    assert "did you mean &REGION" in errors["b"].message


@in_module_loop
async def test_what_is_broken_stops_no_other_and_fails_aloud_when_due(site):
    site.write({"bad.fex": flow("'99 * * * *'"), "good.fex": flow(DAILY), "later.fex": flow(DAILY)})
    site.write({"plain.fex": "-* SCHEDULE 'x'\nPROCESS FLOW\n nonsense\nEND"})
    (site.root / "latin.fex").write_bytes(flow(DAILY).encode() + b"-* \xe9")
    os.mkfifo(site.root / "pipe.fex")
    await site.start("2031-05-01T00:00")
    site.write({"later.fex": flow(DAILY, "TIPE 1")})
    await site.at("2031-05-01T02:30")
    assert [(x.procedure, x.error and x.error.line, [f.status for f in x.firings]) for x in await site.listed()] == [
        ("bad", 2, []),
        ("good", None, ["succeeded"]),
        ("later", 3, ["failed"]),
        ("latin", 5, []),
    ]


@in_module_loop
@pytest.mark.parametrize(("word", "slip", "line"), [("SCHEDULE", "SKEDULE", 2), ("PROCESS", "PROCES", 2)])
async def test_a_slip_does_not_remove_a_schedule_in_silence(site, word, slip, line):
    site.write({"load.fex": flow(DAILY)})
    await site.start("2031-05-01T00:00")
    site.write({"load.fex": flow(DAILY).replace(word, slip)})
    await site.at("2031-05-01T01:00", "2031-05-01T02:30")
    assert [(run.status, run.error.line) for run in await site.runs()] == [("failed", line)]


@in_module_loop
async def test_files_are_followed_and_parsed_only_when_they_change(site, monkeypatch):
    parsed, read = [], schedule_files._read
    monkeypatch.setattr(schedule_files, "_read", lambda *given: parsed.append(given[1]) or read(*given))
    await site.start("2031-05-01T00:00")
    site.write({"a.fex": flow(DAILY), "b.fex": flow(f"{DAILY} CATCH UP")})
    await site.at("2031-05-01T01:00", "2031-05-01T01:01")
    site.write({"a.fex": flow("'30 3 * * *' ZONE 'UTC'")})
    (site.root / "b.fex").unlink()
    await site.at("2031-05-01T01:02", "2031-05-01T02:30", "2031-05-01T03:30")
    assert sorted(parsed) == ["a.fex", "a.fex", "b.fex"]
    site.write({"b.fex": flow(f"{DAILY} CATCH UP")})
    await site.at("2031-05-01T04:00")
    assert await site.output() == [run_time("2031-05-01T03:30")]


@in_module_loop
async def test_two_schedules_with_one_time_both_fire(site):
    site.write({"load.fex": flow(f"{DAILY} WITH N = 1 SCHEDULE {DAILY} WITH N = 2", "TYPE &N")})
    await site.start("2031-05-01T00:00")
    await site.at("2031-05-01T02:30")
    assert sorted(await site.output()) == ["1", "2"]


@in_module_loop
async def test_a_pause_holds_without_a_server_and_is_not_caught_up(site):
    site.write({"app/resting.fex": flow(f"{DAILY} CATCH UP")})
    await site.start("2031-05-01T00:00")
    site.set("2031-05-01T12:00")
    await site.catalogue.pause(api.PauseSchedule("RESTING"))
    await site.start("2031-05-02T02:30")
    assert (await site.listed())[0].paused and not await site.runs()
    site.set("2031-05-03T12:00")
    await site.catalogue.pause(api.UnpauseSchedule("app/resting.fex"))
    await site.start("2031-05-04T02:30")
    assert await site.fates() == [("caught up", "succeeded"), ("paused", 2), ("started", "succeeded")]
    with pytest.raises(FexError, match="did you mean app/resting"):
        await site.catalogue.pause(api.PauseSchedule("app/restin"))


@in_module_loop
async def test_a_firing_and_its_run_are_stored_together_or_not_at_all(site, monkeypatch):
    def claim_then_fail(*arguments, claim=stored.claim):
        claim(*arguments)
        raise FexError(Code.STORE_ERROR, "the disk is full")

    site.write({"load.fex": flow(DAILY)})
    await site.start("2031-05-01T00:00")
    with monkeypatch.context() as patch:
        patch.setattr(stored, "claim", claim_then_fail)
        await site.at("2031-05-01T02:30")
    assert not await site.runs() and not await site.fates()
    await site.at("2031-05-01T02:30:01")
    assert await site.fates() == [("started", "succeeded")]


@in_module_loop
async def test_two_schedulers_race_for_each_firing_and_use_their_profile(site):
    header = f"{DAILY} EXCEPT closed WITH P = &&PLACE"
    profile = "-SET &&PLACE = 'prod';\nFILEDEF closed DISK days.csv"
    site.write({"load.fex": flow(header, "TYPE &P"), "prod.prf": profile, "days.csv": "Day\n2031-05-02\n"})
    pair = [Site(site.root, await open_service(site.root, profile="prod")) for _ in range(2)]
    try:
        await asyncio.gather(*(each.start("2031-05-01T00:00") for each in pair))
        for day in (1, 2, 3):
            await asyncio.gather(*(each.at(f"2031-05-0{day}T02:30") for each in pair))
        assert await site.output() == ["prod", "prod"]
    finally:
        await asyncio.gather(*(each.service.close() for each in pair))


def test_a_malformed_schedule_refuses_a_plain_run_before_its_first_line(project):
    ran = project.run("-TYPE early\n" + flow("'30 2 * * *' ZONE 'Mars/Base'"))
    assert (ran.run.error.line, ran.stdout) == (3, "") and "no time zone Mars/Base" in ran.stderr


def test_two_real_servers_fire_each_time_once_through_a_kill(tmp_path, store_setting):
    (tmp_path / "agentsrv.toml").write_text(store_setting)
    first, second, alone = Server(tmp_path), Server(tmp_path), Project(tmp_path)
    second._log = second._log.with_name("second.log")
    first.write({"app/beat.fex": flow("'* * * * * *' CATCH UP"), "app/boot.fex": flow("AT START")})

    def fired(name):
        return [run.output[0] for run in second.client.runs(procedure=name) if run.output]

    try:
        first.start()
        until(lambda: list(first.client.runs(procedure="boot")))
        second.start()
        second.client.schedules()  # had it not read the files before the kill, it would rightly fire AT START
        before = len(fired("beat"))
        until(lambda: fired("boot") and len(fired("beat")) > before + 2)
        first.kill()
        before = len(fired("beat"))
        until(lambda: len(fired("beat")) > before + 1)
        assert second.http("POST", "/api/schedules/app/beat/pause").status == 204
        beat, boot = json.loads(second.command("schedules", "--json").stdout)
        assert beat["paused"] and len(boot["firings"]) == 1
        firings = [each for each in second.client.schedules("beat", history=100)[0].firings if each.run]
        dues = sorted(each.due.timestamp() for each in firings)
        assert dues == [dues[0] + n for n in range(len(list(second.client.runs(procedure="beat"))))]
        second.kill()
        listing = alone.command("schedules")
        assert "paused" in listing.stdout and "no server is watching" in listing.stderr
        first.start()
        until(lambda: len(list(first.client.runs(procedure="boot"))) == 2)
    finally:
        first.close()
        second.close()


@in_module_loop
async def test_once_and_every_fire_at_their_times_only(site):
    site.write({"a.fex": flow("ONCE '2031-05-01 01:00' ZONE 'UTC'")})
    site.write({"b.fex": flow("EVERY 90 MINUTES FROM '2031-05-01 00:30' UNTIL '2031-05-01 03:00' ZONE 'UTC'")})
    await site.start("2031-05-01T00:00")
    await site.at(*(f"2031-05-01T{time}" for time in ("00:30", "01:00", "02:00", "03:30")))
    assert await site.output() == [run_time(f"2031-05-01T{time}") for time in ("00:30", "01:00", "02:00")]
    assert [(each.schedule, each.next) for each in await site.listed()] == [
        ("ONCE 2031-05-01 01:00 UTC", []),
        ("EVERY 90 MINUTES FROM 2031-05-01 00:30 UTC", []),
    ]
