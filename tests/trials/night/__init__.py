"""A night's batch, and what must be true of it whenever it is at rest, however it was cut off.

The evidence is the procedures' own shell lines, the targets, the folders and the system's list of processes.
"""

import os
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.projects import until

ROWS = 20_000
_FILES = {"extract": "out/extract.csv", "appended": "out/appended.csv", "file": "out/loaded.csv"}
_TABLES = ("replaced", "merged", "added")
_GROWING = ("appended", "added")
_STEPS = ("first", "last")
UNITS = {
    "nested": [*_STEPS, *(f"{part}-{number}" for part in range(1, 4) for number in range(1, 5))],
    "commits": [str(number) for number in range(1, 41)],
    "loads": [*_FILES, "lite", *_TABLES],
    "update": ["whole"],
    "listen": ["whole"],
}
"""The pieces of work of each procedure."""


class Sighting(NamedTuple):
    job: int
    unit: str
    run: int
    worker: int


@dataclass
class Job:
    number: int
    procedure: str
    runs: list[int] = field(default_factory=list)
    """The run that was accepted, and its resumes."""

    @property
    def parameters(self):
        return {"JOB": self.number} | ({"UNIT": "whole"} if UNITS[self.procedure] == ["whole"] else {})

    @property
    def agent(self):
        return "desk" if self.procedure == "update" else None


class Night:
    def __init__(self, server, postgresql, store_setting):
        self.server, self.root, self.postgresql = server, server.root, postgresql
        self.jobs = []
        self.counts = Counter()
        self._lots = set()
        shutil.copytree(Path(__file__).with_name("procedures"), self.root / "procedures")
        connections = f'[connections]\ndb = "{postgresql.url}"\nlite = "sqlite:///{self.root}/lite.db"\n'
        source = "ID\n" + "".join(f"{number}\n" for number in range(ROWS))
        server.write({"agentsrv.toml": store_setting + connections, "procedures/source.csv": source, "evidence": ""})
        for folder in ("out", "drop", "done"):
            (self.root / folder).mkdir()
        postgresql.sql(*(f"CREATE TABLE {name} (id INTEGER, batch INTEGER)" for name in _TABLES))
        self._lite("CREATE TABLE lite (id INTEGER, batch INTEGER)")
        self._lite("CREATE TABLE lots (lot INTEGER PRIMARY KEY)")

    def new_job(self, procedure):
        self.jobs.append(job := Job(len(self.jobs) + 1, procedure))
        if procedure == "listen":
            for lot in range(job.number * 10, job.number * 10 + 8):
                self.server.write({f"drop/{lot}.csv": f"LOT\n{lot}\n", f"drop/{lot}.csv.trg": ""})
                self._lots.add(lot)
        elif procedure == "loads":
            (self.root / _FILES["appended"]).write_text("ID,BATCH\n")
            self.postgresql.sql("TRUNCATE added")
        return job

    def sightings(self, start=0):
        """From that byte on."""
        with open(self.root / "evidence") as file:
            file.seek(start)
            lines = [line.split() for line in file if line.endswith("\n")]
        return [Sighting(int(job), unit, int(run), int(worker)) for job, unit, run, worker in lines]

    def scraps(self, folder="out"):
        return [name for name in os.listdir(self.root / folder) if name.startswith((".", "tmp_"))]

    def processes(self):
        """All that work in the project's folder, whoever their parent is by now."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(self.root):
                    found.append(process)
        return found

    def check_at_rest(self):
        for status in ("queued", "running", "waiting"):
            assert not list(self.server.client.runs(status=status, all=True)), f"a run stays {status}"
        assert not self.scraps(), f"a temporary file is left: {self.scraps()}"
        for unit in UNITS["loads"]:
            batches = self._batches(unit)
            is_whole = set(batches.values()) <= {ROWS} and (unit in _GROWING or len(batches) <= 1)
            assert is_whole, f"the target {unit} is half written: {batches}"
        for note in self.root.glob("out/leaf-*"):
            assert note.read_text() == "begun\nended\n", f"the target {note.name} is half written"
        archived = {int(path.stem) for path in self.root.glob("done/*")}
        assert archived <= self._loaded_lots(), "a file was archived, but its rows are lost"

    def check_done(self, job):
        """Each piece was done, and never begun again once it was recorded as finished."""
        tries = defaultdict(list)
        for sighting in self.sightings():
            if sighting.job == job.number:
                tries[sighting.unit].append(sighting.run)
        assert sorted(tries) == sorted(UNITS[job.procedure]), "a piece of work is lost"
        for unit, runs in tries.items():
            assert not any(self._is_recorded(unit, run) for run in runs[:-1]), f"{unit} ran again after it had finished"
            assert unit in _STEPS or self._is_recorded(unit, runs[-1]), f"{unit} never succeeded"
            self.counts["pieces of work"] += 1
            self.counts["pieces begun again, after a cut before their record"] += len(runs) - 1
            if job.procedure == "loads":
                assert runs[-1] in self._batches(unit), f"the rows of {unit} are lost"
        if job.procedure == "listen":
            assert self._loaded_lots() == self._lots, "a listener's rows are lost"
        self.counts["jobs completed"] += 1

    def check_agent(self):
        updates = str(sum(job.procedure == "update" for job in self.jobs))
        ran = self.server.client.run(text="-READFILE COUNTED\n-TYPE &&BEFORE &&AFTER &N", agent="desk")
        assert " ".join(ran.output).split() == [updates] * 3, f"the agent's state is wrong: {ran}"

    def check_tidy(self, patience=30):
        """When all is done, and the server has been stopped."""
        with suppress(AssertionError):
            until(lambda: not self.processes(), patience)
        assert not self.processes(), f"a process is left: {self.processes()}"
        state = self.root / ".agentsrv"
        left = [*self.root.rglob(".agentsrv-*.*"), *state.glob("work/*"), *state.glob("unfinished/*")]
        assert not left, f"a temporary file is left: {left}"
        assert not list(self.root.glob("drop/*.csv")), "a listener's file is left"
        assert len(list(state.glob("agents/*/*"))) <= 2, "an agent's old files are left"
        tables = self.postgresql.sql("SELECT tablename FROM pg_tables WHERE schemaname ~ '^(public|pg_temp)'")
        tables += self._lite("SELECT name FROM sqlite_master WHERE type = 'table'")
        assert {name for (name,) in tables} == {*_TABLES, "lite", "lots"}, f"a staging table is left: {tables}"

    def _is_recorded(self, unit, run):
        found = self.server.client.get(run)
        if unit in _STEPS:
            return any(step.name == unit and step.status == "succeeded" for step in found.steps)
        return found.status == "succeeded"

    def _batches(self, unit):
        """How many rows each run has in a target."""
        if unit not in _FILES:
            query = f"SELECT batch, count(*) FROM {unit} GROUP BY batch"
            return dict(self._lite(query) if unit == "lite" else self.postgresql.sql(query))
        path = self.root / _FILES[unit]
        header, *lines, rest = (path.read_text() if path.exists() else "ID,BATCH\n").split("\n")
        assert (header, rest) == ("ID,BATCH", ""), f"the target {unit} is half written"
        return {int(batch): count for batch, count in Counter(line.split(",")[1] for line in lines).items()}

    def _loaded_lots(self):
        return {lot for (lot,) in self._lite("SELECT lot FROM lots")}

    def _lite(self, statement):
        with closing(sqlite3.connect(self.root / "lite.db", isolation_level=None, timeout=60)) as connection:
            return connection.execute(statement).fetchall()
