"""A package that is installed beside agentsrv adds connectors, with no change to ours."""

import gzip
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.projects import Project

SHOWN = "ON TABLE PCHOLD FORMAT COM\nEND\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outside")
    package = shutil.copytree(Path(__file__).with_name("outside_package"), folder / "package")
    install = ["install", "--no-index", "--no-build-isolation", "--target", folder / "site", package]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture
def shop(tmp_path, site):
    with closing(Project(tmp_path)) as project:
        project.write({"agentsrv.toml": '[connections]\nbooks = "ledger://books"\n'})
        project.write({"sales.pairs": "town=Oslo&n=3\ntown=S%C3%A3o+Paulo&n=4\ntown=Oslo&n=5\n"})
        yield lambda *arguments: project.command(*arguments, env=os.environ | {"PYTHONPATH": str(site)})


def run(shop, folder, text):
    (folder / "job.fex").write_text(text)
    checked, ran = shop("check", "job.fex"), shop("run", "job.fex")
    assert (checked.returncode, ran.returncode) == (0, 0), checked.stdout + ran.stderr
    return ran.stdout.splitlines()


def test_its_format_is_found_by_its_ending_described_written_and_read_back(shop, tmp_path):
    hold = "TABLE FILE sales\nSUM N BY TOWN\nON TABLE HOLD AS app/towns FORMAT PAIRS\nEND\n"
    assert run(shop, tmp_path, f"{hold}TABLE FILE app/towns\nPRINT *\n{SHOWN}") == ['"Oslo",8', '"São Paulo",4']
    assert (tmp_path / "app/towns.pairs").read_text().startswith("TOWN=Oslo&N=8\n")
    assert "SUFFIX=PAIRS" in (tmp_path / "app/towns.mas").read_text()


def test_its_engine_takes_loads_sql_and_requests(shop, tmp_path):
    job = f"""TABLE FILE sales
SUM N BY TOWN
ON TABLE LOAD towns IN books MERGE KEY TOWN
END
SET SQLENGINE = LEDGER
SQL LEDGER UPDATE towns SET n = n + 100;
END
CREATE SYNONYM app/towns FOR towns DBMS LEDGER AT books
END
TABLE FILE app/towns
SUM N
{SHOWN}"""
    assert run(shop, tmp_path, job) == ["212"]
    assert "SUFFIX=LEDGER" in (tmp_path / "app/towns.mas").read_text()
    with closing(sqlite3.connect(tmp_path / "books.ledger")) as database:
        assert database.execute("SELECT max(n) FROM towns").fetchall() == [(108,)]


def test_its_location_is_asked_for_a_file_that_is_not_there(shop, tmp_path):
    (tmp_path / "day.csv.gz").write_bytes(gzip.compress(b"n\n1\n2\n"))
    assert run(shop, tmp_path, f"FILEDEF DAY DISK day.csv\nTABLE FILE day\nSUM N\n{SHOWN}") == ["3"]


def test_without_the_package_its_names_are_refused(project):
    assert (
        "FORMAT PAIRS is not supported" in project.run("TABLE FILE x\nPRINT *\nON TABLE HOLD FORMAT PAIRS\nEND").stderr
    )
