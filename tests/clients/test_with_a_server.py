"""The command line and the client, when a network stands between them and the service."""

import json
import os
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest
from click.testing import CliRunner

from agentsrv.protocol import Status
from agentsrv_client import Client
from agentsrv_client.cli.root import agentsrv
from fexlang.errors import Code, FexError
from tests.projects import until
from tests.servers import GATE


@contextmanager
def network(server, *allowances):
    """A relay to the server. Its first connections are cut once they have passed on that many bytes of answers."""
    left, connections = list(allowances), []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            connections.append(self)
            allowed = left.pop(0) if left else 1 << 40
            with socket.create_connection(("127.0.0.1", server.port)) as far, suppress(ConnectionError):
                while allowed >= 0:
                    source = select.select([self.request, far], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    if source is far:
                        self.request.sendall(data[:allowed])
                        allowed -= len(data)
                    else:
                        far.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}", connections
        finally:
            relay.shutdown()


def invoke(server, *arguments, **environment):
    """In this process, which is quicker; not for `run`, which takes over the signals."""
    env = {"AGENTSRV_URL": server.url, "AGENTSRV_TOKEN": server.token} | environment
    return CliRunner().invoke(agentsrv, arguments, env=env, catch_exceptions=False)


def test_dropped_connections_neither_lose_a_run_nor_repeat_it(server):
    text = "-UNIX echo x >> ran\n-REPEAT next FOR &N FROM 1 TO 300\n-TYPE &N\n-next\n-QUIT FOCUS 7"
    with network(server, 0, 100, 1000, 0, 3000) as (url, connections):
        done = server.command("run", "--server", url, "-c", text)
    assert (done.returncode, done.stdout.split()) == (7, [str(number) for number in range(1, 301)])
    assert (server.read("ran"), len(connections)) == ("x\n", 6)


def test_a_dropped_result_goes_on_from_where_it_stopped(server):
    content = "N\n" + "".join(f"{number}\n" for number in range(100_000))
    server.write({"n.csv": content})
    run = server.client.run(text="TABLE FILE n\nPRINT N\nON TABLE PCHOLD AS n FORMAT CSV\nEND")
    with network(server, 300_000, 1000) as (url, connections), Client.connect(url, server.token) as client:
        assert b"".join(client.result(run.id, "n")).decode() == content
    assert len(connections) == 3


def test_an_event_that_may_have_arrived_is_not_sent_again(server):
    with network(server, 0) as (url, connections), Client.connect(url, server.token) as client:
        with pytest.raises(FexError, match="lost the connection"):
            client.raise_event("once")
        assert len(connections) == 1


def test_one_connection_serves_many_requests(server):
    with network(server) as (url, connections), Client.connect(url, server.token) as client:
        for _ in range(3):
            assert client.run(text="-TYPE a").output == ["a"]
            with pytest.raises(FexError):
                client.agent("nosuch")
    assert len(connections) == 1


def test_a_server_that_stays_away_gives_69_and_names_the_run(server):
    with network(server, 800, *[0] * 100) as (url, _):
        done = server.command("run", "--server", url, "--reconnect", "0.1", "-c", "-TYPE " + "x" * 900)
    assert done.returncode == 69
    assert f"agentsrv log {server.client.get('last').id} --follow" in done.stderr


def test_no_server_or_a_bad_token_gives_69(server, tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        away = invoke(server, "runs", AGENTSRV_URL=f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert (away.exit_code, "cannot reach" in away.stderr) == (69, True)
    assert invoke(server, "runs", AGENTSRV_TOKEN="wrong").exit_code == 69
    assert invoke(server, "runs", "--project", str(tmp_path), AGENTSRV_TOKEN="").exit_code == 69
    assert invoke(server, "runs", "--project", str(server.root), AGENTSRV_TOKEN="").exit_code == 0
    assert invoke(server, "runs", AGENTSRV_URL="127.0.0.1").exit_code == 2
    with pytest.raises(FexError) as caught:
        Client.connect(server.url, "two\nlines")
    assert caught.value.code == Code.TOKEN_REFUSED


def test_the_client_takes_a_token_as_its_file_holds_it_and_one_step_as_a_string(server):
    with Client.connect(server.url, f"{server.token}\n") as client:
        failed = client.run(text="PROCESS FLOW\nSTEP check FAIL 'no'\nEND")
        assert client.resume(failed.id, skip_steps="check").status == "succeeded"


def test_sigterm_cancels_the_run_on_the_server(server):
    command = server.spawn("run", "-c", GATE)
    until((server.root / "started").exists)
    command.terminate()
    command.communicate()
    assert (command.returncode, server.client.get("last").status) == (130, Status.CANCELLED)


def test_no_wait_prints_the_id_and_the_listings_show_the_run(server):
    server.write({"n.csv": "N\n1\n", "job.fex": GATE + "TABLE FILE n\nPRINT N\nON TABLE PCHOLD AS n FORMAT CSV\nEND"})
    run = server.command("run", "job", "--agent", "listed", "--no-wait").stdout.strip()
    assert server.command("run", "job", "--single-instance", "--no-wait").returncode == 75
    server.write({"go": ""})
    assert invoke(server, "log", run, "--follow").stdout == invoke(server, "results", run, "n").stdout == "N\n1\n"
    assert [each["id"] for each in json.loads(invoke(server, "runs", "--agent", "listed", "--json").stdout)] == [
        int(run)
    ]
    assert "listed" in invoke(server, "agents").stdout
    assert invoke(server, "agents", "drop", "listed").exit_code == 0
    assert invoke(server, "agents", "show", "listed").exit_code == 1


def test_no_wait_needs_a_server(project):
    assert project.command("run", "-c", "", "--no-wait").returncode == 2


def test_a_file_runs_by_name_only_if_the_server_has_the_same_one(server, new_project):
    server.write({"app/job.fex": "-TYPE the server's"})
    new_project.write({"app/job.fex": "-TYPE mine", "agentsrv.toml": '[mail]\nurl = "${NOT_SET_HERE}"'})
    assert server.command("run", os.path.join("app", "job.fex")).stdout == "the server's\n"
    assert server.client.get("last").procedure == "app/job"
    assert new_project.command("run", "app/job.fex", env=server.environment).stdout == "mine\n"


def test_a_local_command_does_not_pretend_to_ask_a_server(server):
    arguments = ["--project", str(server.root), "token", "list"]
    assert [invoke(server, *given, *arguments).exit_code for given in ([], ["--server", server.url])] == [0, 2]
    assert invoke(server, "--server", server.url, "runs", "-n", "1", AGENTSRV_URL="http://").exit_code == 0
