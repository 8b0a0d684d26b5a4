import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsrv_client.console.editor import runs_on_enter, with_hyphen
from agentsrv_client.console.piped import entries_in
from agentsrv_client.console.splitting import split

WHOLE = [
    "-TYPE it's, open,",
    "EX load A=1,\n  B=2,\n  C=3",
    "SET ASNAMES = ON,\n NODATA = x",
    "-SET &A = IF &B EQ ';'\n- THEN 1\n-* why\n- ELSE 2;",
    "-DEFAULT &A = 1,\n- &B = 2",
    "TABLE FILE sales\nSUM AMOUNT\n\n-SET &X = 1;\nBY ENDING\nEND",
    "DEFINE FILE sales\nTAX/D8 = 1;\nEND",
    "JOIN A IN one\nTO B IN two AS j\nEND",
    "JOIN A IN one TO B IN two AS j",
    "WORK TABLE t\nA\n-1\nTHE END\nEND",
    "SQL SELECT CASE WHEN a THEN 1 END\nFROM t;\nEND",
    "PROCESS FLOW\nSTEP a TYPE 'THE END'\n-* END\n\nSTEP b TYPE 2\nEND",
    "-REPEAT outer 2 TIMES\n-REPEAT inner WHILE &A LT\n- 2;\nEX x\n-inner\n-outer",
    "-IF &A EQ 1 GOTO one\n-ELSE GOTO two;\n-one\n-TYPE 1\n-two",
    "-top\n-SET &I = &I + 1;\n-IF &I LT 3 GOTO top ELSE GOTO CONTINUE;",
    "TABLE FILE sales\nPRINT A\n-IF &X GOTO on;\nBY B\n-on\nEND",
]


@pytest.mark.parametrize("text", WHOLE)
def test_a_command_is_complete_at_its_last_line_and_no_sooner(text):
    lines = text.split("\n")
    for count in range(1, len(lines)):
        assert not runs_on_enter("\n".join(lines[:count])), lines[:count]
    assert split(text) == ([(text, 1, False)], None)


@pytest.mark.parametrize("text", WHOLE)
def test_no_prefix_loses_what_was_typed(text):
    for end in range(2, len(text)):
        entries = split(text[:end], final=True).entries
        assert entries[0].line == 1 and text.startswith(entries[0].text)


def test_pasted_commands_are_told_apart():
    whole = [text for text in WHOLE if not text.startswith("-top")]
    entries, waiting = split("\n\n-* next\n".join(whole).replace("\n", "\r\n"))
    assert [entry.text for entry in entries] == whole and waiting is None


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("TABLE FILE x", "END"),
        ("PROCESS FLOW", "END"),
        ("EX x A=1,", "the next line"),
        ("-SET &A = 1", "a semicolon"),
        ("-REPEAT done 3 TIMES", "the label -DONE"),
        ("-REPEAT done 3 TIMES\nTABLE FILE x", "END"),
        ("-again", "a jump back to -AGAIN"),
        ("-GOTO &WHERE", "its label"),
    ],
)
def test_it_says_what_it_waits_for(text, reason):
    assert split(text).waiting.reason == reason


@pytest.mark.parametrize("text", ["-REPEAT oops", "-TYP hello", "- stray", "nonsense", "", "-* only a remark"])
def test_a_faulty_line_runs_at_once_so_that_its_error_shows(text):
    assert runs_on_enter(text)


def test_an_empty_line_ends_only_what_could_run():
    assert runs_on_enter("-SET &A = 1\n") and runs_on_enter("EX x A=1,\n") and runs_on_enter("-label\n")
    assert not runs_on_enter("TABLE FILE x\n") and not runs_on_enter("-REPEAT l 2 TIMES\n-SET &A = 1\n")


def test_a_continuation_gets_its_hyphen_once():
    assert with_hyphen("-SET &A = 1 +\n2;") == with_hyphen("-SET &A = 1 +\n- 2;") == "-SET &A = 1 +\n- 2;"
    for text in ("TABLE FILE x\nPRINT A", "TABLE FILE x\n-SET &A = 1\n\nPRINT A", "-SET &A = 1;\nEX x"):
        assert with_hyphen(text) == text


def test_all_that_follows_an_exit_which_may_be_reached_goes_with_it():
    text = "-IF &A GOTO on;\n-EXIT\n-on\nEX x"
    assert [entry.text for entry in split(f"-TYPE a\n{text}").entries] == ["-TYPE a", text]
    assert [entry.stops for entry in split("EX x\n-EXIT\nEX y").entries] == [False, True, False]


LINES = [line for text in WHOLE for line in text.split("\n")]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=10))
def test_entries_are_in_order_and_share_no_line(lines):
    following = 1
    for entry in split("\n".join(lines), final=True).entries:
        own = entry.text.split("\n")
        assert entry.line >= following and own == lines[entry.line - 1 :][: len(own)]
        following = entry.line + len(own)


def test_a_pipe_gives_each_command_as_soon_as_it_is_whole():
    reading, writing = os.pipe()
    entries = entries_in(reading)
    os.write(writing, b"\xef\xbb\xbf-TYPE a\nTABLE FILE x\nPRINT \xc3")
    assert next(entries)[:2] == ("-TYPE a", 1)
    os.write(writing, b"\xa9\nEND\n\nJOIN A IN x TO B IN y\nAS j END\nTABLE FILE cut")
    assert next(entries)[:2] == ("TABLE FILE x\nPRINT é\nEND", 2)
    os.close(writing)
    assert [entry[:2] for entry in entries] == [("JOIN A IN x TO B IN y\nAS j END", 6), ("TABLE FILE cut", 8)]
    os.close(reading)
