"""Checks the settings under `[mail]` when they are read, and not on the night that a mail is needed."""

from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from fexlang.addresses import parse_addresses
from fexlang.errors import FexError


def mail_faults(url: str, sender: str, on_failure: str) -> Iterator[tuple[str, str]]:
    """Yield each faulty setting's name and its fault. No fault repeats the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("smtp", "smtps") and parts.hostname and parts.port != 0
        if not fits or parts.path.strip("/") or parts.query or parts.fragment or " " in url:
            raise ValueError
        if not unquote(parts.netloc.rpartition("@")[0]).isascii():
            yield "url", "a user name or password that is not ASCII is not supported"
    except ValueError:
        yield "url", "expected smtp:// or smtps://[user:password@]host[:port]; write / ? # in a password as %2F %3F %23"
    for name, written in {"sender": sender, **({"on_failure": on_failure} if on_failure else {})}.items():
        try:
            if len(parse_addresses(written)) > 1 and name == "sender":
                yield name, "expected one address"
        except FexError as error:
            yield name, error.message
