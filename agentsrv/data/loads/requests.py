"""Sends a request's lines to a load: ON TABLE LOAD, ON TABLE MERGE, or HOLD with an engine as its FORMAT."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from msgspec import structs

from agentsrv.data.connectors.databases.connections import find_connection
from agentsrv.data.core.file_versions import SMALL
from agentsrv.data.core.types import INTEGER
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.loads.absent import refuse_filters
from agentsrv.data.loads.columns import LOADED, distinct_outputs, incoming_of, source_key
from agentsrv.data.loads.direct.offers import Offer, may_be_direct, try_directly
from agentsrv.data.loads.history import History
from agentsrv.data.loads.incoming import Incoming, fields_of
from agentsrv.data.loads.merging import plan_merge
from agentsrv.data.loads.modes import plan_load, with_keys_filled
from agentsrv.data.loads.once import Effect, load_once
from agentsrv.data.loads.opening import connection_named, open_named, open_table
from agentsrv.data.loads.plan import Plan
from agentsrv.data.loads.running import Counts, counters, written
from agentsrv.data.loads.since import Since, until_not_overtaken
from agentsrv.data.loads.target import Target, TargetNeeds, Values
from agentsrv.data.loads.truncating.loading import turn_to_load
from agentsrv.data.requests import plan as request_plan
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.extracts import extract, held_outputs, held_values, relation_of
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.plan import Lines, Output, Role
from agentsrv.data.requests.planning import plan_request
from agentsrv.data.requests.rejects import read
from agentsrv.project.finder import hold_key
from fexlang.destinations import Destination
from fexlang.errors import FexError
from fexlang.loads.syntax import Load, MergeInto
from fexlang.nodes import FileName
from fexlang.requests.syntax import Request


def load_request(request: Request, destination: Destination | None, context: Context) -> None:
    """Run a request and load its lines. `destination` is its HOLD, if it has that rather than a load."""
    truncations = [each for each in context.workspace.truncations.pending if not each.load_has_failed]

    def work() -> Counts:
        for each in truncations:  # a load that starts again has not failed
            each.load_has_failed = False
        plan = plan_request(request, context)
        try:
            if isinstance(request.load, Load):
                return _load(with_keys_filled(request.load, context), plan)
            if request.load:
                return _merge(request.load, make_lines(plan), context)
            assert destination
            return _hold(destination, plan)
        except FexError as error:
            if error.offset is None and not error.places:
                error.offset = (request.load or destination or request).offset
            raise

    counts, unreadable = until_not_overtaken(partial(read, request, context, work), context)
    records, rejected = counts.lines if counts.records is None else counts.records, unreadable + counts.left_out
    statistics = {"&RECORDS": records, "&LINES": counts.lines, "&REJECTS": rejected}
    if request.load:
        statistics |= counters(counts.lines + unreadable, counts.changes)
    context.workspace.count(statistics, read=records, written=written(counts.changes), rejected=rejected)


def _load(load: Load, plan: request_plan.Plan) -> Counts:
    """Narrow the request for SINCE, make its lines, say what they need of the target, and run the load."""
    context, name = plan.context, FileName(load.target, load.connection)
    open_target = partial(open_named, name, context, may_create=True)
    if may_be_direct(load, plan) and (connection := connection_named(name, context)):
        lines = make_lines(plan, counted=False)
        shown = [output for output in distinct_outputs(lines.outputs, context) if output.shown]
        columns, values = held_values(shown, "ON", LOADED, context)
        needs = _needs(load, plan, shown, fields_of(columns), None)
        offer = Offer(load, lines.rows, fields_of(columns), values, needs, connection, open_target)
        # A later try would tell the rows of an append by its hidden columns too.
        is_whole = load.mode != "APPEND" or all(output.shown for output in lines.outputs)
        if shown and is_whole and (counts := try_directly(offer, context.workspace)):
            return counts
    if load.delete_absent:
        refuse_filters(plan)
    since = Since(load, plan) if load.since else None
    lines = since.changed_lines() if since else make_lines(plan)
    incoming, outputs = incoming_of(plan, lines)
    fields = incoming.fields[: len(outputs)]
    history = History(load, context) if load.mode == "HISTORY" else None
    needs = _needs(load, plan, outputs, fields, history)
    if load.add_columns:
        incoming.stage()
        needs = structs.replace(needs, room_for=Values(fields, incoming.rows))

    def lower(target: Target, incoming: Incoming) -> Plan:
        if since:
            return since.plan(fields, target, incoming)
        return history.plan(fields, target, incoming) if history else plan_load(load, fields, target, incoming)

    effect: Effect = "adds" if load.mode == "APPEND" else "sets"
    streams = load.mode == "REPLACE" or (load.mode == "APPEND" and _may_stream_append(load, context.workspace))
    return _run(open_target(), lines, incoming, needs, lower, effect, streams=streams and not load.surrogate)


def _may_stream_append(load: Load, workspace: Workspace) -> bool:
    """Whether the source is a large file, and a bad row can make the request start again, to be staged and numbered."""
    reading = workspace.reading
    is_large = any(version.size > SMALL for version in reading.versions)
    return is_large and reading.may_repeat and not load.commit_every


def _needs(
    load: Load, plan: request_plan.Plan, outputs: Sequence[Output], fields: Sequence[Field], history: History | None
) -> TargetNeeds:
    surrogate = load.surrogate.name.upper() if load.surrogate else ""
    formats = {surrogate: INTEGER} if surrogate else {}
    formats |= {field.name: field.format for field in fields} | (history.formats if history else {})
    only_adds = load.mode == "APPEND" and not surrogate
    keys = tuple(key.name for key in load.keys)
    may_be_copy = load.mode in ("MERGE", "REPLACE") and not load.slice
    copied_key = source_key(plan, outputs, fields) if may_be_copy else ()
    unique = copied_key and (keys or copied_key)
    return TargetNeeds(formats, keys, surrogate, "loads" if only_adds else "writers", unique=unique)


def _merge(merge: MergeInto, lines: Lines, context: Context) -> Counts:
    outputs = [output for output in lines.outputs if output.role not in (Role.OPERAND, Role.WORK)]
    incoming = Incoming(relation_of(lines, outputs, "ON", LOADED, context), context)
    formats = {field.name: field.format for field in incoming.fields}
    needs = TargetNeeds(formats, keeps_out="loads" if merge.matching is None else "writers")
    opened = open_named(merge.target, context)
    return _run(opened, lines, incoming, needs, partial(plan_merge, merge), "computes")


def _hold(destination: Destination, plan: request_plan.Plan) -> Counts:
    context = plan.context
    name = (destination.name or destination.verb).rpartition("/")[2]
    load = Load(name, "", "REPLACE", allow_empty=True, offset=destination.offset)
    connection = find_connection(context.workspace, context.text(destination.connection), destination.format)
    table = context.path(destination.table) if destination.table else name
    open_target = partial(open_table, table, connection, context, known_as=hold_key(destination.name or name))

    def needs(fields: Sequence[Field]) -> TargetNeeds:
        return TargetNeeds({field.name.upper(): field.format for field in fields})

    if may_be_direct(load, plan):
        lines = make_lines(plan, counted=False)
        columns, values = held_values(*held_outputs(lines, destination, context), destination, context)
        offer = Offer(load, lines.rows, fields_of(columns), values, needs(fields_of(columns)), connection, open_target)
        if counts := try_directly(offer, context.workspace):
            return counts
    lines = make_lines(plan)
    incoming = Incoming(extract(lines, destination, context), context)
    lower = partial(plan_load, load, incoming.fields)
    return _run(open_target(), lines, incoming, needs(incoming.fields), lower, "sets", streams=True)


def _run(
    opened: AbstractContextManager[Target],
    lines: Lines,
    incoming: Incoming,
    needs: TargetNeeds,
    lower: Callable[[Target, Incoming], Plan],
    effect: Effect,
    *,
    streams: bool = False,
) -> Counts:
    with opened as target:
        if not (incoming.staged or (streams and target.streams and incoming.may_stream)):
            incoming.stage()
        elif effect == "adds" and not incoming.staged:
            incoming.context.workspace.reading.is_unchecked = True  # see `_may_stream_append`
        with turn_to_load(target, needs, incoming.context.workspace):
            changes = load_once(target, incoming, partial(lower, target, incoming), effect)
    for level, line in target.notes:
        incoming.context.workspace.log(level, [line])
    return Counts(lines.records, incoming.count, changes, incoming.left_out.total())
