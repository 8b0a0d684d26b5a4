"""What a job does with all its records: it sorts, merges, joins or only passes them on."""

from msgspec import structs

from fexlang.errors import Code, suggestion
from fexlang.sortcl.expressions import Scope
from fexlang.sortcl.inputs import RECORD, key_name
from fexlang.sortcl.job import Job
from fexlang.sortcl.nodes import Comparison, Expression, Join, Logic, Name, Pairing, fault, refuse
from fexlang.sortcl.rows import Rows, Select, Union, names_in
from fexlang.sortcl.values import NUMBER_TYPES, Origin, Value, widest
from fexlang.sortcl.writing import Writer

_JOINS = {"INNER": "", "LEFT_OUTER": "LEFT ", "RIGHT_OUTER": "RIGHT ", "FULL_OUTER": "FULL ", "UNORDERED": ""}
_JOINS |= {name.removesuffix("_OUTER"): sql for name, sql in _JOINS.items()}
# Every input is sorted as needed, so it does not matter which ones claim to be.
_NOISE = ("NOT_SORTED", "SORTED", "OUTER")


def concatenated(inputs: list[Rows], writer: Writer) -> Rows:
    """Put inputs one after the other, with the fields that all of them have."""
    if len(inputs) == 1:
        return inputs[0]
    rows = Rows(writer.namer, "", (step for each in inputs for step in each.steps))
    rows.order, rows.in_order = [writer.namer("INPUT"), writer.namer("SEQ")], False
    columns = {rows.order[0]: [str(n + 1) for n in range(len(inputs))], rows.order[1]: [e.order[0] for e in inputs]}
    for name, first in inputs[0].fields.items():
        if not all(name in each.fields for each in inputs) or "." in name:
            continue
        values = [each.fields[name] for each in inputs]
        value = Value(type=first.type, padded=any(each.padded for each in values))
        origins = [each.origin for each in values if each.origin and len(each.origin.inputs) == 1]
        if len(origins) == len(values):
            sources = tuple(each.inputs[0] for each in origins)
            value = structs.replace(value, origin=Origin(origins[0].field, sources, rows.order[1], rows.order[0]))
        if all(each.number for each in values):
            scale = widest([each.scale for each in values])
            value = structs.replace(value, number=writer.namer(name), scale=scale)
            columns[value.number] = [each.at_scale(scale) for each in values]
        if any(each.text for each in values):
            value = structs.replace(value, text=writer.namer((name or "RECORD") + ("_TEXT" if value.number else "")))
            columns[value.text] = [each.as_text() for each in values]
        rows.fields[name] = value
    for qualified in (name for each in inputs for name in each.fields if "." in name):
        if shared := rows.fields.get(qualified.rpartition(".")[2]):
            rows.fields[qualified] = shared
    parts = [Select("", each.source, {name: sql[n] for name, sql in columns.items()}) for n, each in enumerate(inputs)]
    rows.append(Union(writer.namer("all_inputs"), parts))
    rows.columns = list(columns)
    return rows


def sort(job: Job, rows: Rows, writer: Writer) -> None:
    """Sort the rows by the job's keys. It is always stable, so that a job gives the same result every time."""
    scope, terms = Scope(rows, job.conditions, writer), []
    for key in job.keys:
        with scope.within(key):
            name = key_name(job, key)
            value = scope.value(Name(name)) if name else rows.fields[RECORD]
        if "SIZE" in key.options and "POSITION" not in key.options and (key.type or value.type) not in NUMBER_TYPES:
            value = Value(text=f"LEFT({value.as_text()}, {key.options['SIZE']})", type=value.type)
        sql = value.comparable(key.type)
        rows.keys[sql] = rows.column(f"{name or 'RECORD'}_KEY", sql)
        terms.append(rows.keys[sql] + (" DESC" if "DESCENDING" in key.options else ""))
    if not job.keys:
        terms.append(rows.fields[RECORD].text)
    partition = f"PARTITION BY {', '.join(term.removesuffix(' DESC') for term in terms)}"
    if "DUPLICATESONLY" in job.key_rules:
        rows.keep("repeated", f"QUALIFY COUNT(*) OVER ({partition}) > 1")
    if "NODUPLICATES" in job.key_rules:
        rows.keep("first_of_key", f"QUALIFY ROW_NUMBER() OVER ({partition} {rows.order_by}) = 1")
    rows.order, rows.in_order = terms + rows.order, False


def join(job: Job, statement: Join, inputs: dict[str, Rows], writer: Writer) -> Rows:
    """Join the inputs. Each pairing after the first joins one more to the result so far."""
    waiting, rows = dict(inputs), None
    for pairing in statement.pairings:
        words = [word for word in pairing.words if word not in _NOISE or word in inputs]
        count = 1 if rows else 2
        kinds, aliases = words[:-count], words[-count:]
        if len(aliases) < count or set(kinds) - {*_JOINS, "ONLY"} or len(set(kinds) - {"ONLY"}) > 1:
            raise fault("a join is written /JOIN [INNER|LEFT_OUTER|RIGHT_OUTER|FULL_OUTER [ONLY]] left right WHERE ...")
        for alias in aliases:
            if alias not in waiting or aliases.count(alias) > 1:
                raise fault(f"no input that is still to be joined has the /ALIAS {alias}{suggestion(alias, waiting)}")
        rows = _pair(job, pairing, kinds, rows or waiting.pop(aliases[0]), waiting.pop(aliases[-1]), writer)
    if waiting:
        raise fault(f"the input {next(iter(waiting))} takes no part in the join")
    assert rows
    return rows


def _pair(job: Job, pairing: Pairing, kinds: list[str], left: Rows, right: Rows, writer: Writer) -> Rows:
    kind = next((word for word in kinds if word != "ONLY"), "INNER")
    if "ONLY" in kinds and not _JOINS[kind]:
        kind = "FULL_OUTER" if kinds == ["ONLY"] else refuse(f"/JOIN {kind} ONLY")
    if not pairing.test and kind != "UNORDERED":
        raise fault("a join needs WHERE left.field == right.field", code=Code.JOIN_FIELD_NOT_FOUND)
    rows = Rows(writer.namer, "", [*left.steps, *right.steps])
    rows.columns = left.columns + right.columns
    # A name that both sides have means the right one's field.
    rows.fields = left.fields | right.fields
    rows.fields.pop(RECORD, None)
    scope, steps = Scope(rows, job.conditions, writer), len(rows.steps)
    keys, tests = [], []
    for test in _all_of(pairing.test, job):
        pair = _keys(scope, test, set(left.columns), set(right.columns))
        keys += [pair] if pair else []
        tests.append(" = ".join(pair) if pair else scope.test(test))
    if len(rows.steps) > steps:
        refuse("a change test or a lookup in the WHERE of a join")
    rows.source = f"{left.source} {_JOINS[kind]}JOIN {right.source} ON {' AND '.join(tests) or 'TRUE'}"
    # A side that is absent has blanks for texts.
    absent = [side for side, when in ((left, "RIGHT FULL"), (right, "LEFT FULL")) if kind.split("_")[0] in when]
    texts = {value.text for side in absent for value in side.fields.values()}
    columns = {name: f"COALESCE({name}, '')" if name in texts else name for name in rows.columns}
    order = [writer.namer("JOIN_KEY") for _ in keys]
    for name, (mine, theirs) in zip(order, keys, strict=True):
        chosen = f"CASE WHEN {left.order[-1]} IS NULL AND {left.order[0]} IS NULL THEN {theirs} ELSE {mine} END"
        columns[name] = chosen if left in absent else mine
    unmatched = " OR ".join(" AND ".join(f"{name} IS NULL" for name in side.order) for side in absent)
    clauses = [f"WHERE {unmatched}"] if "ONLY" in kinds else []
    rows.select("joined", columns, *clauses)
    rows.fields = {name: structs.replace(v, blank=True) for name, v in rows.fields.items()}
    rows.order, rows.in_order = order + left.order + right.order, False
    return rows


def _all_of(test: Expression | None, job: Job) -> list[Expression]:
    if isinstance(test, Name) and test.name.upper() in job.conditions:
        test = job.conditions[test.name.upper()].test
    return list(test.tests) if isinstance(test, Logic) and test.connective == "AND" else [test] if test else []


def _keys(scope: Scope, test: Expression, left: set[str], right: set[str]) -> tuple[str, str] | None:
    """The left and the right side of an equality. Unlike in other tests, trailing blanks count."""
    if not (isinstance(test, Comparison) and test.operator == "EQ"):
        return None
    values = [scope.value(test.left), scope.value(test.right)]
    type = "NUMERIC" if any(value.numeric for value in values) else values[0].type
    first, second = (
        value.comparable(type if type == values[1].type or type == "NUMERIC" else "ASCII") for value in values
    )
    for mine, theirs in ((first, second), (second, first)):
        if names_in(mine) & left and names_in(theirs) & right and not names_in(mine) & right | names_in(theirs) & left:
            return mine, theirs
    return None
