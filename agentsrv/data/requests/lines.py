"""Builds the query for a plan's lines: reads, summarises, ranks, computes, tests, sorts and totals."""

from functools import reduce

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import Typed, cast
from agentsrv.data.core.wider_formats import wider_format
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.requests.across import spread
from agentsrv.data.requests.blending import blended, uses_several_facts
from agentsrv.data.requests.derivation import derive
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.listed_values import with_listed_values
from agentsrv.data.requests.plan import Key, Lines, Output, Plan, Role, grouping_of
from agentsrv.data.requests.query_builder import Ordering, Rows, column, columns_in, fresh_name, row_number, window
from agentsrv.data.requests.summaries import ORDERED_FUNCTIONS, RECORDS, read_and_summarise
from agentsrv.data.requests.tiles import with_tiles
from agentsrv.data.requests.widening import resized
from fexlang.errors import Code, FexError


def make_lines(plan: Plan, *, numbered: bool = False, counted: bool = True, keeps_others: bool = False) -> Lines:
    """Build the query. With `numbered` the rows have an order even where they would stay in it by themselves.

    Unless they are to be `counted`, no record is read yet. A line of sums then has their number in `RECORDS`.
    With `keeps_others`, the caller sums the lines beyond the limit of a PLUS OTHERS.
    """
    if not keeps_others and (key := next((key for key in plan.keys if key.sort.others is not None), None)):
        raise FexError(Code.NOT_SUPPORTED, "PLUS OTHERS is only for a report", offset=key.sort.offset)
    tests = plan.grouped_tests + plan.total_tests
    wanted = {output.field.column for output in plan.outputs} | {key.field.column for key in plan.keys} | plan.extras
    wanted |= {each.records for each in plan.tiles}
    wanted = plan.row_formulas.closure(wanted) - plan.row_formulas.formulas.keys()
    needed = plan.formulas.closure(wanted.union(*map(columns_in, tests), (each.column for each in plan.ranks.values())))
    numbered = _needs_read_order(plan, needed) or (numbered and plan.detail)
    rows = blended(plan) if uses_several_facts(plan) else read_and_summarise(plan, numbered=numbered)
    rows, count = _counted(rows, plan, needed) if counted else (rows, None)
    rows = with_listed_values(rows, plan)

    read_order = rows.order
    grouping_keys = [key for key in plan.keys if not key.sort.total]
    rows = rows.ordered([*(key.ordering for key in grouping_keys + plan.across), *read_order])
    for tiles in plan.tiles:
        rows = with_tiles(rows, tiles, plan)
    rows = _ranked(_ranked(rows, plan.keys, plan), plan.across, plan)
    rows = _with_prefixed_ranks(rows, grouping_keys, plan)
    rows = _tested(rows, plan.grouped_tests, plan)
    rows = _tested(derive(rows, needed, plan.formulas), plan.total_tests, plan)
    rows = _ranked(rows, plan.keys, plan, by_total=True)
    rows = rows.ordered([*(key.ordering for key in plan.keys), *read_order])
    if plan.detail and plan.across and plan.context.setting("ACROSSPRT") == "COMPRESS":
        rows = _compressed(rows, plan)
    if plan.counter:
        rows = rows.adding({plan.counter: row_number(plan.counted_within, rows.order)})
    lines = Lines(rows, tuple(plan.outputs), count)
    return _with_row_totals(spread(lines, plan) if plan.across else lines, plan)


def _needs_read_order(plan: Plan, needed: set[str]) -> bool:
    """Whether the result depends on the records' order. Numbering them can double the cost of a request."""
    if any(measure.function in ORDERED_FUNCTIONS for measure in plan.measures) or any(key.run for key in plan.keys):
        return True
    ties_differ = plan.keys and not plan.read.keys() <= {key.field.column for key in plan.keys}
    windows = plan.counter or plan.ranks or needed & plan.formulas.of_other_rows
    return plan.detail and bool(ties_differ or windows or plan.measures or plan.across)


def _counted(rows: Rows, plan: Plan, needed: set[str]) -> tuple[Rows, int | None]:
    """Count the records if lines differ from them in number. The lines are then stored, to be read only once."""
    if plan.detail and not (plan.drops_lines or plan.across or any(key.listed for key in plan.keys)):
        return rows, None
    first = plan.keys[0] if plan.keys else None
    if plan.detail and rows.starts_in_database and first and first.sort.limit and not first.sort.total:
        # The database then sends only the highest or lowest. They are ranked again as all lines are.
        ranked = _ranked(rows.adding({RECORDS: window(sql("count(*)"))}), [first], plan)
        rows, _ = plan.context.store(ranked, rows.columns & {*needed, *plan.grouping} | {RECORDS})
        return rows, plan.context.summary(rows, [sql("coalesce(max(:records), 0)", records=column(RECORDS))])[0]
    rows, count = plan.context.store(rows, rows.columns & {*needed, *plan.grouping, RECORDS})
    if not plan.detail:
        (count,) = plan.context.summary(rows, [sql("coalesce(sum(:records), 0)", records=column(RECORDS))])
    return rows, count


def _ranked(rows: Rows, keys: list[Key], plan: Plan, *, by_total: bool = False) -> Rows:
    """Add the ranks of the grouping keys, or else of the BY TOTAL ones, and drop the lines beyond their limits."""
    for position, key in enumerate(keys):
        if key.rank and key.sort.total == by_total:
            sparse = plan.context.setting("RANK") == "SPARSE"
            rank = window(sql("rank()" if sparse else "dense_rank()"), grouping_of(keys[:position]), [key.ordering])
            rows = rows.adding({key.rank: rank})
            if key.sort.limit is not None and key.sort.others is None:
                rows = rows.where([sql(":rank <= :limit", rank=column(key.rank), limit=key.sort.limit)])
    return rows


def _with_prefixed_ranks(rows: Rows, keys: list[Key], plan: Plan) -> Rows:
    """Add the RNK. columns. A sort field is ranked in its own order, within the sort fields before it.

    Any other ranks a group's lines or, if each group is one line, the groups in the next one out.
    """
    partition = grouping_of((keys if plan.detail else keys[:-1]) + plan.across)
    ranks = {}
    for name, field in plan.ranks.items():
        place = next((place for place, key in enumerate(keys) if key.field is field), None)
        if place is None:
            ranks[name] = window(sql("dense_rank()"), partition, [Ordering(field.column, missing_first=True)])
        else:
            ranks[name] = window(sql("dense_rank()"), grouping_of(keys[:place]), [keys[place].ordering])
    return derive(rows, [field.column for field in plan.ranks.values()], plan.formulas).adding(ranks)


def _compressed(rows: Rows, plan: Plan) -> Rows:
    """Order the records so that, in each group, the nth of every ACROSS value share a row."""
    if plan.counter:
        message = "ACROSSPRT = COMPRESS is not supported where the lines are numbered, as by LIST"
        raise FexError(Code.NOT_SUPPORTED, message, offset=plan.across[0].sort.offset)
    place, orderings = fresh_name("place"), [key.ordering for key in plan.keys]
    cell = dict.fromkeys([*(ordering.column for ordering in orderings), *plan.grouping])
    return rows.adding({place: row_number(cell, rows.order)}).ordered([*orderings, Ordering(place)])


def _tested(rows: Rows, tests: list[Sql], plan: Plan) -> Rows:
    return derive(rows, set().union(*map(columns_in, tests)), plan.formulas).where(tests)


def _with_row_totals(lines: Lines, plan: Plan) -> Lines:
    """Add ROW-TOTAL, the sum of each line's numbers.

    Under ACROSS, each field of the last verb has its own, which takes in the field at that place in each earlier verb.
    """
    item = plan.request.row_total
    if item is None:
        return lines
    amounts = list(filter(plan.adds_up, lines.outputs))
    cells = [output for output in amounts if output.across is not None]
    per_set = sum(cell.across == cells[0].across for cell in cells)
    groups = [cells[index::per_set] for index in range(per_set)] if cells else [amounts]
    for verb in range(len(plan.request.verbs) - 1) if cells and not plan.request.totals_only_cells else ():
        for group, earlier in zip(groups, (output for output in amounts if output.verb == verb), strict=False):
            group.append(earlier)
    values: dict[str, Sql] = {}
    outputs = list(lines.outputs)
    for group in filter(None, groups):
        widest = reduce(wider_format, [output.field.format for output in group])
        format = resized(widest, widest.width + len(str(len(group))))
        addends = [cast(output.field.typed.sql, format) for output in group]
        total = Typed(cast(sql("coalesce(list_sum([:addends]), 0)", addends=addends), format), format)
        total = convert(total, item.format, plan.context.setting, item.offset) if item.format else total
        title = f"TOTAL {group[0].field.name}" if per_set > 1 else ""
        field = Field("TOTAL", total.format, fresh_name("total"), inferred=item.format is None, title=title)
        values[field.column] = total.sql
        outputs.append(Output(field, Role.VALUE, item.title))
    return Lines(lines.rows.adding(values), tuple(outputs), lines.records)
