"""Tells a last row of totals, which would double every sum, from an ordinary row that merely says Total."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Literal

from agentsrv.data.connectors.text.cells import Cells
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.decoding import Decoder
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.records import Record, is_total_label, item
from agentsrv.data.core.duckdb_session import execute, literal
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.secrets import shortened

Verdict = Literal["data", "totals", "doubtful"]


def judge(last: Record, above: DataFile, decoders: Sequence[Decoder], workspace: Workspace) -> Verdict:
    """`above` is the file without its `last` record, which looks like totals."""
    texts = {item(position): text for position, text in enumerate(last.items) if text.strip("- ")}
    figures = [decoder for decoder in decoders if decoder.field.usage.numeric and decoder.item in texts]
    labelled = any(map(is_total_label, texts.values()))
    if not figures:
        return "data"
    values = [decoder.value() for decoder in figures]
    select = f"SELECT count(*), {', '.join(f'sum({value})' for value in values)} FROM "
    rows, *sums = above.query_items(lambda table: execute(workspace, select + table).fetchall()[0], workspace)
    own = ", ".join(f"{literal(texts[decoder.item])} AS {decoder.item}" for decoder in figures)
    (stated,) = execute(workspace, f"SELECT {', '.join(values)} FROM (SELECT {own})").fetchall()
    pairs = [(each, total, decoder) for each, total, decoder in zip(stated, sums, figures, strict=True) if each]
    agreeing = sum(_agrees(each, total, decoder.field.usage.decimals, rows) for each, total, decoder in pairs)
    blanks = len(last.items) - len(texts)
    words = len(texts) - len(figures) - labelled
    if words > 0 or not labelled:
        # It has text of its own, or no label, so that its figures alone must speak.
        return "doubtful" if agreeing == len(pairs) > 1 and rows > 1 else "data"
    if not agreeing or (2 * agreeing <= len(pairs) and not blanks):
        return "data"
    has_notes = isinstance(above.layout, Delimited | Cells) and above.layout.notes
    return "totals" if agreeing > 1 or ((blanks or has_notes) and rows > 1) else "doubtful"


def refusal(last: Record, file: DataFile) -> FexError:
    message = (
        f"the last row, {shortened(last.text)!r}, seems to hold the totals of the rows above it; "
        "SET TOTAL_ROW = SKIP leaves it out, and SET TOTAL_ROW = KEEP reads it as data"
    )
    return file.fault(file.line_near_end(last), message, Code.FILE_AMBIGUOUS)


def _agrees(stated: float | Decimal, total: float | Decimal | None, decimals: int, rows: int) -> bool:
    """A spreadsheet adds up its figures before it rounds them."""
    if total is None:
        return False
    slack = min(rows * 0.5 / 10**decimals, abs(float(total)) / 1000) if decimals else 0
    return abs(Decimal(stated) - Decimal(total)) <= slack
