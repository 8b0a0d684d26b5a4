"""Finds an engine, a file format or a location by its name, and imports it when it is first wanted."""

from pkgutil import resolve_name
from typing import Generic, TypeVar

from fexlang.connectors import Kind, reference_of
from fexlang.errors import Code, FexError

Connector = TypeVar("Connector")


class Registry(Generic[Connector]):
    """The connectors of one kind. Each is an instance of `contract`."""

    def __init__(self, kind: Kind, contract: type[Connector]) -> None:
        self._kind, self._contract = kind, contract
        self._loaded: dict[str, Connector] = {}

    def find(self, name: str) -> Connector | None:
        if name not in self._loaded and (reference := reference_of(self._kind, name)):
            self._loaded[name] = self._load(name, reference)
        return self._loaded.get(name)

    def _load(self, name: str, reference: str) -> Connector:
        try:
            connector = resolve_name(reference)
        except Exception as error:  # another package's code may raise anything
            message = f"{reference}, which provides {name}, cannot be loaded: {error}"
            raise FexError(Code.BAD_CONFIGURATION, message) from None
        if not isinstance(connector, self._contract):
            message = f"{reference}, which provides {name}, is no {self._contract.__name__}"
            raise FexError(Code.BAD_CONFIGURATION, message)
        return connector
