"""Passes one pattern over a large file, which is several times quicker than cutting it into items.

The pattern says what the records seen so far are like. Some of the lines that it does not match are then seen too, and
the pattern grows. If in the end it has matched every line, those few records stand for the whole file.
"""

from collections.abc import Callable, Sequence
from contextlib import closing

from pyarrow import compute

from agentsrv.data.connectors.text.arrow_values import any_true, as_one_text, refuse_if
from agentsrv.data.connectors.text.blocks import TRIAL_BYTES, Block, blocks_of, worked_on
from agentsrv.data.connectors.text.datafile import DataFile, irregular
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.records import UTF_8, Record
from agentsrv.data.core.duckdb_session import QueryError, execute, threads
from agentsrv.data.core.waiting import cancellable
from agentsrv.data.core.workspace import Workspace

_MOST_GROWTHS = 60
_LINES_AT_EACH_END = 20


def sift(
    file: DataFile, sample: Sequence[Record], pattern_of: Callable[[Sequence[Record]], str], workspace: Workspace
) -> list[Record] | None:
    """The records that stand for the file, which DuckDB can then read. None if it has others, however regular."""
    layout, path = file.layout, file.version.path
    assert isinstance(layout, Delimited | Json)
    line = 1 + (layout.skip + layout.header if isinstance(layout, Delimited) else 0)
    try:
        with closing(blocks_of(path, line, UTF_8, "", TRIAL_BYTES)) as blocks:
            start = next(blocks)
        sieve = _Sieve(layout, list(sample), pattern_of, crlf=b"\r" in start.content)
        sieve.take_in(sieve.misfits_in(start))
        blocks = blocks_of(path, line, UTF_8, "")
        answers = worked_on(blocks, sieve.misfits_in, threads(workspace))
        with closing(blocks), closing(answers), cancellable(workspace) as check_cancel:
            for lines in answers:
                check_cancel()
                sieve.take_in(lines)
    except ValueError:
        return None
    return sieve.seen if _opens(file, workspace) else None


class _Sieve:
    """As in a block, each line has the end of the one before it in front."""

    def __init__(
        self, layout: Delimited | Json, seen: list[Record], pattern_of: Callable[[Sequence[Record]], str], *, crlf: bool
    ) -> None:
        self._layout, self._pattern_of, self.seen = layout, pattern_of, seen
        self._return = "\r" * crlf
        self._pattern, self._growths = pattern_of(seen), 0

    def misfits_in(self, block: Block) -> bytes:
        lines = block.as_utf_8(UTF_8)
        is_last = block.end == len(block.content)
        return self._misfits(bytes(lines) + self._return.encode() if is_last else lines)

    def _misfits(self, lines: bytes | memoryview) -> bytes:
        text, line = as_one_text(lines), rf"(?m:\n(?:{self._pattern})?{self._return}$)"
        if any_true(compute.match_substring_regex(text, rf"\A{line}*\z")):
            return b""
        left: bytes = compute.replace_substring_regex(text, f"{line}+", "")[0].as_buffer().to_pybytes()
        return left

    def take_in(self, lines: bytes) -> None:
        """Grow until all of them match. The last are seen too, since values often rise through a file."""
        while lines and (lines := self._misfits(lines)):
            first = lines.split(b"\n", _LINES_AT_EACH_END + 1)[1 : _LINES_AT_EACH_END + 1]
            chosen = dict.fromkeys([*first, *lines.rsplit(b"\n", _LINES_AT_EACH_END)[1:]])
            records = list(self._layout.split(enumerate(map(bytes.decode, chosen))))
            self._growths += 1
            refuse_if(self._growths > _MOST_GROWTHS or any(record.fault for record in records))
            refuse_if(any(len(record.items) != self._layout.count for record in records))
            self.seen += records
            self._pattern = self._pattern_of(self.seen)
            refuse_if(bool(self._misfits(b"\n" + b"\n".join(chosen))))


def _opens(file: DataFile, workspace: Workspace) -> bool:
    """What stands above the first record has not been looked at."""
    layout = file.layout.as_flat() if isinstance(file.layout, Json) else file.layout
    table = layout.table(file.version.path, ["VARCHAR"] * layout.count)
    try:
        return bool(table and execute(workspace, f"SELECT t0 FROM {table} LIMIT 1").fetchall())
    except QueryError as error:
        if not irregular(error):
            raise
        return False
