"""The `run`, `resume`, `cancel` and `event` commands."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import click

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv_client.cli import summary
from agentsrv_client.cli.following import Printer
from agentsrv_client.cli.options import (
    assignments,
    connect,
    connection_options,
    names_file,
    open_project,
    profile_option,
    run_argument,
    server_url,
    unconfigured_project,
)
from agentsrv_client.client import Client
from fexlang.errors import Code, FexError

_quiet_option = click.option("-q", "--quiet", is_flag=True, help="No progress bar, and a summary only on failure.")
no_wait_option = click.option("--no-wait", is_flag=True, help="With a server: print its id, and leave it to run.")


@click.command(short_help="Run a procedure and wait for it.")
@click.argument("words", metavar="NAME|FILE|- [P=value]...", nargs=-1)
@click.option("-c", "--command", "text", metavar="TEXT", help="Run this text instead of a procedure.")
@click.option("--agent", metavar="NAME", help="Run in this named agent, which keeps its state.")
@profile_option
@click.option("--at", metavar="TIME", help="Run for this day or time: it sets &RUN_DAY and &RUN_TIME.")
@click.option("--each", metavar="SYNONYM", help="Run once for each row, each time in a new agent.")
@click.option("--parallel", metavar="N", type=click.IntRange(0), help="With --each: N rows at once (0: the cores).")
@click.option("--single-instance", is_flag=True, help="Exit with 75 if the procedure is queued or running.")
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0, min_open=True), help="End the run after this.")
@click.option("--queue", metavar="NAME", help="In a cluster: run on a worker of this queue.")
@click.option("--idempotency-key", metavar="KEY", help="If a run has this key, report that run and start no other.")
@no_wait_option
@_quiet_option
@connection_options
def run(words: tuple[str, ...], text: str | None, no_wait: bool, quiet: bool, **options: Any) -> None:
    """Run a procedure, a file, or standard input (-), and wait for it. Ctrl-C cancels the run.

    \b
    Examples:
      agentsrv run sales/load MONTH=202601
      agentsrv run nightly --at 2031-03-07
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

    def submit(client: Client) -> api.Run:
        name, body = procedure, text
        if name and names_file(name):
            name, body = _for_server(client, name) if server_url() else (os.path.abspath(name), None)
        return client.run(name, parameters, text=body, wait=False, **options)

    _see_through(submit, no_wait, quiet)


@click.command(short_help="Do what a run left undone.")
@run_argument
@click.option("--from", "from_steps", metavar="STEP", multiple=True, help="Run this step again, and all after it.")
@click.option("--skip", "skip_steps", metavar="STEP", multiple=True, help="Count this step as done.")
@click.option("--append", type=click.Choice(get_args(api.AppendChoice)), help="Settle an append that is in doubt.")
@click.option(
    "--above",
    type=click.Choice(get_args(api.AboveChoice)),
    help="Settle changed lines above a block, or a changed state.",
)
@no_wait_option
@_quiet_option
@connection_options
def resume(run_id: api.RunRef, no_wait: bool, quiet: bool, **choices: Any) -> None:
    """Run the steps and rows of a run that did not succeed, as a new run, and wait for it.

    \b
    Examples:
      agentsrv resume last
      agentsrv resume 42 --skip notify
    """
    try:
        _see_through(lambda client: client.resume(run_id, **choices, wait=False), no_wait, quiet)
    except FexError as error:
        if error.code == Code.WRONG_STATE and run_id == "last":  # each try at a console is a run too
            error.message += "; for an earlier run, see agentsrv runs --status failed"
        raise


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


def _for_server(client: Client, file: str) -> tuple[str | None, str | None]:
    """Give a name if the server stores this very procedure, or else the file's text: it may not see our files."""
    from agentsrv.project.files import read_text
    from agentsrv.project.finder import Finder
    from agentsrv.project.scripts import as_sent, is_script, translated

    text, name = read_text(file, file), Finder(unconfigured_project()).name_of(os.path.abspath(file))
    if is_script(file):
        name += os.path.splitext(file)[1]
    try:
        if not name.startswith("/") and client.procedure(name).text == text:
            return name, None
    except FexError as error:
        if error.code not in (Code.PROCEDURE_NOT_FOUND, Code.BAD_PARAMETER):
            raise
    if is_script(file):
        translation = translated(open_project(), os.path.abspath(file), text, file)
        return None, as_sent(translation, file)
    return None, text


class Interruption:
    """Turns Ctrl-C, SIGTERM or a hang-up into a cancel, so that the run's last output and true status still come.

    A second Ctrl-C gives up that output, of which there may be a great deal.
    """

    def __init__(self) -> None:
        self.asked = False
        self._target: tuple[Callable[[], object], Printer] | None = None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._signalled)

    def aim_at(self, cancel: Callable[[], object], printer: Printer) -> None:
        self._target = cancel, printer
        if self.asked:
            _begin_to(cancel)

    def _signalled(self, number: int, _: object) -> None:
        if self._target:
            cancel, printer = self._target
            printer.had_enough |= self.asked and number == signal.SIGINT
            _begin_to(cancel)
        self.asked = True


def _begin_to(cancel: Callable[[], object]) -> None:
    def quietly() -> None:
        with suppress(FexError):  # the main thread meets the same fault
            cancel()

    threading.Thread(target=quietly, daemon=True).start()


def _see_through(submit: Callable[[Client], api.Run], no_wait: bool, quiet: bool) -> None:
    """Start a run, print its output as it comes, and exit as it ended."""
    if no_wait and not server_url():
        raise click.UsageError("--no-wait needs --server: without one, a run ends with this command")
    interruption = Interruption()
    client = connect(to_run=True)
    if interruption.asked:
        raise KeyboardInterrupt
    stored = submit(client)
    if no_wait and not interruption.asked and stored.status is not Status.REFUSED:
        click.echo(stored.id)
        return
    printer = Printer(client, outlive_reader=True)
    interruption.aim_at(partial(client.cancel, stored.id), printer)
    try:
        printer.show(stored.id, follow=True, progress=not quiet and sys.stderr.isatty())
        ended = client.get(stored.id, wait=printer.had_enough, output=False)
    except FexError as error:
        if error.code in (Code.SERVER_UNAVAILABLE, Code.TOKEN_REFUSED):
            error.message += f"\nhow run {stored.id} ends is not known here; see agentsrv log {stored.id} --follow"
        raise
    if printer.had_enough:
        click.echo(f"to see all its output: agentsrv log {ended.id}", err=True)
    if ended.exit_status or not quiet:
        with suppress(OSError):
            summary.show(ended)
    if printer.fault:
        cause = (printer.fault.strerror or str(printer.fault)).lower()
        click.echo(f"cannot write standard output: {cause}; to see it: agentsrv log {ended.id}", err=True)
    click.get_current_context().exit(ended.exit_status or int(bool(printer.fault)))
