"""Imports a step's module in the version that its flow has read, and never from a `.pyc` file that may be stale."""

import linecache
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from msgspec import msgpack

from agentsrv.agent.run import AgentRun
from agentsrv.flow.journal import version_of
from agentsrv.messages import Recall
from agentsrv.project.python_modules import ModuleSource, no_function, no_module
from agentsrv.protocol import PythonFunction
from fexlang.errors import Code, FexError

_OUR_PACKAGES = ("agentsrv", "fexlang")
_LIBRARY_FOLDERS = tuple(
    os.path.join(folder, "")
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
)


class _SourceLoader(SourceFileLoader):
    """Compiles a module's source. A `.pyc` file would miss an edit that keeps the size, within the same second."""

    source: bytes | None = None

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path) if self.source is None else self.source
        code = compile(source, self.path, "exec", dont_inherit=True)
        # So that a traceback quotes this version, whatever the file holds by then.
        linecache.cache[self.path] = (len(source), None, decode_source(source).splitlines(True), self.path)
        return code


class _Finder:
    """Finds the modules of one version, and has all others outside the libraries' folders compiled afresh."""

    def __init__(self, folder: str, sources: dict[str, ModuleSource]) -> None:
        self._folder = folder
        self._sources = sources

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if source := self._sources.get(name):
            loader = _SourceLoader(name, os.path.join(self._folder, source.file))
            loader.source = source.code
            return spec_from_file_location(name, loader.path, loader=loader)
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader and not _is_library(name, spec.loader.path):
            spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def _is_library(module: str, path: str) -> bool:
    return path.startswith(_LIBRARY_FOLDERS) or module.partition(".")[0] in _OUR_PACKAGES


def install_version(run: AgentRun, function: PythonFunction) -> None:
    """Make a function's version importable. The supervisor sends a process no call with another version."""
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    sources: dict[str, ModuleSource] = {}
    if function.version:
        entry = run.demand(Recall(version_of(function.version))).entry
        if not entry:
            raise FexError(Code.STORE_ERROR, f"the text of the module {function.module} is not in the store")
        sources = dict(msgpack.decode(entry, type=list[tuple[str, ModuleSource]]))
    folder = os.path.normpath(run.project.absolute(function.folder))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder, sources))
    # Last, so that a file which the module does not import hides nothing from a library.
    sys.path.append(folder)
    for name in [name for name in sys.modules if name.partition(".")[0] in sources]:
        del sys.modules[name]
    invalidate_caches()


def load_function(function: PythonFunction, folder: str) -> Callable[..., Any]:
    try:
        module = import_module(function.module)
    except ModuleNotFoundError as error:
        if f"{function.module}.".startswith(f"{error.name}."):
            raise no_module(folder, function.module) from None
        raise
    found: object = getattr(module, function.name, None)
    if not callable(found):
        raise no_function(function.module, function.name, [key for key, each in vars(module).items() if callable(each)])
    return found
