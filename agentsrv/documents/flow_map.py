"""Which flows follow which, and the tables and files that pass between them."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import Literal, NamedTuple

from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.diagram import Arrow, Box, Diagram
from agentsrv.documents.fragments import Use, data_uses
from agentsrv.documents.synonym_uses import DataUses
from agentsrv.documents.tables import USUAL_SCHEMAS, Table
from fexlang.checking.findings import UNKNOWN
from fexlang.errors import FexError
from fexlang.file_types import stem
from fexlang.flows.nodes import Flow
from fexlang.flows.timetable import named_schedules
from fexlang.nodes import FileName
from fexlang.values import plain


class Data(NamedTuple):
    kind: Literal["table", "file"]
    name: str
    """A file's has as much of its folder and its ending as is written."""

    def may_be(self, other: "Data") -> bool:
        """Whether both are one table, or files whose folders and endings agree as far as both are written."""
        if "table" in (self.kind, other.kind):
            return self == other
        (own, own_ending), (theirs, their_ending) = os.path.splitext(self.name), os.path.splitext(other.name)
        parts = zip(_known_parts(own), _known_parts(theirs), strict=False)
        return all(left == right for left, right in parts) and len({own_ending, their_ending} - {""}) < 2


class Link(NamedTuple):
    """One procedure waits for another, or reads the `data` that the other writes."""

    source: Document
    target: Document
    data: Data | None


def links_of(catalog: Catalog, documents: list[Document], chosen: Document | None) -> tuple[list[Document], list[Link]]:
    """List the procedures that are not only called, or `chosen`, and their links. Each stands for all that it calls."""
    uses = DataUses(catalog, documents, list)

    @cache
    def callees(document: Document) -> list[Document]:
        calls = (use for fragment in uses.fragments(document) for use in fragment.uses if use.role == "calls")
        return list(filter(None, (document.catalog.called(use.name, document) for use in calls)))

    waits = [Link(earlier, each, None) for each in documents for earlier in _awaited(each)]
    called = {callee for each in documents for callee in callees(each) if callee is not each}
    called -= {chosen, *(link.source for link in waits)}
    tops = [each for each in documents if each not in called or _schedules(each)]
    readers: dict[str, list[tuple[Data, Document]]] = {}
    writers: dict[Data, dict[Document, None]] = {}
    for top in tops:
        family = [top]
        for member in family:  # which grows
            family += (each for each in dict.fromkeys(callees(member)) if each not in family)
            for use, part in data_uses(uses.fragments(member)):
                is_lasting = use.is_kept if use.role == "writes" else part != "work file"
                for data in _data(use, member, uses) if is_lasting else ():
                    if use.role == "writes":
                        writers.setdefault(data, {})[top] = None
                    else:
                        readers.setdefault(stem(data.name), []).append((data, top))
    passed = dict.fromkeys(
        Link(writer, reader, data)
        for data in sorted(writers)
        for writer in writers[data]
        for read, reader in readers.get(stem(data.name), ())
        if reader is not writer and data.may_be(read)
    )
    links = [*waits, *passed]
    linked = ends_of(links)
    return [each for each in tops if each in linked or _flow(each)], links


def ends_of(links: list[Link]) -> set[Document]:
    return {end for link in links for end in (link.source, link.target)}


def around(document: Document, links: list[Link]) -> list[Link]:
    """Keep the links that lead to a procedure or away from it, also through others."""
    kept = set()
    for near, far in ((0, 1), (1, 0)):
        reached: list[object] = [document]
        for each in reached:  # which grows
            found = [link for link in links if link[near] is each]
            kept.update(found)
            reached += {link[far] for link in found}.difference(reached)
    return [link for link in links if link in kept]


def map_diagram(documents: list[Document], links: list[Link]) -> Diagram:
    """Draw those of the procedures that have a link. The others would only make the picture wide."""
    linked = ends_of(links)
    documents = [each for each in documents if each in linked]
    passed = list(dict.fromkeys(link.data for link in links if link.data))
    places = {each: number for number, each in enumerate([*documents, *passed])}
    boxes = [Box(each.name, "action", lines=tuple(map(each.shown, _schedules(each)))) for each in documents]
    boxes += (Box(data.name, "data", options=(data.kind,)) for data in passed)
    arrows: list[Arrow] = []
    for source, target, data in links:
        if data:
            arrows += (Arrow(places[source], places[data], "NEXT"), Arrow(places[data], places[target], "NEXT"))
        else:
            arrows.append(Arrow(places[source], places[target], "DONE", test="AFTER"))
    return Diagram("Map", tuple(boxes), tuple(dict.fromkeys(arrows)))


def _flow(document: Document) -> Flow | None:
    with suppress(FexError):  # its own page tells what is wrong
        return document.flow
    return None


def _schedules(document: Document) -> Iterable[str]:
    flow = _flow(document)
    return named_schedules(flow) if flow else ()


def _awaited(document: Document) -> Iterator[Document]:
    flow = _flow(document)
    names = (name for schedule in (flow.schedules if flow else ()) for name in schedule.follows)
    return filter(None, (document.catalog.called(name, document) for name in names))


def _data(use: Use, document: Document, uses: DataUses) -> list[Data]:
    """Name the tables or the file behind a use, alike for all that reach them. What only a run knows is left out."""
    found: list[FileName | Table] = [] if use.is_of_database or use.path else uses.behind(use, document)
    path = uses.catalog.find("synonym", use.name, document.folder)
    if not found and (use.is_of_database or (use.is_table and not path)):
        found = [Table.of(use.name, use.connection)]
    master = uses.master(path)
    found = found or [FileName(use.path or (master and plain(master.dataset)) or use.name)]
    named = (
        _table(each) if isinstance(each, Table) else Data("file", os.path.normpath(each.name).lower()) for each in found
    )
    return [Data(kind, document.shown(re.sub(f"{UNKNOWN}+", "*", name))) for kind, name in named if _is_spelled(name)]


def _table(table: Table) -> Data:
    name = table.name if table.schema in ("", *USUAL_SCHEMAS) else f"{table.schema}.{table.name}"
    return Data("table", name.lower() + (f" IN {table.connection.lower()}" if table.connection else ""))


def _is_spelled(name: str) -> bool:
    return bool(stem(name.partition(" IN ")[0]).strip(UNKNOWN))


def _known_parts(path: str) -> list[str]:
    """Split a path from its end, up to the first folder that only a run knows."""
    name, *folders = reversed(path.split("/"))
    return [name, *takewhile(lambda folder: "*" not in folder and folder != "..", folders)]
