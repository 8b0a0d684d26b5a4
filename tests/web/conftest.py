import shutil

import pytest

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.routes import ROLES
from tests.services import unavailable
from tests.web.browsers import chromium


@pytest.fixture(scope="module")
def tokens(_warm_server):
    known = Tokens(Project.open(_warm_server.root))
    yield {role: known.create(f"web-{role}", role) for role in ROLES}
    for role in ROLES:
        known.revoke(f"web-{role}")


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
    with browser.new_context(viewport={"width": 1200, "height": 800}, timezone_id="Asia/Tokyo") as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
        assert not faults
