"""The table of commands, and what happens to their errors."""

import importlib
import keyword
import sys
from typing import Any

import click

from agentsrv.protocol import Failure
from agentsrv_client.cli.layout import as_text
from agentsrv_client.cli.options import connection_options
from fexlang.errors import Code, FexError, nearest

COMMANDS = {
    "run": "running",
    "console": "console",
    "resume": "running",
    "backfill": "backfilling",
    "cancel": "running",
    "event": "running",
    "runs": "history",
    "show": "history",
    "log": "history",
    "results": "history",
    "agents": "agents",
    "connections": "connections",
    "listeners": "listeners",
    "schedules": "schedules",
    "alerts": "alerts",
    "check": "checking",
    "test": "testing",
    "lsp": "editing",
    "graph": "documenting",
    "describe": "documenting",
    "impact": "documenting",
    "serve": "serve",
    "token": "token",
    "backup": "store",
    "store": "store",
    "import": "importing",
    "export": "exporting",
    "worker": "workers",
    "workers": "workers",
    "init": "init",
}
"""Each command's module in this package, in the order of the help."""

_OTHER_NAMES = {"history": "runs", "list": "runs", "status": "show", "help": "--help", "kill": "cancel"}
"""What other tools call them."""

_EXIT_STATUSES: dict[int, int] = {
    Code.BAD_PARAMETER: 2,
    Code.SERVER_UNAVAILABLE: 69,
    Code.TOKEN_REFUSED: 69,
    Code.NOT_ALLOWED: 69,
    Code.QUEUE_FULL: 69,
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            meant = _OTHER_NAMES.get(cmd_name) or nearest(cmd_name, COMMANDS)
            ctx.fail(f"there is no command {cmd_name}" + (f"; did you mean {meant}?" if meant else ""))
        module = importlib.import_module(f"{__package__}.{COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except FexError as error:
            click.echo(as_text("\n".join(Failure.of(error).lines())), err=True)
            ctx.exit(_EXIT_STATUSES.get(error.code, 1))
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            raise  # click leaves quietly
        except OSError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="agentsrv", message="agentsrv %(version)s")
@connection_options
@click.pass_context
def agentsrv(context: click.Context) -> None:
    """Run procedures and process flows, and look at what they did.

    \b
    Example:
      agentsrv init
      agentsrv run demo/split_by_state
    """
    if context.get_parameter_source("server") is click.core.ParameterSource.COMMANDLINE:
        command = agentsrv.get_command(context, context.invoked_subcommand or "")
        if command and not any(option.name == "server" for option in command.params):
            context.fail(f"{command.name} works on the project folder here, and cannot ask a server")
