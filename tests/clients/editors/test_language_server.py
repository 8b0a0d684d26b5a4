"""`agentsrv lsp`, through a real client. In a text here, `‸` marks the cursor."""

import asyncio
import random
import re
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from lsprotocol.converters import get_converter
from pygls.uris import to_fs_path

from fexlang.source import lines_of
from tests.projects import AGENTSRV, Project

pytestmark = pytest.mark.asyncio(loop_scope="module")

FILES = {
    "agentsrv.toml": '[connections]\ndw = "postgresql://etl:${UNSET_PASSWORD}@127.0.0.1:1/dw"\n',
    "procedures/site.prf": "-SET &&SITE = 'paris';\n",
    "procedures/shop/orders.mas": (
        "FILENAME=orders, SUFFIX=COMT, $\nSEGMENT=orders, $\nFIELDNAME=ID, USAGE=I5, ACTUAL=A5, $\n"
        "FIELDNAME=AMOUNT, ALIAS=AMT, USAGE=D12.2, ACTUAL=A12, $\nFIELDNAME=STATE, USAGE=A2, ACTUAL=A2, $\n"
        "DEFINE TAX/D12.2 = AMOUNT / 5; $\n"
    ),
    "procedures/shop/orders.csv": "ID,AMOUNT,STATE\n1,5,ME\n",
    "procedures/shop/states.csv": "N😀,CODE,LABEL,ID\nx,ME,Maine,1\n",
    "procedures/shop/tills.csv": 'Till ID;"Shop name";ID\n1;a;2\n',
    "procedures/shop/limits.fex": "-SET &LIMIT = 5;\n-DONE\n",
    "procedures/shop/load.fex": "-* Loads a month.\n-DEFAULT &MONTH = 1\nTABLE FILE orders\nSUM AMOUNT BY ID\nEND\n",
    "procedures/shop/report.fex": "-INCLUDE limits\nEX shop/load\n-TYPE &LIMIT load\nTABLE FILE states\nBY ID\nEND\n",
    "procedures/other/load.fex": "-SET &LIMIT = 9;\n",
    "procedures/other/caller.fex": "EX load\n",
    "procedures/shop/till.ddf": "/FIELD=(DEPT, POSITION=1, SEPARATOR=',')\n",
}
NEW = "procedures/shop/new.fex"


class Editor:
    def __init__(self, client, root):
        self.client, self.root, self.texts, self.version = client, root, {}, 0

    def uri(self, name):
        return (self.root / name).as_uri()

    def type(self, marked, name=NEW):
        """Make that the file's unsaved text, and give the cursor's place as the protocol counts it."""
        text, uri = marked.replace("‸", ""), self.uri(name)
        self.version += 1
        if name in self.texts:
            changed = types.VersionedTextDocumentIdentifier(self.version, uri)
            whole = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(changed, [whole]))
        else:
            opened = types.TextDocumentItem(uri, "fex", self.version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(opened))
        self.texts[name] = text
        *above, line = re.split("\r\n|\n", marked.partition("‸")[0])
        position = types.Position(len(above), len(line.encode("utf-16-le")) // 2)
        return {"text_document": types.TextDocumentIdentifier(uri), "position": position}

    def close_all(self):
        for name in self.texts:
            closed = types.TextDocumentIdentifier(self.uri(name))
            self.client.text_document_did_close(types.DidCloseTextDocumentParams(closed))
        self.texts.clear()

    def covered(self, name, range):
        line = lines_of(self.texts.get(name) or (self.root / name).read_text())[range.start.line]
        return line.encode("utf-16-le")[2 * range.start.character : 2 * range.end.character].decode("utf-16-le")

    def shown(self, locations):
        """Each as `file:line text`."""
        names = [str(Path(to_fs_path(each.uri)).relative_to(self.root)) for each in locations or ()]
        return sorted(
            f"{name.removeprefix('procedures/')}:{each.range.start.line + 1} {self.covered(name, each.range)}".strip()
            for name, each in zip(names, locations or (), strict=True)
        )

    async def published(self, name, is_wanted):
        async with asyncio.timeout(60):
            while True:
                found = await self.client.published.get()
                if found.uri == self.uri(name) and is_wanted(found):
                    return found.diagnostics

    async def problems(self, text, name=NEW):
        self.type(text, name)
        found = await self.published(name, lambda found: found.version == self.version)
        errors = (each for each in found if each.severity == types.DiagnosticSeverity.Error)
        return [(each.range.start.line + 1, self.covered(name, each.range), each.message) for each in errors]

    async def offers(self, marked, name=NEW):
        return (
            await self.client.text_document_completion_async(types.CompletionParams(**self.type(marked, name)))
        ).items

    async def hover(self, marked, name=NEW):
        found = await self.client.text_document_hover_async(types.HoverParams(**self.type(marked, name)))
        return found and found.contents.value

    async def definitions(self, marked, name=NEW):
        params = types.DefinitionParams(**self.type(marked, name))
        return self.shown(await self.client.text_document_definition_async(params))

    async def references(self, marked, name=NEW):
        params = types.ReferenceParams(context=types.ReferenceContext(True), **self.type(marked, name))
        return self.shown(await self.client.text_document_references_async(params))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited") / "a shöp"
    Project(folder).write(FILES)
    return folder


def new_client():
    """A client that queues what is published. `wait_for_notification` would miss the second of two in a row."""
    client = pytest_lsp.LanguageClient(converter_factory=get_converter)
    client.published = asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: client.published.put_nowait(params))
    client.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: client.messages.append(params))
    return client


@pytest_lsp.fixture(
    config=pytest_lsp.ClientServerConfig([AGENTSRV, "lsp"], new_client), scope="module", loop_scope="module"
)
async def client(lsp_client: pytest_lsp.LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(pytest_lsp.client_capabilities("visual-studio-code")))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def editor(client, root):
    editor = Editor(client, root)
    yield editor
    editor.close_all()
    assert client.messages == []  # where pygls would report an exception


async def test_problems_follow_the_unsaved_text(editor):
    [(line, word, message)] = await editor.problems("-* a\fb\r\n-SET &A = '😀😀' | UPPR('a');\r\n")
    assert (line, word) == (2, "UPPR") and "did you mean UPPER?" in message
    [(line, word, message)] = await editor.problems("TABLE FILE orders\nSUM AMONT\nEND\n")
    assert (line, word) == (2, "AMONT") and "AMOUNT" in message
    assert await editor.problems("TABLE FILE orders\nSUM AMOUNT\nEND\n") == []


async def test_synonyms_and_scripts_have_problems_too(editor):
    master = FILES["procedures/shop/orders.mas"].replace("USAGE=I5", "USAGE=Z5")
    assert [line for line, *_ in await editor.problems(master, "procedures/shop/orders.mas")] == [3]
    script = "/INFILE=orders.csv\n/SPEC=till.ddf\n/SORT\n/KEY=DEPOT\n/OUTFILE=stdout\n"
    assert [line for line, *_ in await editor.problems(script, "procedures/shop/sort.scl")] == [4]


async def test_saving_one_file_is_felt_in_another(editor, root):
    assert len(await editor.problems("EX later\n")) == 1
    Project(root).write({"procedures/later.fex": ""})
    saved = types.TextDocumentIdentifier(editor.uri("procedures/later.fex"))
    editor.client.text_document_did_save(types.DidSaveTextDocumentParams(saved))
    await editor.published(NEW, lambda found: not found.diagnostics)


async def test_unsaved_changes_to_a_master_and_an_included_file_are_felt_in_another(editor):
    master, limits = "procedures/shop/orders.mas", "procedures/shop/limits.fex"
    assert len(await editor.problems("-INCLUDE limits\nTABLE FILE orders\nSUM VAT GROSS\nEND\n")) == 2
    for name, text in {
        master: FILES[master].replace("TAX", "VAT"),
        limits: "DEFINE FILE orders\nGROSS=1;\nEND",
    }.items():
        editor.type(FILES[name], name)
        editor.type(text, name)
    await editor.published(NEW, lambda found: not found.diagnostics)


async def test_a_broken_configuration_is_reported_until_it_is_mended(editor, root):
    Project(root).write({"inner/agentsrv.toml": "[agent]\n"})
    [(_, _, message)] = await editor.problems("-TYPE a\n", "inner/a.fex")
    assert message.startswith("agentsrv.toml:1: unknown setting agent")
    Project(root).write({"inner/agentsrv.toml": "[agents]\n"})
    assert await editor.problems("-TYPE b\n", "inner/a.fex") == []


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("TAB‸", ["TABLE FILE"]),
        ("-AS‸", ["-ASSERT"]),
        ("EX rep‸", ["report"]),
        ("EX CMAS‸", ["CMASAP"]),
        ("-INCLUDE shop/li‸", ["shop/limits"]),
        ("TABLE FILE ord‸\nPRINT *\nEND", ["orders"]),
        ("TABLE FILE t IN d‸", ["dw"]),
        ("TABLE FILE orders\nSUM ‸", ["ID", "AMOUNT", "STATE", "TAX", "COMPUTE"]),
        ("DEFINE FILE orders\nNET/D12 = 1;\nEND\nTABLE FILE orders\nBY NE‸\nEND", ["NET"]),
        ("JOIN STATE IN orders TO CODE IN states\nTABLE FILE orders\nBY LA‸", ["LABEL"]),
        ("JOIN STATE IN orders TO CO‸ IN states", ["CODE"]),
        ("TABLE FILE orders\nSUM AMOUNT\nON TABLE HOLD AS kept\nEND\nTABLE FILE ke‸", ["kept"]),
        ("TABLE FILE orders\nSUM AMOUNT\nON TABLE HOLD AS kept\nEND\nTABLE FILE kept\nPRINT A‸", ["AMOUNT"]),
        ("SQL\nSELECT LA‸ FROM states;\nEND", ["LABEL"]),
        ("-INCLUDE limits\n-TYPE 😀 &LIM‸", ["&LIMIT"]),
        ("-TYPE &&SI‸", ["&&SITE"]),
        ("-GOTO LA‸\n-LATER\n", ["LATER"]),
        ("PROCESS FLOW\nSTEP a TYPE 1 AFTER se‸\nSTEP second TYPE 2\nEND", ["second"]),
        ("-SET &A = UPPE‸", ["UPPER("]),
        ("-* TAB‸", []),
    ],
)
async def test_completion(editor, marked, wanted):
    offers = await editor.offers(marked)
    assert [each.label for each in offers] == wanted
    for offer in offers:
        begun = editor.covered(NEW, offer.text_edit.range)
        assert f"{begun}‸" in marked and offer.label.upper().startswith(begun.upper())


async def test_completion_in_a_synonym_and_a_script(editor):
    master = FILES["procedures/shop/orders.mas"] + "DEFINE NET/D12 = AM‸"
    assert [each.label for each in await editor.offers(master, "procedures/shop/orders.mas")] == ["AMOUNT"]
    script = "/INFILE=orders.csv\n/SPEC=till.ddf\n/KEY=D‸"
    assert [each.label for each in await editor.offers(script, "procedures/shop/sort.scl")] == ["DEPT"]


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("-SET &A = UP‸PER('a');", "UPPER(text)"),
        ("-AS‸SERT 1 EQ 1;", "values compared"),
        ("TABLE FILE orders\nPRINT ID\nAC‸ROSS STATE", "a column for each"),
        ("PROCESS FLOW\nSTEP a RUN load RE‸TRY 2\nEND", "more times"),
        ("SET HOLDL‸IST = ALL", "PRINTONLY"),
        ("TABLE FILE orders\nSUM AMO‸UNT", "USAGE=D12.2"),
        ("TABLE FILE states\nPRINT LA‸BEL", "a column of procedures/shop/states.csv"),
        ("-TYPE &LI‸NES", "last request"),
        ("-TYPE &&SI‸TE", "-SET &&SITE = 'paris';"),
        ("EX lo‸ad", "-* Loads a month.\n-DEFAULT &MONTH = 1\n```"),
    ],
)
async def test_hover(editor, marked, wanted):
    assert wanted in await editor.hover(marked)


@pytest.mark.parametrize(
    "marked", ["-* SU‸M", "-TYPE SU‸M", "TABLE FILE t IN d‸w", "TABLE FILE orders\nWHERE A EQ 'I‸D'"]
)
async def test_nothing_is_said_of_comments_and_text_and_no_connection_is_shown(editor, marked):
    assert await editor.hover(marked) is None


HOLDING = "TABLE FILE orders\nSUM AMOUNT\nCOMPUTE HALF/D8 = AMOUNT / 2;\nON TABLE HOLD AS kept\nEND\nTABLE FILE "
AMOUNT = "shop/orders.mas:4 AMOUNT"


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("EX lo‸ad MONTH=2", "shop/load.fex:1"),
        ("EX other/‸load", "other/load.fex:1"),
        ("EX CMASAP REQ_NAME=lo‸ad, CM_ASYNC=OFF", "shop/load.fex:1"),
        ("PROCESS FLOW\nSTEP a RUN 'lo‸ad'", "shop/load.fex:1"),
        ("-INCLUDE limits‸", "shop/limits.fex:1"),
        ("TABLE FILE ‸orders", "shop/orders.mas:1"),
        ("-READFILE sta‸tes", "shop/states.csv:1"),
        ("SQL\nSELECT 1 FROM ord‸ers;\nEND", "shop/orders.mas:1"),
        ("TABLE FILE t IN d‸w", "agentsrv.toml:2 dw"),
        (HOLDING + "ke‸pt", "shop/new.fex:4 kept"),
        (HOLDING + "kept\nPRINT HA‸LF", "shop/new.fex:3 HALF"),
        (HOLDING + "kept\nPRINT AMO‸UNT", AMOUNT),
        ("TABLE FILE orders\nWHERE STATE EQ '😀😀' AND 1-AMOUNT‸/2 GT 0", AMOUNT),
        ("TABLE FILE orders\n-IF 1 GOTO A;\nSUM MAX.amo‸unt", AMOUNT),
        ("TABLE FILE orders\nPRINT AM‸T", "shop/orders.mas:4 AMT"),
        ("TABLE FILE orders\nPRINT T‸AX", "shop/orders.mas:6 TAX"),
        ("JOIN STATE IN orders TO CODE IN states\nTABLE FILE orders\nBY LA‸BEL", "shop/states.csv:1 LABEL"),
        ("JOIN STATE IN orders TO I‸D IN states", "shop/states.csv:1 ID"),
        ("TABLE FILE tills\nBY SHOP_N‸AME", "shop/tills.csv:1 Shop name"),
        ("DEFINE FILE orders\nA/I5 = 1;\nB/I5 = A;\nEND\nTABLE FILE orders\nBY ‸B", "shop/new.fex:3 B"),
        ("WORK TABLE w\nA,B/I5\n1,2\nEND\nTABLE FILE w\nBY ‸B", "shop/new.fex:2 B"),
        ("DEFINE FUNCTION twice(A/I5)\ntwice/I5 = A * 2;\nEND\n-SET &A = tw‸ice(2);", "shop/new.fex:1 twice"),
        ("FILEDEF log DISK log.txt\n-WRITE l‸og a", "shop/new.fex:1 log"),
        ("PROCESS FLOW\nSTEP a TYPE 1\nSTEP b TYPE 1\nSTEP c TYPE 2 AFTER a FAILED, ‸b\nEND", "shop/new.fex:3 b"),
        ("-IF 1 THEN GOTO :o‸ut;\n-:OUT", "shop/new.fex:2 :OUT"),
        ("-INCLUDE limits\n-REPEAT do‸ne 2 TIMES", "shop/limits.fex:2 DONE"),
        ("-INCLUDE limits\n-TYPE x&LI‸MIT", "shop/limits.fex:1 &LIMIT"),
        ("-DEFAULT &A = 1, &B = 2\n-IF &B = 1 GOTO X;\n-TYPE &‸B", "shop/new.fex:1 &B"),
        ("-TYPE &&SI‸TE", "site.prf:1 &&SITE"),
    ],
)
async def test_definitions(editor, marked, wanted):
    assert await editor.definitions(marked) == [wanted]


async def test_definitions_in_a_synonym_and_a_script(editor):
    master = FILES["procedures/shop/orders.mas"]
    assert await editor.definitions(master.replace("= AMO", "= AMO‸"), "procedures/shop/orders.mas") == [AMOUNT]
    script = "/INFILE=orders.csv\n/SPEC=till.ddf\n/KEY=DEPT\n"
    for word, wanted in {"DE": "shop/till.ddf:1 DEPT", "ti": "shop/till.ddf:1"}.items():
        assert await editor.definitions(script.replace(word, f"{word}‸"), "procedures/shop/sort.scl") == [wanted]


@pytest.mark.parametrize(
    ("marked", "wanted"),
    [
        ("EX lo‸ad", ["shop/new.fex:1 load", "shop/report.fex:2 shop/load"]),
        ("TABLE FILE or‸ders", ["shop/load.fex:3 orders", "shop/new.fex:1 orders"]),
        ("TABLE FILE orders\nBY I‸D", ["shop/load.fex:4 ID", "shop/new.fex:2 ID", "shop/orders.mas:3 ID"]),
        (
            "-SET &LI‸MIT = 1;\n-* &LIMIT\n-TYPE &&LIMIT &LIMITS &LIMIT",
            ["shop/new.fex:1 &LIMIT", "shop/new.fex:3 &LIMIT"],
        ),
        (
            "TABLE FILE orders\nBY T‸AX\nEND\nTABLE FILE &WHICH\nBY TAX\nEND",
            ["shop/new.fex:2 TAX", "shop/new.fex:5 TAX", "shop/orders.mas:6 TAX"],
        ),
        ("-GOTO A\n-‸A\n-TYPE A", ["shop/new.fex:1 A", "shop/new.fex:2 A"]),
        (
            "PROCESS FLOW\nSTEP lo‸ad RUN load\nSTEP b RUN load AFTER load\nEND",
            ["shop/new.fex:2 load", "shop/new.fex:3 load"],
        ),
    ],
)
async def test_references(editor, marked, wanted):
    assert await editor.references(marked) == wanted


async def test_references_from_an_included_file_and_to_a_whole_file(editor):
    limits = "procedures/shop/limits.fex"
    assert await editor.references("-SET &LI‸MIT = 5;", limits) == [
        "shop/limits.fex:1 &LIMIT",
        "shop/report.fex:3 &LIMIT",
    ]
    assert await editor.references("‸\n-SET &LIMIT = 5;", limits) == ["shop/report.fex:1 limits"]


async def test_every_request_has_an_answer_in_half_typed_text(editor):
    chance = random.Random(27)
    examples = sorted(Path(__file__).parents[3].glob("procedures/*/*.[fms][eac][xsl]"))
    for path in examples:
        text, name = path.read_text(), f"procedures/shop/new{path.suffix}"
        cut = chance.randrange(len(text))
        marked = (
            text[:cut] + chance.choice(["", "'", "(", "&", "😀", "\0"]) + "‸" + chance.choice(["", text[cut + 9 :]])
        )
        await editor.problems(marked, name)
        for ask in (editor.offers, editor.hover, editor.definitions, editor.references):
            await ask(marked, name)  # the client raises if the answer is an error
    assert len(examples) > 40
