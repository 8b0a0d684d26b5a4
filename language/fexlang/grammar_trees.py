"""Keeps the parse trees of the grammars' own files beside the byte code, as Python keeps that of a module.

Parsing those files is two thirds of the time that textX needs to load a grammar, in every new process.
"""

import os
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any


def tree_of(parse: Callable[[str, str | None], Any], folder: Path, version: str, text: str, file: str | None) -> Any:
    """Give the kept tree if it is of this very text and `version` of the parser. Otherwise parse, and keep that."""
    if not file or Path(file).parent != folder:  # a Python step may use textX too
        return parse(text, file)
    path, source = Path(cache_from_source(file)).with_suffix(".tree"), (version, text)
    with suppress(Exception), path.open("rb") as kept:  # a damaged pickle may raise anything
        if pickle.load(kept) == source:
            return pickle.load(kept)
    tree = parse(text, file)
    with suppress(OSError):  # the package may be read-only
        _keep(path, source, tree)
    return tree


def _keep(path: Path, *values: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.urandom(8).hex()}")
    with draft.open("xb") as file:
        try:
            for value in values:
                _Pickler(file).dump(value)
            file.flush()
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, re.Match):  # a tree's leaves have those
            return value.re.match, (value.string, value.start())
        return NotImplemented
