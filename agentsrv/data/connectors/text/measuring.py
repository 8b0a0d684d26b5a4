"""Takes the measures that inference asks for: from a whole file, or from the few records that stand for it."""

import json
from collections.abc import Collection, Sequence
from functools import partial

from agentsrv.data.connectors.text import record_shapes
from agentsrv.data.connectors.text.blocks import Unusual
from agentsrv.data.connectors.text.datafile import DataFile
from agentsrv.data.connectors.text.delimited import Delimited
from agentsrv.data.connectors.text.inference import Found, Measures, Sifted
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.likeness import Likeness
from agentsrv.data.connectors.text.records import Record, item
from agentsrv.data.core.duckdb_session import execute, literal
from agentsrv.data.core.workspace import Workspace

_MOST_CHARACTERS = 600
"""Of all the texts in a pattern. With many more, RE2 runs out of room for its automaton and turns slow."""


def measured(table: str, workspace: Workspace, measures: Measures) -> Found:
    found = execute(workspace, f"SELECT {', '.join(measures.values())} FROM {table}").fetchall()[0]
    return dict(zip(measures, found, strict=True))


def sifted(
    file: DataFile, sample: list[Record], strings: Collection[str], likenesses: Sequence[Likeness], workspace: Workspace
) -> Sifted | None:
    """None unless the file is regular and has no empty row. `strings` are the keys in JSON that have strings."""
    from agentsrv.data.connectors.text.sifting import sift  # it loads Arrow

    layout = file.layout

    def shapes_of(seen: Sequence[Record]) -> record_shapes.Shapes:
        return [likeness(_values(seen, position)) for position, likeness in enumerate(likenesses)]

    def pattern_of(seen: Sequence[Record]) -> str:
        shapes = shapes_of(seen)
        known = [position for position, shape in enumerate(shapes) if shape is not None]
        filled = next((position for position in known if all(record.items[position] for record in seen)), None)
        if filled is None or sum(shape for shape in shapes if isinstance(shape, int)) > _MOST_CHARACTERS:
            raise Unusual
        if isinstance(layout, Json):
            return record_shapes.flat_json(layout.keys, strings, shapes)
        assert isinstance(layout, Delimited)
        return record_shapes.delimited(layout, shapes, filled)

    if (seen := sift(file, sample, pattern_of, workspace)) is None:
        return None
    known = [position for position, shape in enumerate(shapes_of(seen)) if shape is not None]
    lists = (f"""from_json({literal(json.dumps(_values(seen, position)))}, '["VARCHAR"]')""" for position in known)
    columns = ", ".join(f"unnest({each}) AS {item(position)}" for position, each in zip(known, lists, strict=True))
    return Sifted(known, partial(measured, f"(SELECT {columns})", workspace))


def _values(records: Sequence[Record], position: int) -> list[str]:
    return list(dict.fromkeys(filter(None, (record.items[position] for record in records))))
