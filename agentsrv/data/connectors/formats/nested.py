"""Records with lists in them, as segments.

A segment can be copied into a flat work file, which the format's usual reader then reads. Its columns have the paths of
their values as names, such as `lines.qty`. Two more number the instances and their parents.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from msgspec import structs

from agentsrv.data.connectors.base import Source
from agentsrv.data.core.relation import PARENT_ORDER, READ_ORDER, column_name, select_list
from agentsrv.data.core.workspace import Workspace
from fexlang.errors import Code, FexError
from fexlang.formats import UNDECIDED, parse_format
from fexlang.synonyms import segments
from fexlang.synonyms.model import Field, Segment, Synonym, field_names

NUMBER, PARENT = "instance number", "parent number"
Lists = tuple[str, ...]
"""The paths of the lists that lead from a record to a segment. The root has none."""


def described_lists(paths: Sequence[str], describe: Callable[[Lists], Source]) -> Synonym:
    """The synonym of records that have lists at these paths. `describe` opens a segment's flat file with no Master."""
    chains = [(), *(tuple(sorted((each for each in paths if is_within(path, each)), key=len)) for path in paths)]
    if max(map(len, chains)) >= segments.MOST_LEVELS:
        raise too_deep()
    chains.sort(key=lambda chain: list(map(paths.index, chain)))
    sources = {chain: describe(chain) for chain in chains}
    for doubt in (doubt for source in sources.values() for doubt in source.doubts.values()):
        raise doubt
    fields = {chain: _values(source.segment.fields, paths) for chain, source in sources.items()}
    names = iter(field_names([field.alias for each in fields.values() for field in each]))
    root = sources[()].synonym
    titles = [root.segments[0].name, *(chain[-1] for chain in chains[1:])]
    segment_names = dict(zip(chains, field_names(titles), strict=True))
    found = [
        Segment(
            segment_names[chain],
            tuple(structs.replace(field, name=next(names)) for field in fields[chain]),
            parent=segment_names[chain[:-1]] if chain else "",
            access=(("RECORDS", chain[-1]),) if chain else (),
        )
        for chain in chains
    ]
    return structs.replace(root, segments=tuple(found))


def as_described(root: Source) -> Source:
    """Mark the segments' formats as worked out from the data."""
    for source in root.family():
        source.described = True
    return root


def is_within(path: str, outer: str) -> bool:
    return f"{path}.".startswith(f"{outer}.")


def too_deep() -> FexError:
    return FexError(Code.LIMIT_EXCEEDED, f"a record may have {segments.MOST_LEVELS - 1} levels of lists at most")


def _values(fields: Sequence[Field], paths: Sequence[str]) -> list[Field]:
    """A key that is null in some records and holds an object or a list in the others needs no field of its own."""
    below = [*(field.alias for field in fields), *paths]

    def is_only_a_parent(field: Field) -> bool:
        return field.usage == UNDECIDED and any(each.startswith(f"{field.alias}.") for each in below)

    return [field for field in fields if field.alias not in (NUMBER, PARENT) and not is_only_a_parent(field)]


class ListSegment(Source):
    def __init__(self, synonym: Synonym, workspace: Workspace, read: Callable[[Synonym, Lists], Source]) -> None:
        """`read` opens its flat file by a flat synonym. It is called only if a request uses the segment."""
        super().__init__(synonym, workspace)
        self._read = read

    @property
    def lists(self) -> Lists:
        return tuple(each.segment.option("RECORDS") for each in self.path()[1:])

    @cached_property
    def _flat(self) -> Source:
        numbers = [Field(name.upper().replace(" ", "_"), parse_format("I18"), name) for name in (NUMBER, PARENT)]
        segment = structs.replace(self.segment, fields=(*self.segment.fields, *numbers))
        return self._read(structs.replace(self.synonym, segments=(segment,)), self.lists)

    def unseen_rows(self) -> int:
        return self._flat.unseen_rows()

    def select(self, needed: list[int], numbered: bool) -> str:
        own = len(self.columns)
        links: Mapping[str, int] = {READ_ORDER: own, PARENT_ORDER: own + 1} if self.parent else {READ_ORDER: own}
        if not numbered:
            return self._flat.select(needed, False)
        listed = [select_list(needed, map(column_name, needed))] * bool(needed)
        listed += [f"{column_name(index)} AS {name}" for name, index in links.items()]
        return f"SELECT {', '.join(listed)} FROM ({self._flat.select([*needed, *links.values()], False)})"
