"""The `token` command, which makes, lists and revokes a server's tokens."""

import click

from agentsrv.project.tokens import Tokens
from agentsrv.routes import ROLES, Role
from agentsrv.store.liveness import make_state_folder
from agentsrv_client.cli.layout import local_time, print_json_list, print_table
from agentsrv_client.cli.options import json_option, open_project, project_option


@click.group(short_help="Make, list and revoke the server's tokens.")
@project_option
def token() -> None:
    """Make, list and revoke the tokens that this project's server accepts. A running server follows at once.

    \b
    Examples:
      agentsrv token create cron --role operator
      agentsrv token revoke cron
    """


@token.command(short_help="Make a token and print it.")
@click.argument("name")
@click.option("--role", type=click.Choice(ROLES), required=True, help="What its bearer may do.")
@project_option
def create(name: str, role: Role) -> None:
    """Make a token and print it. Only its digest is kept, so it cannot be shown again.

    A viewer reads. An operator also runs stored procedures, cancels, resumes and raises events. An admin also runs
    text, stores procedures and uses named agents, which is as much power as the server's own account has.

    \b
    Example:
      agentsrv token create cron --role operator
    """
    project = open_project()
    make_state_folder(project)
    click.echo(Tokens(project).create(name, role))


@token.command("list", short_help="List the tokens.")
@json_option
@project_option
def list_tokens(as_json: bool) -> None:
    """List the tokens' names and roles.

    \b
    Example:
      agentsrv token list
    """
    found = Tokens(open_project()).all()
    if as_json:
        print_json_list(found)
    else:
        rows = [[each.name, each.role, local_time(each.created)] for each in found]
        print_table(["NAME", "ROLE", "CREATED"], rows, if_empty="no tokens")


@token.command(short_help="Revoke a token.")
@click.argument("name")
@project_option
def revoke(name: str) -> None:
    """Revoke a token. Runs that it started go on.

    \b
    Example:
      agentsrv token revoke cron
    """
    Tokens(open_project()).revoke(name)
    click.echo(f"revoked the token {name}", err=True)
