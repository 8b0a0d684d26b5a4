"""The options and arguments that several commands share, and the client that they lead to."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agentsrv import api
from agentsrv_client.client import RECONNECT_SECONDS, Client
from fexlang.errors import Code, FexError

if TYPE_CHECKING:
    from agentsrv.project.folder import Project

F = TypeVar("F", bound=Callable[..., Any])


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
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

_server_options = [
    click.option(
        name, metavar=metavar, envvar=variable, type=kind, callback=_remember, expose_value=False, help=meaning
    )
    for name, metavar, variable, kind, meaning in [
        ("--server", "URL", "AGENTSRV_URL", str, "Ask this server, with the token in AGENTSRV_TOKEN."),
        ("--ca-file", "FILE", "AGENTSRV_CA_FILE", str, "The certificates to trust for an https server."),
        ("--verify", "BOOLEAN", "AGENTSRV_VERIFY", bool, "With false, take any certificate of an https server."),
        (
            "--reconnect",
            "SECONDS",
            "AGENTSRV_RECONNECT",
            click.FloatRange(0),
            f"How long to try a server that went away; {RECONNECT_SECONDS:g} by default.",
        ),
    ]
]


def connection_options(command: F) -> F:
    """Add the options that say where a command's service is."""
    for option in reversed([project_option, *_server_options]):
        command = option(command)
    return command


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
profile_option = click.option(
    "--profile", metavar="NAME", envvar="AGENTSRV_PROFILE", help="Start every new agent from NAME.prf."
)


class Listing(click.Group):
    """A group that lists its things if no command follows."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.commands and not ctx.resilient_parsing:
            others = ", ".join(self.commands)
            ctx.fail(f"there is no command {cmd_name}: `{ctx.command_path}` alone lists them, and there are {others}")
        return super().get_command(ctx, cmd_name)


def project_folder() -> str | None:
    folder: str | None = click.get_current_context().meta.get("project")
    return folder


def server_url() -> str | None:
    url: str | None = click.get_current_context().meta.get("server")
    return url or None


def whereabouts() -> str:
    """The server or the folder that this command works on."""
    return server_url() or str(unconfigured_project().root)


def open_project(*, needs_variables: bool = True) -> "Project":
    """Open the project. A command that only reads procedures can do without the configuration's variables."""
    from agentsrv.project.folder import Project

    return Project.open(project_folder(), needs_variables=needs_variables)


def unconfigured_project() -> "Project":
    """Find the project without reading its configuration, for which a client of a server has no use."""
    from agentsrv.project.config import Config
    from agentsrv.project.folder import Project, find_root

    return Project(find_root(project_folder()), Config())


def connect(*, to_run: bool = False) -> Client:
    """A client that is closed when the command ends. Worker processes are started only if it is `to_run` something."""
    context = click.get_current_context()
    if url := server_url():
        settings = {name: context.meta[name] for name in ("reconnect", "ca_file", "verify") if name in context.meta}
        return context.with_resource(Client.connect(url, _token(), **settings))
    return context.with_resource(Client.local(project_folder(), warm=to_run))


def _token() -> str:
    if token := os.environ.get("AGENTSRV_TOKEN", "").strip():
        return token
    from agentsrv.project.tokens import Tokens

    tokens = Tokens(unconfigured_project())
    if token := tokens.read_first():
        return token
    raise FexError(Code.TOKEN_REFUSED, f"no token: set AGENTSRV_TOKEN, since {tokens.first_file} cannot be read")


def _run_reference(context: click.Context, argument: click.Parameter, value: str) -> api.RunRef:
    if value == "last":
        return "last"
    if not (value.isascii() and value.isdigit() and len(value) < 19 and int(value)):
        raise click.BadParameter(f"{value!r} is neither a run's number nor `last`")
    return int(value)


run_argument = click.argument("run_id", metavar="ID", callback=_run_reference)


def names_file(name: str) -> bool:
    """Whether a NAME|FILE argument is a file in the current folder."""
    return bool(os.path.splitext(name)[1]) and os.path.isfile(name)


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
