"""Who calls a procedure, and who uses a synonym or a field.

Nothing that might be a use is passed over: what is not certain is given as known only at run time, or as a mention.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.diagram import printable, shortened
from agentsrv.documents.field_uses import FieldFinder
from agentsrv.documents.fragments import Fragment, fragments, may_call
from agentsrv.documents.synonym_uses import DataUses, Site, Subject, fits, stem_of
from agentsrv.documents.uses import OF_DATA
from agentsrv.project.finder import PROCEDURE_ENDINGS
from agentsrv.project.folder import is_remote
from fexlang.checking.findings import UNKNOWN
from fexlang.connectors import data_endings
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.file_names import source_in
from fexlang.file_types import stem

Certainty = Literal["certain", "run time", "mention"]

_NO_USE = re.compile(r"\s*(?:-\*|-TYPE\b|[$#])", re.IGNORECASE)
_OF_SYNONYMS = (".mas", ".acx")


class Hit(Struct, frozen=True):
    certainty: Certainty
    kind: str
    """procedure, synonym or field; empty for a mention."""
    role: str
    file: str
    line: int
    name: str
    """The procedure or synonym, as that line writes it."""
    how: str
    indirect: bool
    """Whether `name` is a procedure that leads to the one in question, or another synonym that reaches it."""
    text: str


def impact(catalog: Catalog, name: str) -> list[Hit]:
    if not re.search(r"\w", stem(name)):
        raise FexError(Code.BAD_PARAMETER, f"{name!r} is not a name")
    search = _Search(catalog)
    synonym, _, field = name.rpartition(".")
    endings = (*PROCEDURE_ENDINGS, ".mas", *data_endings())
    is_file = name.lower().endswith(endings) or is_remote(name) or os.path.isfile(catalog.finder.path(name))
    if (table := source_in(name)).connection:
        subject = Subject(search.uses, table.name, table.connection, is_table=True)
        hits, word = search.synonym(subject), subject.stem
    elif synonym and field and not is_file:
        is_table = "." in synonym and not synonym.lower().endswith(endings)
        hits, word = search.field_of(Subject(search.uses, synonym, is_table=is_table), field), field
        hits += search.synonym(Subject(search.uses, name, is_table=True)) if not hits else []
    else:
        word = stem(name)
        hits = search.procedure(name) + search.synonym(Subject(search.uses, name))
        hits += search.field(name) if word == name.upper() else []
    hits += search.mentions(word)
    if not hits and not search.exists:
        hint = suggestion(name, catalog.finder.names(endings))
        raise FexError(Code.NOT_FOUND, f"no procedure, synonym or field is called {name}{hint}")
    return list(dict.fromkeys([*hits, *search.unread]))


class _Search:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.exists = False
        self.unread: list[Hit] = []
        self.explained: set[tuple[str, int]] = set()
        """The lines in which the name needs no further report."""
        self.documents = self._opened(path for path in catalog.paths if not path.lower().endswith(_OF_SYNONYMS))
        synonym_files = (path for path in catalog.paths if path.lower().endswith(_OF_SYNONYMS))
        self.uses = DataUses(catalog, self.documents, lambda: self._opened(synonym_files))

    def procedure(self, name: str) -> list[Hit]:
        found = self.catalog.find("procedure", name, "")
        every = [(document, fragment) for document in self.documents for fragment in self._calling(document)]
        calls: list[Site] = [(*each, use) for each in every for use in each[1].uses if use.role == "calls"]
        by_stem: dict[str, list[Site]] = {}
        for call in calls:
            by_stem.setdefault(stem(call[2].name), []).append(call)
        hits, wanted = [], [(stem(name), found if "/" in name else None)]
        for position, (callee, path) in enumerate(wanted):  # which grows
            for document, fragment, use in by_stem.get(callee, ()):
                if self.uses.may_be(use, path, document):
                    hits.append(self._hit("certain", "procedure", (document, fragment, use), indirect=position > 0))
                    if (caller := (stem(document.path), document.path)) not in wanted and caller[0] != stem(name):
                        wanted.append(caller)
        known = bool(found or hits)
        for document, fragment, use in calls:
            pattern = stem(use.name)
            fitting = [callee for callee, _ in wanted if fits(pattern, callee, known)] if UNKNOWN in pattern else []
            if fitting:
                hits.append(self._hit("run time", "procedure", (document, fragment, use), stem(name) not in fitting))
        self.exists |= known
        return hits + (list(_supplied("procedure", every)) if known else [])

    def synonym(self, subject: Subject) -> list[Hit]:
        hits = []
        for site, likeness in subject.sites(subject.clusters):
            use = site[2]
            is_direct = use.is_table or use.path or use.stands_for or stem(use.name) == subject.stem
            hits.append(self._hit(likeness or "run time", "synonym", site, indirect=not is_direct))
        known = bool(subject.path or hits)
        if known or not (self.exists or subject.is_table):
            hits += (self._hit("run time", "synonym", each) for each in subject.sites_by_variable(known))
        self.exists |= known
        return hits + (list(self._supplied_commands("synonym")) if known else [])

    def field_of(self, subject: Subject, field: str) -> list[Hit]:
        path, synonym = subject.path, subject.name
        if self.uses.master(path) and (fields := self.catalog.fields(path)) and field.upper() not in fields:
            raise FexError(Code.NOT_FOUND, f"{synonym} has no field {field}{suggestion(field, fields)}")
        finder = FieldFinder(field, [self.catalog.master(path)])
        hits = self._field_in([subject], finder)
        if hits or path:
            self.exists = True
            for place in subject.sites_by_variable(True):
                hits += self._touches(finder, place, "run time")
            hits += self._supplied_commands("field")
        for document, fragment, use in self.uses.among(self.uses.holding(finder.names), finder.may_touch):
            if use is fragment.uses[0] and self.catalog.find("synonym", use.name, document.folder):
                self._explain(document, fragment)  # it is another synonym's field
        declares = re.compile(rf"\s*FIELD(?:NAME)?\s*=\s*{re.escape(field)}\b", re.IGNORECASE)
        for file in self.uses.holding({field.upper()}, self.uses.synonym_files()):
            self.explained.update(
                (file.file, number) for number, line in enumerate(file.lines, 1) if declares.match(line)
            )
        return hits

    def field(self, field: str) -> list[Hit]:
        """Find the uses of a field of that name in any synonym."""
        paths = [each.path for each in self.uses.holding({field.upper()}, self.uses.synonym_files())]
        paths += filter(
            None, (self.catalog.find("synonym", name, "") for name in self.catalog.finder.names(data_endings()))
        )
        owners = [path for path in dict.fromkeys(paths) if self.catalog.has_field(path, field)]
        if self.exists and not owners:
            return []
        finder = FieldFinder(field, map(self.catalog.master, owners))
        hits = self._field_in((Subject(self.uses, self.catalog.finder.name_of(path)) for path in owners), finder)
        for place in self.uses.among(self.uses.holding(finder.names), finder.may_touch):
            if self._has_field(place, field) is None and UNKNOWN not in stem_of(place[2]):
                hits += self._touches(finder, place, "certain", only_named=True)
        if hits or owners:
            self.exists, reported = True, {(hit.file, hit.line, hit.role) for hit in hits}
            for place in self.uses.among(self.documents, finder.may_touch):
                document, _, use = place
                # What a HOLD file has comes from a request that is reported itself.
                is_stored = use.is_table or use.path or UNKNOWN in use.name
                if self._has_field(place, field) is None and (
                    is_stored or self.catalog.find("synonym", use.name, document.folder)
                ):
                    found = self._touches(finder, place, "run time")
                    hits += (hit for hit in found if (hit.file, hit.line, hit.role) not in reported)
            hits += self._supplied_commands("field")
        return hits

    def mentions(self, word: str) -> Iterator[Hit]:
        """Find a word's bare mentions, as in a -SET, a shell line, an unreached line, part of a request or a Master."""
        pattern = re.compile(rf"(?<![\w&]){re.escape(word)}(?!\w)", re.IGNORECASE)
        own_files = (each for each in self.uses.synonym_files() if stem(each.path) != word.upper())
        for document in (*self.documents, *own_files):
            for number, line in enumerate(document.file_lines if pattern.search(document.file_text) else (), 1):
                if pattern.search(line) and not _NO_USE.match(line) and (document.file, number) not in self.explained:
                    yield Hit(
                        "mention", "", "mentions", document.file, number, word, "", False, _text(document, number)
                    )

    def _field_in(self, subjects: Iterable[Subject], finder: FieldFinder) -> list[Hit]:
        sites: dict[tuple[Site, Certainty, bool], None] = {}
        for subject in subjects:
            hosts = self._hosts(subject)
            finder.follow_views(self.catalog.master(self.catalog.find("synonym", each, "")) for each in hosts)
            for site, likeness in subject.sites(hosts):
                sites[site, likeness or "run time", stem(site[2].name) in hosts] = None
        return [hit for site, most, indirect in sites for hit in self._touches(finder, site, most, indirect=indirect)]

    def _has_field(self, place: Site, field: str) -> bool | None:
        document, _, use = place
        return self.catalog.has_field(self.catalog.find("synonym", use.name, document.folder), field)

    def _touches(
        self, finder: FieldFinder, place: Site, most: Certainty, *, indirect: bool = False, only_named: bool = False
    ) -> Iterator[Hit]:
        document, fragment, use = place
        if (touch := finder.in_fragment(fragment, use)) and not (only_named and touch.remark):
            use = replace(use, line=touch.line, how=use.how + touch.remark)
            yield self._hit(most if touch.certain else "run time", "field", (document, fragment, use), indirect)

    def _calling(self, document: Document) -> Iterator[Fragment]:
        """Yield the fragments that may call a procedure, leaving out the commands that work on data."""
        found = self.uses.fragments(document) if may_call(document.text) else fragments(document, with_commands=False)
        return (fragment for fragment in found if fragment.word not in OF_DATA)

    def _hosts(self, subject: Subject) -> set[str]:
        """Name the synonyms whose requests may name this one's fields. A JOIN stays in force for later procedures."""
        hosts = set(subject.clusters)
        for (_, fragment, use), _ in subject.sites(subject.clusters):
            if use.role == "looks up" and fragment.word == "JOIN":
                hosts.add(stem(fragment.uses[0].name))
        return hosts - {subject.stem}

    def _supplied_commands(self, kind: str) -> Iterator[Hit]:
        documents = self.uses.holding({"&", "PROCESS"})
        return _supplied(kind, ((each, fragment) for each in documents for fragment in self.uses.fragments(each)))

    def _hit(self, certainty: Certainty, kind: str, place: Site, indirect: bool = False) -> Hit:
        document, fragment, use = place
        self._explain(document, fragment)
        name = document.shown(f"{use.written} ({use.written_path})" if use.path else use.written)
        line = document.line_in_file(use.line)
        return Hit(certainty, kind, use.role, document.file, line, name, use.how, indirect, _text(document, line))

    def _explain(self, document: Document, fragment: Fragment) -> None:
        self.explained.update((document.file, document.line_in_file(place.line)) for place in fragment.source.places)

    def _opened(self, paths: Iterable[str]) -> list[Document]:
        documents = []
        for path in paths:
            try:
                documents.append(self.catalog.at(path))
                fault = documents[-1].fault
            except FexError as error:
                fault = error
            if fault:
                place = fault.places[0] if fault.places else Place(self.catalog.project.relative(path))
                mask = self.catalog.mask
                cause = printable(
                    mask.secrets.plus(*mask.quotable(path)).mask(fault.message) if mask else fault.message
                )
                self.unread.append(Hit("run time", "", "not read", place.file, place.line or 1, "", cause, False, ""))
        return documents


def _supplied(kind: str, among: Iterable[tuple[Document, Fragment]]) -> Iterator[Hit]:
    for document, fragment in among:
        if fragment.word == UNKNOWN:
            line, how = document.line_in_file(fragment.line), "a command that cannot be read beforehand"
            yield Hit("run time", kind, "may use", document.file, line, "", how, False, _text(document, line))


def _text(document: Document, line: int) -> str:
    return shortened(document.shown(document.shown_lines[line - 1].strip()), 200)
