"""Scratch databases on each engine. A test that takes `database` runs on each, in a project that calls it `db`."""

import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy

from tests.projects import Project
from tests.services import unavailable

SERVERS = {
    "postgresql": os.environ.get("TEST_POSTGRESQL_URL", "postgresql+psycopg://root@127.0.0.1/postgres"),
    "mariadb": os.environ.get("TEST_MARIADB_URL", "mysql+pymysql://root@127.0.0.1/"),
}
ENGINES = {"sqlite": "SQLLITE", "postgresql": "SQLPSTGR", "mariadb": "SQLMYSQL"}


class Database:
    def __init__(self, kind, folder, zone=None):
        self.kind = kind
        self.engine = ENGINES[kind]
        self.name = f"agentsrv_test_{uuid.uuid4().hex[:12]}"
        if kind == "sqlite":
            self.url = f"sqlite:///{folder}/scratch.db"
        else:
            self._on_server(f"CREATE DATABASE {self.name}")
            self.url = sqlalchemy.make_url(SERVERS[kind]).set(database=self.name).render_as_string(False)
        self._direct = _direct(self.url)
        (folder / "project").mkdir()
        self.project = Project(folder / "project", zone)

    def sql(self, *statements):
        """Run them from outside the product, and return the last one's rows."""
        with self._direct.connect() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    def run(self, main, parameters=None, **options):
        """`{engine}` in the text stands for this one's name."""
        ran = self.project.run(main.replace("{engine}", self.engine), parameters, **options)
        assert "FOC90099" not in ran.stderr, ran.stderr
        return ran

    def empty(self):
        self.project.empty()
        self.project.write({"agentsrv.toml": f'[connections]\ndb = "{self.url}"\n'})
        if self.kind == "postgresql":
            self.sql("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
            return
        inspector = sqlalchemy.inspect(self._direct)
        drops = [f"DROP VIEW {_quoted(name)}" for name in inspector.get_view_names()]
        drops += [f"DROP TABLE {_quoted(name)}" for name in inspector.get_table_names()]
        self.sql("SET foreign_key_checks = 0" if self.kind == "mariadb" else "SELECT 1", *drops)

    def close(self):
        self.project.close()
        if self.kind != "sqlite":
            self._on_server(f"DROP DATABASE {self.name}" + " WITH (FORCE)" * (self.kind == "postgresql"))

    def _on_server(self, statement):
        with _direct(SERVERS[self.kind]).connect() as connection:
            connection.exec_driver_sql(statement)


def _quoted(name):
    return "`" + name.replace("`", "``") + "`"


def _direct(url):
    return sqlalchemy.create_engine(
        url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT", execution_options={"no_parameters": True}
    )


@contextmanager
def scratch_store():
    """The URL of an empty place for a store on PostgreSQL. It is a schema, which is quicker to make than a database."""
    schema = f"agentsrv_test_{uuid.uuid4().hex[:12]}"
    try:
        connection = _direct(SERVERS["postgresql"]).connect()
    except sqlalchemy.exc.OperationalError as error:
        unavailable(f"no postgresql server: {error.orig}")
    with connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {schema}")
        url = sqlalchemy.make_url(SERVERS["postgresql"]).update_query_dict({"options": f"-csearch_path={schema}"})
        try:
            yield url.render_as_string(False)
        finally:
            connection.exec_driver_sql(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def store_url():
    with scratch_store() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def store_setting(request):
    """The text for `agentsrv.toml` that keeps the store on each engine in turn."""
    return f'[store]\nurl = "{request.getfixturevalue("store_url")}"\n' if request.param == "postgresql" else ""


@pytest.fixture(scope="session")
def _databases(tmp_path_factory):
    yield from scratch_databases(tmp_path_factory)


def scratch_databases(tmp_path_factory, zone=None):
    """Yield a function that gives an engine's database, emptied. Each is made at its first use."""
    made = {}

    def emptied(kind):
        if kind not in made:
            try:
                made[kind] = Database(kind, tmp_path_factory.mktemp(kind), zone)
            except sqlalchemy.exc.OperationalError as error:
                unavailable(f"no {kind} server: {error.orig}")
        made[kind].empty()
        return made[kind]

    yield emptied
    for each in made.values():
        each.close()


@pytest.fixture(params=ENGINES)
def database(request, _databases):
    return _databases(request.param)


@pytest.fixture
def sqlite(_databases):
    return _databases("sqlite")


@pytest.fixture
def postgresql(_databases):
    return _databases("postgresql")


@pytest.fixture
def mariadb(_databases):
    return _databases("mariadb")
