"""A SELECT over synonyms of any kind. DuckDB runs it, over the same scans that a TABLE request would use."""

import re
from collections.abc import Callable, Iterable, Mapping

from msgspec import structs
from sqlglot import exp

from agentsrv.data.connectors.base import Source, TableScan
from agentsrv.data.connectors.engines.field_formats import (
    LONG_TEXT,
    answer_columns,
    decimal_format,
    decimals_in,
    float_format,
)
from agentsrv.data.connectors.holds import read_parquet, synonym_for, write_parquet
from agentsrv.data.core.duckdb_session import QueryError, execute, is_in_utc, sql_of, working_in_utc
from agentsrv.data.core.read_retries import refuse_changed_sources, run_reading
from agentsrv.data.core.relation import Column, column_name, select_list
from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import DATE, DATETIME, FLOAT, INSTANT, INTEGER, LOCAL_TIME, cast, present, type_name
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.core.zones import ZONED, with_zone
from agentsrv.data.listeners.claims import is_listening, note_rows_unread
from agentsrv.data.requests.context import Context, request_context, with_settings
from agentsrv.data.requests.fields import Field, no_field, require_field
from agentsrv.data.requests.joined_files import Structure
from agentsrv.data.requests.query_builder import fresh_name, named, order_by, with_tables_read
from agentsrv.data.requests.retrieval import Retrieval
from agentsrv.data.sql.column_types import keep_zones, refuse_long_decimals, selected_formats
from agentsrv.data.sql.days import spell_out_days
from agentsrv.data.sql.focus_calls import compiled_call, outermost_calls
from agentsrv.data.sql.translation import printed, refuse_escapes, synonym_name
from agentsrv.state import Hold
from fexlang.checking.sql import synonyms_in
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import MAXIMUM_TEXT_WIDTH, Format, parse_format, text_format
from fexlang.nodes import FileName, Name
from fexlang.requests.syntax import Selection
from fexlang.synonyms.writing import master_text

_FORMATS = {
    "BOOLEAN|U?(TINYINT|SMALLINT|INTEGER)": INTEGER,
    "U?(BIGINT|HUGEINT)": parse_format("I20"),
    "FLOAT|DOUBLE": FLOAT,
    "DATE": DATE,
    "TIMESTAMP.*": DATETIME,
}


def run_query(
    tree: Sql, workspace: Workspace, *, rows: bool = True, host: Callable[[Source], Source] | None = None
) -> tuple[Hold, int]:
    """Run a query, and give its answer and the number of rows.

    Without `rows`, only its names and types are tried. `host` gives the source to read in the outermost FROM.
    """
    # In a cluster, a row with no partner has missing values, as after SQL's own outer join.
    with request_context(with_settings(workspace, {"SHORTPATH": "SQL"})) as context:
        return run_reading(workspace, lambda: _Query(tree.copy(), context, rows, host).hold())


class _Query:
    def __init__(self, tree: Sql, context: Context, rows: bool, host: Callable[[Source], Source] | None) -> None:
        self.tree = tree
        self.context = context
        self.rows = rows
        self.host = host
        self.instants: list[Format] = []
        """The formats of the instants that it reads."""
        self.steps: dict[str, Sql | TableScan] = {}
        """The named queries that read its synonyms."""
        self.fields: list[tuple[str, Field]] = []
        """Each with what the query calls its table."""
        self.qualified: set[tuple[str, str]] = set()
        """Each `segment.field`, after what the query calls its table."""
        self.names = {name.name.upper() for name in tree.find_all(exp.Identifier)}
        stars = (star for star in tree.find_all(exp.Star) if not isinstance(star.parent, exp.Count))
        self.needs_all = any(stars) or any(join.method or join.args.get("using") for join in tree.find_all(exp.Join))
        self.is_simple = isinstance(tree, exp.Select) and len(list(tree.find_all(exp.Select))) == 1

    def hold(self) -> tuple[Hold, int]:
        self._bind()
        with working_in_utc(self.context.workspace, wanted=bool(self.instants)):
            return self._held()

    def _held(self) -> tuple[Hold, int]:
        workspace = self.context.workspace
        path = str(workspace.work_file(".parquet"))
        try:
            # Its names, types and faults are those that it has as it is written, whatever a database is then given.
            steps = {name: _without_rows(step) for name, step in self.steps.items()}
            types = execute(workspace, f"{_text(steps, self.tree)} LIMIT 0").types
            query = _text(*with_tables_read(self.steps, self.tree))
            # Outside UTC, what has a zone is given by the agent's clock, as from now().
            zoned = INSTANT.for_values_of(self.instants) if is_in_utc(workspace) else LOCAL_TIME
            formats = [
                own or (zoned if type == ZONED else _format_for(type))
                for own, (_, type) in zip(selected_formats(self.tree, self.fields, types), types, strict=True)
            ]
            values = [f"CAST(#{number} AS {type_name(format)})" for number, format in enumerate(formats, 1)]
            listed = select_list(range(len(values)), values)
            count = write_parquet(workspace, f"SELECT {listed} FROM ({query}{'' if self.rows else ' LIMIT 0'})", path)
            if is_listening() and self._is_cut_short(count):
                note_rows_unread()
        except QueryError as error:
            found = re.search(r'(?:Referenced column|a column named) "([^"]+)"', error.message)
            raise (self._unknown(found[1]) if found else error) from None
        refuse_changed_sources(workspace)
        columns = _measured(answer_columns([name for name, _ in types], formats), path, workspace)
        return Hold(workspace.project.relative(path), master_text(synonym_for(columns))), count

    def _bind(self) -> None:
        """Point the tree's tables at steps that read their synonyms, and compile its calls of FOCUS's functions."""
        tables = synonyms_in(self.tree)
        names = [synonym_name(table) for table in tables]
        for table in tables:
            table.set("alias", table.args.get("alias") or exp.TableAlias(this=exp.to_identifier(table.name)))
            for part, value in (("this", exp.to_identifier(fresh_name("synonym"))), ("db", None), ("catalog", None)):
                table.set(part, value)
        aliases = {table.alias.upper() for table in tables}
        for column in list(self.tree.find_all(exp.Column)):
            if column.db.upper() in aliases and column.table.upper() not in aliases:
                self._in_segment(column)
            column.set("db", None)
            column.set("catalog", None)
        without_calls = self.tree.copy()
        for call in outermost_calls(without_calls):
            call.replace(exp.Null())
        refuse_escapes(printed(without_calls), self.context.workspace)
        where = self.tree.args.get("where") if self.is_simple and not self.tree.find(exp.Join) else None
        for table, name in zip(tables, names, strict=True):
            host = self.host if table.parent is self.tree.args.get("from_") else None
            self.steps[table.name] = self._scan(name, table.alias, [where.this] if where else [], host)
        for call in outermost_calls(self.tree):
            result = compiled_call(call, self._format_of, self.context)
            is_selected = isinstance(call.parent, exp.Select) and call.arg_key == "expressions"
            call.replace(exp.alias_(result, call.name, quoted=True) if is_selected else result)
        spell_out_days(self.tree, ((field.name, field.format) for _, field in self.fields))
        refuse_long_decimals(self.tree, self.fields)
        if self.instants or is_in_utc(self.context.workspace):
            keep_zones(self.tree, self.fields)

    def _is_cut_short(self, count: int) -> bool:
        """Whether the query has more rows than the `count` that its LIMIT let through."""
        if not self.tree.args.get("limit"):
            return False
        whole = self.tree.copy()
        whole.set("limit", None)
        query = f"SELECT count(*) FROM ({_text(*with_tables_read(self.steps, whole))})"
        return bool(execute(self.context.workspace, query).value() > count)

    def _in_segment(self, column: exp.Column) -> None:
        """`table.segment.field` becomes the table's column "segment.field"."""
        own, whole = column.name, f"{column.table}.{column.name}".upper()
        self.qualified.add((column.db.upper(), whole))
        column.set("table", column.args["db"])
        column.set("this", exp.to_identifier(whole, quoted=True))
        if isinstance(column.parent, exp.Select) and column.arg_key == "expressions":
            column.replace(named := exp.Alias(alias=exp.to_identifier(own)))
            named.set("this", column)

    def _scan(self, name: str, alias: str, tests: list[Sql], host: Callable[[Source], Source] | None) -> Sql:
        """A query of the fields that the synonym's Master File declares. JOIN and DEFINE FILE are for requests."""
        file = FileName(name)
        structure = Structure(self.context, file, joins=[], reader=host)
        computed = [structure.define(each.assignment, each.origin) for each in structure.master_computes]
        declared = [*reversed(structure.declared.fields), *computed]
        by_name = {field.name.upper(): field for field in declared}
        listed = [field.name.upper() for field in (*structure.real_fields(structure.segments), *structure.listed)]
        known = {name: by_name[name] for name in listed} | by_name
        starred = set(listed) - {field.name.upper() for field in computed} if self.needs_all else set()
        for whole in (whole for table, whole in self.qualified if table == alias.upper()):
            known[whole] = structs.replace(require_field(Name(whole), declared[::-1], truncated=False), name=whole)
            self.names.add(whole)
        self.fields += [(alias.upper(), field) for field in known.values()]
        fields = [field for name, field in known.items() if name in starred or name in self.names]
        retrieval = Retrieval(structure, Selection(file, (), read_limit=None if self.rows else 0), _columns(fields))
        if not retrieval.needed - set(_columns(retrieval.host.fields)):
            retrieval.outer_tests = tests
        retrieval.joined_later = len(list(self.tree.find_all(exp.Table))) > 1
        # A table has no order to keep, and without one its database can do the sums too.
        rows = retrieval.read(numbered=retrieval.reorders and not retrieval.host.source.takes_queries, detail=True)
        values = {field.name: field.typed.sql if field.nullable else present(field.typed).sql for field in fields}
        instants = {field.name: field.format for field in fields if field.format.is_instant}
        self.instants += instants.values()
        values |= {name: sql(with_zone(":instant"), instant=values[name]) for name in instants}
        self.steps |= rows.steps
        aliased = [exp.alias_(value, name, quoted=True) for name, value in values.items()]
        return rows.select(aliased or [exp.Null()], order=order_by(rows.order))

    def _unknown(self, name: str) -> FexError:
        fields = [field for _, field in self.fields]
        hint = suggestion(name, (field.name for field in fields))
        return FexError(Code.FIELD_NOT_FOUND, no_field(name, fields) + hint)

    def _format_of(self, column: exp.Column) -> Format:
        named = [(table, field) for table, field in self.fields if field.name.upper() == column.name.upper()]
        if not named:
            raise self._unknown(column.name)
        return next((field for table, field in named if table == column.table.upper()), named[0][1]).format


def _text(steps: Mapping[str, Sql], tree: Sql) -> str:
    listed = ", ".join(f"{name} AS ({sql_of(step)})" for name, step in steps.items())
    return f"{f'WITH {listed} ' if listed else ''}SELECT * FROM ({printed(tree)})"


def _without_rows(step: Sql | TableScan) -> Sql:
    """The step, or for a table's scan a query of the same columns that fetches nothing."""
    if not isinstance(step, TableScan):
        return step
    values = {name: cast(exp.Null(), step.source.columns[index].format) for index, name in step.columns.items()}
    values |= {step.read_order: cast(exp.Null(), INTEGER)} if step.read_order else {}
    return exp.Select(expressions=named(values) or [exp.Null()])


def _columns(fields: Iterable[Field]) -> list[str]:
    return [field.column for field in fields]


def _format_for(type: str) -> Format:
    if found := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", type):
        return decimal_format(int(found[1]), int(found[2]))
    return next((format for types, format in _FORMATS.items() if re.fullmatch(types, type)), LONG_TEXT)


def _measured(columns: list[Column], path: str, workspace: Workspace) -> list[Column]:
    """The columns, in which each that the query has worked out gets a format that shows all of it."""
    measures = {}
    for index, column in enumerate(columns):
        name = column_name(index)
        if column.format is FLOAT:
            decimals = decimals_in(f"printf('%.15g', {name})", significant=False)
            measures[index] = f"[max(length(printf('%.0f', {name}))), max({decimals})]"
        elif column.format is LONG_TEXT:
            measures[index] = f"[max(length({name})), 0]"
    if not measures:
        return columns
    (sizes,) = execute(workspace, f"SELECT {', '.join(measures.values())} FROM {read_parquet(path)}").fetchall()
    for index, (length, decimals) in zip(measures, sizes, strict=True):
        width = min(max(length or 0, LONG_TEXT.width), MAXIMUM_TEXT_WIDTH)
        is_text = columns[index].format is LONG_TEXT
        format = text_format(width, varying=True) if is_text else float_format(length or 0, decimals or 0)
        columns[index] = structs.replace(columns[index], format=format)
    return columns
