"""A cluster's workers and queues, as clients see them."""

from datetime import UTC, datetime

from sqlalchemy import Connection

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv.supervisor.supervisor import Supervisor


async def listing(supervisor: Supervisor) -> api.Cluster:
    return await supervisor.read(_cluster) if supervisor.project.config.cluster.broker else api.Cluster(False, [], [])


def _cluster(connection: Connection) -> api.Cluster:
    from agentsrv.store import claims, workers

    loads, waiting, serving = workers.loads(connection), claims.waiting(connection), workers.serving(connection)
    found = [
        api.Worker(
            each.name,
            each.host,
            each.pid,
            "draining" if each.draining else "working",
            list(each.queues),
            each.slots,
            loads[owner, Status.RUNNING],
            loads[owner, Status.WAITING],
            datetime.fromtimestamp(each.started, UTC),
        )
        for owner, each in workers.living(connection).items()
    ]
    queues = [
        api.Queue(name, waiting.get(name, 0), len(serving.get(name, ()))) for name in sorted({*waiting, *serving})
    ]
    return api.Cluster(True, sorted(found, key=lambda worker: worker.name), queues)
