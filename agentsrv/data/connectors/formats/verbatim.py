"""FORMAT VERBATIM: the values as they are, with nothing between them, not even line ends. It is only written."""

from msgspec import Struct

from agentsrv.data.connectors.base import FileFormat, Writer
from agentsrv.data.connectors.formats.text_writing import typed_values, write_lines
from agentsrv.data.core.duckdb_session import QueryError, execute, literal, sql_of
from agentsrv.data.core.relation import Relation
from agentsrv.data.core.types import padded
from agentsrv.data.core.workspace import Workspace
from agentsrv.data.expressions.display import portable
from fexlang.destinations import Destination
from fexlang.formats import Kind

_NO_LINE = "a row with no line end"


class VerbatimFormat(FileFormat):
    def writer(self, destination: Destination, workspace: Workspace) -> Writer:
        return Verbatim(destination.header)


VERBATIM = VerbatimFormat()


class Verbatim(Writer, Struct, frozen=True):
    has_header: bool
    """Whether the first row is one, which a file that is appended to has already."""
    ending: str = ".txt"
    media_type: str = "text/plain"

    @property
    def line_end(self) -> str:
        return "\n"

    def header(self, relation: Relation, workspace: Workspace) -> str:
        query = f"SELECT {self._text(relation)} FROM ({sql_of(relation.query)}) LIMIT 1"
        first = execute(workspace, query).fetchall() if self.has_header else []
        return first[0][0].removesuffix("\n") if first else ""

    def write(self, relation: Relation, path: str, workspace: Workspace) -> int:
        """DuckDB writes bytes one row at a time, so rows that are whole lines go as lines."""
        text = self._text(relation)
        line = f"CASE WHEN suffix({text}, chr(10)) THEN {text}[:-2] ELSE error({literal(_NO_LINE)}) END"
        try:
            return write_lines(relation, line, path, workspace)
        except QueryError as error:
            if _NO_LINE not in error.message:
                raise
        query = f"SELECT encode({text}) FROM ({sql_of(relation.query)})"
        options = "FORMAT blob, compression 'none', USE_TMP_FILE false"
        return int(execute(workspace, f"COPY ({query}) TO {literal(path)} ({options})").value())

    def _text(self, relation: Relation) -> str:
        values = (value for _, value in typed_values(relation.columns))
        texts = (sql_of(padded(value) if value.format.kind is Kind.TEXT else portable(value)) for value in values)
        return f"concat({', '.join(texts)})"
