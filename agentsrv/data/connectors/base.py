"""The contracts of sources and file formats. The others are `engines.generic.Engine` and `locations.contract`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar

from msgspec import Struct, structs
from sqlglot import exp

from agentsrv.data.core.duckdb_session import as_query
from agentsrv.data.core.file_versions import Version
from agentsrv.data.core.relation import Column, Relation, columns_of
from agentsrv.data.core.workspace import Workspace
from agentsrv.state import FileDef
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.synonyms.model import Attributes, Field, Segment, Synonym
from fexlang.synonyms.support import refuse_view


class Source(ABC):
    """A source as it is now. Open it again for each request.

    A file with several segments is a tree of sources, each with a synonym of one segment. Opening gives the root.
    """

    has_faults = False
    """Whether it redefines bytes that may mean something else, so that only a request can tell what is a bad value."""

    takes_queries = False
    """Whether a request is to read it by a `TableScan`, so that its database can do a part of the work."""

    def __init__(self, synonym: Synonym, workspace: Workspace, *, described: bool = False) -> None:
        self.synonym = synonym
        self.workspace = workspace
        self.described = described
        """Whether its formats were worked out from the data, so that they may be widened."""
        self.found_in = ""
        """The Master File, or the file with none, that its name led to, as messages show it."""
        self.columns = columns_of(synonym)
        self.clusters: tuple[Synonym, ...] = ()
        """The Masters that it was opened through, the outermost first. They may join other files to it."""
        self.doubts: dict[int, FexError] = {}
        """The columns that could be read in more than one way, and so cannot be scanned."""

        self.parent: Source | None = None
        self.children: list[Source] = []

    @property
    def segment(self) -> Segment:
        return self.synonym.segments[0]

    def family(self) -> Iterator["Source"]:
        """This segment and those below it, from top to bottom and left to right."""
        yield self
        for child in self.children:
            yield from child.family()

    def path(self) -> list["Source"]:
        """The segments from the root down to this one."""
        return [*(self.parent.path() if self.parent else ()), self]

    def whole_synonym(self) -> Synonym:
        """Its synonym, with the segments below it."""
        return structs.replace(self.synonym, segments=tuple(each.segment for each in self.family()))

    def scan(self, needed: Iterable[int] | None = None, *, numbered: bool = False, joined: bool = False) -> exp.Select:
        """A query for some of `columns`, by default all, in read order and typed as `Relation` says.

        Each keeps the name `column_name(its index in columns)`. With `numbered`, a BIGINT column `READ_ORDER` rises
        with the read order, perhaps with gaps. Bad records fail the scan, as `run_reading` describes.
        Rows that will be `joined` tell DuckDB their likely number, so that it hashes the smaller side.

        A segment's numbers are the same in each scan, and with them a child gives its parent's, as `PARENT_ORDER`.
        One that `has_faults` also gives a `FAULT`: NULL, or why one of the needed values is NULL.
        """
        indexes = range(len(self.columns)) if needed is None else sorted(set(needed))
        if doubt := next(filter(None, map(self.doubts.get, indexes)), None):
            raise doubt
        numbers = numbered * (1 + (self.parent is not None) + self.has_faults)
        return self._sized(self.select(list(indexes), numbered), len(indexes) + numbers or 1, joined=joined)

    def scan_path(self, needed: Sequence[list[int]], *, joined: bool) -> exp.Select | None:
        """One query for a child's instances, each with its ancestors' values. None if they must be joined instead.

        `needed` has the columns of each segment from the root down to this one. They and each segment's `READ_ORDER`
        are as `scan` gives them, and are named by `at_level`. A parent with no child is checked, but gives no row.
        """
        query = self.select_path(needed)
        return self._sized(query, sum(map(len, needed)) + len(needed), joined=joined) if query else None

    def _sized(self, query: str, columns: int, *, joined: bool) -> exp.Select:
        if joined and (rows := self.unseen_rows()):
            # DuckDB counts these rows, but never makes them. It would copy such a union with one thread.
            nulls = ", ".join(["NULL"] * columns)
            query = f"SELECT * FROM ({query}) UNION ALL (SELECT {nulls} FROM range({rows}) LIMIT (SELECT 0))"
        return as_query(query)

    def expect(self, tests: Sequence[exp.Expr], indexes: Mapping[str, int], limit: int | None = None) -> None:  # noqa: B027
        """The next scan may leave out rows that fail a test, or that come after `limit` rows. It need not.

        `indexes` gives the place in `columns` of each name that the tests may use for one.
        """

    @property
    def key(self) -> tuple[int, ...]:
        """The places in `columns` of a key that is known to be unique."""
        return ()

    def with_text_fields(self, texts: Mapping[str, Field]) -> "Source":
        """The source with these text fields for those of their names, if it has their values as they were spelt."""
        return self

    def slow_to_number(self) -> bool:
        """Whether `numbered` would hold a long scan to one thread, so that storing its rows first is quicker."""
        return False

    def unseen_rows(self) -> int:
        """Roughly how many rows there are, where DuckDB would take a long scan for a short one."""
        return 0

    def flat_columns(self) -> tuple[Column, ...]:
        """Its columns, for a use that knows no segments."""
        if self.children:
            message = f"{self.found_in or 'this file'} has several segments; HOLD the fields that are wanted here"
            raise FexError(Code.NOT_SUPPORTED, message)
        return self.columns

    def relation(self) -> Relation:
        refuse_view(self.clusters, self.found_in)
        return Relation(self.flat_columns(), self.scan())

    @abstractmethod
    def select(self, needed: list[int], numbered: bool) -> str:
        """The SQL of `scan`."""

    def select_path(self, needed: Sequence[list[int]]) -> str | None:
        """The SQL of `scan_path`."""
        return None


def source_tree(synonym: Synonym, make: Callable[[Synonym], Source]) -> Source:
    """Make a source for each segment, of a synonym of that one alone, and give the root."""
    sources: dict[str, Source] = {}
    for segment in synonym.segments:
        source = make(structs.replace(synonym, segments=(segment,)))
        if sources:
            source.parent = sources[segment.parent]
            source.parent.children.append(source)
        sources[segment.name] = source
    return sources[synonym.segments[0].name]


class TableScan(Struct, frozen=True):
    """A scan of a database's table that is put off until the whole query is known."""

    source: Source
    columns: Mapping[int, str]
    """The name that it gives to each of some of the source's columns, by their indexes."""
    read_order: str = ""
    """The name of a column that numbers the rows, if one is needed."""


class InputFile(Struct, frozen=True):
    """A file that is ready to be read, at the local path `version.path`."""

    version: Version
    shown: str
    """Its own path, as messages show it. The local file may be a copy with another name."""
    filedef: FileDef | None = None
    has_our_synonym: bool = False
    """Whether this agent made its synonym, so that no person's word in that is to be doubted."""
    has_pages: bool = False
    """Whether it holds the pages of a web service, one on each line."""


class Paging(Struct, frozen=True):
    """Where a document has its records, and how a web service leads from one page to the next."""

    records: str = ""
    next: str = ""
    cursor: str = ""
    """The parameter that takes the value at `next`, if that is no URL."""
    page: str = ""
    """The parameter that takes the page's number."""
    optional: str = ""
    """YES if the first page may lack the key `next`, when it is the only one."""

    ATTRIBUTES: ClassVar = ("RECORDS", "NEXT", "NEXT_AS", "PAGE", "NEXT_OPTIONAL")
    """What the Access File calls each."""

    @classmethod
    def of(cls, option: Callable[[str], str]) -> "Paging":
        return cls(*map(option, cls.ATTRIBUTES))

    @property
    def access(self) -> Attributes:
        return tuple((name, value) for name, value in zip(self.ATTRIBUTES, structs.astuple(self), strict=True) if value)


class Choices(Struct, frozen=True):
    """What CREATE SYNONYM may say about a file."""

    encoding: str = "utf-8-sig"
    delimiter: str = ""
    worksheet: str = ""
    paging: Paging = Paging()
    splits_lists: bool = True
    """Whether the lists in JSON records may become segments."""


class Writer:
    """Writes rows in one format, with the choices of one HOLD, SAVE or PCHOLD."""

    __slots__ = ()

    ending: str
    media_type: str
    is_text: ClassVar[bool] = True
    """Whether PCHOLD also shows the file."""
    saves_missing: ClassVar[bool] = True
    """Whether SAVE keeps missing values unasked."""

    @property
    def line_end(self) -> str:
        """What ends each record, if more can be appended to a file. Empty if none can."""
        return ""

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        """Write a new local file, and give the number of rows."""
        raise NotImplementedError

    def synonym(self, columns: tuple[Column, ...]) -> Synonym | None:
        """The synonym with which its format reads the file back, if there is one."""
        return None

    def header(self, relation: Relation, workspace: Workspace) -> str:
        """The first line, if a file that is appended to has that already."""
        return ""

    def for_work_file(self) -> "Writer":
        """The writer of a HOLD file that only we will read."""
        return self


class FileFormat:
    """A kind of file. A format overrides what it can do; the rest is refused."""

    has_paths = False
    """Whether its records can be found by a path, as RECORDS gives one."""
    has_pages = False
    """Whether it can read a file that `has_pages`."""

    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        """The file's rows, as a synonym with one of the format's SUFFIXes describes them."""
        raise FexError(Code.NOT_SUPPORTED, f"a file with SUFFIX={synonym.suffix} cannot be read")

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        """The rows of a file with no Master. With the source's synonym, `read` gives the same rows."""
        raise FexError(Code.NOT_SUPPORTED, "a file of this format cannot be read without a Master File")

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        """The writer for the destination's `format`, which is one of this format's names."""
        raise FexError(Code.NOT_SUPPORTED, f"FORMAT {destination.format} cannot be written", offset=destination.offset)
