"""Which function runs each stacked command."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from agentsrv.agent.agent import Agent
from agentsrv.data.core.lineage import Lineage
from agentsrv.project.files import file_error
from fexlang.commands import refusal
from fexlang.errors import FexError
from fexlang.pasted_words import pasted_words
from fexlang.stack import Command
from fexlang.values import plain

Handler = Callable[[Command, Agent], None]

# By name, so that a procedure which touches no data never loads DuckDB.
# Each word also needs its line in CHECKS, in fexlang/checking/commands.py.
HANDLERS = {
    "EX": "agentsrv.agent.commands.calls:execute",
    "FILEDEF": "agentsrv.agent.commands.environment:filedef",
    "APP": "agentsrv.agent.commands.applications:application",
    "SET": "agentsrv.agent.commands.environment:set_parameters",
    "!": "agentsrv.agent.commands.system:stacked_shell_line",
    **dict.fromkeys(("?", "WHENCE", "CHECK"), "agentsrv.agent.commands.queries:query"),
    "TABLE": "agentsrv.data.commands.requests:table",
    "DEFINE": "agentsrv.data.commands.requests:define",
    "FILTER": "agentsrv.data.commands.requests:filter_file",
    "JOIN": "agentsrv.data.commands.requests:join",
    "MATCH": "agentsrv.data.commands.requests:match",
    "CREATE": "agentsrv.data.commands.synonyms:create_or_drop",
    "DROP": "agentsrv.data.commands.synonyms:create_or_drop",
    "SQL": "agentsrv.data.commands.sql:sql",
    "ENGINE": "agentsrv.data.commands.engine:engine",
    "MODIFY": "agentsrv.data.commands.modify:modify",
    "WORK": "agentsrv.agent.commands.work_tables:work_table",
}
_COUNTING = ("TABLE", "MATCH", "MODIFY")
_READ_NO_ROWS = ("FILEDEF", "SET")
_DONE_IN_A_DRY_RUN = {"EX", "APP", "FILEDEF", "FILTER", "SET"}
_WRITE_NO_FILE = {"ENGINE", "DEFINE", "JOIN", "?", "WHENCE", "CHECK"}


def run_command(agent: Agent, command: Command) -> None:
    if (dry_run := agent.run.dry_run) and command.word not in _DONE_IN_A_DRY_RUN:
        if command.word not in _WRITE_NO_FILE:
            dry_run.pass_over_effect()
        return
    if command.word in _COUNTING:
        agent.count({})  # after a failure, those of the command before must not pass for this one's
    state, agent.place = agent.state, command.places[0]
    agent.frames[-1].command_place = agent.place
    agent.lineage = Lineage((command.text, command.holes), (state.defines, state.joins, state.filters))
    try:
        # A called procedure may do anything, and each of its own commands comes through here.
        if command.word == "EX" or command.word in _READ_NO_ROWS:
            _handler(command.word)(command, agent)
        else:
            agent.pasted_words = pasted_words(command)
            with agent.claims.command(agent, lambda: _is_load(command, agent)):
                _handler(command.word)(command, agent)
    except FexError as error:
        _note_failure(command, agent)
        raise command.locate(error) from None
    except OSError as error:
        _note_failure(command, agent)
        shown = agent.project.relative(error.filename) if isinstance(error.filename, str) else "a file"
        raise command.locate(file_error("use", shown, error)) from None
    finally:
        agent.pasted_words = {}


def _is_load(command: Command, agent: Agent) -> bool:
    from agentsrv.data.commands.load_commands import is_load

    return is_load(command, agent)


def _note_failure(command: Command, agent: Agent) -> None:
    if agent.truncations.pending and command.word in (*_COUNTING, "SQL"):
        from agentsrv.data.loads.truncating.loading import note_failed_load

        note_failed_load(plain(command.fill(command.text)), agent)


@cache
def _handler(word: str) -> Handler:
    if word not in HANDLERS:
        raise refusal(word, HANDLERS)
    handler: Handler = resolve_name(HANDLERS[word])
    return handler
