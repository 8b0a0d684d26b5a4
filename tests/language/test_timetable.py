import time
from datetime import datetime
from itertools import islice, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fexlang.errors import FexError
from fexlang.flows.reading import parse_flow
from fexlang.flows.timetable import Timetable

PARIS = "Europe/Paris"


def upcoming(cron, start, count, zone=PARIS):
    return shown(Timetable(cron, zone), start, count)


def shown(timetable, start, count):
    dues = islice(timetable.after(datetime.fromisoformat(start).timestamp()), count)
    return [f"{timetable.moment(due):%d %H:%M%z}"[:-2] for due in dues]


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("30 2 * * *", "2027-10-30T12:00Z", ["31 02:30+02", "01 02:30+01"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["01 02:30+01"]),
        ("0 30 2 * * *", "2027-10-30T12:00Z", ["31 02:30+02", "01 02:30+01"]),
        ("0 */2 * * *", "2027-10-31T01:00+02:00", ["31 02:00+02", "31 04:00+01"]),
        ("30 * * * *", "2027-10-31T02:00+02:00", ["31 02:30+02", "31 02:30+01", "31 03:30+01"]),
        ("30 * * * *", "2027-10-31T02:45+02:00", ["31 02:30+01", "31 03:30+01"]),
        ("30 2 * * *", "2027-03-27T12:00Z", ["28 03:00+02", "29 02:30+02"]),
        ("0,30 2,3 * * *", "2027-03-27T12:00Z", ["28 03:00+02", "28 03:30+02", "29 02:00+02"]),
        ("0 */2 * * *", "2027-03-28T01:00+01:00", ["28 03:00+02", "28 04:00+02"]),
    ],
)
def test_the_changes_of_the_clocks(cron, start, expected):
    assert upcoming(cron, start, len(expected)) == expected


def test_the_machines_zone_is_the_default(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        spring = upcoming("30 2 * * *", "2027-03-13T12:00Z", 2, "")
        autumn = upcoming("30 1 * * *", "2027-11-06T12:00Z", 2, "")
    time.tzset()
    assert (spring, autumn) == (["14 03:00-04", "15 02:30-04"], ["07 01:30-04", "08 01:30-05"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from(["0", "30", "*/20", "15,45"]),
    st.sampled_from(["*", "*/4", "0", "2", "1-3", "23"]),
    st.sampled_from(
        [
            (PARIS, "2027-03-28T01:00Z"),
            (PARIS, "2027-10-31T01:00Z"),
            ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
            ("America/Santiago", "2027-09-05T04:00Z"),
            ("America/Santiago", "2027-04-04T03:00Z"),
        ]
    ),
    st.integers(-20_000, 8000),
)
def test_times_only_go_forward_and_a_restart_sees_the_same_ones(minute, hour, change, shift):
    timetable = Timetable(f"{minute} {hour} * * *", change[0])
    start = datetime.fromisoformat(change[1]).timestamp() + shift
    for earlier, later in pairwise([start, *islice(timetable.after(start), 12)]):
        assert earlier < later == next(timetable.after(earlier)) == next(timetable.after(later - 0.5))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("'61 * * * *'", "is no cron expression: bad minute"),
        ("'0 8 *'", "wrong number of fields"),
        ("'0 0 30 2 *'", "bad day-of-month"),
        ("'0 0 */31 2 1#5'", "never comes"),
        ("'0 0 * * *' ZONE 'Europe/Pariss'", "did you mean Europe/Paris"),
        ("'0 0 * * *' ZONE '../etc'", "no time zone"),
        ("AT START EXCEPT a EXCEPT b", "one EXCEPT only"),
        ("AT START CATCH UP", "does not go with AT START"),
    ],
)
def test_a_malformed_schedule_refuses_the_flow(header, cause):
    with pytest.raises(FexError, match=cause):
        parse_flow(f"PROCESS FLOW SCHEDULE {header} STEP a TYPE 1 END")


@pytest.mark.parametrize(
    ("header", "start", "expected"),
    [
        ("ONCE '2027-03-28 02:30'", "2027-01-01T00:00Z", ["28 03:00+02"]),
        ("ONCE '2027-03-28 04:00'", "2027-03-28T04:00+02:00", []),
        (
            "EVERY 90 MINUTES FROM '2027-03-27 23:00'",
            "2027-03-27T23:00+01:00",
            ["28 00:30+01", "28 03:00+02", "28 04:30+02"],
        ),
        ("EVERY 2 DAYS FROM '2020-01-01 06:00'", "2027-03-26T12:00Z", ["27 06:00+01", "29 06:00+02", "31 06:00+02"]),
        ("EVERY 1 DAY FROM '2027-05-01 06:00' UNTIL '2027-05-02'", "2027-01-01T00:00Z", ["01 06:00+02", "02 06:00+02"]),
        ("EVERY 999999 DAYS FROM '2027-05-01'", "2027-01-01T00:00Z", ["01 00:00+02"]),
        ("'0 * * * *' FROM '2027-05-01' UNTIL '2027-05-01 01:00'", "2027-01-01T00:00Z", ["01 00:00+02", "01 01:00+02"]),
    ],
)
def test_single_times_intervals_and_their_ends(header, start, expected):
    [schedule] = parse_flow(f"PROCESS FLOW SCHEDULE {header} ZONE '{PARIS}' END").schedules
    assert shown(Timetable.of(schedule), start, 3) == expected


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("EVERY 5 MINUTES", "needs the time to count from"),
        ("EVERY 0 DAYS FROM '2031-03-07'", "at least 1"),
        ("EVERY 5 MILLISECONDS FROM '2031-03-07'", "at least 1"),
        ("ONCE '2031-02-30 02:30'", "is no time"),
        ("ONCE ''", "is no time"),
        ("ONCE '2031-03-07 02:30+01:00'", "is no time"),
        ("AT START UNTIL '2031-03-07'", "need a cron expression or EVERY"),
        ("'0 0 * * *' FROM '2031-03-07' UNTIL '2031-03-06'", "UNTIL comes before FROM"),
    ],
)
def test_times_that_make_no_sense_are_refused(header, message):
    with pytest.raises(FexError, match=message):
        parse_flow(f"PROCESS FLOW SCHEDULE {header} END")


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * SAT-SUN", [1, 2, 8, 9]),
        ("0 0 * * 6-0", [1, 2, 8, 9]),
        ("0 0 * * wed,fri-mon", [1, 2, 3, 5, 7, 8]),
        ("0 0 * * FRI-TUE/2", [2, 4, 7, 9]),
        ("0 0 * * SUN-SUN", [2, 9]),
        ("@daily", [1, 2, 3]),
        ("@weekly", [2, 9]),
        ("0 0 0 ? * MON#2", [10, 14]),
        ("0 0 0 15 * ?", [15, 15]),
    ],
)
def test_other_spellings_of_cron(cron, days):
    assert [int(each[:2]) for each in upcoming(cron, "2027-04-30T12:00Z", len(days))] == days


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 0 8 ? * 2", "weekday's name"),
        ("0 0 8 ? * 6L", "weekday's name"),
        ("@reboot", "@hourly"),
        ("? 8 * * *", "minute"),
    ],
)
def test_a_cron_line_that_is_in_doubt_is_refused(cron, words):
    with pytest.raises(FexError, match=words):
        parse_flow(f"PROCESS FLOW\nSCHEDULE '{cron}'\nSTEP a TYPE 'a'\nEND")
