"""The names of the variables that have a value without being given one."""

from collections.abc import Iterable

from fexlang.errors import Code, FexError
from fexlang.formats import find_format
from fexlang.outcomes import OUTCOMES

CLOCK = {
    "&DATE": "%m/%d/%y",
    "&YYMD": "%Y%m%d",
    "&MDYY": "%m%d%Y",
    "&DMYY": "%d%m%Y",
    "&YMD": "%y%m%d",
    "&MDY": "%m%d%y",
    "&DMY": "%d%m%y",
    "&TOD": "%H.%M.%S",
}
TIME_AND_DAY = ("&RUN_TIME", "&RUN_DAY")
SYSTEM_NAMES = (
    *(
        *OUTCOMES,
        "&IORETURN",
        *CLOCK,
        "&RUN_ID",
        *TIME_AND_DAY,
        "&FOCFEXNAME",
        "&FOCFOCEXEC",
        "&FOCINCLUDE",
        "&FOCMODE",
    ),
    *("&FOCUSER", "&FOCSECUSER", "&FOCREL", "&FOCCPU", "&APPROOT", "&ECHO", "&STACK", "&SQLAPT", "&&KILL_RPC"),
)


def is_system_name(name: str) -> bool:
    format = find_format(name.removeprefix("&DATE")) if name.startswith("&DATE") else None
    return name in SYSTEM_NAMES or bool(format and format.picture)


def refuse_run_time(parameters: Iterable[str]) -> None:
    """Refuse a parameter that would hide &RUN_TIME or &RUN_DAY from one procedure of a tree."""
    for name in parameters:
        if name.upper() in TIME_AND_DAY:
            message = f"a parameter cannot set {name.upper()}; give the whole run its day with agentsrv run --at"
            raise FexError(Code.BAD_PARAMETER, message)
