"""Functions that deal with the clock and the machine. They are written in Python, and need no database."""

import fcntl
import getpass
import os
import threading
from collections.abc import Callable
from datetime import date, datetime

from agentsrv.data.clock import now
from agentsrv.data.workspace import Workspace
from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError
from fexlang.formats import Format

_MICROSECONDS = {"SECOND": 1_000_000, "MILLISECOND": 1000, "MICROSECOND": 1}


def _current(workspace: Workspace, precision: str = "MICROSECOND") -> datetime:
    moment = now(workspace)
    return moment.replace(microsecond=moment.microsecond - moment.microsecond % _MICROSECONDS[precision])


def _today(workspace: Workspace, output: Format) -> str:
    return now(workspace).strftime("%m/%d/%Y" if output.width >= 10 else "%m/%d/%y")


def _variable(name: str) -> str:
    # A value need not be UTF-8, but text must be.
    return os.environb.get(name.strip().encode(), b" ").decode(errors="replace") or " "


def _explanation(workspace: Workspace, number: int, output: Format) -> str:
    name = next((code.name for code in Code if code == number), "NO_SUCH_ERROR")
    return str(FexError(number, name.replace("_", " ")))


def _sleep(workspace: Workspace, seconds: float, output: Format | None = None) -> float:
    woken = threading.Event()
    with workspace.interruptible(woken.set):
        woken.wait(min(max(seconds, 0), threading.TIMEOUT_MAX))
    return seconds


def _put_record(workspace: Workspace, name: str, name_length: int, record: str, length: int, output: Format) -> int:
    filedef = workspace.state.filedefs.get(name[:name_length].strip().upper())
    if filedef is None:
        return -1
    path = workspace.project.absolute(filedef.path)
    line = record[:length].ljust(filedef.record_length if filedef.fixed else length)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "a", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(line + "\n")
    except OSError as error:
        raise file_error("write", filedef.path, error, Code.WRITE_FAILED) from None
    workspace.wrote(path)
    return 0


FUNCTIONS: dict[str, Callable[..., str | float | date]] = {
    "DT_CURRENT_DATE": lambda workspace: now(workspace).date(),
    "DT_CURRENT_DATETIME": _current,
    "FEXERR": _explanation,
    "FGETENV": lambda workspace, name_length, name, length, output: _variable(name[:name_length])[:length],
    "GETENV": lambda workspace, name: _variable(name),
    "GETUSER": lambda workspace, output: getpass.getuser(),
    "HGETC": lambda workspace, size, output: _current(workspace, "MILLISECOND" if size <= 8 else "MICROSECOND"),
    "HHMMSS": lambda workspace, output: now(workspace).strftime("%H.%M.%S"),
    "PUTDDREC": _put_record,
    "SLEEP": _sleep,
    "TODAY": _today,
    "TRUNCATE": lambda workspace, text: text.rstrip(" ") or " ",
}
