"""Many runs, clients and agents through one server, which must make no error and must not grow.

The long form prints its figures; use `pytest -s`.
"""

import random
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from agentsrv.protocol import Status
from agentsrv_client.client import Client
from tests.projects import AGENTSRV, until
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak

ROUNDS, RUNS_IN_A_ROUND, AGENTS = (10, 10_000, 10_000) if SOAK else (3, 300, 60)
CLIENTS = 200
PROCEDURES = 600 if SOAK else 20
MAXIMUM = 16 if SOAK else 2
KEPT_SECONDS = 100
"""The server prunes each hundredth of this, which must be much shorter than a round."""

# How far a figure may rise in the second half of the rounds. In the quick form the caches are still filling.
SLACK = {
    "server MB": 8 if SOAK else 40,
    "server descriptors": 2 * MAXIMUM + 16,
    "server threads": 4,
    "worker MB": 16 if SOAK else 150,
    "worker descriptors": 8,
    "worker threads": 8,
    "processes": MAXIMUM + 8,
    "store MB": 2 if SOAK else 8,
    "write-ahead log MB": 16,  # `age_history` alone rewrites every run in one commit
}

COUNT = "-DEFAULT &&SEEN = 0\n-SET &&SEEN = &&SEEN + 1;\n"
FLOW = "PROCESS FLOW\nLOCK 'l{0}'\nSTEP a RUN p0 WITH WHO = {0} FOR EACH NUMBER FROM 1 TO 2 PARALLEL\nEND\n"
REQUEST = """WORK TABLE t{0}
K,V
a,{0}
b,1
END
TABLE FILE t{0}
SUM V
WHERE V LE {0}
ON TABLE PCHOLD FORMAT CSV
END
"""


class Mix:
    """Runs of every usual kind. No two have the same text or parameters, so that a cache with no bound shows."""

    def __init__(self):
        self.kinds = {
            self.stored: 60,
            self.text: 15,
            self.failing: 3,
            self.followed: 3,
            self.request: 2,
            self.flow: 1,
            self.shell: 0.5,
            self.listing: 0.5,
        }

    def jobs(self, seed):
        numbers = range(seed * RUNS_IN_A_ROUND + 1, (seed + 1) * RUNS_IN_A_ROUND + 1)
        kinds = random.Random(seed).choices(list(self.kinds), list(self.kinds.values()), k=len(numbers))
        return [(kind if number % 5 else self.named, number) for kind, number in zip(kinds, numbers, strict=True)]

    def stored(self, client, number):
        which, who = number % PROCEDURES, f"{number}-{'w' * (number % 300)}"
        assert client.run(f"p{which}", {"WHO": who}).output == [f"p{which} {who}"]

    def text(self, client, number):
        text = f"-SET &V{number} = {number} + 1;\nFILEDEF F{number} DISK f{number}.csv\n-RUN\n-TYPE &V{number}\n"
        assert client.run(text=text).output == [str(number + 1)]

    def named(self, client, number):
        assert client.run("count", agent=agent_of(number)).status is Status.SUCCEEDED

    def failing(self, client, number):
        assert f"&NONE{number}" in client.run(text=f"-TYPE &NONE{number}").error.message

    def followed(self, client, number):
        run = client.run("p0", {"WHO": number}, wait=False)
        assert [line.text for line in client.log(run.id, follow=True)] == [f"p0 {number}"]

    def request(self, client, number):
        assert client.run(text=REQUEST.format(number)).output == ["V", str(number + 1)]

    def flow(self, client, number):
        assert client.run(text=FLOW.format(number)).output == [f"p0 {number}"] * 2

    def shell(self, client, number):
        assert client.run(text=f"-UNIX exit {number % 100}\n-IF &RETCODE EQ 0 GOTO A;\n-A\n-TYPE &RETCODE").output == [
            str(number % 100)
        ]

    def listing(self, client, number):
        self.stored(client, number)
        assert next(client.runs(page_size=20))


def agent_of(number):
    return f"a{number // 5 % AGENTS}"


def figures(server):
    """Of the workers, the largest."""
    process, found = psutil.Process(server.process.pid), Counter()
    family = process.children(recursive=True)
    for name, each in [("server", process), *(("worker", each) for each in family)]:
        with suppress(psutil.NoSuchProcess):
            own = {"MB": each.memory_info().rss >> 20, "descriptors": each.num_fds(), "threads": each.num_threads()}
            found |= {f"{name} {kind}": value for kind, value in own.items()}
    found["processes"] = len(family)
    for name, file in (("store MB", "store.db"), ("write-ahead log MB", "store.db-wal")):
        found[name] = (server.root / ".agentsrv" / file).stat().st_size >> 20
    return found


def growth(rounds):
    half = (len(rounds) + 1) // 2
    rises = {name: max(x[name] for x in rounds[half:]) - max(x[name] for x in rounds[:half]) for name in SLACK}
    return {name: rise for name, rise in rises.items() if rise > SLACK[name]}


def in_store(server, statement):
    with closing(sqlite3.connect(server.root / ".agentsrv/store.db", timeout=60, isolation_level=None)) as store:
        return store.execute(statement).fetchone()


def age_history(server):
    in_store(server, f"UPDATE runs SET ended = ended - {KEPT_SECONDS}")


def test_a_server_under_load_makes_no_error_and_levels_off(new_server):
    server, mix, rounds = new_server, Mix(), []
    server.write({f"p{n}.fex": f"-TYPE p{n} &WHO\n" for n in range(PROCEDURES)} | {"count.fex": COUNT})
    server.write({"agentsrv.toml": f"[agents]\nmaximum = {MAXIMUM}\n[history]\nkeep_days = {KEPT_SECONDS / 86_400}\n"})
    server.start()

    def work(jobs):
        with Client.connect(server.url, server.token) as client:
            for kind, number in jobs:
                kind(client, number)

    for seed in range(ROUNDS):
        age_history(server)  # so each round's runs are pruned under the load of the next
        jobs, began = mix.jobs(seed), time.monotonic()
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(work, [jobs[start::CLIENTS] for start in range(CLIENTS)]))
        rounds.append(figures(server))
        spent = sum(psutil.Process(server.process.pid).cpu_times()[:2])
        print(f"{time.monotonic() - began:.0f} s; the server's processor time so far {spent:.0f} s;", dict(rounds[-1]))

    assert not growth(rounds)
    turns = Counter(agent_of(number) for number in range(5, ROUNDS * RUNS_IN_A_ROUND + 1, 5))
    assert {agent.name: int(agent.globals["SEEN"]) for agent in server.client.agents()} == turns
    assert len(turns) == AGENTS
    age_history(server)
    for table in ("runs", "discarded", "log", "steps", "results", "journal", "locks"):
        until(lambda table=table: in_store(server, f"SELECT count(*) FROM {table}") == (0,), 300)
    assert not [*server.root.glob(".agentsrv/work/*"), *server.root.glob(".agentsrv/results/*")]
    assert server.log.count("\n") == 2, server.log


def test_growth_is_noticed():
    level = Counter(dict.fromkeys(SLACK, 1000))
    assert not growth([level, level + Counter(SLACK)])
    for name, slack in SLACK.items():
        assert growth([level, level, level + Counter({name: slack + 1}), level]) == {name: slack + 1}


def test_commands_overlap_on_a_fresh_project_and_on_a_used_one(new_project):
    """They share a named agent, a lock, a file and a table."""
    commands, waves = (20, 5) if SOAK else (3, 1)
    load = "WORK TABLE t\nN\n&N\nEND\nTABLE FILE t\nPRINT N\nON TABLE LOAD seen IN local APPEND\nEND\n"
    alone = (
        "PROCESS FLOW\nLOCK 'one' WAIT 10 MINUTES\nSTEP a COMMAND 'mkdir mine && echo &N >> turns && rmdir mine'\nEND\n"
    )
    main = "EX CMASAP REQ_NAME=alone, PARMS='N=&N'\n" + "EX CMASAP REQ_NAME=load, PARMS='N=&N'\n" * SOAK
    new_project.write({"load.fex": load, "alone.fex": alone, "main.fex": COUNT + main})
    pipes = {"cwd": new_project.root, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    numbers = list(range(commands * waves))
    for wave in range(waves):
        started = [
            subprocess.Popen([AGENTSRV, "run", "main", f"N={n}", "--agent=one"], **pipes) for n in numbers[wave::waves]
        ]
        endings = [(each.communicate(timeout=600)[0], each.returncode) for each in started]
        assert not [text for text, code in endings if code]
    assert new_project.client.agent("one").globals == {"SEEN": str(len(numbers))}
    assert sorted(map(int, new_project.read("turns").split())) == numbers
    if SOAK:
        loaded = new_project.run("TABLE FILE seen IN local\nPRINT N\nON TABLE PCHOLD FORMAT CSV\nEND\n")
        assert sorted(map(int, loaded.lines[1:])) == numbers
