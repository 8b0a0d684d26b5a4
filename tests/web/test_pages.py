"""The console over plain HTTP."""

import html
import os
import re
from urllib.parse import quote, urlencode

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.server.web import run_pages
from agentsrv.server.web.console import PAGES

OWN = {"Sec-Fetch-Site": "same-origin"}
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
FIELD = re.compile(r"\{(\w+)[^}]*\}")


def post(server, path, form=(), headers=OWN, token=""):
    return server.http("POST", path, urlencode(form).encode(), token=token, headers=FORM | headers)


def session(server, token):
    return {"Cookie": post(server, "/sign-in", {"token": token}).headers["Set-Cookie"].partition(";")[0]}


def page_of(server, path, token=None):
    answer = server.http("GET", path, token=token)
    assert answer.status == 200, answer.body
    return answer.body.decode()


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def link(markup, label):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>[^<]*{label}', markup)[1])


def test_the_cookie_is_guarded_and_is_not_the_token(server):
    cookie = post(server, "/sign-in", {"token": f" {server.token}\n"}).headers["Set-Cookie"]
    assert [word in cookie for word in ("HttpOnly", "SameSite=Lax", "Secure", server.token)] == [1, 1, 0, 0]
    secret = re.match(r"\w+=([^;]+)", cookie)[1]
    assert not any(secret in path.name + path.read_text() for path in (server.root / ".agentsrv/sessions").iterdir())
    behind_tls = post(server, "/sign-in", {"token": server.token}, {"Origin": f"https://127.0.0.1:{server.port}"})
    assert "Secure" in behind_tls.headers["Set-Cookie"]
    refused = post(server, "/sign-in", {"token": "wrong"})
    assert (refused.status, refused.headers["Set-Cookie"], b"does not know" in refused.body) == (401, None, True)


def test_a_session_ends_with_its_token_by_signing_out_and_with_age(server):
    known = Tokens(Project.open(server.root))
    token = known.create("passing", "viewer")
    revoked, left, old = session(server, token), session(server, server.token), session(server, server.token)

    def statuses():
        return [server.http("GET", "/api/runs", token="", headers=each).status for each in (revoked, left, old)]

    assert statuses() == [200, 200, 200]
    known.revoke("passing")
    assert statuses() == [401, 200, 200]
    post(server, "/sign-out", headers=OWN | left)
    assert statuses() == [401, 401, 200]
    for path in (server.root / ".agentsrv/sessions").iterdir():
        os.utime(path, (0, 0))
    assert statuses() == [401, 401, 401]


@pytest.mark.parametrize("path", ["/procedures/job", "/api/runs?procedure=job", "/sign-in", "/sign-out"])
def test_only_the_consoles_own_pages_make_changes_with_the_cookie(server, path):
    server.write({"job.fex": ""})
    cookie, form = session(server, server.token), {"token": server.token} if path == "/sign-in" else {}
    others = [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": server.url + "0"}]
    others += [{"Sec-Fetch-Site": site, "Origin": server.url} for site in ("cross-site", "same-site", "none")]
    assert {post(server, path, form, cookie | headers).status for headers in others} == {403}
    for own in (OWN, {"Origin": server.url}):
        assert post(server, path, form, session(server, server.token) | own).status in (202, 303)


@pytest.mark.parametrize("destination", ["//example.com", "/\\example.com", "https://example.com", "/\t/x", "/a\r\nb"])
def test_signing_in_leads_nowhere_else(server, destination):
    assert post(server, "/sign-in", {"token": server.token, "destination": destination}).headers["Location"] == "/"


def test_a_viewer_sees_no_secret(server, tokens):
    url = "postgresql://etl:hunter2@127.0.0.1/dw"
    server.write(
        {
            "procedures/app/job.fex": f"-INCLUDE lib/site.fex\n-DEFAULT &URL = '{url}'\nPROCESS FLOW NOTE '{url}'\n"
            f"  STEP one COMMAND 'true {url}'\n  STEP two RUN nowhere AFTER one\nEND\n",
            "lib/site.fex": "-DEFAULT &KEY = 'hunter3'\n",
            "procedures/bad.prf": "-SET &&KEY = 'hunter4';\nEX nowhere\n",
        }
    )
    run, by_profile = server.client.run("job"), server.client.run("job", profile="bad")
    paths = ["/procedures/app/job", f"/runs/{run.id}?step=one", f"/runs/{by_profile.id}", "/api/outlines/app/job"]
    paths += [f"/api/runs/{run.id}/flow", f"/api/runs/{run.id}/excerpts"]
    assert [path for path in paths if "hunter" in page_of(server, path, tokens["operator"])] == []
    assert [path for path in paths if "hunter" in page_of(server, path, tokens["viewer"])] == []
    stored_masked = f"/api/runs/{run.id}/flow"
    assert [path for path in paths if "hunter" not in page_of(server, path)] == [stored_masked]


def test_a_password_that_a_run_declared_is_not_kept_in_its_steps(server):
    declaration = "ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'postgresql://etl:hunter2@127.0.0.1/dw'"
    run = server.client.run(text=f"{declaration}\n-RUN\nPROCESS FLOW STEP one COMMAND 'true hunter2' END")
    assert "COMMAND 'true ****'" in words(page_of(server, f"/runs/{run.id}?step=one"))


def test_only_an_admin_sees_the_failed_line_of_submitted_text(server, tokens):
    run = server.client.run(text="-* hunter2\nEX nowhere")
    assert ["hunter2" in page_of(server, f"/runs/{run.id}", tokens[role]) for role in tokens] == [False, False, True]


def test_names_and_values_stay_text(server):
    odd = '<x y="z">'
    server.write(
        {
            f"{odd}.fex": f"-* {odd}\n-DEFAULT &A = '{odd}'\n-SET &&B = '{odd}';\nFILEDEF F DISK '{odd}'\n"
            "TABLE FILE rows\nPRINT *\nON TABLE PCHOLD AS out FORMAT CSV\nEND\n"
            f"PROCESS FLOW '{odd}' SCHEDULE '0 0 1 1 *'\n  STEP one '{odd}' FAIL '{odd}' NOTE '{odd}'\nEND\n",
            "rows.csv": 'A\n"<x y=""z"">"\n',
        }
    )
    run = server.client.run(odd, agent="odd")
    paths = ["/", "/procedures", f"/procedures/{quote(odd)}", "/schedules", "/agents/odd", f"/runs?agent={quote(odd)}"]
    paths += ["/runs", "/map", f"/map/{quote(odd)}", f"/grids/{quote(odd)}"]
    for path in [*paths, f"/runs/{run.id}?step=one&text={quote(odd)}", f"/runs/{run.id}/results/out"]:
        markup = page_of(server, path)
        assert ("<x " in markup, "&lt;x y=" in markup) == (False, True), path
    assert "<x " not in server.http("GET", f"/procedures/no{quote(odd)}").body.decode()
    server.client.drop_agent("odd")


def test_the_form_passes_what_is_filled_in_and_keeps_it_after_a_refusal(server, tokens):
    server.write({"job.fex": "-DEFAULT &A = 'usual'\n-PROMPT &B.(S,M).Size?.\n-TYPE &A &B &&C", "p.prf": "-SET &&C=1;"})
    assert "Choose… SM Size?" in words(page_of(server, "/procedures/job"))
    started = post(
        server,
        "/procedures/job",
        {"A": "", ".at": "2021-03-07", ".others": "B = M\r\n", ".profile": "p"},
        token=server.token,
    )
    run = server.client.get(int(started.headers["Location"].split("/")[2]), wait=True)
    assert (run.output, str(run.day)) == (["usual M 1"], "2021-03-07")
    for form, cause in [
        ({"&&C": "2"}, "set a global"),
        ({".others": "A=2"}, "twice"),
        ({".agent": "x"}, "use a"),
    ]:
        refused = post(server, "/procedures/job", {"A": "kept"} | form, token=tokens["operator"]).body.decode()
        assert (cause in refused, 'value="kept"' in refused) == (True, True)


def test_runs_are_filtered_and_paged(server):
    server.write({"many.fex": "PROCESS FLOW STEP s RUN leafed FOR EACH NUMBER FROM 1 TO 52 END", "leafed.fex": ""})
    server.client.run("many")
    first = page_of(server, "/runs?procedure=leafed&all=1&status=succeeded&agent=")
    assert [markup.count('id="run-') for markup in (first, page_of(server, link(first, "Older")))] == [50, 2]
    assert "No run matches" in page_of(server, server.http("GET", "/?procedure=leafed").headers["Location"])
    assert "#" in words(page_of(server, "/procedures/many")).partition("Latest")[2]


def test_a_long_log_is_paged_and_a_live_page_gets_only_what_is_new(server):
    run = server.client.run(text=f"-REPEAT many FOR &N FROM 1 TO {run_pages.LINES + 20}\n-TYPE n&N\n-many")

    def numbers(markup):
        return list(map(int, re.findall(r">n(\d+)<", markup)))

    end = page_of(server, f"/runs/{run.id}")
    start = page_of(server, link(end, "Earlier lines"))
    assert numbers(start) + numbers(end) == list(range(1, run_pages.LINES + 21))
    assert numbers(page_of(server, link(start, "Later lines"))) == numbers(end)
    assert numbers(page_of(server, link(end, "Go to the start")))[0] == 1
    seen = re.findall(r'id="line-(\d+)"', end)[-3]
    assert numbers(page_of(server, f"/runs/{run.id}?seen={seen}")) == numbers(end)[-2:]
    assert "too fast" in page_of(server, f"/runs/{run.id}?seen=1")


def test_a_schedule_is_paused_and_a_resume_passes_over_a_step(server, tokens):
    server.write({"app/job.fex": "PROCESS FLOW SCHEDULE '0 0 1 1 *' ZONE 'UTC' STEP one FAIL 'no' END"})
    assert "active" in (shown := words(page_of(server, "/schedules"))) and re.search(
        r"01 Jan 2\d{3} 00:00:00 UTC", shown
    )
    for deed, state in [("pause", "paused"), ("unpause", "active")]:
        assert post(server, f"/schedules/app/job/{deed}", token=tokens["operator"]).status == 303
        assert state in words(page_of(server, "/schedules"))
    form = {"from_steps": "", "skip_steps": "one"}
    resumed = post(server, f"/runs/{server.client.run('job').id}/resume", form, token=tokens["operator"])
    assert server.client.get(int(resumed.headers["Location"].split("/")[2]), wait=True).status == "succeeded"


def test_an_agent_shows_what_it_keeps_and_a_broken_procedure_its_fault(server):
    server.write({"rows.csv": "A\nheld\n", "broken.fex": "PROCESS FLOW\n  STEP one TYPE 'x' AFTER none\nEND"})
    keeping = "-SET &&G = 'v';\nSET EMPTYREPORT = ON\nFILEDEF F DISK f\nTABLE FILE rows\nPRINT A\nON TABLE HOLD\nEND"
    server.client.run(text=keeping, agent="shown_on_a_page")
    agent = page_of(server, link(page_of(server, "/agents?after=shown"), "shown_on_a_page"))
    assert all(each in words(agent) for each in ("&&G v", "EMPTYREPORT ON", "File F f"))
    assert "held" in page_of(server, link(agent, "<code>HOLD"))
    assert "There is no diagram: broken.fex:2" in words(page_of(server, "/procedures/broken"))
    server.client.drop_agent("shown_on_a_page")


def test_a_browser_that_loses_its_way_gets_a_page(server):
    lost = server.http("GET", "/nothing", headers={"Accept": "text/html"})
    assert (lost.status, b"no page at this address" in lost.body) == (404, True)
    assert server.http("GET", "/static/..%2Fconsole.py", token="").status == 404


_TEXTS = st.text(max_size=6) | st.sampled_from(["last", "1", "-1", "9" * 40, "a/b", "..", "\0", "²", "failed-1", "%"])
_TEXTS |= st.sampled_from(["0001-01-01", "9999-12-31", "2031-03-07T02:30", "job", "a=\\", "("])
_QUERIED = [
    "status",
    "procedure",
    "agent",
    "all",
    "before",
    "after",
    "step",
    "open",
    "offset",
    "text",
    "problems",
    "since",
    "seen",
    "name",
    *("only", "value", "until", "zone", "day", "days", "around"),
]


@settings(derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck))
@given(page=st.sampled_from([path for method, path, _ in PAGES if method == "GET"]), data=st.data())
def test_no_address_causes_a_server_error(server, page, data):
    server.write({"1.fex": ""})
    path = FIELD.sub(lambda _: quote(data.draw(st.just("1") | _TEXTS), safe=""), page)
    query = data.draw(st.dictionaries(st.sampled_from(_QUERIED), _TEXTS, max_size=3))
    assert server.http("GET", f"{path}?{urlencode(query)}{data.draw(st.sampled_from(['', '%ff']))}").status < 500


def test_a_newcomer_is_shown_the_flows_the_profiles_and_what_a_role_cannot_resume(server, tokens):
    flow = "PROCESS FLOW STEP one COMMAND 'false' OPTIONAL END"
    server.write({"app/whole.fex": flow, "app/part.fex": "-QUIT FOCUS 1", "app/night.prf": "", "edasprof.prf": ""})
    assert re.findall(r"app/(\w+) flow", words(page_of(server, "/procedures"))) == ["whole"]
    assert "Profile Default: the server's night More" in words(page_of(server, "/procedures/app/whole"))
    assert "in spite of 1 failed step," in words(page_of(server, f"/runs/{server.client.run('whole').id}"))
    runs = [server.client.run("part"), server.client.run(text="EX part")]
    assert ['id="resume"' in page_of(server, f"/runs/{run.id}", tokens["operator"]) for run in runs] == [True, False]
