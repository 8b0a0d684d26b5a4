"""Looks for secrets wherever a project keeps anything. The tests' secrets all begin with MARK."""

import re
import subprocess
import tempfile

import sqlalchemy

from agentsrv.project.folder import Project as Folder

MARK = "Zq8"
_SECRET = f"{MARK}[a-z]{{4}}"
"""With more letters, so that no encrypted bytes match by chance."""
_IN_HEX = f"{MARK.encode().hex()}([67][0-9a-f]){{4}}"


def in_clear(project):
    """The files and tables that hold one, those of a backup included."""
    url = Folder.open(project.root).config.store.url
    return in_files(project.root / ".agentsrv") + (in_tables(url) if url else []) + in_backup(project)


def in_files(folder):
    # By another process, since closing a database's file would drop this process's locks on it.
    return subprocess.run(["grep", "-rlaE", _SECRET, folder], capture_output=True, text=True).stdout.split()


def in_backup(project):
    with tempfile.TemporaryDirectory() as place:
        made = project.command("backup", f"{place}/saved")
        assert made.returncode == 0, made.stderr
        return in_files(place)


def in_tables(url):
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect() as connection:
        rows = {
            table: " ".join(connection.exec_driver_sql(f"SELECT t::text FROM {table} t").scalars())
            for table in sqlalchemy.inspect(connection).get_table_names()
        }
    return [table for table, text in rows.items() if re.search(f"{_SECRET}|{_IN_HEX}", text)]
