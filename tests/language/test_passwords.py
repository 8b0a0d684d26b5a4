"""Which literals of a procedure flow into a password."""

import re
import tomllib
from pathlib import Path

import pytest

from fexlang.checking.procedures import check_syntax
from fexlang.passwords.files import SourceFile
from fexlang.passwords.links import Links
from fexlang.passwords.tracing import passwords_in

CASES = tomllib.loads(Path(__file__).with_name("passwords.toml").read_text(encoding="utf-8"))["case"]


def written(marked):
    return re.sub("[«»⟦⟧]", "", marked)


def expected(marked):
    return re.sub("⟦.*?⟧", "'****'", re.sub("«.*?»", "****", marked))


def masked(texts):
    files = [SourceFile(name, text) for name, text in texts.items()]
    links = Links(files)
    return {file.name: passwords_in(file.name, file.text, links).masked() for file in files}


def faulty_lines(text):
    return {problem.line for problem in check_syntax(text, "job.fex")}


def assert_masks(marked, *, parses=True):
    shown = masked({name: written(text) for name, text in marked.items()})
    for name, text in marked.items():
        assert shown[name] == expected(text)
        if parses and name.endswith((".fex", ".prf")):
            assert faulty_lines(shown[name]) <= faulty_lines(written(text))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    files = case.get("files", {}) | ({"main.fex": case["main"]} if "main" in case else {})
    assert_masks(files, parses=case.get("parses", True))
