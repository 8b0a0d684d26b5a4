"""The console's own commands, and its help."""

import textwrap
from typing import NamedTuple

from agentsrv_client.cli.layout import table
from fexlang.errors import Code, FexError, suggestion
from fexlang.meanings import MEANINGS
from fexlang.settings import SETTINGS
from fexlang.signatures.registry import FAMILIES, SIGNATURES


class Own(NamedTuple):
    arguments: str
    summary: str


COMMANDS = {
    "help": Own("[TOPIC]", "This help, or that of a topic, function or setting"),
    "procedures": Own("", "List what EX can run"),
    "synonyms": Own("", "List what TABLE FILE can read"),
    "connections": Own("", "List the database connections"),
    "tables": Own("CONNECTION", "List that connection's tables and views"),
    "agents": Own("", "List the named agents"),
    "agent": Own("[NAME]", "Switch to that agent, or back to the temporary one"),
    "quit": Own("", "Leave, as do Ctrl-D, exit and FIN"),
}

_OVERVIEW = """\
Each command runs as soon as it is complete. Variables and HOLD files last.

  EX name A=1          Run a procedure
  TABLE FILE name      Start a request, which runs at its END
  ?F name, ?FF name    List a file's fields; with their formats
  -? &, ? &&           List all variables; the global ones
  ? SET, ? FILEDEF     List what is in force; also ? HOLD, ? JOIN, ? DEFINE
{commands}

  Tab completes. Up and Ctrl-R bring back earlier commands.
  Alt-Enter runs an unfinished command. Ctrl-C cancels a run.

Topics: {topics}"""

TOPICS = {
    "requests": """\
TABLE FILE orders              A synonym, a file, or a table IN a connection
SUM AMOUNT CNT.ID              Or PRINT, for one line a record
BY STATE                       Sort and group; ACROSS makes columns
WHERE AMOUNT GT 100            EQ NE LT LE GT GE CONTAINS LIKE IN (...)
ON TABLE HOLD AS totals        Keep the result, and print nothing
END

DEFINE FILE orders             Add fields to later requests
  TAX/D10.2 = AMOUNT * 0.2;
END
JOIN STATE IN orders TO CODE IN states AS named""",
    "loads": """\
TABLE FILE orders
PRINT *
ON TABLE LOAD sales IN local MERGE KEY ID     Or APPEND, REPLACE, HISTORY
  VALIDATE POSITIVE = AMOUNT GT 0;            A row that fails it is bad
ON TABLE REJECTS bad                          Keep the bad rows
ON TABLE ERROR LIMIT 10                       More than that fail the load
END

`local` is always there. Other connections are in agentsrv.toml.""",
    "sql": """\
SQL                            Over synonyms, data files and HOLD files
SELECT state, SUM(amount) FROM orders GROUP BY state;
END

SQL IN local                   In a database; \\connections lists them
SELECT COUNT(*) FROM sales;
END""",
    "variables": """\
-SET &N = 2 * 3;               A local: this console's commands see it
-SET &&SITE = 'paris';         A global: procedures that EX runs see it too
-TYPE &N at &&SITE             Write a line
-PROMPT &SIZE.(S,M,L).Size?.   Ask for a value
-REPEAT done FOR &I FROM 1 TO 3
-TYPE &I
-done                          The loop runs once its label is typed""",
    "flows": """\
PROCESS FLOW
  STEP first  RUN extract WITH MONTH = 202601
  STEP each   RUN load FOR EACH ROW IN states PARALLEL 4 AFTER first
  STEP alarm  TYPE &ERROR_TEXT ON ERROR
END

Steps that no AFTER connects run side by side, each RUN in a new agent.""",
    "functions": "\n".join(
        textwrap.fill(f"{name.replace('_', ' '):<13}{' '.join(s.name for s in family)}", 78, subsequent_indent=" " * 13)
        for name, family in FAMILIES.items()
    )
    + "\n\nFor one of them: help NAME",
    "keys": """\
Enter            Run the command if it is complete, or else start a new line
Alt-Enter        Run it as it is
Ctrl-O           Start a new line, and run nothing
Tab              Complete; Enter takes the choice
Up, Down         Earlier commands; Right takes the grey suggestion
Ctrl-R           Search the history
Ctrl-X Ctrl-E    Edit the command in $EDITOR
Ctrl-C           Cancel the run, or discard what is typed
Ctrl-D           Leave""",
}

_ABOUT = {
    **dict.fromkeys(("TABLE", "DEFINE", "JOIN"), "requests"),
    **dict.fromkeys(("LOAD", "MERGE", "VALIDATE"), "loads"),
    **dict.fromkeys(("-SET", "-TYPE", "-PROMPT", "-REPEAT"), "variables"),
    **dict.fromkeys(("PROCESS", "FLOW", "STEP"), "flows"),
}


def help_on(topic: str) -> str:
    name = topic.upper()
    if not name:
        rows = [[f"\\{word} {own.arguments}".ljust(19), own.summary] for word, own in COMMANDS.items()]
        return _OVERVIEW.format(commands="\n".join(f"  {row}" for row in table(rows)), topics=", ".join(TOPICS))
    if text := TOPICS.get(_ABOUT.get(name, name.lower())):
        return text
    if signature := SIGNATURES.get(name):
        gives = f" gives {signature.gives}" if signature.gives else ""
        return f"{signature}\n  {signature.summary}\n  {signature.example}{gives}"
    if setting := SETTINGS.get(name):
        return f"SET {name} takes {setting.allowed}. The default is {setting.default or 'none'}."
    if entries := dict.fromkeys(each[name] for each in MEANINGS.values() if name in each):
        return "\n".join(f"{form}\n  {meaning}" for form, meaning in entries)
    hint = suggestion(topic, [*TOPICS, *SIGNATURES, *SETTINGS]) or f"; the topics are {', '.join(TOPICS)}"
    raise FexError(Code.NOT_FOUND, f"there is no help on {topic}{hint}")
