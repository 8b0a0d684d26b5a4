"""Chooses where and how a run is broken, and breaks it.

A procedure has a gate before each piece of work. It reads there which gate is armed, and if that is its own, it waits
on a named pipe for the word to go on or to fail. That takes no shell line, which would change what a resume does.
"""

import errno
import os
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.projects import until
from tests.trials.night.killing import kill_together

GATE_FILES = {
    "procedures/gate.fex": """\
-RUN
-TYPE gate &GATE &K
-READ armed, &ARMED_GATE, &ARMED_KEY
-CLOSE armed
-IF &ARMED_GATE NE &GATE OR &ARMED_KEY NE &K GOTO PASSED;
-READ pipe, &WORD
-CLOSE pipe
-IF &WORD EQ 'error' GOTO ERROR ELSE IF &WORD NE 'quit' GOTO PASSED;
-QUIT FOCUS 8
-ERROR
TABLE FILE absent
PRINT *
END
-RUN
-PASSED
""",
    "edasprof.prf": "FILEDEF armed DISK armed.txt\nFILEDEF pipe DISK gate.pipe\nSET HOLDLIST=PRINTONLY, ASNAMES=ON\n",
    "armed.txt": "-1,0\n",
}

_ACTS = {"error": 20, "quit": 12, "kill worker": 36, "kill command": 3, "kill everything": 2, "cut connection": 20}
_COMMIT_MOMENTS = ("before commit", "after commit", "after commit", "late commit")
_MOMENTS = {"error": ["gate"], "quit": ["gate"], "cut connection": _COMMIT_MOMENTS}
"""A kill may come at any moment."""
_SOON_SECONDS = 0.04
_WATCH_SECONDS = 1


@dataclass(frozen=True)
class Break:
    gate: int
    key: int
    act: str
    moment: str
    """`gate`, `soon` after it, or one of `_COMMIT_MOMENTS`."""
    delay: float
    path: str | None
    """The file that the next command changes; None for a table on a server."""

    @property
    def needs_command(self):
        return self.act in ("kill command", "kill everything")

    def __str__(self):
        return f"{self.act} ({self.moment}) from gate {self.gate} with K={self.key}"


def gates_passed(output):
    """Each gate's number and key, in the order of the run's output."""
    return [(int(gate), int(key)) for gate, key in re.findall(r"^gate (\d+) +(\d+)", output, re.MULTILINE)]


def choose_breaks(case, passed, random):
    """One to three. Each later one is at a gate that a retry or a resume is likely to come to."""
    breaks, candidates = [], passed
    for _ in range(random.randint(1, 3)):
        breaks.append(chosen := _choose_break(case, candidates, random))
        procedure = case.gates[chosen.gate].procedure
        again = [(gate, key) for gate, key in passed if key == chosen.key and case.gates[gate].procedure == procedure]
        candidates = random.choice([again, passed[passed.index((chosen.gate, chosen.key)) :]])
    return breaks


def _choose_break(case, candidates, random):
    while True:
        [act] = random.choices([*_ACTS], _ACTS.values())
        moment = random.choice(_MOMENTS.get(act, ("gate", "gate", "soon", "soon", *_COMMIT_MOMENTS)))
        fitting = candidates
        if moment in _COMMIT_MOMENTS:
            fitting = [(gate, key) for gate, key in fitting if case.gates[gate].target]
        if act == "cut connection":
            fitting = [(gate, key) for gate, key in fitting if not _changed_file(case, gate, key)]
        if fitting:
            gate, key = random.choice(fitting)
            return Break(gate, key, act, moment, random.random() * _SOON_SECONDS, _changed_file(case, gate, key))


def _changed_file(case, gate, key):
    if not (name := case.gates[gate].target):
        return None
    path = case.targets[name.replace("&K", str(key))].path
    return "../scratch.db" if case.engine == "sqlite" and not path else path


class Breaker:
    """Makes the breaks in turn, through a run and its resumes."""

    def __init__(self, root, proxy, breaks):
        self.waiting = list(breaks)
        self.made = []
        self._root, self._proxy, self._pipe = root, proxy, root / "gate.pipe"
        self._at_commit = None
        self._lock = threading.Lock()
        if proxy:
            proxy.choose = self._choose_at_commit
        self._arm()

    def watch(self, has_ended, command):
        """Break a run until it has ended. `command` is its process, or None if the test holds the supervisor."""
        while not has_ended(0.005):
            if self.waiting and (pipe := self._open_pipe()):
                with suppress(BrokenPipeError, psutil.NoSuchProcess), pipe:
                    self._break(pipe, command, has_ended)
        with self._lock:
            self._at_commit = None

    def _arm(self):
        self._pipe.unlink(missing_ok=True)
        os.mkfifo(self._pipe)
        draft = self._root / "armed.new"
        draft.write_text(f"{self.waiting[0].gate},{self.waiting[0].key}\n" if self.waiting else GATE_FILES["armed.txt"])
        draft.replace(self._root / "armed.txt")

    def _open_pipe(self):
        """None while no procedure waits on it."""
        try:
            return open(os.open(self._pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return None

    def _break(self, pipe, command, has_ended):
        worker = until(lambda: _reader_of(self._pipe) or has_ended(0))
        if worker is True:  # an earlier break has ended the run meanwhile
            return
        chosen = self.waiting.pop(0)
        self._arm()
        victims = _victims(chosen, worker, command)

        def act():
            self.made.append(chosen)
            kill_together(victims)

        if chosen.act in ("error", "quit"):
            pipe.write(f"{chosen.act}\n".encode())
        elif chosen.moment == "soon":
            _let_go(pipe)
            time.sleep(chosen.delay)
        elif chosen.moment != "gate" and chosen.path:
            _await_commit(self._root / chosen.path, chosen.moment, pipe)
        elif chosen.moment != "gate":
            self._at_commit = (worker, chosen.moment, act)
            _let_go(pipe)
            return
        if not (victims and has_ended(0)):  # or the kill might meet the next run
            act()
            if chosen.act == "kill worker":  # it may have become idle, and must not be given the next run as it dies
                until(lambda: not worker.is_running())

    def _choose_at_commit(self, port):
        with self._lock, suppress(psutil.NoSuchProcess):
            if self._at_commit:
                worker, moment, act = self._at_commit
                if any(each.laddr.port == port for each in worker.net_connections("tcp4")):
                    self._at_commit = None
                    return moment, act
        return None


def _victims(chosen, worker, command):
    if chosen.act == "kill worker":
        return [worker]
    if not chosen.needs_command:
        return []
    top = psutil.Process(command.pid)
    return [top] if chosen.act == "kill command" else [top, *top.children(recursive=True)]


def _reader_of(pipe):
    """The descendant of this process that has the pipe open."""
    for process in psutil.Process().children(recursive=True):
        for link in Path(f"/proc/{process.pid}/fd").glob("*"):
            with suppress(OSError):
                if link.readlink() == pipe:
                    return process
    return None


def _let_go(pipe):
    pipe.write(b"go\n")
    pipe.close()


def _await_commit(path, moment, pipe):
    """Let the procedure go on, and return as near to its change of the file as can be seen from outside.

    Before a commit, a draft or SQLite's journal appears in the folder. After it, the file is new and the journal gone.
    """
    journal, deadline = Path(f"{path}-journal"), time.monotonic() + _WATCH_SECONDS
    watched = [path, path.parent] if moment == "before commit" else [path]
    before = _times(watched)
    _let_go(pipe)
    while time.monotonic() < deadline and (
        _times(watched) == before or (moment == "after commit" and journal.exists())
    ):
        time.sleep(0.0001)


def _times(paths):
    with suppress(FileNotFoundError):
        return [path.stat().st_mtime_ns for path in paths]
    return None
