"""-ASSERT, which fails with the values that its condition compared."""

from collections.abc import Iterator
from contextlib import suppress

from agentsrv.agent.dialogue.expressions import compile_condition, compile_operand, compile_value
from agentsrv.agent.dialogue.frame import Frame, Step
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.dialogue.relations import text_of
from fexlang import nodes, statements
from fexlang.errors import Code, FexError
from fexlang.nodes import Expression
from fexlang.references import Variable
from fexlang.secrets import shortened
from fexlang.values import plain

_MOST_VALUES = 10


def compile_assert(statement: statements.Assert) -> Step:
    parts = [(part, compile_condition(part)) for part in nodes.conjuncts(statement.condition)]
    text = compile_value(statement.text or nodes.Text("the assertion does not hold"))

    def check(frame: Frame, index: int) -> int:
        for part, holds in parts:
            if not holds(frame):
                compared = "; ".join(_comparisons(part, frame))
                message = plain(text(frame)).rstrip() + (compared and f" ({compared})")
                raise frame.suspecting_run(FexError(Code.ASSERTION_FAILED, message))
        return index + 1

    return check


def _comparisons(condition: Expression, frame: Frame) -> Iterator[str]:
    """Describe each test in a condition by its operands' values."""
    match condition:
        case nodes.Group(inner) | nodes.Not(inner):
            yield from _comparisons(inner, frame)
        case nodes.Logic(_, operands):
            for operand in operands:
                yield from _comparisons(operand, frame)
        case _:
            with suppress(FexError):  # AND or OR has kept this test from being worked out
                yield _described(condition, frame)


def _described(test: Expression, frame: Frame) -> str:
    match test:
        case nodes.Compare(_, left, values):
            others = [_shown(value, frame) for value in values[:_MOST_VALUES]]
            more = ", ..." if len(values) > _MOST_VALUES else ""
            return f"compared {_shown(left, frame)} with {', '.join(others)}{more}"
        case nodes.Between(operand, low, high):
            return f"compared {_shown(operand, frame)} with {_shown(low, frame)} and {_shown(high, frame)}"
        case nodes.InFile(operand) | nodes.IsMissing(operand):
            return f"tested {_shown(operand, frame)}"
    return f"tested {_shown(test, frame)}"


def _shown(operand: Expression, frame: Frame) -> str:
    text = text_of(compile_operand(operand)(frame)).rstrip(" ")
    value = text.strip() if number_in(text) is not None else f"'{shortened(text)}'"
    if isinstance(operand, Variable) and not (operand.indexes or operand.suffix):
        return f"{operand.name} = {value}"
    return value
