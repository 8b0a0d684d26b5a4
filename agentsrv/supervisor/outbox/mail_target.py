"""The failure mail, as a target of the outbox."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row

from agentsrv.project.folder import Project
from agentsrv.supervisor.outbox.target import MOST_IN_A_BURST, AlertTarget, NotSentError
from agentsrv.supervisor.outbox.wording import Alert, as_one
from fexlang.errors import FexError

_MOST_SENT_SINGLY = 10
_LONGEST_BODY = 500_000


class MailTarget(AlertTarget):
    channel = key = "mail"
    name = "the failure mail"

    def __init__(self, project: Project) -> None:
        self._project = project

    def batch_size(self, waiting: int) -> int:
        return MOST_IN_A_BURST if waiting > _MOST_SENT_SINGLY else 1

    def describe(self, entries: Sequence[Row[Any]]) -> str:
        return f"{self.name} for run {entries[0].run}" if len(entries) == 1 and entries[0].run else self.name

    def send(self, items: Sequence[Alert], *, is_patient: bool) -> str:
        from agentsrv import mail

        try:
            mail.send(self._project, mail.Letter(self._project.config.mail.on_failure, *as_one(items, _LONGEST_BODY)))
        except mail.PartlySent as error:  # another try would repeat it for those who have it
            return f"may not have reached everyone: {error}"
        except FexError as error:
            raise NotSentError(str(error)) from None
        return ""
