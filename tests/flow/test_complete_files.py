"""A file that a local program has open for writing is not complete."""

import os
import sys

import pytest

from tests.projects import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a file's writers")


@pytest.mark.parametrize(
    "steps",
    [
        "STEP show COMMAND 'cp &PATH seen' FOR EACH FILE IN '*.csv' STABLE 0 SECONDS",
        "STEP wait WAIT FOR FILE '*.csv' STABLE 0 SECONDS\nSTEP show COMMAND 'cp a.csv seen' AFTER wait",
    ],
)
def test_a_step_waits_for_the_writer_and_says_so(project, steps):
    project.write({"main.fex": f"PROCESS FLOW\n{steps}\nEND\n"})
    with open(project.root / "a.csv", "wb", buffering=0) as file:
        file.write(b"1,20")
        run = project.client.run("main.fex", wait=False)
        said = "waiting for a.csv, which a program still has open for writing"
        until(lambda: any(line.text == said for line in project.client.log(run.id)))
        file.write(b"00\n")
    assert project.client.get(run.id, wait=True).status == "succeeded"
    assert project.read("seen") == "1,2000\n"


@pytest.mark.parametrize("action", ["WAIT FOR FILE", "TYPE &NAME FOR EACH FILE IN"])
def test_a_step_that_times_out_names_the_open_file(project, action):
    with open(project.root / "a.csv", "w"):
        ran = project.run(f"PROCESS FLOW\nSTEP wait {action} '*.csv' STABLE 0 SECONDS TIMEOUT 1 SECOND\nEND\n")
    assert ran.run.status == "failed" and ": a program still has a.csv open for writing" in ran.stderr


def test_a_timeout_may_depend_on_the_file(project):
    project.write({"a.csv": "x" * 60})
    step = "STEP list TYPE &NAME FOR EACH FILE IN '*.csv' STABLE 0 SECONDS TIMEOUT &SIZE SECONDS"
    assert project.run(f"PROCESS FLOW\n{step}\nEND\n").lines == ["a.csv"]


def test_a_reader_or_a_pipe_holds_nothing_up(project):
    project.write({"in/a": "1\n"})
    os.mkfifo(project.root / "in/b")
    with open(project.root / "in/a"):
        ran = project.run("PROCESS FLOW\nSTEP list TYPE &NAME FOR EACH FILE IN 'in/*' STABLE 0 SECONDS\nEND\n")
    assert ran.lines == ["a", "b"]


def test_a_listener_takes_a_file_that_its_own_procedure_has_open(project):
    access = "DELIMITER=',', DATA_ORIGIN=LISTENER, DIRECTORY=drop, NAME=*, EXTENSION=csv, PICKUP=TRIGGER, TRIGGER=ok"
    project.write(
        {
            "inbox.mas": "FILENAME=inbox, SUFFIX=DFIX, $\nFIELDNAME=LOT, USAGE=I5, ACTUAL=A5V, $\n",
            "inbox.acx": f"SEGNAME=inbox, {access}, TIMEOUT=0, $",
        }
    )
    ran = project.run(
        "FILEDEF L DISK drop/a.csv (APPEND\n-RUN\n-WRITE L NOCLOSE 7\n-UNIX touch drop/a.csv.ok\n"
        "TABLE FILE inbox PRINT LOT ON TABLE HOLD END\n-TYPE &LINES\n"
    )
    assert ran.lines == ["1"], ran.stderr
