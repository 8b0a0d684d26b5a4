"""Writes the TextMate grammars from the language's word lists: `python -m tests.clients.editors.grammars`."""

import json
from pathlib import Path

from fexlang import highlighting
from fexlang.commands import FOCUS_COMMANDS
from fexlang.procedure import STATEMENT_WORDS
from fexlang.signatures.registry import SIGNATURES
from fexlang.sortcl.functions import KNOWN

FOLDER = Path(__file__).parents[3] / "clients/vscode/syntaxes"
START, END = r"(?<![\w$#@-])", r"(?![\w$#@-])"


def any_of(words):
    return "(?i:" + "|".join(sorted(words, key=lambda word: (-len(word), word))) + ")"


def rule(name, match):
    return {"name": name, "match": match}


def quoted(name, mark, *inside):
    """A literal, which ends with its line at the latest, so that a half-typed one colours no other."""
    return {"name": f"string.quoted.{name}", "begin": mark, "end": f"{mark}|$", "patterns": list(inside)}


VARIABLE = rule("variable.other", r"&&?\w+")
NUMBER = rule("constant.numeric", r"(?<![\w$#@.])\d+(?:\.\d+)?\b")


def procedures():
    free_text = {
        "begin": rf"^\s*(-{any_of(highlighting.FREE_TEXT_WORDS)}\b|!)",
        "beginCaptures": {"1": {"name": "keyword.control"}},
        "end": "$",
        "patterns": [VARIABLE],
    }
    return [
        rule("comment.line", r"^\s*-\*.*"),
        free_text,
        rule("keyword.control", rf"^\s*-(?:{any_of(STATEMENT_WORDS)}{END}|\?)"),
        rule("entity.name.label", r"^-[\w:$#@][^\s;]*"),
        VARIABLE,
        quoted("single", "'", VARIABLE),
        quoted("double", '"', VARIABLE),
        rule("support.function", rf"{START}{any_of(SIGNATURES)}(?=\()"),
        rule("keyword.other", START + any_of(highlighting.COLOURED_WORDS - FOCUS_COMMANDS) + END),
        NUMBER,
    ]


def synonyms():
    return [
        quoted("single", "'", VARIABLE),
        rule("comment.line", r"(?:^|(?<=[,;]))\s*\$.*"),
        rule("keyword.other", r"(?i:^\s*(?:DEFINE|COMPUTE|FILTER|VARIABLE)\b)"),
        rule("entity.other.attribute-name", r"\b[A-Za-z_]\w*(?=\s*=)"),
        VARIABLE,
        NUMBER,
    ]


def scripts():
    return [
        rule("comment.line", r"(?:^|(?<=\s))#.*"),
        quoted("double", '"'),
        rule("keyword.control", r"(?:^|(?<=\s))/[A-Za-z]\w*(?![\w/.])"),
        rule("variable.other", r"\$\{?\w+\}?"),
        rule("support.function", rf"\b{any_of(KNOWN)}(?=\()"),
        NUMBER,
    ]


def grammars():
    """The text of each file, by its path."""
    return {
        FOLDER / f"{name}.tmLanguage.json": json.dumps({"scopeName": f"source.{name}", "patterns": rules}, indent=2)
        + "\n"
        for name, rules in {"fex": procedures(), "mas": synonyms(), "sortcl": scripts()}.items()
    }


if __name__ == "__main__":
    for path, text in grammars().items():
        path.write_text(text, encoding="utf-8")
