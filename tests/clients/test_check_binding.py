"""What `check` finds in fields, connections, SQL and shell lines, and where it must stay silent."""

import json

import pytest

from tests.clients.test_check import check  # noqa: F401

FILES = {
    "agentsrv.toml": '[connections]\ndw = "postgresql://etl:${UNSET_PASSWORD}@127.0.0.1:1/dw"\n',
    "sales.csv": "Shop,Amount,Sold on\nA,1,2031-01-01\n",
    "shops.mas": "FILE=shops,SUFFIX=FIX,$\nSEGNAME=S,$\nFIELD=SHOP,,A5,A5,$\nFIELD=COUNTRY,LAND,A9,A9,$\n"
    "DEFINE CODE/A2=EDIT(COUNTRY,'99');$\n",
    "both.mas": "FILE=both,$\nSEGMENT=A,CRFILE=sales,$\nSEGMENT=B,PARENT=A,SEGTYPE=KU,CRFILE=shops,CRKEY=SHOP,$\n",
    "remote.mas": "FILE=remote,SUFFIX=SQLPSTGR,$\nSEGNAME=S,$\nFIELD=K,,A5,A5,$\n",
    "remote.acx": "SEGNAME=S,TABLENAME=t,CONNECTION=dww,$\n",
    "odd.mas": "FILE=odd,SUFFIX=IMS,$\nSEGNAME=S,$\nFIELD=K,,A5,A5,$\n",
    "broken.mas": "FILE=broken,SUFFIX=FIX,$\nSEGNAME=S,$\nFIELD=K,,Q5,A5,$\n",
    "titled.csv": "Sales of March\n\nShop,Amount\nA,1\n",
}


def request(file, *lines):
    return "\n".join([f"TABLE FILE {file}", *lines, "END\n"])


def define(file, *lines):
    return "\n".join([f"DEFINE FILE {file}", *lines, "END\n"])


HOLD = request("sales", "SUM AMOUNT BY SHOP", "ON TABLE HOLD AS h")
SUM_X = request("sales", "SUM X")
EXPORT = request("sales", "PRINT *", "ON TABLE HOLD AS o FORMAT CSV DATASET out/o.csv")


@pytest.fixture
def report(check):  # noqa: F811
    def report(text, files=None):
        return json.loads(check(FILES | (files or {}) | {"job.fex": text}, "--json", "job.fex").stdout)[0]

    return report


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        (request("sales", "PRINT AMUONT"), (2, 7), "no field AMUONT in sales.csv; did you mean AMOUNT?"),
        (request("sales", "PRINT AMO"), (2, 7), "only a Master's names may be shortened"),
        (request("sales", "SUM MAX.AMUONT"), (2, 5), "did you mean AMOUNT?"),
        (request("sales", "SUM AMOUNT", "BY SOLDON"), (3, 4), "did you mean SOLD_ON?"),
        (request("sales", "PRINT *", "WHERE SHOPP EQ '&S' AND AMOUNT GT &N"), (3, 7), "did you mean SHOP?"),
        (request("sales", "PRINT *", "IF SHOPP EQ A"), (3, 4), "did you mean SHOP?"),
        (request("sales", "PRINT COMPUTE X/I5 = ABS(AMUONT);"), (2, 26), "did you mean AMOUNT?"),
        (request("shops", "PRINT CUONTRY"), (2, 7), "in shops.mas; did you mean COUNTRY?"),
        (request("both", "PRINT CUONTRY"), (2, 7), "did you mean COUNTRY?"),
        (define("sales", "NET/I5 = AMUONT - 1;"), (2, 10), "did you mean AMOUNT?"),
        (define("sales", "NET/I5 = 1;") + request("sales", "PRINT NETT"), (5, 7), "did you mean NET?"),
        ("JOIN SHOP IN sales TO SHOPP IN shops AS J", (1, 23), "did you mean SHOP?"),
        (request("sales", "PRINT XYZ"), (2, 7), "the fields are SHOP, AMOUNT, SOLD_ON"),
        (HOLD + request("h", "PRINT SOLD_ON"), (6, 7), "no field SOLD_ON in h"),
        (HOLD + request("h", "PRINT SHOP", "ON TABLE HOLD AS h") + request("h", "SUM AMOUNT"), (10, 5), "no field"),
        (define("sales", "X = 1;") + define("sales", "Y = 1;") + request("sales", "SUM X"), (8, 5), "no field X"),
        (request("t IN dw", "PRINT A", "ON TABLE HOLD") + request("HOLD", "PRINT B"), (6, 7), "no field B"),
        ("WORK TABLE w\nday, unit price\n1,2\nEND\n" + request("w", "PRINT UNITPRICE"), (6, 7), "UNIT_PRICE?"),
        ("FILEDEF input DISK sales.csv\n" + request("input", "PRINT AMUONT"), (3, 7), "did you mean AMOUNT?"),
        ("PROCESS FLOW\nSTEP a TYPE 1 FOR EACH ROW IN sales WHERE SHOPP EQ 'A'\nEND", (2, 43), "SHOP?"),
        (request("sales", "SUM AMOUNT BY SHOP", "ON SHOP RECAP Z/I5 = AMUONT;"), (3, 22), "did you mean AMOUNT?"),
        (define("sales", "X/I5 WITH SHOPP = 1;"), (2, 6), "did you mean SHOP?"),
        ("FILTER FILE sales\nBIG/I1 = 1;\nNAME=f\nWHERE BIG EQ SHOPP;\nEND", (4, 14), "did you mean SHOP?"),
        (define("sales", "X/A9 = DB_LOOKUP(shops, SHOP, SHOP, CUONTRY);"), (2, 37), "did you mean COUNTRY?"),
        (request("sales", "PRINT *", "WHERE DB_INFILE(shops, AMUONT, COUNTRY)"), (3, 24), "did you mean AMOUNT?"),
        (request("sales", "PRINT *", "WHERE SHOP IN FILE shpos"), (3, 20), "did you mean shops?"),
        ("SQL\nSELECT UPPER(shopp) FROM sales;\nEND", (2, 14), "did you mean SHOP?"),
        ("SQL\nINSERT INTO sales (shop, amuont) VALUES ('a', 1);\nEND", (2, 26), "did you mean AMOUNT?"),
        ("-READFILE t IN dww", (1, 16), "no connection dww"),
        (request("t IN dv", "PRINT *"), (1, 7), "no connection dv"),
        (request("sales", "PRINT *", "ON TABLE LOAD t IN dww APPEND"), (3, 10), "no connection dww; did you mean dw?"),
        ("SQL IN dww\nDELETE FROM t;\nEND", (1, 8), "did you mean dw?"),
        ("CREATE SYNONYM s FOR t AT oltp", (1, 27), "declare it under [connections]"),
        ("SQL\nSELECT *\nFROM slaes;\nEND", (3, 6), "did you mean sales?"),
        ("SQL\nSELECT shop, SUM(s.amuont) FROM sales s GROUP BY shop;\nEND", (2, 20), "did you mean AMOUNT?"),
        ("SQL\nDELETE FROM slaes;\nEND", (2, 13), "did you mean sales?"),
        (request("remote", "PRINT K"), (1, 7), "remote cannot be opened: there is no connection dww"),
        (request("odd", "PRINT K"), (1, 7), "odd cannot be opened: SUFFIX=IMS is not supported"),
        (request("broken", "PRINT K"), (1, 7), "broken cannot be opened: there is a fault at broken.mas:3"),
        (EXPORT + "-UNIX gzip out/o.csv", (5, 12), "the request in line 1 writes out/o.csv only when the stack runs"),
        ("FILEDEF h DISK h.dat\n" + HOLD + "-UNIX cp ./h.dat sent/", (6, 12), "put -RUN before this line"),
    ],
)
def test_a_fault_is_found_at_its_place(report, text, place, words):
    (problem,) = report(text)["problems"]
    assert words in problem["message"] and (problem["line"], problem["column"]) == place


@pytest.mark.parametrize(
    "text",
    [
        request("shops", "PRINT LAND COU CODE shops.SHOP CNT.DST.SHOP"),
        request("both", "SUM AMOUNT BY COUNTRY"),
        request("titled", "PRINT AMOUNT"),
        request("sales", "SUM AMOUNT COMPUTE X/I5 = C1;", "BY TOTAL X", "WHERE TOTAL X GT 1"),
        request("sales", "PRINT COMPUTE D/YYMD = DTADD(SOLD_ON, YEAR, 1); K/A1 = DECODE SHOP (A B ELSE C);"),
        request("sales", "PRINT &COLUMNS"),
        "-DEFAULT &F = NOSUCH\n" + request("sales", "PRINT *", "WHERE &F EQ 1"),
        "-DEFAULT &T = sales\n" + request("&T", "PRINT COUNTRY"),
        "-DEFAULT &T = shops\n" + define("&T", "X/I1 = 1;") + request("sales", "PRINT X"),
        define("sales", "&MORE") + request("sales", "PRINT X"),
        define("sales", "X = 1;") + define("sales ADD", "Y = X;") + request("sales", "SUM X Y"),
        define("sales", "X = 1;") + define("sales SAVE") + define("sales") + define("sales RETURN") + SUM_X,
        define("sales", "X = 1;") + "-IF &A GOTO B;\n" + define("sales", "Y = 1;") + "-B\n" + SUM_X,
        define("sales", "Y = 1;") + f"-REPEAT L 2 TIMES\n-IF &A GOTO B;\n{SUM_X}-B\n{define('sales', 'X = 1;')}-L",
        define("sales", "Y = 1;") + f"-GOTO B\n-A\n{SUM_X}-EXIT\n-B\n{define('sales', 'X = 1;')}-GOTO A",
        "-DEFAULT &T = sales\n" + define("sales", "X = 1;") + define("&T", "Y = 1;") + SUM_X,
        HOLD + request("inbox/h.csv", "PRINT X"),
        "&COMMAND\n" + request("sales", "PRINT X"),
        "EX &SETUP\n" + request("sales", "PRINT X"),
        "-IF &A GOTO B;\nTABLE FILE shops\n-GOTO C\n-B\nTABLE FILE sales\n-C\nPRINT\n-IF &A GOTO D;\nLAND\n-D\nEND",
        "JOIN SHOP IN sales TO SHOP IN shops AS J\n" + request("sales", "PRINT COUNTRY"),
        request("shops", "PRINT LAND", "ON TABLE HOLD AS h") + request("h", "PRINT COUNTRY E01"),
        request("sales", "SUM AMOUNT ACROSS SHOP", "ON TABLE HOLD AS h") + request("h", "PRINT AMOUNTA"),
        request("sales", "SUM AMOUNT ROW-TOTAL BY SHOP", "ON TABLE HOLD AS h") + request("h", "PRINT TOTAL"),
        request("sales", "SUM AMOUNT BY SHOP", "ON SHOP RECAP A/I5 = AMOUNT; B/I5 = A;"),
        "-READFILE t IN dw",
        "SQL\nSELECT CONCAT(shop, USER), CURRENT_DATE FROM sales;\nEND",
        "FILTER FILE sales\nX/I1=1;\nNAME=f\nWHERE X EQ 1;\nEND\nFILTER FILE sales ADD\nNAME=g\nWHERE X EQ 1;\nEND",
        "SET HEADER_ROW = NONE\n" + request("sales", "PRINT FIELD_1"),
        "-UNIX make_new > sales.csv\n" + request("sales", "PRINT X"),
        "FILEDEF out DISK sales.csv\n-WRITE out X\n" + request("sales", "PRINT X"),
        "CREATE SYNONYM odd DROP FOR t AT dw\n" + request("odd", "PRINT X"),
        request("t IN dw", "PRINT ANYTHING") + request("t IN local", "PRINT *") + request("t IN &C", "PRINT *"),
        "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES dww 'x.db'\n" + request("remote", "PRINT K"),
        "SQL\nWITH w (n) AS (SELECT amount FROM sales) SELECT n, n + 1 AS m FROM w ORDER BY m;\nEND",
        "SET SQLENGINE = SQLPSTGR\nSQL\nSELECT * FROM nosuch;\nEND",
        "SQL IN dw\nSELECT * FROM nosuch;\nEND",
        EXPORT + "-RUN\n-UNIX gzip out/o.csv",
        EXPORT + "!gzip out/o.csv",
        EXPORT + "-IF &LINES EQ 0 GOTO NONE;\n-UNIX gzip out/o.csv\n-NONE",
        EXPORT + "-UNIX rm -f out/o.csv; mkdir -p out",
        EXPORT + "-RUN\n" + EXPORT + "-UNIX cp out/o.csv before.csv",
    ],
)
def test_what_may_be_right_is_no_problem(report, text):
    assert report(text)["problems"] == []


@pytest.mark.parametrize("other", ["top.fex", "edasprof.prf"])
@pytest.mark.parametrize(
    ("before", "text"),
    [
        (define("sales", "NET/I5 = 1;"), request("sales", "PRINT NET")),
        (HOLD, request("h", "PRINT AMOUNT")),
        ("SET SQLENGINE = SQLPSTGR\n", "SQL\nSELECT * FROM nosuch;\nEND"),
        ("ENGINE SQLLITE SET CONNECTION_ATTRIBUTES mine 'x.db'\n", request("t IN mine", "PRINT *")),
    ],
)
def test_what_a_caller_or_a_profile_declares_is_known(report, other, before, text):
    found = report(text, {other: before + "EX job\n" * other.endswith(".fex")})
    assert found["problems"] == found["notes"] == []


def test_a_tests_stand_in_does_not_limit_the_fields_of_a_file_that_has_yet_to_arrive(report):
    text = "FILEDEF input DISK inbox/today.csv\n" + request("input", "PRINT X")
    assert report(text, {"test_job.fex": "WORK TABLE input\nY\n1\nEND\nEX job\n"})["ok"]


def test_a_callers_hold_file_has_only_its_fields(report):
    (problem,) = report(request("h", "PRINT AMUONT"), {"top.fex": HOLD + "EX job\n"})["problems"]
    assert problem["message"].endswith("did you mean AMOUNT?")


@pytest.mark.parametrize(
    ("text", "files", "words"),
    [
        (request("sales", "PRINT NET"), {"other.fex": define("sales", "NET/I5 = 1;")}, "unrelated procedure"),
        (request("sales", "PRINT NET"), {"test_a.fex": "WORK TABLE sales\nNET\n1\nEND\nEX job\n"}, "unrelated"),
        (request("slaes", "PRINT X"), {"test_a.fex": "WORK TABLE slaes\nX\n1\nEND\nEX job\n"}, "only if test_a.fex"),
        (EXPORT + "-UNIX cp out/o.csv before.csv", {"out/o.csv": "a\n"}, "put -RUN before this line"),
        (request("remote", "PRINT K"), {"agentsrv.toml": ""}, "there is no connection dww"),
    ],
)
def test_what_may_be_meant_is_a_note(report, text, files, words):
    found = report(text, files)
    assert found["ok"] and words in found["notes"][0]["message"]


def test_a_name_in_two_applications_has_the_fields_of_both(report):
    files = {"a/stock.csv": "x\n1\n", "b/stock.csv": "y\n1\n"}
    assert report("APP PREPENDPATH b\n" + request("stock", "PRINT Y"), files)["ok"]
    assert not report(request("a/stock", "PRINT Y"), files)["ok"]
