"""The masker of secrets, by itself."""

import html
import json
import random
import string
from urllib.parse import quote

import pytest

from fexlang import secrets
from fexlang.secrets import Secrets, shortened


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgresql://etl:pw@db/dw", "postgresql://etl:****@db/dw"),
        ("curl 'ftp://etl:p@ss/word@host/in' failed", "curl 'ftp://etl:****@host/in' failed"),
        ("redis://:1234@host:6379", "redis://:****@host:6379"),
        ("jdbc:mysql://db:3306/dw?user=etl&password=pw&ssl=1", "jdbc:mysql://db:3306/dw?user=etl&password=****&ssl=1"),
        ("https://api.example.com/v1?api_key=abc", "https://api.example.com/v1?api_key=****"),
        (f"Bearer agentsrv_{'0f' * 32}.", "Bearer ****."),
    ],
)
def test_a_secret_is_known_by_its_look(text, shown):
    assert Secrets().mask(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "http://intranet:8080/help or write to ops@example.com",
        "http://intranet:8080/people/ops@example.com",
        "https://example.com/mail?to=ops@example.com",
        "ssh://git@example.com:22/etl.git",
        "https://example.com/list?page_token_count=3&key=7",
    ],
)
def test_innocent_text_is_left(text):
    assert Secrets(["hunter22"]).mask(text) == text


def generated(chance):
    """Letters that no other text here has, with signs between them."""
    runs = ["".join(chance.choices("QZJXW", k=chance.randint(4, 9))) for _ in range(3)]
    return "".join(run + chance.choice(string.punctuation + "é ") for run in runs) + "Q"


@pytest.mark.parametrize("count", [1, 300])
def test_no_spelling_of_a_secret_is_left(count):
    chance = random.Random(count)
    values = [generated(chance) for _ in range(count)]
    known = Secrets(values)
    for value in chance.choices(values, k=100):
        for spelt in (value, repr(value), json.dumps(value), html.escape(value), quote(value, safe="")):
            text = f"before {spelt} after"
            assert not set("QZJXW") & set(known.mask(text))
            assert known.mask(text).startswith("before ")
            assert value in known.found_in(text)


def test_a_cut_at_any_place_leaves_nothing_of_a_secret(monkeypatch):
    chance = random.Random(1)
    for _ in range(50):
        value = generated(chance)
        monkeypatch.setattr(secrets, "_in_force", Secrets([value]))
        text = f"before {value} after"
        for length in range(1, len(text)):
            assert not set("QZJXW") & set(shortened(text, length))


def test_a_piece_that_a_database_quotes_beside_an_ellipsis_is_masked():
    known = Secrets(["Zq8vN3kTr5Lm7Wx2"])
    assert known.mask("LINE 1: ...Lm7Wx2' AND b = 'Zq8vN3...") == "LINE 1: ...****' AND b = '****..."
