"""The `lsp` command."""

import gc
import sys

import click

# With Python's 700, every few keystrokes would wait for a pass through all that is cached of the project.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@click.command(short_help="Serve an editor, by the Language Server Protocol.")
@click.option("--stdio", is_flag=True, expose_value=False, help="Has no effect. Some editors always pass it.")
def lsp() -> None:
    """Give an editor problems, completion, hover, definitions and references. The editor starts this command.

    \b
    Example:
      agentsrv lsp
    """
    try:
        from agentsrv_client.lsp.server import server
    except ModuleNotFoundError as error:
        if error.name not in ("pygls", "lsprotocol"):
            raise
        raise click.ClickException("install the extra: pip install 'agentsrv[lsp]'") from None
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # pygls closes its stream at the end, and the command line still flushes standard output.
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        server.start_io(stdout=output)
