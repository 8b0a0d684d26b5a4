"""Batch MODIFY."""

from functools import partial

from agentsrv.data.connectors.formats.parquet import Parquet
from agentsrv.data.connectors.formats.text_writing import write_lines
from agentsrv.data.connectors.holds import SUFFIX, held_columns, read_parquet
from agentsrv.data.core.duckdb_session import as_query, execute
from agentsrv.data.core.read_retries import run_reading
from agentsrv.data.core.reading import Reading
from agentsrv.data.core.relation import Relation, column_name, columns_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.listeners.claims import is_listening, note_rows_unread
from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.loads.modifying import plan_modify
from agentsrv.data.loads.once import load_once
from agentsrv.data.loads.opening import open_named
from agentsrv.data.loads.records import INLINE, transactions
from agentsrv.data.loads.running import counters, written
from agentsrv.data.loads.target import TargetNeeds
from agentsrv.data.loads.truncating.loading import turn_to_load
from agentsrv.data.requests.context import Context, request_context
from agentsrv.data.sources.lookup import find
from agentsrv.data.targets.placing import Placement, filled, placed
from fexlang.destinations import Destination
from fexlang.errors import FexError
from fexlang.loads.modify import Modify, parse_modify
from fexlang.secrets import shortened
from fexlang.stack import Command

_NO_LIMIT = 2**62
_MOST_MESSAGES = 20
_NUMBERS = {"DUPL": 405, "NOMATCH": 415, "INVALID": 421, "FORMAT": 428, "DBMSERR": 1416}
_VARIABLES = {category: f"&{category}" for category in _NUMBERS} | {"DUPL": "&DUPLS"}


def modify(command: Command, workspace: Workspace) -> None:
    command = command.as_code()
    parsed = parse_modify(command.text)
    expects_faults = any(log.category == "FORMAT" for log in parsed.logs)
    limit = _NO_LIMIT if expects_faults else parsed.misfit_limit or 0
    with request_context(workspace, command.holes) as context:
        workspace.log("output", map(context.text, parsed.opening))
        try:
            run_reading(workspace, lambda: _run(parsed, context), Reading(limit))
        except FexError as error:
            if parsed.records is not None and error.places and error.places[0].file == INLINE:
                error.places = [command.places[parsed.records_line + error.places[0].line - 1]]
            raise
        workspace.log("output", map(context.text, parsed.closing))


def _run(parsed: Modify, context: Context) -> None:
    reading = context.workspace.reading
    with (
        open_named(parsed.target, context) as target,
        turn_to_load(target, TargetNeeds({}), context.workspace),
    ):
        context.workspace.lineage.sources.clear()  # to learn a file's layout is not to take rows from it
        context.workspace.lineage.opened.clear()
        # Records that cannot be read are wanted for the logs, though under no name.
        reading.rejects = INLINE if reading.error_limit else ""
        try:
            relation, conditional = transactions(parsed, target, context)
        finally:
            reading.rejects = ""
        incoming = Incoming(relation, context)
        if parsed.stop and is_listening():
            beyond = f"SELECT 1 FROM {incoming.rows} LIMIT 1 OFFSET {parsed.stop}"
            if execute(context.workspace, beyond).fetchall():
                note_rows_unread()
        incoming.stage(parsed.start, parsed.stop)
        everything = incoming.rows
        changes = load_once(target, incoming, partial(plan_modify, parsed, conditional, target, incoming), "computes")
    incoming.left_out["FORMAT"] += incoming.unreadable
    count, rejected = incoming.count + incoming.unreadable, incoming.left_out.total()
    statistics = counters(count, changes) | {name: incoming.left_out[each] for each, name in _VARIABLES.items()}
    statistics["&ACCEPTS"] = count - rejected
    context.workspace.count(statistics, read=count, written=written(changes), rejected=rejected)
    _log(parsed, relation, incoming, everything)


def _log(parsed: Modify, records: Relation, incoming: Incoming, everything: str) -> None:
    workspace = incoming.context.workspace
    parts = ["SELECT 0 AS position, '' AS counter, '' AS reason, '' AS text WHERE false"]
    parts += [f"SELECT position, counter, reason, text FROM {table}" for table in incoming.rejections]
    for hold in workspace.reading.rejected_records:
        reason, line, text = (column_name(len(held_columns(hold)) - back) for back in (3, 2, 1))
        file = read_parquet(workspace.project.absolute(hold.path))
        parts.append(f"SELECT {line}, 'FORMAT', {reason}, {text} FROM {file}")
    rejects = f"({' UNION ALL '.join(parts)})"
    for log in (log for log in parsed.logs if log.file):
        name, rows = incoming.context.path(log.file), f"{rejects} WHERE counter = '{log.category}'"
        typed = f"{everything} SEMI JOIN (FROM {rows}) USING (position)"
        if log.category in ("TRANS", "ACCEPT"):
            typed = everything
            for table in incoming.rejections if log.category == "ACCEPT" else ():
                typed += f" ANTI JOIN {table} USING (position)"
            rows = f"(SELECT position, {incoming.text} AS text FROM {typed})"
        # A record that could not be read has no values, only its text.
        if not (log.category == "FORMAT" and incoming.unreadable) and (modelled := _modelled(name, records, workspace)):
            with filled(Placement(name, modelled), workspace) as path:
                query = as_query(f"FROM {typed} ORDER BY position")
                Parquet(SUFFIX).write(Relation(records.columns, query), path, workspace)
            continue
        with placed(
            Destination("SAVE", name, incoming.context.marked(log.file)), workspace, ".ftm", "text/plain"
        ) as path:
            write_lines(Relation((), as_query(f"SELECT text FROM {rows} ORDER BY position")), "text", path, workspace)
    quiet = ", ".join(["''", *(f"'{log.category}'" for log in parsed.logs if log.quiet)])
    if rejected := incoming.left_out.total():
        shown = f"FROM {rejects} WHERE counter NOT IN ({quiet}) ORDER BY position LIMIT {_MOST_MESSAGES}"
        messages = [
            f"(FOC{_NUMBERS[counter]}) record {position} is rejected: {reason} ({shortened(text or '', 120)})"
            for position, counter, reason, text in execute(workspace, shown).fetchall()
        ]
        kinds = ", ".join(f"{_VARIABLES[each]} {count}" for each, count in sorted(incoming.left_out.items()) if count)
        workspace.log("warning", [*messages, f"MODIFY rejected {rejected} of its records: {kinds}"])


def _modelled(name: str, records: Relation, workspace: Workspace) -> str | None:
    """The file of a synonym that CREATE SYNONYM ... MODEL has made for these records."""
    found = find(name, workspace)
    if not (found.synonym and found.synonym.suffix == SUFFIX and found.synonym.dataset):
        return None
    same = [each.name for each in columns_of(found.synonym)] == [each.name for each in records.columns]
    return found.path if same else None
