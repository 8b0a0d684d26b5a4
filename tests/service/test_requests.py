"""What the client can ask, and what it is told."""

import pytest

from agentsrv import api
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.protocol import Status
from agentsrv.service.calls import make_call
from agentsrv_client import Client
from fexlang.errors import Code, FexError
from tests.projects import until

GATE = "-UNIX touch started; until test -e go; do sleep 0.02; done\n"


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
        ({"text": "", "timeout": -1}, "timeout"),
        ({"text": "\udcff"}, "not UTF-8"),
        ({"procedure": "hello", "parallel": 2}, "parallel needs each"),
    ],
)
def test_a_bad_submission_is_refused_with_its_cause(project, options, words):
    project.write({"hello.fex": ""})
    assert words in refusal(lambda: project.client.run(**options)).message


@pytest.mark.parametrize("field", ["procedure", "profile", "each"])
@pytest.mark.parametrize("name", ["/outside.fex", "../outside.fex", ".agentsrv/store.db"])
def test_a_server_takes_no_name_that_leaves_the_project(tmp_path, field, name):
    request = api.SubmitRun(**{"procedure": "hello", field: name})
    error = refusal(lambda: make_call(request, Finder(Project.open(tmp_path)), confined=True))
    assert "not a name inside the project" in error.message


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
