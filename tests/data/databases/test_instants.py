"""An instant is the same one in every session's zone. A time with no zone is loaded as the session's own."""

import uuid
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.databases import scratch_databases

NOON = "2031-07-01 12:00:00"
ZONED = {"postgresql": "TIMESTAMP WITH TIME ZONE", "mariadb": "TIMESTAMP NULL", "sqlite": "TIMESTAMPTZ"}
IN_UTC = {
    "postgresql": "to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS')",
    "mariadb": "CAST(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP({}) SECOND AS CHAR)",
    "sqlite": "datetime({})",
}
servers = pytest.mark.parametrize("database", ["postgresql", "mariadb"], indirect=True)


@pytest.fixture(scope="module")
def _databases(tmp_path_factory):
    """The agents' zone is neither UTC nor the session's."""
    yield from scratch_databases(tmp_path_factory, "America/Denver")


@pytest.fixture
def paris(database):
    """The database, with a table `t` of instants, and sessions whose clocks change as those of Paris do in 2031."""
    database.sql(f"CREATE TABLE t (id INTEGER, at {ZONED[database.kind]})")
    name = f"test_{uuid.uuid4().hex[:12]}"
    option = {"postgresql": "?options=-ctimezone%3DEurope/Paris", "mariadb": f"?init_command=SET time_zone='{name}'"}
    database.project.write({"agentsrv.toml": f'[connections]\ndb = "{database.url}{option.get(database.kind, "")}"\n'})
    if database.kind != "mariadb":
        yield database
        return
    # A server need not have any zone by name.
    spring, autumn = (int(datetime(2031, *day, 1, tzinfo=UTC).timestamp()) for day in ((3, 30), (10, 26)))
    ((zone,),) = database.sql("INSERT INTO mysql.time_zone VALUES (NULL, 'N')", "SELECT last_insert_id()")
    database.sql(
        f"INSERT INTO mysql.time_zone_name VALUES ('{name}', {zone})",
        f"INSERT INTO mysql.time_zone_transition_type VALUES ({zone}, 0, 3600, 0, 'W'), ({zone}, 1, 7200, 1, 'S')",
        f"INSERT INTO mysql.time_zone_transition VALUES ({zone}, {spring}, 1), ({zone}, {autumn}, 0)",
    )
    yield database
    tables = ("time_zone", "time_zone_name", "time_zone_transition_type", "time_zone_transition")
    database.sql(*(f"DELETE FROM mysql.{table} WHERE Time_zone_id = {zone}" for table in tables))


def stored(database, column="at", table="t"):
    return [text for (text,) in database.sql(f"SELECT {IN_UTC[database.kind].format(column)} FROM {table} ORDER BY id")]


def run(database, main, rows=None):
    database.project.write({"rows.csv": rows or ""})
    ran = database.run(main)
    assert ran.run.exit_status == 0, ran.stderr
    return ran.stdout.splitlines()


def load(phrase="APPEND", fields="*", source="rows"):
    return f"TABLE FILE {source}\nPRINT {fields}\nON TABLE LOAD t IN db {phrase}\nEND\n"


def shown(request="PRINT AT BY ID NOPRINT", source="t IN db"):
    return f"TABLE FILE {source}\n{request}\nON TABLE PCHOLD FORMAT CSV\nEND\n"


def test_the_agents_of_these_tests_are_in_another_zone(sqlite):
    run(sqlite, "-UNIX date +%Z > zone")
    assert sqlite.project.read("zone") in ("MST\n", "MDT\n")


def test_each_spelling_of_an_instant_is_stored_and_shown_as_that_instant(paris):
    spellings = ["2031-07-01T12:00:00Z", "2031-07-01 14:00+02", "2031-07-01 06:30:00 -0530", "2031-07-01 12:00:00 UTC"]
    rows = "ID,AT\n" + "".join(f"{number},{text}\n" for number, text in enumerate(spellings))
    assert run(paris, load() + shown(), rows) == ["AT", *[NOON + "Z"] * 4]
    assert stored(paris) == [NOON] * 4


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_parquet_holds_instants(paris, unit):
    noon = pa.array([datetime(2031, 7, 1, 12, tzinfo=UTC)], pa.timestamp(unit, "Asia/Tokyo"))
    parquet.write_table(pa.table({"id": [1], "at": noon}), paris.project.root / "x.parquet")
    run(
        paris,
        load(source="x") + "TABLE FILE t IN db\nPRINT AT\nON TABLE SAVE FORMAT PARQUET DATASET 'y.parquet'\nEND\n",
    )
    assert stored(paris) == [NOON]
    assert parquet.read_table(paris.project.root / "y.parquet")["AT"].to_pylist() == noon.to_pylist()


@servers
def test_a_time_with_no_zone_is_the_sessions_and_matches_itself(paris):
    rows = "ID,AT\n1,2031-07-01 14:00:00\n2,2031-01-01 13:00:00\n"
    assert run(paris, load() + load("MERGE KEY AT") + "-TYPE &INPUT &CHNGD\n", rows) == ["0 2"]
    assert stored(paris) == [NOON, "2031-01-01 12:00:00"]


@servers
def test_text_may_have_a_zone_in_one_row_and_none_in_the_next(paris):
    run(paris, load(), "ID,AT\n1,2031-07-01 14:00:00\n2,2031-07-01T12:00:00Z\n")
    assert stored(paris) == [NOON, NOON]


@servers
def test_a_time_that_the_clocks_skip_is_a_bad_row(paris):
    paris.project.write({"rows.csv": "ID,AT\n1,2031-03-30 02:30:00\n"})
    assert "AT: '2031-03-30 02:30:00' does not fit TIMESTAMP" in paris.run(load()).stderr
    assert stored(paris) == []


def test_the_hour_that_is_repeated_is_kept_apart_or_is_a_bad_row(paris):
    rows = "ID,AT\n1,2031-10-26T00:30:00Z\n2,2031-10-26T01:30:00Z\n"
    rejects = run(paris, load("APPEND\nON TABLE ERROR LIMIT 1") + "-TYPE &REJECTS\n", rows)
    both = ["2031-10-26 00:30:00", "2031-10-26 01:30:00"]
    assert (rejects, stored(paris)) == ((["1"], both[:1]) if paris.kind == "mariadb" else (["0"], both))


@pytest.mark.parametrize(
    "field",
    [
        "AT/HYYMDS AS AT",
        "COMPUTE T/HYYMDS = DTADD(DTADD(AT, HOUR, 1), HOUR, -1); AS AT",
        "COMPUTE T/HYYMDS = IF ID EQ 1 THEN AT ELSE DT(2000/01/01); AS AT",
        "LATER AS AT",
    ],
)
def test_what_is_worked_out_from_an_instant_is_one(postgresql, field):
    postgresql.sql(f"CREATE TABLE t (id INTEGER, at {ZONED['postgresql']})")
    postgresql.project.write({"agentsrv.toml": f'[connections]\ndb = "{postgresql.url}?options=-ctimezone%3DJapan"\n'})
    define = "DEFINE FILE rows\nLATER/HYYMDS = HADD(AT, 'DAY', 0, 8, 'HYYMDS');\nEND\n"
    run(postgresql, define + load(fields=f"ID {field}"), f"ID,AT\n1,{NOON}Z\n")
    assert stored(postgresql) == [NOON]


def test_a_test_on_an_instant_is_in_utc_and_takes_an_offset(paris):
    run(paris, load(), f"ID,AT\n1,{NOON}Z\n")
    for literal in (NOON, "2031-07-01T14:00:00+02:00"):
        assert run(paris, shown(f"PRINT ID\nWHERE AT EQ '{literal}'")) == ["ID", "1"]


def test_the_present_time_is_compared_as_an_instant(sqlite):
    test = "WHERE AT FROM DTADD(DT_CURRENT_DATETIME(SECOND), MINUTE, -30)"
    test += " TO HADD(HGETC(8, 'HYYMDS'), 'MINUTE', 30, 8, 'HYYMDS')"
    rows = f"ID,AT\n1,{datetime.now(UTC).isoformat()}\n"
    assert run(sqlite, shown(f"PRINT ID\n{test}", "rows"), rows) == ["ID", "1"]
    query = "SQL SELECT id FROM rows WHERE abs(date_diff('minute', rows.at, now())) < 30;\n"
    query += "TABLE ON TABLE PCHOLD FORMAT CSV\nEND\n"
    assert run(sqlite, query, rows) == ["ID", "1"]


def test_sql_over_synonyms_keeps_instants(paris):
    main = load() + (
        "CREATE SYNONYM s FOR t AT db\n"
        "SQL INSERT INTO s SELECT 2, max(s.at) + INTERVAL 1 HOUR FROM s;\nEND\n"
        "SQL INSERT INTO s VALUES (3, '2031-07-01 16:00:00+02:00'), (4, '2031-07-01 20:00:00Z'), (5, NULL);\nEND\n"
        f"SQL UPDATE s SET id = 0 WHERE s.at = '{NOON}';\nEND\n"
        "SQL DELETE FROM s WHERE s.at > '2031-07-01 21:00:00+02:00';\nEND\n"
        "SQL UPDATE s SET at = TIMESTAMPTZ '2031-07-01 17:00:00+02:00' WHERE id = 5;\nEND\n"
    )
    run(paris, main, f"ID,AT\n1,{NOON}Z\n")
    assert stored(paris) == [f"2031-07-01 {hour}:00:00" for hour in (12, 13, 14, 15)]


def test_a_variable_holds_an_instant_with_its_zone(paris):
    held = "TABLE FILE t IN db\nSUM MAX.AT\nON TABLE HOLD AS newest\nEND\n-RUN\n-READFILE newest\n-TYPE &AT\n"
    assert run(paris, load() + held, f"ID,AT\n1,{NOON}Z\n") == ["2031-07-01T12:00:00Z"]


@servers
def test_a_master_need_not_say_that_a_column_has_a_zone(paris):
    fields = (
        "FIELD=ID, ALIAS=id, USAGE=I9, $\nFIELD=AT, ALIAS=at, USAGE=HYYMDS, $\nFIELD=DAY, ALIAS=at, USAGE=YYMD, $\n"
    )
    master = f"FILE=s, SUFFIX={paris.engine}\nSEGNAME=s\n{fields}"
    paris.project.write({"s.mas": master, "s.acx": "SEGNAME=s, TABLENAME=t, CONNECTION=db, $"})
    lines = run(paris, load() + shown("PRINT AT DAY", "s"), "ID,AT\n1,2031-07-01\n")
    assert lines == ["AT,DAY", "2031-06-30 22:00:00Z,2031-07-01"]


@servers
def test_history_sets_columns_that_have_a_zone(paris):
    zoned = ZONED[paris.kind]
    end = zoned if paris.kind == "postgresql" else "DATETIME"  # MariaDB's TIMESTAMP ends in 2038
    paris.sql("DROP TABLE t", f"CREATE TABLE t (id INT, valid_from {zoned}, valid_to {end}, is_current INT)")
    run(paris, load("HISTORY KEY ID AS OF '2031-07-01 14:00'"), "ID\n1\n")
    run(paris, load(f"HISTORY KEY ID AS OF '{NOON}Z'"), "ID\n2\n")
    assert stored(paris, "valid_from") == [NOON, NOON]


def test_a_new_table_keeps_instants(paris):
    paris.sql("DROP TABLE t")
    assert run(paris, load() + shown(), "ID,AT\n1,2131-07-01T14:00:00+02:00\n") == ["AT", "2131-07-01 12:00:00Z"]


def test_a_master_of_a_text_file_must_say_that_its_times_have_zones(sqlite):
    master = "FILE=rows, SUFFIX=COMT\nSEGNAME=rows\nFIELD=AT, USAGE=HYYMDS, {}$\n"
    rows = "AT\n2031-07-01T14:00:00+02:00\n"
    sqlite.project.write({"rows.mas": master.format(""), "rows.csv": rows})
    assert "the field needs DATA_TYPE=INSTANT" in sqlite.run(shown("PRINT AT", "rows")).stderr
    sqlite.project.write({"rows.mas": master.format("DATA_TYPE=INSTANT, ")})
    assert run(sqlite, shown("PRINT AT", "rows"), rows) == ["AT", NOON + "Z"]


@servers
@pytest.mark.parametrize("way", ["table", "hold", "save", "cast", "sortcl"])
def test_an_instant_that_passes_through_a_place_with_no_zone_stays_the_same(paris, way):
    paris.sql(f"CREATE TABLE plain (id INTEGER, at {'TIMESTAMP' if paris.kind == 'postgresql' else 'DATETIME'})")
    fields = '/FIELD=(ID, POSITION=1, SEPARATOR="|")\n/FIELD=(AT, TYPE=ISO_TIMESTAMP, POSITION=2, SEPARATOR="|")\n'
    paris.project.write(
        {
            "x.mas": "FILE=x, SUFFIX=FIX, DATASET=x.txt\nSEGNAME=x\nFIELD=ID,,I11,A11,$\nFIELD=AT,,HYYMDS,A14,$\n",
            "job.scl": f'/INFILE="t;DSN=db;"\n{fields}/REPORT\n/OUTFILE="plain;DSN=db;"\n{fields}',
        }
    )
    every, to_plain = "TABLE FILE t IN db\nPRINT ID AT/HYYMDS\n", "ON TABLE LOAD plain IN db APPEND\nEND\n"
    ways = {
        "table": every + to_plain,
        "hold": f"{every}ON TABLE HOLD AS h FORMAT COMT\nEND\nTABLE FILE h\nPRINT ID AT\n{to_plain}",
        "save": f"SET HOLDLIST = PRINTONLY\n{every}ON TABLE SAVE DATASET x.txt\nEND\nTABLE FILE x\nPRINT *\n{to_plain}",
        "cast": f'SQL SELECT id, CAST(t.at AS TIMESTAMP) AS "at" FROM t;\nTABLE\n{to_plain}',
        "sortcl": "PROCESS FLOW\nSTEP job RUN job\nEND\n",
    }
    rows = f"ID,AT\n1,{NOON}Z\n2,2031-01-01T12:00:00Z\n"
    run(paris, "SET HOLDLIST = PRINTONLY\n" + load() + ways[way] + load("REPLACE", source="plain IN db"), rows)
    assert paris.sql("SELECT extract(hour FROM at) FROM plain ORDER BY id") == [(14,), (13,)]
    assert stored(paris) == [NOON, "2031-01-01 12:00:00"]


@servers
def test_a_literal_with_a_zone_is_an_instant_and_a_record_of_modify_is_not(paris):
    computed = "ID COMPUTE AT/HYYMDS = IF ID EQ 1 THEN '2031-07-01T12:00:00Z' ELSE DT(2031-07-01T08:00:00-04:00);"
    modify = "MODIFY FILE t\nFREEFORM ID AT\nMATCH ID\nON NOMATCH INCLUDE\nDATA\n3,2031-07-01 14:00:00,$\nEND\n"
    run(paris, load(fields=computed) + modify, "ID\n1\n2\n")
    assert stored(paris) == [NOON] * 3


@servers
def test_the_agents_clock_gives_the_right_instant(paris):
    paris.sql(f"CREATE TABLE h (id INT, valid_from {ZONED[paris.kind]}, valid_to DATE, is_current INT)")
    define = (
        "DEFINE FILE t\nCUTOFF/HYYMDS = DTADD(DT_CURRENT_DATETIME(SECOND), MINUTE, -30);\n"
        "AGE/I5 = ABS(DTDIFF(DT_CURRENT_DATETIME(SECOND), AT, MINUTE));\nEND\n"
    )
    main = load(fields="ID COMPUTE AT/HYYMDS = DT_CURRENT_DATETIME(SECOND);") + define
    main += "TABLE FILE rows\nPRINT ID\nON TABLE LOAD h IN db HISTORY KEY ID\nEND\n"
    assert run(paris, main + shown("PRINT ID\nWHERE AT GT CUTOFF AND AGE LT 30", "t"), "ID\n1\n") == ["ID", "1"]
    for text in stored(paris) + stored(paris, "valid_from", "h"):
        assert abs(datetime.now(UTC) - datetime.fromisoformat(text + "Z")) < timedelta(minutes=30)


def test_sql_for_a_database_gives_the_instants_of_a_table_that_a_load_made(paris):
    made = "TABLE FILE rows\nPRINT *\nON TABLE LOAD made IN db APPEND\nEND\n"
    query = "SQL {engine} SET DEFAULT_CONNECTION db\nSQL {engine} SELECT id, at FROM made;\nTABLE\n"
    run(paris, made + query + "ON TABLE LOAD t IN db APPEND\nEND\n", f"ID,AT\n1,{NOON}Z\n")
    assert stored(paris) == [NOON]
