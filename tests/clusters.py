"""A project with real `agentsrv worker` processes, a store on PostgreSQL and a broker."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import redis
import sqlalchemy

from agentsrv.cluster.broker import Address, Broker
from tests.databases import scratch_store
from tests.ports import free_port, is_listening
from tests.projects import AGENTSRV, Project, until
from tests.services import unavailable

BROKERS = {
    "redis": os.environ.get("TEST_REDIS_URL", "redis://127.0.0.1:6379/0"),
    "rabbitmq": os.environ.get("TEST_RABBITMQ_URL", "amqp://guest:guest@127.0.0.1:5672//"),
}
MEET = "-UNIX touch met.$WORKER; until test -e met.a -a -e met.b; do sleep 0.02; done\n"
"""A procedure's line that waits until both workers have run it."""


def gate(name):
    """A procedure's line that leaves its shell's id in `NAME.reached`, and waits for the file NAME."""
    return f"-UNIX echo $$ > .id.$$; mv .id.$$ {name}.reached; until test -e {name}; do sleep 0.02; done\n"


def flow(*steps):
    return "".join(["PROCESS FLOW\n", *(f"STEP {step}\n" for step in steps), "END\n"])


class Worker:
    def __init__(self, cluster, name, queues, slots, env):
        self.name = name
        self._log = cluster.root / ".agentsrv" / f"{name}.log"
        command = [AGENTSRV, "worker", "--name", name, "--queues", queues, "--slots", str(slots)]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, cwd=cluster.root, stderr=log, env=os.environ | {"WORKER": name} | env
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def has_exited(self):
        return self.process.poll() is not None

    def ready(self):
        until(lambda: "takes runs" in self.log or self.has_exited)
        assert not self.has_exited, self.log
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        self.process.send_signal(signal.SIGTERM)

    def close(self):
        self.interrupt()
        self.process.wait(60)


class Cluster(Project):
    """Its client only submits. Each worker has its name in the environment variable WORKER."""

    def __init__(self, root, store, broker):
        super().__init__(root)
        self.label = f"cluster-{os.urandom(4).hex()}"
        """What PostgreSQL calls its connections."""
        self.store, self.broker = f"{store}&application_name={self.label}", broker
        self.workers = {}
        self.queues = {"default"}
        self._direct = sqlalchemy.create_engine(store, isolation_level="AUTOCOMMIT")
        (root / ".agentsrv").mkdir(parents=True)
        self.configure()

    def configure(self, store=None, more="", *, ca_file=""):
        cluster = f'[cluster]\nbroker = "{self.broker}"\nca_file = "{ca_file}"\n[limits]\nchild_depth = 6\n'
        self.write({"agentsrv.toml": f'[store]\nurl = "{store or self.store}"\n{more}{cluster}'})

    def start(self, name, queues="default", slots=1, *, env=None):
        """It is not `ready` yet."""
        self.queues.update(queues.split(","))
        self.workers[name] = Worker(self, name, queues, slots, env or {})
        return self.workers[name]

    def submit(self, main, **options):
        self.write({"main.fex": main})
        return self.client.run("main.fex", wait=False, **options)

    def ended(self, run):
        until(lambda: self.client.get(run.id).status.ended)
        return self.printed(self.client.get(run.id))

    def children(self, run):
        return list(self.client.runs(parent=run.id))[::-1]

    def has(self, name):
        return (self.root / name).exists()

    def sql(self, statement):
        with self._direct.connect() as connection:
            result = connection.exec_driver_sql(statement)
            return result.all() if result.returns_rows else None

    @property
    def key(self):
        return self.sql("SELECT key FROM cluster")[0][0]

    @property
    def on_broker(self):
        return Broker(Address(self.broker), self.key)

    def messages(self, queue):
        with self.on_broker.application().connection_for_read() as connection:
            return self.on_broker.queue(queue)(connection.default_channel).queue_declare().message_count

    def empty(self):
        super().empty()
        self.configure()

    def close(self):
        super().close()
        for worker in self.workers.values():
            worker.interrupt()
        for worker in self.workers.values():
            worker.process.wait(60)
        with suppress(Exception), self.on_broker.application().connection_for_write() as connection:
            for name in self.queues:
                self.on_broker.queue(name)(connection.default_channel).delete()
        with suppress(Exception), redis.Redis.from_url(self.broker) as server:
            server.delete(*server.scan_iter(f"agentsrv.{self.key}.*"))
        self._direct.dispose()


@contextmanager
def cluster_in(folder, broker):
    address = urlsplit(broker)
    if not is_listening(address.port, address.hostname):
        unavailable(f"no {address.scheme} broker at port {address.port}")
    with scratch_store() as store:
        cluster = Cluster(folder, store, broker)
        try:
            yield cluster
        finally:
            cluster.close()
    for worker in cluster.workers.values():
        assert "Traceback" not in worker.log, worker.log


class OwnRedis:
    """One that may be killed. It keeps nothing on disk."""

    def __init__(self, folder):
        self._folder = folder
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self._process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL)
        until(lambda: is_listening(self.port))
        return self

    def close(self):
        self._process.kill()
        self._process.wait()
