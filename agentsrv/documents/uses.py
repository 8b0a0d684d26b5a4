"""What one command calls, reads and writes, as its syntax tree tells."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from agentsrv.documents.sql_tables import tables_in
from fexlang import nodes
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.flows import spelled
from fexlang.cmasap import cmasap_keywords
from fexlang.connectors import ENGINES
from fexlang.environment import parse_call
from fexlang.file_names import source_in
from fexlang.flows import nodes as flows
from fexlang.loads.modify import parse_modify
from fexlang.loads.syntax import Load
from fexlang.requests.defines import parse_define
from fexlang.requests.filters import parse_filter
from fexlang.requests.joins import parse_join
from fexlang.requests.syntax import DefineFile, Join, Request
from fexlang.requests.tables import parse_match, parse_table
from fexlang.sql import ANSWER_SET, SqlCommand, connection_in, dialect_of, parse_sql
from fexlang.synonyms.creating import CreateSynonym, parse_create_or_drop
from fexlang.values import plain
from fexlang.work_tables import work_table_name

Role = Literal["calls", "reads", "looks up", "iterates over", "writes", "extends"]

_BUILT_IN = ("CMWAIT", "EDAMAIL", "EDAPUT", "EDADEL")

_NAME = r"""['"]?([^\s'";,()]+)"""
_PLAIN_SIGNS: dict[str, tuple[Role, str]] = {
    rf"^[ \t]*(?:(?:TABLEF?|GRAPH|MATCH)\s+)?FILE\s+{_NAME}": ("reads", "request"),
    rf"^[ \t]*DEFINE\s+FILE\s+(?!\*){_NAME}": ("extends", "DEFINE"),
    rf"^[ \t]*(?:MODIFY|MAINTAIN)\s+FILE\s+{_NAME}": ("writes", "MODIFY"),
    rf"(?<!\w)(?:HOLD|SAVE|SAVB)\s+AS\s+{_NAME}": ("writes", "HOLD"),
    rf"\bON\s+TABLE\s+(?:LOAD|MERGE\s+INTO\s+FILE)\s+{_NAME}": ("writes", "load"),
    rf"\bDB_(?:LOOKUP|INFILE)\s*\(\s*{_NAME}": ("looks up", "DB_LOOKUP"),
    rf"^[ \t]*EX(?:EC)?\s+(?!CMASAP\b|-|{'|'.join(_BUILT_IN)}){_NAME}": ("calls", "EX"),
    rf"\bREQ_NAME\s*=\s*{_NAME}": ("calls", "CMASAP"),
    rf"\bSYNONYM\s*=\s*{_NAME}": ("iterates over", "CMASAP"),
}
_SIGNS_OF: dict[str, dict[str, tuple[Role, str]]] = {
    "JOIN": {rf"\b(?:IN|FILE)\s+{_NAME}": ("looks up", "JOIN")},
    "CREATE": {rf"\bSYNONYM\s+{_NAME}": ("writes", "CREATE SYNONYM")},
}


class Found(Struct, frozen=True):
    role: Role
    name: str
    """UNKNOWN in it stands for what only a run knows."""
    offset: int
    """-1 where the syntax tree keeps none."""
    how: str
    is_table: bool = False
    """Whether it may be a database's own name for a table."""


def guessed_uses(word: str, text: str) -> Iterator[Found]:
    """What plain signs tell of a command, or of a phrase, that cannot be parsed."""
    for pattern, (role, how) in (_PLAIN_SIGNS | _SIGNS_OF.get(word, {})).items():
        for found in re.finditer(pattern, text, re.IGNORECASE | re.MULTILINE):
            yield Found(role, found[1], found.start(1), how)
    if word == "SQL":
        yield from _statement(text, 0, "", connection_in(text))


def step_uses(step: flows.Step) -> Iterator[Found]:
    how = f"step {step.name}"
    if isinstance(run := step.action, flows.RunProcedure):
        yield Found("calls", spelled(run.name), run.name.offset, how)
        yield from (Found("reads", hold, step.offset, f"{how} USING") for hold in run.using)
        yield from (Found("writes", hold, step.offset, f"{how} RETURNING") for hold in run.returning_holds)
    if isinstance(rows := step.iteration, flows.EachRows):
        connection = spelled(rows.connection) if rows.connection else ""
        yield use_of("iterates over", nodes.FileName(spelled(rows.source), connection, offset=rows.source.offset), how)
    if step.iteration:
        yield from _lookups(step.iteration.where)
    for name in filter(None, (step.results, step.result_rows, step.result_files)):
        yield Found("writes", name, step.offset, how)


def _table(text: str) -> Iterator[Found]:
    return _request(parse_table(text), "TABLE")


def _match(text: str) -> Iterator[Found]:
    match = parse_match(text)
    for request in (match.first, *(step.request for step in match.steps)):
        yield from _request(request, "MATCH")
    if match.destination.verb != "PCHOLD":
        yield Found("writes", match.destination.name or match.destination.verb, match.destination.offset, "HOLD")


def _request(request: Request, how: str) -> Iterator[Found]:
    yield from (use_of("reads", selection.file, how) for selection in request.selections)
    yield from _lookups(request)
    if (to := request.destination) and to.verb != "PCHOLD":
        how = to.verb + (f" FORMAT {to.format}" if to.format else "")
        yield Found("writes", to.name or to.verb, to.offset, how, to.format in ENGINES)
        if other := to.table or plain(to.dataset):
            yield Found("writes", other, to.offset, how, bool(to.table))
    if isinstance(load := request.load, Load):
        yield Found(
            "writes", load.target, load.offset, f"LOAD {load.mode}{_in(load.connection)}", bool(load.connection)
        )
    elif load:
        yield use_of("writes", load.target, "MERGE")
    if request.rejects:
        yield Found("writes", request.rejects, -1, "REJECTS")


def _lookups(tree: object) -> Iterator[Found]:
    for node in nodes.walk(tree):
        match node:
            case nodes.Call(function, table=table) if table:
                yield use_of("looks up", table, function)
            case nodes.Call("DB_LOOKUP" | "DB_INFILE" as function, (file, *_)):
                parts = (getattr(part, "name", "") or getattr(part, "text", "") for part in nodes.walk(file))
                yield Found("looks up", "/".join(filter(None, parts)), file.offset, function)
            case nodes.InFile(_, listed):
                yield use_of("looks up", listed, "IN FILE")
            case nodes.Decode(file=pairs) if pairs:
                yield use_of("looks up", pairs, "DECODE")


def _filter(text: str) -> Iterator[Found]:
    block = parse_filter(text)
    yield use_of("extends", block.file, "FILTER")
    yield from _lookups(tuple(block.filters.values()))


def _define(text: str) -> Iterator[Found]:
    block = parse_define(text)
    if isinstance(block, DefineFile) and block.assignments:
        yield use_of("extends", block.file, "DEFINE")
    yield from _lookups(block)


def _join(text: str) -> Iterator[Found]:
    if isinstance(join := parse_join(text), Join):
        yield use_of("extends", join.host, "JOIN")
        yield use_of("looks up", join.child, "JOIN")


def _modify(text: str) -> Iterator[Found]:
    modify = parse_modify(text)
    yield use_of("writes", modify.target, "MODIFY")
    if data := modify.data_file:
        yield Found("reads", data.name, data.offset, "MODIFY")
    elif modify.layout:
        yield use_of("reads", modify.layout, "MODIFY")
    yield from (Found("writes", log.file, log.offset, f"LOG {log.category}") for log in modify.logs if log.file)
    yield from _lookups(modify)


def _sql(text: str) -> Iterator[Found]:
    if isinstance(command := parse_sql(text), SqlCommand):
        yield from _statement(command.statement, command.offset, command.engine, command.connection)
        if command.verb == "PREPARE":
            yield Found("writes", command.name, -1, "SQL PREPARE")
        if command.request:
            yield from (each for each in _table(command.request) if each.name.upper() != ANSWER_SET)


def _statement(statement: str, start: int, engine: str, connection: str = "") -> Iterator[Found]:
    """Find the tables in SQL. With no engine, `app.name` is a synonym, unless SET SQLENGINE has made it a table."""
    for table in tables_in(statement, dialect_of(engine)):
        name = table.name if engine or connection else table.name.replace(".", "/")
        how = " ".join(filter(None, ("SQL", engine, table.change))) + _in(connection)
        yield Found("writes" if table.change else "reads", name, start + table.offset, how, is_table=True)


def _execute(text: str) -> Iterator[Found]:
    call = parse_call(text)
    if call.name.upper() == "CMASAP":
        keywords = cmasap_keywords(call)
        name, folder = keywords.arguments["REQ_NAME"], plain(keywords.value("APPDIR")).strip()
        how = "CMASAP" if keywords.word("CM_ASYNC") == "OFF" else "CMASAP, not waiting"
        yield Found("calls", f"{folder}/{name.value}" if folder else name.value, name.offset, how)
        if rows := keywords.arguments.get("SYNONYM"):
            yield use_of("iterates over", source_in(rows.value, rows.offset), "CMASAP")
    elif call.name.upper() not in _BUILT_IN:
        yield Found("calls", call.name, -1, "EX")


def _create(text: str) -> Iterator[Found]:
    command = parse_create_or_drop(text)
    how = "CREATE SYNONYM" if isinstance(command, CreateSynonym) else "CREATE FILE" if command.create else "DROP FILE"
    yield Found("writes", command.name, -1, how)


def _work_table(text: str) -> Iterator[Found]:
    yield Found("writes", work_table_name(text.partition("\n")[0]), 0, "WORK TABLE")


def use_of(role: Role, file: nodes.FileName, how: str) -> Found:
    return Found(role, file.name, file.offset, how + _in(file.connection), bool(file.connection))


def _in(connection: str) -> str:
    return f" IN {connection}".replace(UNKNOWN, "&...") if connection else ""


READERS: dict[str, Callable[[str], Iterator[Found]]] = {
    "EX": _execute,
    "TABLE": _table,
    "MATCH": _match,
    "DEFINE": _define,
    "FILTER": _filter,
    "JOIN": _join,
    "MODIFY": _modify,
    "SQL": _sql,
    **dict.fromkeys(("CREATE", "DROP"), _create),
    "WORK": _work_table,
}
"""By a command's first word. Each raises the error that stops its parser."""
