"""Collects the figures that /metrics gives Prometheus."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv.service import workers
from agentsrv.supervisor.supervisor import Supervisor
from fexlang.errors import FexError

_STORE_SECONDS = 3


class Metrics:
    """Collects the metrics. They are plain counts until asked for, so they cost a request or a row next to nothing."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.requests: Counter[tuple[str, int]] = Counter()
        """By route and status."""
        self._cluster: api.Cluster | None = None
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    async def text(self) -> bytes:
        cluster = None
        with suppress(FexError, TimeoutError):  # the rest is most wanted when the store is down
            cluster = await asyncio.wait_for(workers.listing(self._supervisor), _STORE_SECONDS)
        self._cluster = cluster
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        supervisor = self._supervisor
        live = Counter(run.status for run in supervisor.live.values() if run.is_here)
        if self._cluster and self._cluster.configured:
            yield from _of_cluster(self._cluster)
        now = GaugeMetricFamily("agentsrv_runs", "Runs that have not ended.", labels=["status"])
        ended = CounterMetricFamily("agentsrv_runs_ended", "Runs that have ended.", labels=["level", "status"])
        for status in Status:
            if status.ended:
                ended.add_metric(["top", status], supervisor.ended[True, status])
                ended.add_metric(["child", status], supervisor.ended[False, status])
            else:
                now.add_metric([status], live[status])
        requests = CounterMetricFamily("agentsrv_http_requests", "Answered requests.", labels=["route", "status"])
        for (route, code), count in self.requests.items():
            requests.add_metric([route, str(code)], count)
        yield from (now, ended, requests)
        yield GaugeMetricFamily("agentsrv_workers", "Worker processes.", len(supervisor.pool.workers))
        yield GaugeMetricFamily(
            "agentsrv_agents_maximum", "How many agents may work at once.", supervisor.project.config.agents.maximum
        )


def _of_cluster(cluster: api.Cluster) -> Iterator[Metric]:
    slots = GaugeMetricFamily("agentsrv_worker_slots", "How many agents may work at once.", labels=["worker", "state"])
    runs = GaugeMetricFamily("agentsrv_worker_runs", "Runs that a worker has.", labels=["worker", "status"])
    queued = GaugeMetricFamily("agentsrv_queue_runs", "Runs that no worker has taken yet.", labels=["queue"])
    serving = GaugeMetricFamily("agentsrv_queue_workers", "Workers that take a queue's runs.", labels=["queue"])
    # A worker's successor may have its name while it drains, but two series may not.
    for worker in {worker.name: worker for worker in sorted(cluster.workers, key=lambda each: each.started)}.values():
        slots.add_metric([worker.name, worker.state], worker.slots)
        runs.add_metric([worker.name, Status.RUNNING], worker.running)
        runs.add_metric([worker.name, Status.WAITING], worker.waiting)
    for queue in cluster.queues:
        queued.add_metric([queue.name], queue.queued)
        serving.add_metric([queue.name], queue.workers)
    yield from (slots, runs, queued, serving)
