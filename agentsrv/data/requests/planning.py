"""Binds a request's names, and so turns it into a plan."""

import re
from copy import copy

from msgspec import structs

from agentsrv.data.core.sql_trees import literal
from agentsrv.data.core.types import cast, present, trimmed
from agentsrv.data.expressions.comparison import misordering, require_order
from agentsrv.data.expressions.conversion import convert
from agentsrv.data.requests.bands import band_start, with_range
from agentsrv.data.requests.context import Context, with_settings
from agentsrv.data.requests.expression_scopes import Origin
from agentsrv.data.requests.fields import Field, exact_field
from agentsrv.data.requests.formulas import Formulas
from agentsrv.data.requests.joined_files import Structure
from agentsrv.data.requests.listed_values import check_listed_keys, listed_values, with_titles
from agentsrv.data.requests.operands import RANK, Level
from agentsrv.data.requests.plan import Key, Output, Plan, Role, grouping_of
from agentsrv.data.requests.query_builder import columns_in, fresh_name
from agentsrv.data.requests.records import Records
from agentsrv.data.requests.tiles import plan_tiles
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.formats import Format, parse_format
from fexlang.nodes import Name
from fexlang.requests.syntax import Item, Request, Sort, Test, Verb


def plan_request(request: Request, context: Context, *, converts_keys: bool = False) -> Plan:
    """With `converts_keys`, a sort field's format changes what is grouped, and not only what is shown."""
    request, marked = _without_all_prefix(request)
    if marked and context.setting("ALL") == "OFF":
        context = copy(context)  # the other requests of a MATCH FILE keep their setting
        context.setting = with_settings(context.workspace, {"ALL": "ON"}).setting
    planner = _Planner(request, context, converts_keys=converts_keys)
    for name in marked:
        _check_all_prefix(name, planner.records.main)
    return planner.run()


class _Planner:
    def __init__(self, request: Request, context: Context, *, converts_keys: bool) -> None:
        self.converts_keys = converts_keys
        self.request = request
        self.context = context
        self.origin = Origin(context.holes)
        self.verbs = [_distinct_as_keys(verb) for verb in request.verbs]
        has_rows = any(sort.listed for verb in request.verbs for sort in verb.by)
        self.records = Records(context, request.selections, may_be_absent=has_rows)
        detail = self.verbs[-1].word in ("PRINT", "LIST")
        self.plan = Plan(context, request, self.records, detail, Formulas(context), Formulas(context))
        self.computed: dict[Item, Field] = {}

    def run(self) -> Plan:
        plan = self.plan
        plan.across = [self._key(sort) for sort in self.request.across]
        keys: list[Key] = []
        levels = []
        for verb in self.verbs:
            keys = self._grouping_keys(keys, verb)
            levels.append(Level(plan, verb.word, keys, plan.across if verb is self.verbs[-1] else []))
        last = levels[-1]
        whole_row = Level(plan, "COUNT" if last.word == "COUNT" else "SUM", keys, []) if plan.across else last
        after_across = Level(plan, whole_row.word, keys, [], sees_cells=True)
        self._declare_computes(levels, whole_row, after_across)
        for place, (verb, level) in enumerate(zip(self.verbs, levels, strict=True)):
            self._add_keys(verb, level, whole_row if level is last else level)
            for item in verb.items:
                self._add_item(item, level, plan.formulas, place)
        for item in self.request.row_computes:
            self._add_item(item, after_across, plan.row_formulas)
        self._add_tests(last)
        check_listed_keys(plan)
        return plan

    def _grouping_keys(self, keys: list[Key], verb: Verb) -> list[Key]:
        """A verb's grouping keys, which start with those of the verb before."""
        sorts = [sort for sort in verb.by if not sort.total]
        names = [self.records.field(sort.item).column for sort in sorts]
        if names[: len(keys)] != [self.records.field(key.sort.item).column for key in keys]:
            earlier = " ".join(f"BY {key.field.name}" for key in keys)
            message = f"the sort fields of each verb must begin with those of the verb before it: {earlier}"
            raise FexError(Code.BAD_REQUEST, message, offset=verb.offset)
        return keys + [self._key(sort, presorted=self.request.presorted) for sort in sorts[len(keys) :]]

    def _key(self, sort: Sort, *, presorted: bool = False) -> Key:
        if sort.total:
            raise FexError(Code.NOT_SUPPORTED, "ACROSS TOTAL is not supported", offset=sort.offset)
        field = self.records.field(sort.item)
        self.plan.read[field.column] = field
        value = field.typed
        if sort.bands:
            value = band_start(value, sort.bands)
        converted = sort.item.format if self.converts_keys else None
        if converted:
            value = convert(value, converted.for_values_of([value.format]), self.context.setting, sort.item.offset)
            field = structs.replace(field, inferred=False)
        elif sort.item.format:
            _refuse_coarser_date(field, sort.item.format, sort.item.offset)
        if sort.limit is not None or sort.rank_title is not None or sort.descending:
            require_order(value.format, sort.offset)
        elif value.format.misordered and not presorted:
            # The groups are right, and listing them is the way to find the odd values.
            self.context.workspace.log("warning", [misordering(value.format)])
        if self.plan.keeps_all_values:
            field = structs.replace(field, missing=True)
        worked_out = trimmed(value) if sort.bands or converted or value.format.varying else None
        if worked_out is not None:
            field = structs.replace(field, format=value.format, column=fresh_name("key"))
        return Key(
            sort,
            field,
            worked_out,
            fresh_name("run") if presorted else "",
            _rank_for(sort),
            listed_values(sort, field, self.plan),
        )

    def _declare_computes(self, levels: list[Level], whole_row: Level, after_across: Level) -> None:
        """Declare every COMPUTE before any is compiled, since LAST and BY TOTAL may name a later one."""
        formulas = self.plan.formulas
        for each in self.records.main.master_computes:
            formulas.declare(each.assignment, each.origin, levels[-1], each.qualifiers)
        for verb, level in zip(self.verbs, levels, strict=True):
            for item in verb.items:
                if item.assignment:
                    self.computed[item] = formulas.declare(item.assignment, self.origin, level)
            for sort in verb.by:
                if sort.item.assignment:
                    operands = whole_row if level is levels[-1] else level
                    self.computed[sort.item] = formulas.declare(sort.item.assignment, self.origin, operands)
        for item in self.request.row_computes:
            if item.assignment:
                self.computed[item] = self.plan.row_formulas.declare(item.assignment, self.origin, after_across)

    def _add_keys(self, verb: Verb, level: Level, whole_row: Level) -> None:
        plan = self.plan
        grouping_keys = iter(level.by)
        for sort in verb.by:
            key = self._total_key(sort, whole_row) if sort.total else next(grouping_keys)
            if key in plan.keys:
                continue
            plan.keys.append(key)
            if key.rank:
                role = Role.WORK if sort.rank_title is None else Role.KEY
                rank = Field("RANK", RANK, key.rank, inferred=True)
                plan.outputs.append(Output(rank, role, sort.rank_title or None, depth=len(plan.keys)))
            shown = key.field if self.converts_keys else self._reformatted(key.field, sort.item, level)
            shown = with_range(key, with_titles(key, shown, plan), plan)
            role = Role.HIDDEN_KEY if sort.item.noprint else Role.KEY
            plan.outputs.append(Output(shown, role, sort.item.title, depth=len(plan.keys)))
            plan.outputs += plan_tiles(key, plan)
        destination = self.request.destination
        to_focus_file = destination and destination.format in ("FOCUS", "XFOCUS")
        if verb.word == "LIST":
            self._add_counter("LIST", plan.keys[:1])
        elif verb.word == "PRINT" and to_focus_file and self.context.setting("HOLDLIST") != "NOFOCLIST":
            self._add_counter("FOCLIST", plan.keys)

    def _add_counter(self, name: str, within: list[Key]) -> None:
        plan = self.plan
        plan.counter, plan.counted_within = fresh_name("counter"), grouping_of(within)
        plan.outputs.append(Output(Field(name, parse_format("I5"), plan.counter, inferred=True), Role.VALUE))

    def _total_key(self, sort: Sort, level: Level) -> Key:
        item = sort.item
        field = self.computed.get(item) or exact_field(item.name, self.plan.formulas.fields())
        if field and self.plan.across and self.plan.formulas.formulas[field.column].operands is not level:
            message = "with ACROSS, BY TOTAL cannot sort by a COMPUTE of the cells; write BY TOTAL COMPUTE"
            raise FexError(Code.NOT_SUPPORTED, message, offset=sort.offset)
        return Key(sort, field or level.output(Name(item.name, offset=item.offset)).field, rank=_rank_for(sort))

    def _add_item(self, item: Item, level: Level, formulas: Formulas, verb: int | None = None) -> None:
        outputs = self.plan.outputs
        depth = None if level.detail else len(self.plan.keys)
        for output in self._outputs_of(item, level, formulas):
            if item.format:
                outputs.append(structs.replace(output, role=Role.OPERAND))
            field = self._reformatted(output.field, item, level)
            role = Role.HIDDEN_VALUE if item.noprint else Role.VALUE
            outputs.append(structs.replace(output, field=field, role=role, title=item.title, depth=depth, verb=verb))

    def _outputs_of(self, item: Item, level: Level, formulas: Formulas) -> list[Output]:
        node = Name(item.name, offset=item.offset)
        computed = self.computed.get(item) or (
            None if level.knows(item.name) else exact_field(item.name, formulas.fields())
        )
        if computed:
            level.operands.clear()
            formulas.closure([computed.column])
            for operand in level.operands:
                if all(operand.field.column != output.field.column for output in self.plan.outputs):
                    self.plan.outputs.append(operand)
            return [Output(computed, Role.VALUE, across=() if level.across else None)]
        if not item.name.endswith("*") and not item.name.upper().startswith("SEG."):
            return [level.output(node, item.within)]
        if level.word == "COUNT" and item.name == "*":
            path = self.records.main.leftmost_path()
            if len(self.records.main.roots) > 1:  # a shared dimension would be counted alone
                path = [path[0], *(segment for segment in path if segment.multiple)]
            first = self.records.shared(path[-1].fields[0], item.offset)
            counted = level.output_of(first, node)
            return [structs.replace(counted, field=structs.replace(counted.field, name="COUNT", title=""), prefix="")]
        return [level.output_of(self.records.shared(field, item.offset), node) for field in self._every_field(node)]

    def _every_field(self, node: Name) -> list[Field]:
        """The fields that `*`, `file.*` or `SEG.field` stands for."""
        structure = self.records.main
        if node.name == "*":
            path = structure.segments if structure.is_view else structure.leftmost_path()
            if len(path) < len(structure.segments) and self.context.setting("WARNING") == "ON":
                several = "facts" if len(structure.roots) > 1 else "multiple joins"
                warning = f"(FOC757) * covers only the first of several {several}; name the others as tag.*"
                self.context.workspace.log("warning", [warning])
            return structure.real_fields(path)
        if node.name.endswith("*"):
            wanted = set(node.name.upper().split(".")[:-1])
        else:
            field = structure.field(Name(node.name[4:], offset=node.offset))
            if not field.folder:
                return structure.real_fields(structure.segments_under([field.column]))
            wanted = {field.folder}
        real = [field for field in structure.real_fields(structure.segments) if wanted <= set(field.qualifiers)]
        in_folder = [field for field in structure.fields if field.folder in wanted and wanted <= set(field.qualifiers)]
        if not real and not in_folder:
            raise FexError(Code.FIELD_NOT_FOUND, f"{node.name} names no file, segment or tag", offset=node.offset)
        is_of_folder = in_folder and not (real and node.name.endswith("*"))
        return in_folder if is_of_folder else real

    def _reformatted(self, field: Field, item: Item, level: Level) -> Field:
        if item.format is None:
            return field
        value = field.typed
        if self.context.setting("COMPMISS") == "OFF":
            value, field = present(value), structs.replace(field, missing=False, absent=False)
        return level.derived(field, value, item.format, Name(item.name, offset=item.offset))

    def _add_tests(self, level: Level) -> None:
        plan = self.plan
        main, *others = self.request.selections
        promoted = [test for test in main.tests if self._tests_lines(test, level)]
        plan.selections = [structs.replace(main, tests=tuple(t for t in main.tests if t not in promoted)), *others]
        for test in (*promoted, *self.request.line_tests):
            condition = plan.formulas.condition(test, level, self.origin)
            uses_other_lines = plan.formulas.closure(columns_in(condition)) & plan.formulas.of_other_rows
            if test.stage == "GROUPED" and uses_other_lines:
                message = "WHERE_GROUPED cannot depend on another line, as LAST does; write WHERE TOTAL"
                raise FexError(Code.GROUPED_TEST_USES_OTHER_LINES, message, offset=test.offset)
            (plan.total_tests if test.stage == "TOTAL" or uses_other_lines else plan.grouped_tests).append(condition)
            if test.stage == "TOTAL":
                passed = Field(f"WH$$$T{len(plan.total_tests)}", parse_format("I1"), fresh_name("passed"))
                plan.outputs.append(Output(plan.formulas.add(passed, cast(literal(1), passed.format)), Role.WORK))

    def _tests_lines(self, test: Test, level: Level) -> bool:
        """Whether a plain WHERE names a COMPUTE or an aggregate."""
        computed = self.plan.formulas.fields()
        return any(
            not level.knows(node.name) and (exact_field(node.name, computed) or any(level.split(node.name)[:2]))
            for node in nodes.walk(test.condition)
            if isinstance(node, nodes.Name | nodes.Last)
        )


def _distinct_as_keys(verb: Verb) -> Verb:
    """Rewrite PRINT DST.f as a verb that sorts and groups by f."""
    if verb.word != "PRINT" or not verb.items or not all(item.name.upper().startswith("DST.") for item in verb.items):
        return verb
    keys = (Sort(structs.replace(item, name=item.name[4:]), offset=item.offset) for item in verb.items)
    return Verb("SUM", (), (*verb.by, *keys), offset=verb.offset)


def _refuse_coarser_date(field: Field, format: Format, offset: int) -> None:
    """Refuse a sort field's format that hides a part of a date, since it looks as if it grouped by what is left."""
    if _date_parts(format) and not _date_parts(field.format) <= _date_parts(format):
        message = (
            f"a format on a sort field changes only how it is shown, so {field.name}/{format.spelling} would repeat "
            f"its values; to group by that, DEFINE PERIOD/{format.spelling} = {field.name}; and sort by PERIOD"
        )
        raise FexError(Code.BAD_REQUEST, message, offset=offset)


def _date_parts(format: Format) -> set[str]:
    """The parts of a date or a time that a format keeps, as the letters of its picture."""
    parts = set(re.findall("%(.)", format.digits.replace("%y", "%Y").replace("%j", "%m%d")))
    parts |= {"q"} if "m" in parts else set()
    return parts or set(format.date_order)


def _rank_for(sort: Sort) -> str:
    return fresh_name("rank") if sort.limit is not None or sort.rank_title is not None else ""


def _without_all_prefix(request: Request) -> tuple[Request, list[Name]]:
    """Take off ALL., which keeps hosts that have no child as SET ALL = ON does, and list the fields that had it."""
    marked = []

    def bare(item: Item) -> Item:
        if not item.name.upper().startswith("ALL."):
            return item
        marked.append(Name(item.name.rpartition(".")[2], offset=item.offset))
        return structs.replace(item, name=item.name[4:])

    verbs = tuple(
        structs.replace(
            verb,
            items=tuple(map(bare, verb.items)),
            by=tuple(structs.replace(sort, item=bare(sort.item)) for sort in verb.by),
        )
        for verb in request.verbs
    )
    return structs.replace(request, verbs=verbs) if marked else request, marked


def _check_all_prefix(name: Name, structure: Structure) -> None:
    if any(join.kind for join in structure.joins):
        message = "the prefix ALL. cannot be used with a JOIN that says INNER or OUTER"
        raise FexError(Code.ALL_PREFIX_WITH_JOIN_KIND, message, offset=name.offset)
    if any(segment.multiple for segment in structure.segments_under([structure.field(name).column])):
        message = "the prefix ALL. is supported only on a field of the host; write LEFT_OUTER in the JOIN"
        raise FexError(Code.NOT_SUPPORTED, message, offset=name.offset)
