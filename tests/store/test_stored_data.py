"""Each `revision_` folder was written by that version of the store, and is never made again. It must open whole: as
it is, after a move to PostgreSQL, and from a backup."""

import shutil
import sqlite3
import stat
import sys
import threading
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy

from agentsrv.project.folder import Project as Folder
from agentsrv.project.tokens import Tokens, digest
from agentsrv.store import backup, copying
from agentsrv.store.liveness import Presence
from agentsrv.store.moving import move_to_postgresql
from agentsrv.store.opening import open_store
from fexlang.errors import FexError
from tests.mailbox import Mailbox
from tests.projects import Project, until

FOR_EVER = "[history]\nkeep_days = 36500\n"


@pytest.fixture
def old(tmp_path, request):
    stored = Path(__file__).with_name(getattr(request, "param", "revision_0001"))
    root = shutil.copytree(stored, tmp_path / "old")
    (root / "state").rename(root / ".agentsrv")
    with closing(Project(root)) as project:
        configure(project, "")
        yield project


def configure(project, setting):
    project.write({"agentsrv.toml": FOR_EVER + setting})
    return Folder.open(project.root)


def on(url):
    return f'[store]\nurl = "{url}"\n'


def tables(url):
    return sqlalchemy.inspect(sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)).get_table_names()


def restored(project, saved, root):
    shutil.copytree(project.root, root, ignore=shutil.ignore_patterns(".agentsrv", "agentsrv.toml"))
    shutil.copytree(saved, root / ".agentsrv")
    configure(copy := Project(root), "")
    return closing(copy)


def assert_whole(project):
    client = project.client
    assert [(run.id, run.procedure, run.status, run.parent) for run in client.runs(all=True)] == [
        (7, "app/beat", "succeeded", None),
        (6, "app/beat", "succeeded", None),
        (5, "app/row", "failed", 3),
        (4, "app/row", "succeeded", 3),
        (3, "app/nightly", "failed", None),
        (2, "app/report", "succeeded", None),
        (1, "app/desk", "succeeded", None),
    ]
    assert [line.text for line in client.log(3)][:2] == ["extracting", "row A"]
    assert [step.status for step in client.get(3).steps] == ["succeeded"] * 2 + ["failed"] + ["skipped"] * 2
    assert [row["AMOUNT"] for row in client.rows(2)] == ["10", "20", "30"]
    for run in client.runs():
        assert abs(run.run_time - run.submitted) < timedelta(minutes=1)
        assert run.day == run.run_time.astimezone().date()
    (schedule,) = client.schedules(history=10)
    assert schedule.paused and [firing.run for firing in schedule.firings if firing.run] == [7, 6]

    assert client.agent("desk").settings["NODATA"] == "none"
    show = "TABLE FILE {}\nPRINT {}\nON TABLE PCHOLD FORMAT COM\nEND\n".format
    text = "-WRITE NOTES &&SITE\n" + show("sales", "COUNTRY TWICE") + show("totals", "AMOUNT")
    used = client.run(text=text, agent="desk")
    assert (used.id, [line.replace('"', "") for line in used.output]) == (8, ["NO,20", "PE,40", "NO,60", "20", "40"])
    assert project.read("out/notes.txt") == "Tromsø\n"

    project.write({"mended": "", "procedures/app/sales.csv": "ID,CITY,AMOUNT\n"})
    assert client.resume(3).output == ["row B", "row C", "Oslo 7", "AMOUNT", "40", "closed kept"]
    waiting = "PROCESS FLOW\nSTEP a WAIT FOR EVENT 'spare' SINCE 99999 DAYS\nSTEP b TYPE &&A_N AFTER a\nEND"
    assert client.run(text=waiting, timeout=30).output == ["1"]


def test_the_first_revision_opens_whole(old):
    assert_whole(old)


@pytest.mark.parametrize("old", ["revision_0005"], indirect=True)
def test_the_fifth_revision_opens_whole_and_its_failed_flow_resumes(old):
    client = old.client
    assert [(run.id, run.procedure, run.status, run.parent) for run in client.runs(all=True)] == [
        (6, "app/row", "failed", 2),
        (5, "app/row", "succeeded", 2),
        (4, "app/row", "succeeded", 2),
        (3, "app/extract", "succeeded", 2),
        (2, "app/nightly", "failed", None),
        (1, "app/desk", "succeeded", None),
    ]
    assert client.get(2).output == ["extracting", "row A", "row B"]
    assert [(token.name, token.role) for token in Tokens(Folder.open(old.root)).all()] == [("cron", "operator")]
    show = "TABLE FILE {} ON TABLE PCHOLD FORMAT COM END\n".format
    assert client.run(text="-TYPE &&SITE\n" + show("totals PRINT AMOUNT"), agent="desk").output == ["Tromsø", "100"]

    old.write({"mended": "", "procedures/app/codes.csv": "CODE,AMOUNT\n"})
    assert client.resume(2).output == ["row C", "closed kept with 100 for monday"]
    counted = client.run(text=show("seen IN local COUNT CODE") + show("done IN local COUNT CODE"))
    assert counted.output == ["3", "3"]


@pytest.mark.parametrize("old", ["revision_0005"], indirect=True)
def test_a_mail_that_the_fifth_revision_left_unsent_is_sent(old, store_setting):
    with closing(sqlite3.connect(old.root / ".agentsrv/store.db", isolation_level=None)) as connection:
        connection.execute("INSERT INTO unsent_mail VALUES (2, '1-dead')")
    with Mailbox() as box:
        folder = configure(old, f'{store_setting}\n[mail]\nurl = "smtp://127.0.0.1:{box.port}"\non_failure = "a@b.c"')
        if store_setting:
            move_to_postgresql(folder)
        for _ in range(2):
            old.command("runs")
    assert [mail["Subject"] for mail in box.mails] == ["agentsrv: app/nightly failed (run 2)"]


def test_it_moves_to_postgresql_and_from_there_into_a_backup(old, store_url, tmp_path):
    file = old.root / ".agentsrv/store.db"
    before, folder = file.read_bytes(), configure(old, on(store_url))
    with pytest.raises(FexError, match="agentsrv store move"):
        open_store(folder)
    moved = old.command("store", "move")
    assert (moved.returncode, file.read_bytes()) == (0, before) and "runs 7, named agents 1" in moved.stderr
    backup.back_up(folder, tmp_path / "saved")
    with restored(old, tmp_path / "saved", tmp_path / "again") as again:
        assert_whole(again)
    assert_whole(old)
    with pytest.raises(FexError, match="moved already"):
        move_to_postgresql(folder)
    with pytest.raises(FexError, match="are on PostgreSQL"):
        open_store(configure(old, ""))


def test_a_move_that_is_refused_or_fails_changes_nothing(old, store_url, tmp_path, monkeypatch):
    with pytest.raises(FexError, match="name the new store first"):
        move_to_postgresql(Folder.open(old.root))
    folder = configure(old, on(store_url))
    with closing(Presence(folder)), pytest.raises(FexError, match="in use, by process"):
        move_to_postgresql(folder)
    add = copying._add
    with monkeypatch.context() as patch, pytest.raises(FexError, match="differs from the original"):
        patch.setattr(copying, "_add", lambda target, table, page: add(target, table, page[table.name == "steps" :]))
        move_to_postgresql(folder)
    assert tables(store_url) == []
    open_store(configure(Project(tmp_path), on(store_url))).close()
    with pytest.raises(FexError, match="holds a store already"):
        move_to_postgresql(folder)
    configure(old, "")
    assert len(list(old.client.runs())) == 5


def test_a_move_gives_no_number_twice(old, store_url, monkeypatch):
    monkeypatch.setattr(copying, "_PAGE_ROWS", 2)
    with closing(sqlite3.connect(old.root / ".agentsrv/store.db")) as connection, connection:
        connection.execute("DELETE FROM runs WHERE id = 7")
    assert move_to_postgresql(configure(old, on(store_url)))[1]["runs"] == 6
    assert old.client.run(text="-TYPE new").id == 8


def test_an_emptied_database_is_not_taken_for_a_new_project(new_project, store_url):
    folder = configure(new_project, on(store_url))
    with closing(open_store(folder)) as store:
        store.write(lambda transaction: transaction.execute(sqlalchemy.text("DROP TABLE alembic_version")))
    with pytest.raises(FexError, match="it is empty, but this project has had a history"):
        open_store(folder)


@pytest.mark.parametrize(
    ("url", "words"),
    [("mysql://etl:s3cret@127.0.0.1/x", "expected a URL like"), ("postgresql://etl:s3@c/ret@/x?host={}", "etl:***@")],
)
def test_a_wrong_url_is_named_without_its_password(new_project, url, words):
    with pytest.raises(FexError) as caught:
        open_store(configure(new_project, on(url.format(new_project.root))))
    assert words in str(caught.value) and "s3" not in str(caught.value).replace(str(new_project.root), "")


def test_a_missing_driver_names_the_extra(new_project, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(FexError, match=r"agentsrv\[postgresql\]"):
        open_store(configure(new_project, on("postgresql://127.0.0.1/x")))


COUNT = """\
-SET &&N = &&N + 1;
TABLE FILE one
PRINT COMPUTE N/I9 = &&N;
ON TABLE HOLD AS held
END
TABLE FILE held
PRINT N
ON TABLE PCHOLD FORMAT COM
END
SQL SQLLITE UPDATE counted SET n = &&N;
END
"""


def test_backups_of_a_busy_server_restore_to_one_moment(new_server, store_setting, tmp_path_factory, monkeypatch):
    server, place = new_server, tmp_path_factory.mktemp("backups")
    server.write({"agentsrv.toml": store_setting, "one.csv": "K\n1\n", "count.fex": COUNT})
    client = server.start().client
    begin = "-SET &&N = 0;\nSQL SQLLITE CREATE TABLE counted AS SELECT 0 AS n;\nEND"
    assert client.run(text=begin, agent="desk").status == "succeeded"
    counted, enough = [], threading.Event()

    def count():
        while not enough.is_set():
            counted.append(client.run("count", agent="desk").status)

    def after_more_runs(work):
        def later(*arguments):
            # By then the files that the snapshot names have been replaced.
            wanted = len(counted) + 3
            until(lambda: len(counted) >= wanted)
            monkeypatch.undo()
            return work(*arguments)

        return later

    (counting := threading.Thread(target=count)).start()
    try:
        until(lambda: counted)
        monkeypatch.setattr(shutil, "copyfile", after_more_runs(shutil.copyfile))
        backup.back_up(Folder.open(server.root), place / "saved")
    finally:
        enough.set()
        counting.join()
    assert set(counted) == {"succeeded"} and [path.name for path in place.iterdir()] == ["saved"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in place.rglob("*")} == {0o700, 0o600}
    with restored(server, place / "saved", place / "again") as again:
        done = list(again.client.runs(procedure="count", status="succeeded"))
        assert 0 < len(done) < len(counted) and done[0].output == [str(len(done))]
        assert max(int(path.name) for path in again.root.glob(".agentsrv/results/*")) <= again.client.get("last").id
        show = "-TYPE &&N\nTABLE FILE held\nPRINT N\nON TABLE PCHOLD FORMAT COM\nEND\n"
        assert again.client.run(text=show, agent="desk").output == [str(len(done))] * 2
        with closing(sqlite3.connect(again.root / ".agentsrv/local.db")) as local:
            assert len(done) <= local.execute("SELECT n FROM counted").fetchone()[0] < len(counted)
        assert Tokens(Folder.open(again.root)).find(digest(server.token)).role == "admin"


def test_a_backup_is_whole_or_absent(old, tmp_path, monkeypatch):
    folder, place = Folder.open(old.root), tmp_path / "backups"

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(FexError, match="no space left"):
        patch.setattr(shutil, "copyfile", full)
        backup.back_up(folder, place / "saved")
    assert list(place.iterdir()) == []
    (place / ".agentsrv-unfinished-backup-killed/work").mkdir(parents=True)
    assert old.command("backup", str(place / "saved")).returncode == 0
    assert [path.name for path in place.iterdir()] == ["saved"]
    for taken, words in ((place / "saved", "exists already"), (folder.state_folder / "x", "inside .agentsrv")):
        with pytest.raises(FexError, match=words):
            backup.back_up(folder, taken)
    with pytest.raises(FexError, match="nothing to back up"):
        backup.back_up(Folder.open(place), tmp_path / "none")
