"""Dialogue Manager's expressions against a small model of the manual's rules."""

import math
import operator
import random
import re

import pytest

VARIABLES = {"&N": "12", "&Z": "007", "&F": "2.5", "&M": "-3", "&B": " ", "&W": "ab", "&P": "ab  ", "&&G": "40"}
NUMBERS = ["0", "1", "7", "100", "0.25", "'08'", "&N", "&Z", "&F", "&M", "&B", "&&G"]
TEXTS = ["'ab'", "'b '", "' a'", "'it''s'", "word", "&W", "&P", "&Z", "&B", "'10'", "9"]
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: a / b if b else 0}
RELATIONS = {name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")}
PRECEDENCE = {"OR": 1, "AND": 2, "NOT": 3, "relation": 4, "|": 5, "+": 6, "-": 6, "*": 7, "/": 7, "leaf": 9}


def number(value):
    if isinstance(value, str):
        return float(value.strip() or 0) if re.fullmatch(r" *(-?\d+\.?\d*)? *", value) else None
    return value


def text(value):
    return value if isinstance(value, str) else str(math.trunc(value))


class Maker:
    """Each method gives an expression's text, its precedence and its value. Parentheses are only the needed ones."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def leaf(self, choices):
        written = self.random.choice(choices)
        return written, 9, VARIABLES.get(written, written.strip("'").replace("''", "'"))

    def join(self, left, sign, right, value, level):
        first = left[0] if left[1] >= level + (level == 4) else f"({left[0]})"
        return f"{first} {sign} {right[0] if right[1] > level else f'({right[0]})'}", level, value

    def number(self, depth):
        if not depth or self.random.random() < 0.2:
            return self.leaf(NUMBERS)
        left, sign, right = self.number(depth - 1), self.random.choice(list(ARITHMETIC)), self.number(depth - 1)
        return self.join(left, sign, right, ARITHMETIC[sign](number(left[2]), number(right[2])), PRECEDENCE[sign])

    def value(self, depth):
        kind = self.random.choice(["leaf", "number", "|", "||", "IF"]) if depth else "leaf"
        if kind in ("leaf", "number"):
            return self.leaf(TEXTS) if kind == "leaf" else self.number(depth)
        left, right = self.value(depth - 1), self.value(depth - 1)
        if kind == "IF":
            test = self.condition(depth - 1)
            return f"IF {test[0]} THEN ({left[0]}) ELSE {right[0]}", 0, left[2] if test[2] else right[2]
        first, second = text(left[2]), text(right[2])
        joined = first + second if kind == "|" else (first.rstrip(" ") + second).ljust(len(first + second))
        return self.join(left, kind, right, joined, PRECEDENCE["|"])

    def condition(self, depth):
        kind = self.random.choice(["relation", "relation", "AND", "OR", "NOT"]) if depth else "relation"
        if kind == "relation":
            left, word, right = self.value(depth), self.random.choice(list(RELATIONS)), self.leaf(TEXTS + NUMBERS)
            a, b = number(left[2]), number(right[2])
            if a is None or b is None:
                a, b = (side if isinstance(side, str) else f"{side:.15g}" for side in (left[2], right[2]))
                a, b = a.ljust(len(b)), b.ljust(len(a))
            return self.join(left, word, right, RELATIONS[word](a, b), PRECEDENCE[kind])
        left, right = self.condition(depth - 1), self.condition(depth - 1)
        if kind == "NOT":
            return f"NOT {left[0] if left[1] >= 3 else f'({left[0]})'}", 3, not left[2]
        return self.join(
            left, kind, right, left[2] and right[2] if kind == "AND" else left[2] or right[2], PRECEDENCE[kind]
        )


@pytest.mark.parametrize("kind", ["number", "value", "condition"])
@pytest.mark.parametrize("from_outside", [False, True])
def test_results_agree_with_the_model(project, kind, from_outside):
    maker = Maker(f"{kind} {from_outside}")
    expressions = [getattr(maker, kind)(3) for _ in range(120)]
    lines = [] if from_outside else [f"-SET {name} = '{value}';" for name, value in VARIABLES.items()]
    lines += [f"-SET &R = {written};\n-TYPE [&R]" for written, _, _ in expressions]
    given = {name if "&&" in name else name[1:]: value for name, value in VARIABLES.items()}
    ran = project.run("\n".join(lines), given if from_outside else {})
    assert ran.run.exit_status == 0, ran.stderr
    for (written, _, value), line in zip(expressions, ran.lines, strict=True):
        assert line == f"[{text(value)}]", written
