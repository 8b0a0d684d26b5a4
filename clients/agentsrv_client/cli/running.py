"""`run`, `resume`, `cancel` and `event`."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv_client.cli import summary
from agentsrv_client.cli.following import Printer
from agentsrv_client.cli.options import assignments, connect, connection_options, run_argument
from agentsrv_client.client import Client
from fexlang.errors import FexError

_quiet_option = click.option("-q", "--quiet", is_flag=True, help="No progress bar, and a summary only on failure.")


@click.command(short_help="Run a procedure and wait for it.")
@click.argument("words", metavar="NAME|FILE|- [P=value]...", nargs=-1)
@click.option("-c", "--command", "text", metavar="TEXT", help="Run this text instead of a procedure.")
@click.option("--agent", metavar="NAME", help="Run in this named agent, which keeps its state.")
@click.option("--profile", metavar="NAME", help="Start every new agent from NAME.prf.")
@click.option("--each", metavar="SYNONYM", help="Run once for each row, each time in a new agent.")
@click.option("--parallel", metavar="N", type=click.IntRange(0), help="With --each: N rows at once (0: the cores).")
@click.option("--single-instance", is_flag=True, help="Exit with 75 if the procedure is queued or running.")
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0, min_open=True), help="End the run after this.")
@_quiet_option
@connection_options
def run(words: tuple[str, ...], text: str | None, quiet: bool, **options: Any) -> None:
    """Run a procedure, a file, or standard input (-), and wait for it. Ctrl-C cancels the run.

    \b
    Examples:
      agentsrv run sales/load MONTH=202601
      agentsrv run extract --each states --parallel 4
      agentsrv run --agent desk -c '-TYPE &&SITE'
    """
    procedure = None
    if text is None:
        if not words:
            raise click.UsageError("name a procedure or a file, or give -c TEXT, or - for standard input")
        procedure, words = words[0], words[1:]
    parameters = assignments(words)
    if procedure == "-":
        procedure, text = None, _standard_input()
    elif procedure and os.path.splitext(procedure)[1] and os.path.isfile(procedure):
        procedure = os.path.abspath(procedure)
    _see_through(lambda client: client.run(procedure, parameters, text=text, wait=False, **options), quiet)


@click.command(short_help="Do what a run left undone.")
@run_argument
@click.option("--from", "from_steps", metavar="STEP", multiple=True, help="Run this step again, and all after it.")
@click.option("--skip", "skip_steps", metavar="STEP", multiple=True, help="Count this step as done.")
@_quiet_option
@connection_options
def resume(run_id: api.RunRef, from_steps: tuple[str, ...], skip_steps: tuple[str, ...], quiet: bool) -> None:
    """Run the steps and rows of a run that did not succeed, as a new run, and wait for it.

    \b
    Examples:
      agentsrv resume last
      agentsrv resume 42 --skip notify
    """
    _see_through(lambda client: client.resume(run_id, from_steps=from_steps, skip_steps=skip_steps, wait=False), quiet)


@click.command(short_help="End a run and all that it started.")
@run_argument
@connection_options
def cancel(run_id: api.RunRef) -> None:
    """End a run, its children and their processes. Returns when they are gone.

    \b
    Example:
      agentsrv cancel 42
    """
    ended = connect().cancel(run_id)
    how = "is cancelled" if ended.status is Status.CANCELLED else f"had already ended: {ended.status}"
    click.echo(f"run {ended.id} {how}", err=True)


@click.command(short_help="Raise an event for flows that wait for it.")
@click.argument("name")
@click.argument("words", metavar="[K=value]...", nargs=-1)
@connection_options
def event(name: str, words: tuple[str, ...]) -> None:
    """Raise an event, which WAIT FOR EVENT steps take.

    \b
    Example:
      agentsrv event ready BATCH=42
    """
    values = assignments(words)
    connect().raise_event(name, values)


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.UsageError("standard input is not UTF-8 text") from None


class _Interruption:
    """Turns Ctrl-C, SIGTERM or a hang-up into a cancel, so that the run's last output and true status still come."""

    def __init__(self) -> None:
        self.asked = False
        self._target: tuple[Client, int] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._signalled)

    def aim_at(self, client: Client, run_id: int) -> None:
        self._target = client, run_id
        if self.asked:
            self._signalled()

    def _signalled(self, *_: object) -> None:
        self.asked = True
        if self._target:
            threading.Thread(target=self._cancel, args=self._target, daemon=True).start()

    @staticmethod
    def _cancel(client: Client, run_id: int) -> None:
        with suppress(FexError):  # the main thread meets the same fault
            client.cancel(run_id)


def _see_through(submit: Callable[[Client], api.Run], quiet: bool) -> None:
    """Start a run, print its output as it comes, and exit as it ended."""
    interruption = _Interruption()
    client = connect(to_run=True)
    if interruption.asked:
        raise KeyboardInterrupt
    run_id = submit(client).id
    interruption.aim_at(client, run_id)
    Printer(client, outlive_reader=True).show(run_id, follow=True, progress=not quiet and sys.stderr.isatty())
    ended = client.get(run_id)
    if ended.exit_status or not quiet:
        with suppress(OSError):
            summary.show(ended)
    click.get_current_context().exit(ended.exit_status or 0)
