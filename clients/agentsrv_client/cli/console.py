"""The `console` command, which runs commands as they are typed or piped in."""

import signal
import sys

import click

from agentsrv_client.cli.options import connect, connection_options, profile_option, whereabouts
from agentsrv_client.console.session import Session
from agentsrv_client.console.temporary import drop_abandoned, temporary_agent

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


def _leave(number: int, _: object) -> None:
    # A closed terminal may hang up twice, and the second must not break into the clearing up.
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    sys.exit(128 + number)


@click.command(short_help="Type commands, and see each one run.")
@click.option("--agent", metavar="NAME", help="Work in this named agent, and not in a temporary one.")
@profile_option
@connection_options
def console(agent: str | None, profile: str | None) -> None:
    """Run each command as soon as it is complete, in one agent, so that variables and HOLD files last.

    With piped input it shows no prompt, goes on after an error, and exits with 1 if there was one.

    \b
    Examples:
      agentsrv console
      agentsrv console --agent desk < commands.fex
    """
    if sys.stdin is None:
        raise click.UsageError("standard input is closed")
    for ending in _ENDINGS:
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, _leave)
    client = connect(to_run=True)
    agent = agent and agent.lower()
    drop_abandoned(client)
    with temporary_agent(client) as temporary:
        if sys.stdin.isatty():
            from agentsrv_client.console.editor import ask
            from agentsrv_client.console.interactive import converse

            status = converse(Session(client, agent, temporary, profile, ask), whereabouts())
        else:
            from agentsrv_client.console.piped import run_piped

            status = run_piped(Session(client, agent, temporary, profile, None), sys.stdin.fileno())
    click.get_current_context().exit(status)
