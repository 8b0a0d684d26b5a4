"""The cache of `check` must always give what a first check gives."""

import random

import pytest

from agentsrv.project import checking_many
from agentsrv.project.checking import Checker, files_in
from agentsrv.project.checking_cache import RecordingChecker
from agentsrv.project.folder import Project

MASTER = "FILE=m,SUFFIX={},$\nSEGNAME=S,$\nFIELD={},,A5,A5,$\n"
VERSIONS = {
    "agentsrv.toml": ["", '[connections]\ndw = "sqlite:///dw.db"\n', '[connections]\ndv = "sqlite:///dw.db"\n'],
    "sales.csv": ["a,b\n1,2\n", "a,c\n1,2\n", None],
    "m.mas": [MASTER.format("FIX", "K"), MASTER.format("SQLLITE", "L"), MASTER.format("NOSUCH", "K"), None],
    "m.acx": ["SEGNAME=S,CONNECTION=dw,$\n", "SEGNAME=S,$\n"],
    "top.fex": [
        "EX maker\nEX reader\n",
        "EX reader\n",
        "-INCLUDE part\nEX reader PW2=tiger99\n",
        "SET SQLENGINE = SQLLITE\nEX query\n",
        "EX secret P=sales\n",
    ],
    "maker.fex": [
        "TABLE FILE sales\nPRINT A\nON TABLE HOLD AS h\nEND\n",
        "TABLE FILE sales\nPRINT B\nON TABLE HOLD AS h\nEND\n",
        "TABLE FILE sales\nPRINT B\nON TABLE HOLD AS &NAME\nEND\n",
        "DEFINE FILE sales\nZ/I1 = 1;\nEND\n",
        "-* nothing\n",
    ],
    "reader.fex": ["TABLE FILE h\nPRINT A\nEND\nTABLE FILE sales\nPRINT Z\nEND\nTABLE FILE m\nPRINT K\nEND\n"],
    "query.fex": ["SQL\nSELECT b FROM sales, other;\nEND\nTABLE FILE t IN dw\nPRINT *\nEND\n"],
    "includer.fex": ["TABLE FILE sales\n-INCLUDE part\nEND\n"],
    "part.fex": ["PRINT A\n", "PRINT C\n", "PRINT ((\n"],
    "secret.fex": ["-TYPE &P\n", "ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw host/etl,&P\n"],
    "late.fex": ["PROCESS FLOW\nSCHEDULE AFTER early\nSTEP a TYPE 1\nEND\n"],
    "early.fex": [f"PROCESS FLOW\n{each}\nSTEP a TYPE 1\nEND\n" for each in ("-* late", "SCHEDULE AFTER late")],
    "python.fex": ["PROCESS FLOW\nSTEP a PYTHON 'module:work'\nEND\n"],
    "module.py": ["def work(): pass\n", "def other(): pass\n"],
    "other.csv": ["x\n1\n", None],
}


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(checking_many, "_LEAST_FOR_CACHE", 0)

    def check(changes, files=None):
        for name, text in changes.items():
            path = tmp_path / "project" / name
            path.unlink(missing_ok=True) if text is None else path.write_text(text)
        project, files = Project.open("."), files or files_in(["."])
        reports = list(checking_many.check_files(project, files, syntax_only=False))
        assert reports == list(map(Checker(project, files).check, files)), changes
        return reports

    check({name: versions[0] for name, versions in VERSIONS.items()})
    return check


def test_no_change_leaves_a_stale_report(check):
    draw = random.Random(1)
    for _ in range(200):
        name = draw.choice([*VERSIONS, "top.fex", "maker.fex"])
        check({name: draw.choice(VERSIONS[name])}, draw.choice([None, None, ["query.fex"], ["maker.fex"]]))


def test_a_tests_report_follows_the_test_section(check):
    configured = {"agentsrv.toml": '[test.connections]\nown = "sqlite:///a.db"\n'}
    assert check(configured | {"test_a.fex": "SQL IN own SELECT 1;\nEND\n"}, ["test_a.fex"])[0].ok
    assert not check({"agentsrv.toml": ""}, ["test_a.fex"])[0].ok


def test_only_what_a_change_bears_on_is_checked_again(check, monkeypatch):
    checked, record = [], RecordingChecker.record
    monkeypatch.setattr(RecordingChecker, "record", lambda self, file: checked.append(file) or record(self, file))
    check({"maker.fex": "-* a remark\n" + VERSIONS["maker.fex"][0]})
    assert checked == ["late.fex", "maker.fex", "python.fex"]  # the others read files by ways of their own


def test_the_cache_holds_no_password_and_may_be_damaged(check, tmp_path):
    check({"secret.fex": "-SET &PASSWORD = tiger99;\nTABLE FILE &PASSWORD\nPRINT *\nEND\n"})
    (kept,) = (tmp_path / "cache/agentsrv/check").iterdir()
    assert b"tiger99" not in kept.read_bytes().lower()
    kept.write_bytes(kept.read_bytes()[:100])
    check({})
