"""Which places of a SQL statement take a name from outside, and which only a literal."""

import re
import tomllib
from pathlib import Path

import pytest

from fexlang.errors import Code, FexError
from fexlang.holes import punch
from fexlang.sql_text import filled
from fexlang.values import concatenate, outside

PLACES = tomllib.loads(Path(__file__).with_name("sql_value_places.toml").read_text())
BACKENDS = ("sqlite", "postgresql", "mysql")
NO_LITERALS = ["id", "t.id", "0-id", "1/id", "2024-01-31", "NULL", "true", "current_user", "0x1F", "1e", "\u0663"]
NO_LITERALS += [":name", "x:name", "?", "x?", "x(", "f()", "$1", "@v", "%s", "1,2", "1 OR 1", ""]


def sent(statement, backend, **values):
    parts = re.split(r"&([NV])", statement)
    holes = []
    value = concatenate([outside(values[part], f"&{part}") if at % 2 else part for at, part in enumerate(parts)])
    return filled(punch(value, holes), holes, backend)


@pytest.mark.parametrize("statement", PLACES["statements"])
def test_names_pass_and_values_are_literals(statement):
    for backend in BACKENDS:
        assert sent(statement, backend, N="city", V="12") == statement.replace("&N", "city").replace("&V", "12")
    places = [found.start() for found in re.finditer("&V", statement)]
    for place in places:
        alone = statement[:place].replace("&V", "1") + "&V" + statement[place + 2 :].replace("&V", "1")
        for backend in BACKENDS:
            for value in NO_LITERALS:
                with pytest.raises(FexError, match="&V came from outside") as raised:
                    sent(alone, backend, N="city", V=value)
                assert raised.value.code == Code.OUTSIDE_TEXT_REFUSED


@pytest.mark.parametrize("value", ["7", "007", "+7", "1.", ".5", "1.5e-3", "'a'", "'a', 'it''s'"])
def test_literals(value):
    assert sent("DELETE FROM t WHERE id IN (&V)", "sqlite", V=f" {value} ") == f"DELETE FROM t WHERE id IN ({value})"


@pytest.mark.parametrize("condition", ["t.&N = id", "id = t.&N", "id = x_&N", "&N = 1"])
def test_a_name_in_a_condition_is_one_word(condition):
    for value in ("a-b", "a/b"):
        with pytest.raises(FexError, match=r"&N .* one plain word"):
            sent(f"DELETE FROM t WHERE {condition}", "sqlite", N=value)


def test_a_direction_follows_any_sort_key():
    assert sent("SELECT a FROM t ORDER BY a * b &N", "sqlite", N="desc") == "SELECT a FROM t ORDER BY a * b desc"


def test_a_routine_between_dollar_signs_has_the_same_rule():
    routine = "DO $$ BEGIN IF n > 0 THEN DELETE FROM &N WHERE id = &V; END IF; END $$"
    assert "FROM t WHERE id = 3;" in sent(routine, "postgresql", N="t", V="3")
    with pytest.raises(FexError, match=r"&V .* value's place"):
        sent(routine, "postgresql", N="t", V="id")


def test_an_item_of_an_array_is_a_value():
    with pytest.raises(FexError, match="value's place"):
        sent("SELECT ARRAY[&V] FROM t", "postgresql", V="id")
