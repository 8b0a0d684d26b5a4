"""Dialogue Manager: a loop beside the same loop in bash, and a long procedure."""

import tempfile
import time
from pathlib import Path

from tests.benchmarks.harness import Figure, command, seconds_in_turns, speed_over
from tests.projects import Project

PASSES = 500_000
LINES = 10_000

LOOP = f"""
-SET &TOTAL = 0;
-REPEAT NEXT FOR &I FROM 1 TO {PASSES}
-SET &TOTAL = IF &I GT {PASSES // 2} THEN &TOTAL + 2 ELSE &TOTAL + 1;
-NEXT
-TYPE &TOTAL
"""
# Wholly in bash's arithmetic, which is its quickest form.
BASH_LOOP = f"""
total=0
for ((i = 1; i <= {PASSES}; i++)); do ((total = i > {PASSES // 2} ? total + 2 : total + 1)); done
echo $total
"""
# No two lines of the long procedure are the same, but for -RUN.
BLOCK = """\
-* part {n}
-DEFAULT &LIMIT_{n} = {limit}
-SET &NAME_{n} = 'part ' | '{word}{n}';
-SET &SIZE_{n} = (&NAME_{n}.LENGTH + {n}) * {factor} - &LIMIT_{n};
-SET &KIND_{n} = IF &SIZE_{n} GT {limit} AND &NAME_{n} CONTAINS '{word}' THEN 'large' ELSE 'small';
-SET &CODE_{n} = DECODE &KIND_{n}('large' {factor} 'small' {limit} ELSE 0);
-IF &CODE_{n} EQ {limit} OR &SIZE_{n} LT 0 THEN GOTO SKIP_{n};
-SET &TOTAL = &TOTAL + &CODE_{n};
-SKIP_{n}
-REPEAT LOOP_{n} FOR &I FROM 1 TO {factor}
-SET &TOTAL = &TOTAL + &I * {n};
-LOOP_{n}
-SET &STEP = '&FOCFEXNAME.EVAL' || '.{word}{n}';
FILEDEF OUT{n} DISK out/&KIND_{n}/{word}{n}.txt
-RUN
-TYPE &STEP is &KIND_{n}
"""


def long_procedure():
    words = ("north", "east", "up", "southwest", "harbour")
    blocks = [
        BLOCK.format(n=n, limit=n * 37 % 1000 + 10, factor=n % 4 + 1, word=words[n % 5])
        for n in range(LINES // BLOCK.count("\n"))
    ]
    return "-SET &TOTAL = 0;\n" + "".join(blocks)


def run():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            project.run("-TYPE the worker has started")
            return [*_loop(project), *_long(project)]
        finally:
            project.close()


def _loop(project):
    def checked(output):
        assert int(output) == PASSES // 2 * 3

    works = [lambda: checked(project.run(LOOP).stdout), lambda: checked(command("bash", "-c", BASH_LOOP))]
    ours, bash = seconds_in_turns(works, 5)
    return [
        Figure("-REPEAT with a conditional -SET", PASSES / ours, "passes/s"),
        Figure("the same loop in bash", PASSES / bash, "passes/s"),
        speed_over("bash", "-REPEAT with a conditional -SET", bash / ours, at_least=2, headline=True),
    ]


def _long(project):
    text, figures = long_procedure(), []
    for name in ("first", "second"):
        started = time.perf_counter()
        ran = project.run(text)
        figures.append(Figure(f"{LINES:,} lines, {name} run", time.perf_counter() - started, "s"))
        assert ran.run.exit_status == 0, ran.stderr
        assert len(ran.lines) == LINES // BLOCK.count("\n")
    return figures
