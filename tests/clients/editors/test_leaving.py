"""The language server's end."""

import json
import subprocess

from tests.projects import AGENTSRV


def test_it_leaves_quietly_when_the_editor_says_so():
    opening = {"id": 1, "method": "initialize", "params": {"capabilities": {}}}
    messages = (
        json.dumps({"jsonrpc": "2.0"} | x) for x in (opening, {"id": 2, "method": "shutdown"}, {"method": "exit"})
    )
    sent = "".join(f"Content-Length: {len(each)}\r\n\r\n{each}" for each in messages)
    ended = subprocess.run([AGENTSRV, "lsp"], input=sent, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, "") and "capabilities" in ended.stdout
