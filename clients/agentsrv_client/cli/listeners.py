"""The `listeners` command, which lists and releases the files that wait for a failed run."""

import click

from agentsrv import api
from agentsrv_client.cli.layout import as_text, print_json_list, print_table
from agentsrv_client.cli.options import Listing, connect, connection_options, json_option, run_argument


@click.group(cls=Listing, invoke_without_command=True, short_help="List and release listeners' files that wait.")
@json_option
@connection_options
@click.pass_context
def listeners(context: click.Context, as_json: bool) -> None:
    """List the files that no listener takes, because a run that failed may have loaded them.

    \b
    Examples:
      agentsrv listeners
      agentsrv listeners release 7
    """
    if context.invoked_subcommand:
        return
    found = connect().waiting_files()
    if as_json:
        print_json_list(found)
    else:
        print_table(["FILE", "RUN"], [[each.path, each.run] for each in found], if_empty="no file waits for a run")


@listeners.command(short_help="Let other runs take a run's files.")
@run_argument
@connection_options
def release(run_id: api.RunRef) -> None:
    """Let the next run take the files that wait for this run. It loads again whatever this run has loaded.

    \b
    Example:
      agentsrv listeners release 7
    """
    for file in connect().release_files(run_id):
        click.echo(as_text(f"released {file.path}"), err=True)
