"""The names of the variables that have a value without being given one."""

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
SYSTEM_NAMES = (
    *(*OUTCOMES, "&IORETURN", *CLOCK, "&RUN_ID", "&RUN_TIME", "&FOCFEXNAME", "&FOCFOCEXEC", "&FOCINCLUDE", "&FOCMODE"),
    *("&FOCUSER", "&FOCSECUSER", "&FOCREL", "&FOCCPU", "&APPROOT", "&ECHO", "&STACK", "&SQLAPT", "&&KILL_RPC"),
)


def is_system_name(name: str) -> bool:
    format = find_format(name.removeprefix("&DATE")) if name.startswith("&DATE") else None
    return name in SYSTEM_NAMES or bool(format and format.picture)
