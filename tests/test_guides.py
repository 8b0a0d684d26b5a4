"""Follows the tutorial and the pages of docs/jobs/ as a reader would: in an empty folder, with the real command.

Blocks are those of `test_docs.py`, and two more. In a `console` block each line after `$ ` is run, and must print the
lines below it; in one marked `fails`, the last must exit with 1. An `alert` block must have reached the receiver.
In both, `...` stands for any text, and one duration for any other.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ports import free_port, is_listening
from tests.projects import AGENTSRV, until
from tests.test_docs import BLOCK, GUIDES, ROOT, follow


def plain(text):
    return " ".join(re.sub(r"\b[\d.]+ m?s\b", "(time)", text).split())


def pattern_of(shown):
    return ".*".join(re.escape(part.strip()) for part in plain(shown).split("..."))


def type_in(block, folder):
    env = os.environ | {"PATH": f"{Path(AGENTSRV).parent}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
    statuses = []
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block["body"], re.M):
        done = subprocess.run(
            line,
            shell=True,
            cwd=folder,
            env=env,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=120,
        )
        assert re.fullmatch(pattern_of(shown), plain(done.stdout)), f"{line}\n{done.stdout}"
        statuses.append(done.returncode)
    assert statuses == [0] * (len(statuses) - 1) + [int("fails" in block["info"])]


@pytest.fixture(scope="module")
def receiver(tmp_path_factory):
    """The manual's own receiver of alerts: its port, and the file of what it has printed."""
    page = (ROOT / "docs/jobs/alerts.md").read_text(encoding="utf-8")
    (code,) = [block["body"] for block in BLOCK.finditer(page) if block["info"] == "py file=receiver.py"]
    port, printed = free_port(), tmp_path_factory.mktemp("receiver") / "printed"
    with printed.open("w") as out:
        process = subprocess.Popen([sys.executable, "-c", code.replace("9000", str(port))], stdout=out)
    try:
        until(lambda: is_listening(port))
        yield port, printed
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.name)
def test_a_reader_gets_what_the_page_shows(page, new_project, receiver):
    port, printed = receiver
    blocks = list(BLOCK.finditer(page.read_text(encoding="utf-8").replace("127.0.0.1:9000", f"127.0.0.1:{port}")))
    assert any(block["info"].startswith("console") for block in blocks)
    for block in blocks:
        if block["info"].startswith("console"):
            type_in(block, new_project.root)
        elif block["info"] == "alert":
            assert re.search(pattern_of(block["body"]), plain(printed.read_text())), printed.read_text()
        else:
            follow(block, new_project)


def test_other_output_would_be_noticed(tmp_path):
    type_in({"info": "console", "body": "$ echo a b c in 5 ms\na ... in 1.2 s\n"}, tmp_path)
    for body in ("$ echo a b\na\n", "$ echo a\n", "$ false\n"):
        with pytest.raises(AssertionError):
            type_in({"info": "console", "body": body}, tmp_path)
