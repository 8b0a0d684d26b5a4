"""Lines of a file that are no records: a remark, or a row of totals.

A synonym refuses them by itself. An input with a selection may be written to leave them out, so its synonym lets
them pass, and they are refused here only if they are selected.
"""

import re

from msgspec import structs

from fexlang.errors import Code
from fexlang.sortcl.nodes import Statement
from fexlang.sortcl.spelling import literal
from fexlang.sortcl.values import Origin
from fexlang.sortcl.writing import Writer

_LABEL = r"(?i)(^|[^\pL ]) *(grand |sub-?)?(total[est]?|totaal|sum|summ[ae]|somme|gesamt\pL*|insgesamt)\b"


def bare_line(record: str, later_item: str, delimiter: str, frame: str, origin: Origin) -> str:
    """Write the CASE branch that refuses a line with no delimiter. It has no `later_item`, which is quicker to see."""
    framed = literal(f"(?s){re.escape(frame)}.*?{re.escape(frame)}")
    unframed = f"REGEXP_REPLACE({record}, {framed}, '', 'g')" if frame else record
    sign = "tab" if delimiter == "\t" else repr(delimiter)
    refusal = _refusal(Code.RECORD_UNREADABLE, record, origin, f"this record has no {sign} between its items")
    return f"WHEN {later_item} = '' AND NOT CONTAINS({unframed}, {literal(delimiter)})\n  THEN {refusal}"


def is_totals(record: str, figures: list[str]) -> str:
    """Test in SQL whether a record is last and adds up those above: in one figure if it has a label, else in all."""
    numbers = [f"TRY_CAST({figure} AS DOUBLE)" for figure in figures]
    # A spreadsheet adds up its figures before it rounds them.
    sums = [
        f"COALESCE(ABS(SUM({n}) OVER (ROWS UNBOUNDED PRECEDING) / NULLIF({n}, 0) - 2) < 0.001, FALSE)" for n in numbers
    ]
    labelled = f"REGEXP_MATCHES({record}, {literal(_LABEL)})\n  AND (" + "\n  OR ".join(sums) + ")"
    unlabelled = "\n  OR ROW_NUMBER() OVER () > 2 AND " + "\n  AND ".join(sums) if len(sums) > 1 else ""
    return f"CASE WHEN LEAD(TRUE) OVER () THEN FALSE ELSE {labelled}{unlabelled} END"


def total_row(column: str, record: str, origin: Origin, at: Statement, writer: Writer) -> str:
    """Write the CASE branches that refuse, keep or skip a row of totals. `column` holds `is_totals`."""
    setting = writer.variable("TOTAL_ROW")
    writer.write(at, "-RUN", f"-? SET TOTAL_ROW {setting}")
    cause = "this last row seems to hold the totals of the rows above it; /OMIT it, or SET TOTAL_ROW = SKIP or KEEP"
    refusal = _refusal(Code.FILE_AMBIGUOUS, record, origin, cause)
    return f"WHEN {column} AND '{setting}' = 'AUTO'\n  THEN {refusal}\nWHEN {column} THEN '{setting}' = 'KEEP'"


def _refusal(code: Code, record: str, origin: Origin, cause: str) -> str:
    place = structs.replace(origin, field=f"""'"', LEFT({record}, 60), '"'""").place
    return f"ERROR(CONCAT('(FOC{code.value}) ', {place},\n  {literal(cause)}))"
