"""A value in SQL. In SortCL a field is text, and its type tells how that text is compared and converted."""

from msgspec import Struct, structs

from fexlang.errors import Code

NUMBER_TYPES = ("NUMERIC", "WHOLE_NUMBER", "CURRENCY")
MOMENT_TYPES = {"ISO_DATE": "DATE", "ISO_TIMESTAMP": "TIMESTAMP"}
TYPES = ("ASCII", "ALPHA_DIGIT", "ALPHA", "DIGIT", "UTF8", *NUMBER_TYPES, *MOMENT_TYPES, "ISO_TIME")

OPEN_SCALE = 10
"""The decimals that are kept of a number whose PRECISION is not given."""


class Origin(Struct, frozen=True):
    """Where a field's text was read, for the message if it cannot be converted."""

    field: str
    inputs: tuple[tuple[str, int], ...]
    """For each, SQL for its name, and the number of lines before its first record."""
    record: str
    """The column with the record's number in its input."""
    input: str = ""
    """The column with the input's number, if there are several."""

    @property
    def place(self) -> str:
        """Spell the input, the record and the field, as arguments of CONCAT."""
        places = [f"{name}, ', record ', {self.record} + {skipped}" for name, skipped in self.inputs]
        branches = " ".join(f"WHEN {number} THEN CONCAT({place})" for number, place in enumerate(places, 1))
        return f"{f'CASE {self.input} {branches} END' if self.input else places[0]}, ', ', {self.field}, ': '"


class Value(Struct, frozen=True):
    """A value as SQL: a `text`, a `number` or both."""

    text: str = ""
    """Never NULL."""
    number: str = ""
    """NULL for a blank."""
    scale: int | None = None
    """The decimals of `number`; None for a float."""
    type: str = "ASCII"
    padded: bool = False
    """Whether its trailing blanks only fill a fixed width."""
    blank: bool = True
    """Whether `number` may be NULL."""
    shows_blank: bool = False
    """Whether such a NULL is written as blanks, and not as zero."""
    origin: Origin | None = None

    @property
    def numeric(self) -> bool:
        return self.type in NUMBER_TYPES

    def as_text(self) -> str:
        if self.text:
            return self.text
        if self.scale == 0:
            digits = f"CAST({self.number} AS VARCHAR)"
        else:
            exact = self.number if self.scale else f"CAST({self.number} AS DECIMAL(38, {OPEN_SCALE}))"
            digits = f"RTRIM(RTRIM(CAST({exact} AS VARCHAR), '0'), '.')"
        return f"COALESCE({digits}, '')" if self.blank else digits

    def trimmed(self) -> str:
        return f"RTRIM({self.as_text()})" if self.padded else self.as_text()

    def as_number(self, scale: int = OPEN_SCALE) -> "Value":
        if self.number:
            return self
        text = f"TRANSLATE({self.text}, '$,', '')" if self.type == "CURRENCY" else self.text
        if not self.origin:
            return number(f"CAST(NULLIF(TRIM({text}), '') AS DECIMAL(38, {scale}))", scale, blank=True)
        return number(self._or_error(f"TRY_CAST({text} AS DECIMAL(38, {scale}))", text, "a number"), scale, blank=True)

    def at_scale(self, scale: int | None) -> str:
        """Cast the number to a scale. Left to unify two wide decimals, DuckDB would drop decimals of the finer one."""
        return (
            f"CAST({self.number} AS DOUBLE)" if scale is None and self.scale is not None else self.rounded(scale).number
        )

    def rounded(self, decimals: int | None) -> "Value":
        value = self.as_number(OPEN_SCALE if decimals is None else decimals)
        if decimals in (None, value.scale):
            return value
        return structs.replace(value, number=f"CAST({value.number} AS DECIMAL(38, {decimals}))", scale=decimals)

    def or_zero(self) -> str:
        value = self.as_number()
        return f"COALESCE({value.number}, 0)" if value.blank else value.number

    def as_moment(self, type: str) -> str:
        """Convert to a date or time. The full year must come first: DuckDB would put 12/01/26 in the year 12."""
        text = self.as_text()
        converted = f"TRY_CAST(REGEXP_EXTRACT({text}, '^ *([0-9]{{4}}.*)', 1) AS {MOMENT_TYPES[type]})"
        return self._or_error(converted, text, "an ISO date")

    def _or_error(self, converted: str, text: str, kind: str) -> str:
        place = f"{self.origin.place}, " if self.origin else ""
        message = f"'(FOC{Code.RECORD_UNREADABLE.value}) ', {place}'\"', LEFT({self.as_text()}, 80), '\" is not {kind}'"
        return f"COALESCE({converted}, CASE WHEN TRIM({text}) <> '' THEN ERROR(CONCAT({message})) END)"

    def comparable(self, type: str = "") -> str:
        """What sorts and groups as the type does. It is never NULL."""
        type = type or self.type
        if type in NUMBER_TYPES:
            return self.or_zero()
        if type in MOMENT_TYPES:
            return f"COALESCE({self.as_moment('ISO_TIMESTAMP')}, TIMESTAMP '0001-01-01')"
        return self.as_text()


def number(sql: str, scale: int | None, *, blank: bool = False) -> Value:
    return Value(number=sql, scale=scale, type="NUMERIC", blank=blank)


def widest(scales: list[int | None]) -> int | None:
    return None if None in scales else max(scale or 0 for scale in scales)
