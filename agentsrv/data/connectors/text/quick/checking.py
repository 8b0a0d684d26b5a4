"""Decodes a table of items in SQL, and gives up at a bad value."""

from collections.abc import Collection, Iterable, Sequence

from agentsrv.data.connectors.text.decoding import Decoder


def checked_rows(
    table: str,
    decoders: Iterable[Decoder],
    checked: Iterable[Decoder],
    faults: Sequence[str],
    cast: Collection[int] = (),
) -> str:
    """What a SELECT of the `decoded` values has after FROM. It fails on a bad value of the `checked`, or on a fault.

    The items at the positions `cast` are values already.
    """
    values = [f"{each.item if each.position in cast else each.value()} AS {each.item}_value" for each in decoders]
    rows = f"(SELECT {', '.join(['*', *values])} FROM {table})"
    bad = [f"{each.item}_value IS NULL AND {each.is_bad()}" for each in checked if each.position not in cast]
    if not (tests := [*bad, *faults]):
        return rows
    check = f"CASE {' '.join(f'''WHEN {test} THEN error('irregular')''' for test in tests)} ELSE true END"
    # DuckDB would apply the request's own tests before the check, but it moves none past a sample.
    return f"(SELECT * FROM {rows} WHERE {check}) USING SAMPLE 100 PERCENT (system)"


def decoded(decoder: Decoder) -> str:
    return decoder.finished(f"{decoder.item}_value")
