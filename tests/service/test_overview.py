"""The overview, the grid, the search for runs, and the downloads that are made on request."""

import time
import uuid
from datetime import date, timedelta

import pytest
from fastexcel import read_excel

from agentsrv import api
from agentsrv.project.folder import Project
from agentsrv.service import downloads
from agentsrv.store.opening import open_store
from agentsrv.store.schema import firings
from fexlang.errors import Code, FexError
from tests.projects import until

DAY = date(2021, 3, 7)
FRAGILE = "-DEFAULT &P = 0\n-* &P\nPROCESS FLOW {} STEP s COMMAND 'test -e ok' END"


@pytest.fixture
def name():
    """One that the shared stores have not seen."""
    return f"job{uuid.uuid4().hex[:8]}"


def wanting_attention(project, name):
    return [run.id for run in project.client.overview().failures if run.procedure == name]


def test_a_failure_needs_attention_until_it_is_resumed(either, name):
    either.write({f"{name}.fex": FRAGILE.format("")})
    first = either.client.run(name)
    assert wanting_attention(either, name) == [first.id]
    second = either.client.resume(first.id)
    assert wanting_attention(either, name) == [second.id]
    either.write({"ok": ""})
    either.client.run(name)
    assert [each.latest for each in either.client.flow_map(name).procedures] == ["failed"]
    assert wanting_attention(either, name) == [second.id], "a later time is other work"
    either.client.resume(second.id)
    assert wanting_attention(either, name) == []


def test_a_day_that_is_run_again_in_the_same_way_needs_no_attention(either, name):
    either.write({f"{name}.fex": FRAGILE.format("")})
    failed = either.client.run(name, {"P": 1}, at=f"{DAY} 14:00")
    either.write({"ok": ""})
    either.client.run(name, {"P": 2}, at=str(DAY))
    either.client.run(name, {"P": 1}, at=str(DAY), agent=name)
    either.client.run(name, {"P": 1}, at=str(DAY + timedelta(1)))
    before, day, after = either.client.grid(name, 3, DAY + timedelta(1)).days
    assert (before.run, day.run.id, day.runs, after.run.status) == (None, failed.id, 3, "succeeded")
    assert wanting_attention(either, name) == [failed.id]
    again = either.client.run(name, {"P": 1}, at=str(DAY))
    assert (wanting_attention(either, name), either.client.grid(name, 1, DAY).days[0].run.id) == ([], again.id)


def test_a_called_flow_has_a_grid_too(project, name):
    project.write({f"{name}.fex": "PROCESS FLOW STEP s TYPE 'x' END"})
    project.client.run(text=f"PROCESS FLOW STEP a RUN {name} END")
    assert [step.name for step in project.client.grid(name).days[-1].run.steps] == ["s"]


def test_a_missed_or_late_firing_needs_attention_until_its_time_has_succeeded(new_server):
    new_server.write({"job.fex": FRAGILE.format("SCHEDULE '0 0 29 2 *' ZONE 'Asia/Tokyo'"), "ok": ""})
    client = new_server.start().client
    (schedule,) = until(lambda: [each for each in client.schedules() if each.watched])
    due = int(time.time()) - 3600
    of_job = {"procedure": "job", "schedule": schedule.schedule, "times": 1}
    rows = [
        of_job | {"outcome": "missed", "due": due, "last_due": due + 60, "times": 2, "is_late": None},
        of_job | {"outcome": "started", "due": due + 120, "last_due": due + 120, "is_late": True},
        of_job | {"outcome": "holiday", "due": due + 180, "last_due": due + 180, "is_late": None},
    ]
    store = open_store(Project.open(new_server.root))
    store.write(lambda transaction: transaction.connection.execute(firings.insert(), rows))
    store.close()
    late, missed = client.overview().lapses
    assert (late.kind, missed.kind, missed.times, missed.due.utcoffset()) == ("late", "missed", 2, timedelta(hours=9))
    assert b"2 firings started no run" in new_server.http("GET", "/").body
    left = []
    for seconds in (0, 120, 60):
        client.run("job", at=(missed.due + timedelta(seconds=seconds)).isoformat())
        left.append([each.kind for each in client.overview().lapses])
    assert left == [["late", "missed"], ["missed"], []]


def test_rows_are_found_by_value_and_not_by_the_names_of_their_fields(either):
    towns = ["Bath", "ÉLY", 'say "x"', "50%", "a\\b", "x=y", "town"]
    either.write({"towns.csv": "TOWN,N\n" + "".join(f'"{town.replace(chr(34), 2 * chr(34))}",1\n' for town in towns)})
    either.write({"leaf.fex": ""})
    run = either.client.run(text="PROCESS FLOW STEP s RUN leaf FOR EACH ROW IN towns END")

    def found(value):
        page = either.client.transport.ask(api.ListChildren(run.id, value=value))
        return [child.run.values["TOWN"] for child in page.children][::-1]

    for text in ["AT", "ély", '"x"', "%", "\\", "x=y", "tow", "(", "n"]:
        assert found(text) == [town for town in towns if text.lower() in town.lower()], text
    assert (found("town=ba"), found("town=ath"), found("n=1")) == (["Bath"], [], towns)
    assert [each.row for each in either.client.runs(all=True, search="EA", value="Bath", since=run.submitted)] == [1]


def test_only_a_retry_marks_a_failure_as_retried(project):
    project.write({"bad.fex": "EX nowhere", "inner.fex": "PROCESS FLOW STEP t RUN bad END"})
    for step, retried in [
        ("RUN bad RETRY 1", [False, True]),
        ("EX inner RETRY 1", [False, True]),
        ("EX inner FOR EACH ITEM IN 'a,a' KEEP GOING", [False, False]),
        ("RUN bad FOR EACH ITEM IN 'a,a' KEEP GOING", [False, False]),
    ]:
        run = project.client.run(text=f"PROCESS FLOW STEP s {step} END")
        assert [bool(child.retried_by) for child in project.client.runs(parent=run.id)] == retried, step
    run = project.client.run(text="EX inner\nEX inner")
    assert [child.retried_by for child in project.client.runs(parent=run.id)] in ([None], [None, None])


def test_a_workbook_has_numbers_only_where_excel_would_show_them_unchanged(either):
    rows = "TEXT/A20,CODE/A5,KEY/A20,PRICE/D8.2\n=1+1,007,1234567890123456,1.50\n<r>x</r>,8,1,-2\n"
    run = either.client.run(
        text=f"WORK TABLE t\n{rows}END\nTABLE FILE t\nPRINT *\nON TABLE PCHOLD AS o FORMAT CSV\nEND"
    )
    sheet = read_excel(b"".join(either.client.workbook(run.id, "o"))).load_sheet(0).to_arrow().to_pydict()
    assert sheet == {
        "TEXT": ["=1+1", "<r>x</r>"],
        "CODE": ["007", "8"],
        "KEY": ["1234567890123456", "1"],
        "PRICE": [1.5, -2],
    }


def test_a_workbook_is_refused_for_too_many_cells_and_for_what_is_no_table(project, monkeypatch):
    request = "TABLE FILE t\nPRINT *\nON TABLE PCHOLD AS {0} FORMAT {0}\nEND\n".format
    run = project.client.run(text=f"WORK TABLE t\nA\n1\n2\n3\nEND\n{request('CSV')}{request('HTML')}")
    monkeypatch.setattr(downloads, "MOST_CELLS", 2)
    for result, code in [("csv", Code.LIMIT_EXCEEDED), ("html", Code.BAD_PARAMETER)]:
        with pytest.raises(FexError) as refused:
            list(project.client.workbook(run.id, result))
        assert refused.value.code == code


def test_a_listing_may_use_the_holidays_that_an_earlier_one_read(project):
    project.write({"job.fex": FRAGILE.format("SCHEDULE '0 0 * * *' EXCEPT closed"), "closed.csv": "DAY\n2021-01-01\n"})
    assert project.client.schedules()[0].error is None
    (project.root / "closed.csv").unlink()
    listed = [project.client.transport.ask(api.ListSchedules(max_age=seconds))[0] for seconds in (600, 0)]
    assert [bool(each.error) for each in listed] == [False, True]


@pytest.mark.parametrize(
    ("written", "read", "is_linked"),
    [
        ("out/orders.csv", "out/orders.csv", True),
        ("out/orders.csv", "./out/orders.csv", True),
        ("out/orders.csv", "&HOME/out/orders.csv", True),
        ("out/orders.csv", "in/orders.csv", False),
        ("out/orders.csv", "out/orders.txt", False),
    ],
)
def test_the_map_tells_files_apart_by_folder_and_ending(project, written, read, is_linked):
    project.write(
        {
            "writer.fex": f"FILEDEF F DISK {written}\n-RUN\n-WRITE F x",
            "reader.fex": f"FILEDEF G DISK {read}\n-RUN\n-READ G &LINE",
        }
    )
    links = [(each.source, each.target, each.data) for each in project.client.flow_map().links]
    assert links == [("writer", "reader", written)] * is_linked
