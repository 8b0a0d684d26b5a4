"""The `backup` and `store` commands, which copy the store or move it to PostgreSQL."""

from pathlib import Path

import click

from agentsrv_client.cli.options import open_project, project_option


@click.command(short_help="Copy the project's state to a new folder.")
@click.argument("destination", metavar="DEST", type=click.Path(path_type=Path))
@project_option
def backup(destination: Path) -> None:
    """Copy the history, named agents, results, the local database and the tokens to the new folder DEST.

    Servers and runs may go on meanwhile. To restore it, stop them and put a copy of DEST in the place of .agentsrv.

    \b
    Example:
      agentsrv backup /backups/etl-monday
    """
    from agentsrv.store.backup import back_up

    back_up(open_project(), destination)
    click.echo(f"backed up to {destination}", err=True)


@click.group(short_help="Move the store to PostgreSQL.")
@project_option
def store() -> None:
    """Look after the store, which holds the history and the named agents.

    \b
    Example:
      agentsrv store move
    """


@store.command(short_help="Move the history and agents from SQLite to PostgreSQL.")
@project_option
def move() -> None:
    """Copy everything in .agentsrv/store.db to the empty PostgreSQL database that [store] url names, and check it.

    Nothing may be running in the project. If anything fails, nothing has changed. The old file is left as it is.

    \b
    Example:
      agentsrv store move
    """
    from agentsrv.store.moving import move_to_postgresql

    name, counts = move_to_postgresql(open_project())
    click.echo(f"moved to {name} and checked: runs {counts['runs']:,}, named agents {counts['agents']:,}", err=True)
