"""The `alerts` command, which lists what is undelivered and sends a trial alert."""

import click

from agentsrv_client.cli.layout import as_text, local_time, print_json_list, table
from agentsrv_client.cli.options import Listing, connect, connection_options, json_option


@click.group(cls=Listing, invoke_without_command=True, short_help="List undelivered alerts, or send a trial.")
@json_option
@connection_options
@click.pass_context
def alerts(context: click.Context, as_json: bool) -> None:
    """List the targets of alerts, failure mail and lineage events, each with what it has not got yet.

    \b
    Examples:
      agentsrv alerts
      agentsrv alerts test
    """
    if context.invoked_subcommand:
        return
    targets = connect().alerts()
    if as_json:
        print_json_list(targets)
        return
    if not targets:
        click.echo("no target is configured: set alerts.urls or mail.on_failure", err=True)
    for target in targets:
        state = f"{target.undelivered:,} undelivered" if target.undelivered else "nothing is undelivered"
        heading = f"{target.name}: {state}" + (f"; the last try failed: {target.problem}" if target.problem else "")
        lines = table([[local_time(each.added), each.title] for each in target.oldest])
        click.echo("\n  ".join([as_text(heading), *lines]))


@alerts.command(short_help="Send a trial alert to each target.")
@connection_options
@click.pass_context
def test(context: click.Context) -> None:
    """Send a trial alert to each of the alerts' URLs, and as a failure mail. Exits with 1 if any did not take it.

    \b
    Example:
      agentsrv alerts test
    """
    trials = connect().send_trial_alert()
    for trial in trials:
        click.echo(as_text(f"{trial.target}: {f'failed: {trial.problem}' if trial.problem else 'sent'}"))
    context.exit(1 if any(trial.problem for trial in trials) else 0)
