"""The closing summary of a run."""

from collections import Counter

import click

from agentsrv import api
from agentsrv.durations import duration
from agentsrv.protocol import Status
from agentsrv_client.cli.layout import as_text, table
from fexlang.errors import Code

_MOST_STEPS = 20
_MOST_NOTE = 100
_COLOURS = {Status.SUCCEEDED: "green", Status.CANCELLED: "yellow", Status.REFUSED: "yellow"}


def show(run: api.Run) -> None:
    lines = []
    if run.error and run.error.code == Code.STORE_ERROR and run.ended is None:
        lines += run.error.lines()  # the log could not take it
    status = click.style(run.status.replace("_", " "), fg=_COLOURS.get(run.status, "red"), bold=True)
    took = f" {'in' if run.status is Status.SUCCEEDED else 'after'} {duration(run.started, run.ended)}"
    lines.append(
        ", ".join([f"run {run.id} ({as_text(run.procedure)}) {status}{took if run.started else ''}", *counted(run)])
    )
    lines += [f"  {line}" for line in step_lines(run.steps)]
    if run.steps and run.status is not Status.SUCCEEDED:
        lines.append(f"to do what is left: agentsrv resume {run.id}")
    click.echo("\n".join(lines), err=True)


def counted(run: api.Run) -> list[str]:
    return [f"{count:,} {name.replace('_', ' ')}" for name, count in run.counters.items() if count]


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
    return [step.name, step.status, duration(step.started, step.ended) if step.ended else "", "; ".join(details)]
