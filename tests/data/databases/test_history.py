"""ETLLOG and ETLSTATS."""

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
