"""The morning's question in Chromium: on each store, and in a cluster behind TLS."""

import io
import re
import zipfile
from datetime import date, timedelta

from playwright.sync_api import expect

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
    site.write({"slow.fex": gate("go"), "rows.fex": "PROCESS FLOW STEP s RUN slow FOR EACH ITEM IN 'Bath' END"})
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
    assert row.worker == ("north" if row.queue else None)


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
