"""IN-GROUPS-OF n TILES: deals the records into numbered groups of equal size, in the order of a sort field."""

from agentsrv.data.core.sql_trees import sql
from agentsrv.data.expressions.comparison import require_order
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.operands import RANK, Level
from agentsrv.data.requests.plan import Key, Output, Plan, Role, TileColumns, grouping_of
from agentsrv.data.requests.query_builder import Ordering, Rows, column, fresh_name, row_number, window
from fexlang.errors import Code, FexError
from fexlang.nodes import Name

# The first `:total % :count` tiles hold one record more than the others, as with SQL's NTILE.
_SIZE, _LARGER = "(:total // :count)", "(:total % :count)"
_TILE = f"""
    CAST(least(:count, 1 + CASE
        WHEN :before < {_LARGER} * ({_SIZE} + 1) THEN :before // ({_SIZE} + 1)
        ELSE coalesce((:before - {_LARGER}) // nullif({_SIZE}, 0), :before)
    END) AS BIGINT)"""


def plan_tiles(key: Key, plan: Plan) -> list[Output]:
    """Plan the tiles of the sort key that was added last, and give the columns that follow its own."""
    tiles = key.sort.tiles
    if tiles is None:
        return []
    if not key.field.format.numeric:
        message = f"TILES needs a numeric field{key.field.format.explained()}"
        raise FexError(Code.BAD_REQUEST, message, offset=tiles.offset)
    require_order(key.field.format, tiles.offset)
    records = Level(plan, "COUNT", plan.keys, []).output_of(plan.records.field(key.sort.item), Name(key.field.name))
    names = TileColumns(key, tiles, records.field.column, fresh_name("tile"), fresh_name("rank"))
    plan.tiles.append(names)
    depth = len(plan.keys)
    return [
        Output(Field("TILE", RANK, names.tile, inferred=True), Role.KEY, tiles.title, depth=depth),
        Output(Field("RANK", RANK, names.rank, inferred=True), Role.WORK, depth=depth),
    ]


def with_tiles(lines: Rows, names: TileColumns, plan: Plan) -> Rows:
    """Add each line's tile, and drop the lines beyond the limits. Equal values go in the tile of the first of them."""
    key, tiles = names.key, names.tiles
    outer = grouping_of(plan.keys[: plan.keys.index(key)])
    share, before, total = fresh_name("share"), fresh_name("before"), fresh_name("total")
    # A value may have several lines, and each has the count of all its records.
    first = row_number([*outer, key.field.column])
    lines = lines.adding(
        {share: sql("CASE WHEN :first = 1 THEN :records ELSE 0 END", first=first, records=column(names.records))}
    )
    added = sql("sum(:share)", share=column(share))
    so_far = window(added.copy(), outer, [key.ordering])
    lines = lines.adding(
        {before: sql(":so_far - :own", so_far=so_far, own=column(names.records)), total: window(added, outer)}
    )
    lines = lines.adding({names.tile: sql(_TILE, before=column(before), total=column(total), count=tiles.count)})
    lines = lines.adding({names.rank: window(sql("dense_rank()"), outer, [Ordering(names.tile)])})
    limits = ((names.tile, tiles.top), (names.rank, tiles.limit))
    return lines.where([sql(":place <= :most", place=column(name), most=most) for name, most in limits if most])
