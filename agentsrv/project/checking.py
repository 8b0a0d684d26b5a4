"""Checks files, looking up what they refer to in a project."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property

from agentsrv.project.config import Test
from agentsrv.project.finder import PROCEDURE_ENDINGS, Finder, access_file_of
from agentsrv.project.folder import Project
from agentsrv.project.listings import listing
from agentsrv.project.location_paths import is_located
from agentsrv.project.locations import URL_START
from agentsrv.project.predecessors import predecessors_of
from agentsrv.project.procedure_index import ProcedureIndex
from agentsrv.project.python_modules import check_function
from agentsrv.project.scripts import check_script, is_script
from agentsrv.project.sources import sources_of
from agentsrv.project.stored_fields import Descriptions, descriptions_of, stored_source
from agentsrv.project.zip_paths import split_member
from fexlang.checking.facts import Kind, Makes
from fexlang.checking.findings import UNKNOWN, Problem, Report
from fexlang.checking.makers import Made, Stored, made_by
from fexlang.checking.passwords import with_passwords_noted, without_passwords
from fexlang.checking.procedures import check_procedure
from fexlang.checking.synonyms import check_access, check_master
from fexlang.checking.walking import procedure_of
from fexlang.connectors import data_endings
from fexlang.errors import FexError, Place
from fexlang.file_types import LANGUAGE_ENDINGS, is_test_file, stem
from fexlang.flows.nodes import Schedule
from fexlang.flows.schedule_reading import schedules_in
from fexlang.passwords.found import Passwords
from fexlang.passwords.links import Links
from fexlang.passwords.tracing import passwords_alone, passwords_for_missing_files, passwords_in

_INCLUDED = "-"
"""Before a procedure's name, it asks `makers` for those that include it."""
_LOCAL_CONNECTION = "local"
_SCHEDULE_AFTER = re.compile(r"\bSCHEDULE\s+AFTER\b", re.IGNORECASE)


def files_in(paths: Iterable[str]) -> list[str]:
    """Each file that is named, and the procedures and synonyms at any depth of each folder."""
    found = (_files_under(path) if os.path.isdir(path) else [path] for path in paths)
    return list(dict.fromkeys(os.path.normpath(file) for files in found for file in files))


class Checker:
    """Checks files in a project as it is at one moment. It is the `Surroundings` of each."""

    def __init__(self, project: Project, files: Iterable[str] = (), texts: dict[str, str] | None = None) -> None:
        self.finder = Finder(project)
        self.index = ProcedureIndex(self.finder, files, texts)
        self._names = cache(self.finder.names)
        self._descriptions = cache(descriptions_of)
        self.made_in = cache(self._made_in)
        self._folder_of = cache(lambda file: os.path.dirname(os.path.abspath(file)))
        self._path = cache(self._find)
        self._stems = cache(self._stems_on_path)

    def check(self, file: str, *, syntax_only: bool = False) -> Report:
        try:
            text = self.index.raw_text(file)
        except FexError as error:
            return Report.of_error(file, error)
        path = os.path.abspath(file)
        passwords = passwords_alone(path, text) if syntax_only else self.passwords(file)
        report = without_passwords(self.report(file, text, syntax_only), passwords)
        if report.problems and not syntax_only:
            report = without_passwords(report, passwords_for_missing_files(path, text, self._links))
        return with_passwords_noted(report, passwords)

    def passwords(self, file: str) -> Passwords:
        return passwords_in(os.path.abspath(file), self.index.raw_text(file), self._links, with_missing=False)

    def report(self, file: str, text: str, syntax_only: bool = False) -> Report:
        """Check a file's text. The messages may quote a password."""
        if is_script(file):
            self.reads_other_files()
            return check_script(self.finder.project, os.path.abspath(file), text, file)
        surroundings = None if syntax_only else self
        if file.lower().endswith(".mas"):
            access = access_file_of(file)
            return check_master(text, file, surroundings, self.index.text(access) if access else "")
        if file.lower().endswith(".acx"):
            return check_access(text, file)
        report = check_procedure(text, file, surroundings)
        if not report.ok and self._is_included(file):
            return check_procedure(text, file, surroundings, included=True)
        faults = [] if syntax_only else list(self._faults_in_following(file, text))
        return Report(file, False, sorted([*report.problems, *faults]), report.notes) if faults else report

    def _faults_in_following(self, file: str, text: str) -> Iterator[Problem]:
        """Find each SCHEDULE AFTER that names no procedure, or is part of a circle."""

        def look_up(name: str, beside: str) -> list[Schedule]:
            other, text = self.procedure(name, beside) or ("", "")
            return [schedule for schedule, _ in _following_schedules(text, other)]

        for schedule, place in _following_schedules(text, file):
            self.reads_other_files()
            try:
                predecessors_of(schedule, os.path.abspath(file), self.finder, look_up)
            except FexError as error:
                yield from Report.of_error(file, error.at(place)).problems

    def reads_other_files(self) -> None:
        """Note that a check looks at the project other than by the questions that the cache can ask again."""

    def path_of(self, kind: Kind, name: str, file: str) -> str | None:
        """Find the file of a procedure, a synonym or a data file."""
        return self._path(kind, name, self._folder_of(file))

    def procedure(self, name: str, file: str) -> tuple[str, str] | None:
        path = self.path_of("procedure", name, file)
        return (self.index.named(path), self.index.text(self.index.named(path))) if path else None

    def exists(self, kind: Kind, name: str, file: str) -> bool:
        if kind in ("location", "connection"):
            return name.upper() in map(str.upper, self.names(kind, file))
        if kind == "synonym" and "\0" not in name and is_located(name, self.finder.project):  # only a run asks a server
            return URL_START.match(name) is not None or self.exists("location", name.partition(":")[0], file)
        return self.path_of(kind, name, file) is not None

    def check_python_function(self, name: str, file: str) -> None:
        self.reads_other_files()
        check_function(self._folder_of(file), name)

    def names(self, kind: Kind, file: str) -> list[str]:
        config = self.finder.project.config
        of_test = config.test if is_test_file(file) else Test()
        if kind == "location":
            return [*config.locations, *of_test.locations]
        if kind == "connection":
            return [_LOCAL_CONNECTION, *config.connections, *of_test.connections]
        return self._names(
            PROCEDURE_ENDINGS if kind == "procedure" else (".mas", *data_endings()), self._folder_of(file)
        )

    def stored(self, name: str, file: str) -> Stored | None:
        return stored_source(self.descriptions(name, file))

    def descriptions(self, name: str, file: str) -> Descriptions:
        folder = self._folder_of(file)
        return () if self._is_absent(name, folder) else self._descriptions(name, folder, self.finder, self._read)

    def makers(self, name: str, file: str, *, related: bool) -> Iterator[tuple[str, Made]]:
        index = self.index
        for other in index.files if name == UNKNOWN else index.holding(name):
            # In production no test has run, so its stand-ins must not vouch for a name.
            counts = name.startswith((_INCLUDED, UNKNOWN)) or is_test_file(file) or not is_test_file(other)
            is_wanted = other != file and (counts and index.is_related(other, file)) == related
            if is_wanted and (made := self.made_in(other, name)):
                yield other, made

    def _made_in(self, file: str, name: str) -> Made | None:
        """Give what a procedure makes, if it counts among the `makers` of a name."""
        text = self.index.text(file)
        if name.startswith(_INCLUDED):
            is_includer = "INCLUDE" in text.upper() and name.removeprefix(_INCLUDED) in map(
                stem, procedure_of(text).includes
            )
            return Made([Makes("procedure", name)]) if is_includer and self.index.holds(file, name) else None
        if name != UNKNOWN and not self.index.holds(file, name, in_commands=True):
            return None
        made = made_by(file, text)
        return made if (made.patterns if name == UNKNOWN else name in made.by_stem) else None

    def _read(self, path: str) -> str:
        return self.index.raw_text(self.index.named(path))

    def _is_included(self, file: str) -> bool:
        return any(self.makers(_INCLUDED + stem(file), file, related=True))

    def _is_absent(self, name: str, folder: str) -> bool:
        """Whether a bare name is surely no file's. Each HOLD file's name would else be tried with every ending."""
        own = name.lower().partition(".")[0]
        return bool(own) and "/" not in name and own not in self._stems(folder)

    def _stems_on_path(self, folder: str) -> set[str]:
        return {name.partition(".")[0] for each in self.finder.folders(folder) for name in listing(each).files}

    def _find(self, kind: Kind, name: str, folder: str) -> str | None:
        if "\0" in name or kind not in ("procedure", "synonym"):
            return None
        if kind == "procedure":
            return self.finder.find_procedure(name, folder)
        if not self._is_absent(name, folder) and (found := self.finder.find_source(name, folder)):
            return found
        is_path = "/" in name and not is_located(name, self.finder.project)
        return path if is_path and os.path.exists(path := split_member(self.finder.path(name))[0]) else None

    @cached_property
    def _links(self) -> Links:
        sources = sources_of(self.finder.project)
        return Links([*sources.links().files.values(), *filter(None, map(sources.file, self.index.given))])


def _files_under(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (os.path.join(folder, name) for name in sorted(names) if name.lower().endswith(LANGUAGE_ENDINGS))
        yield from filter(os.path.isfile, paths)


def _following_schedules(text: str, file: str) -> list[tuple[Schedule, Place]]:
    with suppress(FexError):  # the check of that file reports it
        return (
            list(schedules_in(text, file).values())
            if "SCHEDULE" in text.upper() and _SCHEDULE_AFTER.search(text)
            else []
        )
    return []
