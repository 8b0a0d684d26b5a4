"""HTTPS in the Python client and the command line."""

import pytest

from agentsrv_client import Client
from fexlang.errors import FexError
from tests.servers import Server
from tests.tls.servers import UNKNOWN_AUTHORITY, WRONG_NAME

UNKNOWN = UNKNOWN_AUTHORITY.format("--ca-file (ca_file in Python)")


@pytest.fixture(scope="module")
def secure(tmp_path_factory, certificates):
    server = Server(tmp_path_factory.mktemp("https"))
    certificates.copy_to(server.root)
    server.write({"agentsrv.toml": '[server]\ncertificate = "server.pem"\nkey = "server.key"\n'})
    yield server.start()
    server.close()
    assert "Traceback" not in server.log, server.log


def outcome(server, host, ca_file=None, **options):
    try:
        url, ca_file = f"https://{host}:{server.port}", ca_file and str(server.root / ca_file)
        with Client.connect(url, server.token, ca_file=ca_file, **options) as client:
            return client.run(text="-TYPE connected").output[0]
    except FexError as error:
        return error.message


def test_the_authority_and_the_name_are_checked(secure):
    assert outcome(secure, "localhost", "ca.pem") == "connected"
    assert WRONG_NAME in outcome(secure, "127.0.0.1", "ca.pem")
    assert UNKNOWN in outcome(secure, "localhost")


def test_the_systems_authorities_are_trusted_unless_a_file_replaces_them(secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.root / "ca.pem"))
    assert outcome(secure, "localhost") == "connected"
    assert UNKNOWN in outcome(secure, "localhost", "other.pem")


def test_the_check_is_turned_off_by_name(secure):
    assert outcome(secure, "127.0.0.1", verify=False) == "connected"
    assert secure.command("runs", "--verify", "false").returncode == 0
    assert secure.command("runs", env={"AGENTSRV_VERIFY": "false"}).returncode == 0


def test_a_server_that_does_not_speak_tls_is_refused(server):
    assert "it does not speak TLS on this port" in outcome(server, "127.0.0.1")


@pytest.mark.parametrize(
    ("ca_file", "words"),
    [("ca.pem", WRONG_NAME), ("other.pem", UNKNOWN), ("junk.pem", "cannot use junk.pem: it holds no certificate")],
)
def test_a_command_says_why_it_does_not_trust_the_server(secure, ca_file, words):
    done = secure.command("runs", "--ca-file", ca_file)
    assert done.returncode and words in done.stderr and "Traceback" not in done.stderr, done.stderr
