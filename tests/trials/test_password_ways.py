"""A password that is given in any way that the manual allows logs in, and is seen by no viewer or operator.

Each way has its own password and MariaDB account. Its run first fails, because the account does not exist yet.
It is then resumed, after a restart of the server, and succeeds only if the true password was kept.
"""

import html
import json
import random
import re
import string
import tomllib
from pathlib import Path

import pytest
import sqlalchemy

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.routes import ROUTES
from agentsrv.server.web.console import PAGES
from tests.mailbox import Mailbox, body_of
from tests.projects import until

WAYS = tomllib.loads(Path(__file__).with_name("password_ways.toml").read_text())
QUERY = """-SET &ECHO = ALL;
ENGINE SQLMYSQL SET DEFAULT_CONNECTION &CONNECTION
SQL SQLMYSQL SELECT CURRENT_USER() AS WHO;
END
"""
JOB = """-SET &ECHO = ALL;
{lines}
-? &
PROCESS FLOW
  {flow}
  STEP tell MAIL TO 'ops@example.com' SUBJECT 'Failed' BODY &ERROR_TEXT ON ERROR
END
"""


class Way:
    """One entry of password_ways.toml, with its password and account filled in."""

    def __init__(self, name, database):
        self.name = name
        self.password = "".join(random.Random(name).choices(string.ascii_letters, k=16))
        self.user = f"{database.name}_{list(WAYS).index(name)}"
        url = sqlalchemy.make_url(database.url)
        host = f"{url.host}:{url.port or 3306}"
        values = {"PASSWORD": self.password, "USER": self.user, "HOST": host, "DB": database.name, "WAY": name}
        self.entry = json.loads(re.sub("<([A-Z]+)>", lambda found: values[found[1]], json.dumps(WAYS[name])))

    @property
    def files(self):
        entry = self.entry
        flow = entry.get("flow", f"STEP use EX query WITH CONNECTION = {entry.get('connection', 'dw')!r}")
        own = entry.get("files", {}) | {"job.fex": JOB.format(lines=entry.get("lines", ""), flow=flow)}
        own |= {"earlier.fex": entry["earlier"]} if "earlier" in entry else {}
        own |= {f"{self.name}.prf": entry["profile"]} if "profile" in entry else {}
        return {f"procedures/{self.name}/{name}": text for name, text in own.items()}

    def run(self, client):
        """Run its job in an agent of its name."""
        if "earlier" in self.entry:
            assert client.run(f"{self.name}/earlier", agent=self.name).status == "succeeded"
        parameters = {self.entry["parameter"]: self.password} if "parameter" in self.entry else {}
        profile = self.name if "profile" in self.entry else None
        return client.run(f"{self.name}/job", parameters, agent=self.name, profile=profile)


@pytest.fixture
def ways(mariadb):
    ways = [Way(name, mariadb) for name in WAYS]
    yield ways
    mariadb.sql(*(f"DROP USER IF EXISTS {way.user}" for way in ways))


def addresses(server):
    """Every page and every request that reads, for each run, result, agent and procedure."""
    patterns = [route.path for route in ROUTES.values() if route.method == "GET"]
    patterns += [path for method, path, _ in PAGES if method == "GET"]
    runs = [run.id for run in server.client.runs(all=True)]
    procedures = [each.name for each in server.client.procedures()]
    agents = [each.name for each in server.client.agents()]
    found = {"/metrics", "/openapi.json", "/runs?all=1", "/api/runs?all=1&output=1"}
    for pattern in patterns:
        if "{run}" in pattern and "{name" in pattern:
            values = [(run, result.name) for run in runs for result in server.client.results(run)]
        elif "{run}" in pattern:
            values = [(run,) for run in runs]
        else:
            values = [(name, name) for name in (agents if "/agents" in pattern else procedures)]
        found |= {re.sub(r"\{.*?\}", "{}", pattern).format(*each) for each in values}
    return sorted(found)


def everything_seen(server, tokens, box, backup, environment):
    """The text of each place that a viewer or an operator could get at."""
    seen = {"the server's log": server.log}
    for path in addresses(server):
        for role in ("viewer", "operator"):
            answer = server.http("GET", path, token=tokens[role])
            assert answer.status < 500, path
            seen[f"{path} for {role}"] = html.unescape(answer.body.decode()) + str(answer.headers)
    seen |= {f"mail {n}": mail["Subject"] + body_of(mail) for n, mail in enumerate(box.mails)}
    made = server.command("backup", str(backup), env=environment)
    assert made.returncode == 0, made.stderr
    files = [path for folder in (server.root / ".agentsrv", backup) for path in folder.rglob("*") if path.is_file()]
    return seen | {str(path): path.read_bytes().decode("latin-1") for path in files}


def leaks_in(seen, ways):
    """Each place that shows the start or the end of a password, in any letter case."""
    ends = {end.lower(): way.name for way in ways for end in (way.password[:8], way.password[8:])}
    pattern = re.compile("|".join(ends), re.IGNORECASE)
    return sorted(
        {f"{ends[end.lower()]}: {place}" for place, text in seen.items() for end in set(pattern.findall(text))}
    )


def test_every_way_logs_in_and_none_is_seen(new_server, mariadb, ways, tmp_path_factory):
    server, backups = new_server, tmp_path_factory.mktemp("backups")
    known = Tokens(Project.open(server.root))
    tokens = {role: known.create(role, role) for role in ("viewer", "operator", "admin")}
    environment = {way.entry["environment"]: way.password for way in ways if "environment" in way.entry}
    with Mailbox() as box:
        sections = {"[mail]": [f'url = "smtp://127.0.0.1:{box.port}"', 'on_failure = "ops@example.com"']}
        for way in ways:
            server.write(way.files)
            if "configuration" in way.entry:
                section, *settings = way.entry["configuration"].splitlines()
                sections.setdefault(section, []).extend(settings)
        configuration = "\n".join(line for section, settings in sections.items() for line in [section, *settings])
        server.write({"agentsrv.toml": configuration, "procedures/query.fex": QUERY})
        server.start(env=environment)
        server.token = tokens["admin"]

        failed = {way.name: way.run(server.client) for way in ways}
        for name, run in failed.items():
            assert re.search("Access denied|test -e mended", run.error.message), name
        until(lambda: len(box.mails) == 2 * len(ways))
        seen = everything_seen(server, tokens, box, backups / "failed", environment)
        assert "****" in seen[f"/api/runs/{failed['a_default'].id}/log for viewer"]
        leaks = leaks_in(seen, ways)

        for way in ways:
            mariadb.sql(f"CREATE USER {way.user} IDENTIFIED BY '{way.password}'")
            mariadb.sql(f"GRANT SELECT ON {mariadb.name}.* TO {way.user}")
        server.write({"mended": ""})
        server.close()
        server.start(env=environment)
        server.token = tokens["admin"]
        for name, run in failed.items():
            assert (name, server.client.resume(run.id).error) == (name, None)
            assert server.client.run(text="-? &&", agent=name).status == "succeeded"
        seen = everything_seen(server, tokens, box, backups / "succeeded", environment)
        leaks += leaks_in(seen, ways)
    assert not leaks, "\n".join(leaks)

    source = server.http("GET", "/api/procedures/a_default/job").body.decode()
    assert leaks_in({"an administrator's view": source}, ways) == ["a_default: an administrator's view"]
    print(f"\n{len(ways)} ways: no password in {len(seen)} places")
