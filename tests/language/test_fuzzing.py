"""Any text gives a result or a located FexError, and none takes long."""

import re
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentsrv.project.files import read_text
from fexlang.applications import parse_application
from fexlang.checking.procedures import check_syntax
from fexlang.checking.synonyms import check_access, check_master
from fexlang.edamail import parse_edamail
from fexlang.engines import declared_passwords, parse_engine
from fexlang.environment import parse_call, parse_filedef, parse_parameters, parse_set
from fexlang.errors import Code, FexError, Place
from fexlang.expressions import MAXIMUM_OPERANDS, parse_expression
from fexlang.flows.reading import parse_flow
from fexlang.formats import parse_format
from fexlang.limits import MAXIMUM_FILE_SIZE, MAXIMUM_LINE_LENGTH
from fexlang.parsing import MAXIMUM_NESTING
from fexlang.procedure import Kind, Procedure
from fexlang.prompts import read_question
from fexlang.queries import parse_query
from fexlang.references import parse_template
from fexlang.requests.defines import parse_define
from fexlang.requests.joins import parse_join
from fexlang.requests.tables import parse_match, parse_table
from fexlang.stack import StackedLine, next_command
from fexlang.statements import parse_statement
from fexlang.synonyms.creating import parse_create_or_drop
from fexlang.synonyms.reading import parse_synonym
from tests.language.mutations import mutations

EXPRESSIONS = [
    "IF A.B EQ 'it''s' OR 2 AND NOT (C FROM 1 TO 2.5E3) THEN -D ** 2 ELSE IF E IS MISSING THEN LAST F "
    "ELSE &G.LENGTH || 'x'",
    "DECODE &A.&I(1 'a', 2 'b' ELSE 'c') LIKE 'a%' ESCAPE '!' OR SUBSTRING(B, 1, 2) NOT IN ('a', -1) "
    "OR C GT DT(2026-01-01)",
]
STATEMENTS = [
    "-SET &A.&I = IF &B EQ 1\n- THEN 'x' ELSE UPPER(&&C);\n-DEFAULT &A = 'x', &B = 2\n"
    "-PROMPT &C.(a,b).Which?.\n-? SET ALL &D",
    "-TOP TYPE &A|x\n-IF &A GT 1 THEN GOTO TOP ELSE GOTO &B.EVAL;\n"
    "-REPEAT L FOR &I FROM 1 TO 3 STEP 1\n-GOTO L\n-L\n-QUIT FOCUS 3",
    "-READ F NOCLOSE &A.A5. &B.3.\n-WRITE F &A,\n- more\n-READFILE x ROW 2\n-CLOSE *\n-INCLUDE app/x\n"
    "-UNIX ls 2>&1\n-RUN\n-EXIT",
]
FLOWS = [
    "PROCESS FLOW 'Load'\nSINGLE INSTANCE LOCK 'a' WAIT 2 HOURS\n"
    "SCHEDULE '30 2 * * MON-FRI' ZONE 'Europe/Paris' CATCH UP EXCEPT days\n"
    "STEP a WAIT FOR FILE '&&IN/*.csv' STABLE 1 SECOND\nSTEP b RUN app/x WITH P = 1 USING h RETURNING &&A, HOLD g\n"
    "FOR EACH GROUP OF f IN s WHERE f GT 1 PARALLEL 4 RESULTS r AFTER ANY a FAILED RETRY 2 DELAY 1 DAY\n"
    "STEP c COPY FILE a/b TO 'c' REPLACE WHEN &A EQ 1\nSTEP d MAIL TO &A SUBJECT 's' BODY 'b' ON ERROR\nEND"
]
TABLES = [
    "TABLE FILE app/x\nSUM A/D12.2 AS 'a' CNT.B WITHIN C COMPUTE D/I5 MISSING ON = A + 1; NOPRINT\n"
    "RANKED BY HIGHEST 3 C\n"
    "ACROSS E IN-GROUPS-OF 5\nON C SUBTOTAL A\nWHERE TOTAL A GT 1\nIF B EQ x OR 'y'\n"
    'IF RECORDLIMIT EQ 5\nHEADING\n"Of <C>"\n'
    "ON TABLE SET ASNAMES ON\nON TABLE ERROR LIMIT 2\n"
    "ON TABLE HOLD AS h FORMAT DFIX DELIMITER ';' HEADER YES\nMORE\nFILE y\nEND"
]
MATCHES = ["MATCH FILE a\nSUM B\nBY K\nRUN\nFILE b\nPRINT C\nBY K AS L\nAFTER MATCH HOLD AS m OLD-NOT-NEW\nEND"]
DEFINES = [
    "DEFINE FILE x ADD\nA/A5V WITH B MISSING ON NEEDS ALL TITLE 't' = EDIT(B, '99');\nC/YYMD=;\nEND",
    "DEFINE FUNCTION F(A/I5, B/A3)\nF/I5 = A * 2;\nEND",
]
JOINS = [
    "JOIN LEFT_OUTER A AND B IN x TAG t TO MULTIPLE C AND D IN y AS j\nEND",
    "JOIN FILE x AT A TO UNIQUE FILE y AT B AS j\nWHERE A GT B;\nEND",
]
CALLS = ["EX app/x A=1, 'b, c',\n&&D='e'", "EX CMASAP REQ_NAME=x, CM_ASYNC=OFF, PARMS=\"A=1, &&B='x'\""]
FILEDEFS = ['FILEDEF f DISK "a b.txt" (APPEND LRECL 80 RECFM F', "FI f CLEAR"]
SETS = ["SET ASNAMES = ON, NODATA = 'n/a',\nTESTDATE = 20260131"]
APPLICATIONS = ["APP PATH a b -\nc", "APP COPYF a f FOCEXEC b g FOCEXEC DROP", "APP FI f DISK a/b", "APP MAP a /b"]
QUERIES = ["? SET ALL", "? 205", "WHENCE x MASTER", "CHECK FILE x PICTURE"]
CREATES = ["CREATE SYNONYM a/b DROP\nFOR 'x.csv' DELIMITER ';' CODEPAGE 1252\nEND"]
ENGINE_COMMANDS = [
    "ENGINE SQLPSTGR SET CONNECTION_ATTRIBUTES dw 'host:5432'/etl,'p;w';sales",
    "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES 'a b' 'sqlite:///a.db?password=p%20w'",
    "ENGINE SQLORA SET AUTOCOMMIT ON FIN",
    "SQL SQLMSS COMMIT WORK;",
]
MAILS = [
    "EX EDAMAIL to='a@b.c', subject=It's late, importance=HIGH, flags=A, message=One, two",
    "EX -LINES * EDAMAIL a@b.c, 'x, y', , , First\nsecond\nEDAMAIL*",
]
QUESTIONS = ["(<Small,S>,'M, L').Which?", "(FROM 1 TO 2.5).How many?", "I3.How many?", "YYMD", "(OR(a,b)|FORMAT=A1)"]
MASTERS = [
    "FILE=X, SUFFIX=DFIX, DATASET=&&DIR/x.txt,$\nVARIABLE NAME=DIR, DEFAULT='a',$\nSEGNAME=S, SEGTYPE=S1,$\n"
    "FIELD=A,E01,P12.2M,A12, MISSING=ON, TITLE='a,b',$\n$ remark\n"
    "DEFINE B/A3 = EDIT(A, '999'); TITLE='b',$\nFILTER F = A GT 1; $"
]
ACCESS_FILES = ["SEGNAME=S, DELIMITER=',', ENCLOSURE=\", HEADER=YES, KEY=A/B,$\nFIELD=A, TYPE=X,$"]
FORMATS = ["A10V", "D12.2MC", "I8YYMD", "MtrDYY", "HYYMDs", "YY-M|D", "HHIS", "TX50"]
OTHER_COMMANDS = [
    "TABLE FILE x\nON TABLE LOAD t IN db HISTORY KEY A, B TRACK C AS OF '20260131' VALIDATE V = C GT 0;\nEND",
    "TABLE FILE x\nON TABLE MERGE INTO FILE t MATCHING TRG.A EQ SRC.A; WHEN MATCHED AND B GT 1; UPDATE C = 1;\nEND",
    "MODIFY FILE t\nFIXFORM A/2 X1 B/C3\nGOTO M\nCASE M\nMATCH A\nON MATCH UPDATE B\nENDCASE\nDATA\n1 2\nEND",
    "SQL\nSELECT CASE WHEN a THEN 'b'\nEND\nFROM t;\nEND",
    "EX -LINES 3 EDAPUT MASTER,a,C,MEM\nx\ny",
    "WORK TABLE w\nA\n1\nEND",
]
COMMANDS = [
    *(*TABLES, *MATCHES, *DEFINES, *JOINS, *CALLS, *FILEDEFS, *SETS),
    *(*APPLICATIONS, *QUERIES, *CREATES, *ENGINE_COMMANDS, *MAILS, *OTHER_COMMANDS),
]
PROCEDURES = [*STATEMENTS, *FLOWS, *COMMANDS, f"{STATEMENTS[1]}\n{TABLES[0]}".replace("-QUIT", "-TYPE")]


def statements(text):
    for line in Procedure(text).lines:
        if line.kind in (Kind.STATEMENT, Kind.LABEL):
            try:
                parse_statement(line)
            except FexError as error:
                assert 0 <= (error.offset or 0) <= len(line.text)


def commands(text):
    lines = [StackedLine(line, Place("", number)) for number, line in enumerate(text.split("\n"), 1)]
    command, position = next_command(lines, 0)
    while command:
        assert command.places[-1].line == position
        command, position = next_command(lines, position)


def located(check):
    def checked(text):
        for problem in check(text):
            assert 1 <= problem.line <= len(re.findall("[\r\n]", text)) + 1
            assert 1 <= problem.column <= len(text) + 1

    return checked


def as_command(parse, word):
    """The stack gives a parser only text that starts with its word."""
    return lambda text: parse(text if text.split()[:1] == [word] else f"{word} {text}")


def engine_command(text):
    declared_passwords(text)
    parse_engine(text)


def mail_command(text):
    if parse_call(text).name.upper() == "EDAMAIL":
        parse_edamail(text)


PARSERS = {
    "templates": (parse_template, STATEMENTS),
    "statements": (statements, STATEMENTS),
    "expressions": (parse_expression, EXPRESSIONS),
    "stack": (commands, COMMANDS),
    "EX": (as_command(parse_call, "EX"), CALLS),
    "PARMS": (parse_parameters, ["A=1, &&B='x, y', c"]),
    "FILEDEF": (as_command(parse_filedef, "FILEDEF"), FILEDEFS[:1]),
    "SET": (as_command(parse_set, "SET"), SETS),
    "APP": (as_command(parse_application, "APP"), [each for each in APPLICATIONS if " FI " not in each]),
    "queries": (parse_query, QUERIES),
    "CREATE": (parse_create_or_drop, CREATES),
    "ENGINE": (engine_command, ENGINE_COMMANDS),
    "EDAMAIL": (as_command(mail_command, "EX"), MAILS),
    "prompts": (lambda text: [read_question(text).accepted(reply) for reply in ("", "2", text)], QUESTIONS),
    "flows": (parse_flow, FLOWS),
    "TABLE": (parse_table, TABLES),
    "MATCH": (parse_match, MATCHES),
    "DEFINE": (parse_define, DEFINES),
    "JOIN": (parse_join, JOINS),
    "formats": (parse_format, FORMATS),
    "synonyms": (parse_synonym, MASTERS),
    "check procedures": (located(lambda text: check_syntax(text, "")), PROCEDURES),
    "check masters": (located(lambda text: check_master(text, "").problems), MASTERS),
    "check access": (located(lambda text: check_access(text, "").problems), ACCESS_FILES),
}


@pytest.mark.parametrize("name", PARSERS)
def test_the_samples_are_valid(name):
    parse, samples = PARSERS[name]
    for sample in samples:
        parse(sample)


@pytest.mark.parametrize("name", PARSERS)
@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_any_text_gives_a_result_or_an_error_inside_it(name, data):
    parse, samples = PARSERS[name]
    for text in (data.draw(mutations(samples)), data.draw(st.text(max_size=30))):
        try:
            parse(text)
        except FexError as error:
            assert error.message
            assert 0 <= (error.offset or 0) <= len(text) + len("FILEDEF ")


# Each takes minutes or for ever if some step is quadratic or exponential, and a moment otherwise.
AWKWARD = """
from fexlang.checking.procedures import check_syntax
from fexlang.checking.synonyms import check_master
N = 99_000
for text in [
    " " * N + "x", "\\r" * 3 * N + "x", "JOIN" + " " * N + "x", "JOIN" + " TO" * (N // 3),
    "SQL\\n" + "CASE CASE END\\n" * 20_000,
    "-SET &A = " + "DECODE (" * 45 + "1 +;",
    "-SET &A = " + "IF 1 THEN 2 ELSE IF (" * 45 + "1 +;",
    "-SET &A = " + "IF 1 THEN " * 5000,
    "-SET &A = '&A.EVAL&A.EVAL';\\n" * 100,
    "-TYPE " + "&A.(" * (N // 4),
    "ENGINE SQLORA SET CONNECTION_ATTRIBUTES a" + " b/" + " " * N + "c d e",
    "ENGINE SQLORA SET CONNECTION_ATTRIBUTES a " + "://a:" * (N // 5),
    "ENGINE SQLORA SET AUTOCOMMIT a" + " " * N + "b",
    "EX EDAMAIL a=" + " " * N + "b", "EX EDAMAIL " + "a='b'," * (N // 6),
    "TABLE FILE X\\n" + "-IF 1 GOTO L;\\nBY A\\n-L\\n" * 2000,
]:
    check_syntax(text, "")
for text in ["FIELD=A," + " " * N + "x", "FIELD=A,TITLE=" + "(" * 40 + "a" * N, "a" * N, "JOIN_WHERE=" + "'a' " * 50]:
    check_master(text, "")
"""


def test_no_awkward_text_takes_for_ever():
    assert subprocess.run([sys.executable, "-c", AWKWARD], timeout=120).returncode == 0


@pytest.mark.parametrize(
    ("text", "too_much"),
    [
        (
            "-SET &A = " + "(" * MAXIMUM_NESTING + "1" + ")" * MAXIMUM_NESTING,
            "-SET &A = " + "(" * (MAXIMUM_NESTING + 1),
        ),
        ("-SET &A = 1" + "+1" * (MAXIMUM_OPERANDS - 1), "-SET &A = 1" + "+1" * MAXIMUM_OPERANDS),
        ("-TYPE".ljust(MAXIMUM_LINE_LENGTH) + "\r\n", "-TYPE".ljust(MAXIMUM_LINE_LENGTH + 1)),
        ("-TYPE a line\n" * 14_000, "\n" * (MAXIMUM_FILE_SIZE + 1)),
    ],
    ids=["nesting", "operands", "line", "file"],
)
def test_a_limit_is_refused_only_past_it(text, too_much):
    assert check_syntax(text, "") == []
    assert [problem.code for problem in check_syntax(too_much, "")] == [Code.LIMIT_EXCEEDED]


def test_a_run_refuses_a_long_line_with_its_number(tmp_path):
    (tmp_path / "long.fex").write_text("\n" + "x" * (MAXIMUM_LINE_LENGTH + 1))
    with pytest.raises(FexError) as raised:
        read_text(str(tmp_path / "long.fex"), "long.fex")
    assert (raised.value.code, raised.value.places) == (Code.LIMIT_EXCEEDED, [Place("long.fex", 2)])


def test_submitted_text_has_the_same_limit(project):
    done = project.command("run", "-", input="-TYPE".ljust(MAXIMUM_LINE_LENGTH + 1, " "))
    assert (done.returncode, "a line may be 100,000 characters" in done.stderr) == (1, True)
