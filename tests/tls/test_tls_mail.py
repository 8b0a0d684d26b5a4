"""Mail over STARTTLS, and over TLS from the start."""

import smtplib

import pytest
import trustme

from agentsrv import mail
from agentsrv.project.config import Config, Mail
from agentsrv.project.folder import Project
from fexlang.errors import FexError
from tests.mailbox import LOGIN, Mailbox
from tests.tls.servers import UNKNOWN_AUTHORITY, WRONG_NAME

UNKNOWN = UNKNOWN_AUTHORITY.format("mail.ca_file")
SCHEMES = {"starttls": "smtp", "smtps": "smtps"}


def send(root, url, **settings):
    mail.send(Project(root, Config(mail=Mail(url, **settings))), mail.Letter("ops@example.com", "Hello", "text"))


@pytest.fixture(params=SCHEMES)
def box(request, tmp_path):
    """Its certificate is for `localhost`, by the authority in `ca.pem`."""
    with Mailbox(request.param, "localhost") as box:
        box.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
        box.url = f"{SCHEMES[request.param]}://{LOGIN}localhost:{box.port}"
        yield box


def test_a_private_authority_is_trusted_by_its_file(tmp_path, box):
    send(tmp_path, box.url, ca_file="ca.pem")
    assert box.sessions[0].authenticated


def test_the_systems_authorities_are_trusted_unless_a_file_replaces_them(tmp_path, box, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    send(tmp_path, box.url)
    with pytest.raises(FexError, match=UNKNOWN):
        send(tmp_path, box.url, ca_file="other.pem")
    assert len(box.mails) == 1


@pytest.mark.parametrize(
    ("host", "ca_file", "words"),
    [
        ("127.0.0.1", "ca.pem", WRONG_NAME),
        ("localhost", "", UNKNOWN),
        ("localhost", "none.pem", "mail.ca_file: cannot use .*none.pem: no such file"),
    ],
)
def test_a_server_that_is_not_trusted_gets_nothing(tmp_path, box, host, ca_file, words):
    with pytest.raises(FexError, match=words):
        send(tmp_path, box.url.replace("localhost", host), ca_file=ca_file)
    assert not box.mails


def test_the_check_is_turned_off_by_name(tmp_path, box):
    send(tmp_path, box.url.replace("localhost", "127.0.0.1"), verify=False)
    assert box.sessions[0].authenticated


def test_there_is_no_falling_back_to_plain_text(tmp_path, certificates):
    with Mailbox() as box:
        with pytest.raises(FexError, match=r"offers no STARTTLS, which mail\.ca_file asks for"):
            send(certificates.folder, f"smtp://127.0.0.1:{box.port}", ca_file="ca.pem")
        with pytest.raises(FexError, match="it does not speak TLS on this port"):
            send(tmp_path, f"smtps://127.0.0.1:{box.port}")
    assert not box.mails


def test_smtps_means_port_465(tmp_path, monkeypatch):
    def refuse(*_):
        raise ConnectionRefusedError("not tried")

    monkeypatch.setattr(smtplib.SMTP_SSL, "connect", refuse)
    with pytest.raises(FexError, match="localhost port 465: not tried"):
        send(tmp_path, "smtps://localhost")
