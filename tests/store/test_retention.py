import time
from contextlib import closing
from functools import partial

import pytest
from sqlalchemy import select, text

from agentsrv.project.folder import Project
from agentsrv.protocol import Call, Outcome, Resumption, Status, StepState
from agentsrv.store import events, journal, logs, retention, runs, schema
from agentsrv.store.opening import open_store
from agentsrv.supervisor import pruning
from fexlang.errors import FexError
from tests.projects import until
from tests.store.conftest import add_run

DAY = 86_400
NOW = 1000 * DAY


def add_tree(transaction, age, status=Status.FAILED, children=0, resumes=None):
    """A top run that was submitted so many days ago, with one of everything."""
    moment = NOW - age * DAY
    top = add_run(transaction, now=moment)
    runs.make_top(transaction, top, runs.Plan(Call(), 0, journal=resumes), stays_queued=False)
    family = [top]
    for number in range(children):
        family.append(add_run(transaction, parent=family[-1] if number % 4 == 1 else top, top=top, now=moment))
    for run in family:
        logs.append(transaction, run, top, "output", ["x" * 500])
        logs.save_steps(transaction, run, {0: StepState("a", "failed")})
        logs.publish(transaction, run, top, "r", "path", "text/csv")
        journal.record(transaction, resumes or top, f"rows[{run}]", b"x")
        for folder in (transaction.project.work_folder(run), transaction.project.results_folder(run)):
            (folder / "inner").mkdir(parents=True)
        if status.ended:
            runs.end(transaction, run, Outcome(status), moment)
    transaction.execute(schema.taken_events.insert().values(journal=resumes or top, event=top))
    add_firing(transaction, moment, top)
    return top


def add_firing(transaction, due, run=None):
    row = {"procedure": "p", "schedule": "s", "outcome": "x", "due": due, "last_due": due, "times": 1, "run": run}
    transaction.execute(schema.firings.insert().values(row))


def everything(store):
    def rows(connection):
        return {name: set(connection.execute(select(table))) for name, table in schema.metadata.tables.items()}

    return store.read(rows), set(store.project.state_folder.glob("*/*/inner"))


def prune(store):
    while batch := store.read(partial(retention.prepare, store.project, NOW)):
        store.write(partial(retention.remove, batch))


def test_old_runs_go_whole_and_nothing_else_does(store, monkeypatch):
    monkeypatch.setattr(retention, "BATCH_ROWS", 4)

    def kept(transaction):
        add_tree(transaction, 89, children=2)
        add_tree(transaction, 200, Status.RUNNING, children=2)
        add_tree(transaction, 5, resumes=add_tree(transaction, 200, children=2))
        add_tree(transaction, 150, Status.RUNNING, resumes=add_tree(transaction, 200))
        add_firing(transaction, NOW - DAY)

    def old(transaction):
        add_tree(transaction, 91, children=13)
        add_tree(transaction, 100, Status.SUCCEEDED, resumes=add_tree(transaction, 120, children=3))
        add_firing(transaction, NOW - 91 * DAY)

    store.write(kept)
    before = everything(store)
    store.write(old)
    prune(store)
    assert everything(store) == before


def test_a_run_whose_removal_has_begun_cannot_be_resumed(store):
    run = store.write(partial(add_tree, age=91, children=2))
    plan = store.write(partial(runs.plan_to_resume, run=run, resumption=Resumption((), ())))
    store.write(partial(retention.remove, store.read(partial(retention.prepare, store.project, NOW))))
    with pytest.raises(FexError, match="removed from the history"):
        store.write(partial(runs.other_resume, plan=plan))


@pytest.mark.parametrize(("status", "left"), [(Status.SUCCEEDED, 1), (Status.FAILED, 2), (Status.RUNNING, 2)])
def test_events_stay_while_a_run_might_still_wait_for_them(store, status, left):
    def fill(transaction):
        add_tree(transaction, 80, status)
        for age in (171, 100, 89):
            transaction.execute(schema.events.insert().values(name="e", raised=NOW - age * DAY, payload="{}"))

    store.write(fill)
    prune(store)
    assert len(everything(store)[0]["events"]) == left and store.read(events.latest) == 3


@pytest.mark.parametrize("store_setting", [""], ids=["sqlite"])
def test_the_space_is_used_again(store):
    sizes = []
    for _ in range(4):
        store.write(partial(add_tree, age=91, children=30))
        prune(store)
        sizes.append(store.read(lambda connection: connection.scalar(text("PRAGMA page_count"))))
    assert sizes[-1] <= sizes[0] + 2


def test_a_run_prunes_but_a_look_does_not_and_an_agent_keeps_its_files(new_project, store_setting):
    project = new_project
    project.write({"agentsrv.toml": store_setting, "rows.csv": "N\n7\n"})
    hold = "TABLE FILE rows\nPRINT N\nON TABLE HOLD AS kept\nEND\nPROCESS FLOW\nSTEP a FAIL 3\nEND"
    failed = project.client.run(text=hold, agent="desk")
    project.close()
    assert (project.root / f".agentsrv/work/{failed.id}").exists()
    with closing(open_store(Project.open(project.root))) as store:
        store.write(lambda transaction: transaction.execute(schema.runs.update().values(ended=time.time() - 91 * DAY)))
    for _ in range(2):
        assert [run.id for run in project.client.runs()] == [failed.id]
        project.close()
    assert project.command("run", "-c", "-TYPE short").returncode == 0
    assert failed.id not in [run.id for run in project.client.runs()]
    assert project.run("TABLE FILE kept\nPRINT N\nON TABLE PCHOLD FORMAT COM\nEND", agent="desk").lines == ["7"]
    until(lambda: not (project.root / f".agentsrv/work/{failed.id}").exists())


def test_a_supervisor_that_stays_prunes_again_and_again(new_project, monkeypatch):
    monkeypatch.setattr(pruning, "EVERY_SECONDS", 0)
    new_project.write({"agentsrv.toml": "[history]\nkeep_days = 0.000001\n"})
    for _ in range(2):
        assert new_project.client.run(text="-TYPE brief").status is Status.SUCCEEDED
        until(lambda: not list(new_project.client.runs()))
