"""The variables that have a value without being given one."""

import getpass
import os
import time
from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from agentsrv.data.core.clock import now
from fexlang.outcomes import COUNTS
from fexlang.system_names import CLOCK

if TYPE_CHECKING:
    from agentsrv.agent.dialogue.frame import Frame


def _stem(file: str) -> str:
    return os.path.splitext(os.path.basename(file))[0]


def _release() -> str:
    from importlib.metadata import version

    return version("agentsrv")


_OTHERS: dict[str, Callable[["Frame"], str]] = {
    "&RUN_ID": lambda frame: str(frame.agent.run.id),
    "&RUN_TIME": lambda frame: datetime.fromtimestamp(frame.agent.run.time).isoformat(timespec="seconds"),
    "&RUN_DAY": lambda frame: f"{frame.agent.run.day:%Y%m%d}",
    "&FOCFEXNAME": lambda frame: _stem(frame.file),
    "&FOCFOCEXEC": lambda frame: _stem(frame.file),
    "&FOCINCLUDE": lambda frame: _stem(frame.reader.file),
    "&FOCMODE": lambda frame: "UNIX",
    "&FOCUSER": lambda frame: getpass.getuser(),
    "&FOCSECUSER": lambda frame: getpass.getuser(),
    "&FOCREL": lambda frame: _release(),
    "&FOCCPU": lambda frame: str(int(time.process_time() * 1000)),
    "&APPROOT": lambda frame: frame.agent.finder.application_root,
    "&ECHO": lambda frame: frame.agent.setting("DEFECHO"),
    "&STACK": lambda frame: "ON",
    "&SQLAPT": lambda frame: "OFF",
    "&&KILL_RPC": lambda frame: "N",
}


def system_variable(name: str, frame: "Frame") -> str | None:
    agent = frame.agent
    if name in agent.codes:
        return str(agent.codes[name])
    if name in COUNTS:
        return str(agent.counts.get(name, 0))
    if name in _OTHERS:
        return _OTHERS[name](frame)
    if name in CLOCK:
        return now(agent).strftime(CLOCK[name])
    if name.startswith("&DATE"):
        from agentsrv.data.expressions.functions.date_variable import format_moment

        return format_moment(now(agent), name.removeprefix("&DATE"))
    return None
