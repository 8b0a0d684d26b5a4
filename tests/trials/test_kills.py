"""Random `kill -9`s in a night's batch, each followed by a restart and a resume."""

import os
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from tests.projects import AGENTSRV, until
from tests.trials.night import UNITS, Night
from tests.trials.night.killing import Killer, kill_together
from tests.trials.soak import SOAK

VICTIMS = {"worker": 6, "any worker": 3, "template": 1, "server": 4, "command": 4, "everything": 2}
LONG = [("sqlite", 1, 75), ("sqlite", 2, 75), ("postgresql", 3, 50)]
QUICK = {
    "sqlite": [("worker", "loads"), ("everything", "nested"), ("command", "listen")],
    "postgresql": [("worker", "commits")],
}


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.mark.soak
@pytest.mark.parametrize(("store", "seed", "kills"), LONG if SOAK else [(store, 1, 0) for store in QUICK])
def test_random_kills(new_server, postgresql, request, store, seed, kills):
    setting = f'[store]\nurl = "{request.getfixturevalue("store_url")}"\n' if store == "postgresql" else ""
    night = Night(new_server, postgresql, setting)
    new_server.start()
    with closing(Killer(night, f"{os.environ.get('SEED', 1)}.{seed}")) as killer:
        killer.unfinished.append(night.new_job("update"))  # the first kill may meet it too
        for victim, procedure in QUICK[store]:
            killer.round(victim, procedure)
        while night.counts["kills"] < kills or not night.counts["kills that cut a run off"]:
            assert night.counts["kills"] < kills + 20, "the kills miss"
            [victim] = killer.random.choices([*VICTIMS], VICTIMS.values())
            killer.round(victim, killer.random.choice([*UNITS, "loads"]))
        killer.finish()
        if SOAK:
            killer.kill_a_console()
    night.check_agent()
    # A server that starts removes the work folders of successes that a kill has left.
    new_server.close()
    new_server.start().close()
    night.check_tidy()
    print("", *(f"{count:6} {name}" for name, count in sorted(night.counts.items())), sep="\n")
    assert night.counts["kills that cut a run off"] >= kills // 3


def test_a_shell_line_that_outlives_all_of_agentsrv_is_ended_by_the_next_command(new_project):
    line = "-UNIX sleep 600 & echo $! > pid; wait"
    with subprocess.Popen([AGENTSRV, "run", "-c", line], cwd=new_project.root) as command:
        until(lambda: (new_project.root / "pid").exists() and new_project.read("pid"))
        until(lambda: any(path.stat().st_size for path in new_project.root.glob(".agentsrv/unfinished/*")))
        family = [top := psutil.Process(command.pid), *top.children(recursive=True)]
        [sleeper] = [each for each in family if each.pid == int(new_project.read("pid"))]
        ours = [each for each in family if each not in (sleeper, sleeper.parent())]
        kill_together(ours)
    until(lambda: all(map(is_dead, ours)))
    assert not is_dead(sleeper)
    assert "interrupted" in new_project.command("runs").stdout
    until(lambda: is_dead(sleeper))


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


def test_each_check_finds_a_planted_fault(new_server, postgresql):
    night, root = Night(new_server, postgresql, ""), new_server.root
    client = new_server.start().client

    # A journal that forgets: the resume does again what had succeeded.
    job = night.new_job("nested")
    nested = root / "procedures/night/nested.fex"
    nested.write_text(nested.read_text() + "-UNIX test -e mended\n")
    failed = client.run("nested", job.parameters)
    night.check_done(job)
    with closing(sqlite3.connect(root / ".agentsrv/store.db", isolation_level=None, timeout=60)) as store:
        store.execute("DELETE FROM journal")
    new_server.write({"mended": ""})
    assert client.resume(failed.id).status == "succeeded"
    with pytest.raises(AssertionError, match="ran again"):
        night.check_done(job)
    with pytest.raises(AssertionError, match="work is lost"):
        night.check_done(night.new_job("commits"))
    night.new_job("update")
    with pytest.raises(AssertionError, match="state is wrong"):
        night.check_agent()

    night.check_at_rest()
    for name, text, words in [
        ("out/appended.csv", "ID,BATCH\n0,1\n", "half written"),
        ("out/.agentsrv-1.tmp", "", "temporary file"),
        ("done/1.csv", "", "rows are lost"),
    ]:
        new_server.write({name: text})
        with pytest.raises(AssertionError, match=words):
            night.check_at_rest()
        (root / name).unlink()
    client.run(text="-UNIX sleep 600", wait=False)
    with pytest.raises(AssertionError, match="a run stays"):
        night.check_at_rest()
    with pytest.raises(AssertionError, match="a process is left"):
        night.check_tidy(patience=0)
    new_server.close()
    night.check_tidy()
    postgresql.sql("CREATE TABLE stage (id INTEGER)")
    with pytest.raises(AssertionError, match="staging table"):
        night.check_tidy()
