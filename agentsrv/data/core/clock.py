"""Gives today's date, the century window and the holidays, as SET TESTDATE, DEFCENT, YRTHRESH and HDAY say."""

from collections.abc import Callable
from datetime import date, datetime

from agentsrv.data.core.workspace import Workspace
from agentsrv.project.files import read_text
from agentsrv.project.location_paths import refuse_remote
from fexlang.errors import Code, FexError, Place
from fexlang.values import outside

Settings = Callable[[str], str]
"""Gives the value of a SET parameter, as `Workspace.setting` does."""


def now(workspace: Workspace) -> datetime:
    return _now(workspace.setting)


def first_year(settings: Settings) -> int:
    """The first of the hundred years that a two-digit year can mean. A negative YRTHRESH counts back from today."""
    threshold = int(settings("YRTHRESH"))
    return threshold + (_now(settings).year if threshold < 0 else int(settings("DEFCENT")) * 100)


def business_weekdays(settings: Settings) -> list[int]:
    """The days of the week that SET BUSDAYS names, in order. Monday is 0."""
    return sorted((index - 1) % 7 for index, letter in enumerate(settings("BUSDAYS")) if letter != "_")


def holidays(workspace: Workspace, settings: Settings, offset: int) -> tuple[date, ...]:
    """The days in the file that SET HDAY names: yyyymmdd at the start of each line."""
    if not settings("HDAY").strip():
        return ()
    name = "HDAY" + settings("HDAY").strip().upper()
    filedef = workspace.state.filedefs.get(name)
    path = workspace.finder.file_of(filedef) if filedef else workspace.finder.find(name, (".err",), workspace.folder)
    if path is None:
        message = f"SET HDAY needs a FILEDEF {name}, or a file {name.lower()}.err on the application path"
        raise FexError(Code.DATA_FILE_NOT_FOUND, message, offset=offset)
    refuse_remote(path, "the file of holidays", workspace.project)
    if not filedef and (origin := workspace.state.setting_origins.get("HDAY")):
        workspace.finder.check_found(outside(name, origin), path, workspace.folder)
    shown, days = workspace.project.relative(path), []
    for number, line in enumerate(read_text(path, shown).splitlines(), 1):
        try:
            days += [date.fromisoformat(word) for word in line.split()[:1]]
        except ValueError:
            raise FexError(Code.INVALID_DATE, "a holiday is written yyyymmdd", place=Place(shown, number)) from None
    return tuple(days)


def _now(settings: Settings) -> datetime:
    moment, test_date = datetime.now(), settings("TESTDATE")
    return datetime.combine(date.fromisoformat(test_date), moment.time()) if test_date.isdigit() else moment
