"""The `lsp` command."""

import click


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
    server.start_io()
