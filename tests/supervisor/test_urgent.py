"""Runs that hold a database's lock get a slot, although those who wait for the lock have taken them all."""

from contextlib import closing

import pytest

from tests.clusters import flow
from tests.projects import Project, until

UPDATE = "SQL {engine}\nUPDATE counter SET n = n + 1;\nEND\n"
ON_FIN = "ENGINE {engine} SET AUTOCOMMIT ON FIN\n"
AT_EXIT = "ENGINE {engine} SET COMMIT_AT_EXIT db\n"
CALL = "EX CMASAP REQ_NAME=leaf, CM_ASYNC=OFF\n"


@pytest.fixture
def one_slot(database, tmp_path):
    database.sql("CREATE TABLE counter (n INTEGER)", "INSERT INTO counter VALUES (0)")
    with closing(Project(tmp_path)) as project:
        settings = f'[agents]\nmaximum = 1\n[connections]\ndb = "{database.url}"\n'
        project.write({"agentsrv.toml": settings, "leaf.fex": "-TYPE leaf\n"})
        yield project


def test_a_holder_and_its_descendants_get_past_a_waiter(database, one_slot):
    fan = flow("a RUN leaf FOR EACH NUMBER FROM 1 TO 5 PARALLEL 3", "b EX leaf")
    holder = (
        ON_FIN + UPDATE + flow("go WAIT FOR FILE 'go' STABLE 0 SECONDS", "a RUN fan AFTER go", "b RUN fan AFTER go")
    )
    one_slot.write({"fan.fex": fan})
    client = one_slot.client
    first = client.run(text=holder.format(engine=database.engine), wait=False)
    until(lambda: client.get(first.id).status == "waiting")
    waiter = client.run(text="-UNIX touch go\n" + UPDATE.format(engine=database.engine), timeout=60)
    assert waiter.status == "succeeded"
    assert one_slot.printed(client.get(first.id, wait=True)).lines == ["leaf"] * 12
    assert database.sql("SELECT n FROM counter") == [(2,)]


@pytest.mark.parametrize("setting", [ON_FIN, AT_EXIT])
def test_rows_that_call_a_child_in_a_transaction_all_end(database, one_slot, setting):
    one_slot.write({"row.fex": (setting + UPDATE + CALL).format(engine=database.engine)})
    ran = one_slot.run(flow("a RUN row FOR EACH NUMBER FROM 1 TO 4 PARALLEL 4"), timeout=60)
    assert (ran.run.status, database.sql("SELECT n FROM counter")) == ("succeeded", [(4,)]), ran.stderr


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_a_holders_children_keep_to_the_maximum(database, one_slot):
    one_slot.write({"leaf.fex": "-UNIX mkdir busy && sleep 0.7 && rmdir busy\n"})
    main = ON_FIN + UPDATE + flow("a RUN leaf FOR EACH NUMBER FROM 1 TO 3 PARALLEL 3")
    ran = one_slot.run(main.format(engine=database.engine))
    assert ran.run.status == "succeeded", ran.stderr


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_holders_call_gets_past_its_own_child_that_waits_for_the_lock(database, one_slot):
    files = {"waiter.fex": UPDATE.format(engine=database.engine), "middle.fex": flow("a RUN leaf")}
    one_slot.write(files)
    calls = "EX CMASAP REQ_NAME=waiter\nEX CMASAP REQ_NAME=middle, CM_ASYNC=OFF\nSQL {engine} COMMIT WORK;\nEND\n"
    ran = one_slot.run((ON_FIN + UPDATE + calls).format(engine=database.engine), timeout=60)
    assert (ran.run.status, database.sql("SELECT n FROM counter")) == ("succeeded", [(2,)]), ran.stderr


@pytest.mark.parametrize(
    ("database", "lock"),
    [("postgresql", "pg_advisory_lock(7)"), ("mariadb", "GET_LOCK('urgent rows', 100)")],
    indirect=["database"],
)
def test_rows_that_call_a_child_under_a_sessions_lock_all_end(database, one_slot, lock):
    one_slot.write({"row.fex": f"SQL {database.engine}\nSELECT {lock};\nEND\n{CALL}"})
    ran = one_slot.run(flow("a RUN row FOR EACH NUMBER FROM 1 TO 3 PARALLEL 3"), timeout=60)
    assert ran.run.status == "succeeded", ran.stderr
