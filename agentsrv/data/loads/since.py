"""SINCE: reads only the source's rows that are at least as new as the newest in the target.

The target is not locked while the source is read. So its greatest value is read again in the load's turn, and the load
starts again if another has come between: our rows and keys may be older than that one's.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import TypeVar

from msgspec import structs

from agentsrv.data.connectors.locations import location_of
from agentsrv.data.connectors.slots import Slot
from agentsrv.data.core.duckdb_session import execute
from agentsrv.data.core.read_retries import OvertakenError
from agentsrv.data.core.types import default_text
from agentsrv.data.loads import watermarks
from agentsrv.data.loads.absent import keys_in
from agentsrv.data.loads.columns import distinct_outputs, incoming_of, loaded_name
from agentsrv.data.loads.incoming import Incoming
from agentsrv.data.loads.modes import plan_load
from agentsrv.data.loads.opening import open_named
from agentsrv.data.loads.plan import Plan
from agentsrv.data.loads.target import Target, TargetNeeds
from agentsrv.data.loads.truncating.loading import is_to_be_emptied
from agentsrv.data.loads.watermarks import Stamp, is_in_future, kind_of_stamp, stamp_of
from agentsrv.data.requests import plan as request_plan
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.fields import Field, exact_field
from agentsrv.data.requests.lines import make_lines
from agentsrv.data.requests.plan import Lines
from agentsrv.data.requests.planning import plan_request
from agentsrv.data.requests.query_builder import columns_in
from agentsrv.data.sources.lookup import data_path
from fexlang import nodes
from fexlang.errors import Code, FexError, suggestion
from fexlang.formats import UNDECIDED
from fexlang.loads.refusals import refusal_of_since
from fexlang.loads.syntax import Load
from fexlang.requests.syntax import Test
from fexlang.synonyms.listeners import is_listener

Answer = TypeVar("Answer")

_TRIES = 20


def until_not_overtaken(load: Callable[[], Answer], context: Context) -> Answer:
    """Run a load, and start it again each time that another has overtaken it."""
    lineage = context.workspace.lineage
    for _ in range(_TRIES - 1):
        sources = dict(lineage.sources)
        try:
            return load()
        except OvertakenError:
            lineage.sources = sources
    return load()


class Since:
    def __init__(self, load: Load, plan: request_plan.Plan) -> None:
        assert load.since
        self.load, self.request_plan, self.offset = load, plan, load.since.offset
        self.context, self.workspace = plan.context, plan.context.workspace
        self._refuse_other_sources()
        shown = [output for output in distinct_outputs(plan.outputs, self.context) if output.shown]
        self.columns = {loaded_name(output, self.context): output.field for output in shown}
        self.name, self.field = self._stamp_field(load.since)
        self.greatest: Stamp | None = None
        self.all_keys: Incoming | None = None
        """The keys of all the source's rows, if only some rows are read and absent ones are to be deleted."""
        self._is_narrowed = False

    def changed_lines(self) -> Lines:
        """Add the test of the column to the request, and make its lines."""
        plan, (least, keys) = self.request_plan, self._look_at_target()
        if least is not None:
            self._is_narrowed = True
            # The keys come first. A row that arrives after them is among the changed ones, whose keys count too.
            self.all_keys = self._read_keys(keys) if self.load.delete_absent else None
            (selection,) = plan.selections
            plan.selections = [structs.replace(selection, tests=(*selection.tests, self._test(least)))]
        lines = make_lines(plan)
        # Only now is every DEFINE that the request needs compiled.
        if plan.formulas.previous or plan.records.main.formulas.previous:
            raise refusal_of_since("LAST", self.offset)
        if plan.formulas.windows:
            raise refusal_of_since("a function of other lines", self.offset)
        if self.context.looks_up:
            raise refusal_of_since("a lookup", self.offset)
        return lines

    def plan(self, fields: Sequence[Field], target: Target, incoming: Incoming) -> Plan:
        """The plan for the changed rows, within the target's `turn`."""
        if self._greatest_in(target) != self.greatest:
            raise self._overtaken(target)
        plan = plan_load(self.load, fields, target, incoming)
        if self.all_keys:
            plan.unread_keys = keys_in(self.all_keys, self.all_keys.fields, list(plan.keys), target)
        if self._is_narrowed and target.added:
            missing = (
                f"SINCE has left {', '.join(target.added)} missing in the rows of {target.name} that it did not read"
            )
            target.notes.append(("warning", f"{missing}; to fill those, run the load once without SINCE"))
        self._warn_of_future(fields, target, incoming)
        return plan

    def _refuse_other_sources(self) -> None:
        plan, structure = self.request_plan, self.request_plan.records.main
        if len(structure.segments) > 1:
            raise refusal_of_since("a JOIN", self.offset)
        if plan.measures or plan.ranks or not plan.detail:
            raise refusal_of_since("sums", self.offset)
        if is_listener(structure.host.source.synonym):
            message = "SINCE is refused with a file listener, whose files would be used up with rows left unread"
            raise FexError(Code.BAD_REQUEST, message, offset=self.offset)

    def _stamp_field(self, since: nodes.Name) -> tuple[str, Field]:
        """The loaded column that SINCE names, by its own name or by its field's, and that field."""
        wanted, fields = since.name.upper(), self.request_plan.records.main.fields
        by_field = (name for name, field in self.columns.items() if field.name.upper() == wanted)
        name = wanted if wanted in self.columns else next(by_field, "")
        if not name:
            message = f"SINCE needs a column that the request loads, and {since.name} is none"
            raise FexError(Code.FIELD_NOT_FOUND, message + suggestion(wanted, self.columns), offset=self.offset)
        field = exact_field(self.columns[name].name, fields)
        if field is None or field.column != self.columns[name].column:
            message = f"SINCE tests the source's records, so {name} must be a field or a DEFINE, loaded as it is"
            raise FexError(Code.BAD_REQUEST, message, offset=self.offset)
        kind = kind_of_stamp(field.format)
        if not kind and field.format != UNDECIDED:
            message = f"SINCE needs a date, a date-time or a number, but {name} has the format {field.format.spelling}"
            advice = field.format.explained("convert it in a DEFINE")
            raise FexError(Code.BAD_REQUEST, message + advice, offset=self.offset)
        if kind == "number" and self.load.lookback:
            message = f"LOOKBACK needs a date or a date-time, but {name} is a number"
            raise FexError(Code.BAD_REQUEST, message, offset=self.offset)
        return name, field

    def _look_at_target(self) -> tuple[Stamp | None, list[str]]:
        """The least value to read, or None for all rows; and the loaded columns that are the key."""
        needs = TargetNeeds({name: field.format for name, field in self.columns.items()})
        lineage = self.workspace.lineage
        sources = dict(lineage.sources)  # the rows do not come from the target, whatever a retry finds there
        with open_named(nodes.FileName(self.load.target, self.load.connection), self.context) as target:
            if is_to_be_emptied(target, self.workspace) or not target.look(needs):
                return None, []
            self.greatest = self._greatest_in(target)
        lineage.sources = sources
        stamp, key = target.find(self.name), [target.find(each.name) for each in self.load.keys] or list(target.key)
        keys = [name for name in self.columns if target.find(name) in key]
        # Without its key the load will fail, or ADD COLUMNS will add that.
        if self.greatest is None or stamp is None or not key or None in key or len(keys) != len(key):
            return None, []
        return self._least(self.greatest, target.slots[stamp], target.name), keys

    def _greatest_in(self, target: Target) -> Stamp | None:
        slot = target.find(self.name)
        if slot is None or UNDECIDED in (target.slots[slot].format, self.field.format):
            return None
        own, kind = target.slots[slot], kind_of_stamp(self.field.format)
        if kind_of_stamp(own.format) != kind:
            message = f"SINCE needs a {kind} on both sides, but {own.name} in {target.name} is {own.shown_type}"
            raise FexError(Code.BAD_REQUEST, message, offset=self.offset)
        return stamp_of(target.greatest(slot))

    def _least(self, greatest: Stamp, slot: Slot, target: str) -> Stamp | None:
        if not isinstance(greatest, datetime):
            return greatest
        source = self.field.format
        moment = watermarks.in_source_terms(greatest, slot, source, self.workspace)
        if is_in_future(moment, source, self.workspace):
            message = (
                f"the greatest {slot.name} in {target} is {greatest}, which is in the future, so SINCE would miss "
                "changes; correct it in the source, and run the load once without SINCE"
            )
            raise FexError(Code.LOAD_REFUSED, message, offset=self.offset)
        return moment and watermarks.lowered(moment, self.load.lookback, slot, source)

    def _test(self, least: Stamp) -> Test:
        field, name = self.field, nodes.Name(self.field.name, offset=self.offset)
        tests: list[nodes.Expression] = [nodes.Compare("GE", name, (watermarks.literal_of(least, field.format),))]
        if field.nullable:
            tests.append(nodes.IsMissing(name))
        elif not (field.inferred and field.source):  # a Master or a DEFINE gives its default for a missing value
            text = default_text(field.format)
            default = datetime.fromisoformat(text) if field.format.temporal else Decimal(text)
            tests.append(nodes.Compare("EQ", name, (watermarks.literal_of(default, field.format),)))
        return Test(nodes.Logic("OR", tuple(tests)) if tests[1:] else tests[0], offset=self.offset)

    def _read_keys(self, names: Sequence[str]) -> Incoming:
        """Run the request again with no other columns than those. It works out a key just as it does for the rows."""
        plan = plan_request(structs.replace(self.request_plan.request, row_total=None), self.context)
        plan.outputs = [each for each in plan.outputs if each.shown and loaded_name(each, self.context) in names]
        used = plan.formulas.closure(output.field.column for output in plan.outputs)
        plan.keys = [key for key in plan.keys if key.field.column in used]
        used = used.union(*(columns_in(key.value) for key in plan.keys if key.value))
        plan.read = {column: field for column, field in plan.read.items() if column in used}
        keys, _ = incoming_of(plan, make_lines(plan))
        keys.stage()
        return keys

    def _overtaken(self, target: Target) -> FexError:
        file = self.request_plan.records.main.file
        path = None if file.connection else data_path(file.name, self.workspace)
        may_repeat = not path or location_of(path, self.workspace).is_repeatable
        message = f"the greatest {self.name} in {target.name} has changed while the source was read; run the load again"
        return (OvertakenError if may_repeat else FexError)(Code.LOAD_REFUSED, message, offset=self.offset)

    def _warn_of_future(self, fields: Sequence[Field], target: Target, incoming: Incoming) -> None:
        field = next(each for each in fields if each.name == self.name)
        if field.format.temporal:
            newest = stamp_of(execute(self.workspace, f"SELECT max({field.column}) FROM {incoming.rows}").value())
            if is_in_future(newest, field.format, self.workspace):
                fault = f"a row's {self.name} is {newest}, which is in the future"
                effect = "SINCE will fail until then, and afterwards miss the changes made meanwhile"
                target.notes.append(("warning", f"{fault}, so {effect}; correct it, and load once without SINCE"))
