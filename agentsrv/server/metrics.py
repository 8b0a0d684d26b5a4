"""What /metrics tells Prometheus."""

from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from agentsrv.protocol import Status
from agentsrv.supervisor.supervisor import Supervisor


class Metrics:
    """The figures are plain counts until they are asked for, so that they cost a request or a row next to nothing."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self.requests: Counter[tuple[str, int]] = Counter()
        """By route and status."""
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        supervisor = self._supervisor
        live = Counter(run.status for run in supervisor.live.values())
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
