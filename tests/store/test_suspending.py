"""Commands that are suspended by Ctrl-Z, or frozen by SIGSTOP."""

import os
import random
import signal
import sqlite3
import subprocess
import time
import uuid
from contextlib import ExitStack, closing

import psutil
import pytest
import sqlalchemy

from agentsrv.store.postgresql.lease import LOCK_CLASS
from tests.clusters import flow, gate
from tests.projects import AGENTSRV, until

WRITING = flow("a RUN row FOR EACH NUMBER FROM 1 TO 50000 PARALLEL 4")


@pytest.fixture
def spawn(new_project):
    """Start a command as a shell starts a job. In our own process group SIGTSTP might be ignored."""
    with ExitStack() as stack:

        def started(*arguments, **options):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(
                [AGENTSRV, *arguments], cwd=new_project.root, process_group=0, **quiet, **options
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield started


def ask(url, query):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        return connection.exec_driver_sql(query).scalar()


def is_store_free(project, setting):
    if setting:
        url = setting.split('"')[1]
        return ask(url, f"SELECT pg_try_advisory_xact_lock({LOCK_CLASS}, hashtext(current_schema()))")
    with closing(sqlite3.connect(project.root / ".agentsrv/store.db", timeout=0, isolation_level=None)) as connection:
        return connection.execute("BEGIN IMMEDIATE").connection.in_transaction


@pytest.mark.parametrize("command", ["run", "console", "serve"])
def test_ctrl_z_leaves_the_store_free(new_server, new_project, spawn, store_setting, command):
    row = "-TYPE row\n-IF &NUMBER NE 20 GOTO DONE;\n-UNIX touch begun\n-DONE\n"
    new_project.write({"agentsrv.toml": store_setting, "row.fex": row, "main.fex": WRITING})
    if command == "serve":
        process = new_server.start(process_group=0).process
        run = new_server.client.run("main", wait=False)
    elif command == "run":
        process = spawn("run", "main")
    else:
        process = spawn("console", stdin=subprocess.PIPE)
        process.stdin.write(b"EX main\n")
        process.stdin.close()
    until((new_project.root / "begun").exists)
    pauses = random.Random(0)
    for _ in range(25):
        time.sleep(pauses.uniform(0.01, 0.03))
        process.send_signal(signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        try:
            assert is_store_free(new_project, store_setting)
        finally:
            process.send_signal(signal.SIGCONT)
    if command == "serve":
        assert new_server.client.cancel(run.id).status == "cancelled"


@pytest.fixture
def frozen(new_project, spawn, store_url):
    """A command that is frozen for longer than its lease, its shell line, and what PostgreSQL calls its sessions."""
    label = uuid.uuid4().hex
    settings = f'[store]\nurl = "{store_url}&application_name={label}"\nlease_seconds = 2\n'
    new_project.write({"agentsrv.toml": settings, "main.fex": gate("go")})
    command = spawn("run", "main")
    until((new_project.root / "go.reached").exists)
    shell = psutil.Process(int(new_project.read("go.reached")))
    command.send_signal(signal.SIGSTOP)
    until(lambda: shell.status() in (psutil.STATUS_STOPPED, psutil.STATUS_DISK_SLEEP))
    until(lambda: ask(store_url, "SELECT expires < date_part('epoch', clock_timestamp()) FROM supervisors"))
    return command, shell, label


def test_a_frozen_supervisors_work_goes_on_when_it_does(new_project, frozen):
    command, _, _ = frozen
    new_project.write({"go": ""})
    command.send_signal(signal.SIGCONT)
    assert command.wait(60) == 0


def test_a_frozen_supervisors_work_is_killed_when_others_may_repeat_it(new_project, frozen, store_url):
    command, shell, label = frozen
    ask(store_url, f"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = '{label}'")
    until(lambda: not shell.is_running() or shell.status() == psutil.STATUS_ZOMBIE)
    command.send_signal(signal.SIGCONT)
    assert command.wait(60) == 1
    assert new_project.client.get("last").status == "interrupted"
