"""Gives a stored procedure's parameters and diagram. It blocks, and so runs on a thread."""

from agentsrv import api
from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.outlines import diagram_of
from agentsrv.documents.parameters import Parameter, may_set, parameters
from agentsrv.documents.svg import svg
from agentsrv.project import confinement
from agentsrv.project.finder import PROFILE_ENDINGS, Finder
from agentsrv.project.folder import Project
from agentsrv.project.masking import SourceMask
from agentsrv.service import procedures
from agentsrv.service.run_sources import MOST_DRAWN_STEPS
from fexlang.errors import Code, FexError, Place
from fexlang.secrets import shortened


class StoredOnly(Catalog):
    """A catalog that reads only what the client could read itself, and as the client would get it."""

    def at(self, path: str) -> Document:
        if not confinement.is_public(path, self.finder):
            raise FexError(Code.PROCEDURE_NOT_FOUND, f"{self.project.relative(path)} is not a stored procedure")
        return super().at(path)


def outline(project: Project, name: str, profile: str | None, mask: SourceMask | None) -> api.Outline:
    document = StoredOnly(project, mask).at(procedures.existing(name, Finder(project)))
    asked = [_parameter(each, _is_required(each, project, profile)) for each in parameters(document) if not each.hidden]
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


def check_parameters(project: Project, request: api.SubmitRun, profile: str | None, mask: SourceMask | None) -> None:
    """Refuse a request that lacks a required parameter, or gives one a value outside its list, range or format."""
    document = StoredOnly(project, mask).at(procedures.existing(request.procedure or "", Finder(project)))
    given = {_key(name): str(value) for name, value in request.parameters.items()}
    for each in parameters(document):
        value = given.get(_key(each.name))
        if value is not None and each.question.accepted(value) is None:
            message = f"{each.name} is {shortened(value)!r}, which is not {each.question.expected}"
            raise FexError(Code.BAD_PARAMETER, message)
        # A row may supply a local variable, and a named agent may have a global one.
        may_come = request.agent if each.is_global else request.each
        if value is None and not may_come and _is_required(each, project, profile):
            raise FexError(Code.BAD_PARAMETER, f"{each.name} needs a value")


def _key(name: str) -> str:
    return (name if name.startswith("&") else f"&{name}").upper()


def _is_required(parameter: Parameter, project: Project, profile: str | None) -> bool:
    """Whether a new agent must be given the parameter. A global may come from its profiles."""
    if not (parameter.is_global and parameter.is_always_read):
        return parameter.required
    catalog = Catalog(project, None)
    try:
        return not any(may_set(catalog.at(path), parameter.name) for path in catalog.finder.profiles(profile))
    except FexError:  # the run tells what is wrong with the profile
        return False


def _profiles(project: Project) -> list[str]:
    finder, root = Finder(project), str(project.root)
    names = {name.lower() for name in finder.names(PROFILE_ENDINGS, root) if "/" not in name} - {"edasprof"}
    return sorted(name for name in names if finder.find(name, PROFILE_ENDINGS, root))


def _parameter(parameter: Parameter, required: bool) -> api.Parameter:
    question = parameter.question
    description, choices, labels = question.text or parameter.comment, list(question.choices), list(question.labels)
    return api.Parameter(parameter.name, required, parameter.default, description, choices, question.allowed, labels)
