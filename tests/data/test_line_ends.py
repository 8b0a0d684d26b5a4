"""DuckDB guesses a file's line ends from the first that it sees, and a wrong guess can lose rows without an error."""

import itertools

import pytest

MASTER = "FILE=T, SUFFIX=DFIX, DATASET=t.csv,$\nSEGNAME=S,$\nFIELD=NOTE,,A9,A9,$\nFIELD=K,,I5,A5,$\n"
ENDS = ["\n", "\r\n", "\r"]


@pytest.mark.parametrize("described", [False, True])
@pytest.mark.parametrize("above", ["", "Report"])
def test_no_mix_of_line_ends_loses_a_row(project, described, above):
    for first, inner, rest, wrapped in itertools.product(ENDS, ENDS, ENDS, range(3)):
        cells = ["NOTE", "a", "b"]
        cells[wrapped] = f'"{cells[wrapped]}{inner}x"'
        text = f"{above and above + first}{cells[0]},K{first}{cells[1]},1{rest}{cells[2]},2{rest}"
        access = f"SEGNAME=S, DELIMITER=',', ENCLOSURE=\", HEADER=YES, SKIP_ROWS={int(bool(above))},$\n"
        project.write({"t.csv": text} | ({"t.mas": MASTER, "t.acx": access} if described else {}))
        ran = project.run("TABLE FILE t\nPRINT K\nON TABLE PCHOLD FORMAT COM\nEND")
        assert ran.lines == ["1", "2"], (text, ran.stderr)
