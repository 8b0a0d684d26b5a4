"""Checks a PROCESS FLOW block."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from msgspec import structs

from fexlang import nodes
from fexlang.checking.calls import call_facts
from fexlang.checking.findings import UNKNOWN, Fact, Makes, Needs
from fexlang.errors import Code, FexError, suggestion
from fexlang.flows.faults import faults_in
from fexlang.flows.nodes import EachRows, Run, Schedule, Step
from fexlang.flows.reading import read_flow


def flow_facts(text: str) -> Iterator[Fact]:
    flow = read_flow(text)
    yield from faults_in(flow)
    yield from call_facts((flow.locks, flow.schedules), in_request=False)
    for schedule in flow.schedules:
        yield from _schedule(schedule)
    for step in flow.steps:
        yield from _step(step)


def _step(step: Step) -> Iterator[Fact]:
    yield from (Makes("synonym", name) for name in (step.results, step.result_rows, step.result_files) if name)
    if isinstance(step.action, Run):
        name = step.action.name
        yield Needs("procedure", _spelled(name), name.offset)
        yield from (Needs("synonym", hold, step.offset) for hold in step.action.using)
    if isinstance(rows := step.iteration, EachRows):
        yield Needs("synonym", _spelled(rows.source), rows.source.offset)
        yield from call_facts(rows.where, in_request=True)
        step = structs.replace(step, iteration=structs.replace(rows, where=None))
    yield from call_facts(step, in_request=False)


def _spelled(name: nodes.Expression) -> str:
    parts = (part for part in nodes.walk(name) if not isinstance(part, nodes.Binary))
    return "".join(part.text if isinstance(part, nodes.Text) else UNKNOWN for part in parts)


def _schedule(schedule: Schedule) -> Iterator[Fact]:
    from cronsim import CronSim, CronSimError

    if schedule.holidays:
        yield Needs("synonym", schedule.holidays, schedule.offset)
    if schedule.cron is not None:
        try:
            CronSim(schedule.cron, datetime.now())
        except CronSimError as error:
            message = f"{schedule.cron[:80]!r} is no cron expression: {str(error).lower()}"
            yield FexError(Code.BAD_FLOW, message, offset=schedule.offset)
    if schedule.zone:
        try:
            ZoneInfo(schedule.zone)
        except (KeyError, ValueError, OSError):
            message = f"there is no time zone {schedule.zone[:80]}{suggestion(schedule.zone, available_timezones())}"
            yield FexError(Code.BAD_FLOW, message, offset=schedule.offset)
