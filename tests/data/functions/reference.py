"""Writes docs/functions.md from the signatures: `python -m tests.data.functions.reference`."""

from pathlib import Path

from fexlang.signatures.model import Takes
from fexlang.signatures.registry import FAMILIES, REFUSED_KINDS

PAGE = Path(__file__).parents[3] / "docs" / "functions.md"

TITLES = {
    "text": "Text",
    "fixed_text": "Text, with lengths",
    "words": "Words",
    "bits": "Bytes and bits",
    "regular_expressions": "Regular expressions",
    "numbers": "Numbers and choices",
    "trigonometry": "Trigonometry",
    "conversions": "Conversions",
    "dates": "Dates",
    "times": "Date-times",
    "other_lines": "Other lines",
    "environment": "The clock, the machine and the agent",
}

INTRODUCTION = """\
# Functions

<!-- Generated from language/fexlang/signatures by `python -m tests.data.functions.reference`. -->

A function gives the same answer in `-SET`, `DEFINE`, `COMPUTE` and `WHERE`, unless its entry limits it.
[Formats and expressions](formats.md) describes the values that it works on.

A `DEFINE FUNCTION` hides the built-in function of its name.
In SQL over synonyms, a name that SQL has too keeps SQL's meaning.
So `LEFT` there does not count the blanks that fill a field, and `REGEXP_REPLACE` replaces only the first match.

```fex
-SET &LAST_MONTH = DTADD('2031-05-17', MONTH, -1);
-SET &FILE = 'sales_' | DT_FORMAT(&LAST_MONTH, 'YY-M') | '.csv';
-TYPE &LAST_MONTH &FILE
```

```text
20310417 sales_2031-04.csv
```

| Argument | Is |
|---|---|
| `output` | The result's format, in quotes. A request may name a field instead. `An` cuts or pads to n characters. |
| a length | Its text is cut or padded to it first, unless the entry says otherwise. It may be 32,767 at most. |
| a keyword, mask or format | A literal. A keyword needs no quotes. |
| `size` | The bytes of a date-time in FOCUS. Write 8. |
| a missing value | Zero, blank or the base date, except to `COALESCE` and `NULLIF`. |
| an `An` field | All n characters, so `CHAR_LENGTH` and `LPAD` count its trailing blanks. `RTRIM` removes them. |

Positions start at 1. In Dialogue Manager:

- A date is `yyyymmdd` and a date-time is ISO 8601. The `DT` and `H` functions give those, and read any date literal.
- `DATECVT` gives a date format such as `YYMD` as a count from 1900-12-31. `DATEADD`, `DATEDIF` and `DATEMOV` take
  that count or `yyyymmdd`, and answer in the same form.
- The result of `-SET` loses its fraction, unless `SET DMPRECISION` keeps it. A date held as a number loses its
  leading zeros, unless `SET LEADZERO = ON`.
- The result of `CHAR`, `HEXBYT` or `CTRAN` counts as [text from outside](agents.md#values-stay-values) unless the new
  character's code is a literal.

| Setting | Affects |
|---|---|
| `TESTDATE` | Today's date. |
| `DEFCENT`, `YRTHRESH` | Two-digit years. |
| `WEEKFIRST` | Weeks in the `DT` and `H` functions. They start on Sunday; `ISO2` gives ISO weeks. |
| `BUSDAYS` | The days of the week that are business days (`BD`). Weekdays (`WD`) are always Monday to Friday. |
| `HDAY = name` | Holidays for `BD`: a `yyyymmdd` on each line of the FILEDEF `HDAYname`, or of `hdayname.err`. |

In the examples, `·` is a blank at either end of a result.
"""

NOTES = {
    "words": """\
These were not checked against the vendor's manual, so compare their results with a FOCUS report before relying on them.
""",
    "bits": """\
The bytes are those of UTF-8, whatever the file's code page.
""",
    "other_lines": """\
These work in a `COMPUTE` of the last verb, and in `WHERE TOTAL`. They read lines, not records: under `SUM`, a field is
its sum for the line, unless it has a prefix. They see the lines in the order of `BY` and then `ACROSS`.
`WHERE_GROUPED` comes before them. `WHERE TOTAL` and `BY TOTAL` come after them.

| Argument | Is |
|---|---|
| `reset` | A sort field, whose groups are the partitions; `TABLE`, for one; or `PRESET`, as in `SET PARTITION_ON`. |
| `offset` | A number of lines. A negative one counts back. |
| `first`, `last` | An offset, or `C` for this line. `B` is the partition's first line, and `E` its last. |

A function with no `reset` follows `SET PARTITION_ON`. Its default, `PENULTIMATE`, is the last sort field but one.
Sums, means, counts, extremes and statistics skip missing values. A result with nothing to go on is missing.
`RECOMPUTE` and `SUMMARIZE` refuse these functions.
""",
    "regular_expressions": """\
Patterns have [RE2's syntax](https://github.com/google/re2/wiki/Syntax). It has no backreferences and no lookaround,
so a match never backtracks. A pattern that RE2 cannot read is an error.
These functions do not see the blanks that fill an `An` field. They were not checked against the vendor's manual.
""",
    "conversions": """\
### The options of DATETRAN

`order` is one of `YYMD YMD DMYY DMY MDYY MDY YYM YM MYY MY MD DM`. It and the options are each in parentheses.
Names and ordinals need the language `EN`. Other options are refused. The base date gives blanks.
Only the options of the first two rows were checked against the vendor's manual.

| Option | Shows |
|---|---|
| `m`, `d` | The month or the day with a blank in place of its leading zero. |
| `dp`, `do` | The day as with `d`, and then a full stop or `st`, `nd`, `rd` or `th`. |
| `t`, `tp`, `tr` | The month's name: short, short with a full stop, or in full. `T`, `Tp` and `TR` give capitals. |
| `w`, `wp`, `wr` | The weekday's name, before the date. `W`, `Wp` and `WR` give capitals. |
| `x`, `xp`, `xr` | The weekday's name, after the date. `X`, `Xp` and `XR` give capitals. |
| `-`, `/`, `.`, `B` | That delimiter: `B` is a blank, a vertical bar none. The default is `B` with names, else `-`. |
""",
}


def page():
    sections = [INTRODUCTION]
    for family, signatures in FAMILIES.items():
        rows = "".join(f"| `{each}` | {description(each)} | {example(each)} |\n" for each in signatures)
        sections.append(f"## {TITLES[family]}\n\n| Function | Gives | Example |\n|---|---|---|\n{rows}")
        sections += [NOTES[family]] if family in NOTES else []
    refused = "".join(
        f"| {kind[0].upper()}{kind[1:]} | `{' '.join(names.split())}` |\n" for kind, names in REFUSED_KINDS.items()
    )
    sections.append(f"## Not supported\n\nThese are refused by name.\n\n| Kind | Functions |\n|---|---|\n{refused}")
    return "\n".join(sections)


def description(signature):
    keywords = [each for each in signature.parameters if each.takes is Takes.WORD and each.choices]
    notes = [f"`{each.name}` is one of `{' '.join(each.choices)}`." for each in keywords]
    return " ".join([signature.summary, *notes, *([] if signature.in_requests else ["Dialogue Manager only."])])


def example(signature):
    if signature.gives is None:
        return f"`{signature.example}`"
    inner = signature.gives.strip(" ")
    before, _, after = signature.gives.partition(inner) if inner else (signature.gives, "", "")
    return f"`{signature.example}` is `{'·' * len(before)}{inner}{'·' * len(after)}`"


if __name__ == "__main__":
    PAGE.write_text(page())
