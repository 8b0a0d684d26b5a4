"""What the console once showed wrongly, in Chromium."""

import re
from datetime import timedelta

from playwright.sync_api import expect

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.server.web.run_pages import RESULTS
from tests.projects import until
from tests.servers import GATE
from tests.web.browsers import fits_a_phone, sign_in

AMOUNTS = "WORK TABLE t\nAMOUNT/D14.2,DUE/DMYY\n45000000.35,07032031\n1,08032031\n2,09032031\nEND\n"
FORM = "-DEFAULT &A = 'first'\n-DEFAULT &A = 'last'\n-TYPE &A &MONTH.(FROM 1 TO 12). &TOWN.(<Paris,PAR>,LYO). &&SITE"


def test_previews_show_values_as_they_were_written(site, page):
    request = "TABLE FILE t\nPRINT *\nON TABLE {}\nEND\n".format
    outputs = ("PCHOLD AS book FORMAT XLSX", "PCHOLD AS bare FORMAT COM", "HOLD AS kept FORMAT COM")
    run = site.client.run(text=AMOUNTS + "".join(map(request, outputs)), agent="previewed")
    sign_in(page, f"{site.url}/runs/{run.id}/results/book", site.token)
    expect(page.locator(".data tbody tr").first.locator("td")).to_have_text(["45000000.35", "2031-03-07"])
    page.goto(f"{site.url}/runs/{run.id}/results/bare")
    expect(page.locator(".foot")).to_have_text("All 3 rows.")
    page.goto(f"{site.url}/agents/previewed/holds/kept")
    expect(page.locator(".data tbody tr").first.locator("td")).to_have_text(["45,000,000.35", "07/03/2031"])
    expect(page.locator(".foot")).to_have_text("All 3 rows.")
    site.client.drop_agent("previewed")


def test_a_step_lists_its_own_runs_and_a_mended_try_is_no_failure(site, page):
    site.write(
        {
            "flaky.fex": "-UNIX test -e tried || { touch tried; exit 1; }\n-IF &RETCODE EQ 0 GOTO fine;\nEX no\n-fine",
            "steady.fex": "",
            "one.fex": "PROCESS FLOW STEP load RUN flaky RETRY 1 END",
            "two.fex": "PROCESS FLOW STEP load RUN steady END",
        }
    )
    run = site.client.run(text="PROCESS FLOW STEP a EX one STEP b EX two AFTER a END")
    sign_in(page, f"{site.url}/runs/{run.id}", site.token)
    expect(page.locator("#children tbody .state")).to_have_text(["✓ succeeded", "✓ succeeded", "↻ retried"])
    page.locator("[id='step-b/load'] a").click()
    expect(page.locator("#children tbody .name")).to_have_text(["steady"])


def test_runs_are_filtered_by_kind_of_ending_by_words_and_by_time(site, page):
    site.write({"sales/slow_load.fex": "-UNIX sleep 60", "sales/quick_load.fex": ""})
    slow, quick = site.client.run("slow_load", timeout=0.05), site.client.run("quick_load")
    sign_in(page, f"{site.url}/runs", site.token)
    names = page.locator("tbody .name")
    page.get_by_label("Procedure", exact=True).fill("_LOAD sal")
    page.keyboard.press("Enter")
    expect(names).to_have_text([quick.procedure, slow.procedure])
    page.get_by_label("Status").select_option("failed")
    expect(names).to_have_text([slow.procedure])
    in_tokyo = slow.submitted + timedelta(hours=9)
    page.get_by_label("From", exact=True).fill(f"{in_tokyo + timedelta(minutes=2):%Y-%m-%dT%H:%M}")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_label("From", exact=True).fill(f"{in_tokyo:%Y-%m-%dT%H:%M}")
    expect(names).to_have_text([slow.procedure])
    page.get_by_label("to", exact=True).fill(f"{in_tokyo - timedelta(minutes=2):%Y-%m-%dT%H:%M}")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_a_step_that_a_kill_cut_off_has_an_end(new_server, page):
    run = new_server.start().client.run(text="PROCESS FLOW STEP s COMMAND 'sleep 60' END", wait=False)
    until(lambda: [step.status for step in new_server.client.get(run.id).steps] == ["running"])
    new_server.kill()
    sign_in(page, f"{new_server.start().url}/runs/{run.id}", new_server.token)
    expect(page.locator("#step-s .state")).to_contain_text("interrupted")
    run = new_server.client.get(run.id)
    assert run.steps[0].ended == run.ended is not None


def test_the_form_tells_the_truth_and_starts_the_procedure_that_it_shows(server, page):
    profile = "APP PATH other\n-RUN\n-SET &&SITE = 'here';"
    server.write({"procedures/job.fex": FORM, "procedures/other/job.fex": "-TYPE other", "procedures/p.prf": profile})
    sign_in(page, f"{server.url}/procedures/job", server.token)
    expect(page.get_by_label("A", exact=True)).to_have_attribute("placeholder", "Default: last")
    expect(page.get_by_label("&&SITE")).to_have_attribute("placeholder", "Required")
    page.get_by_label("TOWN").select_option(label="Paris")
    for month, cause in [("13", "not a number from 1 to 12"), ("12", "&&SITE needs a value")]:
        page.get_by_label("MONTH").fill(month)
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("alert")).to_contain_text(cause)
    page.get_by_label("Profile").select_option("p")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#lines span")).to_have_text(["last 12 PAR here"])


def test_typed_values_outlast_back_and_the_end_of_the_session(server, page):
    server.write({"job.fex": f"-TYPE &WHO\n{GATE}", "go": ""})
    sign_in(page, f"{server.url}/procedures/job", server.token)
    page.get_by_label("WHO").fill("typed")
    page.context.clear_cookies()
    page.get_by_role("button", name="Start").click()
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.get_by_label("WHO")).to_have_value("typed")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#lines span")).to_have_text(["typed"])
    page.go_back()
    expect(page.get_by_label("WHO")).to_have_value("typed")
    expect(page.get_by_role("button", name="Start")).to_be_enabled()
    page.get_by_role("link", name="Grid").click()
    page.get_by_role("link", name="Source").click()
    expect(page.get_by_label("WHO")).to_have_value("")


def test_firings_are_given_in_full_and_a_past_once_is_finished(server, page):
    flow = "PROCESS FLOW SCHEDULE {} ZONE 'Europe/Paris' STEP s TYPE 'x' END".format
    server.write({"once.fex": flow("ONCE '2020-01-01 02:30'"), "later.fex": flow("ONCE '2999-01-01 02:30:15'")})
    sign_in(page, server.url, server.token)
    expect(page.locator("#due tbody tr")).to_have_text(re.compile(r"later.*Tue 01 Jan 2999 02:30:15 CET", re.DOTALL))
    page.get_by_role("link", name="All schedules").click()
    expect(page.locator("#later")).to_contain_text(re.compile(r"active\s*Tue 01 Jan 2999 02:30:15 CET"))
    expect(page.locator("#once .state")).to_contain_text("finished")


def test_odd_files_addresses_and_names_get_plain_pages(server, page):
    (server.root / "latin.fex").write_bytes("-* fine\n-TYPE été".encode("latin-1"))
    server.write({"large.fex": "-* comment\n" * 90_882})
    known, name = Tokens(Project.open(server.root)), "w" * 60
    sign_in(page, f"{server.url}/procedures", known.create(name, "viewer"))
    expect(page.locator("tbody tr").first).to_contain_text("1 MB")
    assert fits_a_phone(page)
    assert page.goto(f"{server.url}/procedures/latin").status == 200
    expect(page.get_by_role("alert")).to_contain_text("latin.fex, line 2: this is not UTF-8 text")
    for address, cause in [("/runs/abc", "no page at this address"), ("/runs?before=x", "'x' does not suit")]:
        page.goto(server.url + address)
        expect(page.get_by_role("alert")).to_contain_text(cause)
    known.revoke(name)


def test_the_map_links_flows_by_their_data_and_their_schedules(server, page):
    server.write(
        {
            "stage.fex": "PROCESS FLOW STEP s RUN copy END",
            "copy.fex": "TABLE FILE orders IN shop\nPRINT *\nON TABLE LOAD orders IN dw REPLACE\nEND",
            "report.fex": "PROCESS FLOW SCHEDULE AFTER stage STEP s TYPE &ID FOR EACH ROW IN orders IN dw END",
            "test_copy.fex": "EX copy",
            "apart.fex": "PROCESS FLOW STEP s TYPE &ID FOR EACH ROW IN orders IN shop END",
        }
    )
    sign_in(page, f"{server.url}/map", server.token)
    expect(page.locator("#diagram .title")).to_have_text(["report", "stage", "orders IN dw"])
    expect(page.locator("#apart a")).to_have_text(["apart"])
    expect(page.locator("#links tbody tr")).to_have_text(
        ["stage SCHEDULE AFTER report", "stage table orders IN dw report"]
    )
    assert fits_a_phone(page)
    page.locator("#diagram").get_by_label("report").click()
    page.get_by_role("navigation", name="Views").get_by_text("Map").click()
    expect(page.locator("#diagram .title")).to_have_text(["report", "stage", "orders IN dw"])


def test_a_failed_load_counts_its_rejects_and_a_missing_result_hides_no_page(server, page):
    server.write({"towns.csv": "TOWN,SIZE\nBath,1\n" + "Ely,\n" * 5})
    extracts = "TABLE FILE towns\nPRINT TOWN\nON TABLE PCHOLD AS out{} FORMAT CSV\nEND\n".format
    load = "TABLE FILE towns\nPRINT *\nON TABLE LOAD t IN local MERGE KEY SIZE\nON TABLE ERROR LIMIT 2\n"
    run = server.client.run(text="".join(map(extracts, range(RESULTS + 1))) + load + "ON TABLE REJECTS bad\nEND")
    min((server.root / f".agentsrv/results/{run.id}").iterdir(), key=lambda path: path.stat().st_mtime_ns).unlink()
    sign_in(page, f"{server.url}/runs/{run.id}", server.token)
    expect(page.locator("#facts")).to_contain_text(re.compile(r"Rows rejected\s*5"))
    page.locator("#more-results").click()
    page.get_by_role("link", name="BAD", exact=True).click()
    expect(page.locator(".foot")).to_have_text("All 5 rows.")
