"""A Celery worker on a thread, which listens only while its supervisor has a free slot.

It is given one message at a time, and acknowledges each as soon as it has been handed over: none is held while a run
works, and none by a host that is full.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from celery.exceptions import WorkerTerminate

from agentsrv.cluster.broker import TASK, Broker

_STOP_SECONDS = 3


class Consumer:
    def __init__(
        self,
        broker: Broker,
        queues: Iterable[str],
        *,
        delivered: Callable[[str], bool],
        ready: Callable[[], object],
        ended: Callable[[], object],
    ) -> None:
        """Start the thread, which makes all callbacks. If `delivered` is false, no message comes until `resume`."""
        self._ended = ended
        self._is_closing = False
        application = broker.application()
        application.conf.update(
            task_queues=[broker.queue(name) for name in queues],
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=True,
            broker_connection_retry_on_startup=True,
            broker_connection_max_retries=None,
            broker_channel_error_retry=True,
        )

        def take(queue: str) -> None:
            # A message can arrive while the closing worker waits for its own cancel, which must not be entered again.
            if not delivered(queue) and not self._is_closing:
                self._worker.consumer.task_consumer.cancel()

        application.task(take, name=TASK, shared=False)
        self._worker: Any = application.WorkController(
            pool_cls="solo",
            concurrency=1,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
            ready_callback=lambda _: ready(),
        )
        self._thread = threading.Thread(target=self._work, name="celery", daemon=True)
        self._thread.start()

    @property
    def is_connected(self) -> bool:
        return self._worker.consumer.connection is not None

    def resume(self) -> None:
        """Take messages again. After a lost connection Celery does so by itself."""
        consumer = self._worker.consumer
        consumer.call_soon(lambda: consumer.task_consumer and consumer.task_consumer.consume())

    def close(self) -> None:
        """Stop the Celery worker. It blocks, but not for a broker that is down."""
        self._worker.consumer.call_soon(self._terminate)
        self._thread.join(_STOP_SECONDS)

    def _work(self) -> None:
        try:
            self._worker.app.set_current()  # each thread has its own, in which tasks are looked up
            self._worker.start()
        finally:
            self._ended()

    def _terminate(self) -> None:
        self._is_closing = True
        raise WorkerTerminate
