"""Runs the manual's examples that need a server."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.projects import AGENTSRV
from tests.test_docs import BLOCK, ROOT


def blocks_of(page, server):
    """As they would be on this machine, with their files written."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").replace("http://127.0.0.1:8121", server.url)
    text = re.sub(
        "/etc/agentsrv|/var/log/agentsrv", str(server.root), text.replace("/opt/agentsrv/bin/agentsrv", AGENTSRV)
    )
    blocks = list(BLOCK.finditer(text))
    for block in blocks:
        if file := re.search(r"file=(\S+)", block["info"]):
            server.write({file[1]: block["body"]})
    return blocks


def output_of(command, server, env):
    done = subprocess.run(command, cwd=server.root, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


@pytest.mark.parametrize(
    "page",
    [*(pytest.param(page, marks=needs("curl", "jq")) for page in ("http.md", "schedulers.md")), "python-client.md"],
)
def test_the_examples_run_as_shown(server, page):
    interpreters = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
    env = server.environment | {"no_proxy": "127.0.0.1"}
    env["PATH"] = f"{Path(AGENTSRV).parent}:{env['PATH']}"
    examples = [block for block in blocks_of(page, server) if block["info"] in interpreters]
    assert examples
    for block in examples:
        assert output_of([*interpreters[block["info"]], block["body"]], server, env) == block["output"]


def test_the_crontab_works_in_crons_bare_environment(server):
    (crontab,) = [block["body"] for block in blocks_of("schedulers.md", server) if block["info"] == "crontab"]
    variable, entry = crontab.splitlines()
    assert not re.search(r"(?<!\\)%", entry)
    server.write({"cron.token": server.token + "\n"})
    command = entry.split(maxsplit=5)[5].replace("\\%", "%")
    output_of(["sh", "-c", command], server, dict([("PATH", "/usr/bin:/bin"), variable.split("=")]))
    assert re.fullmatch(r"loading \d{8}\n", server.read("load.log"))


@needs("systemd-analyze")
def test_the_systemd_units_are_valid_and_the_job_runs(server):
    blocks_of("schedulers.md", server)
    blocks_of("operations.md", server)
    units = ["./sales-load.service", "./sales-load.timer", "./agentsrv.service"]
    verdict = subprocess.run(["systemd-analyze", "verify", *units], cwd=server.root, capture_output=True, text=True)
    assert (verdict.returncode, str(server.root) in verdict.stderr) == (0, False), verdict.stderr
    unit = dict(re.findall(r"^(\w+)=(.*)", server.read("sales-load.service"), re.M))
    env = dict([unit["Environment"].split("="), ("AGENTSRV_TOKEN", server.token)])
    assert output_of(unit["ExecStart"].split(), server, env) == "loading today\n"
