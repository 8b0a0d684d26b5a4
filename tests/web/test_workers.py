"""The page of a cluster's workers."""

from tests.clusters import BROKERS, cluster_in
from tests.projects import until
from tests.web.test_pages import page_of, words


def test_one_machine_has_no_such_section(server):
    assert 'href="/workers"' not in page_of(server, "/")
    assert "not a cluster" in page_of(server, "/workers")


def test_a_queue_that_nobody_serves_is_pointed_out_until_a_worker_comes(new_server):
    with cluster_in(new_server.root, BROKERS["redis"]) as cluster:
        try:
            run = new_server.start().client.run(text="", wait=False)
            assert 'href="/workers"' in page_of(new_server, "/")
            assert "default no worker serves it 1 0" in words(page_of(new_server, "/workers"))
            cluster.start("north", slots=3).ready()
            until(lambda: "north ● working default 0 of 3" in words(page_of(new_server, "/workers")))
            cluster.ended(run)
            assert "Workernorth" in words(page_of(new_server, f"/runs/{run.id}"))
        finally:
            new_server.close()
