"""Which file a submitted name means."""

import pytest

from agentsrv.protocol import Status
from agentsrv_client import Client
from fexlang.errors import FexError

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


def test_a_profile_that_cannot_change_the_path_runs_once(either):
    either.write(FILES | {"edasprof.prf": "APP HOLD a\n-UNIX echo ran >> count\n"})
    either.client.run("same")
    assert either.read("count") == "ran\n"


def test_a_broken_profile_is_named_as_the_cause(either):
    either.write(FILES | {"edasprof.prf": "-TYPE &UNSET\nAPP MAP common lib\n"})
    run = either.client.run("same")
    assert (run.status, run.error.file) == (Status.FAILED, "edasprof.prf")
    with pytest.raises(FexError, match="UNSET"):
        either.client.run("common/shared")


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
