"""Describes the expressions in any syntax tree: their calls, the files that they look into, and their fields."""

from collections.abc import Iterable, Iterator

from msgspec import structs

from fexlang import nodes
from fexlang.checking.facts import Fact, Needs, NeedsFields, use_of
from fexlang.checking.findings import UNKNOWN, BuiltInCallError
from fexlang.errors import FexError
from fexlang.expressions import refuse_outside_requests
from fexlang.signatures.model import Parameter, Takes, format_argument
from fexlang.signatures.registry import find_signature

_LOOKUPS = ("DB_LOOKUP", "DB_INFILE")
_NO_FIELDS = (Takes.WORD, Takes.CONSTANT, Takes.FORMAT, Takes.OUTPUT)


def call_facts(tree: object, *, in_request: bool) -> Iterator[Fact]:
    for node in nodes.walk(tree):
        try:
            if not in_request:
                refuse_outside_requests(node)
            if isinstance(node, nodes.Call):
                yield from _call(node, in_request)
            elif isinstance(node, nodes.InFile | nodes.Decode) and node.file and in_request:
                how = "IN FILE" if isinstance(node, nodes.InFile) else "DECODE"
                yield use_of("looks up", node.file, how)
        except FexError as error:
            yield BuiltInCallError(node.name, error) if in_request and isinstance(node, nodes.Call) else error


def fields_in(expressions: Iterable[nodes.Expression | None]) -> tuple[nodes.Name, ...]:
    """List the words of a request's expressions that can only be fields."""
    found: list[nodes.Name] = []
    pending: list[object] = list(expressions)
    while pending:
        match node := pending.pop():
            case nodes.Name():
                found.append(node)
            case nodes.Last():
                found.append(nodes.Name(node.name, offset=node.offset))
            case nodes.Decode(subject):
                pending.append(subject)
            case nodes.Compare(relation, left, values):
                # A word in a list is text, and one in parentheses may name a file of values.
                pending += (left, *(each for each in values if relation != "IN" and not isinstance(each, nodes.Group)))
            case nodes.Call():
                pending += _value_arguments(node)
            case nodes.Node():
                pending += structs.astuple(node)
            case tuple():
                pending += node
    return tuple(found)


def _value_arguments(call: nodes.Call) -> list[nodes.Expression]:
    """The arguments that are worked out, and are no keyword or format. None if the function has rules of its own."""
    if call.name in _LOOKUPS:
        return _lookup_arguments(call)[0]
    signature = find_signature(call.name)
    if signature is None or signature.of_other_lines:
        return []
    pairs = zip(signature.parameters, call.arguments, strict=False)
    return [argument for parameter, argument in pairs if parameter.takes not in _NO_FIELDS]


def _lookup_arguments(call: nodes.Call) -> tuple[list[nodes.Expression], tuple[nodes.Name, ...]]:
    """Split what follows a lookup's file into the values that are sought, and the fields of that file."""
    arguments = call.arguments if call.table else call.arguments[1:]
    pairs, returned = (arguments[:-1], arguments[-1:]) if call.name == "DB_LOOKUP" else (arguments, ())
    return list(pairs[::2]), tuple(each for each in (*pairs[1::2], *returned) if isinstance(each, nodes.Name))


def _call(node: nodes.Call, in_request: bool) -> Iterator[Fact]:
    signature = find_signature(node.name)
    if in_request and node.name in _LOOKUPS:
        if node.table:
            yield use_of("looks up", node.table, node.name)
        for file in () if node.table else node.arguments[:1]:
            # `app/name` has been read as a division.
            parts = (getattr(part, "name", "") or getattr(part, "text", "") for part in nodes.walk(file))
            name = nodes.FileName("/".join(filter(None, parts)), offset=file.offset)
            yield use_of("looks up", name, node.name, must_exist=isinstance(file, nodes.Name))
            if isinstance(file, nodes.Name):
                yield NeedsFields((name,), _lookup_arguments(node)[1])
    elif signature is None:
        yield Needs("function", node.name, node.offset)
    else:
        if in_request:
            signature.require_in_requests(node.offset)
        else:
            signature.refuse_without_lines(node.offset)
        parameters = signature.parameters_for(len(node.arguments), node.offset)
        for parameter, argument in zip(parameters, node.arguments, strict=True):
            _check_argument(parameter, argument)


def _check_argument(parameter: Parameter, argument: nodes.Expression) -> None:
    match parameter.takes, argument:
        case Takes.WORD, nodes.Text(word) | nodes.Name(word):
            parameter.word(word, argument.offset)
        case Takes.FORMAT | Takes.OUTPUT, nodes.Text(format) if "&" not in format and UNKNOWN not in format:
            format_argument(format, argument.offset)
