"""Makes random tables, and random UPDATE and DELETE statements for them, in the parts of SQL where engines differ."""

from datetime import date, datetime
from decimal import Decimal

INTEGERS = (-7, -1, 0, 1, 2, 3, 7, 10, 30)
DECIMALS = tuple(map(Decimal, ("-7.55", "-0.50", "0.00", "0.10", "0.30", "1.00", "2.50", "7.55", "100.25")))
TEXTS = ("", " ", "a", "A", "a ", "ab", "Ab", "aB ", "b", "B", "é", "É", "e", "a%", "a_", "7", "07", "it's", "a\\b")
DAYS = tuple(map(date.fromisoformat, ("2020-02-29", "2030-12-15", "2031-01-15", "2031-01-31", "2031-03-01")))
MOMENTS = tuple(map(datetime.fromisoformat, ("2031-01-15 00:00", "2031-01-15 10:30", "2031-01-31 23:59:59.25")))
VALUES = {"integer": INTEGERS, "decimal": DECIMALS, "text": TEXTS, "day": DAYS, "moment": MOMENTS}
VALUES["float"] = (-1.5, 0.0, 0.1, 2.0, 1 / 3)
COLUMNS = {
    "a": "integer",
    "b": "integer",
    "x": "decimal",
    "f": "float",
    "s": "text",
    "u": "text",
    "d": "day",
    "m": "moment",
}
"""These follow `id`, which is a key in some tables."""

# A word in braces stands for an expression of that kind.
_FORMS = {
    "integer": (
        *("{integer} + {integer}", "{integer} - {integer}", "{integer} * {integer}", "{integer} // {integer}"),
        *("{integer} % {integer}", "greatest({integer}, {integer})", "least({integer}, {integer})", "length({text})"),
        *("coalesce({integer}, {integer})", "nullif({integer}, {integer})", "abs({integer})", "{day} - {day}"),
        *("date_diff('month', {day}, {day})", "dayofweek({day})", "year({day})", "CAST({decimal} AS INTEGER)"),
        *("CASE WHEN {test} THEN {integer} ELSE {integer} END", "strpos({text}, {text})", "hour({moment})"),
        *("(SELECT max(b) FROM t)", "(SELECT count(*) FROM t z WHERE z.a < t.a)", "TRY_CAST({text} AS INTEGER)"),
        *("(SELECT max(n) FROM other WHERE word = t.s)", "(SELECT min(n) FROM listed WHERE n > t.a)"),
        "DTPART(d, MONTH)",
    ),
    "decimal": (
        *("{decimal} + {decimal}", "{decimal} - {integer}", "{decimal} * {integer}", "{decimal} * {decimal}"),
        *("{decimal} % 2", "round({decimal}, 1)", "round({decimal} / 3, 2)", "{integer} / 2", "log(100)"),
        *("floor({decimal})", "CAST({float} AS DECIMAL(9, 2))", "greatest({decimal}, {integer})"),
    ),
    "float": ("{integer} / {integer}", "{float} * 2", "{float} + {decimal}", "sqrt(abs({integer}))", "{decimal} / 4"),
    "text": (
        *("{text} || {text}", "concat({text}, {text})", "upper({text})", "lower({text})", "trim({text})"),
        *("substr({text}, {integer}, 2)", "CAST({integer} AS VARCHAR)", "CAST({decimal} AS VARCHAR)"),
        *("replace({text}, 'a', 'b')", "greatest({text}, {text})", "coalesce({text}, {text})", "left({text}, 1)"),
        *("strftime({day}, '%d%m')", "(SELECT min(word) FROM other)", "RPAD(s, 3, '-')", "INITCAP(u)"),
    ),
    "day": (
        *("{day} + CAST({integer} AS INTEGER)", "{day} - 30", "{day} + 1", "{day} + INTERVAL 1 MONTH"),
        *("last_day({day})", "CAST({moment} AS DATE)", "greatest({day}, {day})", "DTADD(d, MONTH, 1)"),
    ),
    "moment": ("{moment} + INTERVAL 90 MINUTE", "date_trunc('hour', {moment})", "CAST({day} AS TIMESTAMP)"),
    "test": (
        *("{test} AND {test}", "{test} OR {test}", "NOT {test}", "{text} LIKE {text}", "{text} ILIKE 'a%'"),
        *("{integer} NOT IN (SELECT n FROM other)", "{integer} IN (SELECT n FROM listed)"),
        *("{text} IN (SELECT word FROM other)", "EXISTS (SELECT * FROM other WHERE n = t.a)"),
        *("NOT EXISTS (SELECT 1 FROM t z WHERE z.s = t.s AND z.id < t.id)", "{integer} IN (1, 2, NULL)"),
        *("{integer} NOT IN (1, NULL)", "{text} IS DISTINCT FROM {text}", "{integer} > {decimal}"),
        "{day} < {moment}",
    ),
}
FOCUS_FUNCTIONS = ("DTPART", "DTADD", "INITCAP")
_SIGNS = ("=", "<>", "<", "<=", ">", ">=")


def literal(value):
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, date):
        return f"{'TIMESTAMP' if isinstance(value, datetime) else 'DATE'} '{value}'"
    return f"{value!r}e0" if isinstance(value, float) else str(value)


class Generator:
    def __init__(self, random):
        self.random = random

    def rows(self, *, keyed):
        """Without a key, some rows are equal."""
        rows = [(number, *map(self._value, COLUMNS.values())) for number in range(1, 9)]
        self.random.shuffle(rows)
        return rows if keyed else [*rows, *self.random.choices(rows, k=3)]

    def other_rows(self):
        return [(self._value("integer"), self._value("text")) for _ in range(4)]

    def statement(self):
        random = self.random
        is_plain = random.random() < 0.45
        test = self._plain_test(2) if is_plain or random.random() < 0.2 else self._expression("test", 2)
        where = f" WHERE {test}" if random.random() < 0.9 else ""
        if random.random() < 0.35:
            return f"DELETE FROM t{where}"
        if random.random() < 0.15:
            # A key stays unique, since a file would not enforce it.
            swaps = ("a = b, b = a", "s = u, u = s", "id = id + 100", "a = a + 1, b = a")
            return random.choice(
                [
                    *(f"UPDATE t SET {each}{where}" for each in swaps),
                    "UPDATE t SET id = id + 1",
                    "UPDATE t SET id = 9 - id",
                ]
            )
        value = self._plain_value if is_plain else self._any_value
        columns = random.sample(list(COLUMNS), random.choice((1, 1, 2, 3)))
        return f"UPDATE t SET {', '.join(f'{column} = {value(column)}' for column in columns)}{where}"

    def _value(self, kind):
        return None if self.random.random() < 0.15 else self.random.choice(VALUES[kind])

    def _constant(self, kind):
        random = self.random
        value = random.choice(VALUES[kind])
        if kind in ("day", "moment", "integer") and random.random() < 0.2:
            return f"'{value}'"
        if kind == "day" and random.random() < 0.3:
            return f"{literal(value)} - {random.choice(('30', '1', 'INTERVAL 1 MONTH', 'INTERVAL 1 HOUR'))}"
        return literal(random.choice(DECIMALS) if kind == "integer" and random.random() < 0.1 else value)

    def _plain_value(self, column):
        random, kind = self.random, COLUMNS[column]
        if kind in ("integer", "decimal") and random.random() < 0.4:
            return f"{column} {random.choice('+-')} {literal(abs(random.choice(VALUES[kind])))}"
        return "NULL" if random.random() < 0.1 else self._constant(kind)

    def _any_value(self, column):
        kind = COLUMNS[column]
        if kind in ("integer", "decimal") and self.random.random() < 0.15:
            kind = self.random.choice(("integer", "decimal", "float"))
        return self._expression(kind, 2)

    def _plain_test(self, depth):
        """One of the kind that a database may be sent."""
        random = self.random
        if depth and random.random() < 0.4:
            form = random.choice(("({} AND {})", "({} OR {})", "{} AND {}", "NOT ({})"))
            return form.format(self._plain_test(depth - 1), self._plain_test(depth - 1))
        column, kind = random.choice(list(COLUMNS.items()))
        one, two, sign, no = (
            self._constant(kind),
            self._constant(kind),
            random.choice(_SIGNS),
            random.choice(("", "NOT ")),
        )
        forms = [f"{column} {sign} {one}", f"t.{column} = {one}", f"{one} {sign} {column}", f"{column} IS {no}NULL"]
        forms += [f"{column} {no}IN ({one}, {two})", f"{column} {no}BETWEEN {one} AND {two}"]
        forms.append(f"{column} {sign} {self._column(kind)}")
        if kind == "text":
            forms.append(f"{column} {no}LIKE {literal(random.choice(TEXTS) + '%')}")
        return random.choice(forms)

    def _column(self, kind):
        return self.random.choice([column for column, each in COLUMNS.items() if each == kind])

    def _expression(self, kind, depth):
        random = self.random
        if kind == "test" and (not depth or random.random() < 0.4):
            compared = random.choice(list(VALUES))
            return f"({self._expression(compared, depth)} {random.choice(_SIGNS)} {self._expression(compared, 0)})"
        if kind != "test" and (not depth or random.random() < 0.25):
            return self._column(kind) if random.random() < 0.7 else f"({literal(random.choice(VALUES[kind]))})"
        first, *rest = random.choice(_FORMS[kind]).split("{")
        parts = (part.split("}") for part in rest)
        return f"({first}{''.join(self._expression(inner, depth - 1) + text for inner, text in parts)})"
