"""Functions that deal with the clock and the machine. They are written in Python, and need no database."""

import getpass
import os
import threading
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any

from agentsrv.data.core.clock import now
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.secrets import is_secret_variable, read_secret
from fexlang.dates import BASE_DATE
from fexlang.engines import url_passwords
from fexlang.errors import FexError
from fexlang.explanations import explanation
from fexlang.formats import Format

_MICROSECONDS = {"SECOND": 1_000_000, "MILLISECOND": 1000, "MICROSECOND": 1}


def _current(workspace: Workspace, precision: str = "MICROSECOND") -> datetime:
    moment = now(workspace)
    return moment.replace(microsecond=moment.microsecond - moment.microsecond % _MICROSECONDS[precision])


def _clock(workspace: Workspace, size: int, output: Format) -> datetime:
    return _current(workspace, "MILLISECOND" if size <= 8 else "MICROSECOND")


def _today(workspace: Workspace, output: Format) -> str:
    return now(workspace).strftime("%m/%d/%Y" if output.width >= 10 else "%m/%d/%y")


def _variable(workspace: Workspace, name: str, length: int | None = None) -> str:
    # A value need not be UTF-8, but text must be.
    value = os.environb.get(name.strip().encode(), b" ").decode(errors="replace") or " "
    if is_secret_variable(name):
        workspace.hide(value, value[:length], *url_passwords(value))
    return value[:length]


def _fixed_variable(workspace: Workspace, name_length: int, name: str, length: int, output: Format) -> str:
    return _variable(workspace, name[:name_length], min(length, output.width))


def _secret(workspace: Workspace, name: str) -> str:
    value = read_secret(workspace.project, name.strip())
    workspace.hide(value, *url_passwords(value))
    return value or " "


def _sleep(workspace: Workspace, seconds: float, output: Format | None = None) -> float:
    woken = threading.Event()
    with workspace.interruptible(woken.set):
        woken.wait(min(max(seconds, 0), threading.TIMEOUT_MAX))
    return seconds


def _put_message(workspace: Workspace, number: int, count: int, *rest: Any) -> str:
    *inserts, length, _output = rest
    texts = [text[:size].rstrip(" ") for size, text in zip(inserts[::2], inserts[1::2], strict=True)]
    message = str(FexError(number, " ".join(texts[: max(count, 0)])))
    workspace.log("warning", [message])
    return message[:length]


FUNCTIONS: dict[str, Callable[..., str | float | date]] = {
    "DT_CURRENT_DATE": lambda workspace: now(workspace).date(),
    "DT_CURRENT_DATETIME": _current,
    "DT_CURRENT_TIME": lambda *given: datetime.combine(BASE_DATE, _current(*given).time()),
    "EMGPUT": _put_message,
    "FEXERR": lambda workspace, number, output: explanation(number)[0],
    "FGETENV": _fixed_variable,
    "GETENV": _variable,
    "GETUSER": lambda workspace, output: getpass.getuser(),
    "HGETC": _clock,
    "HGETZ": lambda *given: _clock(*given).astimezone(UTC).replace(tzinfo=None),
    "HHMMSS": lambda workspace, output: now(workspace).strftime("%H.%M.%S"),
    "SECRET": _secret,
    "SLEEP": _sleep,
    "TODAY": _today,
}
