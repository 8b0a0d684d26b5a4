"""Kills a night's processes at random in mid-work, starts them again, and resumes what was cut off."""

import random
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import sqlalchemy

from fexlang.errors import Code
from tests.projects import AGENTSRV, until
from tests.trials.night import UNITS

_WRITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"


def kill_together(processes):
    """None has time to tidy up after another."""
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)


class Killer:
    def __init__(self, night, seed):
        self.night, self.server, self.counts = night, night.server, night.counts
        self.random = random.Random(seed)
        self.unfinished = []
        self._command = None
        self._watch = sqlalchemy.create_engine(night.postgresql.url, isolation_level="AUTOCOMMIT").connect()

    def close(self):
        if self._command and self._command.poll() is None:
            self._command.kill()
            self._command.wait()
        self._watch.close()
        self._watch.engine.dispose()

    def round(self, victim, procedure):
        """Aims at a job of that procedure. All other unfinished jobs are resumed beside it."""
        night = self.night
        if not any(job.procedure == procedure for job in self.unfinished):
            # Of several updates, some are still queued at the kill.
            self.unfinished += [night.new_job(procedure) for _ in range(3 if procedure == "update" else 1)]
        job = next(job for job in self.unfinished if job.procedure == procedure)
        start = (night.root / "evidence").stat().st_size
        if victim == "command":
            self._start_by_command(job)
        self._start([other for other in self.unfinished if other is not job or victim != "command"])
        worker = self._await_moment(job, start)
        under_way = self._under_way()
        if hit := self._is_at_work(job):
            self._kill(victim, worker)
            self.counts.update(["kills", f"kills of {victim}", f"kills during {procedure}", *under_way])
        cut = self._settle()
        self.counts["kills that cut a run off"] += cut
        assert hit or not cut

    def kill_a_console(self):
        """Its temporary agent goes when the next console starts."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": self.night.root}
        with subprocess.Popen([AGENTSRV, "console"], **pipes) as console:
            console.stdin.write("WORK TABLE some\nN\n1\nEND\n-TYPE held\n")
            console.stdin.flush()
            assert console.stdout.readline() == "held\n"
            console.kill()
        assert any(agent.name.startswith("console-") for agent in self.server.client.agents())
        assert self.server.command("console", input="").returncode == 0
        assert [agent.name for agent in self.server.client.agents()] == ["desk"]

    def finish(self):
        self._start(self.unfinished)
        assert not self._settle()

    def _start(self, jobs):
        client = self.server.client
        for job in jobs:
            if job.runs:
                job.runs.append(client.resume(job.runs[-1], wait=False).id)
            else:
                job.runs.append(client.run(job.procedure, job.parameters, agent=job.agent, wait=False).id)

    def _start_by_command(self, job):
        words = [f"{name}={value}" for name, value in job.parameters.items()] + ["--agent", "desk"] * bool(job.agent)
        words = ["resume", str(job.runs[-1])] if job.runs else ["run", job.procedure, *words]

        def newest():
            return next((run.id for run in self.server.client.runs(page_size=1)), 0)

        before, quiet = newest(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._command = subprocess.Popen([AGENTSRV, *words], cwd=self.night.root, **quiet)
        until(lambda: newest() != before)
        job.runs.append(newest())

    def _await_moment(self, job, start):
        """Until some of the job's pieces have begun, and then until it writes or a little later. Gives its worker."""
        night, choose = self.night, self.random

        def begun():
            return [each for each in night.sightings(start) if each.job == job.number]

        left = set(UNITS[job.procedure]) - {each.unit for each in night.sightings() if each.job == job.number}
        wanted = choose.randint(1, max(len(left) - 1, 1))
        self._spin(lambda: len(begun()) >= wanted, job)
        if job.procedure in ("loads", "listen") and choose.random() < 0.8:
            self._spin(self._under_way, job)
        else:
            time.sleep(choose.random() * 0.01)
        return begun()[-1].worker if begun() else None

    def _spin(self, condition, job):
        """Looks much more often than `until`, since a write is soon over."""
        for _ in range(3000):
            for _ in range(20):
                if condition():
                    return
                time.sleep(0.001)
            if not self._is_at_work(job):
                return
        raise AssertionError(f"{job} is stuck")

    def _is_at_work(self, job):
        return not self.server.client.get(job.runs[-1]).ended

    def _under_way(self):
        signs = {
            "kills with a file half written": self.night.scraps(),
            "kills in a SQLite load's transaction": (self.night.root / "lite.db-journal").exists(),
            "kills in a PostgreSQL load's transaction": self._watch.exec_driver_sql(_WRITING).scalar(),
        }
        return [name for name, sign in signs.items() if sign]

    def _kill(self, victim, worker):
        """Only ever the server or the command that this trial started, and their descendants."""
        top = psutil.Process((self._command if victim == "command" else self.server.process).pid)
        chosen = [top]
        if victim == "everything":
            chosen += top.children(recursive=True)
        elif victim == "template":
            chosen = top.children()
        elif victim in ("worker", "any worker"):
            workers = [each for template in top.children() for each in template.children()]
            aimed = [each for each in workers if each.pid == worker and victim == "worker"]
            chosen = aimed or self.random.sample(workers, min(len(workers), 1))
        kill_together(chosen)
        if victim in ("server", "everything"):
            self.server.kill()
            self.server.start()

    def _settle(self):
        """Waits until all is at rest, and checks it. Returns whether a run was cut off."""
        client = self.server.client
        until(lambda: not any(map(self._is_at_work, self.unfinished)), 120)
        if self._command:
            self._command.wait(60)
        self.night.check_at_rest()
        for job in list(self.unfinished):
            run = client.get(job.runs[-1])
            if run.status == "succeeded":
                self.night.check_done(job)
                self.unfinished.remove(job)
            else:
                # Neither a lock that is stuck, nor a resume that lacks something.
                assert run.error.code == Code.INTERRUPTED, self.server.printed(run).stderr
        self.counts["runs cut off and resumed"] += len(self.unfinished)
        return bool(self.unfinished)
