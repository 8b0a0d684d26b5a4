"""Runs a procedure line by line."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from agentsrv.agent.agent import Agent
from agentsrv.agent.cancelling import Cancelled
from agentsrv.agent.commands.system import shell_command
from agentsrv.agent.dialogue import assertions, file_statements, jumps, variable_statements
from agentsrv.agent.dialogue.echo import echo_level, echo_statement, noting_echo
from agentsrv.agent.dialogue.error_rule import command_begins, command_failed, final_error
from agentsrv.agent.dialogue.frame import Frame, Reader, Step
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.dialogue.open_files import close_at_end, release_files
from agentsrv.agent.dialogue.stack import compile_stacked, is_dry_run, run_stack, stack_blank
from agentsrv.agent.dialogue.substitution import compile_template, compile_variable
from agentsrv.agent.dry_run import Undecided
from agentsrv.agent.passwords import declare_for
from agentsrv.protocol import Call
from fexlang import statements
from fexlang.errors import Code, FexError, Place
from fexlang.outcomes import OUTCOMES
from fexlang.pasting import has_eval, pasted
from fexlang.procedure import Kind, Line
from fexlang.references import NAME
from fexlang.values import Value, plain

MAXIMUM_DEPTH = 100


class Exit(BaseException):
    """Raised by -EXIT, which also ends the procedure that included it."""


class Quit(BaseException):
    """Raised by -QUIT, which ends every procedure of the run."""

    def __init__(self, status: int | None) -> None:
        self.status = status

    def as_error(self, file: str) -> FexError:
        message = f"the procedure ended with -QUIT FOCUS {self.status}"
        return FexError(Code.RETURN_CODE_SET, message, place=Place(file), return_code=self.status)


class Located(Exception):
    """Carries an error past the line that ran the stack, since its places are complete."""

    def __init__(self, error: FexError) -> None:
        self.error = error


def call(agent: Agent, reader: Reader, parameters: Mapping[str, Value], step: Call | None = None) -> None:
    """Run a procedure with fresh locals. If it is a `step`, its flow is recorded in the journal."""
    frame = Frame(agent, reader, {})
    if step:
        frame.call, frame.position = step, step.position or None
    for name, value in parameters.items():
        frame.assign(name, value)
    run_frame(frame)


def run_frame(frame: Frame) -> None:
    agent = frame.agent
    _refuse_depth(frame)
    agent.frames.append(frame)
    agent.programs_run[frame.file] = frame.reader.program
    try:
        declare_for(frame)
        if frame.reader.program.flows:
            if agent.run.dry_run:
                raise Undecided
            from agentsrv.agent.flows.block import around_flow

            with around_flow(frame) as start:
                _run_to_end(frame, start)
        else:
            if agent.resumption and frame.may_be_begun:
                from agentsrv.agent.flows.checkpoint import restore

                restore(frame)  # which refuses to drop the finished steps of a flow that was here
            _run_to_end(frame, 0)
        close_at_end(frame, failed=False)
    except Quit:
        close_at_end(frame, failed=False)
        raise
    finally:
        close_at_end(frame, failed=True)
        agent.frames.pop()


def _run_to_end(frame: Frame, start: int) -> None:
    agent, callers_error = frame.agent, frame.agent.last_error
    with agent.truncations.of_procedure(agent), frame.until_exit:
        try:
            _read(frame, start)
        except Exit:
            pass
        except Located as located:
            raise located.error from None
        except Quit as leaving:
            if not leaving.status:
                _commit_truncations(agent, callers_error)
                frame.until_exit.close()
            raise
        run_stack(frame, None)
        _commit_truncations(agent, callers_error)


def _commit_truncations(agent: Agent, callers_error: FexError | None) -> None:
    """Commit the pending TRUNCATEs at a procedure's end, unless its return code says that it has failed."""
    if agent.truncations.pending and final_error(agent) in (None, callers_error):
        agent.truncations.commit_alone(agent)


def _read(frame: Frame, index: int) -> None:
    reader, scope = frame.reader, frame.agent.scope
    lines, steps = reader.program.lines, reader.program.steps
    end = len(steps)
    frame.echoing = echo_level(frame) == "ALL"
    try:
        while index < end:
            step = steps[index]
            if step is None:
                step = steps[index] = _compile(lines[index])
            if frame.echoing:
                echo_statement(frame, lines[index])
            if scope.cancelled:
                raise Cancelled
            index = step(frame, index)
    except FexError as error:
        raise lines[index].source(reader.file).locate(error) from None


def _compile(line: Line) -> Step:
    if line.kind is Kind.FLOW:
        return _flow
    step = _with_eval(line) if has_eval(line) else _compile_pasted(line.kind, line.text, line.word)
    if line.word.startswith("DEFAULT") and line.kind is Kind.STATEMENT:
        return step
    read = NAME.findall(line.text.partition("=")[2] if line.word == "SET" else line.text)
    outcomes = OUTCOMES.intersection(read)
    return _after_stack(step, outcomes) if outcomes else step


@lru_cache(maxsize=4096)
def _compile_pasted(kind: Kind, text: str, word: str) -> Step:
    if kind is Kind.BLANK:
        return stack_blank
    if kind is Kind.TEXT:
        return compile_stacked(text)
    statement = statements.parse_statement(Line(kind, text, 0, word))
    return noting_echo(_COMPILERS[type(statement)](statement), text)


def _with_eval(written: Line) -> Step:
    def evaluated(frame: Frame, index: int) -> int:
        try:
            line, frame.holes = pasted(written, lambda variable: compile_variable(variable)(frame))
            return _compile_pasted(line.kind, line.text, line.word)(frame, index)
        except FexError as error:
            error.offset = None  # it counts into text that is in no file
            raise

    return evaluated


def _after_stack(step: Step, outcomes: frozenset[str]) -> Step:
    """Wrap a step that reads &LINES or &RETCODE so that the stack runs first, unless the procedure has set them."""

    def after_stack(frame: Frame, index: int) -> int:
        if frame.agent.run.dry_run:
            raise Undecided
        if frame.stack and not outcomes <= frame.locals.keys():
            _run_stack(frame, index - 1, closing=False)
        return step(frame, index)

    return after_stack


def _run_stack(frame: Frame, index: int, *, closing: bool = True) -> None:
    try:
        run_stack(frame, index, closing=closing)
    except FexError as error:
        if not error.places:
            raise
        raise Located(error) from None


def _run(frame: Frame, index: int) -> int:
    _run_stack(frame, index)
    return index + 1


def _exit(frame: Frame, index: int) -> int:
    raise Exit


def _as_command(frame: Frame, index: int, work: Callable[[], None]) -> int:
    """Run a shell line or a flow block, so that it fails as a stacked command does."""
    command_begins(frame.agent)
    try:
        work()
    except FexError as error:
        line = frame.reader.program.lines[index]
        command_failed(frame, index, error if error.places else line.source(frame.reader.file).locate(error))
    return index + 1


def _flow(frame: Frame, index: int) -> int:
    from agentsrv.agent.flows.block import run_block

    _run_stack(frame, index - 1)
    if is_dry_run(frame):
        return index + 1

    def run() -> None:
        release_files(frame.agent)  # or else a step would wait for ever for one of them to be complete
        frame.agent.truncations.commit_alone(frame.agent)
        run_block(frame, index)

    try:
        return _as_command(frame, index, run)
    except FexError as error:
        raise Located(error) from None


def _compile_shell(statement: statements.Shell) -> Step:
    expand = compile_template(statement.line)

    def shell(frame: Frame, index: int) -> int:
        line = expand(frame)
        return _as_command(frame, index, lambda: shell_command(frame.agent, line))

    return shell


def _compile_quit(statement: statements.Quit) -> Step:
    written = None if statement.status is None else compile_template(statement.status)

    def leave(frame: Frame, index: int) -> int:
        if written is None:
            raise Quit(None)
        status = number_in(plain(written(frame)).strip() or "8")
        raise Quit(status if isinstance(status, int) and abs(status) < 2**31 else 8)

    return leave


def _compile_include(statement: statements.Include) -> Step:
    name = compile_template(statement.name)

    def include(frame: Frame, index: int) -> int:
        agent, includer, written = frame.agent, frame.reader, name(frame)
        _refuse_depth(frame)
        try:
            included = Reader.of_file(agent, agent.finder.called(written, includer.folder))
        except FexError as error:
            raise frame.suspecting_run(error) from None
        if included.program.flows:
            raise FexError(Code.BAD_FLOW, f"{included.file} holds a process flow, so call it with EX, not -INCLUDE")
        included.includer = (includer, index)
        agent.programs_run[included.file] = included.program
        frame.reader = included
        frame.includes += 1
        try:
            declare_for(frame)
            _read(frame, 0)
        except jumps.JumpOut as leaving:
            return jumps.jump(includer, leaving.label, index)
        except Exit:
            if frame.is_test:
                message = f"-EXIT in {included.file} would skip the rest of the test; call it with EX"
                raise FexError(Code.REFUSED_IN_TEST, message) from None
            raise
        finally:
            frame.reader = includer
            frame.includes -= 1
        return index + 1

    return include


def _refuse_depth(frame: Frame) -> None:
    agent, file = frame.agent, frame.reader.file
    # Once is enough: one that calls itself twice, and goes on after an error, would meet the limit 2 ** 100 times.
    if file in agent.run.endless or agent.depth + sum(1 + each.includes for each in agent.frames) >= MAXIMUM_DEPTH:
        agent.run.endless.add(file)
        message = f"procedures are nested more than {MAXIMUM_DEPTH} deep; does {file} call itself for ever?"
        raise FexError(Code.LIMIT_EXCEEDED, message)


_COMPILERS: dict[type, Callable[[Any], Step]] = {
    statements.Set: variable_statements.compile_set,
    statements.Default: variable_statements.compile_default,
    statements.Prompt: variable_statements.compile_prompt,
    statements.Type: variable_statements.compile_type,
    statements.ListVariables: variable_statements.compile_list,
    statements.CopySetting: variable_statements.compile_copy_setting,
    statements.Label: jumps.compile_label,
    statements.Goto: jumps.compile_goto,
    statements.If: jumps.compile_if,
    statements.Assert: assertions.compile_assert,
    statements.Repeat: jumps.compile_repeat,
    statements.Read: file_statements.compile_read,
    statements.ReadFile: file_statements.compile_readfile,
    statements.Write: file_statements.compile_write,
    statements.Close: file_statements.compile_close,
    statements.Include: _compile_include,
    statements.Shell: _compile_shell,
    statements.Quit: _compile_quit,
    statements.RunStack: lambda statement: _run,
    statements.Exit: lambda statement: _exit,
    statements.Nothing: lambda statement: lambda frame, index: index + 1,
}
