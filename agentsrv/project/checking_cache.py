"""Keeps the reports of `check`, each with all that it was worked out from.

A report is used again only if its file's text is the same, and every question that its check asked of the project
still has the same answer. Texts are compared by their content, never by their time.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

import fexlang
from agentsrv.project import checking
from agentsrv.project.checking import Checker
from agentsrv.project.finder import access_file_of
from agentsrv.project.folder import Project
from fexlang.checking.facts import Kind
from fexlang.checking.findings import UNKNOWN, Report
from fexlang.checking.makers import Made, Stored
from fexlang.errors import FexError
from fexlang.file_types import is_test_file

_MOST_CHANGED = 50
"""With more changed procedures, finding what each now makes would cost more than it saves."""
_MOST_PROJECTS = 50


class Question(Struct, frozen=True, array_like=True):
    method: str
    kind: Kind
    name: str
    asker: str


class Entry(Struct, array_like=True):
    report: Report
    digest: bytes
    """Of the file's text and its passwords. Empty if the report may not be kept."""
    answers: list[tuple[Question, bytes]] = []
    names: set[str] = set()
    """Those for which it asked which other procedures make them."""


Answers = dict[str, dict[str, bytes]]
"""By procedure and by name, a digest of what it makes under that name, if a check has been told of it."""


class _Saved(Struct):
    key: bytes = b""
    texts: dict[str, bytes] = {}
    """A digest of each procedure."""
    calls: dict[str, bytes] = {}
    """For each procedure, a digest of the others that it mentions, if any report rests on that."""
    made: Answers = {}
    entries: dict[str, Entry] = {}


class RecordingChecker(Checker):
    """Notes what each check asks of the project."""

    def __init__(self, project: Project, files: Iterable[str], texts: dict[str, str] | None = None) -> None:
        super().__init__(project, files, texts)
        self.answer = cache(self._answer)
        self._asked: set[Question] = set()
        self._names_asked: set[str] = set()
        self._told: set[tuple[str, str]] = set()
        self._made: Answers = {}
        self._may_be_kept = True

    def record(self, file: str) -> tuple[Entry, Answers]:
        """Check a file. Give also what it was told of other procedures, unless an earlier check was told so too."""
        self._asked, self._names_asked, self._made = set(), set(), {}
        self._may_be_kept = True
        report, asked = self.check(file), list(self._asked)
        entry = Entry(report, self.digest_of(file), [(each, self.answer(each)) for each in asked], self._names_asked)
        names = " ".join([*entry.names, *(each.name for each in asked)])
        if not self._may_be_kept or (entry.digest and any(each in names for each in self.passwords(file).quotable())):
            entry.digest = b""
        return entry, self._made

    def digest_of(self, file: str) -> bytes:
        try:
            text, passwords = self.index.raw_text(file), self.passwords(file)
        except FexError:
            return b""
        access = access_file_of(file) if file.lower().endswith(".mas") else None
        return _digest([text, access and self.index.text(access), *passwords.places(), *sorted(passwords.quotable())])

    def made_digest(self, name: str, file: str) -> bytes:
        made = self.made_in(file, name)
        if made is None:
            return b""
        stems = made.patterns if name == UNKNOWN else made.by_stem.keys() & {name}
        return _digest(sorted(repr(each) for stem in stems for each in made.by_stem[stem]))

    def reads_other_files(self) -> None:
        self._may_be_kept = False

    def procedure(self, name: str, file: str) -> tuple[str, str] | None:
        self._asked.add(Question("procedure", "procedure", name, _asker(file)))
        return super().procedure(name, file)

    def exists(self, kind: Kind, name: str, file: str) -> bool:
        self._asked.add(Question("exists", kind, name, _asker(file)))
        return super().exists(kind, name, file)

    def names(self, kind: Kind, file: str) -> list[str]:
        self._asked.add(Question("names", kind, "", _asker(file)))
        return super().names(kind, file)

    def stored(self, name: str, file: str) -> Stored | None:
        self._asked.add(Question("stored", "synonym", name, _asker(file)))
        return super().stored(name, file)

    def makers(self, name: str, file: str, *, related: bool) -> Iterator[tuple[str, Made]]:
        self._names_asked.add(name)
        for other, made in super().makers(name, file, related=related):
            if (other, name) not in self._told:
                self._told.add((other, name))
                self._made.setdefault(other, {})[name] = self.made_digest(name, other)
            yield other, made

    def _answer(self, question: Question) -> bytes:
        kind, name, file = question.kind, question.name, question.asker
        match question.method:
            case "procedure":
                return _digest(super().procedure(name, file))
            case "exists":
                return _digest(super().exists(kind, name, file))
            case "names":
                return _digest(super().names(kind, file))
        return _digest(self.descriptions(name, file))


class Cache:
    """The kept reports of one project, as seen from the current folder. One that cannot be read or written is empty."""

    def __init__(self, checker: RecordingChecker) -> None:
        self.checker = checker
        root = str(checker.finder.project.root)
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.path = Path(home, "agentsrv", "check", _digest([root, os.getcwd()]).hex())
        key = _digest([_code_stamps(), checker.index.files])
        self.saved = _Saved()
        with suppress(OSError, msgspec.DecodeError):
            self.saved = msgspec.msgpack.decode(self.path.read_bytes(), type=_Saved)
        if self.saved.key != key:
            self.saved = _Saved(key)
        self._take_changes()

    def report(self, file: str) -> Report | None:
        entry, checker = self.saved.entries.get(file), self.checker
        if entry is None or entry.digest != checker.digest_of(file):
            return None
        return entry.report if all(checker.answer(asked) == answer for asked, answer in entry.answers) else None

    def add(self, file: str, entry: Entry, made: Answers) -> None:
        for other, answers in made.items():
            self.saved.made.setdefault(other, {}).update(answers)
        if entry.digest:
            self.saved.entries[file] = entry

    def save(self) -> None:
        if not self.path.is_absolute():  # there is no home folder
            return
        saved = self.saved
        if any(entry.names for entry in saved.entries.values()):
            saved.calls |= {file: self._calls_of(file) for file in saved.texts.keys() - saved.calls.keys()}
        with suppress(OSError, UnicodeError):
            content = msgspec.msgpack.encode(self.saved)
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self.path.parent, delete=False) as draft:
                draft.write(content)
            os.replace(draft.name, self.path)
            for old in sorted(self.path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_PROJECTS]:
                old.unlink()

    def _take_changes(self) -> None:
        """Drop the reports that rest on what a changed procedure makes, or on who calls whom."""
        saved, index = self.saved, self.checker.index
        texts = {file: _digest(index.text(file)) for file in index.files}
        changed = [file for file in texts if saved.texts.get(file) != texts[file]]
        stale = asked = {name for entry in saved.entries.values() for name in entry.names}
        if asked and len(changed) <= _MOST_CHANGED and all(saved.calls.get(x) == self._calls_of(x) for x in changed):
            stale = {
                name
                for file in changed
                for name in asked
                if self.checker.made_digest(name, file) != saved.made.get(file, {}).get(name, b"")
            }
        saved.entries = {file: entry for file, entry in saved.entries.items() if stale.isdisjoint(entry.names)}
        kept = asked - stale
        saved.made = {file: {name: each[name] for name in kept & each.keys()} for file, each in saved.made.items()}
        saved.calls = {file: calls for file, calls in saved.calls.items() if saved.texts[file] == texts[file]}
        saved.texts = texts

    def _calls_of(self, file: str) -> bytes:
        return _digest(sorted(self.checker.index.mentioned(file)))


def _asker(file: str) -> str:
    """Name one file for all that get the same answers: the tests of a folder, or its other files."""
    return os.path.join(os.path.dirname(file), "test_any.fex" if is_test_file(file) else "any")


def _code_stamps() -> list[object]:
    """Tell this installation from any other, and from itself before an upgrade or before a connector was added."""
    folders = [*(folder for folder, _, _ in os.walk(fexlang.__path__[0])), os.path.dirname(checking.__file__)]
    files = (
        each.path for folder in folders if "__pycache__" not in folder for each in os.scandir(folder) if each.is_file()
    )
    packages = (folder for folder in sys.path if folder.endswith("-packages") and os.path.isdir(folder))
    return [sys.version, sorted((each, os.stat(each).st_ctime_ns) for each in (*files, *packages))]


def _digest(value: object) -> bytes:
    parts = value if isinstance(value, list) else [value]
    texts = (f"{len(part)}:{part}" if isinstance(part, str) else repr(part) for part in parts)
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).digest()[:16]
