"""Flows in the shapes that DataMigrator generates, on each database."""

import struct

import pytest

OPENING = """-*DM_JOB_TYPE=1
-:START_PRC
SET PANEL=9999
SET 2PARTNAME=ON
-RUN
-SET &&CM__REQUEST = '&FOCFEXNAME.EVAL';
-SET &&CM__RETURN = 0;
-DEFAULT &DBMSERROR = 1000
-DEFAULT &STARTAT = 0
-DEFAULT &STOPAT = 1000000
"""
CHECKED = """-RUN
-SET &&CM__RETURN = &FOCERRNUM;
-IF (&&CM__RETURN NE 0) GOTO :ENDJOB;
"""
OLDER = f"""{OPENING}SQL PREPARE SQLIN FROM
SELECT T1.BERTH , T1.PORT , T1.SOURCE FROM arrivals T1
END
{CHECKED}-IF (&SQLAPT EQ 'APT') GOTO :SKIPHOLD;
SQL EXECUTE SQLIN;
TABLE ON TABLE HOLD AS
SQLIN FORMAT DATREC
IF RECORDLIMIT EQ &STOPAT
END
{CHECKED}-:SKIPHOLD
CREATE SYNONYM
harbour/refused FOR
harbour/refused.ftm
 FORMAT BINARY
 DBMS FIX MODEL SQLIN NOALIAS DROP
END
MODIFY FILE berths
 FIXFORM FROM SQLIN ALIAS PROPAGATE
 GOTO LOADIT
 CASE LOADIT
  COMPUTE BERTH/I5=E01; PORT/A9V MISSING ON=E02; SOURCE/A9V=E03;
  MATCH BERTH
   ON MATCH INCLUDE
   ON NOMATCH INCLUDE
  GOTO TOP
 ENDCASE
 CASE AT START
  START &STARTAT
  STOP &STOPAT
  STOP DBMSERRORS &DBMSERROR
  LOG DBMSERR ON harbour/refused MSG OFF
 ENDCASE
 DATA VIA SQLGET
END
{CHECKED}-TYPE &TRANS read, &INPUT added, &DBMSERR refused
-:ENDJOB
SQL PURGE SQLIN;
END
"""
NEWER = f"""{OPENING}SQL TRUNCATE TABLE "harbour"."lands"
END
{CHECKED}SQL
SELECT T1.BERTHS.BERTH , T1.PORTS.PORT AS PORT , T1.LAND FROM harbour.overview T1
;
TABLE
 ON TABLE SET SHORTPATH SQL
 ON TABLE MERGE INTO FILE harbour/lands
   INSERT BERTH=SRC.E01; PORT=SRC.PORT; LAND=SRC.E03;
END
{CHECKED}-:ENDJOB
"""
PROCESS = f"""{OPENING}-:DEP_0
 EX CMASAP REQ_NAME = older, CM_ASYNC = OFF, APPDIR = harbour, DEP_ALIAS = DEP_0, PRNT_REQ = &&CM__REQUEST
-RUN
-IF (&&KILL_RPC EQ 'Y') GOTO :ENDDEP;
-IF (&&DEP_0_RC EQ 0) GOTO :DEP_1;
-GOTO :ENDDEP
-:DEP_1
 EX CMASAP REQ_NAME = newer, CM_ASYNC = OFF, APPDIR = harbour, DEP_ALIAS = DEP_1, PRNT_REQ = &&CM__REQUEST
-RUN
-:ENDDEP
"""
FILES = {
    "older.fex": OLDER,
    "newer.fex": NEWER,
    "arrivals.csv": "1,Oslo\n2,Bari\n3,Nowhere\n1,Cork\n9,Bari\n4,Riga\n",
    "arrivals.mas": """FILENAME=arrivals, SUFFIX=COM, $
        FIELD=BERTH,,I5,A5,$
        FIELD=PORT,,A9V,A9V,$
        COMPUTE SOURCE/A9='radio'; $
        FILTER KNOWN=PORT NE 'Nowhere'; MANDATORY=YES, $""",
    "ports.mas": """FILENAME=ports, SUFFIX=DATREC, DATASET=harbour/ports.ftm (LRECL 14 RECFM F, IOTYPE=BINARY, $
        SEGMENT=PORTS, SEGTYPE=S0, $
        FIELD=PORT,,A6V,A6V,$
        FIELD=LAND,,A2V,A2V, MISSING=ON, $
        FIELDNAME=NULLFLAG, ALIAS=__NULLFLAG__, USAGE=A2, ACTUAL=A2B, ACCESS_PROPERTY=(INTERNAL), $""",
    "overview.mas": """FILENAME=overview, $
        SEGMENT=BERTHS, CRFILE=harbour/berths, CRINCLUDE=ALL, $
        SEGMENT=PORTS, SEGTYPE=KU, PARENT=BERTHS, CRFILE=harbour/ports, CRINCLUDE=ALL, CRJOINTYPE=LEFT_OUTER,
          JOIN_WHERE=BERTHS.PORT EQ PORTS.PORT;, $""",
}


@pytest.fixture
def harbour(database):
    database.sql(
        "CREATE TABLE berths (berth INTEGER PRIMARY KEY, port VARCHAR(9), source VARCHAR(9))",
        "CREATE TABLE lands (berth INTEGER, port VARCHAR(9), land VARCHAR(2))",
        "INSERT INTO berths VALUES (9, 'Oslo', 'old')",
        "INSERT INTO lands VALUES (0, 'Gone', 'XX')",
    )
    for name in ("berths", "lands"):
        database.project.write(
            {
                f"harbour/{name}.mas": f"FILENAME={name}, SUFFIX={database.engine}, $\nSEGMENT={name}, $",
                f"harbour/{name}.acx": f"SEGNAME={name}, TABLENAME={name}, CONNECTION=db, $",
            }
        )
    database.project.write({f"harbour/{name}": text.replace("\n", " \r\n") for name, text in FILES.items()})
    ports = [(b"Oslo", b"NO", 0x10), (b"Bari", b"  ", 0x11)]
    records = [struct.pack("<H6sH2sBB", 4, port + b"  ", 2, land, 0, flag) for port, land, flag in ports]
    (database.project.root / "harbour/ports.ftm").write_bytes(b"".join(records))
    return database


def test_a_process_flow_chains_both_generations(harbour):
    ran = harbour.run(PROCESS + "TABLE FILE harbour/refused PRINT * ON TABLE PCHOLD FORMAT CSV END")
    assert ran.lines == ["5 read, 3 added, 2 refused", "BERTH,PORT,SOURCE", "1,Cork,radio", "9,Bari,radio"], ran.stderr
    berths = [(1, "Oslo", "radio"), (2, "Bari", "radio"), (4, "Riga", "radio"), (9, "Oslo", "old")]
    assert harbour.sql("SELECT * FROM berths ORDER BY berth") == berths
    lands = [(1, "Oslo", "NO"), (2, "Bari", None), (4, None, None), (9, "Oslo", "NO")]
    assert harbour.sql("SELECT * FROM lands ORDER BY berth") == lands


def test_a_range_of_records_is_loaded(harbour):
    harbour.run("EX CMASAP REQ_NAME=older, APPDIR=harbour, CM_ASYNC=OFF, STARTAT=2, STOPAT=3")
    assert harbour.sql("SELECT berth, port FROM berths ORDER BY berth") == [(1, "Cork"), (2, "Bari"), (9, "Oslo")]


def test_too_many_refused_records_fail_the_chain_and_load_nothing(harbour):
    ran = harbour.run(PROCESS.replace("= older,", '= older, PARMS = "DBMSERROR=1",'))
    assert ran.run.status == "failed"
    assert "its primary key is in the table already" in ran.stderr
    assert harbour.sql("SELECT (SELECT count(*) FROM berths), (SELECT max(port) FROM lands)") == [(1, "Gone")]


def test_a_flow_describes_and_creates_a_new_target(sqlite):
    (sqlite.project.root / "harbour").mkdir()
    ran = sqlite.run(f"""{OPENING}WORK TABLE SQLIN
E01,E02
7,
END
SET HNODATA=,$
EX -lines 5 EDAPUT MASTER,harbour/tugs,CV,FILE,
FILENAME=tugs, SUFFIX=SQLLITE , $
  SEGMENT=TUGS, SEGTYPE=S0, $
    FIELDNAME=TUG, ALIAS=TUG, USAGE=I5, ACTUAL=I4, $
    FIELDNAME=TONS, ALIAS=TONS, USAGE=I5, ACTUAL=I4, MISSING=ON, $
EX -lines 2 EDAPUT ACCESS,harbour/tugs,CV,FILE,
SEGNAME=TUGS, TABLENAME=tugs, CONNECTION=<local>, KEY=TUG, $
CREATE FILE harbour/tugs DROP
MODIFY FILE harbour/tugs
 FIXFORM FROM SQLIN ALIAS PROPAGATE
 COMPUTE TUG/I5=E01; TONS/I5 MISSING ON=E02;
 MATCH TUG
  ON MATCH INCLUDE
  ON NOMATCH INCLUDE
 CASE AT START
  SQL SET BULKPARM FOR harbour/tugs BLK_MAX_SESSIONS=2,BLK_MAX_RESTARTS=2
  TYPE "loading tugs"
  CHECK 1000
 ENDCASE
 DATA VIA SQLGET
END
TABLE FILE harbour/tugs PRINT TUG TONS ON TABLE PCHOLD FORMAT ALPHA END""")
    assert ran.lines == ["loading tugs", "    7"], ran.stderr
    assert sqlite.sql("SELECT * FROM tugs") == [(7, None)]
