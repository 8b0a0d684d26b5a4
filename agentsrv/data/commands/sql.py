"""SQL: a statement for a database or over synonyms, and the request that may finish it."""

from msgspec import structs
from sqlglot import Tokenizer

from agentsrv.data.commands.engine import default_engine, engine
from agentsrv.data.connectors.databases.connections import find_connection, known_connections
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.sql import statements
from agentsrv.state import Statement
from fexlang.engines import EngineCommand
from fexlang.errors import Code, FexError, suggestion
from fexlang.sql import ANSWER_SET, SqlCommand, parse_sql, word_for_engine
from fexlang.stack import Command


def sql(command: Command, workspace: Workspace) -> None:
    _refuse_connection_as_engine(word_for_engine(command.text), workspace)
    parsed, state = parse_sql(command.text, default_engine(workspace)), workspace.state
    if isinstance(parsed, EngineCommand):
        engine(command, workspace)
        state.statements.setdefault(ANSWER_SET, statements.NO_ROWS)
    elif parsed.verb == "PURGE":
        state.statements.pop(parsed.name, None)
    elif parsed.verb == "PREPARE":
        statement = _statement(parsed, command, workspace)
        statements.check(statement, workspace)
        state.statements[parsed.name] = statement
        workspace.keep(parsed.name, None)
        _request(parsed.request, command, workspace)
    else:
        _run(parsed, command, workspace)


def _refuse_connection_as_engine(word: str, workspace: Workspace) -> None:
    if word.upper() in Tokenizer.KEYWORDS:
        return
    if named := next((each for each in known_connections(workspace) if each.name.upper() == word.upper()), None):
        advice = f"write SQL {named.suffix}, after ENGINE {named.suffix} SET DEFAULT_CONNECTION {word}"
        raise FexError(Code.CONNECTION_ERROR, f"{word} is a connection, not an engine; {advice}")


def _run(parsed: SqlCommand, command: Command, workspace: Workspace) -> None:
    statement, prepared = _statement(parsed, command, workspace), workspace.state.statements
    # After a failure, nothing of the statement before may pass for this one's.
    workspace.count({})
    try:
        rows, count = statements.run(statement, workspace)
    except FexError:
        workspace.keep(ANSWER_SET, None)
        raise
    workspace.keep(ANSWER_SET, rows)
    if rows:
        _request(parsed.request or f"TABLE FILE {ANSWER_SET} PRINT * END", command, workspace)
        return
    earlier, prepared[ANSWER_SET] = prepared.get(ANSWER_SET, statements.NO_ROWS), statements.NO_ROWS
    try:
        _request(parsed.request, command, workspace)
    finally:
        prepared[ANSWER_SET] = earlier
    workspace.count({"&RECORDS": count, "&LINES": count}, written=count)


def _statement(parsed: SqlCommand, command: Command, workspace: Workspace) -> Statement:
    name, prepared = parsed.engine or default_engine(workspace), workspace.state.statements
    if parsed.verb == "EXECUTE":
        if prepared.get(parsed.name, statements.NO_ROWS) != statements.NO_ROWS:
            return prepared[parsed.name]
        if not name:
            message = f"no statement has been prepared as {parsed.name}{suggestion(parsed.name, prepared)}"
            raise FexError(Code.NOT_FOUND, message, offset=parsed.offset)
    connection = find_connection(workspace, engine=name).name if name else ""
    return Statement(command.fill(parsed.statement), name, connection)


def _request(text: str, command: Command, workspace: Workspace) -> None:
    if text:
        from agentsrv.data.commands.requests import table

        table(structs.replace(command, text=text, word="TABLE"), workspace)
