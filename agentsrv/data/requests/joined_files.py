"""A request's host file and the files joined to it, with all their real and virtual fields."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from msgspec import structs

from agentsrv.data.connectors.base import Source
from agentsrv.data.core.sql_trees import Sql
from agentsrv.data.requests.context import Context
from agentsrv.data.requests.definitions import defines_of, joins_of
from agentsrv.data.requests.expression_scopes import Origin
from agentsrv.data.requests.fields import Field, require_field
from agentsrv.data.requests.filters import active_tests, virtual_fields
from agentsrv.data.requests.formulas import Formulas
from agentsrv.data.requests.lookups import source_of
from agentsrv.data.requests.master_fields import Compute, FieldList, MasterFields, Names, real_fields
from agentsrv.data.requests.members import Attachment, Master, Segment, only_root, open_master
from agentsrv.data.sources.lookup import checked_name, checked_source
from fexlang.errors import Code, FexError
from fexlang.nodes import FileName, Name
from fexlang.requests.syntax import Assignment, Join

KEEPS_CHILDREN = ("RIGHT_OUTER", "FULL_OUTER")


class Structure:
    def __init__(
        self,
        context: Context,
        file: FileName,
        joins: Sequence[tuple[Join, Origin]] | None = None,
        reader: Callable[[Source], Source] | None = None,
    ) -> None:
        # `reader` gives the source to read in place of the host's own.
        self.context = context
        self.file = file = checked_source(file, context.holes, context.workspace)
        self.name = str(file)
        self.formulas = Formulas(context)
        joins = stored_joins(file, context) if joins is None else joins
        source = source_of(file, context.workspace)
        host = open_master(file, reader(source) if reader else source, context.workspace)
        host.qualify(*(join.host.tag for join, _ in joins))
        masters = [host, *(self._joined(join, origin) for join, origin in joins)]
        self.roots = host.roots
        """The segments that have no parent. Only a cluster of several facts has more than the `host`."""
        self.host = self.roots[0]
        self.is_view = host.synonym.view.hides_others
        self.segments = [segment for master in masters for segment in master.segments]
        for segment in self.segments:
            segment.fields = real_fields(segment, absent=self._may_be_absent(segment))
        self.segment_of = {field.column: segment for segment in self.segments for field in segment.fields}
        declared, names = MasterFields(self.formulas, self.host), Names()
        for master in masters:
            names.add(declared.declare(master))
        self.homes, self.mandatory = declared.homes, declared.mandatory
        self.listed, self.master_computes = names.listed, names.computes
        self.declared = FieldList(context, names.searched)
        """The fields of the Masters, real and virtual."""
        self.filters = self._filter_tests()
        """The tests of the filters that are on. No DEFINE FILE can change what they mean."""
        self.formulas.start_list([field for field in names.searched if field.column not in self.segment_of])
        if self.filters and joins and context.setting("KEEPFILTERS") != "ON":
            message = f"{self.name} has a JOIN and a filter that is on; turn that off, or SET KEEPFILTERS = ON"
            raise FexError(Code.NOT_SUPPORTED, message)

    def _filter_tests(self) -> list[Sql]:
        workspace = self.context.workspace
        tests = list(active_tests(self.file, workspace))
        self.formulas.start_list()
        for field, holes in virtual_fields(self.file, workspace) if tests else ():
            self.formulas.declare(field, Origin(holes, f"the filters' field {field.name}"), self.declared)
        return [
            self.formulas.condition(test, self.declared, Origin(holes, f"the filter {name}"))
            for name, test, holes in tests
        ]

    def with_defines(self) -> "Structure":
        for block, holes in defines_of(self.file, self.context.workspace):
            for assignment in block.assignments:
                origin = Origin(holes, f"the DEFINE of {assignment.name}")
                if assignment.aggregates:
                    self.master_computes.append(Compute(assignment, origin, tuple(self.host.qualifiers)))
                else:
                    self.define(assignment, origin)
        return self

    def define(self, assignment: Assignment, origin: Origin) -> Field:
        """Declare a DEFINE. Tools qualify its name, as in `file.folder.name`."""
        *qualifiers, name = assignment.name.upper().split(".")
        if assignment.redefines:
            with origin.blamed():
                old = self.declared.operand(assignment.redefines, self.formulas.fields())
            assignment, own = structs.replace(assignment, format=assignment.format or old.format), old.qualifiers
        elif qualifiers and any(set(qualifiers) <= set(field.qualifiers) for field in self.declared.fields):
            assignment, own = structs.replace(assignment, name=name), (*reversed(qualifiers), *self.host.qualifiers[1:])
        else:
            own = tuple(self.host.qualifiers)
        return self.formulas.declare(assignment, origin, self.declared, own)

    @cached_property
    def fields(self) -> list[Field]:
        """All the fields, in the order in which a name is looked for."""
        return [*self.formulas.fields(), *self.declared.fields]

    def field(self, node: Name) -> Field:
        return require_field(node, self.fields, truncated=self.declared.truncated)

    def real_fields(self, segments: Iterable[Segment]) -> list[Field]:
        """The real fields that the Masters show of these segments."""
        wanted = set(segments)
        return [field for field in self.listed if self.segment_of.get(field.column) in wanted]

    def segments_under(self, columns: Iterable[str]) -> set[Segment]:
        """The segments that the columns are worked out from, or tied to by WITH."""
        closure = self.formulas.closure(columns)
        found = {self.segment_of[name] for name in closure if name in self.segment_of}
        for formula in filter(None, map(self.formulas.formulas.get, closure)):
            if formula.assignment.anchor:
                with formula.origin.blamed():
                    anchor = formula.operands.operand(formula.assignment.anchor, ())
                found |= self.segments_under([anchor.column])
        return found

    def keys_of(self, child: Segment, attachment: Attachment) -> tuple[list[Field], list[Field]]:
        """The fields that a join names in its host and in its child."""
        fields = attachment.fields or self.fields
        hosts = [attachment.parent] if attachment.parent else self.segments[: self.segments.index(child)]
        of_hosts = [field for field in fields if self.homes.get(field.column, self.host) in hosts]
        of_child = [field for field in fields if self.homes.get(field.column) is child]
        join = attachment.join
        try:
            return (
                [require_field(name, of_hosts, truncated=self.declared.truncated) for name in join.host_keys],
                [require_field(name, of_child, truncated=self.declared.truncated) for name in join.child_keys],
            )
        except FexError as error:
            raise FexError(Code.JOIN_FIELD_NOT_FOUND, error.message, offset=error.offset) from None

    def parent_of(self, child: Segment, attachment: Attachment) -> Segment:
        if attachment.parent:
            return attachment.parent
        with attachment.origin.blamed():
            under = self.segments_under(field.column for field in self.keys_of(child, attachment)[0])
        earlier = self.segments[: self.segments.index(child)]
        return next((segment for segment in reversed(earlier) if segment in under), self.host)

    def above(self, segment: Segment) -> set[Segment]:
        """The segment, and all that it hangs from through any of its parents."""
        return {segment}.union(*(self.above(self.parent_of(segment, each)) for each in segment.attachments))

    def leftmost_path(self) -> list[Segment]:
        """The segments that `*` covers: unique joins, and multiple ones that each hang from the one before."""
        path, lowest = [self.host], [self.host]
        for segment in self.segments[1:]:
            parents = {self.parent_of(segment, each) for each in segment.attachments}
            if parents.intersection(lowest):
                path.append(segment)
                lowest = [segment] if segment.multiple else [*lowest, segment]
            elif parents.intersection(path) and not segment.multiple:
                path.append(segment)
        return path

    def is_outer(self, join: Join) -> bool:
        """Whether a host with no child stays, and the child's fields are then missing."""
        if join.kind in KEEPS_CHILDREN:
            return True
        if not join.multiple:
            return join.kind == "LEFT_OUTER" and self.context.setting("SHORTPATH") == "SQL"
        return join.kind == "LEFT_OUTER" or (not join.kind and self.context.setting("ALL") != "OFF")

    @cached_property
    def joins(self) -> list[Join]:
        return [attachment.join for segment in self.segments for attachment in segment.attachments]

    def _may_be_absent(self, segment: Segment) -> bool:
        # Where children with no host are kept, any field may be absent.
        if any(join.kind in KEEPS_CHILDREN for join in self.joins):
            return True
        several_paths = sum(join.multiple for join in self.joins) > 1
        return any(several_paths or self.is_outer(each.join) for each in segment.attachments)

    def _joined(self, join: Join, origin: Origin) -> Master:
        workspace = self.context.workspace
        with origin.blamed():
            child = open_master(join.child, source_of(join.child, workspace), workspace)
            if join.child_keys and not child.members:
                child.enter_at(child.segment_with(join.child_keys[0].name), "LEFT_OUTER" * join.kind.endswith("OUTER"))
            root = only_root(child, join.child.name)
        root.attachments = [Attachment(join, origin)]
        child.qualify(join.child.tag)
        root.qualifiers[:0] = filter(None, [join.child.tag.upper()])
        return child


def stored_joins(host: FileName, context: Context) -> list[tuple[Join, Origin]]:
    stored = joins_of(host, context.workspace, lambda name: checked_name(name, context.workspace))
    return [(join, Origin(holes, f"the JOIN of {join.child}")) for join, holes in stored]
