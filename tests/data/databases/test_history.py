"""ETLLOG and ETLSTATS."""

from datetime import datetime

import pytest

from agentsrv.store import history_rows

SHOW = "ON TABLE PCHOLD FORMAT COM\nEND\n"


def test_the_history_can_be_queried(new_project):
    new_project.write(
        {
            "etl/rows.csv": "A\n1\n2\n",
            "etl/good.fex": "-REPEAT next FOR &I FROM 1 TO 4500\n-TYPE line &I\n-next\n"
            "TABLE FILE rows\nSUM A\nON TABLE HOLD\nEND",
            "etl/bad.fex": "TABLE FILE absent\nPRINT *\nEND",
        }
    )
    new_project.run("PROCESS FLOW\nSTEP a RUN good\nSTEP b RUN bad AFTER a\nEND")
    ran = new_project.run(
        f"TABLE FILE etlstats\nPRINT S_REQ_NAME RUN_STATUS REQ_RC PARENT_RUN_ID STEP ROWS_READ\n"
        "WHERE S_APPNAME EQ 'etl'\n"
        f"WHERE STAT_END_T GE STAT_STRT_T\n{SHOW}"
        f"TABLE FILE ETLLOG\nSUM CNT.MESSAGE LST.MESSAGE\nWHERE REQ_NAME EQ 'good' AND KIND EQ 'output'\n{SHOW}"
        f"SQL SELECT DISTINCT l.msgcode FROM etllog l JOIN etlstats s ON l.top_run_id = s.top_run_id\n"
        f"WHERE s.s_req_name = 'bad' AND l.msgcode IS NOT NULL;\nTABLE\n{SHOW}"
    )
    assert ran.lines == ['"good","succeeded",0,1,"a",2', '"bad","failed",205,1,"b",0', '4500,"line 4500"', '"FOC205"']


def test_a_filter_selects_what_it_would_from_a_copy_of_the_whole_history(new_project):
    new_project.write({"etl/a_1.fex": "-TYPE one", "etl/ab1.fex": "-TYPE two\nTABLE FILE absent\nPRINT *\nEND"})
    new_project.run("PROCESS FLOW\nSTEP a RUN a_1\nSTEP b RUN ab1 AFTER a\nEND")
    today = f"{datetime.fromisoformat(str(new_project.client.get(1).submitted)).astimezone():%Y/%m/%d}"
    tests = {
        "ETLLOG": [
            *(f"DATE {test}" for test in (f"GE '{today}'", f"LT '{today}~'", f"LIKE '{today}%'", "GT '2001/01/01'")),
            *("JOBNAME EQ '2' OR '3'", "JOBNAME GT '10'", "REQ_NAME EQ 'a_1'", "REQ_NAME NE 'a_1'", "KIND EQ 'error'"),
            *("TOP_RUN_ID EQ 1", "RUN_ID FROM 2 TO 2", "RUN_ID LT 3 OR MSGCODE IS MISSING", "NOT RUN_ID GT 2"),
            *(f"HDATE(LOGGED, 'YYMD') EQ '{today}'", "LOGGED GE DTADD(DT_CURRENT_DATETIME(SECOND), DAY, -1)"),
        ],
        "ETLSTATS": [
            *("S_REQ_ID EQ '2'", "S_REQ_NAME IN ('a_1', 'ab1')", "RUN_STATUS EQ 'failed'", "TOP_RUN_ID EQ 1"),
            *("PARENT_RUN_ID LT 1", "STAT_END_T LT '9999-12-31'", "STAT_SBM_T GT '0001-01-01'"),
        ],
    }

    def selected(source):
        requests = [
            f"-TYPE {number}\nTABLE FILE {source}{name}\nPRINT RUN_ID\nWHERE RUN_ID LE 3\nWHERE {test}\n{SHOW}-RUN\n"
            for name in tests
            for number, test in enumerate(tests[name])
        ]
        copies = [f"TABLE FILE {name}\nPRINT *\nON TABLE HOLD AS copy_{name}\nEND\n" for name in tests]
        ran = new_project.run("SET HOLDMISS = ON\n" + "".join(copies + requests))
        assert ran.run.status == "succeeded", ran.stderr
        return ran.lines

    assert len(filtered := selected("")) >= 2 * sum(map(len, tests.values()))
    assert filtered == selected("copy_")


@pytest.mark.parametrize(
    ("synonym", "test"),
    [
        ("ETLLOG", "JOBNAME EQ '999999999'"),
        ("ETLLOG", "REQ_NAME EQ 'nothing'"),
        ("ETLLOG", "DATE FROM '2001/01/01' TO '2001/02/01'"),
        ("ETLSTATS", "S_REQ_NAME EQ 'nothing'"),
        ("ETLSTATS", "STAT_SBM_T GE DTADD(DT_CURRENT_DATETIME(SECOND), DAY, 1)"),
    ],
)
def test_rows_that_a_filter_leaves_out_stay_in_the_store(project, monkeypatch, synonym, test):
    pages, page = [], history_rows.page
    monkeypatch.setattr(history_rows, "page", lambda *given, **named: pages.append(page(*given, **named)) or pages[-1])
    ran = project.run(f"-TYPE a line\nTABLE FILE {synonym}\nPRINT RUN_ID\nWHERE {test}\nON TABLE HOLD\nEND")
    assert (ran.run.status, pages) == ("succeeded", [(b"", 0)])
