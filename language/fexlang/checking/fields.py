"""Works out which fields a source may have, and finds the names that it cannot have.

A source has every field that some DEFINE, JOIN or HOLD may give it, unless that is known not to be in force.
"""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache, lru_cache
from itertools import repeat

from msgspec import Struct, structs

from fexlang.checking.facts import Fields, InForce, Makes, NeedsFields, source_key
from fexlang.checking.findings import UNKNOWN
from fexlang.checking.in_force import still_in_force
from fexlang.checking.makers import Makers, StoredField, made_by
from fexlang.errors import Code, FexError
from fexlang.nodes import FileName, Name
from fexlang.requests.field_lookup import exact_field, require_field

_NO_NAME = re.compile(r"[CE]\d+|_FOC_MISSING|_FOC_NULL", re.IGNORECASE)
"""A request's column, an extract's alias, and the values that look like fields."""
_MOST_SOURCES = 200
_MOST_NAMED = 4
"""How many files a message names."""

_ASKED = "\0"
"""Stands for the source in question, as it is at one line."""


class _Reach(IntEnum):
    """Whose commands count. Each step adds to the one before, and costs more."""

    FILE = 1
    RELATIVES = 2
    VARIABLES = 3
    """Also those of their commands in which a variable names the source."""
    PROJECT = 4
    """Also what any procedure may have left in a named agent."""


class Known(Struct):
    """What is known of one source's fields."""

    fields: dict[StoredField, None] = {}
    is_open: bool = False
    """Whether it may have any other field."""
    has_table: bool = False
    """Whether it has a table's columns too, which only the database knows."""
    spellings: dict[str, tuple[str, ...]] = {}
    """The names of the fields that have each name or alias, which is in capitals."""

    def add(self, fields: Iterable[StoredField]) -> "Known":
        for field in fields:
            if field not in self.fields:
                self.fields[field] = None
                for spelling in {field.name.upper(), field.alias.upper()} - {""}:
                    self.spellings[spelling] = (*self.spellings.get(spelling, ()), field.name)
        return self

    def copy(self) -> "Known":
        return Known(dict(self.fields), self.is_open, self.has_table, dict(self.spellings))

    def take(self, other: "Known") -> None:
        self.add(other.fields)
        self.is_open |= other.is_open
        self.has_table |= other.has_table


class Binder:
    """Binds the names of one file's commands. It asks about other procedures only for a name that it misses."""

    def __init__(self, makers: Makers) -> None:
        self.makers = makers
        self._alone = cache(self._described_alone)
        self._known = cache(self._worked_out)

    def fields_of(self, key: str) -> Known:
        return self._known(key, _Reach.VARIABLES, None)

    def faults(self, need: NeedsFields, in_force: InForce) -> Iterator[tuple[FexError, bool]]:
        """Yield an error for each field that is not found, and whether an unrelated procedure may supply it."""
        keys = [source_key(source) for source in need.sources]
        own = [StoredField(name) for name in need.own]

        def not_found(names: Iterable[Name], reach: _Reach) -> dict[Name, FexError]:
            made = (tuple(still_in_force(self._made(key, reach), key, in_force)) for key in keys)
            return _not_found(list(names), own, map(self._known, keys, repeat(reach), made))

        errors = not_found(
            (x for x in need.names if UNKNOWN not in x.name and not _NO_NAME.fullmatch(_bare(x.name))), _Reach.FILE
        )
        errors = not_found(not_found(errors, _Reach.RELATIVES), _Reach.VARIABLES)
        if errors and not self._header_may_differ(keys):
            remaining = not_found(errors, _Reach.PROJECT)
            yield from ((error, name not in remaining) for name, error in errors.items())

    def _header_may_differ(self, keys: list[str]) -> bool:
        has_header = any(field.inferred for key in keys for field in self.fields_of(key).fields)
        return has_header and self.makers.may_be_set("HEADER_ROW")

    def _made(self, key: str, reach: _Reach) -> list[Makes]:
        makers = self.makers
        made = makers.own.named(key, "synonym", "field")
        if reach >= _Reach.RELATIVES:
            made += made_by(makers.file, makers.text).named(key, "synonym", "field")
            made += makers.related(key, "synonym", "field")
        if reach >= _Reach.VARIABLES:
            made += makers.by_variable(key, "synonym", "field")
        if reach >= _Reach.PROJECT and not any(map(_is_extract, made)):  # else the source is made anew
            made += (each for _, each in makers.unrelated(key, "synonym", "field"))
        return made

    def _worked_out(self, key: str, reach: _Reach, made: tuple[Makes, ...] | None) -> Known:
        """Find a source's fields. Those of the sources that it draws on are passed on until nothing changes.

        `made` is what is in force for it. An extract may have been made from an earlier one of the same name.
        """
        known: dict[str, Known] = {}
        links: dict[str, Fields] = {}
        pending = [_ASKED]
        while pending:
            if (each := pending.pop()) not in known:
                alone, links[each] = self._alone(key, reach, made) if each == _ASKED else self._alone(each, reach, None)
                known[each] = alone.copy()
                pending += map(source_key, (*links[each].all_of, *(source for source, _ in links[each].chosen)))
            if len(known) > _MOST_SOURCES:
                return structs.replace(known[_ASKED], is_open=True)
        before = None
        while before != (before := [(len(each.fields), each.is_open, each.has_table) for each in known.values()]):
            for each, fields in reversed(links.items()):
                for source in fields.all_of:
                    known[each].take(known[source_key(source)])
                for source, name in fields.chosen:
                    known[each].take(_chosen(name, known[source_key(source)], key if each == _ASKED else each))
        return known[_ASKED]

    def _described_alone(self, key: str, reach: _Reach, in_force: tuple[Makes, ...] | None) -> tuple[Known, Fields]:
        """Give the fields that a source has by itself, and its links to other sources."""
        made = self._made(key, reach) if in_force is None else in_force
        is_table, surroundings, file = key.startswith("IN "), self.makers.surroundings, self.makers.file
        stored = None if is_table or UNKNOWN in key else surroundings.stored(key, file)
        given = list(dict.fromkeys(each.fields for each in made if each.fields))
        names = [name for fields in given for name in fields.names]
        paths = [] if stored and stored.has_master else [fields.data_file for fields in given if fields.data_file]
        # A path has only its stem in common with a HOLD file, and may lead to a file that has yet to arrive.
        extracts = [x for x in made if _is_extract(x) and (key.isidentifier() or x.name.upper() == key.upper())]
        is_held_here = any(each in extracts for each in self.makers.own.named(key, "synonym"))
        files = [path for path in paths if not is_held_here or UNKNOWN in path or surroundings.stored(path, file)]
        is_open = (
            any(each.fields is None for each in made)
            or any(UNKNOWN in name for name in (key, *names))
            or (stored.fields is None if stored else not (is_table or extracts or files or reach is _Reach.FILE))
        )
        known = _with_fields((stored and stored.fields) or ()).copy()
        known.is_open, known.has_table = is_open, is_table
        members = map(FileName, (*files, *(stored.members if stored else ())))
        all_of = (*members, *(source for fields in given for source in fields.all_of))
        chosen = tuple(pair for fields in given for pair in fields.chosen)
        return known.add(StoredField(_bare(name), source=key) for name in names), Fields((), all_of, chosen)


@lru_cache(maxsize=1024)
def _with_fields(fields: tuple[StoredField, ...]) -> Known:
    return Known().add(fields)


def _is_extract(made: Makes) -> bool:
    return UNKNOWN not in made.name and made.fields is not None and made.fields.origin == "HOLD"


def _chosen(written: str, source: Known, extract: str) -> Known:
    """What an extract may call the field that its request writes so."""
    name = _bare(written).upper()
    if source.is_open or UNKNOWN in name or _NO_NAME.fullmatch(name):
        return Known(is_open=True)
    names = source.spellings.get(name) or [each.name for each in source.fields if each.name.upper().startswith(name)]
    return Known().add(StoredField(each, source=extract) for each in (name, *names))


def _not_found(names: list[Name], own: list[StoredField], sources: Iterator[Known]) -> dict[Name, FexError]:
    fields = list(own)
    for known in sources if names else ():
        if known.is_open or known.has_table:
            return {}
        fields += known.fields
        names = [name for name in names if _bare(name.name).upper() not in known.spellings]
    if not names:
        return {}
    if len({field.source for field in fields}) > _MOST_NAMED:
        fields = [structs.replace(field, source="") for field in fields]
    fields.sort(key=lambda field: field.inferred)
    errors = {}
    for name in names:
        try:
            if not ("." in name.name and exact_field(name.name, fields)):
                require_field(Name(_bare(name.name), offset=name.offset), fields, truncated=True)
        except FexError as error:
            if error.code == Code.FIELD_NOT_FOUND:  # a run may have fewer fields, and so find no ambiguity
                errors[name] = error
    return errors


def _bare(name: str) -> str:
    """Drop a name's prefixes and qualifiers, which only a run's structure can judge."""
    return name.rpartition(".")[2] or name
