"""What a process leaves when it is killed at the worst moment of a write."""

import os
import subprocess
import sys

import pytest

from agentsrv.project import leftovers
from agentsrv.project.file_actions import act
from agentsrv.project.files import written_aside

# It waits, with half a record added to the target, until it is killed.
HALFWAY = """
import pathlib, shutil, sys
from agentsrv.project.files import written_aside
from agentsrv.project.leftovers import notes

def copy_half(source, target):
    target.write(source.read(3))
    target.flush()
    print(flush=True)
    sys.stdin.read()

shutil.copyfileobj = copy_half
folder = pathlib.Path(sys.argv[1])
notes.keep_in(folder / "state")
with written_aside(f"{folder}/out/t.csv", append=True, header_size=2, line_end=b"\\n") as draft:
    pathlib.Path(draft).write_text("N\\n2\\n333\\n")
"""


@pytest.fixture
def target(tmp_path):
    for name in ("state", "out"):
        (tmp_path / name).mkdir()
    (target := tmp_path / "out/t.csv").write_text("N\n1")
    command = [sys.executable, "-c", HALFWAY, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        leftovers.clear_up(tmp_path / "state")  # which spares the living
        writer.kill()
    assert target.read_text() == "N\n1\n2\n3"
    return target


def test_a_supervisor_takes_back_an_addition_that_was_cut_off(target, tmp_path):
    leftovers.clear_up(tmp_path / "state")
    assert target.read_text() == "N\n1"
    assert os.listdir(target.parent) == ["t.csv"]
    assert os.listdir(tmp_path / "state/unfinished") == []


def test_so_does_the_next_to_append_if_it_comes_first(target, tmp_path):
    with written_aside(str(target), append=True, line_end=b"\n") as draft, open(draft, "w") as file:
        file.write("4\n")
    leftovers.clear_up(tmp_path / "state")
    assert target.read_text() == "N\n1\n4\n"
    assert os.listdir(target.parent) == ["t.csv"]


def test_what_another_program_has_added_since_is_never_cut(target, tmp_path):
    with open(target, "a") as file:
        file.write("\n5\n")
    leftovers.clear_up(tmp_path / "state")
    assert target.read_text() == "N\n1\n2\n3\n5\n"
    assert os.listdir(target.parent) == ["t.csv"]


def test_a_move_that_was_cut_off_between_its_two_names_is_finished(tmp_path):
    (tmp_path / "a").write_text("rows")
    os.link(tmp_path / "a", tmp_path / "b")
    with pytest.raises(FileExistsError):
        act("MOVE FILE", f"{tmp_path}/a", f"{tmp_path}/./a", may_exist=False)
    act("MOVE FILE", f"{tmp_path}/a", f"{tmp_path}/b", may_exist=False)
    assert os.listdir(tmp_path) == ["b"]
