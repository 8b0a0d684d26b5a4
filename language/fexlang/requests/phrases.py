"""Gathers a flat list of phrases into one request."""

from typing import Any

from msgspec import structs

from fexlang.connectors import ENGINES
from fexlang.errors import Code, FexError, suggestion
from fexlang.file_names import file_name
from fexlang.formats import Format
from fexlang.loads.phrases import load, merge_into
from fexlang.loads.refusals import refuse_unsafe_phrases
from fexlang.loads.syntax import Load
from fexlang.nodes import Compare, FileName, Name, Text
from fexlang.parsing import kind_of, offset_of, unquote
from fexlang.requests import conditions, layout
from fexlang.requests.assignments import assignment, name_of, shown_format
from fexlang.requests.extracts import destination
from fexlang.requests.refusals import refused_phrase
from fexlang.requests.sorts import misplaced, sort_of
from fexlang.requests.syntax import (
    Caption,
    Expectation,
    Item,
    Recap,
    Request,
    Selection,
    Setting,
    Sort,
    Subtotal,
    Test,
    Verb,
)

PHRASE_WORDS = ("PRINT", "LIST", "SUM", "COUNT", "COMPUTE", "BY", "ACROSS", "WHERE", "HEADING", "FOOTING", "NOPRINT")

_NULL_WORD = "_FOC_NULL"
_TOTALS_ACROSS = ("AcrossTotal", "FieldRowTotal")
_SAME_AS_SUM = ("WRITE", "ADD")


def gather(file: FileName, phrases: list[Any], *, presorted: bool = False) -> Request:
    gatherer = _Gatherer(Request((Selection(file),), (), presorted=presorted, offset=file.offset))
    for phrase, following in zip(phrases, [*phrases[1:], None], strict=False):
        gatherer.take(phrase, following)
    return gatherer.finish()


class _Gatherer:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.verbs: list[Verb] = []
        self.listing_fields = False
        self.after_across = False

    def take(self, node: Any, following: Any) -> None:
        kind = kind_of(node)
        if refused := getattr(node, "refused", None):
            raise refused_phrase(refused)
        match kind:
            case "Verb" if self._is_field(node, following):
                self._display(Item(node.word, offset=offset_of(node)))
            case "Verb":
                self._verb(node.word.upper(), offset_of(node))
            case "Display":
                self._display(_item(node))
            case "Compute":
                self._compute(node)
            case "By" | "Across":
                self._sort(node)
            case "Where":
                self._test(conditions.where_test(node))
            case "If":
                self._test(conditions.if_test(node))
            case "BareHeading" if self.verbs:
                raise misplaced("text in double quotes needs HEADING before it, except at the start", node)
            case "More":
                self._add("selections", Selection(file_name(node.source)))
            case "OnField":
                self._on_field(name_of(node.field), node.options)
            case "OnTable":
                for action in node.actions:
                    self._on_table(action)
            case "AndExtract":
                self._on_table(node.extract)
            case "NextFile" | "AfterMatch":
                raise misplaced(
                    "FILE and AFTER MATCH belong in MATCH FILE; to add a file's rows, write MORE first", node
                )
            case _:
                self._on_table(node)
        if kind not in ("Noise", "RowTotal", "ColumnTotal"):
            self.listing_fields = kind in ("Verb", "Display", "Compute")

    def finish(self) -> Request:
        if not self.verbs:
            self.verbs.append(Verb("PRINT", (Item("*", offset=self.request.offset),), ()))
        for verb in self.verbs[:-1]:
            if verb.word in ("PRINT", "LIST"):
                raise FexError(Code.BAD_REQUEST, f"only the last verb may be {verb.word}", offset=verb.offset)
        for verb in self.verbs:
            if verb.word and not verb.items and not verb.by:
                raise FexError(Code.REQUEST_INCOMPLETE, f"{verb.word} needs a field", offset=verb.offset)
        if self.request.row_total and self.request.totals_only_cells and len(self.request.across) != 1:
            message = "ACROSS-TOTAL is supported in a request with one ACROSS; write ROW-TOTAL for the whole line"
            raise FexError(Code.NOT_SUPPORTED, message, offset=self.request.row_total.offset)
        verbs = tuple(structs.replace(verb, word=verb.word or "SUM") for verb in self.verbs)
        request = structs.replace(self.request, verbs=verbs)
        if isinstance(request.load, Load):
            refuse_unsafe_phrases(request, request.load)
        if request.expectation and (request.load or (request.destination and request.destination.format in ENGINES)):
            message = "EXPECT cannot go with a load; HOLD the rows with EXPECT, and load that file"
            raise FexError(Code.BAD_REQUEST, message, offset=request.expectation.offset)
        return request

    def _is_field(self, verb: Any, following: Any) -> bool:
        """Whether COUNT or LIST names a column here. The word is a verb only where a verb can stand."""
        if not self.listing_fields:
            return False
        current = self.verbs[-1]
        starts_list = kind_of(following) in ("Display", "Compute", "Verb")
        return not current.items or current.word in ("PRINT", "LIST") or not starts_list

    def _verb(self, word: str, offset: int) -> None:
        # BY phrases may come before the verb that they belong to.
        earlier = self.verbs.pop().by if self.verbs and not self.verbs[-1].word else ()
        self.verbs.append(Verb("SUM" if word in _SAME_AS_SUM else word, (), earlier, offset=offset))
        self.after_across = False

    def _display(self, item: Item) -> None:
        if not self.listing_fields:
            hint = (
                suggestion(item.name, PHRASE_WORDS) or "; fields to display come straight after a verb, such as PRINT"
            )
            raise FexError(Code.WORD_NOT_RECOGNISED, f"unexpected {item.name}{hint}", offset=item.offset)
        if item.name != _NULL_WORD:
            self.verbs[-1] = structs.replace(self.verbs[-1], items=(*self.verbs[-1].items, item))

    def _compute(self, node: Any) -> None:
        if not self.verbs or not self.verbs[-1].word:
            self._verb("SUM", offset_of(node))
        self.listing_fields = True
        for computed in node.computed:
            if self.after_across:
                self._add("row_computes", _item(computed))
            else:
                self._display(_item(computed))

    def _sort(self, node: Any) -> None:
        key = node.key
        item = _item(key)
        if item.name == _NULL_WORD:
            return
        sort = sort_of(node, item)
        if sort.tiles and self.request.presorted:
            raise misplaced("TILES cannot be used with TABLEF", node)
        options = key.options
        if kind_of(node) == "Across":
            self._add("across", sort)
            self.after_across = bool(self.verbs and self.verbs[-1].word)
            # Straight after ACROSS, a RECAP is another word for COMPUTE.
            recaps = [each for each in options if self.after_across and kind_of(each) == "Recap" and not each.when]
            options = [each for each in options if each not in recaps]
            for recap in recaps:
                self._compute(recap)
        else:
            last = self.verbs.pop() if self.verbs else Verb("", (), (), offset=sort.offset)
            self.verbs.append(structs.replace(last, by=(*last.by, sort)))
        self._key_options(Name(item.name, offset=item.offset), options)

    def _on_field(self, field: Name, options: list[Any]) -> None:
        for option in options:
            if kind_of(option) == "NoPrint":
                self._hide_sort_field(field)
            elif kind_of(option) in _TOTALS_ACROSS and not any(_sorts_by(each, field) for each in self.request.across):
                raise misplaced(f"ON {field.name} {option.word.upper()} needs an ACROSS {field.name} before it", option)
        self._key_options(field, options)

    def _hide_sort_field(self, field: Name) -> None:
        if not any(_sorts_by(sort, field) for verb in self.verbs for sort in verb.by):
            message = f"ON {field.name} NOPRINT needs a BY {field.name} before it"
            raise FexError(Code.BAD_REQUEST, message, offset=field.offset)

        def hidden(sort: Sort) -> Sort:
            item = structs.replace(sort.item, noprint=True)
            return structs.replace(sort, item=item) if _sorts_by(sort, field) else sort

        self.verbs = [structs.replace(verb, by=tuple(map(hidden, verb.by))) for verb in self.verbs]

    def _key_options(self, field: Name, options: list[Any]) -> None:
        for option in options:
            if kind_of(option) == "KeyRange":
                self._test(conditions.range_test(field, option))
            elif kind_of(option) == "Listed":
                self._test(conditions.list_test(field, option))
            elif kind_of(option) in _TOTALS_ACROSS:
                self._row_total(option, None)
            else:
                self._layout(option, field)

    def _row_total(self, node: Any, format: Format | None) -> None:
        only_cells = kind_of(node) in _TOTALS_ACROSS
        if self.request.row_total and (only_cells or self.request.totals_only_cells):
            raise misplaced("a request may have one ACROSS-TOTAL or ROW-TOTAL", node)
        total = Item("TOTAL", format, layout.title_of(node.title), offset=offset_of(node))
        self._set(row_total=total, totals_only_cells=only_cells)

    def _test(self, test: Test) -> None:
        if test.stage != "RECORD":
            self._add("line_tests", test)
            return
        *earlier, current = self.request.selections
        if limit := conditions.limit_in(test):
            field = "record_limit" if limit[0] == "RECORDLIMIT" else "read_limit"
            current = structs.replace(current, **{field: limit[1]})
        else:
            current = structs.replace(current, tests=(*current.tests, test))
        self._set(selections=(*earlier, current))

    def _on_table(self, node: Any) -> None:
        offset = offset_of(node)
        match kind_of(node):
            case "Extract" | "Load" | "MergeInto" if self.request.destination or self.request.load:
                raise misplaced("a request has one destination; this is its second", node)
            case "Extract":
                self._set(destination=destination(node))
            case "Load":
                self._set(load=load(node))
            case "MergeInto":
                self._set(load=merge_into(node))
            case "Setting" if node.name.upper() in ("RECORDLIMIT", "READLIMIT"):
                self._test(Test(Compare("EQ", Name(node.name), (Text(node.value),)), offset=offset))
            case "Setting":
                self._add("settings", Setting(node.name, unquote(node.value), offset=offset))
            case "Expect" if self.request.expectation:
                raise misplaced("a request has one EXPECT; this is its second", node)
            case "Expect":
                self._set(expectation=Expectation(not node.none, unquote(node.text or ""), offset=offset))
            case "Rejects":
                self._set(rejects=unquote(node.name))
            case "ErrorLimit":
                self._set(error_limit=int(node.count))
            case "RowTotal":
                self._row_total(node, shown_format(node.format))
            case "ColumnTotal":
                self._add(
                    "subtotals", Subtotal(None, title=layout.title_of(node.title), is_column_total=True, offset=offset)
                )
            case "Paging" if node.word.upper() == "NOTOTAL":
                self._set(grand_total=False)
            case _:
                self._layout(node, None)

    def _layout(self, node: Any, on: Name | None) -> None:
        """Take in a phrase of layout. Paging and styling are accepted and ignored."""
        match kind_of(node):
            case "Heading" | "BareHeading" | "Caption":
                self._add("captions", layout.caption(node, on))
            case "Subtotal":
                self._add("subtotals", layout.subtotal(node, on))
            case "Recap" | "GroupCompute":
                self._add("recaps", layout.recap(node, on))
            case "Refused" | "RefusedOption" | "RefusedSetting":
                raise refused_phrase(node)

    def _add(self, field: str, part: Selection | Sort | Item | Test | Caption | Subtotal | Recap | Setting) -> None:
        self.request = structs.replace(self.request, **{field: (*getattr(self.request, field), part)})

    def _set(self, **fields: object) -> None:
        self.request = structs.replace(self.request, **fields)


def _sorts_by(sort: Sort, field: Name) -> bool:
    return sort.item.name.upper() == field.name.upper()


def _item(node: Any) -> Item:
    options = {kind_of(option): option for option in getattr(node, "options", ())}
    computed = assignment(node.assignment) if getattr(node, "assignment", None) else None
    within = options.get("Within")
    if within and computed:
        raise misplaced("WITHIN follows a field, not a COMPUTE", within)
    return Item(
        computed.name if computed else unquote(node.name),
        None if computed else shown_format(node.format),
        layout.title_of(options.get("Title")),
        "NoPrint" in options,
        within and Name(within.field, offset=offset_of(within)),
        computed,
        offset=offset_of(node),
    )
