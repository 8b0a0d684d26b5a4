"""A hostile value, as a parameter and as a row's field, arrives as text wherever it lands, or is refused."""

import csv
import html
import io
import json
import os
import random
import re
import zipfile
from collections import Counter
from html.parser import HTMLParser
from urllib.parse import quote
from xml.etree import ElementTree

import pexpect
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

from agentsrv_client.cli.root import agentsrv
from fexlang.errors import Code, FexError
from fexlang.queues import QUEUE_RULE
from tests.agent.test_outside_values import FRAGMENTS
from tests.mailbox import Mailbox, body_of
from tests.projects import AGENTSRV
from tests.trials.soak import SOAK

pytestmark = pytest.mark.soak
COUNT = 60 if SOAK else 2

HOSTILE = [
    *FRAGMENTS,
    *("\\'", "'); DELETE FROM notes; --", "/*", "*/", "$$", "%s", ":name", "{0}", "{{7*7}}", "../", "/", "~", "-1"),
    *("<script>oops()</script>", '"><img src=x onerror=oops()>', "]]>", "&lt;", "[oops](x)", "![oops](x)", "```"),
    *("=1+1", "@SUM(A1)", "{=1+1}", "mailto:a@example.com", "<r>x</r>", "\r\nBcc: oops@example.com", "\r\n.\r\n"),
    *("=?utf-8?q?a=0ABcc:_oops?=", "\x1b]0;oops\x07", "\x1b[2J", "\x9b2J", "\x08", "\u2028", "\u202e", "\x85", "😀"),
]


def values(seed, *, without=""):
    """The first holds every fragment. Blanks at the end mean nothing in the language, so none ends in one."""
    chance, fragments = random.Random(seed), [each for each in HOSTILE if not set(each) & set(without)]
    drawn = [fragments, *(chance.choices(fragments, k=chance.randint(1, 5)) for _ in range(COUNT - 1))]
    print(f"\n{seed}: {len(drawn)} values")
    return ["".join(parts) + "z" * parts[-1].isspace() for parts in drawn]


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(rows)
    return text.getvalue()


def both_ways(project, procedure, value):
    """Runs the procedure with `&P` from a client, and then from a row."""
    project.write({"job.fex": procedure, "rows.csv": as_csv(["P", "N"], [value, 1])})
    project.write(
        {"rows.mas": "FILENAME=rows, SUFFIX=DFIX, DATASET=rows.csv, $\nFIELD=P,,A2000V,A2000V,$\nFIELD=N,,I1,A1,$"}
    )
    project.write({"rows.acx": "SEGNAME=rows, DELIMITER=',', ENCLOSURE='\"', HEADER=YES, PRESERVESPACE=YES, $"})
    for options in ({"parameters": {"P": value}}, {"each": "rows"}):
        ran = project.printed(project.client.run("job", **options))
        assert "FOC90099" not in ran.stderr
        assert not (project.root / "oops").exists()
        yield ran


def is_refused(ran):
    return f"FOC{Code.OUTSIDE_TEXT_REFUSED.value})" in ran.stderr


def test_sql(database):
    database.sql("CREATE TABLE notes (way INTEGER, note TEXT)")
    procedure = f"""CREATE SYNONYM notes FOR notes AT db
SQL {database.engine}
INSERT INTO notes VALUES (1, '&P'), /* &P */ (2, &P.QUOTEDSTRING), -- &P
(3, '&P.EVAL');
END
SQL SELECT 4 AS WAY, '&P' AS NOTE FROM notes WHERE way = 1 AND note = '&P';
TABLE FILE SQLOUT PRINT WAY NOTE ON TABLE LOAD notes IN db APPEND
END
TABLE FILE notes PRINT COMPUTE WAY/I5 = 5; NOTE WHERE WAY EQ 1 WHERE NOTE EQ '&P'
ON TABLE SET HOLDLIST PRINTONLY ON TABLE LOAD notes IN db APPEND
END
"""
    for value in values(database.kind):
        for ran in both_ways(database.project, procedure, value):
            assert ran.run.exit_status == 0, (value, ran.stderr)
            stored = dict(database.sql("SELECT way, note FROM notes"))
            # .QUOTEDSTRING leaves alone what is one literal already.
            literal = value[1:-1].replace("''", "'") if re.fullmatch(r"'([^']|'')*'", value) else value
            assert stored == {1: value, 2: literal, 3: value, 4: value, 5: value}
            database.sql("DELETE FROM notes")


@pytest.mark.parametrize(
    "difference", ["5-&N", "5-&N.EVAL", "&JOINED", "&CALLED", "5-&TAILED", "&FIVE.EVAL&N.EVAL", "5-&P"]
)
def test_a_negative_number_starts_no_comment(sqlite, difference):
    ran = sqlite.run(
        f"""-SET &N = (0 - &P) * -1;
-SET &FIVE = '5-';
-SET &JOINED = '5-' | &N;
-SET &CALLED = CONCAT('5-', &N);
-SET &TAILED = &N | ' + 0';
SQL {{engine}}
SELECT {difference} + 100
AS n;
TABLE FILE SQLOUT PRINT * ON TABLE PCHOLD FORMAT COM
END
-RUN
-TYPE &JOINED""",
        {"P": "-3"},
    )
    assert ran.lines == ["108", "5--3"] or (difference == "&CALLED" and is_refused(ran)), ran.stderr


def test_requests_shell_lines_and_sortcl(project):
    procedure = """-UNIX printf '[%s]' &P "&P" '&P' "$(printf %s. &P)" > shell.txt
-UNIX printf '[%s]' "$(case a in a) printf %s. &P;; esac)" "`printf %s. &P`" ${UNSET:-&P} >> shell.txt
TABLE FILE rows PRINT P COMPUTE SAME/A2000V = '&P'; WHERE P EQ '&P'
ON TABLE HOLD AS picked FORMAT JSON DATASET picked.json
END
EX script.scl V=&P
"""
    script = '/INFILE=in.dat\n/FIELD=(A, POSITION=1, SIZE=1)\n/REPORT\n/OUTFILE=sorted.txt\n/HEADREC="[$V]"\n/FIELD=(A)'
    project.write({"script.scl": script, "in.dat": "x\n"})
    for value in values("commands"):
        for ran in both_ways(project, procedure, value):
            assert ran.run.exit_status == 0, (value, ran.stderr)
            shell = f"[{value}]" * 3 + f"[{value}.]" * 3 + f"[{value}]"
            assert (project.root / "shell.txt").read_bytes().decode() == shell
            assert json.loads(project.read("picked.json"))["records"] == [{"P": value, "SAME": value}]
            assert (project.root / "sorted.txt").read_bytes().decode() == f"[{value}]x\n"


@pytest.mark.parametrize(
    "procedure",
    [
        "FILEDEF OUT DISK out/in/&P\n-RUN\n-WRITE OUT x",
        "TABLE FILE rows PRINT N ON TABLE HOLD FORMAT CSV DATASET 'out/in/&P'\nEND",
        "PROCESS FLOW STEP copy COPY FILE 'rows.csv' TO 'out/in/&P' REPLACE END",
        "EX script.scl V=&P",
    ],
    ids=["FILEDEF", "DATASET", "COPY", "SortCL"],
)
def test_paths(project, procedure):
    project.write({"script.scl": "/INFILE=rows.mas\n/REPORT\n/OUTFILE=out/in/$V\n"})
    own = {"script.scl", "job.fex", "rows.csv", "rows.mas", "rows.acx", ".agentsrv", ".agentsrv-key", "out"}
    endings = Counter()
    for value in ["plain", "../up", "a/../../up", "..\\up", *values(procedure[:12])[1:]]:
        endings.update(ran.run.status for ran in both_ways(project, procedure, value))
        assert set(os.listdir(project.root)) <= own, value
        assert os.listdir(project.root / "out") == ["in"], value
    assert endings["succeeded"] >= 2


@pytest.mark.parametrize("path", [".agentsrv/token", "{root}/.agentsrv/tokens/new", "./agentsrv.toml"])
def test_a_path_from_outside_leads_to_none_of_our_own_files(project, path):
    for procedure in (
        "FILEDEF OWN DISK &P",
        "PROCESS FLOW STEP copy COPY FILE &P TO 'copy' END",
        "APP MAP own &P",
    ):
        assert is_refused(project.run(procedure, {"P": path.format(root=project.root)})), procedure


@pytest.mark.parametrize(
    ("procedure", "trusting"),
    [
        ("FILEDEF G DISK procedures/a/made.fex\nTABLE FILE rows PRINT P ON TABLE SAVE AS G\nEND", None),
        ("TABLE FILE rows PRINT P ON TABLE HOLD FORMAT ALPHA DATASET 'procedures/a/&NAME'\nEND", None),
        (
            "PROCESS FLOW STEP c COPY FILE &PATH TO 'procedures/a/' FOR EACH FILE IN 'drop/*' STABLE 0 SECONDS END",
            "&PATH",
        ),
        ("PROCESS FLOW STEP m MOVE FILE 'drop/made.fex' TO 'procedures/a/' | &NAME END", "&NAME"),
        ("APP COPYFILE a upload.txt ' ' a &NAME ' '", "&NAME"),
    ],
)
def test_data_becomes_a_procedure_only_if_the_author_trusts_it(project, procedure, trusting):
    code = "-TYPE made\n"
    project.write(
        {"procedures/a/rows.csv": f"P,N\n{code.strip()},1\n", "procedures/a/upload.txt": code, "drop/made.fex": code}
    )
    assert is_refused(project.run(f"-* &NAME\n{procedure}", {"NAME": "made.fex"}))
    assert not (project.root / "procedures/a/made.fex").exists()
    trusted = (
        procedure.replace(trusting, f"{trusting}.TRUSTED") if trusting else f"SET ROWS_AS_CODE = TRUSTED\n{procedure}"
    )
    assert project.run(f"{trusted}\nEX a/made", {"NAME": "made.fex"}).lines == ["made"]


def test_mail(new_project):
    procedure = """PROCESS FLOW STEP tell MAIL TO 'ops@example.com' SUBJECT '<&P>' BODY '<&P>' END
EX EDAMAIL to=Ops, toaddr=ops@example.com, subject=&P, message=<&P>
"""
    with Mailbox() as box:
        new_project.write({"agentsrv.toml": f'[mail]\nurl = "smtp://127.0.0.1:{box.port}"\n'})
        new_project.client.run(text=procedure.replace("&P", "plain"))
        usual = box.mails[0].keys()
        attaching = "EX EDAMAIL to=ops@example.com, subject=own, flags=A, filetype=toml, filename=&P"
        assert is_refused(new_project.run(attaching, {"P": str(new_project.root / "agentsrv.toml")}))
        for value in values("mail"):
            box.envelopes.clear()
            for ran in both_ways(new_project, procedure, value):
                assert ran.run.exit_status == 0, (value, ran.stderr)
            assert [envelope.rcpt_tos for envelope in box.envelopes] == [["ops@example.com"]] * 4
            for mail in box.mails:
                assert mail.keys() == usual, value
                assert body_of(mail).split() == f"<{value}>".split()


def test_spreadsheets(project):
    procedure = "".join(
        f"TABLE FILE rows PRINT P AS '&P' COMPUTE C/A2000V='&P'; ON TABLE HOLD FORMAT {kind} DATASET out.{kind}\nEND\n"
        for kind in ("xlsx", "csv")
    )
    for value in ["=1+1", "{=1+1}", "mailto:a@example.com", "<r>x</r>", *values("spreadsheets")]:
        for ran in both_ways(project, procedure, value):
            assert ran.run.exit_status == 0, (value, ran.stderr)
            with zipfile.ZipFile(project.root / "out.xlsx") as book:
                sheet = ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml"))
            assert sheet.findall(".//{*}f") + sheet.findall(".//{*}hyperlink") == []
            cells = ["".join(cell.itertext()) for cell in sheet.findall(".//{*}row")[1]]
            assert [re.sub("_x(00..)_", lambda code: chr(int(code[1], 16)), cell) for cell in cells] == [value] * 2
            with open(project.root / "out.csv", newline="", encoding="utf-8") as file:
                assert list(csv.reader(file))[1] == [value] * 2


class Markup(HTMLParser):
    """The kinds of element and attribute in a page."""

    def __init__(self, text):
        super().__init__()
        self.kinds = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.kinds |= {tag, *(f"{tag} {name}" for name, _ in attributes)}


def test_pages(server):
    procedure = """-SET &&KEPT = &P;
-TYPE &P
TABLE FILE rows HEADING "&P" PRINT P AS '&P' ON TABLE PCHOLD AS page FORMAT HTML
END
TABLE FILE rows PRINT P ON TABLE PCHOLD AS table FORMAT CSV
END
PROCESS FLOW STEP one TYPE &P STEP two FAIL 'no: &P' AFTER one END
"""

    def kinds(value):
        *_, ran = both_ways(server, procedure, value)
        named = server.client.run("job", {"P": value}, agent="shown")
        run = f"/runs/{named.id}"
        paths = [
            f"/runs/{ran.run.id}",
            f"{run}?step=two",
            f"{run}/results/table",
            f"{run}/frames/page",
            "/agents/shown",
        ]
        pages = [server.http("GET", path) for path in [*paths, f"/runs?agent=shown&procedure={quote(value[:200])}"]]
        assert {page.status for page in pages} == {200}
        assert all(word in html.unescape(pages[1].body.decode()) for word in re.findall("[!-~]+", value))
        return set().union(*(Markup(page.body.decode()).kinds for page in pages))

    usual = kinds("two\nlines") | {"br"}
    for value in values("pages"):
        assert kinds(value) - usual == set(), value
    server.client.drop_agent("shown")


def test_svg_and_markdown(project):
    """These show a procedure's own text."""

    def kinds(value):
        text = "'" + value.replace("'", "''").replace("&", "&|") + "'"
        flow = f"PROCESS FLOW {text} NOTE {text}\nSTEP a {text} TYPE {text} NOTE {text}\nEND"
        project.write({"job.fex": f"-* {value}\n-DEFAULT &A = {text}\n{flow}"})
        commands = (["graph", "job", "--format", "svg"], ["describe", "job"])
        svg, page = (CliRunner().invoke(agentsrv, ["--project", str(project.root), *each]) for each in commands)
        assert (svg.exit_code, page.exit_code) == (0, 0), (value, svg.output, page.output)
        ElementTree.fromstring(svg.stdout)
        return Markup(svg.stdout).kinds | Markup(MarkdownIt().enable("table").render(page.stdout)).kinds

    usual = kinds("plain words " * 30)
    for value in values("documents", without="\r\n\U00100000\U00100001"):
        assert kinds(value) - usual == set(), value


def test_the_names_of_a_listeners_files(project):
    names = {value[:80].lstrip(".") + ".csv" for value in ["a\\[1]*", *values("listener", without="/")]} - {".csv"}
    project.write({f"drop/{name}{ending}": "LOT\n1\n" for name in names for ending in ("", ".trg")})
    project.write(
        {
            "inbox.mas": "FILENAME=inbox, SUFFIX=DFIX, $\nFIELD=LOT,,I5,A5,$\nFIELD=NAME,INSTANCE,A255V,A255V,$",
            "inbox.acx": "SEGNAME=inbox, DELIMITER=',', HEADER=YES, DATA_ORIGIN=LISTENER, DIRECTORY=drop,\n"
            "EXTENSION=csv, PICKUP=TRIGGER, POLLING=1, TIMEOUT=0, DISCARD=ARCHIVE, ARCHIVE=done, $",
        }
    )
    ran = project.run("TABLE FILE inbox PRINT NAME ON TABLE HOLD FORMAT JSON DATASET got.json\nEND")
    assert ran.run.exit_status == 0, ran.stderr
    assert sorted(row["NAME"] for row in json.loads(project.read("got.json"))["records"]) == sorted(names)
    assert (os.listdir(project.root / "drop"), set(os.listdir(project.root / "done"))) == ([], names)


def test_the_names_of_queues_and_agents(project):
    project.write({"child.fex": ""})
    for value in [each for each in values("names") if not re.fullmatch(r"\s*\w[\w.-]*", each, re.ASCII)]:
        for call in ("PROCESS FLOW STEP one RUN child ON QUEUE &P END", "EX CMASAP REQ_NAME=child, QUEUE=&P"):
            assert QUEUE_RULE in project.run(call, {"P": value}).stderr, value
        for field in ("queue", "agent"):
            with pytest.raises(FexError, match="cannot name"):
                project.client.run("child", **{field: value})


def test_a_terminal_obeys_nothing_that_a_run_prints(server):
    value = "".join(values("terminal"))[:1900] + "z"
    procedure = "-SET &&KEPT = &P;\n-TYPE &P\nTABLE FILE rows PRINT P ON TABLE PCHOLD AS r FORMAT CSV\nEND\n"
    next(both_ways(server, procedure + "PROCESS FLOW STEP one FAIL '\x1b]0;oops\x07&P' END", value))
    for command in (
        ["run", "job", "--agent", "printed", f"P={value}"],
        ["runs", "-n", "1"],
        ["results", "last", "r"],
        ["agents", "show", "printed"],
    ):
        terminal = pexpect.spawn(AGENTSRV, command, cwd=server.root, env=server.environment, timeout=120)
        shown = re.sub(r"\x1b\[\d*m", "", terminal.read().decode())  # our own colours
        terminal.close()
        assert "\\x1b]0;oops\\x07" in shown, command
        assert re.findall(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown.replace("\r\n", "")) == [], command
    server.client.drop_agent("printed")
