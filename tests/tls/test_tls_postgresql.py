"""TLS to PostgreSQL, for a connection and for the store."""

import os

import psycopg
import pytest

from tests.projects import until
from tests.tls.servers import KEY_PASSWORD, UNKNOWN_AUTHORITY, WRONG_NAME, postgresql_server

UNKNOWN = UNKNOWN_AUTHORITY.format("sslrootcert")
ASK = "SQL SQLPSTGR\nSELECT CASE WHEN ssl THEN 'encrypted' ELSE 'plain' END AS how FROM pg_stat_ssl\n"
ASK += "WHERE pid = pg_backend_pid();\nEND\n"
ASKING = ["sslmode=require", "sslmode=verify-full", "ssl=true", "ssl", "requiressl=1"]


@pytest.fixture(scope="module")
def port(certificates):
    with postgresql_server(certificates) as port:
        with psycopg.connect(f"postgresql://etl@127.0.0.1:{port}/postgres") as connection:
            connection.execute("CREATE ROLE certified LOGIN")
        yield port


@pytest.fixture(scope="module")
def plain_port():
    with postgresql_server() as port:
        yield port


def declaration(port, query, host="localhost", user="etl"):
    query = query.replace("&", "&|")
    return f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'postgresql://{user}@{host}:{port}/postgres?{query}'\n"


def outcome(project, *where, **options):
    """How the connection was made, or its error."""
    ran = project.run(declaration(*where, **options) + ASK)
    assert "FOC90099" not in ran.stderr, ran.stderr
    return ran.run.error.message if ran.run.error else ran.stdout.split()[-1]


@pytest.mark.parametrize("asking", [*ASKING, "application_name=x"])
def test_each_way_to_ask_checks_the_authority_and_the_name(project, port, asking):
    assert outcome(project, port, f"{asking}&sslrootcert=ca.pem") == "encrypted"
    assert WRONG_NAME in outcome(project, port, f"{asking}&sslrootcert=ca.pem", "127.0.0.1")
    assert UNKNOWN in outcome(project, port, f"{asking}&sslrootcert=other.pem")


@pytest.mark.parametrize("asking", ASKING)
def test_without_a_file_a_private_authority_is_unknown(project, port, asking):
    assert UNKNOWN in outcome(project, port, asking)


@pytest.mark.parametrize("asking", [*ASKING, "sslrootcert=ca.pem", "sslmode=no-verify"])
def test_there_is_no_falling_back_to_plain_text(project, plain_port, asking):
    assert "it offers no TLS, which sslmode" in outcome(project, plain_port, asking)


def test_a_url_that_does_not_ask_takes_what_the_server_has(project, port, plain_port):
    assert outcome(project, port, "", "127.0.0.1") == "encrypted"
    assert outcome(project, plain_port, "") == "plain"
    assert outcome(project, port, "sslmode=disable") == "plain"


def test_a_check_is_turned_off_only_by_name(project, port):
    assert outcome(project, port, "sslmode=no-verify&sslrootcert=other.pem", "127.0.0.1") == "encrypted"
    assert outcome(project, port, "sslmode=verify-ca&sslrootcert=ca.pem", "127.0.0.1") == "encrypted"
    assert UNKNOWN in outcome(project, port, "sslmode=verify-ca&sslrootcert=other.pem")


def test_a_client_shows_its_own_certificate(project, port):
    query = f"sslrootcert=ca.pem&sslcert=client.pem&sslkey=locked.key&sslpassword={KEY_PASSWORD}"
    assert outcome(project, port, query, user="certified") == "encrypted"
    assert "requires a valid client certificate" in outcome(project, port, "sslrootcert=ca.pem", user="certified")
    echoed = project.run("-SET &ECHO = ALL;\n" + declaration(port, query))
    assert "sslpassword=****" in echoed.stdout + echoed.stderr


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("sslrootcert=none.pem", "none.pem: no such file or directory"),
        ("sslrootcert=junk.pem", "junk.pem: it holds no certificate in PEM form"),
        ("sslrootcert=.", "it is not an ordinary file"),
        ("sslmode=require&sslcert=none.pem", "sslcert: cannot use"),
        ("sslmode=verify_full", "sslmode takes one of"),
        ("sslmode=require&sslmode=disable", "sslmode is given twice"),
        ("sslmode=verify-ca", "sslmode=verify-ca needs sslrootcert"),
        ("ssl=true&sslmode=prefer", "ssl=true contradicts sslmode=prefer"),
        ("ssl=perhaps", "ssl takes true or false"),
        ("ssl_ca=ca.pem", 'invalid connection option "ssl_ca"'),
    ],
)
def test_a_faulty_setting_is_named(project, port, query, words):
    assert words in outcome(project, port, query)


def test_the_parameters_hold_when_the_database_is_named_apart(project, port):
    server = f"jdbc:postgresql://127.0.0.1:{port}?sslrootcert=ca.pem"
    ran = project.run(f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw '{server}'/etl,pw;postgres\n{ASK}")
    assert WRONG_NAME in ran.run.error.message


def test_the_environment_can_ask_and_name_the_authorities(new_project, certificates, port):
    lines = [declaration(port, "", host) + ASK for host in ("localhost", "127.0.0.1")]
    system = {"PGSSLMODE": "require", "SSL_CERT_FILE": str(certificates.folder / "ca.pem")}
    new_project.write({"good.fex": lines[0], "wrong.fex": lines[1], "main.fex": "EX good\nEX wrong\n"})
    done = new_project.command("run", "main.fex", env=os.environ | system)
    assert "encrypted" in done.stdout and WRONG_NAME in done.stderr, done.stderr


def test_a_cancel_stops_a_statement_over_tls(project, port):
    slow = declaration(port, "sslrootcert=ca.pem") + "SQL SQLPSTGR\nSELECT pg_sleep(600);\nEND\n"
    run, working = (
        project.client.run(text=slow, wait=False),
        "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    )
    with psycopg.connect(f"postgresql://etl@127.0.0.1:{port}/postgres", autocommit=True) as connection:
        until(lambda: connection.execute(working).rowcount)
        project.client.cancel(run.id)
        until(lambda: not connection.execute(working).rowcount)


def store_at(project, certificates, address, query):
    certificates.copy_to(project.root)
    project.write({"agentsrv.toml": f'[store]\nurl = "postgresql://etl@{address}/postgres?{query}"\n'})


def test_the_store_works_over_tls(new_project, certificates, port):
    store_at(
        new_project, certificates, f"localhost:{port}", "sslmode=require&sslrootcert=ca.pem&application_name=store"
    )
    assert new_project.run("-TYPE stored").lines == ["stored"]
    with psycopg.connect(f"postgresql://etl@127.0.0.1:{port}/postgres") as connection:
        sessions = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'store'"
        assert connection.execute(f"SELECT DISTINCT ssl FROM {sessions}").fetchall() == [(True,)]


@pytest.mark.parametrize(
    ("host", "query", "words"),
    [
        ("127.0.0.1", "sslmode=require&sslrootcert=ca.pem", WRONG_NAME),
        ("localhost", "sslmode=require&sslrootcert=other.pem", UNKNOWN),
        ("localhost", "sslrootcert=none.pem", "store.url: sslrootcert: cannot use"),
    ],
)
def test_a_store_that_is_not_trusted_stops_the_command(new_project, certificates, port, host, query, words):
    store_at(new_project, certificates, f"{host}:{port}", query)
    done = new_project.command("runs")
    assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert "store.url" in done.stderr
