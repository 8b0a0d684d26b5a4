"""SQLite, through Python's own driver."""

from collections.abc import Sequence

from agentsrv.data.connectors.engines.generic import Engine
from agentsrv.data.connectors.engines.generic.loader import StagingLoader
from agentsrv.data.connectors.engines.schema import TableColumn, TableName
from agentsrv.data.connectors.engines.sqlite import paths
from agentsrv.data.connectors.engines.sqlite.catalog import SQLiteCatalog
from agentsrv.data.connectors.engines.sqlite.driver import SQLiteDriver
from agentsrv.data.connectors.engines.sqlite.session_reader import SQLiteReader
from agentsrv.data.connectors.engines.sqlite.types import SQLiteTypes


class SQLiteLoader(StagingLoader):
    """Loads into SQLite. Its transaction locks the whole database, so it needs no other lock."""

    equal_or_both_missing = "IS"
    exact_text = "{} COLLATE BINARY"

    def index_on(self, name: str, table: TableName) -> str:
        return f"{self.driver.quoted(TableName(name, table.schema))} ON {self.driver.quoted(table.name)}"

    def insert(self, table: TableName, columns: Sequence[TableColumn], query: str) -> int:
        statement, count = f"INSERT INTO {self.column_list(table, columns)} VALUES ({', '.join('?' * len(columns))})", 0
        for rows in self.batches(query):
            self.driver.raw.executemany(statement, rows).close()
            count += len(rows)
        return count


class SQLite(Engine):
    types = SQLiteTypes()
    driver, catalog, loader, session_reader = SQLiteDriver, SQLiteCatalog, SQLiteLoader, SQLiteReader
    sqlglot_dialect = "sqlite"
    has_limit = has_explain = True
    folds_table_names = folds_column_names = False
    declared_file, check_paths = staticmethod(paths.declared_file), staticmethod(paths.check_statement)


SQLITE = SQLite()
