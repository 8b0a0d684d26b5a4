"""No password or token in any log, answer, page, mail or process listing, nor in the store once the work is done."""

import html
import random
import re
import sqlite3
import string
from contextlib import closing, suppress
from urllib.parse import quote

import psutil
import pytest

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.routes import ROUTES
from agentsrv.server.web.console import PAGES
from agentsrv.supervisor import result_secrets
from fexlang.secrets import Secrets
from tests.mailbox import Mailbox, body_of
from tests.projects import until
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak
SEEDS = range(8 if SOAK else 1)

FORMATS = ("CSV", "JSON", "HTML", "XLSX", "PARQUET")
CHILD = "-SET &ECHO = ALL;\n-TYPE got &P\n-UNIX echo &P; echo &P >&2; false\n"
FAULTS = [
    "EX &P",
    "-GOTO &P",
    "-SET &N = &P + 1;",
    "SET ALL = '&P'",
    "TABLE FILE &P\nPRINT A\nEND",
    'SQL SQLLITE\nSELECT "&P".a;\nEND',
]
JOB = """ENGINE SQLLITE SET CONNECTION_ATTRIBUTES own 'sqlite://'/etl,&DECLARED
-SET &CONFIGURED = GETENV('DW_PASSWORD');
-SET &&KEPT = &DECLARED | &CONFIGURED | &TOKEN;
WORK TABLE secrets
SECRET/A200V
&DECLARED
&CONFIGURED
&TOKEN
END
{results}
TABLE FILE secrets COUNT SECRET ON TABLE PCHOLD AS harmless FORMAT CSV
END
PROCESS FLOW SCHEDULE '0 0 29 2 *'
  STEP child  RUN child WITH P = &SECRET FOR EACH ROW IN secrets KEEP GOING OPTIONAL
{faults}
  STEP shell  COMMAND 'env > environment; touch started; until test -e go; do sleep 0.02; done'
  STEP named  COMMAND 'printf %s "$DW_PASSWORD" > named'
  STEP tell   MAIL TO 'ops@example.com' SUBJECT &&KEPT BODY &&KEPT
  STEP last   COMMAND 'test -e mended -a -n &&KEPT' AFTER shell, named, tell, child ENDED
END
""".format(
    results="\n".join(
        f"TABLE FILE secrets PRINT * ON TABLE PCHOLD AS r{n} FORMAT {each}\nEND" for n, each in enumerate(FORMATS)
    ),
    faults="\n".join(
        f"  STEP fault{n} RUN fault{n} WITH P = &SECRET FOR EACH ROW IN secrets KEEP GOING OPTIONAL"
        for n in range(len(FAULTS))
    ),
)


class Password:
    """Two runs of letters, by either of which it is known in any spelling, with signs between them."""

    def __init__(self, chance):
        self.marks = ["".join(chance.choices(string.ascii_letters, k=9)) for _ in range(2)]
        self.text = "".join(chance.sample("'\"\\&<%$@#é", 4)).join(self.marks)


def addresses(runs):
    """Each page and each request that reads, for all that the job has made."""
    patterns = [route.path for route in ROUTES.values() if route.method == "GET"]
    patterns += [path for method, path, _ in PAGES if method == "GET"]
    found = {"/metrics", "/openapi.json", "/runs?all=1", "/api/runs?all=1"}
    for pattern in patterns:
        is_of_result = "{run}" in pattern and "{name" in pattern
        for run in runs[:1] if is_of_result else runs:
            for name in [f"r{n}" for n in range(len(FORMATS))] if is_of_result else ["job"]:
                found.add(re.sub(r"\{.*?\}", name, pattern.replace("{run}", str(run))))
    return sorted(found | {f"/api/runs/{runs[0]}/log?follow=1"})


def stored(server, table):
    with closing(sqlite3.connect(server.root / ".agentsrv/store.db")) as store:
        return str(store.execute(f"SELECT * FROM {table}").fetchall())


@pytest.mark.parametrize("seed", SEEDS)
def test_no_secret_is_seen(new_server, seed):
    server, chance = new_server, random.Random(seed)
    configured, declared, own_token = Password(chance), Password(chance), Password(chance).marks[0] * 3
    known = Tokens(Project.open(server.root))
    tokens = {role: known.create(role, role) for role in ("viewer", "operator", "admin")}
    marks = re.compile("|".join([*configured.marks, *declared.marks, own_token, *tokens.values()]), re.IGNORECASE)
    parameters, seen = {"DECLARED": declared.text, "TOKEN": tokens["admin"]}, {}
    server.write({"job.fex": JOB, "child.fex": CHILD} | {f"fault{n}.fex": each for n, each in enumerate(FAULTS)})
    with Mailbox() as box:
        mail = f'[mail]\nurl = "smtp://127.0.0.1:{box.port}"\non_failure = "ops@example.com"\n'
        server.write({"agentsrv.toml": mail + '[connections]\ndw = "postgresql://etl:${DW_PASSWORD}@127.0.0.1/unused"'})
        server.start(env={"DW_PASSWORD": configured.text, "AGENTSRV_TOKEN": own_token})
        server.token = tokens["admin"]
        run = server.client.run("job", parameters, agent="job", wait=False).id
        until(lambda: (server.root / "started").exists() or server.client.get(run).ended)
        for process in psutil.Process(server.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                seen[f"the command line of {process.pid}"] = " ".join(process.cmdline())
                assert "AGENTSRV_TOKEN" not in process.environ()
        server.write({"go": ""})
        assert "test -e mended" in server.client.get(run, wait=True).error.message
        until(lambda: len(box.mails) == 2)
        seen |= {f"mail {n}": mail["Subject"] + body_of(mail) for n, mail in enumerate(box.mails)}
        assert server.read("named") == configured.text

        runs = [run, *{child.step: child.id for child in server.client.runs(parent=run)}.values()]
        assert len(runs) == 2 + len(FAULTS)
        for role in ("viewer", "admin"):
            for path in addresses(runs if role == "viewer" else runs[:1]):
                answer = server.http("GET", path, token=tokens[role])
                if re.search(r"/r\d$", path):
                    assert (answer.status == 403) == (role == "viewer"), path
                elif not (role == "admin" and "/holds/" in path):
                    seen[f"{path} for {role}"] = html.unescape(answer.body.decode()) + str(answer.headers)
        assert server.http("GET", f"/api/runs/{run}/results/harmless", token=tokens["viewer"]).body.endswith(b"3\n")
        assert configured.marks[0].encode() in server.http("GET", f"/api/runs/{run}/results/r0").body
        assert "got ****" in seen[f"/api/runs/{run}/log for viewer"]

        assert not marks.search(stored(server, "runs"))
        server.write({"mended": ""})
        assert server.client.resume(run).status == "succeeded"
    server.client.drop_agent("job")
    tables = re.findall(r"\('table', '(\w+)'", stored(server, "sqlite_master"))
    seen |= {f"the table {table}": stored(server, table) for table in tables}
    seen |= {"the server's log": server.log, "a shell line's environment": server.read("environment")}
    leaks = {
        place: text[max(found.start() - 80, 0) : found.end()]
        for place, text in seen.items()
        if (found := marks.search(text))
    }
    assert not leaks, "\n".join(map(str, leaks.items()))
    print(f"\nseed {seed}: no secret in {len(seen)} places")


def test_a_secret_is_found_across_the_pieces_in_which_a_result_is_read(tmp_path):
    result, secrets = tmp_path / "result.csv", Secrets(["p@ss word"])
    for text, found in [("p@ss word", True), (quote("p@ss word"), True), ("p@ss ward", False)]:
        result.write_text("x" * (result_secrets._CHUNK - 4) + text)
        assert result_secrets.holds_secret(str(result), secrets) == found
