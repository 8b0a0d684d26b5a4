"""Opens the files that a request names, among them the lists of values and DB_LOOKUP's file."""

import os
from collections.abc import Sequence
from pathlib import Path

from sqlglot import exp

from agentsrv.data.connectors.archives import input_file
from agentsrv.data.connectors.base import Source
from agentsrv.data.core.duckdb_session import as_query, path_literal
from agentsrv.data.core.relation import Column, Relation, column_name
from agentsrv.data.core.sql_trees import Sql, joined, sql
from agentsrv.data.core.types import Typed, cast, present
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.comparison import comparable
from agentsrv.data.expressions.compiling import compile_expression
from agentsrv.data.expressions.scope import Scope
from agentsrv.data.requests.fields import Field, require_field
from agentsrv.data.requests.looked_up import LookedUp
from agentsrv.data.sources.lookup import checked_name, checked_source, open_source
from agentsrv.project import live_databases
from agentsrv.project.files import decoded, file_error
from agentsrv.project.folder import is_remote
from agentsrv.project.zip_paths import split_member
from fexlang import nodes
from fexlang.errors import Code, FexError
from fexlang.formats import parse_format
from fexlang.holes import fill
from fexlang.nodes import FileName
from fexlang.synonyms.support import refuse_view

_LINE = Column("LINE", parse_format("STRING"))
_FLAG = parse_format("I1")


def source_of(file: FileName, workspace: Workspace) -> Source:
    """Open the source for a file's name. This is the one place where a request's names become sources."""
    try:
        if file.connection:
            from agentsrv.data.sources.tables import open_table

            return open_table(file.name, file.connection, workspace)
        return open_source(file.name, workspace)
    except FexError as error:
        error.offset = file.offset
        raise


def values_in(file: FileName, workspace: Workspace) -> Relation:
    """Read a list of values: a FILEDEF's or SAVE file's lines, unless a HOLD has that name; else a synonym's rows."""
    name, offset = file.name, file.offset
    hold = workspace.state.holds.get(name.upper())
    filedef = workspace.state.filedefs.get(name.upper(), hold)
    if file.connection or filedef is None or (hold and hold.master):
        return source_of(file, workspace).relation()
    path = workspace.finder.file_of(filedef)
    if not (is_remote(path) or os.path.isfile(split_member(path)[0])):
        raise FexError(Code.DATA_FILE_NOT_FOUND, f"there is no file {filedef.path}, for {name}", offset=offset)
    try:
        live_databases.refuse(path)
        path = input_file(path, workspace).version.path
        decoded(Path(path).read_bytes(), filedef.path, Code.RECORD_UNREADABLE)  # refuses what is not UTF-8
    except OSError as error:
        raise file_error("read", filedef.path, error) from None
    text = "rtrim(ltrim(content, chr(65279)), chr(26))"  # without a byte order mark, or the Ctrl-Z that ends a DOS file
    lines = f"unnest(string_split(replace({text}, chr(13), chr(10)), chr(10)))"
    return Relation((_LINE,), as_query(f"SELECT {lines} AS {column_name(0)} FROM read_text({path_literal(path)})"))


def db_lookup(node: nodes.Call, scope: Scope) -> Typed:
    """`DB_LOOKUP(file, value, key, ..., field)`: the field of the first record whose keys match, or else missing."""
    arguments = node.arguments if node.table else node.arguments[1:]
    if len(arguments) < 3 or len(arguments) % 2 == 0:
        message = "DB_LOOKUP takes a file, pairs of a value and a key field of that file, and the field to return"
        raise FexError(Code.WRONG_ARGUMENT, message, offset=node.offset)
    *pairs, returned = arguments
    file = _opened(node, scope)
    result = require_field(_name(returned, scope), file.fields, truncated=False)
    keys, matches = _matching(pairs, file.fields, scope)
    records, number = file.records([result, *keys], node.offset)
    found = sql(
        "(SELECT arg_min_null(:value, :number) FROM :records WHERE :matches)",
        value=result.typed.sql,
        number=number,
        records=records,
        matches=matches,
    )
    return Typed(found, result.format, True)


def db_infile(node: nodes.Call, scope: Scope) -> Typed:
    """`DB_INFILE(file, value, key, ...)`: 1 if the keys of some record match, or else 0."""
    pairs = node.arguments if node.table else node.arguments[1:]
    if not pairs or len(pairs) % 2:
        message = "DB_INFILE takes a file, and pairs of a value and a key field of that file"
        raise FexError(Code.WRONG_ARGUMENT, message, offset=node.offset)
    file = _opened(node, scope)
    keys, matches = _matching(pairs, file.fields, scope)
    records, _ = file.records(keys, node.offset, numbered=False)
    found = sql(
        "CASE WHEN EXISTS (SELECT 1 FROM :records WHERE :matches) THEN 1 ELSE 0 END", records=records, matches=matches
    )
    return Typed(cast(found, _FLAG), _FLAG)


def _opened(node: nodes.Call, scope: Scope) -> LookedUp:
    source = source_of(_looked_up(node, scope), scope.workspace)
    refuse_view(source.clusters, source.found_in)
    return LookedUp(source)


def _matching(pairs: Sequence[nodes.Expression], fields: list[Field], scope: Scope) -> tuple[list[Field], Sql]:
    """The key fields in a list of values and keys, and the test that each equals its value."""
    keys = [require_field(_name(name, scope), fields, truncated=False) for name in pairs[1::2]]
    tests = []
    for value, key in zip(pairs[::2], keys, strict=True):
        sides = [present(compile_expression(value, scope)), present(key.typed)]
        left, right = comparable(sides, scope.setting, value.offset)
        tests.append(sql(":left = :right", left=left.sql, right=right.sql))
    return keys, joined(exp.And, tests)


def _looked_up(node: nodes.Call, scope: Scope) -> FileName:
    if node.table:
        return checked_source(node.table, scope.holes, scope.workspace)
    return FileName(_name(node.arguments[0], scope).name, offset=node.arguments[0].offset)


def _name(node: nodes.Expression, scope: Scope) -> nodes.Name:
    """Read an argument as a name, quoted or not. `app/file` has been parsed as a division."""
    match node:
        case nodes.Name():
            return node
        case nodes.Text(text):
            return nodes.Name(checked_name(fill(text, scope.holes), scope.workspace), offset=node.offset)
        case nodes.Binary("/", left, right):
            return nodes.Name(f"{_name(left, scope).name}/{_name(right, scope).name}", offset=node.offset)
    raise FexError(Code.WRONG_ARGUMENT, "a lookup needs a name here", offset=node.offset)
