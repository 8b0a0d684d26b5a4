"""The `agents` command, which lists, shows and drops named agents."""

import click
import msgspec

from agentsrv_client.cli.layout import print_json_list, print_table, table
from agentsrv_client.cli.options import Listing, connect, connection_options, json_option


@click.group(cls=Listing, invoke_without_command=True, short_help="List, show and drop named agents.")
@json_option
@connection_options
@click.pass_context
def agents(context: click.Context, as_json: bool) -> None:
    """List the named agents.

    \b
    Examples:
      agentsrv agents
      agentsrv agents show desk
    """
    if context.invoked_subcommand:
        context.obj = as_json  # it may stand before `show` too
        return
    found = connect().agents()
    if as_json:
        print_json_list(found)
    else:
        rows = [[each.name, each.state, each.last_run, len(each.globals), len(each.holds)] for each in found]
        print_table(["NAME", "STATE", "LAST RUN", "GLOBALS", "HOLD FILES"], rows, if_empty="no named agents")


@agents.command(short_help="Show an agent's state.")
@click.argument("name")
@json_option
@connection_options
def show(name: str, as_json: bool) -> None:
    """Show an agent's globals, settings, FILEDEFs and HOLD files.

    \b
    Example:
      agentsrv agents show desk
    """
    agent = connect().agent(name)
    if as_json or click.get_current_context().obj:
        click.echo(msgspec.json.encode(agent))
        return
    parts = {"&&": agent.globals, "SET ": agent.settings, "FILEDEF ": agent.filedefs, "HOLD ": agent.holds}
    rows = [[prefix + key, value] for prefix, part in parts.items() for key, value in sorted(part.items())]
    click.echo("\n".join([f"agent {agent.name} is {agent.state}; its last run is {agent.last_run}", *table(rows)]))


@agents.command(short_help="Forget an agent.")
@click.argument("name")
@connection_options
def drop(name: str) -> None:
    """Forget an agent's state, and remove its HOLD files.

    \b
    Example:
      agentsrv agents drop desk
    """
    connect().drop_agent(name)
    click.echo(f"dropped the agent {name}", err=True)
