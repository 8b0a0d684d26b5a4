"""Labels, -GOTO, -IF and -REPEAT."""

import itertools
from collections.abc import Callable

from agentsrv.agent.dialogue.expressions import compile_condition, compile_number
from agentsrv.agent.dialogue.frame import Frame, Loop, Reader, Step
from agentsrv.agent.dialogue.numbers import as_number, finished, spelled
from agentsrv.agent.dialogue.substitution import assignable_name, compile_template
from agentsrv.agent.dialogue.variable_statements import compile_type
from fexlang import statements
from fexlang.errors import Code, FexError, suggestion
from fexlang.holes import HOLE
from fexlang.references import Template, Variable
from fexlang.values import plain


class JumpOut(BaseException):
    """A jump from an included file to a label of a file that includes it."""

    def __init__(self, label: str) -> None:
        self.label = label


def compile_label(statement: statements.Label) -> Step:
    name = statement.name
    type_text = None if statement.text is None else compile_type(statements.Type(statement.text))

    def label(frame: Frame, index: int) -> int:
        reader = frame.reader
        if loop := reader.loops.get(index):
            if loop.again():
                return loop.body
            del reader.loops[index]
        reader.passed[name] = index
        return type_text(frame, index) if type_text else index + 1

    return label


def compile_goto(statement: statements.Goto) -> Step:
    name = _compile_name(statement.label)
    return lambda frame, index: jump(frame.reader, name(frame), index)


def compile_if(statement: statements.If) -> Step:
    jumps = [(compile_condition(test), _compile_name(label)) for test, label in statement.jumps]
    if statement.otherwise:
        jumps.append((lambda frame: True, _compile_name(statement.otherwise)))

    def branch(frame: Frame, index: int) -> int:
        for test, name in jumps:
            if test(frame):
                label = name(frame)
                return index + 1 if label == "CONTINUE" else jump(frame.reader, label, index)
        return index + 1

    return branch


def compile_repeat(statement: statements.Repeat) -> Step:
    name, begin = _compile_name(statement.label), _compile_passes(statement)

    def repeat(frame: Frame, index: int) -> int:
        reader, label = frame.reader, name(frame)
        end = next((place for place in reader.program.labels.get(label, ()) if place > index), None)
        if end is None:
            raise _no_label(reader, label, " after this -REPEAT")
        if end in reader.loops:
            raise FexError(Code.SYNTAX_ERROR, f"-{label} already ends an outer -REPEAT; give this one its own label")
        enters, again = begin(frame)
        reader.loops[end] = Loop(index + 1, again if enters else lambda: False)
        return index + 1 if enters else end

    return repeat


Passes = tuple[bool, Callable[[], bool]]
"""Whether a loop makes its first pass, and the test for each further one."""


def _compile_passes(statement: statements.Repeat) -> Callable[[Frame], Passes]:
    if statement.counter:
        return _compile_counting(statement, statement.counter)
    if statement.condition:
        holds = compile_condition(statement.condition)
        return lambda frame: (holds(frame), lambda: holds(frame))
    assert statement.times
    times = compile_number(statement.times)

    def begin(frame: Frame) -> Passes:
        total, made = times(frame), itertools.count(2)
        return total >= 1, lambda: next(made) <= total

    return begin


def _compile_counting(statement: statements.Repeat, counter: Variable) -> Callable[[Frame], Passes]:
    bounds = [compile_number(bound) for bound in (statement.first, statement.last, statement.step)]

    def begin(frame: Frame) -> Passes:
        name, variables = assignable_name(counter, frame), frame.locals
        first, last, step = (bound(frame) for bound in bounds)
        if not step:
            raise FexError(Code.ARITHMETIC_ERROR, "with STEP 0 the loop would never end", offset=statement.step.offset)
        whole_step = isinstance(step, int)

        def again() -> bool:
            value = variables.get(name)
            if type(value) is int and whole_step:
                reached = variables[name] = value + step  # type: ignore[assignment]
            else:
                reached = round(as_number(frame.get(name), counter.offset) + step, 9)
                frame.assign(name, finished(reached, "9"))
            return reached <= last if step > 0 else reached >= last

        frame.assign(name, first if isinstance(first, int) else spelled(first))
        return (first <= last if step > 0 else first >= last), again

    return begin


def _compile_name(template: Template) -> Callable[[Frame], str]:
    if len(template) == 1 and isinstance(template[0], str) and not HOLE.search(template[0]):
        name = template[0].upper()
        return lambda frame: name
    expand = compile_template(template)
    return lambda frame: plain(expand(frame)).strip().upper()


def jump(reader: Reader, label: str, index: int) -> int:
    places = reader.program.labels.get(label)
    if not places:
        outer = reader
        while outer.includer:
            outer = outer.includer[0]
            if label in outer.program.labels:
                raise JumpOut(label)
        raise _no_label(reader, label, "")
    target = places[0]
    if len(places) > 1:
        ahead = next((place for place in places if place > index), target)
        target = ahead if ahead in reader.loops else reader.passed.get(label, ahead)
    if reader.loops:
        reader.loops = {end: loop for end, loop in reader.loops.items() if loop.body <= target <= end}
    return target


def _no_label(reader: Reader, label: str, where: str) -> FexError:
    return FexError(Code.LABEL_NOT_FOUND, f"there is no label {label}{where}{suggestion(label, reader.program.labels)}")
