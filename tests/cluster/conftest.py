from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.clusters import BROKERS, cluster_in

WORKERS = {"a": "default,east", "b": "default,west"}


_running = {}
_stack = ExitStack()


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """The clusters last for this folder's tests only: idle workers would take processor time from all the others."""
    if nextitem is None or nextitem.path.parent != Path(__file__).parent:
        _running.clear()
        _stack.close()


@pytest.fixture(scope="session")
def _clusters(tmp_path_factory):
    def emptied(broker):
        if broker not in _running:
            _running[broker] = _stack.enter_context(cluster_in(tmp_path_factory.mktemp(broker), BROKERS[broker]))
        cluster = _running[broker]
        for run in cluster.sql("SELECT id FROM runs WHERE ended IS NULL") if cluster.workers else ():
            cluster.client.cancel(run.id)
        cluster.empty()
        gone = [name for name in WORKERS if name not in cluster.workers or cluster.workers[name].has_exited]
        for worker in [cluster.start(name, WORKERS[name]) for name in gone]:
            worker.ready()
        return cluster

    with _stack:
        yield emptied


@pytest.fixture(params=BROKERS)
def on_each_broker(request, _clusters):
    """The workers `a` and `b` have one slot each. Both serve `default`; `a` also serves `east`, and `b` `west`."""
    return _clusters(request.param)


@pytest.fixture
def cluster(_clusters):
    """The same, for what does not depend on the broker."""
    return _clusters("rabbitmq")
