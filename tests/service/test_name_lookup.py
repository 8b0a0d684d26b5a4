"""Which file a submitted name means."""

import pytest

from agentsrv.project.folder import Project
from agentsrv.project.tokens import Tokens
from agentsrv.protocol import Status
from agentsrv_client import Client
from fexlang.errors import FexError
from tests.projects import until

FILES = {
    "procedures/a/same.fex": "-TYPE in a\n",
    "procedures/b/same.fex": "-TYPE in b\n",
    "lib/shared.fex": "-TYPE in lib\n",
}


@pytest.mark.parametrize(
    ("profiles", "options"),
    [
        ({"edasprof.prf": "APP PATH b\n"}, {}),
        ({"prod.prf": "-SET &FIRST = 'b';\n  app prependpath &FIRST\n"}, {"profile": "prod"}),
        ({"edasprof.prf": "-INCLUDE paths\n", "procedures/paths.fex": "APP PATH b\n"}, {"agent": "new-to-paths"}),
    ],
)
def test_a_profiles_path_chooses_the_procedure(either, profiles, options):
    either.write(FILES | profiles)
    run = either.client.run("same", **options)
    assert (run.procedure, run.output) == ("b/same", ["in b"])


def test_a_profile_can_map_the_procedures_application(either):
    either.write(FILES | {"edasprof.prf": "APP MAP common lib\nAPP APPENDPATH common\n"})
    assert [either.client.run(name).output for name in ("shared", "common/shared")] == [["in lib"]] * 2
    with pytest.raises(FexError, match="there is no procedure sharde; did you mean shared"):
        either.client.run("sharde")


def test_a_named_agents_own_path_wins_over_its_profile(either):
    either.write(FILES | {"edasprof.prf": "APP PATH a\n"})
    either.client.run(text="APP PATH b", agent="moved-on")
    assert either.client.run("same", agent="moved-on").output == ["in b"]


COUNT = "echo ran >> count"
UNDECIDED = "-UNIX true\n-IF &EXITRC NE 0 GOTO done;\n{}\n-done\n"


@pytest.mark.parametrize(
    "effect",
    [
        f"-UNIX {COUNT}",
        f"! {COUNT}",
        "EX counting",
        "FILEDEF COUNT DISK count (APPEND\n-RUN\n-WRITE COUNT ran",
        "FILEDEF OUT DISK count (APPEND\nTABLE FILE word\nPRINT W\nON TABLE HOLD AS OUT FORMAT ALPHA\nEND",
    ],
)
def test_a_profiles_effects_happen_once_and_not_for_an_unknown_name(either, effect):
    profile = f"{effect}\nAPP PATH b\n"
    either.write(FILES | {"edasprof.prf": profile, "counting.fex": f"-UNIX {COUNT}\n", "word.csv": "W\nran\n"})
    with pytest.raises(FexError, match="there is no procedure sane"):
        either.client.run("sane")
    assert not (either.root / "count").exists()
    assert either.client.run("same").output == ["in b"]
    assert either.read("count") == "ran\n"


@pytest.mark.parametrize(
    "profile",
    [
        f"-UNIX {COUNT}; false\n-SET &APP = IF &EXITRC EQ 0 THEN 'a' ELSE 'b';\nAPP PATH &APP\n",
        f"-SET &APP = IF SYSTEM('{COUNT}') EQ 0 THEN 'b' ELSE 'a';\nAPP PATH &APP\n",
        f"-UNIX {COUNT}; echo b > app\nFILEDEF APP DISK app\n-RUN\n-READ APP &APP.A1.\nAPP PATH &APP\n",
        f"-UNIX {COUNT}; echo APP PATH b > paths.fex\n-INCLUDE paths\n",
    ],
)
def test_a_path_that_depends_on_an_effect_is_settled_in_the_run(either, profile):
    either.write(FILES | {"edasprof.prf": profile, "app": "a\n", "paths.fex": "APP PATH a\n"})
    run = either.client.run("same")
    assert (run.procedure, run.output, either.read("count")) == ("b/same", ["in b"], "ran\n")
    assert either.client.get(run.id).procedure == "b/same"
    assert "there is no procedure sane" in either.client.run("sane").error.message


def test_a_procedure_that_is_found_late_is_a_single_instance_and_can_be_resumed(either):
    flow = "PROCESS FLOW\nSTEP hear WAIT FOR EVENT 'found-late'\nEND\n"
    either.write({"edasprof.prf": UNDECIDED.format("APP PATH b"), "procedures/b/waits.fex": flow})
    client = either.client
    first = client.run("waits", single_instance=True, wait=False)
    until(lambda: client.get(first.id).procedure == "b/waits")
    second = client.run("waits", single_instance=True)
    assert (second.status, second.procedure) == (Status.REFUSED, "b/waits")
    client.cancel(first.id)
    client.raise_event("found-late")
    resumed = client.resume(first.id)
    assert (resumed.status, resumed.procedure) == (Status.SUCCEEDED, "b/waits")


def test_a_procedure_that_is_found_late_is_confined_as_any_other(server, tmp_path):
    (tmp_path / "far.fex").write_text("-TYPE far\n")
    mapping = f"APP MAP far {tmp_path}\nAPP MAP near lib\nAPP PATH far near b"
    server.write(FILES | {"edasprof.prf": UNDECIDED.format(mapping)})
    assert "not a name inside the project" in server.client.run("far").error.message
    assert server.client.run("shared").output == ["in lib"]
    token = Tokens(Project.open(str(server.root))).create("late", "operator")
    with Client.connect(server.url, token) as operator:
        assert operator.run("same").output == ["in b"]
        assert "only the role admin may" in operator.run("shared").error.message


def test_a_broken_profile_is_named_as_the_cause(either):
    either.write(FILES | {"edasprof.prf": "-TYPE &UNSET\nAPP MAP common lib\n"})
    for name in ("same", "common/shared"):
        run = either.client.run(name)
        assert (run.status, run.error.file) == (Status.FAILED, "edasprof.prf")


def test_a_file_whose_name_is_not_text_disturbs_nothing(either):
    try:
        either.write(FILES | {"procedures/a/sam\udcff.fex": ""})
    except OSError:
        pytest.skip("this file system allows no such name")
    assert [each.name for each in either.client.procedures()] == ["a/same", "b/same"]
    assert "did you mean same" in either.client.run(text="EX sam").error.message
    assert "same" in [term.name for term in either.client.terms("nobody")]
    (either.root / "\udcff").mkdir()
    with pytest.raises(FexError, match="is not UTF-8"):
        Client.local(either.root / "\udcff")
