"""Matches the parameters that a run is given to the variables that its procedure mentions."""

from collections.abc import Mapping

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.frame import Program, Reader
from fexlang.errors import Code, FexError, Place, nearest
from fexlang.references import LONGEST_NAME, REFERENCE, possible_names, without_ending
from fexlang.system_names import SYSTEM_NAMES
from fexlang.values import Value

_NEAR_MISS = 0.8


def programs_read(agent: Agent, reader: Reader) -> tuple[list[Program], bool]:
    readers, complete = readers_of(agent, reader)
    return [each.program for each in readers], complete


def readers_of(agent: Agent, reader: Reader) -> tuple[list[Reader], bool]:
    """The procedure and all that it includes, and whether those could all be found without running it."""
    readers, complete = {reader.file: reader}, True
    pending = [reader]
    while pending:
        includer = pending.pop()
        for name in includer.program.includes:
            try:
                included = Reader.of_file(agent, agent.finder.procedure(name, includer.folder))
            except FexError:
                complete = False
                continue
            if readers.setdefault(included.file, included) is included:
                pending.append(included)
    return list(readers.values()), complete


def in_every_spelling(agent: Agent, reader: Reader, parameters: Mapping[str, Value]) -> dict[str, Value]:
    """The parameters, also under each letter case in which the procedure writes their names."""
    programs = programs_read(agent, reader)[0] if reader.program.includes else [reader.program]
    spelled = {
        spelling: value
        for name, value in parameters.items()
        for program in programs
        for spelling in (name.upper(), *program.spellings(name))
    }
    return spelled | dict(parameters)


def check_client_parameters(agent: Agent, reader: Reader, parameters: Mapping[str, Value]) -> None:
    """Report parameters that the procedure never mentions: a misspelt one would leave a -DEFAULT in force."""
    programs, complete = programs_read(agent, reader)
    mentioned = {name.upper(): name for program in programs for name in program.variables}
    indexed = tuple(
        found["name"].upper()
        for program in programs
        for line in program.lines
        if ".&" in line.text
        for found in REFERENCE.finditer(line.text)
        if found["indexes"]
    )
    given = {name.upper() for name in parameters}
    open_names = {name.lstrip("&").upper(): name for key, name in mentioned.items() if key not in given}
    for name in parameters:
        if name != without_ending(name):
            _refuse_hiding(name, programs, reader)
        if name.upper() in mentioned or name.upper() in SYSTEM_NAMES or name.upper().startswith(indexed):
            continue
        bare = name.lstrip("&").upper()
        meant = open_names.get(bare) or open_names.get(nearest(bare, open_names, _NEAR_MISS) or "")
        if meant and complete and meant not in SYSTEM_NAMES:
            message = f"the procedure has no parameter {name.removeprefix('&')}; did you mean {meant}?"
            raise FexError(Code.BAD_PARAMETER, message, place=Place(reader.file))
        if complete and not name.startswith("&&"):
            agent.log("warning", [f"{reader.file} never mentions the parameter {name.removeprefix('&')}"])


def _refuse_hiding(name: str, programs: list[Program], reader: Reader) -> None:
    """Refuse a name such as `URL?page` that would take the place of the procedure's own `&URL` in `&URL?page=1`."""
    lines = [line for program in programs for line in program.lines]
    targets = (line.text.upper().partition("=")[0] for line in lines if line.word.startswith("DEFAULT"))
    if any(name.upper() in LONGEST_NAME.findall(target) for target in targets):
        return
    written = {each for line in lines for each in LONGEST_NAME.findall(line.text.upper())} | set(SYSTEM_NAMES)
    if hidden := written.intersection(possible_names(name.upper())) - {name.upper()}:
        message = f"the parameter {name.removeprefix('&')} could hide {min(hidden)}; give it a -DEFAULT line of its own"
        raise FexError(Code.BAD_PARAMETER, message, place=Place(reader.file))
