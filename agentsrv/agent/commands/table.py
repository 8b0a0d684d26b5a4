"""Which function runs each stacked command."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from agentsrv.agent.agent import Agent
from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError, suggestion
from fexlang.stack import Command

Handler = Callable[[Command, Agent], None]

# By name, so that a procedure which touches no data never loads DuckDB.
HANDLERS = {
    "EX": "agentsrv.agent.commands.calls:execute",
    "FILEDEF": "agentsrv.agent.commands.environment:filedef",
    "SET": "agentsrv.agent.commands.environment:set_parameters",
    "!": "agentsrv.agent.commands.system:stacked_shell_line",
    "TABLE": "agentsrv.data.commands.requests:table",
    "DEFINE": "agentsrv.data.commands.requests:define",
    "JOIN": "agentsrv.data.commands.requests:join",
    "MATCH": "agentsrv.data.commands.requests:match",
    "CREATE": "agentsrv.data.commands.synonyms:create_synonym",
    "WORK": "agentsrv.data.commands.work_table:work_table",
}
UNSUPPORTED = {
    *("APP", "?", "SQL", "ENGINE", "MODIFY", "DROP"),
    *("GRAPH", "MAINTAIN", "COMPOUND", "XCOMPOUND", "USE", "FILTER", "REBUILD"),
}


def run_command(agent: Agent, command: Command) -> None:
    try:
        _handler(command.word)(command, agent)
    except FexError as error:
        raise command.locate(error) from None
    except OSError as error:
        shown = agent.project.relative(error.filename) if isinstance(error.filename, str) else "a file"
        raise command.locate(file_error("use", shown, error)) from None


@cache
def _handler(word: str) -> Handler:
    if word in UNSUPPORTED:
        raise FexError(Code.NOT_SUPPORTED, f"{word} is not supported")
    if word not in HANDLERS:
        hint = suggestion(word, [*HANDLERS, "PROCESS", "-SET", "-TYPE", "-IF", "-GOTO", "-RUN", "-INCLUDE"])
        raise FexError(Code.COMMAND_NOT_RECOGNISED, f"there is no command {word[:80]}{hint}")
    handler: Handler = resolve_name(HANDLERS[word])
    return handler
