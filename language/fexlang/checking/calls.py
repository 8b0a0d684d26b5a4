"""Checks the function calls in any syntax tree."""

from collections.abc import Iterator

from fexlang import nodes
from fexlang.checking.findings import Fact, Needs
from fexlang.errors import Code, FexError
from fexlang.signatures.model import Signature, Takes
from fexlang.signatures.registry import find_signature


def call_facts(tree: object, *, in_request: bool) -> Iterator[Fact]:
    for node in nodes.walk(tree):
        if isinstance(node, nodes.Last) and not in_request:
            yield FexError(Code.NOT_SUPPORTED, "LAST can be used only in a request", offset=node.offset)
        if not isinstance(node, nodes.Call):
            continue
        if in_request and node.name == "DB_LOOKUP":
            files = (each for each in node.arguments[:1] if isinstance(each, nodes.Name))
            yield from (Needs("synonym", file.name, file.offset) for file in files)
            continue
        if (signature := find_signature(node.name)) is None:
            yield Needs("function", node.name, node.offset)
            continue
        try:
            _check(node, signature, in_request)
        except FexError as error:
            yield error


def _check(node: nodes.Call, signature: Signature, in_request: bool) -> None:
    if in_request:
        signature.require_in_requests(node.offset)
    for parameter, argument in zip(
        signature.parameters_for(len(node.arguments), node.offset), node.arguments, strict=True
    ):
        if parameter.takes is Takes.WORD and isinstance(argument, nodes.Text | nodes.Name):
            parameter.word(argument.text if isinstance(argument, nodes.Text) else argument.name, argument.offset)
