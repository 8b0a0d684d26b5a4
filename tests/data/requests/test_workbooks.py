"""A report as a workbook."""

import fastexcel

REQUEST = """TABLE FILE nets
HEADING
"=Landed"
SUM KILOS/P9.2C COMPUTE THIRD/D8.1 = KILOS / 3; BY BOAT RECOMPUTE BY DAY
ON TABLE HOLD FORMAT {} DATASET nets_book.xlsx
END
"""


def sheet_and_log(project, format, **choices):
    project.write({"nets.csv": "boat,day,kilos\n007,1,1500\n007,2,\n=1+1,1,0.75\n"})
    ran = project.run(REQUEST.format(format))
    sheet = fastexcel.read_excel(project.root / "nets_book.xlsx").load_sheet(0, **choices)
    return sheet.to_arrow().to_pydict(), ran.stderr


def test_formula_has_the_headings_and_the_totals_with_amounts_as_numbers(project):
    assert sheet_and_log(project, "XLSX FORMULA", header_row=1)[0] == {
        "BOAT": ["007", None, "*TOTAL 007", "=1+1", "*TOTAL =1+1", "TOTAL"],
        "DAY": [1, 2, None, 1, None, None],
        "KILOS": [1500, None, 1500, 0.75, 0.75, 1500.75],
        "THIRD": [500, 0, 500, 0.25, 0.25, 500.25],
    }
    assert next(iter(sheet_and_log(project, "XLSX FORMULA")[0])) == "=Landed"


def test_an_extract_has_only_the_lines_and_says_so(project):
    columns, log = sheet_and_log(project, "XLSX")
    assert columns["BOAT"] == ["007", "007", "=1+1"]
    assert "this workbook has no totals" in log


def test_a_workbook_is_not_appended_to(project):
    project.write({"nets.csv": "kilos\n1\n"})
    ran = project.run(
        "FILEDEF b DISK b.xlsx (APPEND\nTABLE FILE nets\nSUM KILOS\nON TABLE SAVE AS b FORMAT XLSX FORMULA\nEND\n"
    )
    assert "FORMAT XLSX cannot be appended to" in ran.stderr
    assert not (project.root / "b.xlsx").exists()
