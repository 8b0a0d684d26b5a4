"""Sorts a script's statements into its inputs, its action and its outputs."""

import re

from msgspec import Struct

from fexlang.errors import FexError, suggestion
from fexlang.sortcl.nodes import Aggregate, Field, Join, Names, Setting, Statement, Test, Texts, fault, refuse
from fexlang.sortcl.values import TYPES

_ACTIONS = ("SORT", "REPORT", "MERGE")
_KEY_RULES = ("STABLE", "NODUPLICATES", "DUPLICATESONLY")
_OF_EITHER = ("PROCESS", "LENGTH")
_OF_INPUTS = (*_OF_EITHER, "ALIAS", "INSKIP", "INCOLLECT", "QUERY", "INREC")
_OF_OUTPUTS = (*_OF_EITHER, "ALIAS", "OUTSKIP", "OUTCOLLECT", "CREATE", "APPEND", "UPDATE", "HEADREC", "FOOTREC")
# These tune the vendor's program or its messages. /FILE only labels a file of field definitions.
_NO_EFFECT = ("MONITOR", "WARNINGSOFF", "WARNINGSON", "MEMORY-WORK", "THREADS", "RC", "FILE")
_WORDS = (*_ACTIONS, *_KEY_RULES, *_OF_INPUTS, *_OF_OUTPUTS, "INFILE", "OUTFILE", "FIELD", "KEY", "INCLUDE", "OMIT")
_PROCESSES = ("RECORD", "DELIMITED", "FIXED", "CSV", "ODBC", "XLSX")
_FIELD_OPTIONS = (
    *("TYPE", "POSITION", "SIZE", "PRECISION", "SEPARATOR", "FRAME", "FILL", "MILL", "LEFT_ALIGN", "RIGHT_ALIGN"),
    *("ODEF", "EXT_FIELD", "CDEF", "SDEF"),
)
_KEY_OPTIONS = ("TYPE", "POSITION", "SIZE", "PRECISION", "SEPARATOR", "FRAME", "ASCENDING", "DESCENDING")
_TABLE = re.compile(r"\s*([^;]*?)\s*;\s*DSN\s*=\s*([^;]*?)\s*(?:;(.*))?", re.IGNORECASE)


class Section(Struct):
    """An /INFILE or an /OUTFILE, with what stands under it."""

    head: Names
    items: list[Field | Texts] = []
    inrec: list[Field | Texts] = []
    filters: list[Test] = []
    aggregates: list[Aggregate] = []
    settings: dict[str, Statement] = {}

    @property
    def fields(self) -> list[Field]:
        return [item for item in self.items if isinstance(item, Field)]

    @property
    def path(self) -> str:
        return self.head.names[0]

    @property
    def process(self) -> str:
        return "ODBC" if table_in(self.path) else self.text("PROCESS").upper()

    def text(self, word: str) -> str:
        setting = self.settings.get(word)
        return setting.text if isinstance(setting, Setting) else ""


class Job(Struct):
    inputs: list[Section] = []
    action: Statement | None = None
    keys: list[Field] = []
    key_rules: dict[str, Statement] = {}
    outputs: list[Section] = []
    conditions: dict[str, Test] = {}
    statistics: Names | None = None


def table_in(path: str) -> tuple[str, str] | None:
    """The table and the connection of `table;DSN=name;`."""
    found = _TABLE.fullmatch(path)
    if found and (found[3] or "").strip("; "):
        refuse("a connection string with more than a DSN", advice="declare the connection in agentsrv.toml")
    return (found[1], found[2]) if found else None


def job_of(statements: list[Statement], problems: list[FexError]) -> Job:
    job = Job()
    for statement in statements:
        try:
            _add(job, statement)
        except FexError as error:
            problems.append(error.at(statement.place))
    return job


def _add(job: Job, statement: Statement) -> None:
    word = statement.word
    if word in _NO_EFFECT:
        return
    if isinstance(statement, Names) and word in ("INFILE", "OUTFILE"):
        late = word == "INFILE" and bool(job.outputs)
        (job.inputs if word == "INFILE" else job.outputs).append(Section(statement))
        if late or (word == "OUTFILE" and len(statement.names) > 1):
            raise fault("a script has its inputs first, and one path to each /OUTFILE")
        if not all(path.strip() for path in statement.names):
            raise fault(f"/{word} needs a path")
        table_in(statement.names[0])
    elif isinstance(statement, Names) and word == "STATISTICS":
        job.statistics = statement
    elif word in _ACTIONS or isinstance(statement, Join):
        if job.action:
            raise fault(f"a script has one action, and this one has /{job.action.word} already")
        job.action = statement
    elif word in _KEY_RULES:
        job.key_rules[word] = statement
    elif isinstance(statement, Field) and word == "KEY":
        _check_options(statement, _KEY_OPTIONS)
        job.keys.append(statement)
    elif isinstance(statement, Test) and word == "CONDITION":
        if job.conditions.setdefault(statement.name.upper(), statement).test != statement.test:
            refuse(f"a second, different /CONDITION called {statement.name}", advice="give it another name")
    elif isinstance(statement, Setting) and word not in (*_OF_INPUTS, *_OF_OUTPUTS):
        hint = suggestion(word, _WORDS) if word not in ("CHARSET", "CHECK", "ENDIAN", "AUDIT") else ""
        refuse(f"/{word}", advice=hint.removeprefix("; ").replace("mean ", "mean /"))
    elif not (job.outputs or job.inputs):
        raise fault(f"/{word} belongs under an /INFILE or an /OUTFILE")
    else:
        _add_to_section((job.outputs or job.inputs)[-1], statement)


def _add_to_section(section: Section, statement: Statement) -> None:
    word, is_input = statement.word, section.head.word == "INFILE"
    if isinstance(statement, Field) or (isinstance(statement, Texts) and word == "DATA"):
        if is_input and word == "DATA" and "INREC" not in section.settings:
            raise fault("/DATA belongs under an /INREC or an /OUTFILE")
        (section.inrec if "INREC" in section.settings else section.items).append(statement)
        if isinstance(statement, Field) and section.process in ("", *_PROCESSES):
            _check_options(statement, _FIELD_OPTIONS)
    elif isinstance(statement, Test):
        section.filters.append(statement)
    elif isinstance(statement, Aggregate) and not is_input:
        section.aggregates.append(statement)
    elif word not in (_OF_INPUTS if is_input else _OF_OUTPUTS):
        raise fault(f"/{word} belongs under an /{'OUTFILE' if is_input else 'INFILE'}")
    elif word in section.settings:
        if word != "PROCESS" or not isinstance(statement, Setting) or statement.text.upper() != section.process:
            raise fault(f"this /{section.head.word} has a /{word} already")
    else:
        section.settings[word] = statement
        if word == "PROCESS" and section.text(word).upper() not in _PROCESSES:
            refuse(f"/PROCESS={section.text(word)}", advice=f"the kinds are {', '.join(_PROCESSES)}")
        if word == "PROCESS" and section.text(word).upper() == "ODBC" and not table_in(section.path):
            raise fault('with /PROCESS=ODBC the name is written "table;DSN=connection;"')
        if word == "LENGTH" and section.text(word) != "0":
            refuse("/LENGTH other than 0", advice="each record is a line")


def _check_options(field: Field, known: tuple[str, ...]) -> None:
    for name in field.options:
        if name not in known:
            refuse(f"the attribute {name} of /{field.word}", advice=suggestion(name, known).removeprefix("; "))
    if field.type not in ("", *TYPES):
        refuse(f"TYPE={field.type}", advice=f"the types are {', '.join(TYPES)}")
