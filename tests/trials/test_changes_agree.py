"""Generated UPDATE and DELETE statements do the same to a file and to a table of each engine.

They leave the same rows and count, or fail with the same code and change nothing. What ran is also held to DuckDB's own
UPDATE and DELETE.
"""

import random
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import duckdb
import pytest

from tests.trials.generated_changes import COLUMNS, FOCUS_FUNCTIONS, Generator, literal
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak
SEEDS = range(2000 if SOAK else 40)

KINDS = ("integer", *COLUMNS.values())
TYPES = {"integer": "BIGINT", "decimal": "DECIMAL(15, 2)", "float": "DOUBLE PRECISION", "day": "DATE"}
TYPES |= {"text": "VARCHAR(6)", "moment": "TIMESTAMP"}
OWN_TYPES = {"sqlite": {"text": "VARCHAR(6) COLLATE NOCASE"}, "mariadb": {"moment": "DATETIME(6)"}}
FORMATS = {"integer": "I20", "decimal": "P15.2", "float": "D20.2", "text": "A6V", "day": "YYMD", "moment": "HYYMDm"}
READERS = {
    "decimal": lambda value: Decimal(str(value)),
    "day": lambda value: date.fromisoformat(str(value)),
    "moment": lambda value: datetime.fromisoformat(str(value)),
}
# A change that is worked out here reaches the table from a staging table.
WATCHERS = {
    "postgresql": [
        "CREATE OR REPLACE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
        "INSERT INTO seen VALUES ((to_regclass('agentsrv_stage') IS NOT NULL)::int); RETURN NULL; END $$",
        "CREATE TRIGGER watch AFTER UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION watch()",
    ],
    "sqlite": [
        f"CREATE TRIGGER watch_{event} AFTER {event} ON t BEGIN "
        "INSERT INTO seen SELECT count(*) FROM pragma_table_list WHERE name = 'agentsrv_stage'; END"
        for event in ("UPDATE", "DELETE")
    ],
}


def creation(rows, others, *, keyed, engine=""):
    def values(rows):
        def spelt(value):
            text = literal(str(value) if isinstance(value, date) else value)
            return text.replace("\\", "\\\\") if engine == "mariadb" else text

        return ", ".join(f"({', '.join(map(spelt, row))})" for row in rows)

    types = TYPES | OWN_TYPES.get(engine, {})
    columns = ", ".join(f"{name} {types[kind]}" for name, kind in COLUMNS.items())
    return [
        *(f"DROP TABLE IF EXISTS {name}" for name in ("t", "other", "seen")),
        f"CREATE TABLE t (id BIGINT{' PRIMARY KEY' if keyed else ''}, {columns})",
        f"CREATE TABLE other (n BIGINT, word {types['text']})",
        "CREATE TABLE seen (staged INT)",
        f"INSERT INTO t VALUES {values(rows)}",
        f"INSERT INTO other VALUES {values(others)}",
        *WATCHERS.get(engine, ()),
    ]


def counted(rows):
    return Counter(
        tuple(
            READERS[kind](value) if kind in READERS and value is not None else value
            for kind, value in zip(KINDS, row, strict=True)
        )
        for row in rows
    )


def outcome(project, statement, start=""):
    project.write({"listed.csv": "N\n1\n7\n"})
    ran = project.run(f"{start}SQL\n{statement};\nEND\n-RUN\n-TYPE &RECORDS\n")
    assert "FOC90099" not in ran.stderr, f"{statement}\n{ran.stderr}"
    return (f"FOC{ran.run.error.code}" if ran.run.error else int(ran.stdout)), ran.stderr


def on_file(project, duck, statement):
    for name, kinds in (("t", {"id": "integer"} | COLUMNS), ("other", {"n": "integer", "word": "text"})):
        duck.execute(f"COPY {name} TO '{project.root}/{name}.parquet'")
        fields = "".join(f"FIELD={each},{each},{FORMATS[kind]},MISSING=ON,$\n" for each, kind in kinds.items())
        project.write({f"{name}.mas": f"FILE={name}, SUFFIX=PARQUET, DATASET={name}.parquet\nSEGNAME={name}\n{fields}"})
    result, log = outcome(project, statement)
    return result, counted(duck.execute(f"FROM '{project.root}/t.parquet'").fetchall()), log


def on_table(database, statement, options):
    start = f"CREATE SYNONYM t FOR t AT db{options}\nCREATE SYNONYM other FOR other AT db\n"
    result, log = outcome(database.project, statement, start)
    return result, counted(database.sql("SELECT * FROM t")), log


def test_a_file_and_each_engine_agree(project, sqlite, postgresql, mariadb):
    tally = Counter()
    with duckdb.connect() as duck:
        duck.execute("CREATE TABLE listed AS FROM (VALUES (1::BIGINT), (7)) AS listed(n)")
        for seed in SEEDS:
            generator, keyed = Generator(random.Random(seed)), seed % 2 == 0
            rows, others, statement = generator.rows(keyed=keyed), generator.other_rows(), generator.statement()
            where = f"seed {seed}: {statement}"
            duck.execute("; ".join(creation(rows, others, keyed=False)))
            result, left, file_log = on_file(project, duck, statement)
            for database in (sqlite, postgresql, mariadb):
                database.sql(*creation(rows, others, keyed=keyed, engine=database.kind))
                *found, log = on_table(database, statement, " NOCOLS" if seed % 3 == 0 else "")
                assert found == [result, left], f"{database.kind}, {where}\n{log}\nfile: {file_log}"
                for (staged,) in database.sql("SELECT DISTINCT staged FROM seen"):
                    tally[database.kind, "worked out here" if staged else "sent"] += 1
            if isinstance(result, str):
                assert left == counted(rows), where
                tally[result] += 1
                continue
            tally["ran"] += 1
            tally["changed rows"] += bool(result)
            if not any(name in statement for name in FOCUS_FUNCTIONS):
                assert duck.execute(statement).fetchall() == [(result,)], where
                assert counted(duck.execute("FROM t").fetchall()) == left, where
    print(f"\n{len(SEEDS)} statements: {dict(tally)}")
    assert tally["ran"] >= 0.85 * len(SEEDS)
    for engine in WATCHERS:
        assert min(tally[engine, "sent"], tally[engine, "worked out here"]) >= 0.1 * len(SEEDS)
