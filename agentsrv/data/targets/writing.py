"""Writes a request's rows in a data format."""

from agentsrv.data.relation import Relation
from agentsrv.data.workspace import Workspace
from fexlang.destinations import Destination


def write(relation: Relation, destination: Destination, workspace: Workspace) -> int:
    """Run the query once, and return the number of rows written. Columns are held under their `name`."""
    raise NotImplementedError
