"""Tells a cluster's workers, through Celery, that runs are waiting.

A message says only that a run waits in a queue, and the worker that gets it claims one in the store. If more wait, that
worker sends a message in turn. So one that the broker holds will do for any number, and one too many costs a look.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agentsrv.project.config import FILE_NAME, Cluster
from agentsrv.tls.brokers import CA_SETTING, celery_settings, refused_handshake, split_url
from agentsrv.tls.client import BadTlsSetting, Tls, handshake_failure, untrusted
from fexlang.engines import with_escaped_password
from fexlang.errors import Code, FexError, Place

if TYPE_CHECKING:
    from celery import Celery
    from kombu import Queue

TASK = "agentsrv.take"

_DRIVERS = {"amqp": "amqp", "amqps": "amqp", "redis": "redis", "rediss": "redis"}
_REFUSALS = {"AccessRefused", "NotAllowed", "AuthenticationError", "ResponseError"}
"""The two drivers' errors for a wrong login, and for a virtual host or database that is not there."""
_CONNECT_SECONDS = 5
_UNUSED_QUEUE_SECONDS = 86400

_log = logging.getLogger(__name__)


class Address(NamedTuple):
    url: str
    tls: Tls | None = None


def address_of(settings: Cluster, root: Path) -> Address:
    """Where the broker is. Faulty settings and a missing driver are errors."""
    url = with_escaped_password(settings.broker)
    driver = _DRIVERS.get(url.partition("://")[0])
    if driver is None:
        message = "cluster.broker: expected a URL like amqp://user:password@host/vhost or redis://host/0"
        raise FexError(Code.BAD_CONFIGURATION, message, place=Place(FILE_NAME, 0))
    if not (find_spec("celery") and find_spec(driver)):
        raise FexError(Code.BAD_CONFIGURATION, "a cluster needs the extra: pip install 'agentsrv[cluster]'")
    try:
        return Address(*split_url(url, settings.ca_file, root))
    except BadTlsSetting as error:
        raise FexError(Code.BAD_CONFIGURATION, str(error), place=Place(FILE_NAME, 0)) from None


class Broker:
    """A cluster's broker. `key` keeps this cluster's queues apart from all others on it."""

    def __init__(self, address: Address, key: str) -> None:
        self._url, self.tls = address
        self._prefix = f"agentsrv.{key}."

    def application(self) -> "Celery":
        from celery import Celery

        application = Celery("agentsrv", set_as_current=False, fixups=[])
        options: dict[str, object] = {"max_retries": 0}
        if self._url.startswith("redis"):
            options |= {"global_keyprefix": self._prefix, "socket_timeout": _CONNECT_SECONDS * 2}
        application.conf.update(
            # Unlike `broker_url`, these two are not overridden by another program's CELERY_BROKER_URL.
            broker_read_url=self._url,
            broker_write_url=self._url,
            broker_transport_options=options,
            broker_connection_timeout=_CONNECT_SECONDS,
            task_default_exchange="agentsrv",
            task_serializer="json",
            accept_content=["json"],
            task_ignore_result=True,
            task_default_delivery_mode="transient",
        )
        if self.tls:
            application.conf.update(celery_settings(self._url, self.tls))
        return application

    def refusal(self) -> str:
        """Why this URL cannot work, if it cannot. A broker that is merely down may be back. It blocks."""
        error = self._try_connecting()
        if type(error).__name__ in _REFUSALS:
            return f"the broker refuses this URL: {error}"
        if not (error and self.tls):
            return ""
        return handshake_failure(error, CA_SETTING) or refused_handshake(self._url, self.tls, _CONNECT_SECONDS)

    def certificate_fault(self) -> str:
        """Why its certificate is not trusted, if it is up and that is so. It blocks."""
        error = self._try_connecting() if self.tls else None
        return untrusted(error, CA_SETTING) if error else ""

    def _try_connecting(self) -> Exception | None:
        with self.application().connection_for_read() as connection:
            try:
                connection.ensure_connection(max_retries=0, reraise_as_library_errors=False)
            except Exception as error:  # each transport has its own
                return error
        return None

    def queue(self, name: str) -> "Queue":
        from kombu import Queue

        return Queue(self._prefix + name, routing_key=self._prefix + name, expires=_UNUSED_QUEUE_SECONDS)


class BrokerSender:
    """Sends from a thread, so that a broker that is down holds up nothing. What cannot be sent is dropped."""

    def __init__(self, broker: Broker, mask: Callable[[str], str]) -> None:
        self._broker = broker
        self._mask = mask
        self._due: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._closed = False
        self._faults: set[str] = set()

    def send(self, queue: str, *, unended: int | None = None) -> None:
        """Send a message for a queue, unless the broker holds one that nobody has taken yet.

        Runs go by while the thread connects, so no more messages are kept due than there are `unended` runs.
        """
        with self._changed:
            if unended is None or self._due[queue] < unended:
                self._due[queue] += 1
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="broker_sender", daemon=True)
                self._thread.start()
            self._changed.notify()

    def close(self) -> None:
        """Stop the sending thread, and block a short while for it to end."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        if self._thread:
            self._thread.join(_CONNECT_SECONDS)

    def _work(self) -> None:
        application, connection = self._broker.application(), None
        is_last = False
        while not is_last:
            with self._changed:
                self._changed.wait_for(lambda: self._due or self._closed)
                due, self._due = self._due, Counter()
                is_last = self._closed
            # A connection that has been idle may have broken long ago, so a new one is tried too.
            for is_new in (True,) if connection is None else (False, True):
                try:
                    connection = connection or application.connection_for_write()
                    self._deliver(application, connection, due)
                    break
                except Exception as error:  # each transport has its own
                    if connection:
                        connection.collect(socket_timeout=1)
                    connection = None
                    if is_new:
                        self._report(self._mask(handshake_failure(error, CA_SETTING) or str(error)))
        if connection:
            with suppress(Exception):  # each transport has its own
                connection.release()  # RabbitMQ drops the last messages of a connection that is merely cut

    def _deliver(self, application: "Celery", connection: Any, due: Counter[str]) -> None:
        for name, count in due.items():
            queue = self._broker.queue(name)
            for _ in range(count - queue(connection.default_channel).queue_declare().message_count):
                producer = application.amqp.Producer(connection, auto_declare=False)
                application.send_task(TASK, [name], queue=queue, producer=producer, retry=False)
            self._faults.clear()

    def _report(self, fault: str) -> None:
        """Log each cause once, until a message gets through."""
        if fault not in self._faults:
            self._faults.add(fault)
            _log.warning("the broker cannot be reached, and runs wait until it can: %s", fault)
