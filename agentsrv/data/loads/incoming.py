"""The rows that are to be loaded, with the counts and the reasons of those that are rejected."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import structs

from agentsrv.data.connectors.holds import hold_query
from agentsrv.data.core.duckdb_session import execute, literal, shortened_sql, sql_of
from agentsrv.data.core.read_retries import REJECT_COLUMNS, refuse_changed_sources
from agentsrv.data.core.relation import Column, Relation, column_name, select_list
from agentsrv.data.expressions.display import portable
from agentsrv.data.loads.plan import Check, case, with_steps
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.query_builder import fresh_name
from fexlang.errors import Code, FexError

_QUOTED_FIELDS = 8


def store(query: str, context: Context) -> tuple[str, int]:
    """A temporary table of the query's rows, in their order, and their number."""
    name = fresh_name("load")
    count = execute(context.workspace, f"CREATE TEMP TABLE {name} AS {query}").value()
    context.tables.append(name)
    return name, count


def first_failed(checks: Sequence[Check]) -> str:
    """SQL for the index of the first check that a row fails; NULL if it passes all."""
    return case([(check.fails, str(index)) for index, check in enumerate(checks)], "CAST(NULL AS INTEGER)")


def fields_of(columns: Sequence[Column]) -> list[Field]:
    return [
        Field(each.name, each.format, column_name(index), each.missing, alias=each.alias, qualifiers=("SRC",))
        for index, each in enumerate(columns)
    ]


class Incoming:
    def __init__(self, relation: Relation, context: Context, *, sorted_by: Sequence[int] | None = None) -> None:
        self.context = context
        self.fields = fields_of(relation.columns)
        self.rows = f"({sql_of(relation.query)})"
        """What follows FROM. Once staged, each row has its `position`, from 1."""
        self.staged = False
        self.sorted_by = sorted_by
        """If the source gives its rows no order, the fields by which the request does."""
        self.count = 0
        self.left_out: Counter[str] = Counter()
        self.rejections: list[str] = []
        """Tables of the rows left out, with their `position`, `counter`, `reason` and `text`."""
        self.lineage = context.workspace.lineage.copy()
        """The lineage as it is before the load itself reads its target."""
        self._reading = context.workspace.reading
        self._bad = 0
        self._rejected_columns = (*(structs.replace(each, missing=True) for each in relation.columns), *REJECT_COLUMNS)
        self._reading.rejected_columns = self._rejected_columns

    @cached_property
    def text(self) -> str:
        """SQL for a row as one line."""
        values = [f"coalesce({sql_of(portable(field.typed))}, '')" for field in self.fields]
        return f"concat_ws(',', {', '.join(values)})"

    @property
    def unreadable(self) -> int:
        return self._reading.rejected

    @property
    def may_stream(self) -> bool:
        """Whether the first bad row ends the load, so that no row has to be kept."""
        return not self._reading.allows_bad_records

    def stage(self, first: int = 0, last: int = 0) -> None:
        """Read the source, or only its rows from the `first` to the `last`."""
        skipped = max(first - 1, 0)
        part = (f" LIMIT {max(last - skipped, 0)}" if last else "") + (f" OFFSET {skipped}" if skipped else "")
        table, self.count = store(f"FROM {self.rows}{part}", self.context)
        self.rows, self.staged = f"(SELECT *, rowid + {skipped + 1} AS position FROM {table})", True
        self.read_to_end()

    def read_to_end(self) -> None:
        """Note that the source is read. Something may now be committed, so a failure must not lead to a second try."""
        refuse_changed_sources(self.context.workspace)
        self._reading.is_unchecked = False

    def extend(self, steps: Mapping[str, str]) -> None:
        """Add columns, each worked out once."""
        if steps:
            self.rows = store(f"FROM {with_steps(self.rows, steps)}", self.context)[0]

    def screen(self, checks: Sequence[Check]) -> None:
        """Leave out the rows that fail a check."""
        if not checks:
            return
        if not self.staged:
            opening = literal(f"(FOC{Code.LOAD_REFUSED.value}) a row is bad: ")
            judged = with_steps(self.rows, {"why": case([(each.fails, each.reason) for each in checks])})
            passes = case([("why IS NULL", "true")], f"error(concat({opening}, why, {self._quoted}))")
            self.rows = f"(FROM {judged} WHERE {passes})"
        elif self.reject(with_steps(self.rows, {"fault": first_failed(checks)}), checks):
            self.rows = f"(FROM {self.rows} WHERE {first_failed(checks)} IS NULL)"

    def reject(self, rows: str, checks: Sequence[Check]) -> int:
        """Take note of the rows whose `fault` is one of the checks, and fail if too many are bad."""
        workspace, reading = self.context.workspace, self._reading
        if not execute(workspace, f"SELECT 1 FROM {rows} WHERE fault IS NOT NULL LIMIT 1").fetchall():
            return 0
        reason = case([(f"fault = {index}", check.reason) for index, check in enumerate(checks)])
        counter = case([(f"fault = {index}", literal(check.counter)) for index, check in enumerate(checks)])
        columns = [field.column for field in self.fields]
        table, count = store(
            f"SELECT {', '.join(columns)}, position, fault, {counter} AS counter, {reason} AS reason, "
            f"{self.text} AS text FROM {rows} WHERE fault IS NOT NULL ORDER BY position",
            self.context,
        )
        self.add_rejections(table)
        reading.left_out += count
        first_reason = f"arg_min(concat(reason, {self._quoted}), position)"
        summary = f"SELECT fault, count(*), min(position) AS first, {first_reason} FROM {table} GROUP BY fault"
        faults = execute(workspace, f"{summary} ORDER BY first").fetchall()
        for fault, number, _, _ in faults:
            self.left_out[checks[fault].counter] += number
            self._bad += number if checks[fault].bad else 0
        if self._bad + self.unreadable > reading.error_limit:
            position, why = next(each[2:] for each in faults if checks[each[0]].bad)
            over = f"there are more than {reading.error_limit} bad rows, which is the ERROR LIMIT; "
            raise FexError(Code.LOAD_REFUSED, f"{over if reading.error_limit else ''}row {position} is bad: {why}")
        return count

    def add_rejections(self, table: str) -> None:
        self.rejections.append(table)
        if self._reading.rejects:
            columns = [*(field.column for field in self.fields), "reason", "position", "text"]
            query = f"SELECT {select_list(range(len(columns)), columns)} FROM {table}"
            self._reading.rejected_records.append(hold_query(self._rejected_columns, query, self.context.workspace))

    @property
    def _quoted(self) -> str:
        """SQL for the start of a row, in a message."""
        values = ", ',', ".join(field.column for field in self.fields[:_QUOTED_FIELDS])
        start = shortened_sql(f"concat({values})", 120)
        return f"concat(' (', translate({start}, chr(10) || chr(13), '  '), ')')"
