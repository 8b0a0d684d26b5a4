"""Describes each stacked command from its text alone: its faults, and what it calls, reads, writes and makes.

`check`, `impact`, `describe` and the language server all read these descriptions.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from fexlang.applications import as_filedef, parse_application
from fexlang.checking import requests
from fexlang.checking.facts import Fact, Fields, Makes, Needs, SqlText, Use, use_of
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.locations import location_facts
from fexlang.cmasap import cmasap_keywords, cmwait_interval
from fexlang.edamail import parse_edamail
from fexlang.engines import Choice, Declaration, EngineCommand, parse_engine
from fexlang.environment import Call, parse_call, parse_filedef, parse_parameters, parse_set
from fexlang.errors import FexError
from fexlang.file_names import source_in
from fexlang.inline_files import inline_file
from fexlang.nodes import FileName
from fexlang.parsing import unquote
from fexlang.queries import parse_query
from fexlang.requests.filters import parse_switch
from fexlang.settings import find_setting
from fexlang.sql import ANSWER_SET, parse_sql
from fexlang.synonyms.creating import CreateSynonym, parse_create_or_drop
from fexlang.synonyms.model import field_names
from fexlang.work_tables import work_table_name

Check = Callable[[str], Iterable[Fact]]
"""Is given a command's text. It raises the error that stops the parser, and yields any others."""

_WORD = re.compile(r"\w+")


def perhaps_made(text: str, *, understood: bool = True) -> Iterator[Makes]:
    """Count every word of a command as something that it may make."""
    return (Makes("anything", word, understood) for word in set(_WORD.findall(text)) if not word.isdecimal())


def _sql(text: str) -> Iterator[Fact]:
    command = parse_sql(text)
    yield Makes("synonym", ANSWER_SET)
    if isinstance(command, EngineCommand):
        yield from _engine(command, text)
        return
    if command.connection:
        yield Needs("connection", command.connection, _offset_of(command.connection, text))
    yield SqlText(command.statement, command.offset, command.engine, command.connection)
    if command.verb == "PREPARE":
        yield from requests.written(command.name, -1, "SQL PREPARE")
    if command.request:
        facts = requests.table_facts(command.request)
        yield from (fact for fact in facts if not (isinstance(fact, Use) and fact.name.upper() == ANSWER_SET))


def _engine(command: EngineCommand, text: str) -> Iterator[Fact]:
    action = command.action
    if isinstance(action, Declaration):
        yield from (Makes("connection", name) for name in (action.name, action.server))
        return
    is_named = isinstance(action, Choice) and action.name in ("DEFAULT_CONNECTION", "COMMIT_AT_EXIT")
    if name := (action.value if is_named else "") if isinstance(action, Choice) else action.connection:
        yield Needs("connection", name, _offset_of(name, text))


def _filedef(text: str, written: str = "") -> Iterator[Fact]:
    """Describe a FILEDEF. `written` is the APP FI that stands for it, if there is one."""
    filedef = parse_filedef(text)
    yield Makes("synonym", filedef.name, fields=Fields(data_file=filedef.path or ""))
    yield Makes("procedure", filedef.name)
    if filedef.path:
        yield Makes("synonym", filedef.path, fields=Fields(all_of=(FileName(filedef.name),)))
        yield Makes("procedure", filedef.path)
        yield from _location_in(filedef.path, written or text)


def _create(text: str) -> Iterator[Fact]:
    command = parse_create_or_drop(text)
    yield from perhaps_made(command.name)
    yield Makes("synonym", command.name)
    if not isinstance(command, CreateSynonym):
        yield Use("writes", command.name, -1, "CREATE FILE" if command.create else "DROP FILE")
        return
    options = dict(command.options)
    is_table = "MODEL" not in options and bool({"DBMS", "AT"} & options.keys())
    target = FileName(command.target, options.get("AT", UNKNOWN)) if is_table else FileName(unquote(command.target))
    yield Use("writes", command.name, -1, "CREATE SYNONYM", stands_for=target)
    if is_table and "AT" in options:
        yield Needs("connection", target.connection, _offset_of(target.connection, text))
    if not is_table:
        yield from _location_in(target.name, text)


def _work_table(text: str) -> Iterator[Fact]:
    opening, *lines = text.split("\n")
    header = next((line for line in lines if line.strip()), "")
    is_plain = '"' not in header
    fields = Fields(tuple(field_names(header.split(","))), origin="HOLD") if is_plain else None
    return requests.written(work_table_name(opening), 0, "WORK TABLE", fields)


def _location_in(path: str, text: str) -> Iterator[Fact]:
    return location_facts(path, max(text.find(path), 0))


def _set(text: str) -> Iterator[Fact]:
    for setting in parse_set(text):
        if setting.name.upper() != "FILTER":
            yield from requests.setting_facts(setting.name, setting.value, setting.offset)
        elif UNKNOWN not in setting.value:
            parse_switch(setting.value, setting.offset)


def _query(text: str) -> Iterator[Fact]:
    query = parse_query(text)
    if query.topic == "SET" and query.name:
        find_setting(query.name, _offset_of(query.name, text))
    yield from perhaps_made(text)  # CHECK FILE is how a procedure asks whether a synonym exists


def _execute(text: str) -> Iterator[Fact]:
    call = parse_call(text)
    if call.name.upper() == "CMASAP":
        yield from _cmasap(call)
    elif call.name.upper() == "CMWAIT":
        cmwait_interval(call)
    elif call.name.upper() == "EDAMAIL":
        parse_edamail(text)
    elif call.name.upper() in ("EDAPUT", "EDADEL"):
        yield from perhaps_made(inline_file(call, text).name)
    else:
        yield Use("calls", call.name, _offset_of(call.name, text), "EX", must_exist=True)


def _cmasap(call: Call) -> Iterator[Fact]:
    keywords = cmasap_keywords(call)
    arguments = keywords.arguments
    name, folder = arguments["REQ_NAME"], arguments["APPDIR"].value.strip() if "APPDIR" in arguments else ""
    how = "CMASAP" if keywords.word("CM_ASYNC") == "OFF" else "CMASAP, not waiting"
    yield Use("calls", f"{folder}/{name.value}" if folder else name.value, name.offset, how, must_exist=True)
    if rows := arguments.get("SYNONYM"):
        yield use_of("iterates over", source_in(rows.value, rows.offset), "CMASAP")
    if listed := arguments.get("PARMS"):
        try:
            parse_parameters(listed.value)
        except FexError as error:
            error.offset = listed.offset
            yield error


def _application(text: str) -> Iterator[Fact]:
    if filedef := as_filedef(text):
        yield from _filedef(filedef, text)
        return
    parse_application(text)
    if text.upper().split()[1] in ("MAP", "COPY", "MOVE", "RENAME") or "*" in text:
        yield from (Makes("procedure", UNKNOWN), Makes("synonym", UNKNOWN))
    yield from perhaps_made(text + " FOCAPPQ FOCAPPL")


def _offset_of(name: str, text: str) -> int:
    found = re.search(rf"(?<=[\s'\"]){re.escape(name)}(?!\w)", text)
    return found.start() if found else 0


CHECKS: dict[str, Check] = {
    "EX": _execute,
    "FILEDEF": _filedef,
    "APP": _application,
    "SET": _set,
    "!": lambda text: perhaps_made(text, understood=False),
    **dict.fromkeys(("?", "WHENCE", "CHECK"), _query),
    "TABLE": requests.table_facts,
    "DEFINE": requests.define_facts,
    "FILTER": requests.filter_facts,
    "JOIN": requests.join_facts,
    "MATCH": requests.match_facts,
    **dict.fromkeys(("CREATE", "DROP"), _create),
    "SQL": _sql,
    "ENGINE": lambda text: _engine(parse_engine(text), text),
    "MODIFY": requests.modify_facts,
    "WORK": _work_table,
}
"""One for each command that an agent runs."""
