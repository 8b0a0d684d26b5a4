"""File listeners through failures, retries, kills and resumes."""

import hashlib
import json
import os
import re
import signal
import time
from contextlib import closing
from functools import partial

import pytest

from agentsrv.project.folder import Project as Folder
from agentsrv.store import retention
from agentsrv.store.opening import open_store
from fexlang.errors import FexError
from tests.listeners import (
    FAIL,
    FORGIVE,
    HOLD,
    LOAD,
    LOAD_HELD,
    UNRELATED,
    drop,
    flow,
    left,
    listen,
    loaded,
    succeeds,
    waiting,
)
from tests.projects import until

GATE = "-UNIX test -e mended\n"
GATE_STEP = "gate COMMAND 'test -e mended'"
FAIL_ONCE = "-UNIX test -e tried || { touch tried; exit 1; }\n"
KILL_ONCE = "-UNIX test -e tried || { touch tried; kill -9 $PPID; }\n"
ARRIVE = "-UNIX test -e tried || { printf 'LOT\\n9\\n' > drop/lot9.csv; touch drop/lot9.csv.ok; }\n"
NINE = ["lot9.csv", "lot9.csv.ok"]


def fails(project, text):
    ran = project.run(text)
    assert ran.run.status in ("failed", "interrupted") and not re.search("FOC(90099|224)", ran.stderr), ran.stderr
    return ran


def resumes(project, ran, **options):
    project.write({"mended": ""})
    resumed = project.resume(ran, **options)
    assert resumed.run.status == "succeeded", resumed.stderr
    return resumed


@pytest.mark.parametrize(
    "text",
    [
        HOLD + LOAD_HELD + GATE,
        HOLD + LOAD_HELD + KILL_ONCE,
        HOLD + flow("a RUN held USING batch", GATE_STEP + " AFTER a"),
        flow("a RUN both", GATE_STEP + " AFTER a"),
        flow("a RUN both AS STORED PROCEDURE", GATE_STEP + " AFTER a"),
        flow("a RUN one FOR EACH ROW IN inbox", GATE_STEP + " AFTER a"),
        flow("a RUN second FOR EACH ROW IN inbox"),
        flow(
            "a RUN hold RETURNING HOLD batch",
            "b RUN audit AFTER a",
            GATE_STEP + " AFTER b",
            "c RUN held USING batch AFTER gate",
        ),
    ],
)
def test_after_a_load_the_files_wait_for_the_resume(project, text):
    listen(project)
    drop(project, 1, 2)
    project.write({"second.fex": f"-IF &LOT EQ 1 GOTO GO;\n{GATE}-GO\n" + LOAD.replace("inbox", "INROWS")})
    ran = fails(project, text)
    os.utime(project.root / "drop/lot1.csv", (1, 1))
    project.write({"other.fex": LOAD})
    drop(project, 3)
    assert f"lot2.csv is left: run {ran.run.id} may have" in project.printed(project.client.run("other")).stderr
    drop(project, 9)
    resumes(project, ran)
    assert (loaded(project), left(project)) == ([1, 2, 3], NINE)


@pytest.mark.parametrize("discard", ["DELETE", "ARCHIVE", "KEEP"])
@pytest.mark.parametrize(
    "step",
    [
        LOAD + ARRIVE + FAIL_ONCE,
        LOAD.replace("APPEND", "REPLACE") + ARRIVE + KILL_ONCE,
        HOLD + LOAD_HELD + ARRIVE + FAIL_ONCE,
    ],
    ids=["append", "replace", "staged"],
)
def test_a_retry_reads_the_same_files_again(project, step, discard):
    listen(project, DISCARD=discard, ARCHIVE="done")
    drop(project, 1, 2)
    project.write({"done/lot1.csv": "LOT\n7\n", "work.fex": step.replace("-UNIX", "-TYPE &LINES\n-UNIX", 1)})
    assert succeeds(project, flow("a RUN work RETRY 1")).lines == ["2", "2"]
    shown = succeeds(project, "TABLE FILE lots IN local PRINT * ON TABLE PCHOLD FORMAT CSV END")
    assert shown.lines[1:] == ["1,lot1.csv", "2,lot2.csv"]
    assert left(project) == (["lot1.csv", "lot2.csv", *NINE] if discard == "KEEP" else NINE)


def test_a_resumed_loop_gives_each_turn_its_own_files(project):
    listen(project)
    turn = LOAD + "-TYPE &LINES\n"
    ran = fails(project, turn + ARRIVE + turn + FAIL_ONCE + turn)
    drop(project, 1, 2)
    assert resumes(project, ran).lines == ["0", "1", "2"]
    assert (loaded(project), left(project)) == ([1, 2, 9], [])


@pytest.mark.parametrize("before", ["", UNRELATED])
def test_a_bad_file_may_be_corrected_before_the_resume(project, before):
    listen(project)
    drop(project, 1, 2)
    project.write({"drop/lot2.csv": "LOT\n666\n"})
    project.write({"drop/lot2.csv.ok": ""})
    ran = fails(project, HOLD + before + "-UNIX ! grep -q 666 drop/*\n" + LOAD_HELD)
    drop(project, 2)
    resumes(project, ran)
    assert (loaded(project), left(project)) == ([1, 2], [])


def test_a_resume_stops_if_a_loaded_file_has_left_the_archive(project):
    listen(project, DISCARD="ARCHIVE", ARCHIVE="done")
    drop(project, 1, 2)
    ran = fails(project, LOAD.replace("APPEND", "REPLACE") + GATE)
    (project.root / "done/lot1.csv").unlink()
    assert "has loaded drop/lot1.csv, which is no longer in done" in project.resume(ran).stderr
    assert loaded(project) == [1, 2]


def test_a_resume_takes_a_free_file_back_unless_another_run_has_had_it(project):
    listen(project)
    text = flow("a RUN hold RETURNING HOLD batch", GATE_STEP + " AFTER a", "c RUN held USING batch AFTER gate")
    drop(project, 1)
    first, second = fails(project, text), fails(project, text)
    with pytest.raises(FexError, match=f"run {second.run.id} has since taken drop/lot1.csv; resume with --from a"):
        project.resume(first)
    resumes(project, second)
    resumes(project, first, from_steps=["a"])
    assert (loaded(project), left(project)) == ([1], [])


def test_a_skipped_step_or_a_failure_that_stays_forgiven_leaves_the_file_waiting(project):
    listen(project)
    project.write({"broken.fex": HOLD + UNRELATED + FAIL, "lax.fex": HOLD + LOAD_HELD.replace("LOT ", "NO ") + FORGIVE})
    drop(project, 1)
    resumes(project, fails(project, flow("a RUN broken")), skip_steps=["a"])
    drop(project, 2)
    (project.root / "mended").unlink()
    resumes(project, fails(project, flow("a RUN lax", "b RUN audit AFTER a", GATE_STEP + " AFTER b")))
    assert waiting(project) == ["drop/lot1.csv", "drop/lot2.csv"]
    drop(project, 2)
    assert waiting(project) == ["drop/lot1.csv"]


def test_a_command_lists_and_releases_the_files_that_wait(new_project):
    listen(new_project)
    drop(new_project, 1)
    run = fails(new_project, HOLD + UNRELATED + GATE + LOAD_HELD).run.id
    assert json.loads(new_project.command("listeners", "--json").stdout) == [{"path": "drop/lot1.csv", "run": run}]
    assert new_project.command("listeners", "release", str(run)).stderr == "released drop/lot1.csv\n"
    with pytest.raises(FexError, match=f"no file waits for run {run}"):
        new_project.client.release_files(run)
    succeeds(new_project, LOAD)
    with pytest.raises(FexError, match="has since taken"):
        new_project.client.resume(run)
    assert loaded(new_project) == [1]


def test_a_file_waits_beyond_its_runs_history_and_a_deleted_one_goes_with_it(new_project, store_setting):
    project = new_project
    project.write({"agentsrv.toml": store_setting})
    listen(project, MAXFILES="1")
    drop(project, 1, 2)
    run = fails(project, LOAD + HOLD + LOAD_HELD + GATE).run.id
    assert left(project, f".agentsrv/discarded/{run}") == ["lot1.csv"]
    folder = Folder.open(project.root)
    with closing(open_store(folder)) as store:
        while batch := store.read(partial(retention.prepare, folder, time.time() + 1e9)):
            store.write(partial(retention.remove, batch))
    assert (list(project.client.runs()), left(project, ".agentsrv/discarded")) == ([], [])
    assert f"release {run}" in succeeds(project, LOAD).stderr
    project.client.release_files(run)
    succeeds(project, LOAD)
    assert loaded(project) == [1, 2, 2]


@pytest.mark.parametrize("is_resumed", [True, False])
def test_files_that_a_killed_run_was_discarding_are_not_loaded_again(project, is_resumed):
    listen(project, DISCARD="ARCHIVE", ARCHIVE="done")
    drop(project, 1, 2, 3)
    # A pipe in the second file's place holds the run up when it looks whether that has changed.
    pipe = "mv drop/lot2.csv lot2 && mkfifo drop/lot2.csv"
    project.write({"drop/lot2.csv": ""})
    project.write({"drop/lot2.csv.ok": ""})
    project.write({"main.fex": HOLD + LOAD_HELD + f"-UNIX test -e mended || {{ echo $PPID > pid && {pipe}; }}"})
    run = project.client.run("main.fex", wait=False)
    until(lambda: (project.root / "done/lot1.csv").exists())
    os.kill(int(project.read("pid")), signal.SIGKILL)
    ran = project.printed(project.client.get(run.id, wait=True))
    (project.root / "lot2").replace(project.root / "drop/lot2.csv")
    assert (ran.run.status, "lot3.csv" in left(project)) == ("interrupted", True)
    resumes(project, ran) if is_resumed else succeeds(project, LOAD)
    assert (loaded(project), left(project), len(left(project, "done"))) == ([1, 3], [], 3)


@pytest.mark.parametrize(
    ("text", "rows", "waits"),
    [
        ("INSERT INTO lots VALUES (1, 'x')", 1, False),
        ("INSERT INTO lots VALUES (1, 'x'); END\nSQL {engine} INSERT INTO lots VALUES (1, 'x')", 1, True),
        ("INSERT INTO lots VALUES (NULL, 'x')", 0, False),
        ("BEGIN; END\nSQL {engine} INSERT INTO lots VALUES (1, 'x'); END\nSQL {engine} SELECT nothing", 0, False),
    ],
)
def test_sql_counts_as_a_load_unless_the_database_has_refused_or_undone_it(database, text, rows, waits):
    project = database.project
    listen(project)
    drop(project, 1)
    database.sql("DROP TABLE IF EXISTS lots", "CREATE TABLE lots (lot INTEGER NOT NULL UNIQUE, origin VARCHAR(9))")
    database.run(HOLD + f"ENGINE {{engine}} SET DEFAULT_CONNECTION db\nSQL {{engine}} {text}; END")
    assert (len(database.sql("SELECT * FROM lots")), bool(waiting(project))) == (rows, waits)
    assert bool(left(project)) == (waits or not rows)


def test_a_kept_file_that_an_earlier_version_has_loaded_is_not_taken_again(project):
    listen(project, PICKUP="IMMEDIATE", DISCARD="KEEP")
    drop(project, 1, trigger=False)
    file = project.root.resolve() / "drop/lot1.csv"
    status, record = file.stat(), f".agentsrv/listeners/{hashlib.sha256(bytes(file)).hexdigest()}"
    project.write({record: f"(({status.st_ino}, {status.st_size}, {status.st_mtime_ns}), ())"})
    succeeds(project, LOAD)
    os.utime(file, (1, 1))
    succeeds(project, LOAD)
    assert loaded(project) == []
