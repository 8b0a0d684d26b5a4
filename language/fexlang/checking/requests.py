"""Describes TABLE, MATCH, DEFINE, FILTER, JOIN and MODIFY."""

from collections.abc import Iterable, Iterator

from fexlang.checking.calls import call_facts, fields_in
from fexlang.checking.facts import Fact, Fields, Makes, NeedsFields, Use, source_key, use_of
from fexlang.checking.locations import location_facts
from fexlang.connectors import ENGINES
from fexlang.destinations import Destination
from fexlang.errors import FexError
from fexlang.loads.modify import parse_modify
from fexlang.loads.syntax import Load, MergeInto
from fexlang.nodes import FileName, Name
from fexlang.requests.defines import parse_define
from fexlang.requests.filters import parse_filter
from fexlang.requests.joins import parse_join
from fexlang.requests.syntax import Assignment, DefineFunction, Item, Join, Request, Test
from fexlang.requests.tables import parse_match, parse_table
from fexlang.settings import check_setting
from fexlang.values import plain


def table_facts(text: str) -> Iterator[Fact]:
    request = parse_table(text)
    yield from _request(request, "TABLE")
    if request.destination:
        yield from _extract(request.destination, [request])


def match_facts(text: str) -> Iterator[Fact]:
    match = parse_match(text)
    requests = [match.first, *(step.request for step in match.steps)]
    for request in requests:
        yield from _request(request, "MATCH")
    yield from _extract(match.destination, requests)


def define_facts(text: str) -> Iterator[Fact]:
    block = parse_define(text)
    if isinstance(block, DefineFunction):
        yield Makes("function", block.name)
    else:
        fields = Fields(tuple(each.name for each in block.assignments), origin="DEFINE", adds=block.mode != "CLEAR")
        # RETURN brings back those that were saved.
        yield Makes("field", source_key(block.file), fields=Fields() if block.mode == "RETURN" else fields)
    if not isinstance(block, DefineFunction) and block.assignments:
        yield use_of("extends", block.file, "DEFINE")
        yield NeedsFields((block.file,), _assigned_from(block.assignments), fields.names)
    yield from call_facts(block, in_request=True)


def filter_facts(text: str) -> Iterator[Fact]:
    block = parse_filter(text)
    yield use_of("extends", block.file, "FILTER")
    if not block.adds:  # else it has the virtual fields of an earlier block too
        tested = (name for tests in block.filters.values() for name in _tested_fields(tests))
        yield NeedsFields((block.file,), (*_assigned_from(block.fields), *tested), tuple(x.name for x in block.fields))
    yield from call_facts((block.fields, *block.filters.values()), in_request=True)


def join_facts(text: str) -> Iterator[Fact]:
    if isinstance(join := parse_join(text), Join):
        yield use_of("extends", join.host, "JOIN")
        yield use_of("looks up", join.child, "JOIN")
        yield from call_facts(join, in_request=True)
        yield Makes("field", source_key(join.host), fields=Fields(all_of=(join.child,)))
        yield NeedsFields((join.host,), (*(() if join.virtual else join.host_keys), *fields_in(join.conditions or ())))
        yield NeedsFields((join.child,), join.child_keys)


def modify_facts(text: str) -> Iterator[Fact]:
    modify = parse_modify(text)
    yield use_of("writes", modify.target, "MODIFY")
    if data := modify.data_file:
        yield use_of("reads", FileName(data.name, offset=data.offset), "MODIFY")
    if modify.layout:
        yield use_of("looks up" if data else "reads", modify.layout, "MODIFY")
    for log in modify.logs:
        yield from written(log.file, log.offset, f"LOG {log.category}")
    yield from call_facts(modify, in_request=True)


def written(name: str, offset: int, how: str, fields: Fields | None = None) -> Iterator[Fact]:
    """Describe a file that a command makes. An empty name stands for none."""
    if name:
        yield Use("writes", name, offset, how)
        yield Makes("synonym", name, fields=fields)


def setting_facts(name: str, value: str, offset: int) -> Iterator[Fact]:
    yield Makes("setting", name)
    try:
        yield Makes("setting", check_setting(name, value, offset)[0])
    except FexError as error:
        yield error


def _request(request: Request, how: str) -> Iterator[Fact]:
    yield from (use_of("reads", selection.file, how) for selection in request.selections)
    yield from call_facts(request, in_request=True)
    recaps = [each for recap in request.recaps for each in recap.assignments]
    computes = (*(item.name for item in _items(request) if item.assignment), *(each.name for each in recaps))
    main, *others = request.selections
    tests = _tested_fields((*main.tests, *request.line_tests))
    yield NeedsFields((main.file,), (*_named_fields(request), *tests, *_assigned_from(recaps)), computes)
    yield from (NeedsFields((each.file,), _tested_fields(each.tests)) for each in others)
    for setting in request.settings:
        yield from setting_facts(setting.name, setting.value, setting.offset)
    if request.load:
        yield from _load(request.load)
    yield from written(request.rejects, -1, "REJECTS")


def _assigned_from(assignments: Iterable[Assignment]) -> tuple[Name, ...]:
    return fields_in(part for each in assignments for part in (each.expression, each.anchor))


def _tested_fields(tests: Iterable[Test]) -> tuple[Name, ...]:
    return fields_in(test.condition for test in tests)


def _items(request: Request) -> Iterator[Item]:
    for verb in request.verbs:
        yield from (*verb.items, *(sort.item for sort in verb.by))
    yield from (*(sort.item for sort in request.across), *request.row_computes)


def _named_fields(request: Request) -> Iterator[Name]:
    """Yield the fields that a request shows, sorts by or computes with."""
    for item in _items(request):
        if item.assignment:
            yield from fields_in([item.assignment.expression])
        elif not item.name.endswith("*"):
            yield Name(item.name, offset=item.offset)


def _extract(to: Destination, requests: list[Request]) -> Iterator[Fact]:
    name, dataset = to.name or to.verb, plain(to.dataset)
    how, is_table = to.verb + (f" FORMAT {to.format}" if to.format else ""), to.format in ENGINES
    # SAVE writes no synonym, so a Master File or the header decides what its fields are called.
    yield Makes("synonym", name, fields=_held_fields(to, requests) if to.verb == "HOLD" and not is_table else None)
    yield Makes("synonym", dataset)
    yield from location_facts(dataset, to.offset)
    if to.verb != "PCHOLD":
        yield Use("writes", name, to.offset, how, "" if to.table else to.connection, is_table and not to.table)
        if other := to.table or dataset:
            yield Use("writes", other, to.offset, how, to.connection, bool(to.table))


def _held_fields(to: Destination, requests: Iterable[Request]) -> Fields | None:
    """List all that an extract's columns may be called, whatever HOLDLIST and ASNAMES say."""
    names: list[str] = ["FOCLIST"] if to.format in ("FOCUS", "XFOCUS") else []
    all_of, chosen = [], []
    for request in requests:
        if request.across or request.line_tests or request.row_total:  # which add columns with names of their own
            return None
        source, items = request.selections[0].file, list(_items(request))
        names += (item.name for item in items if item.assignment)
        names += (item.title.partition(",")[0].strip() for item in items if item.title)
        names += (verb.word for verb in request.verbs if verb.word in ("LIST", "COUNT"))
        sorts = [sort for verb in request.verbs for sort in verb.by if sort.limit or sort.rank_title is not None]
        names += (name for sort in sorts for name in ("RANK", sort.rank_title) if name)
        chosen += [(source, each.name) for each in _named_fields(request)]
        if any(item.name.endswith("*") or item.name.upper().startswith("SEG.") for item in items):
            all_of.append(source)
    return Fields(tuple(names), tuple(all_of), tuple(chosen), origin="HOLD")


def _load(load: Load | MergeInto) -> Iterator[Fact]:
    if not isinstance(load, Load):
        yield use_of("writes", load.target, "MERGE")
        return
    yield use_of("writes", FileName(load.target, load.connection, offset=load.offset), f"LOAD {load.mode}")
    if load.connection:
        yield from (Makes("synonym", load.target), Makes("synonym", load.target.rpartition(".")[2]))
    elif load.add_columns:
        yield Makes("field", load.target)
