"""TLS to a cluster's broker: Redis itself, and RabbitMQ behind a server that ends TLS for it."""

import ssl
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from agentsrv.cluster.broker import Broker, BrokerSender, address_of
from agentsrv.project.config import Cluster
from fexlang.errors import FexError
from tests.clusters import BROKERS, OwnRedis, cluster_in
from tests.ports import free_port, is_listening
from tests.projects import until
from tests.services import unavailable
from tests.tls.servers import KEY_PASSWORD, UNKNOWN_AUTHORITY, WRONG_NAME, redis_server, tls_front

UNKNOWN = UNKNOWN_AUTHORITY.format("cluster.ca_file")
RABBITMQ = urlsplit(BROKERS["rabbitmq"])


@contextmanager
def rabbitmq_front(context, port=None):
    """Gives its URL."""
    if not is_listening(RABBITMQ.port, RABBITMQ.hostname):
        unavailable(f"no amqp broker at port {RABBITMQ.port}")
    with tls_front(context, (RABBITMQ.hostname, RABBITMQ.port), port) as port:
        yield f"amqps://{RABBITMQ.username}:{RABBITMQ.password}@localhost:{port}{RABBITMQ.path}"


@pytest.fixture(scope="module", params=["redis", "rabbitmq"])
def url(request, certificates):
    if request.param == "redis":
        with redis_server(certificates) as port:
            yield f"rediss://localhost:{port}/0"
    else:
        with rabbitmq_front(certificates.server_context()) as url:
            yield url


@pytest.fixture
def outcome(certificates):
    def connect(url, ca_file=""):
        """`connected`, or why a worker would not start."""
        broker = Broker(address_of(Cluster(broker=url, ca_file=ca_file), certificates.folder), "key")
        if refusal := broker.refusal():
            return refusal
        with broker.application().connection_for_read() as connection:
            connection.ensure_connection(max_retries=0)
        return "connected"

    return connect


def by_address(url):
    return url.replace("localhost", "127.0.0.1")


def test_the_authority_and_the_name_are_checked(url, outcome):
    assert outcome(url, "ca.pem") == "connected"
    assert WRONG_NAME in outcome(by_address(url), "ca.pem")
    assert UNKNOWN in outcome(url, "other.pem")
    assert UNKNOWN in outcome(url)


@pytest.mark.parametrize("query", ["ssl=true", "ssl_cert_reqs=required", "ssl_cert_reqs=CERT_OPTIONAL"])
def test_a_parameter_asks_for_tls_as_the_scheme_does(url, outcome, query):
    asking = f"{url.replace('s://', '://')}?{query}"
    assert outcome(f"{asking}&ssl_ca_certs=ca.pem") == "connected"
    assert WRONG_NAME in outcome(by_address(asking), "ca.pem")
    assert UNKNOWN in outcome(asking)


def test_the_systems_authorities_are_trusted_unless_a_file_replaces_them(url, outcome, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.folder / "ca.pem"))
    assert outcome(url) == "connected"
    assert WRONG_NAME in outcome(by_address(url))
    assert UNKNOWN in outcome(url, "other.pem")


def test_a_check_is_turned_off_only_by_name(url, outcome):
    assert outcome(f"{by_address(url)}?ssl_cert_reqs=none") == "connected"
    assert outcome(f"{by_address(url)}?ssl_check_hostname=false", "ca.pem") == "connected"
    assert UNKNOWN in outcome(f"{url}?ssl_check_hostname=false", "other.pem")


def test_an_expired_certificate_is_refused(certificates, outcome):
    with rabbitmq_front(certificates.server_context("expired")) as url:
        assert "certificate has expired" in outcome(url, "ca.pem")


def test_a_client_shows_its_own_certificate_to_redis(certificates, outcome):
    with redis_server(certificates, clients_certified="yes") as port:
        own = f"ssl_certfile=client.pem&ssl_keyfile=locked.key&ssl_password={KEY_PASSWORD}"
        assert outcome(f"rediss://localhost:{port}/0?{own}", "ca.pem") == "connected"
        for _ in range(10):  # the driver may or may not see the refusal itself
            assert "refused the TLS handshake (certificate required)" in outcome(
                f"rediss://localhost:{port}/0", "ca.pem"
            )


def test_a_client_shows_its_own_certificate_to_rabbitmq(certificates, outcome):
    context = certificates.server_context()
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(certificates.folder / "ca.pem")
    with rabbitmq_front(context) as url:
        assert outcome(f"{url}?ssl_certfile=client.pem&ssl_keyfile=client.key", "ca.pem") == "connected"


def test_a_broker_that_does_not_speak_tls_is_refused(tmp_path, outcome, monkeypatch):
    monkeypatch.setattr("agentsrv.cluster.broker._CONNECT_SECONDS", 0.5)
    plain = OwnRedis(tmp_path).start()
    try:
        assert "speak TLS on this port" in outcome(plain.url.replace("redis:", "rediss:"))
        assert "speak TLS on this port" in outcome(f"amqps://127.0.0.1:{plain.port}//")
    finally:
        plain.close()


@pytest.mark.parametrize(
    ("url", "ca_file", "words"),
    [
        ("rediss://localhost/0", "none.pem", "cluster.ca_file: cannot use .*none.pem: no such file"),
        ("amqps://localhost//", "junk.pem", "cluster.ca_file: .* it holds no certificate"),
        ("amqp://localhost//", "ca.pem", "cluster.broker does not use TLS; begin it with amqps://"),
        ("rediss://localhost/0?ssl_cert_reqs=never", "", "ssl_cert_reqs takes required or none"),
        ("rediss://localhost/0?ssl_verify=false", "", "ssl_verify is not supported"),
        ("rediss://localhost/0?ssl_check_hostname=false", "", "ssl_check_hostname=false needs cluster.ca_file"),
        ("amqps://localhost//?ssl_certfile=client.pem&ssl_keyfile=locked.key", "", "ssl_certfile: cannot use"),
        ("amqps://localhost//;amqp://localhost//", "", "with TLS, the URL names one broker"),
    ],
)
def test_a_faulty_setting_is_named(certificates, url, ca_file, words):
    with pytest.raises(FexError, match=words):
        address_of(Cluster(broker=url, ca_file=ca_file), certificates.folder)


def test_a_worker_does_a_run_over_tls(tmp_path, url, certificates):
    with cluster_in(tmp_path, url) as cluster:
        cluster.configure(ca_file=certificates.folder / "ca.pem")
        cluster.start("a").ready()
        assert cluster.ended(cluster.submit("-TYPE done")).lines == ["done"]


@pytest.mark.parametrize("command", [["worker"], ["serve", "--port", "0"], ["run", "main.fex"]], ids=lambda c: c[0])
def test_a_command_stops_at_a_broker_that_is_not_trusted(tmp_path, certificates, command):
    with redis_server(certificates) as port, cluster_in(tmp_path, f"rediss://:s3cret@localhost:{port}/0") as cluster:
        cluster.write({"main.fex": "-TYPE done"})
        done = cluster.command(*command)
    assert done.returncode == 1 and "cluster.broker: " in done.stderr and UNKNOWN in done.stderr, done.stderr
    assert "Traceback" not in done.stderr and "s3cret" not in done.stderr


def test_a_worker_stops_when_its_broker_comes_back_with_a_bad_certificate(tmp_path, certificates):
    port = free_port()
    with cluster_in(tmp_path, BROKERS["rabbitmq"]) as cluster:
        with rabbitmq_front(certificates.server_context(), port) as cluster.broker:
            cluster.configure(ca_file=certificates.folder / "ca.pem")
            worker = cluster.start("a").ready()
        with rabbitmq_front(certificates.server_context("expired"), port):
            assert worker.process.wait(60) == 1
        cluster.broker = BROKERS["rabbitmq"]  # to remove its queues
    assert "cluster.broker: its certificate is not trusted (certificate has expired)" in worker.log


def test_a_bad_certificate_is_logged_after_an_outage(certificates, caplog):
    port = free_port()
    settings = Cluster(broker=f"amqps://localhost:{port}//")
    courier = BrokerSender(Broker(address_of(settings, certificates.folder), "key"), str)
    courier.send("default")
    until(lambda: "refused" in caplog.text)
    with rabbitmq_front(certificates.server_context(), port):
        courier.send("default")
        until(lambda: UNKNOWN in caplog.text)
    courier.close()
