"""The analysis of an unsaved text, as an editor asks for it."""

from agentsrv.project.analysis import Analysis
from agentsrv.project.folder import Project

TEXT = """-INCLUDE settings
DEFINE FILE sales
TWICE/I5 = AMOUNT * 2;
END
TABLE FILE sales
PRINT AMUONT
END
-SET &LATER = 1;
"""


def analysis(root, text):
    (root / "settings.fex").write_text("-SET &SHOP = 'LYON';\n")
    return Analysis(Project.open(root), str(root / "job.fex"), text)


def test_an_unsaved_text_is_checked_against_the_files_as_they_are_now(tmp_path):
    (tmp_path / "sales.csv").write_text("shop,amount\nLYON,1\n")
    (problem,) = analysis(tmp_path, TEXT).report.problems
    assert (problem.line, problem.column) == (6, 7) and problem.message.endswith("did you mean AMOUNT?")
    (tmp_path / "sales.csv").write_text("amuont,amount\n1,1\n")
    assert analysis(tmp_path, TEXT).report.ok


def test_fields_variables_and_references_are_known_at_a_line(tmp_path):
    (tmp_path / "sales.csv").write_text("shop,amount\nLYON,1\n")
    found = analysis(tmp_path, TEXT.replace("AMUONT", "SHOP BY"))
    assert {field.name for field in found.fields_at(6)} == {"TWICE", "SHOP", "AMOUNT"}
    assert found.fields_at(8) == []
    assert "&SHOP" in found.variables_at(6) and "&LATER" not in found.variables_at(6)
    assert [(each.kind, each.line, each.column, each.path) for each in found.references[:2]] == [
        ("procedure", 1, 10, str(tmp_path / "settings.fex")),
        ("synonym", 2, 13, str(tmp_path / "sales.csv")),
    ]
