"""Fetches all the pages of a JSON service into one work file, with a page on each line."""

import codecs
import hashlib
import re
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote_plus, urldefrag, urljoin, urlsplit, urlunsplit

import msgspec
from msgspec import Raw, structs

from agentsrv.data.connectors.base import InputFile, Paging
from agentsrv.data.connectors.locations.remote.pages import Page, Service
from agentsrv.data.connectors.locations.remote.web import refuse_web_page
from agentsrv.data.connectors.text import json_paths
from agentsrv.data.core.datasets import note_file
from agentsrv.data.core.file_versions import version_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.files import file_error
from agentsrv.project.location_paths import split_query
from fexlang.errors import Code, FexError

MOST_EMPTY_PAGES = 1000
"""In a row. A feed of changes always names a next page."""
_MORE = re.compile(
    r"(?:^|\.)_*(?:next_?(?:page|records)?_?(?:url|link|cursor|token)?(?:\.href|\.url)?|has_?(?:more|next_?(?:page)?))$",
    re.IGNORECASE,
)
"""The paths by which services usually tell that there is another page."""
_NOTHING = (b"null", b"false", b'""')


def all_pages(path: str, paging: Paging, workspace: Workspace, *, may_be_other: bool = False) -> InputFile:
    """Fetch them once for the running request. With `may_be_other`, an answer that is no JSON is given as it is."""
    shown = workspace.project.relative(split_query(path, workspace.project)[0])

    def fetch() -> InputFile:
        workspace.reading.scratch.append(spool := str(workspace.work_file(".pages")))
        is_json = _Pager(Service(path, workspace), paging, shown, workspace).save(spool, may_be_other=may_be_other)
        return InputFile(structs.replace(version_of(spool), origin=path), shown, has_pages=is_json)

    note_file(workspace, path)
    workspace.lineage.sources[workspace.project.relative(path)] = None
    return workspace.reading.once((path, paging, may_be_other), fetch)


class _Pager:
    def __init__(self, service: Service, paging: Paging, shown: str, workspace: Workspace) -> None:
        self._service, self._paging, self._shown, self._workspace = service, paging, shown, workspace
        self._number = 1
        self._seen: dict[bytes, int] = {}
        """The number of the page with each digest of a URL, or of records."""
        self._empty_pages = 0

    def save(self, spool: str, *, may_be_other: bool) -> bool:
        """Write the pages, and tell whether they are JSON."""
        url: str | None = self._numbered_url(1) if self._paging.page else self._service.url
        self._workspace.reading.scratch.append(body := str(self._workspace.work_file(".page")))
        try:
            with open(spool, "wb") as file:
                while url:
                    self._refuse_repeat(url.encode(), "its URL is that")
                    page = self._service.get(url, body)
                    if may_be_other and self._number == 1 and not (page.is_json or page.next_link or _is_json(body)):
                        refuse_web_page(body)
                        Path(body).replace(spool)
                        return False
                    text = Path(body).read_bytes().removeprefix(codecs.BOM_UTF8)
                    document = json_paths.parsed(b"[]" if page.has_no_content else text)
                    has_records = self._has_new_records(document)
                    file.write(json_paths.on_one_line(document))
                    url = self._next_url(page, document, has_records=has_records)
                    self._number += 1
        except OSError as error:
            raise file_error("read", self._where, error) from None
        except (UnicodeError, RecursionError):
            raise FexError(Code.RECORD_UNREADABLE, f"cannot read {self._where}: this is no JSON in UTF-8") from None
        except FexError as error:
            if error.code != Code.RECORD_UNREADABLE:
                raise
            raise FexError(error.code, f"cannot read {self._where}: {error.message}") from None
        return True

    @property
    def _where(self) -> str:
        """A page's URL is not shown, since it may hold a secret."""
        return f"page {self._number} of {self._shown}"

    def _has_new_records(self, document: Raw) -> bool:
        records = b"".join(map(json_paths.on_one_line, json_paths.records_in(document, self._paging.records)))
        self._empty_pages = 0 if records else self._empty_pages + 1
        if records:
            self._refuse_repeat(records, "its records are those")
        elif self._empty_pages > MOST_EMPTY_PAGES:
            message = f"{self._shown} has sent {MOST_EMPTY_PAGES:,} empty pages in a row, and still names a next one"
            raise FexError(Code.LIMIT_EXCEEDED, message)
        return bool(records)

    def _refuse_repeat(self, content: bytes, what: str) -> None:
        earlier = self._seen.setdefault(hashlib.sha256(content).digest(), self._number)
        if earlier != self._number:
            raise _fault(f"{what} of page {earlier}; see that NEXT or PAGE is what the service expects")

    def _next_url(self, page: Page, document: Raw, *, has_records: bool) -> str | None:
        paging, service = self._paging, self._service
        if paging.page:
            return self._numbered_url(self._number + 1) if has_records else None
        if paging.next.upper() == "NONE":
            return None
        following = (self._next_value(page, document) if paging.next else None) or ""
        if following and paging.cursor:
            return _with_parameter(service.url, paging.cursor, following)
        if not (following := following or page.next_link):
            if self._number == 1:
                self._refuse_if_more(document)
            return None
        try:
            url = urldefrag(urljoin(page.url, following)).url
        except ValueError:
            raise _fault("its link to the next page is no URL") from None
        if "@" in urlsplit(url).netloc:
            raise _fault("its link to the next page has a user's name, so it is not the location's own")
        for name, value in service.own_parameters():
            url = url if name in _names(url) else _with_parameter(url, name, value)
        return url

    def _numbered_url(self, count: int) -> str:
        """The URL of the page that comes in that place. The first has the number that the path gives it, or 1."""
        url, name = self._service.url, self._paging.page
        given = dict(parse_qsl(urlsplit(url).query)).get(name, "")
        first = int(given) if re.fullmatch(r"[0-9]{1,9}", given) else 1
        return _with_parameter(url, name, str(first + count - 1))

    def _next_value(self, page: Page, document: Raw) -> str | None:
        path = self._paging.next
        try:
            values = [bytes(value) for value in json_paths.values_at(document, path)]
        except json_paths.NoSuchKey as absence:
            # A last page may lack the key. If the first does, a wrong path cannot be told from a short answer.
            if self._number > 1 or page.next_link or page.has_no_content or self._paging.optional.upper() == "YES":
                return None
            way = "if the service leaves the key out when it has only one page, end the NEXT phrase with OPTIONAL"
            raise _fault(f"NEXT may be wrong ({way}): {absence.message}") from None
        if not values or values[-1] in _NOTHING:
            return None
        if values[-1].startswith(b'"'):
            return msgspec.json.decode(values[-1], type=str)
        if self._paging.cursor and re.fullmatch(rb"-?[0-9.]+", values[-1]):
            return values[-1].decode()
        hint = "" if self._paging.cursor else f"; for a cursor, write NEXT '{path}' AS parameter"
        raise _fault(f"what it has at {path} is no {'cursor' if self._paging.cursor else 'URL'}{hint}")

    def _refuse_if_more(self, document: Raw) -> None:
        """Refuse to take the first page for the only one, if it has a sign of another outside its records."""
        records = self._paging.records or "records"
        if records == json_paths.TOP or not json_paths.is_object(document):
            return
        for path, value in json_paths.leaves(document, "", ()):
            is_set = bytes(value) not in (*_NOTHING, b"0")
            if is_set and _MORE.search(path) and not path.startswith(f"{records}."):
                way = "write NEXT or PAGE as the service expects, or NEXT NONE to read only this page"
                raise _fault(f"its key {path} tells of another page, which would not be read; {way}")


def _is_json(body: str) -> bool:
    """Whether it starts as JSON does. Some services call theirs plain text."""
    with open(body, "rb") as file:
        return bool(re.match(rb'[\s\[]*\{\s*"', file.read(1024).removeprefix(codecs.BOM_UTF8)))


def _fault(message: str) -> FexError:
    return FexError(Code.RECORD_UNREADABLE, message)


def _names(url: str) -> list[str]:
    return [_name(pair) for pair in urlsplit(url).query.split("&")]


def _name(pair: str) -> str:
    return unquote_plus(pair.partition("=")[0])


def _with_parameter(url: str, name: str, value: str) -> str:
    """The URL with this value for the parameter. The others stay as they are spelt."""
    parts = urlsplit(url)
    others = [pair for pair in parts.query.split("&") if pair and _name(pair) != name]
    query = "&".join([*others, f"{quote(name, safe='[]')}={quote(value, safe='')}"])
    return urlunsplit(parts._replace(query=query))
