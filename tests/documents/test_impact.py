import json

import pytest

from fexlang.checking.facts import SqlText
from fexlang.checking.sql import sql_uses

SALES = {
    "agentsrv.toml": "",
    "sales.mas": "FILE=sales,SUFFIX=SQLPSTGR,$\nSEGNAME=S,$\nFIELD=SHOP,,A5,A5,$\nFIELD=AMOUNT,AMT_EUR,I9,I4,$\n",
    "sales.acx": "SEGNAME=S, TABLENAME=dw.fact_sales, CONNECTION=dw, $\n",
    "shops.csv": "Shop;Opened On\nA;1\n",
}


@pytest.fixture
def impact(command):
    def hits(files, name):
        result = command(SALES | files, "impact", name, "--json")
        return json.loads(result.stdout)

    return hits


def brief(hits):
    return [(hit["certainty"], hit["role"], hit["line"]) for hit in hits if hit["file"] == "job.fex"]


def request(*lines, file="other"):
    return "\n".join([f"TABLE FILE {file}", *lines, "END"])


@pytest.mark.parametrize(
    ("text", "role", "line"),
    [
        (request("PRINT X", file="SALES"), "reads", 1),
        (request("PRINT X", "MORE", "FILE sales"), "reads", 4),
        ("MATCH FILE a\nSUM X BY K\nRUN\nFILE sales\nSUM Y BY K\nAFTER MATCH HOLD OLD\nEND", "reads", 4),
        ("JOIN K IN a TO K IN sales AS J", "looks up", 1),
        ("DEFINE FILE a\nX/I9 = DB_LOOKUP(sales, K, SHOP, AMOUNT);\nEND", "looks up", 2),
        ("JOIN K IN a IN dw TO K IN dw.fact_sales IN dw AS J", "looks up", 1),
        ("DEFINE FILE a\nX/I9 = DB_LOOKUP(dw.fact_sales IN dw, K, SHOP, AMOUNT);\nEND", "looks up", 2),
        ("-READFILE dw.fact_sales IN dw", "reads", 1),
        ("SQL IN dw\nDELETE FROM dw.fact_sales;\nEND", "writes", 2),
        (request("PRINT X", "WHERE X IN FILE sales"), "looks up", 3),
        (request("PRINT X", "BY Y", "WHERE Y EQ 'sales'", "IF X NE (sales)", "BY Z"), "looks up", 5),
        ("DEFINE FILE a\nW = 1;\nV = 2;\nX/A5 = DECODE K\n(sales ELSE 'x');\nY = 3;\nEND", "looks up", 5),
        ("DEFINE FILE sales\nW = 1;\nV = DECODE K (1 2);\nEND", "extends", 1),
        (request("SUM X", "ON TABLE SET STYLE *", "HEADING $", "ENDSTYLE", "ON TABLE HOLD AS sales"), "writes", 6),
        (request("PRINT X", "ON TABLE HOLD AS", "sales"), "writes", 4),
        (request("PRINT X", "ON TABLE LOAD sales MERGE"), "writes", 3),
        ("SQL SELECT X FROM a;\nTABLE\nON TABLE MERGE INTO FILE sales\nINSERT\nSHOP=SRC.E01;\nEND", "writes", 3),
        ("MODIFY FILE sales\nFIXFORM FROM h\nMATCH SHOP\nON NOMATCH INCLUDE\nDATA ON h\nEND", "writes", 1),
        ("SQL\nSELECT 'FROM sales' FROM a,\n app.sales s;\nEND", "reads", 3),
        ('SQL SQLPSTGR\nDELETE FROM dw."fact_sales";\nEND', "writes", 2),
        ("EX CMASAP REQ_NAME=x,\n SYNONYM=sales", "iterates over", 2),
        ("PROCESS FLOW\nSTEP a TYPE 1\nSTEP b TYPE 1\n FOR EACH GROUP OF SHOP IN sales\nEND", "iterates over", 4),
        ("-READFILE sales", "reads", 1),
        ("FILEDEF OUT DISK data/sales.csv\n" + request("PRINT X", "ON TABLE HOLD AS OUT"), "writes", 4),
        ("-SET &T = 'sal' | 'es';\n" + request("PRINT X", file="&T"), "reads", 2),
        ("GRAPH FILE sales\nSUM X\nEND", "reads", 1),
        (request("PRINT X", "ON TABLE HOLD AS sales FORMAT PDF"), "writes", 3),
        (request("PRINT ((", file="sales"), "reads", 1),
    ],
)
def test_each_way_to_use_a_synonym_is_found(impact, text, role, line):
    found = brief(impact({"job.fex": text}, "sales"))
    assert [each for each in found if each[0] != "mention"] == [("certain", role, line)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (request("PRINT X", file="&T"), [("run time", "reads", 1)]),
        ("-DEFAULT &T = other\n" + request("PRINT X", file="&T"), [("run time", "reads", 2)]),
        (request("PRINT X", file="sa&T"), [("run time", "reads", 1)]),
        (request("PRINT X", file="costs_&T"), []),
        ("SQL SQLPSTGR\nTRUNCATE TABLE fact_&T;\nEND", [("run time", "writes", 2)]),
        ("SQL SQLPSTGR\nSELECT 1 FROM &SCHEMA.EVAL.fact_sales;\nEND", [("run time", "reads", 2)]),
        (request("PRINT X", file="fact_sales IN dw"), [("run time", "reads", 1)]),
        (request("PRINT X", file="sales IN oltp"), [("mention", "mentions", 1)]),
        ("SQL\nWITH sales (x) AS (VALUES (1)) SELECT x FROM sales;\nEND", [("mention", "mentions", 2)]),
        ("&COMMAND", [("run time", "may use", 1)]),
        ("-* sales\n-TYPE sales\n-UNIX psql -c 'vacuum sales'", [("mention", "mentions", 3)]),
        ("-EXIT\n" + request("PRINT X", file="sales"), [("mention", "mentions", 2)]),
    ],
)
def test_what_is_not_certain_is_reported_as_such(impact, text, expected):
    assert brief(impact({"job.fex": text}, "sales")) == expected


@pytest.mark.parametrize("name", ["sales.amount", "AMOUNT"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (request("PRINT SHOP", "BY AMOUNT", file="sales"), [("certain", "reads", 3)]),
        (request("PRINT AMT_EUR", file="sales"), [("certain", "reads", 2)]),
        (request("PRINT AMOU", file="sales"), [("certain", "reads", 2)]),
        (request("PRINT *", file="sales"), [("certain", "reads", 2)]),
        (request("PRINT SHOP", "WHERE SHOP EQ &S", file="sales"), []),
        (request("PRINT &FIELDS", file="sales"), [("run time", "reads", 2)]),
        (request("PRINT AMOUNT", file="&T"), [("run time", "reads", 2)]),
        (request("PRINT *", file="shops"), []),
        ("SQL SELECT COUNT(*) FROM sales;\nEND", []),
        ("SQL UPDATE sales\nSET AMOUNT = 1;\nEND", [("certain", "writes", 2)]),
        ("PROCESS FLOW\nSTEP a RUN x FOR EACH ROW IN sales\nEND", [("certain", "iterates over", 2)]),
        ("JOIN SHOP IN shops TO SHOP IN sales\n" + request("SUM AMOUNT", file="shops"), [("certain", "reads", 3)]),
    ],
)
def test_fields_are_found(impact, name, text, expected):
    assert brief(impact({"job.fex": text}, name)) == expected


ORDERS = {
    "staged.mas": "FILE=staged,SUFFIX=SQLPSTGR,$\nSEGNAME=S,$\nFIELD=TOTAL,,I9,I4,$\n",
    "staged.acx": "SEGNAME=S, TABLENAME=stg.orders, CONNECTION=dw, $\n",
    "by_master.fex": request("PRINT TOTAL", file="staged"),
    "created.fex": "CREATE SYNONYM s FOR stg.orders AT dw\n" + request("PRINT ID", file="s"),
    "same_synonym.fex": "CREATE SYNONYM s FOR mart.orders AT dw\n" + request("PRINT TOTAL", file="s"),
    "by_sql.fex": "SQL IN dw\nDELETE FROM stg.orders;\nEND",
    "source.fex": request("PRINT TOTAL", file="orders IN oltp"),
}


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("stg.orders", "by_master by_sql created"),
        ("staged", "by_master by_sql created"),
        ("stg.orders IN dw", "by_master by_sql created"),
        ("stg.orders.total", "by_master by_sql"),
        ("mart.orders", "same_synonym"),
        ("orders IN oltp", "source"),
        ("orders", "by_master by_sql created same_synonym source"),
    ],
)
def test_tables_of_one_name_are_told_apart_and_synonyms_lead_to_them(impact, name, files):
    hits = [hit for hit in impact(ORDERS, name) if hit["certainty"] == "certain" and "CREATE" not in hit["how"]]
    assert " ".join(sorted({hit["file"].removesuffix(".fex") for hit in hits})) == files


def test_a_field_of_a_file_with_no_master_is_found(impact):
    assert brief(impact({"job.fex": "-READFILE shops"}, "opened_on")) == [("certain", "reads", 1)]


def test_a_cluster_reads_its_members(impact):
    cluster = (
        "FILE=both,$\nSEGMENT=A, CRFILE=shops,$\nSEGMENT=B, PARENT=A, SEGTYPE=KU, CRFILE=app/sales, CRKEY=SHOP,$\n"
    )
    hit = impact({"both.mas": cluster, "job.fex": request("PRINT X", file="both")}, "sales")[0]
    assert (hit["file"], hit["name"], hit["indirect"]) == ("job.fex", "both", True)


def test_a_field_is_followed_through_a_view_that_renames_it(impact):
    view = "FILE=till, VIEW_OF=sales,$\nFOLDER=F,$\nFIELD=OUTLET, ALIAS=SHOP,$\nFIELD=OTHER,$\n"
    files = {
        "till.mas": view,
        "a.fex": request("PRINT OUTLET", file="till"),
        "b.fex": request("PRINT OTHER", file="till"),
    }
    hits = [hit for hit in impact(files, "sales.SHOP") if hit["certainty"] == "certain"]
    assert [(hit["file"], hit["indirect"]) for hit in hits] == [("a.fex", True)]


def test_callers_are_followed_upwards_through_a_cycle(impact):
    files = {
        "a/leaf.fex": "EX top",
        "b/leaf.fex": "",
        "b/unrelated.fex": "EX leaf",
        "middle.fex": "-INCLUDE a/leaf",
        "top.fex": "EX CMASAP REQ_NAME=middle",
        "flow.fex": "PROCESS FLOW\nSTEP a RUN top\nSTEP b RUN mid&X\nSTEP c RUN z&X\nEND",
    }
    found = [(hit["certainty"], hit["file"], hit["line"], hit["indirect"]) for hit in impact(files, "a/leaf")]
    assert found == [
        ("certain", "middle.fex", 1, False),
        ("certain", "top.fex", 1, True),
        ("certain", "flow.fex", 2, True),
        ("certain", "a/leaf.fex", 1, True),
        ("run time", "flow.fex", 3, True),
        ("mention", "b/unrelated.fex", 1, False),
    ]


def test_a_filedef_holds_until_the_next(impact):
    held = request("PRINT X", "ON TABLE HOLD AS OUT")
    text = f"FILEDEF OUT DISK sales.csv\n{held}\nFILEDEF OUT DISK costs.csv\n{held}"
    assert brief(impact({"job.fex": text}, "sales")) == [("certain", "writes", 4), ("mention", "mentions", 1)]


def test_a_script_that_does_not_translate_is_reported(command, impact):
    hits = impact({"bad.scl": "/INFILE=sales.dat\n/NONSENSE\n"}, "sales")
    assert [(hit["role"], hit["line"]) for hit in hits] == [("mentions", 1), ("not read", 2)]
    assert "bad.scl:2" in command({}, "graph", "bad").stderr


def test_a_file_that_cannot_be_read_is_reported(impact, tmp_path):
    (tmp_path / "job.fex").write_bytes(b"\n\xff")
    assert brief(impact({}, "sales")) == [("run time", "not read", 2)]


def test_wrong_names_and_unused_ones_are_told_apart(command):
    assert command(SALES, "impact", "sales").stdout == "Nothing uses sales.\n"
    for name, message in [("slaes", "did you mean sales?"), ("sales.amuont", "did you mean AMOUNT?")]:
        result = command(SALES, "impact", name)
        assert result.exit_code == 1 and message in result.stderr
    assert command(SALES, "impact", "").exit_code == 2


def test_many_uncertain_places_are_counted(command):
    files = SALES | {"job.fex": "-READFILE &T\n" * 25}
    assert "and 5 more" in command(files, "impact", "sales").stdout
    assert command(files, "impact", "sales", "--all").stdout.count("job.fex") == 25


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("SELECT EXTRACT(DAY FROM d), a IS DISTINCT FROM b FROM t, (SELECT x, y FROM u) z, v ORDER BY a, b", "t u v"),
        ("WITH w (a) AS (SELECT 1 FROM t) SELECT * FROM (w JOIN u USING (k)) LEFT JOIN f(1) ON x FOR UPDATE", "t u"),
        ("INSERT INTO t (a, b) SELECT a, b FROM u -- FROM v\n ON CONFLICT (a) DO UPDATE SET b = 1", "t! u"),
        (
            "MERGE INTO t USING u ON (k) WHEN MATCHED THEN UPDATE SET a = 1, b = 2 WHEN NOT MATCHED THEN INSERT (a)",
            "t! u",
        ),
        ("DROP TABLE IF EXISTS t; CREATE TEMP TABLE u AS SELECT * FROM v; SELECT 1 INTO w", "t! u! v w!"),
        ("BEGIN IF a THEN UPDATE t SET b = 1; END IF; INSERT INTO s.u SELECT * FROM v; END;", "t! s/u! v"),
        ("DECLARE n INT; BEGIN DELETE FROM t WHERE a IN (SELECT a FROM u); END;", "t! u"),
        ("DECLARE @n INT UPDATE t SET a = @n", "t!"),
        ("SELECT a FROM s.t JOIN u ON k WHERE a = 1 b = 2 c", "s/t u"),
        ("SELECT TOP 1 a FROM [my t] WITH (NOLOCK)", "my t"),
        ("COPY t FROM 'f'; COPY u TO 'f'; ALTER TABLE v ADD a INT", "t! u v!"),
        ("CREATE INDEX i ON t (a); CREATE VIEW v AS SELECT * FROM u; DROP TABLE w, x", "t v! u w! x!"),
        ("TRUNCATE t, u; DELETE FROM v WHERE a IN (SELECT a FROM w)", "t! u! v! w"),
    ],
)
def test_the_tables_of_a_statement(statement, expected):
    assert " ".join(use.name + "!" * (use.role == "writes") for use in sql_uses(SqlText(statement, 0))) == expected


SCRIPT = """# Copies the tills.
/INFILE=data/tills.dat
  /FIELD=(DEPT, POSITION=1, SEPARATOR="|")
/SORT
  /KEY=DEPT
/OUTFILE="sales;DSN=local;"
  /FIELD=(DEPT)
"""


def test_a_sortcl_script_is_read_through_its_translation(command, impact):
    def found(name):
        hits = impact({"copy.scl": SCRIPT, "data/tills.dat": "", "job.fex": "EX copy"}, name)
        return [(hit["file"], hit["line"], hit["role"], hit["name"]) for hit in hits if hit["certainty"] == "certain"]

    assert found("sales IN local") == [("copy.scl", 6, "writes", "sales")]
    assert found("data/tills.dat") == [("copy.scl", 2, "reads", "data/tills.dat")]
    assert found("tills.dept") == [("copy.scl", 6, "reads", "data/tills.dat")]
    assert found("copy.scl") == [("job.fex", 1, "calls", "copy")]
    page = command({}, "describe", "copy").stdout
    assert "Copies the tills." in page and "| source | `data/tills.dat` | SortCL | 2 |" in page
