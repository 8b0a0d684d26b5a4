"""The analysis of an unsaved text, as an editor asks for it."""

from agentsrv.project.analysis import Analysis
from agentsrv.project.folder import Project
from fexlang.nodes import FileName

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


def test_a_source_has_the_fields_of_its_defines(tmp_path):
    (tmp_path / "sales.csv").write_text("shop,amount\nLYON,1\n")
    found = analysis(tmp_path, TEXT.replace("AMUONT", "SHOP BY"))
    assert {field.name for field in found.fields_of(FileName("sales"))} == {"TWICE", "SHOP", "AMOUNT"}
