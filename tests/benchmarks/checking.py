"""`check` of a generated project: at first, and after one file has changed."""

import os
import random
import resource
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.benchmarks.harness import AGENTSRV, Figure, command

PROCEDURES = 700
SYNONYMS = 40
STEPS = 8
BEFORE = 14.7
"""The processor's seconds, on the manual's machine, before the check had a cache and a quick parser, or knew fields."""
WORDS = ["CLAIM", "PAYER", "BATCH", "GROUP", "SERVICE", "REASON", "ADJUST", "CHARGE", "PAID", "CODE", "LINE", "UNIT"]

STEP = """\
-STEP{step:03}
-* {comment}
-SET &STEP = '&FOCFEXNAME.EVAL' || '.STEP{step:03}';
-SET &NOW = HHMMSS(A8);
-TYPE &NOW.EVAL &STEP.EVAL starts
{work}
-RUN
-SET &NOW = HHMMSS(A8);
-TYPE &NOW.EVAL &STEP.EVAL ends with &RETCODE.EVAL
-IF &FOCERRNUM.EVAL NE 0 THEN GOTO ERRORS;
"""
REQUEST = """\
DEFINE FILE {source}
NET_{number}/D12.2 = IF {f[0]} GT {number} THEN {f[1]} - {f[2]} ELSE 0;
END
TABLE FILE {source}
SUM NET_{number} {f[1]} MAX.{f[3]}
BY {f[4]}
BY {f[5]}
WHERE {f[6]} GE {number}
ON TABLE HOLD AS work{step}
END
TABLE FILE work{step}
PRINT NET_{number} {f[4]}
ON TABLE LOAD totals IN dw APPEND
END"""


def sql(draw, number, fields):
    tests = [f"  AND a.{field:<24} = b.{field}" for field in draw.sample(fields, 12)]
    columns = [f"     ,a.{field}" for field in draw.sample(fields, 14)]
    lines = ["SQL IN dw", "INSERT INTO &SCHEMA.EVAL.history", f"SELECT {number}", *columns]
    lines += ["FROM &SCHEMA.EVAL.claims a", "JOIN &SCHEMA.EVAL.payments b", f"ON a.KIND = 'K{number}'", *tests]
    return "\n".join([*lines, "WHERE COALESCE(a.STATE, ' ') <> 'done';", "END"])


def generate(root):
    """Write procedures as large batch shops have them. No two commands have the same text."""
    draw, folder = random.Random(1), root / "procedures" / "batch"
    folder.mkdir(parents=True)
    (root / "agentsrv.toml").write_text('[connections]\ndw = "sqlite:///dw.db"\n')
    names = [f"{one}_{other}" for one in WORDS for other in WORDS]
    sources = {f"source{number}": draw.sample(names, 30) for number in range(SYNONYMS)}
    for name, fields in sources.items():
        declared = "".join(f"FIELD={field},,I9,I4,$\n" for field in fields)
        (folder / f"{name}.mas").write_text(f"FILE={name},SUFFIX=SQLLITE,$\nSEGNAME=S,$\n{declared}")
        (folder / f"{name}.acx").write_text(f"SEGNAME=S,TABLENAME={name},CONNECTION=dw,$\n")
    (folder / "defaults.fex").write_text("-DEFAULT &SCHEMA = main\n-DEFAULT &DAY = 20310101\n")
    (folder / "errors.fex").write_text("-TYPE &STEP has failed\n-QUIT FOCUS 8\n")
    for job in range(PROCEDURES - 3):
        steps = []
        for step in range(STEPS):
            number, (source, fields) = job * STEPS + step, draw.choice(list(sources.items()))
            request = REQUEST.format(source=source, number=number, step=step, f=draw.sample(fields, 7))
            work = request if step % 4 == 0 else sql(draw, number, fields)
            steps.append(STEP.format(step=step, comment=" ".join(draw.sample(WORDS, 6)).lower(), work=work))
        text = "-INCLUDE defaults\n" + "".join(steps) + "-EXIT\n-ERRORS\n-INCLUDE errors\n"
        (folder / f"job{job}.fex").write_text(text)
    (folder / "night.fex").write_text("".join(f"EX job{job}\n-RUN\n" for job in range(PROCEDURES - 3)))
    return folder / "job7.fex"


def run():
    with tempfile.TemporaryDirectory() as name:
        root, cache = Path(name, "project"), Path(name, "cache")
        changing = generate(root)

        def check():
            """Give the seconds that have passed, and those of the processor."""
            began, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command(AGENTSRV, "check", folder=root, env=os.environ | {"XDG_CACHE_HOME": str(cache)})
            return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used

        def first():
            shutil.rmtree(cache, ignore_errors=True)
            return check()

        def after_a_change():
            changing.write_text(changing.read_text().replace(" GE ", " GE 1", 1))
            return check()

        for work, words, gain in ((first, "with no cache", 3), (after_a_change, "after one has changed", 20)):
            passed, used = map(median, zip(*(work() for _ in range(3)), strict=True))
            yield Figure(f"{PROCEDURES} procedures, {words}", passed, "s", headline=work is after_a_change)
            yield Figure(
                f"{PROCEDURES} procedures, {words}: processor time", used, "s", at_most=round(BEFORE / gain, 2)
            )
