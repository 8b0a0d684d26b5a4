"""ON ERROR steps under the timeout of a parent or of a step."""

import asyncio

import pytest

from agentsrv.flow import grace
from agentsrv.supervisor import run as supervised
from tests.clusters import flow, gate
from tests.projects import until

STUCK = flow("work WAIT 1 DAY", "alarm TYPE 'inner &ERROR_STEP &ERROR_CODE' ON ERROR")
CALLS = {
    "child": "{} RUN inner",
    "stored": "{} EX inner",
    "row": "{} RUN inner FOR EACH NUMBER FROM 1 TO 1",
    "call": "{} EX calls",
    "asynchronous call": "{} EX launches",
}
CALLERS = {
    "calls.fex": "EX CMASAP REQ_NAME=inner, CM_ASYNC=OFF\n",
    "launches.fex": "EX CMASAP REQ_NAME=inner\nEX CMWAIT\n",
}


@pytest.mark.parametrize("outer", ["RUN", "EX"])
def test_handlers_run_at_every_depth_from_the_inside_out(project, outer):
    """The kinds of call share one timeout, to keep this quick."""
    project.write({"inner.fex": STUCK} | CALLERS)
    for number, call in enumerate(CALLS.values()):
        project.write({f"kind{number}.fex": flow(call.format("a"), f"alarm TYPE kind{number} ON ERROR")})
    steps = [f"s{number} RUN kind{number}" for number in range(len(CALLS))]
    project.write({"middle.fex": flow(*steps, "own EX kind1", "alarm TYPE middle ON ERROR")})
    ran = project.run(flow(f"a {outer} middle TIMEOUT 3 SECONDS", "alarm TYPE top ON ERROR"))
    assert (ran.run.status, ran.run.return_code, ran.lines[-2:]) == ("failed", 90018, ["middle", "top"])
    assert sorted(ran.lines[:-2]) == [*["inner work 90018"] * 6, "kind0", "kind1", "kind1", "kind2", "kind3", "kind4"]


@pytest.mark.parametrize("call", ["child", "stored", "asynchronous call"])
def test_a_retry_waits_for_the_handlers_of_the_try_before(project, call):
    inner = flow(
        "work COMMAND 'echo try >> order; test -e handled || sleep 600'",
        "alarm COMMAND 'sleep 0.3; echo handled >> order; touch handled' ON ERROR",
    )
    project.write({"inner.fex": inner} | CALLERS)
    ran = project.run(flow(CALLS[call].format("a") + " TIMEOUT 1.5 SECONDS RETRY 1"))
    assert (ran.run.status, project.read("order").split()) == ("succeeded", ["try", "handled", "try"]), ran.stderr


def test_handlers_under_way_below_a_timeout_go_on(project):
    project.write(
        {
            "slow.fex": gate("late") + "-TYPE handled\n",
            "launches.fex": "EX CMASAP REQ_NAME=slow\n",
            "inner.fex": flow("bad FAIL 3", "a RUN slow ON ERROR", "b EX launches ON ERROR"),
            "clock.fex": flow("a WAIT 1 DAY", "b COMMAND 'sleep 0.3; touch late' ON ERROR"),
        }
    )
    ran = project.run(flow("a RUN inner", "b EX inner", "c RUN clock"), timeout=2)
    assert (ran.run.status, ran.lines) == ("timed_out", ["handled"] * 4), ran.stderr


@pytest.mark.parametrize("call", ["child", "stored"])
def test_a_cancel_runs_no_handler_below(project, call):
    project.write({"inner.fex": flow("work COMMAND 'touch begun; sleep 600'", "alarm TYPE alarm ON ERROR")})
    run = project.client.run(text=flow(CALLS[call].format("a") + " TIMEOUT 1 HOUR"), wait=False)
    until((project.root / "begun").exists)
    ended = project.printed(project.client.cancel(run.id))
    assert (ended.run.status, ended.lines) == ("cancelled", [])


@pytest.mark.parametrize("call", ["child", "stored"])
def test_a_cancel_ends_the_handlers_that_a_timeout_began(project, call, monkeypatch):
    monkeypatch.setattr(supervised, "CANCEL_SECONDS", 3600)  # so the agent itself must end them
    handlers = "a COMMAND 'touch begun; sleep 600' ON ERROR", "b TYPE never ON ERROR AFTER a ENDED"
    project.write({"inner.fex": flow("work WAIT 1 DAY", *handlers)})
    run = project.client.run(text=flow(CALLS[call].format("a") + " TIMEOUT 1 SECOND"), wait=False)
    until((project.root / "begun").exists)
    ended = project.printed(project.client.cancel(run.id))
    assert (ended.run.status, ended.lines) == ("cancelled", [])


def test_handlers_get_a_slot_when_all_are_taken(new_project):
    new_project.write({"agentsrv.toml": "[agents]\nmaximum = 1\n", "say.fex": "-TYPE alarm\n"})
    client = new_project.client
    late = client.run(text=flow("a WAIT 1 DAY", "b RUN say ON ERROR"), timeout=1.5, wait=False)
    client.run(text=gate("never"), wait=False)
    assert new_project.printed(client.get(late.id, wait=True)).lines == ["alarm"]


async def test_handlers_are_cancelled_when_their_time_is_up(monkeypatch):
    monkeypatch.setattr(grace, "GRACE_SECONDS", 0.01)
    quick, endless = asyncio.create_task(asyncio.sleep(0)), asyncio.create_task(asyncio.sleep(3600))
    await grace.end_within_grace([quick, endless])
    assert (quick.cancelled(), endless.cancelled()) == (False, True)
