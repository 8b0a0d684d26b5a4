"""The product as a newcomer gets it: built from the repository, installed elsewhere."""

import csv
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SOURCES = ["pyproject.toml", "README.md", "LICENSE", ".gitignore", "agentsrv", "language", "clients", "procedures"]


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """A copy of the sources in which somebody has run an example."""
    copy = tmp_path / "repository"
    copy.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy / name)
    (copy / "procedures/demo/.agentsrv").mkdir(exist_ok=True)
    (copy / "procedures/demo/.agentsrv/token").write_text("secret")
    return copy


def as_wheel(repository):
    run(sys.executable, "-m", "build", "--no-isolation", repository)  # the wheel is built from the sdist
    (wheel,) = repository.glob("dist/*.whl")
    return wheel


def as_git_url(repository):
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=t@example.com", "commit", "-m."],
    ):
        run("git", *command, cwd=repository)
    return f"git+{repository.as_uri()}"


def test_no_project_state_gets_into_the_wheel(repository):
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", repository)
    (wheel,) = repository.glob("dist/*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert not [name for name in names if ".agentsrv" in name]
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {
        "agentsrv",
        "agentsrv_client",
        "fexlang",
    }


@pytest.mark.parametrize("source", [as_wheel, as_git_url])
def test_init_and_the_demo_work_once_installed(repository, tmp_path, source):
    target, project = tmp_path / "environment", tmp_path / "project"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-compile"]
    run(*pip, "--target", target, source(repository))
    shutil.rmtree(repository)
    # A bare environment that borrows our libraries by path, and so not the editable install of the checkout.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(target), sysconfig.get_path("purelib")])}
    agentsrv = [tmp_path / "venv/bin/python", target / "bin/agentsrv"]
    project.mkdir()
    run(*agentsrv, "init", cwd=project, env=environment)
    run(*agentsrv, "run", "demo/split_by_state", cwd=project, env=environment)

    expected = {}
    with open(project / "procedures/demo/orders.csv", newline="") as file:
        for order in csv.DictReader(file):
            expected.setdefault(order.pop("STATE"), []).append(order)
    written = {path.stem: list(csv.DictReader(path.read_text().splitlines())) for path in project.glob("out/*.csv")}
    assert written == expected
