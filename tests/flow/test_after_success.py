"""`resume --from` runs a part of a run that succeeded again."""

import pytest

from fexlang.errors import Code, FexError

CHAIN = """\
-SET &ABOVE = 'above';
-TYPE top
PROCESS FLOW
  STEP count COMMAND 'echo x >> counted; wc -l < counted'
  STEP sum   EX add FOR EACH NUMBER FROM 1 TO 3 AFTER count
  STEP never TYPE 'never' WHEN 1 EQ 0
  STEP show  TYPE '&ABOVE &P &&COUNT_OUTPUT &&SUM' AFTER sum, never DONE
  STEP gate  COMMAND 'test ! -e broken' AFTER show
END
-TYPE &RUN_TIME
"""
ADD = "-DEFAULT &&SUM = 0;\n-SET &&SUM = &&SUM + &NUMBER;\n"
LOAD = "TABLE FILE src\nPRINT N\nON TABLE LOAD ledger IN local APPEND\nEND\n"
HOLD = "TABLE FILE src\nPRINT N\nON TABLE HOLD AS h\nEND\n"
SHOW = "TABLE FILE h\nPRINT N\nON TABLE PCHOLD FORMAT COM\nEND\n"


def ledger(project):
    text = "TABLE FILE ledger IN local\nPRINT N\nON TABLE PCHOLD FORMAT COM\nEND"
    return project.printed(project.client.run(text=text)).lines


def test_the_other_steps_stay_done_and_keep_their_values(project):
    project.write({"add.fex": ADD})
    first = project.run(CHAIN, {"P": "given"})
    assert first.lines[:2] == ["top", "above given 1 6"]
    again = project.resume(first, from_steps=["show"])
    assert (again.run.status, again.run.resumes, again.lines) == ("succeeded", first.run.id, first.lines[1:])
    assert project.resume(again, from_steps=["sum"]).lines == first.lines[1:]
    assert project.resume(first, from_steps=["count"]).lines[0] == "above given 2 6"


def test_a_repeated_part_that_fails_is_resumed_as_any_run(project):
    project.write({"add.fex": ADD})
    first = project.run(CHAIN, {"P": "given"})
    project.write({"broken": ""})
    failed = project.resume(first, from_steps=["show"])
    assert failed.run.status == "failed"
    (project.root / "broken").unlink()
    assert project.resume(failed).lines == first.lines[2:]


@pytest.mark.parametrize("step", ["RUN load", "EX load", "RUN load FOR EACH NUMBER FROM 1 TO 1 PARALLEL"])
def test_an_append_is_made_again_only_when_asked_for(project, step):
    project.write({"src.csv": "N\n1\n", "load.fex": LOAD})
    first = project.run(f"PROCESS FLOW\nSTEP a TYPE 'a'\nSTEP load {step} AFTER a\nSTEP z TYPE 'z' AFTER load\nEND")
    again = project.resume(first, from_steps=["z"])
    assert again.lines == ["z"]
    for succeeded in (first, again):
        refused = project.resume(succeeded, from_steps=["a"])
        assert (refused.run.error.code, refused.lines) == (Code.CHOICE_NEEDED, [])
        assert "the step load appended" in refused.run.error.message
    assert ledger(project) == ["1"]
    assert project.resume(first, from_steps=["a"], append="repeat").lines == ["a", "z"]
    assert ledger(project) == ["1", "1"]


def test_an_append_below_the_block_is_not_repeated_in_silence(project):
    project.write({"src.csv": "N\n1\n"})
    first = project.run(f"PROCESS FLOW\nSTEP a TYPE 'a'\nEND\n{LOAD}")
    assert "--append repeat" in project.resume(first, from_steps=["a"]).run.error.message
    assert ledger(project) == ["1"]


@pytest.mark.parametrize(
    ("above", "step", "remedy"),
    [(HOLD, "TYPE ' '", {"above": "rerun"}), ("", "EX hold", {"from_steps": ["make"]})],
)
@pytest.mark.parametrize("use", ["EX show", "RUN show USING h", "TYPE &N FOR EACH ROW IN h"])
def test_a_hold_file_that_is_gone_names_the_way_to_make_it(project, above, step, remedy, use):
    project.write({"src.csv": "N\n7\n", "hold.fex": HOLD, "show.fex": SHOW})
    first = project.run(f"{above}PROCESS FLOW\nSTEP make {step}\nSTEP use {use} AFTER make\nEND")
    stopped = project.resume(first, from_steps=["use"])
    assert "the HOLD file H was removed when the earlier run succeeded" in stopped.run.error.message
    assert project.resume(first, **{"from_steps": ["use"]} | remedy).lines[-1] == "7"


def test_a_wait_gets_the_event_that_it_took(project):
    flow = "STEP r RAISE EVENT 'part' WITH N = 4\nSTEP w WAIT FOR EVENT 'part'\nSTEP t TYPE &&W_N AFTER w"
    assert project.resume(project.run(f"PROCESS FLOW\n{flow}\nEND"), from_steps=["w"]).lines == ["4"]


def test_what_cannot_run_in_part_is_refused(project):
    flow = "PROCESS FLOW\nSTEP a TYPE 'a'\nEND"
    with pytest.raises(FexError, match="--from STEP runs a part of it again"):
        project.resume(project.run(flow))
    declaring = f"ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES c 'db'/etl,&WORD\n{flow}"
    for ran in (
        project.run("-TYPE a"),
        project.run(flow, agent="part"),
        project.run(declaring, {"WORD": "s3cr3t-word"}),
    ):
        with pytest.raises(FexError, match="no part of it can run again"):
            project.resume(ran, from_steps=["a"])
    project.client.drop_agent("part")


def test_a_repetition_that_never_began_keeps_its_steps_when_it_is_resumed(project):
    project.write({"load.fex": LOAD, "src.csv": "N\n1\n"})
    first = project.run("PROCESS FLOW\nSTEP load RUN load\nSTEP other TYPE 'other'\nEND\n")
    refused = project.resume(project.resume(first, from_steps=["load"]))
    assert refused.run.error.code == Code.CHOICE_NEEDED and ledger(project) == ["1"]
    backfill = project.client.backfill("main", first.run.day, first.run.day, dry_run=True)
    assert [each.action for each in backfill.times] == ["pass"]
    again = project.resume(refused, append="repeat")
    assert (again.run.status, again.lines, ledger(project)) == ("succeeded", [], ["1", "1"])
