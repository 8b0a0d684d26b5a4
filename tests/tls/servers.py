"""Certificates, and servers on the loopback that show them.

A server's certificate is for `localhost`, so 127.0.0.1 is the wrong name for it. `ca.pem` is its authority, and
`other.pem` one that has signed nothing.
"""

import asyncio
import getpass
import os
import shutil
import signal
import ssl
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import trustme
from cryptography.hazmat.primitives import serialization

from tests.ports import free_port, is_listening
from tests.projects import until
from tests.services import unavailable

KEY_PASSWORD = "key-s3cret"
UNKNOWN_AUTHORITY = "; {} names a private authority's file"
WRONG_NAME = "the URL must name the host as the certificate does"


class Certificates:
    def __init__(self, folder):
        self.folder = folder
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        trustme.CA().cert_pem.write_to_path(folder / "other.pem")
        issued = {
            "server": authority.issue_cert("localhost"),
            "expired": authority.issue_cert("localhost", not_after=datetime(2020, 1, 1, tzinfo=UTC)),
            "client": authority.issue_cert("certified", common_name="certified"),
        }
        for name, each in issued.items():
            each.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
            each.private_key_pem.write_to_path(folder / f"{name}.key")
        key = serialization.load_pem_private_key(issued["client"].private_key_pem.bytes(), None)
        encryption = serialization.BestAvailableEncryption(KEY_PASSWORD.encode())
        locked = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        (folder / "locked.key").write_bytes(locked)
        for path in folder.glob("*.key"):
            path.chmod(0o600)  # PostgreSQL and libpq insist
        (folder / "junk.pem").write_text("not a certificate\n")

    def copy_to(self, folder):
        for path in self.folder.iterdir():
            shutil.copy(path, folder)

    def server_context(self, name="server"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        return context


@contextmanager
def readable_folder():
    """Unlike pytest's own, it can be handed to another user."""
    with tempfile.TemporaryDirectory(prefix="agentsrv-tls-") as folder:
        yield Path(folder)


def _program(name):
    """Debian keeps servers outside a user's PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or unavailable(f"no {name} is installed")


@contextmanager
def _running(command, folder, is_ready, stop=signal.SIGKILL, **options):
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output, **options)
    try:
        until(lambda: process.poll() is not None or is_ready(log.read_text()))
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.send_signal(stop)
        process.wait()


@contextmanager
def postgresql_server(certificates=None):
    """Gives its port. It takes `etl` with or without TLS, and `certified` only with a client's certificate."""
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    initdb, postgres, port = _program("initdb"), _program("postgres"), free_port()
    settings = {"port": port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": "off"}
    with readable_folder() as folder:
        rules = "host all etl 127.0.0.1/32 trust\n"
        if certificates:
            certificates.copy_to(folder)
            rules += "hostssl all certified 127.0.0.1/32 cert\n"
            files = {"ssl_cert_file": "server.pem", "ssl_key_file": "server.key", "ssl_ca_file": "ca.pem"}
            settings |= {"ssl": "on"} | {name: folder / file for name, file in files.items()}
        if user:
            for path in [folder, *folder.iterdir()]:
                shutil.chown(path, user)
        create = [initdb, "-D", "data", "-U", "etl", "-E", "UTF8", "--locale=C", "--no-sync"]
        subprocess.run(create, cwd=folder, user=user, check=True, capture_output=True)
        (folder / "data/pg_hba.conf").write_text(rules)
        command = [postgres, "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]
        with _running(command, folder, lambda log: "ready to accept" in log, signal.SIGQUIT, user=user):
            yield port


@contextmanager
def mariadb_server(certificates=None):
    """Gives its port. It takes `etl` with or without TLS, and `certified` only with a client's certificate."""
    install, mariadbd, port = _program("mariadb-install-db"), _program("mariadbd"), free_port()
    with readable_folder() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        common += ["--innodb-buffer-pool-size=16M", "--skip-name-resolve", f"--user={getpass.getuser()}"]
        options = [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        if certificates:
            subprocess.run([install, *common, "--skip-test-db"], check=True, capture_output=True)
            (folder / "users.sql").write_text("CREATE USER etl;\nCREATE USER certified REQUIRE X509;\n")
            files = {"ssl-cert": "server.pem", "ssl-key": "server.key", "ssl-ca": "ca.pem"}
            options += [f"--{name}={certificates.folder / file}" for name, file in files.items()]
            options += [f"--init-file={folder}/users.sql"]
        else:
            (folder / "data").mkdir()
            options += ["--skip-ssl", "--skip-grant-tables"]
        with _running([mariadbd, *common, *options], folder, lambda log: "ready for connections" in log):
            yield port


@contextmanager
def redis_server(certificates, clients_certified="no"):
    """Gives its port, on which it speaks only TLS."""
    port = free_port()
    command = [_program("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--tls-port", str(port), "--save", ""]
    command += ["--tls-auth-clients", clients_certified]
    for option, file in {"cert": "server.pem", "key": "server.key", "ca-cert": "ca.pem"}.items():
        command += [f"--tls-{option}-file", certificates.folder / file]
    with readable_folder() as folder, _running(command, folder, lambda _: is_listening(port)):
        yield port


@contextmanager
def tls_front(context, backend, port=None):
    """Gives the port of a server that ends TLS and passes the bytes on to `backend`, a host and a port."""
    port, started, stop = port or free_port(), threading.Event(), threading.Event()

    async def pass_on(reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
        finally:
            writer.transport.abort()

    async def serve_client(reader, writer):
        with suppress(asyncio.CancelledError):
            backend_reader, backend_writer = await asyncio.open_connection(*backend)
            await asyncio.gather(pass_on(reader, backend_writer), pass_on(backend_reader, writer))

    async def serve():
        server = await asyncio.start_server(serve_client, "127.0.0.1", port, ssl=context)
        started.set()
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
    thread.start()
    assert started.wait(60)
    try:
        yield port
    finally:
        stop.set()
        thread.join()
