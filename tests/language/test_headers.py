"""What `check` says of the schedule and the mail in a generated flow's header."""

import pytest

from fexlang.checking.procedures import check_procedure


def notes(text):
    report = check_procedure(text + "-TYPE loading\n", "app/tide.fex")
    assert report.ok
    return report.notes


def scheduled(interval, start="203103052107", more=""):
    words = f"-**Scheduler Type     : Recurring; Continuous Type. \n-**Schedule Interval  : Every {interval}(s). \n"
    (note,) = notes(f"-*DM_JOB_TYPE=1 \n-*DM_SCHDCODE=X \n-*DM_SCHDSTRT={start} \n{more}{words}")
    assert note.line == 2
    return note.message


@pytest.mark.parametrize(
    ("interval", "pace"),
    [
        ("15 Minute", "EVERY 15 MINUTES"),
        ("01 Day", "EVERY 1 DAY"),
        ("02 Week", "EVERY 14 DAYS"),
        ("01 Month", "'7 21 5 * *'"),
        ("04 Month", "'7 21 5 3,7,11 *'"),
        ("01 Year", "'7 21 5 3 *'"),
    ],
)
def test_a_recurring_schedule_has_its_clause(interval, pace):
    clause = f"SCHEDULE {pace} FROM '2031-03-05 21:07' UNTIL '2035-01-01 00:00'"
    assert scheduled(interval, more="-*DM_SCHDEND=203501010000\n").endswith(f"STEP flow RUN tide, write: {clause}")
    assert notes(f"PROCESS FLOW {clause} STEP flow RUN tide END\n") == []


@pytest.mark.parametrize(
    "arguments",
    [
        ("00 Minute",),
        ("05 Month",),
        ("01 Month", "203101312107"),
        ("01 Day", "soon"),
        ("15 Minute", "203103052107", "-*DM_SCHDDAILYSTRT=080000\n-*DM_SCHDDAILYEND=173000\n"),
    ],
)
def test_no_clause_is_offered_that_would_fire_at_other_times(arguments):
    assert "no exact SCHEDULE is known" in scheduled(*arguments)


def test_the_offered_clauses_make_a_flow():
    mails = "".join(f"-*DM_EMAIL_{each}=Y\n-*DM_EMAIL_NAME_{each}=o'k@example.com\n" for each in ("END", "FAIL"))
    messages = [scheduled("01 Day", more="-*DM_REQ_ACT=I\n"), *(note.message for note in notes(mails))]
    assert "inactive" in messages[0]
    schedule, *steps = (message.partition("write: ")[2] for message in messages)
    assert ["MAIL TO 'o''k@example.com'" in step for step in steps] == [True, True]
    assert notes("\n".join(["PROCESS FLOW", schedule, "STEP flow RUN tide", *steps, "END\n"])) == []
