"""The quick parser must make the objects that textX makes, and take no text that textX refuses."""

import random
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from textx import TextXError

from fexlang import parsing
from fexlang.checking.procedures import check_syntax
from fexlang.checking.synonyms import check_master
from fexlang.quick_parsing import QuickParser
from tests.test_cases import all_cases


def contents(value):
    if isinstance(value, list):
        return [contents(each) for each in value]
    if not hasattr(value, "_tx_attrs"):
        return value
    parent = value.__dict__.get("parent")
    place = parsing.offset_of(value), parsing.end_of(value), parsing.kind_of(parent)
    return parsing.kind_of(value), place, {name: contents(getattr(value, name)) for name in value._tx_attrs}


def by_textx(grammar, text):
    try:
        return contents(parsing.load(grammar).metamodel.model_from_str(text))
    except TextXError:
        return None


def test_the_cases_and_their_mutations_give_the_same_objects():
    # In a process of its own, since parsers remember the texts that they have had.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        texts = pool.submit(parsed_texts).result()
    assert len(texts) > 1000 and len({grammar for grammar, _ in texts}) > 10
    draw = random.Random(1)
    for grammar, text in texts:
        words = re.findall(r"\w+|\s+|.", text)
        start = draw.randrange(len(words))
        words[start : start + draw.randrange(3)] = draw.sample(words, draw.randrange(2))
        for each in filter(str.strip, (text, "".join(words))):
            assert contents(parsing.load(grammar).model(each)) == by_textx(grammar, each), (grammar, each)


def parsed_texts():
    texts, model = set(), QuickParser.model
    names = {parsing.load(path.stem): path.stem for path in parsing.GRAMMARS.glob("*.tx")}
    QuickParser.model = lambda parser, text: texts.add((names[parser], text)) or model(parser, text)
    for name, text in {each for case in all_cases() for each in (case["files"] | {"main.fex": case["main"]}).items()}:
        if name.endswith((".fex", ".mas")):
            (check_syntax if name.endswith(".fex") else check_master)(text, name)
    return sorted((grammar, text) for grammar, text in texts if 0 < len(text) < 1000)
