"""Parses TABLE, TABLEF and MATCH FILE."""

from functools import lru_cache
from typing import Any

from msgspec import structs

from fexlang.destinations import Destination
from fexlang.errors import Code, FexError
from fexlang.file_names import file_name
from fexlang.nodes import FileName
from fexlang.parsing import end_of, kind_of, offset_of, parse
from fexlang.requests.extracts import destination
from fexlang.requests.phrases import gather
from fexlang.requests.syntax import Match, MatchStep, Request
from fexlang.sql import ANSWER_SET


@lru_cache(maxsize=256)
def parse_table(text: str) -> Request:
    return parse("request", text, lambda node: _table(node, text))


@lru_cache(maxsize=64)
def parse_match(text: str) -> Match:
    return parse("request", text, _match)


def _table(node: Any, text: str) -> Request:
    file = file_name(node.source) if node.source else FileName(ANSWER_SET, offset=offset_of(node))
    request = gather(file, node.phrases, presorted=node.word.upper() == "TABLEF")
    tests = (text[offset_of(each) : end_of(each)] for each in node.phrases if kind_of(each) in ("Where", "If"))
    return structs.replace(request, written_tests=tuple(" ".join(test.splitlines()) for test in tests))


def _match(node: Any) -> Match:
    if node.source is None:
        raise FexError(Code.REQUEST_INCOMPLETE, "MATCH needs FILE and a name", offset=offset_of(node))
    sides: list[tuple[FileName, list[Any]]] = [(file_name(node.source), [])]
    endings: dict[int, Any] = {}
    for phrase in node.phrases:
        if kind_of(phrase) == "NextFile":
            sides.append((file_name(phrase.source), []))
        elif kind_of(phrase) == "AfterMatch":
            endings[len(sides) - 1] = phrase
        else:
            sides[-1][1].append(phrase)
    if len(sides) < 2 or 0 in endings:
        message = "MATCH needs a second file: write RUN, then FILE and its name, before AFTER MATCH"
        raise FexError(Code.REQUEST_INCOMPLETE, message, offset=offset_of(node))
    first, *others = (_side(gather(*side)) for side in sides)
    keeps = {index: ending.keep.upper() for index, ending in endings.items() if ending.keep}
    steps = tuple(MatchStep(side, keeps.get(index, "OLD-OR-NEW")) for index, side in enumerate(others, 1))
    last = endings.get(len(others))
    held = destination(last.extract) if last and last.extract else Destination("HOLD")
    return Match(first, steps, held, offset=offset_of(node))


def _side(request: Request) -> Request:
    items = [item for verb in request.verbs for item in verb.items]
    sorts = [sort for verb in request.verbs for sort in verb.by]
    refused = {
        "COMPUTE": [item for item in items if item.assignment],
        "ACROSS": request.across,
        "WHERE TOTAL": request.line_tests,
        "BY TOTAL, RANKED or a limit on BY": [s for s in sorts if s.total or s.limit or s.rank_title is not None],
        "IN-GROUPS-OF or IN-RANGES-OF": [sort for sort in sorts if sort.bands or sort.tiles],
        "DST.": [item for item in items if "DST" in item.name.upper().split(".")[:-1]],
        "ON TABLE LOAD or MERGE": [request.load] if request.load else [],
        "ON TABLE EXPECT": [request.expectation] if request.expectation else [],
        "ON TABLE HOLD (write AFTER MATCH HOLD)": [request] if request.destination else [],
    }
    for phrase, uses in refused.items():
        if uses:
            code = Code.DISTINCT_IN_MATCH if phrase == "DST." else Code.BAD_REQUEST
            raise FexError(code, f"{phrase} cannot be used in MATCH FILE", offset=uses[0].offset)
    if not sorts:
        raise FexError(Code.REQUEST_INCOMPLETE, "each file of a MATCH needs a BY phrase", offset=request.offset)
    return request
