"""Divides a large text file into blocks of whole records, for threads to work on."""

import codecs
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple, TypeVar

from agentsrv.data.connectors.text.records import LONGEST_RECORD, UTF_8

Answer = TypeVar("Answer")

_BLOCK = 5 << 20
"""DuckDB stores small batches twice, since it has to merge them into row groups."""


class Irregular(ValueError):
    """A block cannot be read in the way that was tried. Arrow's own refusals are ValueErrors too."""


class Block(NamedTuple):
    """Its text is UTF-8. A line end comes first, or Arrow would drop a U+FEFF there, and the last line has none."""

    content: bytes
    end: int
    """Where its last whole record ends."""
    is_last: bool
    is_ascii: bool = False

    @property
    def lines(self) -> memoryview:
        return memoryview(self.content)[: self.end]

    def holds(self, text: str) -> bool:
        return self.content.find(text.encode(), 0, self.end) >= 0

    def as_utf_8(self, encoding: str) -> "Block":
        """Fails on bytes that the encoding lacks, and on a line that may be too long."""
        content, end, half = self.content, self.end, LONGEST_RECORD // 2
        refuse_if(any(content.find(b"\n", start, start + half) < 0 for start in range(0, end - half, half)))
        if content.isascii():
            return self._replace(is_ascii=True)
        text = codecs.decode(self.lines, encoding)
        return self if encoding == UTF_8 else Block(recoded := text.encode(), len(recoded), self.is_last)


def refuse_if(is_irregular: bool) -> None:
    if is_irregular:
        raise Irregular


def blocks_of(path: str, first_line: int, encoding: str, quote: str, size: int = 0) -> Generator[Block, None, None]:
    """The blocks from that line on, still in the file's encoding."""
    size = min(size or _BLOCK, _BLOCK)
    with open(path, encoding="latin-1", newline="") as lines:
        start = sum(map(len, islice(lines, first_line - 1)))
    with open(path, "rb") as file:
        marked = encoding == UTF_8 and file.read(3) == codecs.BOM_UTF8
        file.seek(start or 3 * marked)
        content = b"\n" + file.read(size - 1)
        while len(content) == size:
            end = _last_line_end(content, quote.encode(encoding.removesuffix("-sig")))
            refuse_if(end < 1)
            yield Block(content, end, is_last=False)
            file.seek(end - size, os.SEEK_CUR)
            content = file.read(size)
        yield Block(content, len(content), is_last=True)


def worked_on(blocks: Iterator[Block], work: Callable[[Block], Answer], threads: int) -> Generator[Answer, None, None]:
    """The answer for each block, in order. Each thread is at most one block ahead."""
    ahead: deque[Future[Answer]] = deque()
    with ThreadPoolExecutor(threads, "blocks") as pool:
        for block in blocks:
            ahead.append(pool.submit(work, block))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def _last_line_end(content: bytes, quote: bytes) -> int:
    """Outside quotes, if they come in pairs. Where a stray one misleads, the block ends in an open quote and fails."""
    last = end = content.rfind(b"\n")
    nearest = content.rfind(quote, 0, end) if quote else -1
    # One that follows a letter or a digit opens nothing. That mostly spares the count, during which no thread runs.
    if nearest > 0 and not content[nearest - 1 : nearest].isalnum() and content.count(quote, 0, end) % 2:
        while (opening := content.rfind(quote, 0, end)) > 0:
            after, end = end, content.rfind(b"\n", 0, opening)
            if content.count(quote, end, after) % 2:
                return end or last
    return last
