import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from agentsrv_client.cli.root import agentsrv
from fexlang.checking.procedures import check_syntax
from tests.projects import AGENTSRV, Project
from tests.test_cases import all_cases

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _own_cache_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def check(tmp_path, monkeypatch):
    def invoke(files, *arguments):
        Project(tmp_path).write(files)
        monkeypatch.chdir(tmp_path)
        return CliRunner().invoke(agentsrv, ["check", *arguments], catch_exceptions=False)

    return invoke


def reading(name):
    return f"TABLE FILE {name}\nPRINT *\nEND\n"


def holding(name):
    return f"TABLE FILE sales\nPRINT *\nON TABLE HOLD AS {name}\nEND\n"


SALES = {"sales.csv": "a\n1\n"}
WRONG_NAMES = SALES | {
    "child.fex": "",
    "job.fex": f"EX chlid\n{reading('slaes')}-SET &A = UPER('a');\n-IF &A GOTO DONNE;\n-INCLUDE nothing\n-DONE",
}


def test_unknown_names_are_listed_with_the_nearest(check):
    result = check(WRONG_NAMES, "job.fex")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "job.fex:1:4: there is no procedure chlid; did you mean child?",
        "job.fex:2:7: there is no synonym or data file slaes; did you mean sales?",
        "job.fex:5:11: there is no function UPER; did you mean UPPER?",
        "job.fex:6:13: there is no label DONNE; did you mean DONE?",
        "job.fex:7:10: there is no procedure nothing",
    ]
    assert result.stderr == "1 file checked: 5 problems in 1 file\n"


def test_a_name_that_is_spelled_out_is_looked_up_beside_a_variable(check):
    assert check({"job.fex": "EX nothing YEAR=&YEAR"}, ".").stdout == "job.fex:1:4: there is no procedure nothing\n"


def test_the_location_of_a_path_is_looked_up_where_it_is_spelled_out(check):
    job = """\
FILEDEF a DISK partnr:in/a.csv
FILEDEF b DISK partnr:in/&NAME
CREATE SYNONYM c FOR 'partnr:c.csv'
TABLE FILE a
PRINT *
ON TABLE SAVE FORMAT CSV DATASET partnr:out.csv
END
PROCESS FLOW
STEP d COPY FILE 'a.csv' TO 'partnr:in/'
STEP e WAIT FOR FILE 'Partner:a', 'partnr:*.csv'
STEP f DELETE FILE &PATH FOR EACH FILE IN 'partnr:&DAY|*.csv'
END
-DEFAULT &WHERE = 'other:a.csv'
"""
    right = [
        "Partner:a",
        "./12:30.csv",
        "in/12:30.csv",
        "C:/a",
        r"C:\a",
        "sftp://host/a",
        "&WHERE",
        "'&WHERE'",
        "&X|y:a",
    ]
    files = {
        "agentsrv.toml": '[locations]\npartner = "exchange"\n',
        "job.fex": job + "".join(f"FILEDEF g DISK {path}\n" for path in right),
        "m.mas": "FILENAME=M, SUFFIX=FIX, DATASET=partnr:m.txt, $\nFIELD=X,,A1,A1,$",
        "n.mas": "FILENAME=N, SUFFIX=FIX, $\nFIELD=X,,A1,A1,$",
        "n.acx": "SEGNAME=N, DATA_ORIGIN=LISTENER, DIRECTORY=partnr:in, $",
    }
    places = [f"job.fex:{at}" for at in ("1:16", "2:16", "3:23", "6:10", "9:29", "10:35", "11:43")]
    said = "there is no location partnr (for a local file, put ./ before the path); did you mean partner?"
    assert check(files, ".").stdout.splitlines() == [f"{at}: {said}" for at in (*places, "m.mas:1:1", "n.mas:1:1")]


def test_syntax_only_looks_nothing_up(check):
    assert check(WRONG_NAMES, "--syntax-only", ".").exit_code == 0


@pytest.mark.parametrize(
    "files",
    [
        {"job.fex": holding("H") + reading("h") + reading("INROWS")},
        {"job.fex": "WORK TABLE w\nA\n1\nEND\nFILEDEF f DISK x.csv\n" + reading("w") + "-READFILE f"},
        {"job.fex": "EX maker\n" + reading("H"), "maker.fex": "-INCLUDE deeper", "deeper.fex": holding("H")},
        {"job.fex": reading("H"), "top.fex": "EX maker\nEX job", "maker.fex": holding("H")},
        {"job.fex": "-UNIX cp sales.csv a.csv\n! cp a.csv b.csv\n" + reading("a") + reading("b")},
        {"job.fex": "FILEDEF MADE DISK out/x.fex\n-RUN\n-WRITE MADE -TYPE hello\nEX MADE"},
        {"job.fex": "DEFINE FILE sales\nB/I5 = DB_LOOKUP(sales, A, A, A);\nEND"},
        {"job.fex": "PROCESS FLOW\nSTEP a COPY FILE 'sales.csv' TO 'b.csv'\nEND\n" + reading("b")},
        {"job.fex": reading("H"), "edasprof.prf": "FILEDEF H DISK x.csv"},
        {"job.fex": "PROCESS FLOW\nSTEP a TYPE 1 FOR EACH ROW IN sales RESULTS r\nEND\n" + reading("r")},
        {
            "job.fex": "EX lib\nDEFINE FILE sales\nB/I5 = TWICE(A);\nEND",
            "lib.fex": "DEFINE FUNCTION TWICE(N/I5)\nTWICE/I5 = N * 2;\nEND",
        },
        {"job.fex": "TABLE FILE sales\n-INCLUDE part\nEND", "part.fex": "PRINT A"},
    ],
)
def test_what_the_procedure_or_its_relatives_make_is_known(check, files):
    result = check(SALES | files, "job.fex")
    assert (result.stdout, result.stderr) == ("", "1 file checked: no problems\n")


@pytest.mark.parametrize(
    "files",
    [
        {"job.fex": reading("&NAME")},
        {"job.fex": "-DEFAULT &NAME = nothing\n" + reading("&NAME")},
        {"job.fex": "-DEFAULT &N = 1\n" + holding("H&N") + reading("H2")},
        {"job.fex": "EX &MAKER\n" + reading("H")},
        {"job.fex": "APP MAP far /somewhere\nEX far/job2"},
        {"job.fex": reading("H"), "other.fex": holding("H")},
        {"job.fex": "A B C", "top.fex": "TABLE FILE sales\nPRINT\n-INCLUDE job\nEND"},
        {"job.fex": "TABLE FILE sales", "top.fex": "-INCLUDE job\nPRINT A\nEND"},
    ],
)
def test_what_only_a_run_can_tell_is_a_note(check, files):
    result = check(SALES | files, "job.fex")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "note: not judged" in result.stderr


def test_a_fragment_is_judged_in_the_command_that_includes_it(check):
    files = {"job.fex": "TABLE FILE sales\n-INCLUDE part\nEND", "part.fex": "-* columns\nPRINT A/Z9"}
    assert check(SALES | files, ".").stdout.startswith("part.fex:2:8: Z9 is not a format")


def test_files_that_include_each_other_end(check):
    assert check({"a.fex": "-INCLUDE b\n" * 30, "b.fex": "-INCLUDE a\n-INCLUDE b\n" * 5}, ".").exit_code == 0


def test_json_and_the_count_by_cause_cover_a_whole_folder(check, tmp_path):
    files = {
        "old/a.fex": "GRAPH FILE x\nEND\nGRAPH FILE y\nEND",
        "old/deep/B.FEX": "GRAPH FILE x\nEND",
        "old/good.prf": "SET ALL = ON",
        "old/two.mas": "FILE=X, SUFFIX=FIX,$\nSEGNAME=A,$\nFIELD=A,,A1,A1,$\nSEGNAME=B,$\nFIELD=B,,A1,A1,$",
        "old/notes.txt": "no procedure",
        "old/.hidden/c.fex": "no procedure",
    }
    (tmp_path / "old").mkdir()
    (tmp_path / "old/binary.fex").write_bytes(b"\n\xff")
    result = check(files, "--json", "old")
    reports = json.loads(result.stdout)
    assert {each["file"]: each["ok"] for each in reports} == {
        **dict.fromkeys(("old/a.fex", "old/binary.fex", "old/two.mas", "old/deep/B.FEX"), False),
        "old/good.prf": True,
    }
    first = {"file": "old/a.fex", "line": 1, "column": 1, "code": 90001, "message": "GRAPH is not supported"}
    assert reports[0]["problems"][0] == first
    assert "2      3         GRAPH is not supported" in result.stderr


def test_many_files_are_reported_in_order_and_know_of_each_other(tmp_path):
    Project(tmp_path).write(
        {f"p{n:03}.fex": f"EX p{n + 1:03}\n" + "GRAPH FILE x\nEND\n" * (n % 50 == 7) for n in range(120)}
    )
    done = subprocess.run([AGENTSRV, "check", "."], cwd=tmp_path, capture_output=True, text=True)
    places = [line.partition(": ")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, places) == (1, ["p007.fex:2:1", "p057.fex:2:1", "p107.fex:2:1", "p119.fex:1:4"])


def test_nothing_to_check_is_wrong_usage(check):
    assert check({"empty/x.txt": ""}, "empty").exit_code == check({}, "absent.fex").exit_code == 2


def test_nothing_is_run_or_written_and_no_engine_is_loaded(tmp_path):
    (tmp_path / "job.fex").write_text("-UNIX touch ran\n! touch ran\n" + holding("H"))
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from agentsrv_client.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "check", "."], cwd=tmp_path, capture_output=True, text=True)
    assert "fexlang.checking.procedures" in done.stdout.split()
    assert not {"duckdb", "sqlglot", "agentsrv.agent"} & set(done.stdout.split())
    assert [path.name for path in tmp_path.iterdir()] == ["job.fex"]


def test_the_examples_have_no_problem(check, tmp_path):
    subprocess.run([AGENTSRV, "init"], cwd=tmp_path, check=True, capture_output=True)
    result = check({})
    assert (result.exit_code, result.stdout) == (0, "")


def test_no_procedure_that_runs_cleanly_has_a_syntax_problem():
    alarms = {}
    for case in all_cases():
        fails = case.get("exit") or case.get("stderr_has") or "ERR" in case["main"] or "RETCODE" in case["main"]
        if not fails and (problems := check_syntax(case["main"], "main.fex")):
            alarms[case["name"]] = str(problems[0])
    assert alarms == {}
