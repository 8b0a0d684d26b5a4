import pytest

from agentsrv.project.config import load_config
from fexlang.errors import FexError


def test_values_come_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SLOTS", "3")
    (tmp_path / "agentsrv.toml").write_bytes(b'\xef\xbb\xbf[agents]\r\nmaximum = "${SLOTS}"\r\n')
    assert load_config(tmp_path).agents.maximum == 3


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("[agents]\n\nmaximun = 1\n", 3, "did you mean maximum"),
        ("[mail]\n[mail]\n", 2, r"\[mail\] is there twice"),
        ("# remark\n[agent]\nmaximum = 1\n", 2, "did you mean agents"),
        ("[agents]\nmaximum = 0\n", 2, "agents.maximum"),
        ("[agents]\nmaximum = 'many'\n", 2, "agents.maximum"),
        ("[agents]\nmaximum = \n", 2, "Invalid value"),
        ("[mail]\n\nsender = '${NOT_SET_ANYWHERE}'\n", 3, "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_a_fault_has_its_line_and_cause(tmp_path, text, line, cause):
    (tmp_path / "agentsrv.toml").write_text(text)
    with pytest.raises(FexError, match=cause) as caught:
        load_config(tmp_path)
    assert str(caught.value.places[0]) == f"agentsrv.toml:{line}"


@pytest.mark.parametrize(("value", "maximum"), [(None, 5), ("", 5), ("3", 3)])
def test_a_default_stands_in_for_an_unset_or_empty_variable(tmp_path, monkeypatch, value, maximum):
    if value is not None:
        monkeypatch.setenv("SLOTS", value)
    (tmp_path / "agentsrv.toml").write_text('[agents]\nmaximum = "${SLOTS:-5}"\n[mail]\non_failure = "${NOBODY:-}"')
    config = load_config(tmp_path)
    assert (config.agents.maximum, config.mail.on_failure) == (maximum, "")


UNSET = """[server]
port = "${UNSET_PORT}"
[connections]
dw = "postgresql://etl:${UNSET_PASSWORD}@db/warehouse"
[secrets]
token = { file = "${UNSET_FOLDER}/token" }
[mail]
url = "${UNSET_MAIL}"
[cluster]
broker = "redis://broker"
[store]
url = "${UNSET_STORE}"
[names]
steps = "load_.*"
"""


def test_commands_that_only_read_procedures_need_no_variable(new_project):
    new_project.write({"agentsrv.toml": UNSET, "job.fex": "PROCESS FLOW\nSTEP first TYPE SECRET('token')\nEND\n"})
    checked = new_project.command("check")
    assert "load_.*" in checked.stdout + checked.stderr
    assert "is not set" not in checked.stderr
    assert new_project.command("describe", "job").returncode == 0
    assert "UNSET_PORT is not set" in new_project.command("run", "job").stderr


def test_the_environment_names_the_profile_unless_an_option_does(new_project, monkeypatch):
    new_project.write({f"{name}.prf": f"-SET &&WHERE = '{name}';" for name in ("night", "day")})
    new_project.write({"job.fex": "-TYPE &&WHERE"})
    monkeypatch.setenv("AGENTSRV_PROFILE", "night")
    assert new_project.command("run", "job").stdout == "night\n"
    assert new_project.command("run", "job", "--profile", "day").stdout == "day\n"
    assert new_project.run("-TYPE &&WHERE").lines == ["night"]
