"""One line on each keyword and system variable, for an editor's hover and the console's help."""

from fexlang.procedure import Kind

_STATEMENTS = """
-SET &NAME = expression; | Gives a variable a value.
-DEFAULT &NAME = value | Gives a variable a value, unless it has one already. That makes it an optional parameter.
-DEFAULTS &NAME = value | The same as -DEFAULT.
-DEFAULTH &NAME = value | The same as -DEFAULT, for a variable that is never asked for.
-PROMPT &NAME | Asks for a variable's value at the console.
-TYPE text | Writes a line to the output.
-IF condition GOTO label; | Jumps if the condition holds.
-GOTO label | Goes on at that label.
-ASSERT condition, 'text'; | Fails with that text and the values compared, unless the condition holds.
-REPEAT label ... | Repeats the lines up to the label: n TIMES, WHILE a condition holds, or FOR a counter.
-INCLUDE name | Reads another file's lines as if they stood here.
-RUN | Runs the commands that have been stacked so far.
-EXIT | Runs the stacked commands, and ends the procedure.
-QUIT [FOCUS n] | Drops the stacked commands, and ends the procedure and all its callers.
-READ name &A.A10. ... | Reads the next record of a FILEDEF into variables. &IORETURN is not 0 at the end.
-READFILE name | Reads the next row of a source into variables that are named after its fields.
-WRITE name text | Adds a record to the file of a FILEDEF.
-CLOSE name | Closes a file that is being read or written.
-UNIX line | Runs a shell line now. Its exit status is &EXITRC.
-SYSTEM line | The same as -UNIX.
"""

_EXPRESSIONS = """
EQ | Equals. `a EQ x OR y` holds for either value.
NE | Does not equal. `a NE x OR y` holds if it is neither.
LT | Is less than.
LE | Is less than or equal to.
GT | Is greater than.
GE | Is greater than or equal to.
CONTAINS 'text' | Has that text in it.
OMITS 'text' | Does not have that text in it.
LIKE 'A_%' | Fits the pattern, in which _ is any character and % any text.
MISSING | The absence of a value, which is neither zero nor blank.
DECODE value (code result ... ELSE other) | Translates a value by a list of pairs.
"""

_COMMANDS = """
TABLE FILE name ... END | A request: reads a source, and reports, holds or loads its rows.
DEFINE FILE name ... END | Adds fields that are worked out for each record, for later requests.
MATCH FILE name ... END | Merges two sources by their sort fields into a HOLD file.
MODIFY FILE name ... END | Changes a table or a file by transactions.
FILTER FILE name ... END | Declares named tests that SET FILTER applies to later requests.
JOIN a IN one TO b IN other | Lets later requests on the first source use the fields of the second.
WORK TABLE name ... END | Makes a HOLD file of the titles and rows that follow. In a test it stands in for a source.
CREATE SYNONYM name FOR ... | Describes a file or a table, so that requests can read it by that name.
FILEDEF name DISK path | Ties a name to a file.
EX name A=1, ... | Runs a procedure in this agent.
CMASAP REQ_NAME=name, ... | Runs a procedure in a new agent.
SQL ... END | Runs SQL over synonyms or, with IN and a connection, in a database.
ENGINE | Declares a connection, or changes its settings.
APP | Manages applications, their files, and the path on which names are looked for.
SET name = value | Changes a setting of this agent.
PRINT fields | One line for each record.
LIST fields | One numbered line for each record.
SUM fields | One line for each group of the BY fields, with its sums.
COUNT fields | One line for each group, with the number of values that are not missing.
BY field | Sorts and groups the lines.
ACROSS field | Makes a column for each of its values.
WHERE condition | Selects records. WHERE TOTAL selects the lines, after summing.
COMPUTE name/format = expression; | Adds a column that is worked out for each line, after summing.
HIGHEST [n] | Sorts downwards, and keeps the first n values.
LOWEST [n] | Sorts upwards, and keeps the first n values.
NOPRINT | Leaves the column out of the report.
RANKED BY field | Numbers the values of a sort field.
SUBTOTAL | Adds a line of sums under each group.
MORE FILE name | Adds the records of another source.
HOLD [AS name] [FORMAT f] [DATASET path] | Writes the rows to a file that later commands can read by name.
PCHOLD [AS name] [FORMAT f] | Makes the rows a result of the run.
SAVE [AS name] [FORMAT f] | Writes the rows to a file, with no synonym.
DATASET path | The file to write.
EXPECT [NO] ROWS ['text'] | Fails the request if it has no rows or, with NO, if it has any.
REJECTS name | Keeps the bad rows in a HOLD file of that name.
ERROR LIMIT n | Allows n bad rows. More fail the request.
LOAD target [IN connection] mode | Writes the rows into a table or a lasting file.
APPEND | Adds the rows to those that are there.
REPLACE [WHERE (condition)] | Deletes all rows, or that slice, and then adds the new ones.
MERGE KEY fields | Updates each stored row that has the key, and inserts the others.
HISTORY KEY fields | Keeps each version of a row, with the time during which it was valid.
SINCE field [LOOKBACK duration] | Reads only the rows that have changed since the last load.
VALIDATE name = condition; | Makes a row that fails the condition a bad row.
ALLOW EMPTY | Lets a load with no rows empty its target.
"""

_FLOWS = """
PROCESS FLOW ... END | Steps that run side by side, except where AFTER orders them.
STEP name action | One unit of a flow. A resume passes over those that have succeeded.
RUN name | Runs a procedure in a new agent, and waits for it.
EX name | Runs a procedure in this agent.
STORED PROCEDURE | Runs the procedure in this agent, and not in a new one.
PYTHON 'module:function' | Calls a Python function as a child run. WITH and USING give its arguments.
COMMAND 'shell line' | Runs it in the project folder. Its output is &&<STEP>_OUTPUT.
PYTHON 'module:function' | Calls a Python function in a child run.
NOTIFY value | Sends that text to the alerts' URLs.
POST 'location:path' | Sends a JSON object to a web service. Its answer is &&<STEP>_OUTPUT.
MAIL TO value SUBJECT value BODY value | Sends a mail.
WAIT | Waits for a duration, FOR FILE, or FOR EVENT.
RAISE EVENT 'name' | Stores an event for flows that wait for it.
STOP [value] | Ends the flow, and cancels the steps that are still running.
FAIL value | Ends the flow as a failure, with that message or return code.
AFTER a, b | Starts the step when all of those have succeeded.
WITH name = value, ... | Passes parameters.
WHEN condition | Is tested once, when the step would start. If it is false, the step is skipped.
EACH ... | Repeats the step for each row, group, file, number, day, month or item.
WHERE condition | Takes only the rows, values or events that meet it.
PARALLEL [n] | Works on up to n rows at once.
KEEP GOING | Starts further rows after one has failed. The step still fails.
RETRY n [DELAY duration] | Tries n more times after a failure.
TIMEOUT duration | Fails each try of a step that takes longer or, in the header, the whole run.
OPTIONAL | Its failure does not fail the flow.
ERROR | A step ON ERROR runs when the flow has failed and nothing else is left.
USING hold, ... | Lends HOLD files to the child.
RETURNING &&A, HOLD name | Brings globals and HOLD files back when the child succeeds.
RESULTS name | Makes a HOLD file with a row on how each of the step's runs ended.
SINGLE INSTANCE | Refuses the run while another of the same procedure is queued or running.
LOCK 'name' [WAIT duration] | Refuses the run while any procedure holds that lock.
SCHEDULE | Says when a server starts the procedure: by the clock, or AFTER others have succeeded.
NOTE 'text' | A remark for readers.
"""

_VARIABLES = """
&LINES | The lines of the last request.
&RECORDS | The records that the last request selected.
&TRANS | The rows that the last load was offered.
&INPUT | The rows that the last load inserted.
&CHNGD | The rows that the last load updated.
&DELTD | The rows that the last load deleted.
&REJECTS | The bad and rejected rows of the last request or load.
&RETCODE | The return code of the last command.
&FOCERRNUM | The error number of the last command, or 0.
&EXITRC | The exit status of the last shell line.
&IORETURN | 0 if the last -READ or -READFILE has read a record.
&RUN_ID | The number of this run.
&RUN_TIME | The time that this run is for.
&RUN_DAY | The day of &RUN_TIME, as yyyymmdd.
&YYMD | Today, as yyyymmdd.
&TOD | The time of day.
&FOCFEXNAME | The name of this procedure.
&APPROOT | The folder of the applications.
&&CM__RETURN | The run fails if this is not 0 at its end. An error sets it.
"""


def _entries(table: str) -> dict[str, tuple[str, str]]:
    rows = (line.partition(" | ") for line in table.strip().splitlines())
    return {form.split()[0]: (form, meaning) for form, _, meaning in rows}


_ANYWHERE = _entries(_STATEMENTS) | _entries(_EXPRESSIONS) | _entries(_VARIABLES)
MEANINGS = {
    Kind.TEXT: _ANYWHERE | _entries(_COMMANDS),
    Kind.FLOW: _ANYWHERE | _entries(_FLOWS),
    Kind.STATEMENT: _ANYWHERE,
}
"""For each kind of line, by a word in capitals: how it is written, and what it means."""
