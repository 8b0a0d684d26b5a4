"""Describes a PROCESS FLOW block."""

from collections.abc import Iterator

from msgspec import structs

from fexlang import nodes
from fexlang.checking.calls import call_facts, fields_in
from fexlang.checking.commands import perhaps_made
from fexlang.checking.facts import Fact, Makes, Needs, NeedsFields, Use, use_of
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.locations import location_facts
from fexlang.checking.requests import written
from fexlang.file_names import source_in
from fexlang.flows.faults import faults_in
from fexlang.flows.nodes import (
    Command,
    EachFile,
    EachRows,
    FileAction,
    Flow,
    Mail,
    Post,
    RunProcedure,
    RunPython,
    Step,
    WaitForFiles,
)
from fexlang.flows.reading import read_flow


def flow_facts(text: str) -> Iterator[Fact]:
    flow = read_flow(text)
    yield from faults_in(flow)
    yield from call_facts((flow.locks, flow.schedules, flow.timeout), in_request=False)
    yield from schedule_facts(flow)
    for step in flow.steps:
        yield from step_facts(step)


def schedule_facts(flow: Flow) -> Iterator[Fact]:
    holidays = (source_in(each.holidays, each.offset) for each in flow.schedules if each.holidays)
    return (use_of("looks up", file, "EXCEPT") for file in holidays)


def step_facts(step: Step) -> Iterator[Fact]:
    how = f"step {step.name}"
    if isinstance(step.action, Command | FileAction):
        texts = (part.text for part in nodes.walk(step.action) if isinstance(part, nodes.Text))
        yield from perhaps_made(" ".join(texts), understood=False)
    for path in _paths(step):
        yield from location_facts(spelled(path), path.offset)
    if isinstance(step.action, RunProcedure):
        name = step.action.name
        if isinstance(step.action, RunPython):
            yield Needs("python", spelled(name), name.offset)
            yield from (Makes("synonym", hold) for hold in step.action.returning_holds)
        else:
            yield Use("calls", spelled(name), name.offset, how, must_exist=True)
        yield from (Use("reads", hold, step.offset, f"{how} USING", must_exist=True) for hold in step.action.using)
        yield from (Use("writes", hold, step.offset, f"{how} RETURNING") for hold in step.action.returning_holds)
        yield from (Makes("synonym", alias) for alias, _ in step.action.returned_from if not alias.startswith("&"))
    if rows := step.iteration:
        if isinstance(rows, EachRows):
            connection = spelled(rows.connection) if rows.connection else ""
            source = nodes.FileName(spelled(rows.source), connection, offset=rows.source.offset)
            yield use_of("iterates over", source, how)
            grouped = (nodes.Name(name, offset=step.offset) for name in rows.group_by)
            yield NeedsFields((source,), (*fields_in([rows.where]), *grouped))
        yield from call_facts(rows.where, in_request=True)
        step = structs.replace(step, iteration=structs.replace(rows, where=None))
    yield from call_facts(step, in_request=False)
    for result in (step.results, step.result_rows, step.result_files):
        yield from written(result, step.offset, how)


def _paths(step: Step) -> Iterator[nodes.Expression]:
    match step.action:
        case FileAction(path=path, target=target):
            yield from filter(None, (path, target))
        case WaitForFiles(patterns=paths) | Mail(attachments=paths):
            yield from paths
        case Post(path):
            yield path
    if isinstance(step.iteration, EachFile):
        yield step.iteration.pattern


def spelled(name: nodes.Expression) -> str:
    parts = (part for part in nodes.walk(name) if not isinstance(part, nodes.Binary))
    return "".join(part.text if isinstance(part, nodes.Text) else UNKNOWN for part in parts)
