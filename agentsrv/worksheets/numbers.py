"""Spells a worksheet's numbers with the fifteen digits that Excel keeps. fastexcel rounds them to nine decimals."""

from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastexcel import ExcelSheet

_DIGITS = 15


def respell_numbers(columns: list[list[str]], load: Callable[..., "ExcelSheet"]) -> None:
    """Nine decimals are too few for 0.0123456789, and so many for 41800000.01 that they show its binary error."""

    @cache
    def numbers_only() -> list[list[bool | None]]:
        """Text that looks like a number is given as a float too, but not as a truth value."""
        truths = load(dtypes="boolean").to_arrow()
        return [column.to_pylist() for column in truths.columns]

    numbers = load(dtypes="float").to_arrow()
    for position, (column, floats) in enumerate(zip(columns, numbers.columns, strict=True)):
        for row, (text, number) in enumerate(zip(column, floats.to_pylist(), strict=True)):
            if number is None or number != number or text in ("true", "false"):
                continue
            if float(text) != number or (len(text) > _DIGITS and numbers_only()[position][row] is not None):
                column[row] = _spelt(number)


def _spelt(number: float) -> str:
    """A whole number may be a key that another program wrote, so it keeps every digit that tells it from others."""
    return str(int(Decimal(repr(number)))) if number.is_integer() else f"{number:.{_DIGITS}g}"
