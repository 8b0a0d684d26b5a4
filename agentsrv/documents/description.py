"""A procedure's page in Markdown, with a section for each procedure that it leads to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from agentsrv.documents import flow_text
from agentsrv.documents.catalog import Document
from agentsrv.documents.diagram import PLACES, flow_diagram
from agentsrv.documents.fragments import Fragment, Use, data_uses, fragments
from agentsrv.documents.notations import mermaid
from agentsrv.documents.outlines import diagram_of
from agentsrv.documents.parameters import Parameter, parameters
from agentsrv.project.scripts import is_script
from fexlang.checking.findings import UNKNOWN
from fexlang.errors import FexError
from fexlang.flows.cron import cron_times
from fexlang.flows.nodes import Flow, Schedule, Step
from fexlang.flows.timetable import Timetable, in_words, time_of
from fexlang.values import plain

_NEEDS = {"always": "yes", "sometimes": "perhaps", "never": "no"}
_PARTS = ("source", "iterator", "lookup", "work file", "target")
_MOST_LINES = 5
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.")


def description(top: Document) -> str:
    """Write a procedure's page. Only a fault in its own flow is raised; one in another's is told in its place."""
    title = top.flow.title if top.flow else ""
    documents, blocks = [top], []
    for document in documents:  # which grows
        page = _Section(document, "##" if document is top else "###")
        blocks.append(f"# {page.text(title or top.name)}" if document is top else f"## {page.text(document.name)}")
        try:
            blocks += page.blocks()
        except FexError as error:
            blocks.append(page.text(f"This cannot be described: {error.places[0]}: {error.message}"))
        documents += (called for called in dict.fromkeys(page.called()) if called not in documents)
    return "\n\n".join(blocks)


class _Section:
    def __init__(self, document: Document, level: str) -> None:
        self.document = document
        self.level = level
        self.fragments = fragments(document)
        self.calls = [(use, each) for each in self.fragments for use in each.uses if use.role == "calls"]

    def called(self) -> Iterator[Document]:
        return filter(None, (self.document.catalog.called(use.name, self.document) for use, _ in self.calls))

    def blocks(self) -> Iterator[str]:
        document, flow = self.document, self.document.flow
        yield self.code(document.file)
        yield from map(self.text, filter(None, (document.introduction, flow.note if flow else "")))
        if flow and (rules := list(self._rules(flow))):
            yield " ".join(rules)
        found = parameters(document)
        titles: tuple[str, ...] = ("Name", "Required", "Default", "Allowed", "Comment")
        yield from self.table("Parameters", titles, (self._parameter(each) for each in found if not each.is_global))
        yield from self.table("Globals", titles, (self._parameter(each) for each in found if each.is_global))
        titles = ("When", "Zone", "Except", "Catch up", "Parameters")
        yield from self.table("Schedules", titles, map(self._schedule, flow.schedules if flow else ()))
        if (flow or self.calls or self.level == "##") and (diagram := diagram_of(document)):
            yield from (f"{self.level} Diagram", f"```mermaid\n{mermaid(diagram)}\n```")
        titles = ("Step", "Display name", "Does", "Runs in", "After", "Options", "Note")
        yield from self.table("Steps", titles, self._steps(flow) if flow else ())
        calls = (self._call(use, each) for use, each in self.calls if each.word != "STEP" or self._trouble(use))
        yield from self.table("Calls", ("Procedure", "By", "Line", "Comment"), calls)
        yield from self.table("Data", ("Part", "Name", "Where", "How", "Lines", "Comment"), self._data())

    def table(self, heading: str, titles: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
        """Write a Markdown table under a heading, without the columns that are empty."""
        if listed := list(rows):
            columns = [(title, "---", *cells) for title, *cells in zip(titles, *listed, strict=True) if any(cells)]
            yield f"{self.level} {heading}"
            yield "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))

    def text(self, text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", self.document.shown(text).strip())

    def code(self, *texts: str) -> str:
        """Format texts as code, but as plain text if they hold a backtick or a bar, which would end a table's cell."""
        shown = filter(None, (self.document.shown(text).strip() for text in texts))
        return "<br>".join(self.text(text) if re.search("[|`]", text) else f"`{text}`" for text in shown)

    def _rules(self, flow: Flow) -> Iterator[str]:
        if flow.single_instance:
            yield "Only one run at a time is allowed."
        yield from (f"It holds the lock {self.code(flow_text.expression(lock.name))}." for lock in flow.locks)
        if flow.timeout:
            yield f"A run times out after {self.code(flow_text.duration(flow.timeout))}."

    def _parameter(self, each: Parameter) -> tuple[str, ...]:
        default = "" if each.default is None else self.code(each.default) or "a blank"
        comment = self.text(each.comment or each.question.text)
        return self.code(each.name), _NEEDS[each.need], default, self.text(each.question.allowed), comment

    def _schedule(self, each: Schedule) -> tuple[str, ...]:
        when = "When the server starts" if Timetable.of(each).at_start else self.code(time_of(each))
        if each.cron is not None:
            when = f"{self.text(cron_times(each.cron, datetime.now()).explain())} ({self.code(each.cron)})"
            when += f", from {each.first}" if each.first else ""
        when += f", until {each.last}" if each.last else ""
        when += f", due within {in_words(each.due_within)}" if each.due_within else ""
        given = self.code(flow_text.pairs(each.parameters))
        return when, self.text(each.zone), self.code(each.holidays), "yes" if each.catch_up else "", given

    def _steps(self, flow: Flow) -> Iterator[tuple[str, ...]]:
        for step, box in zip(flow.steps, flow_diagram(flow).boxes, strict=True):
            does, place = self.code(*box.lines, *box.details), PLACES.get(box.kind, "")
            after, options = self.text(_after(step)), self.code(*box.options)
            yield self.code(step.name), self.text(step.title), does, place, after, options, self.text(step.note)

    def _call(self, use: Use, fragment: Fragment) -> tuple[str, ...]:
        comment = self.text(self.document.comment_above(fragment.line))
        return self.code(use.written) + self._trouble(use), self.text(use.how), str(use.line), comment

    def _trouble(self, use: Use) -> str:
        if UNKNOWN in use.name:
            return " (known only at run time)"
        missing = use.role == "calls" and not self.document.catalog.called(use.name, self.document)
        return " (not found)" if missing else ""

    def _data(self) -> Iterator[tuple[str, ...]]:
        starts = {use: fragment.line for fragment in self.fragments for use in fragment.uses}
        groups: dict[tuple[str, str, str, bool], list[Use]] = {}
        for use, part in data_uses(self.fragments):
            if part != "work file" or not is_script(self.document.path):
                groups.setdefault((part, use.written.upper(), use.path, use.is_of_database), []).append(use)
        catalog = self.document.catalog
        for (part, _, _, is_table), uses in sorted(groups.items(), key=lambda group: _PARTS.index(group[0][0])):
            # A table that is named with its engine or connection has nothing to do with a synonym of that name.
            is_synonym = part != "work file" and not is_table
            path = catalog.find("synonym", uses[0].name, self.document.folder) if is_synonym else None
            master = catalog.master(path)
            where = [uses[0].written_path or catalog.project.relative(path or "")]
            comments = [self.document.comment_above(starts[use]) for use in uses]
            if master:
                table, connection = map(master.segments[0].option, ("TABLENAME", "CONNECTION"))
                qualified = f"{table} in {connection}" if connection else table
                where.append(qualified if table else plain(master.dataset))
                comments.insert(0, master.remarks)
            lines = sorted({self.document.line_in_file(use.line) for use in uses})
            yield (
                part,
                self.code(uses[0].written) + self._trouble(uses[0]),
                self.code(*where),
                self.text(", ".join(dict.fromkeys(use.how for use in uses))),
                ", ".join(map(str, lines[:_MOST_LINES])) + (", …" if len(lines) > _MOST_LINES else ""),
                "<br>".join(map(self.text, dict.fromkeys(filter(None, comments)))),
            )


def _after(step: Step) -> str:
    earlier = ", ".join(
        each.step if each.ending == "SUCCEEDED" else f"{each.step} {each.ending}" for each in step.after
    )
    return f"any of {earlier}" if step.after_any else earlier
