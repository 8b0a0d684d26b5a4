"""ETLLOG and ETLSTATS: the run history, which only the supervisor may read, as sources."""

from collections.abc import Mapping, Sequence

from sqlalchemy import types

from agentsrv.data.connectors.base import Source
from agentsrv.data.connectors.databases.fetched_columns import FetchedColumn
from agentsrv.data.connectors.databases.history_filters import history_limits
from agentsrv.data.connectors.engines.generic.types import Types
from agentsrv.data.connectors.engines.spool import Spool
from agentsrv.data.core.relation import select_list
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.core.workspace import Workspace
from agentsrv.messages import HistoryLimit
from fexlang.formats import parse_format
from fexlang.history import HISTORY_FIELDS
from fexlang.synonyms.model import Field, Segment, Synonym


class HistorySource(Source):
    """Oldest first."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        fields = [Field(field, parse_format(format), missing=True) for field, format in HISTORY_FIELDS[name].items()]
        super().__init__(Synonym(name, "HISTORY", (Segment(name, tuple(fields)),)), workspace, described=True)
        self._limits: tuple[HistoryLimit, ...] = ()

    def expect(self, tests: Sequence[Sql], indexes: Mapping[str, int], limit: int | None = None) -> None:
        columns = {name.upper(): self.columns[index] for name, index in indexes.items()}
        self._limits = tuple(history_limits(tests, columns, self.workspace))

    def select(self, needed: list[int], numbered: bool) -> str:
        name = self.synonym.label
        spool = self.workspace.reading.once(("history", name, self._limits), self._fetch)
        values = [FetchedColumn(index, types.Text(), Types()).value(self.columns[index], name) for index in needed]
        return f"SELECT {select_list(needed, values, 'row_number() OVER ()' * numbered)} FROM {spool.table}"

    def _fetch(self) -> Spool:
        path, rows = self.workspace.work_file(".rows"), 0
        self.workspace.reading.scratch.append(str(path))
        with open(path, "wb") as file:
            for page in self.workspace.history(self.synonym.label, self._limits):
                file.write(page)
                rows += page.count(b"\n")
        return Spool(str(path), len(self.columns), rows)
