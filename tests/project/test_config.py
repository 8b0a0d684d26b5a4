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
