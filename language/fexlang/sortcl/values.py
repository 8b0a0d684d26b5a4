"""A value in SQL. In SortCL a field is text, and its type tells how that text is compared and converted."""

from msgspec import Struct, structs

NUMBER_TYPES = ("NUMERIC", "WHOLE_NUMBER", "CURRENCY")
MOMENT_TYPES = {"ISO_DATE": "DATE", "ISO_TIMESTAMP": "TIMESTAMP"}
TYPES = ("ASCII", "ALPHA_DIGIT", "ALPHA", "DIGIT", "UTF8", *NUMBER_TYPES, *MOMENT_TYPES, "ISO_TIME")

OPEN_SCALE = 10
"""The decimals that are kept of a number whose PRECISION is not given."""


class Value(Struct, frozen=True):
    """It has a `text`, a `number` or both."""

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
        return number(f"CAST(NULLIF(TRIM({text}), '') AS DECIMAL(38, {scale}))", scale, blank=True)

    def at_scale(self, scale: int | None) -> str:
        """Left to find one type for two wide decimals, DuckDB would drop the decimals of the finer one."""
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
        return f"CAST(NULLIF(TRIM({self.as_text()}), '') AS {MOMENT_TYPES[type]})"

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
