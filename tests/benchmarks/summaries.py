"""TPC-H's query 1, and a summary of a narrow file, from a CSV with a Master: beside DuckDB and Polars.

These are whole commands less their start. A first read has nothing cached. The second makes the columnar copy, which
later ones read. agentsrv checks every value of the file, and the peers convert only the columns that they need.
"""

import csv
import tempfile
from decimal import Decimal
from pathlib import Path

from tests.benchmarks._large_files import make_lineitem, make_sales, ours, script, seconds_beyond_start
from tests.benchmarks.harness import Figure, seconds, speed_over, time_over

ROWS = 6_000_000
LINEITEM = {
    "make": make_lineitem,
    "fields": (
        "L_ORDERKEY/I11 L_PARTKEY/I11 L_SUPPKEY/I11 L_LINENUMBER/I11 L_QUANTITY/P15.2 L_EXTENDEDPRICE/P15.2 "
        "L_DISCOUNT/P15.2 L_TAX/P15.2 L_RETURNFLAG/A1 L_LINESTATUS/A1 L_SHIPDATE/YYMD L_COMMITDATE/YYMD "
        "L_RECEIPTDATE/YYMD L_SHIPINSTRUCT/A25 L_SHIPMODE/A10 L_COMMENT/A44V"
    ),
    "request": """DEFINE FILE lineitem
DISC_PRICE/P20.4 = L_EXTENDEDPRICE * (1 - L_DISCOUNT);
CHARGE/P22.6 = DISC_PRICE * (1 + L_TAX);
END
TABLE FILE lineitem
SUM L_QUANTITY L_EXTENDEDPRICE DISC_PRICE CHARGE AVE.L_QUANTITY AVE.L_EXTENDEDPRICE AVE.L_DISCOUNT CNT.L_ORDERKEY
BY L_RETURNFLAG BY L_LINESTATUS
WHERE L_SHIPDATE LE '1998-09-02'
""",
    "decimals": ("l_quantity", "l_extendedprice", "l_discount", "l_tax"),
    "sql": """SELECT l_returnflag, l_linestatus, sum(l_quantity), sum(l_extendedprice),
sum(l_extendedprice * (1 - l_discount)), sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)),
avg(l_quantity), avg(l_extendedprice), avg(l_discount), count(*)
FROM {} WHERE l_shipdate <= DATE '1998-09-02' GROUP BY ALL ORDER BY ALL""",
    "polars": """filter(c.l_shipdate <= pl.date(1998, 9, 2))
.with_columns(disc_price=c.l_extendedprice * (1 - c.l_discount))
.group_by("l_returnflag", "l_linestatus")
.agg(pl.sum("l_quantity", "l_extendedprice", "disc_price"), (c.disc_price * (1 + c.l_tax)).sum().alias("charge"),
     pl.mean("l_quantity", "l_extendedprice", "l_discount").name.prefix("avg_"), pl.len())
.sort("l_returnflag", "l_linestatus")""",
}
SALES = {
    "make": make_sales,
    "fields": "ID/I9 REGION/A3 CUST/A7 QTY/I9 PRICE/P15.2 SOLD/YYMD",
    "request": "TABLE FILE sales\nSUM QTY PRICE MAX.PRICE\nBY REGION\nWHERE SOLD GE '2030-02-01'\n",
    "decimals": ("price",),
    "sql": "SELECT region, sum(qty), sum(price), max(price) FROM {} WHERE sold >= '2030-02-01' GROUP BY 1 ORDER BY 1",
    "polars": """filter(c.sold >= pl.date(2030, 2, 1))
.group_by("region").agg(pl.sum("qty", "price"), c.price.max().alias("most")).sort("region")""",
}


def run():
    for name, job in {"lineitem": LINEITEM, "sales": SALES}.items():
        with tempfile.TemporaryDirectory() as folder:
            job["make"](folder, ROWS)
            yield from compare(Path(folder), name, job)


def compare(folder, name, job):
    fields = "".join("FIELD={}, USAGE={}, $\n".format(*field.split("/")) for field in job["fields"].split())
    (folder / f"{name}.mas").write_text(f"FILE={name}, SUFFIX=COMT, DATASET={name}.csv, $\nSEGNAME=S, $\n{fields}")
    (folder / "summary.fex").write_text(f"{job['request']}ON TABLE HOLD AS o FORMAT CSV DATASET ours.csv\nEND\n")
    query = job["sql"].format(f"read_csv('{name}.csv', types = {dict.fromkeys(job['decimals'], 'DECIMAL(15, 2)')})")
    duckdb = script(folder, f"import duckdb; duckdb.sql({query!r}).write_csv('duckdb.csv')")
    frame = f"pl.scan_csv('{name}.csv', try_parse_dates=True).{job['polars']}"
    polars = script(folder, f"import polars as pl; c = pl.col; ({frame}).sink_csv('polars.csv')")

    first, duckdb_time = seconds_beyond_start(folder, ours(folder, "summary"), duckdb)
    check(folder / "ours.csv", folder / "duckdb.csv")
    again = ours(folder, "summary", cached=True)
    second = seconds(again, 1) - seconds(ours(folder, "hello", cached=True))
    later, polars_time = seconds_beyond_start(folder, again, polars)
    check(folder / "ours.csv", folder / "polars.csv")
    times = {"first read": first, "second read": second, "later reads": later}
    for what, taken in (times | {"DuckDB": duckdb_time, "Polars": polars_time}).items():
        yield Figure(f"{name}.csv: {what}", taken, "s")
    yield time_over("DuckDB", f"{name}.csv, first read", first / duckdb_time, at_most=1, headline=True)
    yield speed_over("Polars", f"{name}.csv, repeated read", polars_time / later, at_least=2)


def check(found, wanted):
    """Our averages are rounded to cents, and Polars sums binary floats."""
    found_rows, wanted_rows = (list(csv.reader(path.read_text().splitlines()))[1:] for path in (found, wanted))
    assert found_rows
    for found_row, wanted_row in zip(found_rows, wanted_rows, strict=True):
        for left, right in zip(found_row, wanted_row, strict=True):
            assert left == right or abs(Decimal(left) - Decimal(right)) <= Decimal("0.05"), (found_row, wanted_row)
