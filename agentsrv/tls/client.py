"""A connection's TLS settings, the one place that makes a context of them, and the words for a failed handshake."""

import os
import ssl
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from msgspec import Struct

_TRUE = ("true", "1", "yes", "on")
_FALSE = ("false", "0", "no", "off")
_NAME_MISMATCHES = (62, 64)
"""OpenSSL's codes, for a host's name and for an IP address."""
_OUT_OF_DATE = (9, 10)
"""Not valid yet, and expired."""


class BadTlsSetting(ValueError):
    """A fault in a TLS setting, which the message names."""


class File(Struct, frozen=True):
    setting: str
    """Where the user gave the path."""
    path: str

    def version(self, *, is_folder: bool = False) -> tuple[int, ...]:
        """Give a stamp that changes when the file is replaced. A file that is not there is an error."""
        with self.explained():
            status = os.stat(self.path)
        if not (stat.S_ISDIR if is_folder else stat.S_ISREG)(status.st_mode):
            raise self.fault("it is not a folder" if is_folder else "it is not an ordinary file")
        if not os.access(self.path, os.R_OK):
            raise self.fault("permission denied")
        return status.st_ino, status.st_size, status.st_ctime_ns

    @contextmanager
    def explained(self, if_malformed: str = "") -> Iterator[None]:
        """Turn an error in reading the file into one that names the setting."""
        try:
            yield
        except ssl.SSLError:
            raise self.fault(if_malformed) from None
        except (OSError, ValueError) as error:
            raise self.fault((getattr(error, "strerror", None) or str(error)).lower()) from None

    def fault(self, cause: str) -> BadTlsSetting:
        return BadTlsSetting(f"{self.setting}: cannot use {self.path}: {cause}")


class Tls(Struct, frozen=True, kw_only=True):
    ca_file: File | None = None
    """With this or `ca_folder`, the system's authorities are not trusted."""
    ca_folder: File | None = None
    certificate: File | None = None
    """The client's own."""
    key: File | None = None
    key_password: str = ""
    ciphers: str = ""
    verify: bool = True
    verify_name: bool = True

    def __repr__(self) -> str:
        return f"Tls(ca_file={self.ca_file}, verify={self.verify})"  # without the password

    @property
    def is_any_public_certificate_enough(self) -> bool:
        """Whether the check would be empty: anybody can get a certificate for some name from a public authority."""
        return self.verify and not (self.verify_name or self.ca_file or self.ca_folder)

    def context(self) -> ssl.SSLContext:
        """Give a shared SSL context, which must not be changed. It is made anew once one of its files has changed."""
        versions = [file.version() for file in (self.ca_file, self.certificate, self.key) if file]
        if self.ca_folder:
            versions.append(self.ca_folder.version(is_folder=True))
        return _context(self, (*versions, ssl.get_default_verify_paths()))


# Loading the system's authorities takes far longer than connecting.
@lru_cache(maxsize=32)
def _context(tls: Tls, _versions: object) -> ssl.SSLContext:
    # Not `create_default_context`, which from Python 3.13 on refuses the certificates that MySQL makes for itself.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = tls.verify and tls.verify_name
    context.verify_mode = ssl.CERT_REQUIRED if tls.verify else ssl.CERT_NONE
    if tls.ca_file:
        with tls.ca_file.explained("it holds no certificate in PEM form"):
            context.load_verify_locations(cafile=tls.ca_file.path)
    if tls.ca_folder:
        context.load_verify_locations(capath=tls.ca_folder.path)
    if tls.verify and not (tls.ca_file or tls.ca_folder):
        context.load_default_certs()
    if tls.certificate:
        with tls.certificate.explained("it must be a PEM certificate, with its own key and that key's password"):
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(tls.certificate.path, tls.key.path if tls.key else None, tls.key_password)
    elif tls.key:
        raise tls.key.fault("no certificate is given for this key")
    if tls.ciphers:
        try:
            context.set_ciphers(tls.ciphers)
        except ssl.SSLError:
            raise BadTlsSetting(f"none of the ciphers {tls.ciphers} is known") from None
    return context


def file_in(folder: str | os.PathLike[str], setting: str, path: str | None) -> File | None:
    """The file that a setting names, if it names one. A relative path is from `folder`."""
    return File(setting, os.path.join(folder, path)) if path else None


def boolean(setting: str, value: str) -> bool:
    if value.lower() not in (*_TRUE, *_FALSE):
        raise BadTlsSetting(f"{setting} takes true or false")
    return value.lower() in _TRUE


def untrusted(error: BaseException, ca_setting: str) -> str:
    """Why the server's certificate was refused, if that is behind the error."""
    for cause in causes(error):
        if type(cause) is ssl.SSLCertVerificationError:  # aiohttp wraps it in a subclass that lacks the details
            if cause.verify_code in _NAME_MISMATCHES:
                return for_another_name(cause.verify_message)
            if cause.verify_code in _OUT_OF_DATE:
                return f"its certificate is not trusted ({cause.verify_message}); check its dates and this host's clock"
            return not_trusted(cause.verify_message, ca_setting)
    return ""


def not_trusted(reason: str, ca_setting: str) -> str:
    return f"its certificate is not trusted ({reason.rstrip('.')}); {ca_setting} names a private authority's file"


def for_another_name(reason: str) -> str:
    return f"its certificate is not trusted ({reason.rstrip('.')}); the URL must name the host as the certificate does"


def handshake_failure(error: BaseException, ca_setting: str) -> str:
    """Say why a handshake failed: an untrusted certificate, or no TLS. Empty for a server that is merely down."""
    if refusal := untrusted(error, ca_setting):
        return refusal
    for cause in causes(error):
        reason = str(getattr(cause, "reason", "")) if isinstance(cause, ssl.SSLError) else ""
        if reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE", "PACKET_LENGTH_TOO_LONG"):
            return "it does not speak TLS on this port"
        if "_ALERT_" in reason:
            return f"it refused the TLS handshake ({reason.partition('_ALERT_')[2].replace('_', ' ').lower()})"
        if isinstance(cause, TimeoutError) and "handshake" in str(cause):
            return "it did not answer the TLS handshake, and may not speak TLS on this port"
    return ""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those behind it: each driver wraps them in its own."""
    while error:
        yield error
        error = error.__cause__ or error.__context__
