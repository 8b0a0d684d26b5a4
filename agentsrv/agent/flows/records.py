"""Cuts the bytes of a pipe at the ends of records."""

import re

# A quote opens an item only at the item's start. Anywhere else, as in 5" nail, it is a plain character.
_DELIMITED = rb'(?:[^"\n]++|(?<=[^\n,;|\t])"|"(?:[^"]++|"")*+")*+\n'
_LINE = rb"[^\n]*+\n"


class Records:
    def __init__(self, *, titled: bool, quoted: bool) -> None:
        record = _DELIMITED if quoted else _LINE
        self._one, self._many = re.compile(record), re.compile(rb"(?:%s)*+" % record)
        self._titles: bytes | None = None if titled else b""
        self._buffer = bytearray()
        self.whole = 0
        """How many bytes of whole records are waiting."""

    def add(self, data: bytes) -> None:
        """Buffer bytes from the pipe. Empty data is the end, which also ends the last record."""
        self._buffer += data
        if self._titles is None:
            if not (found := self._one.match(self._buffer)):
                return
            self._titles = bytes(found[0])
            del self._buffer[: len(self._titles)]
        found = self._many.match(self._buffer, self.whole)
        self.whole = found.end() if found and data else len(self._buffer)

    def take(self) -> bytes | None:
        """Remove and return the whole records, with the titles before them. None if there are no records."""
        records, self.whole = bytes(self._buffer[: self.whole]), 0
        del self._buffer[: len(records)]
        return (self._titles or b"") + records if records else None
