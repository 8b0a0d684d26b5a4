"""Where a stacked command ends, for those whose text is another language."""

import pytest

from fexlang.errors import Place
from fexlang.stack import StackedLine, next_command

COMMANDS = [
    "SQL\nSELECT CASE WHEN a = 1 THEN 2\nEND\nFROM t;\nTABLE FILE SQLOUT\nPRINT *\nEND",
    "SQL SQLORA\nSELECT /*+ PARALLEL(t, 4) */ 'the\nEND\n' -- it's not the END\nFROM t;\n  END",
    "SQL SQLORA DELETE FROM t; END",
    "MODIFY FILE t\nFREEFORM K\nDATA\n1,$\nEND OF PIER,$\nEND",
    "EX -LINES 3 EDAPUT DATA,x,C,MEM\nEND\n",
]


@pytest.mark.parametrize("text", COMMANDS)
def test_the_text_is_one_command_and_unchanged(text):
    lines = [StackedLine(line, Place("main.fex")) for line in f"{text}\nEND\nSET MSG = OFF".split("\n")]
    command, position = next_command(lines, 0)
    assert command.text == text
    assert next_command(lines, position)[0].text == "SET MSG = OFF"
