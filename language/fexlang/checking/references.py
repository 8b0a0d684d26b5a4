"""Looks up the procedures, synonyms, fields, connections, functions, labels and locations that a file names."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache

from msgspec import structs

from fexlang.catalog import CATALOG_FIELDS
from fexlang.checking.facts import Kind, Makes, NeedsFields, SqlText, Use
from fexlang.checking.fields import Binder
from fexlang.checking.findings import UNKNOWN, BuiltInCallError, Deferred, EarlyUse, Findings, Need
from fexlang.checking.makers import Makers, Surroundings
from fexlang.checking.walking import procedure_of
from fexlang.errors import Code, FexError, suggestion
from fexlang.file_types import stem
from fexlang.history import HISTORY_FIELDS
from fexlang.secrets import shortened
from fexlang.signatures.registry import REFUSED, SIGNATURES, refused_function

_ALWAYS_THERE = frozenset({"INROWS", "SQLOUT", *HISTORY_FIELDS, *CATALOG_FIELDS})
_NOT_FOUND: dict[Kind, tuple[Code, str]] = {
    "procedure": (Code.PROCEDURE_NOT_FOUND, "procedure"),
    "synonym": (Code.SYNONYM_NOT_FOUND, "synonym or data file"),
    "function": (Code.FUNCTION_NOT_FOUND, "function"),
    "label": (Code.LABEL_NOT_FOUND, "label"),
    "location": (Code.FILE_ERROR, "location"),
    "connection": (Code.CONNECTION_ERROR, "connection"),
}
_ON_QUEUE = re.compile(r"\bON\s+QUEUE\b", re.IGNORECASE)
_MOST_SUGGESTIONS = 30
_suggestion = lru_cache(maxsize=256)(suggestion)


def refuse_functions(findings: Findings) -> None:
    """Report the calls of functions that we know and refuse, which need no looking up."""
    for need in findings.needs:
        if _is_refused(need):
            findings.problem(BuiltInCallError(need.name, refused_function(need.name)), need.place)
    own = {each.name.upper() for each in findings.made if each.kind in ("function", "anything") and each.understood}
    _excuse_calls(findings, lambda need: need.name in own)


def resolve(findings: Findings, file: str, text: str, surroundings: Surroundings) -> None:
    resolver = _Resolver(findings, Makers(findings.made, file, text, surroundings))
    for need in findings.needs:
        if not _is_refused(need):
            resolver.resolve(need)
    for deferred in findings.deferred:
        resolver.bind(deferred)
    for use in findings.early_uses:
        resolver.judge_early_use(use)
    _excuse_calls(findings, resolver.is_known)


def _excuse_calls(findings: Findings, is_defined: Callable[[Need], bool]) -> None:
    """Drop the problems of calls that go to a DEFINE FUNCTION, which hides the built-in function of its name."""
    excused = {problem for problem, need in findings.unless_defined.items() if is_defined(need)}
    findings.problems[:] = [problem for problem in findings.problems if problem not in excused]


class _Resolver:
    def __init__(self, findings: Findings, makers: Makers) -> None:
        self.findings = findings
        self.makers = makers
        self.binder = Binder(makers)
        self.surroundings = makers.surroundings
        self.known: dict[tuple[str, str, str], bool] = {}
        self._doubts: dict[tuple[str, str, bool], str] = {}
        self.calls_unknown = any(need.kind == "procedure" and not _is_plain(need) for need in findings.needs)

    def resolve(self, need: Need) -> None:
        if need.kind == "python":
            self._resolve_python_function(need)
            return
        key = (need.kind, need.name, need.place.file)
        if key not in self.known:
            self.known[key] = UNKNOWN not in need.name and need.kind != "label" and self.is_known(need)
        if self.known[key]:
            if need.kind == "synonym" and need.certain and self.makers.text:
                self._open(need)
        elif need.kind == "connection" and not _is_plain(need):
            pass  # the table that stands beside it is not judged either
        elif doubt := self._doubt(need):
            self.findings.note(f"not judged: {doubt}", need.place)
        else:
            self.findings.problem(self._not_found(need), need.place)

    def bind(self, deferred: Deferred) -> None:
        """Judge the fields of a command, or the tables and columns of its SQL."""
        fact = deferred.fact
        if isinstance(fact, SqlText):
            self._sql(fact, deferred)
        elif not self._calls_unread and all(deferred.text.spells(each.name, each.offset) for each in fact.sources):
            names = tuple(each for each in fact.names if deferred.text.spells(each.name, each.offset))
            for error, may_be_left in self.binder.faults(structs.replace(fact, names=names), deferred.text.in_force):
                place = deferred.text.place_of(error.offset)
                if may_be_left:
                    self.findings.note("not judged: only an unrelated procedure gives this field", place)
                else:
                    self.findings.problem(error, place)

    def judge_early_use(self, use: EarlyUse) -> None:
        message = (
            f"this line runs at once, but the request in line {use.request_line} writes {use.path} only when the stack "
            "runs; put -RUN before this line, or use !"
        )
        others = self.surroundings.makers(stem(use.path), self.makers.file, related=True)
        if self.surroundings.exists("synonym", use.path, use.place.file) or any(others):  # the older file may be meant
            self.findings.note(message, use.place, Code.DATA_FILE_NOT_FOUND)
        else:
            self.findings.problem(FexError(Code.DATA_FILE_NOT_FOUND, message), use.place)

    def is_known(self, need: Need) -> bool:
        if self.makers.own.named(need.name, need.kind) or (need.kind == "synonym" and stem(need.name) in _ALWAYS_THERE):
            return True
        return self.surroundings.exists(need.kind, need.name, need.place.file) or any(
            self.makers.related(need.name, need.kind)
        )

    @cached_property
    def _calls_unread(self) -> bool:
        """Whether it calls a procedure that is not at hand, which may define any field."""
        calls = {(need.name, need.place.file) for need in self.findings.needs if need.kind == "procedure"}
        return self.calls_unknown or not all(self.surroundings.exists("procedure", *call) for call in calls)

    def _resolve_python_function(self, need: Need) -> None:
        if not _is_plain(need):
            self.findings.note("not judged: only a run can tell which Python function is meant", need.place)
            return
        try:
            self.surroundings.check_python_function(need.name, need.place.file)
        except FexError as error:
            is_absent, module = error.code == Code.PROCEDURE_NOT_FOUND, need.name.partition(":")[0]
            if is_absent and self.makers.own.named(module, "procedure"):
                self.findings.note(f"not judged: {module} was not found, but a run may make it", need.place)
            elif is_absent and _ON_QUEUE.search(self.makers.text):
                self.findings.note(f"not judged: {module} was not found, but a queue's hosts may have it", need.place)
            else:
                self.findings.problem(error, need.place)

    def _sql(self, sql: SqlText, deferred: Deferred) -> None:
        if self._calls_unread or self.makers.may_be_set("SQLENGINE"):
            return
        from fexlang.checking.sql import facts_over_synonyms

        for fact in facts_over_synonyms(sql):
            if isinstance(fact, Use):
                is_certain = deferred.text.spells(fact.name.rpartition("/")[2], fact.offset)
                self.resolve(Need("synonym", fact.name, deferred.text.place_of(fact.offset), is_certain))
            elif isinstance(fact, NeedsFields):
                self.bind(Deferred(fact, deferred.text))

    def _open(self, need: Need) -> None:
        """Report a synonym that a run could not open, unless a procedure may put another in its place."""
        stored = self.surroundings.stored(need.name, need.place.file)
        if stored is None:
            return
        connection = Need("connection", stored.connection, need.place, True)
        if not stored.fault and (not stored.connection or self.is_known(connection) or self._doubt(connection)):
            return
        makers = self.makers
        made = [*makers.own.named(need.name, "synonym"), *makers.related(need.name, "synonym")]
        if self._calls_unread or not all(map(_is_filedef, [*made, *makers.by_variable(need.name, "synonym")])):
            return
        error = FexError(Code.BAD_SYNONYM, stored.fault) if stored.fault else self._not_found(connection)
        error.message = f"the synonym {need.name} cannot be opened: {error.message}"
        # A project that is still being moved here has declared no connection but `local`.
        if stored.fault or len(list(self._names(connection))) > 1:
            self.findings.problem(error, need.place)
        else:
            self.findings.note(error.message, need.place, error.code)

    def _not_found(self, need: Need) -> FexError:
        code, noun = _NOT_FOUND[need.kind]
        few = len(self.findings.problems) < _MOST_SUGGESTIONS
        hint = _suggestion(need.name, tuple(self._names(need))) if few else ""
        after = " after this -REPEAT" if need.kind == "label" and need.name in self._labels else ""
        if need.kind == "location":
            after = " (for a local file, put ./ before the path)"
        if need.kind == "connection" and not hint:
            after = "; declare it under [connections] in agentsrv.toml"
        return FexError(code, f"there is no {noun} {shortened(need.name, 200)}{after}{hint}")

    def _doubt(self, need: Need) -> str:
        """Tell why a name that is not found may be right all the same. Empty if it cannot be."""
        if (key := (need.kind, need.name, need.certain)) not in self._doubts:
            self._doubts[key] = self._reason_to_doubt(need)
        return self._doubts[key]

    def _reason_to_doubt(self, need: Need) -> str:
        if not _is_plain(need):
            return f"only a run can tell which {need.kind} is meant"
        if need.kind in ("label", "location"):
            return ""
        if need.kind != "procedure" and self.calls_unknown:
            return f"{need.name} was not found, but a procedure that a variable names may make it"
        if need.kind == "connection" and self._calls_unread:
            return f"{need.name} was not found, but a procedure that is missing may declare it"
        if any(self.makers.by_variable(need.name, need.kind)):
            return f"{need.name} was not found, but a run may make it or map its application"
        for file, _ in self.makers.unrelated(need.name, need.kind):
            return f"{need.name} exists only if {file} has run before, in the same agent"
        return ""

    @cached_property
    def _labels(self) -> Iterable[str]:
        return procedure_of(self.makers.text).labels

    def _names(self, need: Need) -> Iterator[str]:
        if need.kind == "label":
            yield from self._labels
            return
        yield from SIGNATURES if need.kind == "function" else self.surroundings.names(need.kind, self.makers.file)
        yield from self.makers.own.names(need.kind)


def _is_filedef(made: Makes) -> bool:
    return bool(made.fields and made.fields.origin != "HOLD")


def _is_plain(need: Need) -> bool:
    return need.certain and UNKNOWN not in need.name


def _is_refused(need: Need) -> bool:
    return need.kind == "function" and need.name in REFUSED and need.certain
