"""`check` knows that a DEFINE FUNCTION hides the built-in or refused function of its name."""

import pytest

from fexlang.checking.procedures import check_syntax

DEFINITION = "DEFINE FUNCTION {0} (A/I5, B/I5, C/I5)\n{0}/I5 = A;\nEND\n"
USE = "TABLE FILE t\nPRINT COMPUTE N/I5 = {0}(1, 2, 3);\nEND\n"


@pytest.mark.parametrize(("name", "code"), [("LEFT", 36355), ("PHONETIC", 90001)])
def test_a_call_is_a_problem_only_without_a_definition(name, code):
    assert [problem.code for problem in check_syntax(USE.format(name), "main.fex")] == [code]
    assert check_syntax(DEFINITION.format(name) + USE.format(name), "main.fex") == []
