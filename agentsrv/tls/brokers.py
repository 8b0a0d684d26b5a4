"""TLS for a cluster's broker. Left to itself, kombu checks nothing of Redis, and not the name of RabbitMQ."""

import re
import socket
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from agentsrv.tls.client import BadTlsSetting, Tls, boolean, file_in, handshake_failure

CA_SETTING = "cluster.ca_file"

_COMMON = ("ssl", "ssl_cert_reqs", "ssl_check_hostname", "ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_ciphers")
_PARAMETERS = {"amqp": _COMMON, "redis": (*_COMMON, "ssl_ca_path", "ssl_password")}
_PORTS = {"amqps": 5671, "rediss": 6379}
_ALERT_SECONDS = 1


def split_url(url: str, ca_file: str, root: Path) -> tuple[str, Tls | None]:
    """The URL without its TLS parameters, and the TLS that it asks for. Its password must be escaped already."""
    address, _, query = url.partition("?")
    scheme, _, rest = address.partition("://")
    kind = "redis" if scheme.startswith("redis") else "amqp"
    if ";" in url and re.search(r"(^|;)(amqps|rediss)://|[?&]ssl", url):  # kombu would try the others unchecked
        raise BadTlsSetting("cluster.broker: with TLS, the URL names one broker; write a ; as %3B")
    pairs = parse_qsl(query)
    given = {name: value for name, value in pairs if name.startswith("ssl")}
    if unknown := [name for name in given if name not in _PARAMETERS[kind]]:
        raise BadTlsSetting(f"cluster.broker: {unknown[0]} is not supported; there are {', '.join(_PARAMETERS[kind])}")
    says_ssl = boolean("cluster.broker: ssl", given.pop("ssl", "false"))
    others = urlencode([(name, value) for name, value in pairs if not name.startswith("ssl")])
    rest += f"?{others}" if others else ""
    if scheme == kind and not (says_ssl or given):
        if ca_file:
            raise BadTlsSetting(f"{CA_SETTING} is set, but cluster.broker does not use TLS; begin it with {kind}s://")
        return f"{scheme}://{rest}" if "ssl=" in query else url, None
    requirement = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if requirement not in ("required", "optional", "none"):
        raise BadTlsSetting("cluster.broker: ssl_cert_reqs takes required or none")
    files = {name: file_in(root, f"cluster.broker: {name}", value) for name, value in given.items()}
    tls = Tls(
        ca_file=files.get("ssl_ca_certs") or file_in(root, CA_SETTING, ca_file),
        ca_folder=files.get("ssl_ca_path"),
        certificate=files.get("ssl_certfile"),
        key=files.get("ssl_keyfile"),
        key_password=given.get("ssl_password", ""),
        ciphers=given.get("ssl_ciphers", ""),
        verify=requirement != "none",
        verify_name=boolean("cluster.broker: ssl_check_hostname", given.get("ssl_check_hostname", "true")),
    )
    if tls.is_any_public_certificate_enough:
        raise BadTlsSetting(f"cluster.broker: ssl_check_hostname=false needs {CA_SETTING}, a private authority's file")
    tls.context()  # so that a faulty file is reported now
    return f"{kind}s://{rest}", tls


def celery_settings(url: str, tls: Tls) -> dict[str, Any]:
    if url.startswith("redis"):
        return {"broker_transport": "agentsrv.tls.redis_transport:Transport", "broker_use_ssl": {"tls": tls}}
    # py-amqp takes no context, but makes the same one of these. It checks the name only if it is given one.
    files = {"ca_certs": tls.ca_file, "certfile": tls.certificate, "keyfile": tls.key}
    options: dict[str, Any] = {name: file.path for name, file in files.items() if file}
    options |= {"cert_reqs": ssl.CERT_REQUIRED if tls.verify else ssl.CERT_NONE, "ciphers": tls.ciphers or None}
    if tls.verify and tls.verify_name:
        options["server_hostname"] = unquote(urlsplit(url).hostname or "localhost")
    return {"broker_use_ssl": options}


def refused_handshake(url: str, tls: Tls, timeout: float) -> str:
    """Make a handshake, send nothing, and say why the broker refused it, if it did.

    In TLS 1.3 a server refuses a client's certificate after the handshake has ended. A driver is writing by then, and
    often sees only a closed connection.
    """
    parts = urlsplit(url)
    host = unquote(parts.hostname or "localhost")
    try:
        with (
            socket.create_connection((host, parts.port or _PORTS[parts.scheme]), timeout) as plain,
            tls.context().wrap_socket(plain, server_hostname=host) as secure,
        ):
            secure.settimeout(_ALERT_SECONDS)
            secure.recv(1)
    except (OSError, ValueError) as error:
        return handshake_failure(error, CA_SETTING)
    return ""
