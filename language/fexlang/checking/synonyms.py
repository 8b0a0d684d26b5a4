"""Checks a Master File or an Access File."""

import re
from collections.abc import Callable

from fexlang.checking.calls import call_facts
from fexlang.checking.facts import Needs, Use
from fexlang.checking.findings import Findings, Need, Report
from fexlang.checking.locations import location_facts
from fexlang.checking.makers import Surroundings
from fexlang.checking.partial_text import MOST_FAULTS
from fexlang.checking.references import refuse_functions, resolve
from fexlang.errors import Code, FexError, Place
from fexlang.synonyms.clusters import is_linked, join_of, parents_of
from fexlang.synonyms.listeners import is_listener, listener_of
from fexlang.synonyms.model import Synonym
from fexlang.synonyms.reading import parse_synonym
from fexlang.synonyms.support import refuse_unsupported
from fexlang.values import plain

_ANY_MASTER = "FIELD=X,,A1,A1,$"
_ENDS_DECLARATION = re.compile(r"[,;\s]\$|^\$")


def check_master(text: str, file: str, surroundings: Surroundings | None = None, access: str = "") -> Report:
    """Check a Master File. The faults of `access`, the Access File's text, are left to `check_access`."""
    findings = Findings()
    synonym = _read(text, findings, lambda master: parse_synonym(master, "", file))
    if synonym and surroundings and not findings.problems:
        try:
            whole = parse_synonym(text, access, file) if check_access(access, "").ok else synonym
            refuse_unsupported(whole, file)
            _note_locations(whole, file, findings)
        except FexError as error:
            findings.problem(error, Place(file))
    if synonym:
        _check_members(synonym, file, findings)
    for field in synonym.virtual_fields if synonym else ():
        for fact in call_facts(field.expression, in_request=True):
            if isinstance(fact, FexError):
                findings.problem(fact, field.place)
            elif isinstance(fact, Needs):
                findings.needs.append(Need(fact.kind, fact.name, field.place, True))
            elif isinstance(fact, Use) and fact.must_exist:
                findings.needs.append(Need("synonym", fact.name, field.place, True))
    refuse_functions(findings)
    if surroundings:
        resolve(findings, file, "", surroundings)
    return Report.of(file, findings)


def _note_locations(synonym: Synonym, file: str, findings: Findings) -> None:
    paths = (
        map(synonym.segments[0].option, ("DIRECTORY", "ARCHIVE")) if is_listener(synonym) else [plain(synonym.dataset)]
    )
    findings.needs += (Need(need.kind, need.name, Place(file), True) for path in paths for need in location_facts(path))


def _check_members(cluster: Synonym, file: str, findings: Findings) -> None:
    """Check the joins of a cluster, and note the synonyms that it needs."""
    for segment in cluster.segments:
        if name := segment.attribute("CRFILE"):
            findings.needs.append(Need("synonym", name, Place(file), True))
            try:
                for each in () if is_linked(segment) else parents_of(segment, cluster):
                    join_of(each)
            except FexError as error:
                findings.problem(FexError(error.code, f"{error.message} (in the segment {segment.name})"), Place(file))


def check_access(text: str, file: str) -> Report:
    findings = Findings()
    synonym = _read(text, findings, lambda access: parse_synonym(_ANY_MASTER, access, "", file))
    if synonym and is_listener(synonym) and not findings.problems and "&" not in text:
        try:
            listener_of(synonym)
        except FexError as error:
            findings.problem(error, Place(file))
    return Report.of(file, findings)


def _read(text: str, findings: Findings, parse: Callable[[str], Synonym]) -> Synonym | None:
    """Parse a synonym's file. A declaration that stops the parser is left out, so that the rest is read too."""
    lines = re.split("\r\n?|\n", text)
    for attempt in range(MOST_FAULTS):
        try:
            return parse("\n".join(lines))
        except FexError as error:
            place = error.places[0]
            first, end = place.line - 1, place.line
            if attempt and (place.line, place.column) == (1, 1):
                break  # nothing is left
            findings.problem(error, place)
            if error.code == Code.NOT_SUPPORTED:
                break
        while first and not _ENDS_DECLARATION.search(lines[first - 1]):
            first -= 1
        while end < len(lines) and not _ENDS_DECLARATION.search(lines[end - 1]):
            end += 1
        lines[first:end] = [""] * (end - first)
    return None
