"""A project folder with a real supervisor and real workers, as tests use it."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from agentsrv import api
from agentsrv_client.client import Client

AGENTSRV = str(Path(sys.executable).with_name("agentsrv"))


@dataclass
class Ran:
    """A run, with what the command line would print of it."""

    run: api.Run
    stdout: str
    stderr: str

    @property
    def lines(self):
        return [line.rstrip() for line in self.stdout.splitlines()]


class Project:
    def __init__(self, root, zone=None):
        """`zone` is that of its agents' clocks."""
        self.root = root
        self._zone = {"TZ": zone} if zone else {}
        self._client = None

    @property
    def client(self):
        if not self._client:
            with patch.dict(os.environ, self._zone):
                self._client = Client.local(self.root)
        return self._client

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text, encoding="utf-8", newline="")

    def read(self, name):
        return (self.root / name).read_text(encoding="utf-8")

    def run(self, main, parameters=None, **options):
        """Run text as `main.fex`."""
        self.write({"main.fex": main})
        return self.printed(self.client.run("main.fex", parameters, **{"timeout": 120} | options))

    def resume(self, ran, **options):
        return self.printed(self.client.resume(ran.run.id, **options))

    def printed(self, run):
        out, err = [], [f"{step.name}: {step.note}\n" for step in run.steps if step.note]
        for line in self.client.log(run.id):
            if line.kind == "result":
                out.append(b"".join(self.client.result(line.run, line.text)).decode())
            else:
                (out if line.kind == "output" else err).append(line.text + "\n")
        return Ran(run, "".join(out), "".join(err))

    def command(self, *arguments, **options):
        """The real command, to its end."""
        return subprocess.run(
            [AGENTSRV, *arguments], cwd=self.root, capture_output=True, text=True, timeout=120, **options
        )

    def empty(self):
        """Remove the user's files and tables, and keep the store and the warm workers."""
        for path in self.root.iterdir():
            if path.is_dir() and not path.is_symlink():
                if path.name not in (".agentsrv", ".agentsrv-key"):
                    shutil.rmtree(path)
            else:
                path.unlink()
        if (local := self.root / ".agentsrv/local.db").exists():
            with closing(sqlite3.connect(local, isolation_level=None)) as connection:
                own = "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%'"
                for kind, name in connection.execute(own).fetchall():
                    connection.execute(f'DROP {kind} "' + name.replace('"', '""') + '"')

    def close(self):
        if self._client:
            self._client.close()
            self._client = None


def until(condition, seconds=60):
    """Wait for something that must come, and return it."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result
