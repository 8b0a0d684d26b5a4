import pytest
from click.testing import CliRunner

from agentsrv.documents.catalog import Catalog
from agentsrv.project.folder import Project as Folder
from agentsrv_client.cli.root import agentsrv
from tests.projects import Project


@pytest.fixture
def document(tmp_path):
    def opened(text, others=None):
        Project(tmp_path).write({"job.fex": text} | (others or {}))
        return Catalog(Folder.open(tmp_path), None).named("job")

    return opened


@pytest.fixture
def command(tmp_path, monkeypatch):
    def invoke(files, *arguments):
        Project(tmp_path).write(files)
        monkeypatch.chdir(tmp_path)
        return CliRunner().invoke(agentsrv, arguments, catch_exceptions=False)

    return invoke
