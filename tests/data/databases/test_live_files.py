"""A process that closes any descriptor of a file loses its locks on it, those of its SQLite connections too."""

import sqlite3
import sys
from contextlib import closing

import pytest

from tests.mailbox import Mailbox

CREATE = "SQL SQLLITE\nCREATE TABLE t AS SELECT 1 AS id;\nEND\n"
INSERT = "SQL SQLLITE\nINSERT INTO t VALUES (2);\nEND\n"
OTHER_WRITER = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"


def rows_in(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT id FROM t").fetchall()


@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_a_database_that_is_copied_or_mailed_keeps_its_locks_and_the_copy_has_what_is_committed(new_project, mode):
    with closing(sqlite3.connect(new_project.root / "live.db")) as connection:
        connection.execute(f"PRAGMA journal_mode = {mode}")
    with Mailbox() as box:
        settings = f'[connections]\ndb = "sqlite:///live.db"\n[mail]\nurl = "smtp://127.0.0.1:{box.port}"\n'
        new_project.write({"agentsrv.toml": settings, "writer.py": OTHER_WRITER})
        new_project.write({"misread.fex": "FILEDEF f DISK live.db\nTABLE FILE f\nPRINT *\nEND\n"})
        ran = new_project.run(
            f"""ENGINE SQLLITE SET DEFAULT_CONNECTION db
{CREATE}ENGINE SQLLITE SET AUTOCOMMIT ON FIN
{INSERT}PROCESS FLOW
  STEP copy  COPY FILE 'live.db' TO 'copy.db'
  STEP send  MAIL TO 'ops@example.com' SUBJECT 's' BODY 'b' ATTACH 'live.db' AFTER copy
  STEP read  EX misread AFTER send OPTIONAL
  STEP other COMMAND '{sys.executable} writer.py live.db 2>&1 | grep -q locked' AFTER read FAILED
END"""
        )
    assert ran.run.status == "succeeded", ran.stderr
    assert "it is an open database" in ran.stderr
    (new_project.root / "mailed.db").write_bytes(next(box.mails[0].iter_attachments()).get_content())
    assert [rows_in(new_project.root / name) for name in ("copy.db", "mailed.db")] == [[(1,)]] * 2
    assert rows_in(new_project.root / "live.db") == [(1,), (2,)]
