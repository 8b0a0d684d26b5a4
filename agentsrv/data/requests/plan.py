"""A request with its names bound: what is to be read, grouped, worked out and shown."""

from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec import Struct

from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.formulas import Formulas
from agentsrv.data.requests.query_builder import Ordering, Rows, columns_in
from agentsrv.data.requests.records import Records
from agentsrv.data.requests.widening import is_amount
from fexlang.requests.syntax import Request, Selection, Sort, Tiles


class Key(Struct, frozen=True):
    """A BY or ACROSS phrase."""

    sort: Sort
    field: Field
    value: Sql | None = None
    """How it is worked out from a record, if it is not simply the field."""
    run: str = ""
    """Under TABLEF, the column that counts the changes of this key and those before it."""
    rank: str = ""
    """The column for its rank, if that is shown or limited."""
    listed: tuple[Sql, ...] = ()
    """The values after ROWS or COLUMNS."""

    @property
    def place(self) -> str:
        """If it has listed values, the column with each one's place among them, from 1."""
        return f"{self.field.column}_listed"

    @property
    def read(self) -> set[str]:
        """The columns of a record that it is worked out from."""
        return columns_in(self.value or self.field.typed.sql)

    @property
    def ordering(self) -> Ordering:
        if self.run or self.listed:
            return Ordering(self.run or self.place)
        return Ordering(self.field.column, self.sort.descending, self.field.nullable and not self.sort.descending)


class TileColumns(Struct, frozen=True):
    """The columns behind a sort key's TILES."""

    key: Key
    tiles: Tiles
    records: str
    """How many records have the line's value of the key."""
    tile: str
    rank: str
    """The tile's place among those that have records."""


Grouping = tuple[str, ...]


def grouping_of(keys: list[Key]) -> Grouping:
    """The columns that tell the keys' groups apart."""
    names = (name for key in keys if not key.sort.total for name in (key.run, key.field.column) if name)
    return tuple(dict.fromkeys(names))


class Measure(Struct, frozen=True):
    """An aggregate of a field over each group of records."""

    function: str
    """As its prefix is spelt: `AVE`, `CNT.DST`."""
    operand: Field
    grouping: Grouping
    refuses_numbers: bool = False
    """Whether it stands for SUM of text that nobody has declared, and whose numbers would seem to be added up."""


class Role(Enum):
    KEY = auto()
    HIDDEN_KEY = auto()
    VALUE = auto()
    HIDDEN_VALUE = auto()
    OPERAND = auto()
    """Not asked for, but needed by a COMPUTE or a change of format."""
    WORK = auto()
    """What FOCUS leaves in its own HOLD files: the rank behind BY HIGHEST n, and the result of each WHERE TOTAL."""


class Output(Struct, frozen=True):
    """A column of the result."""

    field: Field
    role: Role
    title: str | None = None
    """From AS."""
    prefix: str = ""
    across: tuple[str, ...] | None = None
    """Set if it is repeated for each ACROSS value; those values, once they are known."""
    depth: int | None = None
    """For a sort key or an earlier verb's value, how many sort keys settle it."""
    verb: int | None = None
    """For a verb's value, the place of that verb."""

    @property
    def shown(self) -> bool:
        return self.role in (Role.KEY, Role.VALUE)


class AcrossSummary(Struct, frozen=True):
    """One more set of columns after the values of an ACROSS field, which summarises their cells."""

    depth: int
    """How many ACROSS fields are outside that one."""
    title: str
    shown: frozenset[str]
    functions: dict[Field, str]
    """What is done with each column that is summarised. The others that are shown are worked out from those."""


@dataclass
class Plan:
    context: Context
    request: Request
    records: Records
    detail: bool
    """Whether each record makes a line."""
    formulas: Formulas
    """What is worked out for each line."""
    row_formulas: Formulas
    """What is worked out for each row, after ACROSS has gathered its cells."""
    selections: list[Selection] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    across: list[Key] = field(default_factory=list)
    read: dict[str, Field] = field(default_factory=dict)
    """The fields that are taken from the records, by column."""
    measures: dict[Measure, Field] = field(default_factory=dict)
    ranks: dict[str, Field] = field(default_factory=dict)
    """The columns for RNK., with what they rank."""
    tiles: list[TileColumns] = field(default_factory=list)
    cells: dict[str, int] = field(default_factory=dict)
    """The columns that stand for `Cn` after ACROSS, with their n."""
    grouped_tests: list[Sql] = field(default_factory=list)
    total_tests: list[Sql] = field(default_factory=list)
    counter: str = ""
    """The column that numbers the lines: for LIST, and to complete the key of a FOCUS file."""
    counted_within: Grouping = ()
    outputs: list[Output] = field(default_factory=list)
    extras: set[str] = field(default_factory=set)
    """The columns that a report's headings and conditions need besides."""
    across_summaries: list[AcrossSummary] = field(default_factory=list)
    """Those of a report, the innermost first."""

    @property
    def grouping(self) -> Grouping:
        return grouping_of(self.keys + self.across)

    @property
    def keeps_all_values(self) -> bool:
        """Whether a line of several facts stays if one of them has nothing for it."""
        return len(self.records.main.roots) > 1 and self.context.setting("BLEND-MODE") == "ALL-VALUES"

    @property
    def drops_lines(self) -> bool:
        return bool(self.grouped_tests or self.total_tests) or any(key.sort.is_limited for key in self.keys)

    def adds_up(self, output: Output) -> bool:
        """Whether totals take the column in."""
        return output.role is Role.VALUE and is_amount(output.field.format) and output.field.column != self.counter


class Lines(Struct, frozen=True):
    """A request's result, not yet fetched."""

    rows: Rows
    outputs: tuple[Output, ...]
    records: int | None
    """How many passed the selection; None if there is one line for each."""
