"""The POST step, against a real web server."""

import ssl

import pytest
import trustme

from tests.ports import free_port
from tests.projects import Project
from tests.receivers import Receiver


@pytest.fixture(scope="module")
def _site(tmp_path_factory):
    project, authority = Project(tmp_path_factory.mktemp("posting")), trustme.CA()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(project.root / "ca.pem")
    with Receiver() as receiver, Receiver(context) as secured:
        locations = f"""[locations]
            hook = {{ url = "http://{receiver.address}/api?v=1", headers = {{ Authorization = "Bearer t0ps3cret" }} }}
            down = "http://127.0.0.1:{free_port()}/"
            trusted = {{ url = "https://{secured.address}/", ca_file = "ca.pem" }}
            untrusted = "https://{secured.address}/"
            """
        project.write({"agentsrv.toml": locations})
        yield project, receiver, secured
        project.close()


@pytest.fixture
def receiver(_site):
    receiver = _site[1]
    receiver.status, receiver.answer, receiver.location, receiver.tries = 200, b"", None, []
    return receiver


@pytest.fixture
def post(_site, receiver):
    def post(step, **parameters):
        return _site[0].run(f"PROCESS FLOW\nSTEP s POST {step}\nSTEP t TYPE &&S_OUTPUT AFTER s\nEND", parameters)

    return post


def test_values_stay_values_and_the_answer_is_the_output(post, receiver):
    receiver.answer, text = '{"id": "é"}\n'.encode(), 'say "no", \\ é\n", "admin": true'
    ran = post("'hook:to/&P' WITH Text = &T, code = &C, n = 12, half = &C / 2, less = -3", T=text, C="007", P="a?b=1")
    (posted,) = receiver.tries
    assert posted.json == {"Text": text, "code": "007", "n": 12, "half": 3.5, "less": -3}
    assert posted.path == "/api/to/a%3Fb%3D1?v=1"
    assert (posted.headers["Authorization"], posted.headers["Content-Type"]) == ("Bearer t0ps3cret", "application/json")
    assert ran.lines == ['{"id": "é"}']


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (400, "answers 400 Bad Request: no ****"),
        (503, "answers 503"),
        (302, "follows no redirect"),
        (307, "follows no redirect"),
        (None, "may or may not have taken effect"),
    ],
)
def test_a_failure_fails_the_step_and_is_not_repeated(post, receiver, status, said):
    receiver.status, receiver.answer, receiver.location = status, b"no t0ps3cret", "/elsewhere"
    ran = post("'hook:chat'")
    assert ran.run.status == "failed" and said in ran.run.error.message
    assert [each.json for each in receiver.tries] == [{}]


def test_only_a_retry_sends_it_again(post, receiver):
    receiver.status = 500
    assert post("'hook:chat' RETRY 1").run.status == "failed" and len(receiver.tries) == 2


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("'down:x'", "refuses the connection"),
        ("'untrusted:x'", "certificate is not trusted"),
        ("'out/x'", "needs a path at an HTTP location"),
        ("&P", "may not choose the location"),
    ],
)
def test_what_is_not_sent_says_why(post, receiver, path, said):
    message = post(path, P="hook:chat").run.error.message
    assert said in message and "taken effect" not in message and not receiver.tries


def test_a_private_authority_is_trusted(post, _site):
    assert post("'trusted:x' WITH a = 'b'").run.status == "succeeded"
    assert [each.json for each in _site[2].taken] == [{"a": "b"}]


def test_a_key_may_not_come_twice(post, receiver):
    assert "twice" in post("'hook:x' WITH a = 1, a = 2").run.error.message and not receiver.tries
