"""The files that a run is known to reach, and their passwords."""

import time
from collections.abc import Iterable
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
        self._by_name: dict[str, Passwords] = {}
        if any(file.has_sign for file in files):
            from fexlang.passwords.tracing import trace  # few runs need it

            self._by_name = trace(files)
            for found in self._by_name.values():
                self.values |= found.values
                self.by_text[found.text] = found if found.variables else self.by_text[found.text]

    def password_names(self, file: str, variables: Iterable[str]) -> tuple[str, ...]:
        """Choose those variables that a file may use for a password, or for a text that has one."""
        found = self._by_name.get(file)
        return tuple(name for name in variables if found.has(name) or name.upper() in found.parts) if found else ()


NO_FILES = Reach([])
