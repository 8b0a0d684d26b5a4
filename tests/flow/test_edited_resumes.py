"""A resume after an edit uses today's text, or is refused. It never mixes the two in silence."""

import pytest

GATE = "STEP gate COMMAND 'test -e fixed'"
FIRST = "STEP first TYPE 'first &TARGET'"


def flow(*steps):
    return "\n".join(["PROCESS FLOW", *steps, "END\n"])


def edited(project, first, files, **options):
    assert first.run.status == "failed"
    project.write(files | {"fixed": ""})
    return project.resume(first, **options)


def refused(ran, *words):
    assert (ran.run.status, ran.run.error.code, ran.lines) == ("failed", 90028, []), ran.stderr
    assert all(word in ran.stderr for word in words), ran.stderr


@pytest.mark.parametrize("action", ["RUN", "EX"])
def test_a_call_with_other_values_starts_from_its_top(project, action):
    project.write({"child.fex": "-SET &COPY = &TARGET;\n" + flow(GATE, "STEP load TYPE &COPY AFTER gate")})
    main = flow(f"STEP s {action} child WITH TARGET = 'wrong'")
    assert edited(project, project.run(main), {"main.fex": main.replace("wrong", "right")}).lines == ["right"]


@pytest.mark.parametrize("action", ["RUN", "EX"])
@pytest.mark.parametrize(
    ("old", "new", "reason", "lines"),
    [
        ("wrong", "right", "another &TARGET", ["first right"]),
        ("child", "twin", "now runs twin in place of child", ["first wrong"]),
        ("child", "plain", "plain without a flow", ["plain"]),
    ],
)
def test_a_changed_call_with_finished_steps_is_refused(project, action, old, new, reason, lines):
    child = flow(FIRST, GATE + " AFTER first")
    project.write({"child.fex": child, "twin.fex": child, "plain.fex": "-TYPE plain\n"})
    main = flow(f"STEP s {action} child WITH TARGET = 'wrong' RETRY 1")
    first = project.run(main)
    refused(edited(project, first, {"main.fex": main.replace(old, new)}), reason, "--from s")
    assert project.resume(first, from_steps=["s"]).lines == lines


def test_rows_that_succeeded_stay_done_when_the_call_changes(project):
    project.write({"child.fex": flow("STEP gate COMMAND 'test &NUMBER = 1 -o -e fixed'", FIRST + " AFTER gate")})
    main = flow("STEP s RUN child WITH TARGET = 'wrong' FOR EACH NUMBER FROM 1 TO 2")
    assert edited(project, project.run(main), {"main.fex": main.replace("wrong", "right")}).lines == ["first right"]


@pytest.mark.parametrize("clause", ["FOR EACH NUMBER FROM 1 TO 3", ""])
def test_a_half_done_step_with_another_for_each_is_refused(project, clause):
    project.write({"row.fex": "-DEFAULT &NUMBER = 0\n-UNIX test &NUMBER = 1 -o -e fixed\n-TYPE &NUMBER\n"})
    first = project.run(flow("STEP s RUN row FOR EACH NUMBER FROM 1 TO 2"))
    refused(edited(project, first, {"main.fex": flow(f"STEP s RUN row {clause}")}), "--from s")
    assert project.resume(first, from_steps=["s"]).lines == (["1", "2", "3"] if clause else ["0"])


def test_a_step_with_no_finished_row_takes_todays_for_each_and_a_moved_one_its_old_rows(project):
    step = "STEP s COMMAND 'test -e fixed && echo &ITEM >> done' FOR EACH ITEM IN '{}'"
    edited(project, project.run(flow(step.format("a, b"))), {"main.fex": flow(step.format("c"))})
    assert project.read("done").split() == ["c"]
    (project.root / "fixed").unlink()
    step = "STEP s COMMAND 'test &K = 1 -o -e fixed && echo &K >> rows' FOR EACH ROW IN t WHERE K LT 5"
    project.write({"t.csv": "K\n1\n2\n"})
    edited(project, project.run(flow(step)), {"t.csv": "K\n3\n", "main.fex": flow("STEP new WAIT 0 SECONDS", step)})
    assert project.read("rows").split() == ["1", "2"]


RENAMED = "-SET &&N = 0;\n" + flow("STEP {0} EX count", GATE + " AFTER {0}") + "-TYPE total &&N\n"
COUNT = {"count.fex": "-TYPE counting\n-SET &&N = &&N + 1;\n"}


@pytest.mark.parametrize("inside", ["", "outer/"])
@pytest.mark.parametrize(("option", "lines"), [("skip_steps", ["total 1"]), ("from_steps", ["counting", "total 1"])])
def test_a_renamed_step_is_named_and_settled_by_its_new_name(project, inside, option, lines):
    file = "inner.fex" if inside else "main.fex"
    project.write(COUNT | {"inner.fex": RENAMED.format("old")})
    first = project.run(flow("STEP outer RUN inner") if inside else RENAMED.format("old"))
    refused(edited(project, first, {file: RENAMED.format("new")}), f"step {inside}old", f"--skip {inside}new")
    assert project.resume(first, **{option: [f"{inside}new"]}).lines == lines


def test_a_removed_step_is_settled_by_its_own_name(project):
    project.write(COUNT)
    first = project.run(RENAMED.format("old"))
    refused(edited(project, first, {"main.fex": "-SET &&N = 0;\n" + flow(GATE) + "-TYPE total &&N\n"}), "--skip old")
    assert project.resume(first, skip_steps=["old"]).lines == ["total 0"]


def test_a_renamed_step_that_had_finished_nothing_simply_runs(project):
    assert edited(project, project.run(flow(GATE)), {"main.fex": flow("STEP other TYPE ran")}).lines == ["ran"]


def test_a_renamed_step_keeps_its_appends(project):
    job = "TABLE FILE src\nPRINT *\nON TABLE LOAD t APPEND\nEND\n-RUN\n-UNIX test -e fixed\n"
    project.write({"src.csv": "K\n2\n", "t.csv": "K\n1\n", "job.fex": job})
    first = project.run(flow("STEP old RUN job"))
    refused(edited(project, first, {"main.fex": flow("STEP new RUN job")}), "step old")
    assert project.resume(first, from_steps=["new"]).run.status == "succeeded"
    assert project.read("t.csv").split() == ["K", "1", "2"]


def test_a_flow_that_has_gone_is_refused(project):
    first = project.run(flow("STEP a WAIT 0 SECONDS", GATE + " AFTER a"))
    refused(edited(project, first, {"main.fex": "-TYPE plain\n"}), "are gone")


SETTING = "-SET &&TARGET = '{}';\n"
BLOCK = flow("STEP first TYPE 'first &&TARGET'", GATE + " AFTER first", "STEP load TYPE 'load &&TARGET' AFTER gate")


@pytest.mark.parametrize(("choice", "value"), [("rerun", "right"), ("keep", "wrong")])
@pytest.mark.parametrize(
    ("file", "main"),
    [
        ("main.fex", SETTING.format("wrong") + BLOCK),
        ("setup.fex", "-INCLUDE setup\n" + BLOCK),
        ("setup.fex", "EX setup\n" + BLOCK),
        ("inner.fex", flow("STEP a RUN inner")),
    ],
)
def test_changed_lines_above_the_block_need_a_choice(project, file, main, choice, value):
    project.write({"setup.fex": SETTING.format("wrong"), "inner.fex": SETTING.format("wrong") + BLOCK})
    first = project.run(main)
    refused(
        edited(project, first, {file: project.read(file).replace("wrong", "right")}),
        file,
        "--above rerun",
        "--above keep",
    )
    assert project.resume(first, above=choice).lines == [f"load {value}"]


def test_a_changed_profile_needs_that_choice_and_it_is_made_once(project):
    project.write({"night.prf": SETTING.format("wrong")})
    first = project.run(BLOCK, profile="night")
    project.write({"night.prf": SETTING.format("right")})
    refused(project.resume(first), "night.prf")
    assert project.resume(first, above="keep").run.error.code == 90008
    assert project.resume(first).run.error.code == 90008
    assert edited(project, first, {}, above="rerun").lines == ["load right"]


def test_comments_and_lines_below_the_block_need_no_choice(project):
    main = SETTING.format("same") + BLOCK
    ran = edited(project, project.run(main), {"main.fex": f"-* a remark\n\n  {main}-TYPE below\n"})
    assert ran.lines == ["load same", "below"]


def test_a_total_that_began_from_another_value_is_refused(project):
    project.write(COUNT)
    main = RENAMED.format("count")
    first = project.run(main)
    refused(edited(project, first, {"main.fex": main.replace("= 0", "= 10")}, above="rerun"), "--from count")
    assert project.resume(first, above="rerun", from_steps=["count"]).lines == ["counting", "total 11"]


def test_a_refusal_cannot_be_forgiven(project):
    main = flow("STEP old WAIT 0 SECONDS", GATE + " AFTER old")
    forgiving = main.replace("old", "new") + "-IF &RETCODE NE 0 GOTO on;\n-on\n-SET &&CM__RETURN = 0;\n"
    refused(edited(project, project.run(main), {"main.fex": forgiving}), "step old")


def test_a_step_inside_one_that_succeeded_cannot_run_again_alone(project):
    project.write({"inner.fex": flow("STEP a WAIT 0 SECONDS")})
    first = project.run(flow("STEP outer RUN inner", GATE + " AFTER outer"))
    refused(edited(project, first, {}, from_steps=["outer/a"]), "--from outer")


@pytest.mark.parametrize("action", ["RUN", "EX"])
@pytest.mark.parametrize("file", ["row.fex", "part.fex"])
def test_all_rows_run_one_version_and_a_resume_todays(project, action, file):
    row = "-INCLUDE part\n-UNIX test &NUMBER != 3 -o -e fixed\n-UNIX sed -i s/old/new/ " + file
    project.write({"row.fex": "-TYPE old row\n" + row.replace("s/old", "s/ol[d]"), "part.fex": "-TYPE old part\n"})
    first = project.run(flow(f"STEP s {action} row FOR EACH NUMBER FROM 1 TO 3"))
    assert first.lines == ["old row", "old part"] * 3
    assert edited(project, first, {}).lines == (
        ["new row", "old part"] if file == "row.fex" else ["old row", "new part"]
    )


@pytest.mark.parametrize("action", ["RUN", "EX"])
def test_rows_run_what_the_run_itself_has_written(project, action):
    project.write({"row.fex": "-TYPE old\nFILEDEF ROW DISK row.fex\n-RUN\n-WRITE ROW -TYPE new\n"})
    assert project.run(flow(f"STEP s {action} row FOR EACH NUMBER FROM 1 TO 2")).lines == ["old", "new"]


LOAD = "TABLE FILE source\nPRINT *\nON TABLE LOAD staging IN local {}\nEND\n"
SQL = "SQL SQLLITE\n{};\nEND\n-RUN\n"
CLEAR = SQL.format("CREATE TABLE IF NOT EXISTS staging (ID INTEGER)") + SQL.format("DELETE FROM staging")
SHOW_STAGED = "TABLE FILE staging IN local\nPRINT *\nON TABLE HOLD\nEND\n-RUN\n-TYPE &LINES rows\n"
FILLED = SETTING.format("old") + "{}" + flow("STEP fill RUN fill {}", GATE + " AFTER fill") + SHOW_STAGED


def fill_then_edit(project, above, fill, each=""):
    main = FILLED.format(above, each)
    project.write({"source.csv": "ID\n1\n2\n", "one.csv": "N\n1\n", "fill.fex": fill})
    first = project.run(main)
    return first, edited(project, first, {"main.fex": main.replace("'old'", "'new'")}, above="rerun")


@pytest.mark.parametrize("each", ["", "FOR EACH ROW IN one"])
@pytest.mark.parametrize(
    "fill", [LOAD.format("APPEND"), LOAD.format("REPLACE"), SQL.format("INSERT INTO staging VALUES (1), (2)")]
)
def test_lines_that_run_again_and_undo_a_finished_step_need_a_choice(project, fill, each):
    first, rerun = fill_then_edit(project, CLEAR, fill, each)
    refused(rerun, "may have undone what fill wrote", "--above rerun --from fill")
    refused(project.resume(first, above="keep"), "--from fill")
    assert project.resume(first, above="rerun", from_steps=["fill"]).lines[-1].split() == ["2", "rows"]


@pytest.mark.parametrize(
    ("written", "rewritten", "stops"),
    [("out/&N.txt", "out/50.txt", True), ("out/&N.txt", "other.txt", False), ("out/&N/a.txt", "out/50/a.txt", True)],
)
def test_the_files_of_many_rows_are_known_by_their_folder(project, written, rewritten, stops):
    write = "FILEDEF OUT DISK {}\n-RUN\n-WRITE OUT a\n-CLOSE OUT\n"
    steps = flow("STEP fill RUN fill FOR EACH ROW IN numbers", GATE + " AFTER fill")
    main = SETTING.format("old") + write.format(rewritten) + steps
    project.write({"numbers.csv": "\n".join(["N", *map(str, range(1, 101))]), "fill.fex": write.format(written)})
    rerun = edited(project, project.run(main), {"main.fex": main.replace("'old'", "'new'")}, above="rerun")
    assert ("may have undone what fill wrote" in rerun.stderr, rerun.run.status == "failed") == (stops, stops)


def test_a_step_that_may_be_undone_can_be_counted_as_done(project):
    first, rerun = fill_then_edit(project, "-UNIX true\n", LOAD.format("APPEND"))
    refused(rerun, "staging in local")
    assert project.resume(first, above="rerun", skip_steps=["fill"]).lines[-1].split() == ["2", "rows"]


@pytest.mark.parametrize(
    "above",
    [
        "",
        SQL.format("CREATE TABLE IF NOT EXISTS other (ID INTEGER)"),
        "SQL SQLLITE\nSELECT 1 AS N;\nTABLE\nON TABLE HOLD AS N\nEND\n",
        "FILEDEF note DISK note.txt\n-RUN\n-WRITE note begun\n",
    ],
)
def test_lines_that_cannot_undo_a_step_simply_run_again(project, above):
    _, rerun = fill_then_edit(project, above, LOAD.format("APPEND"))
    assert rerun.lines[-1].split() == ["2", "rows"], rerun.stderr


def test_a_file_begun_above_the_block_and_added_to_by_a_step_needs_that_choice(project):
    above = "FILEDEF note DISK note.txt\n-RUN\n-WRITE note title\n-CLOSE note\n"
    fill = "FILEDEF note DISK note.txt (APPEND\n-RUN\n-WRITE note line\n" + LOAD.format("REPLACE")
    first, rerun = fill_then_edit(project, above, fill)
    refused(rerun, "wrote to note.txt")
    assert project.resume(first, above="rerun", from_steps=["fill"]).run.status == "succeeded"
    assert project.read("note.txt").split() == ["title", "line"]
