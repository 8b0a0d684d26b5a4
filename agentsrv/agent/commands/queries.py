"""The `?` queries, WHENCE and CHECK FILE."""

from collections.abc import Callable, Iterable, Sequence

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.variable_statements import variable_lines
from agentsrv.project.finder import file_key, hold_key
from agentsrv.project.path_limits import safe_path
from fexlang.errors import Code, FexError, suggestion
from fexlang.explanations import explanation
from fexlang.file_types import ending_of
from fexlang.outcomes import COUNTS
from fexlang.queries import parse_query
from fexlang.settings import SETTINGS, find_setting
from fexlang.stack import Command
from fexlang.values import plain


def query(command: Command, agent: Agent) -> None:
    command = command.as_code()
    asked = parse_query(command.text)
    written = command.fill(asked.name)
    name = safe_path(written) if asked.name else ""
    if asked.topic in ("CHECK", "F", "FF"):
        from agentsrv.data.sources.lookup import checked_name

        checked_name(written, agent)
    if asked.topic == "WHENCE":
        agent.log("output", [_whence(name, asked.type, agent)])
    else:
        agent.log("output", _ANSWERS[asked.topic](name, agent))


def in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _listing(titles: Sequence[str], rows: Sequence[Sequence[str]], nothing: str) -> list[str]:
    return in_columns([titles, *rows]) if rows else [nothing]


def _settings(name: str, agent: Agent) -> list[str]:
    names = [find_setting(name)[0]] if name else sorted({*SETTINGS, *agent.state.settings})
    return in_columns([(each, agent.setting(each)) for each in names])


def _filedefs(name: str, agent: Agent) -> list[str]:
    rows = [
        (key, str(each.record_length), "F" if each.fixed else "V", "YES" if each.append else "NO", each.path)
        for key, each in sorted(agent.state.filedefs.items())
        if name.upper() in ("", key)
    ]
    return _listing(("NAME", "LRECL", "RECFM", "APPEND", "PATH"), rows, "no FILEDEF is in force")


def _fields(name: str, agent: Agent) -> list[tuple[str, str, str]]:
    from agentsrv.data.selection import describe_fields

    return [(field.name, field.alias, field.format.spelling) for field in describe_fields(name, agent)]


def _formats(name: str, agent: Agent) -> list[str]:
    return in_columns([("FIELD", "ALIAS", "FORMAT"), *_fields(name, agent)])


def _holds(name: str, agent: Agent) -> list[str]:
    from fexlang.synonyms.reading import parse_synonym

    holds = agent.state.holds
    if name and hold_key(name) not in holds:
        raise FexError(Code.SYNONYM_NOT_FOUND, f"there is no HOLD file {name}{suggestion(name, holds)}")
    rows: list[tuple[str, ...]] = []
    for key in [hold_key(name)] if name else sorted(holds):
        fields = parse_synonym(holds[key].master).fields if holds[key].master else ()
        rows += [(key, each.name, each.alias, each.usage.spelling) for each in fields] or [(key, "", "", "")]
    return _listing(("FILE", "FIELD", "ALIAS", "FORMAT"), rows, "there are no HOLD files")


def _defines(name: str, agent: Agent) -> list[str]:
    from agentsrv.data.requests.definitions import defines_of

    rows = [
        (file, field.name, field.format.spelling if field.format else "")
        for file in ([file_key(name)] if name else sorted(agent.state.defines))
        for block, _ in defines_of(file, agent.state)
        for field in block.assignments
    ]
    return _listing(("FILE", "FIELD", "FORMAT"), rows, "no DEFINE is in force")


def _functions(name: str, agent: Agent) -> list[str]:
    from agentsrv.data.requests.definitions import function_named

    found = [function_named(key, agent.state) for key in sorted(agent.state.functions) if name.upper() in ("", key)]
    rows = [
        (function.name, ", ".join(f"{parameter}/{format.spelling}" for parameter, format in function.parameters))
        for function, _ in filter(None, found)
    ]
    return _listing(("FUNCTION", "PARAMETERS"), rows, "no DEFINE FUNCTION is in force")


def _joins(name: str, agent: Agent) -> list[str]:
    from agentsrv.data.requests.definitions import joins_of

    rows = [
        (
            *(join.name, join.host.name, " AND ".join(key.name for key in join.host_keys)),
            *(join.child.name, " AND ".join(key.name for key in join.child_keys)),
            f"{join.kind} {'MULTIPLE' if join.multiple else 'UNIQUE'}".strip(),
        )
        for join, _ in joins_of(None, agent.state)
    ]
    return _listing(("AS", "HOST", "KEY", "TO", "KEY", "KIND"), rows, "no JOIN is in force")


def _filters(name: str, agent: Agent) -> list[str]:
    from agentsrv.data.requests.filters import filters_of

    rows = [(each.file, each.name, "ON" if each.on else "OFF") for each in filters_of(name or "*", agent.state)]
    return _listing(("FILE", "FILTER", "SET"), rows, "no filter is declared")


def path_lines(agent: Agent) -> list[str]:
    return [agent.project.relative(folder + "/").rstrip("/") or "." for folder in agent.finder.folders()]


def _statistics(name: str, agent: Agent) -> list[str]:
    return in_columns([(count[1:], plain(agent.variable(count) or "0")) for count in sorted(COUNTS)])


def _check(name: str, agent: Agent) -> list[str]:
    count = len(_fields(name, agent))
    return [f"{name} has {count} {'field' if count == 1 else 'fields'} and no errors"]


def _whence(name: str, type: str, agent: Agent) -> str:
    ending = ending_of(type)
    if name.upper() in agent.state.holds and ending in (".mas", ".acx", ".ftm"):
        return f"{name} is a HOLD file of this agent"
    path = agent.finder.find(name, (ending,), agent.folder)
    return agent.project.relative(path) if path else f"{name}{ending} is not on the application path"


_ANSWERS: dict[str, Callable[[str, Agent], Iterable[str]]] = {
    "&": lambda prefix, agent: variable_lines(agent.frames[-1], prefix),
    "CHECK": _check,
    "DEFINE": _defines,
    "FILTER": _filters,
    "ERROR": lambda number, agent: explanation(int(number)),
    "F": lambda name, agent: [field[0] for field in _fields(name, agent)],
    "FF": _formats,
    "FILEDEF": _filedefs,
    "FUNCTION": _functions,
    "HOLD": _holds,
    "JOIN": _joins,
    "PATH": lambda name, agent: path_lines(agent),
    "SET": _settings,
    "STAT": _statistics,
}
