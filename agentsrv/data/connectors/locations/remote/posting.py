"""Sends JSON to an HTTP location. It is sent once: only a step's RETRY, or a resume, sends it again."""

import http.client
import socket
import ssl
from http import HTTPStatus
from typing import NamedTuple
from urllib.error import URLError

from agentsrv.data.connectors.locations.remote import RemoteFile
from agentsrv.data.connectors.locations.remote.client import Client
from agentsrv.data.connectors.locations.remote.web import WebClient
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.files import ExplainedError
from agentsrv.project.location_paths import is_web
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

_MOST_BYTES = 4 << 20


class Reply(NamedTuple):
    text: str
    """Cut off after some megabytes."""
    failure: FexError | None


def post(path: str, body: bytes, workspace: Workspace) -> Reply:
    shown = workspace.project.relative(path)
    if not is_web(path, workspace.project):
        raise FexError(Code.NOT_SUPPORTED, f"POST needs a path at an HTTP location, such as 'hook:chat', not {shown}")
    try:
        text, refusal = RemoteFile(path, workspace).change(lambda client, url: _exchange(client, url, body))
    except OSError as error:
        doubt = "" if isinstance(error, _NotSentError) else "; it may or may not have taken effect"
        raise FexError(Code.FILE_ERROR, f"cannot post to {shown}: {error.strerror or error}{doubt}") from None
    return Reply(text, FexError(Code.FILE_ERROR, f"cannot post to {shown}: {refusal}") if refusal else None)


class _NotSentError(ExplainedError):
    """No connection was made, so the server knows nothing of the request."""


def _exchange(client: Client, url: str, body: bytes) -> tuple[str, str]:
    """Give the answer's text and, if its status is a failure, that in words."""
    assert isinstance(client, WebClient)
    try:
        response = client.post(url, body)
    except URLError as error:
        if isinstance(error.reason, ConnectionRefusedError | socket.gaierror | ssl.SSLCertVerificationError):
            explained = client.explain(error)
            raise _NotSentError(explained.strerror or str(explained)) from None
        raise
    with response:
        text = _read(client, response)
    # With 303 the server has done the work, and only points to its result.
    if response.status < HTTPStatus.MULTIPLE_CHOICES or response.status == HTTPStatus.SEE_OTHER:
        return text, ""
    answer = f"{client.server} answers {response.status} {response.reason}"
    if response.status < HTTPStatus.BAD_REQUEST:
        return text, f"{answer}, and a POST follows no redirect"
    return text, f"{answer}: {shortened(' '.join(text.split()), 300)}" if text.strip() else answer


def _read(client: WebClient, response: http.client.HTTPResponse) -> str:
    content = bytearray()
    while len(content) <= _MOST_BYTES and (block := response.read1(_MOST_BYTES)):
        client.progress(len(block))
        content += block
    if response.length and len(content) <= _MOST_BYTES:
        raise client.cut()
    try:
        return content.decode(response.headers.get_content_charset("utf-8"), "replace")
    except LookupError:
        return content.decode(errors="replace")
