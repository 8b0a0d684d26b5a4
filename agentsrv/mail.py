"""Sends mail through the configured SMTP server."""

import ipaddress
import mimetypes
import re
import smtplib
import socket
import ssl
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from email.errors import MessageError
from email.message import EmailMessage
from email.utils import formatdate, getaddresses, make_msgid
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from agentsrv.project.config import Mail
from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError

Interruptible = Callable[[Callable[[], object]], AbstractContextManager[None]]

_TIMEOUT_SECONDS = 30
_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+")


class Letter(Struct, frozen=True):
    to: str
    """Addresses with commas or semicolons between them."""
    subject: str
    body: str
    attachments: tuple[str, ...] = ()


def send(settings: Mail, letter: Letter, interruptible: Interruptible = lambda interrupt: nullcontext()) -> None:
    message, url = _compose(settings.sender, letter), urlsplit(settings.url)
    host, tls = url.hostname or "localhost", ssl.create_default_context()
    try:
        if url.scheme == "smtps":
            server: smtplib.SMTP = smtplib.SMTP_SSL(host, url.port or 465, timeout=_TIMEOUT_SECONDS, context=tls)
        else:
            server = smtplib.SMTP(host, url.port or 25, timeout=_TIMEOUT_SECONDS)
        with closing(server), interruptible(lambda: server.sock.shutdown(socket.SHUT_RDWR) if server.sock else None):
            server.ehlo_or_helo_if_needed()
            # A local relay usually offers STARTTLS with a certificate that nobody could check.
            if url.scheme != "smtps" and server.has_extn("starttls") and (url.username or not _is_local(host)):
                server.starttls(context=tls)
            if url.username:
                if not isinstance(server.sock, ssl.SSLSocket) and not _is_local(host):
                    raise FexError(Code.MAIL_FAILED, f"{host} offers no STARTTLS, so the password was not sent")
                server.login(unquote(url.username), unquote(url.password or ""))
            refused = server.send_message(message)
    except smtplib.SMTPRecipientsRefused as error:
        refused = error.recipients
    except (OSError, ValueError) as error:
        raise FexError(Code.MAIL_FAILED, f"mail could not be sent through {host}: {error}") from None
    if refused:
        raise FexError(Code.MAIL_FAILED, f"{host} refused the mail for {', '.join(refused)}")


def _compose(sender: str, letter: Letter) -> EmailMessage:
    message = EmailMessage()
    try:
        message["From"] = sender
        message["To"] = _recipients(letter.to)
        message["Subject"] = " ".join(letter.subject.split())
    except (ValueError, MessageError) as error:
        raise FexError(Code.MAIL_FAILED, f"the mail's headers are not usable: {error}") from None
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=sender.rpartition("@")[2].strip("> "))
    message.set_content(letter.body)
    for path in map(Path, letter.attachments):
        kind, _, subtype = (mimetypes.guess_type(path)[0] or "application/octet-stream").partition("/")
        try:
            message.add_attachment(path.read_bytes(), maintype=kind, subtype=subtype, filename=path.name)
        except OSError as error:
            raise file_error("attach", path.name, error, Code.MAIL_FAILED) from None
    return message


def _recipients(written: str) -> str:
    listed = written.replace(";", ",").strip(", ")
    addresses = [address for _, address in getaddresses([listed])]
    if not listed.isprintable() or not addresses or not all(map(_ADDRESS.fullmatch, addresses)):
        raise FexError(Code.MAIL_FAILED, f"{written[:200]!r} is not a list of mail addresses")
    return listed


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
