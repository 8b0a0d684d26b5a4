"""The templates' filters."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from agentsrv import api, result_rows
from agentsrv.durations import duration, in_words
from fexlang.highlighting import pieces_to_colour
from fexlang.plurals import plural
from fexlang.source import lines_of

_MARKS = {
    "succeeded": "✓",
    "failed": "✕",
    "running": "●",
    "waiting": "◐",
    "queued": "○",
    "pending": "○",
    "skipped": "↷",
    "cancelled": "■",
    "timed_out": "✕",
    "interrupted": "!",
    "refused": "!",
    "idle": "○",
    "paused": "‖",
    "broken": "✕",
    "draining": "◐",
    "finished": "✓",
    "planned": "○",
    "retried": "↻",
    "late": "!",
    "missed": "!",
}
_KINDS = {"tab-separated-values": "TAB", "plain": "Text", "x-ndjson": "JSONL", "parquet": "Parquet", "sheet": "XLSX"}
_LONGEST_LOG_LINE = 10_000
_LISTED_VALUES = 40


def mark(status: str) -> str:
    """Give a status its symbol, so that colour is never the only sign."""
    return _MARKS.get(status, "●")


def from_now(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if (count := int(abs(seconds) // length)) >= (1 if unit == "min" else 2):
            return f"in {count} {unit}" if seconds > 0 else f"{count} {unit} ago"
    return "within a minute" if seconds > 0 else "just now"


def sentence(text: str) -> str:
    """Give text a capital and a full stop. One that begins with a path or the like keeps its spelling."""
    text = re.sub("^[a-z](?=[a-z]* )", lambda first: first[0].upper(), text)
    return text if text[-1:] in ".?!" else f"{text}."


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 999.5:  # or it would be rounded to four digits
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} GB"


def kind_of_file(media_type: str) -> str:
    last = re.split("[/.]", media_type)[-1]
    return _KINDS.get(last, last.upper())


def marked(line: str, words: str) -> Markup:
    """A log line or a value, with what was searched for marked."""
    if len(line) > _LONGEST_LOG_LINE:
        line = f"{line[:_LONGEST_LOG_LINE]}… ({len(line):,} characters in all)"
    parts = re.split(f"({re.escape(words)})", line, flags=re.IGNORECASE) if words else [line]
    return Markup().join(Markup("<mark>%s</mark>") % part if n % 2 else part for n, part in enumerate(parts))


def listed(values: dict[str, str], words: str) -> list[tuple[str, str]]:
    """Choose the values for a line of a table: the first ones, and all that were searched for."""
    pairs = list(values.items())
    found = [pair for pair in pairs[_LISTED_VALUES:] if words and words.lower() in "=".join(pair).lower()]
    return pairs[:_LISTED_VALUES] + found


def is_stored_name(procedure: str) -> bool:
    """Whether a name is a stored procedure's. Submitted text and a Python function have names too, but no page."""
    return not re.fullmatch(r"text-[0-9a-f]{8}|/.*|[\w.]+:\w+", procedure)


def is_delimited(media_type: str) -> bool:
    return media_type in (result_rows.CSV, result_rows.TABS)


def in_tree_order(steps: list[api.Step]) -> list[api.Step]:
    """Sort steps so that those of a stored procedure, `load/merge`, follow the step that runs it."""
    numbers = {step.name: number for number, step in enumerate(steps)}

    def path(step: api.Step) -> list[int]:
        parts = step.name.split("/")
        return [numbers.get("/".join(parts[: depth + 1]), 0) for depth in range(len(parts))]

    return sorted(steps, key=path)


FILTERS: dict[str, Callable[..., Any]] = {
    "grouped": lambda number: f"{number:,}",
    "counted": lambda number, noun: f"{number:,} {plural(noun, number)}",
    "headline": lambda text: text.partition("\n")[0][:300],
    "kind_of_file": kind_of_file,
    "labels": lambda parameter: dict(zip(parameter.choices, parameter.labels, strict=True)),
    "lines": lambda text: lines_of(text.rstrip()),
    "listed": listed,
    "marked": marked,
    "duration": lambda timed: duration(timed.started, timed.ended),
    "from_now": from_now,
    "in_tree_order": in_tree_order,
    "in_words": in_words,
    "mark": mark,
    "pieces": pieces_to_colour,
    "sentence": sentence,
    "size": size,
    "spaced": lambda word: str(word).replace("_", " "),
}
