"""The statements that set and show variables."""

from collections.abc import Iterable
from typing import Any

from agentsrv.agent.dialogue.asking import ask, is_attended
from agentsrv.agent.dialogue.expressions import compile_operand, settled
from agentsrv.agent.dialogue.frame import Frame, Step
from agentsrv.agent.dialogue.substitution import assignable_name, compile_template
from fexlang import statements
from fexlang.errors import Code, FexError
from fexlang.prompts import Question, read_question
from fexlang.secrets import shortened
from fexlang.settings import find_setting
from fexlang.system_names import SYSTEM_NAMES
from fexlang.values import Value, origin_of, outside, plain


def compile_set(statement: statements.Set) -> Step:
    evaluate, target = compile_operand(statement.value), statement.target
    name = target.name
    is_plain_local = not target.indexes and name[1] != "&"

    def set_variable(frame: Frame, index: int) -> int:
        value: Any = evaluate(frame)
        if type(value) is float:
            value = settled(value, frame)
        if is_plain_local and name not in frame.defaulted and not frame.passwords:
            frame.locals[name] = value
        else:
            frame.assign(assignable_name(target, frame), value)
        return index + 1

    return set_variable


def compile_default(statement: statements.Default) -> Step:
    pairs = [(target, compile_template(value)) for target, value in statement.pairs]

    def default(frame: Frame, index: int) -> int:
        for target, value in pairs:
            frame.assign_default(assignable_name(target, frame), value(frame), statement.hidden)
        return index + 1

    return default


def compile_prompt(statement: statements.Prompt) -> Step:
    name, question = statement.target.name, read_question(statement.question)

    def prompt(frame: Frame, index: int) -> int:
        if is_attended(frame.agent):
            frame.assign(name, ask(frame.agent, name, question) or " ")
        elif (value := frame.find(name)) is None:
            raise FexError(Code.VARIABLE_HAS_NO_VALUE, f"-PROMPT has nobody to ask for {name}; pass it as a parameter")
        elif origin_of(value):
            frame.assign(name, _as_reply(name, value, question))
        return index + 1

    return prompt


def _as_reply(name: str, passed: Value, question: Question) -> Value:
    """Take a passed value as a prompt's reply, checking it against the same list or format."""
    reply = question.accepted(plain(passed))
    if reply is None:
        raise FexError(Code.BAD_PARAMETER, f"{name} is {shortened(plain(passed))!r}, which is not {question.expected}")
    return passed if reply == plain(passed) else outside(reply, origin_of(passed))


def compile_type(statement: statements.Type) -> Step:
    text = compile_template(statement.text)

    def type_line(frame: Frame, index: int) -> int:
        frame.agent.log("output", plain(text(frame)).split("\n"))
        return index + 1

    return type_line


def compile_list(statement: statements.ListVariables) -> Step:
    system = SYSTEM_NAMES if statement.prefix == "&" else ()

    def list_variables(frame: Frame, index: int) -> int:
        frame.agent.log("output", variable_lines(frame, statement.prefix, system))
        return index + 1

    return list_variables


def compile_copy_setting(statement: statements.CopySetting) -> Step:
    parameter = compile_template(statement.parameter)

    def copy_setting(frame: Frame, index: int) -> int:
        name = find_setting(plain(parameter(frame)))[0]
        text, origin = frame.agent.setting(name) or " ", frame.agent.state.setting_origins.get(name)
        frame.assign(assignable_name(statement.target, frame), outside(text, origin) if origin else text)
        return index + 1

    return copy_setting


def variable_lines(frame: Frame, prefix: str, system: Iterable[str] = ()) -> list[str]:
    state = frame.agent.state
    hidden = frame.defaulted | state.defaulted
    values = {name: frame.get(name) for name in system} | frame.local_values() | state.globals
    names = sorted(name for name in values if name.startswith(prefix) and not hidden.get(name))
    width = max(map(len, names), default=0)
    return [f"{name:<{width}} = {plain(values[name])}" for name in names]
