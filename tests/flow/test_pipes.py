"""FOR EACH duration. The writer goes on only when a batch has run, so each test hangs if a record is held back."""

import pytest

from tests.projects import until

FLOW = """-UNIX mkfifo feed.{ending}
PROCESS FLOW
  STEP feed COMMAND '(cat first; until test -e seen; do sleep 0.02; done; cat second) > feed.{ending}'
            TIMEOUT 20 SECONDS
  STEP take RUN batch FOR EACH 10 MILLISECONDS IN feed RESULTS runs
END"""
BATCH = "-TYPE &K &NOTE\n-UNIX touch seen\n"


@pytest.mark.parametrize(
    ("ending", "first", "second", "lines"),
    [
        ("csv", 'K,NOTE\n1,5" nail\n', "2,x", ['1 5" nail', "2 x"]),
        ("csv", 'K,NOTE\n1,a\n2,"b ""\n', 'c"\n', ["1 a", '2 b "', "c"]),
        ("csv", '"NOTE","two\nlines",K\na,x,1\n', "b,x,2\n", ["1 a", "2 b"]),
        ("jsonl", '{"k": 1, "note": "5\\" nail,"}\n', '{"k": 2, "note": "x"}\n', ['1 5" nail,', "2 x"]),
    ],
)
def test_a_batch_ends_with_a_whole_record(project, ending, first, second, lines):
    project.write({"first": first, "second": second, "batch.fex": BATCH})
    ran = project.run(FLOW.format(ending=ending))
    assert (ran.run.status, ran.lines) == ("succeeded", lines), ran.stderr


def test_a_bad_batch_lets_the_earlier_ones_end_and_keeps_their_results(project):
    slow = "-UNIX touch seen; sleep 0.5\n-TYPE &K\n"
    project.write({"first": "K,NOTE\n1,a\n", "second": "2,b,c,d\n", "batch.fex": slow})
    ran = project.run(FLOW.format(ending="csv").replace("RESULTS", "PARALLEL RESULTS"))
    assert (ran.run.status, ran.lines) == ("failed", ["1"])
    assert b"1,a,1," in b"".join(project.client.result(ran.run.id, "RUNS"))


@pytest.mark.parametrize("step", ["EX request", "TYPE &K FOR EACH 10 MILLISECONDS IN feed"])
def test_a_read_from_a_silent_pipe_can_be_stopped(project, step):
    project.write({"request.fex": "TABLE FILE feed\nPRINT K\nEND\n"})
    silent = "-UNIX mkfifo feed.csv; (echo K; sleep 600) > feed.csv 2> /dev/null &\n"
    run = project.client.run(text=f"{silent}PROCESS FLOW\nSTEP a {step}\nSTEP b CREATE FILE 'on'\nEND", wait=False)
    until((project.root / "on").exists)
    ended = project.client.cancel(run.id)
    assert [step.status for step in ended.steps] == ["cancelled", "succeeded"]
    assert "the run ended first" not in ended.steps[0].note  # as it would after a kill
