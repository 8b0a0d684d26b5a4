import pytest


def test_a_secret_is_masked_in_children_steps_and_results(project):
    project.write({"child.fex": "-SET &ECHO = ALL;\n-TYPE got &P\n-UNIX false &P\n"})
    padding = "x" * 185
    ran = project.run(
        f"""ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'postgresql://etl:Zq8hunter22@localhost/dw'
-SET &P = 'Zq8hunter22';
WORK TABLE logins
URL
postgresql://a_rather_long_name_of:Zq8hunter22@localhost/dw
END
PROCESS FLOW
  STEP child RUN child WITH P = &P
  STEP rows  COMMAND 'false &P' FOR EACH NUMBER FROM 1 TO 1 RESULTS runs
  STEP cut   COMMAND 'false {padding} -p&P' FOR EACH ROW IN logins
  STEP alarm TYPE &&CHILD_ERROR ON ERROR
END"""
    )
    client = project.client
    runs = [client.get(run.id) for run in client.runs(parent=ran.run.id)]
    results = b"".join(client.result(ran.run.id, "RUNS")).decode()
    assert "got ****" in ran.lines
    assert "false ****" in results
    assert "Zq8" not in f"{ran}{runs}{results}"


CONFIGURATION = '[secrets]\nplain = "007 it\'s"\nfiled = { file = "dw.secret" }\nlost = { file = "lost.secret" }\n'


def test_a_configured_secret_is_used_whole_and_shown_masked(new_project):
    new_project.write({"agentsrv.toml": CONFIGURATION, "dw.secret": "Zq8first\n"})
    main = "-SET &A = SECRET('PLAIN');\n-SET &B = SECRET('filed');\n-TYPE &A and &B\n-UNIX echo &A/&B > got\n"
    assert new_project.run(main).lines == ["**** and ****"]
    assert new_project.read("got") == "007 it's/Zq8first\n"
    new_project.write({"dw.secret": "Zq8second\n"})
    assert new_project.run(main).lines == ["**** and ****"]
    assert new_project.read("got") == "007 it's/Zq8second\n"


@pytest.mark.parametrize(
    ("name", "cause"), [("filde", "no secret 'filde' under [secrets]"), ("lost", "secrets.lost: lost.secret cannot")]
)
def test_a_secret_that_cannot_be_had_is_named(new_project, name, cause):
    new_project.write({"agentsrv.toml": CONFIGURATION})
    assert cause in new_project.run(f"-SET &A = SECRET('{name}');").stderr


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ("GETENV('shop_token')", "****"),
        ("FGETENV(10, 'shop_token', 40, 'A8')", "****"),
        ("GETENV('SHOP_NAME')", "Zq8corner"),
    ],
)
def test_an_environment_variable_is_a_secret_by_its_name(new_project, monkeypatch, call, shown):
    monkeypatch.setenv("shop_token", "Zq8hunter22hunter22")
    monkeypatch.setenv("SHOP_NAME", "Zq8corner")
    assert new_project.run(f"-SET &A = {call};\n-TYPE &A").lines == [shown]


@pytest.mark.parametrize("padding", [40, 55, 72])
@pytest.mark.parametrize(
    "fault",
    [
        "-SET &N = &P + 1;",
        "SQL SQLLITE\nSELECT &P AS source;\nEND",
        "WORK TABLE rows\nN/I5\n&P\nEND\nTABLE FILE rows PRINT N\nEND",
    ],
)
def test_a_message_that_cuts_a_value_shows_no_start_of_a_secret(project, fault, padding):
    project.write({"child.fex": fault})
    ran = project.run(
        "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES own 'sqlite://'/etl,&SECRET\n"
        f"-SET &LONG = '{'x' * padding};' | &SECRET;\nPROCESS FLOW\nSTEP child RUN child WITH P = &LONG\nEND",
        {"SECRET": "Zq8vN3kTr5Lm7Wx2Bc9Hd4Jf6Gp1Ys0AZq8vN3kTr5"},
    )
    assert "xxxx" in ran.stderr
    assert "Zq8v" not in ran.stderr
