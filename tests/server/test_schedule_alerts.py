"""Missed, late and broken schedules, on a clock that the tests set."""

import asyncio
import time

import pytest_asyncio

from agentsrv import api
from agentsrv.server.scheduler import Scheduler
from tests.receivers import Receiver
from tests.server.test_scheduler import DAILY, Site, flow, open_service


@pytest_asyncio.fixture
async def site(tmp_path):
    with Receiver() as receiver:
        receiver.status = 503  # so that the alerts stay to be listed
        (tmp_path / "agentsrv.toml").write_text(f'[alerts]\nurls = ["json://{receiver.address}"]')
        service = await open_service(tmp_path)
        yield Site(tmp_path, service)
        await service.close()


async def alerts(site):
    (target,) = await site.service.ask(api.ListAlerts())
    return [each.title for each in target.oldest]


async def lateness(site):
    return [(x.outcome, x.is_late) for each in await site.listed() for x in reversed(each.firings)]


async def firings_come(site, count):
    async with asyncio.timeout(60):
        while len(await lateness(site)) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_a_firing_is_late_unless_it_or_its_resume_has_succeeded(site):
    site.write({"load.fex": flow(f"{DAILY} DUE WITHIN 3 HOURS", "COMMAND 'test -e mended'")})
    await site.start("2031-05-01T02:00")
    await site.at("2031-05-01T02:30", "2031-05-01T05:29:59")
    assert await alerts(site) == ["load failed (run 1)"]
    await site.at("2031-05-01T05:30", "2031-05-01T05:31", "2031-05-02T02:30")
    site.write({"mended": ""})
    await site.service.ask(api.ResumeRun(run=2, wait=True))
    await site.start("2031-05-02T06:00")
    await site.at("2031-05-03T02:30", "2031-05-03T06:00")
    assert await alerts(site) == ["load failed (run 1)", "load is late (run 1)", "load failed (run 2)"]
    assert await lateness(site) == [("started", True), ("started", False), ("started", False)]


async def test_a_firing_that_never_started_is_missed_and_then_late(site):
    site.write({"load.fex": flow(f"{DAILY} DUE WITHIN 3 HOURS")})
    await site.start("2031-05-01T02:00")
    await site.start("2031-05-01T03:00")
    assert await alerts(site) == ["load missed a firing"] and await lateness(site) == [("missed", False)]
    await site.at("2031-05-01T05:30")
    await site.start("2031-05-01T05:31")
    assert await alerts(site) == ["load missed a firing", "load is late"] and await lateness(site) == [("missed", True)]


async def test_firings_that_wait_to_be_caught_up_are_late_once(site):
    site.write({"load.fex": flow(f"{DAILY} CATCH UP DUE WITHIN 1 HOUR")})
    await site.start("2031-05-01T02:00")
    await site.start("2031-05-03T03:00")
    await site.at("2031-05-03T03:01", "2031-05-03T04:00")
    assert await alerts(site) == ["load is late"]
    assert await lateness(site) == [("caught up", True), ("caught up", True), ("caught up", False)]


async def test_a_holiday_a_pause_and_the_time_before_the_schedule_are_not_late(site):
    site.write({"load.fex": flow(f"{DAILY} EXCEPT off.csv DUE WITHIN 3 HOURS"), "off.csv": "DAY\n2031-05-02\n"})
    await site.start("2031-05-01T03:00")
    await site.at("2031-05-01T06:00", "2031-05-02T02:30", "2031-05-02T06:00")
    await site.catalogue.pause(api.PauseSchedule("load"))
    await site.start("2031-05-03T06:00")
    assert await alerts(site) == [] and await lateness(site) == [("holiday", False), ("paused", False)]


async def test_a_holiday_without_a_server_is_neither_missed_nor_late(site):
    off = "DAY\n2031-05-02\n2031-05-04\n"
    site.write({"load.fex": flow(f"{DAILY} EXCEPT off.csv DUE WITHIN 3 HOURS"), "off.csv": off})
    await site.start("2031-05-01T03:00")
    await site.start("2031-05-02T06:00")
    assert await alerts(site) == []
    await site.start("2031-05-04T06:00")
    assert sorted(await alerts(site)) == ["load is late", "load missed a firing"]
    assert await lateness(site) == [("holiday", False), ("missed", True), ("holiday", False)]


async def test_a_missed_firing_is_alerted_if_its_holidays_cannot_be_read(site):
    site.write({"load.fex": flow(f"{DAILY} EXCEPT gone.csv DUE WITHIN 3 HOURS")})
    await site.start("2031-05-01T03:00")
    await site.start("2031-05-02T06:00")
    assert sorted(await alerts(site)) == ["load is late", "load missed a firing"]


async def test_a_firing_is_kept_until_its_deadline(site, monkeypatch):
    monkeypatch.setattr("agentsrv.store.schedules.KEPT_FIRINGS", 1)
    site.write({"load.fex": flow("'* * * * *' DUE WITHIN 3 MINUTES", "FAIL 'x' WHEN &RUN_TIME LIKE '%1:00'")})
    await site.start("2031-05-01T02:00:30")
    await site.at(*(f"2031-05-01T02:0{minute}" for minute in range(1, 5)))
    assert await alerts(site) == ["load failed (run 1)", "load is late (run 1)"]


async def test_later_firings_do_not_push_a_missed_one_out(site, monkeypatch):
    monkeypatch.setattr("agentsrv.store.schedules.KEPT_FIRINGS", 1)
    site.write({"load.fex": flow(DAILY)})
    await site.start("2031-05-01T02:00")
    await site.start("2031-05-01T03:00")
    await site.at("2031-05-02T02:30", "2031-05-03T02:30")
    assert await lateness(site) == [("missed", False), ("started", False)]


async def test_a_day_that_waits_behind_another_is_late_once(site):
    site.write({"up.fex": "-TYPE x", "down.fex": flow("AFTER up DUE WITHIN 1 HOUR", "WAIT FOR EVENT 'go'")})
    site.now = time.time()  # a success is stamped by the real clock
    scheduler = Scheduler(site.catalogue)
    await scheduler.tick()
    for day in ("2031-05-01", "2031-05-02"):
        await site.service.ask(api.SubmitRun("up", at=day, wait=True))
    await scheduler.tick()
    await firings_come(site, 1)
    site.now += 4000
    await scheduler.tick()
    await site.service.ask(api.RaiseEvent("go"))
    await firings_come(site, 2)
    await scheduler.tick()
    assert await alerts(site) == ["down is late (run 3)", "down is late"]
    assert await lateness(site) == [("started", True)] * 2


async def test_a_broken_procedure_is_alerted_once_for_each_breakage(site):
    for day in ("01", "02"):
        site.write({"load.fex": flow("'99 2 * * *'")})
        await site.start(f"2031-05-{day}T10:00")
        await site.at(f"2031-05-{day}T10:01")
        await site.start(f"2031-05-{day}T10:02")
        await site.at(f"2031-05-{day}T10:03")
        site.write({"load.fex": flow("ONCE '2040-01-01'")})
        await site.at(f"2031-05-{day}T10:04")
    site.write({"load.fex": flow("'99 2 * * *'")})  # for a moment only
    await site.at("2031-05-03T10:00")
    site.write({"load.fex": flow("ONCE '2040-01-01'")})
    await site.at("2031-05-03T10:01")
    assert await alerts(site) == ["load cannot run on its schedule"] * 2
