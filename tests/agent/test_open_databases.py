"""A process that closes any descriptor of a file loses its locks on it, those of its SQLite connections too."""

import sys

import pytest

OTHER_WRITER = "import sqlite3; sqlite3.connect('live.db', timeout=0).execute('BEGIN IMMEDIATE')"
REQUEST = "WORK TABLE w\nA\nx\nEND\nTABLE FILE w\nPRINT A\n{}\nEND"
MISUSES = [
    *("-READ F &A.A6.", "-WRITE F x", "-SET &A = 1 IN FILE F;", "EX ./live.db"),
    *map(REQUEST.format, ("WHERE A IN FILE F", "ON TABLE SAVE AS F")),
]


@pytest.mark.parametrize("statement", MISUSES)
def test_an_open_database_is_not_opened_as_a_file(project, statement):
    project.write({"writer.py": OTHER_WRITER, "misuse.fex": f"FILEDEF F DISK live.db (APPEND\n-RUN\n{statement}\n"})
    ran = project.run(
        f"""ENGINE SQLLITE SET CONNECTION_ATTRIBUTES db 'sqlite:///live.db'
ENGINE SQLLITE SET DEFAULT_CONNECTION db
ENGINE SQLLITE SET AUTOCOMMIT ON FIN
SQL SQLLITE
CREATE TABLE IF NOT EXISTS t (id INT);
END
SQL SQLLITE
INSERT INTO t VALUES (1);
END
PROCESS FLOW
  STEP misuse EX misuse OPTIONAL
  STEP other  COMMAND '{sys.executable} writer.py 2>&1 | grep -q locked' AFTER misuse ENDED
END"""
    )
    assert ran.run.status == "succeeded", ran.stderr
    assert "live.db: it is an open database" in ran.stderr
