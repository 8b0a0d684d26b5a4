"""Converts between data frames and Arrow tables, for Python steps and for the client."""

import sys
from importlib import import_module
from typing import Any

from fexlang.errors import Code, FexError

LIBRARIES = ("pandas", "polars")


def as_data_frame(table: Any, library: str) -> Any:
    if library not in LIBRARIES:
        raise FexError(Code.BAD_PARAMETER, f"a data frame's library must be 'pandas' or 'polars', not {library!r}")
    try:
        module = import_module(library)
    except ImportError:
        raise FexError(Code.NOT_SUPPORTED, f"a data frame needs {library}: pip install {library}") from None
    if library == "polars":
        return module.from_arrow(table)
    import pyarrow as pa

    frame = table.to_pandas()
    for index, column in enumerate(table.columns):
        if column.null_count and pa.types.is_integer(column.type):  # pandas would make floats, and lose digits
            nullable = module.api.types.pandas_dtype(str(column.type).replace("u", "U").replace("i", "I"))
            frame.isetitem(index, nullable.__from_arrow__(column))
    return frame


def for_arrow(rows: Any) -> Any:
    """Rearrange a pandas frame so that Arrow loses nothing of it. Anything else is returned as it is.

    Arrow would drop a named index that counts evenly, and give a period such as 2026-01 as the number 672.
    """
    pandas = sys.modules.get("pandas")
    if not (pandas and isinstance(rows, pandas.DataFrame)):
        return rows
    named = [name for name in rows.index.names if name is not None and name not in rows.columns]
    frame = (rows.reset_index(named) if named else rows).reset_index(drop=True)
    return frame.astype({name: "string" for name, kind in frame.dtypes.items() if isinstance(kind, pandas.PeriodDtype)})
