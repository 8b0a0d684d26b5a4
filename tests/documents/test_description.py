import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/documenting.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE, re.M | re.S))


@pytest.mark.parametrize(("line", "output"), re.findall(r"^\$ agentsrv (.*?)\n(.*?)(?=^\$ |^```)", PAGE, re.M | re.S))
def test_the_manual_shows_what_the_commands_print(command, line, output):
    assert command(FILES, *shlex.split(line)).stdout == output


def test_a_flow_is_described_with_what_it_calls(command):
    master = "FILE=sales, SUFFIX=SQLPSTGR, REMARKS='Till receipts',$\nSEGNAME=S,$\nFIELD=SHOP,,A5,A5,$\n"
    files = FILES | {"sales.mas": master, "sales.acx": "SEGNAME=S, TABLENAME=pos.receipts, CONNECTION=dw,$"}
    files["load_sales.fex"] = "SET ALL=ON\n-* One shop only.\n" + files["load_sales.fex"]
    lines = command(files, "describe", "nightly").stdout.splitlines()
    expected = [
        "# Nightly sales",
        "Loads each shop's sales.",
        "| `INBOX` | no | `inbox` | Where the shops leave their files. |",
        "| `REGION` | perhaps |  |  |",
        "| At 02:30 on Monday through Friday (`30 2 * * MON-FRI`) | Europe/Paris |",
        "```mermaid",
        "| `prices` | Refresh the prices | `RUN load_prices` | stored procedure |  |  |  |",
        "| `undo` |  | `RUN undo_&REGION` | new agent | sales FAILED |  | Each region has its own. |",
        "| `load_prices` (not found) | step prices | 8 |",
        "| `undo_&REGION` (known only at run time) | step undo | 10 |",
        "## load_sales",
        "| `SHOP` | yes |",
        "| source | `sales` | `sales.mas`<br>`pos.receipts in dw` | TABLE | 3 | Till receipts<br>One shop only. |",
        "| target | `facts` |  | LOAD APPEND IN local | 6 | One shop only. |",
    ]
    assert [line for line in lines if line in expected] == expected


def test_markup_stays_text(command):
    text = "-* x <img src=x> [a](b)\nPROCESS FLOW\nSTEP a '*a* | b' TYPE '`' | '<b>'\nEND"
    page = command({"job.fex": text}, "describe", "job").stdout
    assert r"x \<img src=x\> \[a\](b)" in page
    assert r"| `a` | \*a\* \| b | TYPE '\`' \| '\<b\>' |" in page


def test_a_fault_in_a_called_flow_is_told_in_its_place(command):
    result = command(
        {"job.fex": "EX bad\nEX job", "bad.fex": "PROCESS FLOW\nSTEP a TYPE 1 AFTER b\nEND"}, "describe", "job"
    )
    assert result.exit_code == 0 and "bad.fex:2: there is no step called b" in result.stdout


@pytest.mark.parametrize("arguments", ["describe job", "graph job", "graph job --format svg", "impact dw"])
def test_passwords_are_masked(command, arguments):
    files = {
        "agentsrv.toml": '[connections]\nother = "postgresql://u:sesame1@h/d"',
        "job.fex": "-DEFAULT &P = sesame2\nENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'h'/u,sesame2\nPROCESS FLOW\n"
        "STEP a COMMAND 'dw sesame1 sesame2'\nSTEP b COMMAND 'dw mysql://u:sesame3@h'\nEND",
    }
    shown = command(files, *arguments.split()).stdout
    assert "sesame" not in shown and ("****" in shown or "#42;" in shown)


def test_check_holds_names_to_the_patterns(command):
    files = {
        "agentsrv.toml": FILES["agentsrv.toml"],
        "load_ok.fex": "-SET &A = 1;\n-SET &&KILL_RPC = 'N';\nPROCESS FLOW\nSTEP fine TYPE 1\nEND",
        "wrong.fex": "-DEFAULT &A = 1, &b = 2\n-SET &b = 3;\nPROCESS FLOW\n  STEP Big TYPE 1\nEND",
        "T1.mas": "FILE=t,SUFFIX=COM,$\nSEGNAME=S,$\nFIELD=SHOP,,A5,A5,$\n",
    }
    result = command(files, "check", ".")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "T1.mas:1:1: the synonym name T1 does not match [a-z_]+, which names.synonyms asks for",
        "wrong.fex:1:1: the procedure name wrong does not match (load|job)_[a-z_]+, which names.procedures asks for",
        "wrong.fex:1:18: the variable name &b does not match [A-Z_]+, which names.variables asks for",
        "wrong.fex:4:8: the step name Big does not match [a-z_]+, which names.steps asks for",
    ]


def test_a_wrong_pattern_is_a_fault_of_the_configuration(command):
    result = command({"agentsrv.toml": "\n[names]\nsteps = '('", "job.fex": ""}, "check", "job.fex")
    assert "the pattern for steps is no regular expression" in result.stderr and "agentsrv.toml:2" in result.stderr
