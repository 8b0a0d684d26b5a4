"""What a request sees of any source."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from sqlglot import exp

from agentsrv.data.database import as_query
from agentsrv.data.relation import Column, Relation
from agentsrv.data.workspace import Workspace
from fexlang.synonyms.model import Synonym

READ_ORDER = "read_order"


class Source(ABC):
    """A source as it is now. Open it again for each request."""

    def __init__(self, synonym: Synonym, workspace: Workspace, *, described: bool = False) -> None:
        self.synonym = synonym
        self.workspace = workspace
        self.described = described
        """Whether its formats were worked out from the data, so that they may be widened."""
        self.columns = tuple(
            Column(field.name, field.usage, field.missing, field.alias, field.title)
            for field in synonym.fields
            if field.name
        )

    def scan(self, needed: Iterable[int] | None = None, *, numbered: bool = False) -> exp.Select:
        """A query for some of `columns`, by default all, in read order and typed as `Relation` says.

        Each keeps the name `column_name(its index in columns)`. With `numbered`, a BIGINT column `READ_ORDER` rises
        with the read order, perhaps with gaps. Bad records fail the scan, as `reading.run_reading` describes.
        """
        indexes = range(len(self.columns)) if needed is None else sorted(set(needed))
        return as_query(self.select(list(indexes), numbered))

    def relation(self) -> Relation:
        return Relation(self.columns, self.scan())

    @abstractmethod
    def select(self, needed: list[int], numbered: bool) -> str:
        """The SQL of `scan`."""
