"""Counting in weekdays and business days.

Working days are numbered in order, so that moving and measuring are sums: a day's rank is the number of working days
before it.
"""

from datetime import date

from msgspec import Struct

from agentsrv.data.core.clock import holidays
from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.expressions.functions.call import Call

_FIRST_MONDAY = "DATE '0001-01-01'"


class Calendar(Struct, frozen=True):
    weekdays: list[int]
    """The working days of the week; Monday is 0."""
    holidays: list[int]
    """In order, as days since the first Monday; only those that fall on working weekdays."""

    def rank(self, day: Sql) -> Sql:
        days = sql(f":day - {_FIRST_MONDAY}", day=day)
        template = ":days // 7 * :count + list_extract([:earlier], :days % 7 + 1)"
        if self.holidays:
            template += " - len(list_filter([:holidays], lambda holiday: holiday < :days))"
        earlier = [sum(each < weekday for each in self.weekdays) for weekday in range(7)]
        return sql(template, days=days, count=len(self.weekdays), earlier=earlier, holidays=self.holidays)

    def day(self, rank: Sql) -> Sql:
        count = len(self.weekdays)
        if self.holidays:
            ranks = [
                days // 7 * count + self.weekdays.index(days % 7) - index for index, days in enumerate(self.holidays)
            ]
            rank = sql(":rank + len(list_filter([:ranks], lambda holiday: holiday <= :rank))", rank=rank, ranks=ranks)
        template = f"{_FIRST_MONDAY} + CAST(:rank // :count * 7 + list_extract([:weekdays], :rank % :count + 1) AS INT)"
        return sql(template, rank=rank, count=count, weekdays=self.weekdays)


def calendar(call: Call, unit: str) -> Calendar:
    """The calendar of WD, or that of BD, which follows SET BUSDAYS and SET HDAY."""
    if unit == "WD":
        return Calendar([0, 1, 2, 3, 4], [])
    weekdays = sorted((index - 1) % 7 for index, letter in enumerate(call.settings("BUSDAYS")) if letter != "_")
    days_off = holidays(call.workspace, call.settings, call.offset)
    return Calendar(weekdays, sorted({(day - date.min).days for day in days_off if day.weekday() in weekdays}))
