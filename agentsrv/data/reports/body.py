"""Walks a report's fetched texts, opening and closing its groups."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from agentsrv.data.reports.phrases import BoundCaption
from agentsrv.data.reports.report import Cells, Sentence
from agentsrv.data.requests.plan import Output, Plan

Fetched = dict[str, Any]
"""A row of the table that `building` describes."""


class Body:
    def __init__(self, plan: Plan, shown: list[Output], captions: list[BoundCaption], rows: Iterator[Fetched]) -> None:
        self.captions = captions
        self.first = next(rows, {})
        self.rows = chain([self.first], rows) if self.first else rows
        self.keys = [f"key_{index}" for index in range(len(plan.keys))]
        self.cells = [f"cell_{index}" for index in range(len(shown))]
        self.depths = [_depth_of(output, plan) for output in shown]
        self.sizes = [0] * (len(plan.keys) + 1)
        """How many lines the open group of each depth has had."""
        self.totals: dict[int, Fetched] = {}

    def heading(self) -> list[str]:
        return [sentence.text for sentence in self._captions(0, self.first, above=True)]

    def lines(self) -> Iterator[Cells | Sentence]:
        previous: Fetched = {}
        deepest = len(self.keys)
        for row in self.rows:
            if row["depth"] <= deepest:
                self.totals[row["depth"]] = row
                continue
            opened = 0
            if previous:
                opened = next(
                    (depth for depth, key in enumerate(self.keys, 1) if row[key] != previous[key]), deepest + 1
                )
                yield from self._closing(opened, previous)
            for depth in range(max(opened, 1), deepest + 1):
                yield from self._captions(depth, row, above=True)
            self.sizes = [size + 1 for size in self.sizes]
            yield Cells(
                [row[cell] if depth >= opened else "" for cell, depth in zip(self.cells, self.depths, strict=True)]
            )
            previous = row
        yield from self._closing(0, previous) if previous else self._captions(0, {}, above=False)

    def _closing(self, outermost: int, last: Fetched) -> Iterator[Cells | Sentence]:
        for depth in range(len(self.keys), outermost - 1, -1):
            if total := self.totals.pop(depth, None):
                if total.get("label"):
                    yield Sentence(total["label"])
                yield Cells([total[cell] or "" for cell in self.cells], total=True)
            yield from self._captions(depth, last, above=False)
            self.sizes[depth] = 0

    def _captions(self, depth: int, row: Fetched, *, above: bool) -> Iterator[Sentence]:
        for index, caption in enumerate(self.captions):
            alone = caption.multilines and not above and self.sizes[depth] < 2
            if (caption.depth, caption.above) == (depth, above) and row.get(f"when_{index}", True) and not alone:
                for line in caption.lines:
                    yield Sentence(
                        "".join(
                            part if isinstance(part, str) else row.get(f"text_{part.column}", "").strip()
                            for part in line
                        )
                    )


def _depth_of(output: Output, plan: Plan) -> int:
    """How many sort keys settle the column's value. It is shown only where one of those changes."""
    every_line = len(plan.keys) + 1
    if plan.context.setting("BYDISPLAY").upper() in ("ON", "BY", "ALL"):
        return every_line
    return every_line if output.depth is None else output.depth
