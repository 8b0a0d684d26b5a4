"""Several multiple joins from one host: pairing their children must give what their product gives."""

import random

import pytest

from agentsrv.data.requests.retrieval import Retrieval
from tests.data.requests.desk import Desk

JOINS = """JOIN {0} K IN host TO ALL KA IN a AS a
JOIN {0} K IN host TO ALL KB IN b AS b
JOIN {0} K IN host TO ALL KC IN c AS c
JOIN B IN host TO KU IN u AS u
DEFINE FILE host
BOTH/I5 = A + B;
SCALED/I5 = B * HOST;
END
"""
REQUESTS = [
    "PRINT HOST A B",
    "PRINT HOST A B C U\nWHERE A GT 2\nWHERE SCALED LT 30",
    "PRINT A B\nWHERE U GT 1",
    "PRINT A B\nWHERE BOTH GT 8",
    "SUM HOST A CNT.B LST.B FST.C MAX.U SCALED\nBY K",
    "SUM A B\nWHERE B GT 4",
    "SUM B\nBY A",
]


@pytest.mark.parametrize(("setting", "kind"), [("COMPOUND", ""), ("COMPOUND", "LEFT_OUTER"), ("SIMPLE", "")])
def test_pairs_agree_with_the_product(tmp_path, monkeypatch, setting, kind):
    chance = random.Random(1)
    for name in ("host", "a", "b", "c", "u"):
        rows = [f"{chance.randrange(8)},{chance.randrange(9)}\n" for _ in range(24)]
        (tmp_path / f"{name}.csv").write_text(f"k{name.removeprefix('host')},{name}\n{''.join(rows)}")

    def results():
        with Desk(tmp_path) as desk:
            desk.state.settings["MULTIPATH"] = setting
            desk.run(JOINS.format(kind))
            requests = [each for each in REQUESTS if setting != "SIMPLE" or "WHERE" not in each]
            return [desk.run(f"TABLE FILE host\n{each}\nON TABLE PCHOLD FORMAT CSV\nEND") for each in requests]

    paired = results()
    monkeypatch.setattr(Retrieval, "_independent", lambda *_: [])
    assert paired == results()
    assert all(len(lines) > 1 for lines in paired)


def test_many_children_on_each_path_are_not_multiplied(tmp_path):
    (tmp_path / "host.csv").write_text("k\n1\n")
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"k{name},{name}\n" + "1,2\n" * 3000)
    with Desk(tmp_path) as desk:
        desk.run("JOIN K IN host TO ALL KA IN a AS a\nJOIN K IN host TO ALL KB IN b AS b")
        assert desk.run("TABLE FILE host\nSUM A B\nON TABLE PCHOLD FORMAT CSV\nEND") == ["A,B", "6000,6000"]
        assert desk.counts["&RECORDS"] == 3000
