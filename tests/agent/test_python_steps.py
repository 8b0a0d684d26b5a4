"""Python steps in real processes: versions, isolation, stopping, resuming, and the types of tables."""

import json
import os
import textwrap
from contextlib import closing

import psutil
import pytest

from agentsrv.project.checking import Checker
from agentsrv.project.folder import Project as Folder
from tests.projects import Project, until
from tests.servers import Server


def flow(*steps, before="", after=""):
    return "\n".join([before, "PROCESS FLOW", *steps, "END", after, ""]).lstrip()


def module(project, text, name="job.py"):
    project.write({name: textwrap.dedent(text)})


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_an_edit_of_the_same_size_and_time_is_loaded(project):
    module(project, "import importlib, rates\ndef f(): return {'v': f'{rates.A}{importlib.import_module(\"late\").B}'}")
    for digit in "12":
        project.write({"rates.py": f"A = {digit}", "late.py": f"B = {digit}"})
        for name in ("rates.py", "late.py"):
            os.utime(project.root / name, (1e9, 1e9))
        assert project.run(flow("STEP s PYTHON 'job:f' RETURNING &&V", after="-TYPE &&V")).lines == [digit * 2]
    assert not (project.root / "__pycache__").exists()


def test_all_rows_run_one_version_and_the_next_step_runs_the_new_one(project):
    project.write({"rates.py": "RATE = 'old'"})
    module(
        project,
        """
        import os, pathlib
        def f(number=0):
            if number == 1:
                pathlib.Path("rates.py").write_text("RATE = 'new'")
                os._exit(1)  # so that the other rows need a new process
            import rates
            print("rate", rates.RATE)
        """,
    )
    rows = "STEP a PYTHON 'job:f' FOR EACH NUMBER FROM 1 TO 3 KEEP GOING OPTIONAL"
    ran = project.run(flow(rows, "STEP b PYTHON 'job:f' AFTER a ENDED"))
    assert [line for line in ran.stderr.splitlines() if line.startswith("rate")] == ["rate old"] * 2 + ["rate new"]


def test_nothing_of_one_top_run_reaches_another(project):
    module(
        project,
        """
        import json, os, subprocess, threading, time
        calls = []
        def f():
            calls.append(1)
            seen = len(calls), hasattr(json, "mark"), "MARK" in os.environ, os.path.exists("job.py"), os.umask(0o777)
            json.mark = os.environ["MARK"] = "1"
            os.chdir("/")
            threading.Thread(target=time.sleep, args=(600,)).start()
            return {"seen": str(seen), "pids": f"{os.getpid()} {subprocess.Popen(['sleep', '600']).pid}"}
        """,
    )
    main = flow("STEP s PYTHON 'job:f' RETURNING &&SEEN, &&PIDS", after="-TYPE &&SEEN\n-TYPE &&PIDS")
    first = project.run(main).lines
    assert first[0].startswith("(1, False, False, True")
    assert all(map(has_ended, first[1].split()))
    assert project.run(main).lines[0] == first[0]


def test_random_numbers_differ_between_top_runs(project):
    module(project, "import numpy, random\ndef f(): print(numpy.random.rand(), random.random())")
    numbers = [word for _ in range(4) for word in project.run(flow("STEP s PYTHON 'job:f'")).stderr.split()]
    assert len(set(map(float, numbers))) == 8


def test_rows_share_what_a_module_has_loaded_and_its_open_files_are_flushed(project):
    module(project, "out = open('out.txt', 'w')\ndef f(number): out.write(str(number))")
    assert project.run(flow("STEP s PYTHON 'job:f' FOR EACH NUMBER FROM 1 TO 3")).run.status == "succeeded"
    assert project.read("out.txt") == "123"


STUCK = """
    import os, pathlib, re, time
    def begin(): pathlib.Path("pid").write_text(f"{os.getpid()}\\n")
    def sleeps():
        try:
            begin()
            time.sleep(600)
        finally:
            print("tidied up")
    def spins():
        import ctypes
        begin()
        ctypes.PyDLL(None).sleep(600)  # it holds the interpreter's lock
"""


@pytest.mark.parametrize("function", ["sleeps", "spins"])
def test_a_cancel_ends_it(project, function):
    module(project, STUCK)
    project.write({"main.fex": flow(f"STEP s PYTHON 'job:{function}'")})
    run = project.client.run("main.fex", wait=False)
    pid = until(lambda: (project.root / "pid").exists() and project.read("pid"))
    ran = project.printed(project.client.cancel(run.id))
    assert ran.run.status == "cancelled"
    assert has_ended(pid)
    assert ("tidied up" in ran.stderr) == (function == "sleeps")


def test_a_timeout_ends_it_in_c_code_without_a_flows_grace(project):
    module(project, STUCK)
    ran = project.run(flow("STEP s PYTHON 'job:spins' TIMEOUT 1 SECOND"), timeout=25)
    assert ran.run.status == "failed"
    assert [child.status for child in project.client.runs(parent=ran.run.id)] == ["timed_out"]


def test_a_resume_runs_only_the_failed_rows_with_the_mended_module(project):
    text = "def f(number):\n    print('row', number)\n    assert number != {}\n    return {{'last': number}}"
    module(project, text.format(2))
    ran = project.run(flow("STEP s PYTHON 'job:f' FOR EACH NUMBER FROM 1 TO 3 KEEP GOING RETRY 1 RETURNING &&LAST"))
    assert [line for line in ran.stderr.splitlines() if line[:3] == "row"] == ["row 1", "row 2", "row 2", "row 3"]
    module(project, text.format(0))
    resumed = project.resume(ran)
    assert resumed.run.status == "succeeded"
    assert [line for line in resumed.stderr.splitlines() if line[:3] == "row"] == ["row 2"]


def test_a_killed_server_takes_the_function_with_it_and_a_resume_does_the_rest(tmp_path):
    text = """
        import os, pathlib, time
        def f(number):
            if number == 2 and not os.path.exists("pid"):
                pathlib.Path("pid").write_text(str(os.getpid()))
                time.sleep(600)
            with open("done", "a") as done:
                done.write(str(number))
            return {"square": number * number}
        """
    step = "STEP s PYTHON 'job:f' FOR EACH NUMBER FROM 1 TO 3 RETURNING &&SQUARE RESULTS r"
    with closing(Server(tmp_path)) as server:
        module(server, text)
        server.write({"main.fex": flow(step, after="TABLE FILE r\nPRINT SQUARE\nON TABLE PCHOLD FORMAT COM\nEND")})
        run = server.start().client.run("main", wait=False)
        pid = until(lambda: (tmp_path / "pid").exists() and server.read("pid"))
        server.kill()
        until(lambda: has_ended(pid))
        assert server.start().client.get(run, wait=True).status == "interrupted"
        resumed = server.printed(server.client.resume(run))
        assert (resumed.run.status, [line.strip('"') for line in resumed.lines]) == ("succeeded", ["1", "4", "9"])
        assert server.read("done") == "123"


def test_durations_are_numbers_of_seconds(project):
    module(
        project,
        """
        from datetime import timedelta
        import pyarrow as pa
        def f(took: timedelta):
            units = {unit: pa.array([2 * took, None], pa.duration(unit)) for unit in ("s", "ms", "us", "ns")}
            return {"half": took / 2, "t": pa.table(units)}
        """,
    )
    show = "-TYPE &&HALF\nTABLE FILE t\nPRINT *\nON TABLE PCHOLD FORMAT JSONL\nEND"
    half, *rows = project.run(flow("STEP s PYTHON 'job:f' WITH TOOK = 1.5 RETURNING &&HALF, HOLD t", after=show)).lines
    assert (half, [list(json.loads(row).values()) for row in rows]) == ("0.75", [[3] * 4, [None] * 4])
    module(project, "import datetime, pyarrow\ndef f(): return {'t': pyarrow.table({'l': [[datetime.timedelta(1)]]})}")
    assert "l has durations inside it" in project.run(flow("STEP s PYTHON 'job:f' RETURNING HOLD t")).stderr


def test_secrets_are_masked_and_withheld(new_project, monkeypatch):
    monkeypatch.setenv("SHOP", "s3cr3t-of-the-shop")
    new_project.write({"agentsrv.toml": '[secrets]\nshop = "${SHOP}"\n'})
    module(
        new_project,
        """
        import os
        def f(token):
            print("variable", os.environ.get("SHOP"), "token", token, len(token))
            os.write(1, token[:5].encode()); os.write(1, token[5:].encode())
            raise KeyError(token)
        """,
    )
    ran = new_project.run(flow("STEP s PYTHON 'job:f' WITH TOKEN = SECRET('shop')"))
    assert "variable None token **** 18" in ran.stderr
    assert "s3cr3" not in ran.stderr + ran.run.error.message


def test_an_argument_that_is_named_like_a_password_is_masked(project):
    module(project, "def f(db_password): print('got', db_password)")
    ran = project.run(flow("STEP s PYTHON 'job:f' WITH DB_PASSWORD = 'open' | 'sesame'"))
    assert ran.stderr.splitlines() == ["got ****"]
    assert "opensesame" not in repr(list(project.client.runs(parent=ran.run)))


def test_a_table_keeps_its_types_from_step_to_step_and_through_a_request(project):
    module(
        project,
        """
        import datetime as dt, decimal, uuid
        import pyarrow as pa
        ROW = {
            "TEXT": ("é ", pa.string()), "WHOLE": (-2**63, pa.int64()), "REAL": (0.1 + 0.2, pa.float64()),
            "MONEY": (decimal.Decimal("12345678901234567890.12"), pa.decimal128(38, 2)), "FLAG": (True, pa.bool_()),
            "DAY": (dt.date(1, 1, 1), pa.date32()),
            "MOMENT": (dt.datetime(2031, 3, 7, 2, 30, 0, 1), pa.timestamp("us")),
            "INSTANT": (dt.datetime(2031, 3, 7, tzinfo=dt.UTC), pa.timestamp("us", "UTC")),
            "CLOCK": (dt.time(2, 30), pa.time64("us")), "BYTES": (b"abc", pa.binary()),
        }
        PLAIN = pa.table({name: pa.array([value, None], kind) for name, (value, kind) in ROW.items()})
        RICH = PLAIN.append_column("small", pa.array([1, 2], pa.int8())).append_column("tags", pa.array([["a"], []]))
        def make(): return {"plain": PLAIN, "rich": RICH}
        def compare(rich, copied):
            assert rich.equals(RICH), rich
            assert copied.equals(PLAIN), copied
        def row(flag, instant, real, row_number):
            assert row_number == 2 or (flag is True and instant == ROW["INSTANT"][0] and real == 0.1 + 0.2)
        """,
    )
    project.write({"copy.fex": "TABLE FILE plain\nPRINT *\nON TABLE HOLD AS copied\nEND\n"})
    ran = project.run(
        flow(
            "STEP a PYTHON 'job:make' RETURNING HOLD plain, HOLD rich",
            "STEP b EX copy AFTER a",
            "STEP c PYTHON 'job:compare' USING rich, copied AFTER b",
            "STEP d PYTHON 'job:row' FOR EACH ROW IN plain AFTER a",
        )
    )
    assert ran.run.status == "succeeded", ran.stderr


@pytest.mark.parametrize(
    ("library", "work"),
    [
        ("pandas", "t.assign(THIRD=t.QTY / 8)[t.QTY > 1]"),
        ("polars", "t.with_columns(THIRD=t['QTY'] / 8).filter(t['QTY'] > 1)"),
    ],
)
def test_data_frames_go_in_and_out(project, library, work):
    pytest.importorskip(library)
    module(project, f"import {library}\ndef f(t: {library}.DataFrame): return {{'out': {work}}}")
    before = "WORK TABLE t\nBIN,QTY,PRICE\nnorth,4,1.50\nsouth,1,2.00\nwest,3,\neast,5,0.10\nEND"
    after = "TABLE FILE out\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND"
    ran = project.run(flow("STEP s PYTHON 'job:f' USING t RETURNING HOLD out", before=before, after=after))
    assert ran.lines == ["BIN,QTY,PRICE,THIRD", "north,4,1.50,0.500", "west,3,,0.375", "east,5,0.10,0.625"], ran.stderr


@pytest.mark.parametrize(
    ("work", "expected"),
    [
        ("t.set_index('N')[['V']]", "N,V 1,5 2,6 3,7"),
        ("t.set_index('N', drop=False)[['N']]", "N 1 2 3"),
        ("t.set_index('N', append=True)[['V']]", "N,V 1,5 2,6 3,7"),
        ("t.groupby(t.D.dt.to_period('M'))[['V']].sum()", "D,V 2026-01,11 2026-02,7"),
    ],
)
def test_a_named_index_and_periods_of_pandas_are_kept(project, work, expected):
    pytest.importorskip("pandas")
    days = "pd.to_datetime(['2026-01-05', '2026-01-06', '2026-02-01'])"
    frame = f"t = pd.DataFrame({{'N': [1, 2, 3], 'V': [5, 6, 7], 'D': {days}}})"
    module(project, f"import pandas as pd\n{frame}\ndef f(): return {{'out': {work}}}")
    after = "TABLE FILE out\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND"
    ran = project.run(flow("STEP s PYTHON 'job:f' RETURNING HOLD out", after=after))
    assert ran.lines == expected.split(), ran.stderr


def test_returned_floats_are_shown_with_all_their_decimals(project):
    """The first rows of each column have fewer decimals than its last."""
    lasts = [0.1 + 0.2, 1.0000000000000002, 1234.5678901234567, 123456789012345.67]
    firsts = [12.345678901234567, 12.345678901234567, 0.5, 1.5]
    columns = f"[[first] * 5000 + [last] for first, last in zip({firsts}, {lasts})]"
    module(project, f"import pyarrow as pa\ndef f(): return {{'t': pa.table({columns}, list('ABCD'))}}")
    after = "TABLE FILE t\nPRINT *\nON TABLE PCHOLD FORMAT CSV\nEND"
    ran = project.run(flow("STEP s PYTHON 'job:f' RETURNING HOLD t", after=after))
    assert [list(map(float, line.split(","))) for line in ran.lines[-2:]] == [firsts, lasts]


def test_batches_across_row_groups_get_just_their_rows(project):
    module(
        project,
        """
        import pyarrow as pa
        def make(): return {"t": pa.table({"N": pa.array(range(300_000))})}
        def f(inrows, n, row_number):
            start = (row_number - 1) * 70_000
            assert n == start and inrows["N"].to_pylist() == list(range(start, min(start + 70_000, 300_000)))
        """,
    )
    ran = project.run(
        flow("STEP a PYTHON 'job:make' RETURNING HOLD t", "STEP b PYTHON 'job:f' FOR EACH 70000 ROWS IN t AFTER a")
    )
    assert (ran.run.status, ran.run.steps[1].rows_done) == ("succeeded", 5), ran.stderr


def test_it_works_where_workers_are_spawned(tmp_path, monkeypatch):
    from agentsrv.supervisor.launcher import Launcher

    monkeypatch.setitem(Launcher.__init__.__kwdefaults__, "forking", False)
    with closing(Project(tmp_path)) as project:
        module(project, "def f(): print('spawned')")
        assert project.run(flow("STEP s PYTHON 'job:f'")).stderr.splitlines() == ["spawned"]


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("'job:score' RETURNING HOLD scored", None),
        ("'job:imported'", None),
        ("'json.tool:main'", None),
        ("'&WHICH'", None),
        ("'elsewhere:f' ON QUEUE 'gpu'", None),
        ("'jbo:score'", "there is no Python module jbo, beside the procedure or installed; did you mean job?"),
        ("'json.nothing:f'", "there is no Python module json.nothing, beside the procedure or installed"),
        ("'job:scroe'", "the Python module job has no function scroe; did you mean score?"),
        ("'broken:f'", "the module broken cannot be loaded: broken.py:1: invalid syntax"),
    ],
)
def test_check_finds_unknown_names_and_runs_nothing(tmp_path, step, problem):
    project, after = Project(tmp_path), "TABLE FILE scored\nPRINT *\nEND" if "scored" in step else ""
    module(project, f"from os import getcwd as imported\nopen({str(tmp_path / 'ran')!r}, 'w')\ndef score(): ...")
    project.write({"broken.py": "def f(:\n", "main.fex": flow(f"STEP s PYTHON {step}", after=after)})
    report = Checker(Folder.open(str(tmp_path))).check(str(tmp_path / "main.fex"))
    assert [each.message for each in report.problems] == ([problem] if problem else [])
    assert not (tmp_path / "ran").exists()


def test_check_sees_an_edited_module(new_project):
    new_project.write({"agentsrv.toml": "", "main.fex": flow("STEP s PYTHON 'job:score'")})
    environment = os.environ | {"XDG_CACHE_HOME": str(new_project.root / ".cache")}
    for name, status in (("score", 0), ("other", 1)):
        module(new_project, f"def {name}(): ...")
        assert new_project.command("check", ".", env=environment).returncode == status


def test_describe_and_diagram_know_the_step(project):
    project.write({"main.fex": flow("STEP s PYTHON 'job:score' WITH LIMIT = 3 RETURNING HOLD scored")})
    described = project.command("describe", "main.fex").stdout
    assert "PYTHON 'job#58;score'<br>new agent" in described
    assert "| `PYTHON 'job:score'`<br>`WITH LIMIT = 3`<br>`RETURNING HOLD SCORED` | new agent |" in described
