"""Stops a procedure at an error that none of its following lines tests."""

import re
from contextlib import suppress

from agentsrv.agent.agent import RETURN_CODE, Agent
from agentsrv.agent.dialogue.frame import Frame, Reader
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.dialogue.substitution import compile_template
from agentsrv.protocol import Failure
from fexlang import statements
from fexlang.errors import Code, FexError
from fexlang.procedure import SHELL_WORDS, Kind, Line
from fexlang.secrets import shortened
from fexlang.values import plain

_OUTCOME = re.compile(r"(?<!&)&(FOCERRNUM|RETCODE|EXITRC)\b|&&(CM__RETURN|\w+_RC)\b")
_COMMIT = re.compile(r"\s*(?:SQL|ENGINE)\s+(?:\w+\s+)?COMMIT(?:\s+WORK)?[\s;]*(?:END[\s;]*)?", re.IGNORECASE)
_DEEPEST_INCLUDE = 16
_NO_ROWS = 18708
"""The return code of a generated flow that has processed no rows."""


def command_begins(agent: Agent, text: str = "") -> None:
    # A generated flow commits after its load, whether or not that failed, and only then reads the outcome.
    if agent.unforgiven_error and _COMMIT.fullmatch(text):
        return
    agent.set_codes({"&FOCERRNUM": 0, "&RETCODE": 0})


def command_failed(frame: Frame, index: int | None, error: FexError) -> None:
    """Note the error, and raise it unless the lines after `index` look at it. None: no lines follow."""
    agent = frame.agent
    agent.set_codes({"&FOCERRNUM": error.code, "&RETCODE": error.return_code})
    frame.assign(RETURN_CODE, error.return_code)
    agent.last_error = error
    agent.unforgiven_error = agent.unforgiven_error or error
    with suppress(FexError), frame.until_exit:
        raise error  # which rolls them back, even if the procedure goes on
    rule = agent.setting("ERROROUT")
    if error.code == Code.CHOICE_NEEDED:  # to go on would make that choice, and a success would end all resuming
        raise error
    if rule == "ON" or (rule != "OFF" and (index is None or not _is_tested(frame, index))):
        raise error
    agent.log("warning", Failure.of(error).lines())


def final_error(agent: Agent) -> FexError | None:
    """The failure that &&CM__RETURN stands for at the end of a run or a step."""
    text = plain(agent.state.globals.get(RETURN_CODE, "0"))
    code = number_in(text)
    if code == 0:
        return None
    if agent.last_error and agent.last_error.return_code == code:
        return agent.last_error
    return_code = code if isinstance(code, int) and abs(code) < 2**31 else None
    if cause := agent.unforgiven_error:
        message = f"{cause.message}; {RETURN_CODE} was then set to {shortened(text.strip())}"
        error = FexError(cause.code, message, return_code=return_code)
        error.places = list(cause.places)
        return error
    message = f"the procedure ended with {RETURN_CODE} set to {shortened(text.strip())}"
    if code == _NO_ROWS:
        message = f"the flow processed no rows, and so set {RETURN_CODE} to {code}"
        if earlier := agent.last_error:  # a generated flow resets the code after each command, so this may be why
            where = f", at {earlier.places[0]}," if earlier.places else ""
            message += f"; the last error before that{where} was {earlier}"
    return FexError(Code.RETURN_CODE_SET, message, return_code=return_code)


def _is_tested(frame: Frame, index: int) -> bool:
    place: tuple[Reader, int] | None = (frame.reader, index)
    while place:
        reader, index = place
        if (verdict := _look(frame, reader, index + 1, 0)) is not None:
            return verdict
        place = reader.includer
    return False


def _look(frame: Frame, reader: Reader, start: int, depth: int) -> bool | None:
    """Whether a test of the outcome comes before the next command. None if the file ends before either."""
    lines = reader.program.lines
    for line in (lines[index] for index in range(start, len(lines))):
        if line.kind in (Kind.TEXT, Kind.FLOW) or (line.kind is Kind.STATEMENT and line.word in SHELL_WORDS):
            return False
        if line.word in ("IF", "SET", "ASSERT") and _OUTCOME.search(line.text):
            return True
        included = _included(frame, reader, line) if line.word == "INCLUDE" and depth < _DEEPEST_INCLUDE else None
        if included and (verdict := _look(frame, included, 0, depth + 1)) is not None:
            return verdict
    return None


def _included(frame: Frame, reader: Reader, line: Line) -> Reader | None:
    try:
        statement = statements.parse_statement(line)
        if isinstance(statement, statements.Include):
            name = compile_template(statement.name)(frame)
            return Reader.of_file(frame.agent, frame.agent.finder.called(name, reader.folder))
    except FexError:
        pass  # it cannot test anything, and is reported if it is ever reached
    return None
