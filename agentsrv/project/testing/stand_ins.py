"""A test's WORK TABLEs, which stand in for the sources of their names.

They are lasting files of the test's copy, so that all of its runs read and load the same rows.
"""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

import msgspec

from agentsrv.project.files import written_aside
from agentsrv.project.finder import file_key, hold_key
from agentsrv.project.folder import Project
from agentsrv.state import Hold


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


def file_stand_in(name: str, project: Project) -> Hold | None:
    """What stands in for a synonym or a file. `sales` serves for `app/sales` and `sales.csv` too."""
    known = stand_ins(project)
    if not known:
        return None
    return known.get(hold_key(name)) or known.get(file_key(name)) or known.get(file_key(name).partition(".")[0])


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
