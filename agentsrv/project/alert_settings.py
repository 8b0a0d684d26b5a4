"""Checks the URLs of `[alerts]`, `[lineage]` and `server.public_url`, and finds the secrets in the alerts' URLs.

Apprise is not asked, since importing it would slow every command.
"""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

_URL = re.compile(r"[A-Za-z][\w+.-]*://.*")
_WEB_URL = re.compile(r"https?://[^\s/?#]+[^\s?#]*")
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{8,}|(?=.*[a-z])(?=.*[A-Z]).{12,}|\d{12,}")
_HOST = re.compile(r"[a-z\d-]+(\.[a-z\d-]+)+")


def url_faults(alerts: Sequence[str], public_url: str, lineage: str) -> Iterator[tuple[str, str]]:
    """Yield each faulty setting's name and its fault. No fault repeats a URL, which may hold a token."""
    for number, url in enumerate(alerts, 1):
        if url and not _URL.fullmatch(url):
            yield "alerts.urls", f"URL {number} does not start with a service, as json://host/path does"
    for name, url in {"server.public_url": public_url, "lineage.url": lineage}.items():
        if url and not _WEB_URL.fullmatch(url):
            yield name, "expected http:// or https://host[:port][/path]"


def tokens_in(url: str) -> list[str]:
    """The parts of an Apprise URL that look like tokens. Each service has them in places of its own, even the host's.

    A plain word, such as a channel's name, is left out: it would be masked in every log and report.
    """
    parts = re.split(r"[/?&=@:,]", url.partition("://")[2])
    tokens = [part for part in parts if _TOKEN.fullmatch(unquote(part)) and not _HOST.fullmatch(part)]
    return [*tokens, *map(unquote, tokens)]
