"""Cuts what a program prints into lines for the log."""

import codecs

from fexlang.secrets import Secrets

_LONGEST_LINE = 65536


class OutputLines:
    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._unfinished = ""

    def decode(self, data: bytes) -> str:
        """Decode the program's next output. Empty data is its end."""
        return self._decode(data, final=not data)

    def whole_lines(self, text: str, secrets: Secrets, *, is_last: bool) -> list[str]:
        """Give the lines that this text completes. A very long one comes in parts."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        if cut := len(self._unfinished) if is_last else _cut_in(self._unfinished, secrets):
            lines.append(self._unfinished[:cut])
            self._unfinished = self._unfinished[cut:]
        return [line.removesuffix("\r") for line in lines]


def _cut_in(unfinished: str, secrets: Secrets) -> int:
    """How much of a line that has no end yet can go to the log. Each part is masked alone, so no secret is cut."""
    reach = secrets.longest
    if len(unfinished) <= _LONGEST_LINE + 3 * reach:
        return 0
    # The last `reach` characters may start a secret whose end has not been read.
    for cut in range(len(unfinished) - reach, len(unfinished) - 2 * reach, -1):
        before, after = unfinished[cut - reach : cut], unfinished[cut : cut + reach]
        if secrets.mask(before) + secrets.mask(after) == secrets.mask(before + after):
            break
    return cut
