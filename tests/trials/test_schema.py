"""Schemathesis against the OpenAPI description that a real server gives."""

from collections import Counter
from urllib.parse import urlsplit

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from agentsrv.routes import PATH_FIELD, ROUTES
from tests.servers import Server
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak
EXAMPLES = 50 if SOAK else 4
OPERATIONS = [(route.method, PATH_FIELD.sub(r"{\1}", route.path)) for route in ROUTES.values()]
OPERATIONS += [("GET", path) for path in ("/healthz", "/metrics", "/openapi.json")]
JOB = """WORK TABLE rows
A
1
END
TABLE FILE rows PRINT A ON TABLE PCHOLD AS job FORMAT CSV
END
PROCESS FLOW SCHEDULE '0 0 29 2 *'
  STEP one RUN child
  STEP two FAIL 'on purpose' AFTER one
END
"""
FILES = {"procedures/job.fex": JOB, "procedures/child.fex": "-TYPE child\n"}


class OwnServerOnly(requests.Session):
    def __init__(self, server):
        super().__init__()
        self.trust_env = False  # no proxy
        self._address = urlsplit(server.url).netloc

    def send(self, request, **options):
        assert urlsplit(request.url).netloc == self._address
        return super().send(request, **options | {"allow_redirects": False})


def harmless(case):
    """Whatever the server could run of a generated request is a comment, and it never waits long."""
    if isinstance(case.body, dict):
        case.body = {name: _comment(value) if name == "text" else value for name, value in case.body.items()}
    elif case.media_type == "text/plain":
        case.body = _comment(str(case.body))
    elif case.method.upper() == "PUT":
        case.media_type = "application/json"
    if isinstance(case.query, dict):
        case.query.pop("text" if case.method.upper() != "GET" else "wait", None)
    return case


def _comment(text):
    return "-* " + text.encode("unicode_escape").decode() if isinstance(text, str) else text


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("described"))
    server.write(FILES)
    try:
        server.start()
        with OwnServerOnly(server) as session:
            run = server.client.run("job", agent="job").id
            statuses, description = Counter(), server.http("GET", "/openapi.json").json
            del description["security"]  # or many a request would test only a missing token
            yield server, session, schemathesis.openapi.from_dict(description), run, statuses
    finally:
        server.close()
    assert "Traceback" not in server.log, server.log
    print(f"\n{statuses.total():,} requests to {len(OPERATIONS)} operations: {dict(sorted(statuses.items()))}")


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_the_server_answers_as_it_is_described(served, method, path):
    server, session, schema, run, statuses = served
    operation = schema[path][method]
    has_inputs = any(True for _ in operation.iter_parameters()) or operation.body
    modes = [GenerationMode.POSITIVE, GenerationMode.NEGATIVE] if has_inputs else [GenerationMode.POSITIVE]
    wanted = [checks.not_a_server_error, checks.status_code_conformance, checks.content_type_conformance]
    wanted += [checks.response_schema_conformance]

    @settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=EXAMPLES,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), st.booleans())
    def send(case, guessing):
        if not guessing:  # random names would find nothing
            server.write(FILES)
            case.path_parameters = {name: run if name == "run" else "job" for name in case.path_parameters or ()}
        authorisation = {"Authorization": f"Bearer {server.token}"}
        response = harmless(case).call(base_url=server.url, session=session, headers=authorisation, timeout=120)
        statuses[response.status_code] += 1
        case.validate_response(response, checks=wanted)

    send()
