"""TLS to MariaDB."""

import os

import pymysql
import pytest

from tests.projects import until
from tests.tls.servers import KEY_PASSWORD, UNKNOWN_AUTHORITY, WRONG_NAME, mariadb_server

UNKNOWN = UNKNOWN_AUTHORITY.format("ssl_ca")
ASK = "SQL SQLMYSQL\nSELECT IF(variable_value = '', 'plain', 'encrypted') AS how\n"
ASK += "FROM information_schema.session_status WHERE variable_name = 'SSL_CIPHER';\nEND\n"
ASKING = [
    "ssl",
    "ssl=true",
    "ssl_verify_cert=true",
    "ssl_verify_identity=true",
    "ssl_check_hostname=true",
    "ssl_mode=REQUIRED",
    "ssl-mode=VERIFY_IDENTITY",
    "sslMode=verify-full",
    "sslmode=require",
    "useSSL=true",
    "requireSSL=true",
    "verifyServerCertificate=true",
    "ssl_cipher=HIGH",
    "ssl_cert=client.pem&ssl_key=client.key",
]


@pytest.fixture(scope="module")
def port(certificates):
    with mariadb_server(certificates) as port:
        yield port


@pytest.fixture(scope="module")
def plain_port():
    with mariadb_server() as port:
        yield port


def declaration(port, query, host="localhost", user="etl"):
    query = query.replace("&", "&|")
    return f"ENGINE SQLMYSQL SET CONNECTION_ATTRIBUTES dw 'mysql://{user}@{host}:{port}/information_schema?{query}'\n"


def outcome(project, *where, **options):
    """How the connection was made, or its error."""
    ran = project.run(declaration(*where, **options) + ASK)
    assert "FOC90099" not in ran.stderr, ran.stderr
    return ran.run.error.message if ran.run.error else ran.stdout.split()[-1]


@pytest.mark.parametrize("asking", [*ASKING, "charset=utf8mb4"])
def test_each_way_to_ask_checks_the_authority_and_the_name(project, port, asking):
    assert outcome(project, port, f"{asking}&ssl_ca=ca.pem") == "encrypted"
    assert WRONG_NAME in outcome(project, port, f"{asking}&ssl_ca=ca.pem", "127.0.0.1")
    assert UNKNOWN in outcome(project, port, f"{asking}&ssl_ca=other.pem")


@pytest.mark.parametrize("asking", ASKING)
def test_without_a_file_a_private_authority_is_unknown(project, port, asking):
    assert UNKNOWN in outcome(project, port, asking)


@pytest.mark.parametrize("asking", [*ASKING, "ssl_ca=ca.pem", "ssl_verify_cert=false"])
def test_there_is_no_falling_back_to_plain_text(project, plain_port, asking):
    assert "SSL is required" in outcome(project, plain_port, asking)


def test_a_url_that_does_not_ask_takes_what_the_server_has(project, port, plain_port):
    assert outcome(project, port, "", "127.0.0.1") == "encrypted"
    assert outcome(project, plain_port, "") == "plain"
    assert outcome(project, plain_port, "ssl_mode=PREFERRED") == "plain"


@pytest.mark.parametrize("query", ["ssl_disabled=true", "ssl=false", "ssl_mode=DISABLED", "useSSL=false&ssl_ca=ca.pem"])
def test_tls_can_be_turned_off(project, port, query):
    assert outcome(project, port, query) == "plain"


@pytest.mark.parametrize("query", ["ssl_verify_identity=false", "ssl_check_hostname=false", "ssl_mode=VERIFY_CA"])
def test_without_the_check_of_the_name_the_authority_is_still_checked(project, port, query):
    assert outcome(project, port, f"{query}&ssl_ca=ca.pem", "127.0.0.1") == "encrypted"
    assert UNKNOWN in outcome(project, port, f"{query}&ssl_ca=other.pem")
    assert f"{query} needs ssl_ca" in outcome(project, port, query)


def test_the_whole_check_is_turned_off_by_name(project, port):
    assert outcome(project, port, "ssl_verify_cert=false&ssl_ca=other.pem", "127.0.0.1") == "encrypted"


def test_an_option_file_can_ask(project, port):
    project.write({"my.cnf": "[client]\nssl\nssl-ca = ca.pem\n"})
    assert outcome(project, port, "read_default_file=my.cnf") == "encrypted"
    assert WRONG_NAME in outcome(project, port, "read_default_file=my.cnf", "127.0.0.1")


def test_a_client_shows_its_own_certificate(project, port):
    query = f"ssl_ca=ca.pem&ssl_cert=client.pem&ssl_key=locked.key&ssl_key_password={KEY_PASSWORD}"
    assert outcome(project, port, query, user="certified") == "encrypted"
    assert "Access denied" in outcome(project, port, "ssl_ca=ca.pem", user="certified")
    echoed = project.run("-SET &ECHO = ALL;\n" + declaration(port, query))
    assert "ssl_key_password=****" in echoed.stdout + echoed.stderr


def test_a_replaced_file_is_read_again(project, port):
    assert outcome(project, port, "ssl_ca=ca.pem") == "encrypted"
    (project.root / "other.pem").replace(project.root / "ca.pem")
    assert UNKNOWN in outcome(project, port, "ssl_ca=ca.pem")


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("ssl_ca=none.pem", "none.pem: no such file or directory"),
        ("ssl_ca=junk.pem", "junk.pem: it holds no certificate in PEM form"),
        ("ssl_capath=ca.pem", "it is not a folder"),
        ("ssl_key=client.key", "no certificate is given for this key"),
        ("ssl_cert=client.pem&ssl_key=locked.key", "that key's password"),
        ("ssl_cipher=nonsense", "none of the ciphers nonsense is known"),
        ("ssl_mode=strict", "ssl_mode takes DISABLED"),
        ("ssl_verify_identity=perhaps", "ssl_verify_identity takes true or false"),
        ("ssl_verify_identity=true&ssl_verify_cert=false", "contradicts"),
        ("ssl=true&ssl_disabled=true", "contradict each other"),
        ("ssl_ca=ca.pem&ssl_ca=other.pem", "ssl_ca is given twice"),
        ("tls=true", "tls is not supported"),
        ("trustServerCertificate=true", "trustServerCertificate is not supported"),
    ],
)
def test_a_faulty_setting_is_named(project, port, query, words):
    assert words in outcome(project, port, query)


def test_the_systems_authorities_are_trusted_unless_a_file_replaces_them(new_project, certificates, port):
    certificates.copy_to(new_project.root)
    main = declaration(port, "ssl=true") + ASK + declaration(port, "ssl_ca=other.pem") + ASK
    new_project.write({"main.fex": main})
    done = new_project.command("run", "main.fex", env=os.environ | {"SSL_CERT_FILE": f"{new_project.root}/ca.pem"})
    assert "encrypted" in done.stdout and UNKNOWN in done.stderr, done.stderr


def test_a_cancel_stops_a_statement_over_tls(project, port):
    # Unlike SLEEP, it does not end by itself when its client has gone.
    slow = declaration(port, "ssl_ca=ca.pem") + "SQL SQLMYSQL\nSELECT benchmark(1e12, md5('x'));\nEND\n"
    run = project.client.run(text=slow, wait=False)
    working = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT benchmark%'"
    with pymysql.connect(host="127.0.0.1", port=port, user="etl") as connection, connection.cursor() as cursor:
        until(lambda: cursor.execute(working))
        project.client.cancel(run.id)
        until(lambda: not cursor.execute(working))
