"""A test's WORK TABLEs, which stand in for the sources of their names.

They are lasting files of the test's copy, so that all of its runs read and load the same rows.
"""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

import msgspec

from agentsrv.project.files import written_aside
from agentsrv.project.finder import Finder, file_key, hold_key
from agentsrv.project.folder import Project, is_remote
from agentsrv.state import Hold
from fexlang.errors import FexError

BEGAN = "began"
"""A file in the test's folder that is made when the copy is complete."""


def add_stand_in(name: str, rows: Hold, project: Project) -> Hold:
    """Copy a work file's rows to stand in for a name, and return the copy."""
    path = project.test_folder / os.path.basename(rows.path)
    shutil.copyfile(project.absolute(rows.path), path)
    stand_in = Hold(project.relative(path), rows.master)
    with written_aside(str(project.test_folder / "stand-ins.json")) as draft:
        Path(draft).write_bytes(msgspec.json.encode(stand_ins(project) | {name: stand_in}))
    return stand_in


def stand_ins(project: Project) -> dict[str, Hold]:
    """By name in capitals. There are none outside a test."""
    path = project.is_test and project.test_folder / "stand-ins.json"
    return msgspec.json.decode(path.read_bytes(), type=dict[str, Hold]) if path and path.exists() else {}


def file_stand_in(name: str, finder: Finder, beside: str | None) -> Hold | None:
    """What stands in for a synonym or a file. `sales` serves for `app/sales` and `in/sales.csv` too."""
    known = stand_ins(finder.project)
    if not known or hold_key(name) in known:
        return known.get(hold_key(name))
    stand_in = known.get(file_key(name)) or known.get(file_key(name).partition(".")[0])
    return None if stand_in is None or _may_be_output(name, finder, beside) else stand_in


def _may_be_output(name: str, finder: Finder, beside: str | None) -> bool:
    """Whether the test may have written the file. An output often has the name of its source."""
    began = (finder.project.test_folder / BEGAN).stat().st_ctime_ns
    try:
        paths = [finder.unchecked_path(name), finder.find_source(name, beside), finder.find_data(name, beside)]
    except FexError:  # such as a location that the test does not have
        return False
    return any(
        is_remote(path) or (os.path.exists(path) and os.stat(path).st_ctime_ns > began) for path in filter(None, paths)
    )


def table_stand_in(table: str, connection: str, project: Project) -> Hold | None:
    """What stands in for a table. `orders` serves for `stg.orders` too."""
    known = stand_ins(project)
    if not known or _load_mark(table, connection, project).exists():
        return None
    return known.get(_unquoted(table)) or known.get(_unquoted(table).rpartition(".")[2])


def note_load(table: str, connection: str, project: Project) -> None:
    """Make a table that a test loads be read itself from now on, since a copy often has the name of its source."""
    if project.is_test:
        _load_mark(table, connection, project).touch()


def _load_mark(table: str, connection: str, project: Project) -> Path:
    return project.test_folder / quote(f"loaded {_unquoted(table)} in {connection.strip().upper()}", safe="")[:250]


def _unquoted(table: str) -> str:
    return "".join(character for character in table.strip().upper() if character not in '"`[]')
