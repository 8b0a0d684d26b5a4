"""Database engines. All that is particular to one is in its own package, and `generic` is their contract."""

from functools import cache
from typing import TYPE_CHECKING

from agentsrv.data.connectors.registry import Registry

if TYPE_CHECKING:
    from agentsrv.data.connectors.engines.generic import Engine

LOCAL_URL = "sqlite:///.agentsrv/local.db"
"""Of the database that every project has."""


@cache
def find_engine(backend: str) -> "Engine":
    """The engine for URLs of that scheme, or the generic one. This imports SQLAlchemy."""
    from agentsrv.data.connectors.engines.generic import GENERIC, Engine

    return Registry("engines", Engine).find(backend) or GENERIC
