"""Gives a stored procedure's parameters and diagram. It blocks, and so runs on a thread."""

from agentsrv import api
from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.outlines import diagram_of
from agentsrv.documents.parameters import Parameter, parameters
from agentsrv.documents.svg import svg
from agentsrv.project import confinement
from agentsrv.project.finder import PROFILE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.masking import SourceMask
from agentsrv.service import procedures
from agentsrv.service.run_sources import MOST_DRAWN_STEPS
from fexlang.errors import Code, FexError, Place


class _StoredOnly(Catalog):
    """A catalog that reads only what the client could read itself, and as the client would get it."""

    def at(self, path: str) -> Document:
        if not confinement.is_public(path, self.finder):
            raise FexError(Code.PROCEDURE_NOT_FOUND, f"{self.project.relative(path)} is not a stored procedure")
        return super().at(path)


def outline(project: Project, name: str, mask: SourceMask | None) -> api.Outline:
    document = _StoredOnly(project, mask).at(procedures.existing(name, Finder(project)))
    asked = [_parameter(each) for each in parameters(document) if not each.hidden]
    found = api.Outline(document.name, "", document.introduction, asked, None, None, _profiles(project))
    try:
        diagram = diagram_of(document)
    except FexError as error:
        found.fault = f"{(error.places or [Place(document.file)])[0]}: {error.message}"
        return found
    if flow := document.flow:
        found.title, found.note = flow.title, flow.note or found.note
    if diagram and len(diagram.boxes) > MOST_DRAWN_STEPS:
        found.fault = f"it has more than {MOST_DRAWN_STEPS} steps; `agentsrv graph` draws it"
    elif diagram:
        found.svg = svg(diagram)
    return found


def _profiles(project: Project) -> list[str]:
    finder, root = Finder(project), str(project.root)
    names = {name.lower() for name in finder.names(PROFILE_ENDINGS, root) if "/" not in name} - {"edasprof"}
    return sorted(name for name in names if finder.find(name, PROFILE_ENDINGS, root))


def _parameter(parameter: Parameter) -> api.Parameter:
    question = parameter.question
    description = question.text or parameter.comment
    return api.Parameter(
        parameter.name, parameter.required, parameter.default, description, list(question.choices), question.allowed
    )
