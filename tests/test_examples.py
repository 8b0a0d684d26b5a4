"""The applications in procedures/, as a user gets them from `agentsrv init`."""

import re
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.file_servers import configuration
from tests.mailbox import Mailbox, body_of
from tests.projects import until

EXAMPLES = Path(__file__).parent.parent / "procedures"
GERMAN_LOANS = "procedures/datastage/inbox/loans_de.csv"


@pytest.fixture
def examples(project):
    shutil.copytree(EXAMPLES, project.root / "procedures")
    return project


def succeed(project, name, parameters=None, **options):
    ran = project.printed(project.client.run(name, parameters, timeout=120, **options))
    assert ran.run.status == "succeeded", ran.stderr
    return ran


def select(project, query):
    with closing(sqlite3.connect(project.root / ".agentsrv/local.db")) as connection:
        return connection.execute(query).fetchall()


def words(ran):
    return [" ".join(line.split()) for line in ran.lines if line.strip("- ")]


def test_what_init_writes_is_clean_and_what_it_suggests_is_there(new_project):
    suggested = re.findall(r"agentsrv run (\S+)", new_project.command("init").stderr)
    assert {name.partition("/")[0] for name in suggested} == {path.name for path in EXAMPLES.iterdir()}
    assert all((new_project.root / f"procedures/{name}.fex").exists() for name in suggested)
    checked = new_project.command("check", "procedures")
    assert (checked.returncode, checked.stdout) == (0, "")


def test_no_name_is_in_two_applications():
    names = {(path.parent, path.stem.lower()) for path in EXAMPLES.rglob("*.*") if path.name != "README.md"}
    assert [name for name, count in Counter(name for _, name in names).items() if count > 1] == []


def test_datamigrator_shares_state_with_a_stored_procedure_only_and_copies_the_listed_tables(examples):
    for _ in range(2):
        assert words(succeed(examples, "datamigrator/nightly_copy"))[:8] == [
            *("Prices for spring, with NODATA = on request", "ITEM PRICE", "rope 9.90", "tent on request"),
            *("Prices for no season, with NODATA = .", "ITEM PRICE", "rope 12.50", "tent ."),
        ]
    copies = [name for (name,) in select(examples, "SELECT name FROM sqlite_master WHERE name LIKE 'copy%' ORDER BY 1")]
    assert {name: select(examples, f"SELECT item, units FROM {name} ORDER BY 1") for name in copies} == {
        "copy_bergen": [("kettle", 11), ("rope", 40), ("tent", 6)],
        "copy_cork": [("lantern", 22), ("rope", 15)],
        "copy_gent": [("tarp", 9)],
        "copy_lyon": [("compass", 31), ("tent", 3)],
        "copy_turku": [("kettle", 18), ("shovel", 7)],
    }


def test_datamigrator_refuses_a_second_instance(examples):
    examples.write({"procedures/datamigrator/set_context.fex": "-UNIX touch reached; sleep 600\n"})
    first = examples.client.run("datamigrator/nightly_copy", wait=False)
    until((examples.root / "reached").exists)
    second = examples.client.run("datamigrator/nightly_copy")
    examples.client.cancel(first.id)
    assert (second.status, second.exit_status) == ("refused", 75)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("contacts_loop", ["ME: 2 contacts", "NC: 3 contacts", "OR: 2 contacts", "VT: 0 contacts"]),
        ("contacts_fork", ["Heard: 7 contacts in 4 tables"]),
    ],
)
def test_dataflux_makes_a_table_for_each_state(examples, name, lines):
    for _ in range(2):
        assert succeed(examples, f"dataflux/{name}").lines == lines
    assert {code: select(examples, f"SELECT id, city FROM contacts_{code}") for code in ("ME", "NC", "OR", "VT")} == {
        "ME": [(1, "Portland"), (5, "Bangor")],
        "NC": [(2, "Raleigh"), (4, "Durham"), (7, "Cary")],
        "OR": [(3, "Bend"), (8, "Salem")],
        "VT": [],
    }


def test_voracity_appends_each_month_also_through_its_launcher(examples):
    succeed(examples, "voracity/month_end")
    assert examples.read("out/voracity/month.dat").startswith("2026-11|food|Bergen|12.45|SALE\n2026-11|food|Cork|")
    examples.write({"month_end.sh": examples.command("export", "voracity/month_end", "--format", "sh").stdout})
    for month, status in (("2026-12", 0), ("2027-01", 1)):
        launcher = ["sh", examples.root / "month_end.sh", f"MONTH={month}"]
        launched = subprocess.run(launcher, cwd=examples.root.parent, capture_output=True, text=True, timeout=120)
        assert launched.returncode == status, launched.stderr
    assert "there are no sales for 2027-01" in launched.stderr
    assert select(examples, "SELECT period, dept, CAST(takings AS REAL) FROM department_sales") == [
        *(("2026-11", "food", 19.45), ("2026-11", "garden", 40), ("2026-11", "toys", 6.75)),
        *(("2026-12", "food", 18.3), ("2026-12", "toys", 42)),
    ]
    totals = select(examples, "SELECT period, CAST(takings AS REAL) FROM monthly_sales")
    assert totals == [("2026-11", 66.2), ("2026-12", 60.3)]


def test_pentaho_names_its_files_and_captures_the_second_pass(examples):
    for _ in range(2):
        ran = succeed(examples, "pentaho/job_executor")
        base = f"out/pentaho/run_{ran.run.id}"
        files = sorted(str(path.relative_to(examples.root)) for path in (examples.root / base).glob("*/*"))
        assert [file.split("/")[3] for file in files] == ["P1", "P2", "P3", "P4", "P5"]
        assert words(ran)[2:7] == [f"{number} {file}" for number, file in enumerate(files, 1)]
        for number, line in zip(range(1, 6), words(ran)[9:], strict=True):
            assert line.startswith(f"P{number} failed") and line.endswith(f"{base}/P{number}: file exists")
    assert len({path.name for path in examples.root.glob("out/pentaho/*/*/*")}) == 10


def test_pentaho_groups_rows_in_three_ways(examples):
    for _ in range(2):
        groups = re.findall(r"By (\w+), .* at (\w+): (\d) rows, (\d+) kg", succeed(examples, "row_grouping").stdout)
        assert [" ".join(group) for group in groups[:6]] == [
            *("size P1 2 11", "size P3 2 7", "size P5 1 9"),
            *("field P1 3 16", "field P3 1 2", "field P5 1 9"),
        ]
        # A machine that stalls for a second reads both deliveries at once.
        assert [" ".join(group) for group in groups[6:]] in (["time P1 3 13", "time P4 2 14"], ["time P1 5 27"])


def test_warehouse_copies_twenty_tables_and_then_only_their_changes(examples):
    def counts():
        return Counter(tuple(line.split()[1:]) for line in words(succeed(examples, "warehouse/sync_tables"))[1:])

    assert counts() == {("succeeded", "100", "100"): 20}
    select(examples, "ALTER TABLE shop_stores ADD COLUMN phone TEXT")
    assert counts() == {("succeeded", "3", "3"): 20}
    for (name,) in select(examples, "SELECT substr(name, 6) FROM sqlite_master WHERE name LIKE 'shop%'"):
        source, copy = (select(examples, f"SELECT * FROM {side}_{name} ORDER BY id") for side in ("shop", "dw"))
        assert source == copy


@pytest.mark.parametrize("kind", ["as init has it", "sftp"])
def test_partners_loads_each_file_once_and_archives_it_after_the_delivery(new_project, place_at, kind):
    project, folder = new_project, new_project.root / "out/partners"
    project.command("init")
    if kind == "sftp":
        place = place_at(kind)
        project.write({"agentsrv.toml": configuration(partner=place.entry())})
        folder = place.server.root / place.folder
    (folder / "out/totals.csv").mkdir(parents=True)
    failed = project.printed(project.client.run("partners/exchange"))
    assert failed.run.status == "failed" and len(list(folder.glob("in/*"))) == 2
    (folder / "out/totals.csv").rmdir()
    assert project.resume(failed).run.status == "succeeded"
    assert (folder / "out/totals.csv").read_text() == "ITEM,UNITS\nlantern,22\nrope,55\ntent,6\n"
    assert [len(list(folder.glob(f"{name}/*"))) for name in ("in", "done")] == [0, 2]
    assert "rope 110" in words(succeed(project, "partners/exchange"))


def loans(project):
    columns = "application, customer_key, CAST(amount_eur AS INTEGER), score"
    return {
        decision: select(project, f"SELECT {columns} FROM loans_{decision} ORDER BY 1")
        for decision in ("accepted", "denied", "waiting")
    }


LOANS = {
    "accepted": [("CH-1", 1, 420000, 83), ("DE-1", 3, 20000, 92), ("DE-3", 3, 10000, 98), ("UK-2", 1, 12000, 98)],
    "denied": [("DE-2", 4, 500000, 37), ("FR-2", 6, 15000, 45)],
    "waiting": [("CH-2", 2, 63000, 61), ("FR-1", 5, 30000, 65), ("UK-1", 7, 360000, 70)],
}


def test_datastage_scores_and_splits_and_says_that_it_mailed_nobody(examples):
    for _ in range(2):
        assert succeed(examples, "datastage/loan_master", profile="loans_dev").lines == [
            "Loans loaded: 4 accepted, 2 denied, 3 waiting",
            "No mail was sent: the profile names no operators.",
        ]
        assert loans(examples) == LOANS
    examples.write({GERMAN_LOANS: examples.read(GERMAN_LOANS) + "DE-4,C000,boat,5000,9000,0\n"})
    succeed(examples, "datastage/loan_master", profile="loans_dev")
    assert loans(examples) == LOANS | {"waiting": sorted([*LOANS["waiting"], ("DE-4", 8, 5000, None)])}
    unset = examples.client.run("datastage/loan_master")
    assert unset.exit_status == 2 and "--profile loans_dev" in unset.output[0]


def test_datastage_mails_its_exception_and_resumes_with_the_country_that_failed(new_project):
    project, profile = new_project, "procedures/datastage/loans_dev.prf"
    shutil.copytree(EXAMPLES, project.root / "procedures")
    good = project.read(GERMAN_LOANS)
    with Mailbox() as mailbox:
        project.write(
            {
                "agentsrv.toml": f'[mail]\nurl = "smtp://127.0.0.1:{mailbox.port}"\n',
                profile: project.read(profile).replace("&&OPERATORS = ' '", "&&OPERATORS = 'ops@example.com'"),
                GERMAN_LOANS: good.replace("20000", "lots"),
            }
        )
        failed = project.client.run("datastage/loan_master", profile="loans_dev")
        [alarm] = mailbox.mails
        assert (failed.status, alarm["To"], alarm["Subject"]) == (
            "failed",
            "ops@example.com",
            "Loans failed at extract",
        )
        assert "loans_de.csv:2" in body_of(alarm) and "'lots' is not a number" in body_of(alarm)
        assert body_of(alarm).endswith(f"agentsrv resume {failed.id}")

        project.write({GERMAN_LOANS: good})
        resumed = project.client.resume(failed.id)
    assert (resumed.status, loans(project)) == ("succeeded", LOANS)
    assert len(list(project.client.runs(parent=resumed.id, procedure="extract_country"))) == 1
    _, notice = mailbox.mails
    assert (notice["Subject"], body_of(notice)) == ("Loans loaded", "4 accepted, 2 denied, 3 waiting")


def test_the_demos_python_step_finds_the_unusual_orders(examples):
    assert words(succeed(examples, "demo/unusual_orders"))[:3] == [
        *("4 unusual orders", "ORDER_ID SHOP AMOUNT", "5014 Prairie Outfitters 312.00")
    ]
