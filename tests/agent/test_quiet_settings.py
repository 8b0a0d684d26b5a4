"""Settings whose whole effect is that something is not logged."""

import pytest

FILES = {"t.csv": "K\n1\n", "u.csv": "K\n1\n", "v.csv": "K\n1\n"}
TWO_JOINS = "JOIN K IN t TO ALL K IN u AS A\nJOIN K IN t TO ALL K IN v AS B\n"


@pytest.mark.parametrize(
    ("quiet", "main", "words"),
    [
        ("SET MSG = OFF", "TABLE FILE t PRINT K WHERE K EQ 2 END", "no lines"),
        ("SET WARNING = OFF", TWO_JOINS + "TABLE FILE t PRINT * END", "FOC757"),
        ("SET DEFECHO = NONE", "-SET &ECHO = ALL;\nSET ASNAMES = ON", "ASNAMES"),
    ],
)
def test_the_words_are_logged_only_without_the_setting(project, quiet, main, words):
    project.write(FILES)
    assert words in project.run(main).stderr
    ran = project.run(f"{quiet}\n-RUN\n{main}")
    assert ran.run.exit_status == 0
    assert words not in ran.stderr
