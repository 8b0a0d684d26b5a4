"""The second step of completion: the names of the kinds that are expected, for the console and for editors."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from agentsrv.protocol import Term
from agentsrv_client.console.expecting import Expected
from agentsrv_client.console.helping import COMMANDS, TOPICS
from fexlang import words
from fexlang.connectors import DATA_FORMATS
from fexlang.nodes import FileName
from fexlang.procedure import FOREIGN_SHELL_WORDS, STATEMENT_WORDS
from fexlang.references import NAME
from fexlang.settings import SETTINGS
from fexlang.signatures.registry import SIGNATURES

_MOST_OFFERED = 300


class Offer(NamedTuple):
    name: str
    note: str
    kind: str
    """One of `Expected.kinds`, or keyword."""


class KnownNames(Protocol):
    """The names that depend on the project, and on what has run or been written before."""

    def of_kind(self, kind: str) -> list[Term]: ...

    def fields(self, source: FileName, kind: str) -> list[Term]: ...

    def tables(self, connections: Iterable[str], *, may_connect: bool) -> dict[str, list[Term]]: ...


def offers_for(word: str, expected: Expected, names: KnownNames, typed: str, *, is_asked: bool) -> list[Offer]:
    """What a begun word could become, best first. `typed` is all the text before the cursor."""
    offers = [
        Offer(name, note, kind)
        for kind in expected.kinds
        for name, note in _offers(names, kind, expected, typed, is_asked=is_asked)
    ]
    offers += [Offer(keyword, "", "keyword") for keyword in expected.keywords]
    return _matching(word, offers, inside=is_asked)[:_MOST_OFFERED]


def _offers(
    names: KnownNames, kind: str, expected: Expected, typed: str, *, is_asked: bool
) -> Iterable[tuple[str, str]]:
    match kind:
        case "console":
            return [(f"\\{name}", command.summary) for name, command in COMMANDS.items()]
        case "topic":
            return [*((topic, "") for topic in TOPICS), *((name, "function") for name in SIGNATURES)]
        case "statement":
            return [(f"-{word}", "") for word in STATEMENT_WORDS if word not in (*FOREIGN_SHELL_WORDS, "HTMLFORM")]
        case "setting":
            return [(name, setting.allowed) for name, setting in SETTINGS.items()]
        case "value":
            setting = SETTINGS.get(expected.setting)
            choices = setting.allowed.split(", ") if setting else []
            return [(choice, "") for choice in choices if re.fullmatch(r"[A-Z_]+", choice)]
        case "format":
            return [(name, "") for name in (*DATA_FORMATS, "HTML")]
        case "field" | "column":
            return [(term.name, term.note) for each in expected.sources for term in names.fields(each, kind)]
        case "table" if expected.connection:
            found = names.tables([expected.connection], may_connect=True)
            return [(table.name, "") for tables in found.values() for table in tables]
        case "table":
            # Typing alone must not log in to every database of the project.
            found = names.tables((each.name for each in names.of_kind("connection")), may_connect=is_asked)
            return [(f"{table.name} IN {name}", "table") for name, tables in found.items() for table in tables]
    known = [(term.name, term.note) for term in names.of_kind(kind)]
    match kind:
        case "command":
            starts = [*(name for name, _ in known), "PROCESS"]
            return [(phrase, "") for name in starts for phrase in words.OPENINGS.get(name, [name])]
        case "function":
            return [(f"{name}(", note) for name, note in [*known, *((s.name, str(s)) for s in SIGNATURES.values())]]
        case "variable":
            written = NAME.findall(re.sub(r"&+\w*$", "", typed))
            return [*((name, "") for name in written), *known]
    return known


def _matching(word: str, offers: list[Offer], *, inside: bool) -> list[Offer]:
    """Keep the offers that start with the word or, failing that and if asked, that have it `inside`."""
    wanted = word.upper()
    # A file's name may hold what a terminal would obey.
    unique = {offer.name.upper(): offer for offer in reversed(offers) if offer.name.isprintable()}
    ordered = [unique[key] for key in dict.fromkeys(offer.name.upper() for offer in offers) if key in unique]
    starting = [offer for offer in ordered if offer.name.upper().lstrip('"').startswith(wanted)]
    return starting or [offer for offer in ordered if inside and wanted in offer.name.upper()]
