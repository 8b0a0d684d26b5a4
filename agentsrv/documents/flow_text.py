"""Spells the parts of a flow out again, in the language's own words."""

from collections.abc import Iterable

from fexlang import nodes
from fexlang.flows import nodes as flows
from fexlang.nodes import Expression
from fexlang.references import Variable

_UNITS = {seconds: unit for unit, seconds in flows.SECONDS.items()}
_OPPOSITES = {"EQ": "NE", "CONTAINS": "OMITS", "LIKE": "UNLIKE"}


def expression(node: Expression) -> str:
    match node:
        case nodes.Text(text):
            return quoted(text)
        case nodes.Number(text) | nodes.Name(text):
            return text
        case Variable(name, indexes, suffix):
            return ".".join(filter(None, (name, *indexes, suffix)))
        case nodes.DateTime(text):
            return f"DT({text})"
        case nodes.Last(name):
            return f"LAST {name}"
        case nodes.Missing():
            return "MISSING"
        case nodes.Negative(operand):
            return f"-{expression(operand)}"
        case nodes.Binary():
            return _chain(node)
        case nodes.Compare():
            return _comparison(node, node.relation)
        case nodes.Not(nodes.Compare() as test) if test.relation in _OPPOSITES:
            return _comparison(test, _OPPOSITES[test.relation])
        case nodes.Not(operand):
            return f"NOT {expression(operand)}"
        case nodes.Between(operand, low, high):
            return f"{expression(operand)} FROM {expression(low)} TO {expression(high)}"
        case nodes.InFile(operand, file):
            return f"{expression(operand)} IN FILE {file}"
        case nodes.IsMissing(operand):
            return f"{expression(operand)} IS MISSING"
        case nodes.Logic(connective, operands):
            return f" {connective} ".join(map(expression, operands))
        case nodes.If(branches, otherwise):
            tests = " ELSE ".join(f"IF {expression(test)} THEN {expression(result)}" for test, result in branches)
            return tests + _clause(" ELSE", otherwise)
        case nodes.Decode(subject, pairs, otherwise, file):
            items = str(file or "") or " ".join(expression(item) for pair in pairs for item in pair)
            return f"DECODE {expression(subject)} ({items}{_clause(' ELSE', otherwise)})"
        case nodes.Call(name, arguments, table):
            return f"{name}({table}, {_listed(arguments)})" if table else f"{name}({_listed(arguments)})"
        case nodes.Group(inner):
            return f"({expression(inner)})"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def reference(node: Expression) -> str:
    """The name of a procedure or synonym, which needs no quotes."""
    parts = (part for part in nodes.walk(node) if not isinstance(part, nodes.Binary))
    return "".join(part.text if isinstance(part, nodes.Text) else expression(part) for part in parts)


def duration(length: flows.Duration) -> str:
    amount = expression(length.amount)
    unit = _UNITS[length.unit]
    return f"1 {unit}" if amount == "1" else f"{amount} {unit}S"


def pairs(given: flows.Pairs, *, parameters: bool = True) -> str:
    """Spell `name = value` pairs. A parameter that is a local of the callee is written without its ampersand."""
    return ", ".join(
        f"{name[1:] if parameters and name[1] != '&' else name} = {expression(value)}" for name, value in given
    )


def action(done: flows.Action) -> str:
    """The action without what it hands over, which `handing` gives."""
    match done:
        case flows.RunPython(name):
            return f"PYTHON {expression(name)}"
        case flows.RunProcedure(name):
            return f"RUN {reference(name)}"
        case flows.Set(given):
            return f"SET {pairs(given, parameters=False)}"
        case flows.Type(value):
            return f"TYPE {expression(value)}"
        case flows.Command(line):
            return f"COMMAND {expression(line)}"
        case flows.FileAction(verb, path, target, may_exist):
            if_may_exist, if_not = ("", " NEW") if verb == "CREATE FOLDER" else (" REPLACE", "")
            flag = if_may_exist if may_exist else if_not
            return f"{verb} {expression(path)}{_clause(' TO', target)}{flag}"
        case flows.WaitForFiles(patterns, _, gone):
            return f"WAIT FOR FILE {_listed(patterns)}{' GONE' if gone else ''}"
        case flows.Wait(length):
            return f"WAIT {duration(length)}"
        case flows.RaiseEvent(name):
            return f"RAISE EVENT {expression(name)}"
        case flows.WaitForEvent(name, since, where):
            earlier = f" SINCE {duration(since)}" if since else ""
            return f"WAIT FOR EVENT {expression(name)}{earlier}{_clause(' WHERE', where)}"
        case flows.Mail(to, subject):
            return f"MAIL TO {expression(to)} SUBJECT {expression(subject)}"
        case flows.Notify(value):
            return f"NOTIFY {expression(value)}"
        case flows.Post(path):
            return f"POST {expression(path)}"
        case flows.Stop(value, fails):
            return ("FAIL" if fails else "STOP") + _clause("", value)


def handing(step: flows.Step) -> list[str]:
    """What goes into the step and what comes out of it."""
    clauses = {"RESULTS": step.results, "RESULT ROWS": step.result_rows, "RESULT FILES": step.result_files}
    match step.action:
        case flows.RunProcedure(_, _, parameters, using, variables, holds):
            renamed = {name: f"{own} AS {name}" for name, own in step.action.returned_from}
            names = [renamed.get(name, name) for name in variables]
            returned = ", ".join(names + [f"HOLD {renamed.get(name, name)}" for name in holds])
            clauses = {"WITH": pairs(parameters), "USING": ", ".join(using), "RETURNING": returned} | clauses
        case flows.RaiseEvent(_, parameters) | flows.Post(_, parameters):
            clauses = {"WITH": pairs(parameters)} | clauses
        case flows.Mail(attachments=attachments):
            clauses = {"ATTACH": _listed(attachments)} | clauses
    return [f"{word} {text}" for word, text in clauses.items() if text]


def iteration(each: flows.Iteration) -> str:
    return _form(each) + _clause(" WHERE", each.where)


def _form(each: flows.Iteration) -> str:
    match each:
        case flows.EachFile(pattern):
            return f"FOR EACH FILE IN {expression(pattern)}"
        case flows.EachValue(unit, first, last, stride, business_days):
            unit = "BUSINESS DAY" if business_days else unit
            return f"FOR EACH {unit} FROM {expression(first)} TO {expression(last)}{_clause(' BY', stride)}"
        case flows.EachItem(items, separator):
            return f"FOR EACH ITEM IN {expression(items)}{_clause(' SEPARATOR', separator)}"
        case flows.EachRows(group_by=fields) if fields:
            unit = f"GROUP OF {', '.join(fields)}"
        case flows.EachRows(size=size, period=period):
            unit = f"{expression(size)} ROWS" if size else duration(period) if period else "ROW"
    source = " IN ".join(map(reference, filter(None, [each.source, each.connection])))
    return f"FOR EACH {unit} IN {source}"


def circumstances(step: flows.Step) -> list[str]:
    """The clauses that say how often the step runs, and whether."""
    each = [iteration(step.iteration)] if step.iteration else []
    return each + ([f"WHEN {expression(step.when)}"] if step.when else [])


def options(step: flows.Step) -> list[str]:
    delay = f" DELAY {duration(step.delay)}" if step.delay else ""
    clauses = (
        step.on_error and "ON ERROR",
        step.parallel and "PARALLEL" + _clause("", step.width),
        step.keep_going and "KEEP GOING",
        step.retries and f"RETRY {expression(step.retries)}{delay}",
        step.timeout and f"TIMEOUT {duration(step.timeout)}",
        step.optional and "OPTIONAL",
        step.no_checkpoint and "NO CHECKPOINT",
        isinstance(step.action, flows.RunProcedure) and _clause("ON QUEUE", step.action.queue),
        isinstance(step.action, flows.RunProcedure) and step.action.single_instance and "SINGLE INSTANCE",
    )
    return [clause for clause in clauses if clause]


def _clause(word: str, value: Expression | None) -> str:
    return f"{word} {expression(value)}" if value else ""


def _listed(values: Iterable[Expression]) -> str:
    return ", ".join(map(expression, values))


def _comparison(test: nodes.Compare, word: str) -> str:
    values = f"({_listed(test.values)})" if word == "IN" else " OR ".join(map(expression, test.values))
    return f"{expression(test.left)} {word} {values}" + (f" ESCAPE {quoted(test.escape)}" if test.escape else "")


def _chain(node: Expression) -> str:
    """Spell a chain of operators. Parts that share an offset were one quoted string, and become that again."""
    links: list[tuple[str, Expression]] = []
    while isinstance(node, nodes.Binary) and node.right.offset != node.offset:
        links.append((node.operator, node.right))
        node = node.left
    first = quoted(reference(node)) if isinstance(node, nodes.Binary) else expression(node)
    return first + "".join(f" {operator} {expression(right)}" for operator, right in reversed(links))
