"""`check` must find no problem in a language test that succeeds."""

import re

from agentsrv.project.checking import Checker
from agentsrv.project.folder import Project
from fexlang.errors import Code
from tests.test_cases import all_cases

# These fail a command on purpose, and go on.
HANDLES_AN_ERROR = re.compile(r"FOCERRNUM|&RETCODE|ERROROUT", re.IGNORECASE)
# A run misses these only if it comes to them.
ONLY_IF_REACHED = (Code.LABEL_NOT_FOUND, Code.PROCEDURE_NOT_FOUND)


def test_a_case_that_runs_gets_no_problem(tmp_path, monkeypatch):
    found = {}
    cases = [case for case in all_cases() if not case.get("exit") and not HANDLES_AN_ERROR.search(case["main"])]
    for number, case in enumerate(cases):
        root = tmp_path / str(number)
        for name, text in (case["files"] | {"main.fex": case["main"]}).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text, encoding="utf-8", newline="")
        monkeypatch.chdir(root)
        report = Checker(Project.open(root, needs_variables=False), ["main.fex"]).check("main.fex")
        if problems := [str(each) for each in report.problems if each.code not in ONLY_IF_REACHED]:
            found[case["name"]] = problems
    assert len(cases) > 500 and found == {}
