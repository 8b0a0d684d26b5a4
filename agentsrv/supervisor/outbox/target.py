"""What the outbox needs of a place that it sends to."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Row

from agentsrv.store.outbox import Channel
from fexlang.secrets import Mask

if TYPE_CHECKING:
    from agentsrv.supervisor.outbox.wording import Alert

MOST_IN_A_BURST = 1000
_LONGEST_SECONDS = 120


class NotSentError(Exception):
    """Says why a target may not have got a message."""


class Target(ABC):
    channel: Channel
    key: str
    """Its name in the store."""
    name: str
    """Its name for users, which holds no secret."""
    gathers = False
    """Whether it waits a moment for the rest of a burst."""

    @abstractmethod
    def batch_size(self, waiting: int) -> int:
        """How many of the waiting entries go into the next message."""

    @abstractmethod
    def describe(self, entries: Sequence[Row[Any]]) -> str:
        """Name a message in a warning, as in `the failure mail for run 7`."""

    @abstractmethod
    def compose(self, entries: Sequence[Row[Any]], address: str, mask: Mask, connection: Connection) -> Sequence[Any]:
        """Read and mask what `send` needs. Links start with the `address`."""

    def prepare(self) -> None:  # noqa: B027
        """Import its library and check its settings, or raise NotSentError. It blocks, and sends nothing."""

    @abstractmethod
    def send(self, items: Sequence[Any], *, is_patient: bool) -> str:
        """Send one message, or raise NotSentError. Returns what went wrong that another try would not mend.

        A server `is_patient`. A command gives a silent target less time, since it waits before it exits.
        """

    async def deliver(self, items: Sequence[Any], *, is_patient: bool) -> str:
        """Call `send` on a thread that can be left behind, since nothing can break into a name look-up."""
        result: Future[str] = Future()
        result.set_running_or_notify_cancel()
        send = partial(self.send, items, is_patient=is_patient)
        threading.Thread(target=_fill, args=(result, send), name="outbox", daemon=True).start()
        try:
            return await asyncio.wait_for(asyncio.wrap_future(result), _LONGEST_SECONDS)
        except TimeoutError:
            raise NotSentError(f"it did not finish its answer in {_LONGEST_SECONDS} seconds") from None


class AlertTarget(Target):
    """A target that people read."""

    def compose(self, entries: Sequence[Row[Any]], address: str, mask: Mask, connection: Connection) -> list["Alert"]:
        from agentsrv.supervisor.outbox.wording import alert_for

        return [alert for entry in entries if (alert := alert_for(entry, address, mask, connection))]


def cause_of(error: BaseException) -> str:
    """Say why a request failed, without its library's own words: those repeat the URL."""
    from agentsrv.tls.client import causes, handshake_failure

    if failure := handshake_failure(error, "REQUESTS_CA_BUNDLE"):
        return failure
    for cause in reversed(list(causes(error))):
        if isinstance(cause, TimeoutError):
            return "it did not answer in time"
        if isinstance(cause, ConnectionResetError):
            return "it closed the connection without an answer"
        if isinstance(cause, OSError) and isinstance(cause.strerror, str):
            return cause.strerror.lower()
    return f"the request failed with {type(error).__name__}"


def _fill(result: Future[str], send: Callable[[], str]) -> None:
    try:
        result.set_result(send())
    except NotSentError as error:
        result.set_exception(error)
    except Exception as error:  # each library has errors of its own
        result.set_exception(NotSentError(cause_of(error)))
