"""The requests that show a run to a person."""

import os
import random
import time

import pytest

from agentsrv import api
from agentsrv.store import browsing
from fexlang.errors import Code, FexError

FAN = {
    "row.fex": "-TYPE row &NUMBER\n-IF &NUMBER NE 2 AND &NUMBER NE 5 GOTO fine;\nEX nowhere\n-fine\n",
    "fan.fex": "PROCESS FLOW\n  STEP fan RUN row FOR EACH NUMBER FROM 1 TO 7 KEEP GOING\nEND\n",
    "quiet.fex": "-TYPE beside\n",
    "top.fex": "PROCESS FLOW\n  STEP first RUN quiet\n  STEP inner 'The rows' RUN fan\n    AFTER first\n"
    "  STEP last RUN quiet AFTER inner ENDED\nEND\n",
}


def ask(project, request):
    return project.client.transport.ask(request)


def all_children(project, run, **options):
    page = ask(project, api.ListChildren(run, **options))
    return page.children + (all_children(project, run, **options | {"after": page.next}) if page.next else [])


@pytest.fixture
def top(either):
    either.write(FAN)
    return either.client.run("top")


@pytest.mark.parametrize("limit", [1, 2, 50])
def test_failed_children_come_first_on_pages_of_any_size(either, top, limit):
    inner, *others = all_children(either, top.id, limit=limit)
    assert [(each.run.step, each.has_children) for each in (inner, *others)] == [
        *[("inner", True), ("last", False), ("first", False)]
    ]
    rows = all_children(either, inner.run.id, step="FAN", limit=limit)
    assert [each.run.row for each in rows] == [5, 2, 7, 6, 4, 3, 1]
    assert [each.run.step for each in all_children(either, top.id, step="last", limit=limit)] == ["last"]


def test_a_run_knows_its_ancestors_and_its_resumes(either, top):
    inner = all_children(either, top.id)[0].run
    row, again = all_children(either, inner.id)[0].run, either.client.resume(top.id)
    assert [run.id for run in ask(either, api.GetLineage(row.id)).ancestors] == [top.id, inner.id]
    assert [run.id for run in ask(either, api.GetLineage(top.id)).resumed_by] == [again.id]


def test_a_run_is_drawn_as_it_was_and_its_source_says_when_it_has_changed(either, top):
    fault, *callers = ask(either, api.ListExcerpts(top.id))
    assert (fault.procedure, fault.lines[fault.line - fault.first], fault.edited) == ("row", "EX nowhere", False)
    assert [each.file for each in callers] == ["fan.fex", "top.fex"]
    either.write({"top.fex": "PROCESS FLOW\n  STEP other TYPE 'x'\nEND\n"})
    os.utime(either.root / "top.fex", (time.time() + 1,) * 2)
    flow = ask(either, api.GetRunFlow(top.id))
    assert flow.steps["inner"] == "STEP inner 'The rows' RUN fan\n    AFTER first"
    assert ("The rows" in flow.svg, "OTHER" in flow.svg) == (True, False)
    assert ask(either, api.ListExcerpts(top.id))[2].edited


@pytest.mark.parametrize("many", [1000, 3])
def test_a_childs_log_holds_only_its_own_tree(either, top, many, monkeypatch):
    monkeypatch.setattr(browsing, "_MANY_CHILDREN", many)
    inner = all_children(either, top.id)[0].run
    found = ask(either, api.SearchLog(inner.id))
    assert found.lines == list(either.client.log(inner.id))
    assert {line.kind for line in ask(either, api.SearchLog(inner.id, problems=True)).lines} == {"error"}


def test_a_search_finds_what_a_reader_of_the_whole_log_would(either):
    draw = random.Random(1)
    words = ["Été", "éTÉ", "50%", "a_b", "axb", 'say "x"', "c:\\n", "ROW", "u00", "ü"]
    either.write({"lines.txt": "".join(" ".join(draw.sample(words, 2)) + "\n" for _ in range(60))})
    run = either.client.run(text="-UNIX cat lines.txt\n-TYPE row été\n-TYPE none\n-UNIX cat lines.txt")
    whole = list(either.client.log(run.id))
    for text in ["", "été", "% ", "a_b", '"X"', "\\n", "row", "Ü", "nowhere"]:
        forwards, backwards, after, before = [], [], 0, None
        while True:
            found = ask(either, api.SearchLog(run.id, text, after=after, limit=17))
            forwards, after = forwards + found.lines, found.cursor
            if not found.more:
                break
        while True:
            found = ask(either, api.SearchLog(run.id, text, before=before, limit=17))
            backwards = found.lines + backwards
            if not found.more:
                break
            before = found.lines[0].id
        assert forwards == backwards == [line for line in whole if text.lower() in line.text.lower()], text
        assert ask(either, api.SearchLog(run.id, text, after=after)).lines == []
    assert len(whole) == 122


TOWNS = "TOWN,SIZE\n" + "".join(f'"Bath, {n}",{n}\n' for n in range(1, 6))


@pytest.mark.parametrize("format", ["CSV", "TABT", "JSONL", "PARQUET", "XLSX"])
def test_a_table_is_previewed_as_rows(project, format):
    project.write({"towns.csv": TOWNS})
    run = project.client.run(text=f"TABLE FILE towns\nPRINT *\nON TABLE PCHOLD AS out FORMAT {format}\nEND")
    preview = ask(project, api.PreviewResult(run.id, "out", limit=2))
    assert (preview.columns, preview.rows) == (["TOWN", "SIZE"], [["Bath, 1", "1"], ["Bath, 2", "2"]])
    assert (preview.more, ask(project, api.PreviewResult(run.id, "out", limit=5)).more) == (True, False)


def test_rejects_are_a_result_if_there_are_any(project):
    request = "TABLE FILE towns\nSUM SIZE\nON TABLE ERROR LIMIT 5\nON TABLE REJECTS bad\nON TABLE HOLD\nEND"
    project.write({"towns.csv": TOWNS})
    assert project.client.results(project.client.run(text=request).id) == []
    project.write({"towns.csv": TOWNS + "Ely,6,7\n"})
    (row,) = ask(project, api.PreviewResult(project.client.run(text=request).id, "bad")).rows
    assert "Ely,6,7" in row


def test_a_hold_file_is_previewed(project):
    project.write({"towns.csv": TOWNS})
    request = "TABLE FILE towns\nPRINT *\nON TABLE HOLD AS {}\nEND\n"
    project.client.run(text=request.format("own") + request.format("text FORMAT COMT"), agent="viewed")
    own, text = (ask(project, api.PreviewHold("viewed", name, limit=2)) for name in ("own", "text"))
    assert (own.columns, own.rows[1], own.more) == (["TOWN", "SIZE"], ["Bath, 2", "2"], True)
    assert (text.columns, text.rows, text.more) == (own.columns, own.rows, True)
    with pytest.raises(FexError, match="did you mean OWN") as missing:
        ask(project, api.PreviewHold("viewed", "owm"))
    assert missing.value.code == Code.NOT_FOUND
    project.client.drop_agent("viewed")


def test_a_workbooks_numbers_and_dates_are_previewed_as_excel_shows_them(project):
    rows = "WORK TABLE t\nAMOUNT/D14.2,DUE/YYMD\n45000000.35,2031-03-07\nEND\n"
    run = project.client.run(text=rows + "TABLE FILE t\nPRINT *\nON TABLE PCHOLD AS out FORMAT XLSX\nEND")
    assert ask(project, api.PreviewResult(run.id, "out")).rows == [["45000000.35", "2031-03-07"]]


@pytest.mark.parametrize(
    ("format", "columns"), [("COM", ["1", "2"]), ("TAB", ["1", "2"]), ("CSV DELIMITER ';'", ["TOWN", "SIZE"])]
)
def test_a_preview_knows_whether_a_file_has_titles_and_its_delimiter(project, format, columns):
    project.write({"towns.csv": TOWNS})
    run = project.client.run(text=f"TABLE FILE towns\nPRINT *\nON TABLE PCHOLD AS out FORMAT {format}\nEND")
    preview = ask(project, api.PreviewResult(run.id, "out"))
    assert (preview.columns, len(preview.rows), preview.rows[0]) == (columns, 5, ["Bath, 1", "1"])
    assert ";" not in project.client.results(run.id)[0].media_type


def test_a_missing_result_file_hides_no_other(project):
    project.write({"towns.csv": TOWNS})
    request = "TABLE FILE towns\nPRINT *\nON TABLE PCHOLD AS out{} FORMAT CSV\nEND\n"
    run = project.client.run(text="".join(map(request.format, range(4))))
    min((project.root / f".agentsrv/results/{run.id}").iterdir()).unlink()
    pages = [ask(project, api.ListResults(run.id, offset, 2)) for offset in (0, 2)]
    assert [[each.name for each in page] for page in pages] == [["out1", "out2"], ["out3"]]


@pytest.mark.parametrize("rows", ["Ely,6,7\n" * 3, "Ely,\n" * 3], ids=["unreadable", "refused"])
def test_a_load_that_fails_its_error_limit_counts_its_rejects(project, rows):
    project.write({"towns.csv": TOWNS + rows})
    load = "TABLE FILE towns\nPRINT *\nON TABLE LOAD t IN local MERGE KEY SIZE\n"
    run = project.client.run(text=load + "ON TABLE ERROR LIMIT 1\nON TABLE REJECTS bad\nEND")
    assert "ERROR LIMIT" in run.error.message
    assert run.counters["rows_rejected"] == len(list(project.client.rows(run.id))) >= 3


def test_steps_of_one_name_in_two_stored_procedures_have_their_own_children(project):
    stored = "PROCESS FLOW STEP load RUN {} END"
    project.write({"x.fex": "", "y.fex": "", "one.fex": stored.format("x"), "two.fex": stored.format("y")})
    run = project.client.run(text="PROCESS FLOW STEP a EX one STEP b EX two AFTER a END")
    found = [[each.run.procedure for each in all_children(project, run.id, step=step)] for step in ("a/load", "b/load")]
    assert found == [["x"], ["y"]]


def test_a_failed_rows_log_ends_with_its_error(either, top):
    row = all_children(either, all_children(either, top.id)[0].run.id)[0].run
    lines = list(either.client.log(row.id))
    assert [line.text for line in lines] == ["row 5", *row.error.lines()]
    assert ask(either, api.SearchLog(row.id)).lines == lines
    assert ask(either, api.SearchLog(row.id, "NOWHERE", problems=True)).lines == lines[1:2]
    assert list(either.client.log(row.id, after=lines[-1].id)) == []
    first = ask(either, api.SearchLog(row.id, after=0, limit=1))
    assert first.lines + ask(either, api.SearchLog(row.id, after=first.cursor)).lines == lines


def test_each_failed_row_that_starts_no_child_is_logged_with_all_its_values(project):
    project.write({"wide.csv": "A,B,C,D,E,F,KEY\n" + "".join(f"a,b,c,d,e,f,k{n}\n" for n in range(1, 13))})
    run = project.client.run(text="PROCESS FLOW STEP s COMMAND 'false' FOR EACH ROW IN wide KEEP GOING END")
    (line,) = ask(project, api.SearchLog(run.id, "key=k12")).lines
    assert line.text.startswith("row 12 of the step s failed (A=a, ")
