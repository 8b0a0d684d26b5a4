"""Whole commands with no server, beside Python importing the two libraries that every run needs."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks.harness import AGENTSRV, Figure, command, seconds_in_turns, time_over

ROUNDS = 11
FLOOR = "import sqlalchemy, textx"
FILES = {
    "hello.fex": "-TYPE hello\n",
    "sales.csv": "REGION,QTY\nnorth,1\nnorth,2\n",
    "total.fex": "TABLE FILE sales\nSUM QTY BY REGION\nEND\n",
    "stock.txt": "bolt  12\nnut   30\n",
    "stock.mas": "FILE=stock, SUFFIX=FIX, DATASET=stock.txt, $\nSEGNAME=S, $\n"
    "FIELD=PART, USAGE=A5, ACTUAL=A5, $\nFIELD=QTY, USAGE=I3, ACTUAL=A3, $\n",
    "extract.fex": "DEFINE FILE stock\nTWICE/I5 = 2 * QTY;\nEND\n"
    "TABLE FILE stock\nPRINT PART TWICE\nWHERE QTY GT 20\nON TABLE PCHOLD FORMAT CSV\nEND\n",
}
REQUESTS = {"run total": "north 3", "run extract": "nut,60"}
OTHERS = {"check total.fex": "", "runs": "hello", "console": "", "--help": "Usage"}
"""Each with a part of what it prints."""


def run():
    with tempfile.TemporaryDirectory() as name:
        used, new = Path(name, "used"), Path(name, "new")
        for folder in (used, new):
            folder.mkdir()
            for file, text in FILES.items():
                (folder / file).write_text(text)

        def agentsrv(words, expected, folder=used):
            output = command(AGENTSRV, *words.split(), folder=folder)
            assert expected in " ".join(output.split()), output

        def first_run():
            shutil.rmtree(new / ".agentsrv", ignore_errors=True)
            agentsrv("run hello", "hello", new)

        works = [partial(command, sys.executable, "-c", FLOOR), partial(agentsrv, "run hello", "hello"), first_run]
        works += [partial(agentsrv, *each) for each in REQUESTS.items()]
        seconds_in_turns(works, 1)
        floor, later, first, *requests = seconds_in_turns(works, ROUNDS)
        others = seconds_in_turns([partial(agentsrv, *each) for each in OTHERS.items()], 5)
    return [
        Figure(f'python -c "{FLOOR}"', floor * 1000, "ms"),
        Figure("agentsrv run hello", later * 1000, "ms"),
        Figure("the same as a project's first run, which makes the store", first * 1000, "ms"),
        time_over(FLOOR, "run hello", later / floor, at_most=1.5, headline=True),
        time_over(FLOOR, "run hello, first in a project", first / floor, at_most=1.5),
        *(
            Figure(f"agentsrv {words}, less run hello", (taken - later) * 1000, "ms", at_most=200)
            for words, taken in zip(REQUESTS, requests, strict=True)
        ),
        *(Figure(f"agentsrv {words}", taken * 1000, "ms") for words, taken in zip(OTHERS, others, strict=True)),
    ]
