"""Finds what a SQLite session holds: attached databases, pragmas and temporary objects."""

import re
from functools import partial

from agentsrv.data.connectors.engines.generic.driver import Driver
from agentsrv.data.connectors.engines.generic.session_reader import Held, SessionReader
from agentsrv.data.connectors.engines.schema import enclosed
from fexlang.sql import first_word
from fexlang.sql_text import code_of

_PRAGMA = re.compile(r"\s*PRAGMA\s+(\w+\s*\.\s*)?(\w+)\s*[=(]", re.IGNORECASE)
# The other pragmas act at once, or are kept in the file.
_OF_A_SESSION = re.compile(
    "analysis_limit|automatic_index|busy_timeout|cache_size|cache_spill|case_sensitive_like|cell_size_check"
    "|checkpoint_fullfsync|foreign_keys|fullfsync|ignore_check_constraints|journal_mode|journal_size_limit"
    "|legacy_alter_table|locking_mode|max_page_count|mmap_size|query_only|recursive_triggers|reverse_unordered_selects"
    "|secure_delete|synchronous|temp_store|threads|trusted_schema|wal_autocheckpoint|writable_schema"
)
_TEMPORARY = "SELECT type, name FROM sqlite_temp_master WHERE type <> 'index' AND substr(name, 1, 7) <> 'sqlite_'"
_quoted = partial(enclosed, quote="'")  # SQLite takes a literal for a name too


class SQLiteReader(SessionReader):
    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._defaults: dict[str, object] = {}
        """The first values of the pragmas that statements have set."""

    def before(self, statement: str) -> bool:
        if (found := _PRAGMA.match(code_of(statement, "sqlite"))) and _OF_A_SESSION.fullmatch(found[2].lower()):
            pragma = "".join(((found[1] or "") + found[2]).lower().split())
            if pragma not in self._defaults:
                self._defaults[pragma] = self._value(pragma)
        return first_word(statement, "sqlite") not in ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE")

    def after(self, statement: str) -> None:
        pass

    def read(self) -> dict[str, Held]:
        found, schemas = {}, {"", "main", "temp"}
        for _, name, file in self.driver.raw.execute("PRAGMA database_list").fetchall():
            if name not in ("main", "temp"):
                make = f"ATTACH {_quoted(file)} AS {_quoted(name)}" if file else None
                found[f"the attached database {name}"] = Held(make, f"DETACH {_quoted(name)}", name)
                schemas.add(name.lower())
        for pragma, default in self._defaults.items():
            schema, _, word = pragma.rpartition(".")
            if schema in schemas:
                make, undo = (f"PRAGMA {pragma} = {value}" for value in (self._value(pragma), default))
                found[f"the pragma {pragma}"] = Held(make, undo, word)
        for kind, name in self.driver.raw.execute(_TEMPORARY).fetchall():
            found[f"the temporary {kind} {name}"] = Held(None, f"DROP {kind} IF EXISTS temp.{_quoted(name)}", name)
        return found

    def _value(self, pragma: str) -> object:
        is_write_only = pragma.endswith("case_sensitive_like")
        return self.driver.run("SELECT 'a' NOT LIKE 'A'" if is_write_only else f"PRAGMA {pragma}").scalar()
