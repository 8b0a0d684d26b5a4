import pytest

from fexlang.errors import Code
from fexlang.prompts import read_question


@pytest.mark.parametrize(
    ("written", "text", "allowed", "refused"),
    [
        ("", "", {"any, thing": "any, thing", "": " "}, []),
        (".Your name.", "Your name", {"Ann": "Ann"}, []),
        (".A3.Code?.", "Code?", {"abc": "abc"}, ["abcd"]),
        (".I3.", "", {" -12 ": "-12"}, ["1234", "1.5", "x", ""]),
        (".D6.2.Price.", "Price", {"1.25": "1.25"}, ["1,25", "nan"]),
        (".YYMD.From.", "From", {"20240229": "20240229"}, ["20230229", ""]),
        (".(S,M, 'X, L').Size (EU).", "Size (EU)", {"m": "M", "X, L": "X, L"}, ["X", ""]),
        (".(<Paris,PAR>,<Rome,ROM>).", "", {"ROM": "ROM"}, ["Rome"]),
        (".(FROM 1 TO 12).Month.", "Month", {"12": "12"}, ["0", "13", "May"]),
    ],
)
def test_a_list_or_a_format_limits_the_reply(written, text, allowed, refused):
    question = read_question(written)
    assert question.text == text
    assert {reply: question.accepted(reply) for reply in allowed} == allowed
    assert [question.accepted(reply) for reply in refused] == [None] * len(refused)


def converse(project, text, *replies):
    client, replies, said = project.client, iter(replies), []
    run = client.run(text=text, replies="a-reply", wait=False, timeout=60)
    for line in client.log(run.id, follow=True):
        said.append(line.text)
        if line.kind == "prompt":
            client.raise_event("a-reply", {"REPLY": next(replies)})
    return client.get(run.id), said


def test_a_prompt_asks_even_with_a_value_and_until_the_reply_is_allowed(project):
    _, said = converse(project, "-SET &N = 1;\n-PROMPT &N.I2.How many?.\n-TYPE &N", "lots", "12")
    question = "How many? (a whole number of up to 2 characters)"
    assert said == [question, "That is not a whole number of up to 2 characters.", question, "12"]


def test_a_variable_without_a_value_is_asked_for_once_with_its_list(project):
    project.write({"child.fex": "-TYPE &SIZE.(S,L).\n-TYPE &SIZE again"})
    _, said = converse(project, "EX child", "x", "l")
    assert said[1:2] + said[3:] == ["That is not one of S, L.", "L", "L again"]


def test_an_empty_reply_leaves_the_variable_without_a_value(project):
    run, _ = converse(project, "-SET &NAME = 1;\n-TYPE &NAEM", "")
    assert run.error.code == Code.VARIABLE_HAS_NO_VALUE and "did you mean &NAME" in run.error.message


def test_a_reply_is_outside_text(project):
    _, said = converse(project, "-PROMPT &A\n-UNIX echo &A", "a; touch done")
    assert said[1:] == ["a; touch done"] and not (project.root / "done").exists()
    run, _ = converse(project, "-PROMPT &A\n&A", "! touch done")
    assert run.error.code == Code.OUTSIDE_TEXT_REFUSED


def test_a_stored_procedure_step_may_ask(project):
    project.write({"child.fex": "-PROMPT &A\n-TYPE &A"})
    assert converse(project, "PROCESS FLOW\nSTEP one EX child\nEND", "yes")[1] == ["&A", "yes"]


@pytest.mark.parametrize("text", ["EX CMASAP REQ_NAME=child, CM_ASYNC=OFF", "PROCESS FLOW\nSTEP one TYPE &A\nEND"])
def test_a_new_agent_and_the_values_of_a_flow_do_not_ask(project, text):
    project.write({"child.fex": "-PROMPT &A"})
    assert converse(project, text)[0].error.message.count("&A") == 1


def test_in_batch_and_on_resuming_nobody_is_asked(project):
    assert "nobody to ask" in project.run("-PROMPT &A").stderr
    run, _ = converse(project, "-TYPE &A", "")
    assert project.client.resume(run.id).error.code == Code.VARIABLE_HAS_NO_VALUE
