"""The `schedules` command, which lists, shows and pauses schedules."""

import click
import msgspec

from agentsrv import api
from agentsrv_client.cli.layout import as_text, print_json_list, table, zoned_time
from agentsrv_client.cli.options import Listing, connect, connection_options, json_option

_profile_option = click.option("--profile", metavar="NAME", help="Without a server: read the holidays under NAME.prf.")


@click.group(cls=Listing, invoke_without_command=True, short_help="List, show, pause and unpause schedules.")
@_profile_option
@json_option
@connection_options
@click.pass_context
def schedules(context: click.Context, profile: str | None, as_json: bool) -> None:
    """List the schedules, each with its last firing and its next ones. They fire while `agentsrv serve` runs.

    \b
    Examples:
      agentsrv schedules
      agentsrv schedules show nightly
      agentsrv schedules pause nightly
    """
    if context.invoked_subcommand:
        context.obj = as_json  # it may stand before `show` too
        return
    found = connect().schedules(profile=profile)
    if as_json:
        print_json_list(found)
        return
    if not found:
        click.echo("no procedure has a SCHEDULE", err=True)
        return
    rows = [["PROCEDURE", "SCHEDULE", "STATE", "NEXT", "LAST"]]
    for each in found:
        first, *later = [zoned_time(moment) for moment in each.next[:3]] or [""]
        last = f"{zoned_time(each.firings[0].due)} {_fate(each.firings[0])}" if each.firings else ""
        rows += [[each.procedure, each.schedule, _state(each), first, last], *(["", "", "", x, ""] for x in later)]
    errors = dict.fromkeys(as_text(line) for each in found if each.error for line in each.error.lines())
    click.echo("\n".join([*table(rows), *([""] if errors else []), *errors]))
    _warn_if_unwatched(found)


@schedules.command(short_help="Show a procedure's next firings, and what became of its last ones.")
@click.argument("name")
@_profile_option
@json_option
@connection_options
def show(name: str, profile: str | None, as_json: bool) -> None:
    """Show the next ten firings of a procedure's schedules, and what became of the last hundred.

    \b
    Example:
      agentsrv schedules show nightly
    """
    found = connect().schedules(name, next=10, history=100, profile=profile)
    if as_json or click.get_current_context().obj:
        click.echo(msgspec.json.encode(found))
        return
    for each in found:
        rows = [[zoned_time(firing.due), _fate(firing)] for firing in reversed(each.firings)]
        rows += [
            [zoned_time(moment), "to come, unless still paused" if each.paused else "to come"] for moment in each.next
        ]
        lines = [*(each.error.lines() if each.error else ()), *table(rows)]
        click.echo("\n  ".join([f"{each.procedure}, {each.schedule or each.file}: {_state(each)}", *lines]))
    _warn_if_unwatched(found)


@schedules.command(short_help="Stop a procedure's schedules from firing.")
@click.argument("name")
@connection_options
def pause(name: str) -> None:
    """Stop a procedure's schedules from firing, on every server and across restarts. Its runs go on.

    \b
    Example:
      agentsrv schedules pause nightly
    """
    connect().pause_schedule(name)
    click.echo(f"paused {name}", err=True)


@schedules.command(short_help="Let a procedure's schedules fire again.")
@click.argument("name")
@connection_options
def unpause(name: str) -> None:
    """Let a procedure's schedules fire again. What fell due during the pause is not caught up.

    \b
    Example:
      agentsrv schedules unpause nightly
    """
    connect().unpause_schedule(name)
    click.echo(f"unpaused {name}", err=True)


def _warn_if_unwatched(found: list[api.Schedule]) -> None:
    if not any(each.watched for each in found) and any(each.schedule for each in found):
        click.echo("no server is watching yet: schedules fire only while `agentsrv serve` runs", err=True)


def _state(schedule: api.Schedule) -> str:
    if schedule.error or schedule.paused:
        return ", ".join(word for word, holds in (("broken", schedule.error), ("paused", schedule.paused)) if holds)
    return f"behind since {zoned_time(schedule.overdue)}" if schedule.overdue else "active"


def _fate(firing: api.Firing) -> str:
    return _outcome(firing) + (", late" if firing.is_late else "")


def _outcome(firing: api.Firing) -> str:
    if firing.run:
        how = ", caught up" if firing.outcome == "caught up" else ""
        return f"run {firing.run} {(firing.status or '').replace('_', ' ')}".strip() + how
    return firing.outcome + (f" {firing.times:,} times, to {zoned_time(firing.last_due)}" if firing.times > 1 else "")
