"""Nothing passes from one agent to the next on a reused worker: after any other, a new one sees what the first saw."""

import os
import random
from typing import NamedTuple

import psutil
import pytest

from tests.projects import until
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak
ROUNDS = 100 if SOAK else 3


class Trace(NamedTuple):
    leave: str
    look: str
    in_own_agent: bool = True
    """Whether the agent that leaves it sees it, which shows that the look is sharp enough."""


def report(source, fields="*"):
    return f"TABLE FILE {source}\nPRINT {fields}\nON TABLE PCHOLD FORMAT CSV\nEND"


def sql(*statements):
    return "\n".join(f"SQL {{engine}}\n{statement};\nEND" for statement in statements)


FILES = {
    "ports.csv": "PORT,SHIPS\nOslo,3\nRome,4\n",
    "lands.csv": "PORT,LAND\nOslo,NO\n",
    "days.csv": "DAY\n01/02/2031\n",
    "lines.txt": "one\ntwo\n",
    "first/which.fex": "-TYPE first\n",
    "second/which.fex": "-TYPE second\n",
}
TRACES = {
    "globals": Trace("-SET &&LEFT = 'x';\n-DEFAULT &&HIDDEN = 1\n-SET &&KILL_RPC = 'Y';", "? &&"),
    "locals": Trace("-SET &LEFT = 'x';", "-TYPE &LEFT.EXISTS"),
    "settings": Trace("SET NODATA = left, CENT-ZERO = ON, DMPRECISION = 2", "? SET\n-SET &N = 1 / 4;\n-TYPE &N"),
    "filedefs": Trace("FILEDEF LEFT DISK left.txt", "? FILEDEF LEFT"),
    "path": Trace("APP PREPENDPATH second", "? PATH\nEX which"),
    "mapped applications": Trace("APP MAP mapped second", "EX mapped/which"),
    "joins": Trace("JOIN PORT IN ports TO PORT IN lands AS J\n" + report("ports", "LAND"), report("ports", "LAND")),
    "defines": Trace(
        "DEFINE FILE ports\nMORE/I5 = SHIPS + 1;\nEND\n" + report("ports", "MORE"), report("ports", "MORE")
    ),
    "functions": Trace(
        "DEFINE FUNCTION TWICE (N/I5)\nTWICE/I5 = N * 2;\nEND\n" + report("ports", "COMPUTE T/I5 = TWICE(SHIPS);"),
        report("ports", "COMPUTE T/I5 = TWICE(SHIPS);"),
    ),
    "holds": Trace("TABLE FILE lands\nPRINT *\nON TABLE HOLD AS ports2\nEND", report("ports2")),
    "work tables": Trace("WORK TABLE scratch\nA\n1\nEND", report("scratch")),
    "temporary files": Trace("EX EDAPUT FOCEXEC,inline,C,MEM,-TYPE inline", "EX inline"),
    "prepared queries": Trace("SQL PREPARE kept FOR SELECT PORT FROM ports;\nEND", report("kept")),
    "open files": Trace(
        "FILEDEF LINES DISK lines.txt\nFILEDEF DRAFT DISK draft.txt\n-RUN\n"
        "-READ LINES NOCLOSE &A.A3.\n-WRITE DRAFT NOCLOSE x\n-READFILE lands",
        "-READFILE lands\n-TYPE &IORETURN",
    ),
    "connections": Trace(
        "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES other 'other.db'",
        "ENGINE SQLLITE SET DEFAULT_CONNECTION other\n-RUN\nENGINE {engine} SET DEFAULT_CONNECTION db",
    ),
    "temporary tables": Trace(sql("CREATE TEMPORARY TABLE passing (n INTEGER)"), sql("SELECT count(*) n FROM passing")),
    "session settings": Trace(sql("{set}"), sql("{show}")),
    "uncommitted work": Trace(
        "ENGINE {engine} SET AUTOCOMMIT ON FIN\n" + sql("INSERT INTO ledger VALUES (1)") + "\n-SET &&CM__RETURN = 1;",
        sql("SELECT count(*) n FROM ledger"),
    ),
    "the types that a file was read with": Trace("SET DATE_ORDER = DMY\n" + report("days"), report("days")),
    "a file's earlier content": Trace(
        "-UNIX cp -p ports.csv kept.txt; sed s/Oslo/Bonn/ kept.txt > ports.csv\n"
        + report("ports")
        + "\n! cat kept.txt > ports.csv",
        report("ports"),
        in_own_agent=False,
    ),
    "DuckDB's tables and settings": Trace(
        "SQL SELECT setseed(0.5) s FROM ports;\nEND\nSQL CREATE TABLE made AS SELECT 1 n;\nEND\n"
        "SQL\nSET default_order = 'DESC';\nEND\nSQL SELECT PORT FROM ports ORDER BY PORT;\nEND",
        "SQL SELECT n FROM made;\nEND\nSQL SELECT PORT FROM ports ORDER BY PORT;\nEND",
        in_own_agent=False,
    ),
    "the shell": Trace(
        "-UNIX export LEFT=1; umask 077; cd first; sleep 600 > /dev/null &\n-SET &P = GETENV('HOME');\n-UNIX true &P",
        "-UNIX pwd; umask; env | sort | cksum",
        in_own_agent=False,
    ),
    "secrets": Trace(
        "ENGINE SQLMYSQL SET CONNECTION_ATTRIBUTES unused 'mysql://etl:lighthouse@127.0.0.1/unused'",
        "-TYPE lighthouse",
    ),
}
SESSIONS = {
    "sqlite": ("PRAGMA cache_size = 77", "SELECT cache_size FROM pragma_cache_size"),
    "postgresql": ("SET lock_timeout = 7777", "SELECT current_setting('lock_timeout') AS t"),
    "mariadb": ("SET @left = 7", "SELECT COALESCE(@left, 0) AS t"),
}
SUCCESS = "SQL {engine} ROLLBACK WORK\n-RUN\n-SET &&CM__RETURN = 0;"
ENDINGS = [SUCCESS, "-QUIT FOCUS 3", "SET ERROROUT = ON\nEX nowhere", "TABLE FILE ports\nPRINT", "cancel"]
START = "-UNIX echo $PPID >> workers.txt\nSET ERROROUT = OFF\nENGINE {engine} SET DEFAULT_CONNECTION db\n-RUN\n"
DRAW = "-SET &R = UUID();\n-SET &U = INT(RDUNIF('D20.15') * 1000000000000000);\n-UNIX echo &R &U >> drawn.txt\n"


class Trial:
    def __init__(self, database):
        self.database, self.project = database, database.project
        self.project.write(FILES)
        database.sql("CREATE TABLE ledger (n INTEGER)")

    def text(self, parts):
        setting, showing = SESSIONS[self.database.kind]
        text = START + "".join(f"{part}\n-RUN\n" for part in parts)
        return text.format(engine=self.database.engine, set=setting, show=showing)

    def look(self, names, after=()):
        """What an agent sees of each trace."""
        looks = [f"-TYPE @{name}\n{TRACES[name].look}" for name in names]
        run = self.project.client.run(text=self.text([*after, DRAW, *looks]))
        seen, lines = {}, []
        for line in self.project.client.log(run.id):
            if line.text.startswith("@"):
                lines = seen[line.text[1:]] = []
            elif line.kind == "result":
                lines.append(b"".join(self.project.client.result(run.id, line.text)))
            elif line.kind != "error":
                lines.append(line.text)
            elif lines[-1:] != ["error"]:  # its words hold a line number
                lines.append("error")
        assert list(seen) == list(names), run.error
        return seen

    def leave(self, names, ending, agent=None):
        client, waiting = self.project.client, self.project.root / "waiting"
        last = "-UNIX touch waiting; sleep 600" if ending == "cancel" else ending
        run = client.run(text=self.text([*(TRACES[name].leave for name in names), last]), agent=agent, wait=False)
        if ending == "cancel":
            until(waiting.exists)
            waiting.unlink()
            client.cancel(run.id)
        client.get(run.id, wait=True)
        if agent:
            client.drop_agent(agent)

    @property
    def workers(self):
        return [int(pid) for pid in self.project.read("workers.txt").split()]

    def leaks(self, first):
        return [name for name, seen in self.look(first).items() if seen != first[name]]


def test_a_new_agent_finds_nothing_of_the_last(database):
    trial, chance, reused = Trial(database), random.Random(database.kind), 0
    first = trial.look(TRACES)
    for number in range(ROUNDS):
        names = chance.sample(list(TRACES), chance.randint(1, len(TRACES)) if number else len(TRACES))
        ending = chance.choice(ENDINGS)
        trial.leave(names, ending, chance.choice([None, "desk"]))
        assert trial.leaks(first) == [], (names, ending)
        worker = psutil.Process(trial.workers[-1])
        reused += trial.workers[-2] == worker.pid
        assert [file.path for file in worker.open_files() if file.path.endswith((".txt", ".csv", ".tmp"))] == []
        until(lambda worker=worker: not _sleepers_in(worker.pid))
    drawn = trial.project.read("drawn.txt").split()
    assert len(set(drawn)) == len(drawn) == 2 * (ROUNDS + 1)
    assert reused > ROUNDS / 2
    print(f"\n{database.kind}: {ROUNDS} pairs of agents, {reused} on one worker, {len(TRACES)} traces, no leak")


def _sleepers_in(session):
    def is_one(process):
        try:
            return process.name() == "sleep" and process.status() != "zombie" and os.getsid(process.pid) == session
        except (psutil.Error, ProcessLookupError):
            return False

    return list(filter(is_one, psutil.process_iter()))


def test_each_look_would_see_its_trace(sqlite):
    trial, names = Trial(sqlite), [name for name, trace in TRACES.items() if trace.in_own_agent]
    clean, marked = trial.look(names), trial.look(names, after=[TRACES[name].leave for name in names])
    assert [name for name in names if clean[name] == marked[name]] == []


PLANTED = """
import sys
if "agentsrv.worker" in sys.orig_argv:
    from agentsrv.agent import lifetime
    from agentsrv.data.connectors.databases.session import Session
    new_state, filedefs = lifetime.AgentState, {}
    lifetime.AgentState = lambda: new_state(filedefs=filedefs)
    Session.personal = property(lambda self: False, lambda self, value: None)
    from agentsrv.data.connectors.databases import pool
    pool._LINGER_SECONDS = 600
"""


def test_a_planted_leak_is_found(postgresql, tmp_path, monkeypatch):
    """These workers share their FILEDEFs among agents, and pool a connection without resetting it."""
    (tmp_path / "sitecustomize.py").write_text(PLANTED)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    postgresql.project.close()
    try:
        trial, names = Trial(postgresql), ["globals", "filedefs", "temporary tables", "session settings"]
        first = trial.look(names)
        trial.leave(names, SUCCESS)
        assert trial.leaks(first) == names[1:]
    finally:
        postgresql.project.close()
