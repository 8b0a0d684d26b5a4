"""A project and a database in which one case after another is set up."""

import uuid
from contextlib import ExitStack, closing

import sqlalchemy

from tests.databases import Database
from tests.trials.broken_runs.breaking import GATE_FILES
from tests.trials.broken_runs.cases import OTHER_SCHEMA, RUN_MARK
from tests.trials.broken_runs.proxy import Proxy

_PORTS = {"postgresql": 5432, "mariadb": 3306}
# The proxy has to read the traffic.
_NO_TLS = {"postgresql": {"sslmode": "disable", "gssencmode": "disable"}, "mariadb": {"ssl_disabled": "true"}}


class Site:
    def __init__(self, engine, folder):
        self._stack = ExitStack()
        self.database = self._stack.enter_context(closing(Database(engine, folder)))
        self.project, self.proxy = self.database.project, None
        self._other = f"{self.database.name}_other"
        self._url = self.database.url
        self.direct = sqlalchemy.create_engine(self._url, poolclass=sqlalchemy.NullPool)
        if engine != "sqlite":
            url = sqlalchemy.make_url(self._url)
            self.proxy = self._stack.enter_context(closing(Proxy((url.host, url.port or _PORTS[engine]))))
            url = url.set(host="127.0.0.1", port=self.proxy.port).update_query_dict(_NO_TLS[engine])
            self._url = url.render_as_string(False)
            self._stack.callback(self._drop_other_schema)
        self._stack.callback(self.project.close)

    def close(self):
        self._stack.close()

    def prefixes(self, case):
        """What comes before a table's name, for each schema that the case uses."""
        return ["", f"{self._other}."] if "other schema" in case.used else [""]

    def set_up(self, case):
        """Put the case's procedures, files and tables in the place of the last one's."""
        self.database.empty()
        statements = []
        if "other schema" in case.used:
            self._drop_other_schema()
            statements.append(f"CREATE SCHEMA {self._other}")
        files = GATE_FILES | case.files | {f"procedures/{name}": text for name, text in case.procedures.items()}
        files["agentsrv.toml"] = f'[connections]\ndb = "{self._url}"\n'
        for target in case.targets.values():
            files |= target.synonym(case.engine)
            if target.path:
                target.write(self.project.root)
            else:
                statements += [each for prefix in self.prefixes(case) for each in target.statements(prefix)]
        self.database.sql(*statements)
        run = uuid.uuid4().hex
        self.project.write(
            {
                name.replace(RUN_MARK, run): text.replace(RUN_MARK, run).replace(OTHER_SCHEMA, self._other)
                for name, text in files.items()
            }
        )

    def _drop_other_schema(self):
        cascade = " CASCADE" if self.database.kind == "postgresql" else ""
        self.database.sql(f"DROP SCHEMA IF EXISTS {self._other}{cascade}")
