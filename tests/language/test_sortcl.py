"""SortCL against a model in Python, and its reader against damaged scripts."""

import itertools
import random
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest

from fexlang.errors import Code
from fexlang.sortcl.translating import translate

CASES = Path(__file__).parent.parent / "cases/sortcl"
SUITES = [tomllib.loads(path.read_text("utf-8")) for path in sorted(CASES.glob("*.toml"))]
SCRIPTS = [case["files"]["job.scl"] for suite in SUITES for case in suite["case"] if "job.scl" in case["files"]]
FIELDS = SUITES[0]["files"]["tills.ddf"]


def translated(text):
    return translate(text, "job.scl", "", lambda path: (path, FIELDS))


@pytest.mark.parametrize("seed", range(6))
def test_a_report_is_what_one_pass_over_the_sorted_records_gives(project, seed):
    chance = random.Random(seed)
    rows = [
        (chance.choice("abC"), chance.choice("NS"), Decimal(chance.randint(-999, 999)).scaleb(-2)) for _ in range(60)
    ]
    names, floor, descending = ["DEPT", "SIDE"], chance.randint(-9, 3), chance.random() < 0.5
    key, broken = chance.randrange(2), seed % 2
    selection = f"/OUTFILE=stdout\n/INCLUDE WHERE PAID GT {floor}\n"
    script = f"/INFILE=in.dat\n{FIELDS}/KEY=({names[key]}{', DESCENDING' * descending})\n"
    script += f'{selection}/DATA="all "\n/FIELD=(T, PRECISION=4)\n/SUM T FROM (PAID * PAID - 1)\n'
    script += f'{selection}/FIELD=({names[broken]})\n/DATA=" "\n/FIELD=(T)\n/SUM T FROM PAID BREAK {names[broken]}\n'
    project.write({"job.scl": script + selection, "in.dat": "".join("|".join(map(str, row)) + "\n" for row in rows)})

    kept, expected = [row for row in sorted(rows, key=lambda row: row[key], reverse=descending) if row[2] > floor], []
    for value, run in itertools.groupby(kept, key=lambda row: row[broken]):
        group = list(run)
        expected += [*("|".join(map(str, row)) for row in group), f"{value} {sum(row[2] for row in group)}"]
    ran = project.run("EX job.scl")
    assert ran.lines == [*expected, f"all {sum(row[2] ** 2 - 1 for row in kept)}"], ran.stderr


@pytest.mark.parametrize(
    "call", ["EX job.scl", "EX job.scl\n-RUN\n-SET &&CM__RETURN = 0;", "SET ERROROUT=OFF\nEX job.scl"]
)
def test_a_job_that_fails_appends_nothing_anywhere(database, call):
    project = database.project
    for table in ("firsts", "seconds"):
        database.sql(f"CREATE TABLE {table} (dept VARCHAR(9), paid DECIMAL(9,2) CHECK (paid < {len(table)}))")
    outputs = "".join(f'/OUTFILE="{table};DSN=db;"\n/FIELD=(DEPT)\n/FIELD=(PAID)\n' for table in ("seconds", "firsts"))
    outputs += "/OUTFILE=a.txt\n/APPEND\n/OUTFILE=b.txt\n/APPEND\n/FIELD=(PAID, SIZE=4)\n"
    project.write({"job.scl": f"/INFILE=in.dat\n{FIELDS}{outputs}"})
    for paid, count in (("6.50", 0), ("-1.00", 0), ("1.00", 1), ("6.50", 1)):  # refused; too wide; good; refused
        project.write({"in.dat": f"toys|N|{paid}\n"})
        ran = database.run(call)
        assert [len(database.sql(f"SELECT * FROM {table}")) for table in ("firsts", "seconds")] == [count] * 2, (
            ran.stderr
        )
        assert [path.read_text() for path in sorted(project.root.glob("?.txt"))] == ["toys|N|1.00\n", "1.00\n"] * count


def test_tables_are_created_together_under_two_names_of_one_database(database):
    project = database.project
    script = f"/INFILE=in.dat\n{FIELDS}/STATISTICS=counts.txt\n"
    script += '/OUTFILE="firsts;DSN=db;"\n/OUTFILE="seconds;DSN=same;"\n/OUTFILE=a.csv\n/PROCESS=CSV\n/APPEND\n'
    project.write({"job.scl": script + "/OUTFILE=b.txt\n/APPEND\n", "in.dat": "toys|N|1.50\nfood|S|2\n"})
    ran = database.run(f"ENGINE {database.engine} SET CONNECTION_ATTRIBUTES same '{database.url}'" + "\nEX job.scl" * 2)
    assert ran.run.status == "succeeded", ran.stderr
    assert [len(database.sql(f"SELECT * FROM {table}")) for table in ("firsts", "seconds")] == [4, 4]
    assert project.read("a.csv") == "DEPT,SIDE,PAID\n" + "food,S,2.00\ntoys,N,1.50\n" * 2
    assert [line[-3:] for line in project.read("counts.txt").splitlines()[:6]] == [": 2"] * 6


def test_a_damaged_script_is_translated_or_refused_with_its_place():
    chance = random.Random(2)
    for _ in range(250):
        lines = chance.choice(SCRIPTS).splitlines()
        at, other = chance.randrange(len(lines)), chance.choice(chance.choice(SCRIPTS).splitlines())
        cut = chance.randint(0, len(lines[at]))
        lines[at] = chance.choice(["", other, f"{other}\n{lines[at]}", lines[at][:cut] + lines[at][cut + 3 :]])
        translation = translated("\n".join(lines))
        assert bool(translation.lines) != bool(translation.problems)
        assert all(error.places[0].line for error in translation.problems)


def test_fields_that_double_at_each_step_do_not_double_the_work():
    steps = "".join(f"/FIELD=(F{n + 1}=F{n} + F{n})\n" for n in range(50))
    script = f"/INFILE=a\n{FIELDS}/OUTFILE=b\n/FIELD=(F0=PAID)\n{steps}/FIELD=(F50, POSITION=1)\n"
    assert 0 < len(translated(script).procedure) < 20_000


def test_files_that_include_each_other_twice_over_reach_the_limit():
    def include(path):
        return path, f"/SPEC={int(path) + 1}\n" * 2 if int(path) < 40 else ""

    problems = translate("/SPEC=1", "job.scl", "", include).problems
    assert Code.LIMIT_EXCEEDED in [error.code for error in problems]


@pytest.mark.parametrize("kind", ["INNER", "LEFT_OUTER", "RIGHT_OUTER ONLY", "FULL_OUTER", "FULL_OUTER ONLY"])
def test_a_join_is_what_pairing_every_record_gives(project, kind):
    chance = random.Random(kind)
    sides = [[(chance.randint(1, 12), chance.randint(-99, 99)) for _ in range(12)] for _ in "LR"]
    script = ""
    for name, rows, width in zip("LR", sides, (1, 3), strict=True):
        project.write({f"{name}.dat": "".join(f"{key:0{width}}|{amount}\n" for key, amount in rows)})
        script += f'/INFILE={name}.dat\n/FIELD=(K, TYPE=WHOLE_NUMBER, POSITION=1, SEPARATOR="|")\n'
        script += f'/FIELD=(N, TYPE=NUMERIC, POSITION=2, SEPARATOR="|")\n{"/OMIT WHERE N GT 70" * (name == "R")}\n'
    script += f'/JOIN {kind} L R WHERE L.K == R.K\n/OUTFILE=stdout\n/FIELD=(L.N)\n/DATA=" "\n/FIELD=(R.N)\n/DATA=" "\n'
    project.write({"job.scl": script + "/FIELD=(T, PRECISION=0)\n/SUM T FROM (L.N * 2 - R.N) RUNNING\n"})

    left, right = sides[0], [row for row in sides[1] if row[1] <= 70]
    pairs = [(key, a, b) for key, a in left for other, b in right if key == other and "ONLY" not in kind]
    pairs += [(key, a, "") for key, a in left if key not in dict(right) and kind[0] in "LF"]
    pairs += [(key, "", b) for key, b in right if key not in dict(left) and kind[0] in "RF"]
    pairs.sort(key=lambda pair: pair[0])
    totals = itertools.accumulate((a or 0) * 2 - (b or 0) for _, a, b in pairs)
    ran = project.run("EX job.scl")
    assert ran.lines == [f"{a} {b} {total}" for (_, a, b), total in zip(pairs, totals, strict=True)], ran.stderr
