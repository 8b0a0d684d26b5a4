"""Identifies a try of a procedure, and numbers its appends and calls so that a retry or a resume finds them."""

import hashlib
from dataclasses import dataclass, field
from typing import Any


def digest_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=12).hexdigest()


@dataclass
class Attempt:
    path: str = ""
    """Where the procedure stands in its top run, such as `load/extract[17]`. It is the same in every try."""
    number: int = 0
    """Retries and resumes are numbered through the whole top run. It is 0 if there is no earlier append to find."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many things of each kind and name the procedure has come to."""
    noted: set[str] = field(default_factory=set)
    """The notes of `target_notes` that this try has made."""
    rerun_above: str | None = None
    """While a resume runs the lines above a block again, that block's position."""
    earlier_appends: dict[str, Any] = field(default_factory=dict)
    """The `EarlierAppends` of each target that it has come to."""

    def next_path(self, kind: str, name: str) -> str:
        """The path of the procedure's next `append` to a target, `call` of a procedure, and so on."""
        key = f"{kind} {digest_of(name)}"
        self.counts[key] = self.counts.get(key, 0) + 1
        return f"{self.path}[{key} {self.counts[key]}]"
