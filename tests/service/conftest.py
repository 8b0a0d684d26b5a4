import pytest

from tests.databases import scratch_store
from tests.projects import Project


class _OnPostgreSQL(Project):
    def __init__(self, root, url):
        super().__init__(root)
        self._configuration = f'[store]\nurl = "{url}"\n'

    def empty(self):
        super().empty()
        self.write({"agentsrv.toml": self._configuration})


@pytest.fixture(scope="session")
def _warm_on_postgresql(tmp_path_factory):
    with scratch_store() as url:
        project = _OnPostgreSQL(tmp_path_factory.mktemp("stored"), url)
        yield project
        project.close()


@pytest.fixture(params=["_warm_project", "_warm_server", "_warm_on_postgresql"], ids=["local", "http", "postgresql"])
def either(request):
    """A project with no files, asked in this process, over HTTP, and with its store on PostgreSQL."""
    project = request.getfixturevalue(request.param)
    project.empty()
    return project
