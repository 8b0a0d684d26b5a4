"""What the client can ask, and what it is told: the same in this process and over HTTP."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from agentsrv import api
from agentsrv.protocol import Status
from agentsrv_client import Client
from fexlang.errors import Code, FexError
from tests.projects import until
from tests.servers import GATE


@pytest.fixture
def project(either):
    return either


def refusal(action):
    with pytest.raises(FexError) as caught:
        action()
    return caught.value


def test_every_request_declares_its_answer():
    assert api.ListResults.answer_type() == list[api.Result]
    assert all(request.answer_type() is not api.T for request in api.Request.__subclasses__())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either a procedure or text"),
        ({"procedure": "helo"}, "did you mean hello?"),
        ({"text": "", "agent": "../up"}, "cannot name an agent"),
        ({"text": "", "parameters": {"A B": "1"}}, "cannot name a parameter"),
        ({"text": "", "parameters": {"a": "1", "&A": "2"}}, "given twice"),
        ({"text": "", "parameters": {"P": "x" * 1_000_001}}, "more than 1,000,000 characters"),
        ({"text": "", "timeout": -1}, "timeout"),
        ({"text": "\udcff"}, "not UTF-8"),
        ({"procedure": "hello", "parallel": 2}, "parallel needs each"),
    ],
)
def test_a_bad_submission_is_refused_with_its_cause(project, options, words):
    project.write({"hello.fex": ""})
    assert words in refusal(lambda: project.client.run(**options)).message


def test_runs_are_paged_and_filtered(project):
    project.write({"app/paged.fex": "-QUIT FOCUS &N"})
    ids = [project.client.run("paged", {"N": number % 2}).id for number in range(5)][::-1]
    assert [run.id for run in project.client.runs(procedure="PAGED", page_size=2)] == ids
    assert [run.id for run in project.client.runs(procedure="app/paged", status=Status.FAILED)] == ids[1::2]
    assert refusal(lambda: project.client.get(ids[0] + 1)).code == Code.NOT_FOUND


def test_a_log_holds_a_run_and_its_descendants_only(project):
    call = "-TYPE {0} in\nEX CMASAP REQ_NAME={1}, CM_ASYNC=OFF\n-RUN\n-TYPE {0} out\n".format
    project.write({"middle.fex": call("middle", "leaf"), "leaf.fex": "-TYPE leaf"})
    top = project.run(call("top", "middle")).run
    (middle,) = project.client.runs(parent=top.id)
    assert top.output == ["top in", "middle in", "leaf", "middle out", "top out"]
    assert middle.output == top.output[1:-1]
    lines = list(project.client.log(top.id))
    assert list(project.client.log(top.id, after=lines[2].id)) == lines[3:]


def test_output_is_capped_and_the_log_has_all(project):
    ran = project.run("-REPEAT next FOR &N FROM 1 TO 6000\n-TYPE &N\n-next\n")
    assert (len(ran.run.output), ran.run.output_truncated) == (api.MOST_OUTPUT_LINES, True)
    assert ran.lines == [str(number) for number in range(1, 6001)]


def test_another_supervisor_follows_and_cancels_a_run(project):
    run = project.client.run(text="-TYPE begun\n" + GATE, agent="followed", wait=False)
    with Client.local(project.root, warm=False) as other:
        lines = other.log(run.id, follow=True)
        assert next(lines).text == "begun"
        assert refusal(lambda: other.drop_agent("followed")).code == Code.WRONG_STATE
        assert other.cancel(run.id).exit_status == 130
        assert "cancelled" in next(lines).text


def test_a_parent_shows_as_waiting_with_its_rows(project):
    project.write({"gate.fex": GATE, "rows.csv": "N\n1\n2\n"})
    run = project.client.run("gate", each="rows", wait=False)
    until(lambda: project.client.get(run.id).status is Status.WAITING)
    until(lambda: [step.rows for step in next(project.client.log_pages(run.id, progress_every=1)).progress] == [2])
    project.write({"go": ""})
    assert [step.rows_done for step in project.client.get(run.id, wait=True).steps] == [2]


def test_results_are_listed_and_streamed(project):
    project.write({"rows.csv": "N\n1\n2\n"})
    run = project.run("TABLE FILE rows\nPRINT N\nON TABLE PCHOLD FORMAT CSV\nEND\n" * 2).run
    results = project.client.results(run.id)
    assert [b"".join(project.client.result(run.id, result.name)) for result in results] == [b"N\n1\n2\n"] * 2
    assert run.output == ["N", "1", "2"] * 2
    assert refusal(lambda: next(project.client.result(run.id, "nosuch"))).code == Code.NOT_FOUND


def test_dropping_an_agent_removes_its_files(project):
    project.write({"rows.csv": "N\n1\n"})
    project.run("-SET &&A = 1;\nTABLE FILE rows\nPRINT N\nON TABLE HOLD AS kept\nEND\n", agent="Dropped")
    agent = project.client.agent("dropped")
    assert (agent.state, agent.globals["A"]) == ("idle", "1")
    assert agent in list(project.client.agents())
    assert (project.root / agent.holds["KEPT"]).exists()
    project.client.drop_agent("dropped")
    assert not (project.root / agent.holds["KEPT"]).exists()
    assert refusal(lambda: project.client.agent("dropped")).code == Code.NOT_FOUND


def test_resumes_of_one_journal_never_overlap_and_the_last_tidies_up(project):
    client = project.client
    project.write({"second.fex": "-UNIX test -e fixed\n" + GATE})
    steps = "STEP a TYPE 'once'\nSTEP b RUN second AFTER a\nSTEP c TYPE &TAG AFTER b"
    first = project.run(f"WORK TABLE t\nK\n1\nEND\nPROCESS FLOW\n{steps}\nEND\n", {"TAG": "kept"}).run
    work = project.root / ".agentsrv" / "work" / str(first.id)
    assert work.exists()
    assert "is a child run" in refusal(lambda: client.resume(next(client.runs(parent=first.id)).id)).message
    project.write({"fixed": ""})
    second = client.resume(first.id, wait=False)
    assert "has not ended" in refusal(lambda: client.resume(second.id)).message
    assert client.resume(first.id).status is Status.REFUSED
    project.write({"go": ""})
    second = client.get(second.id, wait=True)
    assert (second.status, second.resumes, second.output) == (Status.SUCCEEDED, first.id, ["kept"])
    assert not work.exists()
    assert "nothing to resume" in refusal(lambda: client.resume(second.id)).message
    assert "already completed" in refusal(lambda: client.resume(first.id)).message


@pytest.mark.parametrize(
    "options",
    [
        {"text": "-TYPE one\n-TYPE &A", "parameters": {"A": 1.5}},
        {"text": "-TYPE one\nEX nosuch", "agent": "same"},
        {"text": "-QUIT FOCUS 3"},
        {"text": "EX CMASAP REQ_NAME=child, CM_ASYNC=OFF"},
        {"text": "PROCESS FLOW\nSTEP a TYPE 'x'\nEND"},
        {"text": "TABLE FILE rows\nPRINT N\nON TABLE PCHOLD FORMAT CSV\nEND"},
        {"text": "PROCESS FLOW\nSTEP a WAIT 1 HOUR\nEND", "timeout": 0.05},
    ],
)
def test_whoever_waits_for_a_run_is_told_what_the_history_holds(project, options):
    project.write({"child.fex": "-TYPE child", "rows.csv": "N\n1\n"})
    run = project.client.run(**options)
    assert run.status.ended
    assert run == project.client.get(run.id)


def test_a_repeated_key_starts_one_run_however_it_races(project):
    project.write({"count.fex": "-UNIX echo &N >> ran"})
    client = project.client
    with ThreadPoolExecutor(8) as threads:
        (run,) = set(threads.map(lambda _: client.run("count", {"N": 1}, idempotency_key="raced").id, range(8)))
    assert project.read("ran") == "1\n"
    assert "different request" in refusal(lambda: client.run("count", {"N": 2}, idempotency_key="raced")).message
    client.delete_procedure("count")
    assert client.run("count", {"N": 1}, idempotency_key="raced", wait=False).id == run


def test_a_repeated_resume_with_a_key_is_the_same_run(project):
    failed = project.client.run(text="-UNIX test -e fixed")
    project.write({"fixed": ""})
    request = api.ResumeRun(failed.id, wait=True, idempotency_key="again")
    first, second = project.client.transport.ask(request), project.client.transport.ask(request)
    assert (first.status, first) == (Status.SUCCEEDED, second)


def test_procedures_are_stored_listed_and_deleted(project):
    client = project.client
    project.write({"procedures/Sales/old.fex": "", "procedures/Sales/data.csv": "", "elsewhere.fex": ""})
    assert client.put_procedure("sales/Zoë", "-TYPE é\r\n").name == "Sales/Zoë"
    assert [(each.name, each.size) for each in client.procedures()] == [("Sales/Zoë", 10), ("Sales/old", 0)]
    assert client.procedure("SALES/zoë.fex").text == "-TYPE é\r\n"
    client.delete_procedure("sales/old")
    assert refusal(lambda: client.procedure("sales/old")).code == Code.PROCEDURE_NOT_FOUND


def test_an_edit_takes_effect_at_the_next_run_and_a_broken_one_never(project):
    client = project.client
    for word in ("one", "two", "six"):
        client.put_procedure("app/job", f"-TYPE {word}\n")
        assert client.run("job", agent="editor").output == [word]
    error = refusal(lambda: client.put_procedure("app/job", "-TYPE new\n-SET &A = 2 * ;\n"))
    assert str(error.places[0]) == "app/job.fex:2"
    assert client.run("job").output == ["six"]
    assert [path.name for path in (project.root / "app").iterdir()] == ["job.fex"]


@pytest.mark.parametrize("name", ["a b/c", "a//b", "a/", "a/" + "x" * 300, "procedures/hides_the_rest", "file/job"])
def test_a_procedure_is_not_stored_under_a_harmful_name(project, name):
    project.write({"file": ""})
    assert refusal(lambda: project.client.put_procedure(name, "")).code in (Code.BAD_PARAMETER, Code.WRONG_STATE)
    assert project.client.procedures() == []


@pytest.mark.parametrize(
    ("form", "price"), [("CSV", "1.50"), ("TABT", "1.50"), ("JSON", 1.5), ("JSONL", 1.5), ("PARQUET", Decimal("1.50"))]
)
def test_a_result_is_read_as_rows(project, form, price):
    project.write({"items.csv": 'ITEM,PRICE\n"Zoë, ""the"" cat",1.50\n'})
    run = project.client.run(text=f"TABLE FILE items\nPRINT ITEM PRICE\nON TABLE PCHOLD FORMAT {form}\nEND")
    assert list(project.client.rows(run.id)) == [{"ITEM": 'Zoë, "the" cat', "PRICE": price}]


def test_rows_need_one_result_that_has_rows(project):
    request = "TABLE FILE n\nPRINT N\nON TABLE PCHOLD AS {} FORMAT {}\nEND\n".format
    project.write({"n.csv": "N\n7\n"})
    run = project.client.run(text=request("bare", "COM") + request("page", "HTML")).id
    assert list(project.client.rows(run, "bare", columns=["N"])) == [{"N": "7"}]
    assert "name one of the 2" in refusal(lambda: project.client.rows(run)).message
    assert refusal(lambda: project.client.rows(run, "page")).code == Code.NOT_SUPPORTED


def test_an_event_reaches_the_flow_that_waits_for_it(project):
    flow = "PROCESS FLOW\nSTEP a WAIT FOR EVENT 'in/box {1}?'\nSTEP b TYPE &&A_N AFTER a\nEND"
    run = project.client.run(text=flow, wait=False, timeout=20)
    project.client.raise_event("in/box {1}?", {"N": 7})
    assert project.client.get(run.id, wait=True).output == ["7"]


def test_one_agent_keeps_the_order_and_others_work_beside_it(project):
    client = project.client
    client.run(text=GATE, agent="ordered", wait=False)
    runs = [client.run(text=f"-UNIX echo {n} >> order", agent="ordered", wait=False) for n in range(10)]
    assert client.run(text="-TYPE free", agent="beside").output == ["free"]
    assert {client.get(run.id).status for run in runs} == {Status.QUEUED}
    project.write({"go": ""})
    client.get(runs[-1].id, wait=True)
    assert project.read("order").split() == [str(n) for n in range(10)]
