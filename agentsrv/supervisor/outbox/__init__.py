"""Sends what the store's outbox holds, from whichever supervisor is alive. No run waits for it."""

import asyncio
import logging
import socket
from functools import partial
from typing import TYPE_CHECKING

from agentsrv.project.folder import Project
from agentsrv.store import outbox
from agentsrv.supervisor.outbox.sending import Sender
from agentsrv.supervisor.outbox.target import NotSentError, Target

if TYPE_CHECKING:
    from agentsrv.supervisor.supervisor import Supervisor

_log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        self._settings = supervisor.project.config.server
        self.port = self._settings.port
        """A server puts the one here on which it listens."""
        self.targets = _targets(supervisor.project)
        self._senders = [Sender(supervisor, target) for target in self.targets]

    @property
    def address(self) -> str:
        """Where links to the web console start."""
        settings = self._settings
        host = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
        own = f"{'https' if settings.certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{self.port}"
        return settings.public_url.rstrip("/") or own

    async def note_urls(self) -> None:
        """Store which URLs a server has, for the commands in whose environment some are empty."""
        if self._supervisor.project.config.alerts.urls:
            keys = [target.key for target in self.targets if target.channel == "alerts"]
            await self._supervisor.writer.commit(partial(outbox.set_targets, channel="alerts", keys=keys))

    def warn_of_faults(self) -> None:
        """Log the targets that cannot work, so that nobody learns of it only on the night that an alert is needed."""
        for target in self.targets:
            try:
                target.prepare()
            except NotSentError as error:
                _log.warning("nothing can be sent to %s: %s", target.name, error)

    def look(self) -> None:
        """Begin to send whatever is due."""
        for sender in self._senders:
            sender.look()

    async def finish(self) -> None:
        """Give what is unsent a last try. What is left waits for the next supervisor."""
        await asyncio.gather(*(sender.finish() for sender in self._senders))


def _targets(project: Project) -> list[Target]:
    """Make the configured targets. A project with none imports nothing for them."""
    config = project.config
    targets: list[Target] = []
    if config.mail.on_failure:
        from agentsrv.supervisor.outbox.mail_target import MailTarget

        targets.append(MailTarget(project))
    if urls := config.alerts.urls:
        from agentsrv.supervisor.outbox.url_target import UrlTarget

        targets += [UrlTarget(url, urls.index(url) + 1) for url in dict.fromkeys(urls) if url]
    if config.lineage.url:
        from agentsrv.supervisor.outbox.lineage_target import LineageTarget

        targets.append(LineageTarget(project))
    return targets
