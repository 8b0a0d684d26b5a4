"""A grammar's kept parse tree never stands in for another text, and no trouble with its file is an error."""

import pytest
from arpeggio import ParserPython
from textx.lang import comment, textx_model

from fexlang.grammar_trees import tree_of

TEXT = "Word: /a(b)/ 'c';"


@pytest.fixture
def parsed():
    return []


@pytest.fixture
def load(tmp_path, parsed):
    def parse(text, file):
        parsed.append(text)
        return ParserPython(textx_model, comment_def=comment).parse(text, file)

    return lambda text=TEXT, version="1", file=str(tmp_path / "word.tx"): tree_of(parse, tmp_path, version, text, file)


def test_a_tree_is_parsed_again_only_for_another_text_or_version(load, parsed):
    assert load().tree_str() == load().tree_str()
    assert parsed == [TEXT]
    assert "Ward" in load(TEXT.replace("Word", "Ward")).flat_str()
    load(TEXT.replace("Word", "Ward"), version="2")
    assert len(parsed) == 3


def test_a_damaged_tree_is_replaced(load, parsed, tmp_path):
    whole = load().tree_str()
    [kept] = tmp_path.rglob("*.tree")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert load().tree_str() == load().tree_str() == whole
    assert len(parsed) == 2


def test_a_tree_that_cannot_be_kept_is_still_given(load, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert "Word" in load().flat_str()


def test_nothing_is_kept_of_another_programs_grammar(load, tmp_path):
    load(file=None)
    load(file=str(tmp_path / "theirs" / "word.tx"))
    assert not list(tmp_path.iterdir())
