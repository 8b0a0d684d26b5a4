"""Putting lines on the stack, and running it."""

from agentsrv.agent.commands.table import run_command
from agentsrv.agent.dialogue.error_rule import command_begins, command_failed
from agentsrv.agent.dialogue.frame import Frame, Step
from agentsrv.agent.dialogue.open_files import close_at_run
from agentsrv.agent.dialogue.substitution import compile_template, compile_text, compile_variable, joined
from fexlang.errors import Code, FexError
from fexlang.shell import stacked_template
from fexlang.stack import StackedLine, next_command
from fexlang.values import Value, plain

MAXIMUM_LINES = 1_000_000


def compile_stacked(text: str) -> Step:
    template = stacked_template(text)
    parts = [compile_text(part) if isinstance(part, str) else compile_variable(part) for part in template]
    variables = [position for position, part in enumerate(template) if not isinstance(part, str)]
    whole = compile_template(template)

    def stack_line(frame: Frame, index: int) -> int:
        if not variables:
            _push(frame, index, whole(frame))
            return index + 1
        values = [part(frame) for part in parts]
        # Only the author's own FOC_NONE drops a line: outside text never changes a command's shape.
        if not any(_is_none(values[position]) for position in variables):
            _push(frame, index, joined(values))
        return index + 1

    return stack_line


def stack_blank(frame: Frame, index: int) -> int:
    """A blank line matters only inside a command, where lines may be counted."""
    if frame.stack:
        _push(frame, index, "")
    return index + 1


def run_stack(frame: Frame, index: int | None) -> None:
    """Run the whole commands. `index` is the line that asks for it, or None at the procedure's end.

    An unfinished command stays on the stack, as long as lines may still follow.
    """
    agent = frame.agent
    if agent.open_files:
        close_at_run(agent)
    lines, frame.stack = frame.stack, []
    if not lines or frame.locals.get("&STACK") == "OFF":
        return
    try:
        command, position = next_command(lines, 0)
        while command:
            agent.scope.check()
            command_begins(agent)
            run_command(agent, command)
            command, position = next_command(lines, position)
        if index is None and position < len(lines):
            raise FexError(Code.REQUEST_INCOMPLETE, "this command has no END", place=lines[position].place)
        frame.stack = lines[position:]
    except FexError as error:
        command_failed(frame, index, error)


def echo_level(frame: Frame) -> str:
    level = frame.locals.get("&ECHO") or frame.agent.state.settings.get("DEFECHO")
    return "OFF" if not level or isinstance(level, int) else plain(level).strip().upper()


def _is_none(value: Value) -> bool:
    return isinstance(value, str) and value.strip() == "FOC_NONE"


def _push(frame: Frame, index: int, value: Value) -> None:
    if len(frame.stack) >= MAXIMUM_LINES:
        raise FexError(Code.LIMIT_EXCEEDED, f"the stack may hold {MAXIMUM_LINES:,} lines at most; add a -RUN")
    frame.stack.append(StackedLine(value, frame.reader.place(index)))
    if value and echo_level(frame) in ("ON", "ALL"):
        frame.agent.log("message", [plain(value)])
