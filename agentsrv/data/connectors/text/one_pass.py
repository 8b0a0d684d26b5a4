"""Reads a large file and checks it in the same pass, in the hope that it is clean.

The scan fails on the first record that is bad or merely unusual, and `reading.run_reading` then starts again with a
careful look. So it need not say what is wrong, and its tests can be the cheapest that are safe.
"""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import EXACT_DIGITS, Decoder, rounded
from agentsrv.data.connectors.text.records import LONGEST_RECORD, SAMPLE_RECORDS
from agentsrv.data.connectors.text.spellings import POINT
from agentsrv.data.core.duckdb_session import lend
from agentsrv.data.core.relation import READ_ORDER, select_list
from agentsrv.data.core.workspace import Workspace
from fexlang.formats import Kind

_NUMBER = re.compile(r" *-?\.?[0-9][0-9.]* *")


def checked_by_arrow(
    file: DataFile, checked: Iterable[Decoder], needed: Mapping[int, Decoder], numbered: bool, workspace: Workspace
) -> str | None:
    """The scan's SQL; None unless the file starts with items that Arrow can read."""
    cast = [decoder for decoder in checked if decoder.field.usage.kind is not Kind.TEXT]
    if (table := file.arrow_table(workspace, cast, needed.values())) is None:
        return None
    values = [
        _text(each, file.layout.keeps_blanks)[0] if each.field.usage.kind is Kind.TEXT else each.item
        for each in needed.values()
    ]
    return f"SELECT {select_list(needed, values, READ_ORDER * numbered)} FROM {lend(workspace, table)}"


def checked_in_passing(
    file: DataFile, decoders: Sequence[Decoder], needed: list[int], numbered: bool, workspace: Workspace
) -> str | None:
    """The scan's SQL; None if the start of the file leaves no hope."""
    layout, path = file.layout, file.version.path
    if layout.count == 1 or (table := file.text_table()) is None:
        return None
    sample = list(islice(layout.records(path), SAMPLE_RECORDS))
    if not sample or any(record.fault for record in sample):
        return None
    # DuckDB checks the encoding only of the columns that it is asked for, and parses no JSON if it is asked for none.
    asked = [each for index, each in enumerate(decoders) if index in needed or each.field.usage.kind is not Kind.TEXT]
    if not asked:
        return None
    if len(asked) < layout.count and not decoders[0].habits.padded:
        workspace.reading.check_meanwhile(lambda: _can_be_decoded(path, file.encoding))
    values, faults, empty, columns = [], ["false"], [], ["*"]
    for index, decoder in enumerate(decoders):
        if decoder.field.usage.kind is Kind.TEXT:
            value, fault = _text(decoder, layout.keeps_blanks)
            fault = fault if index in needed else "false"
        elif _fits_a_double(decoder, (record.items[decoder.position] for record in sample)):
            columns.append(f"CAST({decoder.item} AS DOUBLE) AS {decoder.item}_double")
            value, fault = _number(decoder, f"{decoder.item}_double")
        else:
            value, fault = decoder.value(trim=False), decoder.is_bad()
        values.append(decoder.finished(value))
        faults.append(fault)
        if fault != "false":
            empty.append(f"({decoder.item} IS NULL OR starts_with({decoder.item}, ' '))")
    if layout.skips_empty_rows:
        # Only the items that are read anyway are looked at, so a row that is not quite empty may end the hope too.
        faults.append(f"({' AND '.join(empty)})" if empty else file.is_empty_row())
    listed = select_list(needed, [values[index] for index in needed], "row_number() OVER ()" * numbered)
    branches = " ".join(f"WHEN {fault} THEN error('irregular')" for fault in faults)
    check = f"CASE {branches} ELSE true END"
    checked = f"SELECT * FROM (SELECT {', '.join(columns)} FROM {table}) WHERE {check}"
    # DuckDB would apply the request's own tests before the check, but it moves none past a sample.
    return f"SELECT {listed} FROM ({checked}) USING SAMPLE 100 PERCENT (system)"


def _text(decoder: Decoder, keeps_blanks: bool) -> tuple[str, str]:
    """The value, and the test for a fault."""
    if decoder.habits.padded:
        return decoder.value(trim=False), "false"
    if decoder.habits.doubled_quotes or keeps_blanks:
        return decoder.value(trim=not keeps_blanks), f"strlen({decoder.item}) > {LONGEST_RECORD}"
    return decoder.item, f"NOT {decoder.is_plain()}"


def _fits_a_double(decoder: Decoder, sample: Iterable[str]) -> bool:
    field = decoder.field
    simple = field.usage.numeric and decoder.habits.notation == POINT and not field.actual.startswith("Z")
    short = all(not text or (len(text) <= EXACT_DIGITS and _NUMBER.fullmatch(text)) for text in sample)
    return simple and short and (field.usage.kind is not Kind.PACKED or field.usage.decimals < 9)


def _number(decoder: Decoder, double: str) -> tuple[str, str]:
    """DuckDB rounds what it reads as an integer or a decimal. Read as a double, a short number shows whether it would.

    Any cast of DuckDB's takes 1_000 for a number.
    """
    usage, odd = decoder.field.usage, f"contains({decoder.item}, '_')"
    if usage.kind is Kind.FLOAT:
        return double, f"{odd} OR NOT isfinite({double})"
    decimals = usage.decimals if usage.kind is Kind.PACKED else 0
    too_long = f"strlen({decoder.item}) > {EXACT_DIGITS} OR abs({double}) >= 1e{EXACT_DIGITS - decimals}"
    return f"CAST({double} AS {decoder.type})", f"{odd} OR {too_long} OR {rounded(double, decimals)} <> {double}"


def _can_be_decoded(path: str, encoding: str) -> bool:
    decoder, block = codecs.getincrementaldecoder(encoding)(), bytearray(1 << 18)
    try:
        with open(path, "rb", buffering=0) as file:
            while size := file.readinto(block):
                if not block.isascii() or decoder.getstate()[0]:
                    decoder.decode(bytes(block[:size]))
        decoder.decode(b"", final=True)
    except (OSError, UnicodeError):
        return False
    return True
