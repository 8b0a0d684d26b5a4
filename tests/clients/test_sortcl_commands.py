"""`import`, `export`, and the ways to run and check a SortCL script."""

import os
import subprocess

import click
import pytest

from agentsrv_client.cli.exporting import bat_launcher
from fexlang.errors import FexError

JOB = """\
/INFILE=tills.dat
  /FIELD=(DEPT, POSITION=1, SEPARATOR="|")
  /FIELD=(PAID, TYPE=NUMERIC, POSITION=2, SEPARATOR="|", PRECISION=2)
/KEY=DEPT
/OUTFILE=stdout
  /DATA="$Month "
  /FIELD=(DEPT, POSITION=1, SEPARATOR="|")
  /FIELD=(TAKINGS, POSITION=2, SEPARATOR="|")
  /SUM TAKINGS FROM PAID BREAK DEPT
"""
FILES = {"procedures/shop/job.scl": JOB, "procedures/shop/tills.dat": "toys|5.25\nfood|7\ntoys|1.50\n"}
TAKINGS = "05 food|7.00\n05 toys|6.75\n"


def test_a_variable_comes_from_the_environment(project):
    project.write(FILES)
    done = project.command("run", "shop/job", env=os.environ | {"Month": "05"})
    assert done.stdout == TAKINGS, done.stderr


def test_the_imported_procedure_does_the_same_and_is_not_written_over(project):
    project.write(FILES)
    assert project.command("import", "procedures/shop/job.scl").returncode == 0
    (project.root / "procedures/shop/job.scl").rename(project.root / "kept.txt")
    assert project.printed(project.client.run("shop/job", {"MONTH": "05"})).stdout == TAKINGS
    assert project.command("check", "procedures").returncode == 0

    project.write(FILES | {"procedures/shop/job.fex": "-TYPE edited\n"})
    refused = project.command("import", "procedures/shop/job.scl")
    assert refused.returncode == 1
    assert "--force" in refused.stderr
    assert project.read("procedures/shop/job.fex") == "-TYPE edited\n"


def test_check_lists_every_problem(project):
    project.write({"job.scl": "/INFILE=a\n/FIELD=(A, TYPE=EBCDIC)\n/FIELD=(B POSITION=1\n/SROT\n"})
    done = project.command("check", "job.scl")
    assert done.returncode == 1
    assert [line.split(":")[1] for line in done.stdout.splitlines()] == ["2", "3", "4"]
    assert "did you mean /SORT?" in done.stdout


def test_a_script_is_checked_before_it_is_stored(project):
    project.write({"procedures/shop/tills.dat": FILES["procedures/shop/tills.dat"]})
    with pytest.raises(FexError, match="hash_md5"):
        project.client.put_procedure("shop/job.scl", JOB + "/DATA=hash_md5(DEPT)\n")
    project.client.put_procedure("shop/job.scl", JOB)
    assert project.printed(project.client.run("shop/job", {"MONTH": "05"})).stdout == TAKINGS


def test_a_script_that_the_server_lacks_is_sent_as_its_translation(server, tmp_path):
    (tmp_path / "tills.dat").write_text(FILES["procedures/shop/tills.dat"])
    (tmp_path / "job.scl").write_text(JOB)
    done = server.command("run", str(tmp_path / "job.scl"), "MONTH=05", "--server", server.url)
    assert done.stdout == TAKINGS, done.stderr
    (tmp_path / "tills.dat").write_text("toys|some\n")
    assert "<job.scl>:5" in server.command("run", str(tmp_path / "job.scl"), "MONTH=05", "--server", server.url).stderr


def test_the_launcher_keeps_names_and_arguments_as_text(new_project, tmp_path_factory):
    root = new_project.root / "it's $(touch a) `touch b`"
    name = "-$HOME; echo 'x'.fex"
    new_project.write({f"{root.name}/{name}": "-TYPE &A/&B\n-QUIT FOCUS 7\n"})
    exported = new_project.command("export", "--project", str(root), str(root / name))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "go.sh").write_text(exported.stdout)
    arguments = ["/bin/sh", "go.sh", "A=a  *", 'B="$A"', "--quiet"]
    done = subprocess.run(arguments, cwd=elsewhere, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, 'a  */"$A"\n'), done.stderr
    assert [path.name for path in elsewhere.iterdir()] == ["go.sh"]


def test_the_batch_file_doubles_percent_signs_and_quotes_the_rest():
    lines = bat_launcher("/srv/50% R&D!", "a^b (%1).fex").split("\r\n")
    assert lines[-4:] == [
        'if not defined AGENTSRV_PROJECT set "AGENTSRV_PROJECT=/srv/50%% R&D!"',
        'agentsrv run "a^b (%%1).fex" %*',
        "exit /b %ERRORLEVEL%",
        "",
    ]
    assert "DisableDelayedExpansion" in lines[2]
    with pytest.raises(click.ClickException):
        bat_launcher("/srv", 'a" & b')
