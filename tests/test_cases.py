"""Runs the language tests in `cases/`.

A case has a `name` and the text of `main`, and may have `files`, `args`, `stdout` (with `any_order`), `rows` (standard
output read as CSV), `exit`, `stderr_has`, `outputs` and `absent`. A top-level `[files]` serves all the cases beside it.
"""

import csv
import io
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest

CASES = Path(__file__).with_name("cases")
KEYS = {"name", "main", "files", "args", "stdout", "any_order", "rows", "exit", "stderr_has", "outputs", "absent"}


def all_cases():
    for path in sorted(CASES.rglob("*.toml")):
        suite = tomllib.loads(path.read_text(encoding="utf-8"))
        topic = path.relative_to(CASES).with_suffix("")
        for case in suite["case"]:
            files = suite.get("files", {}) | case.get("files", {})
            main = case["main"] if "main" in case else files["main.fex"]
            yield case | {"name": f"{topic}: {case['name']}", "main": main, "files": files}


def lines(text):
    return [line.rstrip() for line in text.rstrip().splitlines()]


def cells(text, expected):
    """Where a number is expected, its spelling does not matter."""
    rows = [row for row in csv.reader(io.StringIO(text)) if row]
    for row, wanted in zip(rows, expected, strict=False):
        for index, value in enumerate(wanted[: len(row)]):
            if not isinstance(value, str) and row[index].strip() and Decimal(row[index]) == Decimal(str(value)):
                row[index] = value
    return rows


@pytest.mark.parametrize("case", list(all_cases()), ids=lambda case: case["name"])
def test_case(case, request):
    assert case.keys() <= KEYS
    project = request.getfixturevalue("new_project" if "agentsrv.toml" in case["files"] else "project")
    project.write(case["files"])
    ran = project.run(case["main"], dict(argument.split("=", 1) for argument in case.get("args", [])))

    assert "FOC90099" not in ran.stderr, ran.stderr
    assert ran.run.exit_status == case.get("exit", 0), ran.stderr
    if "stdout" in case:
        arrange = sorted if case.get("any_order") else list
        assert arrange(lines(ran.stdout)) == arrange(lines(case["stdout"])), ran.stderr
    if "rows" in case:
        assert cells(ran.stdout, case["rows"]) == case["rows"], ran.stderr
    for words in case.get("stderr_has", []):
        assert words in ran.stderr
    for name, text in case.get("outputs", {}).items():
        assert lines(project.read(name)) == lines(text)
    for name in case.get("absent", []):
        assert not (project.root / name).exists()
