"""Makes a data frame of an Arrow table, for Python steps and for the client."""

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
