"""The console in Chromium."""

import re

from playwright.sync_api import expect

from tests.servers import GATE
from tests.web.browsers import sign_in

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
FLOW = {
    "shop/load.fex": "PROCESS FLOW 'Load'\n  STEP greet TYPE 'hello &WHO'\n  STEP work RUN work AFTER greet\n"
    "  STEP done TYPE 'all done' AFTER work\nEND\n",
    "shop/work.fex": f"{GATE}EX mended\n",
}
TICKING = "-REPEAT many FOR &N FROM 1 TO 80\n-TYPE line &N\n-many\n" + GATE + "-TYPE line after\n-UNIX sleep 600\n"


def box(page, step):
    return page.locator(f"#diagram [data-step={step}]")


def test_start_a_flow_watch_it_fail_resume_it_and_see_it_succeed(server, page, tokens):
    server.write(FLOW)
    sign_in(page, server.url, tokens["operator"])
    page.get_by_role("navigation", name="Sections").get_by_text("Procedures").click()
    page.get_by_role("link", name="shop/load").click()
    page.get_by_label("WHO").fill(MARKUP)
    page.get_by_role("button", name="Start").click()
    expect(box(page, "WORK")).to_contain_class("is-running")
    expect(box(page, "DONE")).to_contain_class("is-pending")
    expect(page.locator("#lines")).to_contain_text(f"hello {MARKUP}")
    assert page.locator("main img, main b").count() == 0

    server.write({"go": ""})
    expect(box(page, "WORK")).to_contain_class("is-failed")
    expect(page.locator("#failure .marked").first).to_have_text("EX mended")
    failed = page.url

    server.write({"shop/mended.fex": "-TYPE mended"})
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#status")).to_contain_text("succeeded")
    expect(box(page, "DONE")).to_contain_class("is-succeeded")
    expect(page.locator("#lines span")).to_have_text(["mended", "all done"])
    page.goto(failed)
    expect(page.locator("#facts")).to_contain_text(re.compile(r"Resumed by\s*#\d+ . succeeded"))
    assert page.get_by_role("button", name="Resume").count() == 0


def test_a_viewer_can_look_but_not_start_or_resume(server, page, tokens):
    server.write(FLOW | {"go": ""})
    run = server.client.run("shop/load", {"WHO": "x"})
    sign_in(page, f"{server.url}/runs/{run.id}", tokens["viewer"])
    expect(page.locator("#status")).to_contain_text("failed")
    assert page.get_by_text("Resume").count() == 0
    page.get_by_role("link", name="Source and history").click()
    expect(page.get_by_label("WHO")).to_be_disabled()
    assert page.get_by_role("button", name="Start").count() == 0
    page.evaluate("document.querySelector('#start form').submit()")
    expect(page.get_by_role("alert")).to_contain_text("needs the role operator")
    assert server.client.get("last").id == run.id
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.goto(server.url).status == 401


def test_a_live_page_keeps_focus_selection_and_scrolling_and_is_cancelled_by_keyboard(server, page):
    run = server.client.run(text=TICKING + f"-TYPE {MARKUP}", wait=False)
    sign_in(page, f"{server.url}/runs/{run.id}", server.token)
    expect(page.locator("#lines li")).to_have_count(80)
    page.get_by_label("Warnings and errors").focus()
    page.evaluate("lines.scrollTop = 100; getSelection().selectAllChildren(lines.children[9].lastChild); scroll(0, 40)")
    state = "[document.activeElement.name, String(getSelection()), lines.scrollTop, scrollY]"
    before = page.evaluate(state)
    server.write({"go": ""})
    expect(page.locator("#lines li")).to_have_count(81)
    assert page.evaluate(state) == before
    assert before[:3] == ["problems", "line 10", 100]

    page.get_by_label("Search the log").press_sequentially("LINE 7")
    expect(page.locator("#lines mark")).to_have_count(11)
    expect(page.get_by_label("Search the log")).to_be_focused()

    page.get_by_text("Cancel", exact=True).press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_contain_text("cancelled")


def test_markup_that_arrives_later_stays_text_too(server, page):
    run = server.client.run(text=GATE + f"-TYPE {MARKUP}", wait=False)
    sign_in(page, f"{server.url}/runs/{run.id}?text=<b>", server.token)
    server.write({"go": ""})
    expect(page.locator("#lines span")).to_have_text([MARKUP])
    assert page.locator("main img, main b").count() == 0
    hour = (server.client.get(run.id).submitted.hour + 9) % 24
    expect(page.locator("#facts time")).to_contain_text(f"{hour:02}:")


def test_the_tree_of_children_opens_in_place_and_a_step_narrows_it(server, page):
    server.write({"leaf.fex": "", "inner.fex": "PROCESS FLOW STEP leaves RUN leaf FOR EACH NUMBER FROM 1 TO 2 END"})
    run = server.client.run(text="PROCESS FLOW STEP one RUN inner STEP two RUN leaf AFTER one END")
    page.set_viewport_size({"width": 380, "height": 700})
    sign_in(page, f"{server.url}/runs/{run.id}", server.token)
    rows, toggle = page.locator("#children tbody .name"), page.get_by_label("The children of run")
    toggle.press("Enter")
    expect(rows).to_have_text(["leaf", "inner", "leaf", "leaf"])
    expect(toggle).to_be_focused()
    page.get_by_label("Step two, succeeded").press("Enter")
    expect(rows).to_have_text(["leaf"])
    expect(page.locator("#definition")).to_have_text("STEP two RUN leaf AFTER one")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_an_html_result_has_an_origin_of_its_own(server, page):
    server.write({"towns.csv": "TOWN\nBath\n"})
    run = server.client.run(text="TABLE FILE towns\nPRINT *\nON TABLE PCHOLD AS report FORMAT HTML\nEND")
    sign_in(page, f"{server.url}/runs/{run.id}", server.token)
    page.locator("#results").get_by_role("link", name="report", exact=True).click()
    expect(page.frame_locator("iframe").get_by_text("Bath")).to_be_visible()
    assert page.evaluate("document.querySelector('iframe').contentDocument") is None
    page.goto(f"{server.url}/runs/{run.id}/frames/report")
    assert page.evaluate("origin") == "null"


def test_a_page_says_when_the_server_is_away_and_its_session_outlasts_that(new_server, page):
    sign_in(page, f"{new_server.start().url}/runs", new_server.token)
    expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    new_server.kill()
    expect(page.locator("#notice")).to_contain_text("The server cannot be reached")
    run = new_server.start().client.run(text="")
    expect(page.get_by_role("link", name=f"#{run.id}")).to_be_visible()
    expect(page.locator("#notice")).to_be_empty()
