"""Gives XML's elements and attributes their names in a path: the local name, unless that would stand for two things.

The parser's name is the local one, after any namespace and a blank. An attribute's starts with `ATTRIBUTE`.
"""

from collections.abc import Iterable, Mapping

from fexlang.errors import Code, FexError

ATTRIBUTE = "@ "
QUALIFIED = "QUALIFIED"
"""The attribute of the Access File that lists the other names, as in `@id net:fee=urn:net`."""


def local_name(name: str) -> str:
    return name.rpartition(" ")[2]


def qualified_names(written: str) -> dict[str, str]:
    """The names that QUALIFIED lists, by the parser's names."""
    found = {}
    for entry in written.split():
        name, _, namespace = entry.partition("=")
        if bool(namespace) != (":" in name):
            message = f"in the Access File, {QUALIFIED} lists names such as @id and net:fee=urn:net, not {entry}"
            raise FexError(Code.BAD_SYNONYM, message)
        mark = ATTRIBUTE if name.startswith("@") else ""
        found[mark + f"{namespace} {name.removeprefix('@').rpartition(':')[2]}".lstrip()] = name
    return found


def qualification(rivals: Iterable[Iterable[str]], prefixes: Mapping[str, str]) -> str:
    """The QUALIFIED that tells apart each set of names that share a local one. `prefixes` are by namespace."""
    entries: dict[str, str] = {}
    for names in map(list, rivals):
        elements = [name for name in names if not name.startswith(ATTRIBUTE)]
        candidates = sorted(elements or names, key=_namespace)
        plain = next((name for name in candidates if len(candidates) == 1 or _namespace(name) not in prefixes), None)
        for name in (name for name in names if name != plain):
            mark, namespace = "@" if name.startswith(ATTRIBUTE) else "", _namespace(name)
            prefix = prefixes.get(namespace) or f"ns{len(entries) + 1}"
            entries.setdefault(
                name, mark + (f"{prefix}:{local_name(name)}={namespace}" if namespace else local_name(name))
            )
    return " ".join(entries.values())


def _namespace(name: str) -> str:
    return name.removeprefix(ATTRIBUTE).rpartition(" ")[0]
