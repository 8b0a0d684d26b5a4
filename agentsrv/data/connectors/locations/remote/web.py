"""HTTP and HTTPS. A location's headers go to its own origin, and never with a redirect to another."""

import base64
import errno
import http.client
import re
import urllib.request
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit, urlunsplit

from agentsrv.data.connectors.locations.contract import Entry
from agentsrv.data.connectors.locations.remote.client import BLOCK, CutError, DeniedError
from agentsrv.data.connectors.locations.remote.secured import TLS_SETTINGS, TlsClient
from agentsrv.project.files import ExplainedError
from agentsrv.project.folder import Project
from agentsrv.project.locations import Site
from fexlang.connectors import COMPRESSIONS, ZIP, compression_of, data_endings

_LINK = re.compile(r'<([^>]*)>((?:"[^"]*"|[^,"<])*)')
_RELATIONS = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;]*))', re.IGNORECASE)
_KEPT_IN_A_URL = "%/:?#[]@!$&'()*+,;="
_WHOLE_ANSWERS = (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION, HTTPStatus.NO_CONTENT)
_CONTENT_ENCODINGS = ("gzip", "x-gzip", "deflate", "br", "zstd")
_WEB_PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)\b", re.IGNORECASE)


def origin_of(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def next_link(response: http.client.HTTPResponse) -> str:
    """The next page's URL in a `Link` header, perhaps relative. Empty if there is none."""
    for target, parameters in _LINK.findall(", ".join(response.headers.get_all("Link", []))):
        relations = _RELATIONS.search(parameters)
        if relations and "next" in (relations[1] or relations[2] or "").lower().split():
            return str(target.strip())
    return ""


def refuse_web_page(local: str) -> None:
    """Refuse HTML where data is expected. Many servers send their login page with the status 200."""
    with open(local, "rb") as file:
        if _WEB_PAGE.match(file.read(1024)):
            raise ExplainedError("the server sends a web page in place of data, perhaps to ask for a login")


class WebClient(TlsClient):
    needs_draft = has_folders = has_steady_files = False

    def __init__(self, site: Site, project: Project) -> None:
        super().__init__(site, project)
        headers = self.settings("username", "password", "headers", *TLS_SETTINGS).get("headers", {})
        if not isinstance(headers, dict) or not all(str(value).isprintable() for value in headers.values()):
            raise self.bad_setting("headers must be a table of names and values, with no line breaks")
        self._headers = {name: str(value) for name, value in headers.items()}
        if site.user:
            login = base64.b64encode(f"{site.user}:{site.password}".encode()).decode()
            self._headers.setdefault("Authorization", f"Basic {login}")
        self._may_leave_origin = True
        self._opener = urllib.request.build_opener(_Redirects(self), _Https(self))

    def path_of(self, rest: str) -> str:
        """The URL of a path under the location, which keeps the parameters of the location's own URL."""
        base, (path, _, query) = urlsplit(self.site.url), rest.replace("#", "%23").partition("?")
        path = f"{base.path.rstrip('/')}/{path}" if path else base.path
        query = "&".join(filter(None, [base.query, query]))
        return urlunsplit((base.scheme, base.netloc.rpartition("@")[2], path, query, ""))

    def request(self, url: str, method: str = "GET") -> urllib.request.Request:
        request = urllib.request.Request(quote(url, _KEPT_IN_A_URL), headers={"User-Agent": "agentsrv"}, method=method)
        if origin_of(url) == origin_of(self.site.url):
            for name, value in self._headers.items():
                request.add_unredirected_header(name, value)
        elif not self._may_leave_origin:
            scheme, host, port = origin_of(url)
            raise ExplainedError(f"it leads to {scheme}://{host}:{port}, which is not the location's own origin")
        return request

    def open(self, url: str, method: str = "GET", *, may_leave_origin: bool = True) -> http.client.HTTPResponse:
        """Send a request, and follow redirects. A status of 400 or more raises an HTTPError."""
        self._may_leave_origin = may_leave_origin
        response: http.client.HTTPResponse = self._opener.open(
            self.request(url, method), timeout=self.site.timeout_seconds
        )
        return response

    def post(self, url: str, body: bytes) -> http.client.HTTPResponse:
        """Send JSON, and give the answer whatever its status. No redirect is followed: the body would be lost."""
        request = self.request(url, "POST")
        if not any(name.lower() == "content-type" for name in self._headers):
            request.add_header("Content-Type", "application/json")
        opener = urllib.request.build_opener(_AnyStatus(), _Https(self))
        response: http.client.HTTPResponse = opener.open(request, body, self.site.timeout_seconds)
        return response

    def save(self, response: http.client.HTTPResponse, local: str) -> None:
        """Write a response's body to a file, provided that all of it comes."""
        if response.status not in _WHOLE_ANSWERS:
            raise ExplainedError(f"{self.server} answers {response.status} {response.reason}, which is not all of it")
        with open(local, "wb") as file:
            while block := response.read1(BLOCK):
                self.progress(len(block))
                file.write(block)
        if response.length:
            raise CutError(f"the transfer was cut, with {response.length:,} bytes still to come")

    def download(self, path: str, local: str) -> None:
        with self.open(path) as response:
            if next_link(response):
                raise ExplainedError("it is only the first of several pages, which only a JSON synonym can follow")
            name, encoding = urlsplit(path).path.lower(), response.headers.get("Content-Encoding", "").lower()
            if encoding in _CONTENT_ENCODINGS and not (compression_of(name) or name.endswith(".tgz")):
                raise ExplainedError(f"it comes compressed by {encoding}, unasked, though its name does not say so")
            self.save(response, local)
        if name.endswith((*data_endings(), *COMPRESSIONS, ZIP)) and not name.endswith(".xls"):  # which may be HTML
            refuse_web_page(local)

    def stat(self, path: str, method: str = "HEAD") -> Entry | None:
        try:
            with self.open(path, method) as response:
                if response.status == HTTPStatus.ACCEPTED:  # it is still being made
                    return None
                headers = response.headers
        except HTTPError as error:
            error.close()
            if error.code in (403, 405, 501) and method == "HEAD":  # a signed URL is good for GET alone
                return self.stat(path, "GET")
            if error.code in (404, 410):
                return None
            raise
        modified = 0.0
        with suppress(ValueError, OverflowError):
            modified = parsedate_to_datetime(headers.get("Last-Modified", "")).timestamp()
        return Entry("", int(headers.get("Content-Length", 0)), int(modified) * 10**9, tag=headers.get("ETag", ""))

    def list(self, folder: str) -> list[Entry]:
        raise ExplainedError("HTTP cannot list files")

    def upload(self, local: str, path: str) -> None:
        _refuse_change()

    def rename(self, path: str, target: str, *, replace: bool) -> None:
        _refuse_change()

    def remove(self, path: str) -> None:
        _refuse_change()

    def make_folder(self, path: str) -> None:
        _refuse_change()

    def explain(self, error: Exception) -> OSError:
        if isinstance(error, HTTPError):
            answer = f"{self.server} answers {error.code} {error.reason}"
            if error.code in (404, 410):
                return FileNotFoundError(errno.ENOENT, answer)
            return (DeniedError if error.code in (401, 403) else ExplainedError)(answer)
        if isinstance(error, http.client.IncompleteRead):
            return self.cut()
        if isinstance(error, URLError) and isinstance(error.reason, Exception):
            error = error.reason
        return super().explain(error)


class _Https(urllib.request.HTTPSHandler):
    """Loads the certificates only if a request needs them."""

    def __init__(self, client: WebClient) -> None:
        urllib.request.AbstractHTTPHandler.__init__(self)
        self._client = client

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(http.client.HTTPSConnection, request, context=self._client.tls_context())


class _AnyStatus(urllib.request.HTTPErrorProcessor):
    def http_response(self, request: urllib.request.Request, response: Any) -> Any:
        return response

    https_response = http_response


class _Redirects(urllib.request.HTTPRedirectHandler):
    def __init__(self, client: WebClient) -> None:
        self._client = client

    def redirect_request(self, request: urllib.request.Request, *details: Any) -> urllib.request.Request:
        url = details[-1]
        if urlsplit(url).scheme not in ("https", "http" if request.type == "http" else "https"):
            raise ExplainedError(f"it is redirected from {request.type} to {urlsplit(url).scheme}, which is refused")
        return self._client.request(url, request.get_method())


def _refuse_change() -> NoReturn:
    raise ExplainedError("an HTTP location can only be read")
