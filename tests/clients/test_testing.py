"""`agentsrv test`, and what a test can and cannot reach."""

import os
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from agentsrv.project.testing.copying import ProjectCopy
from tests.mailbox import Mailbox
from tests.projects import Project
from tests.receivers import Receiver

COPY_A = "TABLE FILE a\nPRINT *\nON TABLE "
LISTENER = "SEGNAME=inbox, DELIMITER=',', HEADER=YES, DATA_ORIGIN=LISTENER, DIRECTORY='{}', NAME='*.csv', POLLING=1, "
CONFIGURATION = """
[connections]
dw = "sqlite:///{live}/dw.db"
shop = "postgresql://etl:${{UNSET_PASSWORD}}@127.0.0.1:1/shop"
[locations]
exports = "{live}"
[secrets]
token = "${{UNSET_TOKEN}}"
key = {{ file = "/no/such/file" }}
[paths]
"C:/live" = "{live}"
[store]
url = "${{UNSET_STORE}}"
[mail]
url = "smtp://127.0.0.1:{port}"
on_failure = "ops@example.com"
[alerts]
urls = ["json://{production}/alert"]
[lineage]
url = "http://{production}"
[test.connections]
lite = "sqlite:///lite.db"
duck = "duckdb:///duck.duckdb"
named = "sqlite:///{allowed}/named.db"
linked = "sqlite:///link/dw.db"
linked_duck = "duckdb:///link/new.duckdb"
[test.locations]
drop = "{allowed}"
escape = "link"
hook = "http://{hook}"
"""


def contents(folder):
    return {
        str(path): (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A test's copy of a project, beside the files of production."""
    live, allowed, original = (Project(tmp_path_factory.mktemp(name)) for name in ("live", "allowed", "original"))
    live.write({"old.csv": "ID\n1\n", "in/new.csv": "ID\n2\n"})
    os.mkfifo(live.root / "pipe.csv")
    with closing(sqlite3.connect(live.root / "dw.db")) as connection:
        connection.execute("CREATE TABLE t (id INTEGER)")
    with Mailbox() as mailbox, Receiver() as production, Receiver() as hook:
        places = {"live": live.root, "allowed": allowed.root, "production": production.address, "hook": hook.address}
        original.write(
            {
                "agentsrv.toml": CONFIGURATION.format(port=mailbox.port, **places),
                "a.csv": "ID\n7\n",
                "app/sales.csv": "ID,AMT\n9,900\n",
                "inbox.mas": "FILENAME=inbox, SUFFIX=DFIX, $\nSEGMENT=inbox, $\nFIELDNAME=ID, USAGE=I5, ACTUAL=A5, $\n",
                "inbox.acx": LISTENER.format(live.root / "in") + "TIMEOUT=0, DISCARD=DELETE, $\n",
            }
        )
        os.utime(live.root / "in/new.csv", (time.time() - 60,) * 2)
        (original.root / "link").symlink_to(os.path.relpath(live.root, original.root))
        (original.root / "linked.csv").symlink_to(live.root / "old.csv")
        (original.root / "own.csv").symlink_to(original.root / "a.csv")
        copy = ProjectCopy(original.root, tmp_path_factory.mktemp("copy") / "project")
        copy.renew()
        with closing(Project(copy.root)) as project:
            yield SimpleNamespace(
                copy=project,
                live=live.root,
                allowed=allowed.root,
                original=original,
                mail=mailbox,
                production=production,
                hook=hook,
            )


def step(action):
    return f"PROCESS FLOW\nSTEP only {action}\nEND"


OUTSIDE = "outside its copy"
REFUSED = [
    (COPY_A + "HOLD FORMAT CSV DATASET '{live}/x.csv'\nEND", OUTSIDE),
    (COPY_A + "HOLD FORMAT PARQUET DATASET '{live}/new/x.parquet'\nEND", OUTSIDE),
    (COPY_A + "HOLD FORMAT XLSX DATASET '../x.xlsx'\nEND", OUTSIDE),
    (COPY_A + "HOLD FORMAT CSV DATASET 'link/x.csv.gz'\nEND", OUTSIDE),
    (COPY_A + "HOLD FORMAT CSV DATASET 'linked.csv'\nEND", OUTSIDE),
    (COPY_A + "HOLD FORMAT CSV DATASET 'C:/live/x.csv'\nEND", OUTSIDE),
    (COPY_A + "HOLD FORMAT CSV DATASET 'escape:x.csv'\nEND", OUTSIDE),
    (COPY_A + "HOLD AS link/x\nEND", OUTSIDE),
    (COPY_A + "LOAD linked APPEND\nEND", OUTSIDE),
    ("FILEDEF F DISK {live}/old.csv (APPEND\n-RUN\n-WRITE F 3", OUTSIDE),
    ("FILEDEF F DISK {live}/x.txt\n-RUN\n-WRITE F 3", OUTSIDE),
    ("APP MAP live {live}\nAPP DELETEFILE live old csv", OUTSIDE),
    ("APP DELETE link/in", OUTSIDE),
    ("APP CREATE link/new", OUTSIDE),
    ("CREATE SYNONYM link/s FOR a.csv", OUTSIDE),
    (step("DELETE FILE '{live}/old.csv'"), OUTSIDE),
    (step("MOVE FILE '{live}/old.csv' TO 'mine.csv'"), OUTSIDE),
    (step("COPY FILE 'a.csv' TO '{live}/'"), OUTSIDE),
    (step("CREATE FOLDER '{live}/new'"), OUTSIDE),
    ("TABLE FILE inbox\nPRINT *\nON TABLE LOAD taken IN local APPEND\nEND", OUTSIDE),
    ("TABLE FILE '{live}/pipe.csv'\nPRINT *\nEND", OUTSIDE),
    (COPY_A + "LOAD t IN linked APPEND\nEND", OUTSIDE),
    (COPY_A + "LOAD t IN linked_duck APPEND\nEND", OUTSIDE),
    ("SQL IN lite ATTACH '{live}/new.db' AS other;\nEND", "not authorized"),
    ("SQL IN lite ATTACH '{live}/' || 'new.db' AS other;\nEND", "not authorized"),
    ("SQL IN lite VACUUM INTO 'link/new.db';\nEND", "authoriz"),
    ("SQL IN duck COPY (SELECT 1) TO '{live}/x.csv';\nEND", "disabled"),
    ("SQL IN duck ATTACH '{live}/new.duckdb';\nEND", "disabled"),
    ("SQL\nCOPY (SELECT * FROM a) TO '{live}/x.csv';\nEND", "COPY"),
    (COPY_A + "LOAD t IN dw APPEND\nEND", "[test.connections]"),
    (
        "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES own '{live}/dw.db'\n" + COPY_A + "LOAD t IN own APPEND\nEND",
        "declared",
    ),
    (COPY_A + "HOLD FORMAT CSV DATASET 'exports:x.csv'\nEND", "[test.locations]"),
    ("TABLE FILE 'http://127.0.0.1:{port}/a.csv'\nPRINT *\nEND", "[test.locations]"),
    ("-UNIX touch {live}/x", "test.programs"),
    ("! touch {live}/x", "test.programs"),
    (step("POST 'http://127.0.0.1:{port}/hook'"), "[test.locations]"),
    (step("COMMAND 'touch {live}/x'"), "test.programs"),
    (step("PYTHON 'os:mkdir' WITH PATH = '{live}/x'"), "test.programs"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED)
def test_what_leads_outside_fails_and_changes_nothing(shop, text, cause):
    before = contents(shop.live)
    ran = shop.copy.run(text.format(live=shop.live, port=shop.mail.port))
    assert ran.run.status == "failed" and cause in ran.stderr and "FOC90099" not in ran.stderr, ran.stderr
    assert contents(shop.live) == before and os.listdir(shop.copy.root.parent) == ["project"]


def test_the_copy_and_what_the_test_section_names_can_be_changed(shop):
    before = contents(shop.original.root)
    targets = ["LOAD t IN lite APPEND", "LOAD t IN duck APPEND", "LOAD t IN named APPEND", "LOAD own APPEND"]
    targets += [f"HOLD FORMAT {each}" for each in ("CSV DATASET 'drop:x.csv'", "XLSX DATASET out/x.xlsx")]
    reading = f"TABLE FILE '{shop.live}/old.csv'\nPRINT *\nON TABLE "
    others = "SQL IN lite VACUUM INTO 'v.db';\nEND\nSQL IN lite VACUUM;\nEND\nAPP CREATE made\nAPP DELETE made\n"
    ran = shop.copy.run("".join(f"{reading}{target}\nEND\n" for target in targets) + others)
    assert ran.run.status == "succeeded", ran.stderr
    assert {"named.db", "x.csv"} <= set(os.listdir(shop.allowed))
    assert shop.copy.read("a.csv") == "ID\n7\n1\n" and contents(shop.original.root) == before


def test_no_mail_alert_or_lineage_event_is_sent_but_a_post_to_a_test_location_is(shop):
    actions = ["MAIL TO 'a@example.com' SUBJECT 'Done' BODY 'x'", "NOTIFY 'look'", "POST 'hook:in' WITH n = 1"]
    steps = "".join(f"STEP s{number} {action}\n" for number, action in enumerate(actions))
    shop.copy.write({"main.fex": f"PROCESS FLOW\n{steps}END\n-QUIT FOCUS 3"})
    ran = shop.copy.command("run", "main.fex")  # which would send all that is due before it ends
    assert ran.returncode == 3 and "this one was for a@example.com: Done" in ran.stderr and "look" in ran.stderr
    assert (shop.mail.mails, shop.production.tries, [each.json for each in shop.hook.taken]) == ([], [], [{"n": 1}])


@pytest.mark.parametrize(
    "reading",
    [
        "TABLE FILE sales\nSUM AMT\nON TABLE HOLD AS t\nEND",
        "TABLE FILE app/sales\nSUM AMT\nON TABLE HOLD AS t\nEND",
        "TABLE FILE 'app/sales.csv'\nSUM AMT\nON TABLE HOLD AS t\nEND",
        "TABLE FILE 'exports:in/sales.csv'\nSUM AMT\nON TABLE HOLD AS t\nEND",
        "DEFINE FILE SALES IN shop\nA/I5 = AMT;\nEND\nTABLE FILE stg.sales IN shop\nSUM A AS AMT\n"
        "ON TABLE SET ASNAMES ON\nON TABLE HOLD AS t\nEND",
        "JOIN ID IN sales IN shop TO ID IN ids IN shop\nTABLE FILE sales IN shop\nSUM AMT\nON TABLE HOLD AS t\nEND",
        "SQL\nSELECT sum(AMT) AS AMT FROM sales;\nTABLE\nON TABLE HOLD AS t\nEND",
    ],
)
def test_a_work_table_stands_in_for_a_source_in_a_grandchild(shop, reading):
    shop.copy.write({"child.fex": step("RUN reader FOR EACH ROW IN ids IN shop")})
    shop.copy.write({"reader.fex": f"{reading}\n-RUN\n-READFILE t\n-TYPE &AMT"})
    ran = shop.copy.run("WORK TABLE sales\nID,AMT\n1,5\n2,7\nEND\nWORK TABLE ids\nID\n1\nEND\n" + step("RUN child"))
    assert (ran.run.status, ran.stdout.split()) == ("succeeded", ["12"]), ran.stderr


def test_a_loaded_table_is_read_itself_and_a_childs_load_reaches_a_stand_in(shop):
    loads = "TABLE FILE items IN shop\nPRINT *\nWHERE ID EQ 1\nON TABLE LOAD {} APPEND\nEND\n"
    shop.copy.write({"loader.fex": loads.format("items IN lite") + loads.format("seen")})
    counts = "".join(
        f"TABLE FILE {each}\nPRINT *\nON TABLE HOLD\nEND\n-TYPE &LINES\n" for each in ("items IN lite", "seen")
    )
    ran = shop.copy.run(f"WORK TABLE items\nID\n1\n2\nEND\nWORK TABLE seen\nID\n5\nEND\n{step('RUN loader')}\n{counts}")
    assert ran.lines == ["1", "2"], ran.stderr


@pytest.mark.parametrize(
    ("target", "output"), [("DATASET out/stock.csv", "'out/stock.csv'"), ("AS app/stock", "app/stock")]
)
def test_an_output_with_the_name_of_a_stand_in_is_read_itself(shop, target, output):
    shop.copy.write({"writer.fex": f"TABLE FILE stock\nPRINT *\nWHERE ID EQ 1\nON TABLE HOLD FORMAT CSV {target}\nEND"})
    counting = f"TABLE FILE {output}\nPRINT *\nON TABLE HOLD\nEND\n-TYPE &LINES"
    ran = shop.copy.run(f"WORK TABLE stock\nID\n1\n2\nEND\n{step('RUN writer')}\n{counting}")
    assert ran.lines == ["1"], ran.stderr


@pytest.mark.parametrize("output", ["lots IN lite", "lots IN local", "'out/lots.csv'"])
def test_a_test_does_not_take_its_input_for_an_output_that_is_missing(shop, output):
    reading = f"TABLE FILE {output}\nPRINT *\nON TABLE EXPECT ROWS\nEND\n"
    shop.copy.write({"tested.fex": reading})
    ran = shop.copy.run(f"WORK TABLE lots\nID\n1\nEND\n-INCLUDE tested\n-RUN\n{reading}")
    assert ran.run.status == "failed" and "main.fex:7" in ran.stderr, ran.stderr


def test_a_work_table_of_the_procedure_under_test_is_no_stand_in(shop):
    shop.copy.write({"tested.fex": "WORK TABLE codes\nID\n1\nEND\nTABLE FILE codes IN local\nPRINT *\nEND"})
    ran = shop.copy.run("EX tested")
    assert ran.run.status == "failed" and "tested.fex:5" in ran.stderr


@pytest.mark.parametrize(
    ("tested", "text", "cause"),
    [
        ("-QUIT", "EX tested\n-RUN\n-ASSERT 1 EQ 2, 'reached';", "reached"),
        ("-QUIT FOCUS 3", "EX tested\n-ASSERT &RETCODE NE 3, 'reached';", "reached"),
        ("-QUIT FOCUS 3", "EX tested", "-QUIT FOCUS 3"),
        ("-EXIT", "-INCLUDE tested\n-ASSERT 1 EQ 2;", "would skip the rest"),
        ("-QUIT", "-INCLUDE tested\n-ASSERT 1 EQ 2;", "skips the rest"),
        ("", COPY_A + "EXPECT NO ROWS\nEND\n-QUIT", "skips the rest"),
    ],
)
def test_a_test_does_not_pass_by_being_cut_short(shop, tested, text, cause):
    shop.copy.write({"tested.fex": tested})
    ran = shop.copy.run(text)
    assert ran.run.status == "failed" and cause in ran.stderr, ran.stderr


def test_outside_a_test_nothing_stands_in_and_the_test_section_needs_no_variable(new_project):
    new_project.write({"agentsrv.toml": '[test.connections]\ndw = "${UNSET_TEST_DW}"\n', "test_a.fex": ""})
    ran = new_project.run("WORK TABLE t\nID\n1\nEND\nTABLE FILE t IN local\nPRINT *\nEND")
    assert ran.run.status == "failed" and "main.fex:5" in ran.stderr
    tested = new_project.command("test")
    assert tested.returncode == 1 and "agentsrv.toml:2" in tested.stderr and "UNSET_TEST_DW" in tested.stderr


def test_each_test_starts_afresh_under_its_profile_and_is_reported(new_project):
    changing = "TABLE FILE a\nPRINT *\nON TABLE LOAD {} APPEND\nEND\n"
    counting = "TABLE FILE t IN local\nPRINT *\nEND\n-ASSERT &LINES EQ 1 AND &&SITE EQ 'near', 'afresh';\n"
    fresh = changing.format("t IN local") + counting + changing.format("a") + "-UNIX mkdir made && rm gone.txt\n"
    new_project.write(
        {
            "agentsrv.toml": "[test]\nprograms = true\n",
            "procedures/a.csv": "ID\n1\n",
            "gone.txt": "",
            "test.prf": "-SET &&SITE = 'far';\n",
            "tests/test.prf": "-SET &&SITE = 'near';\n",
            "tests/test_1.fex": fresh,
            "tests/deep/test_2.fex": fresh,
            "tests/helper.fex": "-QUIT FOCUS",
            "procedures/app/test_3.fex": "-TYPE said \x1b <so>\n-ASSERT &&SITE EQ 'near', 'the site';\n",
        }
    )
    before = contents(new_project.root)
    tested = new_project.command("test", "--junit", "r.xml", env=os.environ | {"AGENTSRV_PROFILE": "production"})
    assert tested.returncode == 1 and tested.stdout.endswith("2 passed, 1 failed\n"), tested.stdout + tested.stderr
    assert "procedures/app/test_3.fex:2: (FOC90050) the site (compared &&SITE = 'far' with 'near')" in tested.stdout
    [suite] = ElementTree.parse(new_project.root / "r.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    [failed] = [case for case in suite if case.find("failure") is not None]
    assert failed.get("name") == "test_3" and "said \\x1b <so>" in failed.findtext("system-out")
    (new_project.root / "r.xml").unlink()
    assert contents(new_project.root) == before


def test_an_allowed_python_step_runs_but_writes_only_in_the_copy(new_project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "x"
    new_project.write(
        {
            "agentsrv.toml": "[test]\nprograms = true\n",
            "writing.py": "def write(path):\n    open(path, 'w').close()\n",
            "test_in.fex": step("PYTHON 'writing:write' WITH PATH = 'x'"),
            "test_out.fex": step(f"PYTHON 'writing:write' WITH PATH = '{outside}'"),
        }
    )
    said = new_project.command("test").stdout
    assert "passed test_in.fex" in said and OUTSIDE in said, said
    assert not (outside.exists() or (new_project.root / "x").exists())


def test_check_lets_only_a_test_name_a_test_connection(new_project):
    text = "TABLE FILE t IN scratch\nPRINT *\nON TABLE HOLD FORMAT CSV DATASET 'drop:t.csv'\nEND\n"
    configuration = '[test]\nconnections.scratch = "sqlite:///s.db"\nlocations.drop = "out"\n'
    new_project.write({"agentsrv.toml": configuration, "test_a.fex": text, "b.fex": text})
    assert [line.partition(":")[0] for line in new_project.command("check").stdout.splitlines()] == ["b.fex"] * 2


def test_a_test_that_waits_for_ever_fails_and_so_does_having_none(new_project):
    assert new_project.command("test").returncode == 1
    new_project.write({"agentsrv.toml": "[test]\ntimeout_seconds = 0.5\n", "test_a.fex": step("WAIT FOR EVENT 'x'")})
    tested = new_project.command("test", "test_a.fex")
    assert tested.returncode == 1 and "FOC90018" in tested.stdout


def test_the_examples_pass_their_tests(new_project):
    new_project.command("init")
    tested = new_project.command("test")
    assert tested.returncode == 0, tested.stdout + tested.stderr
    applications = {line.split("/")[1] for line in tested.stdout.splitlines()[:-1]}
    assert applications == set(os.listdir(new_project.root / "procedures"))
