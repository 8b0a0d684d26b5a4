"""Cuts a large text file into blocks of whole records, for threads to work on."""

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
TRIAL_BYTES = 1 << 17
"""A block of this size shows quickly whether a file is worth the attempt."""


class Unusual(ValueError):
    """The block needs a closer look. Arrow's own refusals are ValueErrors too."""


class Block(NamedTuple):
    """A line end comes first, or Arrow would drop a U+FEFF there."""

    content: bytes
    end: int
    """Where its last whole record ends."""
    has_quotes: bool

    def as_utf_8(self, encoding: str) -> memoryview:
        """The whole records. Fails on bytes that the encoding lacks, and on a line that may be too long."""
        content, end, half = self.content, self.end, LONGEST_RECORD // 2
        if any(content.find(b"\n", start, start + half) < 0 for start in range(0, end - half, half)):
            raise Unusual
        lines = memoryview(content)[:end]
        if content.isascii():
            return lines
        text = codecs.decode(lines, encoding)
        return lines if encoding == UTF_8 else memoryview(text.encode())


def blocks_of(path: str, first_line: int, encoding: str, quote: str, size: int = 0) -> Generator[Block, None, None]:
    size = min(size or _BLOCK, _BLOCK)
    with open(path, encoding="latin-1", newline="") as lines:
        start = sum(map(len, islice(lines, first_line - 1)))
    with open(path, "rb") as file:
        marked = encoding == UTF_8 and file.read(3) == codecs.BOM_UTF8
        file.seek(start or 3 * marked)
        content = b"\n" + file.read(size - 1)
        while True:
            has_quotes = bool(quote) and quote.encode() in content
            if len(content) < size:
                yield Block(content, len(content), has_quotes)
                return
            end = _last_line_end(content, quote.encode()) if has_quotes else content.rfind(b"\n")
            if end < 1:
                raise Unusual
            yield Block(content, end, has_quotes)
            file.seek(end - size, os.SEEK_CUR)
            content = file.read(size)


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
    """Outside quotes, if they come in pairs. Where a stray one misleads, the block's reader must find out."""
    last = end = content.rfind(b"\n")
    if content.count(quote, 0, end) % 2:
        while (opening := content.rfind(quote, 0, end)) > 0:
            after, end = end, content.rfind(b"\n", 0, opening)
            if content.count(quote, end, after) % 2:
                return end or last
    return last
