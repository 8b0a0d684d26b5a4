"""Writes a query's rows to a Parquet file while another statement reads them. They are worked out only once."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import pyarrow as pa
from pyarrow import parquet

from agentsrv.data.core.duckdb_session import arrow_batches, own_cursor, register_arrow
from agentsrv.data.core.workspace import Workspace
from agentsrv.project.files import file_error

_VALUES_IN_A_BATCH, _LEAST_ROWS = 1 << 18, 2048


@contextmanager
def teed(query: str, width: int, path: str, workspace: Workspace) -> Iterator[str]:
    """Give SQL for a table of the rows, which one statement within the block must read to its end.

    `width` is their number of columns. The query keeps this thread's cursor busy, so the block has its own.
    """
    with closing(_Tee(query, width, path, workspace)) as tee, own_cursor(workspace):
        try:
            yield register_arrow(workspace, tee)
        except Exception:
            if tee.failure:
                raise tee.failure from None
            raise


class _Tee:
    def __init__(self, query: str, width: int, path: str, workspace: Workspace) -> None:
        self.failure: Exception | None = None
        """The query's or the file's. Its reader would pass on only the words."""
        self._schema, batches = arrow_batches(workspace, query, max(_VALUES_IN_A_BATCH // width, _LEAST_ROWS))
        self._shown = workspace.project.relative(path)
        self._batches = self._written(batches, path)

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches).__arrow_c_stream__()

    def close(self) -> None:
        self._batches.close()

    def _written(self, batches: Iterator[pa.RecordBatch], path: str) -> Generator[pa.RecordBatch, None, None]:
        try:
            # The file is seldom read. Dictionaries and statistics would double the time to write it.
            with parquet.ParquetWriter(path, self._schema, use_dictionary=False, write_statistics=False) as file:
                for batch in batches:
                    file.write_batch(batch)
                    yield batch
        except Exception as error:
            self.failure = file_error("write", self._shown, error) if isinstance(error, OSError) else error
            raise
