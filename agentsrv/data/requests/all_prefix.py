"""The prefix ALL., which keeps the hosts that have no child, as SET ALL = ON does."""

from msgspec import structs

from agentsrv.data.requests.structure import Structure
from fexlang.errors import Code, FexError
from fexlang.nodes import Name
from fexlang.requests.syntax import Item, Request


def without_prefix(request: Request) -> tuple[Request, list[Name]]:
    """The request, and the fields that had the prefix."""
    marked = []

    def bare(item: Item) -> Item:
        if not item.name.upper().startswith("ALL."):
            return item
        marked.append(Name(item.name.rpartition(".")[2], offset=item.offset))
        return structs.replace(item, name=item.name[4:])

    verbs = tuple(
        structs.replace(
            verb,
            items=tuple(map(bare, verb.items)),
            by=tuple(structs.replace(sort, item=bare(sort.item)) for sort in verb.by),
        )
        for verb in request.verbs
    )
    return structs.replace(request, verbs=verbs) if marked else request, marked


def check_prefix(name: Name, structure: Structure) -> None:
    if any(segment.join and segment.join.kind for segment in structure.segments):
        message = "the prefix ALL. cannot be used with a JOIN that says INNER or OUTER"
        raise FexError(Code.ALL_PREFIX_WITH_JOIN_KIND, message, offset=name.offset)
    if any(segment.multiple for segment in structure.segments_under([structure.field(name).column])):
        message = "the prefix ALL. is supported only on a field of the host; write LEFT_OUTER in the JOIN"
        raise FexError(Code.NOT_SUPPORTED, message, offset=name.offset)
