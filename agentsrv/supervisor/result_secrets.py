"""Looks for secrets in a result. Masking one would change the data, so a result that holds one is guarded instead."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from agentsrv.project.files import link_or_copy
from agentsrv.store.database import Database
from agentsrv.store.result_files import guarded_copy
from fexlang.secrets import Secrets

_CHUNK = 1 << 18
_ROWS = 4096


def keep_result(database: Database, run: int, path: str, secrets: Secrets) -> dict[str, str]:
    """Keep a file among a run's results, encrypted if it holds a secret, to answer a `KeepResult`. It blocks."""
    folder, name = database.project.results_folder(run), os.path.basename(path)
    folder.mkdir(parents=True, exist_ok=True)
    if not holds_secret(path, secrets):
        with suppress(FileExistsError):
            link_or_copy(Path(path), folder / name)
        return {"path": database.project.relative(folder / name), "guarded": ""}
    try:
        return {"path": database.project.relative(guarded_copy(database.keys, path, folder)), "guarded": "yes"}
    finally:
        os.unlink(path)


def holds_secret(path: str, secrets: Secrets) -> bool:
    """Whether a file holds a secret. One that cannot be looked into counts as holding one. It blocks."""
    end = b""
    try:
        for chunk in _contents(path):
            if secrets.are_in(end + chunk):
                return True
            end = (end + chunk)[-secrets.longest :]
    except Exception:  # Arrow and zlib have errors of their own
        return True
    return False


def _contents(path: str) -> Iterator[bytes]:
    with open(path, "rb") as file:
        if path.endswith(".xlsx"):
            book = zipfile.ZipFile(file)
            for name in book.namelist():
                yield from _chunks(book.open(name)) if name.startswith("xl/worksheets/") else ()
        elif path.endswith((".parquet", ".foc")):
            yield from _parquet_texts(file)
        else:
            yield from _chunks(file)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")


def _parquet_texts(file: IO[bytes]) -> Iterator[bytes]:
    from pyarrow import types
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file)
    yield "\n".join(table.schema_arrow.names).encode()
    for batch in table.iter_batches(_ROWS, use_threads=False):
        for column in batch.columns:
            if types.is_string(column.type):
                yield "\n".join(column.drop_null().to_pylist()).encode()
