"""Runs one command in the agent, and sees it through: its output, its questions, and Ctrl-C."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv_client.client import Client
from agentsrv_client.console.reporting import Report
from agentsrv_client.console.screen import Screen
from agentsrv_client.console.splitting import Entry
from fexlang.errors import FexError

Ask = Callable[[str], str | None]
"""Puts a question to the user. None means that they want the run cancelled."""

_POLL_SECONDS = 0.2
"""How soon Ctrl-C is noticed."""
_QUEUED_SECONDS = 1.5


class Runner:
    def __init__(self, client: Client, screen: Screen, profile: str | None, ask: Ask | None) -> None:
        self._client = client
        self._screen = screen
        self._profile = profile
        self._ask = ask

    def run(self, entry: Entry, agent: str) -> tuple[api.Run, bool]:
        """Run an entry. Return the ended run, and whether the user broke in."""
        client, report = self._client, Report(self._client, self._screen, entry, typed=self._ask is not None)
        replies = f"reply-{os.urandom(16).hex()}" if self._ask else None
        with _noting_interrupts() as interrupted:
            run = client.run(
                text=entry.text, agent=agent, profile=self._profile, console=True, replies=replies, wait=False
            )
            try:
                seen_through = self._follow(run, report, replies, interrupted)
            except (SystemExit, KeyboardInterrupt, OSError):
                with suppress(FexError):  # on a server it would go on with nobody watching
                    client.cancel(run.id)
                raise
            finally:
                report.pause()
            run = client.get(run.id, output=False) if seen_through else client.cancel(run.id)
            report.close(run)
        if not seen_through:
            cancelled = run.status is Status.CANCELLED
            told = "Cancelled." if cancelled else f"The run had ended. All its output: agentsrv log {run.id}"
            self._screen.say(told, "yellow")
        return run, not seen_through

    def _follow(self, run: api.Run, report: Report, replies: str | None, interrupted: Event) -> bool:
        """Show a run's log until it ends. False if the user wants no more of it."""
        look_at: float | None = time.monotonic() + _QUEUED_SECONDS
        for page in self._client.log_pages(run.id, follow=True, progress_every=_POLL_SECONDS):
            if interrupted.is_set():
                self._screen.end_paging()
                self._screen.end_line()
                return False
            report.show(page)
            for line in page.lines:
                if line.kind == "prompt" and self._ask and replies:
                    report.pause()
                    self._screen.end_paging()
                    if (reply := self._ask(line.text)) is None:
                        return False
                    self._client.raise_event(replies, {"REPLY": reply})
            if look_at and time.monotonic() > look_at:
                look_at = None
                if self._client.get(run.id, output=False).status is Status.QUEUED:
                    self._screen.say(f"Waiting until other runs let the agent {run.agent} work.")
        return True


@contextmanager
def _noting_interrupts() -> Iterator[Event]:
    """Note a first Ctrl-C instead of raising it, or a run could be started and never heard of. A second raises."""
    interrupted = Event()

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    before = signal.signal(signal.SIGINT, note)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
