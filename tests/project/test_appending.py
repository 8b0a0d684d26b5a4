"""Appending beside a load, which copies the file and renames the copy over it."""

import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from agentsrv.project.appending import Appender, turn_to_rewrite


def lock(descriptor):
    fcntl.flock(descriptor, fcntl.LOCK_EX)


@pytest.mark.parametrize("exists", [True, False])
def test_a_record_that_waited_for_a_rewrite_goes_into_the_new_file(tmp_path, exists):
    path, waiting = tmp_path / "trail.txt", threading.Event()
    if exists:
        path.write_text("old\n")

    def announced_lock(descriptor):
        waiting.set()
        lock(descriptor)

    def append():
        with closing(Appender(str(path), announced_lock)) as file, file.turn():
            os.write(file.descriptor, b"appended\n")

    with ThreadPoolExecutor() as pool:
        with turn_to_rewrite(str(path), lock):
            appended = pool.submit(append)
            assert waiting.wait(60)
            (tmp_path / "new").write_text("rewritten\n")
            os.replace(tmp_path / "new", path)
        appended.result()
    assert path.read_text() == "rewritten\nappended\n"


def test_a_rewrite_first_takes_back_what_a_killed_request_had_added(tmp_path):
    path = tmp_path / "trail.txt"
    path.write_text("old\nha")
    (tmp_path / "draft").write_text("half\n")
    os.symlink("4,0,0,draft", tmp_path / f".agentsrv-{path.stat().st_ino}.adding")
    with turn_to_rewrite(str(path), lock):
        assert path.read_text() == "old\n"


def test_parallel_writes_requests_and_loads_lose_nothing(project):
    request = "TABLE FILE one\nPRINT COMPUTE WHO/A8 = '{}'; COMPUTE N/I5 = &NUMBER;\nON TABLE {}\nEND\n-RUN\n"
    row = (
        "FILEDEF L DISK trail.csv (APPEND\n-RUN\n-WRITE L NOCLOSE before,&NUMBER\n"
        + request.format("load", "LOAD trail APPEND")
        + "-REPEAT next 50 TIMES\n-WRITE L NOCLOSE after,&NUMBER\n-next\n"
        + request.format("save", "SAVE AS L FORMAT CSV")
    )
    project.write({"one.csv": "X\n1\n", "trail.csv": "WHO,N\nold,0\n", "row.fex": row})
    ran = project.run("PROCESS FLOW\nSTEP rows RUN row FOR EACH NUMBER FROM 1 TO 12 PARALLEL 4\nEND\n")
    assert ran.run.status == "succeeded", ran.stderr
    added = [f"{who},{number}" for number in range(1, 13) for who in ("before", "load", "save", *["after"] * 50)]
    assert sorted(project.read("trail.csv").split()) == sorted(["WHO,N", "old,0", *added])
