"""Every route of the server's own router, against every role, by header and by cookie."""

import asyncio
import re

import pytest

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.routes import ROLES
from agentsrv.server.application import make_application
from agentsrv.service.service import Service
from agentsrv.supervisor.launcher import Launcher

# Written out, so that a slip in a table of routes shows. Any other route needs a viewer to read, an operator to change.
OPEN = {"Health", "web.sign_in_page", "web.sign_in", "web.sign_out", "web.asset"}
ADMINS = {"DropAgent", "ListTerms", "PreviewHold", "PutProcedure", "DeleteProcedure", "web.hold"}
OWN = {"Sec-Fetch-Site": "same-origin"}


async def routes_in(folder):
    service = await Service.open(Launcher(Project.open(folder)))
    try:
        return [(each.name, each.method, each.resource.canonical) for each in make_application(service).router.routes()]
    finally:
        await service.close()


@pytest.fixture
def callers(server):
    """The headers of each role's token and of its session, after those of a token that has been revoked."""
    known, found = Tokens(Project.open(server.root)), []
    for name, role in [("revoked", "admin"), *zip(ROLES, ROLES, strict=True)]:
        token = known.create(f"any-{name}", role)
        signed_in = server.http("POST", "/sign-in", f"token={token}", token="", headers=OWN)
        found.append([{"Authorization": f"Bearer {token}"}, {"Cookie": signed_in.headers["Set-Cookie"].split(";")[0]}])
    known.revoke("any-revoked")
    yield found
    for role in ROLES:
        known.revoke(f"any-{role}")


def test_every_route_against_every_role(server, callers, tmp_path):
    routes = asyncio.run(routes_in(tmp_path))
    assert {name for name, _, _ in routes} > OPEN | ADMINS
    for name, method, pattern in routes:
        path = re.sub(r"\{\w+\}", "987654321", pattern.replace("{deed}", "pause"))

        def ask(headers, method=method, path=path):
            return server.http(method, path, token="", headers=headers)

        if name in OPEN:
            assert ask(OWN).status == {"web.sign_in": 401, "web.sign_out": 303, "web.asset": 404}.get(name, 200), name
            continue
        changes = method not in ("GET", "HEAD")
        needed = 2 if name in ADMINS else int(changes)
        for way, forged in enumerate([{"Authorization": "Bearer wrong"}, {"Cookie": callers[0][1]["Cookie"] + "x"}]):
            answers = [ask(OWN | headers) for headers in ({}, forged, *(each[way] for each in callers))]
            statuses = [answer.status for answer in answers]
            assert statuses[: 3 + needed] == [401] * 3 + [403] * needed, (name, way)
            assert set(statuses[3 + needed :]) <= {200, 204, 400, 404}, (name, way)
            for answer in answers if name.startswith("web.") else ():
                policy = answer.headers["Content-Security-Policy"]
                assert ("default-src 'none'" in policy, "frame-ancestors 'none'" in policy) == (True, True), name
                assert ("unsafe" in policy, answer.headers.get_content_type()) == (False, "text/html"), name
        if changes:
            assert ask(callers[-1][1] | {"Sec-Fetch-Site": "cross-site"}).status == 403, name
    print(f"\n{len(routes)} routes")
