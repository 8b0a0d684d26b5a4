"""The syntax trees of requests and of the commands that prepare them."""

from typing import Literal

from fexlang.destinations import Destination
from fexlang.formats import Format
from fexlang.loads.syntax import Load, MergeInto
from fexlang.nodes import Expression, FileName, Name, Node

MissingRule = Literal["OFF", "ON", "SOME", "ALL"]


class Assignment(Node, frozen=True):
    """One line of a DEFINE or COMPUTE."""

    name: str
    format: Format | None
    expression: Expression | None
    """None where the line only declares the field."""
    missing: MissingRule = "OFF"
    anchor: Name | None = None
    """The field after WITH."""
    title: str | None = None
    aggregates: bool = False
    """Whether it is an AGGREGATABLE DEFINE that uses a prefix, and so is worked out for each line."""
    redefines: Name | None = None
    """The field, of several with its name, that it stands for from now on."""


class DefineFile(Node, frozen=True):
    file: FileName
    """The name `*` stands for every file."""
    mode: str
    """CLEAR, ADD, SAVE or RETURN."""
    assignments: tuple[Assignment, ...]


class DefineFunction(Node, frozen=True):
    """A DEFINE FUNCTION. With no assignments, it clears the function, or all of them if the name is `*`."""

    name: str
    parameters: tuple[tuple[str, Format], ...]
    assignments: tuple[Assignment, ...]


class Join(Node, frozen=True):
    name: str
    kind: str
    """INNER, LEFT_OUTER, RIGHT_OUTER or FULL_OUTER; empty if not written."""
    multiple: bool
    host: FileName
    child: FileName
    host_keys: tuple[Name, ...]
    child_keys: tuple[Name, ...]
    conditions: tuple[Expression, ...] | None = None
    """Those of the conditional form, whose one key on each side only says where the child is attached."""
    virtual: bool = False
    """Whether WITH says that a host key is still to be defined."""


class JoinClear(Node, frozen=True):
    name: str


class Item(Node, frozen=True):
    """A field that a verb displays or a request sorts by, with any prefixes in its name; or a COMPUTE."""

    name: str
    format: Format | None = None
    title: str | None = None
    noprint: bool = False
    within: Name | None = None
    assignment: Assignment | None = None


class Bands(Node, frozen=True):
    word: str
    """IN-GROUPS-OF or IN-RANGES-OF."""
    size: str
    top: str | None

    @property
    def shows_end(self) -> bool:
        return self.word == "IN-RANGES-OF"


class Tiles(Node, frozen=True):
    count: int
    top: int | None
    """The highest number of a tile that is kept."""
    limit: int | None
    """From HIGHEST n or LOWEST n: how many tiles with records are kept."""
    title: str | None


class ListedValue(Node, frozen=True):
    """One of the values after ROWS or COLUMNS."""

    text: str
    title: str | None = None


class Sort(Node, frozen=True):
    item: Item
    descending: bool = False
    limit: int | None = None
    total: bool = False
    rank_title: str | None = None
    """Set by RANKED."""
    bands: Bands | None = None
    tiles: Tiles | None = None
    listed: tuple[ListedValue, ...] = ()
    """The only values that it shows, in their order, with or without records."""
    others: str | None = None
    """From PLUS OTHERS: the label of one more line, for the values beyond the limit."""

    @property
    def is_limited(self) -> bool:
        return self.limit is not None or bool(self.tiles and (self.tiles.top or self.tiles.limit))


class Verb(Node, frozen=True):
    word: str
    """PRINT, LIST, SUM or COUNT."""
    items: tuple[Item, ...]
    by: tuple[Sort, ...]


class Test(Node, frozen=True):
    condition: Expression
    stage: Literal["RECORD", "GROUPED", "TOTAL"] = "RECORD"
    untyped: bool = False
    """Its literals are bare words, which are text or numbers as the tested field is."""


class Selection(Node, frozen=True):
    """One file, and which of its records are wanted."""

    file: FileName
    tests: tuple[Test, ...] = ()
    record_limit: int | None = None
    read_limit: int | None = None


Line = tuple[str | Name, ...]
"""A line of a heading: text, and the fields that are set into it."""


class Caption(Node, frozen=True):
    """Lines above or below the report, or each group of the field `on`."""

    on: Name | None
    above: bool
    lines: tuple[Line, ...]
    when: Expression | None = None
    multilines: bool = False


class Totalled(Node, frozen=True):
    """A field on a summary line. `*` stands for all, and an empty name for all the numbers."""

    name: str
    prefix: str = ""
    """What is done with its values, such as AVE."""
    rolls: bool = False
    """From ROLL.: whether those are the values of the next summary lines further in."""


class Recap(Node, frozen=True):
    """Values that are worked out from the sums of each group of the field `on`, or of the report."""

    on: Name | None
    assignments: tuple[Assignment, ...]
    when: Expression | None = None


class Subtotal(Node, frozen=True):
    """A line of sums under each group of the field `on`, or under the report."""

    on: Name | None
    outer: bool = False
    """Whether the groups outside that one get it too."""
    recompute: bool = False
    fields: tuple[Totalled, ...] = ()
    title: str | None = None
    when: Expression | None = None
    multilines: bool = False
    is_column_total: bool = False


class Setting(Node, frozen=True):
    name: str
    value: str


class Expectation(Node, frozen=True):
    """ON TABLE EXPECT ROWS, or EXPECT NO ROWS."""

    has_rows: bool
    text: str


class Request(Node, frozen=True):
    selections: tuple[Selection, ...]
    """The main file, then those after MORE."""
    verbs: tuple[Verb, ...]
    across: tuple[Sort, ...] = ()
    row_computes: tuple[Item, ...] = ()
    """The COMPUTEs after ACROSS, which are worked out once for a whole row."""
    line_tests: tuple[Test, ...] = ()
    row_total: Item | None = None
    totals_only_cells: bool = False
    """Whether the row total is an ACROSS-TOTAL, which leaves out the fields of earlier verbs."""
    presorted: bool = False
    """TABLEF."""
    captions: tuple[Caption, ...] = ()
    subtotals: tuple[Subtotal, ...] = ()
    recaps: tuple[Recap, ...] = ()
    grand_total: bool = True
    """Whether subtotals bring a total with them. NOTOTAL turns it off."""
    settings: tuple[Setting, ...] = ()
    destination: Destination | None = None
    load: Load | MergeInto | None = None
    expectation: Expectation | None = None
    rejects: str = ""
    error_limit: int = 0
    written_tests: tuple[str, ...] = ()
    """Its WHERE and IF phrases, for a heading to show."""


class MatchStep(Node, frozen=True):
    request: Request
    keep: str


class Match(Node, frozen=True):
    first: Request
    steps: tuple[MatchStep, ...]
    destination: Destination
