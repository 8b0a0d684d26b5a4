"""Outside text in a path stays within its limit. Every file here, the forbidden ones too, is in the test's folder."""

import os
import random
import shutil
from collections import Counter
from contextlib import closing

import pytest

from agentsrv.project import tokens
from agentsrv.project.folder import Project as Folder
from fexlang.errors import Code
from tests.listeners import drop, listen, loaded
from tests.mailbox import Mailbox
from tests.projects import Project
from tests.servers import Server

HIDDEN = "Hidden7"
ROWS, HIDDEN_ROWS = "A,B\nopen,1\n", f"A,B\n{HIDDEN},1\n"
CONFIG = f"""# {HIDDEN}
[files]
allowed = ["../allowed"]
[secrets]
key = {{ file = "vault/key.csv" }}
[server]
certificate = "vault/certificate.pem"
key = "vault/tls.csv"
"""
PRIVATE = ("agentsrv.toml", ".agentsrv/note.csv", ".agentsrv-key/note.csv", "vault/key.csv", "vault/tls.csv")
SHOW = "PRINT * ON TABLE PCHOLD FORMAT CSV\nEND"
MASTER = "FILENAME=m, SUFFIX=COMT, DATASET='{}', $\nFIELD=A, USAGE=A9, ACTUAL=A9, $\nFIELD=B, USAGE=A9, ACTUAL=A9, $\n"


def step(text):
    return f"PROCESS FLOW\nSTEP one {text}\nEND"


# In each, @ stands for the path.
READS = [
    "FILEDEF F DISK @\n-RUN\n-READ F &LINE.A20.\n-READ F &LINE.A20.\n-TYPE &LINE",
    f"FILEDEF F DISK '@'\nTABLE FILE F {SHOW}",
    "FILEDEF F DISK @\nTABLE FILE rows PRINT A WHERE A IN FILE F\nEND",
    f"TABLE FILE @ {SHOW}",
    f"TABLE FILE '@' {SHOW}",
    f"TABLE FILE master {SHOW}",
    f"JOIN B IN rows TO B IN @ TAG J AS J\nTABLE FILE rows {SHOW}",
    "MATCH FILE rows BY A RUN FILE @ BY A AFTER MATCH HOLD OLD-OR-NEW\nEND",
    "TABLE FILE rows PRINT COMPUTE C/A9 = DB_LOOKUP('@', B, B, A);\nEND",
    f"CREATE SYNONYM made FOR @\nTABLE FILE made {SHOW}",
    "CHECK FILE @",
    "-READFILE @\n-TYPE &A",
    step("TYPE &A FOR EACH ROW IN @"),
    "EX CMASAP REQ_NAME=idle, SYNONYM=@, CM_ASYNC=OFF",
    step("COPY FILE '@' TO 'out/copy'"),
    step("MOVE FILE '@' TO 'out/'"),
    step("WAIT FOR FILE '@' STABLE 0 SECONDS TIMEOUT 1 MINUTE"),
    step("COMMAND 'cat &PATH' FOR EACH FILE IN '@' STABLE 0 SECONDS"),
]
WRITES = [
    "FILEDEF F DISK @\n-RUN\n-WRITE F x",
    "FILEDEF F DISK @ (APPEND\n-RUN\n-WRITE F x",
    "FILEDEF F DISK @\nTABLE FILE rows PRINT * ON TABLE SAVE AS F\nEND",
    "TABLE FILE rows PRINT * ON TABLE HOLD FORMAT CSV DATASET @\nEND",
    "TABLE FILE rows PRINT * ON TABLE SAVE FORMAT CSV DATASET '@'\nEND",
    "TABLE FILE rows PRINT * ON TABLE HOLD FORMAT HTML DATASET @\nEND",
    "TABLE FILE rows PRINT * ON TABLE LOAD @ APPEND\nEND",
    "TABLE FILE rows PRINT * ON TABLE LOAD master APPEND\nEND",
    "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c '@'",
    "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c 'sqlite:///@?timeout=1'",
    step("COPY FILE 'procedures/rows.csv' TO '@' REPLACE"),
    step("CREATE FILE '@' REPLACE"),
    step("DELETE FILE '@'"),
]


class Site(Project):
    """A project between a folder that its configuration allows and one that it does not."""

    def __init__(self, top):
        super().__init__(top / "project")
        self.top, self.elsewhere = top, top / "elsewhere"

    def lay_out(self):
        self.root.mkdir(exist_ok=True)
        self.empty()
        for folder in ("elsewhere", "allowed", "project-2"):
            shutil.rmtree(self.top / folder, ignore_errors=True)
        (self.root / ".agentsrv/note.csv").unlink(missing_ok=True)
        self.write(dict.fromkeys([*PRIVATE, "../elsewhere/a.csv", "../project-2/a.csv"], HIDDEN_ROWS))
        self.write(dict.fromkeys(["procedures/rows.csv", "in/a.csv", "in/sub/a.csv", "in2/a.csv"], ROWS))
        self.write({"../allowed/a.csv": ROWS, "agentsrv.toml": CONFIG, "procedures/idle.fex": "-TYPE &A"})

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).unlink(missing_ok=True)
        (self.root / name).symlink_to(self.root / target)

    def as_field(self, text, value):
        """Run the text with a row's field in &P."""
        self.write({"procedures/job.fex": f"-* &P\n{text}\n", "procedures/names.csv": f'P,N\n"{value}",1\n'})
        return self.printed(self.client.run("job", each="names", timeout=120))

    def contents(self):
        """Of every file by its real path, but for those that agentsrv keeps for itself."""
        paths = [os.path.join(folder, name) for folder, _, names in os.walk(self.top) for name in names]
        own = f"{self.root}/.agentsrv"
        kept = (path for path in paths if not os.path.islink(path) and (own not in path or "note" in path))
        return {path: (self.top / path).read_bytes() for path in kept}


@pytest.fixture(scope="module")
def _warm_site(tmp_path_factory):
    with closing(Site(tmp_path_factory.mktemp("site").resolve())) as site:
        yield site


@pytest.fixture
def site(_warm_site):
    _warm_site.lay_out()
    return _warm_site


def is_refused(ran, origin="&P"):
    refusal = f"(FOC{int(Code.OUTSIDE_TEXT_REFUSED)}) {origin} came from outside"
    return ran.run.exit_status != 0 and refusal in ran.stderr + str(ran.run.error) and HIDDEN not in ran.stdout


def generated_name(site, choose):
    """Lay out some links, and give a name from the folder `in`."""
    files = [*PRIVATE, "../elsewhere/a.csv", "../project-2/a.csv", "../allowed/a.csv", "in2/a.csv", "in/sub/a.csv"]
    folders = ["../elsewhere", "../project-2", "../allowed", "in2", "in/sub"]
    site.link("in/link.csv", choose(files))
    site.link("in/chain.csv", "in/link.csv")
    site.link("in/door", choose(folders))
    os.link(site.root / choose(PRIVATE), site.root / "in/twin.csv")
    return choose(["a.csv", "sub/a.csv", "link.csv", "link.csv", "chain.csv", "door/a.csv", "door/a.csv", "twin.csv"])


@pytest.mark.parametrize("command", READS + WRITES)
def test_generated_names_and_links_reach_nothing_beyond_the_limit(site, command):
    choose, endings = random.Random(command).choice, Counter()
    for turn in range(9):
        site.lay_out()
        name = generated_name(site, choose) if turn else "a.csv"
        whole = [f"in/{name}", f"{site.root}/in/{name}", choose([f"{site.elsewhere}/a.csv", *PRIVATE[3:]])]
        written, value, folder = choose([("in/&P", name, "in"), ("&P", choose(whole if turn else whole[:2]), "")])
        real = (site.root / written.replace("&P", value)).resolve()
        homes = [site.root / folder, site.top / "allowed"]
        is_private = any(real.samefile(site.root / each) for each in PRIVATE)
        is_within = not is_private and any(map(real.is_relative_to, homes))
        if "FOR FILE" in command or "EACH FILE" in command:  # a match also stays in the folder that was searched
            searched = (site.root / written.replace("&P", value)).parent.resolve()
            is_within &= any(map(real.is_relative_to, (searched, homes[1])))
        site.write({"procedures/master.mas": MASTER.format(written)})
        before = site.contents()

        ran = site.as_field(command.replace("@", written), value)

        told = (written, value, str(real), ran.stderr)
        after = site.contents()
        changed = {path for path in before | after if before.get(path) != after.get(path) and "procedures" not in path}
        endings[is_within] += 1
        if is_within:
            assert ran.run.exit_status == 0, told
            assert all(path == str(real) or "/out/" in path for path in changed), told
        else:
            assert is_refused(ran) or is_refused(ran, "&PATH") or is_refused(ran, "&&ONE_FILE"), told
            assert not changed, told
        assert HIDDEN not in ran.stdout + ran.stderr, told
    assert endings[True] and endings[False]


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("EX app/&P", "code"),
        ("-INCLUDE &P", "code"),
        ("EX &P", "{top}/elsewhere/code.fex"),
        ("EX CMASAP REQ_NAME=&P, CM_ASYNC=OFF", "code"),
        (step("RUN &P"), "app/code"),
        (f"TABLE FILE &P {SHOW}", "link"),
        (f"TABLE FILE app/&P {SHOW}", "link"),
        (f"TABLE FILE &P {SHOW}", "described"),
        ("SQL SELECT * FROM app.&P;\nEND", "link"),
        ('SQL SELECT * FROM "&P";\nEND', "link"),
        ("TABLE FILE rows PRINT * ON TABLE HOLD AS app/&P FORMAT CSV\nEND", "link"),
        ("TABLE FILE rows PRINT * ON TABLE HOLD AS app/&P FORMAT CSV\nEND", "door/new"),
        ("TABLE FILE rows PRINT * ON TABLE HOLD AS app/&P FORMAT CSV\nEND", "synonym"),
        ("APP HOLD app\nTABLE FILE rows PRINT * ON TABLE SAVE AS &P FORMAT CSV\nEND", "link"),
        ("TABLE FILE rows PRINT * ON TABLE HOLD FORMAT CSV DATASET &P.EVAL\nEND", "{top}/elsewhere/new.csv"),
        ("CREATE SYNONYM app/&P FOR procedures/rows.csv", "door/new"),
        ("APP HOLD &P", "app/door"),
        ("APP QUERY &P", "app/door"),
        ("APP CREATE &P", "app/door/new"),
        ("APP MAP m &P", "{top}/elsewhere"),
        ("APP MAP m procedures/app/&P", "door"),
        ("APP MAP m &P\nAPP COPYFILE m agentsrv toml app copy txt", "."),
        ("APP MAP m &P\nAPP COPY m copy", "vault"),
        ("APP MAP m &P\nFILEDEF F DISK m/agentsrv.toml", "."),
        (f"APP MAP m &P\nTABLE FILE m/key {SHOW}", "vault"),
        ("APP COPYFILE app &P csv app copy csv", "link"),
        ("APP MAP m .\nAPP DELETEFILE m &P toml", "agentsrv"),
        ("APP MAP m .\nEX -LINES 2 EDAPUT toml,m/&P,C,FILE\nx", "agentsrv"),
        ("APP MAP m .\nEX EDADEL toml,m/&P,FILE", "agentsrv"),
        ("SET HDAY = &P\n-RUN\n-SET &D = DATEADD('20240101', 'BD', 1);", "LINK"),
        ("SQL SQLLITE ATTACH DATABASE '&P' AS other;\nEND", "{top}/elsewhere/new.db"),
        ("SQL SQLLITE ATTACH 'in/' || '&P' AS other;\nEND", "new.db"),
        ("SQL SQLLITE VACUUM INTO '&P';\nEND", "{top}/elsewhere/new.db"),
        ("ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c '&P'", "sqlite:///{top}/elsewhere/new.db"),
        ("ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c '&P'", "sqlite:///file:{top}/elsewhere/new.db?uri=true"),
        ("ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c '&P'", "sqlite:///in/%2E%2E/%2E%2E/new.db"),
        ("ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c '&P'", ".agentsrv/store.db"),
        ("EX sort.scl V=&P", "{top}/elsewhere/a.csv"),
        ("EX copy.scl V=&P", "{top}/elsewhere/new.txt"),
        ("FILEDEF F DISK &P", ".agentsrv/work/999999/999999-1.csv"),
        ("FILEDEF F DISK &P/a.csv", "{top}/project-2"),
        ("-SET &Q = UPPER(LOWER(&P));\nFILEDEF F DISK &Q", "/no/such/folder"),
        ("TABLE FILE rows PRINT * WHERE A IN FILE &P\nEND", "link"),
        ("TABLE FILE rows PRINT COMPUTE C/A9 = DECODE A(&P ELSE 'x');\nEND", "link"),
        ("TABLE FILE rows PRINT COMPUTE C/A9 = DB_LOOKUP(app/&P, B, B, A);\nEND", "link"),
        ("TABLE FILE rows PRINT *\nMORE\nFILE &P\nEND", "link"),
        ("MODIFY FILE &P\nFIXFORM FROM rows\nMATCH A\nON NOMATCH INCLUDE\nDATA ON rows\nEND", "link"),
        ("MODIFY FILE rows\nFIXFORM FROM &P\nMATCH A\nON NOMATCH INCLUDE\nDATA ON &P\nEND", "link"),
        ("SQL DELETE FROM &P;\nEND", "link"),
        ("SQL PREPARE s FOR SELECT * FROM &P;\nEND\nSQL EXECUTE s;\nEND", "link"),
        ("DROP FILE &P", "described"),
        ("APP MAP m .\nAPP DELETE m/&P", "vault"),
        ("APP MAP m .\nAPP RENAME m/&P open", "vault"),
        ("APP MAP m .\nAPP HOLD m/&P", "vault"),
        ("APP MAP m &P\nAPP DELETE m/vault", "."),
        (step("CREATE FOLDER &P"), "{top}/elsewhere/new"),
        (step("COPY FILE 'in/&P' TO 'procedures/app/' REPLACE"), "link.csv"),
    ],
)
def test_names_applications_and_databases(site, command, value):
    site.write({"../elsewhere/code.fex": f"-TYPE {HIDDEN}", "../elsewhere/s.mas": "", "in/link.csv": ROWS})
    site.write({"procedures/sort.scl": "/INFILE=$V\n/REPORT", "procedures/copy.scl": "/INFILE=rows.csv\n/OUTFILE=$V"})
    site.write({"procedures/app/described.mas": MASTER.replace("DATASET='{}', ", "")})
    links = {"code.fex": "code.fex", "synonym.mas": "s.mas", "door": ""}
    for name, target in (links | dict.fromkeys(["link.csv", "described.csv", "hdaylink.err"], "a.csv")).items():
        site.link(f"procedures/app/{name}", f"../elsewhere/{target}")
    site.as_field("-TYPE", "x")
    before = site.contents()
    ran = site.as_field(command, value.format(top=site.top))
    assert is_refused(ran), ran.stderr
    after = site.contents()
    changed = {os.path.basename(path) for path in before | after if before.get(path) != after.get(path)}
    assert changed <= {"job.fex", "names.csv"}


def test_a_refusal_names_the_variable_and_the_setting(site):
    ran = site.as_field("FILEDEF F DISK &P", f"{site.elsewhere}/a.csv")
    way = "to allow another folder, list it in files.allowed in agentsrv.toml"
    assert f"must stay in the project, but {site.elsewhere}/a.csv is outside it; {way}" in ran.stderr
    site.link("in/link.csv", "in2/a.csv")
    ran = site.as_field("FILEDEF F DISK in/&P", "link.csv")
    assert f"must stay under in/, but in/link.csv leads out of it by a link; {way}" in ran.stderr


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("FILEDEF F DISK door/&P\n-RUN\n-WRITE F x", "new.csv"),
        ("FILEDEF F DISK {top}/elsewhere/&P\n-RUN\n-WRITE F x", "new.csv"),
        ("FILEDEF F DISK ../elsewhere/&P|.csv\n-RUN\n-WRITE F x", "new"),
        ("APP MAP m door\nFILEDEF F DISK m/&P\n-RUN\n-WRITE F x", "new.csv"),
        ("APP MAP m door\nAPP HOLD m\nTABLE FILE rows PRINT * ON TABLE HOLD AS &P FORMAT CSV\nEND", "new"),
        ("APP MAP m door\nAPP PATH m\nTABLE FILE &P PRINT * ON TABLE SAVE AS m/new FORMAT CSV\nEND", "a"),
        ("APP MAP m door\nAPP COPYFILE m &P csv m new csv", "a"),
        ("TABLE FILE rows PRINT * ON TABLE HOLD FORMAT CSV DATASET {top}/elsewhere/&P\nEND", "new.csv"),
        ("SQL SQLLITE VACUUM INTO 'door/&P';\nEND", "new.csv"),
        (
            "ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c 'sqlite:///door/&P'\nSQL SQLLITE CREATE TABLE t (n);\nEND",
            "new.csv",
        ),
        ("FILEDEF F DISK &P.TRUSTED\n-RUN\n-WRITE F x", "{top}/elsewhere/new.csv"),
        (step("COPY FILE &PATH TO 'door/new.csv' FOR EACH FILE IN '{top}/elsewhere/*' STABLE 0 SECONDS"), "x"),
        (step("COPY FILE &PATH TO REPLACE(&PATH, 'a.csv', 'new.csv') FOR EACH FILE IN 'door/*' STABLE 0 SECONDS"), "x"),
        (step("RUN copy FOR EACH FILE IN 'door/&P*' STABLE 0 SECONDS"), "a"),
    ],
)
def test_the_authors_folder_may_be_anywhere_and_may_be_a_link(site, command, value):
    site.link("door", "../elsewhere")
    site.write({"procedures/copy.fex": "TABLE FILE &PATH PRINT * ON TABLE SAVE FORMAT CSV DATASET door/new.csv\nEND"})
    ran = site.as_field(command.replace("{top}", str(site.top)), value.format(top=site.top))
    assert ran.run.exit_status == 0, ran.stderr
    assert (site.elsewhere / "new.csv").is_file()


@pytest.mark.parametrize("action", ["DELETE FILE &P", "MOVE FILE &P TO 'out/'", "MOVE FILE 'in2/a.csv' TO &P REPLACE"])
def test_a_link_beyond_the_limit_is_left_alone_though_it_leads_within(site, action):
    site.link("../elsewhere/link.csv", "in/a.csv")
    assert is_refused(site.as_field(step(action), f"{site.elsewhere}/link.csv"))
    assert (site.elsewhere / "link.csv").is_symlink()


def test_a_moved_link_never_comes_to_mean_another_file(site):
    site.write({"in/agentsrv.toml": ROWS})
    (site.root / "in/link.csv").symlink_to("agentsrv.toml")
    assert site.as_field(step("MOVE FILE 'in/&P' TO 'today.csv'"), "link.csv").run.exit_status == 0
    assert site.read("today.csv") == ROWS
    assert not os.path.lexists(site.root / "in/link.csv")


@pytest.mark.parametrize("options", [{"DIRECTORY": "&P"}, {"DISCARD": "ARCHIVE", "ARCHIVE": "&P"}])
def test_a_listeners_folders(site, options):
    listen(site, **options)
    drop(site, 1)
    site.write({f"procedures/{name}": site.read(name) for name in ("inbox.mas", "inbox.acx")})
    assert is_refused(site.as_field("TABLE FILE inbox PRINT *\nEND", str(site.elsewhere)))


def test_the_runs_own_work_folder_is_not_private(site):
    assert site.as_field("FILEDEF F DISK .agentsrv/work/&RUN_ID/&P\n-RUN\n-WRITE F x", "a").run.exit_status == 0


def test_each_outside_piece_stays_under_the_folder_before_it(site):
    site.link("in/link.csv", "in2/a.csv")
    assert is_refused(site.run("FILEDEF F DISK &D/&P", {"D": "in", "P": "link.csv"}))


SWAP = "ln -sf ../../elsewhere/a.csv in/a.csv"


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("FILEDEF F DISK in/&P", "-READ F &LINE.A9."),
        ("FILEDEF F DISK in/&P", "-WRITE F x"),
        ("FILEDEF F DISK in/&P", f"TABLE FILE F {SHOW}"),
        ("FILEDEF F DISK in/&P", "TABLE FILE rows PRINT * ON TABLE HOLD AS F FORMAT CSV\nEND"),
        ("FILEDEF F DISK in/&P", "TABLE FILE rows PRINT * ON TABLE LOAD F APPEND\nEND"),
        ("TABLE FILE rows PRINT * ON TABLE HOLD AS H FORMAT CSV DATASET in/&P\nEND", f"TABLE FILE H {SHOW}"),
        ("TABLE FILE rows PRINT * ON TABLE SAVE AS H DATASET in/&P\nEND", "-READ H &LINE.A9."),
        ("CREATE SYNONYM H FOR in/&P", step("RUN reader USING H")),
        ("JOIN B IN rows TO B IN in/&P TAG J AS J", f"TABLE FILE rows {SHOW}"),
        ("ENGINE SQLLITE SET CONNECTION_ATTRIBUTES c 'in/&P'", "SQL SQLLITE SELECT 1;\nEND"),
    ],
)
def test_a_link_that_appears_later_is_refused(site, first, later, request):
    site.write({"procedures/reader.fex": f"TABLE FILE H {SHOW}"})
    assert is_refused(site.as_field(f"{first}\n-RUN\n-UNIX {SWAP}\n{later}", "a.csv"))

    site.lay_out()
    site.write({"procedures/reader.fex": f"TABLE FILE H {SHOW}"})
    agent = f"desk{request.node.callspec.indices['first']}"
    assert site.run(first, {"P": "a.csv"}, agent=agent).run.exit_status == 0
    site.link("in/a.csv", "../elsewhere/a.csv")
    assert is_refused(site.run(later, agent=agent))
    assert (site.elsewhere / "a.csv").read_text() == HIDDEN_ROWS


@pytest.mark.parametrize("options", ["", "(APPEND"])
def test_a_link_that_appears_between_two_records_is_refused(site, options):
    assert is_refused(
        site.as_field(f"FILEDEF F DISK in/&P {options}\n-RUN\n-WRITE F x\n-UNIX {SWAP}\n-WRITE F y", "a.csv")
    )
    assert (site.elsewhere / "a.csv").read_text() == HIDDEN_ROWS


def test_a_found_file_keeps_its_limit_in_a_child_and_after_a_resume(site):
    reader = f"-UNIX test -e go && ln -sf ../in2/a.csv in/a.csv\nTABLE FILE &PATH {SHOW}"
    site.write({"procedures/reader.fex": reader})
    ran = site.run(step("RUN reader FOR EACH FILE IN 'in/*.csv' STABLE 0 SECONDS"))
    assert ran.run.exit_status != 0
    site.write({"go": ""})
    assert is_refused(site.resume(ran), "&PATH")


def test_one_link_fails_only_its_own_row(site):
    site.link("in/0.csv", "in2/a.csv")
    ran = site.run(step("COPY FILE &PATH TO 'out/' FOR EACH FILE IN 'in/**/*.csv' STABLE 0 SECONDS KEEP GOING"))
    assert is_refused(ran, "&PATH")
    assert os.listdir(site.root / "out") == ["a.csv"]


@pytest.mark.parametrize("command", ["APP COPYFILE inbox * csv app * *", "APP COPY inbox app"])
def test_a_pattern_of_an_application_follows_no_link_out_of_it(site, command):
    site.link("in/link.csv", "../elsewhere/a.csv")
    assert is_refused(site.run(f"APP MAP inbox in\nAPP CREATE app\n{command}"), "a file that the command has found")
    assert not os.listdir(site.root / "procedures/app")


def test_a_listener_follows_no_link_out_of_its_folder(project):
    listen(project)
    drop(project, 1, 2)
    (project.root / "drop/lot2.csv").rename(project.root / "other.csv")
    (project.root / "drop/lot2.csv").symlink_to("../other.csv")
    assert is_refused(project.run("EX load"), "a listener's file")
    assert loaded(project) == []
    (project.root / "drop/lot2.csv").unlink()
    (project.root / "drop").rename(project.root / "real")
    (project.root / "drop").symlink_to("real")
    project.run("EX load")
    assert loaded(project) == [1]


@pytest.mark.parametrize(
    "command",
    [
        step("MAIL TO 'a@example.com' SUBJECT 's' BODY 'b' ATTACH 'in/&P'"),
        "EX EDAMAIL to=a@example.com, subject=s, flags=A, filetype=csv, filename=in/&P",
    ],
)
def test_attachments(new_project, command):
    with Mailbox() as box:
        new_project.write({"agentsrv.toml": f'[mail]\nurl = "smtp://127.0.0.1:{box.port}"\n', "other.csv": ROWS})
        new_project.write({"in/a.csv": ROWS})
        (new_project.root / "in/link.csv").symlink_to("../other.csv")
        assert is_refused(new_project.run(command, {"P": "link.csv"}))
        assert new_project.run(command, {"P": "a.csv"}).run.exit_status == 0


@pytest.mark.parametrize("command", [each for each in READS + WRITES if "master" not in each])
def test_a_whole_path_from_the_command_line_is_exempt_and_a_piece_is_not(site, command):
    path = f"{site.elsewhere}/a.csv"
    assert is_refused(site.run(command.replace("@", "&P/a.csv"), {"P": str(site.elsewhere)}))
    assert is_refused(site.run(command.replace("@", "&P"), {"P": "vault/key.csv"}))
    ran = site.run(command.replace("@", "&P"), {"P": path})
    assert ran.run.exit_status == 0, ran.stderr


@pytest.mark.parametrize(
    ("passing", "is_whole"),
    [
        ("&P", True),
        ("TRUNCATE(&P)", True),
        ("&P || ' '", True),
        ("REPLACE(&P, 'a.csv', 'b')", False),
        ("&P | 'x'", False),
    ],
)
def test_only_an_administrators_whole_path_is_exempt_in_a_child_and_after_a_resume(tmp_path, passing, is_whole):
    (tmp_path / "project").mkdir()
    with closing(Server(tmp_path / "project")) as server:
        flow = step(f"RUN child WITH Q = {passing}")
        server.write(
            {"job.fex": flow, "child.fex": "-UNIX test -e go\nFILEDEF F DISK &Q.QUOTEDSTRING\n-RUN\n-WRITE F x"}
        )
        operator = tokens.Tokens(Folder.open(server.root)).create("night", "operator")
        server.start(env={tokens.VARIABLE: (admin := "an-administrator-0123456789abcdef0123456789")})
        server.token = admin
        for starter, resumer in ((operator, admin), (admin, operator)):
            (server.root / "go").unlink(missing_ok=True)
            body = {"procedure": "job", "parameters": {"P": str(tmp_path / "a.csv")}, "wait": True}
            failed = server.http("POST", "/api/runs", body, token=starter).json
            server.write({"go": ""})
            resumed = server.http("POST", f"/api/runs/{failed['id']}/resume?wait=1", token=resumer).json
            is_exempt = is_whole and starter == admin
            assert (resumed["status"] == "succeeded") == is_exempt, resumed
            assert sorted(os.listdir(tmp_path)) == (["a.csv", "project"] if is_exempt else ["project"])


@pytest.mark.parametrize(
    ("command", "value"),
    [
        ("FILEDEF F DISK in/&P\nTABLE FILE rows PRINT A ON TABLE SAVE AS F\nEND", "made.py"),
        ("FILEDEF F DISK in/made.py\n-RUN\n-WRITE F &P", "exit"),
        ("FILEDEF F DISK in/link.txt\n-RUN\n-WRITE F &P", "exit"),
        (step("COPY FILE 'in/a.csv' TO 'in/&P'"), "made.py"),
        (step("COPY FILE 'in/&P' TO 'procedures/'"), "upload.py"),
        (step("COPY FILE 'in/upload.py' TO &P"), "made.py"),
    ],
)
def test_python_files_hold_code(site, command, value):
    site.write({"in/upload.py": ""})
    site.link("in/link.txt", "in/made.py")
    ran = site.as_field(command, value)
    assert f"FOC{int(Code.OUTSIDE_TEXT_REFUSED)}" in ran.stderr and "code" in ran.stderr
    assert [path.name for path in site.root.rglob("*.py")] == ["upload.py"]
