"""One of the alerts' URLs, as a target of the outbox. Apprise speaks to its service."""

import logging
import re
import sys
import threading
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import Row

from agentsrv.supervisor.outbox.target import MOST_IN_A_BURST, AlertTarget, NotSentError, cause_of
from agentsrv.supervisor.outbox.wording import Alert, as_one

if TYPE_CHECKING:
    from apprise import NotifyBase

_PATIENT_SECONDS = 20
"""Apprise waits 4 seconds for an answer. A server would repeat an alert without end to a target that needs more."""
_FOR_PROGRAMS = re.compile(r"(json|xml|form|mailto)s?", re.IGNORECASE)
_MENTION_OR_LINK = re.compile(r"(?<!\w)@(?=\S)|<(?=\S)|\](?=\()")
"""The first character of `@channel` and `<users/all>`, and the middle of `[words](address)`."""
_ZERO_WIDTH_SPACE = "\u200b"


class UrlTarget(AlertTarget):
    channel = "alerts"
    gathers = True

    def __init__(self, url: str, number: int) -> None:
        self._url = url
        self._scheme = url.partition("://")[0]
        self.key = f"{zlib.crc32(url.encode(errors='replace')):08x}"  # too short to give a token away
        self.name = f"URL {number} ({self._scheme}://)"

    def batch_size(self, waiting: int) -> int:
        return MOST_IN_A_BURST

    def describe(self, entries: Sequence[Row[Any]]) -> str:
        return f"an alert to {self.name}"

    def prepare(self) -> None:
        self._load()

    def _load(self) -> "NotifyBase":
        """Have Apprise read the URL, or raise NotSentError."""
        from apprise import Apprise, AppriseAsset

        _complaints.listen()
        # After a redirect the request would be a GET, which succeeds without the alert.
        service = Apprise.instantiate(self._url, AppriseAsset(app_id="agentsrv", http_redirects=False))
        if service is None:
            raise NotSentError("Apprise does not know its service, or finds a part of it missing or malformed")
        return service

    def send(self, items: Sequence[Alert], *, is_patient: bool) -> str:
        from apprise import NotifyFormat, NotifyType, OverflowMode

        service = self._load()
        if is_patient and not re.search(r"[?&]rto=", self._url):
            service.socket_read_timeout = _PATIENT_SECONDS
        title, body = as_one(items, service.body_maxlen)
        if not _FOR_PROGRAMS.fullmatch(self._scheme):
            # Apprise escapes plain text for Slack, but Discord and Mattermost get it as it is.
            title, body = (_MENTION_OR_LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text) for text in (title, body))
        # A service may refuse what is too long, and would then get no later alert either.
        overflow = OverflowMode.TRUNCATE if service.overflow_mode == OverflowMode.UPSTREAM else service.overflow_mode
        kind = NotifyType.FAILURE if any(alert.is_failure for alert in items) else NotifyType.INFO
        # The service is called itself: `Apprise.notify` would report a failure as a success for `optional=yes`.
        if not service.notify(
            body=body, title=title, notify_type=kind, body_format=NotifyFormat.TEXT, overflow=overflow
        ):
            raise NotSentError(_complaints.latest() or "the service did not take it")
        return ""


class _Complaints(logging.Handler):
    """Takes Apprise's log, which alone says why it failed, and keeps it from ours: it may quote parts of a URL."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._of_thread = threading.local()

    def listen(self) -> None:
        logger = logging.getLogger("apprise")
        logger.addHandler(self)
        logger.propagate = False
        self._of_thread.text = ""

    def latest(self) -> str:
        return str(self._of_thread.text)

    def emit(self, record: logging.LogRecord) -> None:
        error = sys.exception()  # it logs while it handles the cause
        self._of_thread.text = cause_of(error) if isinstance(error, OSError) else record.getMessage().rstrip(".")


_complaints = _Complaints()
