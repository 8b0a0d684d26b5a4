"""The text behind a run: its steps, and the lines of its error. All of it blocks, and so runs on a thread."""

import os
from contextlib import suppress
from functools import lru_cache

from agentsrv import api
from agentsrv.project import confinement
from agentsrv.project.files import read_text
from agentsrv.project.finder import Finder
from agentsrv.project.folder import Project
from agentsrv.project.masking import SourceMask
from agentsrv.protocol import TEXT_FILE, StepState
from fexlang.errors import FexError, Place
from fexlang.file_types import is_code
from fexlang.source import lines_of

MOST_DRAWN_STEPS = 300
_CONTEXT_LINES = 3
_MOST_EXCERPTS = 5
_LONGEST_LINE = 1000


def flow_of_run(steps: list[StepState], mask: SourceMask | None) -> api.RunFlow:
    texts = {step.name: step.text for step in steps if step.text}
    if mask and texts:
        texts = dict(zip(texts, mask.steps(list(texts.values())), strict=True))
    own = [text for name, text in texts.items() if "/" not in name]
    drawn = 0 < len(own) <= MOST_DRAWN_STEPS
    return api.RunFlow(texts, _drawing("\n".join(["PROCESS FLOW", *own, "END"])) if drawn else None)


@lru_cache(maxsize=64)
def _drawing(block: str) -> str | None:
    from agentsrv.documents.svg import flow_svg
    from fexlang.flows.reading import read_flow

    try:
        return flow_svg(read_flow(block))
    except FexError:  # a mask may have taken a quote away
        return None


def excerpts(project: Project, run: api.Run, text: str | None, mask: SourceMask | None) -> list[api.Excerpt]:
    """Quote the lines round a run's error. With a `mask`, for non-administrators, only stored procedures are quoted."""
    error, finder, found = run.error, Finder(project), []
    places = [Place(error.file, error.line or 0), *error.callers] if error and error.file else []
    for place in [each for each in places if each.line][:_MOST_EXCERPTS]:
        path, first = project.absolute(place.file), max(place.line - _CONTEXT_LINES, 1)
        readable = is_code(path) and os.path.isfile(path)
        stored = readable and confinement.is_public(path, finder)
        excerpt = api.Excerpt(place.file, place.line, finder.name_of(path) if stored else None, first, [], False)
        source = text if place.file == TEXT_FILE else None
        if stored or (readable and not mask):
            with suppress(FexError, OSError):
                source = read_text(path, place.file)
                excerpt.edited = os.stat(path).st_mtime > (run.started or run.submitted).timestamp()
        lines = lines_of((mask.text(path, source) if mask else source).rstrip()) if source else []
        excerpt.lines = [line[:_LONGEST_LINE] for line in lines[first - 1 : place.line + _CONTEXT_LINES]]
        found.append(excerpt)
    return found
