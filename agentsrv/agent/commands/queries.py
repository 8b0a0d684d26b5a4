"""The `?` queries, WHENCE and CHECK FILE."""

from collections.abc import Callable, Iterable, Sequence

from agentsrv.agent.agent import Agent
from agentsrv.agent.dialogue.variable_statements import variable_lines
from agentsrv.project.finder import hold_key
from agentsrv.project.path_limits import safe_path
from fexlang.columns import in_columns
from fexlang.errors import Code, FexError, suggestion
from fexlang.explanations import explanation
from fexlang.file_types import ending_of
from fexlang.nodes import FileName
from fexlang.outcomes import COUNTS
from fexlang.queries import Query, parse_query
from fexlang.settings import SETTINGS, find_setting
from fexlang.stack import Command
from fexlang.values import plain


def query(command: Command, agent: Agent) -> None:
    command = command.as_code()
    asked = parse_query(command.text)
    if asked.topic in _OF_A_SOURCE:
        agent.log("output", _OF_A_SOURCE[asked.topic](_source(asked, command, agent), agent))
        return
    name = safe_path(command.fill(asked.name)) if asked.name else ""
    if asked.topic == "WHENCE":
        agent.log("output", [_whence(name, asked.type, agent)])
    elif asked.topic == "CONNECTIONS":
        from agentsrv.agent.commands.connections import list_connections

        list_connections(name, agent, tests=bool(asked.type))
    else:
        agent.log("output", _ANSWERS[asked.topic](name, agent))


def _source(asked: Query, command: Command, agent: Agent) -> FileName:
    """The source that a query is about. The name `*` stands for all."""
    from agentsrv.data.sources.lookup import checked_source

    return checked_source(FileName(asked.name or "*", asked.connection), command.holes, agent)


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


def _fields(file: FileName, agent: Agent) -> list[tuple[str, str, str]]:
    from agentsrv.data.selection import describe_fields

    return [(field.name, field.alias, field.format.spelling) for field in describe_fields(file, agent)]


def _formats(file: FileName, agent: Agent) -> list[str]:
    return in_columns([("FIELD", "ALIAS", "FORMAT"), *_fields(file, agent)])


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


def _defines(file: FileName, agent: Agent) -> list[str]:
    from agentsrv.data.requests.definitions import defines_of
    from agentsrv.data.sources.names import key_of, of_key

    rows = [
        (str(each), field.name, field.format.spelling if field.format else "")
        for each in map(of_key, sorted(agent.state.defines) if file.name == "*" else [key_of(file)])
        for block, _ in defines_of(each, agent)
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
            *(join.name, str(join.host), " AND ".join(key.name for key in join.host_keys)),
            *(str(join.child), " AND ".join(key.name for key in join.child_keys)),
            f"{join.kind} {'MULTIPLE' if join.multiple else 'UNIQUE'}".strip(),
        )
        for join, _ in joins_of(None, agent)
    ]
    return _listing(("AS", "HOST", "KEY", "TO", "KEY", "KIND"), rows, "no JOIN is in force")


def _filters(file: FileName, agent: Agent) -> list[str]:
    from agentsrv.data.requests.filters import filters_of
    from agentsrv.data.sources.names import of_key

    rows = [(str(of_key(each.file)), each.name, "ON" if each.on else "OFF") for each in filters_of(file, agent)]
    return _listing(("FILE", "FILTER", "SET"), rows, "no filter is declared")


def path_lines(agent: Agent) -> list[str]:
    return [agent.project.relative(folder + "/").rstrip("/") or "." for folder in agent.finder.folders()]


def _statistics(name: str, agent: Agent) -> list[str]:
    return in_columns([(count[1:], plain(agent.variable(count) or "0")) for count in sorted(COUNTS)])


def _check(file: FileName, agent: Agent) -> list[str]:
    count = len(_fields(file, agent))
    return [f"{file} has {count} {'field' if count == 1 else 'fields'} and no errors"]


def _whence(name: str, type: str, agent: Agent) -> str:
    ending = ending_of(type)
    if name.upper() in agent.state.holds and ending in (".mas", ".acx", ".ftm"):
        return f"{name} is a HOLD file of this agent"
    path = agent.finder.find(name, (ending,), agent.folder)
    return agent.project.relative(path) if path else f"{name}{ending} is not on the application path"


_OF_A_SOURCE: dict[str, Callable[[FileName, Agent], Iterable[str]]] = {
    "CHECK": _check,
    "DEFINE": _defines,
    "F": lambda file, agent: [field[0] for field in _fields(file, agent)],
    "FF": _formats,
    "FILTER": _filters,
}
_ANSWERS: dict[str, Callable[[str, Agent], Iterable[str]]] = {
    "&": lambda prefix, agent: variable_lines(agent.frames[-1], prefix),
    "ERROR": lambda number, agent: explanation(int(number)),
    "FILEDEF": _filedefs,
    "FUNCTION": _functions,
    "HOLD": _holds,
    "JOIN": _joins,
    "PATH": lambda name, agent: path_lines(agent),
    "SET": _settings,
    "STAT": _statistics,
}
