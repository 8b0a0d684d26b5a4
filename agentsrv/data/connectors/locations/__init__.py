"""Where a file's bytes are. Each module is one kind of place, and this one finds the place of a path."""

from collections.abc import Iterator

from agentsrv.data.connectors.base import Location
from agentsrv.data.connectors.locations.local import LOCAL
from agentsrv.data.connectors.registry import Registry
from agentsrv.data.core.workspace import Workspace
from fexlang.connectors import installed, own_names

_LOCATIONS = Registry("locations", Location)  # type: ignore[type-abstract]


def location_of(path: str, workspace: Workspace) -> Location:
    """Those of other packages are asked last. If none has the file, the local one says why it cannot be read."""
    return next((each for each in _all() if each and each.has(path, workspace)), LOCAL)


def _all() -> Iterator[Location | None]:
    yield from map(_LOCATIONS.find, own_names("locations"))
    yield from map(_LOCATIONS.find, installed("locations"))
