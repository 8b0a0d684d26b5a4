"""The language server, from a keystroke to its diagnostics, in a project of 700 procedures and in a long file."""

import asyncio
import statistics
import tempfile
import time
from itertools import count
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from tests.benchmarks.harness import AGENTSRV, Figure
from tests.projects import Project

APPLICATIONS, PROCEDURES, FIELDS = 20, 35, 30
TYPED = "WHERE F7 GT 100 AND F8 NE 0"
"""Each of its letters is one keystroke, so most of the texts have a wrong field or half a test."""


def section(name, source):
    """Sixteen lines, with a variable, a jump, a DEFINE and two requests."""
    return f"""-* Part {name}
-SET &LOW_{name} = &MONTH * 100 + 1;
-IF &LOW_{name} EQ 0 GOTO SKIP_{name};
DEFINE FILE {source} ADD
NET_{name}/D12.2 = F1 - F2 * 2;
END
TABLE FILE {source}
SUM NET_{name} F3 BY F0
WHERE F4 GE &LOW_{name}
ON TABLE HOLD AS held_{name}
END
TABLE FILE held_{name}
PRINT F0 NET_{name}
ON TABLE LOAD total_{name} IN local REPLACE
END
-SKIP_{name}
"""


def procedure(application, number, sections):
    calls = f"EX app{application}/job{application}_{number + 1} MONTH=&MONTH\n" * (number + 1 < PROCEDURES)
    parts = (section(f"{application}_{number}_{part}", f"source{application}") for part in range(sections))
    return "-DEFAULT &MONTH = 202701\n-INCLUDE common\n" + "".join(parts) + calls


def project_files():
    fields = "".join(f"FIELDNAME=F{number}, USAGE=I9, ACTUAL=A9, $\n" for number in range(FIELDS))
    files = {"agentsrv.toml": "", "procedures/common.fex": "SET ASNAMES = ON\n"}
    for each in range(APPLICATIONS):
        files[f"procedures/app{each}/source{each}.mas"] = f"FILENAME=s, SUFFIX=COMT, $\nSEGMENT=s, $\n{fields}"
        files[f"procedures/app{each}/source{each}.csv"] = ""
        files |= {f"procedures/app{each}/job{each}_{n}.fex": procedure(each, n, 6) for n in range(PROCEDURES)}
    return files


async def typing(client, published, path, text):
    """The seconds until the first diagnostics, and those after each keystroke in the middle of the text."""
    uri, versions = path.as_uri(), count(2)

    async def until_published(version):
        while (found := await published.get()).uri != uri or found.version != version:
            pass
        return [each for each in found.diagnostics if each.severity == types.DiagnosticSeverity.Error]

    started = time.perf_counter()
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "fex", 1, text)))
    assert await until_published(1) == []
    first, times, faulty = time.perf_counter() - started, [], 0
    at = text.index("WHERE", len(text) // 2)
    for length in range(1, len(TYPED) + 1):
        await asyncio.sleep(0.1)
        change = types.TextDocumentContentChangeWholeDocument(f"{text[:at]}{TYPED[:length]}\n{text[at:]}")
        document = types.VersionedTextDocumentIdentifier(next(versions), uri)
        started = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        problems = await until_published(document.version)
        times.append(time.perf_counter() - started)
        faulty += bool(problems)
    assert faulty > 5 and not problems
    client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))
    return first, times


async def measure(root):
    client, published, figures = LanguageClient("benchmark", "1"), asyncio.Queue(), []
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(AGENTSRV, "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=root.as_uri()))
    client.initialized(types.InitializedParams())
    for sections in (6, 125):
        text = procedure(3, 17, sections)
        first, times = await typing(client, published, root / "procedures/app3/job3_17.fex", text)
        what = f"{text.count(chr(10)):,} lines"
        figures += [
            Figure(f"{what}: from opening to diagnostics", first * 1000, "ms"),
            Figure(f"{what}: a keystroke, median", statistics.median(times) * 1000, "ms", at_most=100, headline=True),
            Figure(f"{what}: the slowest of {len(times)} keystrokes", max(times) * 1000, "ms"),
        ]
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return figures


def run():
    with tempfile.TemporaryDirectory() as name:
        Project(Path(name)).write(project_files())
        time.sleep(2.1)  # a file that has only just changed is read again each time
        return asyncio.run(measure(Path(name)))
