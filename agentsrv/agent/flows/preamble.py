"""What led up to a procedure's block: its call, and the lines that ran. A resume compares that with today's."""

from msgspec import Struct

from agentsrv.agent.dialogue.frame import Frame, Program, Reader
from agentsrv.data.core.attempts import digest_of
from fexlang.errors import FexError
from fexlang.procedure import Kind
from fexlang.values import plain


class Preamble(Struct):
    """A record of what led up to a block. Each value is a digest, unless it says otherwise."""

    called_with: dict[str, str]
    """The parameters and the lent HOLD files. Under the empty name, the procedure's name."""
    starting_values: dict[str, str]
    """The globals and HOLD files that a stored procedure found in its agent."""
    files: dict[str, str]
    """The procedure's own lines above the block, and each profile and procedure that ran before it."""
    has_old_values: bool = False
    """Whether a resume has gone on with the values of lines that have since changed."""


def preamble_of(frame: Frame) -> Preamble:
    agent = frame.agent
    others = {file: program for file, program in agent.programs_run.items() if file not in agent.files_written}
    texts = {file: _text(program) for file, program in others.items()} | {frame.file: text_above_block(frame)}
    return Preamble(called_with(frame), starting_values(frame), {file: digest_of(text) for file, text in texts.items()})


def called_with(frame: Frame) -> dict[str, str]:
    call = frame.call
    if call is None or call.each:
        return {}
    name = call.procedure if frame.reader.program.flows else f"{call.procedure} without a flow"
    if not frame.position:  # a top run is resumed with its own call
        return {"": "a flow" if frame.reader.program.flows else "no flow"}
    parameters = {name.upper(): digest_of(plain(value)) for name, value in call.parameters.items()}
    return {"": name} | parameters | {name: digest_of(hold.path, hold.rows) for name, hold in call.holds.items()}


def starting_values(frame: Frame) -> dict[str, str]:
    if (state := frame.agent.baseline) is None:
        return {}
    variables = {name: digest_of(plain(value)) for name, value in state.globals.items()}
    return variables | {name: digest_of(hold.path) for name, hold in state.holds.items()}


def changed_files(frame: Frame, then: Preamble) -> dict[str, str]:
    """Today's digest of each file whose lines are no longer those that ran."""
    today = {file: _digest_today(file, frame) or digest for file, digest in then.files.items()}
    return {file: digest for file, digest in today.items() if digest != then.files[file]}


def _digest_today(file: str, frame: Frame) -> str:
    """Digest a file's text as it is now. Empty for a file that has gone, as one that a run wrote for itself may."""
    if file == frame.file:
        return digest_of(text_above_block(frame))
    try:
        return digest_of(_text(Reader.of_file(frame.agent, frame.agent.project.absolute(file)).program))
    except FexError:
        return ""


def text_above_block(frame: Frame) -> str:
    """Give the procedure's lines above its block. Under `--each` there are none, since none runs in this agent."""
    program = frame.reader.program
    return _text(program, 0 if not program.flows or (frame.call and frame.call.each) else program.flows[0])


def _text(program: Program, end: int | None = None) -> str:
    """Join a program's lines, without comments, blank lines and indentation."""
    return "\n".join(line.text.strip() for line in program.lines[:end] if line.kind is not Kind.BLANK)
