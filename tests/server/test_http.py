"""What the server says to any HTTP client."""

import asyncio
import json
import socket
from urllib.parse import quote, urlencode

import pytest
from aiohttp.test_utils import RawTestServer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from agentsrv import api
from agentsrv.routes import PATH_FIELD, ROUTES
from agentsrv.server import decoding
from tests.projects import until
from tests.servers import GATE

JSON = {"Content-Type": "application/json"}


def next_event(response):
    fields = {}
    while (line := response.readline().decode()) != "\n" or not fields:
        assert line, "the stream ended"
        name, _, value = line.rstrip("\n").partition(": ")
        if value:
            fields[name] = value
    return fields | {"data": json.loads(fields["data"])}


def test_every_request_has_a_route():
    kinds = [kind for kind in vars(api).values() if isinstance(kind, type) and issubclass(kind, api.Request)]
    assert set(kinds) - set(ROUTES) == {api.Request, api.StartRun}


def test_the_status_tells_how_a_waited_run_ended(server):
    server.write({"gate.fex": GATE})
    accepted = server.http("POST", "/api/runs", {"procedure": "gate"})
    assert (accepted.status, accepted.json["ended"]) == (202, None)
    refused = server.http("POST", "/api/runs?wait=1", {"procedure": "gate", "single_instance": True})
    assert (refused.status, refused.json["status"]) == (409, "refused")
    location = accepted.headers["Location"]
    assert server.http("POST", f"{location}/cancel").status == 200
    assert [server.http("GET", location + query).status for query in ("", "?wait=true")] == [200, 422]
    server.write({"go": ""})
    assert server.http("POST", f"{location}/resume", {"wait": True}).status == 200


def test_a_plain_body_is_the_text_and_takes_options_from_the_query(server):
    answer = server.http("POST", "/api/runs?wait=true&agent=7&timeout=30&parameters[WHO]=Zo%C3%AB", "-TYPE é &WHO")
    assert (answer.json["agent"], answer.json["output"]) == ("7", ["é Zoë"])


def test_a_client_that_goes_away_leaves_its_run_going(server):
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"POST /api/runs?wait=1 HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {server.token}\r\n"
        connection.sendall(f"{head}Content-Type: text/plain\r\nContent-Length: {len(GATE)}\r\n\r\n{GATE}".encode())
        until((server.root / "started").exists)
    server.write({"go": ""})
    assert server.http("GET", "/api/runs/last?wait=1").json["status"] == "succeeded"


@pytest.mark.parametrize(
    ("request_line", "body", "headers", "status", "words"),
    [
        ("POST /api/runs", b'{"text": ', JSON, 400, "not a JSON object"),
        ("POST /api/runs", b"[]", JSON, 400, "not a JSON object"),
        ("POST /api/runs", b'{"text":' + b"[" * 100_000, JSON, 400, "not a JSON object"),
        ("POST /api/runs", b'{"text": "\\ud800"}', JSON, 400, "not a JSON object"),
        ("POST /api/runs", b'{"text": "\xff"}', JSON, 400, "UTF-8"),
        ("POST /api/runs", b"\xff", {"Content-Type": "text/plain"}, 400, "UTF-8"),
        ("POST /api/runs", b"x", {"Content-Type": "text/plain; charset=latin-1"}, 415, "UTF-8"),
        ("POST /api/runs", b"a=1", {"Content-Type": "application/x-www-form-urlencoded"}, 415, "application/json"),
        ("POST /api/runs", b"{}", JSON | {"Content-Encoding": "gzip"}, 415, "compressed"),
        ("POST /api/runs", b"", JSON | {"Content-Length": "999999999999"}, 413, "larger than the limit"),
        ("POST /api/runs", b"", {"Content-Length": "-1"}, 400, "not valid HTTP"),
        ("POST /api/runs", {"text": "", "timout": 2}, {}, 400, "did you mean timeout?"),
        ("POST /api/runs", {"text": "", "": 2}, {}, 400, "no field"),
        ("POST /api/runs", {"text": "", "parameters": {"A": None}}, {}, 400, "parameters"),
        ("POST /api/runs", {"text": ""}, {"Idempotency-Key": "k" * 300}, 400, "idempotency_key"),
        ("POST /api/runs", {"text": ""}, {"Idempotency-Key": "\xff"}, 400, "UTF-8"),
        ("POST /api/runs?wait=1", {"text": "", "wait": False}, {}, 400, "given twice"),
        ("POST /api/runs", {"procedure": "nosuch"}, {}, 404, "no procedure nosuch"),
        ("GET /api/runs?limit=0", None, {}, 400, "limit cannot be '0'"),
        ("GET /api/runs?status=bored", None, {}, 400, "status cannot be"),
        ("GET /api/runs?q=" + "x" * 10_000, None, {}, 400, "not valid HTTP"),
        ("GET /api/runs/" + "9" * 30, None, {}, 400, "run cannot be"),
        ("GET /api/runs/987654321/log?follow=1", None, {}, 404, "no run 987654321"),
        ("GET /api/runs/1/log?follow=1", None, {"Last-Event-ID": "x"}, 400, "after cannot be"),
        ("GET /api/nothing", None, {}, 404, "/openapi.json"),
        ("PATCH /api/runs", None, {}, 405, "GET, POST"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_its_cause(server, request_line, body, headers, status, words):
    answer = server.http(*request_line.split(), body, headers=headers)
    assert (answer.status, answer.headers["Content-Type"]) == (status, "application/json")
    assert words in answer.cause


async def test_a_body_that_stops_coming_is_refused(monkeypatch):
    monkeypatch.setattr(decoding, "_STALL_SECONDS", 0.01)

    async def decode(http):
        await decoding.Decoder(api.SubmitRun).decode(http)

    async with RawTestServer(decode) as listening:
        reader, writer = await asyncio.open_connection(listening.host, listening.port)
        writer.write(b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")
        assert b" 408 " in await reader.readline()
        writer.close()


def test_a_body_in_chunks_has_the_same_limit(server):
    answer = server.http("PUT", "/api/procedures/app/large", iter([b"-" * (1 << 20)] * 17))
    assert (answer.status, server.client.procedures()) == (413, [])


_TEXTS = st.text(max_size=8) | st.sampled_from(["last", "1", "-1", "a/b", "..", "\0", "null", "nan", "é" * 300, "%"])
_VALUES = st.recursive(
    _TEXTS | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXTS, inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(kind=st.sampled_from(list(ROUTES)), data=st.data())
def test_no_request_causes_a_server_error(server, kind, data):
    route = ROUTES[kind]
    path = PATH_FIELD.sub(lambda _: quote(data.draw(_TEXTS), safe=""), route.path)
    # Nothing drawn at random is run.
    names = [name for name in kind.__struct_fields__ if name not in ("text", "wait") and "{" + name not in route.path]
    fields = data.draw(st.dictionaries(st.sampled_from([*names, "other"]), _VALUES, max_size=3))
    if "text" in kind.__struct_fields__ and "procedure" not in fields:
        fields["text"] = ""
    if kind is api.ResumeRun:
        path = path.replace("/runs/", "/runs/99999")
    if route.has_body:
        answer = server.http(route.method, path, fields)
    else:
        answer = server.http(route.method, f"{path}?{urlencode(fields)}")
    assert answer.status < 400 or (answer.status < 500 and answer.cause)


def test_a_dropped_event_stream_is_picked_up_where_it_stopped(server):
    run = server.client.run(text=f"-TYPE one\n{GATE}-TYPE two\n-TYPE three\n", wait=False)
    path = f"/api/runs/{run.id}/log?follow=1"
    with server.open("GET", path) as stream:
        assert stream.headers["Content-Type"] == "text/event-stream"
        first = next_event(stream)
    with server.open("GET", path + "&after=0", headers={"Last-Event-ID": first["id"]}) as stream:
        server.write({"go": ""})
        *lines, end = [next_event(stream) for _ in range(3)]
        assert stream.read() == b""
    assert [event["data"]["text"] for event in (first, *lines)] == ["one", "two", "three"]
    assert (end["event"], end["data"]["status"]) == ("end", "succeeded")


def test_a_browser_would_run_no_result_as_a_page(server):
    server.write({"n.csv": "N\n1\n"})
    run = server.client.run(text="TABLE FILE n\nPRINT N\nON TABLE PCHOLD AS page FORMAT HTML\nEND")
    answer = server.http("GET", f"/api/runs/{run.id}/results/page")
    assert b"<table" in answer.body
    assert answer.headers["Content-Disposition"] == "attachment; filename*=UTF-8''page.html"
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in answer.headers["Content-Security-Policy"]


def test_a_procedure_is_fetched_as_it_was_put(server):
    assert server.http("PUT", "/api/procedures/app/job", "-TYPE é\n".encode()).status == 200
    assert server.http("GET", "/api/procedures/app/job").body.decode() == "-TYPE é\n"
    broken = server.http("PUT", "/api/procedures/app/job", "\n-SET &A = 2 * ;\n")
    assert (broken.status, broken.json["error"]["line"]) == (400, 2)
    assert [server.http("DELETE", "/api/procedures/app/job").status for _ in range(2)] == [204, 404]


def test_the_metrics_count_runs_and_requests(server):
    def figures():
        families = text_string_to_metric_families(server.http("GET", "/metrics").body.decode())
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    failures = ("agentsrv_runs_ended_total", "top", "timed_out")
    before = figures()[failures]
    server.client.run(text="PROCESS FLOW\nSTEP a WAIT 1 HOUR\nEND", timeout=0.05)
    waiting = server.client.run(text=GATE, wait=False)
    after = figures()
    server.client.cancel(waiting.id)
    assert after[failures] == before + 1
    assert after["agentsrv_runs", "running"] == 1
    assert after["agentsrv_http_requests_total", "SubmitRun", "422"] >= 1


def test_the_description_has_every_route_and_no_loose_reference(server):
    answer = server.http("GET", "/openapi.json")
    paths, schemas = answer.json["paths"], answer.json["components"]["schemas"]
    operations = {each.get("operationId"): each for methods in paths.values() for each in methods.values()}
    assert {kind.__name__ for kind in ROUTES} < set(operations)
    referred = {part.partition('"')[0] for part in answer.body.decode().split("#/components/schemas/")[1:]}
    assert referred == set(schemas)
    submit = operations["SubmitRun"]
    assert submit["requestBody"]["content"]["application/json"]["schema"]["properties"]["wait"]["type"] == "boolean"
    assert {"200", "202", "409", "422"} < set(submit["responses"])
