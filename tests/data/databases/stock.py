"""A table on each engine, or a file, behind the synonym `stock`; and procedures that fail once and are retried."""

import csv

import pytest

from tests.databases import ENGINES

ROWS = [(1, 0, 10), (2, 1, 20), (3, 1, 30)]
RETRIED = "PROCESS FLOW\nSTEP work RUN work RETRY 1\nEND\n"
FAILS_ONCE = "-RUN\n-UNIX test -e failed || { touch failed; false; }\n"


class Stock:
    def __init__(self, database, is_file):
        self.database, self.project, self.is_file = database, database.project, is_file
        self.run = database.run

    def create(self, name="stock", rows=ROWS, key="PRIMARY KEY"):
        if self.is_file:
            self.project.write({f"{name}.csv": "ID,STATE,AMOUNT\n" + lines(rows)})
            return
        self.database.sql(
            f"CREATE TABLE {name} (id INTEGER {key}, state INTEGER, amount INTEGER)",
            f"INSERT INTO {name} VALUES {', '.join(map(str, rows))}",
        )
        self.describe(name)

    def describe(self, name):
        self.project.write(
            {
                f"{name}.mas": f"FILENAME={name}, SUFFIX={self.database.engine}, $\nSEGMENT={name}, $",
                f"{name}.acx": f"SEGNAME={name}, TABLENAME={name}, CONNECTION=db, $",
            }
        )

    def rows(self, name="stock"):
        if not self.is_file:
            return self.database.sql(f"SELECT * FROM {name} ORDER BY 1, 2, 3")
        return sorted(tuple(map(int, row)) for row in list(csv.reader(self.project.read(f"{name}.csv").split()))[1:])

    def retried(self, work):
        self.project.write({"work.fex": work.replace("{engine}", self.database.engine) + FAILS_ONCE})
        return self.run(RETRIED)


def lines(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def sql(*statements):
    return "".join(f"SQL {statement};\nEND\n" for statement in statements)


@pytest.fixture(params=[*ENGINES, "file"])
def stock(request, _databases):
    is_file = request.param == "file"
    return Stock(_databases("sqlite" if is_file else request.param), is_file)
