"""The files that a run is known to reach, and their passwords."""

import time
from typing import TYPE_CHECKING

from fexlang.passwords.files import SourceFile

if TYPE_CHECKING:
    from fexlang.passwords.found import Passwords


class Reach:
    def __init__(self, files: list[SourceFile]) -> None:
        self.made = time.monotonic()
        self.files = files
        self.wider: dict[str, Reach] = {}
        """With one more text, which no name in these files led to."""
        self.by_text: dict[str, Passwords | None] = {file.text: None for file in files}
        self.values: set[str] = set()
        if any(file.has_sign for file in files):
            from fexlang.passwords.tracing import trace  # few runs need it

            for found in trace(files).values():
                self.values |= found.values
                self.by_text[found.text] = found if found.variables else self.by_text[found.text]


NO_FILES = Reach([])
