"""Sends mail through the configured SMTP server."""

import mimetypes
import os
import re
import smtplib
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, nullcontext, suppress
from email import charset, encoders, policy
from email.header import Header
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr, formatdate, make_msgid
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from agentsrv.project import live_databases, own_writes
from agentsrv.project.files import file_error
from agentsrv.project.folder import Project
from agentsrv.tls.client import Tls, file_in, handshake_failure
from fexlang.addresses import parse_addresses
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

Interruptible = Callable[[Callable[[], object]], AbstractContextManager[None]]

Replies = dict[str, tuple[int, bytes]]
"""The server's code and words, by recipient."""

MOST_BYTES = 50 << 20
_TIMEOUT_SECONDS = 30
_MOST_SUBJECT = 900
_CA_SETTING = "mail.ca_file"
_CLOSING = 421
"""The reply with which a server ends the session, at any stage."""

# The newer email API would decode a `=?utf-8?...?=` in users' text, and write out the line breaks inside it.
_WIRE = policy.compat32.clone(linesep="\r\n", mangle_from_=False)
_UTF_8 = charset.Charset("utf-8")
_UTF_8.body_encoding = charset.QP


class PartlySent(FexError):
    """A failure after which some recipients have the mail, or may have it."""


class Attachment(Struct, frozen=True):
    name: str
    content: bytes


class Letter(Struct, frozen=True):
    to: str
    """Addresses with commas or semicolons between them, as are the other lists."""
    subject: str
    body: str
    attachments: tuple[Attachment, ...] = ()
    cc: str = ""
    bcc: str = ""
    sender: str = ""
    reply_to: str = ""
    importance: str = ""
    html: bool = False


def attach(project: Project, path: str, name: str = "", shown: str = "") -> Attachment:
    shown = shown or project.relative(path)
    own_writes.need(path)
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise FexError(Code.MAIL_FAILED, f"cannot send {shown}: it is not an ordinary file")
        _refuse_large(os.path.getsize(path), shown)
        return Attachment(name or os.path.basename(path), live_databases.read_bytes(path))
    except OSError as error:
        raise file_error("send", shown, error, Code.MAIL_FAILED) from None


def send(project: Project, letter: Letter, interruptible: Interruptible = lambda interrupt: nullcontext()) -> None:
    _refuse_large(sum(len(each.content) for each in letter.attachments), "the attachments")
    delivery = _Delivery(project, letter)
    if project.is_test:  # only now, so that a wrong address fails there too
        return
    # On a thread of its own, because nothing can break into a name look-up, a connect or a TLS handshake.
    with interruptible(delivery.abandon):
        threading.Thread(target=delivery.run, name="mail", daemon=True).start()
        delivery.result.result()


def _refuse_large(size: int, shown: str) -> None:
    if size > MOST_BYTES:
        raise FexError(Code.LIMIT_EXCEEDED, f"cannot send {shown}: a mail carries at most {MOST_BYTES >> 20} MB")


class _Delivery:
    def __init__(self, project: Project, letter: Letter) -> None:
        settings = project.config.mail
        self.result: Future[None] = Future()
        self._url = urlsplit(settings.url)
        self._host = self._url.hostname or "localhost"
        self._port = self._url.port or (465 if self._url.scheme == "smtps" else 25)
        self._tls = Tls(ca_file=file_in(project.root, _CA_SETTING, settings.ca_file), verify=settings.verify)
        self._server: smtplib.SMTP | None = None
        self._refused: Replies = {}
        self._awaits_verdict = False
        """The whole message may have reached the server, which has not yet said whether it takes it."""
        sender, *others = parse_addresses(letter.sender or settings.sender)
        if others:
            raise FexError(Code.MAIL_FAILED, "a mail can have one sender only")
        self._sender = sender[1]
        lists = [letter.to, *filter(None, (letter.cc, letter.bcc))]
        self._recipients = list(dict.fromkeys(address for each in lists for _, address in parse_addresses(each)))
        self._message = _compose(sender, letter)

    def abandon(self) -> None:
        self.result.cancel()
        if self._server and self._server.sock:
            self._server.sock.shutdown(socket.SHUT_RDWR)

    def run(self) -> None:
        with suppress(InvalidStateError):  # it has been abandoned
            try:
                self._deliver()
                self.result.set_result(None)
            except Exception as error:
                self.result.set_exception(error)
        # After the result, so that a server which fails or stalls now cannot make a sent mail look unsent.
        if self._server:
            with suppress(OSError):
                self._server.quit()
            self._server.close()

    def _deliver(self) -> None:
        where = f"{self._host} port {self._port}"
        try:
            server = self._connect()
            if not self.result.cancelled():
                self._hand_over(server)
        except smtplib.SMTPAuthenticationError as error:
            # Its own words may repeat what it was sent.
            verb = "refused" if error.smtp_code >= 500 else "could not check"
            message = f"{where} {verb} the user name or password in mail.url ({error.smtp_code})"
            raise FexError(Code.MAIL_FAILED, message) from None
        except (OSError, ValueError) as error:
            cause = _cause(error) + (f"; it had refused {_listed(self._refused)}" if self._refused else "")
            if self._awaits_verdict:
                message = f"{where} did not confirm the mail, which may or may not have been sent: {cause}"
                raise PartlySent(Code.MAIL_FAILED, message) from None
            raise FexError(Code.MAIL_FAILED, f"mail could not be sent through {where}: {cause}") from None
        if self._refused:
            message = f"{where} refused the mail for {_listed(self._refused)}"
            if len(self._refused) < len(self._recipients):
                raise PartlySent(Code.MAIL_FAILED, f"{message}; the other recipients were sent it")
            raise FexError(Code.MAIL_FAILED, message)

    def _connect(self) -> smtplib.SMTP:
        user, is_local = self._url.username, _is_local(self._host)
        # A local relay usually offers STARTTLS with a certificate that nobody could check.
        wants_tls = self._url.scheme == "smtps" or user or self._tls.ca_file or not is_local
        context = self._tls.context() if wants_tls else None
        if self._url.scheme == "smtps":
            self._server = smtplib.SMTP_SSL(self._host, self._port, timeout=_TIMEOUT_SECONDS, context=context)
        else:
            self._server = smtplib.SMTP(self._host, self._port, timeout=_TIMEOUT_SECONDS)
        server = self._server
        server.ehlo_or_helo_if_needed()
        if context and self._url.scheme == "smtp":
            if server.has_extn("starttls"):
                server.starttls(context=context)
                server.ehlo_or_helo_if_needed()
            elif user and not is_local:
                raise FexError(Code.MAIL_FAILED, f"{self._host} offers no STARTTLS, so the password was not sent")
            elif self._tls.ca_file:
                raise FexError(Code.MAIL_FAILED, f"{self._host} offers no STARTTLS, which {_CA_SETTING} asks for")
        if user:
            server.login(unquote(user), unquote(self._url.password or ""))
        return server

    def _hand_over(self, server: smtplib.SMTP) -> None:
        """Send the message to the recipients that the server accepts.

        smtplib's `sendmail` would tell neither who was refused before a later failure, nor how far it had got.
        """
        size = [f"size={len(self._message)}"] if server.has_extn("size") else []
        _expect(server.mail(self._sender, size), 250)
        for address in self._recipients:
            code, text = server.rcpt(address)
            if code == _CLOSING:
                raise smtplib.SMTPResponseException(code, text)
            if code not in (250, 251):
                self._refused[address] = code, text
        if len(self._refused) == len(self._recipients):
            return
        _expect(server.docmd("DATA"), 354)
        # The message ends in a line end. A dot that starts a line is doubled, since one alone ends the message.
        server.send(re.sub(rb"(?m)^\.", b"..", self._message))
        self._awaits_verdict = True
        server.send(b".\r\n")
        verdict = server.getreply()
        self._awaits_verdict = not 400 <= verdict[0] < 600
        _expect(verdict, 250)


def _compose(sender: tuple[str, str], letter: Letter) -> bytes:
    body = re.sub(r"\r\n?", "\n", _encodable(letter.body))
    message: MIMEBase = MIMEText(body, "html" if letter.html else "plain", _UTF_8)  # type: ignore[arg-type]
    if letter.attachments:
        message = MIMEMultipart(_subparts=[message, *map(_part, letter.attachments)])
    message["From"] = formataddr(sender)
    for name, written in (("To", letter.to), ("Cc", letter.cc), ("Reply-To", letter.reply_to)):
        if written:
            message[name] = ", ".join(map(formataddr, parse_addresses(written)))
    subject = _one_line(letter.subject)[:_MOST_SUBJECT]
    message["Subject"] = subject if subject.isascii() and "=?" not in subject else Header(subject, "utf-8")  # type: ignore[assignment]
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = make_msgid(domain=sender[1].rpartition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    if letter.importance:
        message["Importance"] = letter.importance
    return message.as_bytes(policy=_WIRE).removesuffix(b"\r\n") + b"\r\n"


def _part(attachment: Attachment) -> MIMEBase:
    name = _one_line(attachment.name)
    kind, packing = mimetypes.guess_type("/" + name)
    if not kind or packing or kind.startswith(("message/", "multipart/")):
        kind = "application/octet-stream"
    part = MIMEBase(*kind.split("/"))
    part.set_payload(attachment.content)
    encoders.encode_base64(part)
    is_plain = re.fullmatch(r"[\w .-]+", name, re.ASCII)
    part.add_header("Content-Disposition", "attachment", filename=name if is_plain else ("utf-8", "", name))
    return part


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+", " ", _encodable(text)).strip()


def _expect(reply: tuple[int, bytes], code: int) -> None:
    if reply[0] != code:
        raise smtplib.SMTPResponseException(*reply)


def _listed(replies: Replies) -> str:
    return ", ".join(f"{address} ({_reply(*reply)})" for address, reply in replies.items())


def _cause(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        return f"it answered {_reply(error.smtp_code, error.smtp_error)}"
    if failure := handshake_failure(error, _CA_SETTING):
        return failure
    cause = getattr(error, "strerror", None) or str(error)
    return cause[:1].lower() + cause[1:] if cause[1:2].islower() else cause


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {shortened(_one_line(text if isinstance(text, str) else text.decode(errors='replace')), 200)}"


def _is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
