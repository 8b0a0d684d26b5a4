"""Holds the pages on Dialogue Manager and the environment commands to what exists."""

import re
from pathlib import Path

from fexlang.applications import FORMS
from fexlang.settings import PRESENTATION, SETTINGS, SPELLINGS, UNSUPPORTED, check_setting
from fexlang.system_names import SYSTEM_NAMES

DOCS = Path(__file__).parents[2] / "docs"


def section(page, title):
    return (DOCS / page).read_text(encoding="utf-8").partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def test_every_setting_is_listed_with_its_default_and_values():
    text = section("commands.md", "SET")
    rows = [(quoted(names), quoted(values)) for names, values in re.findall(r"^\| (`.*?) \| (.*?) \|", text, re.M)]
    assert [names[0] for names, _ in rows] == sorted(SETTINGS)
    for (name, *_), values in rows:
        setting = SETTINGS[name]
        assert values[0] == setting.default or not setting.default, name
        for value in values:
            check_setting(name, value)
        if re.fullmatch(r"\w+(, \w+)+", setting.allowed) and name != "SQLENGINE":  # engines have a page
            assert ", ".join(values) == setting.allowed
    ignored, refused = text.partition("have no effect:")[2].split("These are refused:")
    assert set(quoted(ignored)) - SPELLINGS.keys() == PRESENTATION.keys()
    assert tuple(quoted(refused)) == UNSUPPORTED
    assert SPELLINGS.keys() <= set(quoted(text))


def test_every_app_verb_is_listed():
    assert set(re.findall(r"`APP (\w+)", section("commands.md", "Applications"))) == FORMS.keys()


def test_every_system_variable_is_listed():
    first_cells = "".join(re.findall(r"^\| (.*?) \|", section("dialogue-manager.md", "System variables"), re.M))
    assert set(quoted(first_cells)) == {*SYSTEM_NAMES, "&DATEfmt"}
