import shutil
from contextlib import contextmanager

import pytest

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.routes import ROLES
from agentsrv_client import Client
from tests.clusters import BROKERS, cluster_in
from tests.databases import scratch_store
from tests.servers import Server
from tests.services import unavailable
from tests.tls.servers import Certificates
from tests.web.browsers import chromium


@pytest.fixture(scope="module")
def tokens(_warm_server):
    known = Tokens(Project.open(_warm_server.root))
    yield {role: known.create(f"web-{role}", role) for role in ROLES}
    for role in ROLES:
        known.revoke(f"web-{role}")


class _Site(Server):
    """A server that keeps its configuration when it is emptied."""

    configuration = ""

    def empty(self):
        super().empty()
        self.write({"agentsrv.toml": self.configuration})


@contextmanager
def _serving(site):
    try:
        site.empty()
        yield site.start()
    finally:
        site.close()
    assert "Traceback" not in site.log, site.log


@pytest.fixture(scope="session")
def _on_postgresql(tmp_path_factory):
    site = _Site(tmp_path_factory.mktemp("stored"))
    with scratch_store() as url:
        site.configuration = f'[store]\nurl = "{url}"\n'
        with _serving(site):
            yield site


@pytest.fixture(scope="session")
def _cluster_behind_tls(tmp_path_factory):
    """Its server does no run itself: the workers do. Only `south` serves the queue `far`."""
    site, certificates = _Site(tmp_path_factory.mktemp("cluster")), Certificates(tmp_path_factory.mktemp("tls")).folder
    with cluster_in(site.root, BROKERS["redis"]) as cluster:
        cluster.configure(
            more=f'[server]\ncertificate = "{certificates}/server.pem"\nkey = "{certificates}/server.key"\n'
        )
        site.configuration = site.read("agentsrv.toml")
        with _serving(site):
            for worker in [cluster.start("north", slots=3), cluster.start("south", "far")]:
                worker.ready()
            site.url = f"https://localhost:{site.port}"
            site._client = Client.connect(site.url, site.token, ca_file=f"{certificates}/ca.pem")
            yield site


@pytest.fixture(
    params=["_warm_server", "_on_postgresql", "_cluster_behind_tls"], ids=["sqlite", "postgresql", "cluster"]
)
def site(request):
    """A running server with no files."""
    server = request.getfixturevalue(request.param)
    server.empty()
    return server


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright runs, no asynchronous test can."""
    if not shutil.which("chromium"):
        unavailable("needs chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """The test fails if a script does, or if the content security policy has to stop anything."""
    with browser.new_context(
        viewport={"width": 1200, "height": 800}, timezone_id="Asia/Tokyo", ignore_https_errors=True
    ) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
        assert not faults
