import pytest

from tests.tls.servers import Certificates, readable_folder


@pytest.fixture(scope="session")
def certificates():
    with readable_folder() as folder:
        yield Certificates(folder)


@pytest.fixture
def project(project, certificates):
    """It holds the certificates, so that a URL can name them by relative paths."""
    certificates.copy_to(project.root)
    return project
