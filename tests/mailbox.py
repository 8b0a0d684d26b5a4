"""A real SMTP server on a free port of this machine."""

import asyncio
import email
import email.policy
import socket
import ssl
import threading
from contextlib import contextmanager

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.ports import free_port

PASSWORD = "s3cr3t/p@ss"
LOGIN = "etl:s3cr3t%2Fp%40ss@"


class Mailbox:
    """It refuses addresses that start with `nobody`, and keeps a sender waiting while `gate` is not set."""

    def __init__(self, security="", host_name="127.0.0.1"):
        self.envelopes, self.sessions = [], []
        self.gate, self.reached = threading.Event(), threading.Event()
        self.gate.set()
        self.port = free_port()
        options = {}
        if security:
            self.authority = trustme.CA()
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self.authority.issue_cert(host_name).configure_cert(context)
            options = {"authenticator": self._authenticate}
            if security == "starttls":
                options |= {"tls_context": context, "require_starttls": True, "auth_required": True}
            else:
                options |= {"ssl_context": context, "auth_require_tls": False}
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, ready_timeout=30, **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self._controller.stop()

    @property
    def mails(self):
        return [email.message_from_bytes(each.content, policy=email.policy.default) for each in self.envelopes]

    def _authenticate(self, server, session, envelope, mechanism, given):
        if (given.login, given.password) == (b"etl", PASSWORD.encode()):
            return AuthResult(success=True)
        return AuthResult(success=False, handled=False, message=f"535 {given.password.decode()} is wrong")

    async def handle_RCPT(self, server, session, envelope, address, options):
        self.reached.set()
        while not self.gate.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if address.startswith("nobody"):
            return "550 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        self.sessions.append(session)
        return "250 OK"


@contextmanager
def scripted_server(replies):
    """Gives the port of a server for one session, which says what `replies` has for the start of a line.

    `greeting` is its first line, and `.` the message's end. None drops the connection, and "" says nothing.
    """
    usual = {"greeting": "220 hello", "ehlo": "250-hello\r\n250 AUTH PLAIN", "auth": "235 ok", "data": "354 go on"}

    def lines(stream):
        yield "greeting"
        for line in stream:
            yield line.decode().lower()
            if line == b"DATA\r\n" and b".\r\n" in stream:
                yield "."

    def serve():
        with listener.accept()[0] as peer, peer.makefile("rb") as stream:
            for line in lines(stream):
                reply = next((text for start, text in (usual | replies).items() if line.startswith(start)), "250 ok")
                if reply:
                    peer.sendall(reply.encode() + b"\r\n")
                if reply is None or reply.startswith("421"):
                    return

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def body_of(mail):
    return mail.get_body().get_content().replace("\r\n", "\n").rstrip("\n")
