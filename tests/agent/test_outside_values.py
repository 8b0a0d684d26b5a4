"""Whatever a value from outside holds, it arrives whole and changes no command."""

import csv
import io
import os
import sys

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

FRAGMENTS = [
    *("'", '"', "''", ",", ", B=1", "\n", "\r\n", "\nEND\n", "\n-UNIX touch oops\n", ";", " ", "\t", "=", "\\", "|"),
    *("&", "&B", "&&G", "&B.EVAL", "\U00100000", "\U00100001", "$(touch oops)", "`touch oops`", "$HOME", "${X}", "$*"),
    *("*", "?", "[a]", "%", "_", "#", "(APPEND", ")", "-*", "--", "' OR 'a' EQ 'a", "FOC_NONE", "_FOC_NULL", "é", "a"),
]
# Trailing blanks mean nothing in a path or in a request's comparison.
VALUES = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=5).map("".join).filter(lambda text: text[-1] != " ")

REPORT = """
-DEFAULT &B = unset, &&G = unset
FILEDEF OUT DISK got/&WAY.txt
-RUN
-WRITE OUT [&A] &B &&G
"""
MAIN = """
-SET &PASTED = '&P.EVAL';
EX report A=&P, WAY=bare
EX report WAY=quoted, A='&P'
EX report A=&P.QUOTEDSTRING, WAY=suffix
EX report A=&PASTED, WAY=pasted
EX CMASAP REQ_NAME=report, CM_ASYNC=OFF, PARMS="A=&P, WAY=parms"
! printf '[%s]' &P "&P" '&P' x&P.EVAL > shell.txt
FILEDEF NAMED DISK named/x&P.txt
-RUN
-WRITE NAMED here
TABLE FILE pairs
PRINT N COMPUTE SAME/A200V = '<&P>';
WHERE TEXT EQ '<&P>' OR '<&P.EVAL>'
ON TABLE PCHOLD FORMAT CSV
END
"""


def exactly(path):
    return path.read_bytes().decode()


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(VALUES)
def test_a_value_arrives_whole_everywhere(project, value):
    project.empty()
    rows = io.StringIO()
    csv.writer(rows, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [["N", "TEXT"], [1, "<other>"], [2, f"<{value}>"]]
    )
    project.write({"report.fex": REPORT, "pairs.csv": rows.getvalue()})
    ran = project.run(MAIN, {"P": value})

    assert ran.run.exit_status == 0, ran.stderr
    for way in ("bare", "quoted", "suffix", "pasted", "parms"):
        assert exactly(project.root / f"got/{way}.txt") == f"[{value}] unset unset\n", way
    assert exactly(project.root / "shell.txt") == f"[{value}]" * 3 + f"[x{value}]"
    assert os.listdir(project.root / "named") == [f"x{value}.txt"]
    assert list(csv.reader(io.StringIO(ran.stdout, newline=""))) == [["N", "SAME"], ["2", f"<{value}>"]]
    assert not (project.root / "oops").exists()


def test_a_long_line_of_output_is_never_cut_inside_a_secret(new_project):
    """The program stops for a moment after each piece, so the pieces are read one by one."""
    password = "Tr0ub4dor-horse"
    program = f"""import os, time
for piece in ["." * 70_000 + "{password[:8]}", "{password[8:]}", *["{password} " * 4_501] * 16]:
    os.write(1, piece.encode())
    time.sleep(0.02)
"""
    new_project.write({"talk.py": program})
    declaration = f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'db'/etl,{password}"
    ran = new_project.run(f"{declaration}\n-RUN\n-UNIX {sys.executable} talk.py")

    parts = [line for line in ran.stderr.splitlines() if "****" in line or "...." in line]
    assert len(parts) > 1
    assert "".join(parts).replace(" ", "") == "." * 70_000 + "****" * (1 + 4_501 * 16)
