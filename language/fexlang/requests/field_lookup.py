"""How a name finds its field, in a run and in a check."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from fexlang.errors import Code, FexError, nearest, suggestion
from fexlang.nodes import Name
from fexlang.requests.phrases import PHRASE_WORDS


class Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def alias(self) -> str: ...

    @property
    def qualifiers(self) -> tuple[str, ...]: ...

    @property
    def source(self) -> str: ...

    @property
    def inferred(self) -> bool: ...


F = TypeVar("F", bound=Named)


def exact_field(name: str, fields: Sequence[F]) -> F | None:
    """The first field with that name, or else that alias."""
    wanted, candidates = _qualified(name, fields)
    by_name = next((field for field in candidates if field.name.upper() == wanted), None)
    return by_name or next((field for field in candidates if field.alias.upper() == wanted), None)


def require_field(node: Name, fields: Sequence[F], *, truncated: bool) -> F:
    """Find the named field, or fail with a hint. With `truncated`, the start of only one name will do."""
    if found := exact_field(node.name, fields):
        return found
    wanted, candidates = _qualified(node.name, fields)
    starting = {field.name.upper(): field for field in reversed(candidates) if field.name.upper().startswith(wanted)}
    if truncated and wanted and starting:
        first, *others = starting.values()
        if others:
            message = f"{node.name} could be {' or '.join(sorted(starting)[:8])}"
            raise FexError(Code.FIELD_AMBIGUOUS, message, offset=node.offset)
        if first.source and first.inferred:  # its sender may have renamed AMOUNT to AMOUNT_CENTS
            advice = f"if {first.name} is meant, write all of it: only a Master's names may be shortened"
            raise FexError(Code.FIELD_NOT_FOUND, f"{no_field(node.name, [first])}; {advice}", offset=node.offset)
        return first
    names = list(dict.fromkeys(field.name for field in fields))
    # A misspelt phrase after a list of fields is read as one more field.
    hint = suggestion(wanted, names) or suggestion(wanted, filter(None, [nearest(wanted, PHRASE_WORDS, cutoff=0.8)]))
    hint = hint or f"; the fields are {', '.join(names[:20])}{' ...' if names[20:] else ''}"
    raise FexError(Code.FIELD_NOT_FOUND, no_field(node.name, fields) + hint, offset=node.offset)


def no_field(name: str, fields: Iterable[Named]) -> str:
    """The message for an unknown field. It names the files, since a name may have led to the wrong one."""
    sources = " or ".join(dict.fromkeys(field.source for field in fields if field.source))
    return f"there is no field {name} in {sources}" if sources else f"there is no field {name}"


def _qualified(name: str, fields: Sequence[F]) -> tuple[str, Sequence[F]]:
    name = name.upper()
    if "." not in name or any(field.name.upper() == name for field in fields):
        return name, fields
    *qualifiers, last = name.split(".")
    candidates = [field for field in fields if all(each in field.qualifiers for each in qualifiers)]
    # A segment's name goes before a file's.
    return last, sorted(candidates, key=lambda field: field.qualifiers[0] != qualifiers[-1])
