"""The morning's question in Chromium: on each store, and in a cluster behind TLS."""

import io
import os
import re
import zipfile
from datetime import date, timedelta

from playwright.sync_api import expect

from agentsrv.project.folder import Project
from agentsrv.store.opening import open_store
from agentsrv.store.schema import schedules
from tests.clusters import gate
from tests.projects import until
from tests.web.browsers import fits_a_phone, sign_in

SHOPS = "A,B,C,D,E,F,SHOP\n" + "".join(f"a,b,c,d,e,f,shop{n:02}\n" for n in range(1, 20)) + "a,b,c,d,e,f,=1+1\n"
NIGHT = {
    "shop/shops.csv": SHOPS,
    "shop/till.fex": "-TYPE till &SHOP\n-IF &SHOP LT 'shop09' GOTO fine;\nEX mended\n-fine\n",
    "shop/night.fex": "-DEFAULT &REGION = 'north'\nPROCESS FLOW\n  STEP greet TYPE 'for &REGION'\n"
    "  STEP tills RUN till FOR EACH ROW IN shops KEEP GOING RESULTS outcomes AFTER greet\nEND\n",
    "late.prf": "",
}


def download(page, label):
    with page.expect_download() as started:
        page.get_by_label(label).click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def test_a_failed_night_is_followed_from_the_overview_to_its_rows_and_resumed(site, page):
    site.write(NIGHT)
    run = site.client.run("shop/night", {"REGION": "south"}, profile="late")
    sign_in(page, site.url, site.token)
    listed = page.locator(f"#attention #run-{run.id}")
    expect(listed).to_contain_text(re.compile(r"profile late.*REGION=south.*11 of 20 rows failed", re.DOTALL))
    assert fits_a_phone(page)
    listed.get_by_role("link", name=f"#{run.id}").click()
    expect(page.locator("#facts")).to_contain_text(re.compile(rf"Day\s*{run.day}\s*Profile\s*late"))
    expect(page.locator("#parameters")).to_contain_text(re.compile(r"REGION\s*south"))

    name, content = download(page, "OUTCOMES as XLSX")
    sheet = zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml").decode()
    assert (name, "<t>=1+1</t>" in sheet, "<f>" in sheet) == ("OUTCOMES.xlsx", True, False)

    page.get_by_label("Search the rows by value").fill("SHOP19")  # the eleventh failure, and the seventh field
    expect(page.locator("#children mark")).to_have_text(["shop19"])
    page.locator("#children tbody .name").click()
    expect(page.locator("#values")).to_contain_text(re.compile(r"SHOP\s*shop19"))
    expect(page.locator("#lines .error").first).to_contain_text("there is no procedure mended")

    site.write({"shop/mended.fex": ""})
    page.goto(f"{site.url}/runs/{run.id}")
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#status")).to_contain_text("succeeded")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#ended")).to_contain_text("succeeded")
    assert listed.count() == 0


def test_a_row_at_work_shows_its_values_and_keeps_them_after_a_cancel(site, page):
    flow = "PROCESS FLOW STEP s RUN slow FOR EACH ITEM IN 'Bath' ON QUEUE 'far' END"
    site.write({"slow.fex": f"-TYPE far away\n{gate('go')}", "rows.fex": flow})
    run = site.client.run("rows", wait=False)
    until(lambda: site.client.get(run.id).status == "waiting" and (site.root / "go.reached").exists())
    sign_in(page, site.url, site.token)
    expect(page.locator(f"#at-work #run-{run.id}")).to_be_visible()
    page.goto(f"{site.url}/runs")
    page.get_by_label("Status").select_option("running")
    page.wait_for_url("**/runs?status=running")
    page.reload()
    page.get_by_role("link", name=f"#{run.id}").click()
    expect(page.locator("#children tbody tr")).to_contain_text(re.compile(r"running.*ITEM=Bath", re.DOTALL))
    page.get_by_text("Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel the run").click()
    expect(page.locator("#children tbody tr")).to_contain_text(re.compile(r"cancelled.*ITEM=Bath", re.DOTALL))
    (row,) = site.client.runs(parent=run.id)
    assert (site.client.get(run.id).worker, row.worker) == (("north", "south") if row.queue else (None, None))
    until(lambda: not os.path.exists(f"/proc/{site.read('go.reached').strip()}"))
    page.get_by_label("Search the log").fill("FAR AWAY")
    expect(page.locator("#lines mark")).to_have_text(["far away"])


def test_failed_rows_that_started_no_child_are_listed_under_their_own_step(site, page):
    inner = "PROCESS FLOW STEP load COMMAND 'test {}' FOR EACH ROW IN shops KEEP GOING END".format
    site.write(
        {"shops.csv": SHOPS + "a,b,c,d,e,f,<b>x</b>\n", "all.fex": inner("-z x"), "one.fex": inner("&ROW_NUMBER != 3")}
    )
    run = site.client.run(text="PROCESS FLOW STEP a EX all OPTIONAL STEP b EX one OPTIONAL END")
    sign_in(page, site.url, site.token)
    listed = page.locator(f"#failed-steps #run-{run.id}")
    expect(listed).to_contain_text("21 of 21 rows failed")
    listed.get_by_role("link", name=f"#{run.id}").click()
    expect(page.locator("[id='failed-rows-b/load'] tbody tr")).to_have_text(
        [re.compile(r"3.*shop03.*status 1", re.DOTALL)]
    )
    assert fits_a_phone(page)
    page.locator("[id='failed-rows-a/load']").get_by_role("link", name="Next").click()
    expect(page.locator(".failed-rows td.number")).to_have_text([str(number) for number in range(16, 22)])
    expect(page.locator(".failed-rows .pairs").last).to_contain_text("SHOP=<b>x</b>")
    page.get_by_label("Search the rows by value").fill("shop=SHOP02")
    expect(page.locator(".failed-rows mark")).to_have_text(["SHOP=shop02"])


def test_a_failed_row_is_shown_while_the_next_is_at_work(server, page):
    server.write({"row.fex": f"-IF &ITEM EQ 'slow' GOTO wait;\nEX nowhere\n-RUN\n-wait\n{gate('go')}"})
    run = server.client.run(text="PROCESS FLOW STEP s EX row FOR EACH ITEM IN 'bad,slow' KEEP GOING END", wait=False)
    sign_in(page, f"{server.url}/runs/{run.id}", server.token)
    expect(page.locator(".failed-rows .pairs")).to_have_text(["ITEM=bad"])
    server.client.cancel(run.id)


def test_a_part_of_a_run_that_succeeded_is_run_again(server, page):
    server.write({"job.fex": "PROCESS FLOW STEP a TYPE 'first' STEP b TYPE 'second' AFTER a END"})
    run = server.client.run("job")
    sign_in(page, f"{server.url}/runs/{run.id}", server.token)
    assert page.locator("#resume").count() == 0
    page.get_by_text("Run a part again…").click()
    page.get_by_label("Run again from the step").select_option("b")
    page.get_by_role("button", name="Run it again").click()
    expect(page.locator("#facts")).to_contain_text(re.compile(rf"Resumes\s*#{run.id}"))
    expect(page.locator("#status")).to_contain_text("succeeded")
    expect(page.locator("#lines .output span")).to_have_text(["second"])


def test_late_missed_and_refused_firings_need_attention_until_their_work_is_done(new_server, page):
    flow = "PROCESS FLOW {} STEP s COMMAND 'until test -e go; do sleep 0.05; done' END".format
    new_server.write(
        {
            "first.fex": "",
            "late.fex": flow("SCHEDULE AFTER first DUE WITHIN 1 SECONDS"),
            "single.fex": flow("SINGLE INSTANCE SCHEDULE AFTER first"),
            "missed.fex": flow("SCHEDULE EVERY 2 DAYS FROM '2021-03-07'"),
        }
    )
    client = new_server.start().client
    until(lambda: sum(each.watched for each in client.schedules()) == 3)
    new_server.kill()
    store = open_store(Project.open(new_server.root))  # as if the server had been away for two days
    back = schedules.update().values(settled=schedules.c.settled - 2 * 86_400)
    store.write(lambda transaction: transaction.execute(back))
    store.close()
    new_server.start()
    client.run("single", wait=False)
    client.run("first", at="2021-03-07")
    sign_in(page, new_server.url, new_server.token)
    for kind, name in [("late", "late"), ("missed", "missed"), ("refused", "single")]:
        expect(page.locator(f"#lapses tr:has(.is-{kind}) a").first).to_have_text(name)
    assert fits_a_phone(page)

    lapses = {each.kind: each for each in client.overview().lapses}
    client.cancel(lapses["late"].run)
    new_server.write({"go": ""})
    until(lambda: not client.overview().at_work)
    for name, day in [("late", "2021-03-07"), ("single", "2021-03-07"), ("missed", lapses["missed"].due.date())]:
        client.run(name, at=str(day))
    page.reload()
    expect(page.get_by_text("Nothing needs attention")).to_be_visible()


def test_a_hit_in_the_log_is_shown_in_its_context_and_the_log_is_downloaded(site, page):
    run = site.client.run(text="-REPEAT many FOR &N FROM 1 TO 900\n-TYPE line &N|.\n-many")
    sign_in(page, f"{site.url}/runs/{run.id}", site.token)
    page.get_by_label("Search the log").fill("LINE 200.")
    expect(page.locator("#lines span")).to_have_text(["line 200."])
    page.locator("#lines .context").click()
    expect(page.locator("#lines .hit + li span")).to_have_text("line 201.")
    expect(page.locator("#lines .hit mark")).to_be_in_viewport()
    page.get_by_role("link", name="Later lines").click()
    expect(page.locator("#lines span").first).to_have_text("line 350.")
    name, content = download(page, "Download the log")
    assert name == f"run-{run.id}.log"
    assert re.findall(r"output +line (\d+)", content.decode()) == [str(number) for number in range(1, 901)]


def test_the_grid_shows_each_day_and_runs_days_again(site, page):
    today = date.today()
    days = [today - timedelta(days=back) for back in (3, 2, 1)]
    name = "shop/daily"
    site.write({f"{name}.fex": "PROCESS FLOW STEP fetch TYPE 'x' STEP load COMMAND 'test -e ok' AFTER fetch END"})
    failed = site.client.run(name, at=str(days[0]))
    sign_in(page, f"{site.url}/procedures/{name}", site.token)
    page.get_by_role("link", name="Grid").click()
    cells = page.locator("#step-load a")
    expect(cells).to_have_attribute("title", re.compile(rf"{days[0]}: load, failed, [\d.]+ m?s"))
    assert fits_a_phone(page)

    site.write({"ok": ""})
    page.get_by_label(str(days[0]), exact=True).click()
    expect(page.locator(f"#day #run-{failed.id}")).to_be_visible()
    page.get_by_role("button", name="Run this day again").click()
    page.get_by_role("button", name="Start 1 run").click()
    expect(page.locator("#status")).to_contain_text("succeeded")
    page.get_by_role("link", name=name).click()
    expect(cells).to_have_class(["is-succeeded"])

    page.get_by_text("Backfill…").click()
    page.get_by_label("From day").fill(str(days[0]))
    page.get_by_label("To day").fill(str(days[2]))
    page.get_by_role("button", name="Show what would run").click()
    page.get_by_role("button", name="Start 2 runs").click()
    expect(page.locator("#times .state")).to_have_text(["✓ succeeded"] * 3)
    page.get_by_role("link", name=name).click()
    expect(cells).to_have_class(["is-succeeded"] * 3)
    assert [run.day for run in site.client.runs(procedure=name)] == [days[2], days[1], days[0], days[0]]
    cells.last.click()
    expect(page.locator("#definition")).to_contain_text("STEP load COMMAND")
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#ended")).to_be_visible()
    assert page.locator(f"#run-{failed.id}").count() == 0


def test_a_backfill_is_cancelled_from_its_page(server, page):
    server.write({"stuck.fex": gate("go")})
    sign_in(page, f"{server.url}/grids/stuck", server.token)
    page.get_by_text("Backfill…").click()
    page.get_by_role("button", name="Show what would run").click()
    page.get_by_role("button", name="Start 14 runs").click()
    expect(page.locator("#times .state")).to_have_text(["● running"])
    page.get_by_text("Cancel", exact=True).click()
    page.get_by_role("button", name="Cancel the backfill").click()
    expect(page.locator("#times .state")).to_have_text(["■ cancelled"])
