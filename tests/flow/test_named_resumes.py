"""A resume in a named agent starts from the state that the failed run found."""

from itertools import count

import pytest

GATE = "-RUN\n-UNIX test -e fixed\n"
ADD = "-SET &&T = &&T + 5;\n"
BLOCK = "PROCESS FLOW\nSTEP a COMMAND 'true'\nEND\n"


@pytest.fixture
def run(project):
    """Runs each text in one named agent, as a procedure of its own."""
    names = (f"job{number}" for number in count())

    def run_text(text):
        project.write({f"{(name := next(names))}.fex": text})
        return project.printed(project.client.run(name, agent="desk"))

    yield run_text
    project.client.drop_agent("desk")


def fixed(project, ran, **options):
    project.write({"fixed": ""})
    return project.resume(ran, **options)


@pytest.mark.parametrize("above", ["", BLOCK])
def test_a_total_counts_once(project, run, above):
    run("-SET &&T = 1;")
    failed = project.resume(run(f"{above}{ADD}{GATE}-TYPE &&T"))
    assert run("-TYPE &&T").lines == ["6"]
    assert fixed(project, failed).lines == ["6"]


def test_a_total_that_the_failed_run_began_is_begun_again(project, run):
    assert fixed(project, run(f"-DEFAULT &&T = 0;\n{ADD}{GATE}-TYPE &&T")).lines == ["5"]


def test_a_hold_file_comes_back_after_other_runs(project, run):
    project.write({"src.csv": "N\n1\n"})
    run("TABLE FILE src\nPRINT N\nON TABLE HOLD AS h\nEND")
    double = (
        "TABLE FILE h\nPRINT COMPUTE M/I9 = N * 2; AS N\nON TABLE SET ASNAMES ON\nON TABLE SET HOLDLIST PRINTONLY\n"
    )
    show = "TABLE FILE h\nPRINT N\nON TABLE PCHOLD FORMAT COM\nEND\n"
    failed = project.resume(run(f"{double}ON TABLE HOLD AS h\nEND\n{GATE}{show}"))
    run("-SET &&OTHER = 1;")
    run("-SET &&OTHER = 2;")
    assert fixed(project, failed).lines == ["2"]
    assert run(f"-TYPE &&OTHER\n{show}").lines == ["2", "2"]


def test_a_total_that_a_later_run_has_changed_stops_the_resume(project, run):
    run("-SET &&T = 0;")
    ran = run(f"{ADD}{GATE}-TYPE &&T")
    run("-SET &&T = &&T + 100;")
    for _ in range(2):
        ran = fixed(project, ran)
        assert "FOC90028" in ran.stderr
    run("-SET &&T = 100;")
    assert project.resume(ran, above="keep").lines == ["105"]


def test_a_value_that_is_simply_assigned_does_not_stop_it(project, run):
    failed = run(f"-SET &&T = 1;\n{GATE}-TYPE &&T")
    run("-SET &&T = 2;")
    assert fixed(project, failed).lines == ["1"]
