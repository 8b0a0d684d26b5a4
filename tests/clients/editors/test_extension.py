"""The VS Code extension and its grammars."""

import json

from tests.clients.editors.grammars import FOLDER, grammars


def test_the_grammars_have_the_words_of_the_language():
    stale = [path.name for path, text in grammars().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run python -m tests.clients.editors.grammars"


def test_the_manifest_names_the_files_that_are_there():
    manifest = json.loads((FOLDER.parent / "package.json").read_text(encoding="utf-8"))
    declared = {FOLDER.parent / each["path"]: each["scopeName"] for each in manifest["contributes"]["grammars"]}
    assert declared == {path: json.loads(text)["scopeName"] for path, text in grammars().items()}
    assert (FOLDER.parent / manifest["main"]).exists()
