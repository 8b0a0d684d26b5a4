"""Converts a BY or ACROSS phrase, with the options that change what it groups and keeps."""

from typing import Any

from fexlang.errors import Code, FexError
from fexlang.parsing import kind_of, offset_of, unquote
from fexlang.requests.layout import title_of
from fexlang.requests.syntax import Bands, Item, ListedValue, Sort, Tiles

MAXIMUM_TILES = 32767


def sort_of(node: Any, item: Item) -> Sort:
    key = node.key
    bands = _option(node, "Bands")
    total = key.total or key.also_total or item.assignment is not None
    if total and bands:
        message = f"{bands.word.upper()} is not supported with BY TOTAL"
        raise FexError(Code.NOT_SUPPORTED, message, offset=offset_of(bands))
    limit = int(key.limit[:18]) if key.limit else None
    tiles = _tiles(node, limit, total=total)
    return Sort(
        item,
        descending=(key.direction or "").upper() in ("HIGHEST", "TOP"),
        limit=None if tiles else limit,
        total=total,
        rank_title=(title_of(node.rank_title) or "") if getattr(node, "ranked", False) else None,
        bands=bands and Bands(bands.word.upper(), bands.size, bands.top, offset=offset_of(bands)),
        tiles=tiles,
        listed=_listed(node),
        others=_others(node),
        offset=offset_of(node),
    )


def misplaced(message: str, node: Any) -> FexError:
    return FexError(Code.BAD_REQUEST, message, offset=offset_of(node))


def _option(sort: Any, kind: str) -> Any:
    return next((option for option in sort.key.options if kind_of(option) == kind), None)


def _tiles(sort: Any, limit: int | None, *, total: bool) -> Tiles | None:
    option = _option(sort, "Tiles")
    if option is None:
        return None
    has_other_groups = any(_option(sort, kind) for kind in ("Bands", "Listed", "Others"))
    if kind_of(sort) == "Across" or total or sort.ranked or has_other_groups:
        raise misplaced("TILES cannot be used with ACROSS, BY TOTAL, RANKED, ROWS, PLUS OTHERS or other groups", option)
    count, top = (int(min(float(text), MAXIMUM_TILES + 1)) if text else None for text in (option.count, option.top))
    if not count or count > MAXIMUM_TILES or 0 in (top, limit):
        raise misplaced(f"there may be 1 to {MAXIMUM_TILES:,} TILES, and a limit must keep at least one", option)
    return Tiles(count, top, limit, title_of(option.title), offset=offset_of(option))


def _listed(sort: Any) -> tuple[ListedValue, ...]:
    option = _option(sort, "Listed")
    if option is None:
        return ()
    if (option.word.upper() == "COLUMNS") != (kind_of(sort) == "Across"):
        raise misplaced("ROWS goes with BY, and COLUMNS with ACROSS", option)
    values = [ListedValue(unquote(each.text), title_of(each.title), offset=offset_of(each)) for each in option.values]
    if len({value.text for value in values}) < len(values):
        raise misplaced(f"{option.word.upper()} has a value twice", option)
    return tuple(values)


def _others(sort: Any) -> str | None:
    option = _option(sort, "Others")
    if option is None:
        return None
    if kind_of(sort) == "Across" or not int((sort.key.limit or "0")[:18]):
        raise misplaced("PLUS OTHERS follows BY HIGHEST n or BY LOWEST n", option)
    return "OTHERS" if option.title is None else title_of(option.title)
