"""SET=, which takes a field's value from a file or a table."""

from fexlang.errors import Code
from fexlang.sortcl.job import table_in
from fexlang.sortcl.nodes import Lookup, Statement, fault, refuse
from fexlang.sortcl.spelling import joined, literal, template
from fexlang.sortcl.tables import column_text, table_synonym
from fexlang.sortcl.values import Value
from fexlang.sortcl.writing import Writer


def looked_up(lookup: Lookup, keys: list[Value], at: Statement, writer: Writer) -> Value:
    """Translate a SET= lookup. Where SortCL would draw one of several values at random, this fails the run."""
    for option, meant in (("SELECT", ""), ("SEARCH", "EQ")):
        if lookup.options.get(option, meant).upper() != meant:
            refuse(f"SET with {option}={lookup.options[option]}", advice="a lookup must have one exact answer")
    source, columns = _source(lookup, len(keys) + 1, at, writer)
    tests = " AND ".join(f"{column} = {key.trimmed()}" for column, key in zip(columns, keys, strict=False))
    opening = template(
        f"(FOC{Code.NOT_SUPPORTED.value}) drawing at random is not supported, and {lookup.path}", escapes=False
    )
    message = joined(
        [literal((*opening, " has several values", " for " if keys else "")), *(key.trimmed() for key in keys[:1])]
    )
    answer = f"CASE WHEN MIN({columns[-1]}) <> MAX({columns[-1]}) THEN ERROR({message}) ELSE MIN({columns[-1]}) END"
    default = literal(template(lookup.options.get("DEFAULT", "")))
    where = f" WHERE {tests}" if tests else ""
    return Value(text=f"COALESCE((SELECT {answer} FROM {source}{where}), {default})")


def _source(lookup: Lookup, count: int, at: Statement, writer: Writer) -> tuple[str, list[str]]:
    """A table of SQL, with its key columns and then that of the value."""
    key = (lookup.path, count, lookup.options.get("LOOKUP"))
    # No field of a script gets a name that starts so, and so none is hidden by these.
    columns = [*(f"_KEY_{position}" for position in range(1, count)), "_VALUE"]
    if key not in writer.lookups:
        if table := table_in(lookup.path):
            names = [name.strip() for name in lookup.options.get("LOOKUP", "").split(",")]
            if len(names) != count or not all(names):
                raise fault(f'a SET on a table needs LOOKUP="..." with {count} columns: the keys, and then the value')
            listed = ", ".join(f"{column_text(name)} AS {own}" for name, own in zip(names, columns, strict=True))
            writer.lookups[key] = f"(SELECT {listed} FROM {table_synonym(writer, at, 'set', *table)})"
        else:
            synonym = writer.synonym(at, "set", lookup.path, "DELIMITER=TAB, ")
            for position, name in enumerate(columns, 1):
                synonym.fields[name] = f"ALIAS=ITEM_{position}, USAGE=A255V"
            writer.lookups[key] = synonym.name
    return writer.lookups[key], columns
