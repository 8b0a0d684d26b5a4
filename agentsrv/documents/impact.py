"""Who calls a procedure, and who uses a synonym or a field.

Nothing that might be a use is passed over: what is not certain is given as known only at run time, or as a mention.
"""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.diagram import printable, shortened
from agentsrv.documents.field_uses import FieldFinder
from agentsrv.documents.fragments import Fragment, Use, fragments, may_call, words_in
from agentsrv.documents.uses import OF_DATA
from agentsrv.project.finder import PROCEDURE_ENDINGS
from agentsrv.project.folder import is_remote
from fexlang.checking.findings import UNKNOWN
from fexlang.connectors import data_endings
from fexlang.errors import Code, FexError, Place, suggestion
from fexlang.file_types import stem
from fexlang.values import plain

Certainty = Literal["certain", "run time", "mention"]
_Place = tuple[Document, Fragment, Use]

_NO_USE = re.compile(r"\s*(?:-\*|-TYPE\b|[$#])", re.IGNORECASE)
_NO_DATA = re.compile(r"^[ \t]*-(?:\*|TYPE\b|INCLUDE\b)[^\r\n]*", re.MULTILINE)
_CRFILE = re.compile(r"\b(?:CRFILE|VIEW_OF)\s*=\s*'?([\w/]+)", re.IGNORECASE)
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
    """Whether `name` is a procedure that leads to the one in question, or a synonym that joins it."""
    text: str


def impact(catalog: Catalog, name: str) -> list[Hit]:
    if not re.search(r"\w", stem(name)):
        raise FexError(Code.BAD_PARAMETER, f"{name!r} is not a name")
    search = _Search(catalog)
    synonym, _, field = name.rpartition(".")
    endings = (*PROCEDURE_ENDINGS, ".mas", *data_endings())
    is_file = name.lower().endswith(endings) or is_remote(name) or os.path.isfile(catalog.finder.path(name))
    if synonym and field and not is_file:
        hits, word = search.field_of(synonym, field), field
        hits += search.synonym(name.replace(".", "/"), is_table=True) if not hits else []
    else:
        word = stem(name)
        hits = search.procedure(name) + search.synonym(name)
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
        self._fragments = cache(fragments)
        self._words = cache(lambda document: {word for each in self._fragments(document) for word in each.words})
        self.documents = self._opened(path for path in catalog.paths if not path.lower().endswith(_OF_SYNONYMS))

    @cached_property
    def synonym_files(self) -> list[Document]:
        return self._opened(path for path in self.catalog.paths if path.lower().endswith(_OF_SYNONYMS))

    def procedure(self, name: str) -> list[Hit]:
        found = self.catalog.find("procedure", name, "")
        every = [(document, fragment) for document in self.documents for fragment in self._calling(document)]
        calls: list[_Place] = [(*each, use) for each in every for use in each[1].uses if use.role == "calls"]
        by_stem: dict[str, list[_Place]] = {}
        for call in calls:
            by_stem.setdefault(stem(call[2].name), []).append(call)
        hits, wanted = [], [(stem(name), found if "/" in name else None)]
        for position, (callee, path) in enumerate(wanted):  # which grows
            for document, fragment, use in by_stem.get(callee, ()):
                if self._may_be(use, path, document):
                    hits.append(self._hit("certain", "procedure", (document, fragment, use), indirect=position > 0))
                    if (caller := (stem(document.path), document.path)) not in wanted and caller[0] != stem(name):
                        wanted.append(caller)
        known = bool(found or hits)
        for document, fragment, use in calls:
            pattern = stem(use.name)
            fitting = [callee for callee, _ in wanted if _fits(pattern, callee, known)] if UNKNOWN in pattern else []
            if fitting:
                hits.append(self._hit("run time", "procedure", (document, fragment, use), stem(name) not in fitting))
        self.exists |= known
        return hits + (list(_supplied("procedure", every)) if known else [])

    def synonym(self, name: str, *, is_table: bool = False) -> list[Hit]:
        found = self.catalog.find("synonym", name, "")
        clusters = self._clusters(stem(name))
        hits = [
            self._hit("certain", "synonym", (document, fragment, use), indirect=stem(use.name) in clusters)
            for document, fragment, use in self._uses(name, clusters)
        ]
        known = bool(found or hits)
        if known or not (self.exists or is_table):
            hits += (self._hit("run time", "synonym", each) for each in self._possible_uses(name, known))
        self.exists |= known
        return hits + (list(self._supplied_commands("synonym")) if known else [])

    def field_of(self, synonym: str, field: str) -> list[Hit]:
        path = self.catalog.find("synonym", synonym, "")
        if (fields := self.catalog.fields(path)) and field.upper() not in fields:
            raise FexError(Code.NOT_FOUND, f"{synonym} has no field {field}{suggestion(field, fields)}")
        finder = FieldFinder(field, [self.catalog.master(path)])
        hits = self._field_in([synonym], finder)
        if hits or path:
            self.exists = True
            for place in self._possible_uses(synonym, True):
                hits += self._touches(finder, place, "run time")
            hits += self._supplied_commands("field")
        for document, fragment, use in self._data_uses(self._holding(finder.names), finder.may_touch):
            if use is fragment.uses[0] and self.catalog.find("synonym", use.name, document.folder):
                self._explain(document, fragment)  # it is another synonym's field
        declares = re.compile(rf"\s*FIELD(?:NAME)?\s*=\s*{re.escape(field)}\b", re.IGNORECASE)
        for file in self._holding({field.upper()}, self.synonym_files):
            self.explained.update(
                (file.file, number) for number, line in enumerate(file.lines, 1) if declares.match(line)
            )
        return hits

    def field(self, field: str) -> list[Hit]:
        """Find the uses of a field of that name in any synonym."""
        paths = [each.path for each in self._holding({field.upper()}, self.synonym_files)]
        paths += filter(
            None, (self.catalog.find("synonym", name, "") for name in self.catalog.finder.names(data_endings()))
        )
        owners = [path for path in dict.fromkeys(paths) if self.catalog.has_field(path, field)]
        if self.exists and not owners:
            return []
        finder = FieldFinder(field, map(self.catalog.master, owners))
        hits = self._field_in(map(self.catalog.finder.name_of, owners), finder)
        for place in self._data_uses(self._holding(finder.names), finder.may_touch):
            if self._has_field(place, field) is None and UNKNOWN not in _stem_of(place[2]):
                hits += self._touches(finder, place, "certain", only_named=True)
        if hits or owners:
            self.exists, reported = True, {(hit.file, hit.line, hit.role) for hit in hits}
            for place in self._data_uses(self.documents, finder.may_touch):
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
        own_files = (each for each in self.synonym_files if stem(each.path) != word.upper())
        for document in (*self.documents, *own_files):
            for number, line in enumerate(document.file_lines if pattern.search(document.file_text) else (), 1):
                if pattern.search(line) and not _NO_USE.match(line) and (document.file, number) not in self.explained:
                    yield Hit(
                        "mention", "", "mentions", document.file, number, word, "", False, _text(document, number)
                    )

    def _field_in(self, synonyms: Iterable[str], finder: FieldFinder) -> list[Hit]:
        places: dict[tuple[_Place, bool], None] = {}
        for synonym in synonyms:
            hosts = self._hosts(synonym)
            finder.follow_views(self.catalog.master(self.catalog.find("synonym", each, "")) for each in hosts)
            places |= {(place, stem(place[2].name) in hosts): None for place in self._uses(synonym, hosts)}
        return [hit for place, indirect in places for hit in self._touches(finder, place, "certain", indirect=indirect)]

    def _has_field(self, place: _Place, field: str) -> bool | None:
        document, _, use = place
        return self.catalog.has_field(self.catalog.find("synonym", use.name, document.folder), field)

    def _touches(
        self, finder: FieldFinder, place: _Place, most: Certainty, *, indirect: bool = False, only_named: bool = False
    ) -> Iterator[Hit]:
        document, fragment, use = place
        if (touch := finder.in_fragment(fragment, use)) and not (only_named and touch.remark):
            use = replace(use, line=touch.line, how=use.how + touch.remark)
            yield self._hit(most if touch.certain else "run time", "field", (document, fragment, use), indirect)

    def _calling(self, document: Document) -> Iterator[Fragment]:
        """Yield the fragments that may call a procedure, leaving out the commands that work on data."""
        found = self._fragments(document) if may_call(document.text) else fragments(document, with_commands=False)
        return (fragment for fragment in found if fragment.word not in OF_DATA)

    def _data_uses(self, documents: Iterable[Document], may_matter: Callable[[Fragment], bool]) -> Iterator[_Place]:
        """Yield the uses of synonyms. `may_matter` judges by the text, and spares the other fragments the parser."""
        for document in documents:
            for fragment in filter(may_matter, self._fragments(document)):
                yield from ((document, fragment, use) for use in fragment.uses if use.kind == "synonym")

    def _uses(self, name: str, others: set[str]) -> Iterator[_Place]:
        """Yield the uses of a synonym, of its file or table, and of the `others`."""
        path = self.catalog.find("synonym", name, "") if "/" in name else None
        files, tables = self._other_names(name)
        # A -SET may put the name together, but only for one that exists is it worth reading every procedure.
        names = files | tables | others
        documents = self._holding({"&", *names} if self.catalog.find("synonym", name, "") else names)
        words, own = words_in(names), stem(name)
        documents = (each for each in documents if not words.isdisjoint(self._words(each)))
        for document, fragment, use in self._data_uses(
            documents, lambda fragment: not words.isdisjoint(fragment.words)
        ):
            is_named = _stem_of(use) == own and self._may_be(use, path, document)
            is_stored = (use.path and stem(use.path) in files) or (use.is_table and _stem_of(use) in tables - {own})
            if is_named or is_stored or stem(use.name) in others:
                yield document, fragment, use

    def _possible_uses(self, name: str, known: bool) -> Iterator[_Place]:
        files, tables = self._other_names(name)
        for document, fragment, use in self._data_uses(self._holding({"&"}), lambda each: UNKNOWN in each.words):
            spellings = [(_stem_of(use), each) for each in (tables if use.is_table else {stem(name)})]
            spellings += ((stem(use.path), each) for each in files if _stem_of(use) != stem(name))
            if any(_fits(*pair, known) for pair in spellings):
                yield document, fragment, use

    def _other_names(self, name: str) -> tuple[set[str], set[str]]:
        """What a FILEDEF may call its data file, and what SQL may call its table."""
        files, tables = {stem(name)}, {stem(name)}
        if master := self.catalog.master(self.catalog.find("synonym", name, "")):
            files.add(stem(plain(master.dataset)))
            tables.update(_last_part(segment.option("TABLENAME")) for segment in master.segments)
        return files - {""}, tables - {""}

    def _clusters(self, synonym: str) -> set[str]:
        """The synonyms that join it with CRFILE or are views of it, also through others."""
        found = [synonym]
        for member in found:  # which grows
            for file in self._holding({member}, self.synonym_files):
                joined = set(map(stem, _CRFILE.findall(file.text)))
                if member in joined and stem(file.path) not in found:
                    found.append(stem(file.path))
        return set(found[1:])

    def _hosts(self, synonym: str) -> set[str]:
        """Name the synonyms whose requests may name this one's fields. A JOIN stays in force for later procedures."""
        hosts = self._clusters(stem(synonym))
        for _, fragment, use in self._uses(synonym, set(hosts)):
            if use.role == "looks up" and fragment.word == "JOIN":
                hosts.add(stem(fragment.uses[0].name))
        return hosts - {stem(synonym)}

    def _supplied_commands(self, kind: str) -> Iterator[Hit]:
        documents = self._holding({"&", "PROCESS"})
        return _supplied(kind, ((each, fragment) for each in documents for fragment in self._fragments(each)))

    def _may_be(self, use: Use, path: str | None, document: Document) -> bool:
        return path is None or self.catalog.find(use.kind, use.name, document.folder) in (None, path)

    def _hit(self, certainty: Certainty, kind: str, place: _Place, indirect: bool = False) -> Hit:
        document, fragment, use = place
        self._explain(document, fragment)
        name = document.shown(f"{use.written} ({use.written_path})" if use.path else use.written)
        line = document.line_in_file(use.line)
        return Hit(certainty, kind, use.role, document.file, line, name, use.how, indirect, _text(document, line))

    def _explain(self, document: Document, fragment: Fragment) -> None:
        self.explained.update((document.file, document.line_in_file(place.line)) for place in fragment.source.places)

    def _holding(self, words: set[str], documents: list[Document] | None = None) -> Iterator[Document]:
        among = self.documents if documents is None else documents
        return (each for each in among if any(word in _searchable(each.text) for word in words))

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


@lru_cache(maxsize=4096)
def _searchable(text: str) -> str:
    """Put text in capitals, without the lines that can name no data."""
    return _NO_DATA.sub("", text.upper())


def _fits(pattern: str, name: str, known: bool) -> bool:
    """Whether a name fits one with variables in it. One that is all variable fits only what is `known` to exist."""
    if UNKNOWN not in pattern or not (known or pattern.strip(UNKNOWN)):
        return False
    return fnmatchcase(name, glob.escape(pattern).replace(UNKNOWN, "*"))


def _stem_of(use: Use) -> str:
    return _last_part(use.name) if use.is_table else stem(use.name)


def _last_part(table: str) -> str:
    return re.split("[./]", table)[-1].strip('"').upper()


def _text(document: Document, line: int) -> str:
    return shortened(document.shown(document.shown_lines[line - 1].strip()), 200)
