"""Finds the places that use a synonym, a data file or a table, under any of its names."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, cached_property, lru_cache

from agentsrv.documents.catalog import Catalog, Document
from agentsrv.documents.fragments import Fragment, Use, fragments, words_in
from agentsrv.documents.tables import Likeness, Table, tables_of
from agentsrv.project.procedure_index import without_idle_lines
from fexlang.checking.findings import UNKNOWN
from fexlang.file_types import stem
from fexlang.nodes import FileName
from fexlang.values import plain

Site = tuple[Document, Fragment, Use]

_CRFILE = re.compile(r"\b(?:CRFILE|VIEW_OF)\s*=\s*'?([\w/]+)", re.IGNORECASE)


class DataUses:
    """The uses of data in a project's procedures. Only the commands that hold a word in question are parsed."""

    def __init__(
        self, catalog: Catalog, documents: list[Document], synonym_files: Callable[[], list[Document]]
    ) -> None:
        self.catalog = catalog
        self.documents = documents
        self.synonym_files = cache(synonym_files)
        self.fragments = cache(fragments)
        self.words = cache(lambda document: {word for each in self.fragments(document) for word in each.words})
        self.master = cache(catalog.master)

    def among(self, documents: Iterable[Document], may_matter: Callable[[Fragment], bool]) -> Iterator[Site]:
        """Yield the uses of synonyms. `may_matter` judges by the text, and spares the other fragments the parser."""
        for document in documents:
            for fragment in filter(may_matter, self.fragments(document)):
                yield from ((document, fragment, use) for use in fragment.uses if use.kind == "synonym")

    def holding(self, words: set[str], documents: list[Document] | None = None) -> Iterator[Document]:
        among = self.documents if documents is None else documents
        return (each for each in among if any(word in _searchable(each.text) for word in words))

    @cached_property
    def created(self) -> list[tuple[Document, Use, FileName]]:
        """Each CREATE SYNONYM, with what it describes."""
        sites = self.among(self.holding({"SYNONYM"}), lambda fragment: fragment.word == "CREATE")
        return [(document, use, use.stands_for) for document, _, use in sites if use.stands_for]

    def behind(self, use: Use, document: Document) -> list[FileName | Table]:
        """List what a synonym may describe in one place: by the CREATE SYNONYM above, its Master, or any other."""
        made = [each for each in self.created if stem(each[1].name) == stem(use.name)]
        above = [each for each in made if each[0] is document and each[1].line <= use.line][-1:]
        path = self.catalog.find("synonym", use.name, document.folder)
        if path and not above:
            return list(tables_of(self.master(path), stem(path)))
        return list(dict.fromkeys(_described(target) for _, _, target in above or made))

    def clusters(self, synonym: str) -> set[str]:
        """The synonyms that join it with CRFILE or are views of it, also through others."""
        found = [synonym]
        for member in found:  # which grows
            for file in self.holding({member}, self.synonym_files()):
                joined = set(map(stem, _CRFILE.findall(file.text)))
                if member in joined and stem(file.path) not in found:
                    found.append(stem(file.path))
        return set(found[1:])

    def may_be(self, use: Use, path: str | None, document: Document) -> bool:
        return path is None or self.catalog.find(use.kind, use.name, document.folder) in (None, path)


class Subject:
    """The source that a user asks about, with the tables and files that it stands for."""

    def __init__(self, uses: DataUses, written: str, connection: str = "", *, is_table: bool = False) -> None:
        """With `is_table`, the name was written as `schema.table`, or with a connection."""
        self.uses = uses
        self.name = written.replace(".", "/") if is_table else written
        self.stem = stem(self.name)
        self.connection = connection
        self.is_table = is_table
        self.path = None if connection else uses.catalog.find("synonym", self.name, "")
        master = uses.master(self.path)
        is_plain = not (self.path or is_table)
        made = [_described(target) for _, use, target in uses.created if is_plain and stem(use.name) == self.stem]
        self.own_tables = tables_of(master, self.stem) + [each for each in made if isinstance(each, Table)]
        typed = Table.of(self.name, connection, is_typed=True) if is_table else Table(self.stem, is_typed=True)
        self.tables = self.own_tables if master and self.own_tables else [*self.own_tables, typed]
        files = [plain(master.dataset) if master else "", *(each.name for each in made if isinstance(each, FileName))]
        self.files = set() if connection else {self.stem, *map(stem, files)} - {""}
        """What a FILEDEF or a CREATE SYNONYM may call its data file."""

    @cached_property
    def synonyms(self) -> set[str]:
        """The names of the synonyms that may describe one of its tables or files."""
        uses, names = self.uses, {table.name for table in self.tables}
        found = names | {stem(each.path) for each in uses.holding(names, uses.synonym_files())}
        return found | {stem(use.name) for _, use, target in uses.created if self._likeness_of(_described(target))}

    @cached_property
    def clusters(self) -> set[str]:
        """The synonyms that join it, or that join a synonym of one of its tables."""
        catalog, own = self.uses.catalog, {self.stem} if self.path or not self.is_table else set()
        for name in self.synonyms:
            tables = tables_of(self.uses.master(catalog.find("synonym", name, "")), name)
            own |= {name} if "certain" in map(self._likeness_of, tables) else set()
        return {cluster for name in own for cluster in self.uses.clusters(name)}

    def sites(self, others: set[str]) -> Iterator[tuple[Site, Likeness]]:
        """Yield its uses under a name that is spelt out, and those of the synonyms in `others`."""
        uses, names = self.uses, self.files | {table.name for table in self.tables} | self.synonyms | others
        # A -SET may put the name together, but only for one that exists is it worth reading every procedure.
        documents, words = uses.holding({"&", *names} if self.path else names), words_in(names)
        documents = (each for each in documents if not words.isdisjoint(uses.words(each)))
        for site in uses.among(documents, lambda fragment: not words.isdisjoint(fragment.words)):
            document, _, use = site
            is_other = stem(use.name) in others and not use.is_of_database
            if likeness := "certain" if is_other else self._likeness(use, document):
                yield site, likeness

    def sites_by_variable(self, known: bool) -> Iterator[Site]:
        """Yield the uses of a name with a variable that could be one of its own."""
        tables = {self.stem, *(table.name for table in self.tables)}
        for site in self.uses.among(self.uses.holding({"&"}), lambda each: UNKNOWN in each.words):
            use = site[2]
            spellings = [(stem_of(use), each) for each in (tables if use.is_table else {self.stem})]
            spellings += ((stem(use.path), each) for each in self.files if stem_of(use) != self.stem)
            if any(fits(*pair, known) for pair in spellings):
                yield site

    def _likeness(self, use: Use, document: Document) -> Likeness:
        as_table = self._likeness_of(Table.of(use.name, use.connection)) if use.is_table else ""
        if use.is_of_database:
            return as_table
        if self._is_named(use, document) or (use.path and stem(use.path) in self.files):
            return "certain"
        behind = self.uses.behind(use, document) if stem(use.name) in self.synonyms else []
        found = set(map(self._likeness_of, behind))
        if not behind:
            return as_table
        return found.pop() if len(found) == 1 else "run time"

    def _is_named(self, use: Use, document: Document) -> bool:
        if self.is_table and not self.path:
            return not self.connection and use.name.upper() == self.name.upper()
        return stem_of(use) == self.stem and self.uses.may_be(use, self.path if "/" in self.name else None, document)

    def _likeness_of(self, other: FileName | Table) -> Likeness:
        if isinstance(other, FileName):
            return "certain" if stem(other.name) in self.files and not self.is_table else ""
        found = {table.likeness(other) for table in self.tables}
        return "certain" if "certain" in found else "run time" if "run time" in found else ""


def _described(target: FileName) -> FileName | Table:
    return Table.of(target.name, target.connection) if target.connection else target


@lru_cache(maxsize=4096)
def _searchable(text: str) -> str:
    """Put text in capitals, without the lines that can name no data."""
    return without_idle_lines(text).upper()


def fits(pattern: str, name: str, known: bool) -> bool:
    """Whether a name fits one with variables in it. One that is all variable fits only what is `known` to exist."""
    if UNKNOWN not in pattern or not (known or pattern.strip(UNKNOWN)):
        return False
    return fnmatchcase(name, glob.escape(pattern).replace(UNKNOWN, "*"))


def stem_of(use: Use) -> str:
    return Table.of(use.name).name if use.is_table else stem(use.name)
