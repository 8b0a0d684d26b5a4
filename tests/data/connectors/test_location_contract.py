"""What every location must do."""

import os
import threading
from pathlib import Path

import pytest

from agentsrv.data.connectors.locations import location_of
from agentsrv.data.core.read_retries import run_reading
from fexlang.connectors import own_names

CONTENT = b"n\n" + b"1\n" * 100_000


def as_pipe(path):
    os.mkfifo(path)
    threading.Thread(target=path.write_bytes, args=(CONTENT,), daemon=True).start()


OFFERS = {"local": lambda path: path.write_bytes(CONTENT), "pipe": as_pipe}


@pytest.fixture(params=own_names("locations"))
def offered(request, tmp_path):
    OFFERS[request.param](tmp_path / "f.csv")
    return str(tmp_path / "f.csv")


def test_within_a_request_it_gives_the_same_regular_file_each_time(desk, offered):
    def work():
        copies = [Path(location_of(offered, desk).fetch(offered, desk)) for _ in range(2)]
        return [copy.is_file() and copy.read_bytes() for copy in copies]

    assert run_reading(desk, work) == [CONTENT] * 2


def test_a_request_reads_it_and_leaves_no_copy(desk, offered):
    assert desk.run("TABLE FILE f\nSUM N\nON TABLE PCHOLD FORMAT COM\nEND") == ["100000"]
    assert all(path.stat().st_size < len(CONTENT) for path in desk.project.work_folder(0).iterdir())


def test_it_has_no_other_path(desk, offered):
    location = location_of(offered, desk)
    assert location.has(offered, desk) and not location.has(offered + "x", desk)
    assert not location.has(os.path.dirname(offered), desk)
    Path(offered).read_bytes()
    assert location.is_repeatable == os.path.isfile(offered)


def test_a_file_that_none_has_is_an_error_of_the_file_system(desk, tmp_path):
    with pytest.raises(FileNotFoundError):
        location_of(str(tmp_path / "absent"), desk).fetch(str(tmp_path / "absent"), desk)
