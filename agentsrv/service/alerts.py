"""Lists what the outbox has not delivered, and sends trial alerts."""

import asyncio
from datetime import datetime
from functools import partial

from sqlalchemy import Connection

from agentsrv import api
from agentsrv.store import outbox
from agentsrv.supervisor.outbox import wording
from agentsrv.supervisor.outbox.target import AlertTarget, NotSentError, Target
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import Code, FexError


async def listing(supervisor: Supervisor, request: api.ListAlerts) -> list[api.AlertTarget]:
    targets = supervisor.outbox.targets
    return [await supervisor.read(partial(_describe, supervisor, target, request.limit)) for target in targets]


async def send_trial(supervisor: Supervisor) -> list[api.AlertTrial]:
    """Send straight to each target: a trial that failed must not arrive at night."""
    targets = [target for target in supervisor.outbox.targets if isinstance(target, AlertTarget)]
    if not targets:
        raise FexError(Code.NOT_FOUND, "there is nowhere to send an alert: set alerts.urls or mail.on_failure")
    alert = wording.trial(supervisor.project, supervisor.outbox.address)

    async def attempt(target: Target) -> api.AlertTrial:
        try:
            problem = await target.deliver([alert], is_patient=True)
        except NotSentError as error:
            problem = str(error)
        return api.AlertTrial(target.name, supervisor.secrets.mask(problem) or None)

    return await asyncio.gather(*map(attempt, targets))


def _describe(supervisor: Supervisor, target: Target, limit: int, connection: Connection) -> api.AlertTarget:
    reached = outbox.progress(connection, target.key)
    backlog = outbox.backlog(connection, target.channel, reached.sent)
    oldest = []
    for entry in outbox.entries(connection, target.channel, reached.sent, limit):
        title = supervisor.secrets.mask(wording.title_of(entry, outbox.run_of(entry, connection)))
        oldest.append(api.UndeliveredAlert(datetime.fromtimestamp(entry.added).astimezone(), title, entry.run))
    return api.AlertTarget(target.name, backlog.size if backlog else 0, reached.problem or None, oldest)
