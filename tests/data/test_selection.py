"""The rows and fields that flows and -READFILE are given."""

import random

import duckdb
import pytest

from agentsrv.data.selection import describe_fields, select_rows
from fexlang.errors import Code, FexError
from fexlang.expressions import parse_expression
from fexlang.holes import punch
from fexlang.nodes import FileName
from fexlang.values import concatenate, outside
from tests.data.requests.desk import Desk


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "pets.csv").write_text("kind,name,age\ndog,Rex,3\ncat,O'Tom,9\ndog,Ada,7\n,Eel,1\ncat,Mo,2\n")
    with Desk(tmp_path) as desk:
        yield desk


def stored(hold, desk):
    return duckdb.read_parquet(desk.project.absolute(hold.path)).fetchall()


def test_rows_keep_their_order_and_take_no_name(desk):
    hold, sizes = select_rows(FileName("pets"), desk, parse_expression("AGE GT 2"))
    assert stored(hold, desk) == [("dog", "Rex", 3), ("cat", "O'Tom", 9), ("dog", "Ada", 7)]
    assert sizes is None
    assert not desk.state.holds


def test_groups_come_in_order_of_first_appearance(desk):
    hold, sizes = select_rows(FileName("pets"), desk, group_by=["kind"])
    assert [name for _, name, _ in stored(hold, desk)] == ["Rex", "Ada", "O'Tom", "Mo", "Eel"]
    assert sizes == [2, 2, 1]


def test_a_defined_field_that_is_grouped_by_is_stored_too(desk):
    desk.run("DEFINE FILE pets\nOLD/I1 = AGE GT 5;\nEND")
    hold, sizes = select_rows(FileName("pets"), desk, group_by=["OLD"])
    assert ([row[-1] for row in stored(hold, desk)], sizes) == ([0, 0, 0, 1, 1], [3, 2])


def test_outside_text_in_the_test_is_one_literal(desk):
    holes = []
    text = punch(concatenate(["NAME EQ '", outside("O'Tom", "&WHO"), "'"]), holes)
    hold, _ = select_rows(FileName("pets"), desk, parse_expression(text), holes)
    assert stored(hold, desk) == [("cat", "O'Tom", 9)]


def test_no_rows_make_no_groups(desk):
    hold, sizes = select_rows(FileName("pets"), desk, parse_expression("AGE GT 99"), group_by=["KIND"])
    assert (stored(hold, desk), sizes) == ([], [])


def test_an_unknown_group_field_is_named(desk):
    with pytest.raises(FexError, match="did you mean KIND") as raised:
        select_rows(FileName("pets"), desk, group_by=["KNID"])
    assert raised.value.code == Code.FIELD_NOT_FOUND


def test_described_fields_include_the_defined_ones(desk):
    desk.run("DEFINE FILE pets\nOLD/I1 = AGE GT 5;\nEND")
    fields = describe_fields(FileName("pets"), desk)
    assert [field.name for field in fields] == ["KIND", "NAME", "AGE", "OLD"]
    assert fields[-1].format.spelling == "I1"


def test_a_large_files_groups_keep_their_rows_in_read_order(desk, tmp_path):
    chance = random.Random(1)
    rows = [(chance.choice(["a", "b", "c", None]), chance.choice([1, 2, None]), nth) for nth in range(300_000)]
    (tmp_path / "many.csv").write_text("a,b,nth\n" + "".join(f"{a or ''},{b or ''},{nth}\n" for a, b, nth in rows))
    groups = {}
    for row in rows:
        groups.setdefault(row[:2], []).append(row)
    hold, sizes = select_rows(FileName("many"), desk, group_by=["A", "B"])
    assert sizes == list(map(len, groups.values()))
    assert stored(hold, desk) == [row for group in groups.values() for row in group]
