"""A project's procedures and synonyms, as far as their texts tell."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice, takewhile

from agentsrv.documents.diagram import printable
from agentsrv.project.checking import files_in
from agentsrv.project.files import read_text
from agentsrv.project.finder import Finder, access_file_of
from agentsrv.project.folder import Project
from agentsrv.project.masking import SourceMask
from agentsrv.project.scripts import is_script, translated
from agentsrv.project.stored_fields import description_of, stored_source
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.walking import procedure_of
from fexlang.errors import FexError
from fexlang.flows.nodes import Flow
from fexlang.flows.reading import parse_flow
from fexlang.procedure import Procedure
from fexlang.source import lines_of
from fexlang.synonyms.model import Synonym
from fexlang.synonyms.reading import parse_synonym

_COMMENT = re.compile(r"\s*-\*(?!DM_(?!REQ_DESC=)|\[)(?:DM_REQ_DESC=)?(.*)")
_RULE = re.compile(r"^[\s*=_#-]+|[\s*=_#-]+$")


class Document:
    """One procedure. The `text` and `lines` of a SortCL script are those of its translation."""

    def __init__(self, catalog: "Catalog", path: str, text: str) -> None:
        self.catalog = catalog
        self.path = path
        self.file = catalog.project.relative(path)
        self.name = catalog.finder.name_of(path)
        self.folder = os.path.dirname(path)
        self.text = self.file_text = text
        self._origins: Sequence[int] = ()
        self.fault: FexError | None = None
        """Why a script has no translation. `flow` raises it."""
        if is_script(path):
            translation = translated(catalog.project, path, text, self.file)
            self.fault = next(iter(translation.problems), None)
            # The script's opening comments take the place of the translator's.
            opening = [(f"-*{line[1:]}", 1) for line in takewhile(lambda line: line[:1] == "#", self.file_lines)]
            code = [each for each in translation.lines if not each[0].startswith("-*")]
            lines, self._origins = zip(*opening, ("", 1), *code, strict=True)
            self.text = "\n".join(lines)

    def line_in_file(self, line: int) -> int:
        return self._origins[line - 1] if self._origins else line

    @cached_property
    def file_lines(self) -> list[str]:
        return lines_of(self.file_text)

    @cached_property
    def procedure(self) -> Procedure:
        return procedure_of(self.text)

    @cached_property
    def lines(self) -> list[str]:
        return lines_of(self.text) if self._origins else self.file_lines

    @cached_property
    def flow(self) -> Flow | None:
        if self.fault:
            raise self.fault
        if not self.procedure.flows:
            return None
        block = self.procedure.lines[self.procedure.flows[0]]
        try:
            return parse_flow(block.text)
        except FexError as error:
            raise block.source(self.file).locate(error) from None

    @cached_property
    def introduction(self) -> str:
        """The comments before its first line of code, but for one that is about that line."""
        first = next((line.number for line in self.procedure.lines if line.text.strip()), len(self.lines) + 1)
        return _prose(self.lines[: self._comment_start(first)])

    def comment_above(self, line: int) -> str:
        return _prose(self.lines[self._comment_start(line) : line - 1])

    def _comment_start(self, line: int) -> int:
        """The index of the comment right above a line. One that opens the file is about the whole file."""
        start = line - 1
        while start and self.lines[start - 1].lstrip().startswith("-*"):
            start -= 1
        return start if any(map(str.strip, islice(self.lines, start))) else line - 1

    def shown(self, text: str) -> str:
        """Make some of its text fit to print: on one line, and with no secret of the configuration or of a URL."""
        return printable(self.catalog.mask.secrets.mask(text) if self.catalog.mask else text)

    @cached_property
    def shown_lines(self) -> list[str]:
        """The file's lines, with passwords masked."""
        mask = self.catalog.mask
        return lines_of(mask.text(self.path, self.file_text)) if mask and self.catalog.as_written else self.file_lines


class Catalog:
    """Reads a project's procedures and synonyms. It reads each file once, so make a new one for each question."""

    def __init__(self, project: Project, mask: SourceMask | None, *, as_written: bool = False) -> None:
        """Mask each text as it is read, unless `as_written`: a search must not miss a name that a mask hides."""
        self.as_written = as_written
        self.project = project
        self.mask = mask
        self.finder = Finder(project)
        self._documents: dict[str, Document] = {}
        self._fields: dict[str | None, list[str] | None] = {}
        self._found: dict[tuple[str, str, str], str | None] = {}

    @cached_property
    def paths(self) -> list[str]:
        """List every procedure, profile and synonym, also in linked applications, which a walk would not enter."""
        return files_in([str(self.project.root), *filter(os.path.islink, self.finder.folders())])

    def named(self, name: str) -> Document:
        return self.at(self.finder.procedure(name))

    def at(self, path: str) -> Document:
        if path not in self._documents:
            text = read_text(path, self.project.relative(path))
            text = self.mask.text(path, text) if self.mask and not self.as_written else text
            self._documents[path] = Document(self, path, text)
        return self._documents[path]

    def find(self, kind: str, name: str, beside: str) -> str | None:
        """The file of a procedure or a synonym, along the path that an agent starts with."""
        key = (kind, name, beside)
        if key not in self._found:
            if UNKNOWN in name or "\0" in name:
                self._found[key] = None
            elif kind == "procedure":
                self._found[key] = self.finder.find_procedure(name, beside)
            else:
                self._found[key] = self.finder.find_source(name, beside)
        return self._found[key]

    def called(self, name: str, caller: Document) -> Document | None:
        """Read the procedure that a caller names. None if it cannot be found or read."""
        path = self.find("procedure", name, caller.folder)
        try:
            return self.at(path) if path else None
        except FexError:
            return None

    def master(self, path: str | None) -> Synonym | None:
        """Parse a synonym. None for a data file, and for a Master File that cannot be read."""
        if not path or not path.lower().endswith(".mas"):
            return None
        access = access_file_of(path)
        try:
            return parse_synonym(read_text(path, path), read_text(access, access) if access else "")
        except FexError:
            return None

    def fields(self, path: str | None) -> list[str] | None:
        """List a source's field names in capitals. None if only a run can tell, as for a cluster."""
        if path not in self._fields:
            stored = stored_source((description_of(path, self.finder),)) if path else None
            known = stored.fields if stored and not stored.members else None
            self._fields[path] = list(dict.fromkeys(field.name.upper() for field in known)) if known else None
        return self._fields[path]

    def has_field(self, path: str | None, field: str) -> bool | None:
        """Whether a source has the field. None if only a run can tell."""
        names = self.fields(path)
        return field.upper() in names if names else None


def _prose(lines: list[str]) -> str:
    """Join comments' text, without the rules that frame it and without DataMigrator's bookkeeping."""
    comments = (_RULE.sub("", found[1][:1000]) for line in lines if (found := _COMMENT.match(line)))
    return " ".join(filter(None, comments))
