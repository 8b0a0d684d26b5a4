"""UPDATE and DELETE over synonyms through retries and resumes."""

from contextlib import closing

import pytest

from tests.data.databases.stock import RETRIED, ROWS, Stock, lines, sql
from tests.store.outages import Relay

HARMLESS = "-UNIX true\n"
SENT, WORKED_OUT = "UPDATE stock SET amount = amount + 1 WHERE state = 1", "UPDATE stock SET amount = amount * 2"
APPEND = "TABLE FILE more PRINT * ON TABLE LOAD stock APPEND\nEND\n"
CASES = {
    "sent": (sql(SENT), [(1, 0, 10), (2, 1, 21), (3, 1, 31)]),
    "worked out": (sql(WORKED_OUT), [(1, 0, 20), (2, 1, 40), (3, 1, 60)]),
    "no match": (
        sql("UPDATE stock SET state = 9 WHERE state = 5", "UPDATE stock SET state = 5 WHERE state = 0"),
        [(1, 5, 10), (2, 1, 20), (3, 1, 30)],
    ),
    "constants, then an append": (
        sql("UPDATE stock SET state = 7") + APPEND,
        [(1, 7, 10), (2, 7, 20), (3, 7, 30), (4, 1, 40)],
    ),
    "constants twice": (
        sql("UPDATE stock SET state = 7 WHERE id = 1", "UPDATE stock SET state = 8 WHERE id = 1"),
        [(1, 8, 10), (2, 1, 20), (3, 1, 30)],
    ),
    "delete, append, update": (
        sql("DELETE FROM stock WHERE id > 3") + APPEND + sql("UPDATE stock SET amount = amount + 1 WHERE id > 3"),
        [*ROWS, (4, 1, 41)],
    ),
    "delete the greatest": (sql("DELETE FROM stock WHERE amount = (SELECT max(amount) FROM stock)"), ROWS[:2]),
    "delete what an update marks": (
        sql("DELETE FROM stock WHERE state = 0", "UPDATE stock SET state = 0 WHERE id = 2"),
        [(2, 0, 20), (3, 1, 30)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_retry_ends_as_an_unbroken_run(stock, case):
    work, expected = CASES[case]
    stock.create()
    stock.project.write({"more.csv": "ID,STATE,AMOUNT\n4,1,40\n"})
    ran = stock.retried(HARMLESS + work)
    assert (ran.run.status, stock.rows()) == ("succeeded", expected), ran.stderr


def test_a_resume_passes_over_updates_with_their_counts(stock):
    stock.create()
    counted = "".join(sql(each) + "-TYPE &RECORDS\n" for each in (SENT, WORKED_OUT, "UPDATE stock SET state = 3"))
    stock.project.write({"work.fex": counted + "-UNIX test -e mended\n"})
    failed = stock.run("PROCESS FLOW\nSTEP work RUN work\nEND\n")
    stock.project.write({"mended": ""})
    ran = stock.project.resume(failed)
    assert ran.lines == failed.lines == ["2", "3", "3"]
    assert ran.stderr.count("passed over") == 3
    assert stock.rows() == [(1, 3, 20), (2, 3, 42), (3, 3, 62)]


def test_an_update_is_made_again_after_its_rows_were_put_back(stock):
    stock.create(key="")
    stock.project.write({"first.csv": "ID,STATE,AMOUNT\n" + lines(ROWS)})
    merge = "TABLE FILE first PRINT * ON TABLE LOAD stock MERGE KEY ID\nEND\n"
    ran = stock.retried(merge + sql("UPDATE stock SET state = 1 WHERE state = 0"))
    assert (ran.run.status, stock.rows()) == ("succeeded", [(1, 1, 10), *ROWS[1:]]), ran.stderr


def test_rows_that_a_repeated_load_has_added_stop_the_update(stock):
    stock.create()
    stock.project.write({"ids.csv": "ID,STATE,AMOUNT\n1,0,10\n"})
    merge = "TABLE FILE ids PRINT * ON TABLE LOAD stock MERGE KEY ID\nEND\n"
    ran = stock.retried(merge + sql(SENT) + "-RUN\n-UNIX echo 4,1,40 >> ids.csv\n")
    assert "--append skip" in ran.stderr
    assert stock.rows()[:3] == [(1, 0, 10), (2, 1, 21), (3, 1, 31)]


@pytest.mark.parametrize(("value", "status", "amount"), [("&N", "succeeded", 2), ("amount + &N", "failed", 11)])
def test_other_values_stop_a_retry_unless_they_are_constants(stock, value, status, amount):
    stock.create()
    stock.project.write({"n.txt": "1\n"})
    read = "FILEDEF N DISK n.txt\n-RUN\n-READ N &N.I1.\n"
    ran = stock.retried(read + sql(f"UPDATE stock SET amount = {value} WHERE id = 1") + "-RUN\n-UNIX echo 2 > n.txt\n")
    assert (ran.run.status, stock.rows()[0]) == (status, (1, 0, amount)), ran.stderr


def test_a_delete_by_another_source_is_repeated_with_its_append(stock):
    stock.create()
    stock.project.write({"more.csv": "ID,STATE,AMOUNT\n3,1,33\n"})
    delete = sql("DELETE FROM stock WHERE id IN (SELECT id FROM more)")
    ran = stock.retried(delete + APPEND + "-RUN\n-UNIX test -e failed || echo 4,1,44 >> more.csv\n")
    assert (ran.run.status, stock.rows()) == ("succeeded", [*ROWS[:2], (3, 1, 33), (4, 1, 44)]), ran.stderr


def test_an_update_of_too_many_rows_for_evidence_stops_after_a_shell_line(sqlite):
    stock = Stock(sqlite, is_file=False)
    stock.create(rows=[(number, 1, 0) for number in range(20_001)])
    failed = stock.retried(HARMLESS + sql(SENT))
    assert "--append skip" in failed.stderr
    assert sqlite.project.resume(failed, append="skip").run.status == "succeeded"
    assert sqlite.sql("SELECT min(amount), max(amount) FROM stock") == [(1, 1)]


def test_an_update_that_was_rolled_back_is_made_again(database):
    stock = Stock(database, is_file=False)
    stock.create()
    ran = stock.retried("ENGINE {engine} SET COMMIT_AT_EXIT db\n" + sql(SENT))
    assert (ran.run.status, stock.rows()) == ("succeeded", CASES["sent"][1]), ran.stderr


def test_an_update_of_a_table_that_cannot_roll_back_happens_once(mariadb):
    stock = Stock(mariadb, is_file=False)
    stock.create()
    mariadb.sql("ALTER TABLE stock ENGINE=MyISAM")
    ran = stock.retried(HARMLESS + sql(SENT))
    assert (ran.run.status, stock.rows()) == ("succeeded", CASES["sent"][1]), ran.stderr


def test_create_file_then_append_gives_the_rows_once(stock):
    stock.create()
    suffix = "COMT, DATASET=stock.csv" if stock.is_file else stock.database.engine
    fields = "".join(f"FIELD={name},{name.lower()},I5,A5,$\n" for name in ("ID", "STATE", "AMOUNT"))
    master = f"FILENAME=stock, SUFFIX={suffix}, $\nSEGMENT=stock, $\n{fields}"
    stock.project.write({"stock.mas": master, "more.csv": "ID,STATE,AMOUNT\n4,1,40\n"})
    creations = ["CREATE FILE stock DROP\n"] + ([] if stock.is_file else ["DROP FILE stock\nCREATE FILE stock\n"])
    for creation in creations:
        (stock.project.root / "failed").unlink(missing_ok=True)
        ran = stock.retried(creation + APPEND + sql(SENT))
        assert (ran.run.status, stock.rows()) == ("succeeded", [(4, 1, 41)]), ran.stderr


def test_rows_that_only_look_like_the_earlier_ones_are_not_updated(sqlite):
    stock = Stock(sqlite, is_file=False)
    stock.create(rows=[(0, 0, 0), (0, 1, 0)], key="")
    updates = sql("UPDATE stock SET state = 2 WHERE state = 1", "UPDATE stock SET state = 1 WHERE state = 0")
    assert "--append skip" in stock.retried(HARMLESS + updates).stderr
    assert stock.rows() == [(0, 1, 0), (0, 2, 0)]


def test_a_sortcl_job_appends_and_updates_once(database):
    stock = Stock(database, is_file=False)
    stock.create()
    stock.create("totals")
    fields = "".join(
        f'/FIELD=({name}, POSITION={place}, SEPARATOR=",", TYPE=NUMERIC, PRECISION=0)\n'
        for place, name in enumerate(("ID", "STATE", "AMOUNT"), 1)
    )
    outputs = ['"stock;DSN=db"\n/APPEND', '"totals;DSN=db"\n/UPDATE=(STATE)', "log.txt\n/APPEND"]
    job = f"/INFILE=more.dat\n{fields}/REPORT\n" + "".join(f"/OUTFILE={each}\n{fields}" for each in outputs)
    stock.project.write({"more.dat": "4,0,40\n", "job.scl": job})
    ran = stock.retried("EX job.scl\n")
    assert (ran.run.status, stock.rows()) == ("succeeded", [*ROWS, (4, 0, 40)]), ran.stderr
    assert stock.rows("totals") == [*ROWS[1:], (4, 0, 40)]
    assert stock.project.read("log.txt") == "4,0,40\n"


@pytest.mark.parametrize("cut", ["before", "after"])
@pytest.mark.parametrize(("case", "key"), [("sent", "PRIMARY KEY"), ("worked out", ""), ("delete the greatest", "")])
def test_the_rows_tell_what_became_of_a_lost_commit(mariadb, case, key, cut):
    (work, expected), stock, cuts = CASES[case], Stock(mariadb, is_file=False), [cut]
    stock.create(key=key)
    mariadb.project.close()  # its supervisor has read the settings
    with closing(Relay(mariadb.url)) as relay, closing(mariadb.project):
        relay.fault = lambda message: cuts.pop() if cuts and b"COMMIT" in message[:12] else None
        mariadb.project.write({"agentsrv.toml": f'[connections]\ndb = "{relay.url}"\n', "work.fex": work})
        ran = mariadb.run(RETRIED)
    assert "lost at the commit" in ran.stderr
    assert (ran.run.status, stock.rows()) == ("succeeded", expected), ran.stderr
