"""Builds a query as a chain of named steps. Only the columns that something later uses are written out."""

import re
from collections.abc import Iterable

from msgspec import Struct, structs

from fexlang.sortcl.values import Value

PLACE, RANK, TEXT, NOTHING = "LINE_PLACE", "LINE_RANK", "LINE_TEXT", "NO_FIELD"
"""Columns of the translation's own."""

_LITERAL = re.compile(r"'(?:[^']|'')*+'")
_NAME = re.compile(r"\w+")
_WIDTH = 100
# Words of SQL, or of the command round it, that a script may well use for a field.
_RESERVED = frozenset(
    """
    ALL ANALYSE ANALYZE AND ANTI ANY ARRAY AS ASC ASOF ASYMMETRIC AT AUTHORIZATION BETWEEN BINARY BOTH BY CASE CAST
    CHECK COLLATE COLLATION COLUMN COLUMNS CONCURRENTLY CONSTRAINT CREATE CROSS CUBE CURRENT_DATE CURRENT_TIME
    CURRENT_TIMESTAMP CURRENT_USER DEFAULT DEFERRABLE DELETE DESC DESCRIBE DISTINCT DO DROP ELSE END EXCEPT EXISTS
    FALSE FETCH FILE FOR FOREIGN FREEZE FROM FULL GLOB GRANT GROUP HAVING IF ILIKE IN INITIALLY INNER INSERT INTERSECT
    INTERVAL INTO IS ISNULL JOIN LAMBDA LATERAL LEADING LEFT LIKE LIMIT LOCK MAP NATURAL NOT NOTNULL NULL OFFSET ON
    ONLY OR ORDER OUTER OVER OVERLAPS PARTITION PIVOT PLACING POSITIONAL PRIMARY QUALIFY RANGE READ REFERENCES RETURNING
    RIGHT ROLLUP ROW ROWS SAMPLE SELECT SEMI SET SHOW SIMILAR SOME STRUCT SUMMARIZE SYMMETRIC TABLE TABLEF TABLESAMPLE
    THEN TO TRAILING TRUE UNION UNIQUE UNPIVOT UPDATE USER USING VALUES VARIADIC VERBOSE WHEN WHERE WINDOW WITH XOR
    """.split()  # noqa: SIM905
)


class Namer:
    """Hands out names that are safe in SQL and differ from each other."""

    def __init__(self, taken: Iterable[str] = (PLACE, RANK, TEXT, NOTHING)) -> None:
        self._taken = {name.upper() for name in taken}

    def copy(self) -> "Namer":
        return Namer(self._taken)

    def __call__(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "_", hint)[:48] or "VALUE"
        stem = f"F_{stem}" if not stem[0].isalpha() or re.fullmatch(r"(?i)E\d+", stem) else stem
        if stem.upper() in _RESERVED:
            stem += "_"
        name, count = stem, 1
        while name.upper() in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name.upper())
        return name


class Select(Struct):
    name: str
    source: str
    columns: dict[str, str]
    keeps_all: bool = False
    clauses: tuple[str, ...] = ()

    def lines(self, wanted: set[str] | None = None) -> list[str]:
        listed = [
            sql if sql == name else f"{sql} AS {name}"
            for name, sql in self.columns.items()
            if wanted is None or name in wanted
        ]
        listed = ["*", *listed] if self.keeps_all else listed or [f"1 AS {NOTHING}"]
        source = [f"FROM {self.source}"] if self.source else []
        return [*wrapped("SELECT ", listed), *source, *self.clauses]


class Union(Struct):
    name: str
    parts: list[Select]

    def lines(self, wanted: set[str] | None = None) -> list[str]:
        return [line for part in self.parts for line in ("UNION ALL", *part.lines(wanted))][1:]


class Rows:
    """The records at some point of the job. Each method adds a step."""

    def __init__(self, namer: Namer, source: str, steps: Iterable[Select | Union] = ()) -> None:
        self.namer = namer
        self.source = source
        self.steps = list(steps)
        self.columns: list[str] = []
        self.fields: dict[str, Value] = {}
        """By each name, in capitals, that the script may use."""
        self.order: list[str] = []
        """The terms of an ORDER BY that leaves no ties."""
        self.in_order = True
        """Whether they come in that order without being sorted."""
        self.keys: dict[str, str] = {}
        """The column of each sort key, by the SQL of its value."""
        self.checks: list[str] = []
        """For the records that an input selects: branches of a CASE, which fail the run or drop the record."""
        self.worked_out: dict[int, Value] = {}
        """The derived fields and conditions, by their statement's id. They hold until other rows are selected."""
        self._added: dict[str, str] = {}

    def branch(self, namer: Namer | None = None) -> "Rows":
        rows = Rows(namer or self.namer, self.source, self.steps)
        rows.columns, rows.fields, rows.order = list(self.columns), dict(self.fields), list(self.order)
        rows.in_order, rows.keys = self.in_order, dict(self.keys)
        return rows

    def select(self, hint: str, columns: dict[str, str], *clauses: str, keeps_all: bool = False) -> None:
        if clauses or not keeps_all:
            self._added.clear()
            self.worked_out.clear()
        self.append(Select(self.namer(hint.lower()), self.source, columns, keeps_all, clauses))
        self.columns = (self.columns if keeps_all else []) + list(columns)

    def append(self, step: Select | Union) -> None:
        self.steps.append(step)
        self.source = step.name

    def keep(self, hint: str, clause: str) -> None:
        self.in_order &= "OVER (" not in clause and "(SELECT " not in clause
        self.select(hint, {}, clause, keeps_all=True)

    def column(self, hint: str, sql: str) -> str:
        """The name of a column with that value. The SQL of a window can be used only through one."""
        if sql in self.columns:
            return sql
        if self._added.get(sql) not in self.columns:
            name, last = self.namer(hint.upper()), self.steps[-1] if self.steps else None
            self._added[sql] = name
            self.in_order &= "OVER (" not in sql and "(SELECT " not in sql
            is_open = isinstance(last, Select) and last.keeps_all and last.name == self.source and not last.clauses
            if isinstance(last, Select) and is_open and not names_in(sql) & set(last.columns):
                self.steps[-1] = structs.replace(last, columns={**last.columns, name: sql})
                self.columns.append(name)
            else:
                self.select(f"with_{hint}", {name: sql}, keeps_all=True)
        return self._added[sql]

    def stored(self, hint: str, value: Value) -> Value:
        """Put a value into columns, and return one that reads them."""
        number = value.number and self.column(hint, value.number)
        text = value.text and self.column(f"{hint}_TEXT" if number else hint, value.text)
        return structs.replace(value, text=text, number=number)

    @property
    def order_by(self) -> str:
        return f"ORDER BY {', '.join(self.order)}" if self.order else ""

    def query(self, columns: dict[str, str], *, ordered: bool = True) -> list[str]:
        clauses = (self.order_by,) if ordered and self.order and not self.in_order else ()
        lines = Select("", self.source, columns, False, clauses).lines()
        wanted, blocks = names_in(" ".join(lines)), list[list[str]]()
        for step in reversed(self.steps):
            if step.name in wanted:
                own = step.lines(wanted)
                wanted |= names_in(" ".join(own))
                blocks.append([f"{step.name} AS (", *(f"  {line}" for line in own), "),"])
        head = [line for block in reversed(blocks) for line in block]
        return [f"WITH {head[0]}", *head[1:-1], ")", *lines] if head else lines


def names_in(sql: str) -> set[str]:
    return set(_NAME.findall(_LITERAL.sub("", sql)))


def wrapped(opening: str, items: list[str]) -> list[str]:
    """A list on one line if it fits, and else with a line to each item. An item may have lines of its own."""
    line = opening + ", ".join(items)
    if len(line) <= _WIDTH and "\n" not in line:
        return [line]
    return [opening.rstrip(), *(f"  {part}" for part in ",\n".join(items).split("\n"))]
