"""The summary of a run and its steps."""

from collections import Counter

import click

from agentsrv import api
from agentsrv.durations import duration
from agentsrv.protocol import Status
from agentsrv_client.cli.layout import as_text, table
from fexlang.errors import Code
from fexlang.plurals import plural

_MOST_STEPS = 20
_MOST_NOTE = 100
_COLOURS = {Status.SUCCEEDED: "green", Status.CANCELLED: "yellow", Status.REFUSED: "yellow"}


def show(run: api.Run) -> None:
    not_logged = run.error.lines() if run.error and run.error.code == Code.STORE_ERROR and run.ended is None else []
    click.echo("\n".join([*not_logged, *lines(run)]), err=True)


def lines(run: api.Run) -> list[str]:
    colour = _COLOURS.get(run.status, "red" if run.status.ended else None)
    headline = f"run {run.id} ({as_text(run.procedure)}) {click.style(run.status.replace('_', ' '), colour, bold=True)}"
    if run.started:
        word = "in" if run.status is Status.SUCCEEDED else "after" if run.status.ended else "for"
        headline += f" {word} {duration(run.started, run.ended)}"
    resumable = run.steps and run.parent is None and run.status.ended and run.status is not Status.SUCCEEDED
    return [
        ", ".join([headline, *counted(run)]),
        *(f"  {line}" for line in step_lines(run.steps)),
        *([f"to do what is left: agentsrv resume {run.id}"] if resumable else []),
    ]


def counted(run: api.Run) -> list[str]:
    counts = ((count, name.removeprefix("rows_")) for name, count in run.counters.items() if count)
    return [f"{count:,} {plural('row', count)} {deed}" for count, deed in counts]


def step_lines(steps: list[api.Step]) -> list[str]:
    if len(steps) <= _MOST_STEPS:
        return table([_cells(step) for step in steps])
    counts = ", ".join(f"{count} {status}" for status, count in Counter(step.status for step in steps).items())
    notable = sorted((step for step in steps if step.status != "succeeded"), key=lambda step: step.status != "failed")
    return [f"{len(steps)} steps: {counts}", *table([_cells(step) for step in notable[:_MOST_STEPS]])]


def _cells(step: api.Step) -> list[str]:
    details = []
    note = step.note.partition("\n")[0]
    if (step.rows is not None or step.rows_done) and not (step.rows_failed and note):
        total = f" of {step.rows:,}" if step.rows not in (None, step.rows_done) else ""
        failed = f", {step.rows_failed:,} failed" if step.rows_failed else ""
        details.append(f"{step.rows_done:,}{total} row{'' if (step.rows or step.rows_done) == 1 else 's'}{failed}")
    if note:
        details.append(note if len(note) <= _MOST_NOTE else f"{note[:_MOST_NOTE]}...")
    took = duration(step.started, step.ended) if step.ended or step.status == "running" else ""
    return [step.name, step.status, took, "; ".join(details)]
