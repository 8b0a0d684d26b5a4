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

This page lists the built-in functions. You can call them in a procedure's `-SET`, and in a request's `DEFINE`,
`COMPUTE` and `WHERE`. A function gives the same answer in all of these, unless its entry says otherwise.
[Formats and expressions](formats.md) describes the values that functions work on.

```fex
-SET &LAST_MONTH = DTADD('2031-05-17', MONTH, -1);
-SET &FILE = 'sales_' | DT_FORMAT(&LAST_MONTH, 'YY-M') | '.csv';
-TYPE &LAST_MONTH &FILE
```

```text
20310417 sales_2031-04.csv
```

A `DEFINE FUNCTION` hides the built-in function of the same name.

In [SQL over synonyms](databases.md#sql-over-synonyms), a name that is also a SQL function keeps SQL's meaning.
So in SQL, `LEFT` does not count the blanks that pad a field, and `REGEXP_REPLACE` replaces only the first match.

## Arguments

Positions in a text start at 1. In the examples below, `·` stands for a blank at either end of a result.

| Argument | Meaning |
|---|---|
| `output` | The result's format, in quotes. A request may name a field instead. `An` cuts or pads to n characters. |
| A length | The text is first cut or padded to this length, unless the entry says otherwise. The limit is 32,767. |
| A keyword, mask or format | It must be a literal. A keyword needs no quotes. |
| `size` | The number of bytes that a date-time takes in FOCUS. Write 8. |
| A missing value | It counts as zero, blank or the base date (1900-12-31), except in `COALESCE` and `NULLIF`. |
| An `An` field | It has all n characters. `CHAR_LENGTH` and `LPAD` count its trailing blanks. `RTRIM` removes them. |

## In Dialogue Manager

[Dialogue Manager](dialogue-manager.md) is the procedure's own language of `-SET` and `&` variables.
Its variables have no formats, so these rules apply:

- A date is written `yyyymmdd`, and a date-time in ISO 8601. The functions whose names start with `DT` or `H` return
  those forms, and accept any date literal.
- When `DATECVT` converts to a date format such as `YYMD`, it returns a count from 1900-12-31.
  `DATEADD`, `DATEDIF` and `DATEMOV` accept either that count or `yyyymmdd`, and answer in the same form.
- The result of `-SET` loses its fraction, unless `SET DMPRECISION` keeps it.
- A date that is held as a number loses its leading zeros, unless `SET LEADZERO = ON`.
- The result of `CHAR`, `HEXBYT` or `CTRAN` counts as [text from outside](agents.md#values-stay-values), unless the new
  character's code is a literal.

## Settings

| Setting | Affects |
|---|---|
| `TESTDATE` | The date that functions take for today. |
| `DEFCENT`, `YRTHRESH` | The century of two-digit years. |
| `WEEKFIRST` | Weeks in the `DT` and `H` functions. By default they start on Sunday. `ISO2` gives ISO weeks. |
| `BUSDAYS` | The days of the week that are business days (`BD`). Weekdays (`WD`) are always Monday to Friday. |
| `HDAY = name` | The holidays for `BD`. The FILEDEF `HDAYname`, or `hdayname.err`, has a `yyyymmdd` on each line. |
"""

NOTES = {
    "words": """\
These functions were not checked against the vendor's manual.
Compare their results with a FOCUS report before you rely on them.
""",
    "bits": """\
These functions work on the bytes of a text in UTF-8, whatever the file's code page.
""",
    "other_lines": """\
These functions are like SQL's window functions: they read other lines of a request's result.
You can call them in a `COMPUTE` of the last verb, and in `WHERE TOTAL`.

- They read lines, not records. So under `SUM`, a field means its sum for the line, unless it has a prefix.
- They see the lines in the order of the `BY` fields, and then of the `ACROSS` fields.
- `WHERE_GROUPED` is applied before them. `WHERE TOTAL` and `BY TOTAL` are applied after them.
- Sums, means, counts, extremes and statistics skip missing values. A result with no values to work on is missing.
- `RECOMPUTE` and `SUMMARIZE` refuse these functions.

A partition is the group of lines within which a function works.

| Argument | Meaning |
|---|---|
| `reset` | A sort field makes each of its groups a partition. `TABLE` makes one. `PRESET` follows `SET PARTITION_ON`. |
| `offset` | A number of lines. A negative number counts backwards. |
| `first`, `last` | An offset, or `C` for the current line. `B` is the partition's first line, and `E` is its last. |

A function with no `reset` follows `SET PARTITION_ON`. The default, `PENULTIMATE`, means the last sort field but one.
""",
    "regular_expressions": """\
Patterns have [RE2's syntax](https://github.com/google/re2/wiki/Syntax). RE2 has no backreferences and no lookaround,
so a match never backtracks. A pattern that RE2 cannot read is an error.
These functions ignore the blanks that pad an `An` field. They were not checked against the vendor's manual.
""",
    "conversions": """\
### The options of DATETRAN

`order` is one of `YYMD YMD DMYY DMY MDYY MDY YYM YM MYY MY MD DM`. The order and the options are each written in
parentheses. Names and ordinals need the language `EN`. The base date gives blanks.

An option that is not in this table is refused.
Only the options of the first two rows were checked against the vendor's manual.

| Option | Shows |
|---|---|
| `m`, `d` | The month or the day with a blank in place of its leading zero. |
| `dp`, `do` | The day as with `d`, and then a full stop or `st`, `nd`, `rd` or `th`. |
| `t`, `tp`, `tr` | The month's name: short, short with a full stop, or in full. `T`, `Tp` and `TR` give capitals. |
| `w`, `wp`, `wr` | The weekday's name, before the date. `W`, `Wp` and `WR` give capitals. |
| `x`, `xp`, `xr` | The weekday's name, after the date. `X`, `Xp` and `XR` give capitals. |
| `-`, `/`, `.`, `B` | That delimiter. `B` is a blank, and a bar is none. The default is `B` with names, or else `-`. |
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
    sections += ["## Not supported\n", "These functions are refused with an error that names them.\n"]
    sections.append(f"| Kind | Functions |\n|---|---|\n{refused}")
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
