"""Puts a noun in the plural, for messages that count things."""


def plural(noun: str, number: float) -> str:
    """The noun as it stands after that number: `row` or `rows`, `DAY` or `DAYS`."""
    if number == 1:
        return noun
    return noun + ("S" if noun.isupper() else "s")
