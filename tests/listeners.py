"""A listener on the folder `drop`, and procedures that load its files into the table `lots`."""

import os
import shutil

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
    "load.fex": LOAD,
    "hold.fex": HOLD,
    "both.fex": HOLD + LOAD_HELD,
    "audit.fex": UNRELATED,
    "peek.fex": "TABLE FILE inbox PRINT * END",
    "back.fex": "TABLE FILE INROWS PRINT LOT ORIGIN ON TABLE HOLD AS OUTROWS END",
}
FORGIVE = "-IF &RETCODE EQ 0 GOTO EXIT;\n-SET &&CM__RETURN = 0;\n"
ON_FIN = "ENGINE SQLLITE SET AUTOCOMMIT ON FIN\n"
FAIL = "TABLE FILE batch PRINT NO_SUCH_FIELD END\n-RUN\n"


def listen(project, **options):
    values = ACCESS | {"DISCARD": "DELETE", "POLLING": "0.02", "TIMEOUT": "0"} | options
    listed = ", ".join(f"{name}={value}" for name, value in values.items())
    access = f"SEGNAME=inbox, DELIMITER=',', HEADER=YES, CONNECTION=<local>, DATA_ORIGIN=LISTENER, {listed}, $"
    project.write(CHILDREN | {"inbox.mas": MASTER, "inbox.acx": access})
    shutil.rmtree(project.root / ".agentsrv/listeners", ignore_errors=True)  # other tests have kept the same files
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


def waiting(project):
    return [file.path for file in project.client.waiting_files()]


def flow(*steps):
    return "PROCESS FLOW\n" + "".join(f"STEP {step}\n" for step in steps) + "END\n"
