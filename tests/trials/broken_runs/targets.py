"""The tables and files that generated work reads and writes: their synonyms, and the rows that they start with."""

from dataclasses import dataclass, field

import pyarrow
import pyarrow.parquet

from tests.databases import ENGINES

COLUMNS = {"ID": "INTEGER NOT NULL", "PART": "INTEGER", "QTY": "INTEGER"}
HISTORY_COLUMNS = COLUMNS | {"VALID_FROM": "DATE", "VALID_TO": "DATE", "IS_CURRENT": "INTEGER"}
TABLES = ("keyed", "unkeyed")
FORMS = (*TABLES, "csv", "parquet")


@dataclass
class Target:
    name: str
    form: str
    """One of `FORMS`, or `history`."""
    rows: list = field(default_factory=list)
    is_computed: bool = False
    """Whether it holds rows on the way that are neither among its first nor among its last."""

    @property
    def path(self):
        """None for a table."""
        return f"data/{self.name}.{self.form}" if self.form in ("csv", "parquet") else None

    def synonym(self, engine):
        """Its Master and Access File, by their names."""
        if self.form == "history":
            return {}
        if self.form == "parquet":
            return {f"procedures/{self.name}.mas": master(self.name, f"PARQUET, DATASET={self.path}")}
        if self.form == "csv":
            suffix, access = f"DFIX, DATASET={self.path}", "DELIMITER=',', HEADER=YES"
        else:
            suffix, access = ENGINES[engine], f"TABLENAME={self.name}, CONNECTION=db"
        return {
            f"procedures/{self.name}.mas": master(self.name, suffix),
            f"procedures/{self.name}.acx": f"SEGNAME={self.name}, {access}, $\n",
        }

    def statements(self, prefix):
        """SQL that makes the table. The prefix is a schema and a dot, or empty."""
        columns = HISTORY_COLUMNS if self.form == "history" else COLUMNS
        parts = [f"{name.lower()} {kind}" for name, kind in columns.items()]
        if self.form == "keyed":
            parts.append("PRIMARY KEY (id)")
        yield f"CREATE TABLE {prefix}{self.name} ({', '.join(parts)})"
        if self.rows:
            yield f"INSERT INTO {prefix}{self.name} VALUES {', '.join(map(str, self.rows))}"

    def write(self, root):
        path = root / self.path
        path.parent.mkdir(exist_ok=True)
        if self.form == "csv":
            path.write_text(as_csv(self.rows))
        else:
            schema = pyarrow.schema([(name, pyarrow.int32()) for name in COLUMNS])
            records = [dict(zip(COLUMNS, row, strict=True)) for row in self.rows]
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records, schema), path)


def master(name, suffix):
    fields = "".join(f"  FIELD={each}, ALIAS={each.lower()}, USAGE=I11, ACTUAL=A11, $\n" for each in COLUMNS)
    if not suffix.startswith("DFIX"):
        fields = fields.replace("ACTUAL=A11", "ACTUAL=I4")
    return f"FILENAME={name}, SUFFIX={suffix}, $\nSEGMENT={name}, SEGTYPE=S0, $\n{fields}"


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in [COLUMNS, *rows])
