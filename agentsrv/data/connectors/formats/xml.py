"""XML: an element for each record. The file is read as a stream, and no entity is expanded or fetched."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any
from xml.parsers import expat

import msgspec
from msgspec import Raw, Struct, structs

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source, Writer
from agentsrv.data.connectors.formats.json_segments import TEXT, NestedRecords, paths_of
from agentsrv.data.connectors.formats.nested import as_described
from agentsrv.data.connectors.formats.xml_names import ATTRIBUTE, QUALIFIED, local_name, qualification, qualified_names
from agentsrv.data.connectors.formats.xml_writing import XmlTable
from agentsrv.data.connectors.text.cache import remembered
from agentsrv.data.connectors.text.json_paths import TOP, paths_above
from agentsrv.data.connectors.text.records import UTF_8
from agentsrv.data.connectors.text.with_master import encoding_of
from agentsrv.data.core.waiting import cancellable
from agentsrv.data.core.workspace import Workspace
from fexlang.destinations import Destination
from fexlang.errors import Code, FexError, Place
from fexlang.synonyms.model import Synonym

MOST_DEPTH = 100
_CHUNK = 1 << 16
_BLANKS = " \t\r\n"
_IS_NUMBER = re.compile(
    r"(?!\+[0-9]{7,}$|0[eE]|[0-9]{2,}[eE][0-9])"
    r"[-+]?(?:(?:0|[1-9][0-9]{0,37})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
).fullmatch
"""As XML Schema spells one, but no code such as 007 or 12E3, and no telephone number."""
_SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance "


class XmlFormat(FileFormat):
    has_paths = True

    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        root, shape = synonym.segments[0], _Shape.of(synonym)
        rules = _Rules(root.option("RECORDS"), root.option(QUALIFIED), encoding_of(synonym.codepage), shape)
        return _nested(file, rules, workspace).read(synonym)

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        given = _Rules(choices.paging.records, "", choices.encoding)
        found = remembered(workspace, file.version, given, _Rules, partial(_surveyed, given, file, workspace))
        nested = _nested(file, found, workspace)
        synonym = nested.synonym(nested.list_paths(), "XML")
        # The synonym keeps the path that was found, or a later file of any other elements would pass for its records.
        access = (("RECORDS", "" if given.records else found.records), (QUALIFIED, found.qualified))
        top = structs.replace(synonym.segments[0], access=tuple(each for each in access if each[1]))
        synonym = structs.replace(synonym, segments=(top, *synonym.segments[1:]))
        shape = _Shape.of(synonym)
        return as_described(_nested(file, structs.replace(found, shape=shape), workspace).read(synonym))

    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return XmlTable()


XML = XmlFormat()


class _Shape(Struct, frozen=True):
    """What a synonym expects. An element comes once or often, with attributes or without, and JSON must not vary so."""

    lists: tuple[str, ...]
    holders: tuple[str, ...]
    """The paths that have others within them."""

    @classmethod
    def of(cls, synonym: Synonym) -> "_Shape":
        lists = tuple(each.option("RECORDS") for each in synonym.segments[1:])
        return cls(lists, tuple(sorted(paths_above(paths_of(synonym)))))

    def fitted(self, members: dict[str, Any], prefix: str = "") -> dict[str, Any]:
        for name, value in members.items():
            path = prefix + name
            if value is not None and (path in self.holders or path in self.lists):
                values = value if isinstance(value, list) else [value]
                if path in self.holders:
                    values = [
                        self.fitted(each, f"{path}.") if isinstance(each, dict) else {TEXT: each} for each in values
                    ]
                members[name] = values if values[1:] or path in self.lists else values[0]
        return members


class _Rules(Struct, frozen=True):
    """How a file's elements become JSON."""

    records: str
    qualified: str
    encoding: str
    shape: _Shape | None = None
    """With none the file is being described, and a number becomes one of JSON's. Else each value keeps its spelling."""


def _nested(file: InputFile, rules: _Rules, workspace: Workspace) -> NestedRecords:
    qualified_names(rules.qualified)  # a fault in them is the synonym's
    return NestedRecords(
        file, lambda path: _read(_Reader(rules), rules.encoding, path), repr(rules), workspace, is_xml=True
    )


def _surveyed(given: _Rules, file: InputFile, workspace: Workspace) -> _Rules:
    """The rules with the path of the records, and with the names that need more than their local parts."""
    survey = _Survey(given)
    with cancellable(workspace) as check_cancel:
        for _ in _read(survey, given.encoding, file.version.path):
            check_cancel()
    if not survey.record_path:
        raise FexError(Code.RECORD_UNREADABLE, "there is no record to take the fields' names from")
    return structs.replace(given, records=given.records or survey.record_path, qualified=survey.qualified())


def _read(reader: "_Reader", encoding: str, path: str) -> Iterator[Raw]:
    """Each record as a JSON object. A CODEPAGE overrules the file's own declaration."""
    with open(path, "rb") if encoding == UTF_8 else open(path, encoding=encoding) as file:
        try:
            while chunk := file.read(_CHUNK):
                yield from reader.read(chunk)
            yield from reader.read(b"")
        except expat.ExpatError as error:
            raise reader.fault(f"this is not well-formed XML: {expat.ErrorString(error.code)}") from None
        except (ValueError, LookupError) as error:
            raise reader.fault(f"this XML cannot be decoded: {error}; give its CODEPAGE") from None
    reader.refuse_if_not_found()


class _Reader:
    """An attribute is a member like a child element, and an element that repeats is a list."""

    def __init__(self, rules: _Rules) -> None:
        self._wanted, self._shape = rules.records, rules.shape
        self._value = _text if rules.shape else _typed
        qualified = qualified_names(rules.qualified)
        self._name = lru_cache(4096)(lambda name: qualified.get(name) or local_name(name))
        self._outer: list[str] = []
        """The names of the open elements above the records."""
        self._open: list[tuple[dict[str, Any], list[str]]] = []
        """The members and the text of each open element of a record."""
        self._ready: list[Raw] = []
        self._seen: dict[str, None] = {}
        """The paths of some elements that are no records, or of the first record."""
        self.record_path = ""
        """That of the records, once there is one."""
        parser = self._parser = expat.ParserCreate(namespace_separator=" ")
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.StartDoctypeDeclHandler = self._refuse_outside_definitions

    def read(self, chunk: bytes | str) -> list[Raw]:
        """The records that end in this part of the file. An empty one ends the file."""
        self._parser.Parse(chunk, not chunk)
        ready, self._ready = self._ready, []
        return ready

    def fault(self, why: str) -> FexError:
        return FexError(Code.RECORD_UNREADABLE, why, place=Place("", self._parser.CurrentLineNumber))

    def refuse_if_not_found(self) -> None:
        """With no record, the records' parent must be there, and have no other children."""
        parent = self._wanted.rpartition(".")[0]
        has_others = any(each.startswith(f"{parent}.") for each in self._seen)
        if self._wanted and not self.record_path and (parent not in self._seen or has_others):
            message = f"the document has no {self._wanted}; it has {', '.join(list(self._seen)[:10])}"
            raise FexError(Code.RECORD_UNREADABLE, message)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if len(self._outer) + len(self._open) >= MOST_DEPTH:
            raise self.fault(f"elements may be nested {MOST_DEPTH} deep at most")
        if not self._open and not self._is_record(local_name(name)):
            self._outer.append(local_name(name))
            return
        members: dict[str, Any] = {}
        for key, text in attributes.items():
            if not key.startswith(_SCHEMA_INSTANCE):
                members[ATTRIBUTE + key] = self._value(text)
        self._open.append((members, []))

    def _is_record(self, name: str) -> bool:
        path = ".".join([*self._outer, name])
        if not self._wanted and self._outer:
            first = next(iter(self._seen.keys() - {self._outer[0]}), path)
            if path != first:
                raise self.fault(f"the top element has several kinds of children; choose with RECORDS, as in '{first}'")
            self._seen[path] = None
        is_record = self._wanted in (path, TOP) if self._wanted else bool(self._outer)
        self.record_path = path if is_record else self.record_path
        if not is_record and (len(self._seen) < 100 or self._wanted.startswith(f"{path}.")):
            self._seen[path] = None
        return is_record

    def _characters(self, text: str) -> None:
        if self._open:
            self._open[-1][1].append(text)

    def _end(self, name: str) -> None:
        if not self._open:
            self._outer.pop()
            return
        members, texts = self._open.pop()
        value = self._value("".join(texts))
        if not self._open:
            if value is not None:
                _add(members, name, value)
            record = self._named(name, members)
            self._ready.append(Raw(msgspec.json.encode(self._shape.fitted(record) if self._shape else record)))
            return
        if members and (value is not None or all(key.startswith(ATTRIBUTE) for key in members)):
            members[TEXT] = value
        siblings, text_around = self._open[-1]
        _add(siblings, name, self._named(name, members) if members else value)
        if text_around and text_around[-1][-1:] not in _BLANKS:
            text_around.append(" ")  # so that 1<br/>2 is not 12

    def _named(self, element: str, members: dict[str, Any]) -> dict[str, Any]:
        """An element's members, by their names in a path."""
        found = {self._name(key): value for key, value in members.items()}
        if len(found) < len(members):
            ((name, _),) = Counter(map(self._name, members)).most_common(1)
            how = "in two namespaces, or as an attribute and as an element"
            raise self.fault(f"{local_name(element)} has {name} {how}, and the synonym has it once; CREATE it again")
        return found

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise self.fault(f"the entity {name} is not supported; only XML's own five and character references are")

    def _refuse_outside_definitions(self, _: str, system: str | None, *others: object) -> None:
        # They could give attributes their values, and the parser would drop their entities from attributes in silence.
        if system:
            raise self.fault("a DOCTYPE that names another file is not supported; remove it")


class _Survey(_Reader):
    """Finds the names that some element's members have in several forms, in one record or in different ones."""

    def __init__(self, rules: _Rules) -> None:
        super().__init__(rules)
        self._members: dict[str, dict[str, Any]] = defaultdict(dict)
        self._prefixes = {"http://www.w3.org/XML/1998/namespace": "xml"}
        self._value = _text
        self._parser.StartNamespaceDeclHandler = self._note_prefix

    def qualified(self) -> str:
        forms: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for element, names in self._members.items():
            for name in names:
                forms[local_name(element), local_name(name)][name] = None
        return qualification((names for names in forms.values() if len(names) > 1), self._prefixes)

    def _note_prefix(self, prefix: str | None, namespace: str) -> None:
        if prefix and prefix not in self._prefixes.values():
            self._prefixes.setdefault(namespace, prefix)

    def _named(self, element: str, members: dict[str, Any]) -> dict[str, Any]:
        self._members[element] |= dict.fromkeys(members)
        return {}


def _text(text: str) -> str | None:
    return text.strip(_BLANKS) or None


def _typed(text: str) -> Raw | str | None:
    text = text.strip(_BLANKS)
    return Raw(f"{Decimal(text):f}".encode()) if _IS_NUMBER(text) else text or None


def _add(members: dict[str, Any], name: str, value: object) -> None:
    if name not in members:
        members[name] = value
    elif isinstance(members[name], list):
        members[name].append(value)
    else:
        members[name] = [members[name], value]
