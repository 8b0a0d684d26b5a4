"""Tells what the name at a place is: a variable, a label, a procedure, a field, and whether it is declared there.

It goes by what completion would expect at that place, so the text need be neither whole nor right.
"""

import re
from functools import cache, partial
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from agentsrv.project.finder import file_key
from agentsrv_client.console.expecting import expected_in
from agentsrv_client.lsp.texts import Context, Span, Text
from fexlang.highlighting import FREE_TEXT_WORDS
from fexlang.nodes import FileName
from fexlang.procedure import Kind
from fexlang.references import NAME

SymbolKind = Literal[
    "variable", "label", "step", "procedure", "source", "field", "function", "connection", "setting", "word"
]


class Symbol(NamedTuple):
    kind: SymbolKind
    name: str
    span: Span
    is_declared: bool = False
    sources: tuple[FileName, ...] = ()
    """Of a field: those that its command reads. Of a source: itself, with any connection."""

    @property
    def stem(self) -> str:
        """The part of the name that every way of writing it has."""
        return self.name.rpartition("/")[2].partition(".")[0] if self.kind in ("procedure", "source") else self.name

    @property
    def source_keys(self) -> list[str]:
        return [file_key(each.name) for each in self.sources]


def _ending_in(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})\Z", re.IGNORECASE)


_WORD = re.compile(r"[\w$#@]+")
_LABEL = re.compile(r"[\w:$#@][^\s;]*")
_PATH = re.compile(r"""(?<=')[^'&]+(?=')|[\w$#@.][\w$#@./:-]*""")
_FREE_TEXT = re.compile(rf"\s*(?:-(?:{'|'.join(FREE_TEXT_WORDS)})\s+(?!\Z)|!)", re.IGNORECASE)
_TOUCHING = re.compile(r"(?:'|([-/.]))?\Z")
_ASSIGNED = re.compile(r"\s*(?:/[^\s=;]+\s*)?(?:(?:MISSING|WITH|TITLE)\s[^=;]*)?=", re.IGNORECASE)
_CONNECTION_AFTER = re.compile(r"'?\s+IN\s+(\w[\w-]*)", re.IGNORECASE)
_SETS_VARIABLE = _ending_in(
    r"\A\s*-(?:SET|PROMPT)\s+|\A\s*-READ\s(?s:.*)|\A\s*-REPEAT\s+\S+\s+FOR\s+|\A\s*-\?\s*SET\s+\S+\s+"
)
_GIVES_VALUES = re.compile(r"\s*(?:-DEFAULT|PROCESS\s+FLOW|EX\b)", re.IGNORECASE)
_OUTSIDE_EXPRESSION = _ending_in(r"(?:-DEFAULT\w?|\bSET|\bWITH|,|\n\s*-|\A\s*EX\s+\S+)\s*")
_NAMES_SOURCE = _ending_in(
    r"(?:\b(?:HOLD|SAVE)\s+(?:FORMAT\s+\w+\s+)?AS|\A\s*(?:WORK\s+TABLE|CREATE\s+SYNONYM|FILEDEF|FI)|\bREJECTS"
    r"|\bRESULTS|\bRESULT\s+(?:ROWS|FILES)|\bHOLD\s+\w+\s+AS)\s+'?"
)
_JUMPS_WITHOUT_GOTO = _ending_in(r"\s*-IF\b(?s:.*)\b(?:THEN|ELSE)\s+")
_STARTS_ASSIGNMENT = _ending_in(r"(?:;|\bCOMPUTE|\bRECAP|\A\s*DEFINE\s+FILE\s+\S+(?:\s+IN\s+\S+)?(?:\s+ADD)?)\s*")
_OF_EXPECTED: dict[str, SymbolKind] = {
    **{kind: kind for kind in ("label", "step", "procedure", "source", "field", "connection", "setting")},
    "filedef": "source",
    "column": "field",
}

_BEFORE_FIELD = r"\b(?:FIELDNAME|FIELD|GROUP)\s*=\s*(?:'|\(\s*)?|^\s*(?:DEFINE|COMPUTE|FILTER)\s+"
_IN_SYNONYM: list[tuple[re.Pattern[str], SymbolKind, bool]] = [
    (_ending_in(_BEFORE_FIELD), "field", True),
    (_ending_in(r"\b(?:CRFILE|DATASET)\s*=\s*'?"), "source", False),
    (_ending_in(r"\bCONNECTION\s*=\s*'?"), "connection", False),
]
_IN_SCRIPT: list[tuple[re.Pattern[str], SymbolKind, bool]] = [
    (_ending_in(_BEFORE_FIELD), "field", True),
    (_ending_in(r"/(?:SPEC\w*|INFILES?|OUTFILE)\s*=\s*[(\"]?"), "source", False),
]

_symbols: WeakKeyDictionary[Text, dict[tuple[int, int], Symbol | None]] = WeakKeyDictionary()
"""By line and column. References ask about thousands of places, most of them twice."""


def symbol_at(text: Text, line: int, column: int) -> Symbol | None:
    """The symbol that a place is in, or just after."""
    if not 0 <= line < len(text.lines):
        return None
    known = _symbols.setdefault(text, {})
    if (line, column) not in known:
        known[line, column] = (_in_procedure if text.language == "procedure" else _in_declarations)(text, line, column)
    return known[line, column]


def may_make_source(text: Text, span: Span) -> bool:
    """Tell quickly, from its own line, whether a name may be that of a new source."""
    return bool(_NAMES_SOURCE.search(text.lines[span.line][: span.start]))


def declared_fields(text: Text) -> list[str]:
    """The fields that a synonym or a script declares."""
    return re.findall(rf"(?:{_BEFORE_FIELD})({_WORD.pattern})", text.content, re.IGNORECASE | re.MULTILINE)


def _in_procedure(text: Text, line: int, column: int) -> Symbol | None:
    if found := _round(NAME, text, line, column):
        name, span = found
        context = text.context(line, span.start)
        return None if context.kind is Kind.BLANK else Symbol("variable", name, span, _is_set(name, context))
    if text.context(line, column).kind is Kind.LABEL and (found := _round(_LABEL, text, line, column)):
        is_label = text.lines[line][: found[1].start].strip() == "-"
        return Symbol("label", *found, is_declared=True) if is_label else None
    classified = cache(partial(_classified, text=text))  # the three patterns mostly find the same word
    for pattern, kinds in ((_PATH, ("procedure", "source")), (_LABEL, ("label",)), (_WORD, ())):
        found = _round(pattern, text, line, column)
        if found and (symbol := classified(*found)) and (symbol.kind in kinds or not kinds):
            return symbol
    return None


def _is_set(name: str, context: Context) -> bool:
    before = context.before
    is_pair = _GIVES_VALUES.match(before) and context.after[len(name) :].lstrip().startswith("=")
    return bool(_SETS_VARIABLE.search(before) or (is_pair and _OUTSIDE_EXPRESSION.search(before[-200:])))


def _classified(name: str, span: Span, text: Text) -> Symbol | None:
    kind, before, after = text.context(span.line, span.start)
    after, near = after[len(name) :], before[-200:]
    if kind in (Kind.BLANK, Kind.LABEL) or (_FREE_TEXT.match(before) and not re.fullmatch(r"(?i)\s*-WRITE\s+", before)):
        return None
    if kind is Kind.STATEMENT and before.strip() == "-":
        return Symbol("word", f"-{name}", span._replace(start=span.start - 1))
    if kind is Kind.FLOW and re.search(r"(?i)\bSTEP\s+\Z", near):
        return Symbol("step", name, span, True)
    if re.fullmatch(r"(?i)\s*DEFINE\s+FUNCTION\s+", before):
        return Symbol("function", name, span, True)
    if kind is not Kind.STATEMENT and _NAMES_SOURCE.search(near):
        return Symbol("source", name, span, True, (FileName(name),))
    is_quoted = before.rpartition("\n")[2].count("'") % 2 == 1
    if after.startswith("(") and not is_quoted:
        return Symbol("function", name, span)
    # After a blank, the name is a word of its own, whatever touches it: CNT.ID, A-B, or an opening quote.
    apart = before[:-1] + _TOUCHING.sub(r" \1 ", before[-1:], count=1)
    expected = expected_in(kind, apart, " " + after.removeprefix("'"))[1]
    if kind is Kind.TEXT and _ASSIGNED.match(after) and _STARTS_ASSIGNMENT.search(near):
        return Symbol("field", name, span, True, expected_in(kind, f"{before} x = ")[1].sources)
    if _JUMPS_WITHOUT_GOTO.match(before) and name.upper() not in ("GOTO", "IF"):
        return Symbol("label", name, span)
    meant = _OF_EXPECTED.get(expected.kinds[0], "word") if expected.kinds else "word"
    if meant == "source":
        connection = _CONNECTION_AFTER.match(after)
        return Symbol("source", name, span, sources=(FileName(name, connection[1] if connection else ""),))
    return None if is_quoted and meant != "procedure" else Symbol(meant, name, span, sources=expected.sources)


def _in_declarations(text: Text, line: int, column: int) -> Symbol | None:
    """Find a symbol in a synonym or a SortCL script. Any word that nothing else explains may be a field."""
    is_script = text.language == "script"
    if re.search(r"(^|\s)#" if is_script else r"(^|[,;])\s*\$", text.lines[line][:column]):
        return None
    for pattern, kind, is_declared in _IN_SCRIPT if is_script else _IN_SYNONYM:
        found = _round(_PATH if kind == "source" else _WORD, text, line, column)
        if found and pattern.search(text.lines[line][: found[1].start]):
            return Symbol(kind, *found, is_declared, (FileName(found[0]),) if kind == "source" else ())
    if not (found := _round(_WORD, text, line, column)):
        return None
    before, after = text.lines[line][: found[1].start], text.lines[line][found[1].end :]
    if after.startswith("("):
        return None if is_script else Symbol("function", *found)
    is_keyword = after.lstrip().startswith("=") or (is_script and re.search(r"(^|\s)/\Z", before))
    return None if is_keyword else Symbol("field", *found)


def _round(pattern: re.Pattern[str], text: Text, line: int, column: int) -> tuple[str, Span] | None:
    found = [each for each in pattern.finditer(text.lines[line]) if each.start() <= column <= each.end()]
    return (found[-1][0], Span(text.path, line, *found[-1].span())) if found else None
