"""File listeners: which files a request takes, and what becomes of them."""

import os
import shutil
import sys

import pytest

from tests.projects import until

MASTER = """FILENAME=inbox, SUFFIX=DFIX, DATASET=C:\\elsewhere\\sample.csv, $
FIELDNAME=LOT, USAGE=I5, ACTUAL=A5V, $
FIELDNAME=ORIGIN, ALIAS=INSTANCE, USAGE=A32, ACTUAL=A32, $
"""
ACCESS = {"DIRECTORY": "drop", "NAME": "lot*", "EXTENSION": "csv", "PICKUP": "TRIGGER", "TRIGGER": "ok"}
LOAD = "TABLE FILE inbox PRINT LOT ORIGIN ON TABLE LOAD lots IN local APPEND END\n-RUN\n"
HOLD = "TABLE FILE inbox PRINT LOT ORIGIN ON TABLE HOLD AS batch END\n-RUN\n"
LOAD_HELD = LOAD.replace("inbox", "batch")
UNRELATED = "WORK TABLE audit\nN\n1\nEND\nTABLE FILE audit PRINT N ON TABLE LOAD audits IN local APPEND END\n-RUN\n"
EACH = "-READFILE batch\n-REPEAT NEXT WHILE &IORETURN EQ 0;\n{}\n-RUN\n-READFILE batch\n-NEXT\n"
INSERT = "SQL SQLLITE INSERT INTO lots VALUES (&LOT, 'x'); END"
CHILDREN = {
    "idle.fex": "-TYPE idle",
    "one.fex": LOAD.replace("inbox", "INROWS"),
    "held.fex": LOAD_HELD,
    "look.fex": "TABLE FILE batch PRINT * END",
    "undone.fex": "ENGINE SQLLITE SET AUTOCOMMIT ON FIN\n" + LOAD_HELD + "SQL SQLLITE ROLLBACK WORK; END",
    "insert.fex": INSERT,
    "last.fex": INSERT + "\n-SET &&KILL_RPC = 'Y';",
    "back.fex": "TABLE FILE INROWS PRINT LOT ORIGIN ON TABLE HOLD AS OUTROWS END",
}
FAIL = "TABLE FILE batch PRINT NO_SUCH_FIELD END\n-RUN\n"


def listen(project, **options):
    values = ACCESS | {"DISCARD": "DELETE", "POLLING": "0.02", "TIMEOUT": "0"} | options
    listed = ", ".join(f"{name}={value}" for name, value in values.items())
    access = f"SEGNAME=inbox, DELIMITER=',', HEADER=YES, CONNECTION=<local>, DATA_ORIGIN=LISTENER, {listed}, $"
    project.write({"inbox.mas": MASTER, "inbox.acx": access})
    (project.root / "drop").mkdir(exist_ok=True)
    project.run("SQL SQLLITE CREATE TABLE IF NOT EXISTS lots (lot INTEGER, origin TEXT); END")


def drop(project, *lots, trigger=True):
    for lot in lots:
        project.write({f"drop/lot{lot}.csv": f"LOT\n{lot}\n"} | ({f"drop/lot{lot}.csv.ok": ""} if trigger else {}))


def left(project, folder="drop"):
    return sorted(os.listdir(project.root / folder))


def loaded(project):
    ran = project.run("TABLE FILE lots IN local BY LOT PRINT ORIGIN ON TABLE PCHOLD FORMAT CSV END")
    return [int(line.split(",")[0]) for line in ran.lines[1:]]


def succeeds(project, text):
    ran = project.run(text)
    assert ran.run.status == "succeeded", ran.stderr
    return ran


def start(project, text):
    run = project.client.run(text=text, wait=False)
    until(lambda: project.client.get(run.id).status == "waiting")
    return run


def test_triggered_files_are_read_in_name_order_with_their_names(project):
    listen(project)
    drop(project, 2, 1)
    drop(project, 3, trigger=False)
    project.write({"drop/other.csv": "LOT\n9\n", "drop/other.csv.ok": ""})
    ran = succeeds(project, HOLD + LOAD_HELD + "TABLE FILE batch PRINT * ON TABLE PCHOLD FORMAT CSV END")
    assert ran.lines == ["LOT,ORIGIN", "1,lot1.csv", "2,lot2.csv"]
    assert left(project) == ["lot3.csv", "other.csv", "other.csv.ok"]
    assert "lot3.csv is left: there is no lot3.csv.ok" in succeeds(project, LOAD).stderr


@pytest.mark.parametrize(
    "text",
    [
        "TABLE FILE inbox PRINT * END",
        HOLD,
        HOLD + "TABLE FILE inbox PRINT LOT ORIGIN ON TABLE LOAD batch APPEND END",
        HOLD + UNRELATED + "EX CMASAP REQ_NAME=idle, CM_ASYNC=OFF",
        HOLD + LOAD_HELD + FAIL,
        HOLD + LOAD_HELD + FAIL + "-SET &&CM__RETURN = 0;",
        LOAD.replace("LOT ", "LOT AS NO_SUCH_COLUMN "),
        "ENGINE SQLLITE SET AUTOCOMMIT ON FIN\n" + LOAD + "SQL SQLLITE ROLLBACK WORK; END",
        "ENGINE SQLLITE SET AUTOCOMMIT ON FIN\n" + HOLD + LOAD_HELD + "SQL SQLLITE ROLLBACK WORK; END",
        "ENGINE SQLLITE SET AUTOCOMMIT ON FIN\n" + LOAD + FAIL,
        "PROCESS FLOW STEP a COMMAND 'exit 1' FOR EACH ROW IN inbox OPTIONAL  STEP b RUN idle END",
        HOLD + EACH.format("-TYPE &LOT") + UNRELATED + "EX CMASAP REQ_NAME=idle, CM_ASYNC=OFF",
        HOLD + EACH.format("-TYPE &LOT") + "FILEDEF notes DISK notes.txt\n-RUN\n-WRITE notes checked",
        HOLD + "PROCESS FLOW STEP a RUN look USING batch END",
        HOLD + "PROCESS FLOW STEP a RUN undone USING batch END",
        HOLD.replace("END", "ON TABLE REJECTS bad END")
        + "TABLE FILE bad PRINT * ON TABLE LOAD bad IN local APPEND END",
        "APP HOLD stage\n" + HOLD + FAIL,
    ],
)
def test_a_file_stays_unless_its_load_is_committed(project, text):
    listen(project)
    drop(project, 1)
    project.write(CHILDREN)
    assert "FOC90099" not in project.run(text).stderr
    assert left(project) == ["lot1.csv", "lot1.csv.ok"]


@pytest.mark.parametrize(
    "text",
    [
        LOAD + FAIL,
        "CREATE SYNONYM lots FOR lots AT local\nMODIFY FILE lots FIXFORM FROM inbox DATA ON inbox\nEND\n-RUN\n" + FAIL,
        HOLD + UNRELATED + LOAD,
        HOLD + "-READFILE batch\nSQL SQLLITE INSERT INTO lots VALUES (&LOT, 'x'); END",
        HOLD + "PROCESS FLOW STEP a RUN held USING batch END",
        "ENGINE SQLLITE SET AUTOCOMMIT ON FIN\n" + LOAD + LOAD,
        "-REPEAT AGAIN 3 TIMES\n" + HOLD + LOAD_HELD + "-AGAIN\n",
        "PROCESS FLOW STEP a RUN one FOR EACH ROW IN inbox END",
        "PROCESS FLOW STEP a RUN insert AS STORED PROCEDURE FOR EACH ROW IN inbox END",
        "PROCESS FLOW STEP a RUN back FOR EACH ROW IN inbox RESULT ROWS batch END\n" + LOAD_HELD,
        HOLD + EACH.format('EX CMASAP REQ_NAME=insert, PARMS="LOT=&LOT"'),
    ],
)
def test_a_file_is_loaded_once_and_then_discarded(project, text):
    listen(project)
    drop(project, 1)
    project.write(CHILDREN)
    project.run(text)
    assert (loaded(project), left(project)) == ([1], [])


@pytest.mark.parametrize(
    ("text", "lots"),
    [
        (HOLD + "-READFILE batch\n" + INSERT, [1]),
        ("PROCESS FLOW STEP a RUN last AS STORED PROCEDURE FOR EACH ROW IN inbox END", [1]),
        (HOLD + EACH.format(INSERT), [1, 2]),
        (HOLD + "-READFILE batch\n" + LOAD_HELD, [1, 2]),
    ],
)
def test_a_file_that_is_read_row_by_row_stays_unless_its_last_row_is_reached(project, text, lots):
    listen(project)
    project.write(CHILDREN | {"drop/lot.csv": "LOT\n1\n2\n", "drop/lot.csv.ok": ""})
    warned = "not every row was loaded" in succeeds(project, text).stderr
    assert (loaded(project), bool(left(project)), warned) == (lots, lots == [1], lots == [1])


def test_an_archive_keeps_earlier_files_of_the_same_name(project):
    listen(project, DISCARD="ARCHIVE", ARCHIVE="done", MAXFILES="1")
    for _ in range(2):
        drop(project, 1, 2)
        succeeds(project, LOAD)
    assert (loaded(project), len(left(project, "done"))) == ([1, 1], 2)
    assert left(project) == ["lot2.csv", "lot2.csv.ok"]


def test_a_file_that_changed_after_it_was_read_stays(project):
    listen(project)
    drop(project, 1)
    ran = succeeds(project, HOLD + "! echo 5 >> drop/lot1.csv\n" + LOAD_HELD)
    assert "drop/lot1.csv has changed since it was read" in ran.stderr
    assert left(project) == ["lot1.csv"]


def test_a_kept_file_is_taken_again_only_with_a_new_trigger(project):
    listen(project, DISCARD="KEEP")
    drop(project, 1)
    succeeds(project, LOAD + LOAD)
    assert left(project) == ["lot1.csv"]
    project.write({"drop/lot1.csv.ok": ""})
    succeeds(project, LOAD)
    assert loaded(project) == [1, 1]


def test_a_restored_project_knows_which_kept_files_it_has_loaded(new_project, tmp_path_factory):
    listen(new_project, DISCARD="KEEP")
    drop(new_project, 1)
    succeeds(new_project, LOAD)
    new_project.close()
    backup, state = tmp_path_factory.mktemp("backups") / "one", new_project.root / ".agentsrv"
    assert new_project.command("backup", backup).returncode == 0
    shutil.rmtree(state)
    backup.rename(state)
    drop(new_project, 2)
    succeeds(new_project, LOAD)
    assert loaded(new_project) == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open for writing")
def test_without_a_trigger_a_file_must_be_still_and_closed_and_is_remembered(project):
    listen(project, PICKUP="IMMEDIATE", DISCARD="KEEP")
    drop(project, 1, 2, trigger=False)
    with open(project.root / "drop/lot2.csv", "a"):
        ran = succeeds(project, LOAD)
    assert "lot2.csv is left: it is still being written" in ran.stderr
    (project.root / "drop/lot2.csv").unlink()
    succeeds(project, LOAD)
    assert (loaded(project), left(project)) == ([1], ["lot1.csv"])


def test_define_and_prepare_do_not_listen(project):
    listen(project, TIMEOUT="3600")
    succeeds(project, "DEFINE FILE inbox\nTWICE/I5 = LOT * 2;\nEND\nSQL PREPARE Q FROM SELECT LOT FROM inbox;\nEND")


def test_waiting_listeners_hold_no_slot_share_the_files_and_can_be_cancelled(new_server):
    new_server.write({"agentsrv.toml": "[agents]\nmaximum = 1\n"})
    server = new_server.start()
    listen(server, TIMEOUT="3600", MAXFILES="3")
    runs = [start(server, LOAD) for _ in range(3)]
    server.client.cancel(runs[0].id)
    drop(server, *range(1, 7))
    endings = [server.client.get(run.id, wait=True).status for run in runs]
    assert endings == ["cancelled", "succeeded", "succeeded"]
    assert (loaded(server), left(server)) == ([1, 2, 3, 4, 5, 6], [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"DISCARD": "ARCHIVE"}, "must name a folder with ARCHIVE="),
        ({"PICKUP": "SOON"}, "PICKUP is IMMEDIATE or TRIGGER, not SOON"),
        ({"TIMEOUT": "-1"}, "TIMEOUT is a number of seconds"),
        ({"MAX_FILES": "1"}, "did you mean MAXFILES?"),
        ({"DIRECTORY": "nowhere"}, "cannot listen in nowhere"),
        ({"CONNECTION": "ftp1"}, "a file on another host (CONNECTION=ftp1) is not supported"),
    ],
)
def test_a_faulty_listener_is_explained(project, options, message):
    listen(project, **options)
    assert message in project.run(LOAD).stderr
