"""Reads one file's selected records: its joins, its tests and its DEFINEs, in FOCUS's order."""

from collections.abc import Iterable, Sequence
from functools import partial

from sqlglot import exp

from agentsrv.data.core.duckdb_session import sql_of
from agentsrv.data.core.sql_trees import Sql, joined, sql
from agentsrv.data.listeners.claims import note_rows_unread
from agentsrv.data.requests.context import POSITION
from agentsrv.data.requests.derivation import derive
from agentsrv.data.requests.expression_scopes import Origin
from agentsrv.data.requests.facts import attachment_under, facts_of, host_for, leading_to, of_several_facts
from agentsrv.data.requests.joined_files import KEEPS_CHILDREN, Structure
from agentsrv.data.requests.joining import Link, scan, scan_path
from agentsrv.data.requests.members import Segment
from agentsrv.data.requests.paths import Paths
from agentsrv.data.requests.query_builder import Ordering, Rows, column, columns_in, fresh_name, row_number
from fexlang.errors import Code, FexError
from fexlang.requests.syntax import Selection
from fexlang.synonyms.listeners import is_listener


class Retrieval:
    """Reads a file's records, touching only the files and virtual fields that `wanted` or the tests need."""

    def __init__(
        self, structure: Structure, selection: Selection, wanted: Iterable[str], fact: Segment | None = None
    ) -> None:
        # `fact` is the root to read, where several lead to the columns.
        self.structure = structure
        self.selection = selection
        self.formulas = structure.formulas
        self.setting = structure.context.setting
        origin = Origin(structure.context.holes)
        tests = [self.formulas.condition(test, structure.declared, origin) for test in selection.tests]
        self.outer_tests: Sequence[Sql] = ()
        """The tests that the caller applies itself, over the host's fields by their own names."""
        self.joined_later = False
        """Whether the caller joins the records to others."""
        self.wanted = set(wanted)
        used = self.wanted.union(*map(columns_in, tests))
        self.host = host = fact or host_for(used, structure)
        tests += self._filters(used)
        used = used.union(*map(columns_in, tests))
        self.links: dict[Segment, Link] = {}
        reached = structure.segments_under(used)
        for segment in reversed(structure.segments):
            if segment in reached and segment is not host:
                if not segment.attachments:
                    raise of_several_facts(used | {host.fields[0].column}, structure, "one JOIN cannot use both")
                link = self.links[segment] = Link(structure, segment, attachment_under(host, segment, structure), host)
                used |= link.columns
                reached |= {link.parent, *structure.segments_under(link.columns)}
        self.needed = self.formulas.closure(used)
        self.paths = Paths(structure, host, {segment: link.parent for segment, link in self.links.items()})
        self.multiples = self.paths.multiples
        self.tests = [(test, structure.segments_under(columns_in(test))) for test in tests]
        self._applied: list[Sql] = []

    def _filters(self, used: set[str]) -> list[Sql]:
        """The tests of the filters that are on or mandatory. Those on another fact's fields do not apply."""
        structure = self.structure
        tests = list(filter(self._applies, structure.filters))
        used = used.union(*map(columns_in, tests))
        # A cluster's own filters come first, since they may bring in a file that has some.
        for segment, field in sorted(structure.mandatory, key=lambda each: each[0] is not None):
            test = sql(":passes <> 0", passes=column(field.column))
            if segment in (self.host, *structure.segments_under(used)) if segment else self._applies(test):
                tests.append(test)
                used.add(field.column)
        return tests

    def _applies(self, test: Sql) -> bool:
        structure, used = self.structure, columns_in(test)
        if not facts_of(used, structure):
            raise of_several_facts(used, structure, "one filter cannot use both")
        return len(structure.roots) == 1 or self.host in leading_to(used, structure)

    @property
    def reorders(self) -> bool:
        """Whether the database may deliver the records in another order than they were read in."""
        return bool(self.links) or self.structure.context.looks_up

    @property
    def needs_numbers(self) -> bool:
        first_match = any(not link.child_keys for link in self.links.values())
        limited = self.selection.record_limit is not None and self.reorders
        return bool(self.multiples or self.needed & self.formulas.previous.keys()) or first_match or limited

    def repeats(self, name: str) -> tuple[str, ...]:
        """If a join repeats a column's value for each child, the columns that tell its own records apart."""
        record = self.paths.record_of(self.structure.segments_under([name]))
        return record if len(record) <= len(self.multiples) else ()

    def read(self, *, numbered: bool, detail: bool, keys: Iterable[str] = ()) -> Rows:
        """Build the query for the selected records. `keys` are the columns that they will be grouped by."""
        keeps_children = any(link.join.kind in KEEPS_CHILDREN for link in self.links.values())
        forks = self.paths.forks()
        path = [] if keeps_children or forks else self._stored_path()
        has_more_joins = len(self.links) >= len(path) or self.joined_later or self.structure.context.looks_up
        rows = scan_path(path, self.needed, joined=has_more_joins) if path else None
        attached = set(path) if rows else {self.host}
        rows = rows or self._hosts(numbered=numbered or self.needs_numbers, detail=detail, test=not keeps_children)
        any_path = self._matched_on_any(forks)
        apart = [] if keeps_children else self._independent(forks, () if detail else keys)

        def attach(rows: Rows, link: Link) -> Rows:
            optional = any(link.child in fork for fork in any_path)
            rows = derive(rows, link.columns - link.child_columns, self.formulas)
            rows = link.attach(rows, self.needed, optional=optional)
            attached.add(link.child)
            return self._test_and_derive(rows, attached) if link.child in apart else rows

        for segment, link in reversed(self.links.items()):
            if segment in attached:
                continue
            if not keeps_children:
                # A host's DEFINEs see each host once, so they are worked out before its children repeat it.
                rows = self._test_and_derive(rows, attached) if segment.multiple else self._test(rows, attached)
            if segment in apart[1:]:
                rows = self.paths.paired(rows, segment, partial(attach, link=link))
            else:
                rows = attach(rows, link)
        rows = self._without_faults(self._test_and_derive(rows, attached))
        required = [fork for fork in any_path if not all(self.links[segment].outer for segment in fork)]
        rows = rows.where([joined(exp.Or, [segment.is_found for segment in fork]) for fork in required])
        rows = self._once_each(rows) if detail else rows
        for fork in forks if detail else ():
            rows = self.paths.side_by_side(rows, fork, self.wanted)
        if self.selection.record_limit is None:
            return rows
        # With the records still in read order, the reading can stop at the limit.
        in_order = rows if self.needs_numbers else rows.ordered(())
        return self._first(in_order, self.selection.record_limit).ordered(rows.order)

    def _stored_path(self) -> list[Segment]:
        """The host and the child segments of its own file, if nothing needs to see a parent apart from its children."""
        path = [self.host]
        for segment in self.multiples:
            link = self.links[segment]
            if not link.is_stored or link.outer or segment.source.parent is not path[-1].source:
                break
            path.append(segment)
        is_limited = self.selection.read_limit is not None or self.setting("XRETRIEVAL") == "OFF"
        if len(path) == 1 or self.host.source.parent or is_limited:
            return []
        # A DEFINE is worked out once for each parent, and so is a test that draws a random number.
        once = [self.structure.segments_under([name]) for name in self.needed if self.formulas.derives(name)]
        once += [segments for test, segments in self.tests if "random(" in sql_of(test).lower()]
        return path if all(path[-1] in self.paths.above(segments) for segments in once) else []

    def _once_each(self, rows: Rows) -> Rows:
        """A file's own child segment that is only tested selects its parents, and does not repeat them."""
        joined_to = {each for each in self.multiples if not any(way.is_stored for way in each.attachments)}
        record = self.paths.record_of(self.structure.segments_under(self.wanted) | joined_to)
        if len(record) > len(self.multiples):
            return rows
        place = fresh_name("place")
        return rows.adding({place: row_number(record, rows.order)}).where([sql(":place = 1", place=column(place))])

    def _first(self, rows: Rows, limit: int) -> Rows:
        """Take the first rows. If that leaves any out, a listener's files are not used up."""
        if is_listener(self.host.source.synonym):
            (count,) = self.structure.context.summary(rows.first(limit + 1), [sql("count(*)")])
            if count > limit:
                note_rows_unread()
        return rows.first(limit)

    def _independent(self, forks: list[list[Segment]], keys: Iterable[str]) -> list[Segment]:
        """The multiple joins of one host, if nothing needs each child of one with each of another."""
        if len(forks) != 1:
            return []
        fork, paths = forks[0], self.paths
        uses = [
            *(columns_in(test) for test, _ in self.tests),
            *(link.columns for link in self.links.values()),
            *({name} for name in self.needed if self.formulas.derives(name)),
        ]
        if paths.branches_under(keys, fork) or any(len(paths.branches_under(use, fork)) > 1 for use in uses):
            return []
        # What hangs from a child must not drop or repeat it once it stands beside another.
        in_order = list(reversed(self.links))
        tested = paths.above(set().union(*(segments for _, segments in self.tests)))
        late = [each for each in in_order[in_order.index(fork[1]) :] if each not in fork]
        changes = any((each.multiple or each in tested) and paths.above({each}).intersection(fork) for each in late)
        return [] if changes else fork

    def _hosts(self, *, numbered: bool, detail: bool, test: bool) -> Rows:
        host, context = self.host, self.structure.context
        read_limit = 0 if self.setting("XRETRIEVAL") == "OFF" else self.selection.read_limit
        self._tell_source(read_limit, test=test)
        if read_limit is not None:
            rows = scan(host, self.needed, numbered=numbered, joined=False)
            return self._first(rows.ordered(()), read_limit).ordered(rows.order)
        all_are_kept = (detail or self.needs_numbers) and self.selection.record_limit is None
        if host.source.children or not (numbered and all_are_kept and host.source.slow_to_number()):
            return scan(host, self.needed, numbered=numbered, joined=self.reorders or self.joined_later)
        # A table is filled by all threads and numbers its rows for nothing, which halves the time of a large sort.
        rows = scan(host, self.needed, numbered=False, joined=False)
        rows = self._test(rows, {host}) if test and not context.looks_up else rows
        rows, _ = context.store(rows, rows.columns)
        return rows.adding({host.number: column(POSITION)}).ordered([Ordering(host.number)])

    def _tell_source(self, read_limit: int | None, *, test: bool) -> None:
        """Tell the host's source of the tests and the limit, so that a database can send fewer rows."""
        host = self.host
        if read_limit is not None or not test:
            host.source.expect((), {}, read_limit)
        elif self.outer_tests:
            host.source.expect(self.outer_tests, {field.name: index for index, field in enumerate(host.fields)})
        else:
            indexes = {field.column: index for index, field in enumerate(host.fields)}
            tests = [test for test, _ in self.tests if columns_in(test) <= indexes.keys()]
            host.source.expect(tests, indexes, None if self.tests or self.links else self.selection.record_limit)

    def _test_and_derive(self, rows: Rows, attached: set[Segment]) -> Rows:
        """Test the real fields, work out the virtual ones, and test those."""
        derived = filter(self.formulas.derives, self.needed - rows.columns)
        is_whole = len(attached) > len(self.links)
        possible = [name for name in derived if is_whole or self.structure.segments_under([name]) <= attached]
        return self._test(derive(self._test(rows, attached), possible, self.formulas), attached)

    def _test(self, rows: Rows, attached: set[Segment]) -> Rows:
        ready, waiting = [], []
        for test, segments in self.tests:
            if segments <= attached and not any(map(self.formulas.derives, columns_in(test) - rows.columns)):
                ready.append(self._for_short_paths(self._or_faulty(test), segments))
            else:
                waiting.append((test, segments))
        self.tests = waiting
        self._applied += ready
        return rows.where(ready)

    def _or_faulty(self, test: Sql) -> Sql:
        """Extend a test to keep a record whose tested value is bad, which `_without_faults` will then report."""
        if not any(segment.source.has_faults for segment in self.links):
            return test
        if isinstance(inner := test.unnest(), exp.And | exp.Or):
            return joined(type(inner), [self._or_faulty(part) for part in (inner.left, inner.right)])
        for name in sorted(self.formulas.closure(columns_in(test))):
            if (segment := self.structure.segment_of.get(name)) and segment.source.has_faults:
                template = "((:test) OR (:value IS NULL AND :fault IS NOT NULL))"
                test = sql(template, test=test, value=column(name), fault=column(segment.fault))
        return test

    def _without_faults(self, rows: Rows) -> Rows:
        """Fail at a bad value of a redefinition, in a record that has passed every test."""
        # DuckDB may apply this before the tests, so it repeats them.
        template = "CASE WHEN :fault IS NULL THEN true WHEN :passes THEN error(:fault) ELSE false END"
        faults = [column(each.fault) for each in self.links if each.source.has_faults]
        passes = joined(exp.And, [test.copy() for test in self._applied] or [exp.true()]) if faults else exp.true()
        return rows.where([sql(template, fault=fault, passes=passes.copy()) for fault in faults])

    def _for_short_paths(self, test: Sql, segments: set[Segment]) -> Sql:
        """Extend a test to decide on a host that has no child to test, as SET SHORTPATH and SET ALL say."""
        if self.setting("SHORTPATH") == "SQL":
            return test
        template = "NOT :found OR :test" if self.setting("ALL") == "PASS" else ":found AND :test"
        for segment in self.multiples:
            if self.links[segment].outer and segment in self.paths.above(segments):
                test = sql(template, found=segment.is_found, test=test)
        return test

    def _matched_on_any(self, forks: list[list[Segment]]) -> list[list[Segment]]:
        """The forks where a host needs a child on only one path, not on each: all, under MULTIPATH = SIMPLE."""
        if self.setting("MULTIPATH") != "SIMPLE":
            return []
        tested = self.paths.above(set().union(*(segments for _, segments in self.tests)))
        if any(segment in tested for fork in forks for segment in fork):
            message = "a test on one of several multiple joins is not supported under SET MULTIPATH = SIMPLE"
            raise FexError(Code.NOT_SUPPORTED, message)
        return forks
