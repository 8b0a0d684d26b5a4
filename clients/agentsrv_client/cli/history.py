"""The `runs`, `show`, `log` and `results` commands, which read the history."""

import shlex
import sys
from itertools import islice
from typing import Any

import click
import msgspec

from agentsrv import api
from agentsrv.durations import duration
from agentsrv.protocol import Status
from agentsrv_client.cli import summary
from agentsrv_client.cli.following import Printer
from agentsrv_client.cli.layout import as_text, fit_for, local_time, print_json_list, print_table, table
from agentsrv_client.cli.options import connect, connection_options, json_option, run_argument, whereabouts

_SHOWN_RUNS = 50
_MOST_ERROR = 60


@click.command(short_help="List runs, newest first.")
@click.option(
    "--status", type=click.Choice([status.value for status in Status]), metavar="STATUS", help=", ".join(Status) + "."
)
@click.option("--procedure", metavar="NAME", help="Only the runs of this procedure.")
@click.option("--day", metavar="DAY", help="Only the runs for this day, their &RUN_DAY.")
@click.option("--agent", metavar="NAME", help="Only the runs in this named agent.")
@click.option("--parent", metavar="ID", type=click.IntRange(1), help="The children of this run.")
@click.option("--all", is_flag=True, help="Child runs too.")
@click.option(
    "-n", "--limit", metavar="N", type=click.IntRange(1), help=f"At most N; on a terminal, {_SHOWN_RUNS} by default."
)
@json_option
@connection_options
def runs(status: str | None, limit: int | None, as_json: bool, **filters: Any) -> None:
    """List top runs, newest first.

    \b
    Examples:
      agentsrv runs --status failed
      agentsrv runs --parent 42 --json
    """
    if limit is None and not as_json and sys.stdout.isatty():
        limit = _SHOWN_RUNS
    page_size = min(limit + 1, api.MOST_PER_PAGE) if limit else api.MOST_PER_PAGE
    found = connect().runs(status=Status(status) if status else None, page_size=page_size, **filters)
    if as_json:
        print_json_list(islice(found, limit))
        return
    rows = [_cells(run) for run in islice(found, limit)]
    if not rows:
        click.echo(f"found no runs in {whereabouts()}", err=True)
        return
    header = ["ID", "PARENT", "PROCEDURE", "STEP", "AGENT", "STATUS", "DAY", "SUBMITTED", "TOOK", "ERROR"]
    used = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    click.echo("\n".join(table(list(zip(*used, strict=True)))))
    if next(found, None):
        click.echo("there are older runs; --limit shows more", err=True)


def _cells(run: api.Run) -> list[object]:
    error = run.error.message.partition("\n")[0] if run.error else ""
    return [
        run.id,
        run.parent,
        run.procedure,
        f"{run.step}[{run.row}]" if run.step and run.row else run.step,
        run.agent,
        run.status,
        run.day if run.day != run.submitted.astimezone().date() else None,
        local_time(run.submitted),
        duration(run.started, run.ended),
        error if len(error) <= _MOST_ERROR else f"{error[:_MOST_ERROR]}...",
    ]


@click.command(short_help="Show a run's error and steps.")
@run_argument
@json_option
@connection_options
def show(run_id: api.RunRef, as_json: bool) -> None:
    """Show how a run ended, or how far it has got: its error, its figures and each of its steps.

    \b
    Example:
      agentsrv show last
    """
    run = connect().get(run_id, output=as_json)
    if as_json:
        click.echo(msgspec.json.encode(run))
        return
    click.echo("\n".join([*_error_lines(run), *summary.lines(run), *table(_given(run))]))


def _given(run: api.Run) -> list[list[str]]:
    def spelt(values: dict[str, str]) -> str:
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in values.items())

    lines = {
        "day": run.run_time and f"{run.day}, run time {local_time(run.run_time)}",
        "profile": run.profile,
        "parameters": spelt(run.parameters),
        "row": spelt(run.values),
    }
    return [[f"{title}:", text] for title, text in lines.items() if text]


def _error_lines(run: api.Run) -> list[str]:
    return [as_text(line) for line in run.error.lines()] if run.error else []


@click.command(short_help="Print a run's log.")
@run_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
@click.option("-t", "--times", is_flag=True, help="Begin each line with its time and its run.")
@json_option
@connection_options
def log(run_id: api.RunRef, follow: bool, times: bool, as_json: bool) -> None:
    """Print the log of a run and its children: output, messages and errors, in order.

    \b
    Examples:
      agentsrv log last
      agentsrv log 42 --follow --times
    """
    client = connect()
    if as_json:
        print_json_list(client.log(run_id, follow=follow))
        return
    Printer(client, together=True, times=times).show(run_id, follow=follow)


@click.command(short_help="List a run's results, or print one.")
@run_argument
@click.argument("name", required=False)
@json_option
@connection_options
def results(run_id: api.RunRef, name: str | None, as_json: bool) -> None:
    """List the PCHOLD, RESULTS and REJECTS data of a run and its children, or print the one called NAME.

    \b
    Examples:
      agentsrv results last
      agentsrv results 42 outcome > outcome.csv
    """
    if name and as_json:
        raise click.UsageError("--json is for the list; a result is printed as it was written")
    client = connect()
    if name:
        sys.stdout.buffer.writelines(fit_for(sys.stdout, client.result(run_id, name)))
    elif as_json:
        print_json_list(client.results(run_id))
    else:
        rows = [[result.run, result.name, result.media_type, f"{result.size:,}"] for result in client.results(run_id)]
        print_table(["RUN", "NAME", "TYPE", "BYTES"], rows, if_empty="no results")
