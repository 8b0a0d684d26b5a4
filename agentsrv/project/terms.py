"""The names that any command in a project could use, for completion."""

from agentsrv.project.finder import PROCEDURE_ENDINGS, Finder
from agentsrv.protocol import Term
from fexlang.catalog import CATALOG_FIELDS
from fexlang.history import HISTORY_FIELDS
from fexlang.system_names import SYSTEM_NAMES
from fexlang.words import BUILT_IN_PROCEDURES


def project_terms(finder: Finder, beside: str | None = None) -> list[Term]:
    """List the procedures and sources on the application path, and the built-in ones and variables."""
    return [
        *(Term("procedure", name) for name in finder.names(PROCEDURE_ENDINGS, beside)),
        *(Term("procedure", name, "built in") for name in BUILT_IN_PROCEDURES),
        *(Term("source", name) for name in finder.source_names(beside)),
        *(Term("source", name, "built in") for name in (*CATALOG_FIELDS, *HISTORY_FIELDS)),
        *(Term("variable", name, "system") for name in SYSTEM_NAMES),
    ]
