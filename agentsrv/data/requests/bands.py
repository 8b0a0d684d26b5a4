"""IN-GROUPS-OF and IN-RANGES-OF: sorts a number by the band of equal width that it is in."""

from decimal import Decimal

from msgspec import structs

from agentsrv.data.core.sql_trees import Sql, sql
from agentsrv.data.core.types import Settings, Typed, cast
from agentsrv.data.expressions.display import displayed
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.plan import Key, Plan
from agentsrv.data.requests.query_builder import fresh_name
from agentsrv.data.requests.widening import resized
from fexlang.errors import Code, FexError
from fexlang.formats import Format, Kind, parse_format, text_format
from fexlang.requests.syntax import Bands

_OPEN_END = " and over"


def band_start(value: Typed, bands: Bands) -> Typed:
    size = Decimal(bands.size)
    if not value.format.numeric or size <= 0:
        message = f"{bands.word} needs a numeric field and a size above 0{value.format.explained()}"
        raise FexError(Code.BAD_REQUEST, message, offset=bands.offset)
    format = value.format
    if size % 1 and format.kind is not Kind.FLOAT:
        decimals = max(len(bands.size.partition(".")[2]), format.decimals)
        format = resized(parse_format("P1"), format.width + decimals + 1, decimals)
    # The remainder is exact for decimals, where a division would not be.
    start = sql(":value - ((:value % :size) + :size) % :size", value=value.sql, size=size)
    if format.kind is Kind.FLOAT:
        start = sql("floor(round(:value / :size, 9)) * :size", value=value.sql, size=size)
    if bands.top is not None:
        template = "CASE WHEN :value >= :top THEN :top ELSE :start END"
        start = sql(template, value=value.sql, start=start, top=Decimal(bands.top))
    return Typed(cast(start, format), format, value.missing)


def with_range(key: Key, shown: Field, plan: Plan) -> Field:
    """The column that shows a sort field. Under IN-RANGES-OF, that is text with both ends of the band."""
    bands = key.sort.bands
    if bands is None or not bands.shows_end:
        return shown
    format = text_format(2 * _with_room(shown.format, bands).display_width + len(_OPEN_END), varying=True)
    field = structs.replace(shown, format=format, column=fresh_name("value"))
    return plan.formulas.add(field, range_text(shown.typed, bands, plan.context.setting))


def range_text(start: Typed, bands: Bands, settings: Settings) -> Sql:
    """A band from its start to the last value before the next, as the start's format shows them."""
    format = _with_room(start.format, bands)
    unit = Decimal(1).scaleb(-format.decimals)
    last = sql(":start + :span", start=start.sql, span=max(Decimal(bands.size) - unit, Decimal(0)))
    if bands.top is not None:
        last = sql("least(:last, :below_top)", last=last, below_top=Decimal(bands.top) - unit)
    low, high = (
        displayed(Typed(cast(each, format), format, start.missing), settings) for each in (start.sql.copy(), last)
    )
    end = sql("' - ' || trim(:high)", high=high)
    if bands.top is not None:
        template = "CASE WHEN :start >= :top THEN :open ELSE :end END"
        end = sql(template, start=start.sql, top=Decimal(bands.top), open=_OPEN_END, end=end)
    return sql("trim(:low) || :end", low=low, end=end)


def _with_room(format: Format, bands: Bands) -> Format:
    """A format for a band's ends, which may have more digits than any value in it."""
    return format if set(format.options) & set("LN") else resized(format, format.width + len(bands.size) + 1)
