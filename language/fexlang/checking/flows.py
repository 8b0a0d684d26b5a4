"""Checks a PROCESS FLOW block."""

from collections.abc import Iterator

from msgspec import structs

from fexlang import nodes
from fexlang.checking.calls import call_facts
from fexlang.checking.commands import file_facts, perhaps_made
from fexlang.checking.findings import UNKNOWN, Fact, Makes, Needs
from fexlang.checking.locations import location_facts
from fexlang.file_names import source_in
from fexlang.flows.faults import faults_in
from fexlang.flows.nodes import Command, EachFile, EachRows, FileAction, Mail, RunProcedure, Step, WaitForFiles
from fexlang.flows.reading import read_flow


def flow_facts(text: str) -> Iterator[Fact]:
    flow = read_flow(text)
    yield from faults_in(flow)
    yield from call_facts((flow.locks, flow.schedules, flow.timeout), in_request=False)
    yield from file_facts(source_in(each.holidays, each.offset) for each in flow.schedules if each.holidays)
    for step in flow.steps:
        yield from _step(step)


def _step(step: Step) -> Iterator[Fact]:
    yield from (Makes("synonym", name) for name in (step.results, step.result_rows, step.result_files) if name)
    if isinstance(step.action, Command | FileAction):
        texts = (part.text for part in nodes.walk(step.action) if isinstance(part, nodes.Text))
        yield from perhaps_made(" ".join(texts), understood=False)
    for path in _paths(step):
        yield from location_facts(spelled(path), path.offset)
    if isinstance(step.action, RunProcedure):
        name = step.action.name
        yield Needs("procedure", spelled(name), name.offset)
        yield from (Needs("synonym", hold, step.offset) for hold in step.action.using)
        yield from (Makes("synonym", alias) for alias, _ in step.action.returned_from if not alias.startswith("&"))
    if rows := step.iteration:
        if isinstance(rows, EachRows) and not rows.connection:
            yield Needs("synonym", spelled(rows.source), rows.source.offset)
        yield from call_facts(rows.where, in_request=True)
        step = structs.replace(step, iteration=structs.replace(rows, where=None))
    yield from call_facts(step, in_request=False)


def _paths(step: Step) -> Iterator[nodes.Expression]:
    match step.action:
        case FileAction(path=path, target=target):
            yield from filter(None, (path, target))
        case WaitForFiles(patterns=paths) | Mail(attachments=paths):
            yield from paths
    if isinstance(step.iteration, EachFile):
        yield step.iteration.pattern


def spelled(name: nodes.Expression) -> str:
    parts = (part for part in nodes.walk(name) if not isinstance(part, nodes.Binary))
    return "".join(part.text if isinstance(part, nodes.Text) else UNKNOWN for part in parts)
