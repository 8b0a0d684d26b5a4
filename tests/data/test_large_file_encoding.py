"""A large file's encoding is checked beside the query, also in columns that the request does not use."""

import pytest

MASTER = "FILE=T, SUFFIX=COMT, DATASET=t.csv,$\nSEGNAME=S,$\nFIELD=NOTE,,A20V,A20,$\nFIELD=K,,I9,A9,$\n"
ROWS = 100_000


def write(project, last):
    project.write({"t.mas": MASTER, "out.csv": "old\n"})
    (project.root / "t.csv").write_bytes(("NOTE,K\n" + "Zoë in Köln,1\n" * ROWS).encode() + last)


def test_good_text_passes(project):
    write(project, b"")
    assert project.run("TABLE FILE t\nSUM K\nON TABLE PCHOLD FORMAT COM\nEND").lines == [str(ROWS)]


@pytest.mark.parametrize(
    "ending",
    ["", "ON TABLE PCHOLD FORMAT COM", "ON TABLE HOLD FORMAT CSV DATASET out.csv", "ON TABLE LOAD t IN local APPEND"],
)
def test_a_bad_byte_leaves_no_result(project, ending):
    write(project, b"K\xf6ln,1\n")
    ran = project.run(f"TABLE FILE t\nSUM K\n{ending}\nEND")
    assert (ran.run.status, ran.stdout, project.read("out.csv")) == ("failed", "", "old\n")
    assert f"t.csv:{ROWS + 2}" in ran.stderr
    assert project.run("TABLE FILE t IN local\nPRINT K\nEND").run.status == "failed"
