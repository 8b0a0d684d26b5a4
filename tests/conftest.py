import os
import signal

import pytest

from tests.byte_code import compile_packages
from tests.databases import _databases, database, mariadb, postgresql, sqlite, store_setting, store_url  # noqa: F401
from tests.locations import _file_servers, no_credentials, place_at, relay_to  # noqa: F401
from tests.projects import Project
from tests.servers import Server


def pytest_configure():
    compile_packages()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a clock or a process."""
    return os.cpu_count() + 1


@pytest.fixture(scope="session", autouse=True)
def _no_outside_server():
    """The developer's own settings must not point a test at their project or server."""
    for name in [name for name in os.environ if name.startswith("AGENTSRV_")]:
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _signals_are_heeded():
    """A shell's background job ignores Ctrl-C, and `nohup` a hang-up. So would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def _warm_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("warm"))
    yield project
    project.close()


@pytest.fixture
def project(_warm_project):
    """No files, but warm workers and a store that earlier tests have used."""
    _warm_project.empty()
    return _warm_project


@pytest.fixture
def new_project(tmp_path):
    """For a test that needs its own configuration or an empty history."""
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture(scope="session")
def _warm_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("served")).start()
    yield server
    server.close()
    assert "Traceback" not in server.log, server.log


@pytest.fixture
def server(_warm_server):
    """As `project`, behind a running server."""
    _warm_server.empty()
    return _warm_server


@pytest.fixture
def new_server(tmp_path):
    """Not started yet."""
    server = Server(tmp_path)
    yield server
    server.close()
