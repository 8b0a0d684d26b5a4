"""A row counts once on its way through HOLD files."""

import pytest

FILES = {
    "src.csv": "BIN,N\na,1\na,2\nb,3\n",
    "load.fex": "TABLE FILE INROWS\nPRINT N\nON TABLE HOLD AS h\nEND\n"
    "TABLE FILE h\nPRINT N\nON TABLE LOAD t IN local APPEND\nEND",
    "job.py": "def same(h): return {'h': h}\ndef rows(inrows): return {'outrows': inrows}",
    "rows.fex": "TABLE FILE INROWS\nPRINT N\nON TABLE HOLD AS OUTROWS\nEND",
    "back.fex": "TABLE FILE src\nPRINT N\nON TABLE HOLD AS h\nEND",
    "save.fex": "TABLE FILE h\nPRINT N\nON TABLE HOLD AS o FORMAT CSV DATASET o.csv\nEND",
}
HOLD = "TABLE FILE src\nPRINT *\nON TABLE HOLD AS h\nEND\n"
RESULTS = "TABLE FILE r\nPRINT ROWS_READ ROWS_WRITTEN\nON TABLE PCHOLD FORMAT COM\nEND\n"


def flow(*steps):
    return "PROCESS FLOW\n" + "".join(f"STEP {step}\n" for step in steps) + "END\n"


@pytest.mark.parametrize(
    "main",
    [
        f"{HOLD}TABLE FILE h\nPRINT *\nON TABLE HOLD AS h\nEND\nEX save",
        f"{HOLD}SQL\nSELECT n FROM h;\nTABLE\nON TABLE HOLD AS h\nEND\nEX save",
        "SQL\nSELECT n FROM src;\nTABLE\nON TABLE HOLD AS h\nEND\nEX save",
        flow("a RUN load FOR EACH GROUP OF BIN IN src"),
        HOLD + flow("a RUN load FOR EACH GROUP OF BIN IN h"),
        HOLD + flow("a EX load FOR EACH GROUP OF BIN IN h"),
        flow("a RUN back RETURNING HOLD h", "b RUN save USING h AFTER a"),
        HOLD + flow("a PYTHON 'job:same' USING h RETURNING HOLD h") + "EX save",
        flow("a RUN rows FOR EACH GROUP OF BIN IN src RESULT ROWS h") + "EX save",
        flow("a PYTHON 'job:rows' FOR EACH GROUP OF BIN IN src RESULT ROWS h") + "EX save",
    ],
)
def test_rows_count_once(project, main):
    project.write(FILES)
    counters = project.run(main).run.counters
    assert (counters["rows_read"], counters["rows_written"]) == (3, 3)


@pytest.mark.parametrize("action", ["RUN load", "PYTHON 'job:rows' RESULT ROWS o"])
def test_a_child_counts_the_rows_that_it_is_lent(project, action):
    project.write(FILES)
    ran = project.run(HOLD + flow(f"a {action} FOR EACH GROUP OF BIN IN h RESULTS r") + RESULTS)
    assert ran.lines == ["2,2", "1,1"]


def test_a_named_agents_later_run_counts_its_hold_file(project):
    project.write(FILES)
    project.run(HOLD, agent="counting")
    assert project.run("EX save", agent="counting").run.counters["rows_read"] == 3
    project.client.drop_agent("counting")
