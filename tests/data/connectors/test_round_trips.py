"""A value that goes through any two formats or engines comes back equal, or the run names the one that does not fit.

PostgreSQL's own driver writes the values, and PostgreSQL compares them. Each session, and the agent, has another zone.
"""

import json
import random
import struct
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest
import sqlalchemy

from tests.databases import scratch_databases
from tests.trials.soak import SOAK

SEED, ROWS = 20, 24
ENGINES = ("postgresql", "mariadb", "sqlite")
FORMATS = ("BINARY", "PARQUET", "CSV", "COMT", "JSONL", "JSON", "XLSX", "ALPHA")
WITHOUT_MASTER = {"bare.parquet": "PARQUET", "bare.csv": "CSV", "bare.jsonl": "JSONL"}
PLACES = (*ENGINES, *FORMATS, *WITHOUT_MASTER)
ZONES = {
    "here": "?options=-ctimezone%3DEurope/Paris",
    "postgresql": "?options=-ctimezone%3DAmerica/St_Johns",
    "mariadb": "?init_command=SET time_zone='%2B05:45'",
    "sqlite": "",
}


def moment(random):
    return datetime(1902, 1, 1) + timedelta(microseconds=random.randrange(8000 * 365 * 86400 * 10**6))


def text(random):
    return "x" + "".join(random.choices("aZ9 ,;\"'\\éß漢🙂%_", k=random.randrange(18))) + "y"


TYPES = {
    "BOOLEAN": ([True, False], lambda random: random.random() < 0.5),
    "SMALLINT": ([-(2**15), 2**15 - 1], lambda random: random.randrange(-999, 999)),
    "INTEGER": ([-(2**31), 2**31 - 1], lambda random: random.randrange(-(2**31), 2**31)),
    "BIGINT": ([-(2**63), 2**63 - 1, 2**53 + 1], lambda random: random.randrange(-(2**63), 2**63)),
    "NUMERIC(10, 2)": ([Decimal("-99999999.99")], lambda random: Decimal(random.randrange(10**10)) / 100),
    "NUMERIC(30, 10)": (
        [Decimal("9" * 20 + "." + "9" * 10)],
        lambda random: Decimal(f"{random.randrange(10**30)}e-10"),
    ),
    "NUMERIC": (
        [Decimal("1234567890123456.78"), Decimal("-0." + "142857" * 3)],
        lambda random: Decimal(f"{random.randrange(10**18)}e-{random.randrange(18)}"),
    ),
    "DOUBLE PRECISION": ([0.1, -1e15, 1.5e-9], lambda random: round(random.uniform(-1e5, 1e5), 9)),
    "REAL": ([1.1], lambda random: struct.unpack("f", struct.pack("f", random.uniform(1, 1e4)))[0]),
    "DATE": ([date(1000, 1, 1), date(9999, 12, 31)], lambda random: moment(random).date()),
    "TIMESTAMP": ([datetime(2031, 3, 30, 2, 30), datetime.max], moment),
    "TIMESTAMP WITH TIME ZONE": (
        # In Paris these two are the same time of day.
        [datetime(2031, 10, 26, hour, 30, tzinfo=UTC) for hour in (0, 1)] + [datetime(1800, 1, 1, tzinfo=UTC)],
        lambda random: moment(random).replace(tzinfo=UTC),
    ),
    "TIME": ([time.min, time.max], lambda random: moment(random).time()),
    "INTERVAL": ([timedelta(hours=25)], lambda random: timedelta(microseconds=random.randrange(-(10**14), 10**14))),
    "BYTEA": ([b"\0\xff", b"abcd"], lambda random: random.randbytes(random.randrange(1, 40))),
    "UUID": ([uuid.UUID(int=0)], lambda random: uuid.UUID(int=random.getrandbits(128))),
    "JSONB": (['{"a": [1.50, null]}'], lambda random: json.dumps({text(random): random.random()})),
    "VARCHAR(20)": (["=1+1", "007"], text),
}
HARD_VALUES = [
    ("DOUBLE PRECISION", "5e-324"),
    ("DOUBLE PRECISION", "1.7976931348623157e308"),
    ("DOUBLE PRECISION", "0.30000000000000004"),
    ("DOUBLE PRECISION", "Infinity"),
    ("NUMERIC", "-0." + "142857" * 7),
    ("NUMERIC", str(10**50 + 1)),
    ("NUMERIC", "NaN"),
    ("NUMERIC", "1e400"),
    ("NUMERIC(65, 30)", "9" * 35 + "." + "9" * 30),
    ("DATE", "0044-03-15 BC"),
    ("DATE", "12000-01-01"),
    ("TIMESTAMP WITH TIME ZONE", "0001-01-01 00:00+00"),
    ("TIMESTAMP WITH TIME ZONE", "infinity"),
    ("TIME", "24:00"),
    ("TIME WITH TIME ZONE", "10:00+02"),
    ("INTERVAL", "1 year 2 months -3 days"),
]


class Shop:
    """A project with a connection to each engine, and one more, `here`, where the values start and end."""

    def __init__(self, databases):
        self.databases, self.here = databases, databases["postgresql"]
        urls = {name: databases.get(name, self.here).url + zone for name, zone in ZONES.items()}
        lines = "".join(f'{name} = "{url}"\n' for name, url in urls.items())
        self.here.project.write({"agentsrv.toml": f"[connections]\n{lines}"})

    def run(self, main):
        return self.here.run("SET HOLDMISS = ON, HOLDLIST = PRINTONLY\n" + main)

    def fill(self):
        chance = random.Random(SEED)
        columns = [[*edges, None, *(make(chance) for _ in range(ROWS))][:ROWS] for edges, make in TYPES.values()]
        declared = ", ".join(f"c{number} {type}" for number, type in enumerate(TYPES))
        self.here.sql(f"CREATE TABLE start (id INTEGER PRIMARY KEY, {declared})")
        with sqlalchemy.create_engine(self.here.url, poolclass=sqlalchemy.NullPool).begin() as connection:
            values = ", ".join(f"CAST(%s AS {type})" for type in ("INTEGER", *TYPES))
            connection.exec_driver_sql(
                f"INSERT INTO start VALUES ({values})", list(zip(range(ROWS), *columns, strict=True))
            )

    def differences(self, start, end):
        """The values of the rows that differ. The rows are compared as typed; their text serves to show where."""
        pairs = f"{start} AS a FULL JOIN {end} AS b USING (id), json_each_text(to_json(a)) AS given"
        other = "to_json(b) ->> given.key"
        rows = self.here.sql(f"SELECT key, value, {other} FROM {pairs} WHERE ROW(a.*) IS DISTINCT FROM ROW(b.*)")
        assert self.here.sql(f"SELECT count(*) FROM {start}") == self.here.sql(f"SELECT count(*) FROM {end}")
        return [row for row in rows if row[1] != row[2]][:8] or rows


@pytest.fixture(scope="module")
def _databases(tmp_path_factory):
    yield from scratch_databases(tmp_path_factory, "Pacific/Auckland")


@pytest.fixture
def shop(_databases):
    return Shop({name: _databases(name) for name in ENGINES})


def copied(source, place, name):
    """The request that copies a source to a place, and how the copy is named as a source."""
    start = f"TABLE FILE {source}\nPRINT *\n"
    if place in ENGINES:
        return f"{start}ON TABLE LOAD {name} IN {place} REPLACE\nEND\n", f"{name} IN {place}"
    if place in FORMATS:
        return f"{start}ON TABLE HOLD AS {name} FORMAT {place}\nEND\n", name
    path = f"'{name}_{place}'"
    saved = f"{start}ON TABLE SAVE FORMAT {WITHOUT_MASTER[place]} DATASET {path} MISSING ON\nEND\n"
    return f"{saved}FILEDEF {name} DISK {path}\n", name


def brought_back(source, name):
    return f"TABLE FILE {source}\nPRINT *\nON TABLE LOAD {name} IN here APPEND\nEND\n"


@pytest.mark.soak
@pytest.mark.parametrize("first", PLACES)
def test_every_type_comes_back_equal_through_any_two_places(shop, first):
    seconds = PLACES if SOAK else PLACES[PLACES.index(first) % 3 :: 3]
    shop.fill()
    main, source = copied("start IN here", first, "one")
    for number, second in enumerate(seconds):
        shop.here.sql(f"CREATE TABLE back{number} (LIKE start)")
        request, copy = copied(source, second, f"two{number}")
        main += request + brought_back(copy, f"back{number}")
    done = shop.run(main)
    assert done.run.exit_status == 0, done.stderr
    differing = {second: shop.differences("start", f"back{number}") for number, second in enumerate(seconds)}
    assert not any(differing.values()), differing


@pytest.mark.parametrize("place", PLACES)
def test_a_hard_value_comes_back_equal_or_fails_by_name(shop, place):
    procedures, steps = {}, []
    for number, (type, value) in enumerate(HARD_VALUES):
        shop.here.sql(
            f"CREATE TABLE start{number} AS SELECT 1 AS id, CAST('{value}' AS {type}) AS hard",
            f"CREATE TABLE back{number} (LIKE start{number})",
        )
        request, copy = copied(f"start{number} IN here", place, f"one{number}")
        procedures[f"trip{number}.fex"] = request + brought_back(copy, f"back{number}")
        steps.append(f"STEP s{number} RUN trip{number} OPTIONAL\n")
    shop.here.project.write(procedures)
    errors = shop.run(f"PROCESS FLOW\n{''.join(steps)}END\n").stderr
    assert "FOC90099" not in errors
    failed = [each for each in range(len(steps)) if shop.here.sql(f"SELECT count(*) FROM back{each}") == [(0,)]]
    told = {line for line in errors.splitlines() if "(FOC" in line}
    assert len(told) == len(failed) < 8 and all("HARD" in line.upper() for line in told), errors
    for number, case in enumerate(HARD_VALUES):
        is_beyond_excel = (place, case[1]) == ("XLSX", "0.30000000000000004")  # its floats have 15 digits
        if number not in failed and not is_beyond_excel:
            assert not shop.differences(f"start{number}", f"back{number}"), case


@pytest.mark.parametrize("place", ["postgresql", "sqlite", "BINARY", "CSV", "bare.parquet"])
def test_a_copy_has_the_types_of_its_source(shop, place):
    shop.fill()
    request, copy = copied("start IN here", place, "one")
    done = shop.run(request + brought_back(copy, "back"))
    assert done.run.exit_status == 0, done.stderr
    query = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = '{}'::regclass AND attnum > 1"
    own, new = (shop.here.sql(query.format(table) + " ORDER BY attnum") for table in ("start", "back"))
    changed = {one[0] for one, other in zip(own, new, strict=True) if one != other}
    sized = {"smallint", "integer", "numeric(10,2)", "numeric(30,10)", "numeric", "real", "character varying(20)"}
    assert changed == {"sqlite": sized, "bare.parquet": sized | {"interval", "jsonb"}}.get(place, set())
