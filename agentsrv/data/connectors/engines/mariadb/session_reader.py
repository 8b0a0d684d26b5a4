"""Finds what a MariaDB session holds: database, role, variables, prepared statements, locks and temporary tables."""

import re
from typing import Any

from agentsrv.data.connectors.engines.generic.driver import Driver
from agentsrv.data.connectors.engines.generic.session_reader import Held, SessionReader
from agentsrv.data.connectors.engines.mariadb.driver import MariaDBDriver
from fexlang.sql import first_word
from fexlang.sql_text import code_of

_TABLE_LOCKS = "the table locks"

_NAME = r"(?:`(?:[^`]|``)+`|[\w$]+)"
_NEW_TABLE = re.compile(
    rf"\b(?:TEMPORARY\s+(?:TABLE|SEQUENCE)(?:\s+IF\s+NOT\s+EXISTS)?|RENAME(?:\s+AS)?(?!\s+TO\b)|TO)\s+"
    rf"(?:({_NAME})\s*\.\s*)?({_NAME})",
    re.IGNORECASE,
)
_USER_VARIABLE = re.compile(r"(?<![@\w'`])@([\w$.]+)")
_NAMED_LOCK = re.compile(r"\bGET_LOCK\s*\(\s*('[^'\\]*')\s*,", re.IGNORECASE)
_PREPARE = re.compile(r"\s*PREPARE\s+(\w+)\s+FROM\s+(@[\w$.]+)\s*$", re.IGNORECASE)
_DEALLOCATE = re.compile(r"\s*(?:DEALLOCATE|DROP)\s+PREPARE\s+(\w+)", re.IGNORECASE)
_LOCKS = re.compile(r"\s*(LOCK\s+TABLES?\b|FLUSH\b.*\b(READ\s+LOCK|FOR\s+EXPORT))", re.IGNORECASE | re.DOTALL)
_UNLOCKS = re.compile(r"\s*(UNLOCK|START|BEGIN(?!\s+NOT\b))\b", re.IGNORECASE)
_SETS_ONE_USER_VARIABLE = re.compile(r"\s*SET\s+@\w+\s*:?=[^,]*", re.IGNORECASE)
_SETS_CLOCK = re.compile(r"(?:\bSET|,)\s*(?:SESSION\s+|@@(?:session\.)?)?timestamp\s*=\s*(\w*)", re.IGNORECASE)
_OF_ROWS = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "REPLACE", "SHOW", "EXPLAIN")
_OF_TABLES = ("CREATE", "DROP", "ALTER", "RENAME", "TRUNCATE", "USE")
# These change by themselves, or follow the database.
_NOT_SETTINGS = re.compile(
    r"timestamp|identity|(last_)?insert_id|rand_seed\d|(warning|error)_count|in_transaction|last_gtid|gtid_seq_no"
    r"|(character_set|collation)_database"
)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_LONGEST_VALUE = 100_000
_ALL_ROWS = " LIMIT 1000000"  # whatever sql_select_limit says


class MariaDBReader(SessionReader):
    driver: MariaDBDriver

    def __init__(self, driver: Driver) -> None:
        super().__init__(driver)
        self._first: dict[str, str] = {}
        """The session's own variables as they were before any statement could set one."""
        self._settings: dict[str, Held] = {}
        self._settings_may_differ = False
        self._may_have_called = False
        self._user_variables: set[str] = set()
        self._named_locks: set[str] = set()
        self._tables: set[tuple[str, str]] = set()
        """The names that may be those of temporary tables. The server cannot list them."""

    def before(self, statement: str) -> bool:
        code, word = code_of(statement, "mysql"), first_word(statement, "mysql")
        variables, locks = _USER_VARIABLE.findall(code), _NAMED_LOCK.findall(statement)
        self._user_variables.update(name.lower() for name in variables)
        self._named_locks.update(locks)
        if word in _OF_ROWS and ";" not in code:
            return bool(variables or locks or "RELEASE_" in code.upper())
        if re.match(r"\s*SET\s+TRANSACTION\b", code, re.IGNORECASE):  # it holds only for the next statement
            return False
        self._note_tables(statement)
        if ";" in code or not (word in _OF_TABLES or _SETS_ONE_USER_VARIABLE.fullmatch(code)):
            self._first = self._first or self._variables()
            self._settings_may_differ = True
            self._may_have_called |= bool(re.search(r"\b(CALL|EXECUTE)\b", code, re.IGNORECASE))
        return True

    def after(self, statement: str) -> None:
        code = code_of(statement, "mysql")
        if found := _PREPARE.match(code):
            (text,) = self._row(f"SELECT CONVERT({found[2]} USING utf8mb4)")
            self._note_tables(text)
            self._prepared(found[1], f"PREPARE {found[1]} FROM {self.driver.raw.escape(text)}")
        elif found := re.match(r"PREPARE (\w+) FROM '", statement):
            self._prepared(found[1], statement)
        elif found := _DEALLOCATE.match(code):
            self.from_text.pop(f"the prepared statement {found[1].lower()}", None)
        elif _LOCKS.match(code):
            self.from_text[_TABLE_LOCKS] = Held(statement, "UNLOCK TABLES", "LOCK", is_lock=True)
            self.driver.holds_table_locks = True
        elif _UNLOCKS.match(code):
            self.from_text.pop(_TABLE_LOCKS, None)
            self.driver.holds_table_locks = False
        elif first_word(statement, "mysql") == "SET" and (found := _SETS_CLOCK.search(code)):
            value = "DEFAULT" if found[1].upper() in ("DEFAULT", "0") else self._row("SELECT @@timestamp")[0]
            clock = Held(f"SET timestamp = {value}", "SET timestamp = DEFAULT", "timestamp")
            self.from_text["the setting timestamp"] = clock

    def read(self) -> dict[str, Held]:
        found = {}
        database, role = self._row("SELECT database(), current_role()")
        if role and role != "NONE":
            found["the role"] = Held(f"SET ROLE {self.driver.quoted(role)}", "SET ROLE NONE", "ROLE")
        first_database = self.driver.url.database
        if database and database != first_database:
            # A session cannot go back to having no database, but it can use one that takes no tables.
            back = self.driver.quoted(first_database or "information_schema")
            found["the current database"] = Held(f"USE {self.driver.quoted(database)}", f"USE {back}", "USE")
        if self._settings_may_differ:
            self._settings, self._settings_may_differ = self._changed_settings(), False
        found |= self._settings | self._values() | self._temporary_tables()
        for name in self._named_locks:
            if self._row(f"SELECT IS_USED_LOCK({name}) = connection_id()")[0]:
                take, release = f"DO GET_LOCK({name}, 1e8)", f"DO RELEASE_LOCK({name})"
                found[f"the lock {name}"] = Held(take, release, "GET_LOCK", is_lock=True)
        return found | self.from_text

    def _prepared(self, name: str, make: str) -> None:
        self.from_text[f"the prepared statement {name.lower()}"] = Held(make, f"DEALLOCATE PREPARE {name}", name)

    def _variables(self) -> dict[str, str]:
        rows = self._rows("/*M! SET STATEMENT sql_select_limit = 1000000 FOR */ SHOW SESSION VARIABLES")
        return {name: value for name, value in rows if not _NOT_SETTINGS.fullmatch(name)}

    def _changed_settings(self) -> dict[str, Held]:
        found = {}
        for name, shown in self._variables().items():
            first = self._first.get(name, shown)
            # The list has the global ones too, and shows NULL as empty text.
            if shown != first and (rows := self._rows_if_allowed(f"SELECT @@session.{name}{_ALL_ROWS}")):
                back = first if _NUMBER.fullmatch(first) else self.driver.raw.escape(first)
                make = f"SET SESSION {name} = {self.driver.raw.escape(rows[0][0])}"
                found[f"the setting {name}"] = Held(make, f"SET SESSION {name} = {back if first else 'DEFAULT'}", name)
        return found

    def _values(self) -> dict[str, Held]:
        """The user variables. Each is made again from its value, wherever that came from."""
        listed = self._rows_if_allowed("SELECT variable_name FROM information_schema.user_variables" + _ALL_ROWS)
        self._user_variables.update(name.lower() for (name,) in listed)
        found = {}
        for name in sorted(self._user_variables):
            variable = "@" + self.driver.quoted(name)
            query = f"SELECT HEX({variable}), CHARSET({variable}), COLLATION({variable})"
            digits, charset, collation = self._row(query)
            if digits is None:
                continue
            literal = f"_{charset} X'{digits}' COLLATE `{collation}`"
            if charset == "binary" and not isinstance(value := self._row(f"SELECT {variable}")[0], bytes):
                literal = self.driver.raw.escape(value)  # a number
            make = f"SET {variable} = {literal}" if len(literal) < _LONGEST_VALUE else None
            found[f"the variable @{name}"] = Held(make, f"SET {variable} = NULL", name, digits)
        return found

    def _note_tables(self, text: str) -> None:
        if re.search(r"\b(TEMPORARY|RENAME)\b", text, re.IGNORECASE):
            (database,) = self._row("SELECT database()")
            self._tables |= _new_tables(text, database or "")

    def _temporary_tables(self) -> dict[str, Held]:
        if self._may_have_called:
            self._may_have_called = False
            query = "SELECT routine_schema, routine_definition FROM information_schema.routines"
            for database, text in self._rows_if_allowed(f"{query} WHERE routine_definition LIKE '%TEMPORARY%'"):
                self._tables |= _new_tables(text, database)
        found = {}
        for database, name in sorted(self._tables):
            table = f"{self.driver.quoted(database)}.{self.driver.quoted(name)}"
            shown = self._rows_if_allowed(f"SHOW CREATE TABLE {table}")
            if shown and shown[0][1].startswith("CREATE TEMPORARY"):
                undo = f"DROP TEMPORARY TABLE IF EXISTS {table}"
                found[f"the temporary table {database}.{name}"] = Held(None, undo, name)
            else:
                self._tables.remove((database, name))
        return found

    def _rows(self, query: str) -> list[Any]:
        with self.driver.raw.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())

    def _row(self, query: str) -> Any:
        return self._rows(query + _ALL_ROWS)[0]

    def _rows_if_allowed(self, query: str) -> list[Any]:
        """The query's rows; none if the server refuses it, as it does for a table that is not there."""
        try:
            return self._rows(query)
        except self.driver.errors:
            if self.driver.is_lost:
                raise
            return []


def _new_tables(text: str, database: str) -> set[tuple[str, str]]:
    return {(_unquoted(own) or database, _unquoted(name)) for own, name in _NEW_TABLE.findall(text)}


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name
