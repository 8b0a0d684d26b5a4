"""TLS for PostgreSQL. libpq does the checking, so this chooses its parameters and explains its errors."""

import os
import socket
import ssl
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from agentsrv.tls.client import BadTlsSetting, File, Tls, boolean, for_another_name, not_trusted, untrusted

_WEAK_MODES = ("disable", "allow", "prefer")
_MODES = (*_WEAK_MODES, "require", "verify-ca", "verify-full", "no-verify")
_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_SYSTEM = "system"
_NO_FILE = os.path.join(os.devnull, "none")
_TLS_REQUEST = struct.pack("!ii", 8, 80877103)
_PROBE_SECONDS = 2


def verifying(given: Mapping[str, Any], root: Path) -> dict[str, Any]:
    """Change a connection's parameters so that libpq checks the certificate and the name, if they ask for TLS."""
    parameters = dict(given)
    for name, value in parameters.items():
        if name.startswith("ssl") and not isinstance(value, str):
            raise BadTlsSetting(f"{name} is given twice")
    says_ssl = boolean("ssl", parameters.pop("ssl", "false"))
    settled = _with_libpq_defaults(parameters)
    mode = settled.get("sslmode", "prefer")
    if mode not in _MODES:
        raise BadTlsSetting(f"sslmode takes one of {', '.join(_MODES)}")
    if mode in _WEAK_MODES:
        if says_ssl and "sslmode" in parameters:
            raise BadTlsSetting(f"ssl=true contradicts sslmode={mode}")
        if says_ssl or ("sslmode" not in parameters and any(name in parameters for name in _FILES)):
            mode = "require"
    for name in _FILES:
        if settled.get(name, _SYSTEM) != _SYSTEM and not settled[name].startswith("pkcs11:"):
            parameters[name] = os.path.join(root, settled[name])
            if mode not in _WEAK_MODES:
                File(name, parameters[name]).version()
    if mode in _WEAK_MODES:
        return parameters
    parameters.pop("requiressl", None)
    if mode == "no-verify":  # under `require`, libpq still checks the authority if it finds a file of them
        return parameters | {"sslmode": "require", "sslrootcert": _NO_FILE}
    authorities = parameters.get("sslrootcert") or settled.get("sslrootcert") or _own_authorities()
    if authorities != _SYSTEM:
        Tls(ca_file=File("sslrootcert", authorities)).context()
    elif mode == "verify-ca":  # anybody can get a certificate for some name from a public authority
        raise BadTlsSetting("sslmode=verify-ca needs sslrootcert, a private authority's file")
    else:  # the OpenSSL in psycopg's wheel does not know where this system keeps them
        authorities = ssl.get_default_verify_paths().cafile or _SYSTEM
    return parameters | {"sslmode": "verify-ca" if mode == "verify-ca" else "verify-full", "sslrootcert": authorities}


def refused_certificate(error: BaseException, parameters: Mapping[str, Any]) -> str:
    """Why libpq refused the server's certificate, or its lack of one, if that is the error."""
    words = str(error)
    if "does not match host name" in words:
        mismatch = words[words.find("server certificate for") :].splitlines()[0]
        return for_another_name(mismatch)
    if "server does not support SSL" in words:
        return "it offers no TLS, which sslmode or another of the URL's ssl parameters asks for"
    if "certificate verify failed" not in words:
        return ""
    return _probe(error, parameters) or not_trusted("it failed libpq's check", "sslrootcert")


def _with_libpq_defaults(parameters: Mapping[str, Any]) -> dict[str, str]:
    """The TLS parameters as libpq settles them, from these, a service file and the environment."""
    own = {name: parameters[name] for name in ("service", "sslmode", "requiressl", *_FILES) if name in parameters}
    try:
        # libpq tells them only for a connection. With this invalid value, it gives up before it opens a socket.
        unopened = pq.PGconn.connect_start(make_conninfo(**own, target_session_attrs="none").encode())
    except psycopg.Error as error:
        raise BadTlsSetting(str(error)) from None
    settled = {option.keyword.decode(): os.fsdecode(option.val) for option in unopened.info if option.val}
    unopened.finish()
    return own | settled  # it has none if the service is unknown, which the real connection reports


def _own_authorities() -> str:
    """Choose the authorities to trust: libpq's default file if the user has one, or else the system's."""
    path = os.path.expanduser("~/.postgresql/root.crt")
    return path if os.path.exists(path) else _SYSTEM


def _probe(error: BaseException, parameters: Mapping[str, Any]) -> str:
    """Make the handshake again and send nothing, since libpq does not say what is wrong with a certificate."""
    failed, authorities = getattr(error, "pgconn", None), parameters.get("sslrootcert", _SYSTEM)
    if failed is None:
        return ""
    with suppress(OSError, ValueError, psycopg.Error):
        tls = Tls(ca_file=None if authorities == _SYSTEM else File("sslrootcert", authorities), verify_name=False)
        host, port = failed.host.decode(), int(failed.port or 5432)
        with socket.create_connection((failed.hostaddr.decode() or host, port), _PROBE_SECONDS) as plain:
            plain.sendall(_TLS_REQUEST)
            if plain.recv(1) == b"S":
                try:
                    tls.context().wrap_socket(plain, server_hostname=host).close()
                except ssl.SSLError as refusal:
                    return untrusted(refusal, "sslrootcert")
    return ""
