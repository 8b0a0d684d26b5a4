"""Date functions against Python's own calendar."""

from calendar import monthrange
from datetime import date, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from agentsrv.state import FileDef
from tests.data.evaluation import Row

seeded = settings(derandomize=True, max_examples=120, deadline=None)
days = st.dates(date(1902, 1, 1), date(2400, 1, 1))
moments = st.datetimes(datetime(1902, 1, 1), datetime(2400, 1, 1))
counts = st.integers(-300, 300)
call = Row().function


def digits(day):
    return f"{day:%Y%m%d}"


def plus_months(day, months):
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return day.replace(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


@seeded
@given(days, counts)
def test_moving_a_date(day, count):
    later = day + timedelta(count)
    assert call("AYMD", digits(day), count, "I8") == call("DATEADD", digits(day), "D", count) == digits(later)
    assert call("YMD", digits(day), digits(later)) == call("DMY", f"{day:%d%m%Y}", f"{later:%d%m%Y}") == str(count)
    moved = digits(plus_months(day, count))
    assert call("DATEADD", digits(day), "M", count) == call("DTADD", digits(day), "MONTH", count) == moved
    assert call("AYM", f"{day:%Y%m}", count, "I6") == moved[:6]


@seeded
@given(days)
def test_respelling_a_date(day):
    count = str((day - date(1900, 12, 31)).days)
    assert call("DATECVT", digits(day), "I8YYMD", "YYMD") == count
    assert call("DATECVT", count, "YYMD", "A8DMYY") == f"{day:%d%m%Y}"
    assert call("DATEADD", count, "D", 1) == str(int(count) + 1)
    assert call("JULDAT", digits(day), "I7") == f"{day:%Y%j}"
    assert call("GREGDT", f"{day:%Y%j}", "I8") == digits(day)
    assert call("DOWK", digits(day), "A3") == f"{day:%a}".upper()
    assert call("CHGDAT", "MDYYX", "YYMD", f"{day:%B %d %Y}", "A8") == digits(day)


@seeded
@given(days)
def test_periods(day):
    assert call("DATEMOV", digits(day), "EOM") == digits(day.replace(day=monthrange(day.year, day.month)[1]))
    assert call("DATEMOV", digits(day), "BOQ") == digits(date(day.year, day.month - (day.month - 1) % 3, 1))
    assert call("DTRUNC", digits(day), "WEEK") == digits(day - timedelta(day.isoweekday() % 7))
    assert call("DTRUNC", digits(day), "YEAR_END") == f"{day.year}1231"
    assert Row({"WEEKFIRST": "ISO2"}).function("DTPART", digits(day), "WEEK") == str(day.isocalendar().week)


@seeded
@given(days, st.integers(0, 2000))
def test_whole_months_undo_adding_them(day, span):
    end = day + timedelta(span)
    months = max(count for count in range(70) if plus_months(day, count) <= end)
    assert call("DATEDIF", digits(day), digits(end), "M") == str(months)
    assert call("DATEDIF", digits(end), digits(day), "Y") == str(-(months // 12))


@seeded
@given(moments, moments, counts)
def test_times(start, end, count):
    assert call("DTADD", start.isoformat(), "MINUTE", count) == (start + timedelta(minutes=count)).isoformat()
    hours = end.replace(minute=0, second=0, microsecond=0) - start.replace(minute=0, second=0, microsecond=0)
    assert call("DTDIFF", end.isoformat(), start.isoformat(), "HOUR") == str(hours // timedelta(hours=1))
    assert call("DTDIFF", end.isoformat(), start.isoformat(), "DAY") == str((end.date() - start.date()).days)
    quarters = (end.year - start.year) * 4 + (end.month - 1) // 3 - (start.month - 1) // 3
    assert call("DTDIFF", end.isoformat(), start.isoformat(), "QUARTER") == str(quarters)
    assert call("HPART", start.isoformat(), "ms", "I3") == str(start.microsecond // 1000)
    assert call("HINPUT", 20, f"{start:%Y%m%d%H%M%S%f}", 10, "HYYMDm") == start.isoformat()


def test_business_days_against_counting_them_one_by_one(tmp_path):
    holidays = [date(2030, 12, day) for day in (24, 25, 26, 29, 31)]
    (tmp_path / "days").write_text("".join(f"{digits(day)} closed\n" for day in holidays))
    row = Row({"BUSDAYS": "_MT_TFS", "HDAY": "SHOP"})
    row.state.filedefs["HDAYSHOP"] = FileDef(str(tmp_path / "days"))
    around = [date(2030, 11, 1) + timedelta(count) for count in range(120)]
    for unit, working in (
        ("WD", [day for day in around if day.weekday() < 5]),
        ("BD", [day for day in around if day.weekday() not in (2, 6) and day not in holidays]),
    ):
        for day in around[45:70]:
            ahead, behind = [each for each in working if each >= day], [each for each in working if each <= day][::-1]
            assert row.function("DATEMOV", digits(day), f"{unit}-") == digits(behind[0])
            assert row.function("DATEMOV", digits(day), f"N{unit}") == digits(ahead[ahead[0] == day])
            assert row.function("DATEMOV", digits(day), f"P{unit}") == digits(behind[behind[0] == day])
            for count in (1, 7):
                assert row.function("DATEADD", digits(day), unit, count) == digits(ahead[count])
                assert row.function("DATEADD", digits(day), unit, -count) == digits(behind[count])
                assert row.function("DATEDIF", digits(day), digits(ahead[count]), unit) == str(count)
