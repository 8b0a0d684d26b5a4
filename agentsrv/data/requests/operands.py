"""Binds a name in a verb or a COMPUTE to a sort key, a record's field or an aggregate, as its prefixes say."""

import re
from collections.abc import Sequence

from msgspec import structs

from agentsrv.data.core.sql_trees import sql
from agentsrv.data.core.types import FLOAT, Typed
from agentsrv.data.expressions.comparison import require_order
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.requests.facts import facts_of
from agentsrv.data.requests.fields import Field
from agentsrv.data.requests.formulas import FormulaScope
from agentsrv.data.requests.plan import Grouping, Key, Measure, Output, Plan, Role, grouping_of
from agentsrv.data.requests.query_builder import fresh_name
from agentsrv.data.requests.widening import is_amount, resized
from fexlang.errors import Code, FexError
from fexlang.formats import MAXIMUM_NUMBER_WIDTH, UNDECIDED, Format, Kind, parse_format
from fexlang.nodes import Call, Name

RANK = parse_format("I7")

_PREFIXES = re.compile(
    r"(?:(?P<scope>PCT|RPCT|TOT|RNK|ST|CT|ALL)\.)?"
    r"(?:(?P<function>(?:CNT|SUM|AVE)\.DST|SUM|MIN|MAX|AVE|ASQ|FST|LST|CNT|DST|MDN|MDE|STDP|STDS)\.)?(?P<name>.+)",
    re.IGNORECASE,
)
_COLUMN_NUMBER = re.compile(r"C([0-9]{1,4})", re.IGNORECASE)
_NEED_NUMBERS = ("AVE", "ASQ", "MDN", "STDP", "STDS", "SUM.DST", "AVE.DST")
_DIGITS_FOR_SUMS = 9
_NUMBERED = {
    "ALL": (Role.VALUE, Role.HIDDEN_VALUE, Role.OPERAND),
    "EXPLICIT": (Role.VALUE, Role.HIDDEN_VALUE),
    "PRINTONLY": (Role.VALUE,),
}


class Level:
    """Binds the names in the lines of one verb."""

    def __init__(self, plan: Plan, word: str, by: list[Key], across: list[Key], *, sees_cells: bool = False) -> None:
        # With `sees_cells` it comes after ACROSS, and `Cn` counts the columns that ACROSS has made.
        self.sees_cells = sees_cells
        self.plan = plan
        self.word = word
        self.by = [key for key in by if not key.sort.total]
        self.across = across
        self.detail = word in ("PRINT", "LIST")
        self.grouping = grouping_of(self.by + across)
        self.operands: list[Output] = []
        """What formulas have asked for."""

    def knows(self, name: str) -> bool:
        return self.plan.records.knows(name)

    def format_of(self, name: str) -> Format:
        return self.plan.records.field(Name(self.split(name)[2])).format

    def across_lines(self, node: Call, scope: FormulaScope) -> Typed:
        from agentsrv.data.requests.other_lines import compile_window  # it builds on this module

        return compile_window(node, scope, self)

    def split(self, name: str) -> tuple[str, str, str]:
        """The two kinds of prefix, in capitals, and the field's name: `PCT`, `CNT` and `QTY` for PCT.CNT.QTY."""
        found = _PREFIXES.fullmatch(name)
        if not found or "." not in name or self.knows(name):
            return "", "", name
        return (found["scope"] or "").upper(), (found["function"] or "").upper(), found["name"]

    def operand(self, node: Name, formulas: Sequence[Field]) -> Field:
        number = _COLUMN_NUMBER.fullmatch(node.name)
        if number and not self.knows(node.name):
            return self._numbered(int(number[1]), node)
        if key := self.key_named(node):
            return key.field
        output = self.output(node)
        self.operands.append(structs.replace(output, role=Role.OPERAND))
        return output.field

    def key_named(self, node: Name) -> Key | None:
        if any(self.split(node.name)[:2]):
            return None
        records = self.plan.records
        name = records.field(node).column
        return next((key for key in self.by + self.across if records.field(key.sort.item).column == name), None)

    def output(self, node: Name, within: Name | None = None) -> Output:
        scope, function, name = self.split(node.name)
        field = self.plan.records.field(Name(name, offset=node.offset))
        if scope == "RNK" and not function and (key := self.key_named(Name(name))) and key in self.by:
            return Output(self._rank(key.field, node), Role.VALUE, prefix=scope, across=() if self.across else None)
        return self.output_of(field, node, scope, function, within)

    def output_of(
        self, field: Field, node: Name, scope: str = "", function: str = "", within: Name | None = None
    ) -> Output:
        self.plan.read[field.column] = field
        if self.word == "COUNT":
            function = {"": "CNT", "DST": "CNT.DST"}.get(function, function)
        prefix = " ".join(filter(None, (scope, function.replace(".", " "))))
        value = self._value(field, node, scope, function, self._within(within) if within else None)
        return Output(value, Role.VALUE, prefix=prefix, across=() if self.across else None)

    def _value(self, field: Field, node: Name, scope: str, function: str, within: Grouping | None) -> Field:
        if scope in ("CT", "ALL", "ST"):
            raise FexError(Code.NOT_SUPPORTED, f"the prefix {scope}. is not supported here", offset=node.offset)
        if scope == "TOT" or (within is not None and not scope):
            return self._measure(function, field, within or (), node)
        if self.detail:
            own = self._of_record(function, field, node)
        else:
            own = self._measure(function, field, self.grouping, node)
        if scope == "RNK":
            return self._rank(own, node)
        if not scope:
            return own
        _require_number(own, node)
        grouping = grouping_of(self.across if scope == "PCT" else self.by) if within is None else within
        whole = self._measure(function, field, grouping, node)
        share = sql(
            "CASE WHEN :whole = 0 THEN 0 ELSE 100 * CAST(:part AS DOUBLE) / :whole END",
            part=own.typed.sql,
            whole=whole.typed.sql,
        )
        format = _share_format(own.format, function)
        return self.derived(own, Typed(share, FLOAT, own.nullable), format, node, inferred=True)

    def _rank(self, field: Field, node: Name) -> Field:
        require_order(field.format, node.offset)
        rank = Field(field.name, RANK, fresh_name("rank"), inferred=True)
        self.plan.ranks[rank.column] = field
        return rank

    def derived(self, model: Field, value: Typed, format: Format, node: Name, *, inferred: bool = False) -> Field:
        """A column like `model`, with another value and format."""
        format = format.for_values_of([value.format])
        field = structs.replace(model, format=format, column=fresh_name("value"), inferred=inferred)
        return self.plan.formulas.add(field, convert(value, format, self.plan.context.setting, node.offset).sql)

    def _of_record(self, function: str, field: Field, node: Name) -> Field:
        """Apply a prefix under PRINT, where it covers the line's one record."""
        if function == "CNT":
            value = sql("CAST(:value IS NOT NULL AS BIGINT)", value=field.typed.sql)
            return self.plan.formulas.add(count_of(field, self.plan), value)
        if function == "ASQ":
            _require_number(field, node)
            value = sql("pow(:value, 2)", value=field.typed.sql)
            return self.derived(field, Typed(value, FLOAT, field.nullable), field.format.typed_as(None), node)
        if function in ("STDP", "STDS"):
            raise FexError(Code.BAD_REQUEST, f"{node.name} needs SUM, or TOT. before it", offset=node.offset)
        if "DST" in function:
            message = f"{node.name} needs SUM or COUNT; with PRINT, DST. can only be put on all of the fields"
            raise FexError(Code.DISTINCT_WITH_WRONG_VERB, message, offset=node.offset)
        return field

    def _measure(self, function: str, field: Field, grouping: Grouping, node: Name) -> Field:
        if function in ("", "SUM") and field.format.inferred in ("NUMBERS", "CODES"):
            message = f"{field.name} cannot be added up: {field.format.why_text}. LST.{field.name} gives its last value"
            raise FexError(Code.NUMBER_REQUIRED, message, offset=node.offset)
        if field.format == UNDECIDED and function in _NEED_NUMBERS:
            function = "MAX"  # of no values, every one of them is missing
        is_sum = function in ("", "SUM")
        if is_sum and not is_amount(field.format):
            function = self.plan.context.setting("SUMPREFIX")
        function = {"": "SUM", "DST": "MAX"}.get(function, function)
        if function in _NEED_NUMBERS:
            _require_number(field, node)
        if function in ("MIN", "MAX"):
            require_order(field.format, node.offset)
        is_undeclared = bool(field.format.inferred or field.format.data_type)  # by no person
        grouping = self._of_its_fact(grouping, field)
        measure = Measure(function, field, grouping, is_sum and field.format.kind is Kind.TEXT and is_undeclared)
        if measure not in self.plan.measures:
            grows = field.inferred and function in ("SUM", "SUM.DST", "ASQ")
            format = resized(field.format, field.format.width + _DIGITS_FOR_SUMS) if grows else field.format
            if function in ("SUM", *_NEED_NUMBERS):  # the result may outgrow its operand's type
                format = format.typed_as(None)
            if function in _NEED_NUMBERS and function != "SUM.DST":
                format = for_fractions(format)
            beside_other_facts = self.plan.keeps_all_values or (len(self.plan.records.main.roots) > 1 and not grouping)
            missing = field.missing or beside_other_facts or function == "STDS"  # one value has no such deviation
            result = structs.replace(field, column=fresh_name("measure"), format=format, missing=missing)
            self.plan.measures[measure] = count_of(field, self.plan) if function.startswith("CNT") else result
        return self.plan.measures[measure]

    def _of_its_fact(self, grouping: Grouping, field: Field) -> Grouping:
        """Leave out the sort fields that the field's fact does not lead to."""
        records = self.plan.records
        if len(records.main.roots) == 1:
            return grouping
        foreign = {
            key.field.column
            for key in self.by + self.across
            if not facts_of([field.column, records.field(key.sort.item).column], records.main)
        }
        return tuple(name for name in grouping if name not in foreign)

    def _within(self, node: Name) -> Grouping:
        if node.name.upper() == "TABLE":
            return ()
        key = self.key_named(node)
        if key is None:
            message = f"WITHIN needs a BY or ACROSS field; {node.name} is none"
            raise FexError(Code.BAD_REQUEST, message, offset=node.offset)
        if key in self.by:
            return grouping_of(self.by[: self.by.index(key) + 1] + self.across)
        return grouping_of(self.by + self.across[: self.across.index(key) + 1])

    def _numbered(self, number: int, node: Name) -> Field:
        if self.sees_cells:
            cell = Field(node.name, FLOAT, f"cell{number}", absent=True)
            self.plan.cells[cell.column] = number
            return cell
        outputs = [each for each in self.plan.outputs if each.field.column != self.plan.counter]
        return numbered_output(outputs, number, node.offset, self.plan).field


def numbered_output(outputs: Sequence[Output], number: int, offset: int | None, plan: Plan) -> Output:
    """The output that `Cn` stands for."""
    values = [output for output in outputs if output.role in _NUMBERED[plan.context.setting("CNOTATION")]]
    if not 1 <= number <= len(values):
        raise FexError(Code.NAME_NOT_FOUND, f"there is no column C{number} before this COMPUTE", offset=offset)
    return values[number - 1]


def count_of(field: Field, plan: Plan) -> Field:
    width = plan.context.setting("COUNTWIDTH")
    format = parse_format("I" + {"OFF": "5", "ON": "9"}.get(width, width))
    return Field(field.name, format, fresh_name("count"), inferred=True, title=field.title)


def _require_number(field: Field, node: Name) -> None:
    if not field.format.numeric:
        message = f"{node.name} needs a number, and {field.name} is {field.format.spelling}{field.format.explained()}"
        raise FexError(Code.NUMBER_REQUIRED, message, offset=node.offset)


def for_fractions(format: Format) -> Format:
    """Give an inferred format decimals: a mean must not lose its fraction because today's values have none."""
    if not format.inferred:
        return format
    decimals = max(format.decimals, 2)
    return parse_format(f"D{min(format.width + 3, MAXIMUM_NUMBER_WIDTH)}.{decimals}c")


def _share_format(format: Format, function: str) -> Format:
    if function.startswith("CNT") or format.kind is Kind.FLOAT or format.inferred:
        return parse_format(f"D{max(format.width, 7)}.2")
    decimals = format.decimals if format.kind is Kind.PACKED else 0
    return parse_format(f"{format.spelling[0]}{max(format.width, decimals + 5)}{f'.{decimals}' if decimals else ''}")
