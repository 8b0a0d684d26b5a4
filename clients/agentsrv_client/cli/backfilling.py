"""The `backfill` command."""

from collections import Counter
from functools import partial
from typing import Any

import click
import msgspec

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv_client.cli import summary
from agentsrv_client.cli.following import Printer
from agentsrv_client.cli.layout import as_text, table, zoned_time
from agentsrv_client.cli.options import connect, connection_options, json_option, profile_option, server_url
from agentsrv_client.cli.running import Interruption, no_wait_option
from agentsrv_client.client import Client
from fexlang.errors import Code, FexError
from fexlang.plurals import plural

_POLL_SECONDS = 20
_PLANS = {"run": "", "resume": "by resuming its failed run", "wait": "is running already"}


@click.command(short_help="Run a procedure for each of a range of days.")
@click.argument("name")
@click.option("--from", "first", metavar="DAY", required=True, help="The first day, such as 2031-03-07.")
@click.option("--to", "last", metavar="DAY", required=True, help="The last day.")
@click.option("--parallel", metavar="N", type=click.IntRange(1), default=1, help="N runs at once.")
@click.option("--again", is_flag=True, help="Run even the times that have succeeded, or whose history is pruned.")
@click.option("--dry-run", is_flag=True, help="List the times that would run.")
@profile_option
@no_wait_option
@json_option
@connection_options
def backfill(name: str, dry_run: bool, no_wait: bool, as_json: bool, **options: Any) -> None:
    """Run a procedure for each time that its schedules were due, or once a day if it has none.

    It goes oldest first, and passes over what has succeeded. It stops at a failure; run it again to go on from there.

    \b
    Examples:
      agentsrv backfill nightly --from 2031-03-01 --to 2031-03-31
      agentsrv backfill nightly --from 2031-03-07 --to 2031-03-07 --again
    """
    if no_wait and not server_url():
        raise click.UsageError("--no-wait needs --server: without one, a backfill ends with this command")
    interruption = None if dry_run else Interruption()
    client = connect(to_run=not dry_run)
    found = client.backfill(name, dry_run=dry_run, wait=False, **options)
    if interruption and found.id and (interruption.asked or not no_wait):
        printer = Printer(client, outlive_reader=True)
        interruption.aim_at(partial(client.cancel_backfill, found.id), printer)
        try:
            found = _follow(client, found.id, found.times, None if as_json else printer)
        except FexError as error:
            if error.code == Code.SERVER_UNAVAILABLE:
                error.message += "\nthe backfill ends with its server; run it again to go on"
            raise
    if as_json:
        click.echo(msgspec.json.encode(found))
    elif found.status == "running":
        click.echo(found.id)
    else:
        _conclude(found, again=options["again"])
    click.get_current_context().exit({"failed": 1, "cancelled": 130}.get(found.status, 0))


def _follow(client: Client, name: str, times: list[api.BackfillTime], printer: Printer | None) -> api.Backfill:
    """Print each run's output and summary, in the order of the times, and return the backfill when it has ended."""

    def when_started(offset: int) -> api.Backfill:
        while True:
            found = client.transport.ask(api.GetBackfill(name, offset, 1, _POLL_SECONDS))
            if found.status != "running" or (found.times and found.times[0].run):
                return found

    for offset in [offset for offset, time in enumerate(times) if time.action != "pass"] if printer else ():
        time = when_started(offset).times[0]
        if not (time.run and printer):
            break
        if time.action == "wait":
            click.echo(f"{zoned_time(time.time)}: run {time.run} was started by someone else", err=True)
            continue
        printer.show(time.run, follow=True)
        lines = summary.lines(client.get(time.run, wait=True, output=False))
        click.echo(f"{zoned_time(time.time)}: " + "\n".join(lines), err=True)
    when_started(len(times))
    return client.get_backfill(name)


def _conclude(found: api.Backfill, *, again: bool) -> None:
    if found.status == "planned":
        planned = [each for each in found.times if each.action != "pass"]
        for line in table([[zoned_time(each.time), each.schedule, _PLANS[each.action]] for each in planned]):
            click.echo(line)
    counts = ", ".join(f"{count:,} {fate}" for fate, count in Counter(map(_fate, found.times)).items())
    total = (
        f"{len(found.times):,} {plural('time', len(found.times))}: {counts}"
        if counts
        else "no time: it was not due in those days"
    )
    click.echo(f"{as_text(found.procedure)}, {total}", err=True)
    if found.status in ("failed", "cancelled"):
        cause = as_text(found.error.message) if found.error else "it was cancelled"
        left = next(each.day for each in found.times if each.status is not Status.SUCCEEDED)
        click.echo(f"stopped: {cause}\nto go on, run it again{f' with --from {left}' if again else ''}", err=True)


def _fate(time: api.BackfillTime) -> str:
    if time.action == "pass":
        return "had succeeded before"
    return time.status.replace("_", " ") if time.status else "still to run"
