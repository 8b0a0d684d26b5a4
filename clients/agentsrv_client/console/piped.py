"""A console that reads its commands from a pipe or a file."""

import codecs
import os
import select
from collections.abc import Iterator

from agentsrv_client.console.session import Leave, Session
from agentsrv_client.console.splitting import Entry, split
from fexlang.errors import Code, FexError
from fexlang.source import lines_of

_BLOCK_BYTES = 1 << 20


def run_piped(session: Session, descriptor: int) -> int:
    """Run the commands that come from a pipe or a file, and return the exit status."""
    status = 0
    try:
        for entry in entries_in(descriptor):
            if not session.enter(entry):
                status = 1
            if session.interrupted:
                return 130
            if entry.stops:
                break
    except Leave:
        pass
    return status


def entries_in(descriptor: int) -> Iterator[Entry]:
    """Yield each command as soon as it is whole, so that a program can await its output before sending the next."""
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    text, lines_before, ended = "", 0, False
    while not ended:
        # All that has come is read first, since a later line may belong to a command that looks whole.
        blocks = [os.read(descriptor, _BLOCK_BYTES)]
        while blocks[-1] and len(blocks) < 64 and select.select([descriptor], [], [], 0)[0]:
            blocks.append(os.read(descriptor, _BLOCK_BYTES))
        ended = not blocks[-1]
        try:
            text += decoder.decode(b"".join(blocks), final=ended)
        except UnicodeDecodeError:
            raise FexError(Code.FILE_ERROR, "standard input is not UTF-8 text") from None
        whole = text if ended else text[: text.rfind("\n") + 1]
        entries, waiting = split(whole, final=ended)
        lines = lines_of(whole)
        used = entries.pop().line - 1 if waiting and not ended else len(lines) - 1
        yield from (entry._replace(line=entry.line + lines_before) for entry in entries)
        text, lines_before = "\n".join(lines[used:]) + text[len(whole) :], lines_before + used
