import json
import re
import signal
import subprocess
import sys

import pexpect
import pytest
from click.testing import CliRunner

from agentsrv.project.config import load_config
from agentsrv_client.cli.root import agentsrv
from tests.projects import AGENTSRV, until
from tests.servers import GATE


def invoke(project, *arguments):
    """In this process, which is quicker; not for `run`, which takes over the signals."""
    return CliRunner().invoke(agentsrv, ["--project", str(project.root), *arguments], catch_exceptions=False)


def start(project, *arguments):
    return subprocess.Popen([AGENTSRV, *arguments], cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_the_common_path_imports_nothing_heavy():
    code = "import sys, agentsrv_client.cli.root, agentsrv_client.cli.running; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"asyncio", "rich", "sqlalchemy", "psutil", "textx"} & set(loaded)


@pytest.mark.parametrize(("asked", "given"), [(12, 12), (256, 1)])
def test_quit_gives_the_exit_status_and_never_wraps_to_success(project, asked, given):
    assert project.command("run", "-", f"N={asked}", input="-QUIT FOCUS &N").returncode == given


@pytest.mark.parametrize(
    "arguments", [["run"], ["run", "x", "oops"], ["log", "x"], ["rnu"], ["agents", "list"], ["agents", "show", "../x"]]
)
def test_wrong_usage_exits_with_2(project, arguments):
    assert invoke(project, *arguments).exit_code == 2


def test_a_file_is_found_from_the_current_folder(project):
    project.write({"agentsrv.toml": "", "job.fex": "-TYPE root", "deep/job.fex": "-TYPE deep"})
    done = subprocess.run([AGENTSRV, "run", "-q", "job.fex"], cwd=project.root / "deep", capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("deep\n", "")


def test_an_error_is_printed_once_with_its_source_line_and_the_summary_says_what_is_left(project):
    flow = "PROCESS FLOW\nSTEP load RUN middle\nSTEP after TYPE 'x' AFTER load\nEND\n"
    project.write({"top.fex": flow, "middle.fex": "EX CMASAP REQ_NAME=leaf", "leaf.fex": "-TYPE fine\n-GOTO nowhere\n"})
    done = project.command("run", "top")
    assert (done.returncode, done.stdout, done.stderr.count("(FOC305)")) == (1, "fine\n", 1)
    for words in ("2 | -GOTO nowhere", "from middle.fex:1", "from top.fex:2", "skipped", "agentsrv resume"):
        assert done.stderr.count(words) == 1


def test_the_history_tells_why_a_flow_and_its_row_failed(project):
    project.write({"leaf.fex": "-GOTO nowhere\n"})
    top = project.run("PROCESS FLOW\nSTEP load RUN leaf FOR EACH ITEM IN 'a'\nSTEP end_ TYPE 1 AFTER load\nEND\n").run
    shown = invoke(project, "show", "last").stdout
    for words in ("leaf.fex:1: (FOC305)", "skipped", f"agentsrv resume {top.id}"):
        assert words in shown
    assert json.loads(invoke(project, "show", "last", "--json").stdout)["id"] == top.id
    (row,) = project.client.runs(parent=top.id)
    assert "leaf.fex:1: (FOC305)" in invoke(project, "log", str(row.id)).stdout


def test_a_source_line_that_may_hold_a_password_is_not_quoted(project):
    assert "hunter2" not in project.run("-SET &PASSWORD = 'hunter2' | &NOSUCH;").stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_run(project, number):
    with start(project, "run", "-c", GATE) as process:
        until((project.root / "started").exists)
        process.send_signal(number)
        assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, project.client.get("last").status) == (130, "cancelled")


def test_a_closed_pipe_does_not_cut_the_run_short(project):
    with start(project, "run", "-q", "-c", f"-TYPE one\n{GATE}-TYPE two\n-UNIX touch finished") as process:
        assert process.stdout.readline() == b"one\n"
        process.stdout.close()
        project.write({"go": ""})
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert (project.root / "finished").exists()


def test_a_terminal_gets_a_progress_bar(project):
    steps = "STEP arrive WAIT FOR FILE 'came' STABLE 0 SECONDS\nSTEP each RUN gate FOR EACH ROW IN rows AFTER arrive"
    project.write({"gate.fex": GATE + "-TYPE row &N", "rows.csv": "N\n1\n2\n3\n"})
    project.write({"flow.fex": f"PROCESS FLOW\n{steps}\nEND\n"})
    terminal = pexpect.spawn("env", ["TERM=xterm", AGENTSRV, "run", "flow"], cwd=project.root, timeout=60)
    terminal.expect("arrive")
    shown = invoke(project, "show", "last").stdout
    assert re.search(r"arrive +running +\d", shown) and "resume" not in shown
    project.write({"came": ""})
    terminal.expect("0/3")
    project.write({"go": ""})
    terminal.expect(["row 3"])
    terminal.expect(" 3 rows")
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 0


def test_the_listings_start_no_process(project, monkeypatch):
    project.write({"rows.csv": "N\n7\n"})
    run = project.run(
        "-SET &&A = 'b';\nTABLE FILE rows\nPRINT N\nON TABLE PCHOLD FORMAT CSV\nEND\n", agent="listed"
    ).run
    monkeypatch.delattr(subprocess, "Popen")
    assert json.loads(invoke(project, "runs", "--json", "-n", "1").stdout)[0]["id"] == run.id
    assert invoke(project, "runs", "--agent", "listed").stdout.split("\n")[1].split()[:4] == [
        str(run.id),
        "main",
        "listed",
        "succeeded",
    ]
    assert "N\n7\n" in invoke(project, "log", "last").stdout
    (result,) = json.loads(invoke(project, "results", "last", "--json").stdout)
    assert invoke(project, "results", "last", result["name"]).stdout == "N\n7\n"
    assert "listed" in invoke(project, "agents").stdout
    assert json.loads(invoke(project, "agents", "show", "listed", "--json").stdout)["globals"]["A"] == "b"
    assert "already ended" in invoke(project, "cancel", "last").stderr
    assert invoke(project, "event", "ready", "K=1").exit_code == 0


def test_init_overwrites_nothing(new_project):
    new_project.write({"procedures/demo/hello.fex": "mine"})
    assert invoke(new_project, "init").exit_code == 0
    assert new_project.read("procedures/demo/hello.fex") == "mine"
    assert (new_project.root / "procedures/demo/split_by_state.fex").exists()
    assert load_config(new_project.root).locations == {"partner": "out/partners"}
    new_project.write({"agentsrv.toml": "# mine"})
    assert "wrote 0 files" in invoke(new_project, "init").stderr
    assert new_project.read("agentsrv.toml") == "# mine"


def test_an_empty_project_is_checked_as_a_whole(new_project):
    assert invoke(new_project, "init", "--empty").exit_code == 0
    assert sorted(path.name for path in new_project.root.rglob("*")) == ["agentsrv.toml", "procedures"]
    new_project.write({"procedures/sales/load.fex": "TABLE FILE orders\nPRINT *\nEND\n"})
    assert "there is no synonym or data file orders" in invoke(new_project, "check").stdout


def test_a_second_ctrl_c_skips_the_output_that_is_left(project):
    project.write({"rows.csv": "N\n" + "1\n" * 100_000, "main.fex": f"TABLE FILE rows\nPRINT N\nEND\n-RUN\n{GATE}"})
    with start(project, "run", "main") as command:
        until((project.root / "started").exists)  # nobody reads, so nearly all of the report is still to come
        command.send_signal(signal.SIGINT)
        until(lambda: project.client.get("last").status.ended)
        command.send_signal(signal.SIGINT)
        out, err = command.communicate()
    assert command.returncode == 130
    assert out.count(b"\n") < 50_000
    assert b"to see all its output: agentsrv log" in err
