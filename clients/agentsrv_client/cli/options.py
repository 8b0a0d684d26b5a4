"""The options and arguments that several commands share, and the client that they lead to."""

from collections.abc import Iterable

import click

from agentsrv import api
from agentsrv_client.client import Client


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    # It may stand before the command or after it. The environment must not override one that stood before.
    from_environment = context.get_parameter_source(str(option.name)) is click.core.ParameterSource.ENVIRONMENT
    if value is not None and not (from_environment and option.name in context.meta):
        context.meta[str(option.name)] = value


project_option = click.option(
    "--project",
    metavar="FOLDER",
    envvar="AGENTSRV_PROJECT",
    callback=_remember,
    expose_value=False,
    help="The project; by default the nearest folder with an agentsrv.toml.",
)

connection_options = project_option
"""What says where a command's service is."""

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def project_folder() -> str | None:
    folder: str | None = click.get_current_context().meta.get("project")
    return folder


def connect(*, to_run: bool = False) -> Client:
    """A client that is closed when the command ends. Worker processes are started only if it is `to_run` something."""
    return click.get_current_context().with_resource(Client.local(project_folder(), warm=to_run))


def _run_reference(context: click.Context, argument: click.Parameter, value: str) -> api.RunRef:
    if value == "last":
        return "last"
    if not (value.isascii() and value.isdigit() and len(value) < 19 and int(value)):
        raise click.BadParameter(f"{value!r} is neither a run's number nor `last`")
    return int(value)


run_argument = click.argument("run_id", metavar="ID", callback=_run_reference)


def assignments(words: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise click.UsageError(f"expected NAME=value, not {word!r}")
        if name in values:
            raise click.UsageError(f"{name} is given twice")
        values[name] = value
    return values
