"""Gives the map of a project's flows. It blocks, and so runs on a thread."""

from contextlib import suppress
from itertools import filterfalse

from agentsrv import api
from agentsrv.documents.flow_map import around, ends_of, links_of, map_diagram
from agentsrv.documents.svg import svg
from agentsrv.project.folder import Project
from agentsrv.project.masking import SourceMask
from agentsrv.service import procedures
from agentsrv.service.outlines import StoredOnly
from agentsrv.service.run_sources import MOST_DRAWN_STEPS
from fexlang.errors import FexError
from fexlang.file_types import is_test_file


def flow_map(project: Project, name: str | None, mask: SourceMask | None) -> api.FlowMap:
    """Make the map, without the statuses, which are in the store."""
    catalog, documents = StoredOnly(project, mask), []
    for path in sorted(filterfalse(is_test_file, procedures.stored_paths(project))):  # a test works in a copy
        with suppress(FexError):  # its own page tells what is wrong
            documents.append(catalog.at(path))
    chosen = catalog.at(procedures.existing(name, catalog.finder)) if name else None
    shown, links = links_of(catalog, documents, chosen)
    if chosen:
        links = around(chosen, links)
        linked = {chosen, *ends_of(links)}
        shown = [each for each in documents if each in linked]
    diagram = map_diagram(shown, links)
    return api.FlowMap(
        [api.MapProcedure(each.name, None) for each in shown],
        [api.MapLink(source.name, target.name, *(data or ("after", None))) for source, target, data in links],
        svg(diagram) if 0 < len(diagram.boxes) <= MOST_DRAWN_STEPS else None,
    )
