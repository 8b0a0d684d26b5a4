from tests.clusters import flow
from tests.stored_secrets import in_clear, in_tables

DECLARE = "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES own 'sqlite://'/etl,&P\n-RUN\n"


def test_a_secret_passes_between_hosts_encrypted_and_stays_masked(cluster):
    cluster.write(
        {
            "fetch.fex": "-READFILE words\n-SET &P = &WORD;\n" + DECLARE + "-SET &&GOT = &P;\n",
            "use.fex": "-TYPE using &P\n-UNIX test -e mended && echo &P > used\n",
            "words.csv": "WORD\nZq8fetched\n",
        }
    )
    steps = "fetch RUN fetch RETURNING &&GOT ON QUEUE 'east'", "use RUN use WITH P = &&GOT ON QUEUE 'west' AFTER fetch"
    failed = cluster.run(flow(*steps))
    assert (failed.run.status, failed.lines) == ("failed", ["using ****"]), failed.stderr
    assert in_clear(cluster) == []
    cluster.write({"mended": ""})
    assert cluster.resume(failed).lines == ["using ****"]
    assert cluster.read("used") == "Zq8fetched\n"


def test_a_named_agents_secret_is_masked_on_another_host(cluster):
    cluster.client.run(text=DECLARE + "-SET &&KEPT = &P;", parameters={"P": "Zq8kept"}, agent="safe", queue="east")
    assert cluster.client.run(text="-TYPE &&KEPT", agent="safe", queue="west").output == ["****"]
    assert in_tables(cluster.store) == []


def test_a_call_waits_encrypted(cluster):
    waiting = cluster.submit(DECLARE, parameters={"P": "Zq8waiting"}, queue="unserved")
    assert cluster.sql("SELECT run FROM placements WHERE parcel IS NOT NULL") == [(waiting.id,)]
    assert in_tables(cluster.store) == []
    cluster.client.cancel(waiting.id)


def test_a_worker_with_another_key_is_refused(cluster):
    stranger = cluster.start("stranger", env={"AGENTSRV_KEY": "ab" * 32})
    assert stranger.process.wait(60) != 0
    assert "a cluster's hosts must share one key" in stranger.log
