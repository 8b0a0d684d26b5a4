"""Finds and reads the modules of Python steps, without running any of their code."""

import ast
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from agentsrv.project.files import file_error
from fexlang.errors import Code, FexError, suggestion
from fexlang.python_names import split_function_name

_PACKAGE_FILE = "__init__.py"
_MAY_DEFINE_ANY_NAME = {"*", "__getattr__", "globals", "exec", "setattr", "vars", "modules"}


class ModuleSource(Struct, frozen=True):
    file: str
    """Its path from the procedure's folder."""
    code: bytes

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.file) == _PACKAGE_FILE


def local_sources(folder: str, module: str) -> dict[str, ModuleSource]:
    """Read a module in a folder, and all that it imports from there, by their names. Empty if it is not there."""
    sources: dict[str, ModuleSource] = {}
    pending, seen = [module], set[str]()
    while pending:
        name = pending.pop()
        if name in seen:
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        if parent:
            pending.append(parent)
        if source := _source_in(folder, name):
            sources[name] = source
            pending += _imported_names(source.code, name if source.is_package else parent)
    return sources


def check_function(folder: str, name: str) -> None:
    """Raise if `module:function` is certainly not there, beside a procedure in that folder or installed."""
    module, function = split_function_name(name)
    source = _source_in(folder, module)
    if source is None:
        spec = _installed(module)
        if spec is None:
            raise no_module(folder, module)
        if not (spec.origin and spec.origin.endswith(".py") and os.path.isfile(spec.origin)):
            return
        source = ModuleSource(spec.origin, _read(spec.origin))
    try:
        tree = _parsed(source.code)
    except (SyntaxError, ValueError, RecursionError) as error:
        cause = f"{source.file}:{error.lineno}: {error.msg}" if isinstance(error, SyntaxError) else repr(error)
        raise FexError(Code.PYTHON_FAILED, f"the module {module} cannot be loaded: {cause}") from None
    names = set(_names_in(tree))
    if function not in names and not names & _MAY_DEFINE_ANY_NAME:
        raise no_function(module, function, [node.name for node in tree.body if isinstance(node, ast.FunctionDef)])


def no_module(folder: str, module: str) -> FexError:
    hint = suggestion(module, [path.stem for path in Path(folder).glob("*.py")])
    message = f"there is no Python module {module}, beside the procedure or installed{hint}"
    return FexError(Code.PROCEDURE_NOT_FOUND, message)


def no_function(module: str, function: str, known: list[str]) -> FexError:
    message = f"the Python module {module} has no function {function}{suggestion(function, known)}"
    return FexError(Code.FUNCTION_NOT_FOUND, message)


def _source_in(folder: str, module: str) -> ModuleSource | None:
    stem = module.replace(".", "/")
    for file in (f"{stem}/{_PACKAGE_FILE}", f"{stem}.py"):
        if os.path.isfile(path := os.path.join(folder, file)):
            return ModuleSource(file, _read(path))
    return None


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise file_error("read", os.path.basename(path), error) from None


def _installed(module: str) -> ModuleSpec | None:
    """Find an installed module. `find_spec` alone would run the packages that it is in."""
    if module in sys.modules:
        return sys.modules[module].__spec__
    name, *inner = module.split(".")
    spec = find_spec(name)
    for part in inner:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _parsed(code: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


@lru_cache(maxsize=256)
def _imported_names(code: bytes, package: str) -> list[str]:
    """List what a module may import. In `from a import b`, `a.b` may be a module too."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError, RecursionError):  # the step reports it
        for node in ast.walk(_parsed(code)):
            if isinstance(node, ast.Import):
                names += (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                start = package.rsplit(".", node.level - 1)[0] if node.level else ""
                names += (".".join(filter(None, (start, node.module, alias.name))) for alias in node.names)
    return names


def _names_in(tree: ast.Module) -> Iterator[str]:
    """List every name that a module binds or uses, at any depth."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.alias():
                yield node.asname or node.name
            case ast.Name():
                yield node.id
