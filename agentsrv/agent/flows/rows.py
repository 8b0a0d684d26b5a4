"""The rows of an iteration. They are stored before any is used, so that nothing done later can change them."""

import os
import re
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from datetime import date, datetime
from functools import partial
from itertools import accumulate, repeat, zip_longest

from msgspec import Struct, structs

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.fields import field_value, variable_name
from agentsrv.agent.dialogue.frame import Frame
from agentsrv.agent.dialogue.numbers import number_in
from agentsrv.agent.dialogue.substitution import compile_template, compile_variable
from agentsrv.agent.flows.actions import found_path, listing_timeout, watch
from agentsrv.agent.flows.context import Context
from agentsrv.data.core.attempts import Attempt, digest_of
from agentsrv.data.core.clock import business_weekdays, holidays
from agentsrv.data.listeners.claims import Reader, read_by
from agentsrv.flow import file_waits
from agentsrv.flow.host import Batch, Rows, Task, Variables
from agentsrv.flow.journal import Journal, part_of, row_lists
from agentsrv.flow.ranges import items_of, values_between
from agentsrv.flow.resuming import changed_step
from agentsrv.flow.row_identities import Key, identities_of
from agentsrv.project.complete_files import Sighting
from agentsrv.project.folder import Project
from agentsrv.project.location_paths import name_of
from agentsrv.state import Hold
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.flows.nodes import EachFile, EachItem, EachRows, EachValue, Iteration, Step
from fexlang.holes import punch
from fexlang.nodes import Expression
from fexlang.references import Variable, parse_template
from fexlang.values import Piece, Value, outside, plain

_FORMATS_IN_WHERE = {"NUMBER": "I20", "DAY": "YYMD", "MONTH": "YYM"}


class Stored(Struct, omit_defaults=True):
    """The journal's entry for the rows."""

    hold: Hold
    count: int
    size: int = 1
    group_sizes: list[int] | None = None
    clause: str = ""
    """A digest of the FOR EACH that gave them."""
    has_listened: bool = False
    key_fields: tuple[str, ...] = ()
    """The variables by which a batch is known in another try. With none it is known by all, which may change."""
    identities: list[int] | None = None
    """Each batch's, unless they are simply their numbers."""
    found_in: tuple[str, ...] = ()
    """For files, the folders that each &PATH must stay under."""

    def sizes(self) -> Iterable[int]:
        if self.group_sizes is not None:
            return self.group_sizes
        whole, remainder = divmod(self.count, self.size)
        return (size for sizes in (repeat(self.size, whole), [remainder]) for size in sizes if size)

    def batches(self, agent: Agent, first_number: int = 1) -> Iterator[Batch]:
        from agentsrv.data.rows import field_names, read_rows_at

        names = [variable_name(name) for name in field_names(self.hold)]
        rows, start = read_rows_at(self.hold, agent, accumulate(self.sizes(), initial=0)), 0
        for number, size in enumerate(self.sizes(), first_number):
            values: dict[str, Value] = {
                name: field_value(name, text) for name, text in zip(names, next(rows), strict=True)
            }
            values["&ROW_NUMBER"] = outside(str(number), "&ROW_NUMBER")
            if self.found_in:
                values["&PATH"] = found_path("&PATH", plain(values["&PATH"]), self.found_in)
            identity = self.identities[number - 1] if self.identities else number
            yield Batch(number, values, structs.replace(self.hold, rows=(start, size)), identity)
            start += size

    def keys(self, agent: Agent) -> Iterator[tuple[int, Key]]:
        """Each batch's identity, and the values by which it is known."""
        for batch in self.batches(agent):
            names = self.key_fields or [name for name in batch.values if name != "&ROW_NUMBER"]
            yield batch.identity, tuple(plain(batch.values[name]) for name in names)


class RowLists(Struct):
    """The journal's entry for the rows that a step has read in all its tries, the latest first."""

    lists: list[Stored]


class StoredRows:
    def __init__(self, stored: Stored, agent: Agent, listening: str | None) -> None:
        """Open the stored rows. `listening` is the step's path, if they are a listener's."""
        self._listening = listening
        self._is_exhausted = False
        self._stored = stored
        self._agent = agent
        self.total: int | None = sum(1 for _ in stored.sizes())
        self.sample: Hold | None = stored.hold

    async def batches(self) -> AsyncIterator[Batch]:
        for batch in self._stored.batches(self._agent):
            yield batch
        self._is_exhausted = True

    async def close(self) -> None:
        if self._listening is not None:
            self._agent.claims.end_iteration(self._listening, is_complete=self._is_exhausted)


async def open_rows(context: Context, journal: Journal, task: Task) -> Rows:
    step, position, variables = task.step, task.position, task.variables
    iteration, claims = step.iteration, context.agent.claims
    assert iteration
    if isinstance(iteration, EachRows) and iteration.period and not iteration.connection:
        from agentsrv.agent.flows.pipes import open_pipe

        if piped := await open_pipe(context, journal, iteration, position, variables):
            return piped
    stored = await journal.recall(part_of(position, "rows"), Stored)
    clause = _digest_of_clause(iteration, context.frame)
    if stored and position and stored.clause not in ("", clause):
        if await journal.has_finished_work(f"{position}["):
            raise changed_step(position, "now has another FOR EACH")
        await journal.forget(position)
        stored = None
    if stored is None:
        reader = Reader(Attempt(task.path))
        try:
            stored = await _store(context, step, iteration, variables, reader)
            stored.key_fields = _key_fields(iteration, stored.hold)
            await _identify(context, stored, task.path)
        except BaseException:
            if reader.listenings:
                claims.end_iteration(task.path, is_complete=False)
            raise
        stored.clause, stored.has_listened = clause, bool(reader.listenings)
        await journal.record(part_of(position, "rows"), stored)
    elif stored.has_listened:
        claims.reopen_iteration(task.path)
    # The first reading loads large libraries, which the loop should not wait for.
    await context.blocking(lambda frame: next(stored.batches(frame.agent), None))
    return StoredRows(stored, context.frame_with({}).agent, task.path if stored.has_listened else None)


def _key_fields(iteration: Iteration, hold: Hold) -> tuple[str, ...]:
    from agentsrv.data.connectors.holds import held_columns

    columns = held_columns(hold)
    if not isinstance(iteration, EachRows):
        return (variable_name(columns[0].name),)  # the value, or the file's path
    keys = {name.upper().rpartition(".")[2] for name in iteration.group_by}
    named = [column for column in columns if keys & {column.name.upper(), column.alias.upper()}]
    return tuple(variable_name(column.name) for column in named) if len(named) == len(keys) else ()


async def _identify(context: Context, stored: Stored, path: str) -> None:
    """Give freshly read rows the identities that they had in earlier tries, and keep them for later ones."""
    journal, work = Journal(context.run.link.demand, resuming=True), context.run.work
    lists: list[Stored] = []
    if earlier := await journal.recall(row_lists(path), RowLists):
        stored.identities, lists = await context.blocking(lambda frame: _match(stored, earlier.lists, frame.agent))
    # A child's own folder goes when it succeeds.
    hold = await context.blocking(lambda _: work.linked(stored.hold, work.journal_folder))
    await journal.record(row_lists(path), RowLists([structs.replace(stored, hold=hold), *lists]))


def _match(stored: Stored, lists: list[Stored], agent: Agent) -> tuple[list[int] | None, list[Stored]]:
    """The identities of the stored rows, and the earlier lists that are still needed."""
    lists = [each for each in lists if os.path.exists(agent.project.absolute(each.hold.path))]
    if not lists:
        return None, []
    pairs = zip_longest(stored.keys(agent), lists[0].keys(agent))
    if all(now and then and now[1] == then[1] for now, then in pairs):  # the usual case takes no memory
        return lists[0].identities, lists[1:]
    earlier = {identity: key for each in reversed(lists) for identity, key in each.keys(agent)}
    return identities_of([key for _, key in stored.keys(agent)], earlier, may_change=not stored.key_fields), lists


def _digest_of_clause(iteration: Iteration, frame: Frame) -> str:
    """Digest a FOR EACH's text and local variables. Globals are left out, since its own rows may change them."""
    text = re.sub(r"offset=\d+", "", repr(iteration))
    names = sorted({node.name for node in nodes.walk(iteration) if isinstance(node, Variable)} & frame.locals.keys())
    return digest_of(text, [plain(frame.get(name)) for name in names])


async def _store(context: Context, step: Step, iteration: Iteration, variables: Variables, reader: Reader) -> Stored:
    match iteration:
        case EachRows():
            name = await context.trimmed(iteration.source, variables)
            connection = await context.trimmed(iteration.connection, variables) if iteration.connection else None
            size = await context.count(iteration.size, variables, 1) if iteration.size else 1
            stored = await context.with_data(
                lambda frame: select(name, iteration, frame, reader, connection), variables
            )
            # What is not a pipe arrives all at once.
            return structs.replace(stored, size=max(stored.count, 1) if iteration.period else size)
        case EachValue():
            return await _store_range(context, iteration, variables)
        case EachItem():
            separator = plain(await context.value(iteration.separator, variables)) if iteration.separator else ","
            items = items_of(await context.text(iteration.items, variables), separator or " ")
            stored = await _store_texts(context, ["ITEM/A4096V"], ((item,) for item in items))
        case EachFile():
            stored = await _store_files(context, step, iteration, variables)
    return await context.with_data(partial(_chosen, stored, iteration.where), variables) if iteration.where else stored


async def _store_range(context: Context, iteration: EachValue, variables: Variables) -> Stored:
    from agentsrv.data.rows import read_rows

    unit, ends = iteration.unit, [await context.text(end, variables) for end in (iteration.first, iteration.last)]
    stride = await context.text(iteration.stride, variables) if iteration.stride else "1"
    calendar = await context.blocking(partial(_calendar, iteration)) if iteration.business_days else None
    rows: Iterable[Sequence[str]] = ((value,) for value in values_between(unit, ends[0], ends[1], stride, calendar))
    if iteration.where:
        typed = await _store_texts(context, [f"{unit}/{_FORMATS_IN_WHERE[unit]}"], rows)
        chosen = await context.with_data(partial(_chosen, typed, iteration.where), variables)
        rows = read_rows(chosen.hold, context.agent)
    return await _store_texts(context, [f"{unit}/I20"], rows)


def _calendar(iteration: EachValue, frame: Frame) -> Callable[[date], bool]:
    """Make the test for a business day, as SET BUSDAYS and SET HDAY have it."""
    agent = frame.agent
    weekdays, days_off = business_weekdays(agent.setting), set(holidays(agent, agent.setting, iteration.first.offset))
    return lambda day: day.weekday() in weekdays and day not in days_off


def _chosen(stored: Stored, where: Expression, frame: Frame) -> Stored:
    """Keep those of the stored values or files for which a condition holds."""
    name, state = "FOR EACH", frame.agent.state
    frame.agent.state = structs.replace(state, holds=state.holds | {name: stored.hold})
    return structs.replace(select(name, EachRows(nodes.Text(name), where), frame), found_in=stored.found_in)


def select(
    written: Value, iteration: EachRows, frame: Frame, reader: Reader | None = None, connection: Value | None = None
) -> Stored:
    from agentsrv.data.connectors.holds import row_count
    from agentsrv.data.selection import select_rows
    from agentsrv.data.sources.lookup import checked_name
    from agentsrv.data.sources.names import named

    file = named(written, connection, lambda name: checked_name(name, frame.agent))
    holes: list[Piece] = []
    try:
        where = iteration.where and nodes.rewrite(iteration.where, lambda node: _with_value(node, frame, holes))
    except FexError as error:
        if error.code == Code.VARIABLE_HAS_NO_VALUE:
            error.message = f"{error.message.partition(';')[0]}; a WHERE names a row's fields without the &"
        raise
    with read_by(reader):
        hold, sizes = select_rows(file, frame.agent, where, holes, iteration.group_by)
    hold = structs.replace(hold, is_counted=frame.agent.lineage.reads_counted_rows)
    return Stored(hold, row_count(hold, frame.agent), group_sizes=sizes)


def _with_value(node: Expression, frame: Frame, holes: list[Piece]) -> Expression:
    """Replace a variable by the literal that it stands for, since a request's condition has no variables."""
    if isinstance(node, nodes.Text):
        return nodes.Text(punch(compile_template(parse_template(node.text))(frame), holes), offset=node.offset)
    if not isinstance(node, Variable):
        return node
    value = compile_variable(structs.replace(node, suffix=node.suffix.replace("QUOTEDSTRING", "")))(frame)
    text = plain(value).strip()
    if text and node.suffix != "QUOTEDSTRING" and number_in(text) is not None:
        return nodes.Number(text, offset=node.offset)
    return nodes.Text(punch(value, holes), offset=node.offset)


async def _store_texts(context: Context, titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Stored:
    def store(frame: Frame) -> Stored:
        from agentsrv.data.connectors.holds import row_count
        from agentsrv.data.rows import hold_rows

        hold = hold_rows(titles, rows, frame.agent)
        return Stored(hold, row_count(hold, frame.agent))

    return await context.with_data(store)


async def _store_files(context: Context, step: Step, iteration: EachFile, variables: Variables) -> Stored:
    watching = await watch(context, iteration.pattern, await context.seconds(iteration.stable, variables), variables)
    if not await watching.has_folder():
        raise FexError(Code.FILE_ERROR, f"there is no folder {watching.folder}", offset=iteration.pattern.offset)
    found = await file_waits.all_complete(watching, await listing_timeout(context, step, variables))
    titles = ["PATH/A4096V", "NAME/A255V", "SIZE/I20", "MODIFIED/HYYMDS"]
    rows = (_file_row(each, context.agent.project) for each in found)
    return structs.replace(await _store_texts(context, titles, rows), found_in=watching.found_in)


def _file_row(file: Sighting, project: Project) -> tuple[str, ...]:
    modified = datetime.fromtimestamp(file.modified_ns // 10**9).isoformat()
    return file_waits.fit_for_a_variable(file.path), name_of(file.path, project), str(file.size), modified
