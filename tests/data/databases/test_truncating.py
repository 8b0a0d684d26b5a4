"""A TRUNCATE over a synonym commits with the load that follows it."""

import pytest

from tests.data.databases.stock import ROWS, Stock, sql
from tests.projects import until

NEW = [(4, 1, 40)]
TRUNCATE = sql("TRUNCATE TABLE stock") + "-RUN\n"
FORGIVEN = "-RUN\n-SET &&CM__RETURN = &FOCERRNUM * 0;\n"
COUNT = "TABLE FILE {} PRINT * ON TABLE HOLD AS seen\nEND\n-TYPE &LINES\n"
LOADS = [
    "TABLE FILE {} PRINT * ON TABLE LOAD stock APPEND\nEND\n",
    "SQL INSERT INTO stock SELECT * FROM {};\nEND\n",
    "SQL SELECT * FROM {};\nTABLE\nON TABLE MERGE INTO FILE stock\n"
    "INSERT ID=SRC.E01; STATE=SRC.E02; AMOUNT=SRC.E03;\nEND\n",
    "MODIFY FILE stock\nFIXFORM FROM {0}\nMATCH ID\nON NOMATCH INCLUDE\nDATA ON {0}\nEND\n",
]
APPEND = LOADS[0].format("more")


@pytest.fixture
def stock(stock):
    stock.create()
    stock.create("more", NEW)
    stock.project.write({"bad.csv": "ID,STATE,AMOUNT\n4,1,40\n5,1,50,extra\n"})
    return stock


@pytest.fixture
def tables(database):
    stock = Stock(database, is_file=False)
    stock.create()
    stock.create("more", NEW)
    return stock


@pytest.mark.parametrize("load", LOADS, ids=["append", "insert", "merge", "modify"])
def test_the_rows_go_only_if_the_load_succeeds(stock, load):
    for source in ("absent", "bad"):
        handler = "-RUN\n-IF &FOCERRNUM EQ 0 GOTO done;\n-UNIX true\n-SET &&CM__RETURN = 0;\n-done\n"
        ran = stock.run(TRUNCATE + load.format(source) + handler)
        assert (ran.run.status, stock.rows()) == ("succeeded", ROWS), ran.stderr
        assert "is not emptied, since the load that it goes with failed" in ran.stderr
    ran = stock.run(sql("DELETE FROM stock") + "-TYPE &RECORDS\n" + load.format("more"))
    assert (ran.lines, stock.rows()) == (["3"], NEW), ran.stderr


def test_a_second_load_takes_the_place_of_one_that_failed(stock):
    refused = "TABLE FILE more PRINT ID AS NOWHERE ON TABLE LOAD stock APPEND\nEND\n"
    ran = stock.run(TRUNCATE + refused + FORGIVEN + APPEND)
    assert (ran.run.status, stock.rows()) == ("succeeded", NEW), ran.stderr


@pytest.mark.parametrize("ending", ["TABLE FILE absent PRINT * END", "-SET &&CM__RETURN = 4;", "-QUIT FOCUS 4"])
def test_a_procedure_that_fails_keeps_the_rows(stock, ending):
    ran = stock.run(TRUNCATE + COUNT.format("more") + sql("UPDATE more SET state = 2") + "-RUN\n" + ending)
    assert (ran.run.status, stock.rows(), stock.rows("more")) == ("failed", ROWS, [(4, 2, 40)]), ran.stderr
    assert "main.fex:1: stock" in ran.stderr


@pytest.mark.parametrize("ending", ["", "-EXIT", "-QUIT", "TABLE FILE absent PRINT * END\n" + FORGIVEN])
def test_a_procedure_that_succeeds_commits_it_at_its_end(stock, ending):
    ran = stock.run(TRUNCATE + TRUNCATE + "-TYPE &RECORDS\n" + ending)
    assert (ran.run.status, ran.lines, stock.rows()) == ("succeeded", ["0"], []), ran.stderr


@pytest.mark.parametrize(
    "use",
    [
        "-UNIX true\n",
        "EX other\n",
        "EX CMASAP REQ_NAME=other, CM_ASYNC=OFF\n",
        "PROCESS FLOW\nSTEP other RUN other\nEND\n",
        "SQL COMMIT WORK;\nEND\n",
        COUNT.format("stock"),
        sql("UPDATE stock SET state = 1"),
        "-READFILE stock\n",
    ],
    ids=lambda use: use.split("\n")[0][:20],
)
def test_it_commits_alone_before_anything_that_could_see_the_rows(stock, use):
    stock.project.write({"other.fex": "-* nothing\n"})
    ran = stock.run(TRUNCATE + use + "-RUN\n-QUIT FOCUS 4")
    assert (ran.run.return_code, stock.rows()) == (4, []), ran.stderr
    assert ran.lines in ([], ["0"])


def test_a_retry_gives_the_rows_once(stock):
    ran = stock.retried(TRUNCATE + APPEND + APPEND.replace("PRINT *", "PRINT COMPUTE ID/I5 = 5; STATE AMOUNT"))
    assert (ran.run.status, stock.rows()) == ("succeeded", [*NEW, (5, 1, 40)]), ran.stderr


def test_a_cancelled_run_keeps_the_rows_and_holds_no_lock(tables):
    project = tables.project
    project.write({"main.fex": TRUNCATE + "FILEDEF F DISK waits\n-RUN\n-WRITE F\n-CLOSE F\n-SET &X = SLEEP(60, 'I4');"})
    run = project.client.run("main.fex", wait=False)
    until((project.root / "waits").exists)
    tables.database.sql("UPDATE stock SET state = 0")
    assert project.client.cancel(run.id).status == "cancelled"
    assert len(tables.rows()) == 3


@pytest.mark.parametrize(
    ("use", "is_emptied"),
    [
        (COUNT.format("of_stock"), True),
        (COUNT.format("of_more"), False),
        ("SQL {engine} SELECT * FROM of_stock;\nEND\n", True),
        ("SQL {engine} SELECT count(*) FROM of_more JOIN more USING (id);\nEND\n", False),
        ("SQL {engine} INSERT INTO more VALUES (9, 9, 9);\nEND\n", False),
        ("SQL {engine} UPDATE more SET state = 2 WHERE CURRENT_TIMESTAMP IS NOT NULL;\nEND\n", False),
        ("SQL {engine} INSERT INTO more SELECT * FROM of_stock;\nEND\n", True),
        ("SQL {engine} DELETE FROM more WHERE id IN (SELECT id FROM stock);\nEND\n", True),
        ("SQL {engine} UPDATE stock SET state = 2;\nEND\n", True),
        ("SQL {engine} CREATE TABLE other (id INTEGER);\nEND\n", True),
        ("CREATE SYNONYM again FOR stock AT db\nEND\n", False),
    ],
)
def test_views_and_sql_for_the_database(tables, use, is_emptied):
    for name in ("stock", "more"):
        tables.database.sql(f"CREATE VIEW of_{name} AS SELECT * FROM {name}")
        tables.describe(f"of_{name}")
    ran = tables.run(TRUNCATE + use + "-RUN\n-QUIT FOCUS 4")
    assert (ran.run.return_code, tables.rows()) == (4, [] if is_emptied else ROWS), ran.stderr


def test_a_child_and_its_parent_are_emptied_and_loaded(tables):
    tables.database.sql(
        "CREATE TABLE moves (id INTEGER, state INTEGER, amount INTEGER, FOREIGN KEY (id) REFERENCES stock (id))",
        "INSERT INTO moves VALUES (1, 1, 1)",
    )
    tables.describe("moves")
    both, moves = sql("TRUNCATE TABLE moves") + TRUNCATE, APPEND.replace("stock", "moves")
    refused = tables.run("-* the child still has rows\n" + TRUNCATE + APPEND)
    assert refused.stderr.startswith("main.fex:2: "), refused.stderr
    assert tables.run(both + APPEND.replace("*", "ID AS NOWHERE")).run.status == "failed"
    assert (tables.rows(), tables.rows("moves")) == (ROWS, [(1, 1, 1)])
    ran = tables.run(both + APPEND + moves)
    assert (tables.rows(), tables.rows("moves")) == (NEW, NEW), ran.stderr
    ran = tables.run(sql("TRUNCATE TABLE moves") + APPEND.replace("APPEND", "REPLACE") + moves)
    assert (ran.run.status, tables.rows("moves")) == ("succeeded", NEW), ran.stderr


def test_in_an_open_transaction_it_runs_at_once(tables):
    work = "ENGINE {engine} SET AUTOCOMMIT ON FIN\n" + TRUNCATE + COUNT.format("stock") + "SQL ROLLBACK WORK;\nEND\n"
    ran = tables.run(work)
    assert (ran.lines, tables.rows()) == (["0"], ROWS), ran.stderr


@pytest.mark.parametrize(
    ("use", "file", "text"),
    [
        ("FILEDEF F DISK app/s.csv (APPEND\n-RUN\n-WRITE F 2\n", "app/s.csv", "ID\n2\n"),
        ("FILEDEF F DISK app/s.csv\n-RUN\n-READ F &A.A2.\n-READ F &A.A2.\n-QUIT FOCUS 4", "app/s.csv", "ID\n"),
        ("APP COPYFILE app s csv app copy csv\n", "app/copy.csv", "ID\n"),
        ("SQL INSERT INTO app.s VALUES ('text');\nEND\n", "app/s.csv", "ID\ntext\n"),
    ],
)
def test_other_uses_of_a_file_find_it_empty(sqlite, use, file, text):
    sqlite.project.write({"app/s.csv": "ID\n1\n"})
    ran = sqlite.run(sql("TRUNCATE TABLE app.s") + "-RUN\n" + use)
    assert sqlite.project.read(file) == text, ran.stderr


def test_the_file_that_was_named_is_emptied_though_its_name_now_means_another(sqlite):
    sqlite.project.write({"one.txt": "ID\n1\n", "two.txt": "ID\n2\n"})
    ran = sqlite.run("FILEDEF F DISK one.txt\n" + sql("TRUNCATE TABLE f") + "FILEDEF F DISK two.txt\n")
    assert (sqlite.project.read("one.txt"), sqlite.project.read("two.txt")) == ("ID\n", "ID\n2\n"), ran.stderr


def test_a_load_that_loses_its_connection_leaves_the_truncation_to_the_next(postgresql):
    stock = Stock(postgresql, is_file=False)
    stock.create()
    stock.create("more", NEW)
    stock.create("fatal", [(13, 0, 0)])
    postgresql.sql("ALTER TABLE stock ADD CHECK (CASE WHEN id = 13 THEN pg_terminate_backend(pg_backend_pid()) END)")
    ran = stock.run(TRUNCATE + LOADS[0].format("fatal") + FORGIVEN + "-UNIX true\n" + APPEND)
    assert "FOC1400" in ran.stderr
    assert (ran.run.status, stock.rows()) == ("succeeded", NEW), ran.stderr
