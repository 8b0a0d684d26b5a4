"""Sends `[mail] on_failure` its mail for each top run that did not succeed, after that run's end is recorded."""

import asyncio
import logging
import socket
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

import msgspec
from sqlalchemy import Connection

from agentsrv.protocol import Failure, Status
from agentsrv.store import failure_mail, listing, logs
from agentsrv.store.database import Transaction
from fexlang.errors import FexError

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor

_MOST_STEPS = 20

_log = logging.getLogger(__name__)


class FailureMail:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._project = supervisor.project
        self._sending: asyncio.Task[bool] | None = None

    def look(self) -> None:
        """Begin to send whatever is unsent."""
        if self._project.config.mail.on_failure and (self._sending is None or self._sending.done()):
            self._sending = asyncio.create_task(self._send_all())

    async def finish(self) -> None:
        if self._project.config.mail.on_failure and (self._sending is None or await self._sending):
            await self._send_all()

    async def _send_all(self) -> bool:
        """Send the unsent mails. False if it left some to the next supervisor, so a dead server delays a stop once."""
        supervisor = self._supervisor
        with suppress(FexError):  # the store's fault is reported by the runs, and the mail stays due
            while await supervisor.read(failure_mail.any_unsent):
                run = await supervisor.writer.commit(partial(failure_mail.claim, owner=supervisor.owner))
                if run is None:
                    break
                problem = await asyncio.to_thread(self._send, run, await supervisor.read(partial(self._text, run)))
                if problem:
                    _log.warning("%s", problem)
                await supervisor.writer.commit(partial(_settle, run, problem))
                if problem and supervisor.stopping:
                    return False
        return True

    def _send(self, run: int, text: tuple[str, str] | None) -> str:
        from agentsrv import mail

        mask = self._supervisor.secrets.mask
        try:
            if text:
                mail.send(
                    self._project, mail.Letter(self._project.config.mail.on_failure, mask(text[0]), mask(text[1]))
                )
        except FexError as error:
            fate = "may not have reached everyone" if isinstance(error, mail.PartlySent) else "was not sent"
            return mask(f"warning: the failure mail for run {run} {fate}: {error}")
        return ""

    def _text(self, run: int, connection: Connection) -> tuple[str, str] | None:
        """The subject and the body; None if the run is no longer in the history."""
        found = listing.newest(connection, limit=1, before=run + 1)
        if not found or (row := found[0]).id != run:
            return None
        status = {"cancelled": "was cancelled", "interrupted": "was interrupted", "refused": "was refused"}
        subject = f"{row.procedure} {status.get(row.status, row.status.replace('_', ' '))} (run {run})"
        lines = [f"{subject}.", ""]
        if row.error:
            lines += [*msgspec.json.decode(row.error, type=Failure).lines(), ""]
        steps = [step for step in logs.steps_of(connection, [run])[run] if step.status != "succeeded"]
        for step in sorted(steps, key=lambda step: step.status != "failed")[:_MOST_STEPS]:
            state = {"running": "was cut off", "pending": "did not start"}.get(step.status, step.status)
            lines.append(f"Step {step.name} {state}{': ' if step.note else ''}{step.note}")
        if steps:
            lines.append("")
        lines += [f"Project:   {self._project.root} on {socket.gethostname()}"]
        lines += [f"Submitted: {_moment(row.submitted)}", f"Ended:     {_moment(row.ended)}", ""]
        lines.append(f"To see its log: agentsrv log {run}")
        if row.status != Status.REFUSED:
            lines.append(f"To do what is left: agentsrv resume {run}")
        return f"agentsrv: {subject}", "\n".join(lines) + "\n"


def _settle(run: int, problem: str, transaction: Transaction) -> None:
    failure_mail.remove(transaction, run)
    if problem:
        logs.append(transaction, run, run, "warning", [problem])


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time).astimezone():%Y-%m-%d %H:%M:%S %Z}"
