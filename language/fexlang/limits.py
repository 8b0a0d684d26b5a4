"""How large the text of a procedure or synonym may be. docs/limits.md lists every limit."""

from fexlang.errors import Code, FexError, Place

MAXIMUM_FILE_SIZE = 10_000_000
MAXIMUM_LINE_LENGTH = 100_000
MAXIMUM_VALUE_LENGTH = 1_000_000


def refuse_large_file(size: int, file: str) -> None:
    if size > MAXIMUM_FILE_SIZE:
        message = f"a procedure or synonym may be {MAXIMUM_FILE_SIZE:,} bytes long at most"
        raise FexError(Code.LIMIT_EXCEEDED, message, place=Place(file))


def refuse_large_text(text: str, file: str) -> None:
    if len(text) <= MAXIMUM_LINE_LENGTH:
        return
    refuse_large_file(len(text), file)
    for number, line in enumerate(text.split("\n" if "\n" in text else "\r"), 1):
        if len(line.rstrip("\r")) > MAXIMUM_LINE_LENGTH:
            message = f"a line may be {MAXIMUM_LINE_LENGTH:,} characters long at most"
            raise FexError(Code.LIMIT_EXCEEDED, message, place=Place(file, number))
