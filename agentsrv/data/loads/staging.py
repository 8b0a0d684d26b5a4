"""A table in SQLite, PostgreSQL or MariaDB, where each change is one statement over a temporary staging table."""

import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import compress

from sqlalchemy import types

from agentsrv.data.connectors.databases.cascades import guarded_delete
from agentsrv.data.connectors.databases.catalog import TableName, quoted
from agentsrv.data.connectors.databases.spool import selected
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.relation import Column
from agentsrv.data.loads.bulk import send
from agentsrv.data.loads.incoming import store
from agentsrv.data.loads.tables import TableTarget
from agentsrv.data.loads.target import after, stored
from fexlang.formats import Kind

BACKENDS = ("sqlite", "postgresql", "mysql")

_STAGE, _FOUND = "agentsrv_stage", "agentsrv_found"
_NULL_SAFE = {"sqlite": "IS", "postgresql": "IS NOT DISTINCT FROM", "mysql": "<=>"}
# A target with no more rows than this for each incoming one is read whole, which is quicker than searching it.
_ROWS_FOR_A_KEY = 3
# About as many as PostgreSQL joins in one batch, with its default work_mem.
_ROWS_IN_ONE_HASH = 100_000
# MariaDB limits the size of an index.
_INDEXED_COLUMNS, _INDEXED_CHARACTERS = 4, 100


class StagedTarget(TableTarget):
    @property
    def streams(self) -> bool:
        return self.session.backend == "postgresql"

    def index(self, columns: Sequence[Column]) -> None:
        session, name = self.session, self.table_name
        prefix = f"({_INDEXED_CHARACTERS})" * (session.backend == "mysql")
        parts = [quoted(session, each.name) + prefix * (each.format.kind is Kind.TEXT) for each in columns]
        # Names of indexes are short, and shared with tables that have since been renamed.
        own = f"{name.name.encode()[:30].decode(errors='ignore')}_key_{uuid.uuid4().hex[:8]}"
        index, table = quoted(session, own), self.sql_name
        if session.backend == "sqlite":
            index, table = quoted(session, TableName(own, name.schema)), quoted(session, name.name)
        session.driver.run(f"CREATE INDEX {index} ON {table} ({', '.join(parts[:_INDEXED_COLUMNS])})")

    def read(self, slots: Sequence[int], keys: Sequence[int] = (), wanted: str = "", count: int = 0) -> str:
        columns = ", ".join(selected(f"t.{self.sql_column(slot)}", self.columns[slot].type) for slot in slots)
        table = f"{self.sql_name} AS t"
        if not wanted:
            groups = ", ".join(
                dict.fromkeys(each for slot in slots for each in self._forms("t", self.sql_column(slot), slot))
            )
            return self.fetched(f"SELECT {columns}, count(*) FROM {table} GROUP BY {groups}{self.for_update}", slots)
        # In SQLite a date is text, which may be spelt in many ways.
        spelt = self.session.backend == "sqlite" and any(self.slots[slot].format.temporal for slot in keys)
        if not keys or spelt or not self.has_more_than(count * _ROWS_FOR_A_KEY):
            return self.fetched(f"SELECT {columns}, 1 FROM {table}{self.for_update}", slots)
        present = " AND ".join(f"{stored(slot)} IS NOT NULL" for slot in keys)
        with self._staged(f"FROM ({wanted}) WHERE {present}", keys, ()):
            joined = f"{_STAGE} AS s JOIN {table} ON {self._same(keys)}"
            return self.fetched(f"SELECT {columns}, 1 FROM {joined}{self.for_update}", slots)

    def has_more_than(self, count: int) -> bool:
        return bool(self.session.driver.run(f"SELECT 1 FROM {self.sql_name} LIMIT 1 OFFSET {count}").all())

    def spellings(self, query: str, slot: int) -> str:
        givens = store(query, self.context)[0]
        rows = f"SELECT given AS {after(slot)}, rowid AS number FROM {givens}"
        with self._staged(rows, (), [slot], numbered=True):
            spelt = self.fetched(f"SELECT {after(slot)}, number FROM {_STAGE}", [slot])
        return f"SELECT given, {stored(slot)} AS spelt FROM {givens} JOIN {spelt} ON {givens}.rowid = copies"

    def insert(self, query: str, slots: Sequence[int]) -> int:
        names = [self.columns[slot].name for slot in slots]
        return send(self.session, self.sql_name, names, self.as_sent(query, (), slots)[1])

    def update(self, query: str, identity: Sequence[int], slots: Sequence[int]) -> int:
        mysql = self.session.backend == "mysql"
        nullable = {slot for pattern in self._missing_patterns(query, identity) for slot in pattern}
        same = self._same(identity, nullable)
        values = ", ".join(f"{'t.' * mysql}{self.sql_column(slot)} = s.{after(slot)}" for slot in slots)
        statement = f"UPDATE {self.sql_name} AS t SET {values} FROM {_STAGE} AS s WHERE {same}"
        if mysql:
            statement = f"UPDATE {self.sql_name} AS t JOIN {_STAGE} AS s ON {same} SET {values}"
        with self._staged(query, identity, slots) as count:
            if self._is_worth_sorting(count):
                found = f"s.* FROM {self.sql_name} AS t JOIN {_STAGE} AS s ON {same}"
                return self._in_stored_order(f"UPDATE {self.sql_name} AS t SET {values} FROM", found)
            return self.session.driver.run(statement).rowcount

    def delete(self, query: str, identity: Sequence[int], command: str) -> int:
        """PostgreSQL cannot search for `equal or both missing`, so rows go by which of their values are missing."""
        patterns = self._missing_patterns(query, identity)
        where = " OR ".join(f"({self._is_staged(identity, missing)})" for missing in patterns)
        with (
            self._staged(query, identity, ()) as count,
            guarded_delete(self.session, self.table_name, command, everything=False, where=where, alias="t") as named,
        ):
            deleted = sum(self._delete_staged(identity, each, count) for each in patterns)
        return named or deleted

    def _is_staged(self, identity: Sequence[int], missing: Sequence[int]) -> str:
        """The condition that a row of `t` lacks the `missing` values, and has the others of a staged row."""
        tests = [f"t.{self.sql_column(slot)} IS NULL" for slot in missing]
        if present := [slot for slot in identity if slot not in missing]:
            theirs = ", ".join(form for slot in present for form in self._forms("t", self.sql_column(slot), slot))
            ours = ", ".join(form for slot in present for form in self._forms("s", stored(slot), slot))
            alike = " AND ".join(f"s.{stored(slot)} IS NULL" for slot in missing) or "true"
            tests.append(f"({theirs}) IN (SELECT {ours} FROM {_STAGE} AS s WHERE {alike})")
        return " AND ".join(tests)

    def _delete_staged(self, identity: Sequence[int], missing: Sequence[int], count: int) -> int:
        run, table = self.session.driver.run, f"{self.sql_name} AS t"
        rows = f"FROM {table} WHERE {self._is_staged(identity, missing)}"
        if self._is_worth_sorting(count):
            return self._in_stored_order(f"DELETE FROM {table} USING", f"true {rows}")
        # MariaDB takes an alias, and makes a join of the subquery, only in the form for several tables.
        return run(f"DELETE t {rows}" if self.session.backend == "mysql" else f"DELETE {rows}").rowcount

    def _is_worth_sorting(self, count: int) -> bool:
        """The rows of a view or of a foreign table have no places."""
        if self.session.backend != "postgresql" or count < _ROWS_IN_ONE_HASH:
            return False
        query = "SELECT bool_and(relkind IN ('r', 'p')) FROM pg_class WHERE oid = %(table)s::regclass "
        query += "OR oid IN (SELECT relid FROM pg_partition_tree(%(table)s::regclass))"
        return bool(self.session.driver.raw.execute(query, {"table": self.sql_name}).fetchone()[0])

    def _in_stored_order(self, change: str, found: str) -> int:
        """Change the rows that a query finds, page after page.

        PostgreSQL would join in as many batches as its work_mem calls for, and write most of the table's pages for
        each batch. That takes time by the square of the size.
        """
        run = self.session.driver.run
        run(f"CREATE TEMPORARY TABLE {_FOUND} AS SELECT t.tableoid AS part, t.ctid AS place, {found} ORDER BY 2")
        hashes = run("SHOW enable_hashjoin").scalar()
        run(f"ANALYZE {_FOUND} (part, place); SET LOCAL enable_hashjoin = off")
        count = run(f"{change} {_FOUND} AS s WHERE t.ctid = s.place AND t.tableoid = s.part").rowcount
        run(f"DROP TABLE {_FOUND}; SET LOCAL enable_hashjoin = {hashes}")
        return count

    def _missing_patterns(self, query: str, identity: Sequence[int]) -> list[list[int]]:
        if not any(self.slots[slot].missing for slot in identity):
            return [[]]
        tests = ", ".join(f"{stored(slot)} IS NULL" for slot in identity)
        found = execute(self.context.workspace, f"SELECT DISTINCT {tests} FROM ({query})").fetchall()
        return [list(compress(identity, row)) for row in found]

    def _forms(self, table: str, column: str, slot: int) -> list[str]:
        """A value as the engine's indexes know it; and, if that may ignore case, as it is exactly."""
        value = f"{table}.{column}"
        exact = {"mysql": f"CAST({value} AS BINARY)", "sqlite": f"{value} COLLATE BINARY"}.get(self.session.backend)
        return [value, exact] if exact and self.slots[slot].format.kind is Kind.TEXT else [value]

    def _same(self, identity: Sequence[int], nullable: Collection[int] = ()) -> str:
        return " AND ".join(
            f"{theirs} {_NULL_SAFE[self.session.backend] if slot in nullable else '='} {ours}"
            for slot in identity
            for theirs, ours in zip(
                self._forms("t", self.sql_column(slot), slot), self._forms("s", stored(slot), slot), strict=True
            )
        )

    @contextmanager
    def _staged(
        self, query: str, identity: Sequence[int], slots: Sequence[int], *, numbered: bool = False
    ) -> Iterator[int]:
        """Gives the number of rows. They have the target's own column types, so that values compare as its own do."""
        session, run, backend = self.session, self.session.driver.run, self.session.backend
        names, query = self.as_sent(query, identity, slots, ["number"] * numbered)
        columns = [*map(self.sql_column, (*identity, *slots)), *["0"] * numbered]
        listed = ", ".join(f"{column} AS {name}" for column, name in zip(columns, names, strict=True))
        index = ""
        if backend == "mysql" and identity:
            # Making the index apart would commit. Rows in its order are quicker to add, and to find in the target.
            index = f"(INDEX ({', '.join(map(self._indexed, identity[:_INDEXED_COLUMNS]))})) "
            query += f" ORDER BY {', '.join(map(stored, identity))}"
        run(f"CREATE TEMPORARY TABLE {_STAGE} {index}AS SELECT {listed} FROM {self.sql_name} LIMIT 0")
        try:
            count = send(session, _STAGE, names, query)
            if backend == "postgresql" and identity:
                run(f"ANALYZE {_STAGE} ({', '.join(map(stored, identity))})")
            yield count
        except Exception:
            if backend == "mysql":  # where a rollback leaves it
                with suppress(Exception):
                    run(f"DROP TEMPORARY TABLE {_STAGE}")
            raise
        run(f"DROP {'TEMPORARY ' * (backend == 'mysql')}TABLE {_STAGE}")

    def _indexed(self, slot: int) -> str:
        type = self.columns[slot].type
        is_text = isinstance(type, types.String | types.BLOB) and not isinstance(type, types.Enum)
        long = is_text and not 0 < self.slots[slot].length <= _INDEXED_CHARACTERS
        return stored(slot) + f"({_INDEXED_CHARACTERS})" * long
