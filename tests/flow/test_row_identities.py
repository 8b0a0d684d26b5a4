"""A row's appends are found again wherever a later try finds that row in its list."""

import pytest

from agentsrv.flow.row_identities import identities_of

APPEND = "TABLE FILE src\nPRINT *\nWHERE ID EQ &K\nON TABLE HOLD AS out FORMAT COM\nEND\n"
ONE = "FILEDEF out DISK out.txt (APPEND\n" + APPEND
SOURCE = "ID\n1\n2\n3\n4\n"
GATE = "STEP gate COMMAND 'test -e fixed' AFTER a"


def appended(project):
    return sorted(map(int, project.read("out.txt").split()))


@pytest.mark.parametrize(
    ("earlier", "today", "may_change", "identities"),
    [
        ("a b c", "b c d", False, [2, 3, 4]),
        ("a b", "c b", False, [3, 2]),
        ("a a b", "b a a a", False, [3, 1, 2, 4]),
        ("a b", "a c", True, [1, 2]),
        ("a0 b0 c0", "b0 c0 d0", True, [2, 3, 4]),
        ("a0 b0 c0", "b1 c1", True, [2, 3]),
        ("ax0 bx0 cy0", "dx1 ax1 bx1", True, [4, 1, 2]),
        ("ax0 ay0 bx0 by0", "by1 bx1 ay1", True, [4, 3, 2]),
    ],
)
def test_rows_are_paired_with_earlier_ones(earlier, today, may_change, identities):
    known = dict(enumerate(map(tuple, earlier.split()), 1))
    assert identities_of([*map(tuple, today.split())], known, may_change=may_change) == identities


def test_a_retry_loads_each_file_that_is_left_even_if_all_are_alike(project):
    one = "-SET &K = 1;\n-UNIX test &NAME != b.csv -o -e tried || { touch tried; false; }\n" + ONE
    job = "PROCESS FLOW\nSTEP a RUN one FOR EACH FILE IN 'in/*.csv' STABLE 1 MILLISECONDS\nEND\n"
    project.write({"src.csv": SOURCE, "one.fex": one + "-RUN\n-UNIX rm &PATH\n", "job.fex": job})
    project.write({f"in/{name}.csv": "x" for name in "abc"})
    ran = project.run("PROCESS FLOW\nSTEP job RUN job RETRY 1\nEND\n")
    assert (ran.run.status, appended(project)) == ("succeeded", [1, 1, 1]), ran.stderr


@pytest.mark.parametrize("rows", ["ROW IN keys", "GROUP OF K IN keys"])
def test_rows_keep_their_appends_over_several_lists(project, rows):
    project.write({"src.csv": SOURCE, "one.fex": ONE, "keys.csv": "K,SEEN\n2,0\n3,0\n"})
    ran = project.run(f"PROCESS FLOW\nSTEP a RUN one FOR EACH {rows}\n{GATE}\nEND\n")
    for seen, keys in enumerate(["123", "3", "4321"], 1):
        project.write({"keys.csv": "K,SEEN\n" + "".join(f"{key},{seen}\n" for key in keys)})
        ran = project.resume(ran, from_steps=["a"])
    assert appended(project) == [1, 2, 3, 4], ran.stderr


def test_a_half_done_step_keeps_its_rows_identities(project):
    project.write({"src.csv": SOURCE, "one.fex": "-UNIX test ! -e broken\n" + ONE, "keys.csv": "K\n2\n3\n"})
    ran = project.run(f"PROCESS FLOW\nSTEP a RUN one FOR EACH ROW IN keys\n{GATE}\nEND\n")
    project.write({"keys.csv": "K\n1\n2\n3\n", "broken": "", "fixed": ""})
    ran = project.resume(ran, from_steps=["a"])
    (project.root / "broken").unlink()
    ran = project.resume(ran)
    assert (ran.run.status, appended(project)) == ("succeeded", [1, 2, 3]), ran.stderr


def test_a_changed_row_stops_the_run(project):
    job = (
        "PROCESS FLOW\nSTEP a RUN one FOR EACH ROW IN keys\nEND\n-UNIX printf 'N,K\\n7,4\\n8,2\\n' > keys.csv; false\n"
    )
    project.write({"src.csv": SOURCE, "one.fex": ONE, "job.fex": job, "keys.csv": "N,K\n7,1\n8,2\n"})
    ran = project.run("PROCESS FLOW\nSTEP job RUN job RETRY 1\nEND\n")
    assert "FOC90028" in ran.stderr
    assert appended(project) == [1, 2]
