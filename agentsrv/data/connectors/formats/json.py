"""JSON: an object for each record, on lines of their own or in one list."""

from agentsrv.data.connectors.base import Choices, FileFormat, InputFile, Source
from agentsrv.data.connectors.text.described import encoding_of, text_source
from agentsrv.data.connectors.text.json_records import Json
from agentsrv.data.connectors.text.undescribed import described_source
from agentsrv.data.core.workspace import Workspace
from fexlang.synonyms.model import Synonym


class JsonFormat(FileFormat):
    def __init__(self, suffix: str, *, whole: bool) -> None:
        """A `whole` file is one document."""
        self._suffix, self._whole = suffix, whole

    def read(self, synonym: Synonym, file: InputFile, workspace: Workspace) -> Source:
        keys = tuple(field.alias or field.name for field in synonym.segments[0].fields)
        return text_source(synonym, file, Json(keys, self._whole, encoding_of(synonym.codepage)), workspace)

    def describe(self, file: InputFile, choices: Choices, workspace: Workspace) -> Source:
        layout = Json((), self._whole, choices.encoding)
        return described_source(file, self._suffix, layout, choices.encoding, workspace)


JSON = JsonFormat("JSON", whole=True)
JSON_LINES = JsonFormat("JSONL", whole=False)
